//! Finds the moves of a plan that wait for each other, among values that fill some registers.

use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_certificate::Flaw;
use oa_certificate::format::{Cells, Occupant, Point, PoolId, Rule, Supply};
use oa_core::program::Value;
use oa_core::target::RegisterSet;

use super::Cut;
use super::chain::way_back;
use crate::domains::registers;
use crate::focus::Focus;
use crate::model::Model;
use crate::network::{Arc, NodeId};
use crate::plan::Plan;
use crate::points::{self, block_of};

/// A walk goes back over at most so many edges.
const MOST_EDGES: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Deadlock {
    pool: usize,
    supply: Supply,
    ends: [Point; 2],
    /// With their locations in the pool. The first moves.
    occupants: Vec<(Value, Rc<FixedBitSet>)>,
}

impl Deadlock {
    pub fn rules(&self, focus: &Focus, model: &Model) -> Option<Vec<Rule>> {
        let mut occupants = Vec::new();
        for (value, inside) in &self.occupants {
            let arcs = way_back(&focus.of(*value).network, self.ends[1], self.ends[0])?;
            let routes = arcs.into_iter().rev().map(|arc| model.route(*value, arc));
            occupants.push(Occupant(
                routes.collect(),
                focus.domains.of(*value).meeting(inside),
            ));
        }
        let Occupant(routes, inside) = &occupants[0];
        let writes = routes.iter().cartesian_product(inside.iter());
        let rule = |(&route, cell)| {
            Rule::Deadlock(
                PoolId(self.pool),
                self.supply,
                occupants.clone(),
                route,
                cell,
            )
        };
        Some(writes.map(rule).collect())
    }
}

/// A value in one gap.
struct Passage {
    value: Value,
    /// The cells that it is in at the start and at the end, and those that it is written to.
    before: Cells,
    after: Cells,
    written: Cells,
    /// The zones that it enters.
    entered: Cells,
}

pub fn find(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    if focus.subject.target.moves.values().all(|mv| !mv.is_copy()) {
        return Ok(());
    }
    for ([from, to], movers) in busy_gaps(focus, plan)? {
        if movers < 2 {
            continue;
        }
        let live = focus
            .subject
            .live_at(to)
            .filter(|&value| focus.subject.is_live(value, from));
        let passages: Vec<Passage> = live
            .map(|value| passage(focus, plan, value, [from, to]))
            .try_collect()?;
        let mut stuck = Vec::new();
        for mover in &passages {
            for cell in (mover.written & focus.domains.of(mover.value).numbered).iter() {
                let domain = focus.domains.of(mover.value);
                let starts = [Cells::only(cell), domain.zone_of(cell)]
                    .map(|own| registers(focus.subject, &domain.union(own)));
                for start in starts.into_iter().dedup() {
                    if !stuck.contains(&mover.value)
                        && let Some(values) = add(focus, plan, [from, to], &passages, mover, start)?
                    {
                        stuck.extend(values);
                    }
                }
            }
        }
    }
    Ok(())
}

fn held(focus: &Focus, plan: &Plan, value: Value, node: NodeId) -> Result<Cells, Flaw> {
    Ok(plan
        .copies(focus, value, node)?
        .into_iter()
        .positions(|count| count > 0.5)
        .collect())
}

fn written(focus: &Focus, plan: &Plan, value: Value, arc: &Arc) -> Result<Cells, Flaw> {
    let (route, mut cells) = (plan.model.route(value, arc), Cells::NONE);
    for cell in focus.domains.of(value).all().iter().map(Cells::only) {
        if plan.written(route, cell)? > 0.5 {
            cells = cells | cell;
        }
    }
    Ok(cells)
}

/// The arc whose moves stand between two neighbouring points.
fn arc_between<'a>(focus: &'a Focus, value: Value, ends: [Point; 2]) -> Option<&'a Arc> {
    let network = &focus.of(value).network;
    let (from, to) = (network.node_at(ends[0])?, network.node_at(ends[1])?);
    network.arcs_into(to).find(|arc| arc.from == from)
}

/// The point that always comes just before one.
fn previous(focus: &Focus, point: Point) -> Option<Point> {
    let program = focus.subject.program;
    match &program.blocks[block_of(point)].incoming[..] {
        _ if point.1 > 0 => {
            Some(Point(point.0, point.1 - 1).min(points::end(program, block_of(point))))
        }
        &[edge] => Some(points::edge_end(program, edge)),
        _ => None,
    }
}

