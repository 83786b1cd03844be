//! Lets nodes share one set of variables where that provably loses nothing.
//!
//! Rows about capacity mention only anchored nodes, and the lows of [`Stretches`]. Between those
//! a value meets no other, so a [`Contraction`] applies.

use std::iter::once;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::Task;
use oa_core::cost::Frequency;
use oa_core::program::Value;

use super::contraction::{Contraction, Role, Toll};
use super::stretches::{Stretches, meets_clobber};
use crate::model::{Anchors, Condition, Feature, Layout, Node, Price, Webs, features, move_price};

const PROVED_FOR: &[Feature] = features::FORMAT_1;
/// The first vertex of each value's contraction. A constant is there before it is first made.
const NOWHERE: usize = 0;

pub struct MergedNodes {
    anchors: Anchors,
    stretches: Stretches,
    /// The node whose variables each one uses. `None` stands for a constant that is not yet
    /// anywhere.
    representatives: SecondaryMap<Node, Option<Node>>,
    is_none: bool,
}

impl MergedNodes {
    /// Every node is anchored, and so none is merged.
    pub fn none(layout: &Layout) -> Self {
        Self {
            is_none: true,
            ..Self::unshared(layout, Anchors::everywhere(), Stretches::default())
        }
    }

    pub fn is_none(&self) -> bool {
        self.is_none
    }

    /// Every node has variables of its own.
    fn unshared(layout: &Layout, anchors: Anchors, stretches: Stretches) -> Self {
        Self {
            anchors,
            stretches,
            representatives: layout.nodes.keys().map(|node| (node, Some(node))).collect(),
            is_none: false,
        }
    }

    /// The same rows without the reduction.
    #[cfg(test)]
    pub fn without_sharing(&self, task: &Task, layout: &Layout, webs: &Webs) -> Self {
        let stretches = Stretches::singly(task, layout, webs, &self.anchors);
        Self::unshared(layout, self.anchors.clone(), stretches)
    }

    /// The anchors must include the [initial](Anchors::initial) ones.
    pub fn between(task: &Task, layout: &Layout, webs: &Webs, anchors: &Anchors) -> Self {
        if !features::allows(task, PROVED_FOR) {
            return Self::none(layout);
        }
        let mut merged = Self::contracted(task, layout, webs, anchors.clone());
        // Cuts take it that no plan keeps a copy through a clobber.
        loop {
            let nodes = layout.nodes.keys();
            let exposed = nodes
                .filter(|&node| merged.is_exposed(task, layout, webs, node))
                .collect_vec();
            if exposed.is_empty() {
                return merged;
            }
            for node in exposed {
                merged.anchors.anchor(node);
            }
            merged = Self::contracted(task, layout, webs, merged.anchors);
        }
    }

    /// Whether a node just after a clobber has other variables than its low, which avoids that. It
    /// happens where its moves cannot be pushed down.
    fn is_exposed(&self, task: &Task, layout: &Layout, webs: &Webs, node: Node) -> bool {
        let low = self.stretches.low(node);
        low.is_some() && self.representative(node) != low && meets_clobber(task, layout, webs, node)
    }

    fn contracted(task: &Task, layout: &Layout, webs: &Webs, anchors: Anchors) -> Self {
        let stretches = Stretches::new(task, layout, webs, &anchors);
        let role = |node: Node| {
            if anchors.is_anchored(node) || stretches.is_low(node) {
                Role::Anchored
            } else {
                anchors.role(node)
            }
        };
        // A free node that hands its moves straight on shares its source's vertex at once, which
        // keeps the graph small.
        let successors = successors(task, layout);
        let mut graphs = SecondaryMap::<Value, Vec<Node>>::new();
        let mut vertices = SecondaryMap::<Node, usize>::new();
        for (node, data) in &layout.nodes {
            if role(node) == Role::Free
                && hands_moves_on(layout, node, successors[node])
                && let Some(source) = data.source
            {
                vertices[node] = vertices[source];
            } else {
                graphs[data.value].push(node);
                vertices[node] = graphs[data.value].len();
            }
        }

        let cheapest_move = cheapest_move(task);
        let mut merged = SecondaryMap::<Value, Vec<Option<Node>>>::new();
        for (value, owners) in graphs.iter() {
            let roles = owners.iter().map(|&owner| role(owner));
            let mut graph = Contraction::new(once(Role::Anchored).chain(roles).collect());
            for &node in owners {
                let (freq, toll) = (
                    freq_into(layout, node),
                    toll(task, layout, node, cheapest_move),
                );
                // A parameter and its arguments are anchored, so no rule looks at the ways between.
                for source in layout.sources(task, node) {
                    if layout.nodes[source].value == value {
                        graph.connect(vertices[source], vertices[node], freq, toll);
                    }
                }
                let data = &layout.nodes[node];
                let is_new_in_gap = data.source.is_none() && layout.gap_into(data.point).is_some();
                if is_new_in_gap {
                    graph.connect(NOWHERE, vertices[node], freq, toll);
                }
            }
            graph.contract();
            graph.contract_on_credit();
            let owner = |vertex: usize| Some(owners[graph.representative(vertex).checked_sub(1)?]);
            merged[value] = (0..=owners.len()).map(owner).collect();
        }
        let nodes = layout.nodes.iter();
        Self {
            anchors,
            stretches,
            representatives: nodes
                .map(|(node, data)| (node, merged[data.value][vertices[node]]))
                .collect(),
            is_none: false,
        }
    }

