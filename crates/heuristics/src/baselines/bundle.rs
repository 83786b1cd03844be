//! What an allocator places as one: parts of variables' lives, at fixed distances from each other.
//! On a classical machine each bundle has one piece.

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_core::budget::checkpoint;

use super::intervals::{Intervals, Use, Var};
use super::registers::{Register, RegisterMask};
use super::timeline::{Point, Span, base, clip, covers, without};

#[derive(Clone)]
pub struct Piece {
    pub var: Var,
    /// From the bundle's register to the variable's.
    pub offset: isize,
    pub width: usize,
    /// Sorted.
    pub spans: Vec<Span>,
}

/// It has a piece, none is empty, and they are sorted by variable. A bundle's register is that of
/// the piece that starts first.
#[derive(Clone)]
pub struct Bundle {
    pub pieces: Vec<Piece>,
    pub start: Point,
    pub end: Point,
    /// The position of the piece that starts first.
    first: usize,
}

impl Piece {
    /// Its register, where the bundle has this one.
    pub fn at(&self, register: Register) -> Option<Register> {
        register.checked_add_signed(self.offset)
    }

    pub fn with(&self, spans: Vec<Span>) -> Self {
        Self { spans, ..*self }
    }
}

impl Bundle {
    pub fn new(pieces: impl IntoIterator<Item = Piece>) -> Option<Self> {
        let pieces = pieces.into_iter().filter(|own| !own.spans.is_empty());
        let mut pieces = pieces.sorted_by_key(|own| own.var).collect_vec();
        checkpoint(pieces.len());
        let first = pieces
            .iter()
            .position_min_by_key(|own| own.spans[0].start)?;
        let origin = pieces[first].offset;
        for piece in &mut pieces {
            piece.offset -= origin;
        }
        let ends = pieces.iter().filter_map(|own| own.spans.last());
        Some(Self {
            start: pieces[first].spans[0].start,
            end: ends.map(|span| span.end).max()?,
            first,
            pieces,
        })
    }

    pub fn first(&self) -> &Piece {
        &self.pieces[self.first]
    }

    /// Its piece, if it has no other.
    pub fn alone(&self) -> Option<&Piece> {
        self.pieces.iter().exactly_one().ok()
    }

    pub fn within(&self, window: Span) -> Option<Self> {
        let cut = |own: &Piece| own.with(clip(&own.spans, window.clone()).collect());
        Self::new(self.pieces.iter().map(cut))
    }

    /// In points times registers.
    pub fn size(&self) -> usize {
        let size = |own: &Piece| own.width * own.spans.iter().map(Span::len).sum::<usize>();
        self.pieces.iter().map(size).sum()
    }

    pub fn has(&self, var: Var, point: Point) -> bool {
        let found = self.pieces.binary_search_by_key(&var, |own| own.var);
        found.is_ok_and(|position| covers(&self.pieces[position].spans, point))
    }

    /// The registers that it takes at some time, counted from its own.
    pub fn lanes(&self) -> Vec<isize> {
        let lanes = |own: &Piece| own.offset..own.offset + own.width as isize;
        self.pieces
            .iter()
            .flat_map(lanes)
            .sorted()
            .dedup()
            .collect()
    }

    /// Each register that it takes if it is at this one, with the points at which it does.
    pub fn cells(&self, register: Register) -> impl Iterator<Item = (Register, &[Span])> {
        self.pieces.iter().flat_map(move |piece| {
            let firsts = piece.at(register).into_iter();
            let cells = firsts.flat_map(|first| first..first + piece.width);
            cells.map(|cell| (cell, &piece.spans[..]))
        })
    }

    pub fn uses<'a>(
        &'a self,
        intervals: &'a Intervals,
    ) -> impl Iterator<Item = (&'a Piece, &'a Use)> {
        self.pieces.iter().flat_map(|piece| {
            let uses = intervals.uses_in(piece.var, &piece.spans);
            uses.map(move |used| (piece, used))
        })
    }

    pub fn accesses(&self, intervals: &Intervals) -> impl Iterator<Item = Point> {
        let pieces = self.pieces.iter();
        pieces.flat_map(|own| intervals.accesses(own.var, &own.spans))
    }

    /// Where it could be, if no other bundle were in the way.
    pub fn candidates(&self, intervals: &Intervals) -> RegisterMask {
        let of_piece = |own: &Piece| {
            intervals
                .candidates(own.var, &own.spans)
                .shifted(-own.offset)
        };
        let all = self.pieces.iter().map(of_piece);
        all.reduce(|all, own| all & &own).unwrap_or_default()
    }

    pub fn spill_cost(&self, intervals: &Intervals) -> f64 {
        let pieces = self.pieces.iter();
        pieces
            .map(|own| intervals.spill_cost(own.var, &own.spans))
            .sum()
    }

    /// The first points of the instructions at which its pieces are in a run.
    pub fn runs(&self, intervals: &Intervals) -> Vec<Point> {
        let related = self.uses(intervals).filter(|(_, used)| used.is_in_run);
        let instructions = related.map(|(_, used)| base(used.span.start));
        instructions.sorted().dedup().collect()
    }

    /// Whether it is one use, or the runs of one instruction, and so cannot be cut.
    pub fn is_minimal(&self, intervals: &Intervals) -> bool {
        let is_one_use = |piece: &Piece| {
            let mut uses = intervals.uses_in(piece.var, &piece.spans);
            piece.spans.len() == 1
                && uses.any(|used| {
                    used.span == piece.spans[0] && (used.is_in_run || self.pieces.len() == 1)
                })
        };
        let mut instructions = self.pieces.iter().map(|own| base(own.spans[0].start));
        instructions.all_equal() && self.pieces.iter().all(is_one_use)
    }

    /// Copies it apart: into the runs of each instruction, and what is left of each piece.
    pub fn apart(&self, intervals: &Intervals) -> Vec<Self> {
        let (mut runs, mut rests) = (BTreeMap::<Point, Vec<Piece>>::new(), Vec::new());
        for piece in &self.pieces {
            let uses = intervals.uses_in(piece.var, &piece.spans);
            let related = uses.filter(|used| used.is_in_run);
            let related = related.map(|used| used.span.clone()).collect_vec();
            for span in &related {
                let run = runs.entry(base(span.start)).or_default();
                run.push(piece.with(vec![span.clone()]));
            }
            rests.push(vec![piece.with(without(&piece.spans, &related))]);
        }
        runs.into_values()
            .chain(rests)
            .filter_map(Self::new)
            .collect()
    }
}
