//! Gives the unnamed slots of a plan their numbers, by following each copy from its write to its
//! reads.
//!
//! Where the plan has got away with something, two values end up in one slot, and the checker
//! refuses it.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::{Held, Offers, Task};
use oa_checker::{FaultKind, replay};
use oa_core::allocation::{Action, Step};
use oa_core::budget::Stopped;
use oa_core::problem::Kind;
use oa_core::target::Location;
use oa_milp::{Optimiser, Sum};
use petgraph::unionfind::UnionFind;

use super::realise::{Realisation, Sketch, realise};
use crate::bound::complete::plan::{CompletePlan, PlannedStep};
use crate::bound::search::Improver;
use crate::model::{
    Arrival, FIRST_NAMED_SLOT, Gap, Layout, Model, Point, Price, Weight, destroyed_uses, is_unnamed,
};

/// The slots of each value's copies, oldest first, by the value and slot 0 of its width.
type Piles = BTreeMap<Held, Vec<u32>>;

/// Until the end, an unnamed slot is written as a number that other numbers may turn out to equal.
struct Numbering<'a> {
    task: &'a Task<'a>,
    first_free: u32,
    same: UnionFind<u32>,
}

/// Returns the prices of the gaps' code, and whether the checker accepted the allocation, but for
/// its runs of slots.
pub fn offer(
    improver: &mut Improver,
    layout: &Layout,
    plan: &CompletePlan,
) -> (SecondaryMap<Gap, Price>, bool) {
    let task = improver.task;
    let Realisation { allocation, prices } =
        realise(task, layout, &number_slots(task, layout, plan));
    let Some(mut allocation) = allocation else {
        return (prices, false);
    };
    task.restore_forms(&mut allocation);
    let is_valid = match replay(Kind::Allocation, task.target, task.program, &allocation) {
        Ok(_) => improver.offer(allocation).is_some(),
        // The slots of a run become neighbours only when it is offered, if they can.
        Err(fault) if fault.kind() == FaultKind::Place && task.has_slot_runs() => {
            _ = improver.try_offer(allocation);
            true
        }
        Err(_) => false,
    };
    (prices, is_valid)
}

/// A solution with unnamed slots may only be a tie with a real allocation. This looks for one with
/// no transfers, and with none of the `unnamed_parameters` flags set.
pub fn avoid_unnamed_slots(
    improver: &mut Improver,
    mut model: Model,
    unnamed_parameters: Vec<Sum>,
    optimiser: Optimiser,
) -> Result<(), Stopped> {
    let transfers = model.transfers.iter().sorted_by_key(|&(&node, _)| node);
    let writes = transfers.flat_map(|(_, transfer)| transfer.written.values());
    for banned in writes
        .map(|written| &written.count)
        .chain(&unnamed_parameters)
    {
        model.formula.at_most(banned, 0);
    }
    let enough = improver.floor();
    if let Some(assignment) =
        improver.minimise(&model, optimiser, enough, Weight::INFINITE, None)?
    {
        offer(
            improver,
            model.frame.layout,
            &CompletePlan::read(&model, &assignment),
        );
    }
    Ok(())
}

fn number_slots(task: &Task, layout: &Layout, plan: &CompletePlan) -> Sketch {
    let planneds = plan
        .positions
        .values()
        .flatten()
        .chain(plan.gaps.values().flatten().flatten());
    let locations = planneds
        .flat_map(|planned| planned.step.operands.clone())
        .chain(plan.states.values().flatten().map(|held| held.0));
    let first_free = locations
        .filter_map(|at| task.slot_index(at))
        .fold(FIRST_NAMED_SLOT, u32::max)
        + 1;
    let mut numbering = Numbering {
        task,
        first_free,
        same: UnionFind::new_empty(),
    };

    let mut sketch = Sketch::default();
    let mut piles = SecondaryMap::<Point, Piles>::new();
    for (point, state) in plan.states.iter() {
        for &(at, value) in state {
            if !is_unnamed(task, at) {
                sketch.states[point].push((at, value));
                continue;
            }
            let slot = numbering.same.new_set();
            piles[point]
                .entry((task.slot(at, 0), value))
                .or_default()
                .push(slot);
            sketch.states[point].push((numbering.location(at, slot), value));
        }
    }
    for (point, data) in &layout.points {
        match data.arrival {
            Arrival::Position(position) => {
                let mut current = piles[layout.positions[position].before].clone();
                sketch.positions[position] = plan.positions[position]
                    .as_ref()
                    .map(|planned| numbering.step(&mut current, planned));
                numbering.hand_on(&mut current, piles[point].clone());
            }
            Arrival::Gap(gap) => {
                let mut current = piles[layout.gaps[gap].from].clone();
                let steps = |planneds: &Vec<PlannedStep>| {
                    planneds
                        .iter()
                        .map(|planned| numbering.step(&mut current, planned))
                        .collect()
                };
                sketch.gaps[gap] = plan.gaps[gap].as_ref().map(steps);
                numbering.hand_on(&mut current, piles[point].clone());
            }
            Arrival::Entry(block) => {
                for &edge in &task.program.blocks[block].incoming {
                    let heirs = piles[point].iter().filter_map(|(&(kind, value), slots)| {
                        Some((
                            (kind, task.program.before_binding(edge, value)?),
                            value,
                            slots.clone(),
                        ))
                    });
                    // An argument that lives on keeps its oldest copies.
                    let heirs = heirs.sorted_by_key(|&((_, supplied), value, _)| supplied != value);
                    numbering.hand_on(
                        &mut piles[layout.edge_ends[edge]].clone(),
                        heirs.map(|(key, _, slots)| (key, slots)),
                    );
                }
            }
        }
    }

    let steps = sketch
        .positions
        .values_mut()
        .flatten()
        .chain(sketch.gaps.values_mut().flatten().flatten());
    for at in steps
        .flat_map(|step| &mut step.operands)
        .chain(sketch.states.values_mut().flatten().map(|held| &mut held.0))
    {
        if let Some(slot) = task
            .slot_index(*at)
            .and_then(|index| index.checked_sub(first_free))
        {
            *at = numbering.location(*at, numbering.same.find(slot));
        }
    }
    sketch
}

