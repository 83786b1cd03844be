//! Makes a draft of any plan, and an allocation of one that fits at every point, however its live
//! ranges conflict. Copies take locations piece by piece: at home, or else where they were. Whatever
//! does not match up becomes a move.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_core::budget::{Budget, Stopped};
use oa_core::cost::Frequency;
use oa_core::target::Location;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use super::groups::{Member, Placement, groups};
use super::packing::{self, Wishes};
use super::realise;
use super::realise::Sketch;
use crate::bound::pooled::live_ranges::{LiveRange, LiveRanges, Locations};
use crate::bound::pooled::plan::Plan;
use crate::bound::search::Improver;
use crate::improve::homes::homes;
use crate::model::{Frame, Point};

/// A plan is repaired if the best allocation is heavier by more than one part in so many.
const WORTH_REPAIRING: u128 = 1000;
/// The search for homes may do so much work, and one part in so many of all that was done.
const WORK_FOR_HOMES: u64 = 2000;
const WORK_PER_FURTHER: u64 = 32;
/// Packing goes on without a gain for half as long as the search has run, but at most half of this.
const MOST_PATIENCE: u64 = 60_000;
/// The hottest code runs at least so many times as often as any that counts as cold.
const HOTTER: u64 = 16;
const PIECES_PER_WORK: usize = 16;

/// What a piece continues: its live range, and the pieces before it with how often the way from
/// each runs.
#[derive(Clone, Default)]
struct Past {
    range: LiveRange,
    pieces: Vec<(u64, LiveRange)>,
}

/// Does nothing unless the plan is well below the best allocation.
pub fn run(improver: &mut Improver, plan: &Plan) -> Result<(), Stopped> {
    let is_promising = plan.weight + plan.weight.part(WORTH_REPAIRING) < improver.ceiling();
    let (layout, budget, seed) = (plan.frame.layout, improver.budget, improver.settings.seed);
    if layout.is_sparse || !is_promising {
        return Ok(());
    }
    let Some((sketch, overlaps)) = budget.timed("repair", || repaired(plan, budget, seed))? else {
        return Ok(());
    };
    if !overlaps {
        realise::offer(improver, plan, &sketch);
    }
    improver.suggest(|| sketch.to_draft(layout));
    Ok(())
}

/// With whether some of its copies overlap.
fn repaired(plan: &Plan, budget: &Budget, seed: u64) -> Result<Option<(Sketch, bool)>, Stopped> {
    let pieces = LiveRanges::pieces(plan, Frequency(u64::MAX));
    budget.spend((pieces.all.len() / PIECES_PER_WORK) as u64)?;
    let ranges = LiveRanges::new(plan);
    let mut packed = None;
    if packing::has_large_zone(plan) || ranges.are_shaped(plan.frame.task) {
        packed = packed_homes(plan, &ranges, budget, seed)?;
    }
    let (ranges, homes) = match packed {
        Some(packed) => packed,
        None => {
            let allowance = budget.slice(WORK_FOR_HOMES + budget.work_done() / WORK_PER_FURTHER);
            let homes = homes(plan, &ranges, &allowance, seed);
            (ranges, homes)
        }
    };
    let pasts = pasts(plan, &ranges, &pieces);
    let Some((locations, overlaps)) = place(plan, &pieces, &pasts, &homes) else {
        return Ok(None);
    };
    let sketch = Sketch::of_colouring(plan, &pieces, &locations);
    Ok(Some((sketch, overlaps)))
}

/// Wide values and offsets leave little choice, so the hot code is packed on its own. The rest has
/// to fit in with that, by moves that cost little.
fn packed_homes<'a>(
    plan: &Plan<'a>,
    whole: &LiveRanges,
    budget: &Budget,
    seed: u64,
) -> Result<Option<(LiveRanges<'a>, Locations)>, Stopped> {
    let Frame { task, layout, .. } = plan.frame;
    let hottest = layout
        .gaps
        .values()
        .map(|gap| gap.freq.0)
        .max()
        .unwrap_or(0);
    let cold = Frequency(hottest / HOTTER);
    let ranges = LiveRanges::pieces(plan, cold);
    let is_hot = |range: LiveRange| {
        ranges.all[range]
            .points()
            .any(|point| layout.freq(task, point) > cold)
    };
    let patience = budget.work_done().min(MOST_PATIENCE) / 2;
    // A piece saves a move if it stays where an operand of its live range is fixed.
    let mut wishes = Wishes::new();
    for node in layout.nodes.keys() {
        for (&piece, &range) in ranges.of_node[node].iter().zip(&whole.of_node[node]) {
            let mut places = whole.all[range].places.iter();
            let fixed = places.find(|place| place.len() == 1);
            wishes[piece] = fixed.and_then(|place| place.shapes()[0].locations().next());
        }
    }
    let packed = packing::pack(task, &ranges, is_hot, wishes, patience, budget, seed)?;
    Ok(packed.map(|packed| (ranges, packed.locations)))
}

