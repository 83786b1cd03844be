//! The dual simplex method, for LPs in which one iteration concerns few of very many rows.
//!
//! HiGHS takes time for every row whenever it starts or factorises. These LPs are solved again after
//! each small change, and most of their rows are never tight, so that time would be most of all.
//!
//! Every column has two ends, a slack too, so any basis is dual feasible after some flips. The duals
//! give a bound at all times.
//!
//! | module | holds |
//! | --- | --- |
//! | `matrix` | the rows |
//! | `iteration` | one exchange of columns |
//! | `pricing`, `ratio` | the choice of the one that leaves, and of the one that enters |
//! | `factors`, `lower`, `upper` | solves with the basis, and its update |
//! | `elimination` | its factorisation |

mod elimination;
mod factors;
mod iteration;
mod lower;
mod matrix;
mod pricing;
mod ratio;
mod sparse;
#[cfg(test)]
mod tests;
mod upper;

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use factors::Factors;
use iteration::{Outcome, Scratch};
use matrix::Matrix;
use oa_core::budget::{Budget, Stopped};
use pricing::Candidates;

use crate::model::{Domain, Term, Var};

/// So far a column may be outside its bounds.
const FEASIBLE: f64 = 1e-7;
/// A reduced weight with the wrong sign counts as zero up to this, and to its share of the heaviest.
const LEAST_REDUCED: f64 = 1e-6;
const PRECISION: f64 = 1e-15;
/// After so many iterations, an optimum is checked against values that are computed anew.
const TRUSTED_ITERATIONS: usize = 300;
/// More than so many for each column mean that rounding has led the method in a circle.
const MOST_ITERATIONS: usize = 50;
const VISITS_PER_WORK: usize = 1000;

/// A variable of the formula, or the slack of a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Column(u32);
entity_impl!(Column);

impl From<Var> for Column {
    fn from(var: Var) -> Self {
        Self(var.as_u32())
    }
}

/// A row with its slack. They are numbered in the order in which they are added.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Equation(u32);
entity_impl!(Equation);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot(u32);
entity_impl!(Slot);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Optimal,
    Infeasible,
    /// The objective has passed the cutoff.
    CutOff,
    /// Floating point has failed.
    Imprecise,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Basic,
    AtLeast,
    AtMost,
}

struct State {
    value: f64,
    reduced: f64,
    least: u32,
    most: u32,
    /// Of a basic column, the squared length of its row of the inverse, or a guess at that.
    edge: f32,
    /// See [`Candidates`].
    queued: f32,
    status: Status,
    is_slack: bool,
}

impl State {
    /// Positive above the bounds, and negative below. A slack's upper end follows from the others.
    #[inline]
    fn excess(&self) -> f64 {
        let (least, most) = (f64::from(self.least), f64::from(self.most));
        if self.value < least - FEASIBLE {
            self.value - least
        } else if self.value > most + FEASIBLE && !self.is_slack {
            self.value - most
        } else {
            0.0
        }
    }

    /// Takes the column out of the basis, or to its other end. Returns by how much it has risen.
    fn rest(&mut self, status: Status) -> f64 {
        let end = if status == Status::AtMost {
            self.most
        } else {
            self.least
        };
        self.status = status;
        f64::from(end) - std::mem::replace(&mut self.value, end.into())
    }

    /// The end at which it weighs least, where a reduced weight up to `tolerance` has no say.
    fn cheap_end(&self, tolerance: f64) -> Status {
        if self.reduced.abs() <= tolerance {
            self.status
        } else if self.reduced < 0.0 {
            Status::AtMost
        } else {
            Status::AtLeast
        }
    }
}

pub struct Simplex {
    matrix: Matrix,
    limits: PrimaryMap<Equation, f64>,
    weights: PrimaryMap<Var, f64>,
    tolerance: f64,
    /// What the point weighs. Iterations only raise it.
    objective: f64,
    states: PrimaryMap<Column, State>,
    factors: Factors,
    candidates: Candidates,
    scratch: Scratch,
    /// Since the values and reduced weights were last computed anew.
    stale_iterations: usize,
    visits: usize,
    /// The visits for which the budget has been charged.
    charged: usize,
}

