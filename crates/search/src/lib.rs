//! The driver, which runs the engines on one problem, and the questions that take many of its
//! searches.

pub mod driver;
#[cfg(feature = "exact")]
pub mod editable;
#[cfg(feature = "exact")]
pub mod explain;
#[cfg(feature = "exact")]
mod export;
mod options;
pub mod orders;
#[cfg(feature = "exact")]
pub mod reduction;
#[cfg(feature = "exact")]
pub mod supervision;
#[cfg(feature = "exact")]
pub mod sweep;
pub mod watch;

#[cfg(feature = "exact")]
pub use driver::banks::{select_banks, select_banks_observed};
#[cfg(feature = "exact")]
pub use driver::certifying::certify;
pub use driver::{solve, solve_observed};
#[cfg(feature = "exact")]
pub use export::{ExportOptions, export};
#[cfg(feature = "exact")]
pub use oa_exact::banks::{BankEngine, BankOptions};
pub use options::{Engine, Options};
