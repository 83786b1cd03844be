//! One function in SSA form.

mod dominance;
mod frozen;
pub mod source;
mod ssa;

use std::collections::BTreeSet;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
pub use dominance::Dominance;
pub use frozen::Frozen;
use petgraph::unionfind::UnionFind;
pub use ssa::{SsaError, to_ssa};

use crate::budget::checkpoint;
use crate::cost::Frequency;
use crate::target::{OpId, RegisterSet, TypeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);
entity_impl!(Value);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inst(u32);
entity_impl!(Inst);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(u32);
entity_impl!(Block);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge(u32);
entity_impl!(Edge);

#[derive(Clone, Debug)]
pub struct Program {
    pub blocks: PrimaryMap<Block, BlockData>,
    pub insts: PrimaryMap<Inst, InstData>,
    pub edges: PrimaryMap<Edge, EdgeData>,
    pub values: PrimaryMap<Value, ValueData>,
    pub dominance: Dominance,
    /// The names that `copy` gives to values.
    pub aliases: Vec<(String, Value)>,
    /// The blocks at whose start the frame may be set up, besides the entry.
    pub frames: Vec<Block>,
    /// If the frame is confined to the only one of those, what [`Frozen::unframed`] is elsewhere.
    pub unframed: RegisterSet,
    pub stated_orders: SecondaryMap<Block, StatedOrder>,
}

/// What keeps a block's instructions in order, besides values and effects. They go by their lines.
#[derive(Clone, Debug, Default)]
pub struct StatedOrder {
    /// The first stays before the second.
    pub dependences: Vec<[usize; 2]>,
    /// Where a frozen region begins or ends.
    pub borders: BTreeSet<usize>,
}

#[derive(Clone, Debug)]
pub struct BlockData {
    /// The given name, or else the block's position in the list.
    pub label: String,
    pub freq: Frequency,
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub outgoing: Vec<Edge>,
    pub incoming: Vec<Edge>,
    /// For the gap before each instruction and the one after the last, or empty. It changes only
    /// at instructions that are not pure.
    pub frozen: Vec<Frozen>,
}

impl BlockData {
    /// In the gap after so many instructions.
    pub fn frozen_before(&self, position: usize) -> &Frozen {
        self.frozen.get(position).unwrap_or(Frozen::NOTHING)
    }
}

#[derive(Clone, Debug)]
pub struct InstData {
    pub op: OpId,
    pub defs: Vec<Value>,
    /// `None` is the undefined use `_`.
    pub uses: Vec<Option<Value>>,
    pub block: Block,
    /// The position in the block's `code`, which also counts `copy` lines.
    pub line: usize,
    /// The whole line.
    pub text: String,
    pub annotations: Option<Box<Annotations>>,
}

/// What a line says only to people.
#[derive(Clone, Debug)]
pub struct Annotations {
    /// Each with its `#`.
    pub immediates: Vec<String>,
    pub comment: Option<String>,
}

#[derive(Clone, Debug)]
pub struct EdgeData {
    pub from: Block,
    pub to: Block,
    /// One per parameter of `to`; `None` is `_`.
    pub args: Vec<Option<Value>>,
    pub freq: Frequency,
    pub allows_moves: bool,
    /// Paid each time that the edge is taken, if there is any code on it.
    pub split_cost: u64,
    pub frozen: Frozen,
}

