//! Gomory cuts, derived in integers. A cut holds for every assignment, whatever multipliers it was
//! made from.
//!
//! Each variable, and each row's sum, is at a whole **distance** `d ≥ 0` from either of its ends.
//! Rows times whole multipliers add up to an equation in those distances, which also holds modulo
//! any `m`:
//!
//! ```text
//! Σ r_j × d_j ≡ b  (mod m)        0 ≤ r_j < m,  0 < b < m
//! ```
//!
//! The function `f(r) = min(r × (m − b), (m − r) × b)` is subadditive modulo `m`, so
//!
//! ```text
//! Σ f(r_j) × d_j ≥ f(b)
//! ```

use std::collections::BTreeMap;

use cranelift_entity::PrimaryMap;
use num_integer::Integer;

use crate::improve::lp::total;
use crate::model::{Formula, RowId, Term, Var};

/// Larger factors make an LP slow and imprecise.
const LARGEST_FACTOR: i128 = 30;

/// `Σ terms ≤ limit`.
pub struct Cut {
    /// Sorted.
    pub terms: Vec<Term>,
    pub limit: i64,
    pub origin: Origin,
}

/// The equation that a cut comes from, and what its terms were divided by.
#[derive(Clone, Default)]
pub struct Origin {
    distances: Vec<Distance>,
    modulus: i128,
    divisor: i128,
}

/// Why a cut holds. A whole sum is at most a limit or else above it, and on each side some rows
/// refute the cut's negation.
pub struct Split {
    pub terms: Vec<(Var, i128)>,
    pub limit: i128,
    /// The multiplier of the cut's negation.
    pub divisor: i128,
    /// The multiplier of each side, and those of its rows.
    pub sides: [(i128, Vec<(RowId, i128)>); 2],
}

/// A whole number as `Σ factor × variable + constant`.
#[derive(Default)]
struct Linear {
    factors: BTreeMap<Var, i128>,
    constant: i128,
}

impl Linear {
    fn add(&mut self, terms: &[Term], constant: i64, times: i128) {
        for &(var, factor) in terms {
            *self.factors.entry(var).or_default() += times * i128::from(factor);
        }
        self.constant += times * i128::from(constant);
    }
}

#[derive(Clone, Copy)]
enum Summed {
    Row(RowId),
    Variable([Term; 1]),
}

impl Summed {
    fn terms<'a>(&'a self, formula: &'a Formula) -> &'a [Term] {
        match self {
            Self::Row(id) => formula.row(*id).terms,
            Self::Variable(terms) => terms,
        }
    }
}

/// `sign × (Σ terms − end)`, which is never negative.
#[derive(Clone, Copy)]
struct Distance {
    summed: Summed,
    end: i64,
    sign: i128,
    /// Its factor in the equation.
    factor: i128,
}

impl Distance {
    /// From the end that is nearer to the sum's value, for `factor × Σ terms` in the equation.
    fn nearest(summed: Summed, [least, most]: [i64; 2], value: f64, factor: i128) -> Self {
        let (end, sign) = if most as f64 - value <= value - least as f64 {
            (most, -1)
        } else {
            (least, 1)
        };
        Self {
            summed,
            end,
            sign,
            factor: factor * sign,
        }
    }

    fn add_to(&self, sum: &mut Linear, formula: &Formula, times: i128) {
        sum.add(self.summed.terms(formula), -self.end, times * self.sign);
    }
}

/// The right side of `Σ factor × distance = …`, since each sum is `end + sign × distance`.
fn right_side(distances: &[Distance]) -> i128 {
    let at_ends = distances
        .iter()
        .map(|own| own.factor * own.sign * i128::from(own.end));
    -at_ends.sum::<i128>()
}

