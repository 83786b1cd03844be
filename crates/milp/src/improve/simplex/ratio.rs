//! Chooses the column that enters the basis, by the ratio test with bound flips.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Column, FEASIBLE};

/// Smaller entries are not trusted as pivots.
pub const LEAST_PIVOT: f64 = 1e-7;
/// So far a reduced weight may be pushed past zero for the sake of a larger pivot.
const OVERSHOOT: f64 = 1e-7;

/// A column whose reduced weight falls to zero as the duals move.
#[derive(Clone, Copy)]
pub struct Breakpoint {
    pub column: Column,
    /// Neither is negative.
    pub reduced: f64,
    pub pivot: f64,
    /// How far it could flip.
    pub span: f64,
}

impl Breakpoint {
    fn ratio(&self) -> f64 {
        self.reduced / self.pivot
    }
}

#[derive(Default)]
pub struct RatioTest {
    pub breakpoints: Vec<Breakpoint>,
    /// The columns that the last choice passed.
    pub flips: Vec<Column>,
    order: BinaryHeap<Reverse<(u64, u32)>>,
}

impl RatioTest {
    /// Passes breakpoints for as long as flipping them leaves some of the excess. `None` if
    /// flipping all does, so that the LP has no solution.
    pub fn choose(&mut self, mut excess: f64) -> Option<Breakpoint> {
        self.flips.clear();
        self.order.clear();
        let numbered = (0..).zip(&self.breakpoints);
        self.order
            .extend(numbered.map(|(index, own)| Reverse((own.ratio().to_bits(), index))));
        let mut chosen = loop {
            let next = self.pop()?;
            excess -= next.pivot * next.span;
            if excess <= FEASIBLE {
                break next;
            }
            self.flips.push(next.column);
        };
        let mut limit = (chosen.reduced + OVERSHOOT) / chosen.pivot;
        while let Some(next) = self.pop().filter(|next| next.ratio() <= limit) {
            limit = limit.min((next.reduced + OVERSHOOT) / next.pivot);
            if next.pivot > chosen.pivot {
                chosen = next;
            }
        }
        Some(chosen)
    }

    fn pop(&mut self) -> Option<Breakpoint> {
        let Reverse((_, index)) = self.order.pop()?;
        Some(self.breakpoints[index as usize])
    }
}