impl Simplex {
    /// For variables from 0 to some most, each with a weight that is not negative.
    pub fn new(most: impl Iterator<Item = u32>, weights: PrimaryMap<Var, f64>) -> Self {
        let state = |(most, &weight): (u32, &f64)| State {
            value: 0.0,
            reduced: weight,
            least: 0,
            most,
            edge: 1.0,
            queued: 0.0,
            status: Status::AtLeast,
            is_slack: false,
        };
        let heaviest = weights.values().copied().fold(0.0, f64::max);
        Self {
            matrix: Matrix::new(weights.len()),
            limits: PrimaryMap::new(),
            objective: 0.0,
            tolerance: LEAST_REDUCED + PRECISION * heaviest,
            states: most.zip(weights.values()).map(state).collect(),
            factors: Factors::new(weights.len()),
            candidates: Candidates::default(),
            scratch: Scratch::default(),
            stale_iterations: 0,
            visits: 2 * weights.len(),
            charged: 0,
            weights,
        }
    }

    /// Adds `Σ terms ≤ limit`, where the sum is never below `least`.
    pub fn add_row(&mut self, terms: &[Term], least: i64, limit: i64) -> Equation {
        let row = self.matrix.add_row(terms);
        self.factors.add_row();
        self.limits.push(limit as f64);
        let slack = self.states.push(State {
            value: self.slack_of(row),
            reduced: 0.0,
            least: 0,
            most: (limit - least).clamp(0, u32::MAX.into()) as u32,
            edge: 1.0,
            queued: 0.0,
            status: Status::Basic,
            is_slack: true,
        });
        self.candidates.offer(slack, &mut self.states[slack]);
        self.visits += 2 + 2 * terms.len();
        row
    }

    fn slack_of(&self, row: Equation) -> f64 {
        let terms = self.matrix.row(row).iter();
        let products = terms.map(|&(column, factor)| f64::from(factor) * self.states[column].value);
        self.limits[row] - products.sum::<f64>()
    }

    pub fn set_domain(&mut self, var: Var, domain: Domain) {
        let state = &mut self.states[var.into()];
        (state.least, state.most) = (domain.least, domain.most);
        if state.status == Status::Basic {
            self.candidates.offer(var.into(), state);
            return;
        }
        let end = state.cheap_end(0.0);
        if self.flip(var.into(), end) {
            self.follow_flips();
        }
    }

    /// Starts from those of the basic variables and tight rows that are independent. No iteration
    /// has been made yet.
    pub fn start_from(&mut self, basic: &[Var], tight: &[Equation]) {
        let columns: Vec<Column> = basic.iter().map(|&var| var.into()).collect();
        for &column in &columns {
            self.states[column].status = Status::Basic;
        }
        for &row in tight {
            self.states[self.matrix.slack(row)].rest(Status::AtLeast);
        }
        self.factorise(tight, &columns);
        self.refresh();
    }

    pub fn is_basic(&self, var: Var) -> bool {
        self.states[var.into()].status == Status::Basic
    }

    pub fn is_tight(&self, row: Equation) -> bool {
        self.states[self.matrix.slack(row)].status != Status::Basic
    }

    pub fn objective(&self) -> f64 {
        self.objective
    }

    pub fn point(&self) -> PrimaryMap<Var, f64> {
        let variables = self.states.values().take(self.weights.len());
        variables.map(|state| state.value).collect()
    }

    /// It stops early once the objective is above the cutoff.
    pub fn solve(&mut self, cutoff: f64, budget: &Budget) -> Result<Ending, Stopped> {
        self.scratch.reserve(self.states.len());
        for _ in 0..MOST_ITERATIONS * (100 + self.states.len()) {
            self.charge(budget)?;
            if self.objective > cutoff {
                return Ok(Ending::CutOff);
            }
            if self.factors.is_worn() {
                self.refactorise();
            }
            let ending = match self.iterate() {
                Outcome::Progress => continue,
                Outcome::Optimal => Ending::Optimal,
                Outcome::Infeasible => Ending::Infeasible,
                Outcome::Unstable if self.stale_iterations == 0 => return Ok(Ending::Imprecise),
                Outcome::Unstable => {
                    self.refactorise();
                    self.refresh();
                    continue;
                }
            };
            if self.stale_iterations < TRUSTED_ITERATIONS {
                return Ok(ending);
            }
            self.refresh();
        }
        Ok(Ending::Imprecise)
    }

