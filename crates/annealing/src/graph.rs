//! The program as the search sees it: stages, each with a node for every value that is live there.
//!
//! A stage is a block's entry, an instruction, or the end of a block that has no terminator. Links
//! lead from each node across a gap to the nodes that take its copies over.

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_analysis::liveness::{Demand, Liveness};
use oa_analysis::{Recipe, Task};
use oa_core::allocation::{Action, Allocation};
use oa_core::budget::checkpoint;
use oa_core::cost::Frequency;
use oa_core::program::{Block, Edge, Frozen, Inst, Value};
use oa_heuristics::greedy::slot_owners;
use rustc_hash::FxHashMap;

use crate::machine::{Kind, Machine};

/// Code that never runs still has a price, so that none is inserted for nothing.
const LEAST_WEIGHT: f32 = 1e-4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stage(u32);
entity_impl!(Stage);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(u32);
entity_impl!(Node);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gap(u32);
entity_impl!(Gap);

/// Where the first node of each constant comes from. It belongs to no stage, and holds nothing.
const ORIGIN: Node = Node(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Outlasts the stage, which may read it.
    Kept,
    /// Is read for the last time.
    Dying,
    Def,
    Temp,
    /// An undefined use, which takes no room.
    Undefined,
}

pub struct NodeData {
    pub stage: Stage,
    pub role: Role,
    pub value: Option<Value>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Link {
    pub from: Node,
    pub to: Node,
    pub gap: Gap,
    /// That of the value that crosses.
    pub kind: Kind,
    pub shares_slot: bool,
}

pub struct GapData<'a> {
    pub freq: Frequency,
    pub weight: f32,
    pub is_open: bool,
    pub split_cost: u64,
    pub frozen: &'a Frozen,
}

pub struct StageData {
    pub inst: Option<Inst>,
    pub weight: f32,
    /// The one before it. An entry's has no links.
    pub gap: Gap,
    /// The edges into an entry that have a split cost.
    pub priced_edges: Vec<Gap>,
    nodes: Range<usize>,
    /// Operands are numbered through all stages.
    pub operands: Range<usize>,
    choices: usize,
}

/// A form that an instruction may take.
pub struct Choice<'a> {
    pub form: usize,
    pub recipe: &'a Recipe,
    pub places: Vec<FixedBitSet>,
}

/// For each node, some items.
#[derive(Default)]
pub struct ByNode<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> ByNode<T> {
    fn new(node_count: usize, mut items: Vec<T>, node_of: impl Fn(&T) -> Node) -> Self {
        checkpoint(items.len());
        items.sort_by_key(&node_of);
        let mut starts = vec![0; node_count + 1];
        for item in &items {
            starts[node_of(item).index() + 1] += 1;
        }
        for node in 0..node_count {
            starts[node + 1] += starts[node];
        }
        Self { starts, items }
    }

    pub fn of(&self, node: Node) -> &[T] {
        &self.items[self.starts[node.index()] as usize..self.starts[node.index() + 1] as usize]
    }
}

pub struct Graph<'a> {
    pub task: &'a Task<'a>,
    pub machine: Machine,
    pub stages: PrimaryMap<Stage, StageData>,
    pub nodes: PrimaryMap<Node, NodeData>,
    pub gaps: PrimaryMap<Gap, GapData<'a>>,
    pub sources: ByNode<Link>,
    pub sinks: ByNode<Link>,
    pub operands: ByNode<usize>,
    /// The node of each operand.
    pub owners: Vec<Node>,
    /// Values with the same owner are never live together, and share their slots.
    pub slot_owner: SecondaryMap<Value, u32>,
    pub edge_gaps: SecondaryMap<Edge, Gap>,
    block_stages: SecondaryMap<Block, Range<usize>>,
    choices: Vec<Vec<Choice<'a>>>,
}

impl<'a> Graph<'a> {
    /// Each instruction may take the forms that have the temps and clobbers that it has in `start`.
    pub fn new(task: &'a Task<'a>, start: &Allocation) -> Self {
        let mut builder = Builder::new(task, start);
        for &block in &task.program.dominance.order {
            builder.add_block(block);
        }
        for edge in task.program.edges.keys() {
            builder.add_edge(edge);
        }
        let Builder {
            mut graph, links, ..
        } = builder;
        let count = graph.nodes.len();
        let onward = links.iter().copied().filter(|link| link.from != ORIGIN);
        graph.sinks = ByNode::new(count, onward.collect(), |link| link.from);
        graph.sources = ByNode::new(count, links, |link| link.to);
        let operands = (0..graph.owners.len()).collect();
        graph.operands = ByNode::new(count, operands, |&operand| graph.owners[operand]);
        graph
    }

