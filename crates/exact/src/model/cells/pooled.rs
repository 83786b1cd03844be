//! The pooled model's cells and pools, whose number follows the program and not the files.

use std::collections::BTreeMap;
use std::rc::Rc;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::zones::ZoneData;
use oa_core::program::Value;
use oa_core::target::{Location, Place, RegisterSet, Shape};
use rustc_hash::FxHashMap;

use super::{add_atom, finite_registers};
use crate::model::{Cells, Counting, Focus, Layout, Pool, PoolData, Web, Webs};

/// The atom of each register of a finite file.
type Atoms = FxHashMap<Location, Pool>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct PlaceId(u32);
entity_impl!(PlaceId);

/// The distinct places of the program's operands.
#[derive(Default)]
struct Places<'a> {
    all: PrimaryMap<PlaceId, &'a Place>,
    /// Sorted. `None` has those of the operands without a value.
    of_web: FxHashMap<Option<Web>, Vec<PlaceId>>,
}

impl<'a> Places<'a> {
    fn new(task: &'a Task, webs: &Webs) -> Self {
        let mut places = Self::default();
        let mut ids = FxHashMap::default();
        for (value, place) in operands(task) {
            let id = *ids.entry(place).or_insert_with(|| places.all.push(place));
            let web = value.map(|value| webs.web(value));
            places.of_web.entry(web).or_default().push(id);
        }
        for ids in places.of_web.values_mut() {
            ids.sort_unstable();
            ids.dedup();
        }
        places
    }

    /// Divides a zone into the locations that none of these places tells apart, nor any of these
    /// clobbers.
    fn divide(
        &self,
        zone: &ZoneData,
        own: &[PlaceId],
        clobbers: &[&RegisterSet],
    ) -> Vec<Vec<Location>> {
        let mut cells = BTreeMap::<_, Vec<Location>>::new();
        for &at in &zone.locations {
            let is_hit = clobbers.iter().map(|set| set.overlaps(at)).collect_vec();
            let in_places = own
                .iter()
                .map(|&id| self.all[id].contains(at))
                .collect_vec();
            cells.entry((is_hit, in_places)).or_default().push(at);
        }
        cells.into_values().collect()
    }
}

/// The value and the place of each operand of each form.
fn operands<'a>(task: &'a Task) -> impl Iterator<Item = (Option<Value>, &'a Place)> {
    task.program.insts.iter().flat_map(move |(inst, data)| {
        task.forms(inst)
            .flat_map(|(_, recipe)| recipe.operands.iter().enumerate())
            .map(|(index, operand)| (data.operand_value(index), &operand.place))
    })
}

impl Cells {
    /// Cells that only the places of a web's own operands divide, and the clobbers that it lives
    /// through.
    pub fn pooled(task: &Task, webs: &Webs, layout: &Layout, focus: &Focus) -> Self {
        let mut cells = Self {
            counted: focus.counted.clone(),
            rewritten: focus.rewritten.clone(),
            ..Self::default()
        };
        let atoms = cells.add_atoms(task);
        let places = Places::new(task, webs);
        cells.add_domains(task, webs, focus, &places);
        cells.limit_slots(task, webs, layout);

        // Each place and each zone is a set of registers that its values have to fit into.
        let of_places = places.all.values().map(|place| {
            let finite = place
                .shapes()
                .iter()
                .filter(|shape| !task.target.is_unlimited(shape.file));
            finite.flat_map(Shape::locations).collect::<RegisterSet>()
        });
        let finite_zones = task.zones.all.values().filter(|zone| !zone.is_unlimited);
        let of_zones = finite_zones
            .clone()
            .map(|zone| zone.locations.iter().copied().collect());
        // So is the part of a zone that a clobber hits, and the part that it spares.
        let of_clobbers =
            finite_zones
                .cartesian_product(&focus.clobbers)
                .flat_map(|(zone, set)| {
                    let (hit, spared): (Vec<_>, _) =
                        zone.locations.iter().partition(|&&at| set.overlaps(at));
                    [hit, spared].map(|part| part.into_iter().collect())
                });
        for registers in of_places.chain(of_zones).chain(of_clobbers).unique() {
            cells.add_pool(registers, &atoms);
        }
        cells.add_pools_of_banks(task, webs, &atoms);
        cells.find_loads();
        cells
    }

