//! What an allocation pays for its saves and its frame.

use std::collections::BTreeSet;

use itertools::Itertools;
use oa_core::allocation::{Allocation, Step};
use oa_core::cost::{Cost, Frequency};
use oa_core::program::{Block, Program};
use oa_core::target::{Location, RegisterSet, Target};

/// `written` has every location that a step writes or clobbers.
pub fn cost(
    target: &Target,
    program: &Program,
    allocation: &Allocation,
    written: &BTreeSet<Location>,
) -> Cost {
    let freq = frame_freq(target, program, allocation);
    let finite = written.iter().filter(|run| !target.is_unlimited(run.file));
    let written: RegisterSet = finite.copied().collect();
    let own = |register| freq.times(target.save_cost(register));
    let mut cost: Cost = written.registers().map(own).sum();
    for group in &target.saves {
        let batches = if group.has_slots {
            let mut steps = allocation.steps();
            u32::from(steps.any(|step| touches(target, program, step, &group.registers)))
        } else {
            let runs = written.runs().iter();
            let count: u32 = runs.map(|&run| group.registers.overlap(run)).sum();
            count.div_ceil(group.batch())
        };
        cost += freq.times(group.cost.saturating_mul(batches.into()));
    }
    cost
}

/// Whether an operand or a clobber of the step has one of the registers.
pub fn touches(target: &Target, program: &Program, step: &Step, registers: &RegisterSet) -> bool {
    !registers.is_empty()
        && (step.operands.iter().any(|&at| registers.overlaps(at))
            || registers.meets(&step.action.form(target, program).clobbers))
}

/// That of the rarest block which may set the frame up, and dominates all that need it. An edge
/// counts with the block that it leaves.
fn frame_freq(target: &Target, program: &Program, allocation: &Allocation) -> Frequency {
    let mut freq = program.blocks[program.entry()].freq;
    if program.frames.is_empty() {
        return freq;
    }
    let framed = target.framed();
    let needs_frame = |&block: &Block| {
        let edges = program.blocks[block].outgoing.iter();
        let on_edges = edges.flat_map(|&edge| &allocation.edges[edge]);
        let mut steps = allocation.blocks[block].iter().chain(on_edges);
        steps.any(|step| touches(target, program, step, &framed))
    };
    let needy = program.blocks.keys().filter(needs_frame).collect_vec();
    for &head in &program.frames {
        if needy
            .iter()
            .all(|&own| program.dominance.dominates(head, own))
        {
            freq = freq.min(program.blocks[head].freq);
        }
    }
    freq
}
