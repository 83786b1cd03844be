//! Chain cuts. A copy that is not written stays in its location, parameters inherit their arguments'
//! locations, and relations fix offsets. A chain of such links that puts two values in one register at once,
//! or an operand at two offsets, must break somewhere.
//!
//! A link always traces a copy backwards. Where two traces set out from one spot, the value has to be there;
//! where two arrive at one, they are only known to meet if it has a single copy there. So each trace that goes
//! through several copies gets nodes of its own.

use std::collections::{BTreeSet, VecDeque};

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cuts::{Claim, Claimant, Cut, Escape};
use super::plan::Plan;
use crate::allocation::Action;
use crate::engine::recipe::Pair;
use crate::engine::zones::ZoneData;
use crate::exact::cells::Region;
use crate::exact::features::{self, Feature};
use crate::exact::layout::{Arrival, Point, Spot, Stop};
use crate::exact::model::{Frame, destroyed_uses};
use crate::program::Value;
use crate::target::Location;

const PROVED_FOR: &[Feature] = features::FORMAT_1;
/// Further conflicts wait for the next round.
const MOST_CUTS: usize = 10_000;

/// Cuts over zones are the stronger. Those over cells also see through copies in a zone's other cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope<'a> {
    Zones,
    Cells,
    /// Over cells, and past a write for each claimant but these, which the solution says are served by it.
    Claims(&'a BTreeSet<Claim>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Copy(Spot, Region),
    Operand { stop: Stop, form: usize, operand: usize, region: Region },
}

/// `earlier` starts `offset` after `later`. A relation has no direction, so the names mean nothing for it.
#[derive(Clone, Copy)]
struct Link {
    later: usize,
    earlier: usize,
    offset: i64,
}

pub struct Chains<'a> {
    frame: Frame<'a>,
    nodes: Vec<Node>,
    numbers: FxHashMap<Node, usize>,
    /// Only links that agree with `positions`.
    links: Vec<Vec<Link>>,
    /// Each node's group, and its offset within it.
    positions: Vec<(usize, i64)>,
    /// Without one, no trace goes through several copies.
    scope: Option<Scope<'a>>,
    /// For the nodes at which a trace goes past a write: the claim, and its claimant's node.
    claims: FxHashMap<usize, (Claim, usize)>,
}

pub fn find(plan: &Plan, scope: Scope) -> Vec<Cut> {
    if !features::allows(plan.frame.task, PROVED_FOR) {
        return Vec::new();
    }
    let mut chains = Chains::new(plan.frame, Some(scope));
    let scoped = |region: Region| Region { bin: region.bin.filter(|_| scope != Scope::Zones), ..region };
    chains.link_copies(plan, scoped, |value| plan.frame.webs.is_entangled[value]);
    let other_relations = chains.link_operands(plan, scoped, |_| true);
    let contradicted = chains.position();

    let cycles = contradicted.into_iter().map(|link| chains.cut(link.later, link.earlier, Some(link), Vec::new()));
    let violated = other_relations.into_iter().filter(|(a, b, pair)| chains.violates(*a, *b, pair));
    let relations = violated.map(|(a, b, _)| chains.cut(a, b, None, Vec::new()));
    let collisions = chains.collisions().into_iter().map(|(a, b)| {
        let anchors = [a, b].into_iter().filter_map(|node| match chains.nodes[node] {
            Node::Copy(spot, _) => Some(spot),
            Node::Operand { .. } => None,
        });
        chains.cut(a, b, None, anchors.collect())
    });
    cycles.chain(relations).chain(collisions).take(MOST_CUTS).collect()
}

impl<'a> Chains<'a> {
    fn new(frame: Frame<'a>, scope: Option<Scope<'a>>) -> Self {
        Self {
            frame,
            nodes: Vec::new(),
            numbers: FxHashMap::default(),
            links: Vec::new(),
            positions: Vec::new(),
            scope,
            claims: FxHashMap::default(),
        }
    }

    /// The links that keep a copy of one of these values in its very location.
    pub fn within_cells(plan: &Plan<'a>, values: &BTreeSet<Value>) -> Self {
        let mut chains = Self::new(plan.frame, None);
        chains.link_copies(plan, |region| region, |value| values.contains(&value));
        chains.link_operands(plan, |region| region, |offset| offset == 0);
        chains
    }

