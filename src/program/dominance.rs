//! Block order and the dominator tree.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use itertools::Itertools;
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use super::Block;
use crate::cost::Frequency;

#[derive(Clone, Debug)]
pub struct Dominance {
    /// Every block in reverse post-order, the more frequent successor first.
    pub order: Vec<Block>,
    /// Every block, each directly followed by those that it dominates.
    pub tree_order: Vec<Block>,
    parent: SecondaryMap<Block, Option<Block>>,
    /// The range of `tree_order` that each block dominates.
    subtree: SecondaryMap<Block, (usize, usize)>,
}

impl Dominance {
    /// Fails with a block that cannot be reached from the entry.
    pub fn of(successors: &PrimaryMap<Block, Vec<(Block, Frequency)>>) -> Result<Self, Block> {
        let node = |block: Block| NodeIndex::<u32>::new(block.index());
        let mut graph = DiGraph::<(), ()>::new();
        for _ in successors.keys() {
            graph.add_node(());
        }
        for (block, edges) in successors {
            graph.extend_with_edges(edges.iter().sorted_by_key(|edge| edge.1).map(|edge| (node(block), node(edge.0))));
        }

        let entry = Block::new(0);
        let dominators = simple_fast(&graph, node(entry));
        let mut parent = SecondaryMap::new();
        let mut children = SecondaryMap::<Block, Vec<Block>>::new();
        for block in successors.keys().skip(1) {
            let dominator = Block::new(dominators.immediate_dominator(node(block)).ok_or(block)?.index());
            parent[block] = Some(dominator);
            children[dominator].push(block);
        }

        let mut search = DfsPostOrder::new(&graph, node(entry));
        let mut order: Vec<_> = std::iter::from_fn(|| search.next(&graph)).map(|n| Block::new(n.index())).collect();
        order.reverse();

        let mut tree_order = Vec::new();
        let mut pending = vec![entry];
        while let Some(block) = pending.pop() {
            tree_order.push(block);
            pending.extend(children[block].iter().rev());
        }
        let mut subtree = SecondaryMap::<Block, (usize, usize)>::new();
        for (position, &block) in tree_order.iter().enumerate().rev() {
            subtree[block] = (position, children[block].last().map_or(position + 1, |&last| subtree[last].1));
        }
        Ok(Self { order, tree_order, parent, subtree })
    }

    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        self.parent[block]
    }

    /// Whether every path to `b` passes `a`; true when they are the same.
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        (self.subtree[a].0..self.subtree[a].1).contains(&self.subtree[b].0)
    }
}
