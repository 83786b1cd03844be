//! The program in SSA form.

use super::flow::Flow;

pub type Value = usize;

/// `None` is `_`.
pub type Operand = Option<Value>;

/// One bit for each value.
pub type ValueSet = u32;

pub struct Program {
    pub blocks: Vec<Block>,
    pub flow: Flow,
    /// Each value's type.
    pub types: Vec<Option<String>>,
    /// Each value's instruction, if that is pure.
    pub recipes: Vec<Option<Instruction>>,
    /// The name that each def assigns.
    pub names: Vec<(String, Value)>,
    /// Whether `_` is all that ever reaches some parameter.
    pub has_undefined_param: bool,
}

#[derive(Default)]
pub struct Block {
    pub frequency: u64,
    pub params: Vec<Value>,
    pub code: Vec<Instruction>,
    pub has_terminator: bool,
    pub may_start_frame: bool,
    pub edges: Vec<Edge>,
    /// The files that are frozen before each instruction, and after the last.
    pub frozen: Vec<Vec<String>>,
}

#[derive(Clone)]
pub struct Instruction {
    pub op: String,
    pub pure: bool,
    /// How many of `defs` and then of `uses` each operand has.
    pub parts: Vec<usize>,
    pub defs: Vec<Value>,
    pub uses: Vec<Operand>,
}

pub struct Edge {
    pub to: usize,
    /// Each parameter of the destination, with its argument.
    pub bindings: Vec<(Value, Operand)>,
    pub frequency: u64,
    pub allows_moves: bool,
    pub split_cost: u64,
    pub frozen: Vec<String>,
}

pub fn set_of<'a>(values: impl IntoIterator<Item = &'a Value>) -> ValueSet {
    values.into_iter().fold(0, |set, value| set | 1 << value)
}

pub fn contains(set: ValueSet, value: Value) -> bool {
    set >> value & 1 == 1
}

/// The positions of a set's bits, lowest first.
pub fn members(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then_some(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}
