//! Registers, locations and places.
//!
//! Every finite register has a cell, and so has each slot of the unlimited file. A slot holds a
//! value of any width: spacing out an allocation's slots until only those that start together
//! overlap keeps `==`, `!=`, `disjoint` and alignment true, and destroys nothing new.

use std::collections::BTreeMap;
use std::ops::Range;

use super::super::json::{Json, entries, items, text, texts};

pub const FIRST_SLOT: usize = 16;
pub const MAX_SLOTS: usize = 12;
pub const CELLS: usize = FIRST_SLOT + MAX_SLOTS;

/// One bit for each cell.
pub type CellSet = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub cell: usize,
    pub width: usize,
}

impl Location {
    pub fn cells(self) -> CellSet {
        let span = if self.cell < FIRST_SLOT {
            self.width
        } else {
            1
        };
        ((1 << span) - 1) << self.cell
    }

    /// Its equal parts. Only a group move cuts a run of slots, each of which has a cell.
    pub fn lanes(self, count: usize) -> Option<Vec<Self>> {
        let width = self.width / count;
        let step = if self.cell < FIRST_SLOT { width } else { 1 };
        let lane = |index| Self {
            cell: self.cell + index * step,
            width,
        };
        (width * count == self.width).then(|| (0..count).map(lane).collect())
    }

    /// An instruction takes no parts from slots.
    pub fn parts(self, count: usize) -> Option<Vec<Self>> {
        self.lanes(count)
            .filter(|_| count == 1 || self.cell < FIRST_SLOT)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.cells() & other.cells() != 0
    }
}

pub struct SaveGroup {
    pub cells: CellSet,
    pub per: u32,
    pub cost: u64,
    pub has_slots: bool,
}

#[derive(Default)]
pub struct Machine {
    pub slots: Range<usize>,
    /// A register's own save cost is a group of one.
    pub saves: Vec<SaveGroup>,
    /// For each step of occupancy: the cells from its register on, and what it adds to the step
    /// before.
    pub occupancy_costs: Vec<(CellSet, u64)>,
    files: BTreeMap<String, Range<usize>>,
    registers: BTreeMap<String, usize>,
    classes: BTreeMap<String, Vec<Location>>,
    reserved: CellSet,
}

impl Machine {
    pub fn read(target: &Json, slot_count: usize) -> Self {
        let mut machine = Self::default();
        for (name, file) in entries(&target["files"]) {
            match file["count"].as_u64() {
                Some(count) => machine.add_finite_file(name, file, count as usize),
                None => machine.add_unlimited_file(name, slot_count),
            }
            let singles = singles(machine.files[name].clone());
            machine.classes.insert(name.to_owned(), singles);
        }
        for (name, class) in entries(&target["classes"]) {
            machine
                .classes
                .insert(name.to_owned(), machine.class(class));
        }
        for group in items(&target["saves"]) {
            let of_entry = |entry| match machine.files.contains_key(entry) {
                true => machine.file_cells(entry),
                false => machine.cells([entry].into_iter()),
            };
            let cells = texts(&group["registers"])
                .map(of_entry)
                .fold(0, |all, own| all | own);
            machine.saves.push(SaveGroup {
                cells,
                per: group["per"].as_u64().map_or(u32::MAX, |per| per as u32),
                cost: group["cost"].as_u64().unwrap_or(0),
                has_slots: cells >> FIRST_SLOT != 0,
            });
        }
        machine
    }

    fn add_finite_file(&mut self, name: &str, file: &Json, count: usize) {
        let first = self.registers.len();
        assert!(first + count <= FIRST_SLOT, "too many registers");
        self.files.insert(name.to_owned(), first..first + count);
        for number in 0..count {
            let own_name = file["names"][number].as_str();
            let register = own_name.map_or_else(|| format!("{name}{number}"), str::to_owned);
            self.registers.insert(register, first + number);
        }
        self.reserved |= self.cells(texts(&file["reserved"]));
        let steps = entries(&file["occupancy_cost"])
            .map(|(register, cost)| (self.registers[register], cost.as_u64()));
        let mut paid = 0;
        for (cell, cost) in steps.collect::<BTreeMap<_, _>>() {
            let added = cost.expect("a cost") - std::mem::replace(&mut paid, cost.expect("a cost"));
            self.occupancy_costs
                .push(((1 << (first + count)) - (1 << cell), added));
        }
        for (registers, cost) in entries(&file["save_cost"]) {
            let cost = cost.as_u64().expect("a save cost");
            let cells = self.run(registers).filter(|_| cost > 0);
            self.saves.extend(cells.map(|cell| SaveGroup {
                cells: 1 << cell,
                per: 1,
                cost,
                has_slots: false,
            }));
        }
    }

    fn add_unlimited_file(&mut self, name: &str, slot_count: usize) {
        assert!(self.slots.is_empty(), "a second unlimited file");
        assert!(slot_count <= MAX_SLOTS, "too many slots");
        self.slots = FIRST_SLOT..FIRST_SLOT + slot_count;
        self.files.insert(name.to_owned(), self.slots.clone());
    }

    fn class(&self, class: &Json) -> Vec<Location> {
        let file = &self.files[text(&class["file"])];
        let width = class["width"].as_u64().unwrap_or(1) as usize;
        let align = class["align"].as_u64().unwrap_or(1) as usize;
        let only = class.get("only").map(|only| self.cells(texts(only)));
        let runs = file.clone().map(|cell| Location { cell, width });
        if *file == self.slots {
            return runs.collect();
        }
        runs.filter(|run| (run.cell - file.start).is_multiple_of(align))
            .filter(|run| run.cell + width <= file.end)
            .filter(|run| only.is_none_or(|only| run.cells() & !only == 0))
            .collect()
    }

    /// The cells of `r1`, `r1..r3` or `r[1:3]`.
    fn run(&self, registers: &str) -> Range<usize> {
        if let Some((file, bounds)) = registers.split_once('[') {
            let (first, last) = bounds.trim_end_matches(']').split_once(':').expect("a run");
            let cell = |number: &str| self.files[file].start + number.parse::<usize>().unwrap();
            return cell(first)..cell(last) + 1;
        }
        let (first, last) = registers.split_once("..").unwrap_or((registers, registers));
        self.registers[first]..self.registers[last] + 1
    }

    pub fn cells<'a>(&self, registers: impl Iterator<Item = &'a str>) -> CellSet {
        let cells = registers.flat_map(|registers| self.run(registers));
        cells.fold(0, |set, cell| set | 1 << cell)
    }

    pub fn file_cells(&self, name: &str) -> CellSet {
        self.files[name]
            .clone()
            .fold(0, |set, cell| set | 1 << cell)
    }

    pub fn place(&self, place: &str) -> Vec<Location> {
        let mut locations = Vec::new();
        for part in place.split('|').map(str::trim) {
            if let Some(class) = self.classes.get(part) {
                locations.extend(class);
            } else if part.contains('[') {
                let run = self.run(part);
                locations.push(Location {
                    cell: run.start,
                    width: run.len(),
                });
            } else {
                locations.extend(singles(self.run(part)));
            }
        }
        locations.retain(|location| location.cells() & self.reserved == 0);
        locations.sort();
        locations.dedup();
        locations
    }

    /// The first cell of the location's file, which also identifies the file.
    pub fn file_start(&self, location: Location) -> usize {
        let mut files = self.files.values();
        files
            .find(|file| file.contains(&location.cell))
            .expect("a file")
            .start
    }
}

fn singles(cells: Range<usize>) -> Vec<Location> {
    cells.map(|cell| Location { cell, width: 1 }).collect()
}
