//! Linear scan with interval splitting, after Wimmer and Mössenböck.

mod splitting;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use oa_core::budget::Budget;
use splitting::{best_split, exit_after, exit_before, next_wish};

use super::assignment::{RegisterAssignment, cheapest};
use super::bundle::{Bundle, Piece};
use super::intervals::{Intervals, Use, Var};
use super::matrix::Matrix;
use super::registers::{Register, RegisterMask};
use super::timeline::{Point, READ, STRIDE, Span, base, covers};
use super::{COMPETING_OPERANDS, Failure};

const NEVER: Point = Point::MAX - STRIDE;

/// An active or inactive interval.
struct Holder {
    bundle: Bundle,
    register: Register,
    /// The instruction at which it has pushed others aside, and so must not be pushed in turn.
    pinned_at: Option<Point>,
}

/// The interval that is being placed.
struct Current<'a> {
    bundle: &'a Bundle,
    /// Each use that rules registers out, with those that it leaves the bundle.
    refusals: Vec<(Point, RegisterMask)>,
}

struct LinearScan<'a> {
    intervals: &'a Intervals<'a>,
    /// By start, then by how many registers would do; with a position in `waiting`.
    unhandled: BinaryHeap<Reverse<(Point, usize, Var, usize)>>,
    waiting: Vec<Option<Bundle>>,
    holders: Vec<Holder>,
    matrix: Matrix,
    assignment: RegisterAssignment,
}

pub fn allocate(intervals: &Intervals, budget: &Budget) -> Result<RegisterAssignment, Failure> {
    let mut scan = LinearScan {
        intervals,
        unhandled: BinaryHeap::new(),
        waiting: Vec::new(),
        holders: Vec::new(),
        matrix: Matrix::new(intervals.count()),
        assignment: RegisterAssignment::default(),
    };
    for bundle in &intervals.bundles {
        scan.enqueue(bundle, 0);
    }
    while let Some(Reverse((.., position))) = scan.unhandled.pop() {
        budget.spend(intervals.scan_effort())?;
        let bundle = &scan.waiting[position].take().expect("it was queued once");
        let current = &Current::new(intervals, bundle);
        if scan.take_free_register(current)
            || scan.take_blocked_register(current)
            || scan.push_aside(current)
        {
            continue;
        }
        if bundle.alone().is_some() || bundle.is_minimal(intervals) {
            return Err(COMPETING_OPERANDS);
        }
        for part in bundle.apart(intervals) {
            scan.enqueue(&part, 0);
        }
    }
    Ok(scan.assignment)
}

impl<'a> Current<'a> {
    fn new(intervals: &Intervals, bundle: &'a Bundle) -> Self {
        let mut refusals = Vec::new();
        for piece in &bundle.pieces {
            let all = &intervals.variables[piece.var].allowed;
            refusals.push((piece.spans[0].start, all.shifted(-piece.offset)));
            let uses = intervals.uses_in(piece.var, &piece.spans);
            let narrow = uses.filter(|used| !used.allowed.includes(all));
            refusals.extend(narrow.map(|own| (own.span.start, own.allowed.shifted(-piece.offset))));
        }
        refusals.sort_by_key(|own| own.0);
        Self { bundle, refusals }
    }

    fn registers<'i>(&self, intervals: &'i Intervals) -> impl Iterator<Item = Register> + use<'i> {
        intervals.variables[self.bundle.first().var].allowed.iter()
    }

    /// Where a fixed operand, a clobber or one of its own uses ends its stay in a register.
    fn blocked_at(&self, intervals: &Intervals, register: Register) -> Point {
        let reserved =
            |own: &Piece| intervals.first_reserved(own.at(register)?, own.var, &own.spans);
        let refusal = self.refusals.iter().find(|own| !own.1.contains(register));
        let reserved = self.bundle.pieces.iter().filter_map(reserved);
        reserved.fold(refusal.map_or(NEVER, |own| own.0), Point::min)
    }
}

impl<'a> LinearScan<'a> {
    /// Queues what the bundle has from a point on.
    fn enqueue(&mut self, bundle: &Bundle, from: Point) {
        // No register can be entered in the middle of an instruction, except by its def.
        let from = if from % STRIDE > READ {
            base(from) + STRIDE
        } else {
            from
        };
        if let Some(rest) = bundle.within(from..NEVER) {
            let (start, var) = (rest.start, rest.first().var);
            let due = self.intervals.variables[var].next_use(start..start + 1);
            let choices = due.map_or(usize::MAX, |used| used.allowed.len() / rest.lanes().len());
            self.unhandled
                .push(Reverse((start, choices, var, self.waiting.len())));
            self.waiting.push(Some(rest));
        }
    }

