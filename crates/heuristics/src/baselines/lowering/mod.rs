//! Makes the choices that a compiler makes before it allocates: one form for each instruction, one
//! bank for each operand, and a home bank for each value.

mod relations;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::liveness::{Demand, Liveness};
use oa_analysis::zones::Zone;
use oa_analysis::{Recipe, Task};
use oa_core::budget::checkpoint;
use oa_core::program::{Edge, Inst, Value};
use oa_core::target::{FileId, Location, Place, TypeId};
use rustc_hash::FxHashMap;

use super::Failure::{self, Unsupported};
use super::registers::{RegisterMask, located};
use super::{COMPETING_OPERANDS, Reach};
use crate::routes::{Preference, Routes};

const CROSSING: Failure = Unsupported("a value that moves between register files");
const NO_ROUTE: Failure = Unsupported("an operand that no move takes its value to");
const NO_REGISTER: Failure = Unsupported("an operand with no register left");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OperandRole {
    Use,
    Def,
    /// A temp, or a def that may overlap no use but the one that it is tied to.
    EarlyDef,
}

#[derive(Clone)]
pub struct Operand {
    pub role: OperandRole,
    /// `None` for a temp and for `_` as a use.
    pub value: Option<Value>,
    pub bank: Location,
    pub allowed: RegisterMask,
    /// For a def the use, and for a use the def, that has the same register.
    pub tie: Option<usize>,
    /// Unless it is fixed or a tied use, its place among operands at fixed distances.
    pub run: Option<Lane>,
}

#[derive(Clone, Copy)]
pub struct Lane {
    /// The position of one operand of the run, the same for all.
    pub leader: usize,
    pub offset: isize,
}

#[derive(Clone)]
pub struct LoweredInst<'a> {
    pub form: usize,
    pub recipe: &'a Recipe,
    pub operands: Vec<Operand>,
}

pub struct Lowered<'a> {
    pub task: &'a Task<'a>,
    pub routes: Routes<'a>,
    pub liveness: Liveness,
    /// `None` for a pure instruction that nothing reads.
    pub insts: SecondaryMap<Inst, Option<LoweredInst<'a>>>,
    /// Where a value stays. An operand in another bank gets a copy of it.
    pub home: SecondaryMap<Value, Option<Location>>,
    reach: Reach,
    /// By bank, the locations that some operand or move accepts.
    usable: FxHashMap<Location, RegisterMask>,
    /// Those of them that are in a place, for the places of operands and of types.
    masks: FxHashMap<(&'a Place, Location), RegisterMask>,
}

impl<'a> Lowered<'a> {
    pub fn new(task: &'a Task<'a>, reach: Reach) -> Result<Self, Failure> {
        let program = task.program;
        if program.edges.values().any(|edge| !edge.allows_moves) {
            return Err(Unsupported("an edge that allows no moves"));
        }
        if program.freezes_anything() {
            return Err(Unsupported("frozen files"));
        }
        let mut lowered = Self {
            task,
            routes: Routes::new(task, Preference::Cheapest),
            liveness: Liveness::new(task, Demand::InPlace),
            insts: SecondaryMap::new(),
            home: SecondaryMap::new(),
            reach,
            usable: FxHashMap::default(),
            masks: FxHashMap::default(),
        };
        lowered.list_registers();
        for &block in &program.dominance.order {
            lowered.join_parameters(&program.blocks[block].incoming)?;
            for &inst in &program.blocks[block].insts {
                if lowered.liveness.runs(task, inst) {
                    lowered.select(inst)?;
                }
            }
        }
        let edges = program.edges.keys().collect_vec();
        while lowered.join_parameters(&edges)? {}
        Ok(lowered)
    }

