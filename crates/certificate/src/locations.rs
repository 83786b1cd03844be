//! The locations that any step can use, and their partitions into cells and zones.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_core::problem::Kind;
use oa_core::target::{FileId, Location, Place, RegisterSet, Target};

use crate::flaw::{Meter, Result, get, require};
use crate::format::{Cell, Cells, MOST_CELLS};

pub struct Locations<'a> {
    pub target: &'a Target,
    /// Bank selection has none.
    pub has_registers: bool,
    /// Sorted by file, width and start. Where registers have no numbers, the location at 0 stands
    /// for all of its file and width.
    pub all: Vec<Location>,
    pub(crate) meter: &'a Meter,
    places: RefCell<HashMap<Place, Rc<FixedBitSet>>>,
}

fn order(at: &Location) -> (FileId, u32, u32) {
    (at.file, at.width, at.start)
}

impl<'a> Locations<'a> {
    pub fn new(target: &'a Target, kind: Kind, meter: &'a Meter) -> Result<Self> {
        let mut locations = Self {
            target,
            has_registers: kind == Kind::Allocation,
            all: Vec::new(),
            meter,
            places: RefCell::default(),
        };
        let listed = locations.list(&target.everywhere())?;
        locations.all = listed.into_iter().sorted_by_key(order).dedup().collect();
        Ok(locations)
    }

    pub fn is_numbered(&self, file: FileId) -> bool {
        self.has_registers && !self.target.is_unlimited(file)
    }

    fn list(&self, place: &Place) -> Result<Vec<Location>> {
        let mut listed = Vec::new();
        for shape in place.shapes() {
            if self.is_numbered(shape.file) {
                self.meter.spend(16 * shape.len() as usize)?;
                listed.extend(shape.locations());
            } else {
                listed.push(shape.at(0));
            }
        }
        Ok(listed)
    }

    pub fn index(&self, at: Location) -> Option<usize> {
        self.all.binary_search_by_key(&order(&at), order).ok()
    }

    pub fn of_place(&self, place: &Place) -> Result<Rc<FixedBitSet>> {
        let ranges = place.shapes().iter().map(|shape| shape.starts().len());
        self.meter.spend(ranges.sum())?;
        if let Some(known) = self.places.borrow().get(place) {
            return Ok(Rc::clone(known));
        }
        let mut set = self.empty_set()?;
        set.extend(self.list(place)?.into_iter().filter_map(|at| self.index(at)));
        let set = Rc::new(set);
        self.places.borrow_mut().insert(place.clone(), Rc::clone(&set));
        Ok(set)
    }

    fn empty_set(&self) -> Result<FixedBitSet> {
        self.meter.spend(self.all.len() / 8)?;
        Ok(FixedBitSet::with_capacity(self.all.len()))
    }

    fn of_cell(&self, cell: &Cell, files: &[FileId]) -> Result<FixedBitSet> {
        let (file, mut set) = (*get(files, cell.file)?, self.empty_set()?);
        for &[first, last] in &cell.starts {
            let from = self.all.partition_point(|at| order(at) < (file, cell.width, first));
            let to = self.all.partition_point(|at| order(at) <= (file, cell.width, last));
            self.meter.spend(to.saturating_sub(from) / 8)?;
            set.insert_range(from..to.max(from));
        }
        Ok(set)
    }
}

/// A partition of all locations. The last cell has those that no other has, and is a zone by itself.
pub(crate) struct Domain {
    pub cells: Vec<FixedBitSet>,
    pub zones: Vec<Cells>,
    /// How many locations each cell has, if they have numbers. The last cell counts as having none.
    pub sizes: Vec<Option<usize>>,
    /// The first location of each cell but the last.
    pub samples: Vec<Option<Location>>,
}

impl Domain {
    pub fn new(locations: &Locations, zones: &[Vec<Cell>], files: &[FileId]) -> Result<Self> {
        let count: usize = zones.iter().map(|zone| zone.len().max(1)).sum();
        require(count <= MOST_CELLS, "it has too many cells")?;
        let (mut cells, mut masks) = (Vec::new(), Vec::new());
        let mut rest = locations.empty_set()?;
        rest.insert_range(..);
        for zone in zones {
            masks.push((cells.len()..cells.len() + zone.len()).collect());
            for cell in zone {
                let set = locations.of_cell(cell, files)?;
                require(set.is_subset(&rest), "two cells share a location")?;
                rest.difference_with(&set);
                cells.push(set);
            }
        }
        let first = |set: &FixedBitSet| set.minimum().map(|index| locations.all[index]);
        let samples = cells.iter().map(first).chain([None]).collect_vec();
        masks.push(Cells::only(cells.len()));
        cells.push(rest);
        let size = |(set, sample): (&FixedBitSet, &Option<Location>)| {
            let is_numbered = sample.is_some_and(|at| locations.is_numbered(at.file));
            is_numbered.then(|| set.count_ones(..))
        };
        Ok(Self {
            sizes: cells.iter().zip(&samples).map(size).collect(),
            zones: masks,
            cells,
            samples,
        })
    }

    /// Those that are not empty.
    pub fn all(&self) -> Cells {
        self.cells.iter().positions(|set| !set.is_clear()).collect()
    }

    pub fn meeting(&self, locations: &Locations, set: &FixedBitSet) -> Result<Cells> {
        locations.meter.spend(self.cells.len() * (1 + set.len() / 256))?;
        Ok(self.cells.iter().positions(|own| !own.is_disjoint(set)).collect())
    }

    pub fn list(&self, locations: &Locations, cells: Cells) -> Result<Vec<Location>> {
        let sets = cells.iter().filter_map(|cell| self.cells.get(cell));
        let listed = sets.flat_map(FixedBitSet::ones).map(|index| locations.all[index]);
        let listed = listed.collect_vec();
        locations.meter.spend(listed.len() + locations.all.len() / 8)?;
        Ok(listed)
    }

    /// For each cell, how many of some registers each of its locations has at least.
    pub fn loads(&self, locations: &Locations, registers: &RegisterSet) -> Result<Vec<u32>> {
        let mut loads = Vec::new();
        for (set, size) in self.cells.iter().zip(&self.sizes) {
            let overlaps = set.ones().map(|index| registers.overlap(locations.all[index]));
            let overlaps = overlaps.take_while_inclusive(|&own| own > 0).collect_vec();
            locations.meter.spend(4 * overlaps.len() + set.len() / 64)?;
            let least = overlaps.into_iter().min().unwrap_or(0);
            loads.push(if size.is_some() { least } else { 0 });
        }
        Ok(loads)
    }
}
