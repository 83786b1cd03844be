//! Merges the states of a value between which it provably need not be moved.
//!
//! Moves can be pushed down past a free node whose ways in all come from one node and run at least as often as
//! its ways out, or up in the mirrored case. The free node then has that node's state.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use smallvec::SmallVec;

use crate::cost::Frequency;

/// The frequency of a way on which nothing can be inserted.
const CLOSED: u128 = u128::MAX;
const IN: usize = 0;
const OUT: usize = 1;

/// The other end and the frequency of each.
type Ways = SmallVec<[(usize, u128); 1]>;

pub struct Contraction {
    merged: UnionFind<usize>,
    /// The node that stands for each set of merged ones, by the set's root.
    survivors: Vec<usize>,
    is_anchored: Vec<bool>,
    /// For each free node, its ways in and out.
    ways: Vec<[Ways; 2]>,
}

impl Contraction {
    /// Only nodes that are not anchored are merged into others.
    pub fn new(is_anchored: Vec<bool>) -> Self {
        let count = is_anchored.len();
        Self {
            merged: UnionFind::new(count),
            survivors: (0..count).collect(),
            is_anchored,
            ways: vec![Default::default(); count],
        }
    }

    /// A way with no frequency allows no moves.
    pub fn connect(&mut self, from: usize, to: usize, freq: Option<Frequency>) {
        let freq = freq.map_or(CLOSED, |freq| freq.0.into());
        for (node, side, other) in [(to, IN, from), (from, OUT, to)] {
            if !self.is_anchored[node] {
                self.ways[node][side].push((other, freq));
            }
        }
    }

    /// The node whose state this one has.
    pub fn station(&self, node: usize) -> usize {
        self.survivors[self.merged.find(node)]
    }

    /// Pushing down comes first, so that moves are made late and registers stay free.
    pub fn contract(&mut self) {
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
