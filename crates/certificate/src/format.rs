//! What a certificate says. `docs/certificate-format.md` gives the meaning of each key.

use std::ops::{BitAnd, BitOr, Not};

use serde::{Deserialize, Serialize};

pub const FORMAT: u64 = 1;
/// A domain has at most so many cells, besides the rest, so that any JSON reader can hold a set of them.
pub const MOST_CELLS: usize = 52;

macro_rules! positions {
    ($($name:ident),*) => {$(
        /// A position in one of the certificate's lists.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub usize);

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    )*};
}
positions!(FileRef, DomainId, PoolId, ValueId, StationId, RouteId, SiteId);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct Certificate {
    pub format: u64,
    pub claim: Claim,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registers: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fewer: Option<Box<Self>>,
    pub files: Vec<String>,
    /// Each is a list of zones, and a zone is a list of cells.
    pub domains: Vec<Vec<Vec<Cell>>>,
    pub pools: Vec<Vec<Run>>,
    pub atoms: Vec<PoolId>,
    pub values: Vec<Tracked>,
    pub stations: Vec<Station>,
    pub routes: Vec<Route>,
    pub gaps: Vec<Vec<RouteId>>,
    pub rows: Vec<Rule>,
    pub facts: Vec<Fact>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    /// No allocation costs fewer thousandths.
    #[serde(rename = "thousandths")]
    Bound(u64),
    #[default]
    Infeasible,
}

/// The locations of a file and width whose first register is in one of the ranges, ends included.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cell {
    pub file: FileRef,
    pub width: u32,
    pub starts: Vec<[u32; 2]>,
}

/// A file, and its first and last register.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Run(pub FileRef, pub u32, pub u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tracked {
    pub name: String,
    pub domain: DomainId,
}

/// Some cells of a domain, with a bit for each.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Cells(pub u64);

impl Cells {
    pub const NONE: Self = Self(0);

    pub fn only(cell: usize) -> Self {
        Self(if cell < 64 { 1 << cell } else { 0 })
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn is_within(self, other: Self) -> bool {
        !self.meets(!other)
    }

    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let end = (u64::BITS - self.0.leading_zeros()) as usize;
        (0..end).filter(move |&cell| self.0 >> cell & 1 == 1)
    }
}

impl BitAnd for Cells {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Cells {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Cells {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl FromIterator<usize> for Cells {
    fn from_iter<I: IntoIterator<Item = usize>>(cells: I) -> Self {
        cells.into_iter().map(Self::only).fold(Self::NONE, BitOr::bitor)
    }
}

/// A block and a number. With `n` instructions, 0 is its entry, `2i + 1` and `2i + 2` are before and
/// after instruction `i`, `2n + 1` is its end, and `2n + 2 + k` is the end of its edge `k`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Point(pub usize, pub usize);

/// A block, and a position among its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Instruction(pub usize, pub usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Station {
    At(ValueId, Point),
    /// Between two stations, where the value is in the fewest of some nested sets.
    Lowest(StationId, StationId, Vec<Cells>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Route {
    Span(StationId, StationId),
    /// With the edge's position among its block's.
    Edge(StationId, StationId, usize),
    /// With the frequency that it takes from each part.
    Series(Vec<RouteId>, u64),
    Parallel(Vec<RouteId>),
}

/// What a write comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Zone(usize),
    /// A rematerialisation.
    Form(usize),
}

/// A whole number that describes an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Takes(Instruction, usize),
    /// A form, an operand and a cell.
    Picks(Instruction, usize, usize, usize),
    Holds(StationId, Cells),
    Several(StationId, Cells),
    Extra(StationId, usize),
    Written(RouteId, usize),
    Rewritten(RouteId, usize),
    Entered(RouteId, Source, usize),
    Fresh(RouteId, Cells, StationId),
    /// The end of an edge.
    Split(Point),
    /// A block.
    Frame(usize),
    /// An atom and a block.
    Paid(usize, usize),
    /// An entry of `saves` and a block.
    Batches(usize, usize),
    Reaches(FileRef, usize),
    Spent(usize),
}

/// How the copies in some cells are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    First,
    Second,
    FirstTwo,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Taker {
    Heir(StationId, Measure),
    /// The use that is tied to this def.
    Def(usize),
}

/// Something that needs a value in some zones during a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// A copy at the route's end.
    Copy(Cells),
    /// The entrance into this zone, from one of them.
    Move(usize),
    /// On another value's route, the entrance by a form into a zone, for one of its operands.
    Remat(RouteId, usize, usize, usize),
}

/// Which registers of a pool can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Supply {
    All,
    Saved,
    Reached(FileRef),
}

/// The first seven add a site to a chain, and the others say something of two sites.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    Copy(StationId, Cells),
    Operand(Instruction, usize, Cells),
    Read(SiteId, StationId),
    /// Perhaps with a copy in the same register, by whose claim the write escapes.
    Back(SiteId, RouteId, Option<SiteId>),
    Bound(SiteId, StationId),
    Def(SiteId),
    /// Another operand, its offset and its cells.
    Related(SiteId, usize, i64, Cells),
    Same(SiteId, SiteId),
    Apart(SiteId, SiteId),
    /// With a form.
    Suit(SiteId, SiteId, usize),
    /// Each from a site to another, on a route.
    Moves(Vec<(SiteId, SiteId, RouteId)>),
}

/// The reason for a row. The functions in `rules` have the same names and arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    SomeForm(Instruction),
    OneForm(Instruction),
    SomeCell(Instruction, usize, usize),
    OneCell(Instruction, usize, usize),
    Relation(Instruction, usize, [usize; 2], Cells),
    Quota(Instruction, usize, usize),
    Use(StationId, usize, Cells),
    Clobber(StationId, Cells),
    Cover(StationId, Cells, Vec<Cells>),
    First(StationId, Cells),
    Second(StationId, Cells),
    Share(StationId, Cells, Measure, Vec<Taker>),
    Survival(RouteId, Cells, Measure),
    Source(RouteId, Need, Vec<Cells>),
    Entrance(RouteId, usize),
    Import(RouteId, usize),
    Rewrite(RouteId, usize),
    Claims(RouteId, Cells, Vec<StationId>),
    Split(RouteId, usize),
    Gap(usize),
    Whole(usize, RouteId, usize),
    Capacity(Point, PoolId, Supply, Vec<(StationId, Cells, Measure)>),
    Occupancy(FileRef, usize),
    SavedClobbers(Instruction, usize),
    Batch(usize, usize, Vec<usize>),
    BatchForCopy(usize, StationId, Cells),
    BatchForWrite(usize, RouteId, usize),
    OneFrame,
    FrameForAtom(usize, usize),
    FrameForBatches(usize, usize),
    Chain(Vec<Link>, Option<(PoolId, u32)>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// `Σ factor × fact ≤ limit`, with positions in `facts`.
    Assume { terms: Vec<(usize, i128)>, limit: i128 },
    /// The multipliers of the claim's negation, of rows, and of earlier steps.
    Refute { cost: i128, rows: Vec<(usize, i128)>, steps: Vec<(usize, i128)> },
}
