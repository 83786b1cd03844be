//! The machine of bank selection: no register numbers, and nothing is ever destroyed.

use std::collections::BTreeSet;

use itertools::Itertools;
use oa_core::allocation::{Action, Step};
use oa_core::program::Value;
use oa_core::target::{Form, Location, Move, Rule, Target};

use super::replay::{Context, MachineState};
use super::{Fault, FaultKind};

#[derive(Clone, Default)]
pub struct BankState(BTreeSet<(Value, Location)>);

impl MachineState for BankState {
    const HAS_REGISTERS: bool = false;

    fn enter(&mut self, context: Context, bank: Location, value: Value) -> Result<(), Fault> {
        let data = &context.program.values[value];
        if let Some(ty) = data.ty.map(|ty| &context.target.types[ty])
            && !ty.place.touches(bank)
        {
            let message = format!(
                "`{}` of type `{}` cannot be in {}",
                data.name,
                ty.name,
                context.target.bank_name(bank)
            );
            return Err(Fault::new(FaultKind::Type, message));
        }
        self.0.insert((value, bank));
        Ok(())
    }

    fn expect(&self, context: Context, bank: Location, value: Value) -> Result<(), Fault> {
        if self.0.contains(&(value, bank)) {
            return Ok(());
        }
        let banks = self
            .0
            .iter()
            .filter(|held| held.0 == value)
            .map(|held| context.target.bank_name(held.1))
            .join(", ");
        let whereabouts = if banks.is_empty() {
            "nowhere".into()
        } else {
            format!("in {banks}")
        };
        let (name, bank) = (
            &context.program.values[value].name,
            context.target.bank_name(bank),
        );
        Err(Fault::new(
            FaultKind::MissingValue,
            format!("`{name}` is missing from {bank}; it is {whereabouts}"),
        ))
    }

    fn step(&mut self, context: Context, step: &Step) -> Result<Vec<Location>, Fault> {
        let (form, at) = (
            step.action.form(context.target, context.program),
            &step.operands,
        );
        if let Some((operand, &bank)) = form
            .operands
            .iter()
            .zip(at)
            .find(|&(operand, &bank)| !operand.place.touches(bank))
        {
            let message = format!(
                "operand `{}` in {} is outside its place",
                operand.name,
                context.target.bank_name(bank)
            );
            return Err(Fault::new(FaultKind::Place, message));
        }
        check_quotas(context.target, form, at)?;
        let (reads, writes) = match step.action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => {
                let data = &context.program.insts[inst];
                let reads = at[form.uses()].iter().copied().zip(data.uses.clone());
                let writes = data.defs.iter().copied().map(Some);
                (reads.collect_vec(), writes.collect())
            }
            Action::Move { id, .. } if context.target.moves[id].is_group() => {
                let message = "bank selection takes no move with `lanes`";
                return Err(Fault::new(FaultKind::Insertion, message));
            }
            Action::Move { id, value } => {
                if let Some(value) = value {
                    context.check_carries(id, value)?;
                }
                (vec![(at[Move::SRC], value)], vec![value])
            }
            Action::Swap { .. } if at[0].width != at[1].width => {
                return Err(Fault::new(
                    FaultKind::Place,
                    "a swap needs two banks of equal width",
                ));
            }
            Action::Swap { arriving, .. } => (
                vec![(at[1], arriving[0]), (at[0], arriving[1])],
                arriving.to_vec(),
            ),
        };
        for (bank, value) in reads {
            if let Some(value) = value {
                self.expect(context, bank, value)?;
            }
        }
        for (&bank, value) in at.iter().zip(writes) {
            if let Some(value) = value {
                self.enter(context, bank, value)?;
            }
        }
        Ok(Vec::new())
    }
}

/// An operand counts if its bank leaves it no location outside the quota's place.
fn check_quotas(target: &Target, form: &Form, banks: &[Location]) -> Result<(), Fault> {
    for relation in &form.relations {
        let Rule::AtMost(quota) = &relation.rule else {
            continue;
        };
        let counts = |&&operand: &&usize| {
            banks.get(operand).is_some_and(|&bank| {
                !target
                    .outside(form.place(operand), &quota.place)
                    .touches(bank)
            })
        };
        if quota.operands.iter().filter(counts).count() > quota.most {
            return Err(Fault::new(
                FaultKind::Relation,
                format!("`{}` is false with these banks", relation.text),
            ));
        }
    }
    Ok(())
}