    /// Unless one of these escapes is taken, one location holds a copy at each of the nodes.
    pub fn tree(&self, nodes: &[Node]) -> Option<Vec<Escape>> {
        let (&root, others) = nodes.split_first()?;
        let mut escapes = match root {
            Node::Copy(spot, region) if others.is_empty() => vec![Escape::Absent(spot, region)],
            Node::Copy(spot, region) => Vec::from_iter((others.len() > 1).then_some(Escape::Several(spot, region))),
            Node::Operand { stop, form, operand, region } => vec![Escape::Elsewhere { stop, form, operand, region }],
        };
        for other in others {
            escapes.extend(self.escapes(*self.numbers.get(&root)?, *self.numbers.get(other)?, None)?);
        }
        Some(escapes)
    }

    fn number(&mut self, node: Node) -> usize {
        self.numbers.get(&node).copied().unwrap_or_else(|| {
            self.numbers.insert(node, self.nodes.len());
            self.add(node)
        })
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.links.push(Vec::new());
        self.nodes.len() - 1
    }

    fn link(&mut self, later: Node, earlier: Node, offset: i64) {
        let (later, earlier) = (self.number(later), self.number(earlier));
        self.join(Link { later, earlier, offset });
    }

    fn join(&mut self, link: Link) {
        self.links[link.later].push(link);
        self.links[link.earlier].push(link);
    }

    /// Links a node to the copy that it has from a spot, and on backwards until the plan has a single one.
    fn trace(&mut self, plan: &Plan, later: Node, from: Spot, region: Region) {
        let Frame { task, layout, cells, .. } = self.frame;
        let claimant = match later {
            Node::Copy(spot, _) => (!matches!(layout.points[layout.spots[spot].point].arrival, Arrival::Gap(_)))
                .then_some(Claimant::Heir(spot)),
            Node::Operand { stop, form, operand, .. } => {
                let recipe = task.recipe(Action::Run { inst: layout.stops[stop].inst, form });
                // With one form, the operand is destroyed whenever the stop runs.
                let is_destroyed =
                    task.forms(layout.stops[stop].inst).count() == 1 && destroyed_uses(recipe).contains(&operand);
                is_destroyed.then_some(Claimant::Use { operand })
            }
        };
        let start = self.number(later);
        let (mut pending, mut seen) = (VecDeque::from([(start, from)]), FxHashSet::default());
        while let Some((later, spot)) = pending.pop_front() {
            let bins = cells.shelf(layout.spots[spot].value).bins_of(region);
            let earlier = match plan.copies(spot, bins.clone()) {
                1 => self.number(Node::Copy(spot, region)),
                copies @ 2.. if self.scope.is_some() && seen.insert(spot) => {
                    let (own, written) = (self.add(Node::Copy(spot, region)), plan.written(spot, bins.clone()));
                    let claim = claimant.map(|claimant| Claim { written: spot, region, shared: from, claimant });
                    let is_unserved =
                        |claim: &Claim| matches!(self.scope, Some(Scope::Claims(served)) if !served.contains(claim));
                    let claim = claim.filter(is_unserved).filter(|_| (1..copies).contains(&written));
                    self.claims.extend(claim.map(|claim| (own, (claim, start))));
                    pending.extend(
                        layout
                            .sources(task, spot)
                            .filter(|_| written == 0 || claim.is_some())
                            .map(|source| (own, source)),
                    );
                    own
                }
                _ => continue,
            };
            self.join(Link { later, earlier, offset: 0 });
        }
    }

    fn link_copies(&mut self, plan: &Plan, scoped: impl Fn(Region) -> Region, is_traced: impl Fn(Value) -> bool) {
        let Frame { task, layout, cells, .. } = self.frame;
        for (spot, data) in layout.spots.iter().filter(|(_, data)| is_traced(data.value)) {
            let shelf = cells.shelf(data.value);
            for region in plan.holdings(spot).map(|(bin, _)| scoped(shelf.region_of(bin))).dedup() {
                let bins = shelf.bins_of(region);
                if plan.written(spot, bins.clone()) == 0 && plan.copies(spot, bins) == 1 {
                    layout
                        .sources(task, spot)
                        .for_each(|source| self.trace(plan, Node::Copy(spot, region), source, region));
                }
            }
        }
    }