    fn add_domains(&mut self, task: &Task, webs: &Webs, focus: &Focus, places: &Places) {
        let every_zone = task.zones.all.keys().collect_vec();
        let mut domains = FxHashMap::default();
        for value in task.program.values.keys().map(Some).chain([None]) {
            let web = value.map(|value| webs.web(value));
            let zones = value.map_or(&every_zone[..], |value| webs.zones(value));
            let own = places.of_web.get(&web).map_or(&[][..], |ids| ids);
            let divided = web.and_then(|web| focus.divided.get(&web));
            let split = |zone| {
                let clobbers = divided
                    .into_iter()
                    .flatten()
                    .map(|&own| &focus.clobbers[own]);
                places.divide(&task.zones.all[zone], own, &clobbers.collect_vec())
            };
            let domain = domains
                .entry((zones, own, divided))
                .or_insert_with(|| self.new_domain(task, zones, split));
            match value {
                Some(value) => self.domains[value] = Rc::clone(domain),
                None => self.scratch = Rc::clone(domain),
            }
        }
    }

    /// A count of copies in slots needs a limit. Each copy that is of use serves some operand or
    /// node of the value's web, so there are no more copies than those.
    fn limit_slots(&mut self, task: &Task, webs: &Webs, layout: &Layout) {
        let mut mentions = SecondaryMap::<Web, u32>::new();
        let of_operands = operands(task).filter_map(|(value, _)| value);
        for value in of_operands.chain(layout.nodes.values().map(|node| node.value)) {
            mentions[webs.web(value)] += 1;
        }
        for value in task.program.values.keys() {
            let most = mentions[webs.web(value)];
            if self.counted[value] == Counting::Everywhere && most > 0 {
                self.slots_of_use[value] = Some(most);
            }
        }
    }

    /// An atom for each set of registers that have the same file, saves and clobbers.
    fn add_atoms(&mut self, task: &Task) -> Atoms {
        let zones = task.zones.all.values();
        let usable: RegisterSet = zones
            .flat_map(|zone| zone.locations.iter().copied())
            .collect();
        let clobbers = task
            .used_forms()
            .map(|recipe| &recipe.clobbers)
            .unique()
            .collect_vec();
        let mut alike = BTreeMap::<_, Vec<Location>>::new();
        for register in finite_registers(task) {
            let hits = clobbers
                .iter()
                .map(|set| set.overlaps(register))
                .collect_vec();
            let groups = task.target.counted_saves();
            let groups = groups.positions(|group| group.registers.overlaps(register));
            let key = (
                task.save_price(register),
                groups.collect_vec(),
                register.file,
                usable.overlaps(register),
                hits,
            );
            alike.entry(key).or_default().push(register);
        }
        let mut atoms = Atoms::default();
        for registers in alike.into_values() {
            let pool = add_atom(&mut self.pools, registers.iter().copied().collect(), task);
            atoms.extend(registers.into_iter().map(|register| (register, pool)));
        }
        atoms
    }

    /// Adds a pool, unless the set is empty or an atom.
    fn add_pool(&mut self, registers: RegisterSet, atoms: &Atoms) {
        let atoms = registers
            .registers()
            .map(|register| atoms[&register])
            .collect_vec();
        if atoms
            .iter()
            .all(|&atom| self.pools[atom].registers == registers)
        {
            return;
        }
        let (priced, unpriced): (Vec<_>, Vec<_>) = atoms
            .into_iter()
            .partition(|&atom| self.pools[atom].save_price.is_some());
        self.pools.push(PoolData {
            registers,
            save_price: None,
            priced: priced.into_iter().unique().collect(),
            unpriced: unpriced.len() as u32,
            joins_banks: false,
        });
    }

    /// A value that is in one of its banks takes room in all of them together.
    fn add_pools_of_banks(&mut self, task: &Task, webs: &Webs, atoms: &Atoms) {
        let first = self.pools.len();
        let values = task.program.values.keys();
        for value in values.unique_by(|&value| webs.zones(value)) {
            let domain = self.domain(value);
            let banks = domain.banks().iter();
            let zones = banks.map(|&zone| &task.zones.all[domain.zone(zone)]);
            let finite = zones.filter(|zone| !zone.is_unlimited);
            let registers: RegisterSet = finite.flat_map(|zone| zone.locations.clone()).collect();
            if self.pools.values().all(|pool| pool.registers != registers) {
                self.add_pool(registers, atoms);
            }
        }
        for pool in self.pools.values_mut().skip(first) {
            pool.joins_banks = true;
        }
    }

    /// A copy may be in any location of its cell, so it loads a pool by the least overlap of any.
    fn find_loads(&mut self) {
        for cell in self.all.values_mut() {
            for (pool, data) in &self.pools {
                let overlaps = cell.locations.iter().map(|&at| data.registers.overlap(at));
                // Nothing is less than the first 0.
                let least = overlaps.take_while_inclusive(|&overlap| overlap > 0).min();
                if let Some(load @ 1..) = least {
                    cell.loads.push((pool, load));
                }
            }
        }
    }
}
