//! Takes an allocation's locations over, as far as nodes can hold them.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::{Draft, State, Task};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Value};
use oa_core::target::Location;
use oa_heuristics::placing::{Prices, place};
use smallvec::SmallVec;

use crate::assignment::{Locations, holding};
use crate::forms::Trial;
use crate::graph::{Graph, Role, Stage};
use crate::machine::{LocationId, NOWHERE};

/// Where the allocation has left a pure instruction out, the result may have conflicts.
pub fn read(graph: &Graph, allocation: &Allocation) -> Option<Locations> {
    read_blocks(graph, |block, at| read_block(graph, allocation, block, at))
}

pub fn read_draft(graph: &Graph, draft: &Draft) -> Option<Locations> {
    read_blocks(graph, |block, at| {
        for (index, stage) in graph.stages_of(block).enumerate() {
            let inst = graph.stages[stage].inst;
            let held = match inst {
                Some(inst) => &draft.after[inst],
                None if index == 0 => &draft.entries[block],
                None => &draft.exits[block],
            };
            let copies = held.iter().map(|&(at, value)| (value, at)).into_group_map();
            set_held(
                graph,
                stage,
                |value| copies.get(&value).map_or(&[], Vec::as_slice),
                at,
            );
            if let Some(step) = inst.and_then(|inst| draft.steps[inst].as_ref()) {
                set_operands(graph, stage, step, at);
            }
        }
    })
}

fn read_blocks(graph: &Graph, read: impl Fn(Block, &mut Locations)) -> Option<Locations> {
    let mut at = Locations {
        held: SecondaryMap::new(),
        operands: vec![NOWHERE; graph.owners.len()],
    };
    for block in graph.task.program.blocks.keys() {
        read(block, &mut at);
    }
    for stage in graph.stages.keys() {
        complete(graph, stage, &mut at)?;
    }
    Some(at)
}

/// Of more than two copies, it keeps one in a register and one in a slot.
fn set_held<'a>(
    graph: &Graph,
    stage: Stage,
    copies: impl Fn(Value) -> &'a [Location],
    at: &mut Locations,
) {
    checkpoint(graph.nodes_at(stage).len());
    for node in graph.nodes_at(stage) {
        let (Role::Kept, Some(value)) = (graph.nodes[node].role, graph.nodes[node].value) else {
            continue;
        };
        let ids = copies(value).iter().filter_map(|&at| graph.machine.id(at));
        let extremes = ids.minmax_by_key(|&id| graph.machine.locations[id].is_slot);
        if let Some((first, last)) = extremes.into_option() {
            at.held[node] = holding(first, last);
        }
    }
}

/// Walks backwards, with the copies that are read later.
fn read_block(graph: &Graph, allocation: &Allocation, block: Block, at: &mut Locations) {
    let (task, program) = (graph.task, graph.task.program);
    let mut needed = State::default();
    for &edge in &program.blocks[block].outgoing {
        let entry = allocation.entries[program.edges[edge].to].iter();
        let mut on_edge: State = entry
            .filter_map(|&(location, value)| Some((location, program.before_binding(edge, value)?)))
            .collect();
        for step in allocation.edges[edge].iter().rev() {
            step_back(task, &mut on_edge, step);
        }
        for (location, value) in on_edge.contents() {
            needed.write(location, value);
        }
    }

    let mut steps = allocation.blocks[block].iter().rev().peekable();
    for (later, stage) in graph.stages_of(block).rev().enumerate() {
        let inst = graph.stages[stage].inst;
        let is_end = later == 0 && inst.is_none();
        let is_later = |step: &&Step| match (step.action, inst) {
            (Action::Run { inst: other, .. }, Some(inst)) => other > inst,
            _ => !is_end,
        };
        while let Some(step) = steps.next_if(is_later) {
            step_back(task, &mut needed, step);
        }
        set_held(graph, stage, |value| needed.copies(value), at);
        let is_own = |step: &&Step| matches!(step.action, Action::Run { inst: own, .. } if Some(own) == inst);
        if let Some(step) = steps.next_if(is_own) {
            set_operands(graph, stage, step, at);
            step_back(task, &mut needed, step);
        }
    }
}

fn step_back(task: &Task, needed: &mut State, step: &Step) {
    let (recipe, at) = (task.recipe(step.action), &step.operands);
    let reads = match step.action {
        Action::Move { id, .. } => task.target.moves[id]
            .lanes()
            .filter_map(|lane| Some((at[lane.from], needed.value_at(at[lane.to])?)))
            .collect_vec(),
        action => recipe
            .uses()
            .filter_map(|operand| Some((at[operand], task.operand_value(action, operand)?)))
            .collect_vec(),
    };
    for def in recipe.defs() {
        needed.destroy(at[def]);
    }
    for (location, value) in reads {
        needed.write(location, value);
    }
}

fn set_operands(graph: &Graph, stage: Stage, step: &Step, at: &mut Locations) {
    for (operand, &location) in graph.stages[stage].operands.clone().zip(&step.operands) {
        at.operands[operand] = graph.machine.id(location).unwrap_or(NOWHERE);
    }
}

/// Where each operand would best stay.
struct Wishes(Vec<Option<Location>>);

impl Prices for Wishes {
    fn price(&self, operand: usize, location: Location) -> Option<f64> {
        let wish = self.0.get(operand).copied().flatten();
        Some(f64::from(wish.is_some_and(|wish| wish != location)))
    }

    fn favourites(&self, operand: usize) -> SmallVec<[Location; 4]> {
        self.0.get(operand).into_iter().flatten().copied().collect()
    }
}

/// Finds a location for each operand and kept value that has none, and moves operands that suit no
/// form.
fn complete(graph: &Graph, stage: Stage, at: &mut Locations) -> Option<()> {
    let (machine, operands) = (&graph.machine, graph.stages[stage].operands.clone());
    let (trial, choices) = (Trial::of(graph, at, stage), graph.choices(stage));
    let is_misplaced = !choices.is_empty() && !choices.iter().any(|own| trial.suits(own));
    if is_misplaced || trial.at.contains(&NOWHERE) {
        let inst = graph.stages[stage].inst?;
        let wish = |&id: &LocationId| (id != NOWHERE).then(|| machine.locations[id].location);
        let wishes = Wishes(trial.at.iter().map(wish).collect());
        let step = choices.iter().find_map(|choice| {
            let form = choice.form;
            place(graph.task, Action::Run { inst, form }, &wishes, 0)
        });
        set_operands(graph, stage, &step?.1, at);
        if at.operands[operands].contains(&NOWHERE) {
            return None;
        }
    }
    for node in graph.nodes_at(stage) {
        let data = &graph.nodes[node];
        let is_lost = data.role == Role::Kept
            && at.held[node][0] == NOWHERE
            && !machine.admits(data.kind, machine.nowhere);
        if !is_lost {
            continue;
        }
        let arriving = graph.sources.of(node).iter().flat_map(|link| {
            let operands = graph.operands.of(link.from).iter();
            let operands = operands.map(|&operand| at.operands[operand]);
            at.held[link.from].into_iter().chain(operands)
        });
        let admits = |&id: &LocationId| machine.admits(data.kind, machine.zone(id));
        let found = arriving.chain(machine.locations.keys()).find(admits)?;
        at.held[node] = [found, NOWHERE];
    }
    Some(())
}
