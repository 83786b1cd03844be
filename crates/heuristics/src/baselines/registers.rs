//! Sets of registers of one file. A wide location goes by its first register.

use std::ops::{BitAnd, BitOr, Sub};
use std::rc::Rc;

use fixedbitset::{Block, FixedBitSet};
use oa_core::budget::checkpoint;
use oa_core::target::{FileId, Location, Place, RegisterSet};

/// A register's number in its file.
pub type Register = usize;

const BITS: usize = Block::BITS as usize;

/// Shared until it changes, since most operands in a file of thousands have the same.
#[derive(Clone, Debug, Default)]
pub struct RegisterMask(Rc<FixedBitSet>);

impl RegisterMask {
    pub fn insert(&mut self, register: Register) {
        Rc::make_mut(&mut self.0).grow_and_insert(register);
    }

    pub fn remove(&mut self, register: Register) {
        if self.contains(register) {
            Rc::make_mut(&mut self.0).remove(register);
        }
    }

    /// The place's locations in a bank of a finite file.
    pub fn of_place(place: &Place, bank: Location) -> Self {
        let shapes = place.shapes().iter().filter(|shape| shape.at(0) == bank);
        let locations = shapes.flat_map(|shape| shape.locations());
        locations.map(|at| at.start as Register).collect()
    }

    pub fn of_set(set: &RegisterSet, file: FileId) -> Self {
        let runs = set.runs().iter().filter(|run| run.file == file);
        let registers = runs.flat_map(|run| run.registers());
        registers.map(|at| at.start as Register).collect()
    }

    pub fn contains(&self, register: Register) -> bool {
        self.0.contains(register)
    }

    pub fn includes(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0.is_superset(&other.0)
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    /// One more than the highest.
    pub fn end(&self) -> Register {
        self.0.maximum().map_or(0, |last| last + 1)
    }

    /// The register of a set of one.
    pub fn single(&self) -> Option<Register> {
        let mut registers = self.iter();
        registers.next().filter(|_| registers.next().is_none())
    }

    pub fn iter(&self) -> impl Iterator<Item = Register> {
        self.0.ones()
    }

    /// Each register so much higher, less those that would be below 0.
    pub fn shifted(&self, distance: isize) -> Self {
        if distance == 0 {
            return self.clone();
        }
        let (blocks, length) = (
            self.0.as_slice(),
            self.end().saturating_add_signed(distance),
        );
        checkpoint(blocks.len());
        let block = |index: isize| {
            let index = usize::try_from(index).ok();
            index.and_then(|own| blocks.get(own)).copied().unwrap_or(0)
        };
        let (whole, rest) = (
            distance.div_euclid(BITS as isize),
            distance.rem_euclid(BITS as isize) as u32,
        );
        let shifted = (0..length.div_ceil(BITS) as isize).map(|index| {
            let carried = block(index - whole - 1).unbounded_shr(Block::BITS - rest);
            block(index - whole) << rest | carried
        });
        Self(FixedBitSet::with_capacity_and_blocks(length, shifted).into())
    }

    /// All the registers of the runs that start at these.
    pub fn widened(&self, width: usize) -> Self {
        (1..width).fold(self.clone(), |all, lane| all | &self.shifted(lane as isize))
    }
}

pub fn location(file: FileId, register: Register) -> Location {
    Location::register(file, register as u32)
}

/// The location of a bank that starts at a register.
pub fn located(bank: Location, register: Register) -> Location {
    Location {
        start: register as u32,
        ..bank
    }
}

impl PartialEq for RegisterMask {
    fn eq(&self, other: &Self) -> bool {
        self.includes(other) && other.includes(self)
    }
}

impl FromIterator<Register> for RegisterMask {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        let mut set = FixedBitSet::new();
        for register in registers {
            set.grow_and_insert(register);
        }
        Self(set.into())
    }
}

impl BitAnd<&Self> for RegisterMask {
    type Output = Self;

    fn bitand(mut self, other: &Self) -> Self {
        if !other.includes(&self) {
            Rc::make_mut(&mut self.0).intersect_with(&other.0);
        }
        self
    }
}

impl BitOr<&Self> for RegisterMask {
    type Output = Self;

    fn bitor(mut self, other: &Self) -> Self {
        if !self.includes(other) {
            Rc::make_mut(&mut self.0).union_with(&other.0);
        }
        self
    }
}

impl Sub<&Self> for RegisterMask {
    type Output = Self;

    fn sub(mut self, other: &Self) -> Self {
        Rc::make_mut(&mut self.0).difference_with(&other.0);
        self
    }
}
