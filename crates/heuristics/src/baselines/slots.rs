//! Gives variables their spill slots. A parameter shares one with its arguments where they are
//! never live together, so that no copy goes from slot to slot.

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_analysis::Task;
use oa_core::budget::checkpoint;
use oa_core::program::Value;
use oa_core::target::Location;
use petgraph::unionfind::UnionFind;

use super::intervals::Intervals;
use super::timeline::first_overlap;
use crate::shuffle::Shuffler;

/// Adds a slot for each value of the file that can get to one and back.
pub fn add_slots(
    task: &Task,
    intervals: &Intervals,
    shuffler: &mut Shuffler,
    slots: &mut SecondaryMap<Value, Option<Location>>,
) {
    let variables = &intervals.variables;
    let mut webs = UnionFind::<usize>::new(variables.len());
    let mut spans = variables
        .values()
        .map(|variable| variable.spans.clone())
        .collect_vec();
    for (a, b) in intervals.copies() {
        let (a, b) = (webs.find_mut(a.index()), webs.find_mut(b.index()));
        checkpoint(spans[a].len() + spans[b].len());
        if a != b && first_overlap(&spans[a], &spans[b]).is_none() {
            let [first, second] = [a, b].map(|web| std::mem::take(&mut spans[web]));
            webs.union(a, b);
            spans[webs.find_mut(a)] = first
                .into_iter()
                .merge_by(second, |a, b| a.start < b.start)
                .collect();
        }
    }

    let first_slot = shuffler.first_fresh_slot();
    for (var, variable) in variables {
        if let Some((value, kind)) = variable.value.zip(variable.slot) {
            let slot = task.slot(kind, first_slot + webs.find(var.index()) as u32);
            shuffler.note_written(slot);
            slots[value] = Some(slot);
        }
    }
}
