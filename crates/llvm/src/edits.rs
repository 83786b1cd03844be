//! Turns an allocation into the edits that the plugin makes.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntityRef;
use itertools::Itertools;
use oa_analysis::{State, Task};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::program::{Block, Inst, Value};
use oa_core::target::Location;
use serde_json::{Value as Json, json};

use super::description::{Fold, RegisterId, Unwinding};
use super::geometry::{Carrier, bank};
use super::translation::{Site, Translation, site};
use super::variables::Tracker;
use super::{Obstacle, gpu, ordering, refuge, slots};

struct Editor<'a> {
    translation: &'a Translation<'a>,
    task: &'a Task<'a>,
    /// Each stack slot's place in the frame. A whole run has that of its first.
    slots: BTreeMap<Location, usize>,
    whole_runs: BTreeSet<&'a [Location]>,
}

impl Translation<'_> {
    /// The checker has the last word on the allocation.
    pub fn edits(&self, allocation: &Allocation) -> Result<Json, Obstacle> {
        self.price(allocation)
            .map_err(|fault| format!("an allocation that the checker rejects: {fault}"))?;
        self.require_lanes_for_scalars(allocation)?;
        write(self, allocation)
    }

    /// After us, LLVM looks for vector registers whose lanes are to be a GPU's scalar slots.
    fn require_lanes_for_scalars(&self, allocation: &Allocation) -> Result<(), Obstacle> {
        let used: BTreeSet<_> = allocation
            .steps()
            .flat_map(|step| step.operands.iter().copied())
            .collect();
        let files = &self.instance.target.files;
        let slots = used
            .iter()
            .filter(|own| files[own.file].memory && files[own.file].name.starts_with(gpu::SCALARS));
        let Some((file, data)) = self
            .geometry
            .files
            .iter()
            .find(|(_, own)| own.name == gpu::VECTORS)
        else {
            return Ok(());
        };
        let end = used
            .iter()
            .filter(|own| files[own.file].name == data.name)
            .map(|own| own.end())
            .max();
        let banks = self.geometry.banks().into_values().flatten();
        let spare = banks.filter(|&own| {
            own.file == file && Some(own.start) >= end && own.width * data.cell_bits == 32
        });
        let has_room = slots.count() <= spare.count() * gpu::THREADS;
        if has_room {
            Ok(())
        } else {
            Err("spilled scalars for which no vector register is left".into())
        }
    }
}

fn write(translation: &Translation, allocation: &Allocation) -> Result<Json, Obstacle> {
    let program = &translation.instance.program;
    let editor = Editor {
        translation,
        task: &Task::new(&translation.instance.target, program),
        slots: slots::share(translation, allocation),
        whole_runs: slots::whole_runs(translation, allocation),
    };
    let steps = allocation.blocks.values().flatten();
    let runs = |step: &Step| {
        let Action::Run { inst, form } = step.action else {
            return None;
        };
        let (operation, variants) = translation.operation(inst);
        (!operation
            .instructions
            .iter()
            .any(|own| variants[form].is_left_to_readers(own)))
        .then_some(inst)
    };
    let run: BTreeSet<_> = steps.filter_map(runs).collect();
    let dropped = program.insts.keys().filter(|inst| !run.contains(inst));
    let dropped = dropped.map(|inst| translation.operation(inst).0.instructions[0].id);
    let removed = dropped
        .chain(translation.code.dissolved.iter().copied())
        .collect_vec();

    let mut tracker = Tracker::new(translation, editor.task, &editor.slots, &removed);
    let (mut blocks, mut edges, mut variables) = (Vec::new(), Vec::new(), Vec::new());
    for (block, data) in &program.blocks {
        let mut state: State = allocation.entries[block].iter().copied().collect();
        let mut steps = allocation.blocks[block].iter().collect_vec();
        let mut edits = editor.steps(&steps, &mut state)?;
        if translation.function.blocks[block.index()].has(Unwinding::Leaves) {
            let call = edits.last_mut().and_then(|own| own.last_mut());
            let call = call.expect("the call ends the block");
            call["also_reads"] = json!(editor.kept_for_pad(allocation, block)?);
        }
        let mut apart = Vec::new();
        for &edge in data
            .outgoing
            .iter()
            .filter(|&&own| !allocation.edges[own].is_empty())
        {
            let (own, to) = (
                allocation.edges[edge].iter().collect_vec(),
                program.edges[edge].to.index(),
            );
            let own_edits = editor.steps(&own, &mut state.clone())?;
            if site(translation.function, block.index(), to) == Site::EndOfSource {
                steps.extend(own);
                edits.extend(own_edits);
            } else {
                apart.push((edge, to, own_edits));
            }
        }
        let counts = |edits: &[Vec<Json>]| edits.iter().map(Vec::len).collect_vec();
        variables.push(tracker.changes(allocation, block, &steps, &counts(&edits)));
        for (edge, to, own) in apart {
            let changes = tracker.changes_on_edge(allocation, edge, &counts(&own));
            edges.push(json!({ "from": block.index(), "to": to, "steps": own.concat(), "variables": changes }));
        }
        blocks.push(edits.concat());
    }
    Ok(json!({
        "removed": removed, "orders": orders(translation, allocation, &removed),
        "places": editor.slots.values().unique().count(),
        "blocks": blocks, "edges": edges, "variables": variables,
    }))
}

