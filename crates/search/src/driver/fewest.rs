//! The fewest registers of a file, by bisection, and then the least cost with those.

use std::sync::Arc;

use oa_core::allocation::Allocation;
use oa_core::format::Diagnostic;
use oa_core::problem::Problem;
use oa_core::status::{RegisterCount, Status};
use oa_core::target::FileId;
use oa_solution::Solution;

use super::{Driver, Observer};

/// A count may take one of so many parts of the budget that is left.
const PARTS_PER_PROBE: u32 = 3;

impl Driver<'_> {
    pub(super) fn fewest_registers(
        self,
        problem: &Problem,
        file: FileId,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        let Self {
            instance,
            options,
            budget,
            ..
        } = self;
        let used = |solution: &Solution| {
            solution
                .allocation
                .as_ref()
                .map(|allocation| allocation.registers_used(file))
        };
        let within = |count: u32| problem.without([instance.target.registers_after(file, count)]);
        // A bound on the cost stays true with fewer registers than the search had.
        let restated = |solution: &Solution, lower_bound: u32| {
            let count = used(solution);
            let is_open = solution.status == Status::Optimal && count != Some(lower_bound);
            Solution {
                problem: problem.clone(),
                status: if is_open {
                    Status::Feasible
                } else {
                    solution.status
                },
                registers: Some(RegisterCount { count, lower_bound }),
                ..solution.clone()
            }
        };

        let any = Driver {
            options: &options.content_with_any(),
            ..self
        };
        let mut best = any.allocate(problem, start, &mut |solution| {
            observer(&restated(solution, 0))
        })?;
        let Some(mut count) = used(&best) else {
            return Ok(restated(&best, 0));
        };
        let (mut proved, mut untried) = (0, 0);
        while untried < count && !budget.is_spent() {
            let middle = untried.midpoint(count);
            let prober = Driver {
                budget: &budget.share(PARTS_PER_PROBE),
                ..any
            };
            let probe = prober.allocate(&within(middle), None, &mut |_| {})?;
            match used(&probe) {
                Some(fewer) => (best, count) = (probe, fewer),
                None if probe.status == Status::Infeasible => {
                    (proved, untried) = (middle + 1, middle + 1)
                }
                None => untried = middle + 1,
            }
            observer(&restated(&best, proved.min(count)));
        }

        let start = best.allocation.map(Arc::unwrap_or_clone);
        let mut observe = |solution: &Solution| {
            if let Some(count) = used(solution) {
                observer(&restated(solution, proved.min(count)));
            }
        };
        let cheapest = self.allocate(&within(count), start, &mut observe)?;
        if used(&cheapest).is_some_and(|count| count < proved) {
            budget.report("an allocation refuted the bound on registers".into());
        }
        Ok(restated(&cheapest, proved))
    }
}
