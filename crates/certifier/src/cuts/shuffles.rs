//! Finds the gaps in which a plan moves several values within their zones. Such moves may wait for
//! each other.

use std::collections::BTreeSet;

use itertools::Itertools;
use oa_certificate::Flaw;
use oa_certificate::format::{Cells, Point};
use oa_core::program::Value;

use super::links::Links;
use crate::focus::Focus;
use crate::network::Arc;
use crate::plan::Plan;
use crate::points::{self, block_of};

/// The moves of one gap, each from a site to another.
pub struct Shuffle {
    pub moves: Vec<[usize; 2]>,
    /// Where their routes should start and end.
    pub ends: [Point; 2],
}

pub fn find(focus: &Focus, plan: &Plan, links: &Links) -> Result<Vec<Shuffle>, Flaw> {
    let mut shuffles = Vec::new();
    for gap in busy_gaps(focus, plan)? {
        let mut moves = Vec::new();
        for value in focus.subject.live_at(gap[1]) {
            if let Some(arc) = arc_between(focus, value, gap) {
                moves.extend(moves_on(focus, plan, links, value, arc)?);
            }
        }
        if moves.len() > 1 {
            let routes = moves
                .iter()
                .map(|sites| sites.map(|site| links.point(site)));
            let ends = common_ends(focus, gap, &routes.collect_vec());
            shuffles.push(Shuffle { moves, ends });
        }
    }
    Ok(shuffles)
}

/// The longer the routes, the fewer gaps are left in which to try the same.
fn common_ends(focus: &Focus, gap: [Point; 2], routes: &[[Option<Point>; 2]]) -> [Point; 2] {
    if let Ok(&[Some(from), Some(to)]) = routes.iter().all_equal_value()
        && from.0 == to.0
        && from < to
    {
        return [from, to];
    }
    let start = Point(gap[0].0, 0);
    let is_inner = (start..=points::end(focus.subject.program, block_of(start))).contains(&gap[1]);
    if !is_inner || routes.iter().flatten().any(Option::is_none) {
        return gap;
    }
    let starts = routes.iter().filter_map(|own| own[0]);
    let latest = starts.filter(|own| (start..=gap[0]).contains(own)).max();
    [latest.unwrap_or(start), gap[1]]
}

/// In each zone that has one copy and one write, which does not come from outside.
fn moves_on(
    focus: &Focus,
    plan: &Plan,
    links: &Links,
    value: Value,
    arc: &Arc,
) -> Result<Vec<[usize; 2]>, Flaw> {
    let (domain, route) = (focus.domains.of(value), plan.model.route(value, arc));
    let copies = plan.copies(focus, value, arc.from)?;
    let held: Cells = copies.into_iter().positions(|count| count > 0.5).collect();
    let mut moves = Vec::new();
    for (zone, &cells) in domain.zones.iter().enumerate() {
        if plan.value(plan.model.checker.entered(route, zone, |_| true))? > 0.5 {
            continue;
        }
        let mut written = Cells::NONE;
        for cell in cells.iter().map(Cells::only) {
            if plan.written(route, cell)? > 0.5 {
                written = written | cell;
            }
        }
        let ends = [(arc.from, held & cells), (arc.to, written)];
        if let [Some(from), Some(to)] = ends.map(|(node, own)| links.alone(value, node, own)) {
            moves.push([from, to]);
        }
    }
    Ok(moves)
}

/// The arc whose moves stand between two neighbouring points.
fn arc_between<'a>(focus: &'a Focus, value: Value, ends: [Point; 2]) -> Option<&'a Arc> {
    let network = &focus.of(value).network;
    let (from, to) = (network.node_at(ends[0])?, network.node_at(ends[1])?);
    network.arcs_into(to).find(|arc| arc.from == from)
}

/// The ends of each gap in which the plan writes.
fn busy_gaps(focus: &Focus, plan: &Plan) -> Result<BTreeSet<[Point; 2]>, Flaw> {
    let (program, mut gaps) = (focus.subject.program, BTreeSet::new());
    for value in program.values.keys() {
        let firsts = focus.of(value).network.segments.iter().map(|own| own.first);
        for point in firsts.filter(|point| point.1 > 0) {
            // An edge starts at its block's end.
            let previous = Point(point.0, point.1 - 1).min(points::end(program, block_of(point)));
            if let Some(arc) = arc_between(focus, value, [previous, point])
                && plan.written(
                    plan.model.route(value, arc),
                    focus.domains.of(value).numbered,
                )? > 0.5
            {
                gaps.insert([previous, point]);
            }
        }
    }
    Ok(gaps)
}