impl EdgeData {
    /// Whether any code at all may be inserted, for any file.
    pub fn allows_everything(&self) -> bool {
        self.allows_moves && self.frozen.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct ValueData {
    /// Unique within the program.
    pub name: String,
    pub ty: Option<TypeId>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Def(Inst),
    /// A block, and the position among its parameters.
    Param(Block, usize),
}

impl Program {
    pub fn entry(&self) -> Block {
        Block::from_u32(0)
    }

    /// Adds an instruction without defs after so many of its block's. A block's instructions keep
    /// rising numbers.
    pub fn insert(&mut self, position: usize, data: InstData) {
        let own = &self.blocks[data.block].insts;
        let new = own.get(position).copied().unwrap_or(self.insts.next_key());
        let shift =
            |inst: &mut Inst| *inst = Inst::from_u32(inst.as_u32() + u32::from(*inst >= new));
        self.blocks
            .values_mut()
            .flat_map(|block| &mut block.insts)
            .for_each(shift);
        for value in self.values.values_mut() {
            if let Origin::Def(inst) = &mut value.origin {
                shift(inst);
            }
        }
        let block = &mut self.blocks[data.block];
        block.insts.insert(position, new);
        if let Some(frozen) = block.frozen.get(position).cloned() {
            block.frozen.insert(position, frozen);
        }
        let mut insts: Vec<_> = self.insts.values().cloned().collect();
        insts.insert(new.as_u32() as usize, data);
        self.insts = insts.into_iter().collect();
    }

    /// In the gap before an instruction.
    pub fn frozen_before(&self, inst: Inst) -> &Frozen {
        let block = &self.blocks[self.insts[inst].block];
        block.frozen_before(block.insts.partition_point(|&other| other < inst))
    }

    /// No allocation pays its saves less often.
    pub fn least_frame_freq(&self) -> Frequency {
        let heads = self.frames.iter().map(|&head| self.blocks[head].freq);
        heads.fold(self.blocks[self.entry()].freq, Ord::min)
    }

    pub fn freezes_anything(&self) -> bool {
        self.blocks.values().any(|block| !block.frozen.is_empty())
            || self.edges.values().any(|edge| !edge.frozen.is_empty())
    }

    /// Joins the index of each parameter with its arguments'.
    pub fn parameter_webs(&self) -> UnionFind<usize> {
        let mut webs = UnionFind::new(self.values.len());
        for (param, arg) in self.edges.keys().flat_map(|edge| self.bindings(edge)) {
            webs.union(param.index(), arg.index());
        }
        webs
    }

    /// Which operand of its instruction a def is, or which parameter of its block.
    pub fn def_position(&self, value: Value) -> usize {
        match self.values[value].origin {
            Origin::Def(inst) => self.insts[inst]
                .defs
                .iter()
                .take_while(|&&def| def != value)
                .count(),
            Origin::Param(_, position) => position,
        }
    }

    pub fn defining_block(&self, value: Value) -> Block {
        match self.values[value].origin {
            Origin::Def(inst) => self.insts[inst].block,
            Origin::Param(block, _) => block,
        }
    }

    /// What must be in a location at the end of `edge` for `value` to be there in the next block's
    /// entry state: its argument, or the value itself. `None` if the argument is `_`.
    pub fn before_binding(&self, edge: Edge, value: Value) -> Option<Value> {
        checkpoint(1);
        let edge = &self.edges[edge];
        match self.values[value].origin {
            Origin::Param(block, position) if block == edge.to => edge.args[position],
            _ => Some(value),
        }
    }

    /// Each parameter of the edge's destination whose argument is not `_`, with that argument.
    pub fn bindings(&self, edge: Edge) -> impl Iterator<Item = (Value, Value)> {
        let edge = &self.edges[edge];
        checkpoint(1 + edge.args.len());
        self.blocks[edge.to]
            .params
            .iter()
            .zip(&edge.args)
            .filter_map(|(&param, &arg)| Some((param, arg?)))
    }
}

impl InstData {
    pub fn immediates(&self) -> impl Iterator<Item = &str> {
        let all = self.annotations.iter().flat_map(|own| &own.immediates);
        all.map(String::as_str)
    }

    pub fn comment(&self) -> Option<&str> {
        self.annotations.as_ref()?.comment.as_deref()
    }

    /// The value of a form's operand: `None` for `_` as a use, and for a temp.
    pub fn operand_value(&self, operand: usize) -> Option<Value> {
        checkpoint(1);
        match operand.checked_sub(self.defs.len()) {
            None => Some(self.defs[operand]),
            Some(position) => self.uses.get(position).copied().flatten(),
        }
    }

    pub fn used_values(&self) -> impl Iterator<Item = Value> {
        checkpoint(1 + self.uses.len());
        self.uses.iter().flatten().copied()
    }
}
