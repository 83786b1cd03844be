//! Declares the domains, and the stations and routes of all networks.

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_certificate::format::{
    Cells, Certificate, DomainId, FORMAT, FileRef, PoolId, Route, RouteId, Run, Station, StationId,
    Tracked, ValueId,
};
use oa_certificate::{Checker, Flaw};
use oa_core::program::{Value, ValueData};
use oa_core::target::Location;

use super::{Model, Names, label};
use crate::domains::Domain;
use crate::focus::Focus;
use crate::network::{Network, Node, NodeId};
use crate::subject::index;

/// The sets by which a lowest station counts: the first bank, and all of them.
pub fn levels(domain: &Domain) -> Vec<Cells> {
    let banks = domain.banks & domain.numbered;
    let is_operands = |zone: &&Cells| zone.meets(banks);
    let first = domain.zones.iter().find(is_operands).copied();
    first.into_iter().chain([banks]).dedup().collect()
}

struct Declarer<'a> {
    certificate: &'a mut Certificate,
    station_labels: &'a mut Vec<u64>,
    route_labels: &'a mut Vec<u64>,
    value: Value,
    network: &'a Network,
    domain: &'a Domain,
    names: Names,
}

impl Declarer<'_> {
    fn station(&mut self, node: NodeId) -> StationId {
        if let Some(known) = self.names.stations[node] {
            return known;
        }
        let (station, own) = match self.network.nodes[node] {
            Node::At(point) => (
                Station::At(ValueId(index(self.value)), point),
                label((self.value, point)),
            ),
            Node::Lowest(from, to) => {
                let (from, to) = (self.station(from), self.station(to));
                (
                    Station::Lowest(from, to, levels(self.domain)),
                    label(self.station_labels[to.0]),
                )
            }
        };
        self.names.stations[node] = Some(StationId(self.certificate.stations.len()));
        self.certificate.stations.push(station);
        self.station_labels.push(own);
        self.station(node)
    }

    /// The pieces that the arcs are made of. Parts come before what they are part of.
    fn routes(&mut self) {
        let mut is_needed = vec![false; self.network.pieces.len()];
        for arc in &self.network.arcs {
            is_needed[arc.piece] = true;
        }
        for (piece, route) in self.network.pieces.iter().enumerate().rev() {
            if let (true, Route::Series(parts, _) | Route::Parallel(parts)) =
                (is_needed[piece], route)
            {
                for part in parts {
                    is_needed[part.0] = true;
                }
            }
        }
        for piece in is_needed.into_iter().positions(|own| own) {
            let mut route = self.network.pieces[piece].clone();
            match &mut route {
                Route::Span(from, to) | Route::Edge(from, to, _) => {
                    (*from, *to) = (self.station(from.0), self.station(to.0));
                }
                Route::Series(parts, _) | Route::Parallel(parts) => {
                    for part in parts {
                        *part = self.names.routes[part.0].expect("parts come first");
                    }
                }
            }
            self.names.routes[piece] = Some(RouteId(self.certificate.routes.len()));
            self.certificate.routes.push(route);
            self.route_labels.push(0);
        }
        for arc in &self.network.arcs {
            let [from, to] = [arc.from, arc.to].map(|node| self.station(node));
            let route = self.names.routes[arc.piece].expect("it was just declared");
            self.route_labels[route.0] =
                label((self.station_labels[from.0], self.station_labels[to.0]));
        }
    }
}

impl<'a> Model<'a> {
    pub(super) fn declare(focus: &Focus<'a>) -> Result<Self, Flaw> {
        let (subject, domains) = (focus.subject, &focus.domains);
        let run = |at: &Location| Run(FileRef(at.file.as_u32() as usize), at.start, at.end() - 1);
        let tracked = |(value, data): (Value, &ValueData)| Tracked {
            name: data.name.clone(),
            domain: DomainId(domains.id(Some(value))),
        };
        let mut certificate = Certificate {
            format: FORMAT,
            files: subject
                .target
                .files
                .values()
                .map(|file| file.name.clone())
                .collect(),
            domains: domains
                .all
                .iter()
                .map(|domain| domain.declared.clone())
                .collect(),
            pools: domains
                .pools
                .iter()
                .map(|pool| pool.runs().iter().map(run).collect())
                .collect(),
            atoms: domains.atoms.iter().copied().map(PoolId).collect(),
            values: subject.program.values.iter().map(tracked).collect(),
            ..Certificate::default()
        };
        let (mut names, mut station_labels, mut route_labels) =
            (Vec::new(), Vec::new(), Vec::new());
        let mut gaps = BTreeMap::<_, Vec<RouteId>>::new();
        for value in subject.program.values.keys() {
            let network = &focus.of(value).network;
            let mut declarer = Declarer {
                certificate: &mut certificate,
                station_labels: &mut station_labels,
                route_labels: &mut route_labels,
                value,
                network,
                domain: domains.of(value),
                names: Names {
                    stations: vec![None; network.nodes.len()],
                    routes: vec![None; network.pieces.len()],
                },
            };
            for node in network.kept() {
                declarer.station(node);
            }
            declarer.routes();
            for arc in network
                .arcs
                .iter()
                .filter(|arc| focus.charges_gaps && arc.freq.is_some())
            {
                let route = declarer.names.routes[arc.piece];
                gaps.entry(network.point(arc.to)).or_default().extend(route);
            }
            names.push(declarer.names);
        }
        certificate.gaps = gaps.into_values().collect();
        Ok(Self {
            checker: Checker::new(subject.locations, subject.program, &certificate)?,
            declarations: certificate,
            names,
            station_labels,
            route_labels,
            rows: Vec::new(),
        })
    }
}
