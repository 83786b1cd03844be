//! The optimum, as a shortest path through the schedule in which every allocation is a path.
//!
//! Most reductions rest on one fact: whatever can be done from a state can be done, at the same
//! cost, from a state that holds more.

pub mod frontier;
pub mod node;
pub mod schedule;
mod state;
mod steps;

use std::mem::take;

use frontier::Frontier;
use node::Node;
use schedule::{Action, Arrival, Stage};
use state::State;
use steps::Step;

use super::model::Instance;
use super::model::machine::CellSet;
use super::model::program::{Edge, Instruction, contains};

#[derive(Clone, Copy, PartialEq)]
pub enum Insertions {
    Allowed,
    Forbidden,
}

pub struct OverBudget;

pub fn optimum(instance: &Instance, insertions: Insertions) -> Option<u64> {
    optimum_within(instance, insertions, usize::MAX)
        .unwrap_or_else(|OverBudget| unreachable!("the budget has no limit"))
}

/// Gives up after trying `budget` successors, a measure of time that is the same on every machine.
pub fn optimum_within(
    instance: &Instance,
    insertions: Insertions,
    budget: usize,
) -> Result<Option<u64>, OverBudget> {
    let mut optima = Vec::new();
    for (head, block) in instance.program.blocks.iter().enumerate() {
        if head == 0 || block.may_start_frame {
            optima.extend(optimum_with_frame(instance, insertions, budget, head)?);
        }
    }
    Ok(optima.into_iter().min())
}

/// `head` is the block that sets the frame up.
fn optimum_with_frame(
    instance: &Instance,
    insertions: Insertions,
    budget: usize,
    head: usize,
) -> Result<Option<u64>, OverBudget> {
    let stages = schedule::schedule(&instance.program, &instance.liveness);
    let mut search = Search {
        instance,
        stages: &stages,
        head,
        has_frame: true,
        frontier: Frontier::default(),
        tried: 0,
        budget,
    };
    // Paying unavoidable costs first keeps them from luring the search into needless moves.
    let unavoidable = stages.iter().map(|stage| match stage.action {
        Action::Run(instruction) => stage.frequency * least_cost(instance, instruction),
        _ => 0,
    });
    search.frontier.push(Node::default(), 0, unavoidable.sum());
    while let Some((node, cost)) = search.frontier.pop() {
        let Some(stage) = stages.get(node.stage) else {
            return Ok(Some(cost));
        };
        search.has_frame = head == 0 || instance.program.flow.dominates(head, stage.block);
        if stage.has_gap && insertions == Insertions::Allowed {
            let split_cost = if let Action::Follow { edge, .. } = stage.action {
                edge.split_cost
            } else {
                0
            };
            let (owed, split) = (
                if node.is_split { 0 } else { split_cost },
                Node {
                    is_split: split_cost > 0,
                    ..node
                },
            );
            let frozen = stage.frozen.iter().fold(0, |set, file| {
                set | instance.target.machine.file_cells(file)
            });
            let steps = steps::insertions(instance, stage.demand.useful, &node.current);
            for step in steps.into_iter().filter(|step| step.operands & frozen == 0) {
                search.take_step(split, cost + stage.frequency * (step.cost + owed), &step);
            }
        }
        search.act(
            stage,
            Node {
                stage: node.stage + 1,
                ..node
            },
            cost,
        );
        if search.tried > budget {
            return Err(OverBudget);
        }
    }
    Ok(None)
}

fn least_cost(instance: &Instance, instruction: &Instruction) -> u64 {
    let costs = instance.target.ops[&instruction.op]
        .iter()
        .map(|placement| placement.cost);
    if instruction.pure {
        0
    } else {
        costs.min().unwrap_or(0)
    }
}

struct Search<'a> {
    instance: &'a Instance,
    stages: &'a [Stage<'a>],
    head: usize,
    /// In the stage that is being left.
    has_frame: bool,
    frontier: Frontier<Node>,
    tried: usize,
    budget: usize,
}

