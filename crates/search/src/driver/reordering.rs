//! The least cost over all allowed orders. Each order is solved as a program of its own.
//!
//! Until every order has been tried, the bound is only what all allocations pay. After that it is the
//! least of the orders' own bounds.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use oa_checker::replay_under;
use oa_core::allocation::Allocation;
use oa_core::budget::Overrun;
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_solution::Solution;

use super::answer::WITHIN_GAP;
use super::{Driver, Observer, STOPPED, TOO_LARGE};
use crate::orders::{self, Dependences, Nearest, Order, Permutation};
use crate::{Engine, Options};

/// The given order, a start's and the scheduler's each take one of so many parts of what is left.
const PARTS_PER_CHOSEN: u32 = 2;
const PARTS_PER_OTHER: u32 = 8;
/// Once a distant order is proved optimal, so many near ones may still replace it.
const NEAR_ORDERS: usize = 64;

/// The orders that are remembered may take one of so many parts of the memory.
const PARTS_OF_MEMORY: usize = 8;

impl Driver<'_> {
    pub(super) fn allocate_by_orders(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        let mut search = OrderSearch {
            driver: self,
            is_distant: start.is_some(),
            best: self.solution_of_start(problem, start),
            is_too_large: false,
            refusal: None,
            observer,
        };
        if self.proves() {
            search.raise(Some(self.instance.unavoidable_cost()));
        }
        search.show();
        let prepared = self.budget.holding(self.instance.bytes).guard(|| {
            let (target, program) = self.instance.under(problem);
            let dependences = Dependences::new(&target, &program);
            let restricted = Instance {
                target: target.into_owned(),
                program: program.into_owned(),
                ..self.instance.clone()
            };
            (restricted, dependences)
        });
        match prepared {
            Ok((restricted, dependences)) => search.run(&restricted, &dependences),
            Err(overrun) => search.is_too_large = matches!(overrun, Overrun::Memory),
        }
        search.conclude()
    }

    fn proves(self) -> bool {
        cfg!(feature = "exact") && !Engine::HEURISTICS.contains(&self.options.engine)
    }
}

struct OrderSearch<'a, 'o> {
    driver: Driver<'a>,
    /// Its status and its bound hold for all orders.
    best: Solution,
    /// Whether a nearer order than the best one may be untried.
    is_distant: bool,
    is_too_large: bool,
    /// Of an order whose cost is past the limit. It matters only if no order has an answer.
    refusal: Option<Diagnostic>,
    observer: Observer<'o>,
}

impl OrderSearch<'_, '_> {
    fn run(&mut self, restricted: &Instance, dependences: &Dependences) {
        let (budget, program) = (self.driver.budget, &restricted.program);
        let given = orders::given(program);
        let mut others = Nearest::new(program, dependences).peekable();
        if others.peek().is_none() {
            self.solve(restricted, &given, self.driver, true);
            return;
        }

        // A first allocation may take the whole budget, as it does without reordering.
        let mut parts = 1;
        if self.driver.proves() {
            let options = &Options {
                engine: Engine::Greedy,
                ..self.driver.options.clone()
            };
            self.solve(
                restricted,
                &given,
                Driver {
                    options,
                    ..self.driver
                },
                false,
            );
            parts = PARTS_PER_CHOSEN;
        }
        let bound = self.solve_near(restricted, &given, parts);
        let started = self
            .best
            .allocation
            .as_ref()
            .map(|own| orders::of(program, own));
        let scheduled =
            budget.guard(|| orders::low_pressure(&restricted.target, program, dependences));
        for order in started.into_iter().chain(scheduled.ok()).dedup() {
            let cost = self.best.cost;
            if order != given && !self.is_content() {
                self.solve_within(restricted, &order, parts);
            }
            self.is_distant |= self.best.cost != cost;
        }
        if !self.driver.proves() {
            return;
        }

        // Each is kept twice.
        let most_orders = budget.memory_limit() / PARTS_OF_MEMORY / (2 * size_of_val(&given[..]));
        // The orders that are not ruled out, with their bounds.
        let mut open = Vec::from_iter(bound.map(|bound| (bound, given)));
        for (tried, order) in others.enumerate() {
            let may_come_nearer =
                self.is_distant && self.best.status == Status::Optimal && tried < NEAR_ORDERS;
            self.is_too_large |= tried > most_orders;
            if self.is_stopped() || (self.is_content() && !may_come_nearer) {
                return;
            }
            let bound = self.solve_near(restricted, &order, PARTS_PER_OTHER);
            open.extend(
                bound
                    .filter(|&own| self.is_below_best(own))
                    .map(|own| (own, order)),
            );
        }
        self.close(restricted, open);
    }

    /// With every order tried, gives the rest of the budget to those that may still be cheaper.
    fn close(&mut self, restricted: &Instance, mut open: Vec<(Cost, Order)>) {
        let mut least_retried = None;
        open.sort_by_key(|own| Reverse(own.0));
        loop {
            open.retain(|own| self.is_below_best(own.0));
            let bounds = [open.last().map(|own| own.0), least_retried, self.best.cost];
            self.raise(bounds.into_iter().flatten().min());
            self.show();
            let is_over = self.is_content() || self.is_stopped();
            let Some((bound, order)) = open.pop().filter(|_| !is_over) else {
                return;
            };
            let retried = self.solve_within(restricted, &order, open.len() as u32 + 1);
            let retried = bound_of(&retried).map(|own| own.max(bound));
            least_retried = retried.into_iter().chain(least_retried).min();
        }
    }

