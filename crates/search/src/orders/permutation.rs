//! An order as a program of its own, which the engines take like any other.

use cranelift_entity::{EntityRef, PrimaryMap};
use itertools::Itertools;
use oa_core::allocation::{Action, Allocation};
use oa_core::program::{Inst, InstData, Origin, Program, Value};

use super::Order;

/// New numbers for instructions and their defs, which rise along the order as they do along a
/// program that was read.
pub struct Permutation {
    insts: PrimaryMap<Inst, Inst>,
    values: PrimaryMap<Value, Value>,
}

impl Permutation {
    pub fn new(program: &Program, order: &Order) -> Self {
        let mut own = Self {
            insts: program.insts.keys().collect(),
            values: program.values.keys().collect(),
        };
        let given = super::given(program);
        for (&inst, &number) in order.iter().zip_eq(&given) {
            own.insts[inst] = number;
        }
        let defs = |&inst: &Inst| program.insts[inst].defs.iter().copied();
        for (def, number) in order
            .iter()
            .flat_map(defs)
            .zip_eq(given.iter().flat_map(defs))
        {
            own.values[def] = number;
        }
        own
    }

    /// The instruction's number in the permuted program.
    pub fn inst(&self, given: Inst) -> Inst {
        self.insts[given]
    }

    /// Lines rise along it too.
    pub fn program(&self, given: &Program) -> Program {
        let mut program = given.clone();
        let value = |value: Value| self.values[value];
        for (inst, data) in &given.insts {
            program.insts[self.insts[inst]] = InstData {
                defs: data.defs.iter().copied().map(value).collect(),
                uses: data.uses.iter().map(|used| used.map(value)).collect(),
                line: given.insts[self.insts[inst]].line,
                ..data.clone()
            };
        }
        for (old, data) in &given.values {
            let new = &mut program.values[value(old)];
            *new = data.clone();
            if let Origin::Def(inst) = &mut new.origin {
                *inst = self.insts[*inst];
            }
        }
        let args = program
            .edges
            .values_mut()
            .flat_map(|edge| &mut edge.args)
            .flatten();
        for named in args.chain(program.aliases.iter_mut().map(|alias| &mut alias.1)) {
            *named = value(*named);
        }
        program
    }

    /// An allocation in this order, as one of the permuted program.
    pub fn apply(&self, mut allocation: Allocation) -> Allocation {
        allocation.orders.clear();
        for held in allocation.entries.values_mut().flatten() {
            held.1 = self.values[held.1];
        }
        let rename = |value: &mut Option<Value>| *value = value.map(|own| self.values[own]);
        for step in allocation.steps_mut() {
            match &mut step.action {
                Action::Run { inst, .. } | Action::Remat { inst, .. } => *inst = self.insts[*inst],
                Action::Move { value, .. } => rename(value),
                Action::Swap { arriving, .. } => arriving.iter_mut().for_each(rename),
            }
        }
        allocation
    }

    /// An allocation of the permuted program, as one of the given program in this order.
    pub fn undo(&self, given: &Program, allocation: Allocation) -> Allocation {
        let back = Self {
            insts: inverse(&self.insts),
            values: inverse(&self.values),
        };
        let mut allocation = back.apply(allocation);
        for (block, data) in &given.blocks {
            let order = data
                .insts
                .iter()
                .map(|&inst| back.insts[inst])
                .collect_vec();
            if order != data.insts {
                allocation.orders.insert(block, order);
            }
        }
        allocation
    }
}

fn inverse<K: EntityRef>(numbers: &PrimaryMap<K, K>) -> PrimaryMap<K, K> {
    let mut inverse = numbers.clone();
    for (old, &new) in numbers {
        inverse[new] = old;
    }
    inverse
}
