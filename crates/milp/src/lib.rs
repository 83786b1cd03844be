//! Minimises a weight over bounded integers under linear rows: by its own branch and cut, with
//! HiGHS, or with CaDiCaL or varisat.
//!
//! | folder | job | can a mistake there make a bound false? |
//! | --- | --- | --- |
//! | `model` | the formula, and its clauses | yes |
//! | `bound` | presolve, certificates, branching and MaxSAT | yes |
//! | `solvers` | the calls into the solvers | yes |
//! | `improve` | the simplex method, and other guesses at where to look | no |
//!
//! `export` writes a formula for other solvers, and `proof` writes a bound's reasons for a checker.

mod bound;
mod export;
mod improve;
mod model;
mod proof;
mod query;
mod solvers;
#[cfg(test)]
mod tests;

pub use export::{Document, ModelFormat};
pub use improve::lp::Basis;
pub use model::{Assignment, Clauses, Formula, Sum, Var};
pub use proof::{Ending, Premise, Proof, ProofStep, Prover};
pub use query::{Optimiser, Query};
pub use solvers::sat::SatSolver;
pub use solvers::versions;
