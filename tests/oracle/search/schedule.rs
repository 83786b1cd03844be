//! The program laid out as one line of stages: each block in turn, followed by its edges.

use std::collections::BTreeSet;

use super::super::model::liveness::{Demand, Liveness};
use super::super::model::program::{Edge, Instruction, Program};

pub struct Stage<'a> {
    pub action: Action<'a>,
    /// An edge counts with the block that it leaves.
    pub block: usize,
    pub frequency: u64,
    /// Whether code may be inserted before the action.
    pub has_gap: bool,
    /// The files that it must leave alone.
    pub frozen: &'a [String],
    /// The demand before the action.
    pub demand: Demand,
}

pub enum Action<'a> {
    Enter {
        block: usize,
        is_loop_header: bool,
    },
    Run(&'a Instruction),
    Leave {
        edges_left: usize,
    },
    Follow {
        edge: &'a Edge,
        arrival: Arrival,
        edges_left: usize,
    },
}

#[derive(Clone, Copy)]
pub enum Arrival {
    First,
    /// Another edge to a block that has not been entered yet.
    Joining,
    /// An edge to a block that has been entered, so whose entry state is settled.
    Returning {
        is_last: bool,
    },
}

pub fn schedule<'a>(program: &'a Program, liveness: &Liveness) -> Vec<Stage<'a>> {
    let all_edges = program.blocks.iter().flat_map(|block| &block.edges);
    let mut awaited = vec![0; program.blocks.len()];
    all_edges.for_each(|edge| awaited[edge.to] += 1);
    let mut reached = BTreeSet::new();
    let mut stages = Vec::new();
    for &index in &program.flow.order {
        let block = &program.blocks[index];
        let points = &liveness.points[index];
        let stage = |action, has_gap, demand, gap: usize| Stage {
            action,
            block: index,
            frequency: block.frequency,
            has_gap,
            frozen: &block.frozen[gap],
            demand,
        };
        let is_loop_header = program.flow.is_loop_header(index);
        stages.push(stage(
            Action::Enter {
                block: index,
                is_loop_header,
            },
            false,
            Demand::default(),
            0,
        ));
        for (gap, (instruction, &demand)) in block.code.iter().zip(points).enumerate() {
            stages.push(stage(Action::Run(instruction), true, demand, gap));
        }
        let mut edges_left = block.edges.len();
        stages.push(stage(
            Action::Leave { edges_left },
            !block.has_terminator,
            points[block.code.len()],
            block.code.len(),
        ));

        // Closing loops first lets the search forget their entry states sooner.
        let mut edges: Vec<_> = block.edges.iter().collect();
        edges.sort_by_key(|edge| !program.flow.retreats(index, edge.to));
        for edge in edges {
            edges_left -= 1;
            awaited[edge.to] -= 1;
            let arrival = if reached.insert(edge.to) {
                Arrival::First
            } else if program.flow.retreats(index, edge.to) {
                Arrival::Returning {
                    is_last: awaited[edge.to] == 0,
                }
            } else {
                Arrival::Joining
            };
            stages.push(Stage {
                action: Action::Follow {
                    edge,
                    arrival,
                    edges_left,
                },
                block: index,
                frequency: edge.frequency,
                has_gap: edge.allows_moves,
                frozen: &edge.frozen,
                demand: liveness.on_edge(program, edge),
            });
        }
    }
    stages
}
