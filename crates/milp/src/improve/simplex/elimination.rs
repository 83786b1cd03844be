//! Gaussian elimination of a sparse matrix of any shape and rank.
//!
//! A basis is mostly triangular, so most pivots are alone in their row or column, and take no
//! step. Each other pivot is in the shortest column, and there in the shortest row that is stable.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use oa_core::budget::checkpoint;
use smallvec::SmallVec;

use super::sparse::NOISE;

/// A pivot is at least this share of the largest entry of its column.
const STABLE_SHARE: f64 = 0.1;
const LEAST_PIVOT: f64 = 1e-8;

/// A row's entries, by column.
pub type Entries = SmallVec<[(u32, f64); 3]>;

pub struct Triangle {
    /// The row and the column of each. A row has no entry in the column of an earlier pivot.
    pub pivots: Vec<(u32, u32)>,
    pub rows: Vec<Entries>,
    /// Source, target and factor: the source row times the factor was added to the target.
    pub steps: Vec<(u32, u32, f64)>,
}

/// Rows and columns that get no pivot depend on the others.
pub fn triangulate(rows: Vec<Entries>, column_count: usize) -> Triangle {
    let mut elimination = Elimination::new(rows, column_count);
    elimination.peel();
    let counts = (0..).zip(&elimination.column_counts);
    let open = counts.filter(|&(column, _)| elimination.is_column_open[column as usize]);
    let open = open.map(|(column, &count)| Reverse((count, column)));
    elimination.by_count = open.collect();
    while let Some(Reverse((count, column))) = elimination.by_count.pop() {
        let now = elimination.column_counts[column as usize];
        if !elimination.is_column_open[column as usize] {
            continue;
        }
        if now > count {
            elimination.by_count.push(Reverse((now, column)));
        } else {
            elimination.eliminate(column);
            elimination.peel();
        }
    }
    elimination.first.extend(elimination.last.iter().rev());
    Triangle {
        pivots: elimination.first,
        rows: elimination.rows,
        steps: elimination.steps,
    }
}

/// A row or column is **open** until it has a pivot. Counts are of the entries in open ones.
struct Elimination {
    rows: Vec<Entries>,
    columns: Vec<SmallVec<[u32; 4]>>,
    row_counts: Vec<u32>,
    column_counts: Vec<u32>,
    is_row_open: Vec<bool>,
    is_column_open: Vec<bool>,
    /// Those that had just one entry at some time.
    short_rows: Vec<u32>,
    short_columns: Vec<u32>,
    by_count: BinaryHeap<Reverse<(u32, u32)>>,
    /// Pivots that were alone in their row come last, the earliest at the very end.
    first: Vec<(u32, u32)>,
    last: Vec<(u32, u32)>,
    steps: Vec<(u32, u32, f64)>,
    /// The pivot's row, with a zero in each other column.
    spread: Vec<f64>,
}

impl Elimination {
    fn new(rows: Vec<Entries>, column_count: usize) -> Self {
        let mut columns = vec![SmallVec::new(); column_count];
        for (row, entries) in (0..).zip(&rows) {
            for &(column, _) in entries {
                columns[column as usize].push(row);
            }
        }
        let row_counts: Vec<u32> = rows.iter().map(|own| own.len() as u32).collect();
        let column_counts: Vec<u32> = columns.iter().map(|own| own.len() as u32).collect();
        let short = |counts: &[u32]| {
            let lines = 0..counts.len() as u32;
            lines.filter(|&line| counts[line as usize] == 1).collect()
        };
        Self {
            is_row_open: vec![true; rows.len()],
            is_column_open: vec![true; column_count],
            short_rows: short(&row_counts),
            short_columns: short(&column_counts),
            rows,
            columns,
            row_counts,
            column_counts,
            by_count: BinaryHeap::new(),
            first: Vec::new(),
            last: Vec::new(),
            steps: Vec::new(),
            spread: vec![0.0; column_count],
        }
    }

