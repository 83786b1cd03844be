//! One iteration: a column that is outside its bounds leaves the basis, and another takes its place.

use super::ratio::{Breakpoint, LEAST_PIVOT, RatioTest};
use super::sparse::SparseVector;
use super::{Column, Equation, Simplex, Status};

/// The pivot is computed twice. The two may differ by this share.
const AGREEMENT: f64 = 1e-6;
/// A column is chosen anew if its edge is so many times longer than was guessed.
const WRONG_EDGE: f64 = 1.3;
const SHORTEST_EDGE: f64 = 1e-4;
/// An update that gives less has mostly been wrong. A slack's edge is at least 1.
const SHORTEST_GUESS: f64 = 0.1;
const LONGEST_EDGE: f64 = 1e12;
/// What an iteration takes besides its entries.
const VISITS_PER_ITERATION: usize = 100;

pub enum Outcome {
    Progress,
    Optimal,
    Infeasible,
    Unstable,
}

#[derive(Default)]
pub struct Scratch {
    /// The leaving column's row of the inverse and of the tableau, and the sign of its excess.
    inverse_row: Vec<(Equation, f64)>,
    tableau_row: SparseVector<Column>,
    sign: f64,
    /// The entering column in the tableau.
    tableau_column: Vec<(Column, f64)>,
    /// The product of each row of the inverse with the leaving column's.
    products: SparseVector<Column>,
    solved: Vec<(Column, f64)>,
    ratio_test: RatioTest,
}

impl Scratch {
    pub fn reserve(&mut self, columns: usize) {
        self.tableau_row.reserve(columns);
        self.products.reserve(columns);
    }

    pub fn ray(&self) -> impl Iterator<Item = (Equation, f64)> {
        let multipliers = self.inverse_row.iter();
        multipliers.map(|&(row, multiplier)| (row, -self.sign * multiplier))
    }
}

impl Simplex {
    pub(super) fn iterate(&mut self) -> Outcome {
        self.visits += VISITS_PER_ITERATION;
        let Some(leaving) = self.candidates.pop(&mut self.states) else {
            return Outcome::Optimal;
        };
        let inverse_row = &mut self.scratch.inverse_row;
        self.factors
            .solve_transposed(&self.matrix, [(leaving, 1.0)], inverse_row);
        let squares = inverse_row.iter().map(|&(_, number)| number * number);
        let edge = squares.sum::<f64>().clamp(SHORTEST_EDGE, LONGEST_EDGE);
        let state = &mut self.states[leaving];
        let guess = std::mem::replace(&mut state.edge, edge as f32);
        let excess = state.excess();
        // It stays a candidate unless the exchange takes place.
        self.candidates.offer(leaving, state);
        if edge > WRONG_EDGE * f64::from(guess) {
            return Outcome::Progress;
        }
        self.scratch.sign = excess.signum();
        self.find_breakpoints();
        let Some(entering) = self.scratch.ratio_test.choose(excess.abs()) else {
            return Outcome::Infeasible;
        };
        let pivot = self.scratch.tableau_row.get(entering.column);
        self.matrix.spread(entering.column, 1.0, |row, number| {
            self.factors.add(row, number)
        });
        let column = &mut self.scratch.tableau_column;
        self.factors.solve(&self.matrix, true, column);
        let agrees = |&(own, entry): &(Column, f64)| {
            own == leaving && (entry - pivot).abs() <= AGREEMENT * pivot.abs()
        };
        if !column.iter().any(agrees) {
            return Outcome::Unstable;
        }
        self.update_edges(pivot, edge);
        self.move_values(entering.column, leaving, pivot);
        self.move_duals(entering, leaving);
        self.states[entering.column].edge = (edge / (pivot * pivot)).max(SHORTEST_EDGE) as f32;
        self.candidates
            .offer(entering.column, &mut self.states[entering.column]);
        self.factors.update(entering.column);
        self.stale_iterations += 1;
        Outcome::Progress
    }

