//! Removes from a valid allocation what nothing reads.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Edge};
use oa_core::target::Location;
use rustc_hash::FxHashSet;

use super::Task;

/// Locations whose present contents are read later.
type Needed = FxHashSet<Location>;

/// Above all that a search uses.
const FIRST_SPARE_SLOT: u32 = 1 << 30;

pub fn tidy(task: &Task, allocation: &mut Allocation) {
    sweep(task, allocation, &mut None);
}

/// Also gives each lane that reloads in vain a slot that nothing writes, so that it binds no
/// neighbours. The slots then have to be laid out anew.
pub fn free_idle_lanes(task: &Task, allocation: &mut Allocation) {
    sweep(task, allocation, &mut Some(FIRST_SPARE_SLOT));
}

fn sweep(task: &Task, allocation: &mut Allocation, spare_slot: &mut Option<u32>) {
    let program = task.program;
    let mut at_entry = SecondaryMap::<Block, Needed>::new();
    let mut pending: BTreeSet<_> = (0..program.blocks.len()).collect();
    let rank: SecondaryMap<Block, usize> =
        program.dominance.order.iter().copied().zip(0..).collect();
    let mut tidied = Allocation::default();

    while let Some(position) = pending.pop_last() {
        let block = program.dominance.order[position];
        checkpoint(1);
        let mut needed = Needed::default();
        for &edge in &program.blocks[block].outgoing {
            let mut on_edge =
                needed_at_end(task, allocation, edge, &at_entry[program.edges[edge].to]);
            tidied.edges[edge] =
                useful_steps(task, &allocation.edges[edge], &mut on_edge, spare_slot);
            needed.extend(on_edge);
        }
        tidied.blocks[block] =
            useful_steps(task, &allocation.blocks[block], &mut needed, spare_slot);
        tidied.entries[block] = allocation.entries[block]
            .iter()
            .copied()
            .filter(|held| needed.contains(&held.0))
            .collect();
        if needed != at_entry[block] {
            at_entry[block] = needed;
            pending.extend(
                program.blocks[block]
                    .incoming
                    .iter()
                    .map(|&edge| rank[program.edges[edge].from]),
            );
        }
    }
    for block in program.blocks.keys() {
        restore_originals(task, block, &mut tidied.blocks[block]);
    }
    *allocation = tidied;
}

fn needed_at_end(task: &Task, allocation: &Allocation, edge: Edge, at_entry: &Needed) -> Needed {
    let entry = allocation.entries[task.program.edges[edge].to].iter();
    let supplied = entry.filter(|&&(_, value)| task.program.before_binding(edge, value).is_some());
    supplied
        .map(|held| held.0)
        .filter(|location| at_entry.contains(location))
        .collect()
}

/// Walks backwards, turning what is needed after the steps into what is needed before them.
fn useful_steps(
    task: &Task,
    steps: &[Step],
    needed: &mut Needed,
    spare_slot: &mut Option<u32>,
) -> Vec<Step> {
    let mut useful = Vec::new();
    for step in steps.iter().rev() {
        let recipe = task.recipe(step.action);
        let at = &step.operands;
        let has_effect = matches!(step.action, Action::Run { inst, .. } if !task.is_pure(inst));
        let read_defs: Vec<_> = recipe
            .defs()
            .filter(|&def| needed.remove(&at[def]))
            .collect();
        if !has_effect && read_defs.is_empty() {
            continue;
        }
        let mut kept = step.clone();
        match step.action {
            Action::Move { id, .. } => {
                for def in recipe.defs() {
                    let source = task.target.moves[id].source_of(def);
                    if read_defs.contains(&def) {
                        needed.insert(at[source]);
                    } else if let Some(spare) = spare_slot
                        && task.is_in_slot_run(step.action, source)
                    {
                        kept.operands[source].start = *spare;
                        *spare += 1;
                    }
                }
            }
            action => needed.extend(
                recipe
                    .uses()
                    .filter(|&o| task.operand_value(action, o).is_some())
                    .map(|o| at[o]),
            ),
        }
        useful.push(kept);
    }
    useful.reverse();
    useful
}

/// A rematerialisation that stands where the original was left out is the original.
fn restore_originals(task: &Task, block: Block, steps: &mut [Step]) {
    let mut next_runs = vec![None; steps.len()];
    for index in (1..steps.len()).rev() {
        next_runs[index - 1] = match steps[index].action {
            Action::Run { inst, .. } => Some(inst),
            _ => next_runs[index],
        };
    }
    let mut passed = None;
    for (step, next_run) in steps.iter_mut().zip(next_runs) {
        let (Action::Run { inst, form } | Action::Remat { inst, form }) = step.action else {
            continue;
        };
        if task.program.insts[inst].block == block {
            if passed < Some(inst) && next_run.is_none_or(|next| inst < next) {
                step.action = Action::Run { inst, form };
            }
            passed = passed.max(Some(inst));
        }
    }
}