    /// The points for which the bundle next needs a register without a break.
    fn next_need(&self, bundle: &Bundle, from: Point) -> Option<Span> {
        let next = |piece: &Piece| -> Option<&Use> {
            let window = from.max(piece.spans[0].start)..piece.spans.last()?.end;
            let used = self.intervals.variables[piece.var].next_use(window.clone());
            used.filter(|_| !window.is_empty())
        };
        let uses = bundle.pieces.iter().filter_map(next);
        let used = uses.min_by_key(|used| used.span.start)?.span.clone();
        if bundle.alone().is_some() {
            return Some(used);
        }
        let start = used.start.min(base(used.start) + READ);
        Some(start..exit_after(self.intervals, bundle, used.end))
    }

    /// The last point at which the interval can leave a register, if it evicts none.
    fn exit(&self, current: &Current, register: Register) -> Point {
        let blocked = current.blocked_at(self.intervals, register);
        let taken = self.matrix.first_conflict(current.bundle, register);
        exit_before(
            self.intervals,
            current.bundle,
            taken.map_or(blocked, |own| own.min(blocked)),
        )
    }

    /// How long the interval can stay in a free register, of those that are free until `needed`,
    /// and the first register that allows it.
    fn longest_stay(&self, current: &Current, needed: Point) -> Option<(Point, Register)> {
        let (end, mut longest) = (current.bundle.end, None);
        for register in current.registers(self.intervals) {
            let exit = self.exit(current, register);
            if exit >= needed && longest.is_none_or(|(other, _)| exit > other) {
                longest = Some((exit.min(end), register));
                if exit >= end {
                    break;
                }
            }
        }
        longest
    }

    fn take_free_register(&mut self, current: &Current) -> bool {
        let (intervals, bundle) = (self.intervals, current.bundle);
        let need = self.next_need(bundle, bundle.start);
        // A stay must serve a use, or there was no point in entering.
        let first_access = bundle.accesses(intervals).min();
        let needed = need.as_ref().map_or(bundle.end, |own| own.end);
        let needed = needed.min(first_access.map_or(NEVER, |first| first + 1));
        let Some((longest, first)) = self.longest_stay(current, needed) else {
            return false;
        };
        let Some(stay) = bundle.within(0..longest) else {
            return false;
        };
        let (savings, lanes) = (self.assignment.savings(intervals, &stay), stay.lanes());
        let price_of = |own| self.assignment.save_price(intervals, &lanes, own) - savings[own];
        let (mut price, mut register) = (price_of(first), first);
        // A price is much quicker to find than an exit, which matters in a file of thousands.
        for own in current.registers(intervals).filter(|&own| own > first) {
            let is_cheaper = price_of(own).total_cmp(&price).is_lt();
            if is_cheaper && self.exit(current, own) >= longest.max(needed) {
                (price, register) = (price_of(own), own);
            }
        }
        let is_constant = |own: &Piece| intervals.variables[own.var].remat_cost.is_some();
        let is_cheaper_spilled = bundle.alone().is_some_and(is_constant)
            && need.is_none_or(|own| own.start > bundle.start)
            && price > bundle.spill_cost(intervals);
        if is_cheaper_spilled {
            self.spill(bundle, bundle.start);
        } else {
            self.occupy(bundle, register, needed, longest);
        }
        true
    }

    /// Spills whichever is needed last: the current interval, or the holders of one register. It
    /// fails if all of them are needed at once.
    fn take_blocked_register(&mut self, current: &Current) -> bool {
        let (intervals, bundle) = (self.intervals, current.bundle);
        let Some(need) = self.next_need(bundle, bundle.start) else {
            return true;
        };
        let options = current.registers(intervals).filter_map(|register| {
            let exit = exit_before(intervals, bundle, current.blocked_at(intervals, register));
            if exit < need.end {
                return None;
            }
            let (stay, mut wanted_back) = (bundle.within(0..exit)?, exit);
            for rival in self.matrix.rivals(&stay, register).dedup() {
                let rival = &self.holders[rival].bundle;
                let vacated = exit_before(intervals, rival, bundle.start);
                if self
                    .next_need(rival, vacated)
                    .is_some_and(|own| own.start < need.end)
                {
                    return None;
                }
                let wishes = rival
                    .pieces
                    .iter()
                    .filter_map(|own| next_wish(intervals, own.var, vacated));
                wanted_back = wishes.fold(wanted_back, Point::min);
            }
            Some((wanted_back, Reverse(register), exit))
        });
        let is_due = need.start <= bundle.start;
        match options.max() {
            Some((wanted_back, Reverse(register), exit)) if is_due || wanted_back >= need.end => {
                let stay = bundle.within(0..exit).expect("it has the use");
                for rival in self.matrix.rivals(&stay, register).sorted().dedup() {
                    self.evict(rival, bundle.start);
                }
                self.occupy(bundle, register, need.end, exit);
            }
            _ if !is_due => self.spill(bundle, bundle.start),
            _ => return false,
        }
        true
    }

