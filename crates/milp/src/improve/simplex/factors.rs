//! Solves with the basis, as `L U`.
//!
//! Only the rows that have been tight since the last factorisation have a **slot** in the factors.
//! Each other row has its slack in the basis, which follows from the rest by substitution.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};

use super::elimination::{Entries, triangulate};
use super::lower::Lower;
use super::matrix::Matrix;
use super::sparse::SparseVector;
use super::upper::Upper;
use super::{Column, Equation, Slot};

/// A factorisation takes about as long as so many visits for each of its entries.
const MOST_DRAG: f64 = 4.0;

#[derive(Default)]
pub struct Factors {
    lower: Lower,
    upper: Upper,
    rows: PrimaryMap<Slot, Equation>,
    slots: PrimaryMap<Equation, PackedOption<Slot>>,
    /// The right side of the next solve, in the rows with a slot and in the others.
    inner: SparseVector<Slot>,
    outer: SparseVector<Equation>,
    /// The column that is about to enter, with `lower` applied.
    spike: Vec<(Slot, f64)>,
    /// What the last factorisation took, and had left in `lower`.
    size: usize,
    own_steps: usize,
    /// How much the updates since then have slowed the solves down.
    drag: f64,
    updates: usize,
    counted_visits: usize,
    other_visits: usize,
}

impl Factors {
    pub fn new(variables: usize) -> Self {
        let mut factors = Self::default();
        for _ in 0..variables {
            factors.upper.add_column();
        }
        factors
    }

    pub fn add_row(&mut self) {
        self.upper.add_column();
        self.slots.push(None.into());
        self.outer.reserve(self.slots.len());
    }

    /// A measure of all the time spent in here.
    pub fn visits(&self) -> usize {
        self.lower.visits + self.upper.visits + self.other_visits
    }

    /// Among them are all tight rows, and all basic variables.
    pub fn rows_and_columns(&self) -> (Vec<Equation>, Vec<Column>) {
        let rows = self.rows.values().copied();
        (rows.collect(), self.upper.columns().collect())
    }

    pub fn has_row(&self, row: Equation) -> bool {
        self.slots[row].is_some()
    }

    pub fn has_column(&self, column: Column) -> bool {
        self.upper.slot_of(column).is_some()
    }

    /// Takes as many of the rows and variables as are independent.
    pub fn factorise(&mut self, matrix: &Matrix, rows: &[Equation], columns: &[Column]) {
        self.clear();
        for (index, &row) in rows.iter().enumerate() {
            self.slots[row] = Slot::new(index).into();
        }
        let mut entries = vec![Entries::new(); rows.len()];
        for (index, &column) in (0..).zip(columns) {
            for &(row, factor) in matrix.column(column) {
                if let Some(slot) = self.slots[row].expand() {
                    entries[slot.index()].push((index, f64::from(factor)));
                }
            }
        }
        for &row in rows {
            self.slots[row] = None.into();
        }
        let triangle = triangulate(entries, columns.len());
        self.size = triangle.steps.len();
        for &(row, column) in triangle.pivots.iter().rev() {
            let entries = &triangle.rows[row as usize];
            self.size += 1 + entries.len();
            self.add_slot(rows[row as usize]);
            let named = |&(column, number): &(u32, f64)| (columns[column as usize], number);
            self.upper
                .add_first(columns[column as usize], entries.iter().map(named));
        }
        for (source, target, factor) in triangle.steps {
            let [source, target] = [source, target].map(|row| self.slots[rows[row as usize]]);
            if let Some(target) = target.expand() {
                self.lower.push(source.unwrap(), target, factor);
            }
        }
        self.other_visits += 8 * self.size;
        (self.own_steps, self.drag, self.updates) = (self.lower.len(), 0.0, 0);
        self.counted_visits = self.lower.visits;
    }

    fn clear(&mut self) {
        for &row in self.rows.values() {
            self.slots[row] = None.into();
        }
        self.rows.clear();
        self.lower.clear();
        self.upper.clear();
    }

    fn add_slot(&mut self, row: Equation) {
        self.slots[row] = self.rows.push(row).into();
        self.lower.add_slot();
        self.inner.reserve(self.rows.len());
    }

    /// Whether factorising anew would pay.
    pub fn is_worn(&self) -> bool {
        self.drag > MOST_DRAG * (self.rows.len() + self.size + 50) as f64
            || self.updates > 1000 + self.size / 4
    }

    /// Adds to the right side of the next [`Self::solve`].
    #[inline]
    pub fn add(&mut self, row: Equation, number: f64) {
        match self.slots[row].expand() {
            Some(slot) => self.inner.add(slot, number),
            None => self.outer.add(row, number),
        };
    }

    /// The right side as a sum of the basic columns. It is noted for [`Self::update`] if it
    /// `is_entering`.
    pub fn solve(&mut self, matrix: &Matrix, is_entering: bool, result: &mut Vec<(Column, f64)>) {
        self.solve_inner(is_entering, result);
        for &(column, number) in result.iter() {
            let entries = matrix.column(column);
            self.other_visits += entries.len();
            for &(row, factor) in entries {
                if self.slots[row].is_none() {
                    self.outer.add(row, -f64::from(factor) * number);
                }
            }
        }
        result.extend(
            self.outer
                .iter()
                .map(|(row, number)| (matrix.slack(row), number)),
        );
        self.outer.clear();
    }

    /// The same for a right side in rows with a slot, and without the slacks of the others.
    pub fn solve_inner(&mut self, is_entering: bool, result: &mut Vec<(Column, f64)>) {
        result.clear();
        self.lower.apply(&mut self.inner);
        if is_entering {
            self.spike.clear();
            self.spike.extend(self.inner.iter());
        }
        self.upper.solve(&mut self.inner, result);
    }

    /// The multipliers with which the rows add up to some numbers in the basic columns, and to zero
    /// in the other basic ones.
    pub fn solve_transposed(
        &mut self,
        matrix: &Matrix,
        numbers: impl IntoIterator<Item = (Column, f64)>,
        result: &mut Vec<(Equation, f64)>,
    ) {
        for (column, number) in numbers {
            if let Some(row) = matrix.row_of_slack(column)
                && !self.has_row(row)
            {
                self.add_slot(row);
                let terms = matrix.row(row).iter();
                let entries = terms.map(|&(column, factor)| (column, f64::from(factor)));
                self.upper.add_first(column, entries.chain([(column, 1.0)]));
            }
            let slot = self.upper.slot_of(column).expect("the column is basic");
            self.inner.add(slot, number);
        }
        self.upper.solve_transposed(&mut self.inner);
        self.lower.apply_transposed(&mut self.inner);
        result.clear();
        let multipliers = self.inner.iter();
        result.extend(multipliers.map(|(slot, number)| (self.rows[slot], number)));
        self.inner.clear();
    }

    /// The column takes the place of the one that the last transposed solve was for.
    pub fn update(&mut self, entering: Column) {
        self.upper.replace(entering, &self.spike, &mut self.lower);
        let visits = self.lower.visits - self.counted_visits;
        self.counted_visits = self.lower.visits;
        let new_share = 1.0 - (1 + self.own_steps) as f64 / (1 + self.lower.len()) as f64;
        self.drag += visits as f64 * new_share;
        self.updates += 1;
    }
}
