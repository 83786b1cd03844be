//! Finds a **core**: some groups of a whole plan that cannot all be given registers.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use oa_certificate::format::{Point, Supply};
use oa_certificate::{Flaw, Member, Meter, Placement};
use oa_core::budget::checkpoint;
use oa_core::program::Value;
use oa_core::target::{FileId, Form, Location, RegisterSet};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use super::chain::{Chain, Test};
use super::links::{Links, Scope, Subject};
use super::shuffles::{self, Shuffle};
use crate::focus::Focus;
use crate::plan::Plan;

/// A search for registers gives up after so much work, and all of a plan's after so many searches.
const MOST_WORK: u64 = 1 << 22;
const MOST_SEARCHES: usize = 600;
const MOST_PAIRS: usize = 1 << 20;

/// What two members have to pass, and the sites that say so.
#[derive(Clone, Copy)]
struct Edge<'a> {
    members: [Member; 2],
    form: Option<(&'a Form, [usize; 2])>,
    test: Test,
    /// Where the sites meet, if they have no stations there.
    unnamed: Option<Point>,
    /// It is no test, but could be part of a cycle in a shuffle.
    is_overwrite: bool,
}

struct Graph<'a> {
    focus: &'a Focus<'a>,
    links: &'a Links<'a>,
    offsets: &'a [(usize, i64)],
    /// By the group's first site: its starts, and a site for each member and set of cells.
    groups: BTreeMap<usize, (Vec<i64>, Vec<usize>)>,
    edges: Vec<Edge<'a>>,
    shuffles: Vec<&'a Shuffle>,
    searches: usize,
}

/// The registers with a price in one file, and how many of them are paid for.
type Limit<'a> = Option<(&'a RegisterSet, u32)>;

pub fn find(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    let (mut chains, mut stations) = (Vec::new(), Vec::new());
    let links = Links::new(focus, plan, Scope::Cells)?;
    let offsets = links.offsets();
    let shuffles = shuffles::find(focus, plan, &links)?;
    for file in focus
        .subject
        .target
        .files
        .keys()
        .filter(|&file| focus.subject.locations.is_numbered(file))
    {
        let atoms = focus
            .domains
            .atoms
            .iter()
            .flat_map(|&atom| focus.domains.pools[atom].runs());
        let priced: RegisterSet = atoms.filter(|run| run.file == file).copied().collect();
        let paid = plan
            .value(plan.model.checker.supply(None, &priced, Supply::Saved))?
            .round() as u32;
        let Some(mut graph) = Graph::new(focus, &links, &offsets, file) else {
            continue;
        };
        let limits = [None, Some((&priced, paid))]
            .into_iter()
            .filter(|own| own.is_none() || paid < priced.len());
        for (has_shuffles, limit) in [false, true].into_iter().cartesian_product(limits) {
            if has_shuffles && limit.is_none() && !graph.add_shuffles(&shuffles, file) {
                break;
            }
            let count = chains.len() + stations.len();
            for core in graph.cores(plan, limit) {
                match graph.chain(&core, limit) {
                    Ok(chain) => chains.push((chain, limit.map(|_| (priced.clone(), paid + 1)))),
                    Err(missing) => stations.extend(missing),
                }
            }
            if chains.len() + stations.len() > count {
                break;
            }
        }
    }
    for (value, point) in stations {
        focus.station(value, point);
    }
    for (mut chain, needed) in chains {
        chain.needed = needed.map(|(pool, count)| (focus.domains.pool(pool), count));
        chain.add_to(focus);
    }
    Ok(())
}

/// Some groups, and the edges between them that matter.
struct Core<'a> {
    groups: Vec<usize>,
    edges: Vec<Edge<'a>>,
}

