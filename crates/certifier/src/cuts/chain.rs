//! A chain as it is kept from round to round, and its rule in each.

use std::collections::VecDeque;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_certificate::format::{Cells, Instruction, Link, Point, PoolId, Rule, SiteId};
use oa_core::program::Value;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use super::links::{self, Kind, Links};
use crate::focus::Focus;
use crate::model::Model;
use crate::network::{Arc, Network};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Copy(Value, Point),
    Operand(Instruction, usize),
}

/// Two sites that suit a form, or else do not overlap.
pub type Test = ([usize; 2], Option<usize>);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Chain {
    sites: Vec<(Subject, Rc<FixedBitSet>)>,
    links: Vec<(usize, usize, Kind)>,
    tests: Vec<Test>,
    /// Each list has the moves of one gap.
    moves: Vec<Vec<[usize; 2]>>,
    /// A pool, and how many of its registers the sites need.
    pub needed: Option<(usize, u32)>,
}

impl Chain {
    /// From some of a plan's links, and tests on its sites.
    pub fn new(
        all: &Links,
        links: &[usize],
        tests: &[Test],
        moves: &[Vec<[usize; 2]>],
        further: &[usize],
    ) -> Self {
        let (mut chain, mut ids) = (Self::default(), FxHashMap::default());
        let mut id = |site: usize| {
            *ids.entry(site).or_insert_with(|| {
                let subject = match (all.sites[site].subject, all.point(site)) {
                    (links::Subject::Operand(at, operand), _) => Subject::Operand(at, operand),
                    (links::Subject::Copy(value, _), point) => {
                        Subject::Copy(value, point.expect("it has a name"))
                    }
                };
                chain.sites.push((subject, Rc::new(all.locations(site))));
                chain.sites.len() - 1
            })
        };
        let links = links.iter().map(|&link| all.links[link]).collect_vec();
        // A trace only passes through a lowest station.
        for link in links.iter().filter(|link| all.has_name(link.from)) {
            let onwards =
                |&site: &usize| links.iter().find(|own| own.from == site).map(|own| own.to);
            let mut sites = std::iter::successors(Some(link.to), onwards);
            if let Some(to) = sites.find(|&site| all.has_name(site)) {
                chain.links.push((id(link.from), id(to), link.kind));
            }
        }
        for &(mut sites, form) in tests {
            sites.sort_by_key(|&site| form.is_none() && all.value(site).is_none());
            chain.tests.push((sites.map(&mut id), form));
        }
        for own in moves {
            chain
                .moves
                .push(own.iter().map(|sites| sites.map(&mut id)).collect());
        }
        for &site in further {
            id(site);
        }
        chain
    }

    /// Adds it, with the stations and the counts that it needs.
    pub fn add_to(self, focus: &mut Focus) {
        let arrivals = self.links.iter().counts_by(|link| link.1);
        let is_cycle = self.links.len() >= self.sites.len() && self.tests.is_empty();
        for (site, (subject, _)) in self.sites.iter().enumerate() {
            if let Subject::Copy(value, point) = *subject {
                focus.station(value, point);
                if arrivals.get(&site) > Some(&1)
                    || (is_cycle && site == 0)
                    || self.moves.iter().flatten().any(|own| own[0] == site)
                {
                    focus.count(value);
                }
            }
        }
        focus.add_cut(self);
    }

    pub fn rule(&self, focus: &Focus, model: &Model) -> Option<Rule> {
        let mut writer = Writer {
            chain: self,
            focus,
            model,
            links: Vec::new(),
            ids: vec![None; self.sites.len()],
            groups: Vec::new(),
            is_written: vec![false; self.links.len()],
            incident: vec![Vec::new(); self.sites.len()],
        };
        for (index, &(from, to, _)) in self.links.iter().enumerate() {
            writer.incident[from].push(index);
            writer.incident[to].push(index);
        }
        // Each start has an escape, so the sites that no trace arrives at come first. An operand
        // has one location, so a cycle closes best at one.
        let mut related = UnionFind::new(self.sites.len());
        for &(a, b, _) in self
            .links
            .iter()
            .filter(|link| matches!(link.2, Kind::Related(_)))
        {
            related.union(a, b);
        }
        let traces = self
            .links
            .iter()
            .filter(|link| !matches!(link.2, Kind::Related(_)));
        let reached = traces
            .map(|link| related.find(link.1))
            .collect::<rustc_hash::FxHashSet<_>>();
        let rank = |&site: &usize| {
            (
                reached.contains(&related.find(site)),
                matches!(self.sites[site].0, Subject::Copy(..)),
            )
        };
        for site in (0..self.sites.len()).sorted_by_cached_key(rank) {
            if writer.ids[site].is_none() {
                writer.start(site)?;
            }
        }
        for &([a, b], form) in &self.tests {
            let (a, b) = (writer.ids[a]?, writer.ids[b]?);
            writer
                .links
                .push(form.map_or(Link::Apart(a, b), |form| Link::Suit(a, b, form)));
        }
        for own in &self.moves {
            let mut moves = Vec::new();
            for &[from, to] in own {
                let (Subject::Copy(value, start), Subject::Copy(_, end)) =
                    (self.sites[from].0, self.sites[to].0)
                else {
                    return None;
                };
                let [arc] = way_back(&focus.of(value).network, end, start)?[..] else {
                    return None;
                };
                moves.push((writer.ids[from]?, writer.ids[to]?, model.route(value, arc)));
            }
            writer.links.push(Link::Moves(moves));
        }
        let needed = self.needed.map(|(pool, count)| (PoolId(pool), count));
        Some(Rule::Chain(writer.links, needed))
    }
}

