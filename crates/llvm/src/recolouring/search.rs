//! Anneals the registers of live ranges. A step exchanges two registers along a Kempe chain.

use std::time::{Duration, Instant};

use cranelift_entity::SecondaryMap;
use fastrand::Rng;
use itertools::Itertools;
use oa_checker::suits;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::target::{Form, Location, Move, RegisterSet};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lists::{self, Link};
use super::ranges::{Range, Ranges, ties};
use crate::forms::Encoding;
use crate::translation::Translation;

const STEPS_PER_RANGE: usize = 400;
const MOST_STEPS: usize = 300_000;
/// Longer chains seldom pay.
const LONGEST_CHAIN: usize = 24;
/// In bytes, at the start. It falls to 0.
const TEMPERATURE: f64 = 0.9;
/// A copy that comes to have one register at both ends is dropped.
const COPY_BYTES: i64 = 4;
const STEPS_BETWEEN_CLOCKS: usize = 256;

pub struct Search<'a> {
    translation: &'a Translation<'a>,
    ranges: Ranges,
    steps: Vec<StepData<'a>>,
    at: SecondaryMap<Range, Option<Location>>,
    /// Where each range may be, whatever the others do, in LLVM's order.
    palettes: SecondaryMap<Range, Vec<Location>>,
    /// The ranges that are changing places, and the steps whose savings that can change.
    chain: Vec<Range>,
    touched: Vec<usize>,
}

struct StepData<'a> {
    form: &'a Form,
    /// Whether it has a relation that live ranges do not keep by themselves.
    is_related: bool,
    is_copy: bool,
    encodings: Vec<Vec<Encoding>>,
    /// To the access at the address before.
    link: Option<Link>,
    /// The step that is linked to this one.
    follower: Option<usize>,
}

impl<'a> Search<'a> {
    pub fn new(translation: &'a Translation<'a>, allocation: &Allocation) -> Self {
        let (target, program) = (&translation.instance.target, &translation.instance.program);
        let ranges = Ranges::new(&translation.instance, allocation);
        let data = |step: &Step| {
            let form = step.action.form(target, program);
            let kept = ties(form).filter(|&[a, b]| step.operands[a] == step.operands[b]);
            StepData {
                form,
                is_related: kept.count() < form.relations.len(),
                is_copy: matches!(step.action, Action::Move { id, .. } if target.moves[id].is_copy()),
                encodings: translation.encodings_of(step),
                link: None,
                follower: None,
            }
        };
        let mut steps = allocation.steps().map(data).collect_vec();
        for (step, link) in lists::links(translation, allocation) {
            steps[link.earlier].follower = Some(step);
            steps[step].link = Some(link);
        }
        let order = translation.geometry.allocation_order();
        let order: FxHashMap<_, _> = order
            .map(|at| translation.in_instance(at))
            .zip(0..)
            .collect();
        let (framed, locations) = (target.framed(), ranges.all.values().map(|own| own.location));
        let used: RegisterSet = locations.collect();
        let mut palettes = SecondaryMap::<Range, Vec<Location>>::new();
        for (range, data) in &ranges.all {
            let (Some(&(step, operand)), false) = (
                data.operands.first(),
                target.is_unlimited(data.location.file),
            ) else {
                continue;
            };
            // Where the frame may start late, only what is within it is sure to be.
            let may_need_frame = program.frames.is_empty() || framed.overlaps(data.location);
            let is_paid = |at: Location| may_need_frame && used.overlap(at) == at.width;
            let is_accepted = |at: Location| {
                let mut operands = data.operands.iter();
                operands.all(|&(step, operand)| steps[step].form.place(operand).contains(at))
            };
            let shapes = steps[step].form.place(operand).shapes().iter();
            let alike = shapes
                .filter(|own| (own.file, own.width) == (data.location.file, data.location.width));
            palettes[range] = alike
                .flat_map(|shape| shape.locations())
                .filter(|&at| !data.clobbered.overlaps(at) && is_accepted(at))
                .filter(|&at| !framed.overlaps(at) || is_paid(at))
                .sorted_by_key(|at| order.get(at))
                .collect();
        }
        Self {
            translation,
            at: ranges
                .all
                .iter()
                .map(|(range, own)| (range, Some(own.location)))
                .collect(),
            ranges,
            steps,
            palettes,
            chain: Vec::new(),
            touched: Vec::new(),
        }
    }

    fn location(&self, range: Range) -> Location {
        self.at[range].expect("each range has one")
    }

    /// If the time is short, it cools faster.
    pub fn anneal(&mut self, seed: u64, patience: Option<Duration>) {
        let (mut random, start) = (Rng::with_seed(seed), Instant::now());
        let movable = self
            .ranges
            .all
            .keys()
            .filter(|&own| self.palettes[own].len() > 1);
        let movable = movable.collect_vec();
        let (total, mut done) = ((STEPS_PER_RANGE * movable.len()).min(MOST_STEPS), 0);
        while done < total {
            let spent = patience.map_or(0.0, |own| start.elapsed().div_duration_f64(own));
            let progress = spent.max(done as f64 / total as f64);
            if progress >= 1.0 {
                break;
            }
            for _ in 0..STEPS_BETWEEN_CLOCKS {
                let first = movable[random.usize(..movable.len())];
                let pair = [self.location(first), self.proposal(first, &mut random)];
                if self.find_chain(first, pair) {
                    self.try_exchange(pair, TEMPERATURE * (1.0 - progress) * random.f64().ln());
                }
            }
            done += STEPS_BETWEEN_CLOCKS;
        }
    }

