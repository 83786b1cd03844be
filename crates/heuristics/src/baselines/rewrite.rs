//! Turns assignments into code: the copies, spills and reloads within blocks, and those that
//! resolve edges.

use std::collections::BTreeSet;

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_analysis::{Held, State};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::Budget;
use oa_core::cost::Frequency;
use oa_core::program::{Block, Frozen, Inst, Value};
use oa_core::target::{Location, Move, RegisterSet};

use super::Failure;
use super::assignment::RegisterAssignment;
use super::intervals::{HintSite, Intervals};
use super::lowering::{Lowered, LoweredInst, OperandRole};
use super::registers::{located, location};
use super::slots::add_slots;
use super::timeline::{CLOBBER, Point, Timeline, covers};
use crate::shuffle::{Goal, NoForesight, Shuffler};

const STUCK: Failure = Failure::Unsupported("copies that it finds no moves for");

/// Stores each value where it leaves its register. If that is more often than it is defined, starts
/// again and stores it once, after its def.
pub fn rewrite(
    lowered: &Lowered,
    timeline: &Timeline,
    files: &[(Intervals, RegisterAssignment)],
    budget: &Budget,
) -> Result<Allocation, Failure> {
    let mut shuffler = Shuffler::new(lowered.task);
    let mut slots = SecondaryMap::new();
    for (intervals, assignment) in files {
        add_slots(lowered.task, intervals, &mut shuffler, &mut slots);
        for register in assignment.touched.iter() {
            shuffler.note_written(location(intervals.file, register));
        }
    }
    let (stores, stored_early) = (SecondaryMap::new(), BTreeSet::new());
    let mut rewriter = Rewriter {
        lowered,
        timeline,
        files,
        budget,
        shuffler,
        slots,
        stores,
        stored_early,
    };
    let lazy = rewriter.program()?;
    let program = lowered.task.program;
    let is_worth_it = |&value: &Value| {
        rewriter.stores[value] > program.blocks[program.defining_block(value)].freq.0
    };
    rewriter.stored_early = program.values.keys().filter(is_worth_it).collect();
    if rewriter.stored_early.is_empty() {
        Ok(lazy)
    } else {
        rewriter.program()
    }
}

struct Rewriter<'a> {
    lowered: &'a Lowered<'a>,
    timeline: &'a Timeline,
    files: &'a [(Intervals<'a>, RegisterAssignment)],
    budget: &'a Budget,
    shuffler: Shuffler<'a>,
    slots: SecondaryMap<Value, Option<Location>>,
    /// How often each value was stored to its own slot.
    stores: SecondaryMap<Value, u64>,
    stored_early: BTreeSet<Value>,
}

/// A block's state, and the values that stay in their slots for as long as they live.
#[derive(Clone, Default)]
struct Progress {
    state: State,
    stored: BTreeSet<Value>,
}

