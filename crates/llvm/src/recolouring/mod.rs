//! Renames an allocation's registers, so that its instructions get their short encodings. It adds
//! no code and no save, so under `speed` it only breaks ties.
//!
//! A step of the search exchanges two registers along a Kempe chain of live ranges.

mod ranges;

use cranelift_entity::SecondaryMap;
use fastrand::Rng;
use itertools::Itertools;
use oa_analysis::{Task, tidy};
use oa_checker::{replay, suits};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::problem::Kind;
use oa_core::target::{Form, Location, Move, RegisterSet};
use ranges::{Range, Ranges, ties};
use smallvec::SmallVec;

use super::encodings;
use super::forms::Encoding;
use super::translation::Translation;

const STEPS_PER_RANGE: usize = 400;
const MOST_STEPS: usize = 300_000;
/// Longer chains seldom pay.
const LONGEST_CHAIN: usize = 24;
/// In bytes, at the start. It falls to 0.
const TEMPERATURE: f64 = 0.9;
/// A copy that comes to have one register at both ends is dropped.
const COPY_BYTES: i64 = 4;

struct Search<'a> {
    translation: &'a Translation<'a>,
    ranges: Ranges,
    steps: Vec<StepData<'a>>,
    at: SecondaryMap<Range, Option<Location>>,
    /// Where each range may be, whatever the others do.
    palettes: SecondaryMap<Range, Vec<Location>>,
}

struct StepData<'a> {
    form: &'a Form,
    /// Whether it has a relation that live ranges do not keep by themselves.
    is_related: bool,
    is_copy: bool,
    encodings: Vec<Vec<Encoding>>,
}

impl Translation<'_> {
    /// It costs no more than the allocation, which must be valid.
    pub fn recoloured(&self, allocation: &Allocation, seed: u64) -> Allocation {
        let (target, program) = (&self.instance.target, &self.instance.program);
        let mut own = allocation.clone();
        for step in own.steps_mut() {
            if let Action::Run { inst, form } | Action::Remat { inst, form } = &mut step.action {
                *form = self.operation(*inst).1[*form].long.unwrap_or(*form);
            }
        }
        let mut search = Search::new(self, &own);
        search.anneal(&mut Rng::with_seed(seed));
        search.apply(&mut own);
        for step in own.steps_mut() {
            self.shorten(step);
        }
        let is_idle = |step: &Step| {
            matches!(step.action, Action::Move { .. }) && step.operands.iter().all_equal()
        };
        for steps in own.blocks.values_mut().chain(own.edges.values_mut()) {
            steps.retain(|step| !is_idle(step));
        }
        tidy(&Task::new(target, program), &mut own);
        let cost = |own| replay(Kind::Allocation, target, program, own).map(|cost| cost.total());
        let renamed = cost(&own).expect("renaming keeps an allocation valid");
        if cost(allocation).is_ok_and(|earlier| renamed <= earlier) {
            own
        } else {
            allocation.clone()
        }
    }

    fn shorten(&self, step: &mut Step) {
        let (Action::Run { inst, form } | Action::Remat { inst, form }) = &mut step.action else {
            return;
        };
        let target = &self.instance.target;
        let forms = &target.ops[self.instance.program.insts[*inst].op].forms;
        let shorts = self
            .operation(*inst)
            .1
            .iter()
            .positions(|own| own.long == Some(*form));
        let fitting = shorts.filter(|&short| suits(target, &forms[short], &step.operands));
        *form = fitting
            .min_by_key(|&short| forms[short].cost)
            .unwrap_or(*form);
    }

    fn encodings_of(&self, step: &Step) -> Vec<Vec<Encoding>> {
        let target = &self.instance.target;
        let mut lists = match step.action {
            Action::Run { inst, form } | Action::Remat { inst, form } => {
                let (operation, variants) = self.operation(inst);
                operation.encodings(self.function, &variants[form])
            }
            Action::Move {
                value: Some(value), ..
            } => {
                let registers = step
                    .operands
                    .iter()
                    .positions(|at| !target.is_unlimited(at.file));
                let registers = registers.collect_vec();
                let bits = 8 * self.name(value).bytes;
                let saving =
                    encodings::of_move(self.function.architecture(), bits, registers.len() < 2);
                let place = |operand: usize| {
                    let at = self.in_geometry(step.operands[operand]);
                    (operand, self.geometry.first_eight(at))
                };
                let places = registers.into_iter().map(place).collect();
                vec![vec![Encoding {
                    saving,
                    places,
                    tie: None,
                }]]
            }
            Action::Move { .. } | Action::Swap { .. } => Vec::new(),
        };
        for (_, place) in lists.iter_mut().flatten().flat_map(|own| &mut own.places) {
            for at in place {
                *at = self.in_instance(*at);
            }
        }
        lists
    }
}

impl<'a> Search<'a> {
    fn new(translation: &'a Translation<'a>, allocation: &Allocation) -> Self {
        let (target, program) = (&translation.instance.target, &translation.instance.program);
        let ranges = Ranges::new(&translation.instance, allocation);
        let data = |step: &Step| {
            let form = step.action.form(target, program);
            StepData {
                form,
                is_related: ties(form).count() < form.relations.len(),
                is_copy: matches!(step.action, Action::Move { id, .. } if target.moves[id].is_copy()),
                encodings: translation.encodings_of(step),
            }
        };
        let steps = allocation.steps().map(data).collect_vec();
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
        }
    }

    fn location(&self, range: Range) -> Location {
        self.at[range].expect("each range has one")
    }

    fn anneal(&mut self, random: &mut Rng) {
        let movable = self
            .ranges
            .all
            .keys()
            .filter(|&own| self.palettes[own].len() > 1);
        let movable = movable.collect_vec();
        let total = (STEPS_PER_RANGE * movable.len()).min(MOST_STEPS);
        let (mut chain, mut touched) = (Vec::new(), Vec::new());
        for left in (0..total).rev() {
            let first = movable[random.usize(..movable.len())];
            let pair = [self.location(first), self.proposal(first, random)];
            if !self.find_chain(first, pair, &mut chain) {
                continue;
            }
            touched.clear();
            let operands = chain
                .iter()
                .flat_map(|&range| &self.ranges.all[range].operands);
            touched.extend(operands.map(|own| own.0));
            touched.sort_unstable();
            touched.dedup();
            let saving = |search: &Self| {
                touched
                    .iter()
                    .map(|&step| search.saving(step))
                    .sum::<Option<i64>>()
            };
            let before = saving(self).expect("the allocation is valid");
            self.exchange(&chain, pair);
            let temperature = TEMPERATURE * left as f64 / total as f64;
            let tolerance = temperature * random.f64().ln();
            if !saving(self).is_some_and(|after| (after - before) as f64 >= tolerance) {
                self.exchange(&chain, pair);
            }
        }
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

    /// The ranges that have to change places between two registers, if all can.
    fn find_chain(&self, first: Range, pair: [Location; 2], chain: &mut Vec<Range>) -> bool {
        chain.clear();
        chain.push(first);
        let mut next = 0;
        while let Some(&range) = chain.get(next) {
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
                } else if at == other && !chain.contains(&neighbour) {
                    chain.push(neighbour);
                }
            }
            next += 1;
        }
        true
    }

    fn exchange(&mut self, chain: &[Range], pair: [Location; 2]) {
        for &range in chain {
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
        Some(data.encodings.iter().filter_map(best).sum::<u64>() as i64)
    }

    fn apply(&self, allocation: &mut Allocation) {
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
