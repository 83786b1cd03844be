//! The allocation that a search begins from. No answer is worse than it.

use std::sync::Arc;

use oa_analysis::Knowledge;
use oa_checker::{Fault, replay_under};
use oa_core::allocation::Allocation;
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_solution::Solution;

use super::answer::Engines;
use super::{Driver, Observer};

impl Driver<'_> {
    /// Gives the observer an answer before a search of another problem, which it is not shown.
    pub(super) fn show_start(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<(), Diagnostic> {
        if problem.reorder {
            observer(&self.solution_of_start(problem, start));
            return Ok(());
        }
        self.answer(problem, self.options.engine.name(), start, observer, |_| {
            Ok(())
        })?;
        Ok(())
    }

    /// What is known before any search.
    pub(super) fn solution_of_start(
        self,
        problem: &Problem,
        start: Option<Allocation>,
    ) -> Solution {
        let blank = self.solution(problem, self.options.engine.name(), &Knowledge::default());
        self.or_start(blank, start)
    }

    fn or_start(self, mut solution: Solution, start: Option<Allocation>) -> Solution {
        if solution.status == Status::Unknown
            && let Some(allocation) = start
            && let Ok(cost) = self.price(&solution.problem, &allocation)
            && cost <= Cost::MAX
        {
            solution.status = Status::Feasible;
            solution.cost = Some(cost);
            solution.allocation = Some(Arc::new(allocation));
        }
        solution
    }

    /// [`Self::answer`], within the accepted gap and never worse than the start.
    pub(super) fn improve(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
        engines: impl Engines,
    ) -> Result<Solution, Diagnostic> {
        let solution = self.answer(
            problem,
            self.options.engine.name(),
            start.clone(),
            observer,
            |incumbent| {
                incumbent.accept_gap(self.options.gap);
                incumbent.cutoff = self.cutoff;
                engines(incumbent)
            },
        )?;
        // A limit may end the search before it has even taken the start over.
        Ok(self.or_start(solution, start))
    }

    /// Only the start's allocation counts; what it claims is not believed.
    pub(super) fn start_under(self, problem: &Problem) -> Result<Option<Allocation>, Diagnostic> {
        let Some(start) = &self.options.start else {
            return Ok(None);
        };
        let refuse = |reason: String| {
            Diagnostic::general(
                format!("cannot start from this solution: {reason}"),
                "start from one that `check` accepts, and that keeps the restrictions",
            )
        };
        let is_of_this_problem =
            start.instance == self.instance.fingerprint && start.problem.kind == problem.kind;
        match start.allocation.as_deref() {
            Some(allocation) if !allocation.orders.is_empty() && !problem.reorder => {
                Err(Diagnostic::general(
                    "cannot start from this solution: it reorders instructions".into(),
                    "add `--reorder`",
                ))
            }
            Some(allocation) if is_of_this_problem => {
                self.price(problem, allocation)
                    .map_err(|fault| refuse(fault.to_string()))?;
                Ok(Some(allocation.clone()))
            }
            _ => Err(refuse("it has no allocation of this instance".into())),
        }
    }

    fn price(self, problem: &Problem, allocation: &Allocation) -> Result<Cost, Fault> {
        let (target, program) = self.instance.under(problem);
        Ok(replay_under(problem, &target, &program, allocation)?.total())
    }
}
