//! Chooses the variable to branch on.

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::lp::LpSolution;
use crate::model::{Formula, Var};

/// Each conflict counts so much more than the one before.
const GROWTH: f64 = 1.02;
/// So much the latest conflict raises the appeal of its variables.
const CONFLICT_FACTOR: f64 = 10.0;
/// What a side gains at least, in units, so that a product with 0 still tells something.
const LEAST_GAIN: f64 = 0.01;

#[derive(Clone, Copy)]
pub enum Side {
    Down,
    Up,
}

pub struct Branch {
    pub var: Var,
    /// Its value and the whole weight in the LP.
    pub value: f64,
    pub weight: f64,
    /// The more promising first.
    pub sides: [Side; 2],
}

/// What branching has shown so far: how much each side raised the LP's weight, which is its
/// **pseudocost**, and which variables conflicts have needed.
#[derive(Default)]
pub struct Experience {
    gains: SecondaryMap<Var, [Mean; 2]>,
    activities: SecondaryMap<Var, f64>,
    conflicts: i32,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: u32,
}

impl Mean {
    fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / f64::from(self.count))
    }
}

impl Experience {
    pub fn note_gain(&mut self, var: Var, side: Side, gain: f64) {
        let mean = &mut self.gains[var][side as usize];
        mean.sum += gain.max(0.0);
        mean.count += 1;
    }

    pub fn note_conflict(&mut self, vars: impl Iterator<Item = Var>) {
        self.conflicts += 1;
        for var in vars {
            self.activities[var] += GROWTH.powi(self.conflicts);
        }
    }

    /// `None` if the LP's point is whole.
    pub fn choose(&self, formula: &Formula, lp: &LpSolution, weight: f64) -> Option<Branch> {
        let latest = GROWTH.powi(self.conflicts);
        let appeal = |var: Var| {
            let [down, up] = self.gains[var].map(|own| own.get().unwrap_or(0.0) + LEAST_GAIN);
            down * up * (1.0 + CONFLICT_FACTOR * self.activities[var] / latest)
        };
        let candidates = stakes(formula, lp).map(|(var, stake)| (var, appeal(var), stake));
        let (var, ..) = candidates.max_by(|a, b| a.1.total_cmp(&b.1).then(a.2.total_cmp(&b.2)))?;
        // A flag that is set decides more than one that is not.
        let sides = match self.gains[var].map(Mean::get) {
            [Some(down), Some(up)] if down <= up => [Side::Down, Side::Up],
            _ => [Side::Up, Side::Down],
        };
        Some(Branch {
            var,
            value: lp.point[var],
            weight,
            sides,
        })
    }
}

/// What each fractional variable's fraction is worth, by its weight and the multipliers of its
/// rows.
pub fn stakes(formula: &Formula, lp: &LpSolution) -> impl Iterator<Item = (Var, f64)> {
    let variables = formula.variables();
    let weights = variables.values().map(|own| (own.weight / lp.unit) as f64);
    let mut prices: PrimaryMap<Var, f64> = weights.collect();
    for (id, row) in formula.rows_by_id() {
        if lp.multipliers[id] != 0.0 {
            for var in row.vars() {
                prices[var] += lp.multipliers[id].abs();
            }
        }
    }
    let fractional = variables.keys().filter(|&var| lp.is_fractional(var));
    fractional.map(move |var| (var, lp.fraction(var) * (prices[var] + 1.0)))
}
