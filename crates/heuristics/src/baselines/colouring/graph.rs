//! The interference graph, and its reduction by George and Appel's iterated coalescing.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use oa_core::budget::{Budget, Stopped, checkpoint};

use super::palette::Palette;
use crate::baselines::assignment::cheapest;

/// Above any finite spill cost.
const UNSPILLABLE: f64 = 1e100;

pub struct InterferenceNode {
    /// The nodes that were coalesced into this one, itself included.
    pub members: Vec<usize>,
    pub palette: Palette,
    pub spill_cost: f64,
    /// Those still in the graph.
    neighbours: BTreeSet<usize>,
    /// The most colours that they can take from it. Among single registers it is their number.
    squeeze: usize,
    is_present: bool,
    /// Whether it lost a significant neighbour since its copies were last tested.
    has_changed: bool,
}

impl InterferenceNode {
    fn is_significant(&self) -> bool {
        self.squeeze >= self.palette.count
    }
}

pub struct InterferenceGraph {
    pub nodes: Vec<InterferenceNode>,
    /// The neighbours as built.
    original: Vec<Vec<usize>>,
    leaders: Vec<usize>,
    /// Copies that may yet be coalesced, with their frequencies.
    copies: Vec<(usize, usize, f64)>,
    stack: Vec<usize>,
}

impl InterferenceGraph {
    /// Each node has its palette and its spill cost.
    pub fn new(nodes: impl Iterator<Item = (Palette, f64)>) -> Self {
        let nodes = nodes
            .enumerate()
            .map(|(index, (palette, spill_cost))| InterferenceNode {
                members: vec![index],
                palette,
                spill_cost,
                neighbours: BTreeSet::new(),
                squeeze: 0,
                is_present: true,
                has_changed: true,
            });
        let nodes = nodes.collect_vec();
        Self {
            original: vec![Vec::new(); nodes.len()],
            leaders: (0..nodes.len()).collect(),
            nodes,
            copies: Vec::new(),
            stack: Vec::new(),
        }
    }

    /// Nodes with no register in common cannot hinder each other, and get no edge.
    pub fn interfere(&mut self, a: usize, b: usize) {
        checkpoint(8);
        if self.nodes[a].palette.meets(&self.nodes[b].palette) && self.connect(a, b) {
            self.original[a].push(b);
            self.original[b].push(a);
        }
    }

    /// Returns whether the edge is new.
    fn connect(&mut self, a: usize, b: usize) -> bool {
        if !self.nodes[a].neighbours.insert(b) {
            return false;
        }
        self.nodes[b].neighbours.insert(a);
        self.nodes[a].squeeze += self.worst(a, b);
        self.nodes[b].squeeze += self.worst(b, a);
        true
    }

    fn worst(&self, node: usize, neighbour: usize) -> usize {
        self.nodes[node]
            .palette
            .worst(&self.nodes[neighbour].palette)
    }

    pub fn add_copy(&mut self, a: usize, b: usize, freq: f64) {
        self.copies.push((a, b, freq));
    }

    /// The neighbours of a coalesced node, removed or not.
    pub fn all_neighbours(&self, node: usize) -> BTreeSet<usize> {
        checkpoint(self.original[node].len());
        let members = self.nodes[node].members.iter();
        members
            .flat_map(|&member| &self.original[member])
            .map(|&other| self.leaders[other])
            .collect()
    }

    /// Empties the graph, and returns the order in which to colour what is left after coalescing.
    pub fn reduce(&mut self, budget: &Budget) -> Result<Vec<usize>, Stopped> {
        self.copies.sort_by(|a, b| b.2.total_cmp(&a.2));
        // The cheapest are removed first, so the dearest choose their colours first.
        let by_cost = |a: &usize, b: &usize| {
            self.nodes[*b]
                .spill_cost
                .total_cmp(&self.nodes[*a].spill_cost)
        };
        let mut present = (0..self.nodes.len()).sorted_by(by_cost).collect_vec();
        while !present.is_empty() {
            budget.spend(present.len() as u64)?;
            self.simplify(&present);
            present.retain(|&node| self.nodes[node].is_present);
            if !self.coalesce() && !self.freeze() {
                // Of those that cannot be spilled, the hardest to place are coloured first.
                let badness = |node: &InterferenceNode| match node.spill_cost {
                    f64::INFINITY => UNSPILLABLE * node.palette.need(),
                    cost => cost / node.squeeze.max(1) as f64,
                };
                let priced = present
                    .iter()
                    .map(|&node| (badness(&self.nodes[node]), node));
                if let Some((_, node)) = cheapest(priced) {
                    self.remove(node);
                }
            }
        }
        Ok(self.stack.iter().rev().copied().collect())
    }

    /// Removes the nodes that are sure of a colour and take part in no copy.
    fn simplify(&mut self, present: &[usize]) {
        let mut is_related = vec![false; self.nodes.len()];
        for &(a, b, _) in &self.copies {
            (is_related[self.leaders[a]], is_related[self.leaders[b]]) = (true, true);
        }
        let mut pending = present.to_vec();
        while let Some(node) = pending.pop() {
            if self.nodes[node].is_present
                && !self.nodes[node].is_significant()
                && !is_related[node]
            {
                let is_on_the_brink = |&&other: &&usize| {
                    let data = &self.nodes[other];
                    data.is_significant()
                        && data.squeeze < data.palette.count + self.worst(other, node)
                };
                pending.extend(self.nodes[node].neighbours.iter().filter(is_on_the_brink));
                self.remove(node);
            }
        }
    }

