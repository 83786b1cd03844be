//! A function as it was written: names that may be assigned more than once.

use std::ops::Range;

use cranelift_entity::PrimaryMap;

use super::{Annotations, Block, Frozen, StatedOrder};
use crate::cost::Frequency;
use crate::target::{OpId, TypeId};

/// The name that stands for no value.
pub const UNDEFINED: &str = "_";

pub type SourceProgram<'a> = PrimaryMap<Block, SourceBlock<'a>>;

/// A name, and where in the file it stands.
#[derive(Clone, Debug)]
pub struct Mention<'a> {
    pub name: &'a str,
    pub span: Range<usize>,
}

#[derive(Debug)]
pub struct SourceBlock<'a> {
    pub label: String,
    pub span: Range<usize>,
    pub freq: Frequency,
    pub params: Vec<Mention<'a>>,
    pub code: Vec<SourceLine<'a>>,
    pub next: Vec<SourceEdge<'a>>,
    pub frozen: Vec<Frozen>,
    pub stated_order: StatedOrder,
    pub may_start_frame: bool,
}

#[derive(Debug)]
pub struct SourceLine<'a> {
    /// `None` is the built-in `copy`, which has a def and a use for each part.
    pub op: Option<OpId>,
    pub defs: Vec<(Mention<'a>, Option<TypeId>)>,
    pub uses: Vec<Mention<'a>>,
    pub text: String,
    pub annotations: Option<Box<Annotations>>,
}

#[derive(Debug)]
pub struct SourceEdge<'a> {
    pub to: Block,
    pub args: Vec<Mention<'a>>,
    pub freq: Frequency,
    pub allows_moves: bool,
    pub split_cost: u64,
    pub frozen: Frozen,
}