    /// Returns the relations that fix no offset.
    fn link_operands(
        &mut self,
        plan: &Plan,
        scoped: impl Fn(Region) -> Region,
        is_traced: impl Fn(i64) -> bool,
    ) -> Vec<(usize, usize, Pair)> {
        let Frame { task, layout, cells, .. } = self.frame;
        let mut others = Vec::new();
        for (stop, (choice, regions)) in plan.stops.iter().filter_map(|(stop, taken)| Some((stop, taken.as_ref()?))) {
            let (recipe, Action::Run { form, .. }) = (task.recipe(choice.action), choice.action) else { continue };
            let node = |operand: usize| Node::Operand { stop, form, operand, region: scoped(regions[operand]) };
            for pair in &recipe.pairs {
                match pair.offset {
                    Some(offset) if is_traced(offset) => self.link(node(pair.a), node(pair.b), offset),
                    _ => others.push((self.number(node(pair.a)), self.number(node(pair.b)), *pair)),
                }
            }
            for operand in (0..regions.len()).filter(|&operand| recipe.is_related(operand)) {
                let (value, region, is_def) =
                    (task.operand_value(choice.action, operand), scoped(regions[operand]), operand < recipe.def_count);
                let point = if is_def { layout.stops[stop].after } else { layout.stops[stop].before };
                let spot = value.and_then(|value| layout.spot(point, value));
                match spot.filter(|&spot| plan.copies(spot, cells.shelf(value).bins_of(region)) > 0) {
                    Some(spot) if is_def => self.link(Node::Copy(spot, region), node(operand), 0),
                    Some(spot) => self.trace(plan, node(operand), spot, region),
                    None => {}
                }
            }
        }
        others
    }

    /// Works out every offset, then takes out and returns the links that contradict them.
    fn position(&mut self) -> Vec<Link> {
        self.positions = vec![(usize::MAX, 0); self.nodes.len()];
        for root in 0..self.nodes.len() {
            let mut pending = VecDeque::from([(root, 0)]);
            while let Some((node, offset)) = pending.pop_front() {
                if self.positions[node].0 == usize::MAX {
                    self.positions[node] = (root, offset);
                    let beyond = |link: &Link| {
                        if link.later == node {
                            (link.earlier, offset + link.offset)
                        } else {
                            (link.later, offset - link.offset)
                        }
                    };
                    pending.extend(self.links[node].iter().map(beyond));
                }
            }
        }
        let mut contradicted = Vec::new();
        for (node, links) in self.links.iter_mut().enumerate() {
            let wrong = links
                .extract_if(.., |link| self.positions[link.later].1 + link.offset != self.positions[link.earlier].1);
            contradicted.extend(wrong.filter(|link| link.later == node));
        }
        contradicted
    }

    fn value(&self, node: usize) -> Option<Value> {
        let Frame { task, layout, .. } = self.frame;
        match self.nodes[node] {
            Node::Copy(spot, _) => Some(layout.spots[spot].value),
            Node::Operand { stop, operand, .. } => task.program.insts[layout.stops[stop].inst].operand_value(operand),
        }
    }

    fn zone(&self, node: usize) -> &ZoneData {
        let (Node::Copy(_, region) | Node::Operand { region, .. }) = self.nodes[node];
        &self.frame.task.zones.all[self.frame.cells.shelf(self.value(node)).zones[region.zone].0]
    }

    /// Whether two operands are at a known offset at which their relation cannot hold.
    fn violates(&self, a: usize, b: usize, pair: &Pair) -> bool {
        let ((group, own), (other_group, other)) = (self.positions[a], self.positions[b]);
        let partner = |at: Location| {
            Some(Location {
                start: u32::try_from(i64::from(at.start) + other - own).ok()?,
                width: self.zone(b).width,
                ..at
            })
        };
        group == other_group
            && (own == other || !self.zone(a).is_unlimited)
            && !self.zone(a).locations.iter().any(|&at| partner(at).is_some_and(|partner| pair.test.holds(at, partner)))
    }