/// For each block that is reordered, the instructions that stay.
fn orders(translation: &Translation, allocation: &Allocation, removed: &[u32]) -> Vec<Vec<u32>> {
    let removed: BTreeSet<_> = removed.iter().collect();
    let mut all = Vec::new();
    for (block, insts) in &allocation.orders {
        let code = &translation.function.blocks[block.index()].code;
        let operations = insts.iter().map(|&inst| translation.operation(inst).0);
        let sequence = operations
            .flat_map(|own| &own.instructions)
            .map(|own| own.id);
        let mut order = ordering::instruction_order(code, sequence);
        order.retain(|id| !removed.contains(id));
        if !order.is_sorted() {
            all.push(order);
        }
    }
    all
}

impl Editor<'_> {
    /// The edits of each step.
    fn steps(&self, steps: &[&Step], state: &mut State) -> Result<Vec<Vec<Json>>, Obstacle> {
        let mut edits = Vec::new();
        for &step in steps {
            let at = &step.operands;
            edits.push(match step.action {
                Action::Run { inst, form } => self.instructions("run", inst, form, at)?,
                Action::Remat { inst, form } => self.instructions("remat", inst, form, at)?,
                Action::Move { .. } | Action::Swap { .. } => self.transfers(at, state)?,
            });
            state.apply(self.task, step);
        }
        Ok(edits)
    }

    /// The registers in which a block's call leaves values to its landing pad. LLVM takes a pad to be
    /// entered from the end of the machine block, so unless the call reads them, it might drop their
    /// defs.
    fn kept_for_pad(
        &self,
        allocation: &Allocation,
        block: Block,
    ) -> Result<Vec<RegisterId>, Obstacle> {
        let program = self.task.program;
        let edge = program.blocks[block].outgoing[0];
        let mut registers = Vec::new();
        for &(at, value) in &allocation.entries[program.edges[edge].to] {
            if !self.task.is_slot(at)
                && let Some(value) = program.before_binding(edge, value)
            {
                registers.push(self.carrier(value, at)?.register);
            }
        }
        Ok(registers)
    }

    /// A group move is taken apart if its slots are also used singly.
    fn transfers(&self, operands: &[Location], state: &State) -> Result<Vec<Json>, Obstacle> {
        let (to, from) = operands.split_at(operands.len() / 2);
        let is_whole =
            |run: &[Location]| !self.task.is_slot(run[0]) || self.whole_runs.contains(run);
        if to.len() > 1 && is_whole(to) && is_whole(from) {
            return Ok(vec![self.transfer(to, from, |run| self.tuple(run))?]);
        }
        let mut edits = Vec::new();
        for (&to, &from) in to.iter().zip(from) {
            if let Some(value) = state.value_at(from) {
                edits.push(self.transfer(&[to], &[from], |own| self.carrier(value, own[0]))?);
            }
        }
        Ok(edits)
    }

    fn transfer(
        &self,
        to: &[Location],
        from: &[Location],
        carrier: impl Fn(&[Location]) -> Result<Carrier, Obstacle>,
    ) -> Result<Json, Obstacle> {
        let (verb, slots, registers) = match [to, from].map(|own| self.task.is_slot(own[0])) {
            [true, _] => ("spill", to, from),
            [_, true] => ("reload", from, to),
            _ => {
                let (to, from) = (carrier(to)?, carrier(from)?);
                return Ok(json!({ "verb": "copy", "to": to.register, "from": from.register }));
            }
        };
        let Carrier { register, class } = carrier(registers)?;
        Ok(
            json!({ "verb": verb, "slot": self.slots[&slots[0]], "register": register, "class": class }),
        )
    }

    fn tuple(&self, run: &[Location]) -> Result<Carrier, Obstacle> {
        let Translation {
            function, geometry, ..
        } = self.translation;
        let lanes = Some(
            run.iter()
                .map(|&at| self.translation.in_geometry(at))
                .collect(),
        );
        for &class in &function.groups {
            let mut members = function.classes[&class].members.iter();
            if let Some(&register) = members.find(|&&own| geometry.lanes(class, own) == lanes) {
                return Ok(Carrier { register, class });
            }
        }
        Err("a group of registers that is no tuple".into())
    }

    fn instructions(
        &self,
        verb: &str,
        inst: Inst,
        form: usize,
        at: &[Location],
    ) -> Result<Vec<Json>, Obstacle> {
        let Translation {
            function, instance, ..
        } = self.translation;
        let ((operation, variants), data) = (
            self.translation.operation(inst),
            &instance.program.insts[inst],
        );
        let variant = &variants[form];
        let (
            Fold {
                positions,
                constant,
            },
            mut edits,
        ) = (&variant.fold, Vec::new());
        for instruction in operation
            .instructions
            .iter()
            .filter(|own| !variant.is_left_to_readers(own))
            .filter(|own| own.unwinding != Some(Unwinding::Lands))
        {
            let mut edit = json!({
                "verb": verb, "id": instruction.id, "commute": variant.commuted,
                "clobbers_flags": variant.clobbers_flags,
            });
            let (mut operands, mut reads, mut writes) =
                (Vec::new(), BTreeSet::<RegisterId>::new(), BTreeSet::new());
            for binding in operation
                .bindings
                .iter()
                .filter(|binding| binding.instruction == instruction.id)
            {
                let (first, position) = (binding.slots[0], binding.operand.position);
                if positions.contains(&position) {
                    let slot = self.slots.get(&at[first]);
                    edit["fold"] =
                        json!({ "positions": positions, "constant": constant, "slot": slot });
                    continue;
                }
                let lanes = binding
                    .slots
                    .iter()
                    .map(|&slot| self.translation.in_geometry(at[slot]))
                    .collect_vec();
                let choice = binding.choices.iter().find(|choice| choice.lanes == lanes);
                let register = choice
                    .ok_or("an operand in a location that is no register")?
                    .register;
                let position = match variant.commuted {
                    Some([a, b]) if position == a || position == b => a + b - position,
                    _ => position,
                };
                let is_undef = binding
                    .slots
                    .iter()
                    .all(|&slot| data.operand_value(slot).is_none());
                operands.push(
                    json!({ "position": position, "register": register, "is_undef": is_undef }),
                );

                // Later passes have to know that the def stands for all of its value.
                let (Some(&value), 1) = (data.defs.get(first), lanes.len()) else {
                    continue;
                };
                let whole = self.carrier(value, at[first])?.register;
                if !function.contains(register, whole) {
                    writes.insert(whole);
                    reads.extend(
                        binding
                            .rest
                            .and_then(|rest| data.operand_value(rest))
                            .map(|_| whole),
                    );
                }
            }
            (edit["operands"], edit["also_reads"], edit["also_writes"]) =
                (operands.into(), json!(reads), json!(writes));
            edits.push(edit);
        }
        Ok(edits)
    }

    fn carrier(&self, value: Value, location: Location) -> Result<Carrier, Obstacle> {
        let (name, location) = (
            self.translation.name(value),
            self.translation.in_geometry(location),
        );
        let Translation {
            geometry, refuge, ..
        } = self.translation;
        let is_away =
            refuge.as_ref().is_some_and(|own| own.home == name.bank) && bank(location) != name.bank;
        let bytes = if is_away {
            refuge::bytes_in(geometry, bank(location), name.bytes)
        } else {
            name.bytes
        };
        let carrier = geometry.carrier(location, bytes);
        carrier.ok_or_else(|| "a value in a register that is too small for it".into())
    }
}
