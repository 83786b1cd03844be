//! Which bundle is in each register when. An allocator gives its bundles their numbers.

use std::collections::BTreeMap;

use oa_core::budget::checkpoint;

use super::bundle::Bundle;
use super::registers::Register;
use super::timeline::{Point, Span};

/// For each register, by first point: the end, and the bundle that is there.
pub struct Matrix(Vec<BTreeMap<Point, (Point, usize)>>);

impl Matrix {
    pub fn new(registers: usize) -> Self {
        Self(vec![BTreeMap::new(); registers])
    }

    pub fn insert(&mut self, id: usize, bundle: &Bundle, register: Register) {
        for (cell, spans) in bundle.cells(register) {
            self.0[cell].extend(spans.iter().map(|span| (span.start, (span.end, id))));
        }
    }

    pub fn remove(&mut self, bundle: &Bundle, register: Register) {
        for (cell, spans) in bundle.cells(register) {
            for span in spans {
                self.0[cell].remove(&span.start);
            }
        }
    }

    /// Those in a register during a span, the last first, each with a point at which it is.
    pub fn occupants(&self, cell: Register, span: &Span) -> impl Iterator<Item = (Point, usize)> {
        let earlier = self
            .0
            .get(cell)
            .into_iter()
            .flat_map(|own| own.range(..span.end).rev());
        earlier
            .inspect(|_| checkpoint(2))
            .take_while(|(_, (end, _))| *end > span.start)
            .map(|(&start, &(_, id))| (start.max(span.start), id))
    }

    /// Those in the way of the bundle at this register, with repetitions.
    pub fn rivals(&self, bundle: &Bundle, register: Register) -> impl Iterator<Item = usize> {
        bundle.cells(register).flat_map(move |(cell, spans)| {
            let occupants = spans
                .iter()
                .flat_map(move |span| self.occupants(cell, span));
            occupants.map(|(_, id)| id)
        })
    }

    pub fn is_free(&self, bundle: &Bundle, register: Register) -> bool {
        self.rivals(bundle, register).next().is_none()
    }

    /// The first point at which one is in the way.
    pub fn first_conflict(&self, bundle: &Bundle, register: Register) -> Option<Point> {
        let in_cell = |(cell, spans): (Register, &[Span])| {
            spans
                .iter()
                .find_map(|span| self.occupants(cell, span).last())
        };
        let conflicts = bundle.cells(register).filter_map(in_cell);
        conflicts.map(|(point, _)| point).min()
    }
}
