//! Writes an instance's target.

use std::collections::BTreeMap;

use itertools::Itertools;
use num_integer::Integer;
use oa_core::target::{Location, RegisterSet};
use serde_json::{Map, Value, json};

use super::document::unused;
use super::forms::{Context, Variant};
use super::frames::Saves;
use super::geometry::{Bank, bank};
use super::gpu;
use super::moves::{self, End, MoveData};
use super::operation::Operation;
use super::refuge::Refuge;

/// The type of the values that have a refuge.
pub const REFUGEE: &str = "parkable";

pub struct Machine<'a> {
    context: &'a Context<'a>,
    cell_names: BTreeMap<Location, String>,
    memories: Map<String, Value>,
    classes: Map<String, Value>,
    places: BTreeMap<Vec<Location>, String>,
    ops: Map<String, Value>,
    /// By opcode and definition.
    op_names: BTreeMap<(String, String), String>,
}

impl<'a> Machine<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        let files = context.geometry.files.iter();
        let cells = files.flat_map(|(file, data)| {
            Location {
                file,
                start: 0,
                width: data.count,
            }
            .registers()
        });
        let cell_names = cells
            .map(|cell| (cell, context.geometry.cell_name(cell)))
            .collect();
        let (memories, classes, places, ops, op_names) = Default::default();
        Self {
            context,
            cell_names,
            memories,
            classes,
            places,
            ops,
            op_names,
        }
    }

    /// Returns the name of the op that has just these forms.
    pub fn op(&mut self, operation: &Operation, variants: &[Variant]) -> String {
        let masks = operation
            .instructions
            .iter()
            .filter(|own| !own.is_terminator)
            .filter_map(|own| own.mask);
        let clobbers = masks
            .flat_map(|mask| self.ranges(&self.context.geometry.clobbered_by(mask)))
            .collect_vec();
        let mut forms = variants
            .iter()
            .map(|variant| self.form(operation, variant, &clobbers))
            .collect_vec();
        let mut op = if forms.len() > 1 {
            json!({ "forms": forms })
        } else {
            forms.swap_remove(0)
        };
        let fields = op.as_object_mut().expect("a form is an object");
        fields.shift_remove("name");
        let flags = [
            ("pure", operation.is_pure()),
            (
                "terminator",
                operation.instructions.iter().any(|own| own.ends_block()),
            ),
        ];
        fields.extend(
            flags
                .into_iter()
                .filter(|&(_, is_set)| is_set)
                .map(|(key, _)| (key.into(), true.into())),
        );
        if operation.may_move() && !operation.is_pure() {
            op["effects"] = json!({});
        }

        let opcode = Some(
            operation
                .instructions
                .iter()
                .map(|own| &own.opcode)
                .join("+"),
        )
        .filter(|name| !name.is_empty());
        let opcode = opcode.unwrap_or("args".into());
        let name = self
            .op_names
            .entry((opcode.clone(), op.to_string()))
            .or_insert_with(|| unused(&self.ops, &opcode));
        self.ops.entry(name.clone()).or_insert(op);
        name.clone()
    }

    fn form(&mut self, operation: &Operation, variant: &Variant, clobbers: &[String]) -> Value {
        let mut operand = |slot: usize| {
            let data = &operation.slots[slot];
            let place = match data.place.first() {
                Some(&location) if operation.is_folded(variant, slot) => {
                    self.memory(bank(location), variant.fold.constant.is_some())
                }
                _ => match variant.narrowed.iter().find(|own| own.0 == slot) {
                    Some((_, place)) => self.place(&format!("{}.short", data.label), place),
                    None => self.place(&data.label, &data.place),
                },
            };
            format!("{}: {place}", operation.operand_name(slot))
        };
        let defs = (0..operation.def_count).map(&mut operand).collect_vec();
        let uses = (operation.def_count..operation.slots.len())
            .map(operand)
            .collect_vec();
        let mut clobbers = clobbers.to_vec();
        if variant.clobbers_flags {
            clobbers.extend(self.flags());
        }
        without_blanks(json!({
            "name": variant.name, "cost": variant.cost, "defs": defs, "uses": uses,
            "clobbers": clobbers, "require": variant.relations,
        }))
    }

    fn flags(&self) -> Option<String> {
        Some(self.cell_names[&self.context.geometry.flags?].clone())
    }

    pub fn finish(mut self) -> Value {
        let saves = Saves::new(self.context);
        let mut files = self.files(&saves);
        let moves = moves::all(self.context);
        let moves = moves.iter().map(|data| self.write_move(data)).collect_vec();
        let types = self
            .context
            .refuge
            .map(|refuge| json!({ REFUGEE: self.place_with_refuge(refuge) }));

        let stacks = self.memories.keys().filter(|name| name.ends_with(".stack"));
        let groups = saves.groups.iter().map(|group| {
            let mut registers = self.ranges(&group.registers);
            registers.extend(stacks.clone().filter(|_| group.has_slots).cloned());
            without_blanks(json!({ "registers": registers, "per": group.per, "cost": group.cost }))
        });
        let groups = groups
            .filter(|group| group.get("registers").is_some())
            .collect_vec();
        files.extend(self.memories);
        without_blanks(json!({
            "files": files, "classes": self.classes, "types": types, "saves": groups, "moves": moves,
            "ops": self.ops,
        }))
    }

    fn files(&self, saves: &Saves) -> Map<String, Value> {
        let Context {
            function,
            geometry,
            costs,
            ..
        } = *self.context;
        let banks = geometry.banks().into_values().flatten();
        let usable: RegisterSet = banks.chain(geometry.flags).collect();
        let mut files = Map::new();
        for (file, data) in &geometry.files {
            let cells = || {
                Location {
                    file,
                    start: 0,
                    width: data.count,
                }
                .registers()
            };
            let priced = cells()
                .filter_map(|cell| Some((*saves.own.get(&cell).filter(|&&cost| cost > 0)?, cell)))
                .into_group_map();
            let priced = priced.into_iter().sorted().flat_map(|(cost, cells)| {
                self.ranges(&cells.into_iter().collect())
                    .into_iter()
                    .map(move |range| (range, cost.into()))
            });
            let mut description = json!({
                "count": data.count,
                "bits": data.cell_bits,
                "names": cells().map(|cell| &self.cell_names[&cell]).collect_vec(),
                "reserved": self.ranges(&cells().filter(|&cell| !usable.overlaps(cell)).collect()),
                "save_cost": Map::from_iter(priced),
            });
            // Vectors that need a refuge leave one wave, whichever registers they take.
            if data.name == gpu::VECTORS && self.context.refuge.is_none() {
                let steps = gpu::occupancy_steps(function, costs)
                    .into_iter()
                    .filter_map(|(count, cost)| {
                        Some((
                            self.cell_names
                                .get(&Location::register(file, count * 32 / data.cell_bits))?
                                .clone(),
                            cost.into(),
                        ))
                    });
                description["occupancy_cost"] = Map::from_iter(steps).into();
            }
            files.insert(data.name.clone(), description);
        }
        files
    }

    fn write_move(&mut self, data: &MoveData) -> Value {
        let [from, to] = [&data.from, &data.to].map(|end| match *end {
            End::Registers(own) => self.registers(own),
            End::Stack(own) => self.memory(own, false),
            End::Runs(ref runs) => {
                let label = moves::label(self.context.geometry, bank(runs[0]));
                self.place(&label, runs)
            }
            End::Slots(own) => {
                let file = self.memory(own, false);
                let name = format!("{file}.x{}", data.lanes);
                let class = json!({ "file": file, "width": data.lanes });
                self.classes.insert(name.clone(), class);
                name
            }
        });
        let mut tree = json!({ "name": data.name, "from": from, "to": to, "cost": data.cost });
        if data.lanes > 1 {
            tree["lanes"] = data.lanes.into();
        }
        if data.clobbers_flags {
            tree["clobbers"] = json!([self.flags()]);
        }
        if data.is_typed {
            tree["types"] = json!([REFUGEE]);
        }
        tree
    }

    fn registers(&mut self, own: Bank) -> String {
        let geometry = self.context.geometry;
        self.place(&moves::label(geometry, own), &geometry.banks()[&own])
    }

    fn place_with_refuge(&mut self, refuge: &Refuge) -> String {
        let home = refuge.home;
        let banks = [home].into_iter().chain(refuge.banks.iter().copied());
        let mut places = banks.map(|own| self.registers(own)).collect_vec();
        let memories = [false, true].map(|own| self.context.geometry.memory_name(home, own));
        places.extend(
            memories
                .into_iter()
                .filter(|own| self.memories.contains_key(own)),
        );
        places.join("|")
    }

    fn memory(&mut self, bank: Bank, is_constant: bool) -> String {
        let (name, bits) = (
            self.context.geometry.memory_name(bank, is_constant),
            self.context.geometry.bits(bank),
        );
        self.memories.insert(
            name.clone(),
            json!({ "count": "unlimited", "memory": true, "bits": bits }),
        );
        name
    }

    /// A class if one describes the locations, and else a list of them.
    fn place(&mut self, label: &str, locations: &[Location]) -> String {
        if let Some(known) = self.places.get(locations) {
            return known.clone();
        }
        let Location { file, width, .. } = locations[0];
        if locations.iter().any(|own| own.file != file) {
            let files = locations.chunk_by(|a, b| a.file == b.file);
            return files.map(|own| self.place(label, own)).join("|");
        }
        let data = &self.context.geometry.files[file];
        let align = locations
            .iter()
            .fold(data.count, |align, location| align.gcd(&location.start));
        let only: RegisterSet = locations
            .iter()
            .map(|&location| Location {
                width: width.max(align),
                ..location
            })
            .collect();
        let mut described = (0..data.count)
            .step_by(align as usize)
            .map(|start| Location { file, start, width });
        let is_exact = described
            .all(|location| (only.overlap(location) == width) == locations.contains(&location));
        let place = if locations.len() > 1 && is_exact {
            let is_a_register = self
                .cell_names
                .values()
                .any(|own| own.eq_ignore_ascii_case(label));
            let name = unused(
                &self.classes,
                &format!("{label}{}", if is_a_register { ".any" } else { "" }),
            );
            let only = self.ranges(&only);
            let class = json!({ "file": data.name, "width": width, "align": align, "only": only });
            self.classes.insert(name.clone(), class);
            name
        } else if width == 1 {
            locations
                .iter()
                .map(|location| &self.cell_names[location])
                .join("|")
        } else {
            locations
                .iter()
                .map(|location| format!("{}[{}:{}]", data.name, location.start, location.end() - 1))
                .join("|")
        };
        self.places.insert(locations.into(), place.clone());
        place
    }

    fn ranges(&self, cells: &RegisterSet) -> Vec<String> {
        let ends = |run: &Location| {
            [run.start, run.end() - 1]
                .map(|start| &self.cell_names[&Location::register(run.file, start)])
        };
        cells
            .runs()
            .iter()
            .map(|run| ends(run).into_iter().dedup().join(".."))
            .collect()
    }
}

fn without_blanks(mut object: Value) -> Value {
    let keys = object.as_object_mut().expect("it was written as one");
    keys.retain(|_, value| !value.is_null() && *value != 0 && *value != json!([]));
    object
}
