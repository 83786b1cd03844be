//! Makes the bundles. Each run starts as one, and takes in the variables that are copied to or from
//! its members, the most frequent copy first, for as long as none collide.
//!
//! Copies between single registers are left to the allocators.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_core::budget::checkpoint;

use super::{HintSite, Intervals, Var};
use crate::baselines::bundle::{Bundle, Piece};
use crate::baselines::registers::RegisterMask;
use crate::baselines::timeline::{GAP, Point, STRIDE, Span, base};

/// A copy between two single variables may count once one of them is in a bundle.
const ROUNDS: usize = 4;

/// A register of a variable, or of the one that it is a copy of.
type Content = (Var, usize);

#[derive(Default)]
struct Group {
    members: Vec<Var>,
    /// For the member at offset 0.
    candidates: RegisterMask,
    /// By offset and first point: the end, and what is there.
    cells: BTreeMap<(isize, Point), (Point, Content)>,
}

struct Coalescer<'a> {
    intervals: &'a Intervals<'a>,
    /// By the variable that it started as. It is empty until it is needed, and once it is merged.
    groups: Vec<Group>,
    /// Each variable's group, and its offset there.
    places: Vec<(usize, isize)>,
}

impl Group {
    fn overlapping(&self, offset: isize, span: Span) -> impl Iterator<Item = (Span, Content)> {
        checkpoint(4);
        let earlier = self.cells.range((offset, 0)..(offset, span.end)).rev();
        let earlier = earlier.map(|(&(_, start), &(end, content))| (start..end, content));
        earlier.take_while(move |(own, _)| own.end > span.start)
    }

    fn collides(&self, other: &Self, distance: isize) -> bool {
        other
            .cells
            .iter()
            .any(|(&(offset, start), &(end, content))| {
                let mut present = self.overlapping(offset + distance, start..end);
                present.any(|(_, own)| own != content)
            })
    }

    fn insert(&mut self, offset: isize, mut span: Span, content: Content) {
        for (same, _) in self.overlapping(offset, span.clone()).collect_vec() {
            self.cells.remove(&(offset, same.start));
            span = span.start.min(same.start)..span.end.max(same.end);
        }
        self.cells.insert((offset, span.start), (span.end, content));
    }
}

impl Coalescer<'_> {
    fn is_wide(&self, var: Var) -> bool {
        let (group, _) = self.places[var.index()];
        self.intervals.variables[var].width > 1 || self.groups[group].members.len() > 1
    }

    fn place_of(&mut self, var: Var) -> (usize, isize) {
        let place = self.places[var.index()];
        let (group, variable) = (&mut self.groups[place.0], &self.intervals.variables[var]);
        if group.members.is_empty() {
            group.members.push(var);
            group.candidates = self.intervals.candidates(var, &variable.spans);
            for (lane, span) in (0..variable.width).cartesian_product(&variable.spans) {
                let content = (variable.original.unwrap_or(var), lane);
                group.insert(lane as isize, span.clone(), content);
            }
        }
        place
    }

    /// Puts `b` so far after `a`, if that must be, or if it leaves them registers. Returns whether
    /// it did.
    fn join(&mut self, a: Var, b: Var, distance: isize, must: bool) -> bool {
        let ((mut kept, here), (mut gone, there)) = (self.place_of(a), self.place_of(b));
        let mut distance = here + distance - there;
        if self.groups[kept].cells.len() < self.groups[gone].cells.len() {
            (kept, gone, distance) = (gone, kept, -distance);
        }
        if kept == gone {
            return false;
        }
        let (large, small) = (&self.groups[kept], &self.groups[gone]);
        let candidates = small.candidates.shifted(-distance) & &large.candidates;
        if !must && (candidates.is_empty() || large.collides(small, distance)) {
            return false;
        }
        let (small, large) = (
            std::mem::take(&mut self.groups[gone]),
            &mut self.groups[kept],
        );
        large.candidates = candidates;
        for ((offset, start), (end, content)) in small.cells {
            large.insert(offset + distance, start..end, content);
        }
        for member in small.members {
            let place = &mut self.places[member.index()];
            *place = (kept, place.1 + distance);
            large.members.push(member);
        }
        true
    }
}

impl Intervals<'_> {
    pub(super) fn make_bundles(&mut self) {
        let places = self.coalesce();
        self.dissolve_copies(&places);
        self.cover_unspillable();
        let mut groups = SecondaryMap::<Var, Vec<Piece>>::new();
        for ((var, variable), (group, offset)) in self.variables.iter().zip(places) {
            groups[Var::new(group)].push(Piece {
                var,
                offset,
                width: variable.width,
                spans: variable.spans.clone(),
            });
        }
        let groups = groups.values_mut().map(std::mem::take);
        self.bundles = groups.filter_map(Bundle::new).collect();
    }

    fn coalesce(&self) -> Vec<(usize, isize)> {
        let places = (0..self.variables.len()).map(|own| (own, 0)).collect();
        if self.runs.is_empty() && self.variables.values().all(|own| own.width == 1) {
            return places;
        }
        let mut coalescer = Coalescer {
            intervals: self,
            groups: self.variables.keys().map(|_| Group::default()).collect(),
            places,
        };
        for run in &self.runs {
            for (&(a, here), &(b, there)) in run.members.iter().tuple_windows() {
                coalescer.join(a, b, there - here, true);
            }
        }
        let mut copies = self.copies();
        for _ in 0..ROUNDS {
            copies.retain(|&(a, b)| {
                let is_due = coalescer.is_wide(a) || coalescer.is_wide(b);
                if is_due {
                    coalescer.join(a, b, 0, false);
                }
                !is_due
            });
        }
        coalescer.places
    }

    /// A use's copy that has ended in the register of its original becomes a use of that.
    fn dissolve_copies(&mut self, places: &[(usize, isize)]) {
        let mut originals = BTreeSet::new();
        let mut replaced = SecondaryMap::<Var, Option<Var>>::new();
        for copy in self.variables.keys() {
            let original = self.variables[copy].original;
            let Some(var) = original.filter(|own| places[own.index()] == places[copy.index()])
            else {
                continue;
            };
            let mut used = std::mem::take(&mut self.variables[copy]).uses.remove(0);
            let (variable, at) = (&mut self.variables[var], base(used.span.start));
            let position = variable.spans.partition_point(|own| own.end <= at + GAP);
            let span = &mut variable.spans[position];
            span.end = span.end.max(used.span.end);
            // What is left after the run could not enter a register within the instruction.
            if span.end > used.span.end {
                used.span.end = at + STRIDE;
            }
            variable.add_use(used);
            replaced[copy] = Some(var);
            originals.insert(var);
        }
        for var in originals {
            self.variables[var].hints.retain(
                |hint| !matches!(hint.partner, HintSite::Of(own, _) if replaced[own].is_some()),
            );
        }
        for site in self.sites.values_mut() {
            if let HintSite::Of(var, _) = site {
                *var = replaced[*var].unwrap_or(*var);
            }
        }
    }
}
