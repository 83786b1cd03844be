//! Finds two sites that cannot be at the offset which links give them.

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_certificate::Flaw;
use oa_certificate::format::Point;
use oa_core::program::Value;
use oa_core::target::Location;
use rustc_hash::FxHashMap;

use super::chain::{Chain, Test};
use super::links::{Links, Scope, Subject};
use crate::focus::Focus;
use crate::plan::Plan;
use crate::points;

/// A conflict gives up to so many chains. Each avoids the cheapest link of those before it.
const MOST_CHAINS: usize = 4;
/// Further conflicts wait for the next round.
const MOST_CONFLICTS: usize = 2000;

pub fn find(focus: &mut Focus, plan: &Plan, scope: Scope) -> Result<(), Flaw> {
    let links = Links::new(focus, plan, scope)?;
    let mut finder = Finder {
        focus,
        plan,
        offsets: links.offsets(),
        links: &links,
        chains: Vec::new(),
        stations: Vec::new(),
        conflicts: 0,
    };
    finder.find_cycles();
    finder.find_broken_relations();
    finder.find_misfits();
    finder.find_overlaps();
    let Finder {
        chains, stations, ..
    } = finder;
    for (value, point) in stations {
        focus.station(value, point);
    }
    for chain in chains {
        chain.add_to(focus);
    }
    Ok(())
}

struct Finder<'a> {
    focus: &'a Focus<'a>,
    plan: &'a Plan<'a>,
    links: &'a Links<'a>,
    offsets: Vec<(usize, i64)>,
    chains: Vec<Chain>,
    /// Where two values overlap, and one has no station.
    stations: Vec<(Value, Point)>,
    conflicts: usize,
}

