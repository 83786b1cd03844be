//! What a target's ops are good for, as far as their operands tell. Names play no part.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use oa_analysis::Recipe;
use oa_analysis::recipe::Test;
use oa_core::target::{Comparison, Location, Move, Op, Place, RegisterSet, Shape, Target, TypeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternRole {
    /// Defines the function's arguments.
    Entry,
    Body,
    Branch,
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    Call,
    Run,
    Tie,
    BankChoice,
}

/// Where a value is made, and its type. Only values of one kind meet in a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub bank: Location,
    pub ty: Option<TypeId>,
}

/// One form of an op.
#[derive(Debug)]
pub struct Pattern {
    pub op: String,
    pub role: PatternRole,
    pub traits: Vec<Trait>,
    /// Constants and wide ops are rare, and an op is no more common for having many forms.
    pub weight: f64,
    /// For each def, the kinds that it can have.
    pub defs: Vec<Vec<Kind>>,
    /// For each def, whether some form wants it after the one before.
    pub defs_follow: Vec<bool>,
    pub uses: Vec<UsePattern>,
    pub is_pure: bool,
}

#[derive(Debug)]
pub struct UsePattern {
    pub banks: Vec<Location>,
    /// Some form wants it after the use before it.
    pub follows: bool,
}

#[derive(Debug)]
pub struct Palette {
    pub patterns: Vec<Pattern>,
    /// The banks that ops write, the most used first.
    pub banks: Vec<Location>,
    /// Each kind, with the other banks that one move takes it to and back from.
    crossings: BTreeSet<(Kind, Location)>,
    type_names: Vec<String>,
    /// For each bank of a finite file, how many registers its operands can have.
    capacities: BTreeMap<Location, usize>,
}

impl Palette {
    pub fn new(target: &Target) -> Option<Self> {
        let ops = target
            .ops
            .values()
            .filter(|op| !op.is_derived && !has_flags(target, op));
        let patterns = ops.flat_map(|op| patterns(target, op)).collect_vec();
        let kinds = patterns
            .iter()
            .flat_map(|pattern| pattern.defs.iter().flatten())
            .copied()
            .collect_vec();
        let mentions = patterns
            .iter()
            .flat_map(|pattern| pattern.uses.iter().flat_map(|own| &own.banks))
            .counts();
        let banks = kinds.iter().map(|kind| kind.bank).sorted().dedup();
        let banks = banks
            .sorted_by_key(|bank| std::cmp::Reverse(mentions.get(bank)))
            .collect_vec();
        let moves = |kind: Kind, from: Location, to: Location| {
            let touches = |mv: &Move, operand, bank| {
                target.narrow(mv.form.place(operand), kind.ty).touches(bank)
            };
            target.moves.values().any(|mv| {
                !mv.is_group()
                    && mv.carries(kind.ty)
                    && touches(mv, Move::SRC, from)
                    && touches(mv, Move::DST, to)
            })
        };
        let crossings = kinds
            .into_iter()
            .sorted()
            .dedup()
            .cartesian_product(banks.iter().copied());
        let crossings = crossings
            .filter(|&(kind, bank)| moves(kind, kind.bank, bank) && moves(kind, bank, kind.bank))
            .collect();
        let type_names = target.types.values().map(|ty| ty.name.clone()).collect();
        let has_body = patterns
            .iter()
            .any(|pattern| matches!(pattern.role, PatternRole::Body | PatternRole::Entry));
        if !has_body {
            return None;
        }
        Some(Self {
            patterns,
            banks,
            crossings,
            type_names,
            capacities: capacities(target),
        })
    }

    pub fn capacity(&self, bank: Location) -> usize {
        self.capacities.get(&bank).copied().unwrap_or(0)
    }

    pub fn can_cross(&self, kind: Kind, bank: Location) -> bool {
        self.crossings.contains(&(kind, bank))
    }

    /// What follows a def's name.
    pub fn suffix(&self, kind: Kind) -> String {
        kind.ty
            .map(|ty| format!(":{}", self.type_names[ty.as_u32() as usize]))
            .unwrap_or_default()
    }
}

fn capacities(target: &Target) -> BTreeMap<Location, usize> {
    let forms = target.ops.values().flat_map(|op| &op.forms);
    let shapes = forms
        .flat_map(|form| &form.operands)
        .flat_map(|operand| operand.place.shapes())
        .filter(|shape| !target.is_unlimited(shape.file))
        .unique();
    let by_bank = shapes.into_group_map_by(|shape| shape.at(0));
    let capacity = |(bank, shapes): (Location, Vec<&Shape>)| {
        let registers: RegisterSet = shapes.into_iter().flat_map(Shape::locations).collect();
        (bank, registers.len() as usize)
    };
    by_bank.into_iter().map(capacity).collect()
}