    /// Nodes of different values that overlap at a point: of each run of such points, the first and the last.
    fn collisions(&self) -> Vec<(usize, usize)> {
        let Frame { task, layout, .. } = self.frame;
        let point = |node: usize| match self.nodes[node] {
            Node::Copy(spot, _) => Some(layout.spots[spot].point),
            Node::Operand { stop, form, operand, .. } => {
                let recipe = task.recipe(Action::Run { inst: layout.stops[stop].inst, form });
                let is_dead =
                    self.value(node).is_none_or(|value| layout.spot(layout.stops[stop].after, value).is_none());
                (is_dead && !recipe.uses().contains(&operand)).then_some(layout.stops[stop].after)
            }
        };
        let placed =
            (0..self.nodes.len()).filter_map(|node| Some((point(node)?, self.positions[node], node))).sorted_unstable();
        let mut found = Vec::new();
        for ((point, (group, offset), a), (other_point, (other_group, other_offset), b)) in placed.tuple_windows() {
            let overlap =
                (point, group) == (other_point, other_group) && other_offset < offset + i64::from(self.zone(a).width);
            if overlap && (self.value(a) != self.value(b) || self.value(a).is_none()) {
                found.push(((self.value(a), self.value(b), group), point, (a, b)));
            }
        }
        found.sort_unstable();
        let runs = found.chunk_by(|a, b| a.0 == b.0 && a.1 == Point::from_u32(b.1.as_u32().saturating_sub(1)));
        runs.flat_map(|run| [run[0].2, run[run.len() - 1].2]).dedup().collect()
    }

    /// The escapes from a shortest chain between two nodes, which `closing` may make a cycle.
    fn escapes(&self, from: usize, to: usize, closing: Option<Link>) -> Option<Vec<Escape>> {
        let beyond = |link: Link, node: usize| link.later + link.earlier - node;
        let mut reached_by = FxHashMap::from_iter([(from, None)]);
        let mut pending = VecDeque::from([from]);
        while let Some(node) = pending.pop_front().filter(|_| !reached_by.contains_key(&to)) {
            for &link in &self.links[node] {
                reached_by.entry(beyond(link, node)).or_insert_with(|| {
                    pending.push_back(beyond(link, node));
                    Some(link)
                });
            }
        }

        let path = std::iter::successors(*reached_by.get(&to)?, {
            let (reached_by, mut node) = (&reached_by, to);
            move |&link| {
                node = beyond(link, node);
                reached_by[&node]
            }
        });
        let heirs: FxHashMap<_, _> = path.chain(closing).map(|link| (link.earlier, link.later)).collect();
        // A claim only speaks of the copy that is traced from its claimant.
        let claim_at = |node: usize| {
            let &(claim, claimant) = self.claims.get(&node)?;
            let mut onwards = std::iter::successors(Some(node), |node| heirs.get(node).copied()).take(heirs.len() + 1);
            onwards.any(|node| node == claimant).then_some(claim)
        };

        let mut escapes = Vec::new();
        let mut next = Some((to, closing));
        while let Some((node, outward)) = next {
            let inward = *reached_by.get(&node)?;
            next = inward.map(|link| (beyond(link, node), inward));
            let adjacent = [outward, inward.or(closing)].into_iter().flatten();
            let backward = adjacent.clone().filter(|link| link.later == node).count();
            let forward = adjacent.count() - backward;
            match self.nodes[node] {
                Node::Operand { stop, form, operand, region } => {
                    escapes.push(Escape::Elsewhere { stop, form, operand, region })
                }
                Node::Copy(spot, region) => {
                    escapes.extend(
                        (backward > 0 && self.frame.layout.open_gap_into(spot).is_some())
                            .then(|| claim_at(node).map_or(Escape::Written(spot, region), Escape::Fresh)),
                    );
                    escapes.extend((forward == 0).then_some(Escape::Absent(spot, region)));
                    escapes.extend((forward == 2).then_some(Escape::Several(spot, region)));
                }
            }
        }
        Some(escapes)
    }

    fn cut(&self, from: usize, to: usize, closing: Option<Link>, anchors: Vec<Spot>) -> Cut {
        Cut::any_of(self.escapes(from, to, closing).expect("the nodes are in one group"), anchors)
    }
}
