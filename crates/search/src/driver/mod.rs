//! The driver. It owns the options, the budget and the best answer so far. An instance goes down
//! these steps, skipping those that it does not need, and no step calls an earlier one:
//!
//! | step | in | does |
//! | --- | --- | --- |
//! | [`solve`] | `audit` | sees to it that no internal error goes unreported |
//! | `with_certificate` | `certifying` | shares the budget with the search for a certificate |
//! | `solve` | here | reads the restrictions, and checks the start |
//! | `solve_banks_first` | `banks` | selects banks, and adds them to the restrictions |
//! | `minimise` | here | chooses what to minimise |
//! | `fewest_registers` | `fewest` | bisects on the number of registers |
//! | `price_pins` | `what_if` | solves without the pins, and then with them |
//! | `allocate` | here | finds the least cost of one problem |
//! | `allocate_by_orders` | `reordering` | takes permuted programs, and relaxations of many orders |
//! | `allocate_in_order` | here | finds the least cost in the given order |
//! | `allocate_by_tiers` | `tiers` | takes occupancy costs and frames apart into problems without any |
//! | `allocate_by_engines` | `engines` | runs the engines, which report to the incumbent |
//! | `team::run` | `team` | runs `auto`'s search for a bound beside its search for allocations |
//!
//! `answer` and `start` serve the steps, and know none of them. `answer` makes the incumbent, keeps
//! the limits, and turns what is known into a solution.

mod answer;
mod audit;
#[cfg(feature = "exact")]
pub(crate) mod banks;
#[cfg(feature = "exact")]
pub(crate) mod certifying;
mod engines;
mod fewest;
mod reordering;
mod start;
#[cfg(feature = "exact")]
mod team;
#[cfg(feature = "exact")]
mod tiers;
mod what_if;

pub(crate) use answer::{STOPPED, TOO_LARGE};
pub use audit::audit;
use oa_core::allocation::Allocation;
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::format::{Diagnostic, read_file_name, read_pins, read_values};
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_solution::Solution;
use what_if::is_what_if;

use crate::Options;

type Observer<'a> = &'a mut dyn FnMut(&Solution);

/// Returns the best checked allocation and the best bound that the budget allows. After an
/// [internal error](Solution::internal_error) there is no bound.
///
/// It is an error if `options` names an unknown register, file or value, starts from an invalid
/// allocation, or if the cost is past [`Cost::MAX`](oa_core::cost::Cost::MAX).
pub fn solve(
    instance: &Instance,
    options: &Options,
    budget: &Budget,
) -> Result<Solution, Diagnostic> {
    solve_observed(instance, options, budget, |_| {})
}

/// [`solve`], which also shows `observer` the solution so far: at the start, and after each
/// improvement. Each is what a search that was stopped just then would return.
pub fn solve_observed(
    instance: &Instance,
    options: &Options,
    budget: &Budget,
    mut observer: impl FnMut(&Solution),
) -> Result<Solution, Diagnostic> {
    let search = |budget: &Budget, observer: Observer| {
        Driver::new(instance, options, budget).solve(observer)
    };
    #[cfg(feature = "exact")]
    let search = |budget: &Budget, observer: Observer| {
        certifying::with_certificate(
            instance,
            options.certify,
            options.reorder,
            budget,
            observer,
            search,
        )
    };
    audit(budget, &mut observer, search)
}

/// [`solve_observed`] for a problem whose restrictions are read already, and replace the options'.
#[cfg(feature = "exact")]
pub(crate) fn allocating(problem: Problem, options: Options) -> impl crate::watch::SearchFn {
    move |instance: &Instance, budget: &Budget, observer: Observer| {
        audit(budget, observer, |budget, observer| {
            let driver = Driver::new(instance, &options, budget);
            driver.allocate(&problem, driver.start_under(&problem)?, observer)
        })
    }
}

#[derive(Clone, Copy)]
struct Driver<'a> {
    instance: &'a Instance,
    options: &'a Options,
    budget: &'a Budget,
    /// An allocation that costs this much is of no use.
    cutoff: Option<Cost>,
    /// Whether only a quick bound is wanted, so that only the pooled model runs.
    only_proves: bool,
}

impl<'a> Driver<'a> {
    fn new(instance: &'a Instance, options: &'a Options, budget: &'a Budget) -> Self {
        Self {
            instance,
            options,
            budget,
            cutoff: None,
            only_proves: false,
        }
    }

    fn solve(self, observer: Observer) -> Result<Solution, Diagnostic> {
        let Self {
            instance, options, ..
        } = self;
        let free = Problem::reserving(instance, options.reserve.as_deref())?;
        let problem = Problem {
            pins: read_pins(instance, &options.pins)?,
            unspilled: read_values(instance, &options.no_spill, "--no-spill")?,
            minimised: options
                .minimise
                .as_ref()
                .map(|name| read_file_name(instance, name, "--minimise"))
                .transpose()?,
            reorder: options.reorder,
            ..free
        };
        let start = self.start_under(&problem)?;
        // Whoever stops the search takes the last solution, which must be no worse than the start.
        let mut observer = |solution: &Solution| {
            if options.start.is_none() || solution.allocation.is_some() {
                observer(solution);
            }
        };
        #[cfg(feature = "exact")]
        if let Some(bank_options) = &options.banks_first {
            if options.reorder {
                return Err(Diagnostic::general(
                    "banks cannot be selected first if instructions may move".into(),
                    "leave out `--banks-first` or `--reorder`",
                ));
            }
            return self.solve_banks_first(problem, bank_options, start, &mut observer);
        }
        if is_what_if(&problem) {
            self.show_start(&problem, start.clone(), &mut observer)?;
        }
        self.minimise(&problem, start, &mut observer)
    }

    /// Minimises what the problem asks for.
    fn minimise(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        if let Some(file) = problem.minimised {
            return self.fewest_registers(problem, file, start, observer);
        }
        if is_what_if(problem) {
            return self.price_pins(problem, start, observer);
        }
        self.allocate(problem, start, observer)
    }

    /// The least cost under a problem's restrictions, which replace those of the options. `start`
    /// must be valid.
    fn allocate(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        if problem.reorder {
            return self.allocate_by_orders(problem, start, observer);
        }
        self.allocate_in_order(problem, start, observer)
    }

    fn allocate_in_order(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        #[cfg(feature = "exact")]
        if self.has_tiers() {
            return self.allocate_by_tiers(problem, start, observer);
        }
        self.allocate_by_engines(problem, start, observer)
    }
}