    fn list_registers(&mut self) {
        let (task, reach) = (self.task, self.reach);
        let banks = |place: &'a Place| {
            let finite = place.banks().filter(|own| !task.is_slot(*own));
            finite.filter(move |own| reach == Reach::Any || own.width == 1)
        };
        let recipes = task.used_forms().chain(task.moves.values());
        let operands = recipes.flat_map(|recipe| &recipe.operands);
        for place in operands.map(|operand| &operand.place).unique() {
            for bank in banks(place) {
                let mask = RegisterMask::of_place(place, bank);
                let usable = self.usable.entry(bank).or_default();
                *usable = mask.clone() | usable;
                self.masks.insert((place, bank), mask);
            }
        }
        for place in task.target.types.values().map(|ty| &ty.place) {
            for bank in banks(place) {
                let mask = self.usable(bank) & &RegisterMask::of_place(place, bank);
                self.masks.insert((place, bank), mask);
            }
        }
    }

    /// Gives live parameters the homes of their arguments, and the reverse. Returns whether that
    /// told anything new.
    fn join_parameters(&mut self, edges: &[Edge]) -> Result<bool, Failure> {
        let mut has_changed = false;
        let bindings = edges
            .iter()
            .flat_map(|&edge| self.task.program.bindings(edge));
        for (param, arg) in bindings.filter(|&(param, _)| self.liveness.is_ever_live(param)) {
            match (self.home[param], self.home[arg]) {
                (a, b) if a == b => {}
                (Some(_), Some(_)) if self.reach == Reach::Classical => return Err(CROSSING),
                (Some(_), Some(_)) => {}
                (a, b) => {
                    (self.home[param], self.home[arg], has_changed) = (a.or(b), a.or(b), true)
                }
            }
        }
        Ok(has_changed)
    }

    /// Takes the form that is cheapest together with the moves between files that it needs.
    fn select(&mut self, inst: Inst) -> Result<(), Failure> {
        let (mut best, mut first_failure) = (None::<(u64, LoweredInst)>, None);
        for (form, recipe) in self.task.forms(inst).sorted_by_key(|own| own.1.cost) {
            if best.as_ref().is_some_and(|best| best.0 <= recipe.cost) {
                break;
            }
            match self.operands(inst, recipe) {
                Ok((price, operands)) if best.as_ref().is_none_or(|best| price < best.0) => {
                    let lowered = LoweredInst {
                        form,
                        recipe,
                        operands,
                    };
                    best = Some((price, lowered));
                }
                Ok(_) => {}
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        let (_, best) = best.ok_or(first_failure.unwrap_or(NO_REGISTER))?;
        for operand in &best.operands {
            if let Some(value) = operand.value
                && (operand.role != OperandRole::Use || self.home[value].is_none())
            {
                self.home[value] = Some(operand.bank);
            }
        }
        self.insts[inst] = Some(best);
        Ok(())
    }

    fn operands(&self, inst: Inst, recipe: &'a Recipe) -> Result<(u64, Vec<Operand>), Failure> {
        let (mut price, mut operands) = (recipe.cost, Vec::new());
        for position in 0..recipe.operands.len() {
            let (crossing, operand) = self.operand(inst, recipe, position)?;
            price = price.saturating_add(crossing);
            operands.push(operand);
        }
        relations::relate(self.task, recipe, &mut operands, self.reach)?;
        let fixed = operands.iter().enumerate().filter_map(|(position, own)| {
            Some((position, own, located(own.bank, own.allowed.single()?)))
        });
        for [(first, a, here), (second, b, there)] in
            fixed.collect_vec().into_iter().array_combinations()
        {
            checkpoint(1);
            let is_late_def = a.role == OperandRole::Def;
            let may_share = match (a.role, b.role) {
                (OperandRole::Use, OperandRole::Use) => {
                    let is_same = a.value.is_some() && (a.value, here) == (b.value, there);
                    is_same && !recipe.is_related(first) && !recipe.is_related(second)
                }
                (_, OperandRole::Use) => a.tie == Some(second) || is_late_def,
                _ => false,
            };
            if !may_share && here.overlaps(there) {
                return Err(COMPETING_OPERANDS);
            }
        }
        let banks = operands
            .iter()
            .filter_map(|own| Some((own.value?, own.bank)));
        if self.reach == Reach::Classical && !banks.unique().map(|own| own.0).all_unique() {
            return Err(CROSSING);
        }
        Ok((price, operands))
    }

    /// In its value's home if it can be, and else in the bank that is nearest to it, with the cost
    /// of the way.
    fn operand(
        &self,
        inst: Inst,
        recipe: &'a Recipe,
        position: usize,
    ) -> Result<(u64, Operand), Failure> {
        let (task, place) = (self.task, recipe.place(position));
        let value = task.program.insts[inst].operand_value(position);
        let ty = value.and_then(|value| task.ty(value));
        let role = match position {
            _ if recipe.defs().contains(&position) => OperandRole::Def,
            _ if recipe.uses().contains(&position) => OperandRole::Use,
            _ => OperandRole::EarlyDef,
        };
        let mut options = Vec::new();
        for bank in place.banks() {
            let allowed = self.mask(place, bank) & &self.of_type(ty, bank);
            if !allowed.is_empty() {
                options.push(Operand {
                    role,
                    value,
                    bank,
                    allowed,
                    tie: None,
                    run: None,
                });
            }
        }
        if options.is_empty() {
            let place = task.target.narrow(place, ty);
            return Err(match place.banks().find(|&own| !task.is_slot(own)) {
                Some(_) => Unsupported("a value wider than one register"),
                None if place.is_empty() => NO_REGISTER,
                None => Unsupported("an operand that must be in an unlimited file"),
            });
        }
        let Some((value, home)) = value.and_then(|own| Some((own, self.home[own]?))) else {
            return Ok((0, options.swap_remove(0)));
        };
        if let Some(at_home) = options.iter().position(|own| own.bank == home) {
            return Ok((0, options.swap_remove(at_home)));
        } else if self.reach == Reach::Classical {
            return Err(CROSSING);
        }
        let priced = options.into_iter().filter_map(|own| {
            let here = self.zone(home, &self.allowed(value, home))?;
            let there = self.zone(own.bank, &own.allowed)?;
            let route = match role {
                OperandRole::Use => self.routes.moving(value, here, there),
                _ => self.routes.moving(value, there, here),
            };
            Some((route?.cost, own))
        });
        priced.min_by_key(|own| own.0).ok_or(NO_ROUTE)
    }

    fn mask(&self, place: &'a Place, bank: Location) -> RegisterMask {
        self.masks.get(&(place, bank)).cloned().unwrap_or_default()
    }

    fn of_type(&self, ty: Option<TypeId>, bank: Location) -> RegisterMask {
        match ty {
            Some(ty) => self.mask(&self.task.target.types[ty].place, bank),
            None => self.usable(bank),
        }
    }

    pub fn usable(&self, bank: Location) -> RegisterMask {
        self.usable.get(&bank).cloned().unwrap_or_default()
    }

    /// The registers of a file that anything can be in.
    pub fn usable_registers(&self, file: FileId) -> RegisterMask {
        let banks = self.usable.iter().filter(|(bank, _)| bank.file == file);
        banks.fold(RegisterMask::default(), |all, (bank, own)| {
            all | &own.widened(bank.width as usize)
        })
    }

    /// The locations of a bank that a value's type lets it stay in.
    pub fn allowed(&self, value: Value, bank: Location) -> RegisterMask {
        self.of_type(self.task.ty(value), bank)
    }

    /// That of the first of some locations.
    pub fn zone(&self, bank: Location, among: &RegisterMask) -> Option<Zone> {
        among
            .iter()
            .find_map(|own| self.task.zones.of(located(bank, own)))
    }
}
