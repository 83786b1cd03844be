//! One problem, prepared for the engines.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use itertools::Itertools;
use oa_core::allocation::{Action, Allocation};
use oa_core::budget::checkpoint;
use oa_core::cost::{Cost, Frequency};
use oa_core::program::{Inst, Origin, Program, Value};
use oa_core::target::{Location, Move, MoveId, OpId, Target, TypeId};

use super::Recipe;
use super::zones::{Way, Zone, Zones};

pub struct Task<'a> {
    pub target: &'a Target,
    pub program: &'a Program,
    pub moves: PrimaryMap<MoveId, Recipe>,
    pub zones: Zones,
    /// No allocation pays its saves less often.
    pub save_freq: Frequency,
    /// Empty for an op that the program does not use.
    forms: SecondaryMap<OpId, Vec<Recipe>>,
    /// The positions that [`Self::forms`] gives.
    usable: SecondaryMap<OpId, Vec<usize>>,
    /// For each form and operand of those, the zones that its place touches.
    operand_zones: SecondaryMap<OpId, Vec<Vec<Vec<Zone>>>>,
    is_recomputed: SecondaryMap<Value, bool>,
}

impl<'a> Task<'a> {
    pub fn new(target: &'a Target, program: &'a Program) -> Self {
        let mut forms = SecondaryMap::<OpId, Vec<Recipe>>::new();
        for inst in program.insts.values() {
            if forms[inst.op].is_empty() {
                forms[inst.op] = Recipe::of_op(target, &target.ops[inst.op]);
            }
        }
        let moves: PrimaryMap<_, _> = target
            .moves
            .values()
            .map(|mv| Recipe::new(target, &mv.form))
            .collect();
        let operands = forms
            .values()
            .flatten()
            .chain(moves.values())
            .flat_map(|recipe| &recipe.operands);
        let pure = forms
            .iter()
            .filter(|&(op, _)| target.ops[op].pure)
            .flat_map(|(_, recipes)| recipes);
        let pure = pure
            .flat_map(|recipe| &recipe.operands[..recipe.uses().end])
            .map(|operand| &operand.place);
        let places = operands.map(|operand| &operand.place);
        let zones = Zones::new(target, &moves, pure, places, &program.unframed);
        let (mut operand_zones, mut usable) = (SecondaryMap::new(), SecondaryMap::new());
        for (op, recipes) in forms.iter() {
            let of_form = |recipe: &Recipe| {
                recipe
                    .operands
                    .iter()
                    .map(|o| zones.touching(&o.place))
                    .collect()
            };
            operand_zones[op] = recipes.iter().map(of_form).collect();
            usable[op] = recipes
                .iter()
                .positions(|recipe| !recipe.has_empty_place() && recipe.quotas().next().is_none())
                .collect();
        }
        let mut is_recomputed = SecondaryMap::new();
        for inst in program.insts.values() {
            if target.ops[inst.op].pure {
                for used in inst.used_values() {
                    is_recomputed[used] = true;
                    is_recomputed[inst.defs[0]] = true;
                }
            }
        }
        Self {
            target,
            program,
            moves,
            zones,
            save_freq: program.least_frame_freq(),
            forms,
            usable,
            operand_zones,
            is_recomputed,
        }
    }

    /// The forms of an instruction that have no empty place, with their positions. Its cases stand
    /// for a form with quotas.
    pub fn forms(&self, inst: Inst) -> impl Iterator<Item = (usize, &Recipe)> + Clone {
        let op = self.program.insts[inst].op;
        let (recipes, usable) = (&self.forms[op], &self.usable[op]);
        checkpoint(usable.len());
        usable.iter().map(|&form| (form, &recipes[form]))
    }

    /// Replaces cases by their forms, which are all that the target knows.
    pub fn restore_forms(&self, allocation: &mut Allocation) {
        for step in allocation.steps_mut() {
            if let Action::Run { inst, form } | Action::Remat { inst, form } = &mut step.action {
                let recipe = &self.forms[self.program.insts[*inst].op][*form];
                *form = recipe.case_of.unwrap_or(*form);
            }
        }
    }

    /// Every form of every op that the program uses.
    pub fn used_forms(&self) -> impl Iterator<Item = &Recipe> {
        self.forms.values().flatten()
    }

    pub fn recipe(&self, action: Action) -> &Recipe {
        checkpoint(1);
        match action {
            Action::Run { inst, form } | Action::Remat { inst, form } => {
                &self.forms[self.program.insts[inst].op][form]
            }
            Action::Move { id, .. } | Action::Swap { id, .. } => &self.moves[id],
        }
    }

