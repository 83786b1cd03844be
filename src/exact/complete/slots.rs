//! Slots of unlimited files.
//!
//! At first no slot has a name, and a value that has been in one stays there. That is exact until slots have
//! to be shared or given up, which only parameters, relations, swaps and destructive moves can cause. If it
//! fails, those get named slots. There are enough names that any allocation can be renamed to fit.

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use super::draft::{Deed, Draft};
use crate::allocation::{Action, Step};
use crate::engine::Task;
use crate::exact::layout::Layout;
use crate::exact::model::{Detail, Model};
use crate::exact::realise::Sketch;
use crate::exact::webs::Webs;
use crate::program::{Origin, Value};
use crate::solver::Sum;
use crate::target::{FileId, Location};

/// One name for each entangling operand of a stop or a step, and `level` for each parameter.
pub fn needed(task: &Task, layout: &Layout, webs: &Webs, detail: &Detail, level: u32) -> SecondaryMap<FileId, u32> {
    let mut needed = SecondaryMap::new();
    for file in task.target.files.keys().filter(|&file| detail.names_slots && task.target.is_unlimited(file)) {
        let entangling = |action: Action| {
            let recipe = task.recipe(action);
            let reaches_file = |operand: usize| recipe.place(operand).shapes().iter().any(|shape| shape.file == file);
            (0..recipe.operands.len())
                .filter(|&operand| task.entangles(action, operand) && reaches_file(operand))
                .count()
        };
        let of_stops = layout.stops.values().filter_map(|stop| {
            task.forms(stop.inst).map(|(form, _)| entangling(Action::Run { inst: stop.inst, form })).max()
        });
        let of_steps = detail.steps.iter().filter(|(_, steps)| **steps > 0).filter_map(|(gap, steps)| {
            let values = layout.spots_at(layout.gaps[gap].to).map(|(_, value)| value).collect_vec();
            Some(steps * task.insertions(&values).into_iter().map(entangling).max()?)
        });
        let in_file =
            |&(_, value): &(_, Value)| webs.zones(value).iter().any(|&zone| task.zones.all[zone].file == file);
        needed[file] = of_stops.chain(of_steps).sum::<usize>() as u32
            + level * parameters(task, layout).filter(in_file).count() as u32;
    }
    needed
}

fn parameters(task: &Task, layout: &Layout) -> impl Iterator<Item = (crate::exact::layout::Spot, Value)> {
    task.program.values.iter().filter_map(|(value, data)| match data.origin {
        Origin::Param(block, _) => Some((layout.spot(layout.entries[block], value)?, value)),
        Origin::Def(_) => None,
    })
}

/// A parameter enters its block in an unnamed slot only beside `level` named ones of that file. Returns the
/// flags that say it does.
pub fn name_parameters(model: &mut Model, level: u32) -> Vec<Sum> {
    let (task, cells) = (model.frame.task, model.frame.cells);
    let mut flags = Vec::new();
    for (spot, value) in parameters(task, model.frame.layout) {
        let stock = model.stock(spot).clone();
        let cell = |bin: usize| cells.bin(value, bin);
        let bins = 0..cells.shelf(value).bins.len();
        for unnamed in bins.clone().filter(|&bin| cell(bin).is_boundless) {
            let named = bins.clone().filter(|&bin| {
                !cell(bin).is_boundless && cell(bin).locations[0].file == cell(unnamed).locations[0].file
            });
            model.formula.at_most(stock.in_bin(unnamed) * level as i32, Sum::of(named.map(|bin| stock.in_bin(bin))));
            flags.push(stock.in_bin(unnamed));
        }
    }
    flags
}

/// Gives a slot of its own to each group of values that the draft makes share an unnamed one.
pub fn assign(task: &Task, layout: &Layout, draft: &Draft) -> Sketch {
    let program = task.program;
    let is_unnamed = |location: Location| task.is_slot(location) && location.start == 0;
    let deeds = || draft.stops.values().flatten().chain(draft.gaps.values().flatten().flatten());

    // Values come first, then every operand of every deed.
    let mut groups =
        UnionFind::<usize>::new(program.values.len() + deeds().map(|deed| deed.step.operands.len()).sum::<usize>());
    for (edge, data) in &program.edges {
        for &(_, value) in draft.states[layout.entries[data.to]].iter().filter(|held| is_unnamed(held.0)) {
            program.before_binding(edge, value).map(|arg| groups.union(value.index(), arg.index()));
        }
    }
    let mut first = program.values.len();
    for Deed { step, carried } in deeds() {
        for operand in step.operands.iter().positions(|&location| is_unnamed(location)) {
            let tied = task.recipe(step.action).pairs_of(operand).filter(|pair| pair.offset == Some(0));
            let tenants = task.operand_value(step.action, operand).into_iter().chain(carried.iter().copied());
            for other in tied.map(|pair| first + pair.seen_from(operand).0).chain(tenants.map(Value::index)) {
                groups.union(first + operand, other);
            }
        }
        first += step.operands.len();
    }

    let locations =
        deeds().flat_map(|deed| deed.step.operands.clone()).chain(draft.states.values().flatten().map(|held| held.0));
    let named = locations
        .filter(|&location| task.is_slot(location))
        .map(|slot| slot.start / task.target.files[slot.file].stride());
    let first_free = named.max().map_or(0, |index| index + 1);
    let own = |location, member| {
        if is_unnamed(location) { task.slot(location, first_free + groups.find(member) as u32) } else { location }
    };
    let mut members = program.values.len()..;
    let mut placed = |deed: &Deed| {
        let operands = deed.step.operands.iter().zip(&mut members).map(|(&location, member)| own(location, member));
        Step { action: deed.step.action, operands: operands.collect() }
    };
    let stops = draft.stops.iter().map(|(stop, deed)| (stop, deed.as_ref().map(&mut placed))).collect();
    let gaps = draft
        .gaps
        .iter()
        .map(|(gap, deeds)| (gap, deeds.as_ref().map(|deeds| deeds.iter().map(&mut placed).collect())))
        .collect();
    let states = draft
        .states
        .iter()
        .map(|(point, state)| (point, state.iter().map(|&(at, value)| (own(at, value.index()), value)).collect()));
    Sketch { states: states.collect(), stops, gaps }
}
