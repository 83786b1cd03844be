//! Chaitin-Briggs colouring: build, reduce, select optimistically, spill everywhere, and start
//! again.

mod graph;
mod palette;

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use graph::InterferenceGraph;
use itertools::Itertools;
use oa_core::budget::Budget;
use palette::Palette;

use super::assignment::{RegisterAssignment, cheapest};
use super::bundle::Bundle;
use super::intervals::{HintSite, Intervals, Var};
use super::matrix::Matrix;
use super::registers::Register;
use super::timeline::Span;
use super::{COMPETING_OPERANDS, Failure};

/// A node of the graph, before coalescing.
struct ColouringRange {
    bundle: Bundle,
    palette: Palette,
    /// Infinite if it cannot be cut.
    spill_cost: f64,
}

pub fn allocate(intervals: &Intervals, budget: &Budget) -> Result<RegisterAssignment, Failure> {
    let mut ranges = Vec::new();
    for bundle in &intervals.bundles {
        let uses = bundle.uses(intervals).map(|(_, used)| &used.span);
        if bundle.alone().is_some_and(|own| own.spans.iter().eq(uses)) {
            ranges.extend(spill(intervals, bundle));
        } else {
            ranges.push(ColouringRange::new(intervals, bundle.clone()));
        }
    }
    loop {
        let mut graph = build(intervals, &ranges, budget)?;
        let order = graph.reduce(budget)?;
        budget.spend(order.len() as u64 * (intervals.scan_effort() - 1))?;
        let (assignment, uncoloured) = select(intervals, &ranges, &graph, &order)?;
        if uncoloured.is_empty() {
            return Ok(assignment);
        }
        for (node, range) in std::mem::take(&mut ranges).into_iter().enumerate() {
            if uncoloured.contains(&node) {
                ranges.extend(spill(intervals, &range.bundle));
            } else {
                ranges.push(range);
            }
        }
    }
}

impl ColouringRange {
    /// Fixed registers are no nodes: a range that meets one loses that colour.
    fn new(intervals: &Intervals, bundle: Bundle) -> Self {
        Self {
            palette: Palette::new(bundle.candidates(intervals), &bundle.lanes()),
            spill_cost: if bundle.is_minimal(intervals) {
                f64::INFINITY
            } else {
                bundle.spill_cost(intervals)
            },
            bundle,
        }
    }

    /// The variable, if this is all that is left of it and it can still be spilled.
    fn whole(&self) -> Option<Var> {
        let piece = self.bundle.alone()?;
        self.spill_cost.is_finite().then_some(piece.var)
    }

    /// When any piece is live.
    fn spans(&self) -> impl Iterator<Item = Span> {
        let spans = self
            .bundle
            .pieces
            .iter()
            .flat_map(|own| own.spans.iter().cloned());
        spans.sorted_by_key(|own| own.start).coalesce(|a, b| {
            if b.start < a.end {
                Ok(a.start..a.end.max(b.end))
            } else {
                Err((a, b))
            }
        })
    }
}

/// Leaves only the uses. A bundle of several pieces is copied apart first, and what has no stack
/// gets a chance in one piece.
fn spill(intervals: &Intervals, bundle: &Bundle) -> Vec<ColouringRange> {
    let mut parts = Vec::new();
    for part in bundle.apart(intervals) {
        let may_stay =
            bundle.alone().is_none() && intervals.variables[part.first().var].is_unspillable();
        if may_stay || part.alone().is_none() {
            parts.push(part);
            continue;
        }
        let uses = part.uses(intervals);
        parts.extend(
            uses.filter_map(|(own, used)| Bundle::new([own.with(vec![used.span.clone()])])),
        );
    }
    let ranges = parts
        .into_iter()
        .map(|part| ColouringRange::new(intervals, part));
    ranges.collect()
}

