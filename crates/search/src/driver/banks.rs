//! Bank selection, alone or before an allocation.

use oa_core::allocation::Allocation;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::problem::{Kind, Problem};
use oa_core::status::Status;
use oa_exact::banks::{self, BankOptions};
use oa_solution::Solution;

use super::certifying::with_certificate;
use super::{Driver, Observer, audit};
use crate::Options;

/// Chooses forms, copies and duplicates without register numbers. The result has passed the
/// checker.
///
/// It is an error if the cost is past [`Cost::MAX`](oa_core::cost::Cost::MAX).
pub fn select_banks(
    instance: &Instance,
    options: &BankOptions,
    budget: &Budget,
) -> Result<Solution, Diagnostic> {
    select_banks_observed(instance, options, budget, |_| {})
}

/// [`select_banks`], with an observer as for [`solve_observed`](crate::solve_observed).
pub fn select_banks_observed(
    instance: &Instance,
    options: &BankOptions,
    budget: &Budget,
    mut observer: impl FnMut(&Solution),
) -> Result<Solution, Diagnostic> {
    let search = |budget: &Budget, observer: Observer| {
        Driver::new(instance, &Options::default(), budget).select_banks(
            &Problem::default(),
            options,
            observer,
        )
    };
    audit(budget, &mut observer, |budget, observer| {
        with_certificate(instance, options.certify, false, budget, observer, search)
    })
}

impl Driver<'_> {
    fn select_banks(
        self,
        restrictions: &Problem,
        options: &BankOptions,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        let problem = Problem {
            kind: Kind::Banks,
            ..restrictions.clone()
        };
        self.answer(
            &problem,
            options.engine.name(),
            None,
            observer,
            |incumbent| banks::select(incumbent.task(), options, incumbent, self.budget),
        )
    }

    pub(super) fn solve_banks_first(
        self,
        mut problem: Problem,
        options: &BankOptions,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        self.show_start(&problem, start.clone(), observer)?;
        let selection = self.select_banks(&problem, options, &mut |_| {})?;
        if let Some(chosen) = &selection.allocation {
            problem.banks = banks::of_operands(chosen);
            return self.minimise(&problem, self.start_under(&problem)?, observer);
        }
        self.answer(
            &problem,
            self.options.engine.name(),
            start,
            observer,
            |incumbent| {
                incumbent.note("no banks were selected");
                if selection.internal_error.is_none() {
                    selection.notes.iter().for_each(|note| incumbent.note(note));
                }
                if selection.status == Status::Infeasible {
                    incumbent.prove_infeasible();
                }
                Ok(())
            },
        )
    }
}
