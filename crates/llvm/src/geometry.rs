//! Lays LLVM's registers out as runs in files.
//!
//! A home is a register that is no tuple and no part of another. Homes that share a class make a
//! file, in the order of their encodings. A home is cut into cells only as finely as the function's
//! classes and calls tell its parts apart.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cranelift_entity::PrimaryMap;
use itertools::Itertools;
use oa_core::target::{FileId, Location, RegisterSet};
use petgraph::unionfind::UnionFind;

use super::Obstacle;
use super::description::{ClassId, Function, RegisterId};

pub struct File {
    pub name: String,
    pub cell_bits: u32,
    pub count: u32,
}

#[derive(Clone)]
struct Extent {
    file: FileId,
    bits: Range<u32>,
}

/// A file and a width.
pub type Bank = (FileId, u32);

pub fn bank(location: Location) -> Bank {
    (location.file, location.width)
}

/// A register that can hold a value, as a member of a class.
#[derive(Clone, Copy)]
pub struct Carrier {
    pub register: RegisterId,
    pub class: ClassId,
}

pub struct Geometry<'a> {
    function: &'a Function,
    pub files: PrimaryMap<FileId, File>,
    /// Only where prices depend on whether they are live.
    pub flags: Option<Location>,
    extents: BTreeMap<RegisterId, Extent>,
    /// Every location that a value can take, with its registers from the smallest up.
    carriers: BTreeMap<Location, Vec<Carrier>>,
}

impl<'a> Geometry<'a> {
    pub fn new(function: &'a Function) -> Result<Self, Obstacle> {
        let plain = || {
            function
                .classes
                .iter()
                .filter(|(_, class)| class.lanes.is_empty() && !class.members.is_empty())
        };
        let members: BTreeSet<_> = plain()
            .flat_map(|(_, class)| class.members.iter().copied())
            .collect();
        let parts = |register: RegisterId| function.registers[&register].parts.iter();
        let mut kin = UnionFind::new(
            function
                .registers
                .keys()
                .last()
                .map_or(0, |&last| last as usize + 1),
        );
        for (&a, &b) in plain().flat_map(|(_, class)| class.members.iter().tuple_windows()) {
            kin.union(a, b);
        }
        let mut homes = members.clone();
        for (&member, part) in members
            .iter()
            .flat_map(|member| parts(*member).map(move |part| (member, part)))
        {
            kin.union(member, part.register);
            homes.remove(&part.register);
        }

        let mut geometry = Self {
            function,
            files: PrimaryMap::new(),
            flags: None,
            extents: BTreeMap::new(),
            carriers: BTreeMap::new(),
        };
        let groups = homes.into_iter().into_group_map_by(|&home| kin.find(home));
        for (root, homes) in groups.into_iter().sorted_by_key(|(_, homes)| homes[0]) {
            let classes = plain()
                .map(|(_, class)| class)
                .filter(|class| kin.find(class.members[0]) == root);
            let widest = classes
                .max_by_key(|class| (class.bytes, class.members.len()))
                .expect("a home has a class");
            geometry.add_file(&widest.name, 8 * widest.bytes, homes, &members)?;
        }
        let families = plain()
            .filter(|&(&id, class)| class.family == id)
            .sorted_by_key(|(_, class)| class.bytes);
        for (&class, data) in families {
            for &register in &data.members {
                let location = geometry
                    .location(register)
                    .expect("every member has an extent");
                geometry
                    .carriers
                    .entry(location)
                    .or_default()
                    .push(Carrier { register, class });
            }
        }
        Ok(geometry)
    }

    fn add_file(
        &mut self,
        class_name: &str,
        home_bits: u32,
        homes: Vec<RegisterId>,
        members: &BTreeSet<RegisterId>,
    ) -> Result<(), Obstacle> {
        let (function, file) = (self.function, self.files.next_key());
        let (mut cell_bits, mut next) = (home_bits, 0);
        for home in homes
            .into_iter()
            .sorted_by_key(|home| function.registers[home].encoding)
        {
            let data = &function.registers[&home];
            let start = home_bits * data.encoding.max(next);
            next = start / home_bits + 1;
            self.extents.insert(
                home,
                Extent {
                    file,
                    bits: start..start + home_bits,
                },
            );
            for part in &data.parts {
                let is_member = members.contains(&part.register);
                if part.bits < home_bits && part.offset + part.bits <= home_bits {
                    let bits = start + part.offset..start + part.offset + part.bits;
                    self.extents.insert(part.register, Extent { file, bits });
                    cell_bits = cell_bits.min(if is_member && part.offset > 0 {
                        part.bits
                    } else {
                        home_bits
                    });
                } else if is_member {
                    return Err("registers of scalable size".into());
                }
            }
            for mask in function.masks.iter().filter(|mask| !mask.contains(&home)) {
                let preserved = || {
                    data.parts
                        .iter()
                        .filter(|part| mask.contains(&part.register))
                };
                if preserved().any(|part| members.contains(&part.register)) {
                    cell_bits = preserved()
                        .map(|part| part.bits)
                        .max()
                        .map_or(cell_bits, |bits| bits.min(cell_bits));
                }
            }
        }
        let stem = class_name
            .split(|c: char| !c.is_ascii_alphabetic())
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let is_taken = |name: &String| {
            self.files.values().any(|other| other.name == *name)
                || function
                    .registers
                    .values()
                    .any(|register| register.name.eq_ignore_ascii_case(name))
        };
        let name = (0..)
            .map(|primes| stem.clone() + &"'".repeat(primes))
            .find(|name| !is_taken(name));
        self.files.push(File {
            name: name.expect("names never run out"),
            cell_bits,
            count: next * home_bits / cell_bits,
        });
        Ok(())
    }

