//! The complete model's cells: one for each location, and a pool for each register.

use std::collections::BTreeMap;
use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::zones::Zone;
use oa_core::target::{FileId, Location};
use rustc_hash::FxHashMap;

use super::{add_atom, finite_registers};
use crate::model::{Cells, Webs};

/// The slots below this stand for a value's first, second, … copy in unnamed slots.
pub const FIRST_NAMED_SLOT: u32 = 32;

pub fn is_unnamed(task: &Task, location: Location) -> bool {
    task.slot_index(location)
        .is_some_and(|index| index < FIRST_NAMED_SLOT)
}

/// What the complete model knows of unlimited files.
pub struct Slots {
    /// How many slots of each have a cell of their own.
    pub named: SecondaryMap<FileId, u32>,
    /// So many copies in unnamed slots count as never running out.
    pub plenty: u32,
}

impl Cells {
    pub fn complete(task: &Task, webs: &Webs, slots: &Slots) -> Self {
        assert!(
            (1..=FIRST_NAMED_SLOT).contains(&slots.plenty),
            "counted copies stay below the named slots"
        );
        let slots_of_use = (slots.plenty > 1).then_some(slots.plenty);
        let mut cells = Self {
            plenty: Some(slots.plenty),
            slots_of_use: SecondaryMap::with_default(slots_of_use),
            ..Self::default()
        };
        let split = |zone: Zone| {
            let data = &task.zones.all[zone];
            let named = (0..slots.named[data.file])
                .map(|index| task.slot(data.locations[0], FIRST_NAMED_SLOT + index));
            let locations = data.locations.iter().copied().chain(named);
            locations.map(|at| vec![at]).collect()
        };
        let mut domains = FxHashMap::default();
        for value in task.program.values.keys() {
            let zones = webs.zones(value);
            let domain = domains
                .entry(zones)
                .or_insert_with(|| cells.new_domain(task, zones, split));
            cells.domains[value] = Rc::clone(domain);
        }
        cells.scratch = cells.new_domain(task, &task.zones.all.keys().collect_vec(), split);
        cells.add_register_pools(task);
        cells
    }

    fn add_register_pools(&mut self, task: &Task) {
        let mut pools = BTreeMap::new();
        let mut pool_of = |register: Location| {
            *pools.entry(register).or_insert_with(|| {
                let registers = [register].into_iter().collect();
                add_atom(&mut self.pools, registers, task)
            })
        };
        for data in self.all.values_mut().filter(|data| !data.is_unlimited) {
            let at = data.sample();
            // Slots with one name start at one register, so that one keeps them apart.
            let loaded = if task.is_slot(at) { 1 } else { usize::MAX };
            data.loads = at
                .registers()
                .take(loaded)
                .map(|register| (pool_of(register), 1))
                .collect();
        }
        // A clobber pays for a register even if no value can be in it.
        for register in finite_registers(task) {
            if task.has_save(register) {
                pool_of(register);
            }
        }
    }
}
