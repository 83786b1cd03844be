//! Searches for a certificate of a bound. Nothing here has to be right: the checker builds every row,
//! and confirms the result.
//!
//! | module | holds |
//! | --- | --- |
//! | `rounds` | the search |
//! | `subject`, `points`, `liveness`, `hint` | the problem, and its best allocation |
//! | `focus`, `domains`, `network` | what the rounds have learnt: stations, cells, routes and cuts |
//! | `model` | the rules of one round |
//! | `plan`, `cuts` | a solution of those, and what is wrong with it |
//! | `trimming` | the certificate |

mod cuts;
mod domains;
mod focus;
mod hint;
mod liveness;
mod model;
mod network;
mod plan;
mod points;
mod rounds;
mod subject;
mod trimming;

pub use rounds::{Goal, certify};
