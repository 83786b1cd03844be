//! The stations of one value, and the routes between them.
//!
//! It starts with a node at both ends of each block. A node that is no station is left out if moves
//! can be pushed past it at no loss: all ways in come from one node and run as often as the ways
//! out, or the mirror of that. Its state is then its neighbour's.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use oa_certificate::format::{Point, Route, RouteId, StationId};
use oa_core::budget::checkpoint;
use oa_core::program::{Edge, Origin, Value};

use crate::points::{self, block_of};
use crate::subject::Subject;

/// The numbers of nodes and of pieces count within one network.
pub type NodeId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    At(Point),
    Lowest(NodeId, NodeId),
}

/// A route between two nodes that are left.
#[derive(Clone)]
pub struct Arc {
    pub from: NodeId,
    pub to: NodeId,
    pub piece: usize,
    /// `None` if no code may stand on it.
    pub freq: Option<u64>,
    /// The ends of the edges with split costs, on which its moves would stand.
    pub splits: Vec<Point>,
}

/// The points of a block from one number on, which have a node's state.
#[derive(Clone, Copy)]
pub struct Segment {
    pub first: Point,
    pub last: usize,
    pub node: NodeId,
}

#[derive(Default)]
pub struct Network {
    pub nodes: Vec<Node>,
    pub pieces: Vec<Route>,
    /// Sorted by their ends.
    pub arcs: Vec<Arc>,
    /// The nodes that are left at points.
    pub stations: BTreeMap<Point, NodeId>,
    /// Sorted. They cover the live range.
    pub segments: Vec<Segment>,
}

impl Network {
    /// The node whose state the point has.
    pub fn node_at(&self, point: Point) -> Option<NodeId> {
        let later = self.segments.partition_point(|own| own.first <= point);
        let segment = self.segments[..later].last()?;
        (segment.first.0 == point.0 && point.1 <= segment.last).then_some(segment.node)
    }

    pub fn arcs_into(&self, node: NodeId) -> impl Iterator<Item = &Arc> {
        let first = self.arcs.partition_point(|arc| arc.to < node);
        self.arcs[first..]
            .iter()
            .take_while(move |arc| arc.to == node)
    }

    /// The stations and the lowest stations.
    pub fn kept(&self) -> impl Iterator<Item = NodeId> {
        let lowest = self
            .nodes
            .iter()
            .positions(|node| matches!(node, Node::Lowest(..)));
        self.stations.values().copied().chain(lowest)
    }

    pub fn point(&self, node: NodeId) -> Option<Point> {
        match self.nodes[node] {
            Node::At(point) => Some(point),
            Node::Lowest(..) => None,
        }
    }

    /// `crowded` has the points at which a lowest station may stand in for a station.
    pub fn new(
        subject: &Subject,
        value: Value,
        stations: &BTreeSet<Point>,
        crowded: &BTreeSet<Point>,
    ) -> Self {
        let mut builder = Builder {
            subject,
            network: Self::default(),
            ids: BTreeMap::new(),
            states: Vec::new(),
            arcs: Vec::new(),
            incident: Vec::new(),
        };
        let mut is_kept = BTreeSet::new();
        for (&block, &[first, last]) in &subject.range(value).blocks {
            let (first, last) = (Point(block, first), Point(block, last));
            let inner = stations.range(first..=last).copied();
            let points = [first]
                .into_iter()
                .chain(inner)
                .chain([last])
                .dedup()
                .collect_vec();
            builder.node(first);
            for (&from, &to) in points.iter().tuple_windows() {
                let mut between = crowded.range(Point(block, from.1 + 1)..to);
                if between.next().is_some() {
                    is_kept.extend([from, to]);
                    builder.stretch(from, to);
                } else {
                    builder.span(from, to);
                }
            }
        }
        for &edge in &subject.range(value).edges {
            builder.edge(value, edge, stations);
        }
        builder.eliminate(|point| stations.contains(&point) || is_kept.contains(&point));
        builder.finish()
    }
}

struct Builder<'a> {
    subject: &'a Subject<'a>,
    network: Network,
    ids: BTreeMap<Point, NodeId>,
    /// For each node, one whose state it has: itself, if it is left.
    states: Vec<NodeId>,
    arcs: Vec<Option<Arc>>,
    /// The arcs at each node, and some that are gone.
    incident: Vec<Vec<usize>>,
}

