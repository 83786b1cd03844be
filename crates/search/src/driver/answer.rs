//! Runs engines on one problem within the limits, and turns what they find into a solution.

use oa_analysis::{Incumbent, Knowledge, Offers, Task};
use oa_core::allocation::Allocation;
use oa_core::budget::{Overrun, Stopped, measured, uninterrupted};
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::internal::caught;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_solution::Solution;

use super::{Driver, Observer};

pub const STOPPED: &str = "the search was stopped before it ended";
pub const WITHIN_GAP: &str = "the search ended within the accepted gap";
pub const TOO_LARGE: &str = "the search ended when it grew too large for the memory limit";

/// Work that reports to an incumbent.
pub trait Engines: FnOnce(&mut Incumbent) -> Result<(), Stopped> {}

impl<F: FnOnce(&mut Incumbent) -> Result<(), Stopped>> Engines for F {}

impl Driver<'_> {
    /// `start` must be valid.
    pub(super) fn answer(
        self,
        problem: &Problem,
        engine: &str,
        start: Option<Allocation>,
        observer: Observer,
        engines: impl Engines,
    ) -> Result<Solution, Diagnostic> {
        let solution_of = |known: &Knowledge| self.solution(problem, engine, known);
        let mut observe = |known: &Knowledge| {
            if is_affordable(known) {
                let mut so_far = solution_of(known);
                if matches!(so_far.status, Status::Feasible | Status::Unknown) {
                    so_far.notes.push(STOPPED.into());
                }
                uninterrupted(|| observer(&so_far));
            }
        };
        observe(&Knowledge::default());

        let unprepared = |overrun| {
            Ok(solution_of(&Knowledge {
                notes: vec![stop_note(overrun).into()],
                ..Knowledge::default()
            }))
        };
        let budget = self.budget.holding(self.instance.bytes);
        let (restricted, copied) = measured(|| budget.guard(|| self.instance.under(problem)));
        let (target, program) = match restricted {
            Ok(restricted) => restricted,
            Err(overrun) => return unprepared(overrun),
        };
        let (task, prepared) = measured(|| {
            budget
                .holding(copied)
                .guard(|| Task::new(&target, &program))
        });
        let task = match task {
            Ok(task) => task,
            Err(overrun) => return unprepared(overrun),
        };

        let mut incumbent = Incumbent::new(&task, problem.kind, &mut observe);
        let search = || {
            incumbent.failpoint("before a search");
            if let Some(allocation) = start {
                incumbent.offer(allocation);
            }
            let ending = engines(&mut incumbent);
            incumbent.failpoint("after a search");
            ending.map_err(|Stopped| budget.overrun())
        };
        match caught(|| budget.holding(copied + prepared).guard(search).flatten()) {
            Err(panic) => incumbent.withdraw(panic),
            Ok(Err(overrun)) if !incumbent.is_settled() => incumbent.note(stop_note(overrun)),
            Ok(_) => {}
        }
        if let Some(error) = incumbent.known().internal_errors.first() {
            budget.report(error.clone());
        } else if incumbent.is_within_gap() {
            incumbent.note(WITHIN_GAP);
        }
        if !is_affordable(incumbent.known()) && !incumbent.known().is_infeasible {
            let message = format!(
                "the best allocation found costs more than the limit of {}",
                Cost::MAX
            );
            return Err(Diagnostic::general(
                message,
                "divide the frequencies or the costs by a common factor",
            ));
        }
        Ok(solution_of(incumbent.known()))
    }

    pub(super) fn solution(self, problem: &Problem, engine: &str, known: &Knowledge) -> Solution {
        let mut solution = Solution {
            instance: self.instance.fingerprint,
            problem: problem.clone(),
            status: known.status(),
            cost: known.cost(),
            lower_bound: (known.status() != Status::Infeasible).then_some(known.lower_bound),
            allocation: known
                .best
                .as_ref()
                .map(|(_, allocation)| allocation.clone()),
            unsupported: known.unsupported.clone(),
            engine: Some(engine.into()),
            registers: None,
            baseline: None,
            certificate: None,
            notes: known.notes.clone(),
            internal_error: None,
        };
        if let Some(error) = known.internal_errors.first() {
            self.budget.report(error.clone());
            solution.withdraw_claims(error.clone());
        }
        solution
    }
}

fn is_affordable(known: &Knowledge) -> bool {
    known.cost().unwrap_or(known.lower_bound) <= Cost::MAX
}

fn stop_note(overrun: Overrun) -> &'static str {
    match overrun {
        Overrun::Time => STOPPED,
        Overrun::Memory => TOO_LARGE,
    }
}
