//! What an explanation holds.

use oa_core::allocation::Allocation;
use oa_core::cost::{Cost, CostChange};
use oa_core::format::FORMAT;
use oa_core::program::{Block, Inst, Program};
use oa_core::status::Status;
use oa_solution::{Solution, headline};
use serde::Serialize;
use serde_json::Value as Tree;

use super::Losses;

/// Why nothing fits, or why each inserted instruction is needed. It displays as `explain` prints
/// it, and serialises as `explain --json` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    format: u64,
    /// That of the instance.
    pub status: Status,
    /// After one, nothing is explained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub internal_error: Option<String>,
    /// That of the allocation which is explained.
    pub cost: Option<Cost>,
    /// No allocation costs less.
    pub lower_bound: Option<Cost>,
    /// Of an infeasible instance.
    pub conflict: Option<Conflict>,
    /// Of an infeasible instance, the smallest first.
    pub remedies: Vec<Remedy>,
    /// The blocks that the allocation reorders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<BlockOrder>,
    /// Of a feasible instance, the dearest first.
    pub inserted: Vec<Insertion>,
    /// Where another allocator's solution loses, if one was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<Losses>,
    /// The pins and forbidden spills, or the restrictions of the solution that it is `against`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restrictions: Vec<String>,
    /// Which limit, if any, left something unexplained altogether.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(super) headline: String,
}

/// Instructions and relations that no allocation satisfies together.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Conflict {
    /// In the order of the program.
    pub instructions: Vec<ConflictMember>,
    /// Whether it is proved that no instruction and no relation can be left out.
    pub minimal: bool,
    /// Why they conflict, in words, where a simple argument is known.
    pub reasons: Vec<String>,
    pub(super) instance: Tree,
}

/// An instruction of a conflict.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ConflictMember {
    /// The instruction.
    #[serde(flatten)]
    pub line: CodeLine,
    /// Those of its relations that take part.
    pub relations: Vec<String>,
}

/// A change after which the whole instance has a checked allocation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remedy {
    /// More registers in one file.
    Registers {
        /// The file's name.
        file: String,
        /// How many more.
        more: u32,
    },
    /// One relation less.
    Relation {
        /// The instruction that has it.
        #[serde(flatten)]
        line: CodeLine,
        /// Its text.
        relation: String,
    },
    /// One pin less.
    Pin {
        /// As it was given.
        pin: String,
    },
    /// A value may be spilled after all.
    Spill {
        /// Its name.
        value: String,
    },
}

/// Inserted steps that are of use only together, and what happens without them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Insertion {
    /// The steps.
    pub steps: Vec<CodeLine>,
    /// What they cost together.
    pub cost: Cost,
    /// The status of the instance without them.
    pub without: Status,
    /// Why nothing fits without them, if so.
    pub conflict: Option<Conflict>,
    /// From the cost with them to the least that was found without them.
    pub extra_cost: Option<CostChange>,
}

/// The order in which a block's instructions run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BlockOrder {
    /// The block's label.
    pub block: String,
    /// Positions in its `code`.
    pub order: Vec<usize>,
}

/// An instruction, or inserted code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CodeLine {
    /// The block's label.
    pub block: String,
    /// The position in the block's `code`; `None` for inserted code.
    pub instruction: Option<usize>,
    /// As it is written.
    pub text: String,
}

impl Explanation {
    /// The solution's claims, with nothing explained.
    pub(super) fn bare(solution: &Solution) -> Self {
        Self {
            format: FORMAT,
            status: solution.status,
            internal_error: solution.internal_error.clone(),
            cost: solution.cost,
            lower_bound: solution.lower_bound,
            conflict: None,
            remedies: Vec::new(),
            orders: Vec::new(),
            inserted: Vec::new(),
            against: None,
            restrictions: Vec::new(),
            notes: if solution.status == Status::Unknown {
                solution.notes.clone()
            } else {
                Vec::new()
            },
            headline: headline(solution),
        }
    }
}

impl BlockOrder {
    pub(super) fn all(program: &Program, allocation: &Allocation) -> Vec<Self> {
        let of_block = |(&block, insts): (&Block, &Vec<Inst>)| Self {
            block: program.blocks[block].label.clone(),
            order: insts.iter().map(|&inst| program.insts[inst].line).collect(),
        };
        allocation.orders.iter().map(of_block).collect()
    }
}

impl Conflict {
    /// The conflict alone, as the JSON of an instance that is infeasible.
    pub fn instance_json(&self) -> String {
        self.instance.to_string()
    }
}
