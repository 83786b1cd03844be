//! What the plugin says about generic code, after one of LLVM's modes has selected banks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub type Register = u32;

#[derive(Deserialize)]
pub struct Selected {
    pub name: String,
    pub triple: String,
    pub obstacle: Option<String>,
    pub register_count: Register,
    pub blocks: Vec<Block>,
}

/// In the order of an instance's files, and of the moves into them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bank {
    Fpr,
    Gpr,
}

#[derive(Deserialize)]
pub struct Block {
    pub freq: f64,
    pub code: Vec<Instruction>,
    pub successors: Vec<usize>,
}

#[derive(Deserialize)]
pub struct Instruction {
    pub id: u32,
    pub opcode: String,
    /// With debug information, its file and line.
    pub source: Option<String>,
    #[serde(default)]
    pub kind: Kind,
    /// Neither atomic, nor a load or store of less than its register.
    pub is_plain: bool,
    /// For what is a move if its operands differ in bank, the bank in which it is none.
    pub home: Option<Bank>,
    pub defs: Vec<Operand>,
    pub uses: Vec<Operand>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Other,
    Phi,
    /// A copy between virtual registers of one type.
    Alias,
}

#[derive(Deserialize)]
pub struct Operand {
    pub position: u32,
    pub register: Register,
    pub bank: Bank,
    pub r#type: String,
    /// The block that a phi's source comes from.
    pub from: Option<usize>,
}

impl Bank {
    pub const ALL: [Self; 2] = [Self::Fpr, Self::Gpr];

    pub fn name(self) -> &'static str {
        ["fpr", "gpr"][self as usize]
    }
}

impl Selected {
    /// For each alias, the register that it is a copy of in the end.
    pub fn roots(&self) -> impl Fn(&Operand) -> Register {
        let mut roots = BTreeMap::new();
        for alias in self
            .blocks
            .iter()
            .flat_map(|block| &block.code)
            .filter(|own| own.kind == Kind::Alias)
        {
            let source = alias.uses[0].register;
            roots.insert(
                alias.defs[0].register,
                roots.get(&source).copied().unwrap_or(source),
            );
        }
        move |operand| {
            roots
                .get(&operand.register)
                .copied()
                .unwrap_or(operand.register)
        }
    }
}

impl Block {
    pub fn phis(&self) -> impl Iterator<Item = &Instruction> {
        self.code.iter().filter(|own| own.kind == Kind::Phi)
    }

    /// Those that are instructions of the instance too.
    pub fn kept(&self) -> impl Iterator<Item = &Instruction> {
        self.code.iter().filter(|own| own.is_kept())
    }
}

impl Instruction {
    pub fn is_kept(&self) -> bool {
        self.kind == Kind::Other && self.operands().next().is_some()
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.defs.iter().chain(&self.uses)
    }

    /// The banks of its form.
    pub fn banks(&self) -> Vec<Bank> {
        self.operands()
            .map(|operand| self.home.unwrap_or(operand.bank))
            .collect()
    }

    pub fn source_from(&self, block: usize) -> Option<&Operand> {
        self.uses.iter().find(|source| source.from == Some(block))
    }
}