    pub fn nodes_at(&self, stage: Stage) -> impl ExactSizeIterator<Item = Node> + Clone + use<> {
        self.stages[stage].nodes.clone().map(Node::new)
    }

    pub fn stages_of(&self, block: Block) -> impl DoubleEndedIterator<Item = Stage> + use<> {
        self.block_stages[block].clone().map(Stage::new)
    }

    /// The cheapest first.
    pub fn choices(&self, stage: Stage) -> &[Choice<'a>] {
        &self.choices[self.stages[stage].choices]
    }

    pub fn is_real(&self, node: Node) -> bool {
        node != ORIGIN
    }
}

struct Builder<'a> {
    graph: Graph<'a>,
    liveness: Liveness,
    links: Vec<Link>,
    start_forms: SecondaryMap<Inst, Option<usize>>,
    known_choices: FxHashMap<(oa_core::target::OpId, usize), usize>,
    /// The values that are live after the last stage, with their nodes.
    live: Vec<(Value, Node)>,
    /// The same at each block's end, sorted.
    exits: SecondaryMap<Block, Vec<(Value, Node)>>,
}

impl<'a> Builder<'a> {
    fn new(task: &'a Task<'a>, start: &Allocation) -> Self {
        let mut start_forms = SecondaryMap::new();
        for step in start.steps() {
            if let Action::Run { inst, form } = step.action {
                start_forms[inst] = Some(form);
            }
        }
        let mut slot_owner = SecondaryMap::new();
        for (value, owner) in slot_owners(task) {
            slot_owner[value] = owner.as_u32();
        }
        let empty = || ByNode::new(0, Vec::new(), |link: &Link| link.to);
        let mut graph = Graph {
            task,
            machine: Machine::new(task, start),
            stages: PrimaryMap::new(),
            nodes: PrimaryMap::new(),
            gaps: PrimaryMap::new(),
            sources: empty(),
            sinks: empty(),
            operands: ByNode::default(),
            owners: Vec::new(),
            slot_owner,
            edge_gaps: SecondaryMap::new(),
            block_stages: SecondaryMap::new(),
            // For the stages without an instruction.
            choices: vec![Vec::new()],
        };
        graph.nodes.push(NodeData {
            stage: Stage::default(),
            role: Role::Undefined,
            value: None,
            kind: Kind::default(),
        });
        Self {
            graph,
            liveness: Liveness::new(task, Demand::InPlace),
            links: Vec::new(),
            start_forms,
            known_choices: FxHashMap::default(),
            live: Vec::new(),
            exits: SecondaryMap::new(),
        }
    }

    fn add_block(&mut self, block: Block) {
        let task = self.graph.task;
        let (program, data) = (task.program, &task.program.blocks[block]);
        let first = self.graph.stages.len();
        let mut running = data.insts.clone();
        running.retain(|&inst| self.liveness.runs(task, inst));
        let mut last_use = FxHashMap::default();
        for &inst in &running {
            last_use.extend(program.insts[inst].used_values().map(|used| (used, inst)));
        }
        let live_out = self.liveness.live_out(task, block);
        let outlasts = |value: Value, inst: Inst| {
            live_out.contains(&value) || last_use.get(&value).is_some_and(|&last| last > inst)
        };

        self.add_stage(None, data.freq, Frozen::NOTHING);
        for value in self.liveness.live_in(block).to_vec() {
            let node = self.add_node(Role::Kept, Some(value));
            self.live.push((value, node));
        }
        for &inst in &running {
            let (defs, frozen) = (&program.insts[inst].defs, program.frozen_before(inst));
            // A constant is left to the gaps, where they can rematerialise it.
            if task.is_pure(inst) && task.is_constant(defs[0]) && frozen.files().is_empty() {
                self.live.push((defs[0], ORIGIN));
                continue;
            }
            self.add_stage(Some(inst), data.freq, frozen);
            self.add_instruction(inst, |value| outlasts(value, inst));
        }
        if !running.last().is_some_and(|&inst| task.is_terminator(inst)) {
            self.add_stage(None, data.freq, data.frozen_before(data.insts.len()));
            self.carry_over(|_| true);
        }
        self.live.sort_unstable();
        self.exits[block] = std::mem::take(&mut self.live);
        self.graph.block_stages[block] = first..self.graph.stages.len();
    }

    fn add_stage(&mut self, inst: Option<Inst>, freq: Frequency, frozen: &'a Frozen) {
        let gap = self.add_gap(freq, true, 0, frozen);
        let choices = inst.map_or(0, |inst| self.choices_of(inst));
        let graph = &mut self.graph;
        let count = graph.choices[choices]
            .first()
            .map_or(0, |choice| choice.recipe.operands.len());
        let first = graph.owners.len();
        graph.owners.resize(first + count, ORIGIN);
        graph.stages.push(StageData {
            inst,
            weight: graph.gaps[gap].weight,
            gap,
            priced_edges: Vec::new(),
            nodes: graph.nodes.len()..graph.nodes.len(),
            operands: first..first + count,
            choices,
        });
    }

