//! Zones: the sets of locations that no move, rematerialisation or type tells apart, and the ways
//! between them.
//!
//! In an unlimited file the engines only use locations that start at a multiple of the file's
//! stride. These suit every class, so a zone there is represented by its location at 0.

use std::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use itertools::Itertools;
use oa_core::budget::checkpoint;
use oa_core::target::{FileId, Lane, Location, Move, MoveId, Place, RegisterSet, Shape, Target};
use rustc_hash::FxHashMap;

use super::Recipe;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Zone(u32);
entity_impl!(Zone);

pub struct ZoneData {
    pub file: FileId,
    pub width: u32,
    pub is_unlimited: bool,
    pub locations: Vec<Location>,
}

/// A move, a swap or a lane of a group move whose places let it take a value from one zone to another, or within one.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub from: Zone,
    pub to: Zone,
    pub mv: MoveId,
}

/// The zones of one file and width.
struct BankZones {
    is_unlimited: bool,
    /// The zone of each first register. An unlimited file has one entry.
    by_start: Vec<Option<Zone>>,
}

pub struct Zones {
    pub all: PrimaryMap<Zone, ZoneData>,
    pub leaving: SecondaryMap<Zone, Vec<Way>>,
    pub entering: SecondaryMap<Zone, Vec<Way>>,
    /// By file and width.
    by_bank: FxHashMap<(FileId, u32), BankZones>,
}

/// A shape's locations, or in an unlimited file the one that represents them.
pub fn representatives(target: &Target, shape: &Shape) -> impl Iterator<Item = Location> {
    let count = if target.is_unlimited(shape.file) {
        1
    } else {
        usize::MAX
    };
    shape.locations().take(count)
}

impl Zones {
    /// Covers every location of `operand_places` and of the moves. No zone is partly `unframed`.
    /// Group moves divide none: their ways only say that some locations of two zones will do.
    pub fn new<'a>(
        target: &'a Target,
        moves: &'a PrimaryMap<MoveId, Recipe>,
        rematerialising_places: impl Iterator<Item = &'a Place>,
        operand_places: impl Iterator<Item = &'a Place>,
        unframed: &RegisterSet,
    ) -> Self {
        let usable = moves
            .iter()
            .filter(|(_, recipe)| !recipe.has_empty_place())
            .collect_vec();
        let ends = usable
            .iter()
            .filter(|&&(id, _)| !target.moves[id].is_group())
            .flat_map(|(_, recipe)| [recipe.place(Move::SRC), recipe.place(Move::DST)]);
        let dividing = ends
            .chain(target.types.values().map(|ty| &ty.place))
            .chain(rematerialising_places)
            .unique()
            .collect_vec();
        let mut banks = BTreeMap::<_, Vec<&Shape>>::new();
        let places = operand_places.chain(dividing.iter().copied());
        for shape in places.flat_map(Place::shapes).unique() {
            banks
                .entry((shape.file, shape.width))
                .or_default()
                .push(shape);
        }

        let mut zones = Self {
            all: PrimaryMap::new(),
            leaving: SecondaryMap::new(),
            entering: SecondaryMap::new(),
            by_bank: FxHashMap::default(),
        };
        for shapes in banks.values() {
            zones.divide(target, shapes, &dividing, unframed);
        }
        for (mv, recipe) in usable {
            zones.add_ways(mv, recipe, &target.moves[mv]);
        }
        zones
    }

    /// Adds the zones of some shapes of one file and width. Two locations share a zone if each
    /// dividing place has both or neither.
    fn divide(
        &mut self,
        target: &Target,
        shapes: &[&Shape],
        dividing: &[&Place],
        unframed: &RegisterSet,
    ) {
        let (file, width) = (shapes[0].file, shapes[0].width);
        let is_in_bank = |shape: &Shape| (shape.file, shape.width) == (file, width);
        let mut dividing = dividing.to_vec();
        dividing.retain(|place| place.shapes().iter().any(is_in_bank));
        checkpoint(dividing.len());
        let is_unlimited = target.is_unlimited(file);
        let mut by_start = vec![None; target.files[file].count.unwrap_or(1) as usize];
        let mut by_membership = FxHashMap::default();
        let locations = shapes.iter().map(|shape| representatives(target, shape));
        for location in locations.kmerge().dedup() {
            let membership = dividing.iter().map(|place| place.contains(location));
            let zone = *by_membership
                .entry((membership.collect_vec(), unframed.overlaps(location)))
                .or_insert_with(|| {
                    self.all.push(ZoneData {
                        file,
                        width,
                        is_unlimited,
                        locations: Vec::new(),
                    })
                });
            self.all[zone].locations.push(location);
            by_start[location.start as usize] = Some(zone);
        }
        self.by_bank.insert(
            (file, width),
            BankZones {
                is_unlimited,
                by_start,
            },
        );
    }

    fn add_ways(&mut self, mv: MoveId, recipe: &Recipe, data: &Move) {
        let of_lane = |lane: Lane| {
            let [from, to] = [lane.from, lane.to].map(|own| self.touching(recipe.place(own)));
            from.into_iter().cartesian_product(to)
        };
        let pairs = data.lanes().flat_map(of_lane).unique().collect_vec();
        for (from, to) in pairs {
            checkpoint(1);
            let is_unequal_swap = data.is_swap && self.all[from].width != self.all[to].width;
            if !is_unequal_swap {
                self.leaving[from].push(Way { from, to, mv });
                self.entering[to].push(Way { from, to, mv });
            }
        }
    }

    pub fn of(&self, location: Location) -> Option<Zone> {
        let bank = self.by_bank.get(&(location.file, location.width))?;
        let start = if bank.is_unlimited { 0 } else { location.start };
        *bank.by_start.get(start as usize)?
    }

    /// The zones that have a location in the place.
    pub fn touching(&self, place: &Place) -> Vec<Zone> {
        let touches = |data: &ZoneData| {
            checkpoint(place.shapes().len());
            let mut shapes = place
                .shapes()
                .iter()
                .filter(|shape| (shape.file, shape.width) == (data.file, data.width));
            shapes.any(|shape| {
                data.locations
                    .iter()
                    .inspect(|_| checkpoint(1))
                    .any(|&location| shape.contains(location))
            })
        };
        self.all
            .iter()
            .filter(|(_, data)| touches(data))
            .map(|(zone, _)| zone)
            .collect()
    }
}