    fn conclude(mut self) -> Result<Solution, Diagnostic> {
        let note = match self.best.status {
            Status::Unknown if let Some(refusal) = self.refusal.take() => return Err(refusal),
            Status::Optimal | Status::Infeasible => None,
            _ if self.is_content() => Some(WITHIN_GAP),
            _ if self.is_too_large => Some(TOO_LARGE),
            _ => self.is_stopped().then_some(STOPPED),
        };
        self.best.notes.extend(note.map(String::from));
        Ok(self.best)
    }

    /// For an order that is no further than any untried one, and so wins against a distant equal.
    /// Returns its bound.
    fn solve_near(&mut self, restricted: &Instance, order: &Order, parts: u32) -> Option<Cost> {
        let solution = self.solve_within(restricted, order, parts);
        let wins = solution.cost.is_some() && solution.cost == self.best.cost;
        if wins && std::mem::take(&mut self.is_distant) {
            self.adopt(&solution, &Permutation::new(&restricted.program, order));
        }
        bound_of(&solution)
    }

    fn solve_within(&mut self, restricted: &Instance, order: &Order, parts: u32) -> Solution {
        let budget = &self.driver.budget.share(parts);
        self.solve(
            restricted,
            order,
            Driver {
                budget,
                ..self.driver
            },
            false,
        )
    }

    /// Returns a solution of the permuted program. If it `is_only`, its bound holds for all orders.
    fn solve(
        &mut self,
        restricted: &Instance,
        order: &Order,
        driver: Driver,
        is_only: bool,
    ) -> Solution {
        let given = &restricted.program;
        let permutation = Permutation::new(given, order);
        let instance = &Instance {
            program: permutation.program(given),
            ..restricted.clone()
        };
        let start = self
            .best
            .allocation
            .as_deref()
            .filter(|own| orders::of(given, own) == *order);
        let start = start.map(|own| permutation.apply(own.clone()));
        // The instance and its restricted copy are held beside the permuted one.
        let budget = &driver.budget.holding(2 * instance.bytes);
        let (driver, problem) = (
            Driver {
                instance,
                budget,
                ..driver
            },
            Problem::default(),
        );
        let mut learn = |solution: &Solution| {
            let is_cheaper = solution.cost.is_some_and(|own| self.is_below_best(own));
            if is_cheaper {
                self.adopt(solution, &permutation);
            }
            if is_only {
                self.raise(bound_of(solution));
            }
            if is_cheaper || is_only {
                self.show();
            }
        };
        let solution = match driver.allocate_in_order(&problem, start, &mut learn) {
            Ok(solution) => solution,
            Err(refusal) => {
                self.refusal = Some(refusal);
                return driver.solution_of_start(&problem, None);
            }
        };
        learn(&solution);
        self.is_too_large |= solution.notes.iter().any(|note| note == TOO_LARGE);
        if self.best.allocation.is_none() {
            self.best.unsupported = solution.unsupported.clone();
        }
        if is_only {
            self.best.notes = solution.notes.clone();
            self.best
                .notes
                .retain(|own| ![STOPPED, TOO_LARGE, WITHIN_GAP].contains(&own.as_str()));
        }
        solution
    }

    fn is_stopped(&self) -> bool {
        self.is_too_large || self.driver.budget.is_spent()
    }

    fn adopt(&mut self, solution: &Solution, permutation: &Permutation) {
        let Driver {
            instance, budget, ..
        } = self.driver;
        let Some(allocation) = solution.allocation.as_deref() else {
            return;
        };
        let allocation = permutation.undo(&instance.program, allocation.clone());
        let (target, program) = instance.under(&self.best.problem);
        match replay_under(&self.best.problem, &target, &program, &allocation) {
            Ok(breakdown) => {
                self.best.cost = Some(breakdown.total());
                (self.best.allocation, self.best.unsupported) = (Some(Arc::new(allocation)), None);
                self.raise(self.best.lower_bound);
            }
            Err(fault) => budget.report(format!(
                "the checker rejected a reordered allocation: {fault}"
            )),
        }
    }

    /// `None` says that no order has an allocation.
    fn raise(&mut self, bound: Option<Cost>) {
        let best = &mut self.best;
        best.lower_bound = bound.map(|own| own.max(best.lower_bound.unwrap_or_default()));
        best.status = match (best.cost, best.lower_bound) {
            (None, None) => Status::Infeasible,
            (None, Some(_)) => Status::Unknown,
            (Some(cost), Some(bound)) if bound == cost => Status::Optimal,
            (Some(cost), Some(bound)) if bound < cost => Status::Feasible,
            (Some(_), _) => {
                self.driver
                    .budget
                    .report("an allocation refuted the bound over all orders".into());
                Status::Feasible
            }
        };
    }

    fn is_below_best(&self, cost: Cost) -> bool {
        self.best.cost.is_none_or(|best| cost < best)
    }

    fn is_content(&self) -> bool {
        self.best
            .gap()
            .is_some_and(|gap| gap <= self.driver.options.gap)
    }

    fn show(&mut self) {
        let mut so_far = self.best.clone();
        if matches!(so_far.status, Status::Feasible | Status::Unknown) {
            so_far.notes.push(STOPPED.into());
        }
        (self.observer)(&so_far);
    }
}

/// `None` if it is infeasible.
fn bound_of(solution: &Solution) -> Option<Cost> {
    (solution.status != Status::Infeasible).then(|| solution.lower_bound.unwrap_or_default())
}