    fn add_gap(
        &mut self,
        freq: Frequency,
        is_open: bool,
        split_cost: u64,
        frozen: &'a Frozen,
    ) -> Gap {
        self.graph.gaps.push(GapData {
            freq,
            weight: (freq.as_f64() as f32).max(LEAST_WEIGHT),
            is_open,
            split_cost,
            frozen,
        })
    }

    fn choices_of(&mut self, inst: Inst) -> usize {
        let (task, graph) = (self.graph.task, &mut self.graph);
        let first_form = task.forms(inst).next().map_or(0, |(form, _)| form);
        let form = self.start_forms[inst].unwrap_or(first_form);
        let key = (task.program.insts[inst].op, form);
        *self.known_choices.entry(key).or_insert_with(|| {
            let own = task.recipe(Action::Run { inst, form });
            let alike = task.forms(inst).filter(|(_, other)| {
                other.operands.len() == own.operands.len() && other.clobbers == own.clobbers
            });
            let choices = alike.map(|(form, recipe)| {
                let places = recipe.operands.iter().map(|operand| &operand.place);
                Choice {
                    form,
                    recipe,
                    places: places.map(|place| graph.machine.in_place(place)).collect(),
                }
            });
            let choices = choices.sorted_by_key(|choice| choice.recipe.cost).collect();
            graph.choices.push(choices);
            graph.choices.len() - 1
        })
    }

    /// To the last stage.
    fn add_node(&mut self, role: Role, value: Option<Value>) -> Node {
        checkpoint(1);
        let graph = &mut self.graph;
        let stage = Stage::new(graph.stages.len() - 1);
        graph.stages[stage].nodes.end += 1;
        graph.nodes.push(NodeData {
            stage,
            role,
            value,
            kind: value.map_or(Kind::default(), |value| graph.machine.kind[value]),
        })
    }

    /// Gives each live value a node in the last stage.
    fn carry_over(&mut self, outlasts: impl Fn(Value) -> bool) {
        for (value, from) in std::mem::take(&mut self.live) {
            let role = if outlasts(value) {
                Role::Kept
            } else {
                Role::Dying
            };
            let to = self.add_node(role, Some(value));
            self.links.push(Link {
                from,
                to,
                gap: self.graph.stages[self.graph.nodes[to].stage].gap,
                kind: self.graph.machine.kind[value],
                shares_slot: true,
            });
            self.live.push((value, to));
        }
    }

    fn add_instruction(&mut self, inst: Inst, outlasts: impl Fn(Value) -> bool) {
        let data = &self.graph.task.program.insts[inst];
        self.carry_over(&outlasts);
        let stage = Stage::new(self.graph.stages.len() - 1);
        let mut defs = Vec::new();
        for (index, operand) in self.graph.stages[stage].operands.clone().enumerate() {
            self.graph.owners[operand] = match data.operand_value(index) {
                Some(value) if index < data.defs.len() => {
                    let node = self.add_node(Role::Def, Some(value));
                    defs.push((value, node));
                    node
                }
                Some(value) => {
                    checkpoint(self.live.len());
                    let live = self.live.iter().find(|live| live.0 == value);
                    live.expect("what is read is live").1
                }
                None if index < data.defs.len() + data.uses.len() => {
                    self.add_node(Role::Undefined, None)
                }
                None => self.add_node(Role::Temp, None),
            };
        }
        self.live.extend(defs);
        self.live.retain(|&(value, _)| outlasts(value));
    }

    fn add_edge(&mut self, edge: Edge) {
        let program = self.graph.task.program;
        let data = &program.edges[edge];
        let gap = self.add_gap(data.freq, data.allows_moves, data.split_cost, &data.frozen);
        let graph = &mut self.graph;
        graph.edge_gaps[edge] = gap;
        let exit = &self.exits[data.from];
        let entry = Stage::new(graph.block_stages[data.to].start);
        if data.split_cost > 0 {
            graph.stages[entry].priced_edges.push(gap);
        }
        for to in graph.nodes_at(entry) {
            checkpoint(4);
            let value = graph.nodes[to].value.expect("an entry has only values");
            let Some(supplied) = program.before_binding(edge, value) else {
                continue;
            };
            self.links.push(Link {
                from: exit[exit.partition_point(|live| live.0 < supplied)].1,
                to,
                gap,
                kind: graph.machine.kind[supplied],
                shares_slot: graph.slot_owner[supplied] == graph.slot_owner[value],
            });
        }
    }
}
