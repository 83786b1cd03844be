//! Runs an allocation's steps on the machine's state, and adds up what they cost.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::cost::{Breakdown, Cost, Frequency};
use oa_core::program::{Block, Edge, Frozen, Inst, Origin, Program, Value};
use oa_core::target::{Location, MoveId, Op, Target, TypeId};

use super::{Fault, FaultKind, order, saves};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub target: &'a Target,
    pub program: &'a Program,
}

impl Context<'_> {
    pub fn check_carries(self, id: MoveId, value: Value) -> Result<(), Fault> {
        let (mv, data) = (&self.target.moves[id], &self.program.values[value]);
        // A move that lists no types carries every value.
        let is_listed = |types: &Vec<TypeId>| data.ty.is_some_and(|ty| types.contains(&ty));
        if mv.types.as_ref().is_none_or(is_listed) {
            return Ok(());
        }
        let message = format!("`{}` does not carry the type of `{}`", mv.name, data.name);
        Err(Fault::new(FaultKind::Type, message))
    }
}

/// A state of the machine, which starts empty.
pub trait MachineState: Clone + Default {
    /// Whether saves, split costs, occupancy and frozen files apply.
    const HAS_REGISTERS: bool;

    /// Adds what a block's entry states.
    fn enter(&mut self, context: Context, location: Location, value: Value) -> Result<(), Fault>;
    /// Fails unless the location holds the value.
    fn expect(&self, context: Context, location: Location, value: Value) -> Result<(), Fault>;
    /// Returns the locations whose save costs the step incurs.
    fn step(&mut self, context: Context, step: &Step) -> Result<Vec<Location>, Fault>;
}

/// Each block is replayed once from its stated entry, and each edge must establish the entry that
/// it leads to. The first entry is empty, so by induction every stated entry holds on every
/// execution.
pub fn replay<M: MachineState>(
    target: &Target,
    program: &Program,
    allocation: &Allocation,
) -> Result<Breakdown, Fault> {
    let mut replay = Replay {
        target,
        program,
        allocation,
        cost: Breakdown::default(),
        written: BTreeSet::new(),
        ranks: HashMap::new(),
    };
    for (&block, own) in &allocation.orders {
        let site = format!("block `{}`, order", program.blocks[block].label);
        let ranks = order::check(target, program, block, own).map_err(|fault| fault.at(site))?;
        replay.ranks.extend(ranks);
    }
    for &block in &program.dominance.order {
        replay.block::<M>(block)?;
    }
    if M::HAS_REGISTERS {
        replay.cost.saves = saves::cost(target, program, allocation, &replay.written);
        replay.cost.occupancy = replay.occupancy();
    }
    Ok(replay.cost)
}

struct Replay<'a> {
    target: &'a Target,
    program: &'a Program,
    allocation: &'a Allocation,
    cost: Breakdown,
    written: BTreeSet<Location>,
    /// The position of each instruction in a block that is reordered.
    ranks: HashMap<Inst, usize>,
}

/// Where a step stands: in or after `block`, with `passed` of its instructions behind it.
#[derive(Clone, Copy)]
struct Position<'a> {
    block: Block,
    passed: usize,
    freq: Frequency,
    frozen: &'a Frozen,
}

