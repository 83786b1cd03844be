//! Bounds that hold for many orders at once.
//!
//! **A mistake in this folder can make a bound false.**

mod chains;
mod relaxation;
mod waiting;

pub use chains::Chains;
pub use relaxation::{Relaxation, relax};
