//! The engines that allocate, and their options.

use std::num::NonZeroUsize;

use crate::allocation::Allocation;
use crate::answer::answer;
use crate::banks::{self, BankOptions};
use crate::budget::{Budget, Stopped};
use crate::check::replay;
use crate::engine::{Standing, Task};
use crate::exact::{self, Search};
use crate::format::Diagnostic;
use crate::instance::Instance;
use crate::solution::{Problem, Solution, Status};
use crate::solver::{Optimiser, SatSolver};
use crate::{greedy, heuristic};

/// How to search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Engine {
    /// Greedy, then a pooled ILP bound with SAT colouring, then the complete model.
    #[default]
    Auto,
    /// The complete model, solved by HiGHS.
    Ilp,
    /// The complete model, solved by core-guided MaxSAT.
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
    pub(crate) const HEURISTICS: [Self; 5] =
        [Self::Greedy, Self::LinearScan, Self::Colouring, Self::Priority, Self::Regalloc2];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Ilp => "ilp",
            Self::Sat => "sat",
            Self::Greedy => "greedy",
            Self::LinearScan => "linear-scan",
            Self::Colouring => "colouring",
            Self::Priority => "priority",
            Self::Regalloc2 => "regalloc2",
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
    pub sat_solver: SatSolver,
    /// Varies the solvers' choices. It never changes an optimal cost.
    pub seed: u64,
    /// Registers to take away, such as `x9..x17,x24`. The solution records them.
    pub reserve: Option<String>,
    /// Selects banks first, and keeps each operand in those. The solution records them.
    pub banks_first: Option<BankOptions>,
    /// How many threads may run, of which two are used at most. The default is the machine's.
    pub threads: Option<NonZeroUsize>,
    /// An allocation to begin from. The result costs no more.
    pub start: Option<Solution>,
    /// Stop once [`Solution::gap`] is at most this, from 0 to 1.
    pub gap: f64,
}

/// Returns the best checked allocation and the best bound that the budget allows.
///
/// It is an error if `options` names an unknown register, starts from an invalid allocation, or if the cost is past [`Cost::MAX`](crate::Cost::MAX).
pub fn solve(instance: &Instance, options: &Options, budget: &Budget) -> Result<Solution, Diagnostic> {
    solve_observed(instance, options, budget, |_| {})
}

/// [`solve`], which also shows `observer` the solution so far: at the start, and after each improvement.
/// Each is what a search that was stopped just then would return.
pub fn solve_observed(
    instance: &Instance,
    options: &Options,
    budget: &Budget,
    mut observer: impl FnMut(&Solution),
) -> Result<Solution, Diagnostic> {
    let mut problem = Problem::reserving(instance, options.reserve.as_deref())?;
    let engine = options.engine.name();
    if let Some(bank_options) = &options.banks_first {
        answer(instance, &problem, engine, budget, &mut observer, |_, _| Ok(()))?;
        let selection = banks::select(instance, problem.reserved.clone(), bank_options, budget, &mut |_| {})?;
        let Some(chosen) = &selection.allocation else {
            return answer(instance, &problem, engine, budget, &mut observer, |_, standing| {
                standing.known.notes.push("no banks were selected".into());
                standing.known.notes.extend(selection.notes.clone());
                // Every allocation is a bank selection too.
                if selection.status == Status::Infeasible {
                    standing.prove_infeasible();
                }
                Ok(())
            });
        };
        problem.banks = banks::of_operands(chosen);
    }
    let start = options.start.as_ref().map(|start| valid_start(instance, &problem, start)).transpose()?;
    answer(instance, &problem, engine, budget, &mut observer, |task, standing| {
        standing.accepted_gap = options.gap.clamp(0.0, 1.0);
        start.map(|allocation| standing.offer(allocation));
        run(task, standing, options, budget)
    })
}

/// Only the allocation counts; what the solution claims is not believed.
fn valid_start(instance: &Instance, problem: &Problem, start: &Solution) -> Result<Allocation, Diagnostic> {
    let refuse = |reason: String| {
        Diagnostic::general(
            format!("cannot start from this solution: {reason}"),
            "start from one that `check` accepts, and that leaves the reserved registers alone",
        )
    };
    let allocation = start
        .allocation
        .as_deref()
        .filter(|_| start.instance == instance.fingerprint && start.problem.kind == problem.kind);
    let allocation = allocation.ok_or_else(|| refuse("it has no allocation of this instance".into()))?;
    let (target, program) = instance.under(problem);
    replay(problem.kind, &target, &program, allocation)
        .map(|_| allocation.clone())
        .map_err(|fault| refuse(fault.to_string()))
}

fn run<'a>(task: &'a Task, standing: &mut Standing<'a>, options: &Options, budget: &Budget) -> Result<(), Stopped> {
    if matches!(options.engine, Engine::LinearScan | Engine::Colouring | Engine::Priority | Engine::Regalloc2) {
        return budget.timed(options.engine.name(), || heuristic::run(options.engine, task, standing, budget));
    }
    budget.timed("greedy", || greedy::run(task, standing, budget))?;
    let threads = options.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let mut search = Search {
        task,
        standing,
        budget,
        sat_solver: options.sat_solver,
        seed: options.seed,
        threads,
        most_offered: usize::MAX,
    };
    match options.engine {
        Engine::Auto => {
            // On classical machines this often starts lower. Elsewhere it only declines.
            let started = budget.timed("priority", || heuristic::run(Engine::Priority, task, search.standing, budget));
            search.standing.known.unsupported = None;
            started.and_then(|()| exact::auto(&mut search))
        }
        Engine::Ilp => exact::complete(&mut search, Optimiser::Ilp),
        Engine::Sat => exact::complete(&mut search, Optimiser::Sat(options.sat_solver)),
        _ => Ok(()),
    }
}