    fn find_breakpoints(&mut self) {
        let Scratch {
            inverse_row,
            tableau_row,
            sign,
            ratio_test,
            ..
        } = &mut self.scratch;
        tableau_row.clear();
        for &(row, multiplier) in inverse_row.iter() {
            tableau_row.add(self.matrix.slack(row), multiplier);
            let terms = self.matrix.row(row);
            self.visits += 2 + terms.len();
            for &(column, factor) in terms {
                tableau_row.add(column, f64::from(factor) * multiplier);
            }
        }
        ratio_test.breakpoints.clear();
        for (column, entry) in tableau_row.iter() {
            let state = &self.states[column];
            let direction = match state.status {
                Status::Basic => continue,
                Status::AtLeast => 1.0,
                Status::AtMost => -1.0,
            };
            let pivot = entry * *sign * direction;
            if pivot < LEAST_PIVOT || state.least == state.most {
                continue;
            }
            ratio_test.breakpoints.push(Breakpoint {
                column,
                reduced: if state.reduced * direction > 0.0 {
                    state.reduced.abs()
                } else {
                    0.0
                },
                pivot,
                span: if state.is_slack {
                    f64::INFINITY
                } else {
                    f64::from(state.most - state.least)
                },
            });
        }
    }

    fn move_duals(&mut self, entering: Breakpoint, leaving: Column) {
        let step = self.scratch.sign * entering.reduced / entering.pivot;
        for (column, entry) in self.scratch.tableau_row.iter() {
            self.states[column].reduced -= step * entry;
        }
        self.states[entering.column].reduced = 0.0;
        self.states[leaving].reduced = -step;
    }

    /// Forrest and Goldfarb's update.
    fn update_edges(&mut self, pivot: f64, edge: f64) {
        let Scratch {
            inverse_row,
            tableau_column,
            products,
            solved,
            ..
        } = &mut self.scratch;
        if tableau_column.len() == 1 {
            return;
        }
        for &(row, multiplier) in inverse_row.iter() {
            self.factors.add(row, multiplier);
        }
        self.factors.solve_inner(false, solved);
        products.clear();
        for &(column, product) in solved.iter() {
            products.add(column, product);
        }
        for &(column, entry) in tableau_column.iter() {
            let mut product = products.get(column);
            if let Some(row) = self.matrix.row_of_slack(column)
                && !self.factors.has_row(row)
            {
                let terms = self.matrix.row(row);
                self.visits += terms.len();
                for &(other, factor) in terms {
                    product -= f64::from(factor) * products.get(other);
                }
            }
            let (state, share) = (&mut self.states[column], entry / pivot);
            let updated = f64::from(state.edge) + share * (share * edge - 2.0 * product);
            let least = if state.is_slack { 1.0 } else { SHORTEST_GUESS };
            state.edge = updated.clamp(least, LONGEST_EDGE) as f32;
        }
    }

    fn move_values(&mut self, entering: Column, leaving: Column, pivot: f64) {
        let mut has_flipped = false;
        while let Some(column) = self.scratch.ratio_test.flips.pop() {
            let other_end = match self.states[column].status {
                Status::AtLeast => Status::AtMost,
                _ => Status::AtLeast,
            };
            has_flipped |= self.flip(column, other_end);
        }
        if has_flipped {
            self.follow_flips();
        }
        let end = if self.scratch.sign > 0.0 {
            Status::AtMost
        } else {
            Status::AtLeast
        };
        let step = -self.states[leaving].rest(end) / pivot;
        self.visits += 2 * self.scratch.tableau_column.len();
        for &(column, entry) in &self.scratch.tableau_column {
            if column != leaving {
                let state = &mut self.states[column];
                state.value -= step * entry;
                self.candidates.offer(column, state);
            }
        }
        self.objective += step * self.states[entering].reduced;
        self.states[entering].value += step;
        self.states[entering].status = Status::Basic;
    }

    /// Puts a column that is not basic at one of its ends. Returns whether it has moved, which the
    /// basic ones then have to follow.
    pub(super) fn flip(&mut self, column: Column, end: Status) -> bool {
        let rise = self.states[column].rest(end);
        if rise == 0.0 {
            return false;
        }
        self.objective += rise * self.states[column].reduced;
        self.matrix
            .spread(column, -rise, |row, number| self.factors.add(row, number));
        true
    }

    pub(super) fn follow_flips(&mut self) {
        let rises = &mut self.scratch.solved;
        self.factors.solve(&self.matrix, false, rises);
        for &(column, rise) in rises.iter() {
            let state = &mut self.states[column];
            state.value += rise;
            self.candidates.offer(column, state);
        }
    }
}
