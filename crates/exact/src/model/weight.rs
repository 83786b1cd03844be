//! The units in which a model counts costs.
//!
//! A swap or a group move writes several values, and a transfer charges an equal share to each. So
//! that this stays in integers, everything is counted in **parts** of a unit of cost.

use std::ops::{Add, Sub};

use oa_core::cost::{Cost, Frequency};

/// In one unit. The usual numbers of lanes divide it.
pub const PARTS: u64 = 24;

/// What some code costs each time it runs, in parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Price(u64);

impl Price {
    pub const ZERO: Self = Self(0);
    /// Of what cannot be done at all.
    pub const INFINITE: Self = Self(u64::MAX);
    pub const LARGEST_FINITE: Self = Self(u64::MAX - 1);

    pub fn of(cost: u64) -> Self {
        Self(PARTS * cost)
    }

    /// One of so many equal shares, rounded down.
    pub fn shared_by(self, count: usize) -> Self {
        Self(self.0 / count as u64)
    }

    pub fn from_parts(parts: u64) -> Self {
        Self(parts)
    }

    pub fn parts(self) -> u64 {
        self.0
    }

    /// Saturates, as the sum does.
    pub fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }

    /// Rounded down.
    pub fn in_units_of(self, unit: Self) -> u64 {
        self.0 / unit.0
    }

    /// Everything far past the largest cost is equally unaffordable. Capping only makes a model
    /// lighter.
    pub fn at(self, freq: Frequency) -> Weight {
        let cap = 2 * Weight::of(Cost::MAX).0;
        Weight((u128::from(freq.0) * u128::from(self.0)).min(cap))
    }
}

impl Add for Price {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Price {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        assert!(other <= self, "a price is never negative");
        Self(self.0 - other.0)
    }
}

impl std::iter::Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        prices.fold(Self::ZERO, Add::add)
    }
}

/// A term of the objective: a price times a frequency, and so in parts of thousandths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight(u128);

impl Weight {
    pub const INFINITE: Self = Self(u128::MAX);
    /// A weight that is this much below a cost's still rounds up to it.
    pub const ROUNDING: Self = Self(PARTS as u128 - 1);

    pub fn of(cost: Cost) -> Self {
        Self(u128::from(PARTS) * u128::from(cost.thousandths()))
    }

    /// From the number that the solvers work with.
    pub fn from_raw(raw: u128) -> Self {
        Self(raw)
    }

    pub fn raw(self) -> u128 {
        self.0
    }

    /// The least cost that weighs at least this much. Costs are whole thousandths, so a bound on
    /// the weight may be rounded up.
    pub fn least_cost(self) -> Cost {
        Cost::from_thousandths(u64::try_from(self.0.div_ceil(PARTS.into())).unwrap_or(u64::MAX))
    }

    /// How many times a price can be paid out of this, in code that runs so often.
    pub fn affords(self, price: Price, freq: Frequency) -> u128 {
        let each = u128::from(freq.0) * u128::from(price.0);
        self.0.checked_div(each).unwrap_or(u128::MAX)
    }

    /// One part in so many, rounded down.
    pub fn part(self, parts: u128) -> Self {
        Self(self.0 / parts)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}
