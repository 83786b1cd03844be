//! Branch and bound over sets of orders.
//!
//! Invariant: every order is in an open set or in one that was given up, or costs no less than the
//! best allocation.
//!
//! A set whose relaxation is too cheap has one of its orders solved. It is then split on a few loose
//! instructions that are enough to rule that order out. Which those are matters to no bound.

use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::program::Inst;
use oa_solution::Solution;

use super::OrderSearch;
use super::best::{Bound, bound_of};
use crate::driver::Driver;
use crate::orders::bound::{Chains, Relaxation, relax};
use crate::orders::{Dependences, Order};

/// A relaxation may take one of so many parts of the turn that is left.
const PARTS_PER_RELAXATION: u32 = 8;

struct Set {
    chains: Chains,
    bound: Cost,
    /// The instructions on which it is split before any relaxation is solved.
    suspects: Vec<Inst>,
}

pub struct Tree {
    open: Vec<Set>,
    /// The least bound of the orders that no engine can decide.
    given_up: Bound,
    size: usize,
}

impl Tree {
    pub fn new(instance: &Instance, dependences: &Dependences) -> Self {
        let all = Set {
            chains: Chains::new(instance, dependences),
            bound: Cost::ZERO,
            suspects: Vec::new(),
        };
        Self {
            size: all.chains.undecided(instance, dependences).len(),
            open: vec![all],
            given_up: None,
        }
    }

    /// How many instructions have a position to choose.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_exhausted(&self) -> bool {
        self.open.is_empty()
    }

    /// Unlike other relaxations, this one is solved to its optimum.
    pub fn bound_root(&mut self, search: &mut OrderSearch, budget: &Budget) {
        if search.best.is_over() {
            return;
        }
        match relaxed_bound(search, &self.open[0].chains, budget, false) {
            Some(bound) => self.open[0].bound = bound,
            None => self.open.clear(),
        }
        self.report(search);
    }

    pub fn grow(&mut self, search: &mut OrderSearch, turn: &Budget) {
        while !turn.is_spent()
            && !search.best.is_over()
            && let Some(set) = self.open.pop()
        {
            self.visit(set, search, turn);
            self.report(search);
        }
    }

    fn report(&self, search: &mut OrderSearch) {
        let open = self.open.iter().map(|set| set.bound);
        let least = open.chain(self.given_up).chain(search.best.cost()).min();
        search.best.raise(least);
    }

    fn visit(&mut self, mut set: Set, search: &mut OrderSearch, turn: &Budget) {
        let dependences = search.dependences;
        if search.best.rules_out(Some(set.bound)) {
            return;
        }
        if let Some(inst) = set.suspects.pop() {
            let parts = set.chains.split(dependences, inst).into_iter();
            self.open.extend(parts.map(|chains| Set {
                chains,
                bound: set.bound,
                suspects: set.suspects.clone(),
            }));
            return;
        }
        search.driver.budget.count("sets of orders", 1);
        let undecided = set.chains.undecided(search.instance(), dependences);
        if !undecided.is_empty() && is_ruled_out(search, &set.chains, turn) {
            return;
        }
        let cost = search.best.cost();
        let order = set
            .chains
            .order(search.instance(), dependences, &search.best.order());
        let bound = search.solve(&order, turn);
        let is_decided = search.best.rules_out(bound);
        if undecided.is_empty() {
            if is_decided {
                return;
            }
            set.bound = set.bound.max(bound.unwrap_or_default());
            if !turn.is_spent() {
                self.given_up = self.given_up.into_iter().chain([set.bound]).min();
                return;
            }
        } else if search.best.cost() == cost {
            let suspects = if is_decided {
                let (chains, order) = (&set.chains, &order);
                Diagnosis {
                    search,
                    turn,
                    chains,
                    order,
                }
                .suspects(&[], &undecided)
            } else {
                vec![undecided[0]]
            };
            // What was cut short is done again in a longer turn.
            if !turn.is_spent() {
                set.suspects = suspects;
            }
        }
        self.open.push(set);
    }
}

fn is_ruled_out(search: &mut OrderSearch, chains: &Chains, turn: &Budget) -> bool {
    let bound = relaxed_bound(search, chains, &turn.share(PARTS_PER_RELAXATION), true);
    search.best.rules_out(bound)
}

/// If it `is_hasty`, it stops as soon as the bound cannot reach the best cost.
fn relaxed_bound(
    search: &mut OrderSearch,
    chains: &Chains,
    budget: &Budget,
    is_hasty: bool,
) -> Bound {
    let (driver, dependences) = (search.driver, search.dependences);
    let relaxation = search
        .guarded(|| relax(driver.instance, dependences, chains))
        .flatten();
    let Some(Relaxation {
        ref instance,
        tolls,
    }) = relaxation
    else {
        return Some(Cost::ZERO);
    };
    let (cutoff, own_budget) = (
        search.best.cost().map(|cost| cost + tolls),
        &budget.fork(budget.work_left()),
    );
    let mut observe = |solution: &Solution| {
        let is_cheaper = |cost| cutoff.is_none_or(|best| cost < best);
        if is_hasty && solution.cost.is_some_and(is_cheaper) {
            own_budget.exhaust();
        }
    };
    let own = Driver {
        instance,
        budget: own_budget,
        cutoff,
        only_proves: true,
        ..driver
    };
    let solution = own.allocate_in_order(&Problem::default(), None, &mut observe);
    budget.count("relaxations", 1);
    _ = budget.spend(own_budget.work_done() + instance.program.insts.len() as u64);
    let bound = solution.map_or(Some(Cost::ZERO), |own| bound_of(&own))?;
    Some(Cost::from_thousandths(
        bound.thousandths().saturating_sub(tolls.thousandths()),
    ))
}

/// Looks for the instructions whose positions make an order no cheaper than the best.
struct Diagnosis<'s, 'a, 'b, 'o> {
    search: &'s mut OrderSearch<'a, 'b, 'o>,
    turn: &'s Budget,
    chains: &'s Chains,
    order: &'s Order,
}

impl Diagnosis<'_, '_, '_, '_> {
    /// Junker's QuickXplain. `fixed` alone is not enough, and with all `candidates` it is.
    fn suspects(&mut self, fixed: &[Inst], candidates: &[Inst]) -> Vec<Inst> {
        if candidates.len() == 1 || self.turn.is_spent() {
            return candidates.to_vec();
        }
        let (early, late) = candidates.split_at(candidates.len() / 2);
        let with_early = [fixed, early].concat();
        if self.is_enough(&with_early) {
            return self.suspects(fixed, early);
        }
        let mut found = self.suspects(&with_early, late);
        let with_found = [fixed, &found].concat();
        if !self.is_enough(&with_found) {
            found.extend(self.suspects(&with_found, early));
        }
        found
    }

    fn is_enough(&mut self, insts: &[Inst]) -> bool {
        let chains = self.chains.with(self.search.dependences, self.order, insts);
        is_ruled_out(self.search, &chains, self.turn)
    }
}
