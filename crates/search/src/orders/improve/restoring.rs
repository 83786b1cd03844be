//! Brings an allocation as near to the given order as its locations allow.

use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::instance::Instance;
use oa_core::program::{Block, Inst};
use oa_core::target::{Location, Move};
use rustc_hash::FxHashMap;

use crate::orders::Dependences;
use crate::orders::accesses::Accesses;

/// An instruction, which has no step if it is left out, or else inserted code.
struct Event {
    inst: Option<Inst>,
    step: Option<Step>,
    /// The events that it must follow.
    earlier: Vec<usize>,
}

/// Every step keeps its operands, so the cost stays.
pub fn restore(instance: &Instance, dependences: &Dependences, allocation: &mut Allocation) {
    for (block, order) in std::mem::take(&mut allocation.orders) {
        let mut events = events(order, std::mem::take(&mut allocation.blocks[block]));
        add_dependences(&mut events, dependences);
        add_conflicts(&mut events, instance);
        emit(events, instance, block, allocation);
    }
}

fn events(order: Vec<Inst>, steps: Vec<Step>) -> Vec<Event> {
    let event = |inst, step| Event {
        inst,
        step,
        earlier: Vec::new(),
    };
    let run = |step: &Step| match step.action {
        Action::Run { inst, .. } => Some(inst),
        _ => None,
    };
    let mut runs = steps.iter().filter_map(run).collect_vec().into_iter();
    let (mut all, mut order, mut next_run) =
        (Vec::new(), order.into_iter().peekable(), runs.next());
    for step in steps.into_iter().map(Some).chain([None]) {
        let left_out = order.peeking_take_while(|&inst| Some(inst) != next_run);
        all.extend(left_out.map(|inst| event(Some(inst), None)));
        let Some(step) = step else { break };
        let inst = run(&step);
        if inst.is_some() {
            (_, next_run) = (order.next(), runs.next());
        }
        all.push(event(inst, Some(step)));
    }
    all
}

/// Inserted code crosses no barrier either, and so stays out of frozen regions.
fn add_dependences(events: &mut [Event], dependences: &Dependences) {
    let (mut positions, mut barrier) = (FxHashMap::<Inst, usize>::default(), None);
    for (position, event) in events.iter_mut().enumerate() {
        event.earlier.extend(barrier);
        if let Some(Action::Remat { inst, .. }) = event.step.as_ref().map(|step| step.action) {
            event.earlier.extend(positions.get(&inst));
        }
        let Some(inst) = event.inst else { continue };
        positions.insert(inst, position);
        if dependences.is_barrier[inst] {
            event.earlier.extend(barrier.unwrap_or(0)..position);
            barrier = Some(position);
        } else {
            let predecessors = dependences.predecessors[inst].iter();
            event.earlier.extend(predecessors.map(|own| positions[own]));
        }
    }
}

fn add_conflicts(events: &mut [Event], instance: &Instance) {
    let mut registers = FxHashMap::<Location, Accesses<usize>>::default();
    for (position, event) in events.iter_mut().enumerate() {
        let Some(step) = &event.step else { continue };
        let (form, at) = (
            step.action.form(&instance.target, &instance.program),
            &step.operands,
        );
        for register in at[form.uses()].iter().flat_map(|own| own.registers()) {
            let own = registers.entry(register).or_default();
            own.read(position, &mut event.earlier);
        }
        let source = form.clobbers_source.then(|| &at[Move::SRC]);
        let written = at[form.defs()].iter().chain(&at[form.temps()]);
        for run in written.chain(form.clobbers.runs()).chain(source) {
            checkpoint(run.width as usize);
            for register in run.registers() {
                let own = registers.entry(register).or_default();
                own.write(position, &mut event.earlier);
            }
        }
        event.earlier.retain(|&other| other != position);
    }
}

/// Each instruction in the given order, after what it must follow.
fn emit(mut events: Vec<Event>, instance: &Instance, block: Block, allocation: &mut Allocation) {
    let mut remats = FxHashMap::<Inst, usize>::default();
    for (position, event) in events.iter_mut().enumerate() {
        event.earlier.sort_unstable_by(|a, b| b.cmp(a));
        if let Some(Action::Remat { inst, .. }) = event.step.as_ref().map(|step| step.action) {
            remats.entry(inst).or_insert(position);
        }
    }
    let wanted =
        (0..events.len()).sorted_by_key(|&own| (events[own].inst.is_none(), events[own].inst));
    let (mut is_done, mut order) = (vec![false; events.len()], Vec::new());
    let mut pending = wanted.rev().collect_vec();
    while let Some(&next) = pending.last() {
        checkpoint(1);
        if let Some(earlier) = events[next].earlier.pop() {
            pending.push(earlier);
            continue;
        }
        pending.pop();
        if std::mem::replace(&mut is_done[next], true) {
            continue;
        }
        order.extend(events[next].inst);
        let mut step = events[next].step.take();
        // An instruction that was left out runs after all, if its first rematerialisation can.
        if let Some(&remat) = events[next].inst.and_then(|inst| remats.get(&inst))
            && step.is_none()
            && events[remat].earlier.iter().all(|&own| is_done[own])
            && let Some(own) = &mut events[remat].step
            && let Action::Remat { inst, form } = own.action
        {
            own.action = Action::Run { inst, form };
            (step, is_done[remat]) = (events[remat].step.take(), true);
        }
        allocation.blocks[block].extend(step);
    }
    if order != instance.program.blocks[block].insts {
        allocation.orders.insert(block, order);
    }
}
