//! Writes regalloc2's decisions as an allocation. It does not say what a move carries or what a
//! block's entry holds, so each use is followed back to its def. Moves that carry nothing to a use
//! are dropped.

use std::collections::{BTreeMap, BTreeSet};

use oa_analysis::Task;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::Budget;
use oa_core::program::{Block, Value};
use oa_core::target::{Location, Move};

use super::NO_MOVE;
use super::{Decisions, Transfer};
use crate::baselines::Failure;
use crate::baselines::lowering::Lowered;

/// What later code reads, and where.
type Needed = BTreeMap<Location, Value>;

pub fn recover(
    lowered: &Lowered,
    decisions: &Decisions,
    budget: &Budget,
) -> Result<Allocation, Failure> {
    let program = lowered.task.program;
    let mut allocation = Allocation::default();
    let mut pending: BTreeSet<_> = program.blocks.keys().collect();
    while let Some(block) = pending.pop_last() {
        budget.spend(1)?;
        let needed = recover_block(lowered, decisions, block, &mut allocation)?;
        if needed.len() > allocation.entries[block].len() {
            allocation.entries[block] = needed.into_iter().collect();
            pending.extend(
                program.blocks[block]
                    .incoming
                    .iter()
                    .map(|&edge| program.edges[edge].from),
            );
        }
    }
    Ok(allocation)
}

fn recover_block(
    lowered: &Lowered,
    decisions: &Decisions,
    block: Block,
    code: &mut Allocation,
) -> Result<Needed, Failure> {
    let (task, program) = (lowered.task, lowered.task.program);
    let mut needed = Needed::new();
    for &edge in &program.blocks[block].outgoing {
        let entry = code.entries[program.edges[edge].to].iter();
        let mut on_edge = entry
            .filter_map(|&(at, value)| Some((at, program.before_binding(edge, value)?)))
            .collect();
        let mut steps = Vec::new();
        undo(task, &decisions.on_edge[edge], &mut on_edge, &mut steps)?;
        undo(task, &decisions.after[block], &mut on_edge, &mut steps)?;
        steps.reverse();
        code.edges[edge] = steps;
        needed.extend(on_edge);
    }
    let mut steps = Vec::new();
    for &inst in program.blocks[block].insts.iter().rev() {
        let Some(instruction) = &lowered.insts[inst] else {
            continue;
        };
        let operands = (0..instruction.operands.len())
            .map(|position| decisions.operands[&(inst, position)])
            .collect();
        let step = Step {
            action: Action::Run {
                inst,
                form: instruction.form,
            },
            operands,
        };
        for def in instruction.recipe.defs() {
            _ = needed.remove(&step.operands[def]);
        }
        let uses = instruction.recipe.uses();
        needed.extend(
            uses.filter_map(|used| Some((step.operands[used], instruction.operands[used].value?))),
        );
        steps.push(step);
        undo(task, &decisions.before[inst], &mut needed, &mut steps)?;
    }
    steps.reverse();
    code.blocks[block] = steps;
    Ok(needed)
}

/// Walks back over moves, and adds those that matter to `steps`, last first.
fn undo(
    task: &Task,
    moves: &[Transfer],
    needed: &mut Needed,
    steps: &mut Vec<Step>,
) -> Result<(), Failure> {
    for &(from, to) in moves.iter().rev() {
        let Some(value) = needed.remove(&to) else {
            continue;
        };
        needed.insert(from, value);
        let fitting = task.moves.iter().filter(|&(id, mv)| {
            mv.is_plain()
                && mv.place(Move::SRC).contains(from)
                && mv.place(Move::DST).contains(to)
                && task.target.moves[id].carries(task.ty(value))
                && task.admits(Some(value), to)
                && task.admits(Some(value), from)
        });
        let (id, _) = fitting.min_by_key(|(_, mv)| mv.cost).ok_or(NO_MOVE)?;
        steps.push(Step {
            action: Action::Move {
                id,
                value: Some(value),
            },
            operands: [to, from][..].into(),
        });
    }
    Ok(())
}
