//! Where linear scan can split an interval, where that is cheap, and that a loop comes round to
//! its uses again.

use crate::baselines::bundle::Bundle;
use crate::baselines::intervals::{HintSite, Intervals, Var};
use crate::baselines::timeline::{CLOBBER, Point, READ, base, covers};

/// The last point, up to this one, at which the bundle can leave its register. Several pieces can
/// only do so together, before an instruction.
pub fn exit_before(intervals: &Intervals, bundle: &Bundle, mut point: Point) -> Point {
    let latest = if bundle.alone().is_some() {
        CLOBBER
    } else {
        READ
    };
    loop {
        point = point.min(base(point) + latest);
        let mut variables = bundle
            .pieces
            .iter()
            .map(|own| &intervals.variables[own.var]);
        match variables.find_map(|own| own.use_across(point)) {
            Some(used) => point = used.span.start,
            None => return point,
        }
    }
}

/// The first point, from this one on, at which it can.
pub fn exit_after(intervals: &Intervals, bundle: &Bundle, point: Point) -> Point {
    let is_exit = |&own: &Point| exit_before(intervals, bundle, own) == own;
    (point..bundle.end)
        .find(is_exit)
        .unwrap_or(bundle.end.max(point))
}

/// The edges on which a variable stays live: the end of the source, the start of the destination,
/// and the frequency.
fn edges(intervals: &Intervals, var: Var) -> impl Iterator<Item = (Point, Point, f64)> {
    intervals.variables[var]
        .hints
        .iter()
        .filter_map(move |hint| match hint.partner {
            HintSite::Of(other, from)
                if other == var && intervals.timeline.starts_block(hint.at) =>
            {
                Some((from, hint.at, hint.freq))
            }
            _ => None,
        })
}

/// The last point in `after + 1..=latest` that control crosses least often with the bundle live:
/// `latest`, or the start of a block. This moves splits out of loops.
pub fn best_split(intervals: &Intervals, bundle: &Bundle, after: Point, latest: Point) -> Point {
    let timeline = intervals.timeline;
    let mut points = timeline.block_starts(after + 1..latest);
    if points.is_empty() {
        return latest;
    }
    points.push(latest);
    let mut changes = vec![0.0; points.len() + 1];
    for var in bundle.pieces.iter().map(|own| own.var) {
        for (from, to, freq) in edges(intervals, var) {
            changes[points.partition_point(|&point| point <= from.min(to))] += freq;
            changes[points.partition_point(|&point| point <= from.max(to))] -= freq;
        }
        if !timeline.starts_block(latest) && covers(&intervals.variables[var].spans, latest - 1) {
            changes[points.len() - 1] += timeline.freq(latest);
        }
    }
    let (mut crossings, mut best) = (0.0, (f64::INFINITY, latest));
    for (&point, change) in points.iter().zip(changes) {
        crossings += change;
        // Frequencies are whole thousandths, so a smaller difference is rounding.
        if crossings < best.0 + 1e-4 {
            best = (crossings, point);
        }
    }
    best.1
}

/// When a variable next wants a register: at an access, or at the end of a loop that has one.
pub fn next_wish(intervals: &Intervals, var: Var, now: Point) -> Option<Point> {
    let accesses: Vec<_> = intervals
        .accesses(var, &intervals.variables[var].spans)
        .collect();
    let repeats = |&(from, to, _): &(Point, Point, f64)| {
        accesses.iter().any(|access| (to..from).contains(access))
    };
    let loop_ends = edges(intervals, var).filter(repeats).map(|(from, ..)| from);
    accesses
        .iter()
        .copied()
        .chain(loop_ends)
        .filter(|&point| point >= now)
        .min()
}