impl Search<'_> {
    fn act(&mut self, stage: &Stage, mut node: Node, cost: u64) {
        match stage.action {
            Action::Enter {
                block,
                is_loop_header: false,
            } => {
                node.current = take(&mut node.entries[block]);
                self.reach(node, cost);
            }
            // Edges yet to come must establish this state too, so holding less may be better.
            Action::Enter {
                block,
                is_loop_header: true,
            } => {
                for entry in State::all_within(node.entries[block].holdings()) {
                    (node.current, node.entries[block]) = (entry, entry);
                    self.reach(node, cost);
                }
            }
            Action::Run(instruction) => {
                let prepaid = least_cost(self.instance, instruction);
                for step in steps::runs(self.instance, instruction, &node.current) {
                    self.take_step(node, cost + stage.frequency * (step.cost - prepaid), &step);
                }
                if instruction.pure {
                    self.reach(node, cost);
                }
            }
            Action::Leave { edges_left } => {
                node.exit = node.current;
                node.start_next_edge(edges_left);
                self.reach(node, cost);
            }
            Action::Follow {
                edge,
                arrival,
                edges_left,
            } => {
                for entry in self.entries_after(edge, arrival, &node) {
                    let mut next = node;
                    next.entries[edge.to] = entry;
                    next.start_next_edge(edges_left);
                    self.reach(next, cost);
                }
            }
        }
    }

    /// What the node may record as the destination's entry state once the edge is done.
    fn entries_after(&mut self, edge: &Edge, arrival: Arrival, node: &Node) -> Vec<State> {
        let recorded = node.entries[edge.to];
        let mut common = recorded;
        common.retain(|holding| steps::establishes(edge, &node.current, holding));
        let mut entries = match arrival {
            Arrival::First => self.fullest_entries(edge, &node.current),
            Arrival::Joining => vec![common],
            Arrival::Returning { .. } if common != recorded => return Vec::new(),
            Arrival::Returning { is_last: true } => return vec![State::default()],
            Arrival::Returning { is_last: false } => return vec![recorded],
        };
        let demand = self.instance.liveness.at_entry(edge.to);
        entries.retain(|entry| demand.can_be_met(&self.instance.program, entry.values()));
        entries
    }

    /// The entry states that the edge establishes and to which nothing useful can be added.
    fn fullest_entries(&mut self, edge: &Edge, state: &State) -> Vec<State> {
        let holdings = steps::established(self.instance, edge, state);
        // Undefined arguments can make these too many to list, so they are counted first.
        let by_cell = holdings.chunk_by(|(a, _), (b, _)| a.cell == b.cell);
        let at_most = by_cell
            .map(|choices| choices.len() + 1)
            .fold(1, usize::saturating_mul);
        self.tried = self.tried.saturating_add(at_most);
        if self.tried > self.budget {
            return Vec::new();
        }
        let mut entries = State::all_within(holdings.iter().copied());
        entries.retain(|entry| {
            holdings
                .iter()
                .all(|&(location, _)| !entry.is_free(location))
        });
        entries
    }

    fn take_step(&mut self, mut node: Node, mut cost: u64, step: &Step) {
        node.current = step.after;
        let (earlier, touched) = (node.saved, step.written | step.operands);
        for (index, group) in self.instance.target.machine.saves.iter().enumerate() {
            if touched & group.cells == 0 {
                continue;
            }
            if !self.has_frame {
                return;
            }
            let batches = if group.has_slots {
                let is_new = node.has_slots >> index & 1 == 0;
                node.has_slots |= 1 << index;
                u32::from(is_new)
            } else {
                node.saved |= step.written & group.cells;
                let count = |saved: CellSet| (saved & group.cells).count_ones().div_ceil(group.per);
                count(earlier | step.written) - count(earlier)
            };
            let frequency = self.instance.program.blocks[self.head].frequency;
            cost += frequency * group.cost * u64::from(batches);
        }
        for (index, &(cells, added)) in self
            .instance
            .target
            .machine
            .occupancy_costs
            .iter()
            .enumerate()
        {
            if step.operands & cells != 0 && node.occupied >> index & 1 == 0 {
                node.occupied |= 1 << index;
                cost += self.instance.program.blocks[0].frequency * added;
            }
        }
        self.reach(node, cost);
    }

    fn reach(&mut self, mut node: Node, cost: u64) {
        self.tried = self.tried.saturating_add(1);
        let demand = self
            .stages
            .get(node.stage)
            .map(|stage| stage.demand)
            .unwrap_or_default();
        node.current
            .retain(|(_, value)| contains(demand.useful, value));
        if demand.can_be_met(&self.instance.program, node.current.values()) {
            if !self.instance.target.has_slot_runs {
                node.sort_slots(self.instance.target.machine.slots.clone());
            }
            self.frontier.push(node, node.stage, cost);
        }
    }
}