impl<'a> Graph<'a> {
    /// `None` if it would be too large.
    fn new(
        focus: &'a Focus<'a>,
        links: &'a Links<'a>,
        offsets: &'a [(usize, i64)],
        file: FileId,
    ) -> Option<Self> {
        let mut graph = Self {
            focus,
            links,
            offsets,
            groups: BTreeMap::new(),
            edges: Vec::new(),
            shuffles: Vec::new(),
            searches: 0,
        };
        let is_in_file = |site: usize| links.bank(site).file == file;
        let key = |&site: &usize| {
            (
                offsets[site],
                focus.domains.id(links.value(site)),
                links.sites[site].cells,
            )
        };
        for site in (0..offsets.len())
            .filter(|&site| is_in_file(site) && links.has_name(site))
            .unique_by(key)
        {
            let own = graph.starts(site);
            let (starts, sites) = graph
                .groups
                .entry(offsets[site].0)
                .or_insert_with(|| (own.clone(), Vec::new()));
            starts.retain(|start| own.binary_search(start).is_ok());
            sites.push(site);
        }
        let stays =
            links.stays(|site| is_in_file(site) && graph.groups.contains_key(&offsets[site].0));
        let (mut best, mut open, mut pairs) = (
            FxHashMap::<_, usize>::default(),
            Vec::<(Point, usize)>::new(),
            0,
        );
        for (first, last, site) in stays.into_iter().sorted() {
            open.retain(|&(end, _)| end.0 == first.0 && end.1 >= first.1);
            pairs += open.len();
            checkpoint(open.len());
            for &(_, other) in open
                .iter()
                .filter(|own| links.value(own.1) != links.value(site))
            {
                let sites = if offsets[site] < offsets[other] {
                    [site, other]
                } else {
                    [other, site]
                };
                let is_named = sites.iter().all(|&own| links.is_named_at(own, first));
                let edge = Edge {
                    members: sites.map(|own| graph.member(own)),
                    form: None,
                    test: (sites, None),
                    unnamed: (!is_named).then_some(first),
                    is_overwrite: false,
                };
                let index = *best.entry(edge.members).or_insert(graph.edges.len());
                if index == graph.edges.len() {
                    graph.edges.push(edge);
                } else if is_named && graph.edges[index].unnamed.is_some() {
                    graph.edges[index] = edge;
                }
            }
            open.push((Point(first.0, last), site));
            if pairs > 16 * MOST_PAIRS || graph.edges.len() > MOST_PAIRS {
                return None;
            }
        }
        for &(sites, form) in links
            .compared
            .iter()
            .filter(|own| own.0.into_iter().all(is_in_file))
        {
            if let [Subject::Operand(at, a), Subject::Operand(_, b)] =
                sites.map(|own| links.sites[own].subject)
            {
                graph.edges.push(Edge {
                    members: sites.map(|own| graph.member(own)),
                    form: Some((&focus.subject.op(at).forms[form], [a, b])),
                    test: (sites, Some(form)),
                    unnamed: None,
                    is_overwrite: false,
                });
            }
        }
        Some(graph)
    }

    /// Returns whether the file has any.
    fn add_shuffles(&mut self, shuffles: &'a [Shuffle], file: FileId) -> bool {
        for shuffle in shuffles {
            let is_known = |site: usize| {
                self.links.bank(site).file == file
                    && self.groups.contains_key(&self.offsets[site].0)
            };
            let moves = shuffle
                .moves
                .iter()
                .filter(|own| own.iter().all(|&site| is_known(site)))
                .collect_vec();
            for [writer, victim] in moves
                .iter()
                .array_combinations()
                .flat_map(|[a, b]| [[a, b], [b, a]])
            {
                let sites = [writer[1], victim[0]];
                let members = sites.map(|own| self.member(own));
                self.edges.push(Edge {
                    members,
                    form: None,
                    test: (sites, None),
                    unnamed: None,
                    is_overwrite: true,
                });
            }
            self.shuffles.extend((moves.len() > 1).then_some(shuffle));
        }
        !self.shuffles.is_empty()
    }

    /// The moves of each shuffle that could be on a cycle within a core.
    fn moves(&self, core: &Core) -> Vec<(&'a Shuffle, Vec<[usize; 2]>)> {
        let overwrites = core.edges.iter().filter(|edge| edge.is_overwrite);
        let sites: BTreeSet<usize> = overwrites.flat_map(|edge| edge.test.0).collect();
        let inside = |shuffle: &Shuffle| {
            shuffle
                .moves
                .iter()
                .copied()
                .filter(|own| own.iter().all(|site| sites.contains(site)))
                .collect_vec()
        };
        self.shuffles
            .iter()
            .map(|&own| (own, inside(own)))
            .filter(|own| own.1.len() > 1)
            .collect()
    }

    fn member(&self, site: usize) -> Member {
        let (group, offset) = self.offsets[site];
        Member {
            group,
            offset,
            bank: self.links.bank(site),
        }
    }

    /// Those of its group that put the site into its cells.
    fn starts(&self, site: usize) -> Vec<i64> {
        self.links.starts(site, self.offsets[site].1)
    }

