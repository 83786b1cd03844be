//! Runs an engine, and turns what it knows into a solution.

use crate::budget::{Budget, Stopped};
use crate::cost::Cost;
use crate::engine::{Knowledge, Standing, Task};
use crate::exact::{self, Search};
use crate::format::{Diagnostic, read_register_list};
use crate::instance::Instance;
use crate::solution::{Problem, Solution, Status};
use crate::solver::{Optimiser, SatSolver};
use crate::{greedy, heuristic};

const STOPPED: &str = "the search was stopped before it ended";
const TOO_LARGE: &str = "the search ended at a model too large for the memory limit";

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
    fn name(self) -> &'static str {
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
}

/// Returns the best checked allocation and the best bound that the budget allows.
///
/// It is an error if `options` names an unknown register, or if the cost is past [`Cost::MAX`].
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
    let reserved = options.reserve.as_deref().map(|list| read_register_list(instance, list, "--reserve"));
    let problem = Problem { reserved: reserved.transpose()?.unwrap_or_default() };
    let solution_of = |known: &Knowledge| Solution {
        instance: instance.fingerprint,
        problem: problem.clone(),
        status: known.status(),
        cost: known.cost(),
        lower_bound: (known.status() != Status::Infeasible).then_some(known.lower_bound),
        allocation: known.best.as_ref().map(|(_, allocation)| allocation.clone()),
        unsupported: known.unsupported.clone(),
        engine: Some(options.engine.name().into()),
        notes: known.faults.iter().map(|fault| format!("internal fault: {fault}")).chain(known.notes.clone()).collect(),
    };
    let is_affordable = |known: &Knowledge| known.cost().unwrap_or(known.lower_bound) <= Cost::MAX;
    let mut observe = |known: &Knowledge| {
        if is_affordable(known) {
            let mut so_far = solution_of(known);
            so_far.notes.extend(matches!(so_far.status, Status::Feasible | Status::Unknown).then(|| STOPPED.into()));
            observer(&so_far);
        }
    };
    observe(&Knowledge::default());

    let target = instance.target_for(&problem);
    let task = Task::new(&target, &instance.program);
    let mut standing = Standing::new(&task, &mut observe);
    if run(&task, &mut standing, options, budget).is_err() && !standing.is_settled() {
        standing.known.notes.push(if budget.is_spent() { STOPPED } else { TOO_LARGE }.into());
    }
    if !is_affordable(&standing.known) && !standing.known.is_infeasible {
        let message = format!("the best allocation found costs more than the limit of {}", Cost::MAX);
        return Err(Diagnostic::general(message, "divide the frequencies or the costs by a common factor"));
    }
    Ok(solution_of(&standing.known))
}

fn run<'a>(task: &'a Task, standing: &mut Standing<'a>, options: &Options, budget: &Budget) -> Result<(), Stopped> {
    if matches!(options.engine, Engine::LinearScan | Engine::Colouring | Engine::Priority | Engine::Regalloc2) {
        return heuristic::run(options.engine, task, standing, budget);
    }
    greedy::run(task, standing, budget)?;
    let mut search = Search { task, standing, budget, sat_solver: options.sat_solver, seed: options.seed };
    match options.engine {
        Engine::Auto => exact::auto(&mut search),
        Engine::Ilp => exact::complete(&mut search, Optimiser::Ilp),
        Engine::Sat => exact::complete(&mut search, Optimiser::Sat(options.sat_solver)),
        _ => Ok(()),
    }
}
