//! Turns a round's proof into a certificate, which has only what the proof needs.

use std::collections::BTreeMap;

use oa_certificate::format::{
    Certificate, Claim, Fact, Link, Need, Route, RouteId, Rule, Station, StationId, Step, Taker,
};
use oa_milp::{Premise, Proof, ProofStep};

use crate::model::Encoded;

/// The new position of each entry that is kept.
type Kept = BTreeMap<usize, usize>;

enum Reference<'a> {
    Station(&'a mut StationId),
    Route(&'a mut RouteId),
}

pub fn certificate(
    mut own: Certificate,
    encoded: &Encoded,
    proof: Option<&Proof>,
    claim: Claim,
) -> Certificate {
    let (mut rows, mut facts) = (Kept::new(), Kept::new());
    let position = |kept: &mut Kept, old: usize| {
        let next = kept.len();
        *kept.entry(old).or_insert(next)
    };
    for step in proof.iter().flat_map(|proof| &proof.steps) {
        own.steps.push(match step {
            ProofStep::Assume { terms, limit } => Step::Assume {
                terms: terms
                    .iter()
                    .map(|&(var, factor)| (position(&mut facts, var.as_u32() as usize), factor))
                    .collect(),
                limit: *limit,
            },
            ProofStep::Refute(premises) => {
                let (mut cost, mut used, mut steps) = (0, Vec::new(), Vec::new());
                for &(premise, multiplier) in premises {
                    match premise {
                        Premise::Weight => cost = multiplier,
                        Premise::Row(row) => used.push((position(&mut rows, row), multiplier)),
                        Premise::Step(step) => steps.push((step, multiplier)),
                    }
                }
                Step::Refute {
                    cost,
                    rows: used,
                    steps,
                }
            }
        });
    }
    if proof.is_none() {
        own.steps.push(Step::Refute {
            cost: 1,
            rows: Vec::new(),
            steps: Vec::new(),
        });
    }
    // The checker knows a fact from a row that has it.
    let mut unknown = facts.clone();
    let used = encoded
        .formula
        .rows()
        .enumerate()
        .filter(|(row, _)| rows.contains_key(row));
    for var in used.flat_map(|(_, row)| row.vars()) {
        unknown.remove(&(var.as_u32() as usize));
    }
    for (row, data) in encoded.formula.rows().enumerate() {
        if data
            .vars()
            .filter_map(|var| unknown.remove(&(var.as_u32() as usize)))
            .count()
            > 0
        {
            position(&mut rows, row);
        }
    }
    own.rows = in_order(&rows)
        .map(|row| encoded.rules[row].clone())
        .collect();
    own.facts = in_order(&facts)
        .map(|fact| encoded.facts[fact].fact)
        .collect();
    own.claim = claim;
    drop_unused(&mut own);
    own
}

fn in_order(kept: &Kept) -> impl Iterator<Item = usize> {
    let mut old = vec![0; kept.len()];
    for (&from, &to) in kept {
        old[to] = from;
    }
    old.into_iter()
}

fn drop_unused(own: &mut Certificate) {
    let mut stations = vec![false; own.stations.len()];
    let mut routes = vec![false; own.routes.len()];
    let mut mark = |reference: Reference, routes: &mut [bool]| match reference {
        Reference::Station(id) => stations[id.0] = true,
        Reference::Route(id) => routes[id.0] = true,
    };
    visit_proof(own, &mut |reference| mark(reference, &mut routes));
    for (position, route) in own.routes.iter_mut().enumerate().rev() {
        if routes[position] {
            visit_route(route, &mut |reference| mark(reference, &mut routes));
        }
    }
    for (position, station) in own.stations.iter().enumerate().rev() {
        if let (true, Station::Lowest(from, to, _)) = (stations[position], station) {
            (stations[from.0], stations[to.0]) = (true, true);
        }
    }

    let [stations, routes] = [
        keep(&mut own.stations, &stations),
        keep(&mut own.routes, &routes),
    ];
    let mut rename = |reference: Reference| match reference {
        Reference::Station(id) => id.0 = stations[id.0],
        Reference::Route(id) => id.0 = routes[id.0],
    };
    visit_proof(own, &mut rename);
    for route in &mut own.routes {
        visit_route(route, &mut rename);
    }
    for station in &mut own.stations {
        if let Station::Lowest(from, to, _) = station {
            (from.0, to.0) = (stations[from.0], stations[to.0]);
        }
    }
}

/// Returns the new position of each entry.
fn keep<T>(entries: &mut Vec<T>, is_kept: &[bool]) -> Vec<usize> {
    let mut flags = is_kept.iter();
    entries.retain(|_| flags.next() == Some(&true));
    let counts = is_kept.iter().scan(0, |count, &own| {
        Some(std::mem::replace(count, *count + usize::from(own)))
    });
    counts.collect()
}

fn visit_route(route: &mut Route, visit: &mut impl FnMut(Reference)) {
    match route {
        Route::Span(from, to) | Route::Edge(from, to, _) => {
            visit(Reference::Station(from));
            visit(Reference::Station(to));
        }
        Route::Series(parts, _) | Route::Parallel(parts) => {
            parts.iter_mut().map(Reference::Route).for_each(visit);
        }
    }
}

fn visit_proof(own: &mut Certificate, visit: &mut impl FnMut(Reference)) {
    own.gaps
        .iter_mut()
        .flatten()
        .map(Reference::Route)
        .for_each(&mut *visit);
    for rule in &mut own.rows {
        visit_rule(rule, visit);
    }
    for fact in &mut own.facts {
        match fact {
            Fact::Holds(id, _) | Fact::Several(id, _) | Fact::Extra(id, _) => {
                visit(Reference::Station(id))
            }
            Fact::Fresh(route, _, heir) => {
                visit(Reference::Route(route));
                visit(Reference::Station(heir));
            }
            Fact::Written(id, _) | Fact::Rewritten(id, _) | Fact::Entered(id, ..) => {
                visit(Reference::Route(id))
            }
            _ => {}
        }
    }
}

fn visit_rule(rule: &mut Rule, visit: &mut impl FnMut(Reference)) {
    match rule {
        Rule::Use(id, ..)
        | Rule::Clobber(id, _)
        | Rule::Cover(id, ..)
        | Rule::First(id, _)
        | Rule::Second(id, _)
        | Rule::BatchForCopy(_, id, _) => visit(Reference::Station(id)),
        Rule::Share(id, _, _, takers) => {
            visit(Reference::Station(id));
            for taker in takers {
                if let Taker::Heir(heir, _) = taker {
                    visit(Reference::Station(heir));
                }
            }
        }
        Rule::Source(id, Need::Remat(other, ..), _) => {
            visit(Reference::Route(id));
            visit(Reference::Route(other));
        }
        Rule::Survival(id, ..)
        | Rule::Source(id, ..)
        | Rule::Entrance(id, _)
        | Rule::Import(id, _)
        | Rule::Split(id, _)
        | Rule::Rewrite(id, _)
        | Rule::Whole(_, id, _)
        | Rule::BatchForWrite(_, id, _) => visit(Reference::Route(id)),
        Rule::Claims(id, _, heirs) => {
            visit(Reference::Route(id));
            heirs.iter_mut().map(Reference::Station).for_each(visit);
        }
        Rule::Capacity(.., holders) => {
            holders
                .iter_mut()
                .map(|own| Reference::Station(&mut own.0))
                .for_each(visit);
        }
        Rule::Chain(links, ..) => {
            for link in links {
                match link {
                    Link::Copy(id, _) | Link::Read(_, id) | Link::Bound(_, id) => {
                        visit(Reference::Station(id))
                    }
                    Link::Moves(moves) => moves
                        .iter_mut()
                        .for_each(|own| visit(Reference::Route(&mut own.2))),
                    Link::Back(_, id, _) => visit(Reference::Route(id)),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}
