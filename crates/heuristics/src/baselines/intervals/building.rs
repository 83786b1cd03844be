//! Walks the program to make the variables of one file.
//!
//! Constraints become copies, as in a compiler. A fixed operand reserves its register for the
//! instruction alone, and its value gets a hint. A tied def starts before the instruction, as a
//! copy of its use. A use in a run, or away from its value's home, is a variable of its own.

use std::collections::BTreeMap;

use oa_core::budget::checkpoint;
use oa_core::program::{Block, Inst, Value};
use oa_core::target::Location;

use super::{Hint, HintSite, Intervals, Run, Use, Var, Variable};
use crate::baselines::lowering::{Lowered, LoweredInst, Operand, OperandRole};
use crate::baselines::registers::{Register, RegisterMask};
use crate::baselines::timeline::{CLOBBER, GAP, Point, READ, STRIDE, Span, WRITE};

/// The cost of a move that the machine does not have.
const PROHIBITIVE: f64 = 1e9;

impl Variable {
    fn of_value(lowered: &Lowered, value: Value, home: Location) -> Self {
        let (task, routes) = (lowered.task, &lowered.routes);
        let allowed = lowered.allowed(value, home);
        let origin = task.pure_origin(value);
        let constant = origin
            .and_then(|inst| lowered.insts[inst].as_ref())
            .filter(|inst| {
                inst.recipe.is_plain()
                    && inst.operands.len() == 1
                    && inst.operands[0].allowed == allowed
            });
        let remat_cost = match constant {
            Some(inst) if allowed.single().is_none() => Some(inst.recipe.cost as f64),
            _ => None,
        };
        let own = lowered.zone(home, &allowed);
        let stacks = task.zones.all.iter().filter(|(_, data)| data.is_unlimited);
        let round_trips = stacks.filter_map(|(zone, data)| {
            let back = routes.moving(value, zone, own?)?;
            let both = routes.moving(value, own?, zone)?.then(back);
            Some((both.cost, data.locations[0], back.cost as f64))
        });
        let stack = round_trips.min_by_key(|&(cost, slot, _)| (cost, slot));
        let copy = own.and_then(|own| routes.moving(value, own, own));
        let copy_cost = copy.map_or(PROHIBITIVE, |route| route.cost as f64);
        Self {
            value: Some(value),
            width: home.width as usize,
            allowed,
            remat_cost,
            slot: stack.map(|(_, slot, _)| slot),
            reload_cost: remat_cost.or(stack.map(|own| own.2)).unwrap_or(copy_cost),
            copy_cost,
            ..Self::default()
        }
    }
}

