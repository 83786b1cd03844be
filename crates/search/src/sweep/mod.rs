//! The least cost for each number of registers in a file.
//!
//! The curve never rises. An allocation serves every number from the one that it uses, and a bound
//! holds for every smaller number, so a flat stretch takes only the searches at its ends.

mod curve;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

pub use curve::{Curve, Stretch};
use itertools::Itertools;
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::format::{Diagnostic, FORMAT, read_file_name};
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_core::target::{File, FileId};
use oa_exact::PLANS;
use oa_solution::Solution;

use crate::Options;
use crate::driver::allocating;
use crate::supervision::{Limit, Progress, ProgressObserver, on_solver_thread, stoppable};
use crate::watch::punctual;

/// Where no model fits the limits, all the other numbers share one of so many parts of the time
/// limit.
const PARTS_WITHOUT_MODELS: u32 = 4;

/// What to sweep. Start from `SweepOptions::default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SweepOptions {
    /// The fewest registers to try.
    pub from: u32,
    /// The most registers to try. The default is all.
    pub to: Option<u32>,
    /// Registers to take away, such as `x9..x17,x24`.
    pub reserve: Option<String>,
    /// Also choose the order of instructions, as [`Options::reorder`] does.
    pub reorder: bool,
    /// For each number of registers. The default is 10 s.
    pub limit: Limit,
    /// For each search, in bytes.
    pub memory_limit: usize,
    /// The time that reading took, which counts towards the first search.
    #[doc(hidden)]
    pub time_spent: Duration,
}

impl Default for SweepOptions {
    fn default() -> Self {
        Self {
            from: 0,
            to: None,
            reserve: None,
            reorder: false,
            limit: Limit::Time(Duration::from_secs(10)),
            memory_limit: Budget::default().memory_limit(),
            time_spent: Duration::ZERO,
        }
    }
}

/// Finds the least cost for each number of registers in `file`, which shrinks from its last
/// register down. Once `stop` is cancelled or its time is up, it returns what is known.
///
/// It owns or shares the instance, because a search that overruns its limit is left behind.
///
/// It is an error if `file` is unknown or unlimited, or if `options` names an unknown register or a
/// range that the file does not have.
pub fn sweep(
    instance: impl Into<Arc<Instance>>,
    file: &str,
    options: &SweepOptions,
    stop: &Budget,
) -> Result<Curve, Diagnostic> {
    sweep_observed(instance, file, options, stop, |_| {})
}

/// [`sweep`], which counts a [`Progress::Step`] for each search.
pub fn sweep_observed(
    instance: impl Into<Arc<Instance>>,
    file: &str,
    options: &SweepOptions,
    stop: &Budget,
    observer: impl Fn(Progress) + Sync,
) -> Result<Curve, Diagnostic> {
    let instance = &instance.into();
    let problem = Problem {
        reorder: options.reorder,
        ..Problem::reserving(instance, options.reserve.as_deref())?
    };
    let file = read_file_name(instance, file, "--file")?;
    let counts = counts_to_try(&instance.target.files[file], options)?;
    observer(Progress::Planned(None));
    let unknown = Point {
        cost: None,
        bound: Some(Cost::ZERO),
    };
    let mut sweeper = Sweeper {
        instance,
        problem,
        file,
        points: vec![unknown; *counts.end() + 1],
        is_tried: vec![false; *counts.end() + 1],
        counts,
        internal_error: None,
    };
    stoppable(stop, |stop| {
        on_solver_thread(|| sweeper.run(options, stop, &observer), || {})
    })?;
    Ok(sweeper.curve())
}

fn counts_to_try(file: &File, options: &SweepOptions) -> Result<RangeInclusive<usize>, Diagnostic> {
    let count = file.count.unwrap_or(0);
    let (from, to) = (options.from, options.to.unwrap_or(count));
    if from > to || to > count {
        let message = format!("`--from {from} --to {to}` is no range of registers to try");
        let name = file.name.replace(char::is_control, " ");
        let hint =
            format!("`--from` and `--to` go from low to high, and `{name}` has {count} registers");
        return Err(Diagnostic::general(message, &hint));
    }
    Ok(from as usize..=to as usize)
}

#[derive(Clone, Copy, PartialEq)]
struct Point {
    cost: Option<Cost>,
    /// `None` if it is infeasible.
    bound: Option<Cost>,
}

impl Point {
    fn is_open(self) -> bool {
        matches!(self.status(), Status::Feasible | Status::Unknown)
    }

    fn is_refuted(self) -> bool {
        self.cost
            .is_some_and(|cost| self.bound.is_none_or(|bound| cost < bound))
    }

    fn status(self) -> Status {
        match (self.cost, self.bound) {
            (None, None) => Status::Infeasible,
            (None, _) => Status::Unknown,
            (cost, bound) if cost == bound => Status::Optimal,
            _ => Status::Feasible,
        }
    }
}

