//! Gives live ranges their locations where SAT would take too long: in large files, and among wide
//! values and offsets. Each group takes the lowest location that it fits, and those that find none
//! move up in the order. Its work follows the registers that it uses, not the file's size.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use fixedbitset::{Block, FixedBitSet};
use itertools::Itertools;
use oa_analysis::Task;
use oa_core::budget::{Budget, Stopped};
use oa_core::target::{FileId, Location};

use super::groups::{Member, Placement, groups};
use super::realise;
use super::realise::Sketch;
use crate::bound::pooled::live_ranges::{LiveRange, LiveRanges, Locations};
use crate::bound::pooled::plan::Plan;
use crate::bound::search::Improver;

/// A zone with more locations is packed before it is coloured.
const LARGE_ZONE: usize = 64;
/// A group is small if another has so many times its area.
const SMALLER: usize = 16;
/// Looking at so many words or locations takes about as long as one simplex iteration.
const STEPS_PER_WORK: usize = 8000;

pub fn has_large_zone(plan: &Plan) -> bool {
    let mut zones = plan.frame.task.zones.all.values();
    plan.frame.layout.is_sparse || zones.any(|zone| zone.locations.len() > LARGE_ZONE)
}

/// Packs the plan and offers the result. Returns whether the best allocation then costs no more
/// than the plan.
pub fn realises(
    improver: &mut Improver,
    plan: &Plan,
    ranges: &LiveRanges,
    patience: u64,
) -> Result<bool, Stopped> {
    let (task, budget, seed) = (plan.frame.task, improver.budget, improver.settings.seed);
    let packed = budget.timed("packing", || {
        pack(
            task,
            ranges,
            |_| true,
            Wishes::new(),
            patience,
            budget,
            seed,
        )
    })?;
    let Some(Packed {
        locations,
        left_out,
    }) = packed
    else {
        return Ok(false);
    };
    if !left_out.is_empty() {
        return Ok(false);
    }
    let sketch = Sketch::of_colouring(plan, ranges, &locations);
    Ok(realise::offer(improver, plan, &sketch).is_some() && improver.ceiling() <= plan.weight)
}

/// Where a live range goes if that is free, and if it is in a group of its own.
pub type Wishes = SecondaryMap<LiveRange, Option<Location>>;

pub struct Packed {
    pub locations: Locations,
    /// The positions in the order of the groups that found no room.
    left_out: Vec<usize>,
}

/// Packs the groups that have a wanted live range, until so much work has brought no better packing.
/// `None` if offsets contradict each other.
pub fn pack(
    task: &Task,
    ranges: &LiveRanges,
    is_wanted: impl Fn(LiveRange) -> bool,
    wishes: Wishes,
    patience: u64,
    budget: &Budget,
    seed: u64,
) -> Result<Option<Packed>, Stopped> {
    let (groups, true) = groups(ranges) else {
        return Ok(None);
    };
    let mut packer = Packer::new(task, ranges, wishes);
    let mut order = groups.iter().map(Vec::as_slice).collect_vec();
    order.retain(|group| group.iter().any(|member| is_wanted(member.range)));
    packer.largest_area = order
        .iter()
        .map(|group| packer.area(group))
        .max()
        .unwrap_or(0);
    let (mut order, turn, mut best) = first_packing(&mut packer, order, budget)?;
    let mut random = fastrand::Rng::with_seed(seed.wrapping_add(budget.work_done()));
    let mut last_gain = budget.work_done();
    while let Some(&position) = random.choice(&best.left_out)
        && budget.work_done() < last_gain + patience
    {
        let loss = packer.loss(&order, &best);
        let mut other = order.clone();
        let large = order
            .iter()
            .positions(|group| packer.is_large(group))
            .collect_vec();
        let large = random.choice(large).unwrap_or(position);
        let (from, to) = match random.u8(..4) {
            0 => (large, 0),
            1 => (large, random.usize(..order.len())),
            _ => (position, random.usize(..=position)),
        };
        let group = other.remove(from);
        other.insert(to, group);
        if let Some(packed) = packer.fill(&other, turn, loss, budget)? {
            if packer.loss(&other, &packed) < loss {
                last_gain = budget.work_done();
            }
            (order, best) = (other, packed);
        }
    }
    Ok(Some(best))
}

