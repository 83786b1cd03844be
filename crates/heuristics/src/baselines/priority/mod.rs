//! Allocation by priority, in the manner of LLVM's greedy allocator: long ranges first, and for
//! each a free register, else an eviction, else a split, else a spill.

mod cut;
mod region;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use oa_core::budget::Budget;
use region::Segments;

use super::assignment::{RegisterAssignment, cheapest};
use super::bundle::{Bundle, Piece};
use super::intervals::Intervals;
use super::matrix::Matrix;
use super::registers::{Register, RegisterMask};
use super::timeline::{READ, STRIDE, Span, base, clip};
use super::{COMPETING_OPERANDS, Failure};

/// How often the parts of one variable may be split in turn.
const MAX_DEPTH: u32 = 4;
/// Added to a range's size, so that very short ranges do not outweigh all others.
const SIZE_BIAS: usize = 25 * STRIDE;
/// Above the weight of any range that could still be spilled.
const UNSPILLABLE: f64 = 1e100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Assign,
    /// It failed once, and waits until the others show what it must be split around.
    Split,
    /// One use of a spilled range, or the runs of one instruction.
    Minimal,
}

/// What a range inherits from those that it was split from.
#[derive(Clone, Copy)]
struct Lineage {
    depth: u32,
    /// A part of a bundle weighs no more than the whole. Otherwise it would evict the next bundle of
    /// the same kind, whose parts would do the same.
    ceiling: f64,
}

#[derive(Clone)]
struct QueuedRange {
    bundle: Bundle,
    candidates: RegisterMask,
    /// Spill cost by size. A range evicts only lighter ones, so evictions end.
    weight: f64,
    stage: Stage,
    lineage: Lineage,
    register: Option<Register>,
}

struct Allocator<'a> {
    intervals: &'a Intervals<'a>,
    ranges: Vec<QueuedRange>,
    queue: BinaryHeap<(bool, usize, Reverse<usize>)>,
    matrix: Matrix,
    assignment: RegisterAssignment,
}

pub fn allocate(intervals: &Intervals, budget: &Budget) -> Result<RegisterAssignment, Failure> {
    let mut allocator = Allocator {
        intervals,
        ranges: Vec::new(),
        queue: BinaryHeap::new(),
        matrix: Matrix::new(intervals.count()),
        assignment: RegisterAssignment::default(),
    };
    for bundle in &intervals.bundles {
        let (depth, ceiling) = (0, f64::INFINITY);
        allocator.add(bundle.clone(), Lineage { depth, ceiling });
    }
    while let Some((_, _, Reverse(id))) = allocator.queue.pop() {
        budget.spend(intervals.scan_effort())?;
        allocator.place(id, budget)?;
    }
    allocator.recolour(budget)?;
    Ok(allocator.assignment)
}

