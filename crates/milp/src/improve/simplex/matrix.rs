//! The rows of an LP, by row and by column.

use cranelift_entity::{EntityRef, PrimaryMap};
use smallvec::SmallVec;

use super::{Column, Equation};
use crate::model::Term;

/// The formula's variables are the first columns, and a slack for each row follows. Only the
/// former have their entries stored.
pub struct Matrix {
    columns: PrimaryMap<Column, SmallVec<[(Equation, i32); 4]>>,
    terms: Vec<(Column, i32)>,
    /// Where each row's terms start, and then where the last one's end.
    starts: Vec<u32>,
}

impl Matrix {
    pub fn new(variables: usize) -> Self {
        Self {
            columns: vec![SmallVec::new(); variables].into(),
            terms: Vec::new(),
            starts: vec![0],
        }
    }

    pub fn add_row(&mut self, terms: &[Term]) -> Equation {
        let row = Equation::new(self.row_count());
        for &(var, factor) in terms {
            self.columns[var.into()].push((row, factor));
            self.terms.push((var.into(), factor));
        }
        self.starts.push(self.terms.len() as u32);
        row
    }

    pub fn row_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn slack(&self, row: Equation) -> Column {
        Column::new(self.columns.len() + row.index())
    }

    pub fn row_of_slack(&self, column: Column) -> Option<Equation> {
        let index = column.index().checked_sub(self.columns.len())?;
        Some(Equation::new(index))
    }

    /// Without the slack.
    pub fn row(&self, row: Equation) -> &[(Column, i32)] {
        &self.terms[self.starts[row.index()] as usize..self.starts[row.index() + 1] as usize]
    }

    /// Empty for a slack.
    pub fn column(&self, column: Column) -> &[(Equation, i32)] {
        self.columns.get(column).map_or(&[], |entries| entries)
    }

    /// Tells `add` each entry of a multiple of any column.
    #[inline]
    pub fn spread(&self, column: Column, times: f64, mut add: impl FnMut(Equation, f64)) {
        if let Some(row) = self.row_of_slack(column) {
            add(row, times);
        }
        for &(row, factor) in self.column(column) {
            add(row, f64::from(factor) * times);
        }
    }
}
