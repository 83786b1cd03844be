//! Locations, and sets of them that are described and never enumerated.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use num_integer::Integer;

use super::FileId;
use crate::budget::checkpoint;

/// A run of adjacent registers of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub file: FileId,
    pub start: u32,
    pub width: u32,
}

impl Location {
    pub fn register(file: FileId, number: u32) -> Self {
        Self {
            file,
            start: number,
            width: 1,
        }
    }

    pub fn end(self) -> u32 {
        self.start + self.width
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.file == other.file && self.start < other.end() && other.start < self.end()
    }

    pub fn registers(self) -> impl Iterator<Item = Self> {
        checkpoint(self.width as usize);
        (self.start..self.end()).map(move |number| Self::register(self.file, number))
    }
}

/// A set of registers, as sorted runs that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegisterSet {
    runs: Vec<Location>,
}

impl RegisterSet {
    pub const EMPTY: Self = Self { runs: Vec::new() };

    pub fn runs(&self) -> &[Location] {
        &self.runs
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn len(&self) -> u32 {
        self.runs.iter().map(|run| run.width).sum()
    }

    pub fn registers(&self) -> impl Iterator<Item = Location> {
        self.runs.iter().flat_map(|run| run.registers())
    }

    pub fn overlaps(&self, location: Location) -> bool {
        self.runs_in(location).next().is_some()
    }

    pub fn meets(&self, other: &Self) -> bool {
        other.runs.iter().any(|&run| self.overlaps(run))
    }

    /// How many of the location's registers are in the set.
    pub fn overlap(&self, location: Location) -> u32 {
        self.runs_in(location)
            .map(|run| run.end().min(location.end()) - run.start.max(location.start))
            .sum()
    }

    fn runs_in(&self, location: Location) -> impl Iterator<Item = Location> {
        checkpoint(1);
        let first = self
            .runs
            .partition_point(|run| (run.file, run.end()) <= (location.file, location.start));
        self.runs[first..]
            .iter()
            .copied()
            .take_while(move |run| run.overlaps(location))
    }
}

impl FromIterator<Location> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Location>>(runs: I) -> Self {
        let join = |a: Location, b: Location| {
            if a.file == b.file && b.start <= a.end() {
                Ok(Location {
                    width: a.end().max(b.end()) - a.start,
                    ..a
                })
            } else {
                Err((a, b))
            }
        };
        let runs = runs.into_iter().inspect(|_| checkpoint(1));
        Self {
            runs: runs
                .filter(|run| run.width > 0)
                .sorted()
                .coalesce(join)
                .collect(),
        }
    }
}

/// The locations of one file and width whose first register is aligned and lies in one of `starts`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub file: FileId,
    pub width: u32,
    pub align: u32,
    starts: Vec<Range<u32>>,
}

impl Shape {
    /// The aligned runs that lie wholly within `registers`.
    pub fn within(file: FileId, width: u32, align: u32, registers: &RegisterSet) -> Self {
        let fitting = registers
            .runs()
            .iter()
            .filter(|run| run.file == file && run.width >= width);
        Self::new(
            file,
            width,
            align,
            fitting.map(|run| run.start..run.end() - width + 1),
        )
    }

    fn new(file: FileId, width: u32, align: u32, starts: impl Iterator<Item = Range<u32>>) -> Self {
        checkpoint(1);
        let starts = starts.map(|range| range.start.next_multiple_of(align)..range.end);
        Self {
            file,
            width,
            align,
            starts: starts.filter(|range| !range.is_empty()).collect(),
        }
    }

    pub fn starts(&self) -> &[Range<u32>] {
        &self.starts
    }

    pub fn at(&self, start: u32) -> Location {
        Location {
            file: self.file,
            start,
            width: self.width,
        }
    }

    pub fn contains(&self, location: Location) -> bool {
        location.file == self.file
            && location.width == self.width
            && location.start.is_multiple_of(self.align)
            && self
                .starts
                .get(
                    self.starts
                        .partition_point(|range| range.end <= location.start),
                )
                .is_some_and(|range| range.start <= location.start)
    }

    /// Every location, lowest first. In an unlimited file there are too many to visit.
    pub fn locations(&self) -> impl Iterator<Item = Location> {
        let starts = self
            .starts
            .iter()
            .flat_map(|range| range.clone().step_by(self.align as usize));
        starts
            .inspect(|_| checkpoint(1))
            .map(|start| self.at(start))
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub fn len(&self) -> u64 {
        checkpoint(self.starts.len());
        self.starts
            .iter()
            .map(|range| u64::from((range.end - range.start).div_ceil(self.align)))
            .sum()
    }

    /// One of so many equal parts of each location. In an unlimited file that is any slot of its
    /// width.
    pub fn lane(&self, index: u32, count: u32, is_unlimited: bool) -> Self {
        let width = self.width / count;
        if is_unlimited {
            return Self::new(self.file, width, 1, self.starts.iter().cloned());
        }
        let offset = index * width;
        let align = self.align.gcd(&offset);
        if align == self.align {
            let shifted = |range: &Range<u32>| range.start + offset..range.end + offset;
            return Self::new(self.file, width, align, self.starts.iter().map(shifted));
        }
        let starts = self.locations().map(|at| at.start + offset);
        Self::new(self.file, width, align, starts.map(|own| own..own + 1))
    }

    fn without(&self, registers: &RegisterSet) -> Self {
        let mut starts = Vec::new();
        for range in &self.starts {
            let span = Location {
                file: self.file,
                start: range.start,
                width: range.end - range.start + self.width - 1,
            };
            let mut next = range.start;
            for run in registers.runs_in(span) {
                starts.push(next..(run.start + 1).saturating_sub(self.width));
                next = run.end();
            }
            starts.push(next..range.end);
        }
        Self::new(self.file, self.width, self.align, starts.into_iter())
    }

    fn intersection(&self, other: &Self) -> Option<Self> {
        checkpoint(self.starts.len());
        if (self.file, self.width) != (other.file, other.width) {
            return None;
        }
        let starts = self.starts.iter().flat_map(|a| {
            let first = other.starts.partition_point(|b| b.end <= a.start);
            let meeting = other.starts[first..].iter().take_while(|b| b.start < a.end);
            meeting.map(|b| a.start.max(b.start)..a.end.min(b.end))
        });
        let align = self.align.lcm(&other.align);
        Some(Self::new(self.file, self.width, align, starts))
    }
}

/// The locations that an operand accepts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// Shared, since each case of each form has a copy of every operand's place.
    shapes: Arc<[Shape]>,
}

