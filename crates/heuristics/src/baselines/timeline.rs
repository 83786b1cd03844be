//! Numbers the points of a program, with its blocks in reverse post-order.
//!
//! Each instruction has four points, and so has the end of each block. A variable can enter a
//! register at the first two. It can leave one at the first three, since a store before the
//! instruction saves it from a clobber.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Inst};

use super::lowering::Lowered;

pub type Point = usize;
pub type Span = Range<Point>;

/// Inserted code runs between `GAP` and `READ`.
pub const GAP: Point = 0;
pub const READ: Point = 1;
pub const CLOBBER: Point = 2;
pub const WRITE: Point = 3;
pub const STRIDE: Point = 4;

/// The first point of the instruction that a point belongs to.
pub fn base(point: Point) -> Point {
    point - point % STRIDE
}

pub struct Timeline {
    pub spans: SecondaryMap<Block, Span>,
    /// The instructions that run, each with its first point.
    pub insts: SecondaryMap<Block, Vec<(Point, Inst)>>,
    /// Each block's first point and frequency, in order.
    starts: Vec<(Point, f64)>,
}

impl Timeline {
    pub fn new(lowered: &Lowered) -> Self {
        let program = lowered.task.program;
        let mut timeline = Self {
            spans: SecondaryMap::new(),
            insts: SecondaryMap::new(),
            starts: Vec::new(),
        };
        let mut start = 0;
        for &block in &program.dominance.order {
            let running = program.blocks[block]
                .insts
                .iter()
                .copied()
                .filter(|&inst| lowered.insts[inst].is_some());
            timeline.insts[block] = (start..).step_by(STRIDE).zip(running).collect();
            let end = start + (timeline.insts[block].len() + 1) * STRIDE;
            timeline.spans[block] = start..end;
            timeline
                .starts
                .push((start, program.blocks[block].freq.as_f64()));
            start = end;
        }
        timeline
    }

    /// The position in the order of the block that has this point.
    pub fn rank(&self, point: Point) -> usize {
        self.starts.partition_point(|&(start, _)| start <= point) - 1
    }

    pub fn freq(&self, point: Point) -> f64 {
        self.starts[self.rank(point)].1
    }

    pub fn starts_block(&self, point: Point) -> bool {
        self.starts[self.rank(point)].0 == point
    }

    pub fn block_starts(&self, window: Span) -> Vec<Point> {
        let from = &self.starts[self
            .starts
            .partition_point(|&(start, _)| start < window.start)..];
        from.iter()
            .map(|&(start, _)| start)
            .take_while(|&start| start < window.end)
            .collect()
    }
}

/// The spans of a sorted list that meet `window`, cut to it.
pub fn clip(spans: &[Span], window: Span) -> impl Iterator<Item = Span> {
    checkpoint(1);
    let first = spans.partition_point(|span| span.end <= window.start);
    let cut = spans[first..]
        .iter()
        .map(move |span| span.start.max(window.start)..span.end.min(window.end));
    cut.take_while(|span| !span.is_empty())
}

pub fn covers(spans: &[Span], point: Point) -> bool {
    checkpoint(1);
    spans
        .get(spans.partition_point(|span| span.end <= point))
        .is_some_and(|span| span.start <= point)
}

/// A sorted list less some sorted spans within it.
pub fn without(spans: &[Span], holes: &[Span]) -> Vec<Span> {
    let (mut rest, mut holes) = (Vec::new(), holes.iter().peekable());
    for span in spans {
        let mut start = span.start;
        while let Some(hole) = holes.next_if(|hole| hole.start < span.end) {
            rest.push(start..hole.start);
            start = hole.end;
        }
        rest.push(start..span.end);
    }
    rest.retain(|span| !span.is_empty());
    rest
}

/// The first point in both of two sorted lists.
pub fn first_overlap(a: &[Span], b: &[Span]) -> Option<Point> {
    a.iter()
        .find_map(|span| clip(b, span.clone()).next())
        .map(|span| span.start)
}