impl Intervals<'_> {
    pub(super) fn add_program(&mut self, lowered: &Lowered) {
        let program = lowered.task.program;
        for value in program.values.keys() {
            if let Some(home) = lowered.home[value].filter(|home| home.file == self.file) {
                let variable = Variable::of_value(lowered, value, home);
                self.var_of[value] = Some(self.variables.push(variable));
            }
        }
        for &block in &program.dominance.order {
            self.add_block(lowered, block);
        }
        for points in self.reserved.values_mut() {
            points.sort_unstable();
        }
    }

    fn add_block(&mut self, lowered: &Lowered, block: Block) {
        let (program, timeline) = (lowered.task.program, self.timeline);
        let span = &timeline.spans[block];
        checkpoint(1);
        for &value in lowered.liveness.live_in(block) {
            if let Some(var) = self.var_of[value] {
                self.variables[var].spans.push(span.start..span.start + 1);
            }
        }
        for &(base, inst) in &timeline.insts[block] {
            if let Some(instruction) = &lowered.insts[inst] {
                self.add_instruction(base, inst, instruction);
                self.add_runs(base, inst, instruction);
            }
        }
        for &edge in &program.blocks[block].outgoing {
            let data = &program.edges[edge];
            for &value in lowered.liveness.live_in(data.to) {
                let source = program.before_binding(edge, value);
                let Some(source) = source.and_then(|source| self.var_of[source]) else {
                    continue;
                };
                self.extend(source, span.end);
                if let Some(var) = self.var_of[value] {
                    self.link(
                        (source, span.end - 1),
                        (var, timeline.spans[data.to].start),
                        data.freq.as_f64(),
                    );
                }
            }
        }
    }

    fn add_instruction(&mut self, base: Point, inst: Inst, instruction: &LoweredInst) {
        let (operands, file) = (&instruction.operands, self.file);
        checkpoint(operands.len());
        let clobbers = RegisterMask::of_set(&instruction.recipe.clobbers, file) & &self.usable;
        for register in clobbers.iter() {
            self.reserve(register, base + CLOBBER..base + WRITE);
        }
        for used in operands.iter().filter(|own| own.role == OperandRole::Use) {
            if let Some(var) = used.value.and_then(|value| self.var_of[value])
                && self.var(used).is_none()
            {
                self.extend(var, base + READ);
                self.variables[var].exports.push(base + GAP);
            }
        }
        let own = || (0..).zip(operands).filter(|(_, own)| own.bank.file == file);
        let uses = || own().filter(|(_, own)| own.role == OperandRole::Use);
        let is_constrained = |own: &Operand| own.tie.is_some() || own.allowed.single().is_some();
        for (position, def) in own().filter(|(_, operand)| operand.role != OperandRole::Use) {
            let site = self.add_def(base, def);
            self.sites.insert((inst, position), site);
        }
        for (position, used) in uses().filter(|(_, operand)| is_constrained(operand)) {
            let site = match used.tie.map(|def| self.sites[&(inst, def)]) {
                Some(site @ HintSite::Of(def, _)) => {
                    self.copy_into(def, base, used);
                    site
                }
                _ => self.add_use(base, used),
            };
            self.sites.insert((inst, position), site);
        }
        let carriers = Vec::from_iter(uses().filter(|(_, own)| is_constrained(own)));
        for (position, used) in uses().filter(|(_, operand)| !is_constrained(operand)) {
            checkpoint(carriers.len());
            let carrier = carriers.iter().find(|(_, other)| {
                other.value.is_some()
                    && (other.value, other.bank) == (used.value, used.bank)
                    && used.allowed.includes(&other.allowed)
                    && !instruction.recipe.is_related(position)
            });
            let site = match carrier {
                Some(&(other, _)) => self.sites[&(inst, other)],
                None => self.add_use(base, used),
            };
            self.sites.insert((inst, position), site);
        }
    }

    fn add_runs(&mut self, base: Point, inst: Inst, instruction: &LoweredInst) {
        let mut runs = BTreeMap::<usize, Vec<_>>::new();
        let mut is_constrained = !instruction.recipe.clobbers.is_empty();
        for (position, operand) in instruction.operands.iter().enumerate() {
            if operand.bank.file != self.file {
                continue;
            }
            is_constrained |= operand.run.is_some() || operand.allowed != self.usable;
            if let Some(lane) = operand.run
                && let HintSite::Of(var, _) = self.sites[&(inst, position)]
            {
                runs.entry(lane.leader)
                    .or_default()
                    .push((var, lane.offset));
            }
        }
        let runs = runs.into_values().map(|members| Run { base, members });
        self.runs.extend(runs);
        if is_constrained {
            self.constrained.push(base);
        }
    }

    fn add_def(&mut self, base: Point, def: &Operand) -> HintSite {
        let (end, is_early) = (base + STRIDE, def.role == OperandRole::EarlyDef);
        if let Some(register) = def.allowed.single() {
            let start = base + if is_early { READ } else { WRITE };
            for cell in register..register + def.bank.width as usize {
                self.reserve(cell, start..end);
            }
            if let Some(var) = self.var(def) {
                self.variables[var].spans.push(end..end + 1);
                self.hint(var, end, register);
            }
            return HintSite::Fixed(register);
        }
        let start = base
            + if is_early || def.tie.is_some() {
                READ
            } else {
                WRITE
            };
        let var = self.var(def).unwrap_or_else(|| self.anonymous(def));
        let variable = &mut self.variables[var];
        variable.spans.push(start..end);
        if variable.remat_cost.is_none() {
            variable.add_use(Use::of(def, start..end));
        }
        HintSite::Of(var, start)
    }

    fn add_use(&mut self, base: Point, used: &Operand) -> HintSite {
        checkpoint(1);
        let (span, own) = (base + READ..base + CLOBBER, self.var(used));
        if let Some(register) = used.allowed.single() {
            for cell in register..register + used.bank.width as usize {
                let owner = own.map(|var| (var, register));
                self.reserved
                    .entry(cell)
                    .or_default()
                    .push((span.start, owner));
            }
            if let Some(var) = own {
                self.extend(var, span.start);
                self.hint(var, base + GAP, register);
            }
            return HintSite::Fixed(register);
        }
        let var = match own {
            Some(var) if used.run.is_none() => var,
            _ => {
                let copy = self.anonymous(used);
                self.variables[copy].spans.push(span.clone());
                self.variables[copy].original = own;
                self.copy_into(copy, base, used);
                copy
            }
        };
        self.variables[var].add_use(Use::of(used, span.clone()));
        self.extend(var, span.end);
        HintSite::Of(var, span.start)
    }

    /// The use's value is copied to this variable just before the instruction.
    fn copy_into(&mut self, copy: Var, base: Point, used: &Operand) {
        if let Some(var) = self.var(used) {
            self.extend(var, base + READ);
            self.link(
                (var, base + GAP),
                (copy, base + READ),
                self.timeline.freq(base),
            );
            if self.variables[copy].value.is_none() {
                self.variables[copy].copy_cost = self.variables[var].copy_cost;
            }
        }
    }

    /// That of the operand's value, if the operand is in its home.
    fn var(&self, operand: &Operand) -> Option<Var> {
        let var = self.var_of[operand.value?]?;
        let width = self.variables[var].width;
        (operand.bank.file == self.file && operand.bank.width as usize == width).then_some(var)
    }

    fn anonymous(&mut self, operand: &Operand) -> Var {
        self.variables.push(Variable {
            width: operand.bank.width as usize,
            allowed: operand.allowed.clone(),
            reload_cost: PROHIBITIVE,
            ..Variable::default()
        })
    }

    fn extend(&mut self, var: Var, end: Point) {
        if let Some(span) = self.variables[var].spans.last_mut() {
            span.end = span.end.max(end);
        }
    }

    /// Takes a register that the instruction writes.
    fn reserve(&mut self, register: Register, span: Span) {
        let points = self.reserved.entry(register).or_default();
        points.extend(span.map(|point| (point, None)));
        self.save_prices[register] = 0.0;
    }

    fn hint(&mut self, var: Var, at: Point, register: Register) {
        self.variables[var].hints.push(Hint {
            at,
            partner: HintSite::Fixed(register),
            freq: self.timeline.freq(at),
        });
    }

    fn link(&mut self, a: (Var, Point), b: (Var, Point), freq: f64) {
        if self.variables[a.0].width != self.variables[b.0].width {
            return;
        }
        for ((var, at), (other, there)) in [(a, b), (b, a)] {
            self.variables[var].hints.push(Hint {
                at,
                partner: HintSite::Of(other, there),
                freq,
            });
        }
    }
}

impl Use {
    fn of(operand: &Operand, span: Span) -> Self {
        Self {
            span,
            allowed: operand.allowed.clone(),
            is_in_run: operand.run.is_some(),
        }
    }
}
