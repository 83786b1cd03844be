//! The live intervals of one register file.

mod building;
mod coalescing;
mod unspillable;

use std::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use itertools::Itertools;
use oa_core::budget::checkpoint;
use oa_core::program::{Inst, Value};
use oa_core::target::{FileId, Location};
use rustc_hash::FxHashMap;

use super::bundle::Bundle;
use super::lowering::Lowered;
use super::registers::{Register, RegisterMask, location};
use super::timeline::{Point, READ, STRIDE, Span, Timeline, covers};

const REGISTERS_PER_EFFORT: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Var(u32);
entity_impl!(Var);

/// A value, a temp, an undefined use, or a copy of a value for one use.
#[derive(Default)]
pub struct Variable {
    pub value: Option<Value>,
    /// What it is a copy of, if that is in this file.
    original: Option<Var>,
    pub width: usize,
    pub allowed: RegisterMask,
    /// Sorted. None crosses a block's border.
    pub spans: Vec<Span>,
    /// Sorted, and one at most for each instruction.
    pub uses: Vec<Use>,
    pub hints: Vec<Hint>,
    /// Where it is copied to an operand in another bank.
    exports: Vec<Point>,
    /// Set for a constant, which needs no slot, and no register at its def.
    pub remat_cost: Option<f64>,
    /// A slot of the stack that it gets to and from most cheaply, by a chain of moves if need be.
    pub slot: Option<Location>,
    /// What it costs to bring it back to a register once.
    pub reload_cost: f64,
    pub copy_cost: f64,
}

/// Points at which a variable, read or written, must stay in one register.
pub struct Use {
    pub span: Span,
    pub allowed: RegisterMask,
    /// Whether it must stay in one bundle with the other such uses of its instruction.
    pub is_in_run: bool,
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

/// Operands of one instruction, each with its offset.
struct Run {
    base: Point,
    members: Vec<(Var, isize)>,
}

/// A point at which a register is taken. A variable may be in it even so, if it starts at the
/// register that is given with it.
type Reservation = (Point, Option<(Var, Register)>);

pub struct Intervals<'a> {
    pub timeline: &'a Timeline,
    pub file: FileId,
    pub variables: PrimaryMap<Var, Variable>,
    pub var_of: SecondaryMap<Value, Option<Var>>,
    /// The whole lives of all variables.
    pub bundles: Vec<Bundle>,
    /// Where each operand in this file is.
    pub sites: FxHashMap<(Inst, usize), HintSite>,
    /// What the first write to each register costs; 0 if the program writes it anyway.
    pub save_prices: Vec<f64>,
    usable: RegisterMask,
    /// By register, sorted.
    reserved: BTreeMap<Register, Vec<Reservation>>,
    /// In the order of the program.
    runs: Vec<Run>,
    /// The first points of the instructions that clobber, or do not take any register for each
    /// operand.
    constrained: Vec<Point>,
}

impl Variable {
    pub fn is_unspillable(&self) -> bool {
        self.value.is_some() && self.slot.is_none() && self.remat_cost.is_none()
    }

    /// The first use that has a point in the window.
    pub fn next_use(&self, window: Span) -> Option<&Use> {
        let next = self
            .uses
            .partition_point(|own| own.span.end <= window.start);
        self.uses
            .get(next)
            .filter(|own| own.span.start < window.end)
    }

    /// The use that a cut before this point would go through.
    pub fn use_across(&self, point: Point) -> Option<&Use> {
        self.next_use(point..point)
    }

    fn add_use(&mut self, used: Use) {
        let position = self
            .uses
            .partition_point(|own| own.span.start < used.span.start);
        match self.uses.get_mut(position) {
            Some(same) if same.span.start == used.span.start => {
                same.span.end = same.span.end.max(used.span.end);
                same.allowed = used.allowed & &same.allowed;
                same.is_in_run |= used.is_in_run;
            }
            _ => self.uses.insert(position, used),
        }
    }
}

impl<'a> Intervals<'a> {
    pub fn new(lowered: &Lowered, timeline: &'a Timeline, file: FileId) -> Self {
        let usable = lowered.usable_registers(file);
        let save_price = |register| lowered.task.save_estimate(location(file, register));
        let mut intervals = Self {
            timeline,
            file,
            variables: PrimaryMap::new(),
            var_of: SecondaryMap::new(),
            bundles: Vec::new(),
            sites: FxHashMap::default(),
            save_prices: (0..usable.end()).map(save_price).collect(),
            usable,
            reserved: BTreeMap::new(),
            runs: Vec::new(),
            constrained: Vec::new(),
        };
        intervals.add_program(lowered);
        intervals.leave_room();
        intervals.make_bundles();
        intervals
    }

    /// How many registers the file has, up to the last that is of use.
    pub fn count(&self) -> usize {
        self.save_prices.len()
    }

    /// The effort of looking at every register once.
    pub fn scan_effort(&self) -> u64 {
        1 + self.count() as u64 / REGISTERS_PER_EFFORT
    }

    /// The pairs of variables that are copied to each other, the most frequent copy first.
    pub fn copies(&self) -> Vec<(Var, Var)> {
        let mut copies = Vec::new();
        for (var, variable) in &self.variables {
            checkpoint(1 + variable.hints.len());
            for hint in &variable.hints {
                if let HintSite::Of(other, _) = hint.partner
                    && var < other
                {
                    copies.push((hint.freq, (var, other)));
                }
            }
        }
        copies.sort_by(|a, b| b.0.total_cmp(&a.0));
        copies.into_iter().map(|own| own.1).collect()
    }

    /// The first of these points at which a fixed operand or a clobber keeps the variable from
    /// starting at the register.
    pub fn first_reserved(&self, register: Register, var: Var, spans: &[Span]) -> Option<Point> {
        let in_cell = |(_, reserved): (_, &Vec<Reservation>)| {
            checkpoint(spans.len());
            spans.iter().find_map(|span| {
                let from = &reserved[reserved.partition_point(|own| own.0 < span.start)..];
                let mut within = from.iter().take_while(|own| own.0 < span.end);
                Some(within.find(|own| own.1 != Some((var, register)))?.0)
            })
        };
        let cells = self
            .reserved
            .range(register..register + self.variables[var].width);
        cells.filter_map(in_cell).min()
    }

    pub fn uses_in(&self, var: Var, spans: &[Span]) -> impl Iterator<Item = &Use> {
        let uses = &self.variables[var].uses;
        spans.iter().flat_map(move |span| {
            checkpoint(1);
            let later = &uses[uses.partition_point(|used| used.span.start < span.start)..];
            later.iter().take_while(|used| used.span.start < span.end)
        })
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
        let variable = &self.variables[var];
        let uses = self.uses_in(var, spans);
        let mut candidates = uses.fold(variable.allowed.clone(), |all, used| all & &used.allowed);
        let cells = self.reserved.keys();
        let starts = cells.flat_map(|&cell| cell.saturating_sub(variable.width - 1)..=cell);
        for register in starts.unique() {
            if candidates.contains(register) && self.first_reserved(register, var, spans).is_some()
            {
                candidates.remove(register);
            }
        }
        candidates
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
        let exports = self.variables[var].exports.iter().copied();
        self.uses_in(var, spans)
            .map(|used| used.span.start)
            .chain(copied)
            .chain(exports.filter(|&point| covers(spans, point)))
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
        (accesses - omitted).max(0.0) * variable.reload_cost
    }
}