impl Finder<'_> {
    fn is_consistent(&self, link: usize) -> bool {
        let link = &self.links.links[link];
        self.offsets[link.from].1 + link.across(link.from).1 == self.offsets[link.to].1
    }

    fn find_cycles(&mut self) {
        for (index, link) in self.links.links.iter().enumerate() {
            if !self.is_consistent(index) {
                self.add([link.to, link.from], Some(index), None);
            }
        }
    }

    /// The locations of two sites at their offset.
    fn placements(&self, a: usize, b: usize) -> impl Iterator<Item = [Location; 2]> {
        let (locations, distance) = (
            self.focus.subject.locations,
            self.offsets[b].1 - self.offsets[a].1,
        );
        let (firsts, seconds, bank) = (
            self.links.locations(a),
            self.links.locations(b),
            self.links.bank(b),
        );
        firsts.into_ones().filter_map(move |own| {
            let first = locations.all[own];
            let second = Location {
                start: u32::try_from(i64::from(first.start) + distance).ok()?,
                ..bank
            };
            (first.file == second.file && seconds.contains(locations.index(second)?))
                .then_some([first, second])
        })
    }

    fn find_broken_relations(&mut self) {
        for &([a, b], index) in &self.links.compared {
            let subjects = [a, b].map(|site| self.links.sites[site].subject);
            let [Subject::Operand(at, first), Subject::Operand(_, second)] = subjects else {
                continue;
            };
            let form = &self.focus.subject.op(at).forms[index];
            let suits = |pair| oa_certificate::suit(form, [first, second], pair);
            if self.offsets[a].0 == self.offsets[b].0 && !self.placements(a, b).any(suits) {
                self.add([a, b], None, Some(([a, b], Some(index))));
            }
        }
    }

    /// Sites whose cells have no locations at their offset.
    fn find_misfits(&mut self) {
        let mut groups = BTreeMap::<usize, Vec<usize>>::new();
        let key = |&site: &usize| {
            (
                self.offsets[site],
                self.focus.domains.id(self.links.value(site)),
                self.links.sites[site].cells,
            )
        };
        for site in (0..self.offsets.len())
            .filter(|&site| self.links.has_name(site))
            .unique_by(key)
        {
            groups.entry(self.offsets[site].0).or_default().push(site);
        }
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let narrowest = group
                .iter()
                .copied()
                .sorted_by_cached_key(|&site| self.links.locations(site).count_ones(..));
            let lowest = group
                .iter()
                .copied()
                .min_by_key(|&site| self.offsets[site].1);
            let anchors = narrowest.take(3).chain(lowest).unique().collect_vec();
            for (position, &a) in anchors.iter().enumerate() {
                for &b in group.iter().filter(|b| !anchors[..=position].contains(b)) {
                    if self.placements(a, b).next().is_none() {
                        self.add([a, b], None, None);
                    }
                }
            }
        }
    }

    /// The pairs of sites of different values that overlap, and where they start to.
    fn meetings(&self) -> Vec<([usize; 2], Point)> {
        let mut values = FxHashMap::<usize, Vec<Option<Value>>>::default();
        for (site, &(root, _)) in self.offsets.iter().enumerate() {
            let (known, value) = (values.entry(root).or_default(), self.links.value(site));
            if known.len() < 2 && !known.contains(&value) {
                known.push(value);
            }
        }
        let mut stays = Vec::new();
        for (first, last, site) in self
            .links
            .stays(|site| values[&self.offsets[site].0].len() > 1)
        {
            let (root, start) = self.offsets[site];
            let registers = start..start + i64::from(self.links.bank(site).width);
            stays.extend(registers.map(|register| ((root, register), first, last, site)));
        }
        stays.sort_unstable();
        let mut meetings = Vec::new();
        for alike in stays.chunk_by(|a, b| (a.0, a.1.0) == (b.0, b.1.0)) {
            let mut open: Vec<(usize, usize)> = Vec::new();
            for &(_, first, last, site) in alike {
                open.retain(|&(end, _)| end >= first.1);
                let rivals = open
                    .iter()
                    .filter(|own| self.links.value(own.1) != self.links.value(site));
                meetings
                    .extend(rivals.map(|&(_, other)| ([site.min(other), site.max(other)], first)));
                open.push((last, site));
            }
        }
        meetings.into_iter().sorted().dedup().collect()
    }

    fn find_overlaps(&mut self) {
        let mut rivals = BTreeMap::<_, Vec<([usize; 2], Point)>>::new();
        for (sites, point) in self.meetings() {
            let mut values = sites.map(|site| self.links.value(site));
            values.sort_unstable();
            rivals
                .entry((values, self.offsets[sites[0]].0))
                .or_default()
                .push((sites, point));
        }
        for ((values, _), meetings) in rivals {
            let is_named = |(sites, point): &([usize; 2], Point)| {
                sites
                    .iter()
                    .all(|&site| self.links.is_named_at(site, *point))
            };
            let (named, unnamed): (Vec<_>, Vec<_>) = meetings.into_iter().partition(is_named);
            let count = self.chains.len();
            for &(sites, _) in named.iter().take(MOST_CHAINS) {
                self.add(sites, None, Some((sites, None)));
            }
            if self.chains.len() > count || !(self.plan.is_whole || named.is_empty()) {
                continue;
            }
            // Two values meet where the later one is defined, unless a move brings them together.
            let (program, values) = (self.focus.subject.program, values.into_iter().flatten());
            let is_origin = |point: Point| {
                values
                    .clone()
                    .any(|own| points::origin(program, own) == point)
            };
            let points = unnamed
                .iter()
                .map(|own| own.1)
                .sorted_by_key(|&own| (!is_origin(own), own))
                .dedup();
            let count = if self.focus.is_stalled { usize::MAX } else { 1 };
            self.stations
                .extend(values.cartesian_product(points.take(count).collect_vec()));
        }
    }

    fn add(&mut self, [from, to]: [usize; 2], closing: Option<usize>, test: Option<Test>) {
        self.conflicts += 1;
        let mut avoided = Vec::new();
        while avoided.len() < MOST_CHAINS && self.conflicts <= MOST_CONFLICTS {
            let is_usable = |link: usize| self.is_consistent(link) && !avoided.contains(&link);
            let Some(mut path) = self.links.path(from, |site| site == to, is_usable) else {
                break;
            };
            let cheapest = path
                .iter()
                .filter_map(|&own| Some((self.links.links[own].freq?, own)))
                .min();
            path.extend(closing);
            let chain = Chain::new(self.links, &path, test.as_slice(), &[], &[]);
            // The checker knows better whether the ends are in conflict.
            let rule = chain.rule(self.focus, self.plan.model);
            if rule.is_some_and(|rule| self.plan.breaks(&rule) == Ok(true)) {
                self.chains.push(chain);
            }
            let Some((_, link)) = cheapest else { break };
            avoided.push(link);
        }
    }
}
