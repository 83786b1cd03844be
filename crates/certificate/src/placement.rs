//! Searches for the registers of some **groups**: sites that lie at fixed offsets from each other.

use std::collections::HashMap;

use itertools::Itertools;
use oa_core::target::{Form, Location, RegisterSet};

use crate::flaw::{Meter, Result, require};
use crate::locations::Locations;
use crate::operands::size;

/// The search recurses once for each group.
const MOST_GROUPS: usize = 512;

/// A site: its group, and its location if the group starts at 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Member {
    pub group: usize,
    pub offset: i64,
    pub bank: Location,
}

impl Member {
    fn at(self, start: i64) -> Location {
        let start = (start + self.offset) as u32;
        Location { start, ..self.bank }
    }
}

#[derive(Clone, Default)]
pub struct Placement<'a> {
    /// For each group, the starts that put all its members into their cells.
    pub starts: Vec<Vec<i64>>,
    pub members: Vec<Member>,
    /// Two members suit a form as these operands, or else do not overlap.
    pub tests: Vec<([Member; 2], Option<(&'a Form, [usize; 2])>)>,
    /// The members have at most so many of these registers.
    pub limit: Option<(&'a RegisterSet, u32)>,
}

impl Placement<'_> {
    pub fn is_possible(&self, locations: &Locations, meter: &Meter) -> Result<bool> {
        require(
            self.starts.len() <= MOST_GROUPS,
            "there are too many groups",
        )?;
        let mut starts = self.starts.clone();
        for &([a, b], form) in self.tests.iter().filter(|([a, b], _)| a.group == b.group) {
            meter.spend(starts[a.group].len() * form.map_or(1, |own| size(own.0)))?;
            starts[a.group].retain(|&own| passes(locations, [a.at(own), b.at(own)], form));
        }
        // Without offsets and forms, registers that the same groups may have are interchangeable.
        let is_plain = self.tests.iter().all(|test| test.1.is_none())
            && self
                .members
                .iter()
                .all(|own| (own.offset, own.bank.width) == (0, 1));
        let mut kinds = HashMap::<Location, Vec<usize>>::new();
        for member in self.members.iter().filter(|_| is_plain && starts.len() > 1) {
            meter.spend(8 * starts[member.group].len())?;
            for &start in &starts[member.group] {
                kinds
                    .entry(member.at(start))
                    .or_default()
                    .push(member.group);
            }
        }
        self.search(
            locations,
            meter,
            &kinds,
            starts.into_iter().map(Some).collect(),
            &[],
        )
    }

    /// A group that is placed has `None`, and `taken` has the locations of its members.
    fn search(
        &self,
        locations: &Locations,
        meter: &Meter,
        kinds: &HashMap<Location, Vec<usize>>,
        mut starts: Vec<Option<Vec<i64>>>,
        taken: &[Location],
    ) -> Result<bool> {
        let fewest = starts
            .iter()
            .position_min_by_key(|own| own.as_ref().map_or(usize::MAX, Vec::len));
        let Some((group, own)) = fewest.and_then(|group| Some((group, starts[group].take()?)))
        else {
            return Ok(true);
        };
        let members = self
            .members
            .iter()
            .filter(|own| own.group == group)
            .collect_vec();
        let is_limited = |at: Location| self.limit.is_some_and(|(pool, _)| pool.overlaps(at));
        let mut tried = Vec::new();
        for start in own {
            let left: usize = starts.iter().flatten().map(Vec::len).sum();
            meter.spend(left + self.tests.len() + 4 * self.members.len() + tried.len())?;
            let first = members[0].at(start);
            if let Some(kind) = kinds.get(&first).filter(|_| !taken.contains(&first)) {
                if tried.contains(&(kind, is_limited(first))) {
                    continue;
                }
                tried.push((kind, is_limited(first)));
            }
            let placed = members.iter().map(|member| member.at(start));
            let taken = taken.iter().copied().chain(placed).collect_vec();
            if let Some((pool, most)) = self.limit {
                let used: RegisterSet = taken.iter().copied().collect();
                if used
                    .runs()
                    .iter()
                    .map(|&run| pool.overlap(run))
                    .sum::<u32>()
                    > most
                {
                    continue;
                }
            }
            let mut narrowed = starts.clone();
            for &([a, b], form) in &self.tests {
                for (known, other) in [(a, b), (b, a)]
                    .into_iter()
                    .filter(|own| own.0.group == group)
                {
                    let Some(left) = &mut narrowed[other.group] else {
                        continue;
                    };
                    meter.spend(left.len() * form.map_or(1, |own| size(own.0)))?;
                    let at = |member: Member, own: i64| {
                        member.at(if member == known { start } else { own })
                    };
                    let is_slot = !locations.is_numbered(other.bank.file);
                    left.retain(|&own| {
                        is_slot || passes(locations, [at(a, own), at(b, own)], form)
                    });
                }
            }
            if self.search(locations, meter, kinds, narrowed, &taken)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn passes(locations: &Locations, at: [Location; 2], form: Option<(&Form, [usize; 2])>) -> bool {
    match form {
        Some((form, operands)) => locations.suit(form, operands, at),
        None => !at[0].overlaps(at[1]),
    }
}