    /// The value that an operand reads or writes, where the action tells.
    pub fn operand_value(&self, action: Action, operand: usize) -> Option<Value> {
        match action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => {
                self.program.insts[inst].operand_value(operand)
            }
            Action::Move { value, .. } if matches!(operand, Move::SRC | Move::DST) => value,
            Action::Move { .. } | Action::Swap { .. } => None,
        }
    }

    /// The zones in which an operand of a form can be, given its value's type.
    pub fn operand_zones(
        &self,
        inst: Inst,
        form: usize,
        operand: usize,
    ) -> impl Iterator<Item = Zone> + Clone {
        checkpoint(1);
        let data = &self.program.insts[inst];
        let ty = data.operand_value(operand).and_then(|value| self.ty(value));
        self.operand_zones[data.op][form][operand]
            .iter()
            .copied()
            .filter(move |&zone| self.zone_admits(ty, zone))
    }

    pub fn ty(&self, value: Value) -> Option<TypeId> {
        checkpoint(1);
        self.program.values[value].ty
    }

    pub fn admits(&self, value: Option<Value>, location: Location) -> bool {
        self.target
            .admits(value.and_then(|value| self.ty(value)), location)
    }

    /// No type tells the locations of a zone apart, so the first speaks for all.
    pub fn zone_admits(&self, ty: Option<TypeId>, zone: Zone) -> bool {
        checkpoint(1);
        self.target.admits(ty, self.zones.all[zone].locations[0])
    }

    pub fn carries(&self, way: &Way, ty: Option<TypeId>) -> bool {
        self.target.moves[way.mv].carries(ty)
            && self.zone_admits(ty, way.from)
            && self.zone_admits(ty, way.to)
    }

    pub fn is_in_group(&self, way: &Way) -> bool {
        self.target.moves[way.mv].is_group()
    }

    pub fn has_group_moves(&self) -> bool {
        self.target.moves.values().any(Move::is_group)
    }

    /// Whether it matters which slots are neighbours.
    pub fn has_slot_runs(&self) -> bool {
        self.target
            .moves
            .values()
            .any(|mv| !mv.slot_runs.is_empty())
    }

    pub fn is_in_slot_run(&self, action: Action, operand: usize) -> bool {
        let Action::Move { id, .. } = action else {
            return false;
        };
        let mut runs = self.target.moves[id].slot_runs.iter();
        runs.any(|run| run.operands.contains(&operand))
    }

    pub fn destroys_source(&self, way: &Way) -> bool {
        self.moves[way.mv].clobbers_source
    }

    /// Whether it matters which location an operand has, and not only which zone.
    pub fn needs_exact_location(&self, action: Action, operand: usize) -> bool {
        let recipe = self.recipe(action);
        let is_destroyed_source = recipe.clobbers_source && operand == Move::SRC;
        let is_carrier =
            matches!(action, Action::Move { id, .. } if !self.target.moves[id].is_copy());
        recipe.is_related(operand) || is_destroyed_source || is_carrier
    }

    /// Every swap and group move, and every copy and rematerialisation of these values.
    pub fn insertions(&self, values: &[Value]) -> Vec<Action> {
        let mut actions = Vec::new();
        for (id, mv) in &self.target.moves {
            if !mv.is_copy() {
                actions.push(Action::Move { id, value: None });
                continue;
            }
            for &value in values {
                if mv.carries(self.ty(value)) {
                    actions.push(Action::Move {
                        id,
                        value: Some(value),
                    });
                }
            }
        }
        for inst in values.iter().filter_map(|&value| self.pure_origin(value)) {
            actions.extend(
                self.forms(inst)
                    .map(|(form, _)| Action::Remat { inst, form }),
            );
        }
        actions
    }

    pub fn is_pure(&self, inst: Inst) -> bool {
        self.target.ops[self.program.insts[inst].op].pure
    }

    pub fn is_terminator(&self, inst: Inst) -> bool {
        self.target.ops[self.program.insts[inst].op].terminator
    }

    pub fn is_slot(&self, location: Location) -> bool {
        self.target.is_unlimited(location.file)
    }

    /// The instruction that can rematerialise a value.
    pub fn pure_origin(&self, value: Value) -> Option<Inst> {
        match self.program.values[value].origin {
            Origin::Def(inst) if self.is_pure(inst) => Some(inst),
            _ => None,
        }
    }

    /// The values that rematerialising this one reads.
    pub fn ingredients(&self, value: Value) -> impl Iterator<Item = Value> {
        self.pure_origin(value)
            .into_iter()
            .flat_map(|inst| self.program.insts[inst].used_values())
    }

    /// Whether the value is an ingredient, or has one.
    pub fn is_recomputed(&self, value: Value) -> bool {
        self.is_recomputed[value]
    }

    /// The instruction that can rematerialise a value from nothing.
    pub fn constant_origin(&self, value: Value) -> Option<Inst> {
        let reads_nothing = |&inst: &Inst| self.program.insts[inst].used_values().next().is_none();
        self.pure_origin(value).filter(reads_nothing)
    }

    /// Whether the value can be rematerialised from nothing.
    pub fn is_constant(&self, value: Value) -> bool {
        self.constant_origin(value).is_some()
    }

    /// The least that it costs that a register is ever written, besides what its groups cost.
    pub fn save_price(&self, register: Location) -> Cost {
        self.save_freq.times(self.target.save_cost(register))
    }

    /// Whether writing the register can cost anything, by itself or in a group.
    pub fn has_save(&self, register: Location) -> bool {
        let mut groups = self.target.counted_saves();
        self.save_freq.0 > 0
            && (self.target.save_cost(register) > 0
                || groups.any(|group| group.registers.overlaps(register)))
    }

    /// How often a heuristic had best expect to pay saves.
    pub fn usual_save_freq(&self) -> f64 {
        if self.program.unframed.is_empty() {
            self.program.blocks[self.program.entry()].freq.as_f64()
        } else {
            self.save_freq.as_f64()
        }
    }

    /// For heuristics: a register's own price, and its share of its groups'.
    pub fn save_estimate(&self, register: Location) -> f64 {
        let mut cost = self.target.save_cost(register) as f64;
        for group in self.target.counted_saves() {
            if group.registers.overlaps(register) {
                cost += group.cost as f64 / f64::from(group.batch().min(group.registers.len()));
            }
        }
        cost * self.usual_save_freq()
    }

    /// Which slot of an unlimited file a location is in.
    pub fn slot_index(&self, location: Location) -> Option<u32> {
        if !self.is_slot(location) {
            return None;
        }
        Some(location.start / self.target.files[location.file].stride())
    }

    /// The location of a width in the `index`th slot of an unlimited file.
    pub fn slot(&self, kind: Location, index: u32) -> Location {
        let start = index.saturating_mul(self.target.files[kind.file].stride());
        Location {
            start: start.min(oa_core::target::SLOT_LIMIT),
            ..kind
        }
    }
}
