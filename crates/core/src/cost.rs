//! Exact costs and frequencies, in thousandths.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// Frequency × cost, held exactly in thousandths. Sums saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cost(u64);

impl Cost {
    /// No cost at all.
    pub const ZERO: Self = Self(0);
    /// The largest cost that the format allows: 2^53 thousandths.
    pub const MAX: Self = Self(1 << 53);

    /// The cost of so many thousandths.
    pub const fn from_thousandths(thousandths: u64) -> Self {
        Self(thousandths)
    }

    /// The cost in thousandths.
    pub const fn thousandths(self) -> u64 {
        self.0
    }

    /// The share, from 0 to 1, of what this costs above `floor` that is also above `bound`.
    #[doc(hidden)]
    pub fn gap(self, bound: Self, floor: Self) -> f64 {
        let unproved = self.0.saturating_sub(bound.max(floor).0);
        unproved as f64 / self.0.saturating_sub(floor.0).max(1) as f64
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimal = format!("{}.{:03}", self.0 / 1000, self.0 % 1000);
        f.pad(decimal.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// The second cost less the first.
#[derive(Clone, Copy, Debug)]
pub struct CostChange(pub Cost, pub Cost);

impl fmt::Display for CostChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.1 < self.0 {
            "-"
        } else if f.sign_plus() {
            "+"
        } else {
            ""
        };
        write!(f, "{sign}{}", Cost(self.0.0.abs_diff(self.1.0)))
    }
}

/// How often a block or an edge runs, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frequency(pub u64);

impl Frequency {
    pub const ONCE: Self = Self(1000);

    /// The price of running something of this cost so often. Everything past [`Cost::MAX`] is
    /// equally unaffordable, so it is capped just above.
    pub fn times(self, cost: u64) -> Cost {
        Cost(self.0.saturating_mul(cost).min(Cost::MAX.0 + 1))
    }

    /// An even share: halves round up, and a positive frequency never to 0.
    pub fn shared_by(self, edges: usize) -> Self {
        let edges = edges as u64;
        Self(((2 * self.0 + edges) / (2 * edges)).max(self.0.min(1)))
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl fmt::Display for Frequency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Cost(self.0).fmt(f)
    }
}

/// What a move counts as in reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveKind {
    Copy,
    CrossBank,
    Spill,
    Reload,
}

/// An allocation's cost, by what it pays for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Breakdown {
    /// The forms chosen for the program's own instructions.
    pub forms: Cost,
    /// Moves and swaps within one register file.
    pub copies: Cost,
    /// Moves and swaps between two register files.
    pub cross_bank_moves: Cost,
    /// Moves into memory.
    pub spills: Cost,
    /// Moves out of memory.
    pub reloads: Cost,
    /// Pure instructions that are run again.
    pub rematerialisations: Cost,
    /// Save costs of the registers written.
    pub saves: Cost,
    /// Split costs of the edges that have code.
    pub edge_splits: Cost,
    /// Occupancy costs of the highest registers used.
    pub occupancy: Cost,
}

impl Breakdown {
    /// The whole cost.
    pub fn total(&self) -> Cost {
        self.parts().iter().map(|&(_, cost)| cost).sum()
    }

    #[doc(hidden)]
    pub fn of_move(&mut self, kind: MoveKind) -> &mut Cost {
        match kind {
            MoveKind::Copy => &mut self.copies,
            MoveKind::CrossBank => &mut self.cross_bank_moves,
            MoveKind::Spill => &mut self.spills,
            MoveKind::Reload => &mut self.reloads,
        }
    }

    /// Each part under its JSON key.
    #[doc(hidden)]
    pub fn parts(&self) -> [(&'static str, Cost); 9] {
        [
            ("forms", self.forms),
            ("copies", self.copies),
            ("cross_bank_moves", self.cross_bank_moves),
            ("spills", self.spills),
            ("reloads", self.reloads),
            ("rematerialisations", self.rematerialisations),
            ("saves", self.saves),
            ("edge_splits", self.edge_splits),
            ("occupancy", self.occupancy),
        ]
    }
}

/// One indented line for each part. Few instances price edges or occupancy, so those lines are
/// there only if they are not 0.
impl fmt::Display for Breakdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .parts()
            .iter()
            .map(|(_, cost)| cost.to_string().len())
            .max()
            .unwrap_or(0);
        let label = |key: &str| key.replace("cross_", "cross-").replace('_', " ");
        let shown = self.parts().into_iter().filter(|&(key, cost)| {
            !matches!(key, "edge_splits" | "occupancy") || cost > Cost::ZERO
        });
        f.write_str(
            &shown
                .map(|(key, cost)| format!("  {:20}{cost:>width$}", label(key)))
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

/// As a JSON number with exactly its digits, which `f64` could not keep.
impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_string())
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

impl Serialize for CostChange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_string())
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

impl Serialize for Breakdown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.parts())
    }
}

/// Only for what this crate wrote. Users' numbers are read by the format, which names their faults.
impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = f64::deserialize(deserializer)?;
        Ok(Self((1000.0 * number).round() as u64))
    }
}