    /// A group can be set aside if its neighbours cannot take all its starts.
    fn simplify(&self, core: &mut Core, limit: Limit) {
        let mut room = FxHashMap::default();
        for group in &core.groups {
            let (starts, sites) = &self.groups[group];
            let members = sites
                .iter()
                .map(|&site| self.member(site))
                .unique()
                .collect_vec();
            let is_priced = |&&start: &&i64| {
                let at = |own: &Member| Location {
                    start: (start + own.offset) as u32,
                    ..own.bank
                };
                limit.is_some_and(|(pool, _)| members.iter().any(|own| pool.overlaps(at(own))))
            };
            let priced = starts.iter().filter(is_priced).count();
            // Only a single register that could be any of them is sure to find those that are paid for.
            let is_single = members.len() == 1 && members[0].bank.width == 1;
            let paid = limit.map_or(0, |(pool, paid)| {
                (paid as usize + priced).saturating_sub(pool.len() as usize)
            });
            room.insert(
                *group,
                (starts.len() - priced + if is_single { paid } else { 0 }) as i64,
            );
        }
        loop {
            let mut left = room.clone();
            for edge in &core.edges {
                let [a, b] = edge.members;
                let blocked = if edge.form.is_some() || a.group == b.group {
                    1 << 20
                } else {
                    a.bank.width + b.bank.width - 1
                };
                let are_near = edge.form.is_some() || self.may_overlap(a, b);
                for member in [a, b].into_iter().filter(|_| are_near) {
                    left.entry(member.group)
                        .and_modify(|own| *own -= i64::from(blocked));
                }
            }
            let count = core.groups.len();
            core.groups.retain(|group| left[group] <= 0);
            core.edges
                .retain(|edge| edge.members.iter().all(|own| left[&own.group] <= 0));
            if core.groups.len() == count {
                return;
            }
        }
    }

    fn may_overlap(&self, a: Member, b: Member) -> bool {
        let near = a.offset - b.offset - i64::from(b.bank.width) + 1
            ..a.offset - b.offset + i64::from(a.bank.width);
        if a.group == b.group {
            return a.overlaps(b);
        }
        let others = &self.groups[&b.group].0;
        self.groups[&a.group].0.iter().any(|start| {
            let next = others.get(others.partition_point(|&own| own < start + near.start));
            next.is_some_and(|&own| own < start + near.end)
        })
    }

    /// `false` if the search gives up, too.
    fn is_stuck(&mut self, core: &Core, limit: Limit) -> bool {
        self.searches += 1;
        let renamed = |member: Member| Member {
            group: core.groups.binary_search(&member.group).unwrap_or(0),
            ..member
        };
        let sites = core.groups.iter().flat_map(|group| &self.groups[group].1);
        let starts = core
            .groups
            .iter()
            .map(|group| self.groups[group].0.clone())
            .collect();
        let tests = core.edges.iter().filter(|edge| !edge.is_overwrite);
        let members = |sites: &[usize; 2]| sites.map(|site| renamed(self.member(site)));
        let placement = Placement {
            locations: self.focus.subject.locations,
            meter: &Meter::new(MOST_WORK),
            members: sites
                .map(|&site| renamed(self.member(site)))
                .unique()
                .collect(),
            tests: tests
                .map(|edge| (edge.members.map(renamed), edge.form))
                .collect(),
            moves: self
                .moves(core)
                .iter()
                .map(|own| own.1.iter().map(members).collect())
                .collect(),
            limit,
        };
        self.searches <= MOST_SEARCHES && placement.is_possible(starts) == Ok(false)
    }

