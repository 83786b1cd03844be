//! Files, sets of registers, and places.

use std::ops::{BitOr, RangeInclusive};

/// A register file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    name: String,
}

/// Adjacent registers of one file. As a [`Place`], it is any one of them.
#[derive(Clone, Debug)]
pub struct Registers {
    file: String,
    numbers: RangeInclusive<u32>,
}

/// Where an operand may be. `|` joins alternatives.
#[derive(Clone, Debug)]
pub struct Place(pub(super) String);

impl File {
    /// A file of the target that is extended.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One register, by its number.
    pub fn register(&self, number: u32) -> Registers {
        self.registers(number..=number)
    }

    /// Several, by their numbers.
    pub fn registers(&self, numbers: RangeInclusive<u32>) -> Registers {
        let file = self.name.clone();
        Registers { file, numbers }
    }

    /// The one location that has all of these registers.
    pub fn run(&self, numbers: RangeInclusive<u32>) -> Place {
        Place(self.registers(numbers).text())
    }
}

impl Registers {
    /// As an item of a list of registers.
    pub(super) fn text(&self) -> String {
        let Self { file, numbers } = self;
        format!("{file}[{}:{}]", numbers.start(), numbers.end())
    }
}

impl Place {
    /// A class of the target that is extended.
    pub fn class(name: impl Into<String>) -> Self {
        Self(name.into())
    }
}

impl From<&Place> for Place {
    fn from(place: &Place) -> Self {
        place.clone()
    }
}

impl From<&File> for Place {
    fn from(file: &File) -> Self {
        Self(file.name.clone())
    }
}

impl From<Registers> for Place {
    fn from(Registers { file, numbers }: Registers) -> Self {
        let (first, last) = numbers.into_inner();
        Self(format!("{file}[{first}]..{file}[{last}]"))
    }
}

impl<T: Into<Place>> BitOr<T> for Place {
    type Output = Place;

    fn bitor(self, other: T) -> Place {
        Place(format!("{}|{}", self.0, other.into().0))
    }
}

impl<T: Into<Place>> BitOr<T> for &File {
    type Output = Place;

    fn bitor(self, other: T) -> Place {
        Place::from(self) | other
    }
}
