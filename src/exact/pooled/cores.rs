//! Core cuts. If some threads cannot all be coloured, an allocation differs from the plan in one of the facts that
//! make them threads, or make them meet.
//!
//! Where it does not, its locations would colour them: chains show that a thread with one copy is in the same location
//! wherever it meets another, and a thread with several stands for the copies that its descendants trace back to.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::colouring::{Core, Puzzle, Tangle};
use super::cuts::{Cut, Escape};
use super::links::{Links, Node};
use crate::allocation::Action;
use crate::cost::Cost;
use crate::exact::cells::{Pool, Region};
use crate::exact::features::{self, Feature};
use crate::exact::layout::{Arrival, Point, Spot};
use crate::exact::model::Frame;

const PROVED_FOR: &[Feature] = features::FORMAT_1;

struct Argument<'a> {
    puzzle: Puzzle<'a>,
    frame: Frame<'a>,
    /// For each thread, where its location matters.
    terminals: BTreeMap<usize, BTreeSet<Node>>,
    /// The ways in which something other than one thread can fail.
    shared: Vec<Escape>,
    /// The threads that something besides overlap ties to others.
    bound: BTreeSet<usize>,
    anchors: Vec<Spot>,
}

/// `None` if the core rests on something that a cut cannot state.
pub fn cut(puzzle: Puzzle, core: &Core) -> Option<Cut> {
    let Puzzle { plan, threads, graph, tangles } = puzzle;
    let is_member = |thread: &usize| core.threads.contains(thread);
    let has_relation = threads.relations.iter().any(|(a, b, _)| is_member(a) && is_member(b));
    (features::allows(plan.frame.task, PROVED_FOR) && !has_relation).then_some(())?;
    let terminals = core.threads.iter().map(|&thread| (thread, BTreeSet::new())).collect();
    let mut argument = Argument {
        puzzle,
        frame: plan.frame,
        terminals,
        shared: Vec::new(),
        bound: BTreeSet::new(),
        anchors: Vec::new(),
    };
    let pool = argument.rationed_pool()?;
    argument.add_meetings(
        core.threads
            .iter()
            .copied()
            .array_combinations()
            .map(|[a, b]| (a, b))
            .filter(|&(a, b)| graph.meet(a, b))
            .collect(),
    )?;
    argument.add_descents()?;
    core.tangles.iter().try_for_each(|&tangle| argument.add_tangle(&tangles[tangle]))?;
    argument.conclude(pool)
}

