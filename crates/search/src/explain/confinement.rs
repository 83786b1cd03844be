//! Where the values of a conflict can be, and which of them are live together.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::liveness::{Demand, Liveness};
use oa_core::budget::checkpoint;
use oa_core::program::{Inst, Origin, Value};
use oa_core::target::Place;

/// A moment at which some values each need a location of their own.
pub struct Moment {
    /// A phrase such as "after `x = def`".
    pub when: String,
    pub values: BTreeSet<Value>,
    /// The instruction that has just run.
    pub after: Option<Inst>,
}

/// Whether each value stays where it is written.
pub fn is_rigid(task: &Task) -> bool {
    task.target.moves.is_empty() && !task.program.insts.keys().any(|inst| task.is_pure(inst))
}

/// In the order of execution. Values that could be rematerialised are left out.
pub fn moments(task: &Task) -> Vec<Moment> {
    let (program, liveness) = (task.program, Liveness::new(task, Demand::Certain));
    let mut moments = Vec::new();
    for &block in program.dominance.order.iter().rev() {
        let mut live = liveness.live_out(task, block);
        for &inst in program.blocks[block].insts.iter().rev() {
            let data = &program.insts[inst];
            checkpoint(live.len());
            let values = live.iter().chain(&data.defs).copied().collect();
            moments.push(Moment {
                when: format!("after `{}`", data.text),
                values,
                after: Some(inst),
            });
            liveness.step_back(task, &mut live, inst);
        }
        let when = format!("at the start of block `{}`", program.blocks[block].label);
        moments.push(Moment {
            when,
            values: live,
            after: None,
        });
    }
    moments.iter_mut().for_each(|moment| {
        moment
            .values
            .retain(|&value| task.pure_origin(value).is_none())
    });
    moments.reverse();
    moments
}

/// What any form of the instruction offers an operand, whatever the value's type.
pub fn offered(task: &Task, inst: Inst, operand: usize) -> Place {
    task.forms(inst)
        .flat_map(|(_, recipe)| recipe.place(operand).shapes())
        .cloned()
        .collect()
}

/// What of that the value's type allows.
pub fn accepted(task: &Task, inst: Inst, operand: usize) -> Place {
    task.target.narrow(
        &offered(task, inst, operand),
        task.program.insts[inst]
            .operand_value(operand)
            .and_then(|value| task.ty(value)),
    )
}

/// Every location that a value can get to from its defs. One that may be undefined can be anywhere.
pub fn reachable(task: &Task) -> SecondaryMap<Value, Place> {
    let (target, program) = (task.target, task.program);
    let mut places = SecondaryMap::<Value, Place>::new();
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (value, data) in &program.values {
            let mut sources = match data.origin {
                Origin::Def(inst) => vec![accepted(task, inst, program.def_position(value))],
                Origin::Param(block, position) => {
                    let args = program.blocks[block]
                        .incoming
                        .iter()
                        .map(|&edge| program.edges[edge].args[position]);
                    args.map(|arg| {
                        arg.map_or_else(
                            || target.narrow(&target.everywhere(), data.ty),
                            |arg| places[arg].clone(),
                        )
                    })
                    .collect()
                }
            };
            for (id, recipe) in task
                .moves
                .iter()
                .filter(|&(id, _)| target.moves[id].carries(data.ty))
            {
                for lane in target.moves[id].lanes() {
                    if !recipe
                        .place(lane.from)
                        .intersection(&places[value])
                        .is_empty()
                    {
                        sources.push(target.narrow(recipe.place(lane.to), data.ty));
                    }
                }
            }
            let place: Place = [&places[value]]
                .into_iter()
                .chain(&sources)
                .flat_map(Place::shapes)
                .cloned()
                .collect();
            has_grown |= place != places[value];
            places[value] = place;
        }
    }
    places
}

/// Each read of a value, with what it accepts.
pub fn reads(task: &Task) -> Vec<(Value, Inst, Place)> {
    let insts = task
        .program
        .insts
        .iter()
        .filter(|&(inst, _)| !task.is_pure(inst));
    let of_inst = insts.flat_map(|(inst, data)| {
        (data.defs.len()..)
            .zip(&data.uses)
            .filter_map(move |(operand, &used)| Some((used?, inst, accepted(task, inst, operand))))
    });
    of_inst.collect_vec()
}
