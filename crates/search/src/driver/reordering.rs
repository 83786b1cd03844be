//! The least cost over all allowed orders. Each order is solved as a program of its own.
//!
//! Until every order has been tried, the bound is only what all allocations pay. After that it is the
//! least of the orders' own bounds.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use oa_checker::replay_under;
use oa_core::allocation::Allocation;
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_solution::Solution;

use super::{Driver, Observer, STOPPED};
use crate::Engine;
use crate::orders::{self, Dependences, Nearest, Order, Permutation};

/// The given order, a start's and the scheduler's each take one of so many parts of what is left.
const PARTS_PER_CHOSEN: u32 = 2;
const PARTS_PER_OTHER: u32 = 8;
/// Once a distant order is proved optimal, so many near ones may still replace it.
const NEAR_ORDERS: usize = 64;

impl Driver<'_> {
    pub(super) fn allocate_by_orders(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        let mut search = OrderSearch {
            driver: self,
            best: self.solution_of_start(problem, start),
            is_distant: false,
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
        if let Ok((restricted, dependences)) = prepared {
            search.run(&restricted, &dependences)?;
        }
        let mut best = search.best;
        if matches!(best.status, Status::Feasible | Status::Unknown) && self.budget.is_spent() {
            best.notes.push(STOPPED.into());
        }
        Ok(best)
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
    observer: Observer<'o>,
}

impl OrderSearch<'_, '_> {
    fn run(&mut self, restricted: &Instance, dependences: &Dependences) -> Result<(), Diagnostic> {
        let (budget, program) = (self.driver.budget, &restricted.program);
        let given = orders::given(program);
        let mut others = Nearest::new(program, dependences).peekable();
        if others.peek().is_none() {
            self.solve(restricted, &given, budget, true)?;
            return Ok(());
        }

        self.is_distant = self.best.allocation.is_some();
        let bound = self.solve_near(restricted, &given, PARTS_PER_CHOSEN)?;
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
                self.solve(restricted, &order, &budget.share(PARTS_PER_CHOSEN), false)?;
            }
            self.is_distant |= self.best.cost != cost;
        }
        if !self.driver.proves() {
            return Ok(());
        }

        // The orders that are not ruled out, with their bounds.
        let mut open = Vec::from_iter(bound.map(|bound| (bound, given)));
        for (tried, order) in others.enumerate() {
            let may_come_nearer =
                self.is_distant && self.best.status == Status::Optimal && tried < NEAR_ORDERS;
            if budget.is_spent() || (self.is_content() && !may_come_nearer) {
                return Ok(());
            }
            let bound = self.solve_near(restricted, &order, PARTS_PER_OTHER)?;
            open.extend(
                bound
                    .filter(|&own| self.is_below_best(own))
                    .map(|own| (own, order)),
            );
        }
        self.close(restricted, open)
    }

    /// With every order tried, gives the rest of the budget to those that may still be cheaper.
    fn close(
        &mut self,
        restricted: &Instance,
        mut open: Vec<(Cost, Order)>,
    ) -> Result<(), Diagnostic> {
        let mut least_retried = None;
        open.sort_by_key(|own| Reverse(own.0));
        loop {
            open.retain(|own| self.is_below_best(own.0));
            let bounds = [open.last().map(|own| own.0), least_retried, self.best.cost];
            self.raise(bounds.into_iter().flatten().min());
            self.show();
            let is_over = self.is_content() || self.driver.budget.is_spent();
            let Some((bound, order)) = open.pop().filter(|_| !is_over) else {
                return Ok(());
            };
            let share = self.driver.budget.share(open.len() as u32 + 1);
            let retried = self.solve(restricted, &order, &share, false)?;
            least_retried = retried
                .map(|own| own.max(bound))
                .into_iter()
                .chain(least_retried)
                .min();
        }
    }

    /// For an order that is no further than any untried one. It wins against an equal that is distant.
    fn solve_near(
        &mut self,
        restricted: &Instance,
        order: &Order,
        parts: u32,
    ) -> Result<Option<Cost>, Diagnostic> {
        let share = self.driver.budget.share(parts);
        let solution = self.attempt(restricted, order, &share, false)?;
        let wins = solution.cost.is_some() && solution.cost == self.best.cost;
        if wins && std::mem::take(&mut self.is_distant) {
            self.adopt(&solution, &Permutation::new(&restricted.program, order));
        }
        Ok(bound_of(&solution))
    }

    /// Returns the order's bound, or `None` if it is infeasible.
    fn solve(
        &mut self,
        restricted: &Instance,
        order: &Order,
        budget: &Budget,
        is_only: bool,
    ) -> Result<Option<Cost>, Diagnostic> {
        Ok(bound_of(&self.attempt(restricted, order, budget, is_only)?))
    }

    /// Returns a solution of the permuted program.
    fn attempt(
        &mut self,
        restricted: &Instance,
        order: &Order,
        budget: &Budget,
        is_only: bool,
    ) -> Result<Solution, Diagnostic> {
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
        // The instance, its restricted copy and the permuted one are all held.
        let budget = &budget.holding(2 * instance.bytes);
        let driver = Driver {
            instance,
            budget,
            ..self.driver
        };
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
        let solution = driver.allocate_in_order(&Problem::default(), start, &mut learn)?;
        learn(&solution);
        if self.best.allocation.is_none() {
            self.best.unsupported = solution.unsupported.clone();
        }
        if is_only {
            self.best.notes = solution
                .notes
                .iter()
                .filter(|own| *own != STOPPED)
                .cloned()
                .collect();
        }
        Ok(solution)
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

fn bound_of(solution: &Solution) -> Option<Cost> {
    (solution.status != Status::Infeasible).then(|| solution.lower_bound.unwrap_or_default())
}
