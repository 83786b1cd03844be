//! Turns floating-point duals into a bound that is exact, however wrong the duals are.

use cranelift_entity::SecondaryMap;

use super::{Formula, Var};

/// Duals are rounded to multiples of one over this, which every denominator up to 16 divides.
const DENOMINATOR: i128 = 720_720;
/// Keeps every product below within `i128`.
const LARGEST_DUAL: f64 = 1e18;

/// For any `y ≥ 0` and any assignment, `w·x ≥ w·x + y·(Ax − b)`, and the right side is least with each
/// variable at one of its ends. Weights and the result are in multiples of `unit`, less the fixed weight.
pub fn dual_bound(formula: &Formula, unit: u128, multipliers: impl Iterator<Item = f64>) -> u128 {
    let mut reduced: SecondaryMap<Var, i128> = formula
        .variables()
        .iter()
        .map(|(var, variable)| (var, (variable.weight / unit) as i128 * DENOMINATOR))
        .collect();
    let exact = || {
        let mut bound = 0i128;
        for (row, multiplier) in formula.rows().zip(multipliers) {
            let multiplier = (multiplier.clamp(0.0, LARGEST_DUAL) * DENOMINATOR as f64).round() as i128;
            bound = bound.checked_sub(multiplier.checked_mul(row.limit.into())?)?;
            for &(var, factor) in row.terms {
                reduced[var] = reduced[var].checked_add(multiplier * i128::from(factor))?;
            }
        }
        formula.variables().iter().try_fold(bound, |bound, (var, variable)| {
            bound.checked_add(reduced[var].min(0).checked_mul(variable.most.into())?)
        })
    };
    exact().map_or(0, |bound| bound.max(0).unsigned_abs().div_ceil(DENOMINATOR.unsigned_abs()))
}
