//! The target as tables: locations by number, and the prices of the routes between zones.

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::zones::Zone;
use oa_core::allocation::Allocation;
use oa_core::budget::{checkpoint, make_room};
use oa_core::program::Value;
use oa_core::target::{FileId, Location, Place};
use oa_heuristics::routes::{Preference, Routes};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Of a large file, the search takes this many registers more than twice those of its start.
const SPARE_REGISTERS: u32 = 64;

/// A location. In an unlimited zone there is one, which stands for each value's own slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocationId(u32);
entity_impl!(LocationId);

/// Where a constant waits to be rematerialised. It has a zone of its own.
pub const NOWHERE: LocationId = LocationId(0);

/// Values that have the same type and, if they are constants, the same op.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kind(u32);
entity_impl!(Kind);

pub struct LocationData {
    pub location: Location,
    pub zone: Zone,
    /// Its registers, numbered through all finite files.
    pub columns: Range<usize>,
    pub is_slot: bool,
}

struct KindData {
    /// By source and destination. Each takes at least one step, unless it leads nowhere.
    routes: Vec<f32>,
    admits: FixedBitSet,
}

/// So many columns are saved for one price.
pub struct SaveGroup {
    pub batch: u32,
    pub price: f32,
}

pub struct Machine {
    pub locations: PrimaryMap<LocationId, LocationData>,
    pub kind: SecondaryMap<Value, Kind>,
    /// What it costs that a column is ever written.
    pub save_prices: Vec<f32>,
    /// The groups that each column is saved in.
    pub groups_of: Vec<SmallVec<[usize; 2]>>,
    pub groups: Vec<SaveGroup>,
    pub nowhere: Zone,
    in_zone: SecondaryMap<Zone, Range<usize>>,
    ids: FxHashMap<Location, LocationId>,
    columns: SecondaryMap<FileId, Range<usize>>,
    kinds: PrimaryMap<Kind, KindData>,
}

impl Machine {
    pub fn new(task: &Task, start: &Allocation) -> Self {
        let mut machine = Self {
            locations: PrimaryMap::new(),
            kind: SecondaryMap::new(),
            save_prices: Vec::new(),
            groups_of: Vec::new(),
            groups: Vec::new(),
            nowhere: task.zones.all.next_key(),
            in_zone: SecondaryMap::new(),
            ids: FxHashMap::default(),
            columns: SecondaryMap::new(),
            kinds: PrimaryMap::new(),
        };
        machine.add_columns(task, start);
        machine.add_locations(task);
        let routes = Routes::new(task, Preference::Cheapest);
        let mut known = FxHashMap::default();
        for value in task.program.values.keys() {
            let op = task
                .constant_origin(value)
                .map(|inst| task.program.insts[inst].op);
            machine.kind[value] = *known
                .entry((task.ty(value), op))
                .or_insert_with(|| machine.kinds.push(KindData::new(task, &routes, value)));
        }
        machine
    }

    fn add_columns(&mut self, task: &Task, start: &Allocation) {
        let price = |cost: u64| (cost as f64 * task.usual_save_freq()) as f32;
        let groups = task.target.counted_saves();
        self.groups.extend(groups.clone().map(|group| SaveGroup {
            batch: group.batch(),
            price: price(group.cost),
        }));
        for (file, data) in &task.target.files {
            let wanted = start.registers_used(file).saturating_mul(2);
            let count = data
                .count
                .map_or(0, |count| count.min(wanted + SPARE_REGISTERS));
            let first = self.save_prices.len();
            for number in 0..count {
                let register = Location::register(file, number);
                self.save_prices
                    .push(price(task.target.save_cost(register)));
                let own = groups
                    .clone()
                    .positions(|own| own.registers.overlaps(register));
                self.groups_of.push(own.collect());
            }
            self.columns[file] = first..self.save_prices.len();
        }
    }

