//! What every engine returns: the allocated program.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::program::{Block, Edge, Inst, Program, Value};
use crate::target::{FileId, Form, Location, MoveId, Target};

#[derive(Clone, Debug, Default)]
pub struct Allocation {
    /// What each block may assume when it starts.
    pub entries: SecondaryMap<Block, Vec<(Location, Value)>>,
    /// Each block's instructions and inserted code, in order.
    pub blocks: SecondaryMap<Block, Vec<Step>>,
    pub edges: SecondaryMap<Edge, Vec<Step>>,
    /// All the instructions of each block that is reordered, those that are left out too.
    pub orders: BTreeMap<Block, Vec<Inst>>,
}

impl Allocation {
    pub fn order<'a>(&'a self, program: &'a Program, block: Block) -> &'a [Inst] {
        self.orders
            .get(&block)
            .unwrap_or(&program.blocks[block].insts)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.blocks.values().chain(self.edges.values()).flatten()
    }

    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        self.blocks
            .values_mut()
            .chain(self.edges.values_mut())
            .flatten()
    }

    /// How many of a file's registers there are up to the highest that any operand has.
    pub fn registers_used(&self, file: FileId) -> u32 {
        self.steps()
            .flat_map(|step| &step.operands)
            .filter(|at| at.file == file)
            .map(|at| at.end())
            .max()
            .unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub action: Action,
    /// One location for each operand of the form, in the form's order. In bank selection each is a
    /// bank, and there are no temps.
    pub operands: SmallVec<[Location; 4]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// An instruction in its own position.
    Run {
        inst: Inst,
        form: usize,
    },
    Remat {
        inst: Inst,
        form: usize,
    },
    /// A copy or a swap. A copy may say which value it means to carry.
    Move {
        id: MoveId,
        value: Option<Value>,
    },
    /// A swap in bank selection, which has to say what arrives in each of its two banks.
    Swap {
        id: MoveId,
        arriving: [Option<Value>; 2],
    },
}

impl Action {
    pub fn form<'a>(self, target: &'a Target, program: &Program) -> &'a Form {
        match self {
            Self::Run { inst, form } | Self::Remat { inst, form } => {
                &target.ops[program.insts[inst].op].forms[form]
            }
            Self::Move { id, .. } | Self::Swap { id, .. } => &target.moves[id].form,
        }
    }
}