impl Numbering<'_> {
    fn location(&self, kind: Location, slot: u32) -> Location {
        self.task.slot(kind, self.first_free + slot)
    }

    fn hand_on(&mut self, current: &mut Piles, next: impl IntoIterator<Item = (Held, Vec<u32>)>) {
        for (key, slots) in next {
            let pile = current.entry(key).or_default();
            for (own, source) in slots.iter().zip(pile.drain(..slots.len().min(pile.len()))) {
                self.same.union(*own, source);
            }
        }
    }

    fn step(&mut self, piles: &mut Piles, PlannedStep { step, arriving }: &PlannedStep) -> Step {
        let (task, at) = (self.task, &step.operands);
        let recipe = task.recipe(step.action);
        let slots = at
            .iter()
            .map(|&at| is_unnamed(task, at).then(|| self.same.new_set()))
            .collect_vec();
        let unnamed = || {
            slots
                .iter()
                .enumerate()
                .filter_map(|(operand, slot)| Some((operand, (*slot)?)))
        };
        for (a, b) in recipe
            .pairs
            .iter()
            .filter(|pair| pair.offset == Some(0))
            .filter_map(|pair| slots[pair.a].zip(slots[pair.b]))
        {
            self.same.union(a, b);
        }

        // Plain reads take the oldest copy, and reads that destroy or are related take the newest
        // that is left.
        let destroyed = destroyed_uses(recipe);
        let before = piles.clone();
        let mut unread = piles.clone();
        for (operand, slot) in unnamed().sorted_by_key(|(operand, _)| !destroyed.contains(operand))
        {
            let carried = match step.action {
                Action::Move { id, value: None } => {
                    let mut lanes = task.target.moves[id].lanes();
                    let lane = lanes.find(|lane| lane.from == operand);
                    lane.and_then(|lane| *arriving.get(lane.to)?)
                }
                _ => None,
            };
            let is_use = recipe.uses().contains(&operand);
            let read = if is_use {
                task.operand_value(step.action, operand)
            } else {
                None
            };
            let Some(key) = read.or(carried).map(|value| (at[operand], value)) else {
                continue;
            };
            let mut own = None;
            if task.is_in_slot_run(step.action, operand) {
                // No two lanes of a run have one slot.
                own = unread
                    .get_mut(&key)
                    .filter(|pile| !pile.is_empty())
                    .map(|pile| pile.remove(0));
            } else if task.needs_exact_location(step.action, operand) {
                own = unread.get_mut(&key).and_then(Vec::pop);
            }
            let Some(source) = own.or_else(|| before.get(&key)?.first().copied()) else {
                continue;
            };
            self.same.union(slot, source);
            if !is_use || destroyed.contains(&operand) {
                piles
                    .entry(key)
                    .or_default()
                    .retain(|&other| other != source);
            }
        }
        for (operand, slot) in unnamed().filter(|&(operand, _)| operand < recipe.def_count) {
            let written = task
                .operand_value(step.action, operand)
                .or(arriving.get(operand).copied().flatten());
            if let Some(value) = written {
                piles.entry((at[operand], value)).or_default().push(slot);
            }
        }
        let operands = at
            .iter()
            .zip(&slots)
            .map(|(&at, slot)| slot.map_or(at, |slot| self.location(at, slot)));
        Step {
            action: step.action,
            operands: operands.collect(),
        }
    }
}
