//! The machine of allocation: which value each location holds. The locations never overlap.

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_core::allocation::{Action, Step};
use oa_core::budget::checkpoint;
use oa_core::program::Value;
use oa_core::target::{FileId, Location, Move, MoveId};

use super::replay::{Context, MachineState};
use super::{Fault, FaultKind, operands};

#[derive(Clone, Default)]
pub struct RegisterState {
    by_first_register: BTreeMap<(FileId, u32), (Location, Value)>,
}

impl MachineState for RegisterState {
    const HAS_REGISTERS: bool = true;

    fn enter(&mut self, context: Context, location: Location, value: Value) -> Result<(), Fault> {
        if let Some((other, _)) = self.overlapping(location) {
            let [a, b] = [other, location].map(|location| context.target.location_name(location));
            return Err(Fault::new(
                FaultKind::Overlap,
                format!("{a} and {b} overlap"),
            ));
        }
        check_type(context, value, location)?;
        self.write(location, Some(value));
        Ok(())
    }

    fn expect(
        &self,
        Context { target, program }: Context,
        location: Location,
        value: Value,
    ) -> Result<(), Fault> {
        if self.read(location) == Some(value) {
            return Ok(());
        }
        let name = |value: Value| &program.values[value].name;
        let instead = match self.overlapping(location) {
            Some((held, other)) if held == location => format!("holds `{}`", name(other)),
            Some((held, other)) => format!(
                "overlaps `{}` in {}",
                name(other),
                target.location_name(held)
            ),
            None => "holds nothing".into(),
        };
        let copies = self
            .by_first_register
            .values()
            .filter(|held| held.1 == value)
            .map(|held| target.location_name(held.0))
            .join(", ");
        let whereabouts = if copies.is_empty() {
            "nowhere".into()
        } else {
            format!("in {copies}")
        };
        let (value, location) = (name(value), target.location_name(location));
        let message = format!(
            "`{value}` is missing from {location}, which {instead}; `{value}` is {whereabouts}"
        );
        Err(Fault::new(FaultKind::MissingValue, message))
    }

    fn step(&mut self, context: Context, step: &Step) -> Result<Vec<Location>, Fault> {
        let (form, at) = (
            step.action.form(context.target, context.program),
            &step.operands,
        );
        operands::check(context.target, form, at)?;
        let results: Vec<Option<Value>> = match step.action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => {
                let data = &context.program.insts[inst];
                for (&location, used) in at[form.uses()].iter().zip(&data.uses) {
                    if let Some(value) = *used {
                        self.expect(context, location, value)?;
                    }
                }
                data.defs.iter().copied().map(Some).collect()
            }
            Action::Move { id, .. } if context.target.moves[id].is_group() => {
                self.group(context, id, at)?
            }
            Action::Move { id, value } if !context.target.moves[id].is_swap => {
                let value = self.source(context, at[Move::SRC], value)?;
                context.check_carries(id, value)?;
                vec![Some(value)]
            }
            Action::Move { .. } | Action::Swap { .. } => self.swap(context, at[0], at[1])?,
        };

        // All is read by now. What the step destroys goes first, so that a def may take its place.
        let mut written = [&at[form.temps()], form.clobbers.runs()].concat();
        if form.clobbers_source {
            written.push(at[Move::SRC]);
        }
        for &location in &written {
            self.write(location, None);
        }
        for (&location, result) in at[form.defs()].iter().zip(results) {
            if let Some(value) = result {
                check_type(context, value, location)?;
            }
            self.write(location, result);
            written.push(location);
        }
        Ok(written)
    }
}

impl RegisterState {
    /// The value in exactly this location.
    fn read(&self, location: Location) -> Option<Value> {
        let &(held, value) = self
            .by_first_register
            .get(&(location.file, location.start))?;
        if held == location { Some(value) } else { None }
    }

    /// One of the held locations that share a register with this one.
    fn overlapping(&self, location: Location) -> Option<(Location, Value)> {
        checkpoint(4);
        let last_to_start_before_its_end = self
            .by_first_register
            .range(..(location.file, location.end()))
            .next_back();
        last_to_start_before_its_end
            .map(|(_, &held)| held)
            .filter(|(held, _)| held.overlaps(location))
    }

    /// Destroys whatever overlaps the location, then puts `value` there.
    fn write(&mut self, location: Location, value: Option<Value>) {
        while let Some((held, _)) = self.overlapping(location) {
            self.by_first_register.remove(&(held.file, held.start));
        }
        if let Some(value) = value {
            self.by_first_register
                .insert((location.file, location.start), (location, value));
        }
    }

    /// The value that a move carries.
    fn source(
        &self,
        context: Context,
        source: Location,
        stated: Option<Value>,
    ) -> Result<Value, Fault> {
        if let Some(stated) = stated {
            self.expect(context, source, stated)?;
        }
        let empty = || {
            format!(
                "{} holds no value to move",
                context.target.location_name(source)
            )
        };
        self.read(source)
            .ok_or_else(|| Fault::new(FaultKind::MissingValue, empty()))
    }

    /// What arrives in each lane. A value is lost on the way unless the move carries it, and its type
    /// allows it there.
    fn group(
        &self,
        context: Context,
        id: MoveId,
        at: &[Location],
    ) -> Result<Vec<Option<Value>>, Fault> {
        let mv = &context.target.moves[id];
        for run in &mv.slot_runs {
            let slots = &at[run.operands.clone()];
            let is_a_run = slots.windows(2).all(|pair| pair[0].end() == pair[1].start);
            if !is_a_run || !slots[0].start.is_multiple_of(run.align) {
                let names = slots.iter().map(|&own| context.target.location_name(own));
                let message = format!("{} are not a run of their place", names.format(", "));
                return Err(Fault::new(FaultKind::Place, message));
            }
        }
        let arriving = |(&to, &from): (&Location, &Location)| {
            let value = self.read(from)?;
            context.check_carries(id, value).ok()?;
            check_type(context, value, to).ok()?;
            Some(value)
        };
        let lanes = at[mv.form.defs()].iter().zip(&at[mv.form.uses()]);
        Ok(lanes.map(arriving).collect())
    }

    /// What arrives in each location. A value whose type does not allow it there is lost.
    fn swap(
        &self,
        context: Context,
        a: Location,
        b: Location,
    ) -> Result<Vec<Option<Value>>, Fault> {
        if a.width != b.width {
            return Err(Fault::new(
                FaultKind::Place,
                "a swap needs two locations of equal width",
            ));
        }
        let arriving = |from, to| {
            self.read(from)
                .filter(|&value| check_type(context, value, to).is_ok())
        };
        Ok(vec![arriving(b, a), arriving(a, b)])
    }
}

fn check_type(
    Context { target, program }: Context,
    value: Value,
    location: Location,
) -> Result<(), Fault> {
    let data = &program.values[value];
    match data.ty.map(|ty| &target.types[ty]) {
        Some(ty) if !ty.place.contains(location) => {
            let (name, location) = (&data.name, target.location_name(location));
            let message = match ty.is_restriction {
                true => format!(
                    "`{name}` is pinned or may not be spilled, so it cannot be in {location}"
                ),
                false => format!("`{name}` of type `{}` cannot be in {location}", ty.name),
            };
            Err(Fault::new(FaultKind::Type, message))
        }
        _ => Ok(()),
    }
}
