//! Lets stack slots that are never live together share a place in the frame, by colouring their
//! interference graph.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::program::{Block, Program};
use oa_core::target::Location;
use rustc_hash::FxHashSet;

use super::description::Phase;
use super::geometry::Bank;
use super::slot_order;
use super::translation::Translation;

type Live = BTreeSet<usize>;

struct Slots<'a> {
    program: &'a Program,
    allocation: &'a Allocation,
    numbers: BTreeMap<Location, usize>,
}

/// Of the runs of slots that group moves take, those that nothing takes in any other way. LLVM can
/// only store and load all of an object.
pub fn whole_runs<'a>(
    translation: &Translation,
    allocation: &'a Allocation,
) -> BTreeSet<&'a [Location]> {
    let target = &translation.instance.target;
    let mut accesses = BTreeSet::new();
    for Step { action, operands } in allocation.steps() {
        let lanes = match *action {
            Action::Move { id, .. } => target.moves[id].form.def_count,
            _ => 1,
        };
        accesses.extend(
            operands
                .chunks(lanes)
                .filter(|own| target.is_unlimited(own[0].file)),
        );
    }
    let counts = accesses.iter().copied().flatten().counts();
    accesses.retain(|run| run.len() > 1 && run.iter().all(|slot| counts[slot] == 1));
    accesses
}

/// The number of the place that each slot of the allocation gets. The plugin makes a place as large
/// as its largest slot.
pub fn share(translation: &Translation, allocation: &Allocation) -> BTreeMap<Location, usize> {
    let geometry = &translation.geometry;
    let stack = |&bank: &Bank| Some((translation.file(&geometry.memory_name(bank, false))?, bank));
    let banks: BTreeMap<_, _> = geometry.banks().keys().filter_map(stack).collect();
    let used = allocation
        .steps()
        .flat_map(|step| step.operands.iter().copied());
    // The largest go first, so that the small ones fill places which are there anyway.
    let order = used.filter(|own| banks.contains_key(&own.file)).unique();
    let order = order
        .sorted_by_key(|own| Reverse(geometry.bits(banks[&own.file])))
        .collect_vec();
    let numbers = order.iter().copied().zip(0..).collect();
    let neighbours = Slots {
        program: &translation.instance.program,
        allocation,
        numbers,
    }
    .interference();

    // A GPU keeps the slots of each file in another kind of memory.
    let memory =
        |slot: &Location| (translation.function.phase == Phase::Gpu).then_some(banks[&slot.file].0);
    let (mut places, mut memories) = (Vec::new(), Vec::new());
    for (slot, neighbours) in order.iter().zip(neighbours) {
        let taken: FxHashSet<usize> = neighbours
            .into_iter()
            .filter_map(|other| places.get(other).copied())
            .collect();
        let free = (0..memories.len())
            .find(|place| memories[*place] == memory(slot) && !taken.contains(place));
        places.push(free.unwrap_or(memories.len()));
        if free.is_none() {
            memories.push(memory(slot));
        }
    }
    let places = order.into_iter().zip(places).collect();
    slot_order::arrange(translation, allocation, places)
}

impl Slots<'_> {
    /// A write interferes with every slot that is live after it, even if nothing reads it.
    fn interference(&self) -> Vec<FxHashSet<usize>> {
        let (mut entries, mut is_changed) = (SecondaryMap::new(), true);
        while std::mem::take(&mut is_changed) {
            for &block in self.program.dominance.order.iter().rev() {
                let live = self.live_into(block, &entries, &mut |_, _| {});
                is_changed |= entries[block] != live;
                entries[block] = live;
            }
        }
        let mut neighbours = vec![FxHashSet::default(); self.numbers.len()];
        let mut interfere = |written: usize, live: &Live| {
            for &other in live {
                neighbours[written.max(other)].insert(written.min(other));
            }
        };
        for block in self.program.blocks.keys() {
            self.live_into(block, &entries, &mut interfere);
        }
        neighbours
    }

    fn live_into(
        &self,
        block: Block,
        entries: &SecondaryMap<Block, Live>,
        on_write: &mut impl FnMut(usize, &Live),
    ) -> Live {
        let mut live = Live::new();
        for &edge in &self.program.blocks[block].outgoing {
            let mut own = entries[self.program.edges[edge].to].clone();
            self.step_back(&self.allocation.edges[edge], &mut own, on_write);
            live.append(&mut own);
        }
        self.step_back(&self.allocation.blocks[block], &mut live, on_write);
        live
    }

    fn step_back(&self, steps: &[Step], live: &mut Live, on_write: &mut impl FnMut(usize, &Live)) {
        for Step { action, operands } in steps.iter().rev() {
            let (written, read) = match *action {
                Action::Run { inst, .. } | Action::Remat { inst, .. } => {
                    operands.split_at(self.program.insts[inst].defs.len())
                }
                Action::Move { .. } | Action::Swap { .. } => operands.split_at(operands.len() / 2),
            };
            for slot in written.iter().filter_map(|own| self.numbers.get(own)) {
                live.remove(slot);
                on_write(*slot, live);
            }
            live.extend(read.iter().filter_map(|own| self.numbers.get(own)));
        }
    }
}
