//! **Rounding.** The code of a gap costs a whole number of units, though a lane of a group move is
//! charged only its share. So the fractions of a gap's charges are added up, and rounded up:
//!
//! ```text
//! Σ count × fraction ≤ unit × whole
//! ```
//!
//! A lone copy then pays for a whole move. This needs each write to stay in its own gap. A charge
//! that comes after the row loses its fraction, and `⌈a⌉ + ⌊b⌋ ≤ ⌈a + b⌉`.

use num_integer::Integer;
use oa_analysis::Task;
use oa_milp::Sum;

use crate::model::{Condition, Frame, Gap, Model, Price};

/// A larger unit would make an unwieldy row. The fractions are then dropped.
const LARGEST_FACTOR: u64 = 1 << 10;

pub struct Rounding {
    unit: Price,
    /// Of the gap that is being encoded.
    fractions: Vec<(Sum, u64)>,
}

/// What every charge of a gap is a multiple of, in the complete model.
pub fn price_unit(task: &Task) -> Price {
    let is_rounded = task.has_group_moves();
    let moves = task.target.moves.values().map(|mv| {
        let shares = if is_rounded { 1 } else { mv.form.def_count };
        Price::of(mv.form.cost).shared_by(shares)
    });
    let pure = task.target.ops.values().filter(|op| op.pure);
    let remats = pure
        .flat_map(|op| &op.forms)
        .map(|form| Price::of(form.cost));
    let divisor = moves
        .chain(remats)
        .fold(0, |divisor, price| price.parts().gcd(&divisor));
    Price::from_parts(divisor.max(1))
}

impl Rounding {
    pub fn of(frame: Frame) -> Option<Self> {
        let keeps_writes = !frame.layout.is_sparse && frame.merged.is_none();
        if !frame.task.has_group_moves() || !Condition::RoundedGapKeepsWrites.is_met(keeps_writes) {
            return None;
        }
        Some(Self {
            unit: price_unit(frame.task),
            fractions: Vec::new(),
        })
    }

    /// Returns the rest of the price.
    pub fn keep_fraction(&mut self, count: &Sum, price: Price) -> Price {
        let fraction = price.parts() % self.unit.parts();
        if fraction > 0 {
            self.fractions.push((count.clone(), fraction));
        }
        price - Price::from_parts(fraction)
    }
}

impl Model<'_> {
    pub(super) fn round_up(&mut self, gap: Gap) {
        let Some(Rounding { unit, fractions }) = &mut self.rounding else {
            return;
        };
        let (unit, fractions) = (*unit, std::mem::take(fractions));
        let divisor = fractions
            .iter()
            .fold(unit.parts(), |own, (_, part)| own.gcd(part));
        let factor = unit.parts() / divisor;
        if fractions.is_empty() || factor > LARGEST_FACTOR {
            return;
        }
        let terms = fractions.into_iter();
        let total = Sum::of(terms.map(|(count, part)| count * (part / divisor) as i32));
        self.formula.topic(("rounding", gap));
        let most = (self.formula.most_of(&total) as u64).div_ceil(factor);
        let whole = self.formula.count(most as u32);
        self.formula
            .at_most(total, Sum::from(whole) * factor as i32);
        self.charge_gap(gap, whole, unit);
    }
}