impl Rewriter<'_> {
    fn program(&mut self) -> Result<Allocation, Failure> {
        let program = self.lowered.task.program;
        let mut allocation = Allocation::default();
        let mut ends = SecondaryMap::<Block, Progress>::new();
        for &block in &program.dominance.order {
            // Nothing overwrites the slot of a live value, so a store in a dominator still holds.
            let above = program
                .dominance
                .immediate_dominator(block)
                .map(|dominator| &ends[dominator].stored);
            let live = self.lowered.liveness.live_in(block).iter().copied();
            let stored = live
                .filter(|value| above.is_some_and(|stored| stored.contains(value)))
                .collect();
            ends[block] = self.block(block, stored, &mut allocation)?;
        }
        for (edge, data) in &program.edges {
            let entry = allocation.entries[data.to].iter();
            let wanted = entry
                .filter_map(|&(at, value)| Some((at, program.before_binding(edge, value)?)))
                .collect_vec();
            self.reach(
                &mut ends[data.from].state.clone(),
                &wanted,
                data.freq,
                &mut allocation.edges[edge],
            )?;
        }
        Ok(allocation)
    }

    fn block(
        &mut self,
        block: Block,
        mut stored: BTreeSet<Value>,
        code: &mut Allocation,
    ) -> Result<Progress, Failure> {
        let (lowered, timeline) = (self.lowered, self.timeline);
        let program = lowered.task.program;
        let mut live = lowered.liveness.live_in(block).to_vec();
        code.entries[block] = self.whereabouts(&live, timeline.spans[block].start, &mut stored)?;
        let mut state: State = code.entries[block].iter().copied().collect();
        stored.extend(
            live.iter()
                .filter(|value| self.stored_early.contains(value)),
        );

        let steps = &mut code.blocks[block];
        for &(base, inst) in &timeline.insts[block] {
            self.budget.spend(1)?;
            let Some(instruction) = &lowered.insts[inst] else {
                continue;
            };
            let defs = &program.insts[inst].defs;
            // Only a constant's def can lack a register, and then it is left out.
            let step = self.step(inst, instruction);
            if let Some(step) = step {
                live.retain(|&value| self.is_live(value, base + CLOBBER));
                let mut wanted = self.whereabouts(&live, base + CLOBBER, &mut stored)?;
                let uses = instruction
                    .operands
                    .iter()
                    .zip(&step.operands)
                    .filter(|(o, _)| o.role == OperandRole::Use);
                wanted.extend(uses.filter_map(|(operand, &at)| Some((at, operand.value?))));
                self.reach(&mut state, &wanted, program.blocks[block].freq, steps)?;
                self.shuffler.execute(&mut state, &step);
                steps.push(step);
            }
            live.extend(defs);
            stored.extend(
                defs.iter()
                    .filter(|value| self.stored_early.contains(value)),
            );
        }
        Ok(Progress { state, stored })
    }

    fn step(&self, inst: Inst, instruction: &LoweredInst) -> Option<Step> {
        let operands = instruction
            .operands
            .iter()
            .enumerate()
            .map(|(position, operand)| {
                let (intervals, assignment) = &self.files[operand.bank.file.index()];
                Some(located(
                    operand.bank,
                    assignment.register(intervals.sites[&(inst, position)])?,
                ))
            });
        Some(Step {
            action: Action::Run {
                inst,
                form: instruction.form,
            },
            operands: operands.collect::<Option<_>>()?,
        })
    }

    fn is_live(&self, value: Value, point: Point) -> bool {
        self.lowered.home[value].is_some_and(|home| {
            let intervals = &self.files[home.file.index()].0;
            intervals.var_of[value]
                .is_some_and(|var| covers(&intervals.variables[var].spans, point))
        })
    }

    /// The copies that live values must have at a point.
    fn whereabouts(
        &self,
        live: &[Value],
        point: Point,
        stored: &mut BTreeSet<Value>,
    ) -> Result<Vec<Held>, Failure> {
        let mut copies = Vec::new();
        for &value in live {
            let Some(home) = self.lowered.home[value] else {
                continue;
            };
            let (intervals, assignment) = &self.files[home.file.index()];
            let Some(var) = intervals.var_of[value] else {
                continue;
            };
            match assignment.register(HintSite::Of(var, point)) {
                Some(register) => copies.push((located(home, register), value)),
                None if intervals.variables[var].remat_cost.is_none() => _ = stored.insert(value),
                None => {}
            }
            if stored.contains(&value) {
                copies.push((self.slots[value].ok_or(STUCK)?, value));
            }
        }
        Ok(copies)
    }

    fn reach(
        &mut self,
        state: &mut State,
        wanted: &[Held],
        freq: Frequency,
        steps: &mut Vec<Step>,
    ) -> Result<(), Failure> {
        if wanted.iter().all(|&(at, value)| state.holds(at, value)) {
            return Ok(());
        }
        self.budget.spend(1)?;
        let (first, goal) = (
            steps.len(),
            Goal {
                wanted,
                doomed: &RegisterSet::default(),
                freq,
                frozen: Frozen::NOTHING,
            },
        );
        let shuffler = &mut self.shuffler;
        if shuffler
            .shuffle(state, &goal, &NoForesight, steps)
            .is_none()
        {
            shuffler
                .rearrange(state, &goal, &NoForesight, steps)
                .ok_or(STUCK)?;
        }
        for step in &steps[first..] {
            if let Action::Move {
                value: Some(value), ..
            } = step.action
                && self.slots[value] == Some(step.operands[Move::DST])
            {
                self.stores[value] = self.stores[value].saturating_add(freq.0);
            }
        }
        Ok(())
    }
}
