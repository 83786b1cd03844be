//! The machine's state, as the checker sees it.

use std::collections::BTreeMap;

use crate::program::Value;
use crate::target::{FileId, Location};

/// Which value each location holds. The locations never overlap.
#[derive(Clone, Default)]
pub struct State {
    by_first_register: BTreeMap<(FileId, u32), (Location, Value)>,
}

impl State {
    /// The value in exactly this location.
    pub fn read(&self, location: Location) -> Option<Value> {
        let &(held, value) = self.by_first_register.get(&(location.file, location.start))?;
        (held == location).then_some(value)
    }

    /// One of the held locations that share a register with this one.
    pub fn overlapping(&self, location: Location) -> Option<(Location, Value)> {
        let last_to_start_before_its_end = self.by_first_register.range(..(location.file, location.end())).next_back();
        last_to_start_before_its_end.map(|(_, &held)| held).filter(|(held, _)| held.overlaps(location))
    }

    pub fn locations_of(&self, value: Value) -> impl Iterator<Item = Location> {
        self.by_first_register.values().filter(move |held| held.1 == value).map(|held| held.0)
    }

    /// Destroys whatever overlaps the location, then puts `value` there.
    pub fn write(&mut self, location: Location, value: Option<Value>) {
        while let Some((held, _)) = self.overlapping(location) {
            self.by_first_register.remove(&(held.file, held.start));
        }
        if let Some(value) = value {
            self.by_first_register.insert((location.file, location.start), (location, value));
        }
    }
}
