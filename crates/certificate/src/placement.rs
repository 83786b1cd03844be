//! Searches for the registers of some **groups**: sites that lie at fixed offsets from each other.

use std::collections::HashMap;

use oa_core::target::{Form, Location, RegisterSet};

use crate::flaw::{Meter, Result, require};
use crate::locations::Locations;
use crate::operands::{size, suit};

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
    /// Wherever their group is.
    pub fn overlaps(self, other: Self) -> bool {
        let ends_after = |a: Self, b: Self| a.offset + i64::from(a.bank.width) > b.offset;
        self.group == other.group && ends_after(self, other) && ends_after(other, self)
    }

    fn at(self, start: i64) -> Location {
        let start = (start + self.offset) as u32;
        Location { start, ..self.bank }
    }
}

/// Two members suit a form as these operands, or else do not overlap.
pub type Test<'a, T> = ([T; 2], Option<(&'a Form, [usize; 2])>);

pub struct Placement<'a> {
    pub locations: &'a Locations<'a>,
    pub meter: &'a Meter,
    pub members: Vec<Member>,
    pub tests: Vec<Test<'a, Member>>,
    /// The moves of each list, from one member to another, do not overwrite each other in a cycle.
    pub moves: Vec<Vec<[Member; 2]>>,
    /// The members have at most so many of these registers.
    pub limit: Option<(&'a RegisterSet, u32)>,
}

/// For each register, the groups that may have it.
type Kinds = HashMap<Location, Vec<usize>>;

impl Placement<'_> {
    /// `starts` has for each group those that put all its members into their cells.
    pub fn is_possible(&self, mut starts: Vec<Vec<i64>>) -> Result<bool> {
        require(starts.len() <= MOST_GROUPS, "there are too many groups")?;
        for test @ ([a, b], _) in &self.tests {
            if a.group == b.group {
                self.narrow(&mut starts[a.group], test, |own| [own, own])?;
            }
        }
        // Without offsets and forms, registers of one kind are interchangeable until one is taken.
        let is_plain = self.tests.iter().all(|test| test.1.is_none())
            && self.members.iter().all(|own| (own.offset, own.bank.width) == (0, 1));
        let mut kinds = Kinds::new();
        for member in self.members.iter().filter(|_| is_plain && starts.len() > 1) {
            self.meter.spend(8 * starts[member.group].len())?;
            for &start in &starts[member.group] {
                kinds.entry(member.at(start)).or_default().push(member.group);
            }
        }
        self.search(&kinds, &starts, &mut vec![None; starts.len()])
    }

    fn narrow(
        &self,
        left: &mut Vec<i64>,
        test: &Test<Member>,
        both: impl Fn(i64) -> [i64; 2],
    ) -> Result<()> {
        let &([a, b], form) = test;
        self.meter.spend(left.len() * form.map_or(1, |own| size(own.0)))?;
        left.retain(|&own| {
            let at = [a.at(both(own)[0]), b.at(both(own)[1])];
            form.map_or(!at[0].overlaps(at[1]), |(form, operands)| suit(form, operands, at))
        });
        Ok(())
    }

    fn search(
        &self,
        kinds: &Kinds,
        starts: &[Vec<i64>],
        chosen: &mut [Option<i64>],
    ) -> Result<bool> {
        let placed = |member: &Member| chosen[member.group].map(|start| member.at(start));
        let taken: RegisterSet = self.members.iter().filter_map(placed).collect();
        self.meter.spend(self.members.iter().map(|own| 8 + own.bank.width as usize).sum())?;
        let count =
            |pool: &RegisterSet| taken.runs().iter().map(|&run| pool.overlap(run)).sum::<u32>();
        if self.limit.is_some_and(|(pool, most)| count(pool) > most) {
            return Ok(false);
        }
        for moves in &self.moves {
            self.meter.spend((2 + moves.len()).saturating_pow(3))?;
            if has_cycle(
                moves.iter().filter_map(|[from, to]| placed(from).zip(placed(to))).collect(),
            ) {
                return Ok(false);
            }
        }
        let open = (0..starts.len()).filter(|&group| chosen[group].is_none());
        let Some(group) = open.min_by_key(|&group| starts[group].len()) else {
            return Ok(true);
        };
        let (member, mut tried) = (self.members.iter().find(|own| own.group == group), Vec::new());
        for &start in &starts[group] {
            let left: usize = starts.iter().map(|own| 1 + own.len()).sum();
            self.meter.spend(4 * left + self.tests.len() + tried.len())?;
            let untaken = member.map(|own| own.at(start)).filter(|&at| !taken.overlaps(at));
            if let Some((at, kind)) = untaken.and_then(|at| kinds.get_key_value(&at)) {
                let kind = (kind, self.limit.is_some_and(|(pool, _)| pool.overlaps(*at)));
                if tried.contains(&kind) {
                    continue;
                }
                tried.push(kind);
            }
            chosen[group] = Some(start);
            let mut narrowed = starts.to_vec();
            let is_open = |own: &Member| chosen[own.group].is_none();
            // Slots have no numbers, so nothing ties those of two groups.
            let is_numbered = |own: &Member| self.locations.is_numbered(own.bank.file);
            for test @ ([a, b], _) in self.tests.iter().filter(|own| own.0.iter().any(is_numbered))
            {
                if a.group == group && is_open(b) {
                    self.narrow(&mut narrowed[b.group], test, |own| [start, own])?;
                } else if b.group == group && is_open(a) {
                    self.narrow(&mut narrowed[a.group], test, |own| [own, start])?;
                }
            }
            if self.search(kinds, &narrowed, chosen)? {
                return Ok(true);
            }
        }
        chosen[group] = None;
        Ok(false)
    }
}

/// Whether no order of the moves reads each source before another move overwrites it.
fn has_cycle(mut moves: Vec<(Location, Location)>) -> bool {
    let is_ready = |moves: &[(Location, Location)], own: usize| {
        (0..moves.len()).all(|other| other == own || !moves[own].1.overlaps(moves[other].0))
    };
    while let Some(ready) = (0..moves.len()).find(|&own| is_ready(&moves, own)) {
        moves.swap_remove(ready);
    }
    !moves.is_empty()
}
