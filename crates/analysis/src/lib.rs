//! What all engines share: an instance prepared for them, and the incumbent to which they report.
//!
//! Proofs rest on this crate, but for `tidy`, `grouping` and `slot_layout`, whose results the
//! checker judges. The checker uses none of it.

mod draft;
mod grouping;
mod incumbent;
pub mod liveness;
pub mod recipe;
mod slot_layout;
mod state;
mod task;
mod tidy;
pub mod zones;

pub use draft::Draft;
pub use grouping::group;
pub use incumbent::{Incumbent, Knowledge, ON_FAILPOINT, Offers, Partner};
pub use recipe::Recipe;
pub use state::{Held, State};
pub use task::Task;
pub use tidy::tidy;
