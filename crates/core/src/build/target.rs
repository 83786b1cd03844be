//! Builds a target.

use std::ops::RangeInclusive;

use serde_json::{Map, Value as Tree, json};

use super::{File, Move, Op, Place, Registers, push};
use crate::format::Diagnostic;

/// A machine.
#[derive(Clone, Debug)]
pub struct TargetBuilder {
    tree: Tree,
    /// The first name that was defined twice.
    repeated: Option<String>,
}

/// What a register file is like. Its registers go by their numbers.
#[derive(Clone, Debug)]
pub struct FileSpec {
    tree: Tree,
    reserved: Vec<RangeInclusive<u32>>,
    save_costs: Vec<(RangeInclusive<u32>, u64)>,
    occupancy_costs: Vec<(u32, u64)>,
}

/// A set of locations of one file.
#[derive(Clone, Debug)]
pub struct Class(Tree);

/// A place that values must stay in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type(pub(super) String);

/// An op of the target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpName(pub(super) String);

impl Type {
    /// A type of the target that is extended.
    pub fn named(name: impl Into<String>) -> Self {
        Self(name.into())
    }
}

impl OpName {
    /// An op of the target that is extended.
    pub fn named(name: impl Into<String>) -> Self {
        Self(name.into())
    }
}

impl FileSpec {
    fn new(tree: Tree) -> Self {
        Self {
            tree,
            reserved: Vec::new(),
            save_costs: Vec::new(),
            occupancy_costs: Vec::new(),
        }
    }

    /// So many registers.
    pub fn registers(count: u32) -> Self {
        Self::new(json!({ "count": count }))
    }

    /// Memory, with as many slots as are needed.
    pub fn stack() -> Self {
        Self::new(json!({ "count": "unlimited", "memory": true }))
    }

    /// Moves into it count as spills, and moves out of it as reloads.
    pub fn memory(mut self) -> Self {
        self.tree["memory"] = json!(true);
        self
    }

    /// The size of a register, for the warnings.
    pub fn bits(mut self, bits: u32) -> Self {
        self.tree["bits"] = json!(bits);
        self
    }

    /// One name for each register, for the listing.
    pub fn names(mut self, names: &[&str]) -> Self {
        self.tree["names"] = json!(names);
        self
    }

    /// These are in no place.
    pub fn reserve(mut self, numbers: RangeInclusive<u32>) -> Self {
        self.reserved.push(numbers);
        self
    }

    /// Each of these costs so much, once, if anything writes it.
    pub fn save_cost(mut self, numbers: RangeInclusive<u32>, cost: u64) -> Self {
        self.save_costs.push((numbers, cost));
        self
    }

    /// It costs so much if the highest register in use is this or a later one.
    pub fn occupancy_cost(mut self, number: u32, cost: u64) -> Self {
        self.occupancy_costs.push((number, cost));
        self
    }
}

impl Class {
    /// The runs of so many registers, the first of which is a multiple of `align`.
    pub fn new(file: &File, width: u32, align: u32) -> Self {
        Self(json!({ "file": file.name(), "width": width, "align": align }))
    }

    /// From the first call on, its locations lie within the registers that are named so.
    pub fn only(mut self, registers: Registers) -> Self {
        push(&mut self.0["only"], registers.text());
        self
    }
}

impl Default for TargetBuilder {
    fn default() -> Self {
        Self {
            tree: Map::new().into(),
            repeated: None,
        }
    }
}

impl TargetBuilder {
    /// A target with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that extends a built-in target or a target file.
    pub fn extending(name_or_path: &str) -> Self {
        Self {
            tree: json!({ "extends": name_or_path }),
            repeated: None,
        }
    }

    /// Adds a register file.
    pub fn file(&mut self, name: &str, spec: FileSpec) -> File {
        let (file, mut tree) = (File::named(name), spec.tree);
        for numbers in spec.reserved {
            push(&mut tree["reserved"], file.registers(numbers).text());
        }
        let saves = spec.save_costs.into_iter();
        let saves = saves.map(|(own, cost)| ("save_cost", file.registers(own).text(), cost));
        let steps = spec.occupancy_costs.into_iter();
        let steps = steps.map(|(own, cost)| ("occupancy_cost", file.register(own).text(), cost));
        for (table, key, cost) in saves.chain(steps) {
            define(&mut tree[table], &key, json!(cost), &mut self.repeated);
        }
        define(&mut self.tree["files"], name, tree, &mut self.repeated);
        file
    }

    /// Adds a class.
    pub fn class(&mut self, name: &str, class: Class) -> Place {
        define(&mut self.tree["classes"], name, class.0, &mut self.repeated);
        Place::class(name)
    }

    /// Adds a type.
    pub fn value_type(&mut self, name: &str, place: impl Into<Place>) -> Type {
        let place = json!(place.into().0);
        define(&mut self.tree["types"], name, place, &mut self.repeated);
        Type::named(name)
    }

    /// Adds an op. A [`Form`](super::Form) stands for the op that has only that.
    pub fn op(&mut self, name: &str, op: impl Into<Op>) -> OpName {
        define(&mut self.tree["ops"], name, op.into().0, &mut self.repeated);
        OpName::named(name)
    }

    /// Adds a move.
    pub fn add_move(&mut self, mv: Move) {
        push(&mut self.tree["moves"], mv.0);
    }

    /// Registers that are saved together. The cost is paid for every `per` of them that are written,
    /// or else once for all.
    pub fn save_group(&mut self, registers: &[Registers], per: Option<u32>, cost: u64) {
        let registers = Vec::from_iter(registers.iter().map(Registers::text));
        let mut group = json!({ "registers": registers, "cost": cost });
        if let Some(per) = per {
            group["per"] = json!(per);
        }
        push(&mut self.tree["saves"], group);
    }

    /// What it costs, once, that any slot of this stack is used.
    pub fn frame_cost(&mut self, stack: &File, cost: u64) {
        let group = json!({ "registers": [stack.name()], "cost": cost });
        push(&mut self.tree["saves"], group);
    }

    pub(super) fn tree(&self) -> Result<Tree, Diagnostic> {
        match &self.repeated {
            Some(name) => Err(Diagnostic::general(
                format!("the key `{name}` appears twice"),
                "remove or rename one",
            )),
            None => Ok(self.tree.clone()),
        }
    }
}

fn define(table: &mut Tree, name: &str, definition: Tree, repeated: &mut Option<String>) {
    if !std::mem::replace(&mut table[name], definition).is_null() {
        repeated.get_or_insert(name.into());
    }
}