    /// Takes the pivots that are alone in their column or row.
    fn peel(&mut self) {
        loop {
            if let Some(column) = self.short_columns.pop() {
                if self.is_column_open[column as usize] && self.column_counts[column as usize] <= 1
                {
                    self.eliminate(column);
                }
            } else if let Some(row) = self.short_rows.pop() {
                self.peel_row(row);
            } else {
                return;
            }
        }
    }

    fn peel_row(&mut self, row: u32) {
        if !self.is_row_open[row as usize] || self.row_counts[row as usize] != 1 {
            return;
        }
        let mut entries = self.rows[row as usize].iter();
        let open = entries.find(|&&(column, _)| self.is_column_open[column as usize]);
        let &(column, number) = open.expect("it is counted");
        if number.abs() >= LEAST_PIVOT {
            self.is_row_open[row as usize] = false;
            self.close_column(column);
            self.last.push((row, column));
        }
    }

    fn close_column(&mut self, column: u32) {
        self.is_column_open[column as usize] = false;
        for &row in &self.columns[column as usize] {
            self.row_counts[row as usize] -= 1;
            if self.row_counts[row as usize] == 1 {
                self.short_rows.push(row);
            }
        }
    }

    fn eliminate(&mut self, column: u32) {
        let rows = self.columns[column as usize].iter().copied();
        let open = rows.filter(|&row| self.is_row_open[row as usize]);
        let entries: SmallVec<[_; 8]> = open.map(|row| (row, self.entry(row, column))).collect();
        self.close_column(column);
        let largest = entries.iter().map(|own| own.1.abs()).fold(0.0, f64::max);
        let least = LEAST_PIVOT.max(STABLE_SHARE * largest);
        let stable = entries.iter().filter(|own| own.1.abs() >= least);
        let Some(&(row, pivot)) = stable.min_by_key(|own| self.rows[own.0 as usize].len()) else {
            return;
        };
        self.is_row_open[row as usize] = false;
        self.first.push((row, column));
        let source = std::mem::take(&mut self.rows[row as usize]);
        for (target, number) in entries {
            if target != row {
                self.steps.push((row, target, -number / pivot));
                self.add_row(&source, target, -number / pivot);
            }
        }
        for &(other, _) in &source {
            self.uncount_in_column(other);
        }
        self.rows[row as usize] = source;
    }

    fn entry(&self, row: u32, column: u32) -> f64 {
        let mut entries = self.rows[row as usize].iter();
        entries.find(|own| own.0 == column).map_or(0.0, |own| own.1)
    }

    fn add_row(&mut self, source: &Entries, target: u32, factor: f64) {
        checkpoint(source.len() + self.rows[target as usize].len());
        for &(column, number) in source {
            self.spread[column as usize] = factor * number;
        }
        let mut entries = std::mem::take(&mut self.rows[target as usize]);
        entries.retain(|&mut (column, ref mut number)| {
            let (before, added) = (*number, std::mem::take(&mut self.spread[column as usize]));
            *number += added;
            let has_cancelled = number.abs() <= NOISE * before.abs().max(1.0);
            if has_cancelled && self.is_column_open[column as usize] {
                self.columns[column as usize].retain(|&mut row| row != target);
                self.uncount_in_column(column);
                self.row_counts[target as usize] -= 1;
            }
            !has_cancelled
        });
        for &(column, _) in source {
            let number = std::mem::take(&mut self.spread[column as usize]);
            if number == 0.0 {
                continue;
            }
            entries.push((column, number));
            if self.is_column_open[column as usize] {
                self.columns[column as usize].push(target);
                self.column_counts[column as usize] += 1;
                self.row_counts[target as usize] += 1;
            }
        }
        if self.row_counts[target as usize] == 1 {
            self.short_rows.push(target);
        }
        self.rows[target as usize] = entries;
    }

    fn uncount_in_column(&mut self, column: u32) {
        if !self.is_column_open[column as usize] {
            return;
        }
        let count = &mut self.column_counts[column as usize];
        *count -= 1;
        if *count <= 1 {
            self.short_columns.push(column);
        } else if !self.by_count.is_empty() {
            self.by_count.push(Reverse((*count, column)));
        }
    }
}
