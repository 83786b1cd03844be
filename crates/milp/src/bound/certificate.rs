//! Turns floating-point duals into a bound, and a dual ray into infeasibility. Both are exact,
//! however wrong those are.
//!
//! For any multipliers `y ≥ 0`, an assignment with `Ax ≤ b` has
//!
//! ```text
//! w·x  ≥  w·x + y·(Ax − b)  =  r·x − y·b  =  least + Σ |r_j| × distance_j
//! ```
//!
//! where `r = w + yA` are the reduced weights. The right side is least with `x_j` at 0 if
//! `r_j ≥ 0`, and otherwise at its most. That is its *cheap end*, and `distance_j` is how far it is
//! from there. Each rule below is a lower bound on the last sum, or a consequence of its size.

use std::collections::BTreeSet;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use crate::model::{Domain, Domains, Formula, Part, Row, RowId, Var, Variable};

/// Duals are rounded to multiples of one over this, which every denominator up to 16 divides.
pub const DENOMINATOR: i128 = 720_720;
/// A remainder's weights are rounded down to multiples of this, so that branch and bound can be
/// trusted with them.
pub const GRAIN: u128 = 720_720 / 12;
/// Keeps a scaled dual, times the factor of a term, within `i128`.
const LARGEST_DUAL: f64 = 1e18;
/// A ray has no length of its own. With its largest entry scaled to this, rounding loses no more
/// than `f64` had.
const LONGEST_RAY: f64 = 1e12;

/// Narrows a variable's domain. It starts from what earlier decisions have left, or from the whole.
#[derive(Clone, Copy)]
pub struct Decision {
    pub var: Var,
    pub before: Domain,
    pub after: Domain,
}

/// The right side of the inequality, without the formula's fixed weight. The default is all zeros,
/// and proves only that no weight is negative.
#[derive(Default)]
pub struct Certificate {
    /// This and `reduced` count in `unit / DENOMINATOR`.
    least: i128,
    reduced: SecondaryMap<Var, i128>,
    unit: u128,
    /// Those that are not 0, times `DENOMINATOR`.
    multipliers: Vec<(RowId, i128)>,
}

impl Certificate {
    /// The multipliers count in `unit`, to which the weights are rounded down.
    pub fn new(formula: &Formula, unit: u128, multipliers: &PrimaryMap<RowId, f64>) -> Self {
        let mut weights = SecondaryMap::with_capacity(formula.variables().len());
        for (var, variable) in formula.variables() {
            weights[var] = (variable.weight / unit) as i128 * DENOMINATOR;
        }
        Self::exactly(formula, unit, weights, multipliers).unwrap_or_default()
    }

    /// With `w = 0` any assignment weighs 0, so a positive bound leaves none. That is Farkas's lemma.
    pub fn of_ray(formula: &Formula, ray: &PrimaryMap<RowId, f64>) -> Self {
        let longest = ray.values().copied().fold(0.0, f64::max);
        let scaled = ray.values().map(|entry| entry / longest * LONGEST_RAY);
        Self::exactly(formula, 1, SecondaryMap::new(), &scaled.collect()).unwrap_or_default()
    }

    /// `None` if a number overflows.
    fn exactly(
        formula: &Formula,
        unit: u128,
        weights: SecondaryMap<Var, i128>,
        multipliers: &PrimaryMap<RowId, f64>,
    ) -> Option<Self> {
        let (mut least, mut reduced, mut rounded) = (0i128, weights, Vec::new());
        for (id, row) in formula.rows_by_id() {
            // The inequality needs `y ≥ 0`. Anything else, NaN too, counts as 0.
            if multipliers[id] > 0.0 {
                let y = (multipliers[id].min(LARGEST_DUAL) * DENOMINATOR as f64).round() as i128;
                rounded.extend((y > 0).then_some((id, y)));
                least = least.checked_sub(y.checked_mul(row.limit.into())?)?;
                for &(var, factor) in row.terms {
                    reduced[var] = reduced[var].checked_add(y * i128::from(factor))?;
                }
            }
        }
        for (var, variable) in formula.variables() {
            let at_cheap_end = reduced[var].min(0).checked_mul(variable.most.into())?;
            least = least.checked_add(at_cheap_end)?;
        }
        Some(Self {
            least,
            reduced,
            unit,
            multipliers: rounded,
        })
    }

    pub fn multipliers(&self) -> &[(RowId, i128)] {
        &self.multipliers
    }

    pub fn reduced(&self, var: Var) -> i128 {
        self.reduced[var]
    }