    /// Gives each range in turn the first register that loses nothing. Alike code then has the same
    /// registers, and LLVM can merge it.
    pub fn settle(&mut self) {
        for range in self.ranges.all.keys() {
            for rank in 0..self.palettes[range].len() {
                let pair = [self.location(range), self.palettes[range][rank]];
                if pair[0] == pair[1] {
                    break;
                }
                let is_free =
                    self.find_chain(range, pair) && self.chain.iter().all(|&own| own >= range);
                if is_free && self.try_exchange(pair, 0.0) {
                    break;
                }
            }
        }
    }

    /// Keeps the exchange along the chain if it saves at least so much.
    fn try_exchange(&mut self, pair: [Location; 2], least: f64) -> bool {
        self.touched.clear();
        for &range in &self.chain {
            for &(step, _) in &self.ranges.all[range].operands {
                self.touched.push(step);
                self.touched.extend(self.steps[step].follower);
            }
        }
        self.touched.sort_unstable();
        self.touched.dedup();
        let saving = |search: &Self| {
            search
                .touched
                .iter()
                .map(|&step| search.saving(step))
                .sum::<Option<i64>>()
        };
        let before = saving(self).expect("the allocation is valid");
        self.exchange(pair);
        let is_kept = saving(self).is_some_and(|after| (after - before) as f64 >= least);
        if !is_kept {
            self.exchange(pair);
        }
        is_kept
    }

    /// Every other time, the register of another operand of one of its steps.
    fn proposal(&self, range: Range, random: &mut Rng) -> Location {
        let (operands, palette) = (&self.ranges.all[range].operands, &self.palettes[range]);
        if random.bool() {
            let others = &self.ranges.of_steps[operands[random.usize(..operands.len())].0];
            return self.location(others[random.usize(..others.len())]);
        }
        palette[random.usize(..palette.len())]
    }

    /// Finds the ranges that have to change places between two registers. Returns whether all can.
    fn find_chain(&mut self, first: Range, pair: [Location; 2]) -> bool {
        self.chain.clear();
        self.chain.push(first);
        let mut next = 0;
        while let Some(&range) = self.chain.get(next) {
            let other = pair[usize::from(self.location(range) == pair[0])];
            if pair[0].overlaps(pair[1])
                || next == LONGEST_CHAIN
                || !self.palettes[range].contains(&other)
            {
                return false;
            }
            for &neighbour in &self.ranges.all[range].neighbours {
                let at = self.location(neighbour);
                if at != other && at.overlaps(other) {
                    return false;
                } else if at == other && !self.chain.contains(&neighbour) {
                    self.chain.push(neighbour);
                }
            }
            next += 1;
        }
        true
    }

    fn exchange(&mut self, pair: [Location; 2]) {
        for &range in &self.chain {
            self.at[range] = Some(pair[usize::from(self.location(range) == pair[0])]);
        }
    }

    /// In bytes. `None` if the step breaks a relation.
    fn saving(&self, step: usize) -> Option<i64> {
        let (data, ranges) = (&self.steps[step], self.ranges.of_steps[step].iter());
        let at: SmallVec<[_; 8]> = ranges.map(|&range| self.location(range)).collect();
        if data.is_related && !suits(&self.translation.instance.target, data.form, &at) {
            return None;
        }
        if data.is_copy && at[Move::DST] == at[Move::SRC] {
            return Some(COPY_BYTES);
        }
        let applies = |own: &&Encoding| {
            own.tie.is_none_or(|[a, b]| at[a] == at[b])
                && own
                    .places
                    .iter()
                    .all(|(operand, place)| place.contains(&at[*operand]))
        };
        let best = |list: &Vec<Encoding>| list.iter().filter(applies).map(|own| own.saving).max();
        let joined = data.link.as_ref().map_or(0, |link| {
            let earlier = self.location(self.ranges.of_steps[link.earlier][link.operand]);
            link.saving(earlier, at[link.operand])
        });
        Some((joined + data.encodings.iter().filter_map(best).sum::<u64>()) as i64)
    }

    pub fn apply(&self, allocation: &mut Allocation) {
        for (step, ranges) in allocation.steps_mut().zip(&self.ranges.of_steps) {
            step.operands = ranges.iter().map(|&range| self.location(range)).collect();
        }
        for (block, held) in allocation.entries.iter_mut() {
            for (own, &range) in held.iter_mut().zip(&self.ranges.of_entries[block]) {
                own.0 = self.location(range);
            }
        }
    }
}
