//! Finds the cheapest code for one gap by A* over states, or proves that there is none.
//!
//! A state is a set of copies. More copies never hurt, since no step needs a location to be empty,
//! so what cannot be done from a state cannot be done from any part of it.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, BinaryHeap};

use itertools::Itertools;
use oa_analysis::{Held, Task};
use oa_core::budget::{Budget, Stopped};
use oa_core::program::{Frozen, Value};
use oa_core::target::Location;
use oa_milp::Assignment;
use rustc_hash::FxHashMap;

use super::no_goods::NoGood;
use super::plan::{CompletePlan, PlannedStep};
use super::symmetry::images;
use super::transitions::{CopySet, Transition, Transitions};
use crate::model::{Frame, Gap, Model, PoolData, Price, is_unnamed};

/// What one state costs in memory, roughly.
const BYTES_PER_STATE: usize = 160;
/// Effort counts the steps that are tried.
const EFFORT_PER_WORK: usize = 500;
const MOST_IMAGES: usize = 100;

pub enum GapPrice {
    Found(Price, Vec<PlannedStep>),
    Unreachable,
    /// The search ended early, having proved this much.
    AtLeast(Price),
}

impl GapPrice {
    /// No code for the gap costs less.
    pub fn least(&self) -> Price {
        match *self {
            Self::Found(price, _) | Self::AtLeast(price) => price,
            Self::Unreachable => Price::INFINITE,
        }
    }
}

pub struct GapSearch<'a> {
    task: &'a Task<'a>,
    transitions: Transitions,
    question: Question,
    /// The first register of each.
    named_slots: Vec<Location>,
    frozen: Frozen,
    effort: usize,
}

#[derive(Clone)]
struct Question {
    start: Vec<Held>,
    goal: Vec<Held>,
    /// Registers whose save cost the solution does not pay.
    unsaved: Vec<Location>,
}

/// A question in terms of the table of transitions.
struct Space<'a> {
    start: CopySet,
    goal: CopySet,
    usable: Vec<&'a Transition>,
    /// For each value of the goal that cannot be made again, all its copies.
    irreplaceable: Vec<CopySet>,
    /// No step makes a copy for less, so this times the missing copies never overestimates.
    least_per_copy: Price,
}

/// A state that the search has reached.
struct Visit<'a> {
    state: CopySet,
    price: Price,
    /// The index of the visit before, and the step from there.
    from: Option<(usize, &'a PlannedStep)>,
}

impl<'a> GapSearch<'a> {
    /// `None` if even listing the possible steps takes more than `effort`.
    pub fn new(
        model: &Model<'a>,
        assignment: &Assignment,
        plan: &CompletePlan,
        gap: Gap,
        effort: usize,
    ) -> Option<Self> {
        let Frame {
            task,
            layout,
            cells,
            ..
        } = model.frame;
        let data = &layout.gaps[gap];
        let unsaved = cells
            .priced_pools()
            .filter(|&(pool, _)| !assignment.holds(&model.saved[pool].into()));
        let question = Question {
            start: plan.states[data.from].clone(),
            goal: plan.states[data.to].clone(),
            unsaved: unsaved.map(|(_, pool)| pool.first_register()).collect(),
        };
        // Other named slots are no better than unnamed ones.
        let is_relevant = |at: Location| {
            let mut mentioned = question.start.iter().chain(&question.goal);
            !task.is_slot(at) || is_unnamed(task, at) || mentioned.any(|held| held.0.overlaps(at))
        };
        let values = with_ingredients(task, &question.goal);
        let transitions =
            Transitions::new(task, cells, &values, is_relevant, &data.frozen, effort / 8)?;
        let registers = cells.pools.values().map(PoolData::first_register);
        Some(Self {
            task,
            transitions,
            question,
            named_slots: registers
                .filter(|&register| task.is_slot(register))
                .collect(),
            frozen: data.frozen.clone(),
            effort,
        })
    }

    pub fn cheapest(&self, budget: &Budget) -> Result<GapPrice, Stopped> {
        self.search(&self.question, Price::INFINITE, self.effort, budget)
    }

    /// Asks less of the goal and grants more to the start, for as long as the price provably stays.
    /// The gap itself must cost at least `price`.
    pub fn generalise(&self, price: Price, budget: &Budget) -> Result<BTreeSet<NoGood>, Stopped> {
        // Invariant: the answer to the question is at least `price`.
        let mut question = self.question.clone();
        let ease = |question: &mut Question, change: &dyn Fn(&mut Question)| {
            let mut easier = question.clone();
            change(&mut easier);
            if self
                .search(&easier, price, self.effort / 4, budget)?
                .least()
                >= price
            {
                *question = easier;
            }
            Ok(())
        };
        for &copy in &self.question.goal {
            ease(&mut question, &|easier| {
                easier.goal.retain(|&own| own != copy)
            })?;
        }
        for &register in &self.question.unsaved {
            ease(&mut question, &|easier| {
                easier.unsaved.retain(|&own| own != register)
            })?;
        }
        let values = with_ingredients(self.task, &question.goal);
        for &copy in &self.transitions.copies {
            if values.contains(&copy.1) && !question.start.contains(&copy) {
                ease(&mut question, &|easier| easier.start.push(copy))?;
            }
        }

        let Question {
            mut start,
            mut goal,
            unsaved,
        } = question;
        start.retain(|copy| values.contains(&copy.1));
        start.sort_unstable();
        goal.sort_unstable();
        let no_good = NoGood {
            values,
            start,
            goal,
            unsaved,
            frozen: self.frozen.clone(),
            price,
        };
        Ok(images(
            self.task,
            &self.transitions,
            &self.named_slots,
            no_good,
            MOST_IMAGES,
        ))
    }

