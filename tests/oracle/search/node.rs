//! All that the rest of an allocation depends on, part of the way through the schedule.

use std::ops::Range;

use super::super::model::machine::{CellSet, MAX_SLOTS};
use super::state::State;

pub const MAX_BLOCKS: usize = 4;

/// A state that will not be read again is empty, so that nodes differ only in what matters.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Node {
    pub stage: usize,
    pub current: State,
    /// The state at the end of the latest block, from which its remaining edges start.
    pub exit: State,
    pub entries: [State; MAX_BLOCKS],
    /// The registers that have been written, of those that count for some save.
    pub saved: CellSet,
    /// One bit for each save that has slots, and has been paid.
    pub has_slots: u32,
    /// One bit for each step of occupancy that has been paid.
    pub occupied: u8,
    /// Whether the current edge has paid its split cost.
    pub is_split: bool,
}

impl Node {
    pub fn start_next_edge(&mut self, edges_left: usize) {
        (self.current, self.is_split) = (self.exit, false);
        if edges_left <= 1 {
            self.exit = State::default();
        }
    }

    /// Nothing can name a slot, so renumbering them alike in every state changes no cost.
    pub fn sort_slots(&mut self, slots: Range<usize>) {
        let mut columns = [0u64; MAX_SLOTS];
        let columns = &mut columns[..slots.len()];
        for (column, slot) in columns.iter_mut().zip(slots.clone()) {
            *column = self
                .states()
                .fold(0, |codes, state| codes << 8 | u64::from(state.code(slot)));
        }
        if columns.is_sorted() {
            return;
        }
        columns.sort_unstable();
        for (column, slot) in columns.iter().zip(slots) {
            for (state, code) in self.states().rev().zip(column.to_le_bytes()) {
                state.set_code(slot, code);
            }
        }
    }

    fn states(&mut self) -> impl DoubleEndedIterator<Item = &mut State> {
        [&mut self.current, &mut self.exit]
            .into_iter()
            .chain(&mut self.entries)
    }
}