    /// The cells that a register touches.
    pub fn location(&self, register: RegisterId) -> Option<Location> {
        let Extent { file, bits } = self.extents.get(&register)?.clone();
        let cell = self.files[file].cell_bits;
        Some(Location {
            file,
            start: bits.start / cell,
            width: bits.end.div_ceil(cell) - bits.start / cell,
        })
    }

    /// Whether a register starts where a cell does, unlike x86's AH.
    pub fn is_aligned(&self, register: RegisterId) -> bool {
        self.extents.get(&register).is_some_and(|own| {
            own.bits
                .start
                .is_multiple_of(self.files[own.file].cell_bits)
        })
    }

    /// The location of each lane.
    pub fn lanes(&self, class: ClassId, member: RegisterId) -> Option<Vec<Location>> {
        self.function
            .lanes(class, member)?
            .into_iter()
            .map(|lane| self.location(lane))
            .collect()
    }

    /// The smallest register that holds so many bytes at the location.
    pub fn carrier(&self, location: Location, bytes: u32) -> Option<Carrier> {
        let mut carriers = self.carriers.get(&location)?.iter().copied();
        carriers.find(|carrier| self.function.classes[&carrier.class].bytes >= bytes)
    }

    /// The locations that values of each bank can take.
    pub fn banks(&self) -> BTreeMap<Bank, Vec<Location>> {
        self.carriers
            .keys()
            .copied()
            .into_group_map_by(|&location| bank(location))
            .into_iter()
            .collect()
    }

    pub fn bits(&self, (file, width): Bank) -> u32 {
        width * self.files[file].cell_bits
    }

    /// Of a bank's stack, or of the memory that its constants are loaded from.
    pub fn memory_name(&self, bank: Bank, is_constant: bool) -> String {
        format!(
            "{}{}.{}",
            self.files[bank.0].name,
            self.bits(bank),
            if is_constant { "constants" } else { "stack" }
        )
    }

    /// After the largest register that is just this cell, or else after the one that it is a piece
    /// of.
    pub fn cell_name(&self, cell: Location) -> String {
        let name = |carriers: &[Carrier]| {
            self.function.registers[&carriers[carriers.len() - 1].register]
                .name
                .to_lowercase()
        };
        let mut covering = self
            .carriers
            .iter()
            .filter(|(location, _)| location.overlaps(cell));
        match (self.carriers.get(&cell), covering.next_back()) {
            (Some(own), _) => name(own),
            (None, Some((wide, carriers))) => {
                format!("{}.{}", name(carriers), cell.start - wide.start)
            }
            (None, None) if Some(cell) == self.flags => "condition".into(),
            (None, None) => format!("{}.unused{}", self.files[cell.file].name, cell.start),
        }
    }

    pub fn clobbered_by(&self, mask: usize) -> RegisterSet {
        let preserved = self.function.masks[mask].iter().filter_map(|&register| {
            let Extent { file, bits } = self.extents.get(&register)?;
            if (bits.len() as u32) < self.files[*file].cell_bits {
                return None;
            }
            self.location(register)
        });
        let preserved: RegisterSet = preserved.collect();
        self.carriers
            .keys()
            .flat_map(|location| location.registers())
            .filter(|&cell| !preserved.overlaps(cell))
            .collect()
    }

    /// The registers that a function has to save if it writes them, and that a value can be in.
    pub fn saved_registers(&self) -> Vec<Location> {
        let function = self.function;
        let saved = self
            .extents
            .keys()
            .copied()
            .filter(|register| function.registers[register].saved)
            .collect_vec();
        let is_whole = |&&own: &&RegisterId| {
            !saved
                .iter()
                .any(|&other| other != own && function.contains(other, own))
        };
        let wholes = saved.iter().filter(is_whole);
        wholes
            .filter_map(|&own| self.location(own))
            .sorted()
            .collect()
    }

    /// The locations like this one whose registers have the numbers 0 to 7.
    pub fn first_eight(&self, like: Location) -> Vec<Location> {
        let is_low = |own: &Carrier| self.function.registers[&own.register].encoding < 8;
        let alike = self
            .carriers
            .iter()
            .filter(|(at, _)| bank(**at) == bank(like));
        let low = alike.filter(|(_, carriers)| carriers.iter().any(is_low));
        low.map(|(&at, _)| at).collect()
    }

    /// Each location, in the order in which LLVM's allocators try those of its class.
    pub fn allocation_order(&self) -> impl Iterator<Item = Location> {
        let rank = |own: &Carrier| {
            let mut members = self.function.classes[&own.class].members.iter();
            members.position(|&member| member == own.register)
        };
        let ranked = self
            .carriers
            .iter()
            .sorted_by_cached_key(|(_, own)| own.last().and_then(rank));
        ranked.map(|(&at, _)| at)
    }

    /// The bank of a class that is no tuple.
    pub fn bank_of(&self, class: ClassId) -> Option<Bank> {
        self.location(*self.function.classes[&class].members.first()?)
            .map(bank)
    }

    /// Gives the condition flags a file, with no carrier.
    pub fn add_flags(&mut self) {
        let file = self.files.push(File {
            name: "flags".into(),
            cell_bits: 1,
            count: 1,
        });
        self.flags = Some(Location::register(file, 0));
    }
}
