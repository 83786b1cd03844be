//! Finds the routes on which a plan pays too little.

use itertools::Itertools;
use oa_certificate::Flaw;
use oa_certificate::format::{Cells, DomainId, Fact, Need, Point, Rule, Source};

use crate::focus::Focus;
use crate::plan::{Plan, TOLERANCE};
use crate::points;

/// Moves that would stand on edges with split costs pay those only on routes of their own.
pub fn isolate_splits(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    for value in focus.subject.program.values.keys() {
        let mut edges: Vec<Point> = Vec::new();
        let (arcs, all) = (&focus.of(value).network.arcs, focus.domains.of(value).all());
        for arc in arcs.iter().filter(|arc| !arc.splits.is_empty()) {
            let route = plan.model.route(value, arc);
            let is_priced = plan.model.checker.row(&Rule::Split(route, 0)).is_ok();
            if !is_priced && plan.written(route, all)? > TOLERANCE {
                // The next plan would try the value's other edges.
                edges = arcs.iter().flat_map(|own| own.splits.clone()).collect();
                break;
            }
        }
        for point in edges {
            focus.isolate_edge(value, point);
        }
    }
    Ok(())
}

/// The zones from which a plan's entrances lead into one must have had the value.
pub fn find_sources(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    for value in focus.subject.program.values.keys() {
        let (domain, mut found) = (focus.domains.of(value), Vec::new());
        for arc in focus
            .of(value)
            .network
            .arcs
            .iter()
            .filter(|_| domain.zones.len() > 4)
        {
            let route = plan.model.route(value, arc);
            if plan.written(route, domain.all())? <= TOLERANCE {
                continue;
            }
            for (zone, &cells) in domain.zones.iter().enumerate() {
                let (mut zones, mut next) = (vec![zone], 0);
                while let Some(&into) = zones.get(next) {
                    for from in 0..domain.zones.len() {
                        let entered = plan
                            .model
                            .checker
                            .entered(route, into, |own| own == Source::Zone(from));
                        if !zones.contains(&from) && plan.value(entered)? > TOLERANCE {
                            zones.push(from);
                            let inside = zones
                                .iter()
                                .fold(Cells::NONE, |all, &own| all | domain.zones[own]);
                            if plan.breaks(&Rule::Source(
                                route,
                                Need::Copy(cells),
                                domain.cover(inside),
                            ))? {
                                found.push(zones.iter().copied().collect::<Cells>().0);
                            }
                        }
                    }
                    next += 1;
                }
            }
        }
        for zones in found {
            focus.add_source(value, zones);
        }
    }
    Ok(())
}

/// The points without a station at which a plan has a copy that needs a frame, and no frame.
pub fn find_frameless(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    let (subject, program) = (focus.subject, focus.subject.program);
    if program.frames.is_empty() {
        return Ok(());
    }
    let facts = plan.model.checker.facts();
    for (group, data) in subject.target.saves.iter().enumerate() {
        let batches = facts
            .iter()
            .zip(&plan.values)
            .filter_map(|(own, &value)| match own.fact {
                Fact::Batches(own, head) if own == group => {
                    Some((points::block_of(Point(head, 0)), value))
                }
                _ => None,
            });
        let batches = batches.collect_vec();
        let paid = |point: Point| -> f64 {
            let over = batches
                .iter()
                .filter(|own| program.dominance.dominates(own.0, points::block_of(point)));
            over.map(|own| own.1).sum()
        };
        for value in program
            .values
            .keys()
            .filter(|&value| plan.model.checker.is_written(value))
        {
            let (domain, mut found) = (focus.domains.of(value), Vec::new());
            let is_inside = |cell: &fixedbitset::FixedBitSet| {
                cell.ones()
                    .all(|own| data.registers.overlaps(subject.locations.all[own]))
            };
            for set in domain.cover(domain.cells.iter().positions(is_inside).collect()) {
                for segment in &focus.of(value).network.segments {
                    let held = plan.holds(plan.model.station(value, segment.node), set)?;
                    if held > TOLERANCE && held > paid(segment.first) + TOLERANCE {
                        found.push(segment.first);
                    }
                }
            }
            for point in found {
                focus.station(value, point);
            }
        }
    }
    Ok(())
}

/// The uses without a station that a plan does not serve.
pub fn find_uses(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    let subject = focus.subject;
    for value in subject.program.values.keys() {
        let (watched, mut is_served) = (focus.of(value), true);
        for &point in watched
            .plain_uses
            .iter()
            .filter(|&own| !watched.network.stations.contains_key(own))
        {
            let (Some((at, _)), Some(node)) = (
                points::beside(subject.program, point),
                watched.network.node_at(point),
            ) else {
                continue;
            };
            let data = subject.inst(at);
            for (operand, _) in (data.defs.len()..)
                .zip(&data.uses)
                .filter(|own| *own.1 == Some(value))
            {
                for form in 0..subject.op(at).forms.len() {
                    let taken = plan.value(plan.model.checker.takes(at, form))?;
                    if taken > TOLERANCE {
                        let cover = focus
                            .domains
                            .of(value)
                            .cover(plan.model.checker.cells(at, form, operand)?);
                        let held = cover
                            .into_iter()
                            .map(|set| plan.holds(plan.model.station(value, node), set));
                        is_served &= held.sum::<Result<f64, Flaw>>()? + TOLERANCE >= taken;
                    }
                }
            }
        }
        for point in watched
            .plain_uses
            .clone()
            .into_iter()
            .filter(|_| !is_served)
        {
            focus.station(value, point);
        }
    }
    Ok(())
}

/// The clobbers without a station that a plan keeps a copy through.
pub fn find_clobbers(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    let (subject, checker) = (focus.subject, &plan.model.checker);
    for &at in &subject.instructions {
        let (point, mut found) = (points::after(at), Vec::new());
        for (index, form) in subject.op(at).forms.iter().enumerate() {
            if form.clobbers.is_empty() || plan.value(checker.takes(at, index))? < TOLERANCE {
                continue;
            }
            let destroyed = oa_certificate::destroyed(form);
            for value in subject.survivors(at) {
                let network = &focus.of(value).network;
                let Some(node) = network
                    .node_at(point)
                    .filter(|_| !network.stations.contains_key(&point))
                else {
                    continue;
                };
                let loads = checker.loads(DomainId(focus.domains.id(Some(value))), &destroyed)?;
                let copies = plan.copies(focus, value, node)?;
                if copies
                    .iter()
                    .zip(&*loads)
                    .any(|(&count, &load)| load > 0 && count > TOLERANCE)
                {
                    found.push(value);
                }
            }
        }
        for value in found {
            focus.station(value, point);
        }
    }
    Ok(())
}
