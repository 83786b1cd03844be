//! Moves: copies, swaps, and group moves of several values at once.

use std::ops::Range;

use super::{Form, TypeId};
use crate::budget::checkpoint;

/// A copy's operands are `dst`, `src` and its temps. A group move has a `dst` and a `src` for each
/// lane. A swap's operands are the two locations, both as defs.
#[derive(Clone, Debug)]
pub struct Move {
    pub name: String,
    pub form: Form,
    pub is_swap: bool,
    /// The only types that it carries.
    pub types: Option<Vec<TypeId>>,
    pub expansion: Vec<String>,
    /// Lanes that lie side by side in an unlimited file. In a finite one, a relation says that.
    pub slot_runs: Vec<SlotRun>,
}

/// The operands between which a move carries one value.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    pub to: usize,
    pub from: usize,
}

#[derive(Clone, Debug)]
pub struct SlotRun {
    pub operands: Range<usize>,
    /// The number of the first slot is a multiple of this.
    pub align: u32,
}

impl Move {
    /// Of a copy.
    pub const DST: usize = 0;
    pub const SRC: usize = 1;

    pub fn is_copy(&self) -> bool {
        self.form.def_count == 1
    }

    pub fn is_group(&self) -> bool {
        self.form.use_count > 1
    }

    /// The operand whose value a def gets.
    pub fn source_of(&self, def: usize) -> usize {
        if self.is_swap {
            1 - def
        } else {
            self.form.def_count + def
        }
    }

    /// One for each def.
    pub fn lanes(&self) -> impl Iterator<Item = Lane> {
        self.form.defs().map(|to| Lane {
            to,
            from: self.source_of(to),
        })
    }

    pub fn carries(&self, ty: Option<TypeId>) -> bool {
        checkpoint(self.types.as_ref().map_or(1, Vec::len));
        self.types
            .as_ref()
            .is_none_or(|types| ty.is_some_and(|ty| types.contains(&ty)))
    }
}