    pub fn representative(&self, node: Node) -> Option<Node> {
        self.representatives[node]
    }

    pub fn has_own_variables(&self, node: Node) -> bool {
        self.representatives[node] == Some(node)
    }

    pub fn stretches(&self) -> &Stretches {
        &self.stretches
    }

    pub fn anchors(&self) -> &Anchors {
        &self.anchors
    }
}

/// The nodes that take their copies from one node.
#[derive(Clone, Copy, Default)]
enum Successors {
    #[default]
    None,
    One(Node),
    Several,
}

fn successors(task: &Task, layout: &Layout) -> SecondaryMap<Node, Successors> {
    let mut successors = SecondaryMap::new();
    for node in layout.nodes.keys() {
        for source in layout.sources(task, node) {
            successors[source] = match successors[source] {
                Successors::None => Successors::One(node),
                Successors::One(_) | Successors::Several => Successors::Several,
            };
        }
    }
    successors
}

/// Whether the way into a node has no moves, or can push them all down onto its only way out.
fn hands_moves_on(layout: &Layout, node: Node, successors: Successors) -> bool {
    let Some(own) = freq_into(layout, node) else {
        return true;
    };
    let Successors::One(next) = successors else {
        return false;
    };
    let Some(later) = freq_into(layout, next) else {
        return false;
    };
    !is_restricted(layout, next) && Condition::NextGapIsNoMoreFrequent.is_met(later <= own)
}

/// How often moves into the node run. `None` if there can be none.
fn freq_into(layout: &Layout, node: Node) -> Option<Frequency> {
    layout.open_gap_into(node).map(|gap| layout.gaps[gap].freq)
}

/// Moves that are pushed anywhere cost at least as much as the cheapest write of their value.
fn toll(task: &Task, layout: &Layout, node: Node, cheapest_move: Price) -> Toll {
    let Some(gap) = layout
        .open_gap_into(node)
        .filter(|_| is_restricted(layout, node))
    else {
        return Toll::None;
    };
    let (data, origin) = (
        &layout.gaps[gap],
        task.pure_origin(layout.nodes[node].value),
    );
    let remats = origin.into_iter().flat_map(|inst| task.forms(inst));
    let cheapest = remats
        .map(|(_, recipe)| Price::of(recipe.cost))
        .fold(cheapest_move, Price::min);
    if cheapest == Price::ZERO || !data.frozen.is_empty() {
        return Toll::Unbounded;
    }
    Toll::Times(
        Price::of(data.split_cost)
            .parts()
            .div_ceil(cheapest.parts()),
    )
}

fn cheapest_move(task: &Task) -> Price {
    let prices = task.moves.keys().map(|mv| move_price(task, mv));
    prices.min().unwrap_or(Price::INFINITE)
}

/// Whether the open gap before the node charges for having any moves, or forbids some.
fn is_restricted(layout: &Layout, node: Node) -> bool {
    let Some(gap) = layout.open_gap_into(node) else {
        return false;
    };
    let data = &layout.gaps[gap];
    Condition::SplitCostStopsPushing.applies(data.split_cost > 0)
        || Condition::FrozenFileStopsPushing.applies(!data.frozen.is_empty())
}
