//! What a machine offers: files, types, ops and moves.

mod form;
mod moves;
mod place;
mod saves;

use cranelift_entity::{PrimaryMap, entity_impl};
pub use form::{Comparison, Form, Operand, Quota, Relation, Rule, Side};
use itertools::Itertools;
pub use moves::{Lane, Move, SlotRun};
pub use place::{Location, Place, RegisterSet, Shape};
pub use saves::SaveGroup;

use crate::budget::checkpoint;
use crate::cost::MoveKind;

/// Register numbers in an unlimited file stay below this, so that sums of them fit in `u32`.
pub const SLOT_LIMIT: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(u32);
entity_impl!(FileId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(u32);
entity_impl!(TypeId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId(u32);
entity_impl!(OpId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MoveId(u32);
entity_impl!(MoveId);

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub files: PrimaryMap<FileId, File>,
    pub types: PrimaryMap<TypeId, Type>,
    pub ops: PrimaryMap<OpId, Op>,
    pub moves: PrimaryMap<MoveId, Move>,
    pub saves: Vec<SaveGroup>,
}

#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    /// `None` for an unlimited file.
    pub count: Option<u32>,
    pub memory: bool,
    pub bits: Option<u64>,
    /// Empty when the registers are numbered.
    pub register_names: Vec<String>,
    /// One per register, or empty when none has a save cost.
    pub save_costs: Vec<u64>,
    /// Rising registers, each with what it costs that the highest one used is this or a later one.
    pub occupancy_costs: Vec<(u32, u64)>,
    /// In an unlimited file, the least common multiple of its classes' alignments.
    pub slot_align: u32,
    /// In an unlimited file, the width of its widest class.
    pub slot_width: u32,
}

impl File {
    /// What it costs to use the first `registers`.
    pub fn occupancy_cost(&self, registers: u32) -> u64 {
        self.occupancy_costs
            .iter()
            .rfind(|step| step.0 < registers)
            .map_or(0, |step| step.1)
    }

    /// The distance between slots of an unlimited file at which each suits every class and overlaps
    /// no other.
    pub fn stride(&self) -> u32 {
        self.slot_width.next_multiple_of(self.slot_align)
    }
}

#[derive(Clone, Debug)]
pub struct Type {
    pub name: String,
    /// Whether a problem made it, for a value that is pinned or may not be spilled.
    pub is_restriction: bool,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct Op {
    pub name: String,
    pub forms: Vec<Form>,
    pub pure: bool,
    pub terminator: bool,
    /// `None` makes it a barrier, which no instruction crosses.
    pub effects: Option<Effects>,
    /// Defs that only come with the result. Where they are `_`, a derived op that is pure stands in.
    pub flags: Vec<usize>,
    /// Whether it stands in for the op of its name, with operands in parts or without its flags.
    pub is_derived: bool,
}

/// What an op reads and writes besides its operands, in lower case.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

impl Target {
    pub fn is_unlimited(&self, file: FileId) -> bool {
        self.files[file].count.is_none()
    }

    /// Whether a value of this type may stay in the location.
    pub fn admits(&self, ty: Option<TypeId>, location: Location) -> bool {
        ty.is_none_or(|ty| self.types[ty].place.contains(location))
    }

    /// The part of `place` in which a value of this type may stay.
    pub fn narrow(&self, place: &Place, ty: Option<TypeId>) -> Place {
        ty.map_or_else(
            || place.clone(),
            |ty| place.intersection(&self.types[ty].place),
        )
    }

    /// Whether a location counts against a quota. Slots have no fixed numbers, so only their width
    /// tells.
    pub fn counts(&self, quota: &Place, location: Location) -> bool {
        quota.contains(if self.is_unlimited(location.file) {
            Location {
                start: 0,
                ..location
            }
        } else {
            location
        })
    }

    /// The part of `place` that does not count against a quota.
    pub fn outside(&self, place: &Place, quota: &Place) -> Place {
        place.filter(
            |file| self.is_unlimited(file),
            |location| !self.counts(quota, location),
        )
    }

    /// The part of a place that is memory, or the part that is not.
    pub fn part(&self, place: &Place, is_memory: bool) -> Place {
        place
            .shapes()
            .iter()
            .filter(|shape| self.files[shape.file].memory == is_memory)
            .cloned()
            .collect()
    }

    /// Every location that anything can read or write.
    pub fn everywhere(&self) -> Place {
        let forms = self
            .ops
            .values()
            .flat_map(|op| &op.forms)
            .chain(self.moves.values().map(|mv| &mv.form));
        forms
            .flat_map(|form| &form.operands)
            .flat_map(|operand| operand.place.shapes())
            .cloned()
            .collect()
    }

    /// The registers of a finite file that come after its first `kept`.
    pub fn registers_after(&self, file: FileId, kept: u32) -> Location {
        Location {
            file,
            start: kept,
            width: self.files[file].count.unwrap_or(0).saturating_sub(kept),
        }
    }

    pub fn move_kind(&self, from: Location, to: Location) -> MoveKind {
        if self.files[to.file].memory {
            MoveKind::Spill
        } else if self.files[from.file].memory {
            MoveKind::Reload
        } else if from.file == to.file {
            MoveKind::Copy
        } else {
            MoveKind::CrossBank
        }
    }

    pub fn location_name(&self, location: Location) -> String {
        let file = &self.files[location.file];
        checkpoint(1);
        if location.width > 1 {
            format!("{}[{}:{}]", file.name, location.start, location.end() - 1)
        } else if file.count.is_none() {
            format!("{}[{}]", file.name, location.start)
        } else if let Some(name) = file.register_names.get(location.start as usize) {
            name.clone()
        } else {
            format!("{}{}", file.name, location.start)
        }
    }

    /// The file's name, and after a colon the width if that is not 1.
    pub fn bank_name(&self, bank: Location) -> String {
        let name = &self.files[bank.file].name;
        if bank.width == 1 {
            name.clone()
        } else {
            format!("{name}:{}", bank.width)
        }
    }

    /// A run of a finite file as `r3..r5`.
    pub fn range_name(&self, run: Location) -> String {
        let ends = [run.start, run.end() - 1].into_iter().dedup();
        ends.map(|number| self.location_name(Location::register(run.file, number)))
            .join("..")
    }

    /// Takes registers out of every place.
    pub fn reserve(&mut self, registers: &RegisterSet) {
        let op_forms = self.ops.values_mut().flat_map(|op| &mut op.forms);
        let forms = op_forms.chain(self.moves.values_mut().map(|mv| &mut mv.form));
        let places = forms
            .flat_map(|form| &mut form.operands)
            .map(|operand| &mut operand.place);
        for place in places.chain(self.types.values_mut().map(|ty| &mut ty.place)) {
            *place = place.without(registers);
        }
    }
}
