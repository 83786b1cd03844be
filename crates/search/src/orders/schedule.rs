//! A list scheduler for few live values and few copies.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Inst, Program, Value};
use oa_core::target::{Comparison, Form, Rule, Target};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Dependences, Order};

/// Only so many of the ready instructions compete, which keeps the time linear.
const WINDOW: usize = 64;
/// In registers: a read after the tied use of a value needs a copy, and a place for it.
const COPY_PENALTY: i64 = 2;

/// Each block is filled from its end, with the instruction that makes the fewest registers live.
/// Ties go to the given order.
pub fn low_pressure(target: &Target, program: &Program, dependences: &Dependences) -> Order {
    let mut escapes = SecondaryMap::<Value, bool>::new();
    for data in program.insts.values() {
        for value in data.used_values() {
            escapes[value] |= program.defining_block(value) != data.block;
        }
    }
    for &arg in program.edges.values().flat_map(|edge| &edge.args).flatten() {
        escapes[arg] = true;
    }
    let schedule = |block| {
        let defs = program.blocks[block]
            .insts
            .iter()
            .flat_map(|&inst| &program.insts[inst].defs);
        let live = defs.copied().filter(|&def| escapes[def]).collect();
        Scheduler {
            target,
            program,
            live,
            overwritten: FxHashSet::default(),
        }
        .run(block, dependences)
    };
    program.blocks.keys().flat_map(schedule).collect()
}

struct Scheduler<'a> {
    target: &'a Target,
    program: &'a Program,
    live: FxHashSet<Value>,
    /// The values that some instruction of the block overwrites.
    overwritten: FxHashSet<Value>,
}

impl Scheduler<'_> {
    fn run(mut self, block: Block, dependences: &Dependences) -> Vec<Inst> {
        let insts = &self.program.blocks[block].insts;
        let mut successors = FxHashMap::<Inst, usize>::default();
        for &inst in insts {
            for &earlier in &dependences.predecessors[inst] {
                *successors.entry(earlier).or_default() += 1;
            }
            self.overwritten.extend(self.tied(inst));
        }
        let mut ready: BTreeSet<Inst> = insts
            .iter()
            .copied()
            .filter(|inst| !successors.contains_key(inst))
            .collect();
        let mut order = Vec::new();
        while let Some(&inst) = ready
            .iter()
            .rev()
            .take(WINDOW)
            .min_by_key(|&&own| self.growth(own))
        {
            ready.remove(&inst);
            order.push(inst);
            self.live.extend(self.program.insts[inst].used_values());
            for &earlier in &dependences.predecessors[inst] {
                let left = successors.entry(earlier).or_default();
                *left -= 1;
                if *left == 0 {
                    ready.insert(earlier);
                }
            }
        }
        order.reverse();
        order
    }

    fn form(&self, inst: Inst) -> &Form {
        &self.target.ops[self.program.insts[inst].op].forms[0]
    }

    /// The values whose registers the instruction's first form must write.
    fn tied(&self, inst: Inst) -> Vec<Value> {
        let (data, form) = (&self.program.insts[inst], self.form(inst));
        let mut values = Vec::new();
        for relation in &form.relations {
            if let Rule::Compare(left, Comparison::Equal, right) = &relation.rule
                && let Some((a, b)) = left.operand.zip(right.operand)
                && form.defs().contains(&a.min(b))
                && form.uses().contains(&a.max(b))
            {
                values.extend(data.operand_value(a.max(b)));
            }
        }
        values
    }

    /// How many more registers are live before the instruction than after it, if it comes next.
    fn growth(&self, inst: Inst) -> i64 {
        let (data, form, tied) = (&self.program.insts[inst], self.form(inst), self.tied(inst));
        checkpoint(form.operands.len());
        let (mut growth, mut counted) = (0, FxHashSet::default());
        for operand in form.defs().chain(form.uses()) {
            let Some(value) = data
                .operand_value(operand)
                .filter(|&own| counted.insert(own))
            else {
                continue;
            };
            let width = form
                .place(operand)
                .banks()
                .next()
                .map_or(1, |bank| i64::from(bank.width));
            match (form.defs().contains(&operand), self.live.contains(&value)) {
                (true, true) => growth -= width,
                (false, false) if self.overwritten.contains(&value) && !tied.contains(&value) => {
                    growth += width + COPY_PENALTY;
                }
                (false, false) => growth += width,
                _ => {}
            }
        }
        growth
    }
}