    /// Values that the goal does not need are ignored: they may be overwritten freely.
    fn space(&self, question: &Question) -> Space<'_> {
        let table = &self.transitions;
        let values = with_ingredients(self.task, &question.goal);
        let is_needed = |copy: &&Held| values.contains(&copy.1);
        let needed = table.set_of(table.copies.iter().filter(is_needed));
        let is_usable = |step: &&Transition| {
            step.gains.is_subset(&needed)
                && !step.saves.iter().any(|own| question.unsaved.contains(own))
        };
        let usable = table.all.iter().filter(is_usable).collect_vec();
        let per_copy = |step: &&Transition| step.price.shared_by(step.gains.count_ones(..));
        let wanted = question.goal.iter().map(|copy| copy.1).unique();
        let impure = wanted.filter(|&value| self.task.pure_origin(value).is_none());
        let copies_of = |value| table.set_of(table.copies.iter().filter(|copy| copy.1 == value));
        Space {
            start: table.set_of(question.start.iter().filter(is_needed)),
            goal: table.set_of(&question.goal),
            irreplaceable: impure.map(copies_of).collect(),
            least_per_copy: usable.iter().map(per_copy).min().unwrap_or(Price::ZERO),
            usable,
        }
    }

    /// Ends early once the price is known to be at least `enough`.
    ///
    /// Invariant: the least estimate in the queue is no more than the price of any code for the
    /// gap.
    fn search(
        &self,
        question: &Question,
        enough: Price,
        effort: usize,
        budget: &Budget,
    ) -> Result<GapPrice, Stopped> {
        let Space {
            start,
            goal,
            usable,
            irreplaceable,
            least_per_copy,
        } = self.space(question);
        let mut best = FxHashMap::from_iter([(start.clone(), Price::ZERO)]);
        let mut visits = vec![Visit {
            state: start,
            price: Price::ZERO,
            from: None,
        }];
        // By estimate, then by the number of missing copies.
        let mut queue = BinaryHeap::from([Reverse((Price::ZERO, 0, 0))]);
        let mut spent = 0;
        while let Some(Reverse((estimate, _, index))) = queue.pop() {
            let (state, price) = (visits[index].state.clone(), visits[index].price);
            if goal.is_subset(&state) {
                return Ok(GapPrice::Found(price, code_to(&visits, index)));
            }
            if best[&state] < price {
                continue;
            }
            let is_too_large = visits.len() * BYTES_PER_STATE > budget.memory_limit() / 2;
            if estimate >= enough || spent > effort || is_too_large {
                return Ok(GapPrice::AtLeast(estimate));
            }
            for &step in &usable {
                if !step.needs.is_subset(&state) || step.gains.is_subset(&state) {
                    continue;
                }
                spent += 1;
                let next = step.apply(&state);
                // Nothing could bring such a value back.
                if irreplaceable.iter().any(|copies| copies.is_disjoint(&next)) {
                    continue;
                }
                let price = (price + step.price).min(Price::LARGEST_FINITE);
                match best.entry(next.clone()) {
                    Entry::Occupied(known) if *known.get() <= price => continue,
                    entry => entry.insert_entry(price),
                };
                let missing = goal.difference_count(&next) as u64;
                let estimate = (price + least_per_copy.times(missing)).min(Price::LARGEST_FINITE);
                queue.push(Reverse((estimate, missing, visits.len())));
                visits.push(Visit {
                    state: next,
                    price,
                    from: Some((index, &step.planned)),
                });
            }
            spent += usable.len() / 16;
            if index % 64 == 0 {
                budget.spend((64 * usable.len() / EFFORT_PER_WORK) as u64)?;
            }
        }
        Ok(GapPrice::Unreachable)
    }
}

fn code_to(visits: &[Visit], mut index: usize) -> Vec<PlannedStep> {
    let mut code = Vec::new();
    while let Some((previous, step)) = visits[index].from {
        code.push(step.clone());
        index = previous;
    }
    code.reverse();
    code
}

/// The values of some copies, and all that they can be rematerialised from, sorted.
fn with_ingredients(task: &Task, copies: &[Held]) -> Vec<Value> {
    let mut values = BTreeSet::new();
    let mut pending = copies.iter().map(|copy| copy.1).collect_vec();
    while let Some(value) = pending.pop() {
        if values.insert(value) {
            pending.extend(task.ingredients(value));
        }
    }
    values.into_iter().collect()
}