/// The best of a few plain orders. Groups that drift through the file one after another nest only if
/// they are stacked against that drift, so alike ones are tried in the program's order and backwards.
fn first_packing<'g>(
    packer: &mut Packer,
    groups: Vec<&'g [Member]>,
    budget: &Budget,
) -> Result<(Vec<&'g [Member]>, Turn, Packed), Stopped> {
    let mut orders = [groups.iter().copied().rev().collect_vec(), groups];
    for order in &mut orders {
        order.sort_by_cached_key(|group| {
            let area = packer.area(group);
            let length = area / packer.extent(group);
            (
                freedom(packer.ranges, group),
                Reverse(length),
                Reverse(area),
            )
        });
    }
    let (mut best, mut loss) = (None, usize::MAX);
    let turns = [Turn::InOrder, Turn::LowestFirst];
    for (order, turn) in orders.iter().rev().cartesian_product(turns) {
        if loss > 0
            && let Some(packed) = packer.fill(order, turn, loss, budget)?
        {
            loss = packer.loss(order, &packed);
            best = Some((order.clone(), turn, packed));
        }
    }
    Ok(best.expect("the first has no limit"))
}

/// How many locations the most confined operand in a group may have.
fn freedom(ranges: &LiveRanges, group: &[Member]) -> u64 {
    let places = group.iter().flat_map(|own| &ranges.all[own.range].places);
    let least = places.map(|place| place.len()).min().unwrap_or(u64::MAX);
    // Wide values have fewer locations too, but their size orders those.
    least.min(LARGE_ZONE as u64 / 4)
}

/// Which group takes its location next. The more confined ones always go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Turn {
    InOrder,
    /// The one that fits lowest, which nests groups of one shape. Small ones then fill the holes.
    LowestFirst,
}

struct Packer<'a> {
    task: &'a Task<'a>,
    ranges: &'a LiveRanges<'a>,
    placement: Placement<'a>,
    wishes: Wishes,
    /// Each live range's spans, counted in the periods in which no span starts.
    periods: SecondaryMap<LiveRange, Vec<Range<usize>>>,
    /// The registers that are taken in each period.
    taken: SecondaryMap<FileId, Vec<FixedBitSet>>,
    largest_area: usize,
    steps: usize,
}

impl<'a> Packer<'a> {
    fn new(task: &'a Task, ranges: &'a LiveRanges, wishes: Wishes) -> Self {
        let mut starts = SecondaryMap::<FileId, Vec<u32>>::new();
        for data in ranges.all.values() {
            starts[task.zones.all[data.zone].file].extend(data.spans.iter().map(|span| span.start));
        }
        let mut taken = SecondaryMap::<FileId, Vec<FixedBitSet>>::new();
        for (file, own) in starts.iter_mut() {
            own.sort_unstable();
            own.dedup();
            taken[file] = vec![FixedBitSet::new(); own.len()];
        }
        let mut periods = SecondaryMap::<LiveRange, Vec<_>>::new();
        for (range, data) in &ranges.all {
            let own = &starts[task.zones.all[data.zone].file];
            let period = |point: u32| own.partition_point(|&start| start < point);
            periods[range].extend(
                data.spans
                    .iter()
                    .map(|span| period(span.start)..period(span.end)),
            );
        }
        Self {
            task,
            ranges,
            placement: Placement::new(task, ranges),
            wishes,
            periods,
            taken,
            largest_area: 0,
            steps: 0,
        }
    }

    fn width(&self, range: LiveRange) -> usize {
        self.task.zones.all[self.ranges.all[range].zone].width as usize
    }

    fn extent(&self, group: &[Member]) -> usize {
        let ends = group
            .iter()
            .map(|own| own.offset as usize + self.width(own.range));
        ends.max().unwrap_or(1)
    }

    fn area(&self, group: &[Member]) -> usize {
        let length = |range: LiveRange| self.periods[range].iter().map(Range::len).sum::<usize>();
        group
            .iter()
            .map(|own| self.width(own.range) * length(own.range).max(1))
            .sum()
    }

    fn is_large(&self, group: &[Member]) -> bool {
        self.area(group) * SMALLER >= self.largest_area
    }

    fn loss(&self, order: &[&[Member]], packed: &Packed) -> usize {
        packed
            .left_out
            .iter()
            .map(|&own| self.area(order[own]))
            .sum()
    }