    /// Takes a register whose holders are needed at once, but can move to others before the
    /// instruction. The fewest are moved.
    fn push_aside(&mut self, current: &Current) -> bool {
        let (intervals, bundle) = (self.intervals, current.bundle);
        let need = self
            .next_need(bundle, bundle.start)
            .expect("it could not be spilled");
        let stay = bundle.within(0..need.end).expect("it has the use");
        let (instruction, savings) = (
            base(bundle.start),
            self.assignment.savings(intervals, &stay),
        );
        let cut = bundle.start.min(instruction + READ);
        let options = current.registers(intervals).filter_map(|register| {
            if current.blocked_at(intervals, register) < need.end {
                return None;
            }
            let mut price = -savings[register];
            for rival in self.matrix.rivals(&stay, register).unique() {
                let rival = &self.holders[rival];
                if rival.pinned_at == Some(instruction)
                    || exit_before(intervals, &rival.bundle, cut) < cut
                {
                    return None;
                }
                let moved = rival
                    .bundle
                    .pieces
                    .iter()
                    .filter(|own| covers(&own.spans, cut));
                let cost: f64 = moved
                    .map(|own| intervals.variables[own.var].copy_cost)
                    .sum();
                price += cost * intervals.timeline.freq(cut);
            }
            Some((price, register))
        });
        let Some((_, register)) = cheapest(options) else {
            return false;
        };
        for rival in self.matrix.rivals(&stay, register).sorted().dedup() {
            let whole = self.shorten(rival, cut);
            self.enqueue(&whole, cut);
        }
        let exit = self.exit(current, register).max(need.end);
        self.occupy(bundle, register, need.end, exit);
        self.holders
            .last_mut()
            .expect("it was just added")
            .pinned_at = Some(instruction);
        true
    }

    /// Gives the register to the interval until at least `needed` and at most `exit`, and queues
    /// the rest.
    fn occupy(&mut self, bundle: &Bundle, register: Register, needed: Point, exit: Point) {
        let mut end = bundle.end;
        if exit < end {
            let kept = bundle
                .accesses(self.intervals)
                .filter(|&point| point < exit)
                .max();
            let kept = kept.map_or(needed, |point| needed.max(point + 1));
            // Leaving before the reads lets the rest move straight to another register.
            let latest = if kept <= base(exit) + READ {
                exit.min(base(exit) + READ)
            } else {
                exit
            };
            end = best_split(self.intervals, bundle, kept - 1, latest);
            self.enqueue(bundle, end);
        }
        self.hold(bundle, register, end, None);
    }

    fn hold(&mut self, whole: &Bundle, register: Register, end: Point, pinned_at: Option<Point>) {
        if let Some(bundle) = whole.within(0..end) {
            self.assignment.assign(&bundle, register);
            self.matrix.insert(self.holders.len(), &bundle, register);
            self.holders.push(Holder {
                bundle,
                register,
                pinned_at,
            });
        }
    }

    /// Ends a holder's stay at a point. Returns what it held.
    fn shorten(&mut self, holder: usize, end: Point) -> Bundle {
        let Holder {
            ref bundle,
            register,
            pinned_at,
        } = self.holders[holder];
        let whole = bundle.clone();
        self.assignment.unassign(&whole);
        self.matrix.remove(&whole, register);
        self.hold(&whole, register, end, pinned_at);
        whole
    }

    fn evict(&mut self, holder: usize, now: Point) {
        let bundle = &self.holders[holder].bundle;
        let vacated = exit_before(self.intervals, bundle, now);
        let is_active = |own: &Piece| covers(&own.spans, now) || covers(&own.spans, vacated);
        if bundle.pieces.iter().any(is_active) {
            let last = bundle
                .accesses(self.intervals)
                .filter(|&point| point < vacated)
                .max();
            let end = best_split(
                self.intervals,
                bundle,
                last.unwrap_or(bundle.start),
                vacated,
            );
            let whole = self.shorten(holder, end);
            self.spill(&whole, now);
        } else {
            let whole = self.shorten(holder, vacated);
            self.enqueue(&whole, vacated);
        }
    }

    /// Leaves the interval in memory at `start`, and queues it again where a reload for its next
    /// use is cheapest.
    fn spill(&mut self, bundle: &Bundle, start: Point) {
        if let Some(need) = self.next_need(bundle, start) {
            self.enqueue(
                bundle,
                best_split(self.intervals, bundle, start, need.start),
            );
        }
    }
}