/// Node `n` is live range `n`.
fn build(
    intervals: &Intervals,
    ranges: &[ColouringRange],
    budget: &Budget,
) -> Result<InterferenceGraph, Failure> {
    let nodes = ranges
        .iter()
        .map(|own| (own.palette.clone(), own.spill_cost));
    let mut graph = InterferenceGraph::new(nodes);
    let spans = ranges
        .iter()
        .enumerate()
        .flat_map(|(node, range)| range.spans().map(move |span| (span, node)));
    let mut live = Vec::<(usize, usize)>::new();
    for (span, node) in spans.sorted_by_key(|(span, _)| span.start) {
        budget.spend(1)?;
        live.retain(|&(end, _)| end > span.start);
        for &(_, other) in live.iter() {
            graph.interfere(node, other);
        }
        live.push((span.end, node));
    }

    let whole = || {
        (0..)
            .zip(ranges)
            .filter_map(|(node, own)| Some((node, own, own.whole()?)))
    };
    let mut node_of = SecondaryMap::<Var, Option<usize>>::new();
    for (node, _, var) in whole() {
        node_of[var] = Some(node);
    }
    for (node, range, var) in whole() {
        for hint in intervals.hints_in(var, &range.bundle.first().spans) {
            if let HintSite::Of(other, _) = hint.partner
                && let Some(other) = node_of[other].filter(|&other| node < other)
            {
                graph.add_copy(node, other, hint.freq);
            }
        }
    }
    Ok(graph)
}

/// Colours the nodes in order, biased towards the registers of the copies that remain. Also returns
/// the ranges to spill.
fn select(
    intervals: &Intervals,
    ranges: &[ColouringRange],
    graph: &InterferenceGraph,
    order: &[usize],
) -> Result<(RegisterAssignment, BTreeSet<usize>), Failure> {
    let members = |node: usize| graph.nodes[node].members.iter().map(|&own| &ranges[own]);
    let mut assignment = RegisterAssignment::default();
    let mut matrix = Matrix::new(intervals.count());
    let mut is_coloured = vec![false; ranges.len()];
    let mut uncoloured = BTreeSet::new();
    for &node in order {
        let (data, lanes) = (&graph.nodes[node], ranges[node].bundle.lanes());
        let save_price = |register| assignment.save_price(intervals, &lanes, register);
        let mut prices = (0..intervals.count()).map(save_price).collect_vec();
        for range in members(node) {
            let savings = assignment.savings(intervals, &range.bundle);
            for (price, saving) in prices.iter_mut().zip(savings) {
                *price -= saving;
            }
        }
        // Leave to a neighbour the fixed register that it is copied from or to.
        for other in graph.all_neighbours(node) {
            let wholes = members(other).filter_map(ColouringRange::whole);
            for variable in wholes.map(|var| &intervals.variables[var]) {
                for hint in variable.hints.iter().filter(|_| !is_coloured[other]) {
                    if let HintSite::Fixed(register) = hint.partner
                        && graph.nodes[other].palette.colours.contains(register)
                    {
                        prices[register] += hint.freq * variable.copy_cost / 2.0;
                    }
                }
            }
        }

        let rivals = |register: Register| {
            let matrix = &matrix;
            members(node).flat_map(move |own| matrix.rivals(&own.bundle, register))
        };
        let colours = || data.palette.colours.iter();
        let free = colours().filter(|&own| rivals(own).next().is_none());
        let free = free.filter(|&own| save_price(own) <= data.spill_cost);
        if let Some((_, register)) = cheapest(free.map(|own| (prices[own], own))) {
            is_coloured[node] = true;
            for range in members(node) {
                assignment.assign(&range.bundle, register);
                matrix.insert(node, &range.bundle, register);
            }
        } else if data.spill_cost.is_finite() {
            uncoloured.extend(&data.members);
        } else {
            let cost = |own| {
                rivals(own)
                    .unique()
                    .map(|rival| graph.nodes[rival].spill_cost)
                    .sum()
            };
            match cheapest(colours().map(|own| (cost(own), own))) {
                Some((cost, register)) if cost.is_finite() => {
                    uncoloured.extend(rivals(register).flat_map(|own| &graph.nodes[own].members));
                }
                _ if uncoloured.is_empty() => return Err(COMPETING_OPERANDS),
                _ => {}
            }
        }
    }
    Ok((assignment, uncoloured))
}
