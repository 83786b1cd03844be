//! Forms: one way to run an instruction or a move.

use std::ops::Range;

use itertools::Itertools;

use super::{Place, RegisterSet};
use crate::budget::checkpoint;

#[derive(Clone, Debug)]
pub struct Operand {
    pub name: String,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct Form {
    pub name: Option<String>,
    pub cost: u64,
    /// The defs, then the uses, then the temps.
    pub operands: Vec<Operand>,
    pub def_count: usize,
    pub use_count: usize,
    pub clobbers: RegisterSet,
    /// A move that destroys its source.
    pub clobbers_source: bool,
    pub relations: Vec<Relation>,
}

impl Form {
    pub fn defs(&self) -> Range<usize> {
        0..self.def_count
    }

    pub fn uses(&self) -> Range<usize> {
        self.def_count..self.def_count + self.use_count
    }

    pub fn temps(&self) -> Range<usize> {
        self.uses().end..self.operands.len()
    }

    pub fn place(&self, operand: usize) -> &Place {
        &self.operands[operand].place
    }

    /// Takes registers out of its places. If it clobbers one, it gets a temp that nothing suits.
    pub fn avoid(&mut self, registers: &RegisterSet) {
        for operand in &mut self.operands {
            operand.place = operand.place.without(registers);
        }
        if registers.meets(&self.clobbers) {
            self.operands.push(Operand {
                name: "clobber".into(),
                place: Place::default(),
            });
        }
    }

    pub fn quotas(&self) -> impl Iterator<Item = &Quota> {
        self.relations
            .iter()
            .filter_map(|relation| match &relation.rule {
                Rule::AtMost(quota) => Some(quota),
                _ => None,
            })
    }

    /// Each way to keep the quotas, as the operands that stay out of their places. Without quotas
    /// there is one, and it is empty.
    pub fn cases(&self) -> impl Iterator<Item = Vec<(usize, &Place)>> {
        let ways = self.quotas().map(|quota| {
            let outsiders = quota
                .operands
                .iter()
                .map(|&operand| (operand, &quota.place));
            let ways = outsiders.combinations(quota.operands.len().saturating_sub(quota.most));
            ways.inspect(|way| checkpoint(way.len())).collect_vec()
        });
        ways.multi_cartesian_product()
            .inspect(|ways| checkpoint(ways.len()))
            .map(|ways| ways.concat())
    }
}

#[derive(Clone, Debug)]
pub struct Relation {
    pub text: String,
    pub rule: Rule,
}

#[derive(Clone, Debug)]
pub enum Rule {
    Compare(Side, Comparison, Side),
    Consecutive(Vec<usize>),
    Disjoint(Vec<usize>),
    AtMost(Quota),
}

/// At most so many of the operands are in the place.
#[derive(Clone, Debug)]
pub struct Quota {
    pub most: usize,
    pub operands: Vec<usize>,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
}

/// `(operand + offset) % modulus`; without an operand, the integer `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    pub operand: Option<usize>,
    pub offset: i64,
    pub modulus: Option<i64>,
}

impl Side {
    pub fn is_plain_operand(self) -> bool {
        self.operand.is_some() && self.offset == 0 && self.modulus.is_none()
    }
}

impl Rule {
    pub fn operands(&self) -> Vec<usize> {
        match self {
            Self::Compare(left, _, right) => {
                left.operand.into_iter().chain(right.operand).collect()
            }
            Self::Consecutive(operands) | Self::Disjoint(operands) => operands.clone(),
            Self::AtMost(quota) => quota.operands.clone(),
        }
    }
}
