//! Where some allocation could use each value. The uses of a pure instruction stay live for as long
//! as its result does.

use std::collections::{BTreeMap, BTreeSet};

use oa_certificate::format::Point;
use oa_core::budget::checkpoint;
use oa_core::program::{Edge, Origin, Program, Value};
use oa_core::target::Target;

use crate::points::{self, block_of};

#[derive(Clone, Default)]
pub struct LiveRange {
    /// For each block, the numbers of the first and the last point.
    pub blocks: BTreeMap<usize, [usize; 2]>,
    /// Those at whose end it is live.
    pub edges: BTreeSet<Edge>,
}

impl LiveRange {
    pub fn contains(&self, program: &Program, point: Point) -> bool {
        if let Some(edge) = points::edge_at(program, point) {
            return self.edges.contains(&edge);
        }
        let range = self.blocks.get(&point.0);
        range.is_some_and(|&[first, last]| (first..=last).contains(&point.1))
    }

    pub fn points(&self, program: &Program) -> impl Iterator<Item = Point> {
        let blocks = self.blocks.iter();
        let inner = blocks
            .flat_map(|(&block, &[first, last])| (first..=last).map(move |own| Point(block, own)));
        inner.chain(
            self.edges
                .iter()
                .map(|&edge| points::edge_end(program, edge)),
        )
    }
}

/// The values that a rematerialisation of this one reads.
pub fn ingredients(target: &Target, program: &Program, value: Value) -> Vec<Value> {
    match program.values[value].origin {
        Origin::Def(inst) if target.ops[program.insts[inst].op].pure => {
            program.insts[inst].used_values().collect()
        }
        _ => Vec::new(),
    }
}

/// By value. A def of an instruction that has to run is live at least just after it.
pub fn live_ranges(target: &Target, program: &Program) -> Vec<LiveRange> {
    let mut ranges = vec![LiveRange::default(); program.values.len()];
    let mut pending = Vec::new();
    for (inst, data) in &program.insts {
        if !target.ops[data.op].pure {
            let at = points::instruction(program, inst);
            pending.extend(data.used_values().map(|value| (value, points::before(at))));
            pending.extend(data.defs.iter().map(|&value| (value, points::after(at))));
        }
    }
    while let Some((value, point)) = pending.pop() {
        checkpoint(8);
        let range = &mut ranges[value.as_u32() as usize];
        if range.contains(program, point) {
            continue;
        }
        let needed = ingredients(target, program, value);
        pending.extend(needed.into_iter().map(|used| (used, point)));
        if let Some(edge) = points::edge_at(program, point) {
            range.edges.insert(edge);
            pending.push((value, points::end(program, block_of(point))));
            continue;
        }
        let origin = points::origin(program, value);
        let first = if origin.0 == point.0 { origin.1 } else { 0 };
        if range.blocks.insert(point.0, [first, point.1]).is_none() && first == 0 {
            for &edge in &program.blocks[block_of(point)].incoming {
                let supplied = program.before_binding(edge, value);
                pending.extend(supplied.map(|own| (own, points::edge_end(program, edge))));
            }
        }
    }
    ranges
}
