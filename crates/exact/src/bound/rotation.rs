//! Counts the values that a loop has to move on each trip, because they become parameters.
//!
//! Take a block that is a loop, and a parameter that is read. It has a location at the block's
//! entry, where no other value is. If the back edge passes it a value that was there already, that
//! value is in this location at the edge's end. So the block or the edge has moved it there. Each
//! parameter has a location of its own, and so a write of its own.

use oa_analysis::Task;
use oa_analysis::liveness::Liveness;
use oa_core::program::{Edge, Origin, Value};

use crate::model::Condition;

/// `certainly` is the liveness of what every allocation has.
pub fn writes(task: &Task, certainly: &Liveness, back_edge: Edge) -> u64 {
    let (program, block) = (task.program, task.program.edges[back_edge].to);
    let is_moved = |&(param, arg): &(Value, Value)| {
        let is_read = certainly.live_in(block).binary_search(&param).is_ok();
        let is_new = match program.values[arg].origin {
            Origin::Def(inst) => program.insts[inst].block == block,
            Origin::Param(..) => false,
        };
        Condition::RotatedParameterIsRead.is_met(is_read)
            && Condition::RotatedValueIsAnother.is_met(arg != param)
            && Condition::RotatedValueIsOld.is_met(!is_new)
            && Condition::RotatedValueIsNotRemade.is_met(task.pure_origin(arg).is_none())
    };
    program.bindings(back_edge).filter(is_moved).count() as u64
}