    fn charge(&mut self, budget: &Budget) -> Result<(), Stopped> {
        let work = (self.visits + self.factors.visits() - self.charged) / VISITS_PER_WORK;
        if work < 4 {
            return Ok(());
        }
        self.charged += work * VISITS_PER_WORK;
        budget.spend(work as u64)
    }

    /// The multipliers of the rows that leave the basic variables none of these weights.
    pub fn multipliers(&mut self, weights: &PrimaryMap<Var, f64>) -> Vec<(Equation, f64)> {
        let basic = weights.iter().map(|(var, &weight)| (var.into(), -weight));
        let basic = basic.filter(|&(column, _)| self.states[column].status == Status::Basic);
        let mut multipliers = Vec::new();
        self.factors
            .solve_transposed(&self.matrix, basic, &mut multipliers);
        multipliers
    }

    /// The multipliers that give a basic variable's row of the tableau.
    pub fn inverse_row(&mut self, var: Var) -> Vec<(Equation, f64)> {
        let mut multipliers = Vec::new();
        self.factors
            .solve_transposed(&self.matrix, [(var.into(), 1.0)], &mut multipliers);
        multipliers
    }

    /// After an infeasible LP, the multipliers that show it.
    pub fn ray(&self) -> impl Iterator<Item = (Equation, f64)> {
        self.scratch.ray()
    }

    fn refactorise(&mut self) {
        let (mut rows, mut columns) = self.factors.rows_and_columns();
        rows.retain(|&row| self.is_tight(row));
        columns.retain(|&column| !self.states[column].is_slack);
        rows.sort_unstable();
        columns.sort_unstable();
        if !self.factorise(&rows, &columns) {
            self.refresh();
        }
    }

    /// Returns whether all were independent.
    fn factorise(&mut self, rows: &[Equation], columns: &[Column]) -> bool {
        self.factors.factorise(&self.matrix, rows, columns);
        let mut is_whole = true;
        for &row in rows.iter().filter(|&&row| !self.factors.has_row(row)) {
            let state = &mut self.states[self.matrix.slack(row)];
            (state.status, state.edge, is_whole) = (Status::Basic, 1.0, false);
        }
        for &column in columns.iter().filter(|&&own| !self.factors.has_column(own)) {
            self.states[column].rest(Status::AtLeast);
            is_whole = false;
        }
        is_whole
    }

    /// Computes the reduced weights anew, puts each column at its cheap end, and then computes the
    /// values.
    fn refresh(&mut self) {
        let weights = std::mem::take(&mut self.weights);
        let multipliers = self.multipliers(&weights);
        self.weights = weights;
        for (column, state) in &mut self.states {
            let weight = self.weights.get(Var::new(column.index()));
            state.reduced = weight.copied().unwrap_or(0.0);
        }
        for (row, multiplier) in multipliers {
            self.states[self.matrix.slack(row)].reduced = multiplier;
            for &(column, factor) in self.matrix.row(row) {
                self.states[column].reduced += f64::from(factor) * multiplier;
            }
        }
        for state in self.states.values_mut() {
            if state.status == Status::Basic {
                (state.value, state.reduced) = (0.0, 0.0);
            } else {
                state.rest(state.cheap_end(self.tolerance));
            }
        }
        for row in self.limits.keys() {
            let rest = self.slack_of(row) - self.states[self.matrix.slack(row)].value;
            if rest != 0.0 {
                self.factors.add(row, rest);
            }
        }
        self.follow_flips();
        for (column, state) in &mut self.states {
            self.candidates.offer(column, state);
        }
        let products = self.weights.values().zip(self.states.values());
        self.objective = products.map(|(weight, own)| weight * own.value).sum();
        self.visits += 3 * self.states.len();
        self.stale_iterations = 0;
    }
}
