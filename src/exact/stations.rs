//! Lets spots share one set of variables where that provably loses nothing.
//!
//! Rows about instructions and capacity mention only anchored spots. Between those a value meets no other, so
//! its moves can be pushed down past a spot whose ways in all come from one station and run at least as often
//! as its ways out, or up in the mirrored case. The spot then has that station's state.

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use smallvec::SmallVec;

use super::features::{self, Feature};
use super::layout::{Arrival, Layout, Spot};
use crate::engine::Task;

const PROVED_FOR: &[Feature] = features::FORMAT_1;
/// The frequency of a way on which nothing can be inserted.
const CLOSED: u128 = u128::MAX;

pub type Anchors = SecondaryMap<Spot, bool>;

pub struct Stations {
    anchors: Anchors,
    /// The spot whose variables each one uses. `None` stands for a constant that is not yet anywhere.
    stations: SecondaryMap<Spot, Option<Spot>>,
}

impl Stations {
    pub fn everywhere(layout: &Layout) -> Self {
        Self {
            anchors: SecondaryMap::with_default(true),
            stations: layout.spots.keys().map(|spot| (spot, Some(spot))).collect(),
        }
    }

    /// Parameters, arguments and defs must be among the anchors.
    pub fn around(task: &Task, layout: &Layout, anchors: &Anchors) -> Self {
        if !features::allows(task, PROVED_FOR) {
            return Self::everywhere(layout);
        }
        let nowhere = layout.spots.len();
        let is_anchored = layout.spots.keys().map(|spot| anchors[spot]).chain([true]).collect();
        let mut graph = Graph {
            merged: UnionFind::new(nowhere + 1),
            survivors: (0..=nowhere).collect(),
            is_anchored,
            ways: vec![Default::default(); nowhere + 1],
        };
        for (spot, data) in &layout.spots {
            let freq = layout.open_gap_into(spot).map_or(CLOSED, |gap| layout.gaps[gap].freq.0.into());
            let mut sources: SmallVec<[_; 2]> = layout.sources(task, spot).map(Spot::index).collect();
            if sources.is_empty() && matches!(layout.points[data.point].arrival, Arrival::Gap(_)) {
                sources.push(nowhere);
            }
            for source in sources {
                graph.connect(source, spot.index(), freq);
            }
        }
        graph.contract();
        let station = |spot: Spot| Some(graph.station(spot.index())).filter(|&node| node != nowhere).map(Spot::new);
        Self { anchors: anchors.clone(), stations: layout.spots.keys().map(|spot| (spot, station(spot))).collect() }
    }

    pub fn of(&self, spot: Spot) -> Option<Spot> {
        self.stations[spot]
    }

    pub fn is_anchored(&self, spot: Spot) -> bool {
        self.anchors[spot]
    }
}

const IN: usize = 0;
const OUT: usize = 1;

/// The other end and the frequency of each.
type Ways = SmallVec<[(usize, u128); 1]>;

struct Graph {
    merged: UnionFind<usize>,
    /// The node that stands for each set of merged ones, by the set's root.
    survivors: Vec<usize>,
    is_anchored: Vec<bool>,
    /// For each free node, its ways in and out.
    ways: Vec<[Ways; 2]>,
}

impl Graph {
    fn connect(&mut self, from: usize, to: usize, freq: u128) {
        for (node, side, other) in [(to, IN, from), (from, OUT, to)] {
            if !self.is_anchored[node] {
                self.ways[node][side].push((other, freq));
            }
        }
    }

    fn station(&self, node: usize) -> usize {
        self.survivors[self.merged.find(node)]
    }

    /// Pushing down comes first, so that moves are made late and registers stay free.
    fn contract(&mut self) {
        let mut free = (0..self.ways.len()).filter(|&node| !self.is_anchored[node]).collect_vec();
        free.retain(|&node| !(matches!(self.ways[node][IN][..], [(_, CLOSED)]) && self.absorb(node, IN)));
        loop {
            let count = free.len();
            free.retain(|&node| !self.absorb(node, IN));
            free.reverse();
            free.retain(|&node| !self.absorb(node, OUT));
            free.reverse();
            if free.len() == count {
                return;
            }
        }
    }

    /// Merges a node into its only neighbour on one side, if the ways to that one are the more frequent.
    fn absorb(&mut self, node: usize, side: usize) -> bool {
        let mut ways = std::mem::take(&mut self.ways[node]);
        for list in &mut ways {
            list.iter_mut().for_each(|way| way.0 = self.survivors[self.merged.find_mut(way.0)]);
            list.retain(|way| way.0 != node);
        }
        let total = |side: usize| ways[side].iter().fold(0u128, |sum, way| sum.saturating_add(way.1));
        match ways[side].iter().map(|way| way.0).all_equal_value() {
            Ok(neighbour) if total(side) >= total(1 - side) => {
                self.merged.union(node, neighbour);
                self.survivors[self.merged.find_mut(node)] = neighbour;
                if !self.is_anchored[neighbour] {
                    self.ways[neighbour][1 - side].append(&mut ways[1 - side]);
                }
                true
            }
            _ => {
                self.ways[node] = ways;
                false
            }
        }
    }
}
