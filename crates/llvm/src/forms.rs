//! The ways in which an operation can run, and what they cost.

use std::collections::BTreeSet;

use itertools::Itertools;
use oa_core::target::Location;

use super::architecture::Architecture;
use super::description::{Fold, Instruction, Kind};
use super::encodings::{self, Short};
use super::geometry::Geometry;
use super::names::Names;
use super::operation::{Binding, Choice, Operation};
use super::refuge::Refuge;
use super::{Costs, Function, constants};

#[derive(Clone, Default)]
pub struct Variant {
    pub name: String,
    pub cost: u64,
    pub relations: Vec<String>,
    /// The positions of the two operands that change places.
    pub commuted: Option<[u32; 2]>,
    pub fold: Fold,
    pub clobbers_flags: bool,
    /// Slots that have fewer locations than in the operation.
    pub narrowed: Vec<(usize, Vec<Location>)>,
    /// Of a short encoding, the variant that is the same but for that.
    pub long: Option<usize>,
}

/// A short encoding, in terms of an operation's slots.
pub struct Encoding {
    pub saving: u64,
    pub places: Vec<(usize, Vec<Location>)>,
    pub tie: Option<[usize; 2]>,
}

impl Variant {
    /// Whether the instruction does not run, since its readers load the constant themselves.
    pub fn is_left_to_readers(&self, instruction: &Instruction) -> bool {
        self.fold.constant == Some(instruction.id)
    }
}

pub struct Context<'a> {
    pub function: &'a Function,
    pub geometry: &'a Geometry<'a>,
    pub names: &'a Names,
    pub costs: &'a Costs,
    pub architecture: Architecture,
    pub refuge: Option<&'a Refuge>,
    /// The instructions whose load some reader can fold.
    pub folded_constants: BTreeSet<u32>,
}

impl Operation<'_> {
    pub fn operand_name(&self, slot: usize) -> String {
        slot.checked_sub(self.def_count)
            .map_or_else(|| format!("d{slot}"), |position| format!("u{position}"))
    }

    pub fn is_pure(&self) -> bool {
        matches!(self.instructions[..], [only] if only.is_constant())
            && matches!(&self.bindings[..], [def] if def.operand.r#virtual.is_some())
            && self.slots.len() == 1
    }

    pub fn is_folded(&self, variant: &Variant, slot: usize) -> bool {
        self.bindings.iter().any(|own| {
            variant.fold.positions.contains(&own.operand.position) && own.slots == [slot]
        })
    }

    /// Lists of alternatives, whose savings add up.
    pub fn encodings(&self, function: &Function, variant: &Variant) -> Vec<Vec<Encoding>> {
        let mut lists = Vec::new();
        for instruction in self
            .instructions
            .iter()
            .filter(|own| !variant.is_left_to_readers(own))
        {
            for shorts in encodings::of_instruction(function, instruction) {
                let encoding = |short: &Short| self.encoding(function, instruction, variant, short);
                lists.push(shorts.iter().filter_map(encoding).collect());
            }
        }
        lists
    }

    /// `None` if the operands cannot have its registers.
    fn encoding(
        &self,
        function: &Function,
        instruction: &Instruction,
        variant: &Variant,
        short: &Short,
    ) -> Option<Encoding> {
        let binding = |position: u32| {
            let position = match variant.commuted {
                Some([a, b]) if position == a || position == b => a + b - position,
                _ => position,
            };
            self.binding(instruction.id, position)
                .filter(|own| own.slots.len() == 1)
        };
        let mut places = Vec::new();
        for &(position, numbers) in &short.registers {
            let own = binding(position)?;
            if self.is_folded(variant, own.slots[0]) {
                continue;
            }
            let number = |choice: &Choice| function.registers[&choice.register].encoding;
            let choices = own
                .choices
                .iter()
                .filter(|own| numbers.checked_shr(number(own)).unwrap_or(0) & 1 == 1);
            let mut place = choices.map(|choice| choice.lanes[0]).sorted().collect_vec();
            place.retain(|at| self.slots[own.slots[0]].place.contains(at));
            if place.is_empty() {
                return None;
            }
            places.push((own.slots[0], place));
        }
        places.retain(|(slot, place)| place.len() < self.slots[*slot].place.len());
        let tie = match short.tie {
            Some([def, used]) => Some([binding(def)?.slots[0], binding(used)?.slots[0]]),
            None => None,
        };
        (!places.is_empty() || tie.is_some()).then_some(Encoding {
            saving: short.saving,
            places,
            tie,
        })
    }

    fn equation(&self, left: usize, right: usize, offset: i64) -> String {
        let [left, right] = [left, right].map(|slot| self.operand_name(slot));
        match offset {
            0 => format!("{left} == {right}"),
            ..0 => format!("{left} == {right} - {}", -offset),
            1.. => format!("{left} == {right} + {offset}"),
        }
    }
}

