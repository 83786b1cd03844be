//! The least cost over all allowed orders. Schedulers suggest orders, each of which is solved as a
//! program of its own. They take turns with a tree of sets of orders, which raises the bound.

mod best;
mod tree;

use std::time::Duration;

use best::Best;
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Overrun};
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_solution::Solution;
use tree::Tree;

use super::{Driver, Observer};
use crate::orders::improve::Scheduler;
use crate::orders::{Dependences, Order, all_but, variant};
use crate::{Engine, Options};

/// Each of these takes at most one of so many parts of the budget that is left.
const PARTS_FOR_GLANCE: u32 = 8;
const PARTS_FOR_GIVEN: u32 = 3;
const PARTS_FOR_FIRST_BOUND: u32 = 16;
const PARTS_PER_SCHEDULER: u32 = 3;
const PARTS_PER_ORDER: u32 = 2;
/// The share of the estimate that an order has to save.
const PROMISING_GAIN: f64 = 0.04;
/// The changes that a scheduler tries for each instruction, in the first round.
const FIRST_CHANGES: u64 = 256;
/// Each round is so many times as long as the one before.
const GROWTH: u64 = 4;
/// With more instructions to place, a tree seldom ends, and gets short turns.
const SMALL_TREE: usize = 100;
/// In microseconds, or else in work.
const LEAST_TURN: u64 = 20_000;

impl Driver<'_> {
    pub(super) fn allocate_by_orders(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        let mut best = Best::new(self, problem, start, observer);
        // The instance, its restricted copy and the program of one order or set.
        let budget = &self.budget.holding(2 * self.instance.bytes);
        let prepared = budget.guard(|| {
            let (target, program) = self.instance.under(problem);
            let dependences = Dependences::new(&target, &program);
            let restricted = variant(self.instance, target.into_owned(), program.into_owned());
            (restricted, dependences)
        });
        match prepared {
            Ok((restricted, dependences)) => {
                let driver = Driver {
                    instance: &restricted,
                    budget,
                    ..self
                };
                OrderSearch {
                    driver,
                    dependences: &dependences,
                    best: &mut best,
                }
                .run();
            }
            Err(overrun) => best.is_too_large = overrun == Overrun::Memory,
        }
        best.conclude()
    }

    fn proves(self) -> bool {
        cfg!(feature = "exact") && !Engine::HEURISTICS.contains(&self.options.engine)
    }
}

struct OrderSearch<'a, 'b, 'o> {
    /// Its instance has the problem's restrictions.
    driver: Driver<'a>,
    dependences: &'a Dependences,
    best: &'a mut Best<'b, 'o>,
}