impl Argument<'_> {
    /// The pool with a save cost that the threads' cells reach into, if any. The colouring must have offered each
    /// thread all of its cell, but for the unpaid registers of that pool, which nothing may tell from the paid ones.
    fn rationed_pool(&self) -> Option<Option<Pool>> {
        let Puzzle { plan, threads, graph, .. } = self.puzzle;
        let priced = self.frame.cells.pools.iter().filter(|(_, data)| data.save_price > Cost::ZERO).collect_vec();
        let mut pools = BTreeSet::new();
        for &thread in self.terminals.keys() {
            let cell = &self.frame.cells.all[threads.all[thread].cell];
            let missing = cell.locations.iter().filter(|at| graph.domain(thread).binary_search(at).is_err());
            for &(pool, data) in
                priced.iter().filter(|(_, data)| cell.locations.iter().any(|&at| data.registers.overlaps(at)))
            {
                let is_even = graph.is_even[pool];
                (threads.all[thread].is_written && (is_even || plan.room(pool) == data.registers.len()))
                    .then_some(())?;
                pools.extend(is_even.then_some(pool));
            }
            let is_unpaid = |at| pools.iter().any(|&pool| self.frame.cells.pools[pool].registers.overlaps(at));
            missing.copied().all(is_unpaid).then_some(())?;
            // A thread is offered more slots than it has neighbours, so more could not help.
            (!cell.is_boundless
                || graph.domain(thread).len()
                    >= self.terminals.keys().map(|&other| threads.all[other].count as usize).sum())
            .then_some(())?;
        }
        pools.into_iter().at_most_one().ok()
    }

    /// The thread's copy at a point, or the operand that writes it there.
    fn node_at(&self, thread: usize, point: Point) -> Option<Node> {
        let (Puzzle { plan, threads, .. }, layout) = (self.puzzle, self.frame.layout);
        if let Some((spot, _)) = layout.spots_at(point).find(|&(spot, _)| threads.of_spot[spot].contains(&thread)) {
            return Some(Node::Copy(spot, self.region(thread, spot)));
        }
        let Arrival::Stop(stop) = layout.points[point].arrival else { return None };
        let (choice, regions) = plan.stops[stop].as_ref()?;
        let Action::Run { form, .. } = choice.action else { return None };
        let operand = self.frame.task.recipe(choice.action).defs().find(|&def| threads.of_stop[stop][def] == thread)?;
        Some(Node::Operand { stop, form, operand, region: regions[operand] })
    }

    fn region(&self, thread: usize, spot: Spot) -> Region {
        let shelf = self.frame.cells.shelf(self.frame.layout.spots[spot].value);
        let bin = shelf.bins.iter().position(|&cell| cell == self.puzzle.threads.all[thread].cell);
        shelf.region_of(bin.expect("a spot's threads are in its bins"))
    }

    fn add_terminal(&mut self, thread: usize, node: Node) {
        self.terminals.entry(thread).or_default().insert(node);
    }

    fn anchor(&mut self, thread: usize, point: Point) -> Option<()> {
        let node = self.node_at(thread, point)?;
        if let Node::Copy(spot, _) = node {
            self.anchors.push(spot);
        }
        self.add_terminal(thread, node);
        Some(())
    }

    /// Few points at which all the pairs meet, and if possible such as have rows already.
    fn add_meetings(&mut self, mut pairs: Vec<(usize, usize)>) -> Option<()> {
        let mut present = BTreeMap::<u32, Vec<usize>>::new();
        for &thread in self.terminals.keys() {
            self.puzzle.threads.all[thread]
                .spans
                .iter()
                .flat_map(Clone::clone)
                .for_each(|point| present.entry(point).or_default().push(thread));
        }
        let is_watched = |point: &u32| self.frame.stations.is_watched(Point::from_u32(*point));
        let groups = present
            .into_iter()
            .sorted_by_key(|(point, _)| !is_watched(point))
            .unique_by(|(_, group)| group.clone())
            .collect_vec();
        while !pairs.is_empty() {
            let covers = |group: &[usize], (a, b): &(usize, usize)| {
                group.binary_search(a).is_ok() && group.binary_search(b).is_ok()
            };
            let (point, group) =
                groups.iter().rev().max_by_key(|(_, group)| pairs.iter().filter(|pair| covers(group, pair)).count())?;
            let covered =
                pairs.extract_if(.., |pair| covers(group, pair)).flat_map(<[usize; 2]>::from).unique().collect_vec();
            (!covered.is_empty()).then_some(())?;
            covered.into_iter().try_for_each(|thread| self.anchor(thread, Point::from_u32(*point)))?;
        }
        Some(())
    }

    fn add_descents(&mut self) -> Option<()> {
        let threads = self.puzzle.threads;
        for descent in &threads.descents {
            if self.terminals.contains_key(&descent.later) && self.terminals.contains_key(&descent.earlier) {
                let (later, earlier) = descent.link?;
                let from = Node::Copy(earlier, self.region(descent.earlier, earlier));
                self.add_terminal(descent.later, later);
                self.add_terminal(descent.earlier, from);
                self.bound.extend([descent.later, descent.earlier]);
                // The copy that one descendant traces back to has to be the thread's own.
                for (thread, node) in [(descent.earlier, from), (descent.later, later)] {
                    if let Node::Copy(spot, region) = node {
                        self.shared.push(Escape::CopiesOver(spot, region, threads.all[thread].count));
                    }
                }
                if let Node::Copy(spot, region) = later {
                    self.shared.push(Escape::WrittenOver(spot, region, descent.written));
                }
            }
        }
        Some(())
    }

    /// A value with one copy in a zone, and one move within it, has to be read before another overwrites it.
    fn add_tangle(&mut self, tangle: &Tangle) -> Option<()> {
        let (Frame { task, layout, cells, .. }, threads) = (self.frame, self.puzzle.threads);
        let gap = &layout.gaps[tangle.gap];
        let zones = tangle.overwrites.iter().flat_map(|&(new, old)| [new, old]).map(|thread| threads.all[thread].zone);
        (zones.into_iter().all_equal() && !task.target.moves.values().any(|mv| mv.is_swap)).then_some(())?;
        for (thread, point) in tangle.overwrites.iter().flat_map(|&(new, old)| [(new, gap.to), (old, gap.from)]) {
            let Node::Copy(spot, region) = self.node_at(thread, point)? else { return None };
            let value = layout.spots[spot].value;
            (threads.all[thread].count == 1).then_some(())?;
            self.anchor(thread, point)?;
            self.bound.insert(thread);
            let others = cells.shelf(value).zones[region.zone]
                .1
                .clone()
                .map(|bin| cells.shelf(value).region_of(bin))
                .filter(|&other| other != region);
            if point == gap.to {
                self.shared.extend(others.map(|other| Escape::Written(spot, other)));
                self.shared.extend([Escape::WrittenOver(spot, region, 1), Escape::Imported(spot, region.zone)]);
            } else {
                self.shared.extend(others.map(|other| Escape::Present(spot, other)));
                self.shared.extend([Escape::Several(spot, region), Escape::Absent(spot, region)]);
            }
        }
        Some(())
    }

    /// The ways in which a thread can fail to keep its locations between its terminals.
    fn escapes_of(&self, links: &Links, thread: usize) -> Option<Vec<Escape>> {
        let (threads, layout) = (self.puzzle.threads, self.frame.layout);
        if threads.all[thread].count == 1 {
            return links.tree(&self.terminals[&thread].iter().copied().collect_vec());
        }
        let spots = layout.spots.keys().filter(|&spot| threads.of_spot[spot].contains(&thread)).collect_vec();
        let (last, region) = (*spots.last()?, self.region(thread, spots[0]));
        let ends = [Escape::Absent(last, region), Escape::CopiesOver(last, region, threads.all[thread].count)];
        Some(spots[1..].iter().map(|&spot| Escape::Written(spot, region)).chain(ends).collect())
    }

    /// One more paid register would serve a thread that is free to take it, so each such thread that fails
    /// saves the others at most one.
    fn conclude(self, pool: Option<Pool>) -> Option<Cut> {
        let (Puzzle { plan, threads, .. }, Frame { layout, cells, .. }) = (self.puzzle, self.frame);
        let is_shown = |spot: &Spot| threads.of_spot[*spot].iter().any(|thread| self.terminals.contains_key(thread));
        let values: BTreeSet<_> = layout.spots.keys().filter(is_shown).map(|spot| layout.spots[spot].value).collect();
        let links = Links::within_cells(plan, &values);
        let need = pool.map_or(0, |pool| plan.room(pool)) + 1;
        let mut parts = vec![(Cut::any_of(self.shared.clone(), Vec::new()), need)];
        for &thread in self.terminals.keys() {
            let locations = &cells.all[threads.all[thread].cell].locations;
            let is_served =
                pool.is_some_and(|pool| locations.iter().any(|&at| cells.pools[pool].registers.overlaps(at)));
            let is_free = is_served && threads.all[thread].count == 1 && !self.bound.contains(&thread);
            parts.push((Cut::any_of(self.escapes_of(&links, thread)?, Vec::new()), if is_free { 1 } else { need }));
        }
        let escapes = parts.iter().flat_map(|(part, weight)| {
            part.escapes.iter().flat_map(|&escape| std::iter::repeat_n(escape, *weight as usize))
        });
        let escapes = escapes.chain(pool.map(Escape::Paid)).sorted_unstable().collect_vec();
        // A zone with one bin has no flag for a move within it, unless the value is counted.
        let rewritten = escapes.iter().filter_map(|escape| match *escape {
            Escape::Written(spot, region) | Escape::WrittenOver(spot, region, _)
                if cells.shelf(layout.spots[spot].value).zones[region.zone].1.len() == 1 =>
            {
                Some((spot, region))
            }
            _ => None,
        });
        let counted = parts.iter().flat_map(|(part, _)| part.counted.clone()).chain(rewritten).dedup().collect();
        Some(Cut { escapes, need, anchors: self.anchors, counted })
    }
}
