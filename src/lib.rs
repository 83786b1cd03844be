//! Register allocation with proof of optimality.
//!
//! An [`Instance`] is a machine and one function. [`solve`] returns a [`Solution`]: an allocation that
//! the checker has accepted, and a lower bound that holds for every allocation. [`check`] replays a
//! solution from anywhere.
//!
//! ```
//! use std::time::Duration;
//! use optimal_alloc::{Budget, Instance, Options, Solution, Status, check, solve};
//!
//! // Two instructions each want `x` as the upper half of a pair, so one copy is needed.
//! let instance = Instance::from_json(r#"{
//!   "format": 1,
//!   "target": {
//!     "files": { "r": { "count": 4096 } },
//!     "moves": [ { "name": "mov", "from": "r", "to": "r", "cost": 1 } ],
//!     "ops": {
//!       "def": { "defs": ["d: r"] },
//!       "use2": { "uses": ["a: r", "b: r"], "require": ["b == a + 1"] }
//!     }
//!   },
//!   "program": { "blocks": [ { "code": ["x = def", "y = def", "z = def", "use2 y, x", "use2 z, x"] } ] }
//! }"#)?;
//!
//! let budget = Budget::default().with_time_limit(Duration::from_secs(60));
//! let solution = solve(&instance, &Options::default(), &budget)?;
//! assert_eq!(solution.status(), Status::Optimal);
//! println!("{}", solution.listing(&instance)?);
//!
//! let stored = Solution::from_json(&instance, &solution.to_json(&instance)?)?;
//! assert_eq!(check(&instance, &stored)?.copies.to_string(), "1");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocation;
mod answer;
mod atomic;
mod banks;
mod budget;
mod capacity;
mod check;
mod cli;
mod cost;
mod dataset;
mod engine;
mod exact;
mod export;
mod format;
mod generate;
mod greedy;
mod heuristic;
mod identity;
mod instance;
mod label;
mod program;
#[cfg(feature = "python")]
mod python;
mod report;
mod solution;
mod solve;
mod solver;
mod stats;
mod target;
mod watch;

pub use banks::{BankEngine, BankOptions, select_banks, select_banks_observed};
pub use budget::Budget;
pub use capacity::*;
pub use check::{Fault, FaultKind, check};
#[doc(hidden)]
pub use cli::run_command;
pub use cost::{Breakdown, Cost};
pub use export::{ExportOptions, export};
pub use format::{BuiltinTarget, Diagnostic};
pub use generate::{GenerateOptions, Generator};
pub use instance::Instance;
pub use solution::{Solution, Status};
pub use solve::{Engine, Options, solve, solve_observed};
pub use solver::{ModelFormat, SatSolver};
pub use stats::{Stats, Tally};