/// The point only chooses the ends. `None` if the multipliers give no cut, or an unwieldy one.
pub fn cut(
    formula: &Formula,
    multipliers: &[(RowId, i32)],
    modulus: u8,
    point: &PrimaryMap<Var, f64>,
) -> Option<Cut> {
    // `Σ multiplier × (row's terms) − Σ multiplier × (row's sum) = 0`
    let modulus = i128::from(modulus);
    let (mut combined, mut distances) = (Linear::default(), Vec::new());
    for &(id, multiplier) in multipliers {
        let (row, multiplier) = (formula.row(id), i128::from(multiplier));
        combined.add(row.terms, 0, multiplier);
        let ends = [formula.least(row.terms), row.limit];
        let value = total(row.terms, point);
        distances.push(Distance::nearest(Summed::Row(id), ends, value, -multiplier));
    }
    for (&var, &factor) in &combined.factors {
        let ends = [0, formula.variables()[var].most.into()];
        let summed = Summed::Variable([(var, 1)]);
        distances.push(Distance::nearest(summed, ends, point[var], factor));
    }

    let rest = right_side(&distances).rem_euclid(modulus);
    let worth = |factor: i128| {
        let residue = factor.rem_euclid(modulus);
        (residue * (modulus - rest)).min((modulus - residue) * rest)
    };
    if rest == 0 {
        return None;
    }
    // `f(b) − Σ f(r_j) × d_j ≤ 0`
    let mut excess = Linear {
        constant: worth(rest),
        ..Linear::default()
    };
    for own in &distances {
        own.add_to(&mut excess, formula, -worth(own.factor));
    }
    let origin = Origin {
        distances,
        modulus,
        divisor: excess.factors.values().fold(0, |all, own| own.gcd(&all)),
    };
    in_lowest_terms(&excess, origin)
}

/// `excess ≤ 0`, divided by the common divisor of its factors. The limit is rounded down, since the
/// terms are whole.
fn in_lowest_terms(excess: &Linear, origin: Origin) -> Option<Cut> {
    let (divisor, mut terms) = (origin.divisor, Vec::new());
    for (&var, &factor) in excess.factors.iter().filter(|(_, factor)| **factor != 0) {
        if (factor / divisor).abs() > LARGEST_FACTOR {
            return None;
        }
        terms.push((var, (factor / divisor) as i32));
    }
    let limit = (-excess.constant)
        .checked_div_euclid(divisor)?
        .try_into()
        .ok()?;
    Some(Cut {
        terms,
        limit,
        origin,
    })
}

impl Origin {
    /// The split is `z ≤ q`, where `q` is the right side over `m`, rounded down, and `z` is the left
    /// side over `m`, with a factor rounded down if its residue is at most `b` and otherwise up. Then
    ///
    /// ```text
    /// Σ f(r) × d − f(b)  =  m × (m − b) × (q − z)  +  m × Σ (m − r) × d, over r > b
    ///                    =  m × b × (z − q − 1)    +  m × Σ r × d, over r ≤ b
    /// ```
    pub fn split(&self, formula: &Formula) -> Split {
        let modulus = self.modulus;
        let (quotient, rest) = right_side(&self.distances).div_mod_floor(&modulus);
        let (mut whole, mut sides) = (Linear::default(), [Vec::new(), Vec::new()]);
        for own in &self.distances {
            let (floor, residue) = own.factor.div_mod_floor(&modulus);
            let is_low = residue <= rest;
            own.add_to(&mut whole, formula, floor + i128::from(!is_low));
            // All other distances follow from the variables' ranges.
            if let (Summed::Row(id), -1) = (own.summed, own.sign) {
                let share = if is_low { residue } else { modulus - residue };
                sides[usize::from(is_low)].push((id, modulus * share));
            }
        }
        let [at_most, above] = sides;
        Split {
            terms: whole.factors.into_iter().filter(|own| own.1 != 0).collect(),
            limit: quotient - whole.constant,
            divisor: self.divisor,
            sides: [
                (modulus * (modulus - rest), at_most),
                (modulus * rest, above),
            ],
        }
    }
}
