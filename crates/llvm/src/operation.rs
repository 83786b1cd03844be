//! One instruction of an instance, and how its operands stand for those of machine instructions.

use oa_core::target::Location;

use super::description::{Instruction, Operand, RegisterId};
use super::names::Name;

/// A line of a block's code.
pub enum Line<'a> {
    /// Without a source, the name is undefined.
    Copy {
        to: Name,
        from: Option<Name>,
        /// The instruction that it stands for or follows, if there is one.
        instruction: Option<u32>,
    },
    Operation(Operation<'a>),
}

#[derive(Default)]
pub struct Operation<'a> {
    /// None for the function's arguments, and several for a block's branches.
    pub instructions: Vec<&'a Instruction>,
    /// The defs, then the uses.
    pub slots: Vec<Slot>,
    pub def_count: usize,
    pub bindings: Vec<Binding<'a>>,
}

/// An operand of the instance.
#[derive(Clone)]
pub struct Slot {
    pub name: Option<Name>,
    /// The name of the class that the place comes from.
    pub label: String,
    pub place: Vec<Location>,
}

/// An operand of a machine instruction.
pub struct Binding<'a> {
    pub instruction: u32,
    pub operand: &'a Operand,
    /// One for each lane.
    pub slots: Vec<usize>,
    pub choices: Vec<Choice>,
    /// Where a def writes only a part of its value, the use that brings the rest.
    pub rest: Option<usize>,
}

/// A register that an operand may name, and where its lanes are then.
pub struct Choice {
    pub register: RegisterId,
    pub lanes: Vec<Location>,
}

impl Operation<'_> {
    pub fn binding(&self, instruction: u32, position: u32) -> Option<&Binding<'_>> {
        self.bindings
            .iter()
            .find(|own| (own.instruction, own.operand.position) == (instruction, position))
    }
}
