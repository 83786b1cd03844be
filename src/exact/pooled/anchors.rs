//! Which spots the pooled model's rows mention. Leaving one out drops rows, so any choice gives a true bound.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;

use super::plan::Plan;
use crate::cost::Cost;
use crate::engine::Task;
use crate::exact::cells::{CellData, Cells, Pool};
use crate::exact::layout::{Arrival, Layout, Point, Spot, StopData};
use crate::exact::model::{destroyed_uses, written_early, written_late};
use crate::exact::stations::Anchors;
use crate::program::Value;
use crate::target::FileId;

/// An operand that is confined to so few registers is likely to meet whoever else names them.
const FEW_REGISTERS: u64 = 4;

/// The spots that instructions and edges mention, and those at which capacity is likely to bind.
pub fn initial(task: &Task, layout: &Layout, cells: &Cells) -> Anchors {
    let program = task.program;
    let mut anchors = Anchors::new();
    let mut is_recomputed = SecondaryMap::<Value, bool>::new();
    for value in program.values.keys() {
        task.ingredients(value).for_each(|used| (is_recomputed[used], is_recomputed[value]) = (true, true));
    }
    layout.spots.iter().for_each(|(spot, data)| anchors[spot] = is_recomputed[data.value]);

    for (edge, data) in &program.edges {
        let entry = layout.entries[data.to];
        for (&param, &arg) in program.blocks[data.to].params.iter().zip(&data.args) {
            let Some(spot) = layout.spot(entry, param) else { continue };
            let of_arg = [layout.edge_ends[edge], entry].into_iter().filter_map(|point| layout.spot(point, arg?));
            of_arg.chain([spot]).for_each(|spot| anchors[spot] = true);
        }
    }
    for stop in layout.stops.values() {
        at_stop(task, layout, cells, stop).into_iter().for_each(|spot| anchors[spot] = true);
    }

    let mut unsaved = SecondaryMap::<FileId, u32>::new();
    for pool in cells.atoms().filter(|pool| pool.save_price == Cost::ZERO) {
        unsaved[pool.registers.runs()[0].file] += pool.registers.len();
    }
    for point in layout.stops.values().flat_map(|stop| [stop.before, stop.after]) {
        let mut tenants = SecondaryMap::<FileId, (u32, Vec<Spot>)>::new();
        for (spot, value) in layout.spots_at(point) {
            let zones = cells.shelf(value).zones.iter().map(|&(zone, _)| &task.zones.all[zone]);
            for zone in zones.filter(|zone| !zone.is_unlimited).dedup_by(|a, b| a.file == b.file) {
                tenants[zone.file].0 += zone.width;
                tenants[zone.file].1.push(spot);
            }
        }
        let crowded = tenants.iter().filter(|&(file, &(pressure, _))| pressure > unsaved[file]);
        crowded.flat_map(|(_, (_, spots))| spots).for_each(|&spot| anchors[spot] = true);
    }
    anchors
}

fn at_stop(task: &Task, layout: &Layout, cells: &Cells, stop: &StopData) -> Vec<Spot> {
    let data = &task.program.insts[stop.inst];
    let mut spots = Vec::new();
    spots.extend(data.used_values().filter_map(|value| layout.spot(stop.before, value)));
    spots.extend(data.defs.iter().filter_map(|&value| layout.spot(stop.after, value)));
    let mut add = |point: Point, is_affected: &dyn Fn(&CellData) -> bool| {
        let affected = layout
            .spots_at(point)
            .filter(|&(_, value)| cells.shelf(value).bins.iter().any(|&cell| is_affected(&cells.all[cell])));
        spots.extend(affected.map(|(spot, _)| spot));
    };
    for (_, recipe) in task.forms(stop.inst) {
        if !recipe.clobbers.is_empty() {
            add(stop.after, &|cell| recipe.clobbers.overlaps(cell.locations[0]));
        }
        for operand in (0..recipe.operands.len()).filter(|&operand| recipe.place(operand).len() <= FEW_REGISTERS) {
            let point = if recipe.uses().contains(&operand) { stop.before } else { stop.after };
            add(point, &|cell| cell.locations.iter().all(|&location| recipe.place(operand).contains(location)));
        }
    }
    let destroyed = task.forms(stop.inst).flat_map(|(_, recipe)| destroyed_uses(recipe));
    spots.extend(destroyed.filter_map(|operand| layout.spot(stop.after, data.operand_value(operand)?)));
    spots
}

/// The spots that are not anchored yet, in each pool that the plan overfills.
pub fn crowded(plan: &Plan) -> Vec<Spot> {
    let (task, layout, cells) = (plan.frame.task, plan.frame.layout, plan.frame.cells);
    let mut spots = Vec::new();
    for (point, data) in &layout.points {
        let (stop, operands, defs): (_, fn(&_) -> _, _) = match data.arrival {
            Arrival::Stop(stop) => (Some(stop), written_late, &task.program.insts[layout.stops[stop].inst].defs[..]),
            _ => (data.departure, written_early, &[][..]),
        };
        let mut occupants = Vec::new();
        if let Some((choice, regions)) = stop.and_then(|stop| plan.stops[stop].as_ref()) {
            for operand in operands(task.recipe(choice.action)) {
                occupants.extend(regions[operand].bin.map(|bin| (task.operand_value(choice.action, operand), bin, 1)));
            }
        }
        for (spot, value) in layout.spots_at(point).filter(|(_, value)| !defs.contains(value)) {
            occupants.extend(plan.holdings(spot).map(|(bin, count)| (Some(value), bin, count)));
        }
        let loads = occupants.into_iter().flat_map(|(value, bin, count)| {
            let is_written = value.is_none_or(|value| plan.frame.webs.is_grounded[value]);
            cells
                .bin(value, bin)
                .loads
                .iter()
                .map(move |&(pool, load)| (pool, [load * count, load * count * u32::from(is_written)]))
        });
        let totals = loads.into_grouping_map().reduce(|a, _, b| [a[0] + b[0], a[1] + b[1]]);
        let is_overfilled = |pool: Pool| {
            totals
                .get(&pool)
                .is_some_and(|&[all, written]| all > cells.pools[pool].registers.len() || written > plan.room(pool))
        };
        if totals.keys().any(|&pool| is_overfilled(pool)) {
            let takes_part = |value: Value| {
                cells
                    .shelf(value)
                    .bins
                    .iter()
                    .flat_map(|&cell| &cells.all[cell].loads)
                    .any(|load| is_overfilled(load.0))
            };
            let free = layout
                .spots_at(point)
                .filter(|&(spot, value)| !plan.frame.stations.is_anchored(spot) && takes_part(value));
            spots.extend(free.map(|(spot, _)| spot));
        }
    }
    spots
}
