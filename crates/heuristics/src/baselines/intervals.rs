//! The live intervals of one register file.
//!
//! Constraints become copies, as in a compiler. A fixed operand reserves its register for the
//! instruction alone, and its value gets a hint. A tied def starts before the instruction, as a
//! copy of its use.

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Inst, Value};
use oa_core::target::{FileId, Move};
use rustc_hash::FxHashMap;

use super::lowering::{Lowered, LoweredInst, Operand, OperandRole};
use super::registers::{Register, RegisterMask, location};
use super::timeline::{CLOBBER, GAP, Point, READ, STRIDE, Span, Timeline, WRITE, covers};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Var(u32);
entity_impl!(Var);

/// A value, a temp, or an undefined use.
#[derive(Default)]
pub struct Variable {
    pub value: Option<Value>,
    pub allowed: RegisterMask,
    /// Sorted. None crosses a block's border.
    pub spans: Vec<Span>,
    /// Sorted, and one at most for each instruction.
    pub uses: Vec<Use>,
    pub hints: Vec<Hint>,
    /// Set for a constant, which needs no slot, and no register at its def.
    pub remat_cost: Option<f64>,
}

/// Points at which a variable, read or written, must stay in one register.
pub struct Use {
    pub span: Span,
    pub allowed: RegisterMask,
}

/// A copy that is saved if the variable, at this point, is where its partner is.
pub struct Hint {
    pub at: Point,
    pub partner: HintSite,
    pub freq: f64,
}

/// A register, named outright or as that of a variable at a point.
#[derive(Clone, Copy)]
pub enum HintSite {
    Fixed(Register),
    Of(Var, Point),
}

pub struct Intervals<'a> {
    pub timeline: &'a Timeline,
    pub file: FileId,
    pub variables: PrimaryMap<Var, Variable>,
    pub var_of: SecondaryMap<Value, Option<Var>>,
    /// Where each operand in this file is.
    pub sites: FxHashMap<(Inst, usize), HintSite>,
    /// For each register, the sorted points at which it is taken, and the variable that may be in
    /// it even so.
    reserved: Vec<Vec<(Point, Option<Var>)>>,
    /// What the first write to each register costs; 0 if the program writes it anyway.
    pub save_prices: Vec<f64>,
    pub copy_cost: f64,
    /// Of a spill or a reload.
    pub memory_cost: f64,
}