    fn remove(&mut self, node: usize) {
        self.detach(node);
        self.stack.push(node);
    }

    fn detach(&mut self, node: usize) -> BTreeSet<usize> {
        self.nodes[node].is_present = false;
        let was_significant = self.nodes[node].is_significant();
        let neighbours = std::mem::take(&mut self.nodes[node].neighbours);
        self.nodes[node].squeeze = 0;
        for &other in &neighbours {
            checkpoint(8);
            let relief = self.worst(other, node);
            let other = &mut self.nodes[other];
            let was_squeezed = other.is_significant();
            other.neighbours.remove(&node);
            other.squeeze -= relief;
            other.has_changed |= was_significant;
            if was_squeezed && !other.is_significant() {
                for beside in other.neighbours.clone() {
                    self.nodes[beside].has_changed = true;
                }
            }
        }
        neighbours
    }

    /// Coalesces the copies that are safe, and drops those that never will be. Returns whether
    /// there were any.
    fn coalesce(&mut self) -> bool {
        let copies = std::mem::take(&mut self.copies);
        let has_changed = self
            .nodes
            .iter_mut()
            .map(|node| std::mem::take(&mut node.has_changed))
            .collect_vec();
        for &copy in &copies {
            let (a, b) = (self.leaders[copy.0], self.leaders[copy.1]);
            let (first, second) = (&self.nodes[a], &self.nodes[b]);
            let is_constrained = first.neighbours.contains(&b)
                || !first.palette.colours.meets(&second.palette.colours);
            if a == b || !first.is_present || !second.is_present || is_constrained {
                continue;
            }
            let is_safe = || {
                self.passes_george(first, second)
                    || self.passes_george(second, first)
                    || self.passes_briggs(first, second)
            };
            if (has_changed[a] || has_changed[b]) && is_safe() {
                self.merge(a, b);
            } else {
                self.copies.push(copy);
            }
        }
        self.copies.len() < copies.len()
    }

    /// The significant neighbours of the union cannot take all its colours.
    fn passes_briggs(&self, a: &InterferenceNode, b: &InterferenceNode) -> bool {
        let (palette, mut squeeze) = (a.palette.shared(&b.palette), 0);
        a.neighbours.union(&b.neighbours).all(|index| {
            let other = &self.nodes[*index];
            let is_shared = a.neighbours.contains(index) && b.neighbours.contains(index);
            let relief = usize::from(is_shared) * other.palette.worst(&a.palette);
            if other.squeeze - relief >= other.palette.count {
                squeeze += palette.worst(&other.palette);
            }
            squeeze < palette.count
        })
    }

    /// `a` brings `b` no significant neighbour, and takes no colour from it.
    fn passes_george(&self, a: &InterferenceNode, b: &InterferenceNode) -> bool {
        checkpoint(a.neighbours.len());
        a.palette.colours.includes(&b.palette.colours)
            && a.neighbours
                .iter()
                .all(|other| !self.nodes[*other].is_significant() || b.neighbours.contains(other))
    }

    fn merge(&mut self, kept: usize, gone: usize) {
        let palette = self.nodes[kept].palette.shared(&self.nodes[gone].palette);
        let mut neighbours = self.detach(gone);
        // What the node and its neighbours can take from each other depends on its palette.
        for other in std::mem::take(&mut self.nodes[kept].neighbours) {
            self.nodes[other].neighbours.remove(&kept);
            self.nodes[other].squeeze -= self.worst(other, kept);
            neighbours.insert(other);
        }
        (self.nodes[kept].palette, self.nodes[kept].squeeze) = (palette, 0);
        checkpoint(8 * neighbours.len());
        for other in neighbours {
            self.connect(kept, other);
        }
        let members = std::mem::take(&mut self.nodes[gone].members);
        for &member in members.iter() {
            self.leaders[member] = kept;
        }
        self.nodes[kept].members.extend(members);
        self.nodes[kept].has_changed = true;
        self.nodes[kept].spill_cost += self.nodes[gone].spill_cost;
    }

    /// Gives up the copies of the insignificant node whose copies run least often.
    fn freeze(&mut self) -> bool {
        let mut weights = BTreeMap::<usize, f64>::new();
        for (node, freq) in self
            .copies
            .iter()
            .flat_map(|&(a, b, freq)| [a, b].map(|n| (self.leaders[n], freq)))
        {
            if !self.nodes[node].is_significant() {
                *weights.entry(node).or_default() += freq;
            }
        }
        let Some((_, node)) = cheapest(weights.into_iter().map(|(node, weight)| (weight, node)))
        else {
            return false;
        };
        let leaders = &self.leaders;
        self.copies
            .retain(|&(a, b, _)| leaders[a] != node && leaders[b] != node);
        true
    }
}
