//! What a search is asked to do.

use std::num::NonZeroUsize;

#[cfg(feature = "exact")]
use oa_exact::banks::BankOptions;
use oa_heuristics::baselines::Baseline;
#[cfg(feature = "exact")]
use oa_milp::SatSolver;
use oa_solution::Solution;

/// How to search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Engine {
    /// Greedy, then a pooled ILP bound with SAT colouring, then the complete model.
    #[default]
    Auto,
    /// The complete model, solved by HiGHS.
    #[cfg(feature = "exact")]
    Ilp,
    /// The complete model, solved by core-guided MaxSAT.
    #[cfg(feature = "exact")]
    Sat,
    /// A fast heuristic that proves nothing.
    Greedy,
    /// A baseline: linear scan with splitting.
    LinearScan,
    /// A baseline: Chaitin-Briggs colouring with iterated coalescing.
    Colouring,
    /// A baseline: eviction and splitting by priority, in the manner of LLVM's greedy allocator.
    Priority,
    /// A baseline: the regalloc2 crate.
    Regalloc2,
}

impl Engine {
    #[doc(hidden)]
    #[cfg(feature = "exact")]
    pub const EXACT: [Self; 3] = [Self::Auto, Self::Ilp, Self::Sat];

    #[doc(hidden)]
    pub const HEURISTICS: [Self; 5] = [
        Self::Greedy,
        Self::LinearScan,
        Self::Colouring,
        Self::Priority,
        Self::Regalloc2,
    ];

    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            #[cfg(feature = "exact")]
            Self::Ilp => "ilp",
            #[cfg(feature = "exact")]
            Self::Sat => "sat",
            Self::Greedy => "greedy",
            Self::LinearScan => "linear-scan",
            Self::Colouring => "colouring",
            Self::Priority => "priority",
            Self::Regalloc2 => "regalloc2",
        }
    }

    pub(crate) fn baseline(self) -> Option<Baseline> {
        match self {
            Self::LinearScan => Some(Baseline::LinearScan),
            Self::Colouring => Some(Baseline::Colouring),
            Self::Priority => Some(Baseline::Priority),
            Self::Regalloc2 => Some(Baseline::Regalloc2),
            Self::Auto | Self::Greedy => None,
            #[cfg(feature = "exact")]
            Self::Ilp | Self::Sat => None,
        }
    }
}

/// What to solve with. Start from `Options::default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The engine.
    pub engine: Engine,
    /// The SAT solver of the `sat` and `auto` engines.
    #[cfg(feature = "exact")]
    pub sat_solver: SatSolver,
    /// Varies the solvers' choices. It never changes an optimal cost.
    pub seed: u64,
    /// Registers to take away, such as `x9..x17,x24`. The solution records them.
    pub reserve: Option<String>,
    /// Selects banks first, and keeps each operand in those. The solution records them.
    #[cfg(feature = "exact")]
    pub banks_first: Option<BankOptions>,
    /// How many threads may run. Without a time limit, two are used at most. The default is the machine's.
    pub threads: Option<NonZeroUsize>,
    /// An allocation to begin from. The result costs no more.
    pub start: Option<Solution>,
    /// Stop once [`Solution::gap`] is at most this, from 0 to 1.
    pub gap: f64,
    /// Places that values never leave, each as `VALUE=PLACE`. The solution records them.
    pub pins: Vec<String>,
    /// Values that are never in memory. The solution records them.
    pub no_spill: Vec<String>,
    /// A register file. Finds the fewest of its registers that do without spilling its values,
    /// then the least cost with those.
    pub minimise: Option<String>,
    /// Also choose the order of each block's instructions, within their dependences. The status and
    /// the bound then hold for all orders.
    pub reorder: bool,
    /// Also search for a [certificate](Solution::certificate). The search for the answer then has half
    /// of the budget.
    #[cfg(feature = "exact")]
    pub certify: bool,
}

impl Options {
    /// The same, but any allocation will do.
    #[doc(hidden)]
    pub fn content_with_any(&self) -> Self {
        Self {
            gap: 1.0,
            ..self.clone()
        }
    }
}