    /// `None` if it leaves out more than an area of `most_loss`.
    fn fill(
        &mut self,
        order: &[&[Member]],
        turn: Turn,
        most_loss: usize,
        budget: &Budget,
    ) -> Result<Option<Packed>, Stopped> {
        self.taken
            .values_mut()
            .flatten()
            .for_each(FixedBitSet::clear);
        self.placement.locations.clear();
        let (ranges, mut left_out, mut loss) = (self.ranges, Vec::new(), 0);
        // A group's lowest fit only rises, so it is renewed when the group comes to the top.
        let is_large = order.iter().map(|group| self.is_large(group)).collect_vec();
        let key = |position: usize, start: u32| match turn {
            Turn::InOrder => Reverse((0, 0, position)),
            Turn::LowestFirst => {
                let height = if is_large[position] { start } else { u32::MAX };
                Reverse((freedom(ranges, order[position]), height, position))
            }
        };
        let mut waiting: BinaryHeap<_> = (0..order.len()).map(|own| key(own, 0)).collect();
        while let Some(own @ Reverse((_, _, position))) = waiting.pop() {
            let group = order[position];
            match self.lowest_fit(group) {
                Some(first) if key(position, first.start) != own => {
                    waiting.push(key(position, first.start))
                }
                Some(first) => self.take(group, first),
                None => {
                    left_out.push(position);
                    loss += self.area(group);
                }
            }
            if self.steps >= STEPS_PER_WORK {
                budget.spend((self.steps / STEPS_PER_WORK) as u64)?;
                self.steps %= STEPS_PER_WORK;
            }
            if loss > most_loss {
                return Ok(None);
            }
        }
        let locations = std::mem::take(&mut self.placement.locations);
        Ok(Some(Packed {
            locations,
            left_out,
        }))
    }

    /// The location of the group's first member.
    fn lowest_fit(&mut self, group: &[Member]) -> Option<Location> {
        let first = &self.ranges.all[group[0].range];
        let zone = &self.task.zones.all[first.zone];
        let mut is_blocked = FixedBitSet::new();
        for member in group {
            let mut taken = FixedBitSet::new();
            for period in self.periods[member.range].iter().cloned().flatten() {
                taken.union_with(&self.taken[zone.file][period]);
                self.steps += 4 + taken.len() / 256;
            }
            is_blocked.grow(taken.len());
            let (offset, width) = (member.offset as usize, self.width(member.range));
            for run in runs(&taken) {
                let starts =
                    (run.start + 1).saturating_sub(offset + width)..run.end.saturating_sub(offset);
                is_blocked.insert_range(starts);
            }
            self.steps += 100 + taken.len() / 4;
        }
        let fits = |&at: &Location| {
            !is_blocked.contains(at.start as usize) && self.placement.suits(group, at)
        };
        let wish = self.wishes[group[0].range].filter(|_| group.len() == 1);
        if let Some(at) = wish.filter(fits) {
            Some(at)
        } else if zone.is_unlimited {
            // Slots never run out, so this ends even if none suits the group.
            first
                .locations(self.task)
                .take(is_blocked.len() + self.ranges.all.len())
                .find(fits)
        } else {
            zone.locations.iter().copied().find(fits)
        }
    }

    fn take(&mut self, group: &[Member], first: Location) {
        for (range, at) in self.placement.put(group, first) {
            for period in self.periods[range].iter().cloned().flatten() {
                let taken = &mut self.taken[at.file][period];
                taken.grow(at.end() as usize);
                taken.insert_range(at.start as usize..at.end() as usize);
                self.steps += 4;
            }
        }
    }
}

/// The runs of consecutive members of a set.
fn runs(set: &FixedBitSet) -> impl Iterator<Item = Range<usize>> {
    // A run starts or ends wherever a bit differs from the one before it.
    let mut carry = 0;
    let words = set.as_slice().iter().chain([&0]).map(|&word| {
        let earlier = word << 1 | std::mem::replace(&mut carry, word >> (Block::BITS - 1));
        word ^ earlier
    });
    let edges = FixedBitSet::with_capacity_and_blocks(set.len() + 1, words);
    edges.into_ones().tuples().map(|(start, end)| start..end)
}
