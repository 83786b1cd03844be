//! Numbers an allocation's slots from 0, with those side by side that a group move takes as a run.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use num_integer::Integer;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::target::{FileId, Location};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Task;

/// A file, and the number that a slot had.
type Slot = (FileId, u32);

/// Slots at fixed distances from each other.
#[derive(Clone, Default)]
struct Chain {
    /// By offset.
    slots: BTreeMap<i64, Slot>,
    /// Offsets at which the number has to be a multiple of something.
    aligns: Vec<(i64, u32)>,
}

pub struct SlotLayout<'a> {
    task: &'a Task<'a>,
    /// In the order in which the allocation has them.
    order: Vec<Slot>,
    /// That of the widest value in each.
    widths: FxHashMap<Slot, u32>,
    /// A chain, and the offset in it.
    links: FxHashMap<Slot, (usize, i64)>,
    chains: Vec<Chain>,
    written: FxHashSet<Slot>,
    /// A lane that reads nothing takes whichever slot is at this distance from another lane's.
    idle: FxHashMap<Slot, (Slot, i64)>,
}

fn locations(allocation: &mut Allocation) -> impl Iterator<Item = &mut Location> {
    let Allocation {
        entries,
        blocks,
        edges,
        orders: _,
    } = allocation;
    let steps = blocks.values_mut().chain(edges.values_mut()).flatten();
    let operands = steps.flat_map(|step| &mut step.operands);
    operands.chain(entries.values_mut().flatten().map(|held| &mut held.0))
}

impl<'a> SlotLayout<'a> {
    pub fn new(task: &'a Task<'a>, allocation: &mut Allocation) -> Self {
        let (mut order, mut widths) = (Vec::new(), FxHashMap::default());
        for at in locations(allocation).filter(|at| task.is_slot(**at)) {
            let width = widths
                .entry((at.file, at.start))
                .or_insert_with_key(|&slot| {
                    order.push(slot);
                    0
                });
            *width = at.width.max(*width);
        }
        let defs = |step: &Step| step.operands[task.recipe(step.action).defs()].to_vec();
        let held = allocation.entries.values().flatten().map(|held| held.0);
        let written = allocation.steps().flat_map(defs).chain(held);
        Self {
            written: written.map(|at| (at.file, at.start)).collect(),
            idle: FxHashMap::default(),
            task,
            order,
            widths,
            links: FxHashMap::default(),
            chains: Vec::new(),
        }
    }

    /// Puts the step's runs of slots side by side, unless one of them cannot be.
    pub fn bind(&mut self, step: &Step) -> bool {
        let Action::Move { id, .. } = step.action else {
            return true;
        };
        let runs = &self.task.target.moves[id].slot_runs;
        // A run that is bound in vain only takes some freedom away.
        runs.iter()
            .all(|run| self.bind_run(&step.operands[run.operands.clone()], run.align))
    }

    fn bind_run(&mut self, lanes: &[Location], align: u32) -> bool {
        let (file, width) = (lanes[0].file, lanes[0].width);
        let lane_align = self.task.target.files[file].slot_align.gcd(&width);
        let mut joined = Chain {
            aligns: vec![(0, align), (0, lane_align)],
            ..Chain::default()
        };
        let mut shifts = FxHashMap::default();
        let slots = lanes.iter().map(|lane| (file, lane.start));
        let (full, idle): (Vec<_>, Vec<_>) = slots
            .zip((0..).step_by(width as usize))
            .partition(|(slot, _)| self.written.contains(slot));
        let Some(&(anchor, base)) = full.first() else {
            return false;
        };
        for (slot, offset) in full {
            let Some(&(chain, own)) = self.links.get(&slot) else {
                if self.widths[&slot] > width || joined.slots.values().contains(&slot) {
                    return false;
                }
                if joined.slots.insert(offset, slot).is_some() {
                    return false;
                }
                continue;
            };
            match shifts.insert(chain, offset - own) {
                Some(shift) if shift != offset - own => return false,
                Some(_) => {}
                None if joined.add(&self.chains[chain], offset - own) => {}
                None => return false,
            }
        }
        let neighbours = joined.slots.iter().tuple_windows();
        let mut gaps = neighbours.map(|((low, slot), (high, _))| (high - low, self.widths[slot]));
        if gaps.any(|(gap, width)| gap < width.into()) || self.origin(&joined, file, 0).is_none() {
            return false;
        }
        for (&offset, &slot) in &joined.slots {
            self.links.insert(slot, (self.chains.len(), offset));
        }
        self.idle.extend(
            idle.into_iter()
                .map(|(slot, offset)| (slot, (anchor, offset - base))),
        );
        for chain in shifts.into_keys() {
            self.chains[chain] = Chain::default();
        }
        joined.aligns.sort_unstable();
        joined.aligns.dedup();
        self.chains.push(joined);
        true
    }

    /// The least number for offset 0 at which the chain is aligned, and starts no lower than `free`.
    fn origin(&self, chain: &Chain, file: FileId, free: u32) -> Option<i64> {
        let starts = chain.aligns.iter().map(|own| &own.0);
        let lowest = i64::from(free) - starts.chain(chain.slots.keys()).min()?;
        let is_aligned = |origin: &i64| {
            checkpoint(chain.aligns.len());
            let mut aligns = chain.aligns.iter();
            aligns.all(|&(offset, align)| (origin + offset) % i64::from(align) == 0)
        };
        let period = self.task.target.files[file].slot_align;
        (lowest..lowest + i64::from(period)).find(is_aligned)
    }

    pub fn apply(self, allocation: &mut Allocation) {
        let (mut numbers, mut ends) = (FxHashMap::default(), SecondaryMap::<FileId, u32>::new());
        for &slot @ (file, _) in &self.order {
            if numbers.contains_key(&slot) || self.idle.contains_key(&slot) {
                continue;
            }
            let Some(&(chain, _)) = self.links.get(&slot) else {
                let stride = self.task.target.files[file].stride();
                let number = self
                    .task
                    .slot(Location::register(file, 0), ends[file].div_ceil(stride));
                numbers.insert(slot, number.start);
                ends[file] = number.start + stride;
                continue;
            };
            let chain = &self.chains[chain];
            let origin = self.origin(chain, file, ends[file]).expect("it was bound");
            for (offset, member) in &chain.slots {
                let number = (origin + offset) as u32;
                numbers.insert(*member, number);
                ends[file] = number + self.widths[member];
            }
        }
        for (&slot, (anchor, distance)) in &self.idle {
            numbers.insert(slot, (i64::from(numbers[anchor]) + distance) as u32);
        }
        for at in locations(allocation).filter(|at| self.task.is_slot(**at)) {
            at.start = numbers[&(at.file, at.start)];
        }
    }
}

impl Chain {
    /// Fails if two slots would have one offset.
    fn add(&mut self, other: &Self, shift: i64) -> bool {
        checkpoint(other.slots.len());
        let aligns = other.aligns.iter();
        self.aligns
            .extend(aligns.map(|&(offset, align)| (offset + shift, align)));
        let mut slots = other.slots.iter();
        slots.all(|(offset, &slot)| self.slots.insert(offset + shift, slot).is_none())
    }
}
