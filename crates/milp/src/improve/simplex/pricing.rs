//! Chooses the column that leaves the basis, by dual steepest edge.

use std::collections::BinaryHeap;

use cranelift_entity::PrimaryMap;

use super::{Column, State};

/// The basic columns that are outside their bounds, the most appealing first.
///
/// Invariant: each such column is in the heap at its `queued` appeal, which is no less than its
/// true one.
#[derive(Default)]
pub struct Candidates {
    heap: BinaryHeap<u64>,
}

impl Candidates {
    /// To be called whenever a column's appeal may have risen.
    #[inline]
    pub fn offer(&mut self, column: Column, state: &mut State) {
        let appeal = appeal(state);
        if appeal > state.queued {
            state.queued = appeal;
            let key = u64::from(appeal.to_bits()) << 32;
            self.heap.push(key | u64::from(column.as_u32()));
        }
    }

    pub fn pop(&mut self, states: &mut PrimaryMap<Column, State>) -> Option<Column> {
        while let Some(key) = self.heap.pop() {
            let (queued, column) = (
                f32::from_bits((key >> 32) as u32),
                Column::from_u32(key as u32),
            );
            let state = &mut states[column];
            if state.queued != queued {
                continue;
            }
            state.queued = 0.0;
            if appeal(state) >= queued {
                return Some(column);
            }
            self.offer(column, state);
        }
        None
    }
}

/// The textbook squares the excess. Without that, short rows of the inverse go first more often, and
/// their iterations are quick.
#[inline]
fn appeal(state: &State) -> f32 {
    state.excess().abs() as f32 / state.edge
}