impl Allocator<'_> {
    fn add(&mut self, bundle: Bundle, lineage: Lineage) {
        let candidates = bundle.candidates(self.intervals);
        let (stage, weight) = if bundle.is_minimal(self.intervals) {
            let need = bundle.lanes().len() as f64 / candidates.len().max(1) as f64;
            (Stage::Minimal, UNSPILLABLE * need)
        } else {
            let size = (bundle.size() + SIZE_BIAS) as f64;
            let weight = bundle.spill_cost(self.intervals) / size;
            (Stage::Assign, weight.min(lineage.ceiling))
        };
        self.ranges.push(QueuedRange {
            bundle,
            candidates,
            weight,
            stage,
            lineage,
            register: None,
        });
        self.enqueue(self.ranges.len() - 1);
    }

    fn add_part(&mut self, piece: &Piece, spans: Vec<Span>, lineage: Lineage) {
        if let Some(bundle) = Bundle::new([piece.with(spans)]) {
            self.add(bundle, lineage);
        }
    }

    fn enqueue(&mut self, id: usize) {
        let range = &self.ranges[id];
        self.queue.push((
            range.stage != Stage::Split,
            range.bundle.size(),
            Reverse(id),
        ));
    }

    fn place(&mut self, id: usize, budget: &Budget) -> Result<(), Failure> {
        let range = self.ranges[id].clone();
        if let Some(register) = self.choose_register(&range) {
            for victim in self.matrix.rivals(&range.bundle, register).sorted().dedup() {
                self.unassign(victim);
                self.enqueue(victim);
            }
            self.assign(id, register);
            return Ok(());
        }
        match (range.stage, range.bundle.alone()) {
            (Stage::Minimal, _) => return Err(COMPETING_OPERANDS),
            (Stage::Assign, _) => {
                self.ranges[id].stage = Stage::Split;
                self.enqueue(id);
            }
            (Stage::Split, None) => self.split_bundle(&range),
            (Stage::Split, Some(piece)) => {
                if range.lineage.depth >= MAX_DEPTH
                    || !self.split_region(piece, range.lineage, budget)?
                {
                    self.split_blocks_or_spill(piece, range.lineage);
                }
            }
        }
        Ok(())
    }

    /// A free register, or one whose occupants are worth evicting.
    fn choose_register(&self, range: &QueuedRange) -> Option<Register> {
        let (intervals, assignment, bundle) = (self.intervals, &self.assignment, &range.bundle);
        let (savings, lanes) = (assignment.savings(intervals, bundle), bundle.lanes());
        let save_price = |register: Register| assignment.save_price(intervals, &lanes, register);
        let price = |register: Register| save_price(register) - savings[register];
        // A first write to a callee-saved register must be cheaper than the spill that it avoids.
        let spill_cost = bundle.spill_cost(intervals) + savings.iter().sum::<f64>();
        let is_worth_it =
            |&r: &Register| range.stage == Stage::Minimal || save_price(r) <= spill_cost;
        // What a split left over, with no access and no neighbour in a register, gains nothing from
        // one.
        if spill_cost == 0.0 && range.lineage.depth > 0 && range.stage != Stage::Minimal {
            return None;
        }
        let candidates = range.candidates.iter().filter(is_worth_it);
        let (free, taken): (Vec<_>, Vec<_>) =
            candidates.partition(|&register| self.matrix.is_free(bundle, register));
        let best_free = cheapest(free.into_iter().map(|register| (price(register), register)));

        let evictions = taken.into_iter().filter_map(|register| {
            let is_better =
                |lost: f64| best_free.is_none_or(|(free, _)| price(register) + lost < free);
            let is_hinted = best_free.is_none() || savings[register] > 0.0;
            let rivals = || self.matrix.rivals(bundle, register);
            if !is_hinted
                || !is_better(0.0)
                || rivals().any(|id| self.ranges[id].weight >= range.weight)
            {
                return None;
            }
            let victims = rivals().unique().map(|id| &self.ranges[id]).collect_vec();
            let loss = |victim: &&QueuedRange| {
                Some(assignment.savings(intervals, &victim.bundle)[victim.register?])
            };
            if best_free.is_some() && !is_better(victims.iter().filter_map(loss).sum()) {
                return None;
            }
            let weights = victims.iter().map(|victim| victim.weight);
            Some((weights.fold(0.0, f64::max), register))
        });
        cheapest(evictions)
            .or(best_free)
            .map(|(_, register)| register)
    }

    fn assign(&mut self, id: usize, register: Register) {
        let range = &mut self.ranges[id];
        range.register = Some(register);
        self.matrix.insert(id, &range.bundle, register);
        self.assignment.assign(&range.bundle, register);
    }

    fn unassign(&mut self, id: usize) {
        let range = &mut self.ranges[id];
        if let Some(register) = range.register.take() {
            self.matrix.remove(&range.bundle, register);
            self.assignment.unassign(&range.bundle);
        }
    }

    /// Cuts it before the middle one of its runs or, if there is only one, copies it apart.
    fn split_bundle(&mut self, QueuedRange { bundle, weight, .. }: &QueuedRange) {
        let runs = bundle.runs(self.intervals);
        let parts = if runs.len() > 1 {
            let cut = runs[runs.len() / 2] + READ;
            let halves = [bundle.start..cut, cut..bundle.end].into_iter();
            halves.filter_map(|half| bundle.within(half)).collect()
        } else {
            bundle.apart(self.intervals)
        };
        let (depth, ceiling) = (u32::from(!runs.is_empty()), *weight);
        for part in parts {
            self.add(part, Lineage { depth, ceiling });
        }
    }

    /// Splits off the region, around calls and other ranges, in which some register saves most.
    fn split_region(
        &mut self,
        piece: &Piece,
        lineage: Lineage,
        budget: &Budget,
    ) -> Result<bool, Failure> {
        let (intervals, var) = (self.intervals, piece.var);
        let segments = Segments::new(intervals, var, &piece.spans);
        let lanes = (0..piece.width as isize).collect_vec();
        let candidates = |span: &Span| intervals.candidates(var, std::slice::from_ref(span));
        let candidates = segments.spans.iter().map(candidates).collect_vec();
        let obstacles = intervals.variables[var].allowed.iter().map(|register| {
            let is_blocked = |(span, candidates): (&Span, &RegisterMask)| {
                let mut cells = register..register + piece.width;
                !candidates.contains(register)
                    || cells.any(|cell| self.matrix.occupants(cell, span).next().is_some())
            };
            (
                self.assignment.save_price(intervals, &lanes, register),
                segments
                    .spans
                    .iter()
                    .zip(&candidates)
                    .map(is_blocked)
                    .collect(),
            )
        });
        let Some((inside, outside)) = segments.best_split(obstacles.collect(), budget)? else {
            return Ok(false);
        };
        let depth = lineage.depth + 1;
        for spans in [inside, outside] {
            self.add_part(piece, spans, Lineage { depth, ..lineage });
        }
        Ok(true)
    }

    /// Keeps a range for each block that has several uses, if that is a smaller one, and spills the
    /// rest.
    fn split_blocks_or_spill(&mut self, piece: &Piece, lineage: Lineage) {
        let intervals = self.intervals;
        let size = |spans: &[Span]| spans.iter().map(Span::len).sum::<usize>();
        let uses = intervals.uses_in(piece.var, &piece.spans);
        let uses = uses.map(|used| used.span.clone());
        for (_, uses) in &uses.chunk_by(|span| intervals.timeline.rank(span.start)) {
            let uses = uses.collect_vec();
            let last = &uses[uses.len() - 1];
            let window = uses[0].start..last.end.max(base(last.start) + STRIDE);
            let local = clip(&piece.spans, window).collect_vec();
            if uses.len() > 1 && size(&local) < size(&piece.spans) {
                let depth = lineage.depth.min(MAX_DEPTH - 1);
                self.add_part(piece, local, Lineage { depth, ..lineage });
            } else {
                for span in uses {
                    self.add_part(piece, vec![span], lineage);
                }
            }
        }
    }

    /// Moves ranges to free registers that mend broken hints. Each move saves copies, and two
    /// rounds get most.
    fn recolour(&mut self, budget: &Budget) -> Result<(), Failure> {
        for id in (0..self.ranges.len()).cycle().take(2 * self.ranges.len()) {
            budget.spend(1)?;
            let range = &self.ranges[id];
            let Some(own) = range.register else { continue };
            let savings = self.assignment.savings(self.intervals, &range.bundle);
            let lanes = range.bundle.lanes();
            let price = |register: Register| {
                self.assignment.save_price(self.intervals, &lanes, register) - savings[register]
            };
            let (candidates, least) = (range.candidates.iter(), price(own));
            let better =
                candidates.filter(|&r| price(r) < least && self.matrix.is_free(&range.bundle, r));
            if let Some((_, register)) =
                cheapest(better.map(|register| (price(register), register)))
            {
                self.unassign(id);
                self.assign(id, register);
            }
        }
        Ok(())
    }
}