    fn add_locations(&mut self, task: &Task) {
        self.in_zone[self.nowhere] = 0..1;
        self.locations.push(LocationData {
            location: Location::register(FileId::new(0), 0),
            zone: self.nowhere,
            columns: 0..0,
            is_slot: false,
        });
        for (zone, data) in &task.zones.all {
            checkpoint(data.locations.len());
            let first = self.locations.len();
            for &location in &data.locations {
                let columns = self.columns_of(location);
                if data.is_unlimited || columns.len() == location.width as usize {
                    let id = self.locations.push(LocationData {
                        location,
                        zone,
                        columns,
                        is_slot: data.is_unlimited,
                    });
                    self.ids.insert(location, id);
                }
            }
            self.in_zone[zone] = first..self.locations.len();
        }
    }

    /// Without the registers that the search does not take.
    pub fn columns_of(&self, run: Location) -> Range<usize> {
        let Range { start, end } = self.columns[run.file];
        end.min(start + run.start as usize)..end.min(start + run.end() as usize)
    }

    pub fn id(&self, location: Location) -> Option<LocationId> {
        let is_slot = self.columns[location.file].is_empty();
        let start = if is_slot { 0 } else { location.start };
        self.ids.get(&Location { start, ..location }).copied()
    }

    /// The location of this width that starts so far after another.
    pub fn shifted(&self, at: LocationId, offset: i64, width: u32) -> Option<LocationId> {
        let own = self.locations[at].location;
        if at == NOWHERE || (offset == 0 && width == own.width) {
            return Some(at);
        }
        let start = u32::try_from(i64::from(own.start) + offset).ok()?;
        let file = own.file;
        self.ids.get(&Location { file, start, width }).copied()
    }

    pub fn zone(&self, at: LocationId) -> Zone {
        self.locations[at].zone
    }

    pub fn in_zone(&self, zone: Zone) -> impl ExactSizeIterator<Item = LocationId> + Clone + use<> {
        self.in_zone[zone].clone().map(LocationId::new)
    }

    pub fn in_place(&self, place: &Place) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.locations.len());
        for (id, data) in self.locations.iter().skip(1) {
            set.set(id.index(), place.contains(data.location));
        }
        set
    }

    pub fn route(&self, kind: Kind, from: Zone, to: Zone) -> f32 {
        self.kinds[kind].routes[from.index() * (self.nowhere.index() + 1) + to.index()]
    }

    pub fn admits(&self, kind: Kind, zone: Zone) -> bool {
        self.kinds[kind].admits.contains(zone.index())
    }
}

impl KindData {
    fn new(task: &Task, routes: &Routes, value: Value) -> Self {
        let zones = &task.zones.all;
        let side = zones.len() + 1;
        make_room(side * side * size_of::<f32>());
        let mut kind = Self {
            routes: vec![f32::INFINITY; side * side],
            admits: FixedBitSet::with_capacity(side),
        };
        for to in zones.keys() {
            if !task.zone_admits(task.ty(value), to) {
                continue;
            }
            kind.admits.insert(to.index());
            let remat = remat_price(task, routes, value, to);
            kind.routes[zones.len() * side + to.index()] = remat;
            for from in zones.keys() {
                let route = routes.moving(value, from, to);
                kind.routes[from.index() * side + to.index()] =
                    route.map_or(remat, |route| remat.min(route.cost as f32));
            }
        }
        if task.is_constant(value) {
            kind.admits.insert(zones.len());
        }
        kind
    }
}

fn remat_price(task: &Task, routes: &Routes, value: Value, to: Zone) -> f32 {
    let mut least = f32::INFINITY;
    let Some(inst) = task.constant_origin(value) else {
        return least;
    };
    for (form, recipe) in task.forms(inst) {
        for from in task.operand_zones(inst, form, 0) {
            if let Some(route) = routes.between(value, from, to) {
                least = least.min(recipe.cost as f32 + route.cost as f32);
            }
        }
    }
    least
}