/// For each gap, how many values the plan writes in it.
fn busy_gaps(focus: &Focus, plan: &Plan) -> Result<BTreeMap<[Point; 2], usize>, Flaw> {
    let mut gaps = BTreeMap::new();
    for value in focus.subject.program.values.keys() {
        for segment in &focus.of(value).network.segments {
            let Some(ends) = previous(focus, segment.first).map(|from| [from, segment.first])
            else {
                continue;
            };
            if let Some(arc) = arc_between(focus, value, ends)
                && !written(focus, plan, value, arc)?.is_empty()
            {
                *gaps.entry(ends).or_default() += 1;
            }
        }
    }
    Ok(gaps)
}

fn passage(focus: &Focus, plan: &Plan, value: Value, ends: [Point; 2]) -> Result<Passage, Flaw> {
    let nodes = ends.map(|point| focus.of(value).network.node_at(point).expect("it is live"));
    let mut own = Passage {
        value,
        before: held(focus, plan, value, nodes[0])?,
        after: held(focus, plan, value, nodes[1])?,
        written: Cells::NONE,
        entered: Cells::NONE,
    };
    if let Some(arc) = arc_between(focus, value, ends) {
        own.written = written(focus, plan, value, arc)?;
        for (zone, &cells) in focus.domains.of(value).zones.iter().enumerate() {
            if plan.value(
                plan.model
                    .checker
                    .entered(plan.model.route(value, arc), zone, |_| true),
            )? > 0.5
            {
                own.entered = own.entered | cells;
            }
        }
    }
    Ok(own)
}

/// Widens a pool to all that its occupants could escape to. If that is full, it adds the cut, and
/// returns the occupants.
fn add(
    focus: &mut Focus,
    plan: &Plan,
    ends: [Point; 2],
    passages: &[Passage],
    mover: &Passage,
    mut pool: RegisterSet,
) -> Result<Option<Vec<Value>>, Flaw> {
    let subject = focus.subject;
    let (occupants, supply) = loop {
        let (mut occupants, mut wider, mut load) = (Vec::new(), pool.runs().to_vec(), 0);
        for own in passages {
            let domain = focus.domains.of(own.value);
            let is_inside = |cell: &FixedBitSet| {
                cell.ones()
                    .map(|own| subject.locations.all[own])
                    .all(|at| pool.overlap(at) == at.width)
            };
            let inside: Cells = domain.cells.iter().positions(is_inside).collect();
            let Some(cell) = (own.before & inside).iter().next() else {
                continue;
            };
            let zone = domain.zone_of(cell);
            if !own.after.meets(zone)
                || own.entered.meets(zone)
                || (own.before & inside).iter().count() > 1
            {
                return Ok(None);
            }
            wider.extend(
                registers(subject, &domain.union((own.before | own.written) & zone)).runs(),
            );
            load += subject.locations.all[domain.cells[cell].minimum().unwrap_or(0)].width;
            occupants.push((own.value, Rc::new(domain.union(inside & zone))));
        }
        let are_written = occupants
            .iter()
            .all(|own| plan.model.checker.is_written(own.0));
        let supply = if are_written {
            Supply::Saved
        } else {
            Supply::All
        };
        if plan.value(plan.model.checker.supply(None, &pool, supply))? > f64::from(load) + 0.5 {
            return Ok(None);
        }
        let wider: RegisterSet = wider.into_iter().collect();
        if wider == pool {
            break (occupants, supply);
        }
        pool = wider;
    };
    let (mut occupants, mut start, mut edges) = (occupants, ends[0], 0);
    let Some(position) = occupants.iter().position(|own| own.0 == mover.value) else {
        return Ok(None);
    };
    occupants.swap(0, position);
    // The longer the walk, the fewer gaps are left to try the same in.
    'walk: while let Some(earlier) = previous(focus, start).filter(|_| edges < MOST_EDGES) {
        for &(value, _) in &occupants {
            if start == points::origin(subject.program, value) {
                break 'walk;
            }
            let own = passage(focus, plan, value, [earlier, start])?;
            if !own.written.is_empty() || own.before != own.after {
                break 'walk;
            }
        }
        edges += usize::from(start.1 == 0);
        start = earlier;
    }
    let values = occupants.iter().map(|own| own.0).collect_vec();
    for (&value, point) in values.iter().cartesian_product([start, ends[1]]) {
        focus.station(value, point);
    }
    let pool = focus.domains.pool(pool);
    focus.add_cut(Cut::Deadlock(Deadlock {
        pool,
        supply,
        ends: [start, ends[1]],
        occupants,
    }));
    Ok(Some(values))
}
