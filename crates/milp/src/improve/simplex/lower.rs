//! The inverse of the factor `L`: a sequence of steps that each add a multiple of one row to
//! another. A solve visits only the steps whose source is not zero.

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl, packed_option::PackedOption};

use super::Slot;
use super::sparse::{NOISE, Queue, SparseVector};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct StepId(u32);
entity_impl!(StepId);

struct Step {
    source: Slot,
    target: Slot,
    factor: f64,
    /// The previous step with the same source, and with the same target.
    previous_from: PackedOption<StepId>,
    previous_into: PackedOption<StepId>,
}

#[derive(Default)]
pub struct Lower {
    steps: PrimaryMap<StepId, Step>,
    last_from: PrimaryMap<Slot, PackedOption<StepId>>,
    last_into: PrimaryMap<Slot, PackedOption<StepId>>,
    due: Queue,
    /// How many steps the solves have visited.
    pub visits: usize,
}

impl Lower {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.last_from.clear();
        self.last_into.clear();
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn add_slot(&mut self) {
        self.last_from.push(None.into());
        self.last_into.push(None.into());
    }

    pub fn push(&mut self, source: Slot, target: Slot, factor: f64) {
        let id = self.steps.next_key().into();
        self.steps.push(Step {
            source,
            target,
            factor,
            previous_from: std::mem::replace(&mut self.last_from[source], id),
            previous_into: std::mem::replace(&mut self.last_into[target], id),
        });
        self.due.reserve(self.steps.len());
    }

    pub fn apply(&mut self, vector: &mut SparseVector<Slot>) {
        for &slot in vector.keys() {
            self.wake_from(slot, StepId(0));
        }
        while let Some(id) = self.due.pop_least().map(StepId::new) {
            let step = &self.steps[id];
            let number = vector.get(step.source);
            if number.abs() > NOISE && vector.add(step.target, step.factor * number) {
                self.wake_from(step.target, id);
            }
        }
    }

    pub fn apply_transposed(&mut self, vector: &mut SparseVector<Slot>) {
        for &slot in vector.keys() {
            self.wake_into(slot, self.steps.next_key());
        }
        while let Some(id) = self.due.pop_greatest().map(StepId::new) {
            let step = &self.steps[id];
            let number = vector.get(step.target);
            if number.abs() > NOISE && vector.add(step.source, step.factor * number) {
                self.wake_into(step.source, id);
            }
        }
    }

    fn wake_from(&mut self, source: Slot, first: StepId) {
        let mut next = self.last_from[source];
        while let Some(id) = next.expand().filter(|&id| id >= first) {
            self.due.push(id.index());
            self.visits += 1;
            next = self.steps[id].previous_from;
        }
    }

    fn wake_into(&mut self, target: Slot, end: StepId) {
        let mut next = self.last_into[target];
        while let Some(id) = next.expand() {
            if id < end {
                self.due.push(id.index());
            }
            self.visits += 1;
            next = self.steps[id].previous_into;
        }
    }
}
