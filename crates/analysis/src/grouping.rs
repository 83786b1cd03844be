//! Joins copies of one gap into group moves, where that is cheaper. The hottest gaps come first,
//! since they decide which slots are neighbours.

use std::cmp::Reverse;

use itertools::Itertools;
use oa_checker::suits;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::target::{Location, Move, MoveId};

use super::Task;
use super::slot_layout::SlotLayout;
use super::tidy::free_idle_lanes;

/// A copy looks for partners among so many steps.
const WINDOW: usize = 64;
/// It tries so many for the lanes of one move.
const TRIALS: usize = 1000;
/// All the other orders of four lanes.
const ORDERS: usize = 23;

/// Numbers the slots too. It fails if those of the allocation's own group moves cannot be runs.
pub fn group(task: &Task, allocation: &mut Allocation) -> bool {
    if task.has_slot_runs() {
        free_idle_lanes(task, allocation);
    }
    let mut layout = SlotLayout::new(task, allocation);
    if !allocation
        .steps_mut()
        .all(|step| bind_in_any_order(task, &mut layout, step))
    {
        return false;
    }
    // Nothing is known here of what else is live.
    let is_harmless = |mv: &Move| mv.form.temps().is_empty() && mv.form.clobbers.is_empty();
    let groups = task.target.moves.iter();
    let groups = groups.filter(|(_, mv)| mv.is_group() && is_harmless(mv));
    let groups = groups.sorted_by_key(|(_, mv)| (Reverse(mv.form.def_count), mv.form.cost));
    let groups = groups.map(|(id, _)| id).collect_vec();

    let program = task.program;
    let in_blocks = allocation.blocks.iter_mut();
    let in_blocks = in_blocks.map(|(block, steps)| (program.blocks[block].freq, steps));
    let on_edges = allocation.edges.iter_mut();
    let on_edges = on_edges.map(|(edge, steps)| (program.edges[edge].freq, steps));
    for (_, steps) in in_blocks
        .chain(on_edges)
        .sorted_by_key(|own| Reverse(own.0))
    {
        for &id in &groups {
            join_all(task, id, steps, &mut layout);
        }
    }
    layout.apply(allocation);
    true
}

/// The lanes of a move may change places, where its registers are free to.
fn bind_in_any_order(task: &Task, layout: &mut SlotLayout, step: &mut Step) -> bool {
    if layout.bind(step) {
        return true;
    }
    let form = step.action.form(task.target, task.program);
    let lanes = form.def_count;
    for order in (0..lanes).permutations(lanes).skip(1).take(ORDERS) {
        let mut other = step.clone();
        for (lane, &old) in order.iter().enumerate() {
            other.operands[lane] = step.operands[old];
            other.operands[lanes + lane] = step.operands[lanes + old];
        }
        if suits(task.target, form, &other.operands) && layout.bind(&other) {
            *step = other;
            return true;
        }
    }
    false
}

fn join_all(task: &Task, id: MoveId, steps: &mut Vec<Step>, layout: &mut SlotLayout) {
    let mut slots = std::mem::take(steps).into_iter().map(Some).collect_vec();
    for first in 0..slots.len() {
        let is_inserted = |step: &&Option<Step>| {
            !step
                .as_ref()
                .is_some_and(|own| matches!(own.action, Action::Run { .. }))
        };
        let length = slots[first..]
            .iter()
            .take(WINDOW)
            .take_while(is_inserted)
            .count();
        let window = &mut slots[first..first + length];
        let mut search = Search {
            task,
            id,
            window,
            layout,
            members: Vec::new(),
            trials: TRIALS,
        };
        if length < 2 || !search.is_candidate(0) {
            continue;
        }
        if let Some((position, step)) = search.extend() {
            for member in search.members {
                window[member] = None;
            }
            window[position] = Some(step);
        }
    }
    steps.extend(slots.into_iter().flatten());
}

