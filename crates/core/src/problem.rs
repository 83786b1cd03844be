//! The question that a solution answers, beyond the instance itself, and the instance as that
//! question sees it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntityRef;
use itertools::Itertools;

use crate::format::{Diagnostic, read_register_list};
use crate::instance::Instance;
use crate::program::{Inst, Program, Value};
use crate::target::{FileId, Location, Place, RegisterSet, Target, Type, TypeId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problem {
    pub kind: Kind,
    /// Registers taken away, besides those that the target reserves.
    pub reserved: RegisterSet,
    /// For these instructions and their rematerialisations, the banks that each def and use must
    /// be in.
    pub banks: BTreeMap<Inst, Vec<Vec<Location>>>,
    /// Like `unspilled`, a pin also holds for the values that parameters join its own to.
    pub pins: Vec<Pin>,
    /// These are never in memory.
    pub unspilled: BTreeSet<Value>,
    /// As few registers of this file as can be come first, and its values are never in memory.
    pub minimised: Option<FileId>,
    /// Each block's instructions may run in any order that keeps their dependences.
    pub reorder: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    #[default]
    Allocation,
    Banks,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Allocation, Self::Banks];

    pub fn name(self) -> &'static str {
        match self {
            Self::Allocation => "allocation",
            Self::Banks => "banks",
        }
    }

    pub fn location_name(self, target: &Target, location: Location) -> String {
        match self {
            Self::Allocation => target.location_name(location),
            Self::Banks => target.bank_name(location),
        }
    }
}

/// The value is never outside the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    pub value: Value,
    pub place: Place,
    /// The place, as it was written.
    pub text: String,
}

impl Problem {
    /// Allocation, without the registers in a user's list.
    pub fn reserving(instance: &Instance, list: Option<&str>) -> Result<Self, Diagnostic> {
        let reserved = list
            .map(|list| read_register_list(instance, list, "--reserve"))
            .transpose()?;
        Ok(Self {
            reserved: reserved.unwrap_or_default(),
            ..Self::default()
        })
    }

    /// The same, with these runs reserved too.
    pub fn without(&self, runs: impl IntoIterator<Item = Location>) -> Self {
        Self {
            reserved: self.reserved.runs().iter().copied().chain(runs).collect(),
            ..self.clone()
        }
    }
}

impl Instance {
    /// The target and the program under a problem's restrictions. Instructions and forms keep their
    /// numbers.
    #[doc(hidden)]
    pub fn under(&self, problem: &Problem) -> (Cow<'_, Target>, Cow<'_, Program>) {
        let (mut target, mut program) = (Cow::Borrowed(&self.target), Cow::Borrowed(&self.program));
        let mut narrowed_ops = BTreeMap::new();
        for (&inst, banks) in &problem.banks {
            let op = self.program.insts[inst].op;
            program.to_mut().insts[inst].op =
                *narrowed_ops.entry((op, banks)).or_insert_with(|| {
                    let mut narrowed = self.target.ops[op].clone();
                    for (operand, banks) in narrowed
                        .forms
                        .iter_mut()
                        .flat_map(|form| form.operands.iter_mut().zip(banks))
                    {
                        operand.place = operand.place.within_banks(banks);
                    }
                    target.to_mut().ops.push(narrowed)
                });
        }
        for pin in &problem.pins {
            let values = self.joined_to([pin.value]);
            retype(target.to_mut(), program.to_mut(), &values, |_, place| {
                place.intersection(&pin.place)
            });
        }
        let of_file = problem
            .minimised
            .into_iter()
            .flat_map(|file| self.values_of(file).0);
        let unspilled = problem
            .unspilled
            .iter()
            .copied()
            .chain(of_file)
            .collect_vec();
        if !unspilled.is_empty() {
            retype(
                target.to_mut(),
                program.to_mut(),
                &self.joined_to(unspilled),
                |target, place| target.part(place, false),
            );
        }
        if !problem.reserved.is_empty() {
            target.to_mut().reserve(&problem.reserved);
        }
        (target, program)
    }

    /// The values, and all that parameters join them to.
    fn joined_to(&self, values: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let webs = self.program.parameter_webs().into_labeling();
        let chosen: BTreeSet<_> = values
            .into_iter()
            .map(|value| webs[value.index()])
            .collect();
        self.program
            .values
            .keys()
            .filter(|value| chosen.contains(&webs[value.index()]))
            .collect()
    }

    /// The values that some form accepts in the file, and apart from them those that are joined to
    /// one which an instruction needs in memory.
    #[doc(hidden)]
    pub fn values_of(&self, file: FileId) -> (Vec<Value>, Vec<Value>) {
        let (mut accepted, mut in_memory) = (BTreeSet::new(), Vec::new());
        for data in self.program.insts.values() {
            for operand in 0..data.defs.len() + data.uses.len() {
                let Some(value) = data.operand_value(operand) else {
                    continue;
                };
                let mut banks = self.target.ops[data.op]
                    .forms
                    .iter()
                    .flat_map(|form| form.place(operand).banks());
                if banks.clone().any(|bank| bank.file == file) {
                    accepted.insert(value);
                }
                if banks.all(|bank| self.target.files[bank.file].memory) {
                    in_memory.push(value);
                }
            }
        }
        let exempt = self
            .joined_to(in_memory)
            .into_iter()
            .filter(|value| accepted.remove(value))
            .collect();
        (accepted.into_iter().collect(), exempt)
    }
}

/// Gives the values types of their own, which the same moves carry as the old ones. Returns those
/// types.
pub fn retype(
    target: &mut Target,
    program: &mut Program,
    values: &[Value],
    change: impl Fn(&Target, &Place) -> Place,
) -> Vec<TypeId> {
    let mut types = BTreeMap::new();
    for &value in values {
        let old = program.values[value].ty;
        program.values[value].ty = Some(*types.entry(old).or_insert_with(|| {
            let (name, place) = old.map(|ty| target.types[ty].clone()).map_or_else(
                || ("any".into(), target.everywhere()),
                |Type { name, place, .. }| (name, place),
            );
            let (name, place) = (format!("{name}, restricted"), change(target, &place));
            let new = target.types.push(Type {
                name,
                is_restriction: true,
                place,
            });
            for mv in target.moves.values_mut().filter(|mv| mv.carries(old)) {
                for carried in mv.types.iter_mut() {
                    carried.push(new);
                }
            }
            new
        }));
    }
    types.into_values().collect()
}