    /// No distance is negative.
    pub fn bound(&self) -> u128 {
        self.raised_by(0)
    }

    /// The depths of some decisions that raise the bound to the ceiling, if all together do. Each
    /// adds the distance by which it pushes its variable further from its cheap end.
    pub fn conflict(&self, decisions: &[Decision], ceiling: u128) -> Option<BTreeSet<usize>> {
        let rise = |&Decision { var, before, after }: &Decision| {
            let push = if self.is_cheap_at_most(var) {
                before.most - after.most
            } else {
                after.least - before.least
            };
            self.reduced[var].unsigned_abs().checked_mul(push.into())
        };
        let rises: Vec<u128> = decisions.iter().map(rise).collect::<Option<_>>()?;
        let mut total = rises
            .iter()
            .try_fold(0u128, |sum, &own| sum.checked_add(own))?;
        if self.raised_by(total) < ceiling {
            return None;
        }
        // The latest are spared first, so that the search can jump far back.
        let mut needed = BTreeSet::new();
        for (depth, rise) in rises.into_iter().enumerate().rev() {
            if self.raised_by(total - rise) >= ceiling {
                total -= rise;
            } else {
                needed.insert(depth);
            }
        }
        Some(needed)
    }

    /// The bound, given that no assignment of a [remainder](Self::remainder) weighs less than this.
    pub fn bound_with(&self, remainder: u128) -> u128 {
        self.raised_by(remainder.saturating_mul(GRAIN))
    }

    /// What a remainder has to weigh for the bound to reach an aim.
    pub fn remainder_for(&self, aim: u128) -> u128 {
        let below = ((aim - 1) / self.unit.max(1)).saturating_mul(DENOMINATOR.unsigned_abs());
        below.saturating_add_signed(-self.least) / GRAIN + 1
    }

    /// The bound if `Σ |r_j| × distance_j ≥ rise`. Weights are whole units, so it rounds up to one.
    fn raised_by(&self, rise: u128) -> u128 {
        let scaled = self
            .least
            .saturating_add_unsigned(rise)
            .max(0)
            .unsigned_abs();
        let units = scaled.div_ceil(DENOMINATOR.unsigned_abs());
        units.saturating_mul(self.unit)
    }

    /// The problem of the least `Σ ⌊|r_j| / GRAIN⌋ × distance_j` at which some of the rows hold. Its
    /// variables are the distances.
    pub fn remainder(&self, formula: &Formula, is_kept: &PrimaryMap<RowId, bool>) -> Part {
        let mut rest = Part::default();
        let mut renamed = SecondaryMap::<Var, Option<Var>>::new();
        for (id, row) in formula.rows_by_id() {
            if !is_kept[id] {
                continue;
            }
            let (mut terms, mut limit) = (Vec::with_capacity(row.terms.len()), row.limit);
            for &(var, factor) in row.terms {
                let variable = formula.variables()[var];
                let distance = *renamed[var].get_or_insert_with(|| {
                    let weight = self.reduced[var].unsigned_abs() / GRAIN;
                    rest.push_variable(var, Variable { weight, ..variable })
                });
                if self.is_cheap_at_most(var) {
                    // `factor × x = factor × most − factor × distance`
                    limit -= i64::from(factor) * i64::from(variable.most);
                    terms.push((distance, -factor));
                } else {
                    terms.push((distance, factor));
                }
            }
            rest.push_row(
                id,
                Row {
                    terms: &terms,
                    limit,
                    ..row
                },
            );
        }
        rest
    }

    /// Reduced-cost fixing: where the variables are in any assignment that weighs less than a
    /// ceiling. There `least + |r_j| × distance_j ≤ w·x ≤ ceiling − 1`.
    pub fn domains_below(&self, formula: &Formula, ceiling: u128) -> Domains {
        let units = (ceiling - 1) / self.unit.max(1);
        let heaviest = units.saturating_mul(DENOMINATOR.unsigned_abs());
        let slack = heaviest.saturating_add_signed(self.least.saturating_neg());
        let mut domains = formula.domains();
        for (var, domain) in &mut domains {
            *domain = domain.within_slack(self.reduced[var], slack);
        }
        domains
    }

    /// How far a value is from the variable's cheap end. This is its own inverse.
    pub fn distance(&self, formula: &Formula, var: Var, value: u32) -> u32 {
        if self.is_cheap_at_most(var) {
            formula.variables()[var].most - value
        } else {
            value
        }
    }

    fn is_cheap_at_most(&self, var: Var) -> bool {
        self.reduced[var] < 0
    }
}