/// For a group move that takes the window's first step.
struct Search<'a, 't> {
    task: &'a Task<'a>,
    id: MoveId,
    /// `None` is a step that has joined another.
    window: &'a [Option<Step>],
    layout: &'a mut SlotLayout<'t>,
    /// The position of each lane's copy.
    members: Vec<usize>,
    trials: usize,
}

impl Search<'_, '_> {
    fn step(&self, position: usize) -> &Step {
        self.window[position].as_ref().expect("it is a candidate")
    }

    fn is_candidate(&self, position: usize) -> bool {
        let Some(Action::Move { id, value }) = self.window[position].as_ref().map(|own| own.action)
        else {
            return false;
        };
        let ty = value.and_then(|value| self.task.ty(value));
        self.task.target.moves[id].is_copy() && self.task.target.moves[self.id].carries(ty)
    }

    /// Where an operand of the group move is, if its lane has a copy yet.
    fn operand(&self, operand: usize) -> Option<Location> {
        let lanes = self.task.moves[self.id].def_count;
        let member = *self.members.get(operand % lanes)?;
        Some(self.step(member).operands[operand / lanes])
    }

    /// Fills the remaining lanes. Returns the group move, and its position.
    fn extend(&mut self) -> Option<(usize, Step)> {
        if self.members.len() == self.task.moves[self.id].def_count {
            return self.finish();
        }
        checkpoint(self.window.len());
        for position in 0..self.window.len() {
            if self.members.contains(&position) || !self.is_candidate(position) {
                continue;
            }
            self.members.push(position);
            if self.last_lane_fits() {
                self.trials = self.trials.checked_sub(1)?;
                if let Some(found) = self.extend() {
                    return Some(found);
                }
            }
            self.members.pop();
        }
        None
    }

    fn last_lane_fits(&self) -> bool {
        let (recipe, lane) = (&self.task.moves[self.id], self.members.len() - 1);
        [lane, recipe.def_count + lane].into_iter().all(|operand| {
            let is_placed = |at| recipe.place(operand).contains(at);
            let mut pairs = recipe.pairs_of(operand);
            self.operand(operand).is_some_and(is_placed)
                && pairs.all(|pair| match (self.operand(pair.a), self.operand(pair.b)) {
                    (Some(a), Some(b)) => pair.test.holds(a, b),
                    _ => true,
                })
        })
    }

    fn finish(&mut self) -> Option<(usize, Step)> {
        let (recipe, members) = (&self.task.moves[self.id], &self.members);
        let costs = members
            .iter()
            .map(|&own| self.task.recipe(self.step(own).action).cost);
        if !members.contains(&0) || recipe.cost >= costs.sum() {
            return None;
        }
        // All lanes are read before any is written, so a later copy may overwrite an earlier's source.
        let in_order = members.iter().copied().sorted().collect_vec();
        let mut pairs = in_order.iter().array_combinations();
        if pairs.any(|[&earlier, &later]| self.overwrites(earlier, later)) {
            return None;
        }
        let last = *in_order.last()?;
        let others = (0..last).filter(|own| !members.contains(own) && self.window[*own].is_some());
        let depends = |a, b| self.overwrites(a, b) || self.overwrites(b, a);
        let passes = |is_up: bool| {
            let mut crossings = others.clone().cartesian_product(members);
            crossings.all(|(other, &member)| (other < member) != is_up || !depends(other, member))
        };
        let position = [(0, true), (last, false)]
            .into_iter()
            .find(|own| passes(own.1))?
            .0;
        let step = Step {
            action: Action::Move {
                id: self.id,
                value: None,
            },
            operands: (0..recipe.operands.len())
                .filter_map(|own| self.operand(own))
                .collect(),
        };
        self.layout.bind(&step).then_some((position, step))
    }

    /// Whether one step writes where another has an operand.
    fn overwrites(&self, writer: usize, other: usize) -> bool {
        let (writer, other) = (self.step(writer), self.step(other));
        let recipe = self.task.recipe(writer.action);
        other.operands.iter().any(|&at| {
            let mut written = recipe.written().map(|operand| writer.operands[operand]);
            recipe.clobbers.overlaps(at) || written.any(|own| own.overlaps(at))
        })
    }
}
