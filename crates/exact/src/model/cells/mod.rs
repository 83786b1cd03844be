//! How finely a model tells locations apart.
//!
//! A cell is a set of locations of one zone, in which a model counts a value's copies. A pool is a
//! set of registers whose capacity it enforces. The complete model has a cell for each location and
//! a pool for each register (`complete`); the pooled model has as few as will do (`pooled`).

mod complete;
mod domain;
mod focus;
mod pooled;

use std::rc::Rc;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use oa_analysis::Task;
use oa_analysis::zones::Zone;
use oa_core::cost::Cost;
use oa_core::program::Value;
use oa_core::target::{Location, RegisterSet};
use rustc_hash::{FxHashMap, FxHashSet};

pub use complete::{FIRST_NAMED_SLOT, Slots, is_unnamed};
pub use domain::{CellIndex, CellRange, Domain, Region, ZoneIndex};
pub use focus::{Counting, Focus};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell(u32);
entity_impl!(Cell);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pool(u32);
entity_impl!(Pool);

pub struct CellData {
    /// Sorted, and not empty.
    pub locations: Vec<Location>,
    /// It stands for all the unnamed slots of an unlimited file, and lists only slot 0.
    pub is_unlimited: bool,
    /// How many registers of a pool a copy in the cell takes, at least.
    pub loads: Vec<(Pool, u32)>,
}

impl CellData {
    /// A location that answers for all of them. No place of a value that has this cell tells them
    /// apart, and no clobber that it lives through.
    pub fn sample(&self) -> Location {
        self.locations[0]
    }
}

pub struct PoolData {
    pub registers: RegisterSet,
    /// For each of its registers that is ever written, besides what their groups cost. `None` if
    /// they are free. Pools that have one do not overlap.
    pub save_price: Option<Cost>,
    /// The pools with a save price that it overlaps.
    pub priced: Vec<Pool>,
    /// How many of its registers are in none of those.
    pub unpriced: u32,
    /// It is all the banks of some value, and no place or zone.
    pub joins_banks: bool,
}

impl PoolData {
    pub fn first_register(&self) -> Location {
        self.registers.runs()[0]
    }
}

#[derive(Default)]
pub struct Cells {
    pub all: PrimaryMap<Cell, CellData>,
    pub pools: PrimaryMap<Pool, PoolData>,
    /// See [`Slots::plenty`]. The pooled model counts without such a limit.
    pub plenty: Option<u32>,
    domains: SecondaryMap<Value, Rc<Domain>>,
    /// For operands that have no value.
    scratch: Rc<Domain>,
    counted: SecondaryMap<Value, Counting>,
    rewritten: FxHashSet<(Value, ZoneIndex)>,
    /// For a value whose copies in slots are counted, how many can be of use at once.
    slots_of_use: SecondaryMap<Value, Option<u32>>,
    by_locations: FxHashMap<Vec<Location>, Cell>,
}

impl Cells {
    /// Whether these are the complete model's, with one location each.
    pub fn are_complete(&self) -> bool {
        self.plenty.is_some()
    }

    /// A value's domain or, without one, that of temps, undefined uses and the operands of swaps.
    pub fn domain(&self, value: impl Into<Option<Value>>) -> &Domain {
        value
            .into()
            .map_or(&self.scratch, |value| &self.domains[value])
    }

    pub fn get(&self, value: impl Into<Option<Value>>, cell: CellIndex) -> &CellData {
        &self.all[self.domain(value).cell(cell)]
    }

    /// The cells of a value's domain.
    pub fn of(
        &self,
        value: impl Into<Option<Value>>,
    ) -> impl Iterator<Item = (CellIndex, &CellData)> {
        let domain = self.domain(value);
        domain
            .cells()
            .map(move |cell| (cell, &self.all[domain.cell(cell)]))
    }

    /// The pools that have a save price.
    pub fn priced_pools(&self) -> impl Iterator<Item = (Pool, &PoolData)> {
        self.pools
            .iter()
            .filter(|(_, data)| data.save_price.is_some())
    }

    /// How many copies a cell can have, if the model counts them. Otherwise it only knows whether
    /// there is one.
    pub fn counted_up_to(&self, value: Value, cell: CellIndex) -> Option<u32> {
        let data = self.get(value, cell);
        if data.is_unlimited {
            return self.slots_of_use[value];
        }
        // With one location, knowing whether there is a copy is counting them.
        let is_counted = data.locations.len() == 1 || self.counted[value] > Counting::Nowhere;
        is_counted.then_some(data.locations.len() as u32)
    }

    /// Whether a cut needs to see the value's moves within a zone of one cell.
    pub fn shows_moves_within(&self, value: Value, zone: ZoneIndex) -> bool {
        self.rewritten.contains(&(value, zone))
    }

    /// The most copies that the model's variables give a cell.
    pub fn most_copies(&self, value: Value, cell: CellIndex) -> u32 {
        self.counted_up_to(value, cell).unwrap_or(1)
    }

    /// `split` divides a zone's locations into cells.
    fn new_domain(
        &mut self,
        task: &Task,
        zones: &[Zone],
        split: impl Fn(Zone) -> Vec<Vec<Location>>,
    ) -> Rc<Domain> {
        Rc::new(Domain::new(task, zones, |zone| {
            split(zone)
                .into_iter()
                .map(|locations| self.intern(task, locations))
                .collect()
        }))
    }

    fn intern(&mut self, task: &Task, locations: Vec<Location>) -> Cell {
        *self
            .by_locations
            .entry(locations)
            .or_insert_with_key(|locations| {
                self.all.push(CellData {
                    locations: locations.clone(),
                    is_unlimited: is_unnamed(task, locations[0]),
                    loads: Vec::new(),
                })
            })
    }
}

/// Adds an atom: a pool whose registers all have one save price and the same groups of saves, and are in no other atom.
fn add_atom(pools: &mut PrimaryMap<Pool, PoolData>, registers: RegisterSet, task: &Task) -> Pool {
    let first = Location {
        width: 1,
        ..registers.runs()[0]
    };
    let save_price = task.has_save(first).then(|| task.save_price(first));
    let (priced, unpriced) = if save_price.is_some() {
        (vec![pools.next_key()], 0)
    } else {
        (Vec::new(), registers.len())
    };
    pools.push(PoolData {
        registers,
        save_price,
        priced,
        unpriced,
        joins_banks: false,
    })
}

fn finite_registers(task: &Task) -> impl Iterator<Item = Location> {
    task.target.files.iter().flat_map(|(file, data)| {
        let width = data.count.unwrap_or(0);
        Location {
            file,
            start: 0,
            width,
        }
        .registers()
    })
}