/// Unit by unit, and in each the most confined pieces first.
fn place(
    plan: &Plan,
    pieces: &LiveRanges,
    pasts: &SecondaryMap<LiveRange, Past>,
    homes: &Locations,
) -> Option<(Locations, bool)> {
    let (task, units) = (plan.frame.task, units(plan.frame));
    let rank = |member: &Member| {
        let (piece, past) = (&pieces.all[member.range], &pasts[member.range]);
        let is_fixed = piece.places.iter().any(|place| place.len() == 1);
        (
            !is_fixed,
            piece.clobbers.is_empty(),
            homes[past.range].is_empty(),
            past.pieces.is_empty(),
        )
    };
    let (mut groups, is_whole) = groups(pieces);
    groups.sort_by_cached_key(|group| {
        let spans = group
            .iter()
            .flat_map(|member| &pieces.all[member.range].spans);
        (
            spans.map(|span| units[Point::from_u32(span.start)]).min(),
            group.iter().map(rank).min(),
        )
    });

    let (mut placement, mut overlaps) = (Placement::new(task, pieces), !is_whole);
    // For each register, the start and the end of each span in which it is taken.
    let mut taken = FxHashMap::<Location, BTreeMap<u32, u32>>::default();
    for group in groups {
        let first = &pieces.all[group[0].range];
        let mut wishes = Vec::new();
        for member in &group {
            let past = &pasts[member.range];
            let earlier = past.pieces.iter().flat_map(|&(freq, piece)| {
                placement.locations[piece].iter().map(move |&at| (freq, at))
            });
            wishes.extend(
                homes[past.range]
                    .iter()
                    .map(|&at| (u64::MAX, at))
                    .chain(earlier)
                    .filter_map(|(freq, at)| {
                        let start = at.start.checked_sub(u32::try_from(member.offset).ok()?)?;
                        Some((
                            Reverse(freq),
                            Location {
                                start,
                                width: task.zones.all[first.zone].width,
                                ..at
                            },
                        ))
                    }),
            );
        }
        wishes.sort_unstable();
        let is_free = |&at: &Location| {
            group.iter().all(|member| {
                let registers = placement.location(member, at).registers();
                let mut others = registers.filter_map(|register| taken.get(&register));
                others.all(|others| is_clear(others, &pieces.all[member.range].spans))
            })
        };
        // Slots never run out, so this ends even if none suits the group.
        let most = task.zones.all[first.zone].locations.len() + pieces.all.len();
        let candidates = || {
            wishes
                .iter()
                .map(|&(_, at)| at)
                .chain(first.locations(task).take(most))
        };
        let suits = |&at: &Location| placement.suits(&group, at);
        let Some(at) = candidates().filter(is_free).find(suits) else {
            let at = candidates().find(suits).or_else(|| candidates().next())?;
            placement.put(&group, at);
            overlaps = true;
            continue;
        };
        for (piece, at) in placement.put(&group, at) {
            for (register, span) in at.registers().cartesian_product(&pieces.all[piece].spans) {
                taken
                    .entry(register)
                    .or_default()
                    .insert(span.start, span.end);
            }
        }
    }
    Some((placement.locations, overlaps))
}

/// Whether none of the `taken` spans, each a start and an end, meets one of these.
fn is_clear(taken: &BTreeMap<u32, u32>, spans: &[Range<u32>]) -> bool {
    spans.iter().all(|own| {
        let last = taken.range(..own.end).next_back();
        last.is_none_or(|(_, &end)| end <= own.start)
    })
}

/// A unit is the points between which no move can go. This has the first of each point's.
fn units(frame: Frame) -> SecondaryMap<Point, Point> {
    let Frame { task, layout, .. } = frame;
    let mut joined = UnionFind::new(layout.points.len());
    for position in layout.positions.values() {
        joined.union(position.before.index(), position.after.index());
    }
    for gap in layout.gaps.values() {
        if !gap.is_open || !gap.frozen.is_empty() {
            joined.union(gap.from.index(), gap.to.index());
        }
    }
    for (edge, data) in &task.program.edges {
        joined.union(
            layout.edge_ends[edge].index(),
            layout.entries[data.to].index(),
        );
    }
    let mut firsts = FxHashMap::default();
    let mut first = |point: Point| {
        *firsts
            .entry(joined.find_mut(point.index()))
            .or_insert(point)
    };
    layout
        .points
        .keys()
        .map(|point| (point, first(point)))
        .collect()
}

fn pasts(plan: &Plan, ranges: &LiveRanges, pieces: &LiveRanges) -> SecondaryMap<LiveRange, Past> {
    let layout = plan.frame.layout;
    let mut pasts = SecondaryMap::<LiveRange, Past>::new();
    let operands = layout.positions.keys().flat_map(|position| {
        pieces.of_position[position]
            .iter()
            .zip(&ranges.of_position[position])
    });
    operands.for_each(|(&piece, &range)| pasts[piece].range = range);
    for (node, data) in &layout.nodes {
        for (&piece, &range) in pieces.of_node[node].iter().zip(&ranges.of_node[node]) {
            pasts[piece].range = range;
            let Some((source, gap)) = data.source.zip(layout.open_gap_into(node)) else {
                continue;
            };
            // A copy that the plan moves to another cell is to go there.
            let earlier = pieces.of_node[source]
                .iter()
                .filter(|&&other| pieces.all[other].cell == pieces.all[piece].cell);
            pasts[piece]
                .pieces
                .extend(earlier.map(|&other| (layout.gaps[gap].freq.0, other)));
        }
    }
    pasts
}
