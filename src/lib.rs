//! Register allocation with proof of optimality.
#![cfg_attr(feature = "tools", doc = include_str!("../docs/library.md"))]

#[cfg(feature = "command")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "command")]
#[doc(hidden)]
pub use cli::run_command;
pub use oa_checker::{Fault, FaultKind};
pub use oa_core::budget::{Budget, MeteredAllocator};
pub use oa_core::build;
pub use oa_core::cost::{Breakdown, Cost, CostChange};
pub use oa_core::format::{BuiltinTarget, Diagnostic};
pub use oa_core::instance::Instance;
pub use oa_core::stats::{Stats, Tally};
pub use oa_core::status::{RegisterCount, Status};
#[cfg(feature = "exact")]
pub use oa_exact::capacity::*;
pub use oa_generate::{GenerateOptions, Generator};
#[cfg(feature = "tools")]
pub use oa_host::Executable;
#[cfg(feature = "tools")]
pub use oa_lab::{
    compare::{
        CompareOptions, ComparedInstance, Comparison, EngineScore, compare, compare_observed,
    },
    contest::{EngineRun, External, RunOutcome},
    curve::plot_curve,
    dataset::{LabelOptions, Labelling, LeftOutFile, Part, ShardFormat, label, label_observed},
    reduce::{ReduceOptions, Reduction, reduce, reduce_observed},
    resolved::{ResolveOptions, resolve},
};
#[cfg(feature = "tools")]
pub use oa_llvm::{
    FailedFile, Import, ImportOptions, ImportedFunction, LlvmSolution, import, import_observed,
};
#[cfg(feature = "exact")]
pub use oa_milp::{ModelFormat, SatSolver};
#[cfg(feature = "exact")]
pub use oa_search::{
    BankEngine, BankOptions, ExportOptions, certify, export, select_banks, select_banks_observed,
};
pub use oa_search::{Engine, Options, solve, solve_observed};
#[cfg(feature = "exact")]
pub use oa_search::{
    explain::{
        BlockOrder, CodeLine, Conflict, ConflictMember, ExplainOptions, Explanation, Insertion,
        Loss, Losses, Remedy, explain,
    },
    supervision::{Limit, Progress},
    sweep::{Curve, Stretch, SweepOptions, sweep, sweep_observed},
};
pub use oa_solution::{
    Certificate, Certified, Code, Location, Solution, Step, StepKind, check, check_certificate,
};
