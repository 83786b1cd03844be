//! Turns machine instructions into lines. A copy that can do without an instruction becomes the
//! built-in `copy`, so neither it nor what LLVM's coalescer merged binds the allocation.

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_core::target::Location;

use super::Obstacle;
use super::architecture::Architecture;
use super::description::{Block, Function, Instruction, Kind, Operand, RegisterId};
use super::geometry::{Bank, Geometry, bank};
use super::liveness::read_before_written;
use super::names::{Name, Names};
use super::operation::{Binding, Choice, Line, Operation, Slot};

pub struct Code<'a> {
    pub names: Names,
    pub blocks: Vec<Vec<Line<'a>>>,
    /// The instructions that no line stands for, and that have to go.
    pub dissolved: Vec<u32>,
}

/// A value that was written to physical registers, earlier in the block.
struct Resident {
    name: Name,
    location: Location,
    registers: Vec<RegisterId>,
    is_copy: bool,
}

struct Lowering<'a, 'g> {
    function: &'a Function,
    geometry: &'g Geometry<'a>,
    has_refuge: bool,
    names: Names,
    dissolved: Vec<u32>,
    residents: Vec<Resident>,
    banks: BTreeMap<Bank, Vec<Location>>,
    lines: Vec<Line<'a>>,
    /// The one that is being lowered.
    instruction: Option<u32>,
}

/// What an operand names, and the registers that it may be.
struct Access {
    names: Vec<Option<Name>>,
    choices: Vec<Choice>,
}

pub fn lower<'a>(
    function: &'a Function,
    geometry: &Geometry<'a>,
    has_refuge: bool,
) -> Result<Code<'a>, Obstacle> {
    let (names, dissolved, residents, lines) = Default::default();
    let mut lowering = Lowering {
        function,
        geometry,
        has_refuge,
        names,
        dissolved,
        residents,
        banks: geometry.banks(),
        lines,
        instruction: None,
    };
    let mut blocks: Vec<_> = function
        .blocks
        .iter()
        .enumerate()
        .map(|(index, block)| lowering.block(block, index == 0))
        .try_collect()?;
    let undefined = read_before_written(function, &blocks)
        .into_iter()
        .map(|to| Line::Copy {
            to,
            from: None,
            instruction: None,
        });
    blocks[0].splice(0..0, undefined);
    lowering.names.spread_needs(function.is_big_endian);
    Ok(Code {
        names: lowering.names,
        blocks,
        dissolved: lowering.dissolved,
    })
}

fn defines_flags(instruction: &Instruction) -> bool {
    instruction.flags.writes && instruction.flags.are_live
}

