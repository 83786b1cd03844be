//! The two reductions that apply to every model.

use cranelift_entity::EntityRef;
use oa_analysis::Task;
use oa_core::program::{Inst, Program};

use crate::model::{Condition, Feature, Gap, GapData, Layout, Point, features};

pub const PROVED_FOR: &[Feature] = features::FORMAT_1;

/// Running a constant in its own position is the same as rematerialising it there, so it needs no
/// position.
pub fn can_run_in_gap(task: &Task, inst: Inst) -> bool {
    let program = task.program;
    let is_constant = task.is_pure(inst) && task.is_constant(program.insts[inst].defs[0]);
    let frozen = program.frozen_before(inst).files();
    is_constant && Condition::ConstantIsNotFrozen.is_met(frozen.is_empty())
}

/// Of two gaps that always run one after the other, closes one if the other can take its code.
pub fn merge(task: &Task, layout: &mut Layout) {
    if !Condition::LayoutIsFull.is_met(!layout.is_sparse) {
        return;
    }
    for gap in layout.gaps.keys() {
        if let Some(redundant) = redundant_gap_around(task.program, layout, gap) {
            layout.gaps[redundant].is_open = false;
        }
    }
}

/// For the open gap of an edge: itself or the gap before it, if a neighbour can take that one's
/// code.
fn redundant_gap_around(program: &Program, layout: &Layout, gap: Gap) -> Option<Gap> {
    let data = &layout.gaps[gap];
    if !data.is_open {
        return None;
    }
    let edge = &program.edges[data.edge?];
    let (from, to) = (&program.blocks[edge.from], &program.blocks[edge.to]);
    let previous = layout.gap_into(data.from)?;
    let next = layout.gap_into(Point::new(layout.entries[edge.to].index() + 1))?;

    let always_follows_previous = Condition::EdgeIsOnlyExit.is_met(from.outgoing.len() == 1);
    let always_precedes_next = Condition::EdgeIsOnlyEntrance.is_met(to.incoming.len() == 1)
        && Condition::EdgeBindsNothing.is_met(to.params.is_empty());
    let takes = |taker: Gap, giver: Gap| can_take_code(&layout.gaps[taker], &layout.gaps[giver]);
    if always_precedes_next && takes(next, gap) {
        return Some(gap);
    }
    if always_follows_previous && takes(previous, gap) {
        return Some(gap);
    }
    if always_follows_previous && takes(gap, previous) {
        return Some(previous);
    }
    None
}

/// Whether any code of the giver would be allowed in the taker, and cost no more there.
fn can_take_code(taker: &GapData, giver: &GapData) -> bool {
    Condition::TakerIsOpen.is_met(taker.is_open)
        && Condition::TakerHasNoSplitCost.is_met(taker.split_cost == 0)
        && Condition::TakerIsNotFrozen.is_met(taker.frozen.is_empty())
        && Condition::TakerIsNoMoreFrequent.is_met(taker.freq <= giver.freq)
}