impl Builder<'_> {
    fn push_node(&mut self, node: Node) -> NodeId {
        checkpoint(16);
        self.states.push(self.network.nodes.len());
        self.incident.push(Vec::new());
        self.network.nodes.push(node);
        self.network.nodes.len() - 1
    }

    fn node(&mut self, point: Point) -> NodeId {
        if let Some(&known) = self.ids.get(&point) {
            return known;
        }
        let node = self.push_node(Node::At(point));
        self.ids.insert(point, node);
        self.cover(point, point.1, node);
        node
    }

    fn cover(&mut self, first: Point, last: usize, node: NodeId) {
        if first.1 <= last {
            self.network.segments.push(Segment { first, last, node });
        }
    }

    fn piece(&mut self, piece: Route) -> usize {
        self.network.pieces.push(piece);
        self.network.pieces.len() - 1
    }

    fn add(
        &mut self,
        piece: Route,
        [from, to]: [NodeId; 2],
        freq: Option<u64>,
        splits: Vec<Point>,
    ) {
        let piece = self.piece(piece);
        self.join(Arc {
            from,
            to,
            piece,
            freq,
            splits,
        });
    }

    /// The number of the point after the last gap between two points that may have code.
    fn last_gap(&self, from: Point, to: Point) -> Option<usize> {
        let Subject {
            target, program, ..
        } = self.subject;
        let insts = &program.blocks[block_of(from)].insts;
        let is_closed = insts
            .last()
            .is_some_and(|&last| target.ops[program.insts[last].op].terminator);
        let count = insts.len() + usize::from(!is_closed);
        let last = (from.1.div_ceil(2)..to.1.div_ceil(2).min(count)).next_back()?;
        Some(2 * last + 1)
    }

    fn add_span(&mut self, ends: [NodeId; 2], from: Point, to: Point) {
        let freq = self.subject.program.blocks[block_of(from)].freq.0;
        let freq = self.last_gap(from, to).map(|_| freq);
        self.add(
            Route::Span(StationId(ends[0]), StationId(ends[1])),
            ends,
            freq,
            Vec::new(),
        );
    }

    /// Its moves come as late as they can.
    fn span(&mut self, from: Point, to: Point) {
        let ends = [self.node(from), self.node(to)];
        self.add_span(ends, from, to);
        let changed = self.last_gap(from, to).unwrap_or(to.1);
        self.cover(Point(from.0, from.1 + 1), changed - 1, ends[0]);
        self.cover(Point(from.0, changed), to.1 - 1, ends[1]);
    }

    fn stretch(&mut self, from: Point, to: Point) {
        let [first, last] = [self.node(from), self.node(to)];
        let lowest = self.push_node(Node::Lowest(first, last));
        self.add_span([first, lowest], from, to);
        self.add_span([lowest, last], from, to);
        self.cover(Point(from.0, from.1 + 1), to.1 - 1, lowest);
    }

    fn edge(&mut self, value: Value, edge: Edge, stations: &BTreeSet<Point>) {
        let program = self.subject.program;
        let (data, edge_end) = (&program.edges[edge], points::edge_end(program, edge));
        let is_rebound =
            matches!(program.values[value].origin, Origin::Param(own, _) if own == data.to);
        let entry = points::entry(data.to);
        let enters = !is_rebound && self.subject.range(value).contains(program, entry);
        let position = points::position(program, edge);
        let route = |[from, to]: [NodeId; 2]| Route::Edge(StationId(from), StationId(to), position);

        let stops = !enters || stations.contains(&edge_end);
        let from = self.node(points::end(program, data.from));
        let to = self.node(if stops { edge_end } else { entry });
        let splits = if data.allows_moves && data.split_cost > 0 && self.subject.has_registers() {
            vec![edge_end]
        } else {
            Vec::new()
        };
        self.add(
            route([from, to]),
            [from, to],
            data.allows_moves.then_some(data.freq.0),
            splits,
        );
        if !stops {
            self.cover(edge_end, edge_end.1, to);
        } else if enters {
            let ends = [to, self.node(entry)];
            self.add(route(ends), ends, None, Vec::new());
        }
    }

    /// Adds an arc, or widens the one that has its ends.
    fn join(&mut self, mut arc: Arc) {
        if arc.from == arc.to {
            return;
        }
        let shorter = [arc.from, arc.to]
            .into_iter()
            .min_by_key(|&own| self.incident[own].len());
        let has_its_ends = |&&index: &&usize| {
            self.arcs[index]
                .as_ref()
                .is_some_and(|own| (own.from, own.to) == (arc.from, arc.to))
        };
        let Some(&index) = self.incident[shorter.unwrap_or(0)]
            .iter()
            .find(has_its_ends)
        else {
            for node in [arc.from, arc.to] {
                self.incident[node].push(self.arcs.len());
            }
            self.arcs.push(Some(arc));
            return;
        };
        let other = self.arcs[index].take().expect("it was just found");
        match (arc.freq, other.freq) {
            (None, _) => {}
            (_, None) => arc = other,
            (Some(own), Some(more)) => {
                let parts =
                    [other.piece, arc.piece].map(|piece| match &self.network.pieces[piece] {
                        Route::Parallel(parts) => parts.clone(),
                        _ => vec![RouteId(piece)],
                    });
                arc.piece = self.piece(Route::Parallel(parts.concat()));
                arc.freq = Some(own.saturating_add(more));
                arc.splits.extend(other.splits);
            }
        }
        self.arcs[index] = Some(arc);
    }

    fn eliminate(&mut self, is_station: impl Fn(Point) -> bool) {
        let mut pending = (0..self.states.len()).rev().collect_vec();
        while let Some(node) = pending.pop() {
            let is_free = self
                .network
                .point(node)
                .is_some_and(|point| !is_station(point));
            if !is_free || self.states[node] != node {
                continue;
            }
            self.incident[node].retain(|&index| self.arcs[index].is_some());
            checkpoint(4 * self.incident[node].len());
            let arcs = self.incident[node]
                .iter()
                .flat_map(|&index| &self.arcs[index]);
            let (ins, outs): (Vec<_>, Vec<_>) = arcs.cloned().partition(|arc| arc.to == node);
            let down = branches(&ins, &outs, |trunk, own| own.to != trunk.from);
            let up = branches(&outs, &ins, |trunk, own| own.from != trunk.to);
            let has_splits = |arcs: &[&Arc]| arcs.iter().any(|arc| !arc.splits.is_empty());
            let (is_down, branches) = match (down, up) {
                (Some(down), Some(up)) if has_splits(&down) && !has_splits(&up) => (false, up),
                (Some(down), _) => (true, down),
                (None, Some(up)) => (false, up),
                (None, None) => continue,
            };
            for index in std::mem::take(&mut self.incident[node]) {
                self.arcs[index] = None;
            }
            self.states[node] = if is_down { ins[0].from } else { outs[0].to };
            for branch in &branches {
                let parts = if is_down {
                    [&ins[0], branch]
                } else {
                    [branch, &outs[0]]
                };
                self.series(parts, branch, branches.len() == 1);
            }
            pending.extend(
                ins.iter()
                    .map(|arc| arc.from)
                    .chain(outs.iter().map(|arc| arc.to)),
            );
        }
    }

    /// The moves stand on `branch`. If no other route takes from the parts, they need no names.
    fn series(&mut self, parts: [&Arc; 2], branch: &Arc, is_alone: bool) {
        let ids = parts.map(|part| match &self.network.pieces[part.piece] {
            Route::Series(ids, _) if is_alone => ids.clone(),
            _ => vec![RouteId(part.piece)],
        });
        checkpoint(ids[0].len() + ids[1].len());
        let piece = Route::Series(ids.concat(), branch.freq.unwrap_or(0));
        self.add(
            piece,
            [parts[0].from, parts[1].to],
            branch.freq,
            branch.splits.clone(),
        );
    }

    fn finish(mut self) -> Network {
        for node in 0..self.states.len() {
            let mut path = vec![node];
            while let Some(&last) = path.last().filter(|&&last| self.states[last] != last) {
                path.push(self.states[last]);
            }
            for &own in &path {
                self.states[own] = path[path.len() - 1];
            }
        }
        for segment in &mut self.network.segments {
            segment.node = self.states[segment.node];
        }
        self.network
            .segments
            .sort_unstable_by_key(|segment| segment.first);
        self.ids.retain(|_, &mut node| self.states[node] == node);
        Network {
            arcs: self
                .arcs
                .into_iter()
                .flatten()
                .sorted_by_key(|arc| arc.to)
                .collect(),
            stations: self.ids,
            ..self.network
        }
    }
}

/// If one side of a node has a single arc, and that runs as often as those on the other side that
/// lead elsewhere: those.
fn branches<'a>(
    trunks: &[Arc],
    others: &'a [Arc],
    leads_elsewhere: impl Fn(&Arc, &Arc) -> bool,
) -> Option<Vec<&'a Arc>> {
    let [trunk] = trunks else { return None };
    let branches = others
        .iter()
        .filter(|own| leads_elsewhere(trunk, own))
        .collect_vec();
    let total = branches
        .iter()
        .try_fold(0u64, |sum, own| sum.checked_add(own.freq?));
    let is_enough = trunk
        .freq
        .is_none_or(|freq| total.is_some_and(|total| total <= freq));
    is_enough.then_some(branches)
}
