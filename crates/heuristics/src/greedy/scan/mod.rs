//! Walks the blocks in reverse post-order, placing each instruction's operands and the code before
//! it.

mod edges;
mod operands;

use cranelift_entity::SecondaryMap;
use oa_analysis::zones::Zone;
use oa_analysis::{Held, State, Task};
use oa_core::allocation::Allocation;
use oa_core::budget::Budget;
use oa_core::program::{Block, Frozen, Inst, Value};
use oa_core::target::RegisterSet;

use super::homes::Homes;
use super::outlook::Outlook;
use super::ranges::Ranges;
use crate::shuffle::{Foresight, Goal, Shuffler};

pub struct Scan<'a> {
    task: &'a Task<'a>,
    ranges: &'a Ranges<'a>,
    homes: &'a Homes<'a>,
    /// The memory that each of these values is stored to as soon as it exists.
    early_spills: &'a SecondaryMap<Value, Option<Zone>>,
    shuffler: Shuffler<'a>,
    entries: SecondaryMap<Block, Option<State>>,
    exits: SecondaryMap<Block, Option<State>>,
    allocation: Allocation,
    /// In the gap that is being written.
    frozen: &'a Frozen,
}

impl<'a> Scan<'a> {
    pub fn new(
        task: &'a Task,
        ranges: &'a Ranges,
        homes: &'a Homes,
        early_spills: &'a SecondaryMap<Value, Option<Zone>>,
    ) -> Self {
        let mut shuffler = Shuffler::new(task);
        for &home in homes.home.values().flatten() {
            shuffler.note_written(home);
        }
        let (entries, exits) = (SecondaryMap::new(), SecondaryMap::new());
        Self {
            task,
            ranges,
            homes,
            early_spills,
            shuffler,
            entries,
            exits,
            allocation: Allocation::default(),
            frozen: Frozen::NOTHING,
        }
    }

    pub fn run(mut self, budget: &Budget) -> Option<Allocation> {
        for &block in &self.task.program.dominance.order {
            self.block(block, budget)?;
        }
        self.task
            .program
            .edges
            .keys()
            .try_for_each(|edge| self.edge(edge))?;
        Some(self.allocation)
    }

    fn outlook(&self, block: Block, position: u32) -> Outlook<'a> {
        let freq = self.task.program.blocks[block].freq;
        Outlook {
            task: self.task,
            ranges: self.ranges,
            homes: self.homes,
            block,
            position,
            freq,
        }
    }

    fn block(&mut self, block: Block, budget: &Budget) -> Option<()> {
        let data = &self.task.program.blocks[block];
        if self.entries[block].is_none() {
            self.plan_entry(
                block,
                None,
                self.ranges.liveness.live_in(block),
                &State::default(),
                &RegisterSet::default(),
            )?;
        }
        let mut state = self.entries[block].clone()?;
        self.allocation.entries[block] = state.contents();
        let (start, end) = self.ranges.extent[block];
        self.frozen = data.frozen_before(0);
        self.spill_early(&mut state, &data.params, self.outlook(block, start))?;

        let terminator = data
            .insts
            .last()
            .copied()
            .filter(|&inst| self.task.is_terminator(inst));
        for &inst in data
            .insts
            .iter()
            .filter(|&&inst| self.ranges.liveness.runs(self.task, inst))
        {
            budget.spend(1).ok()?;
            self.instruction(&mut state, inst)?;
        }
        if terminator.is_none() && self.fixed_edges(block).next().is_some() {
            self.pin_exits(
                &mut state,
                self.outlook(block, end - 1),
                &[],
                &RegisterSet::default(),
            )?;
        }
        self.exits[block] = Some(state);
        Some(())
    }

    fn instruction(&mut self, state: &mut State, inst: Inst) -> Option<()> {
        let data = &self.task.program.insts[inst];
        let outlook = self.outlook(data.block, self.ranges.position[inst] + 1);
        let is_terminator = self.task.is_terminator(inst);
        let pinned = if is_terminator {
            self.pins(data.block)?
        } else {
            State::default()
        };
        let step = self
            .prepare(state, inst, outlook, &pinned)
            .or_else(|| self.prepare_by_compacting(state, inst, outlook, &pinned))
            .or_else(|| self.prepare_by_rearranging(state, inst, outlook, &pinned))?;

        self.shuffler.execute(state, &step);
        let block = &self.task.program.blocks[data.block];
        self.frozen = block.frozen_before(block.insts.partition_point(|&other| other <= inst));
        self.allocation.blocks[data.block].push(step);
        let next = self.outlook(data.block, outlook.position + 1);
        for v in data
            .used_values()
            .chain(data.defs.iter().copied())
            .filter(|&v| !next.is_kept(v))
        {
            state.forget(v);
        }
        if is_terminator {
            self.bind_terminator_defs(state, inst)
        } else {
            self.spill_early(state, &data.defs, next)
        }
    }

    fn goal<'g>(&self, wanted: &'g [Held], doomed: &'g RegisterSet, outlook: Outlook) -> Goal<'g>
    where
        'a: 'g,
    {
        Goal {
            wanted,
            doomed,
            freq: outlook.freq,
            frozen: self.frozen,
        }
    }

    fn shuffle(
        &mut self,
        state: &mut State,
        wanted: &[Held],
        doomed: &RegisterSet,
        outlook: Outlook,
    ) -> Option<()> {
        let is_ready = wanted
            .iter()
            .all(|&(location, value)| state.holds(location, value))
            && doomed
                .runs()
                .iter()
                .flat_map(|&run| state.occupants(run))
                .all(|(_, value)| !outlook.is_kept(value));
        if !is_ready {
            let goal = self.goal(wanted, doomed, outlook);
            let steps = &mut self.allocation.blocks[outlook.block];
            return self.shuffler.shuffle(state, &goal, &outlook, steps);
        }
        Some(())
    }

    fn spill_early(&mut self, state: &mut State, values: &[Value], outlook: Outlook) -> Option<()> {
        for &value in values.iter().filter(|&&value| outlook.is_kept(value)) {
            if let Some(zone) = self.early_spills[value]
                && self.frozen.is_empty()
                && !state
                    .copies(value)
                    .iter()
                    .any(|&copy| self.task.is_slot(copy))
            {
                let slot =
                    self.shuffler
                        .slot_for(outlook.slot_representative(value), zone, |slot| {
                            state.is_free(slot)
                        });
                self.shuffle(state, &[(slot, value)], &RegisterSet::default(), outlook)?;
            }
        }
        Some(())
    }
}