/// Whether an operand is in a lone register that no move can empty. Two such values at once would
/// make a program infeasible.
fn has_flags(target: &Target, op: &Op) -> bool {
    let moves = target.moves.values();
    let is_stuck = |bank: Location| {
        let mut sources = moves.clone().map(|mv| mv.form.place(mv.source_of(0)));
        target.files[bank.file].count == Some(1) && !sources.any(|place| place.touches(bank))
    };
    let mut operands = op
        .forms
        .iter()
        .flat_map(|form| &form.operands[..form.uses().end]);
    operands.any(|own| own.place.banks().all(is_stuck))
}

fn patterns(target: &Target, op: &Op) -> Vec<Pattern> {
    let forms = op
        .forms
        .iter()
        .map(|form| Recipe::new(target, form))
        .filter(|form| !form.has_empty_place())
        .collect_vec();
    let Some(first) = forms.first() else {
        return Vec::new();
    };
    let all_banks = |operand: usize| {
        forms
            .iter()
            .flat_map(|form| banks(target, form.place(operand)))
            .unique()
            .collect_vec()
    };
    let pairs = forms.iter().flat_map(|form| &form.pairs);
    let mut in_runs = pairs.clone().filter(|pair| {
        pair.offset != Some(0)
            && !matches!(
                pair.test,
                Test::Disjoint | Test::Compare(_, Comparison::NotEqual, _)
            )
    });
    let followers = in_runs
        .clone()
        .filter(|pair| pair.a.abs_diff(pair.b) == 1)
        .map(|pair| pair.a.max(pair.b))
        .collect_vec();
    let traits = [
        (
            Trait::Call,
            forms.iter().all(|form| form.clobbers.len() > 1),
        ),
        (Trait::Run, in_runs.next().is_some()),
        (Trait::Tie, pairs.clone().any(|pair| pair.offset == Some(0))),
        (
            Trait::BankChoice,
            (0..first.uses().end).any(|operand| all_banks(operand).len() > 1),
        ),
    ];
    let traits = traits
        .into_iter()
        .filter_map(|(own, applies)| applies.then_some(own))
        .collect_vec();
    let are_fixed = |mut operands: std::ops::Range<usize>| {
        operands.all(|operand| first.place(operand).len() == 1)
    };
    let role = match (op.terminator, first.use_count) {
        (true, _) if are_fixed(first.uses()) => PatternRole::Return,
        (true, _) => PatternRole::Branch,
        (false, 0)
            if first.def_count > 0
                && !op.pure
                && first.clobbers.is_empty()
                && are_fixed(first.defs()) =>
        {
            PatternRole::Entry
        }
        _ => PatternRole::Body,
    };
    let pattern = |form: &Recipe| {
        let kinds_in = |def, bank| {
            types(target, &all_banks(def), bank)
                .into_iter()
                .map(move |ty| Kind { bank, ty })
        };
        let kinds = |def| {
            banks(target, form.place(def))
                .into_iter()
                .flat_map(|bank| kinds_in(def, bank))
                .collect()
        };
        let read = |own| UsePattern {
            banks: banks(target, form.place(own)),
            follows: own > form.def_count && followers.contains(&own),
        };
        Pattern {
            op: op.name.clone(),
            role,
            traits: traits.clone(),
            weight: if form.use_count == 0 { 0.5 } else { 1.0 }
                / (forms.len() * form.uses().end.max(3).pow(2)) as f64,
            defs: form.defs().map(kinds).collect(),
            defs_follow: form.defs().map(|def| followers.contains(&def)).collect(),
            uses: form.uses().map(read).collect(),
            is_pure: op.pure,
        }
    };
    forms.iter().map(pattern).collect()
}

/// Without memory, unless there is nothing else.
fn banks(target: &Target, place: &Place) -> Vec<Location> {
    place
        .banks()
        .min_set_by_key(|bank| target.files[bank.file].memory)
}

/// The narrowest types that are at home in one of a def's banks, and that allow as many of those as
/// any does.
fn types(target: &Target, of_def: &[Location], chosen: Location) -> Vec<Option<TypeId>> {
    let fitting = target.types.iter().filter(|(_, ty)| {
        ty.place.touches(chosen)
            && banks(target, &ty.place)
                .first()
                .is_some_and(|home| of_def.contains(home))
    });
    let best = fitting.min_set_by_key(|(_, ty)| {
        (
            of_def
                .iter()
                .filter(|&&bank| !ty.place.touches(bank))
                .count(),
            banks(target, &ty.place).len(),
        )
    });
    if best.is_empty() {
        vec![None]
    } else {
        best.into_iter().map(|(id, _)| Some(id)).collect()
    }
}