struct Writer<'a> {
    chain: &'a Chain,
    focus: &'a Focus<'a>,
    model: &'a Model<'a>,
    links: Vec<Link>,
    /// What the rule calls each of the chain's sites.
    ids: Vec<Option<SiteId>>,
    /// For each of the rule's sites, the one that it was derived from.
    groups: Vec<Option<(SiteId, Subject)>>,
    is_written: Vec<bool>,
    incident: Vec<Vec<usize>>,
}

impl Writer<'_> {
    fn push(&mut self, link: Link, parent: Option<(SiteId, Subject)>) -> SiteId {
        self.links.push(link);
        self.groups.push(parent);
        SiteId(self.groups.len() - 1)
    }

    fn cells(&self, site: usize) -> Cells {
        let (subject, set) = &self.chain.sites[site];
        let value = match *subject {
            Subject::Copy(value, _) => Some(value),
            Subject::Operand(at, operand) => self.focus.subject.inst(at).operand_value(operand),
        };
        self.focus.domains.of(value).meeting(set)
    }

    /// Writes the site, and all that links lead to from it.
    fn start(&mut self, site: usize) -> Option<()> {
        let link = match self.chain.sites[site].0 {
            Subject::Copy(value, point) => Link::Copy(
                self.model.station_at(self.focus, value, point)?,
                self.cells(site),
            ),
            Subject::Operand(at, operand) => Link::Operand(at, operand, self.cells(site)),
        };
        self.ids[site] = Some(self.push(link, None));
        let mut pending = vec![site];
        while let Some(site) = pending.pop() {
            for index in std::mem::take(&mut self.incident[site]) {
                let (to, kind) = match self.chain.links[index] {
                    _ if self.is_written[index] => continue,
                    (from, to, kind) if from == site => (to, kind),
                    (from, to, Kind::Related(offset)) if to == site => {
                        (from, Kind::Related(-offset))
                    }
                    _ => continue,
                };
                self.is_written[index] = true;
                let id = self.follow(site, kind, to)?;
                match self.ids[to] {
                    Some(known) => self.links.push(Link::Same(known, id)),
                    None => {
                        self.ids[to] = Some(id);
                        pending.push(to);
                    }
                }
            }
        }
        Some(())
    }

    /// The site of an heir, among those that one was derived from.
    fn heir(&self, site: SiteId, (value, point): (Value, Point)) -> Option<SiteId> {
        let mut ancestors =
            std::iter::successors(self.groups[site.0], |(parent, _)| self.groups[parent.0]);
        ancestors
            .find(|own| own.1 == Subject::Copy(value, point))
            .map(|own| own.0)
    }

    fn follow(&mut self, from: usize, kind: Kind, to: usize) -> Option<SiteId> {
        let (mut site, subject) = (self.ids[from]?, self.chain.sites[from].0);
        let station = |value, point| self.model.station_at(self.focus, value, point);
        let link = match (kind, subject, self.chain.sites[to].0) {
            (Kind::Read, _, Subject::Copy(value, point)) => {
                Link::Read(site, station(value, point)?)
            }
            (Kind::Bound, _, Subject::Copy(value, point)) => {
                Link::Bound(site, station(value, point)?)
            }
            (Kind::Related(offset), _, Subject::Operand(_, operand)) => {
                Link::Related(site, operand, offset, self.cells(to))
            }
            (Kind::Back(heir), Subject::Copy(value, later), Subject::Copy(_, earlier)) => {
                let (parent, heir) = (
                    Some((site, subject)),
                    heir.and_then(|heir| self.heir(site, heir)),
                );
                for arc in way_back(&self.focus.of(value).network, later, earlier)? {
                    let heir = heir.filter(|_| arc.freq.is_some());
                    site = self.push(Link::Back(site, self.model.route(value, arc), heir), parent);
                }
                return Some(site);
            }
            _ => Link::Def(site),
        };
        Some(self.push(link, Some((site, subject))))
    }
}

/// The fewest arcs that lead from one station to another, the last first.
fn way_back(network: &Network, later: Point, earlier: Point) -> Option<Vec<&Arc>> {
    let (&start, &goal) = (
        network.stations.get(&later)?,
        network.stations.get(&earlier)?,
    );
    let (mut onwards, mut pending) = (FxHashMap::default(), VecDeque::from([start]));
    while !onwards.contains_key(&goal) {
        for arc in network.arcs_into(pending.pop_front()?) {
            if arc.from != start && !onwards.contains_key(&arc.from) {
                onwards.insert(arc.from, arc);
                pending.push_back(arc.from);
            }
        }
    }
    let mut arcs = std::iter::successors(onwards.get(&goal).copied(), |arc| {
        onwards.get(&arc.to).copied()
    })
    .collect_vec();
    arcs.reverse();
    Some(arcs)
}
