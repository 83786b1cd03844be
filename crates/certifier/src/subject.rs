//! The problem, with what stays the same from round to round.

use itertools::Itertools;
use oa_certificate::format::{Instruction, Point};
use oa_certificate::{Locations, offset};
use oa_core::program::{InstData, Program, Value};
use oa_core::target::{Form, Op, Rule, Target};

use crate::liveness::{LiveRange, live_ranges};
use crate::points;

pub struct Subject<'a> {
    pub locations: &'a Locations<'a>,
    pub target: &'a Target,
    pub program: &'a Program,
    ranges: Vec<LiveRange>,
    /// Those that some allocation has a use for.
    pub instructions: Vec<Instruction>,
    /// For each block, the values that are live somewhere in it.
    pub values_in: Vec<Vec<Value>>,
}

pub fn index(value: Value) -> usize {
    value.as_u32() as usize
}

impl<'a> Subject<'a> {
    pub fn new(locations: &'a Locations<'a>, program: &'a Program) -> Self {
        let target = locations.target;
        let ranges = live_ranges(target, program);
        let is_useful = |data: &InstData| {
            !target.ops[data.op].pure || !ranges[index(data.defs[0])].blocks.is_empty()
        };
        let useful = program.insts.iter().filter(|(_, data)| is_useful(data));
        let mut values_in = vec![Vec::new(); program.blocks.len()];
        for (value, range) in program.values.keys().zip(&ranges) {
            for &block in range.blocks.keys() {
                values_in[block].push(value);
            }
        }
        Self {
            instructions: useful
                .map(|(inst, _)| points::instruction(program, inst))
                .collect(),
            locations,
            target,
            program,
            ranges,
            values_in,
        }
    }

    pub fn has_registers(&self) -> bool {
        self.locations.has_registers
    }

    pub fn range(&self, value: Value) -> &LiveRange {
        &self.ranges[index(value)]
    }

    pub fn is_live(&self, value: Value, point: Point) -> bool {
        self.range(value).contains(self.program, point)
    }

    pub fn live_at(&self, point: Point) -> impl Iterator<Item = Value> {
        let values = self.values_in[point.0].iter().copied();
        values.filter(move |&value| self.is_live(value, point))
    }

    /// The values that are live on both sides of the instruction.
    pub fn survivors(&self, at: Instruction) -> impl Iterator<Item = Value> {
        let defs = &self.inst(at).defs;
        self.live_at(points::after(at))
            .filter(|value| !defs.contains(value))
    }

    pub fn inst(&self, at: Instruction) -> &'a InstData {
        &self.program.insts[points::inst(self.program, at)]
    }

    pub fn op(&self, at: Instruction) -> &'a Op {
        &self.target.ops[self.inst(at).op]
    }

    /// The pairs of operands that a form's relations compare, the lower first.
    pub fn pairs(&self, form: &Form) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        for relation in form.relations.iter().filter(|_| self.has_registers()) {
            match &relation.rule {
                Rule::Compare(left, _, right) => pairs.extend(left.operand.zip(right.operand)),
                Rule::Consecutive(run) => {
                    pairs.extend(run.iter().copied().tuple_windows::<(_, _)>())
                }
                Rule::Disjoint(all) => {
                    pairs.extend(all.iter().array_combinations().map(|[&a, &b]| (a, b)));
                }
                Rule::AtMost(_) => {}
            }
        }
        let pairs = pairs.into_iter().filter(|(a, b)| a != b);
        pairs
            .map(|(a, b)| [a.min(b), a.max(b)])
            .sorted()
            .dedup()
            .collect()
    }

    /// Each def that the form ties to a use, with that use.
    pub fn ties(&self, form: &Form) -> Vec<[usize; 2]> {
        let is_tie = |&[a, b]: &[usize; 2]| {
            form.defs().contains(&a) && form.uses().contains(&b) && offset(form, a, b) == Some(0)
        };
        self.pairs(form).into_iter().filter(is_tie).collect()
    }
}
