//! How many cycles an allocated block takes, by LLVM's model of the processor.
//!
//! LLVM describes the program's own instructions. Inserted code, and an operand that is read from
//! memory, take one more micro-op, and a load has the processor's usual latency.

use std::collections::VecDeque;

use oa_core::allocation::{Action, Allocation, Step};
use oa_core::program::Block;
use oa_core::target::Location;
use rustc_hash::FxHashMap;

use crate::description::Processor;
use crate::translation::Translation;

/// A block runs so often in a row, which evens out how it starts and ends.
const TRIPS: usize = 4;

#[derive(Default)]
struct Demand {
    micro_ops: u32,
    latency: u32,
    /// Kinds of unit, and for how many cycles one is taken.
    resources: Vec<(usize, u32)>,
}

/// Times count in issue slots.
struct Pipeline<'a> {
    processor: &'a Processor,
    next_slot: u64,
    ready: FxHashMap<Location, u64>,
    /// By kind, when each unit is free. Only a processor that runs in order waits for them here.
    units: Vec<Vec<u64>>,
    /// When each micro-op in the window retires.
    window: VecDeque<u64>,
    last_end: u64,
}

impl Translation<'_> {
    /// The blocks that one allocation reorders, and that take longer than in the other.
    pub fn slower_blocks(&self, reordered: &Allocation, given: &Allocation) -> Vec<Block> {
        let is_slower = |&block: &Block| self.time(reordered, block) > self.time(given, block);
        reordered.orders.keys().copied().filter(is_slower).collect()
    }

    /// All that LLVM's model says of the function.
    pub fn times(&self) -> String {
        let own = self.function.instructions().map(|own| &own.scheduling);
        format!("{:?}", (&self.function.model, Vec::from_iter(own)))
    }

    fn time(&self, allocation: &Allocation, block: Block) -> u64 {
        let (target, program) = (&self.instance.target, &self.instance.program);
        let processor = self.function.model.as_ref().expect("the plugin was asked");
        let mut steps = Vec::from_iter(&allocation.blocks[block]);
        let mut outgoing = program.blocks[block].outgoing.iter();
        let back = outgoing.find(|&&edge| program.edges[edge].to == block);
        steps.extend(back.into_iter().flat_map(|&edge| &allocation.edges[edge]));
        let mut pipeline = Pipeline::new(processor);
        for _ in 0..TRIPS {
            for step in &steps {
                let (form, at) = (step.action.form(target, program), &step.operands);
                pipeline.run(
                    &self.demand(step, processor),
                    &at[form.uses()],
                    &at[form.defs()],
                );
            }
            // Only a loop reads what its last trip wrote.
            if back.is_none() {
                pipeline.ready.clear();
            }
        }
        let end = if back.is_some() { pipeline.last_end } else { 0 };
        pipeline.next_slot.max(end).div_ceil(pipeline.width())
    }

    fn demand(&self, step: &Step, processor: &Processor) -> Demand {
        let (target, program) = (&self.instance.target, &self.instance.program);
        let form = step.action.form(target, program);
        let is_memory = |at: &Location| target.files[at.file].memory;
        let loads = step.operands[form.uses()].iter().any(is_memory);
        let (Action::Run { inst, form } | Action::Remat { inst, form }) = step.action else {
            return Demand {
                micro_ops: 1,
                latency: if loads { processor.load_latency } else { 1 },
                resources: Vec::new(),
            };
        };
        let (operation, variants) = self.operation(inst);
        let mut demand = Demand {
            micro_ops: loads.into(),
            latency: if loads { processor.load_latency } else { 0 },
            resources: Vec::new(),
        };
        let running = operation.instructions.iter();
        for own in running.filter(|own| !variants[form].is_left_to_readers(own)) {
            demand.micro_ops += own.scheduling().micro_ops;
            demand.latency += own.scheduling().latency;
            demand.resources.extend(&own.scheduling().resources);
        }
        demand
    }
}

impl<'a> Pipeline<'a> {
    fn new(processor: &'a Processor) -> Self {
        Self {
            processor,
            next_slot: 0,
            ready: FxHashMap::default(),
            units: processor
                .units
                .iter()
                .map(|&count| vec![0; count])
                .collect(),
            window: VecDeque::new(),
            last_end: 0,
        }
    }

    fn width(&self) -> u64 {
        self.processor.issue_width.max(1).into()
    }

    fn run(&mut self, demand: &Demand, uses: &[Location], defs: &[Location]) {
        let (width, is_in_order) = (self.width(), self.processor.window <= 1);
        let cycle_of = |slot: u64| slot - slot % width;
        let registers = uses.iter().flat_map(|at| at.registers());
        let mut start = registers
            .filter_map(|own| self.ready.get(&own))
            .fold(0, |a, &b| b.max(a));
        if is_in_order {
            for &(kind, _) in &demand.resources {
                start = start.max(self.units[kind].iter().copied().min().unwrap_or(0));
            }
            self.next_slot = self.next_slot.max(start);
        }
        while !is_in_order
            && self.window.len() + demand.micro_ops as usize > self.processor.window
            && let Some(retired) = self.window.pop_front()
        {
            self.next_slot = self.next_slot.max(retired);
        }
        start = start.max(cycle_of(self.next_slot));
        self.next_slot += u64::from(demand.micro_ops);
        for &(kind, cycles) in &demand.resources {
            if let Some(unit) = self.units[kind].iter_mut().min() {
                *unit = start + u64::from(cycles) * width;
            }
        }
        let end = start + u64::from(demand.latency) * width;
        self.last_end = self.last_end.max(end);
        self.ready.extend(
            defs.iter()
                .flat_map(|at| at.registers())
                .map(|own| (own, end)),
        );
        if !is_in_order {
            self.window.extend(std::iter::repeat_n(
                self.last_end,
                demand.micro_ops as usize,
            ));
        }
    }
}
