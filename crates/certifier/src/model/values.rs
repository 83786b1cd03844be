//! The rows of a value: at its stations, on its routes, and where parameters are bound.

use itertools::Itertools;
use oa_certificate::Flaw;
use oa_certificate::format::{Cells, Measure, Need, RouteId, Rule, Source, StationId, Taker};
use oa_core::program::{Origin, Value};

use super::Model;
use crate::domains::Domain;
use crate::focus::Focus;
use crate::network::Arc;
use crate::points;

/// With no more zones, every set of them has rows about its sources from the start.
const FEW_ZONES: usize = 4;

/// The cells and the zones, each once.
fn regions(domain: &Domain) -> impl Iterator<Item = Cells> {
    let is_region = |set: &&Cells| domain.zones.iter().any(|&zone| set.is_within(zone));
    domain.family.iter().filter(is_region).copied()
}

impl Model<'_> {
    pub(super) fn add_value(&mut self, focus: &Focus, value: Value) -> Result<(), Flaw> {
        let (program, network) = (focus.subject.program, &focus.of(value).network);
        let is_def = matches!(program.values[value].origin, Origin::Def(_));
        for node in network.kept() {
            if !is_def || network.point(node) != Some(points::origin(program, value)) {
                self.add_station(focus, value, self.station(value, node))?;
            }
        }
        for arc in &network.arcs {
            self.add_route(focus, value, arc)?;
        }
        Ok(())
    }

    fn add_station(&mut self, focus: &Focus, value: Value, station: StationId) -> Result<(), Flaw> {
        let domain = focus.domains.of(value);
        for (position, &set) in domain.family.iter().enumerate() {
            let (mut parts, mut left) = (Vec::new(), set);
            for &part in domain.family[..position].iter().rev() {
                if part.is_within(left) {
                    parts.push(part);
                    left = left & !part;
                    self.add_lazily(Rule::Cover(station, part, vec![set]))?;
                }
            }
            if !parts.is_empty() {
                self.add(Rule::Cover(station, set, parts))?;
            }
        }
        for set in regions(domain).filter(|_| focus.of(value).is_counted) {
            self.add_lazily(Rule::First(station, set))?;
            if set.is_within(domain.numbered) {
                self.add(Rule::Second(station, set))?;
            }
        }
        Ok(())
    }

    fn add_route(&mut self, focus: &Focus, value: Value, arc: &Arc) -> Result<(), Flaw> {
        let (domain, route) = (focus.domains.of(value), self.route(value, arc));
        for &set in &domain.family {
            if domain.zones.iter().any(|&zone| zone.is_within(set)) {
                self.add(Rule::Source(route, Need::Copy(set), vec![set]))?;
            } else {
                self.add(Rule::Survival(route, set, Measure::First))?;
            }
        }
        for set in regions(domain).filter(|_| focus.of(value).is_counted) {
            self.add(Rule::Survival(route, set, Measure::Second))?;
            if !set.is_within(domain.numbered) {
                self.add(Rule::Survival(route, set, Measure::FirstTwo))?;
            } else if set.iter().count() == 1 {
                self.add(Rule::Survival(route, set, Measure::All))?;
            }
        }
        if arc.freq.is_none() {
            return Ok(());
        }
        for (zone, cells) in domain.zones.iter().enumerate() {
            self.add(Rule::Entrance(route, zone))?;
            let ways = self.checker.ways(route, zone)?;
            if ways.iter().all(|way| way.source != Source::Zone(zone)) {
                for cell in cells.iter() {
                    self.add_lazily(Rule::Import(route, cell))?;
                }
            }
            for way in ways {
                if let Source::Form(form) = way.source {
                    self.add_ingredients(focus, value, arc, form, zone)?;
                }
            }
        }
        self.add_sources(focus, value, route)?;
        for cell in domain.all().iter().filter(|_| focus.of(value).is_counted) {
            self.add_lazily(Rule::Rewrite(route, cell))?;
        }
        for cell in domain.all().iter().filter(|_| !arc.splits.is_empty()) {
            // It is refused if the moves could stand elsewhere too.
            if self.add(Rule::Split(route, cell)).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// No zones feed each other from nothing.
    fn add_sources(&mut self, focus: &Focus, value: Value, route: RouteId) -> Result<(), Flaw> {
        let domain = focus.domains.of(value);
        let count = domain.zones.len();
        let sets = if count <= FEW_ZONES {
            (1..1 << count).collect_vec()
        } else {
            let single = (0..count).map(|zone| 1 << zone);
            single
                .chain(focus.of(value).sources.iter().copied())
                .collect()
        };
        for zones in sets.into_iter().map(Cells) {
            let inside = zones
                .iter()
                .fold(Cells::NONE, |all, zone| all | domain.zones[zone]);
            let cover = domain.cover(inside);
            for (zone, &cells) in domain.zones.iter().enumerate() {
                let is_single = zones.iter().count() == 1;
                if !cells.meets(inside) && is_single {
                    self.add(Rule::Source(route, Need::Move(zone), cover.clone()))?;
                } else if !cells.meets(inside) {
                    self.add_lazily(Rule::Source(route, Need::Move(zone), cover.clone()))?;
                } else if cover.len() > 1 {
                    self.add_lazily(Rule::Source(route, Need::Copy(cells), cover.clone()))?;
                }
            }
        }
        Ok(())
    }

    fn add_ingredients(
        &mut self,
        focus: &Focus,
        value: Value,
        arc: &Arc,
        form: usize,
        zone: usize,
    ) -> Result<(), Flaw> {
        let program = focus.subject.program;
        let Origin::Def(inst) = program.values[value].origin else {
            return Ok(());
        };
        let network = &focus.of(value).network;
        let ends = [arc.from, arc.to].map(|node| network.point(node));
        for (operand, used) in (1..).zip(&program.insts[inst].uses) {
            let Some(used) = *used else { continue };
            let (other, domain) = (&focus.of(used).network, focus.domains.of(used));
            let Some(&from) = ends[0].and_then(|point| other.stations.get(&point)) else {
                continue;
            };
            let is_beside = |own: &&Arc| own.from == from && other.point(own.to) == ends[1];
            let Some(beside) = other.arcs.iter().find(is_beside) else {
                continue;
            };
            let cells = self
                .checker
                .cells(points::instruction(program, inst), form, operand)?;
            let zones = cells
                .iter()
                .fold(Cells::NONE, |all, cell| all | domain.zone_of(cell));
            let need = Need::Remat(self.route(value, arc), form, zone, operand);
            if cells.is_within(zones) {
                self.add(Rule::Source(
                    self.route(used, beside),
                    need,
                    domain.cover(zones),
                ))?;
            }
        }
        Ok(())
    }

    pub(super) fn add_bindings(&mut self, focus: &Focus) -> Result<(), Flaw> {
        let program = focus.subject.program;
        for (edge, data) in &program.edges {
            let (edge_end, entry) = (points::edge_end(program, edge), points::entry(data.to));
            let live = program
                .bindings(edge)
                .filter(|&(param, _)| focus.subject.is_live(param, entry));
            for (value, params) in live
                .map(|(param, arg)| (arg, param))
                .into_group_map()
                .into_iter()
                .sorted()
            {
                let station = self
                    .station_at(focus, value, edge_end)
                    .expect("an argument has a station");
                let mut heirs = Vec::new();
                for param in params {
                    let heir = self
                        .station_at(focus, param, entry)
                        .expect("a parameter has a station");
                    self.add_inheritance(focus, param, station, heir)?;
                    heirs.push(heir);
                }
                if !program.blocks[data.to].params.contains(&value) {
                    heirs.extend(self.station_at(focus, value, entry));
                }
                if heirs.len() > 1 && focus.subject.has_registers() {
                    self.add_shares(focus, value, station, &[], &heirs)?;
                }
            }
        }
        Ok(())
    }

    fn add_inheritance(
        &mut self,
        focus: &Focus,
        param: Value,
        station: StationId,
        heir: StationId,
    ) -> Result<(), Flaw> {
        let domain = focus.domains.of(param);
        let mut inherit = |set, measure| {
            self.add(Rule::Share(
                station,
                set,
                measure,
                vec![Taker::Heir(heir, measure)],
            ))
        };
        for &set in &domain.family {
            inherit(set, Measure::First)?;
        }
        for set in regions(domain).filter(|_| focus.of(param).is_counted) {
            inherit(set, Measure::Second)?;
            if set.is_within(domain.numbered) && set.iter().count() == 1 {
                inherit(set, Measure::All)?;
            }
        }
        Ok(())
    }

    pub(super) fn add_gaps(&mut self, focus: &Focus) -> Result<(), Flaw> {
        let mut gap_of = rustc_hash::FxHashMap::default();
        for (gap, routes) in self.declarations.gaps.clone().into_iter().enumerate() {
            self.add(Rule::Gap(gap))?;
            gap_of.extend(routes.into_iter().map(|route| (route, gap)));
        }
        for value in focus
            .subject
            .program
            .values
            .keys()
            .filter(|_| focus.charges_gaps)
        {
            for arc in focus
                .of(value)
                .network
                .arcs
                .iter()
                .filter(|arc| arc.freq.is_some())
            {
                let route = self.route(value, arc);
                for cell in focus.domains.of(value).all().iter() {
                    self.add_lazily(Rule::Whole(gap_of[&route], route, cell))?;
                }
            }
        }
        Ok(())
    }
}