impl<'a> Lowering<'a, '_> {
    fn block(&mut self, block: &'a Block, is_entry: bool) -> Result<Vec<Line<'a>>, Obstacle> {
        if !block.is_rest {
            self.residents.clear();
        }
        if !block.live_ins.is_empty() {
            if !is_entry {
                return Err("a physical register that is live across blocks".into());
            }
            let slots = self.settle(block.live_ins.iter(), false)?;
            self.lines.push(Line::Operation(Operation {
                def_count: slots.len(),
                slots,
                ..Operation::default()
            }));
        }
        let has_flags =
            self.geometry.flags.is_some() || self.function.architecture() == Architecture::Avr;
        let relevant = block.code.iter().filter(|own| {
            !own.operands.is_empty()
                || (own.mask.is_some() && !own.is_terminator)
                || (has_flags && (own.flags.reads || defines_flags(own)))
        });
        let has_final_mask = block
            .code
            .iter()
            .any(|own| own.is_terminator && own.mask.is_some());
        assert!(
            !has_final_mask || block.edges.is_empty(),
            "only a tail call's mask may be dropped"
        );
        let (branches, body): (Vec<_>, Vec<_>) = relevant.partition(|own| own.is_terminator);
        for instruction in body {
            self.instruction = Some(instruction.id);
            if self.dissolve(instruction)? {
                self.dissolved.push(instruction.id);
            } else {
                self.operation(vec![instruction])?;
            }
        }
        if branches
            .iter()
            .rev()
            .skip(1)
            .any(|branch| branch.operands.iter().any(|operand| operand.is_def))
        {
            return Err("a branch that writes a register before another".into());
        } else if !branches.is_empty() {
            self.operation(branches)?;
        }
        Ok(std::mem::take(&mut self.lines))
    }

    /// Returns whether the instruction needs no operation.
    fn dissolve(&mut self, instruction: &'a Instruction) -> Result<bool, Obstacle> {
        let (def, sources) = match (instruction.kind, &instruction.operands[..]) {
            (Kind::Undefined, [def]) if def.part != 0 && self.keeps_rest(def) => return Ok(true),
            (Kind::Undefined, [def]) => (def, None),
            (Kind::Copy, [def, source])
                if def.is_def && !source.is_def && !self.keeps_rest(def) =>
            {
                let (to, from) = (self.choices(def)?, self.read(source)?);
                let banks =
                    |choice: &Choice| choice.lanes.iter().map(|&lane| bank(lane)).collect_vec();
                let are_whole =
                    self.is_whole(def, &to[0]) && self.is_whole(source, &from.choices[0]);
                if !are_whole || banks(&to[0]) != banks(&from.choices[0]) {
                    return Ok(false);
                }
                // No virtual register then says how much of the source matters.
                if def.physical.is_some() && source.physical.is_some() {
                    self.use_of(source)?;
                }
                (def, Some((source, from.names)))
            }
            _ => return Ok(false),
        };
        let (origin, mut sources) = sources.map_or((None, Vec::new()), |(source, names)| {
            (source.r#virtual, names)
        });
        // Lanes of one tuple are copied all at once.
        if sources.len() > 1 && origin == def.r#virtual {
            for from in sources.iter_mut().flatten() {
                let held = self.names.fresh("held", self.names.all[*from].bank);
                self.copy(held, Some(std::mem::replace(from, held)));
            }
        }
        let targets = match def.physical {
            Some(_) => self
                .settle([def].into_iter(), true)?
                .into_iter()
                .map(|slot| slot.name)
                .collect(),
            None => self.access(def)?.names,
        };
        for (lane, to) in targets.into_iter().flatten().enumerate() {
            if instruction.opcode == "SUBREG_TO_REG" {
                self.names.need(to, self.function.classes[&def.class].bytes);
            }
            self.copy(to, sources.get(lane).copied().flatten());
        }
        // Only now, since the source may be one of them.
        self.forget_other_lanes(&[def])?;
        Ok(true)
    }

    fn copy(&mut self, to: Name, from: Option<Name>) {
        if let Some(from) = from {
            self.names.note_copy(to, from);
        }
        self.lines.push(Line::Copy {
            to,
            from,
            instruction: self.instruction,
        });
    }

    fn operation(&mut self, instructions: Vec<&'a Instruction>) -> Result<(), Obstacle> {
        let operands = || {
            instructions
                .iter()
                .flat_map(|own| own.operands.iter().map(|operand| (own.id, operand)))
        };
        let reads = operands().filter(|(_, operand)| {
            !operand.is_def && (!operand.is_undef || operand.physical.is_none())
        });
        let reads: Vec<_> = reads
            .map(|(id, operand)| Ok::<_, Obstacle>((id, operand, self.use_of(operand)?)))
            .try_collect()?;
        let defs = operands()
            .filter(|(_, operand)| operand.is_def)
            .collect_vec();
        let fixed = defs
            .iter()
            .map(|&(_, def)| def)
            .filter(|def| def.physical.is_some());
        let mut operation = Operation {
            slots: self.settle(fixed, false)?,
            ..Operation::default()
        };
        for &(id, def) in &defs {
            let access = if def.physical.is_some() {
                self.read(def)?
            } else {
                self.access(def)?
            };
            self.bind(&mut operation, id, def, access);
        }
        if instructions.iter().copied().any(defines_flags) {
            operation.slots.extend(self.flags());
        }
        operation.def_count = operation.slots.len();
        reads
            .into_iter()
            .for_each(|(id, operand, access)| self.bind(&mut operation, id, operand, access));
        for index in (0..defs.len()).filter(|&index| self.keeps_rest(defs[index].1)) {
            let (id, def) = defs[index];
            let is_replaced =
                |(_, other): &(u32, &Operand)| other.r#virtual == def.r#virtual && other.is_undef;
            let tied = def
                .tied
                .and_then(|position| operation.binding(id, position))
                .map(|tied| tied.slots[0]);
            if !defs.iter().any(is_replaced) {
                let whole = operation.slots[operation.bindings[index].slots[0]].clone();
                let rest = tied.unwrap_or_else(|| {
                    operation.slots.push(whole.clone());
                    operation.slots.len() - 1
                });
                // A tied use may be undefined in its own part, and still has to bring the rest.
                operation.slots[rest].name = whole.name;
                operation.bindings[index].rest = Some(rest);
            }
        }
        let mut touching = instructions.iter().map(|own| own.flags);
        if touching
            .find(|own| own.reads || own.writes)
            .is_some_and(|own| own.reads)
        {
            operation.slots.extend(self.flags());
        }
        self.lines.push(Line::Operation(Operation {
            instructions,
            ..operation
        }));
        self.forget_other_lanes(&defs.into_iter().map(|(_, def)| def).collect_vec())
    }

    /// Where they are modelled.
    fn flags(&mut self) -> Option<Slot> {
        let location = self.geometry.flags?;
        Some(Slot {
            name: Some(self.names.named("$flags".into(), bank(location), 0)),
            label: "flags".into(),
            place: vec![location],
        })
    }

    /// Defs of one name share a slot.
    fn bind(
        &self,
        operation: &mut Operation<'a>,
        instruction: u32,
        operand: &'a Operand,
        access: Access,
    ) {
        let class = &self.function.classes[&operand.class];
        let slots = access.names.into_iter().enumerate().map(|(lane, name)| {
            // Relations place a tuple's later lanes, so no class has to list where they may be.
            let follows = lane > 0 && operand.physical.is_none();
            let place = match follows {
                true => {
                    let banks = access.choices.iter().map(|choice| bank(choice.lanes[lane]));
                    banks
                        .sorted()
                        .dedup()
                        .map(|own| self.banks[&own].clone())
                        .concat()
                }
                false => access
                    .choices
                    .iter()
                    .map(|choice| choice.lanes[lane])
                    .sorted()
                    .collect_vec(),
            };
            if let Some(shared) = operation
                .slots
                .iter()
                .position(|slot| operand.is_def && slot.name == name)
            {
                operation.slots[shared]
                    .place
                    .retain(|location| place.contains(location));
                return shared;
            }
            let label = match class.lanes.get(lane) {
                Some(own) if follows => self.function.classes[&own.class].name.clone(),
                Some(_) => format!("{}.first", class.name),
                None => class.name.clone(),
            };
            operation.slots.push(Slot { name, label, place });
            operation.slots.len() - 1
        });
        let slots = slots.collect();
        operation.bindings.push(Binding {
            instruction,
            operand,
            slots,
            choices: access.choices,
            rest: None,
        });
    }

    /// After a def that says so, the rest of its tuple is undefined.
    fn forget_other_lanes(&mut self, defs: &[&Operand]) -> Result<(), Obstacle> {
        let virtuals = defs.iter().filter(|def| def.r#virtual.is_some());
        let written: Vec<_> = virtuals
            .map(|def| self.access(def).map(|access| access.names))
            .flatten_ok()
            .try_collect()?;
        for register in defs
            .iter()
            .filter(|def| def.is_undef)
            .filter_map(|def| def.r#virtual)
            .unique()
        {
            for name in self
                .lanes_of(register)?
                .into_iter()
                .filter(|&name| !written.contains(&Some(name)))
            {
                self.copy(name, None);
            }
        }
        Ok(())
    }

    /// Names what is written to physical registers at once. Registers that overlap make one value.
    fn settle(
        &mut self,
        defs: impl Iterator<Item = &'a Operand>,
        is_copy: bool,
    ) -> Result<Vec<Slot>, Obstacle> {
        let registers: Vec<_> = defs
            .map(|def| self.fixed_lanes(def))
            .flatten_ok()
            .try_collect()?;
        let registers = registers
            .into_iter()
            .map(|register| Ok::<_, Obstacle>((self.location(register)?, register)));
        let registers: Vec<_> = registers.try_collect()?;
        self.residents.retain(|resident| {
            !registers
                .iter()
                .any(|(location, _)| location.overlaps(resident.location))
        });
        let mut slots = Vec::new();
        for (location, register) in registers
            .into_iter()
            .sorted_by_key(|(location, _)| std::cmp::Reverse(location.width))
        {
            if let Some(resident) = self
                .residents
                .iter_mut()
                .find(|resident| resident.location.overlaps(location))
            {
                resident.registers.push(register);
                continue;
            }
            let label = self.function.registers[&register].name.to_lowercase();
            let name = self.names.fresh(&label, bank(location));
            self.residents.push(Resident {
                name,
                location,
                registers: vec![register],
                is_copy,
            });
            slots.push(Slot {
                name: Some(name),
                label,
                place: vec![location],
            });
        }
        Ok(slots)
    }

    /// A physical register is read whole, unless a copy wrote it, and so less may be there.
    fn use_of(&mut self, operand: &Operand) -> Result<Access, Obstacle> {
        let access = self.read(operand)?;
        let is_written =
            |resident: &&Resident| access.names.contains(&Some(resident.name)) && !resident.is_copy;
        for resident in self.residents.iter().filter(is_written) {
            self.names.need(
                resident.name,
                self.function.classes[&self.function.lane_classes(operand.class)[0]].bytes,
            );
        }
        Ok(access)
    }

    fn read(&mut self, operand: &Operand) -> Result<Access, Obstacle> {
        if operand.is_undef && !operand.is_def {
            let choices = self.choices(operand)?;
            return Ok(Access {
                names: vec![None; choices[0].lanes.len()],
                choices,
            });
        }
        let Some(register) = operand.physical else {
            return self.access(operand);
        };
        let lanes: Vec<_> = self
            .fixed_lanes(operand)?
            .into_iter()
            .map(|lane| self.read_fixed(lane))
            .try_collect()?;
        let (names, lanes): (Vec<_>, Vec<_>) = lanes.into_iter().unzip();
        if names.iter().all(Option::is_none) {
            return Err("a physical register that is read before it is written".into());
        }
        Ok(Access {
            names,
            choices: vec![Choice { register, lanes }],
        })
    }

    /// The value that a physical register is all or part of, and where that is.
    fn read_fixed(&mut self, register: RegisterId) -> Result<(Option<Name>, Location), Obstacle> {
        let location = self.location(register)?;
        let Some(resident) = self
            .residents
            .iter()
            .find(|resident| resident.location.overlaps(location))
        else {
            return Ok((None, location));
        };
        if !resident
            .registers
            .iter()
            .any(|&own| self.function.contains(own, register))
        {
            return Err("a physical register that is written in parts".into());
        }
        if !self.geometry.is_aligned(register) || location != resident.location {
            let classes = self.function.classes.values();
            let widest = classes.filter(|class| {
                resident
                    .registers
                    .iter()
                    .any(|own| class.members.contains(own))
            });
            self.names.need(
                resident.name,
                widest
                    .map(|class| class.bytes)
                    .chain([2])
                    .max()
                    .unwrap_or_default(),
            );
        }
        Ok((Some(resident.name), resident.location))
    }

    fn fixed_lanes(&self, operand: &Operand) -> Result<Vec<RegisterId>, Obstacle> {
        let lanes = operand
            .physical
            .and_then(|register| self.function.lanes(operand.class, register));
        lanes.ok_or_else(|| "a register outside every class".into())
    }

    /// Of a virtual register.
    fn access(&mut self, operand: &Operand) -> Result<Access, Obstacle> {
        let (choices, lanes) = (
            self.choices(operand)?,
            self.lanes_of(operand.r#virtual.unwrap_or_default())?,
        );
        let names = lanes
            .get(operand.lane..operand.lane + choices[0].lanes.len())
            .filter(|names| {
                names
                    .iter()
                    .zip(&choices[0].lanes)
                    .all(|(&name, &lane)| self.names.all[name].bank == bank(lane))
            });
        let names = names.ok_or("an operand that cuts across the lanes of a tuple")?;
        Ok(Access {
            names: names.iter().copied().map(Some).collect(),
            choices,
        })
    }

    fn lanes_of(&mut self, register: u32) -> Result<Vec<Name>, Obstacle> {
        let classes = self
            .function
            .lane_classes(self.function.virtuals[&register]);
        let name = |(lane, class)| {
            let class = &self.function.classes[class];
            let sample = *class.members.first().ok_or("a class without registers")?;
            let text = if classes.len() > 1 {
                format!("%{register}.{lane}")
            } else {
                format!("%{register}")
            };
            Ok(self
                .names
                .named(text, bank(self.location(sample)?), class.bytes))
        };
        classes.iter().enumerate().map(name).collect()
    }

    /// Never empty. Tuples whose lanes lie otherwise than the first one's are left out.
    fn choices(&self, operand: &Operand) -> Result<Vec<Choice>, Obstacle> {
        if let Some(register) = operand.physical {
            let lanes = self
                .fixed_lanes(operand)?
                .into_iter()
                .map(|lane| self.location(lane))
                .try_collect()?;
            return Ok(vec![Choice { register, lanes }]);
        }
        let mut choices = Vec::new();
        let other = operand.other_class.filter(|_| self.has_refuge);
        for class in [operand.class].into_iter().chain(other) {
            let choice = |&member: &RegisterId| {
                Some(Choice {
                    register: self.function.part(member, operand.part)?,
                    lanes: self.geometry.lanes(class, member)?,
                })
            };
            choices.extend(
                self.function.classes[&class]
                    .members
                    .iter()
                    .filter_map(choice),
            );
        }
        let offsets = |choice: &Choice| {
            let (first, count) = (
                choice.lanes[0].start,
                self.geometry.files[choice.lanes[0].file].count,
            );
            choice
                .lanes
                .iter()
                .map(|lane| (lane.start + count - first) % count)
                .collect_vec()
        };
        let usual = offsets(choices.first().ok_or("a class without registers")?);
        choices.retain(|choice| offsets(choice) == usual);
        Ok(choices)
    }

    fn location(&self, register: RegisterId) -> Result<Location, Obstacle> {
        self.geometry
            .location(register)
            .ok_or_else(|| "a register outside every class".into())
    }

    /// Whether the operand is all of its locations, or their low end.
    fn is_whole(&self, operand: &Operand, choice: &Choice) -> bool {
        let is_plain = operand.part == 0 && (operand.physical.is_none() || choice.lanes.len() > 1);
        is_plain
            || (self.geometry.is_aligned(choice.register)
                && self.geometry.location(choice.register) == Some(choice.lanes[0]))
    }

    fn keeps_rest(&self, def: &Operand) -> bool {
        def.part != 0 && !def.is_undef
    }
}