    fn cores(&mut self, plan: &Plan, limit: Limit) -> Vec<Core<'a>> {
        let is_paid_for = |site: &usize| {
            self.links
                .value(*site)
                .is_some_and(|value| plan.model.checker.is_written(value))
        };
        let counted = self
            .groups
            .iter()
            .filter(|(_, own)| limit.is_none() || own.1.iter().all(is_paid_for));
        let groups = counted.map(|(&group, _)| group).collect_vec();
        let is_inside = |edge: &&Edge| {
            edge.members
                .iter()
                .all(|own| groups.binary_search(&own.group).is_ok())
        };
        let edges =
            self.edges.iter().filter(is_inside).filter(|own| {
                own.form.is_some() || self.may_overlap(own.members[0], own.members[1])
            });
        let mut whole = Core {
            edges: edges.copied().collect(),
            groups,
        };
        self.simplify(&mut whole, limit);
        let mut parts = components(&whole);
        // Parts that fit by themselves may still need different registers with a price.
        if limit.is_some()
            && parts.len() > 1
            && !parts.iter().any(|part| self.is_stuck(part, limit))
        {
            parts = vec![whole];
        }
        parts.retain(|part| self.is_stuck(part, limit));
        parts
            .into_iter()
            .map(|part| self.shrink(part, limit))
            .collect()
    }

    fn shrink(&mut self, mut core: Core<'a>, limit: Limit) -> Core<'a> {
        let degree = |&group: &usize| {
            core.edges
                .iter()
                .filter(|edge| edge.members.iter().any(|own| own.group == group))
                .count()
        };
        for group in core
            .groups
            .iter()
            .copied()
            .sorted_by_cached_key(degree)
            .collect_vec()
        {
            let lacks_it = |edge: &&Edge| edge.members.iter().all(|own| own.group != group);
            let mut smaller = Core {
                groups: core
                    .groups
                    .iter()
                    .copied()
                    .filter(|&own| own != group)
                    .collect(),
                edges: core.edges.iter().filter(lacks_it).copied().collect(),
            };
            self.simplify(&mut smaller, limit);
            if core.groups.contains(&group) && self.is_stuck(&smaller, limit) {
                core = smaller;
            }
        }
        core
    }

    /// Or the stations that it lacks.
    fn chain(&self, core: &Core, limit: Limit) -> Result<Chain, Vec<(Value, Point)>> {
        let mut missing = Vec::new();
        for edge in &core.edges {
            let values = edge
                .test
                .0
                .into_iter()
                .filter_map(|site| self.links.value(site));
            missing.extend(values.cartesian_product(edge.unnamed));
        }
        let moves = self.moves(core);
        for (shuffle, own) in &moves {
            for (&site, point) in own.iter().flat_map(|sites| sites.iter().zip(shuffle.ends)) {
                missing.extend(
                    self.links
                        .value(site)
                        .zip(Some(point))
                        .filter(|_| !self.links.is_named_at(site, point)),
                );
            }
        }
        let moves = moves.into_iter().map(|own| own.1).collect_vec();
        let tests = core
            .edges
            .iter()
            .filter(|edge| !edge.is_overwrite)
            .map(|edge| edge.test)
            .collect_vec();
        if !missing.is_empty() {
            return Err(missing);
        }
        let (mut links, mut further) = (Vec::new(), Vec::new());
        for group in &core.groups {
            let (starts, narrowing) = &self.groups[group];
            let tested = tests
                .iter()
                .flat_map(|test| test.0)
                .chain(moves.iter().flatten().flatten().copied());
            let tested = tested.filter(|&site| self.offsets[site].0 == *group);
            let mut sites = tested.unique().collect_vec();
            let mut left: Option<BTreeSet<i64>> = None;
            for (position, &site) in sites.clone().iter().chain(narrowing).enumerate() {
                let own: BTreeSet<i64> = self.starts(site).into_iter().collect();
                let next = left.as_ref().map_or(own.clone(), |left| left & &own);
                let is_new_member = limit.is_some()
                    && sites
                        .iter()
                        .all(|&other| self.member(other) != self.member(site));
                if position >= sites.len()
                    && (left.as_ref() != Some(&next) || is_new_member)
                    && next.len() >= starts.len()
                {
                    sites.push(site);
                }
                left = Some(next);
            }
            let mut tree = BTreeSet::from([sites[0]]);
            for &site in &sites[1..] {
                let path = self
                    .links
                    .path(site, |own| tree.contains(&own), |_| true)
                    .unwrap_or_default();
                tree.extend(
                    path.iter()
                        .flat_map(|&link| [self.links.links[link].from, self.links.links[link].to]),
                );
                links.extend(path);
            }
            further.extend(sites);
        }
        Ok(Chain::new(self.links, &links, &tests, &moves, &further))
    }
}

fn components<'a>(whole: &Core<'a>) -> Vec<Core<'a>> {
    let position = |member: Member| whole.groups.binary_search(&member.group).unwrap_or(0);
    let mut sets = UnionFind::new(whole.groups.len());
    for edge in &whole.edges {
        sets.union(position(edge.members[0]), position(edge.members[1]));
    }
    // Both ends of a move belong together.
    let overwrites = whole.edges.iter().filter(|edge| edge.is_overwrite);
    for (a, b) in overwrites.tuple_windows() {
        sets.union(position(a.members[0]), position(b.members[0]));
    }
    let mut parts = BTreeMap::new();
    for (own, &group) in whole.groups.iter().enumerate() {
        let part = parts.entry(sets.find(own)).or_insert_with(|| Core {
            groups: Vec::new(),
            edges: Vec::new(),
        });
        part.groups.push(group);
    }
    for edge in &whole.edges {
        parts
            .entry(sets.find(position(edge.members[0])))
            .and_modify(|part| part.edges.push(*edge));
    }
    parts.into_values().collect()
}