impl Place {
    /// The alternatives, none of them empty.
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    pub fn is_empty(&self) -> bool {
        self.shapes.is_empty()
    }

    pub fn contains(&self, location: Location) -> bool {
        checkpoint(self.shapes.len());
        self.shapes.iter().any(|shape| shape.contains(location))
    }

    /// Each file and width, as its location at 0, in the order of the alternatives.
    pub fn banks(&self) -> impl Iterator<Item = Location> + Clone {
        checkpoint(self.shapes.len());
        self.shapes.iter().map(|shape| shape.at(0)).unique()
    }

    pub fn touches(&self, bank: Location) -> bool {
        checkpoint(self.shapes.len());
        self.shapes.iter().any(|shape| shape.at(0) == bank)
    }

    pub fn within_banks(&self, banks: &[Location]) -> Self {
        self.shapes
            .iter()
            .filter(|shape| banks.contains(&shape.at(0)))
            .cloned()
            .collect()
    }

    /// The number of locations, counting one twice if two alternatives have it.
    pub fn len(&self) -> u64 {
        self.shapes.iter().map(Shape::len).sum()
    }

    /// The width of every location, if they all have the same.
    pub fn width(&self) -> Option<u32> {
        self.shapes
            .iter()
            .map(|shape| shape.width)
            .all_equal_value()
            .ok()
    }

    pub fn without(&self, registers: &RegisterSet) -> Self {
        self.shapes
            .iter()
            .map(|shape| shape.without(registers))
            .collect()
    }

    /// The locations that pass a test. A shape in an unlimited file stands or falls with its first
    /// location.
    pub fn filter(
        &self,
        is_unlimited: impl Fn(FileId) -> bool,
        test: impl Fn(Location) -> bool,
    ) -> Self {
        let filter = |shape: &Shape| {
            if is_unlimited(shape.file) {
                return test(shape.at(0)).then(|| shape.clone());
            }
            let starts = shape
                .locations()
                .filter(|&location| test(location))
                .map(|l| l.start..l.start + 1);
            let join = |a: Range<u32>, b: Range<u32>| {
                if a.end - 1 + shape.align == b.start {
                    Ok(a.start..b.end)
                } else {
                    Err((a, b))
                }
            };
            Some(Shape::new(
                shape.file,
                shape.width,
                shape.align,
                starts.coalesce(join),
            ))
        };
        self.shapes.iter().filter_map(filter).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.shapes
            .iter()
            .cartesian_product(other.shapes())
            .filter_map(|(a, b)| a.intersection(b))
            .collect()
    }
}

impl FromIterator<Shape> for Place {
    fn from_iter<I: IntoIterator<Item = Shape>>(shapes: I) -> Self {
        let shapes = shapes
            .into_iter()
            .inspect(|shape| checkpoint(shape.starts.len()));
        Self {
            shapes: shapes.filter(|shape| !shape.is_empty()).unique().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn described_sets_equal_their_enumeration() {
        let file = FileId::from_u32(0);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let width = random.u32(1..4);
            let aligns = [random.u32(1..4), random.u32(1..4)];
            let sets =
                [0.8, 0.8, 0.1].map(|share| (0..16).filter(|_| random.f64() < share).collect_vec());
            let registers = |i: usize| {
                sets[i]
                    .iter()
                    .map(|&n| Location::register(file, n))
                    .collect::<RegisterSet>()
            };
            let place =
                |i: usize| Place::from_iter([Shape::within(file, width, aligns[i], &registers(i))]);
            let described = place(0).intersection(&place(1)).without(&registers(2));

            let usable =
                |n: u32| sets[0].contains(&n) && sets[1].contains(&n) && !sets[2].contains(&n);
            let fits = |&start: &u32| {
                aligns.iter().all(|a| start % a == 0) && (start..start + width).all(usable)
            };
            let expected = (0..16).filter(fits).collect_vec();
            let listed = described
                .shapes()
                .iter()
                .flat_map(Shape::locations)
                .map(|l| l.start)
                .collect_vec();
            let accepted = (0..16)
                .filter(|&start| described.contains(Location { file, start, width }))
                .collect_vec();
            assert_eq!(
                (&listed, &accepted, described.len()),
                (&expected, &expected, expected.len() as u64)
            );
        }
    }
}