impl OrderSearch<'_, '_, '_> {
    fn run(&mut self) {
        let Driver {
            budget, options, ..
        } = self.driver;
        let given = &self.dependences.given;
        if self.dependences.allow_one_order() {
            self.best.solve_only_order(self.driver, self.dependences);
            return;
        }
        // A first allocation may take the whole budget, as it does without reordering.
        let engine = if self.driver.proves() {
            Engine::Greedy
        } else {
            options.engine
        };
        let options = &Options {
            engine,
            ..options.clone()
        };
        self.best.solve(
            Driver {
                options,
                ..self.driver
            },
            self.dependences,
            given,
        );
        if !self.driver.proves() {
            for mut scheduler in self.schedulers() {
                self.schedule(
                    &mut scheduler,
                    FIRST_CHANGES,
                    &budget.share(PARTS_PER_SCHEDULER),
                );
            }
            return;
        }
        let mut schedulers = self.schedulers();
        let turn = self.solve_given_and_suggested(schedulers.first_mut());
        let mut tree = Tree::new(self.driver.instance, self.dependences);
        tree.bound_root(self, &budget.share(PARTS_FOR_FIRST_BOUND));
        self.take_turns(&mut tree, schedulers, turn);
        self.undo_idle_changes();
    }

    /// The given order gets most of the budget, unless `greedy` failed on it or a glance finds one that
    /// promises more. Returns the progress that its search took.
    fn solve_given_and_suggested(&mut self, scheduler: Option<&mut Scheduler>) -> u64 {
        let (budget, mut suggested, mut is_promising) = (self.driver.budget, None, false);
        if let Some(scheduler) = scheduler {
            let given = scheduler.estimate();
            suggested = self.suggestion(scheduler, FIRST_CHANGES, &budget.share(PARTS_FOR_GLANCE));
            is_promising = scheduler.estimate() < given * (1.0 - PROMISING_GAIN);
        }
        let start = budget.progress();
        let share = if is_promising || self.best.cost().is_none() {
            budget.share(PARTS_FOR_GIVEN)
        } else {
            all_but(budget, PARTS_FOR_GLANCE)
        };
        self.solve(&self.dependences.given, &share);
        let taken = budget.progress() - start;
        if let Some(order) = suggested.filter(|_| !self.best.is_over()) {
            self.solve(&order, &budget.share(PARTS_PER_ORDER));
        }
        LEAST_TURN.max(taken)
    }

    /// A turn is at first as long as the search of one order.
    fn take_turns(&mut self, tree: &mut Tree, mut schedulers: Vec<Scheduler>, mut turn: u64) {
        let budget = self.driver.budget;
        let (mut changes, is_small) = (FIRST_CHANGES, tree.size() <= SMALL_TREE);
        let parts = schedulers.len() as u64;
        while !self.best.is_over() && !tree.is_exhausted() {
            for (index, scheduler) in schedulers.iter_mut().enumerate() {
                let own = if index == 0 { turn } else { turn / parts };
                self.schedule(
                    scheduler,
                    changes,
                    &next(&budget.share(PARTS_PER_SCHEDULER), own),
                );
            }
            let longer = turn.saturating_mul(GROWTH);
            if let Some(order) = self.best.open_order() {
                self.solve(&order, &next(budget, longer));
            }
            if self.best.open_order().is_none() {
                tree.grow(
                    self,
                    &next(budget, if is_small { longer } else { turn / GROWTH }),
                );
            }
            (changes, turn) = (changes.saturating_mul(GROWTH), longer);
        }
    }

    fn schedulers(&mut self) -> Vec<Scheduler> {
        if self.best.is_over() {
            return Vec::new();
        }
        let Driver {
            instance, options, ..
        } = self.driver;
        let dependences = self.dependences;
        self.guarded(|| Scheduler::all(instance, dependences, options.seed))
            .unwrap_or_default()
    }

    fn schedule(&mut self, scheduler: &mut Scheduler, changes: u64, share: &Budget) {
        if let Some(order) = self.suggestion(scheduler, changes, share) {
            self.solve(&order, &self.driver.budget.share(PARTS_PER_ORDER));
        }
    }

    fn suggestion(
        &mut self,
        scheduler: &mut Scheduler,
        changes: u64,
        share: &Budget,
    ) -> Option<Order> {
        if self.best.is_over() {
            return None;
        }
        let budget = self.driver.budget;
        let improve = || budget.timed("scheduling", || scheduler.improve(changes, share));
        self.guarded(improve).flatten()
    }

    /// Puts each region back in its given order, where that costs no more.
    fn undo_idle_changes(&mut self) {
        let (budget, given) = (self.driver.budget, &self.dependences.given);
        for region in &self.dependences.regions {
            if budget.is_spent() || !self.best.is_optimal() {
                return;
            }
            let mut order = self.best.order();
            if order[region.clone()] != given[region.clone()] {
                order[region.clone()].copy_from_slice(&given[region.clone()]);
                let driver = Driver {
                    budget: &budget.share(PARTS_PER_ORDER),
                    ..self.driver
                };
                self.best.solve_nearer(driver, self.dependences, &order);
            }
        }
    }

    fn solve(&mut self, order: &Order, budget: &Budget) -> best::Bound {
        self.best.solve(
            Driver {
                budget,
                ..self.driver
            },
            self.dependences,
            order,
        )
    }

    fn guarded<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        let result = self.driver.budget.guard(work);
        self.best.is_too_large |= matches!(result, Err(Overrun::Memory));
        result.ok()
    }

    fn instance(&self) -> &Instance {
        self.driver.instance
    }
}

/// The budget, until its progress has risen by so much.
fn next(budget: &Budget, progress: u64) -> Budget {
    match budget.time_left() {
        Some(left) => budget
            .clone()
            .with_time_limit(left.min(Duration::from_micros(progress))),
        None => budget.slice(progress),
    }
}