impl Context<'_> {
    /// Only what allocation adds has a cost: an instruction that every allocation runs has none.
    pub fn variants(&self, operation: &Operation) -> Vec<Variant> {
        let mut variants = self.long_variants(operation);
        if !self.costs.is_size {
            return variants;
        }
        let mut lists = variants
            .iter()
            .map(|own| operation.encodings(self.function, own))
            .collect_vec();
        let firsts = lists
            .iter_mut()
            .map(|own| own.drain(..).next().unwrap_or_default())
            .collect_vec();
        let most = firsts
            .iter()
            .flatten()
            .map(|own| own.saving)
            .max()
            .unwrap_or(0);
        for (long, encodings) in firsts.into_iter().enumerate() {
            // A constant's cost is all of its bytes.
            if !operation.is_pure() {
                variants[long].cost += most;
            }
            for Encoding {
                saving,
                places,
                tie,
            } in encodings
            {
                let mut short = variants[long].clone();
                short.name += &match tie {
                    Some([_, used]) => format!(", short with {}", operation.operand_name(used)),
                    None => ", short".into(),
                };
                short.cost = short.cost.saturating_sub(saving);
                short
                    .relations
                    .extend(tie.map(|[def, used]| operation.equation(def, used, 0)));
                (short.narrowed, short.long) = (places, Some(long));
                variants.push(short);
            }
        }
        variants
    }

    fn long_variants(&self, operation: &Operation) -> Vec<Variant> {
        let mut plain = Variant {
            name: "plain".into(),
            relations: self.relations(operation, None),
            ..Variant::default()
        };
        let [instruction] = operation.instructions[..] else {
            return vec![plain];
        };
        let mut variants = Vec::new();
        if operation.is_pure() {
            plain.cost = constants::cost(self.architecture, instruction, self.costs);
            plain.clobbers_flags = instruction.flags.writes && self.geometry.flags.is_some();
            if plain.clobbers_flags && self.architecture.is_x86() {
                variants.push(Variant {
                    name: "keeping the flags".into(),
                    cost: constants::X86_MOVE_BYTES,
                    ..Variant::default()
                });
            }
        }
        if let Some((name, relations)) = self.shortcut(operation, instruction) {
            variants.push(Variant {
                name: name.into(),
                relations: [plain.relations.clone(), relations].concat(),
                ..plain.clone()
            });
            plain.cost += self.costs.copy;
        }
        variants.push(plain.clone());
        let is_commutable = |pair: &[u32; 2]| {
            let bindings =
                [0, pair[0], pair[1]].map(|position| operation.binding(instruction.id, position));
            let [Some(def), Some(tied), Some(other)] = bindings else {
                return false;
            };
            let [a, b] = [tied, other].map(|binding| &operation.slots[binding.slots[0]]);
            def.rest.is_none()
                && a.name != b.name
                && a.place == b.place
                && self.start(tied) == self.start(other)
        };
        variants.extend(
            instruction
                .commutes
                .filter(is_commutable)
                .map(|pair| Variant {
                    name: "commuted".into(),
                    relations: self.relations(operation, Some(pair)),
                    commuted: Some(pair),
                    ..plain.clone()
                }),
        );
        variants.extend(
            instruction
                .folds
                .iter()
                .filter_map(|fold| self.fold(operation, instruction, fold, &plain)),
        );
        if operation.is_pure() && self.folded_constants.contains(&instruction.id) {
            let fold = Fold {
                positions: vec![0],
                constant: Some(instruction.id),
            };
            variants.push(Variant {
                name: "left in memory".into(),
                fold,
                ..Variant::default()
            });
        }
        variants
    }

    /// The relations under which the instruction is one instruction shorter.
    fn shortcut(
        &self,
        operation: &Operation,
        instruction: &Instruction,
    ) -> Option<(&'static str, Vec<String>)> {
        if instruction.kind == Kind::Copy {
            let (def, source) = (
                operation.binding(instruction.id, 0)?,
                operation.bindings.iter().find(|own| !own.operand.is_def)?,
            );
            let offset = self.start(source)? - self.start(def)?;
            let is_possible = def.rest.is_none()
                && def.choices[0].lanes[0].file == source.choices[0].lanes[0].file;
            return is_possible.then(|| {
                (
                    "elided",
                    vec![operation.equation(def.slots[0], source.slots[0], offset)],
                )
            });
        }
        // Outside Thumb, ARM loads and stores two registers at once only if they are an even pair.
        let is_paired = self.architecture == Architecture::Arm
            && matches!(&*instruction.opcode, "LDRD" | "STRD");
        if !is_paired {
            return None;
        }
        let [low, high] = [0, 1].map(|position| operation.binding(instruction.id, position));
        let (low, high) = (low?.slots[0], high?.slots[0]);
        Some((
            "paired",
            vec![
                format!("{} % 2 == 0", operation.operand_name(low)),
                operation.equation(high, low, 1),
            ],
        ))
    }

    /// How many cells into its first lane an operand starts, unless that is in the middle of one.
    fn start(&self, binding: &Binding) -> Option<i64> {
        let choice = &binding.choices[0];
        if binding.slots.len() > 1 {
            return Some(0);
        }
        let own = self.geometry.location(choice.register)?;
        if !self.geometry.is_aligned(choice.register) {
            return None;
        }
        Some((own.start - choice.lanes[0].start).into())
    }

    fn fold(
        &self,
        operation: &Operation,
        instruction: &Instruction,
        fold: &Fold,
        plain: &Variant,
    ) -> Option<Variant> {
        let set = &fold.positions;
        let bindings: Vec<_> = set
            .iter()
            .map(|&position| operation.binding(instruction.id, position))
            .collect::<Option<_>>()?;
        let class =
            &self.function.classes[&self.function.virtuals[&bindings[0].operand.r#virtual?]];
        let (writes, reads) = (
            bindings[0].operand.is_def,
            !bindings[set.len() - 1].operand.is_def,
        );
        let slot = bindings[0].slots[0];
        // A store has to fill all of the slot that is read later.
        let is_filled = bindings[0].rest.is_none()
            && self.names.all[operation.slots[slot].name?].bytes == class.bytes;
        let is_shared = operation
            .bindings
            .iter()
            .filter(|other| other.slots.contains(&slot))
            .count()
            > 1;
        if !class.lanes.is_empty()
            || is_shared
            || (writes && !is_filled)
            || bindings[0].operand.is_early
        {
            return None;
        }
        let load = if instruction.kind == Kind::Copy {
            self.costs.reload
        } else {
            self.costs.folded_reload
        };
        let names = bindings
            .iter()
            .map(|binding| operation.operand_name(binding.slots[0]));
        let mut relations = plain.relations.clone();
        if let [first, second] = bindings[..]
            && !writes
        {
            relations.push(operation.equation(first.slots[0], second.slots[0], 0));
        }
        Some(Variant {
            name: format!(
                "{} in {}",
                names.format(" and "),
                fold.constant.map_or("a slot", |_| "constant memory")
            ),
            cost: u64::from(reads) * load + u64::from(writes) * self.costs.spill,
            relations,
            fold: fold.clone(),
            ..Variant::default()
        })
    }

    fn relations(&self, operation: &Operation, commuted: Option<[u32; 2]>) -> Vec<String> {
        let mut relations = Vec::new();
        for binding in &operation.bindings {
            let tied = if binding.operand.is_def {
                binding.operand.tied
            } else {
                None
            };
            let tied = tied.map(|position| {
                commuted
                    .filter(|pair| pair[0] == position)
                    .map_or(position, |pair| pair[1])
            });
            let kept = tied.and_then(|position| operation.binding(binding.instruction, position));
            let kept = kept.map_or_else(|| Vec::from_iter(binding.rest), |tied| tied.slots.clone());
            relations.extend(
                binding
                    .slots
                    .iter()
                    .zip(&kept)
                    .map(|(&def, &used)| operation.equation(def, used, 0)),
            );
            // A tuple that is tied lies as its use does.
            if kept.is_empty() && binding.operand.physical.is_none() {
                relations.extend(
                    (1..binding.slots.len())
                        .map(|lane| self.lane_relation(operation, binding, lane)),
                );
            }
            let others = (operation.def_count..operation.slots.len())
                .filter(|used| binding.operand.is_early && !kept.contains(used));
            for (&def, used) in binding.slots.iter().cartesian_product(others) {
                let [a, b] = [def, used].map(|slot| &operation.slots[slot].place);
                if a.iter().cartesian_product(b).any(|(a, &b)| a.overlaps(b)) {
                    relations.push(format!(
                        "disjoint({}, {})",
                        operation.operand_name(def),
                        operation.operand_name(used)
                    ));
                }
            }
        }
        relations.into_iter().unique().collect()
    }

    fn lane_relation(&self, operation: &Operation, binding: &Binding, lane: usize) -> String {
        let [earlier, later] = [lane - 1, lane].map(|lane| binding.choices[0].lanes[lane]);
        let count = self.geometry.files[later.file].count;
        let step = (later.start + count - earlier.start) % count;
        if binding
            .choices
            .iter()
            .all(|choice| choice.lanes[lane - 1] < choice.lanes[lane])
        {
            return operation.equation(binding.slots[lane], binding.slots[lane - 1], step.into());
        }
        let [earlier, later] =
            [lane - 1, lane].map(|lane| operation.operand_name(binding.slots[lane]));
        format!("{later} == ({earlier} + {step}) % {count}")
    }
}
