//! The exact engines. `docs/models.md` explains the models, and why each bound is valid.
//!
//! | folder | holds | can a mistake in it make a bound false? |
//! | --- | --- | --- |
//! | `model` | variables, rows and reductions | yes |
//! | `bound` | cuts, no-goods, and the loops that prove | yes |
//! | `improve` | the ways of finding allocations | no |
//! | `banks`, `capacity` | two other problems, with models of their own | yes |

pub mod banks;
mod bound;
pub mod capacity;
mod improve;
mod model;
#[cfg(test)]
mod tests;

pub use bound::complete::NO_SLOT_LAYOUT;
pub use bound::pooled::PLANS;
pub use bound::search::Search;
pub use bound::{auto, complete, pooled_alone, tiers};
pub use model::export;