struct Sweeper<'a> {
    instance: &'a Arc<Instance>,
    problem: Problem,
    file: FileId,
    counts: RangeInclusive<usize>,
    /// By the number of registers, as is `is_tried`.
    points: Vec<Point>,
    is_tried: Vec<bool>,
    internal_error: Option<String>,
}

impl Sweeper<'_> {
    fn run(
        &mut self,
        options: &SweepOptions,
        stop: &Budget,
        observer: ProgressObserver,
    ) -> Result<(), Diagnostic> {
        let next_budget = || {
            options
                .limit
                .budget(stop)
                .with_memory_limit(options.memory_limit)
        };
        if stop.is_spent() {
            return Ok(());
        }
        let mut first = next_budget();
        if let Limit::Time(limit) = options.limit {
            first = first.with_time_limit(limit.saturating_sub(options.time_spent));
        }
        observer(Progress::Step);
        let widest = self.try_count(*self.counts.end(), &Options::default(), &first)?;
        // Not even a heuristic fits the limits, and fewer registers would not help it.
        if widest.status == Status::Unknown && widest.lower_bound == Some(Cost::ZERO) {
            return Ok(());
        }
        // Nor would they help a model, so only the heuristics' allocations are left to find.
        let is_open = matches!(widest.status, Status::Feasible | Status::Unknown);
        drop(widest);
        let (mut search_options, mut shared) = (Options::default(), Budget::default());
        if is_open && first.time_left().is_some() && !has_solved_a_model(&first) {
            search_options = search_options.content_with_any();
            shared = shared.with_time_limit(first.time_limit() / PARTS_WITHOUT_MODELS);
        }

        while self.internal_error.is_none()
            && !stop.is_spent()
            && !shared.is_spent()
            && let Some(count) = self.next_count()
        {
            let mut budget = next_budget();
            if let Some(left) = shared.time_left() {
                budget = budget.with_time_limit(left);
            }
            observer(Progress::Step);
            self.try_count(count, &search_options, &budget)?;
        }
        Ok(())
    }

    /// The middle of the highest run of numbers that are open and untried.
    fn next_count(&self) -> Option<usize> {
        let is_open = |&count: &usize| !self.is_tried[count] && self.points[count].is_open();
        let high = self.counts.clone().rfind(is_open)?;
        let low = (*self.counts.start()..=high)
            .rev()
            .take_while(is_open)
            .last()?;
        Some(low.midpoint(high + 1))
    }

    fn try_count(
        &mut self,
        count: usize,
        options: &Options,
        budget: &Budget,
    ) -> Result<Solution, Diagnostic> {
        let taken = self
            .instance
            .target
            .registers_after(self.file, count as u32);
        let search = allocating(self.problem.without([taken]), options.clone());
        let solution = punctual(self.instance, budget, search)?;
        self.is_tried[count] = true;
        self.record(count, &solution);
        self.skip_stalemates();
        Ok(solution)
    }

    fn record(&mut self, count: usize, solution: &Solution) {
        for point in &mut self.points[..=count] {
            point.bound = point
                .bound
                .zip(solution.lower_bound)
                .map(|(known, new)| known.max(new));
        }
        if let Some((allocation, cost)) = solution.allocation.as_ref().zip(solution.cost) {
            for point in &mut self.points[allocation.registers_used(self.file) as usize..] {
                point.cost = Some(point.cost.map_or(cost, |known| known.min(cost)));
            }
        }
        if let Some(error) = solution.internal_error() {
            self.internal_error = Some(error.into());
        } else if self.points.iter().any(|point| point.is_refuted()) {
            self.internal_error = Some("an allocation refuted a bound".into());
        }
        if self.internal_error.is_some() {
            for point in &mut self.points {
                point.bound = None;
            }
        }
    }

    /// Where two searches ran into their limits and left the same open, one between them would do
    /// so too.
    fn skip_stalemates(&mut self) {
        let tried = self
            .is_tried
            .iter()
            .positions(|&is_tried| is_tried)
            .collect_vec();
        for (low, high) in tried.into_iter().tuple_windows() {
            if self.points[low] == self.points[high] {
                self.is_tried[low..high].fill(true);
            }
        }
    }

    fn curve(self) -> Curve {
        let mut stretches = Vec::new();
        let mut from = *self.counts.start() as u32;
        for equal in self.points[self.counts].chunk_by(|one, other| one == other) {
            let (point, end) = (equal[0], from + equal.len() as u32);
            let status = if self.internal_error.is_some() {
                Status::unproved(point.cost)
            } else {
                point.status()
            };
            stretches.push(Stretch {
                from,
                to: end - 1,
                status,
                cost: point.cost,
                lower_bound: point.bound,
            });
            from = end;
        }
        Curve {
            format: FORMAT,
            file: self.instance.target.files[self.file].name.clone(),
            internal_error: self.internal_error,
            stretches,
        }
    }
}

fn has_solved_a_model(budget: &Budget) -> bool {
    budget
        .stats()
        .tallies
        .iter()
        .any(|tally| tally.name == PLANS)
}