impl<'a> Replay<'a> {
    fn context(&self) -> Context<'a> {
        Context {
            target: self.target,
            program: self.program,
        }
    }

    /// It is paid each time that the function is entered.
    fn occupancy(&self) -> Cost {
        let freq = self.program.blocks[self.program.entry()].freq;
        let mut cost = Cost::ZERO;
        for (file, data) in &self.target.files {
            if !data.occupancy_costs.is_empty() {
                cost += freq.times(data.occupancy_cost(self.allocation.registers_used(file)));
            }
        }
        cost
    }

    fn block<M: MachineState>(&mut self, block: Block) -> Result<(), Fault> {
        let data = &self.program.blocks[block];
        let site = format!("block `{}`", data.label);
        let mut state: M = self
            .entry_state(block)
            .map_err(|fault| fault.at(format!("{site}, entry")))?;
        let steps = &self.allocation.blocks[block];
        let positions = self
            .positions(block, steps)
            .map_err(|fault| fault.at(site.clone()))?;
        for (number, (step, passed)) in steps.iter().zip(positions).enumerate() {
            let position = Position {
                block,
                passed,
                freq: data.freq,
                frozen: data.frozen_before(passed),
            };
            self.step(&mut state, step, position)
                .map_err(|fault| fault.at(self.site(&site, number, step)))?;
        }
        for (number, &edge) in data.outgoing.iter().enumerate() {
            self.edge(number, edge, Cow::Borrowed(&state))?;
        }
        Ok(())
    }

    fn entry_state<M: MachineState>(&self, block: Block) -> Result<M, Fault> {
        let mut state = M::default();
        for &(location, value) in &self.allocation.entries[block] {
            checkpoint(4);
            // Nothing is held when the function starts, so this fails.
            if block == self.program.entry() {
                state.expect(self.context(), location, value)?;
            }
            state.enter(self.context(), location, value)?;
        }
        Ok(state)
    }

    /// How many of the block's instructions lie before each step. Where pure ones are left out,
    /// inserted code counts as coming after them, which lets it rematerialise them.
    fn positions(&self, block: Block, steps: &[Step]) -> Result<Vec<usize>, Fault> {
        let insts = self.allocation.order(self.program, block);
        let mut positions = Vec::new();
        // The first instruction that has neither run nor been left out.
        let mut next = 0;
        for (number, step) in steps.iter().enumerate() {
            if let Action::Run { inst, .. } = step.action {
                let Some(skipped) = insts[next..].iter().position(|&other| other == inst) else {
                    return Err(self.out_of_order(inst, "is repeated or out of order"));
                };
                let position = next + skipped;
                self.check_left_out(&insts[next..position])?;
                // The code that is inserted before it has the same position.
                positions.resize(number + 1, position);
                next = position + 1;
            } else if let Some(&last) = insts[..next].last()
                && self.op(last).terminator
            {
                let terminator = self.instruction_name(last);
                let message = format!("code is inserted after the terminator, {terminator}");
                return Err(Fault::new(FaultKind::Insertion, message));
            }
        }
        self.check_left_out(&insts[next..])?;
        positions.resize(steps.len(), insts.len());
        Ok(positions)
    }

    fn op(&self, inst: Inst) -> &'a Op {
        &self.target.ops[self.program.insts[inst].op]
    }

    /// Only pure instructions may be left out.
    fn check_left_out(&self, insts: &[Inst]) -> Result<(), Fault> {
        match insts.iter().find(|&&inst| !self.op(inst).pure) {
            Some(&inst) => {
                Err(self.out_of_order(inst, "is left out or out of order, and is not pure"))
            }
            None => Ok(()),
        }
    }

    fn out_of_order(&self, inst: Inst, problem: &str) -> Fault {
        let message = format!("{} {problem}", self.instruction_name(inst));
        Fault::new(FaultKind::Order, message)
    }

    fn edge<M: MachineState>(
        &mut self,
        number: usize,
        edge: Edge,
        mut state: Cow<M>,
    ) -> Result<(), Fault> {
        let data = &self.program.edges[edge];
        let (from, to) = (
            &self.program.blocks[data.from],
            &self.program.blocks[data.to],
        );
        let site = || format!("block `{}`, edge {number} to `{}`", from.label, to.label);
        let position = Position {
            block: data.from,
            passed: from.insts.len(),
            freq: data.freq,
            frozen: &data.frozen,
        };
        for (number, step) in self.allocation.edges[edge].iter().enumerate() {
            let result = if !data.allows_moves {
                Err(Fault::new(
                    FaultKind::Insertion,
                    "this edge allows no inserted code",
                ))
            } else if let Action::Run { .. } = step.action {
                Err(Fault::new(
                    FaultKind::Order,
                    "an instruction cannot run on an edge",
                ))
            } else {
                self.step(state.to_mut(), step, position)
            };
            result.map_err(|fault| fault.at(self.site(&site(), number, step)))?;
        }
        if M::HAS_REGISTERS && !self.allocation.edges[edge].is_empty() {
            self.cost.edge_splits += data.freq.times(data.split_cost);
        }

        for &(location, value) in &self.allocation.entries[data.to] {
            checkpoint(4);
            // A parameter can only come from its argument: every copy of its old value is stale.
            let supplied = match self.program.values[value].origin {
                Origin::Param(block, position) if block == data.to => data.args[position],
                _ => Some(value),
            };
            // The argument `_` is whatever the location has.
            let Some(supplied) = supplied else {
                continue;
            };
            if let Err(fault) = state.expect(self.context(), location, supplied) {
                let name = &self.program.values[value].name;
                return Err(fault.at(format!("{}, for `{name}` at its entry", site())));
            }
        }
        Ok(())
    }

    fn step<M: MachineState>(
        &mut self,
        state: &mut M,
        step: &Step,
        position: Position,
    ) -> Result<(), Fault> {
        checkpoint(8 + step.operands.len());
        let is_inserted = !matches!(step.action, Action::Run { .. });
        if M::HAS_REGISTERS && is_inserted {
            self.check_not_frozen(step, position.frozen)?;
        }
        if saves::touches(self.target, self.program, step, &position.frozen.unframed) {
            return Err(Fault::new(FaultKind::Insertion, "there is no frame here"));
        }
        if let Action::Remat { inst, .. } = step.action {
            self.check_remat(inst, position)?;
        }
        self.written.extend(state.step(self.context(), step)?);
        let cost = step.action.form(self.target, self.program).cost;
        *self.account(step) += position.freq.times(cost);
        Ok(())
    }

    /// Inserted code has no operand in a frozen file.
    fn check_not_frozen(&self, step: &Step, frozen: &Frozen) -> Result<(), Fault> {
        let Some(at) = step.operands.iter().find(|at| frozen.contains(at.file)) else {
            return Ok(());
        };
        let message = format!(
            "the file `{}` is frozen here",
            self.target.files[at.file].name
        );
        Err(Fault::new(FaultKind::Insertion, message))
    }

    /// Only a pure instruction can be run again, and only where every path has passed it.
    fn check_remat(&self, inst: Inst, position: Position) -> Result<(), Fault> {
        let data = &self.program.insts[inst];
        let dominates = if data.block != position.block {
            self.program.dominance.dominates(data.block, position.block)
        } else if let Some(&rank) = self.ranks.get(&inst) {
            rank < position.passed
        } else {
            self.program.blocks[data.block].insts[..position.passed]
                .binary_search(&inst)
                .is_ok()
        };
        let problem = match (self.op(inst).pure, dominates) {
            (true, true) => return Ok(()),
            (false, _) => "is not pure",
            (true, false) => "does not strictly dominate this step",
        };
        Err(Fault::new(
            FaultKind::Rematerialisation,
            format!("`{}` {problem}", data.text),
        ))
    }

    fn account(&mut self, step: &Step) -> &mut Cost {
        match step.action {
            Action::Run { .. } => &mut self.cost.forms,
            Action::Remat { .. } => &mut self.cost.rematerialisations,
            Action::Move { id, .. } | Action::Swap { id, .. } => {
                let first_lane = [self.target.moves[id].source_of(0), 0];
                let [from, to] = first_lane.map(|operand| step.operands[operand]);
                self.cost.of_move(self.target.move_kind(from, to))
            }
        }
    }

    fn instruction_name(&self, inst: Inst) -> String {
        let data = &self.program.insts[inst];
        format!("instruction {} `{}`", data.line, data.text)
    }

    fn site(&self, owner: &str, number: usize, step: &Step) -> String {
        let what = match step.action {
            Action::Run { inst, .. } => self.instruction_name(inst),
            Action::Remat { inst, .. } => {
                format!("rematerialisation of `{}`", self.program.insts[inst].text)
            }
            Action::Move { id, .. } | Action::Swap { id, .. } => {
                format!("move `{}`", self.target.moves[id].name)
            }
        };
        format!("{owner}, step {number}, {what}")
    }
}