impl<'a> Intervals<'a> {
    pub fn new(lowered: &Lowered, timeline: &'a Timeline, file: FileId) -> Self {
        let task = lowered.task;
        let count = lowered.usable[file]
            .iter()
            .last()
            .map_or(0, |last| last + 1);
        let cost_from = |is_source: &dyn Fn(FileId) -> bool| {
            let into = task
                .moves
                .values()
                .filter(|mv| mv.use_count < 2)
                .filter(|mv| mv.place(Move::DST).shapes().iter().any(|s| s.file == file));
            let from = into.filter(|mv| {
                mv.place(Move::SRC)
                    .shapes()
                    .iter()
                    .any(|shape| is_source(shape.file))
            });
            from.map(|mv| mv.cost as f64).reduce(f64::min)
        };
        let memory_cost = cost_from(&|source| task.target.is_unlimited(source)).unwrap_or(1e9);
        let mut intervals = Self {
            timeline,
            file,
            variables: PrimaryMap::new(),
            var_of: SecondaryMap::new(),
            sites: FxHashMap::default(),
            reserved: vec![Vec::new(); count],
            save_prices: (0..count)
                .map(|r| task.save_estimate(location(file, r)))
                .collect(),
            copy_cost: cost_from(&|source| source == file).unwrap_or(2.0 * memory_cost),
            memory_cost,
        };
        for value in task
            .program
            .values
            .keys()
            .filter(|&value| lowered.file_of[value] == Some(file))
        {
            let allowed = lowered.allowed(value, file);
            let origin = task
                .pure_origin(value)
                .and_then(|inst| lowered.insts[inst].as_ref());
            let constant = origin.filter(|inst| {
                inst.recipe.is_plain()
                    && inst.operands.len() == 1
                    && inst.operands[0].allowed == allowed
            });
            let remat_cost = match constant {
                Some(inst) if allowed.len() > 1 => Some(inst.recipe.cost as f64),
                _ => None,
            };
            let variable = Variable {
                value: Some(value),
                allowed,
                remat_cost,
                ..Variable::default()
            };
            intervals.var_of[value] = Some(intervals.variables.push(variable));
        }
        for &block in &task.program.dominance.order {
            intervals.add_block(lowered, block);
        }
        for points in intervals.reserved.iter_mut() {
            points.sort_unstable();
        }
        intervals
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
            for instruction in lowered.insts[inst].iter() {
                self.add_instruction(base, inst, instruction);
            }
        }
        for &edge in &program.blocks[block].outgoing {
            let data = &program.edges[edge];
            for &value in lowered.liveness.live_in(data.to) {
                let source = program
                    .before_binding(edge, value)
                    .and_then(|source| self.var_of[source]);
                if let Some((source, var)) = source.zip(self.var_of[value]) {
                    self.extend(source, span.end);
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
        for register in RegisterMask::of_set(&instruction.recipe.clobbers, file).iter() {
            if register < self.reserved.len() {
                self.reserve(register, base + CLOBBER..base + WRITE);
            }
        }
        let own = || {
            operands
                .iter()
                .enumerate()
                .filter(|(_, operand)| operand.file == file)
        };
        let is_constrained =
            |operand: &Operand| operand.tie.is_some() || operand.allowed.len() == 1;
        for (position, def) in own().filter(|(_, operand)| operand.role != OperandRole::Use) {
            let site = self.add_def(base, def);
            self.sites.insert((inst, position), site);
        }
        for (position, used) in
            own().filter(|(_, operand)| operand.role == OperandRole::Use && is_constrained(operand))
        {
            let site = match used.tie.map(|def| self.sites[&(inst, def)]) {
                Some(site @ HintSite::Of(def, at)) => {
                    if let Some(var) = self.var(used) {
                        self.extend(var, base + READ);
                        self.link((var, base + GAP), (def, at), self.timeline.freq(base));
                    }
                    site
                }
                _ => self.add_use(base, used),
            };
            self.sites.insert((inst, position), site);
        }
        for (position, used) in own()
            .filter(|(_, operand)| operand.role == OperandRole::Use && !is_constrained(operand))
        {
            let carrier = own().find(|(_, other)| {
                other.role == OperandRole::Use
                    && is_constrained(other)
                    && other.value.is_some()
                    && other.value == used.value
                    && used.allowed.includes(&other.allowed)
                    && !instruction.recipe.is_related(position)
            });
            let site = match carrier {
                Some((other, _)) => self.sites[&(inst, other)],
                None => self.add_use(base, used),
            };
            self.sites.insert((inst, position), site);
        }
    }

    fn add_def(&mut self, base: Point, def: &Operand) -> HintSite {
        let end = base + STRIDE;
        if let Some(register) = def.allowed.single() {
            let start = base
                + if def.role == OperandRole::EarlyDef {
                    READ
                } else {
                    WRITE
                };
            self.reserve(register, start..end);
            if let Some(var) = self.var(def) {
                self.variables[var].spans.push(end..end + 1);
                self.hint(var, end, register);
            }
            return HintSite::Fixed(register);
        }
        let start = base
            + if def.role == OperandRole::EarlyDef || def.tie.is_some() {
                READ
            } else {
                WRITE
            };
        let var = self.var(def).unwrap_or_else(|| self.anonymous(def));
        let variable = &mut self.variables[var];
        variable.spans.push(start..end);
        if variable.remat_cost.is_none() {
            variable.uses.push(Use {
                span: start..end,
                allowed: def.allowed.clone(),
            });
        }
        HintSite::Of(var, start)
    }

    fn add_use(&mut self, base: Point, used: &Operand) -> HintSite {
        checkpoint(1);
        let span = base + READ..base + CLOBBER;
        if let Some(register) = used.allowed.single() {
            let owner = self.var(used);
            self.reserved[register].push((span.start, owner));
            if let Some(var) = owner {
                self.extend(var, span.start);
                self.hint(var, base + GAP, register);
            }
            return HintSite::Fixed(register);
        }
        let var = self.var(used).unwrap_or_else(|| self.anonymous(used));
        let variable = &mut self.variables[var];
        if variable.value.is_none() {
            variable.spans.push(span.clone());
        }
        match variable.uses.last_mut().filter(|last| last.span == span) {
            Some(last) => last.allowed = last.allowed.clone() & &used.allowed,
            None => variable.uses.push(Use {
                span: span.clone(),
                allowed: used.allowed.clone(),
            }),
        }
        self.extend(var, span.end);
        HintSite::Of(var, span.start)
    }

    fn var(&self, operand: &Operand) -> Option<Var> {
        self.var_of[operand.value?]
    }

    fn anonymous(&mut self, operand: &Operand) -> Var {
        self.variables.push(Variable {
            allowed: operand.allowed.clone(),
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
        self.reserved[register].extend(span.map(|point| (point, None)));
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
        for ((var, at), (other, there)) in [(a, b), (b, a)] {
            self.variables[var].hints.push(Hint {
                at,
                partner: HintSite::Of(other, there),
                freq,
            });
        }
    }

    /// The first of these points at which a fixed operand or a clobber keeps the variable out of
    /// the register.
    pub fn first_reserved(&self, register: Register, var: Var, spans: &[Span]) -> Option<Point> {
        let reserved = &self.reserved[register];
        checkpoint(spans.len());
        spans.iter().find_map(|span| {
            let from = &reserved[reserved.partition_point(|&(point, _)| point < span.start)..];
            let mut within = from.iter().take_while(|&&(point, _)| point < span.end);
            within
                .find(|&&(_, owner)| owner != Some(var))
                .map(|&(point, _)| point)
        })
    }

    pub fn uses_in(&self, var: Var, spans: &[Span]) -> impl Iterator<Item = &Use> {
        self.variables[var]
            .uses
            .iter()
            .filter(|used| covers(spans, used.span.start))
    }

    pub fn hints_in(&self, var: Var, spans: &[Span]) -> impl Iterator<Item = &Hint> {
        self.variables[var]
            .hints
            .iter()
            .filter(|hint| covers(spans, hint.at))
    }

    /// The registers that could hold the variable at all of these points, if no other variable were
    /// in the way.
    pub fn candidates(&self, var: Var, spans: &[Span]) -> RegisterMask {
        let allowed = self
            .uses_in(var, spans)
            .fold(self.variables[var].allowed.clone(), |all, used| {
                all & &used.allowed
            });
        allowed
            .iter()
            .filter(|&register| self.first_reserved(register, var, spans).is_none())
            .collect()
    }

    /// What it costs to bring the variable back to a register once.
    pub fn reload_cost(&self, var: Var) -> f64 {
        self.variables[var].remat_cost.unwrap_or(self.memory_cost)
    }

    /// The points among these at which an instruction reads or writes the variable, fixed operands
    /// included.
    pub fn accesses(&self, var: Var, spans: &[Span]) -> impl Iterator<Item = Point> {
        let is_operand = move |hint: &&Hint| match hint.partner {
            HintSite::Fixed(_) => true,
            HintSite::Of(other, there) => {
                other != var && there == hint.at + READ && hint.at.is_multiple_of(STRIDE)
            }
        };
        let copied = self
            .hints_in(var, spans)
            .filter(is_operand)
            .map(|hint| hint.at);
        self.uses_in(var, spans)
            .map(|used| used.span.start)
            .chain(copied)
    }

    /// What it costs to keep the variable out of registers at these points.
    pub fn spill_cost(&self, var: Var, spans: &[Span]) -> f64 {
        let variable = &self.variables[var];
        let def = variable
            .spans
            .first()
            .filter(|def| variable.remat_cost.is_some() && covers(spans, def.start));
        let omitted = def.map_or(0.0, |def| self.timeline.freq(def.start));
        let accesses: f64 = self
            .accesses(var, spans)
            .map(|point| self.timeline.freq(point))
            .sum();
        (accesses - omitted).max(0.0) * self.reload_cost(var)
    }
}
