//! What the plugin says about a machine function, and about an allocation that LLVM made of it.

use std::collections::BTreeMap;

use serde::Deserialize;

pub type RegisterId = u32;
pub type ClassId = u32;
/// One of LLVM's sub-register indices; 0 is the whole register.
pub type PartId = u32;

#[derive(Deserialize)]
pub struct Function {
    pub name: String,
    pub triple: String,
    pub phase: Phase,
    pub processor: String,
    /// Whether a GPU runs 64 threads at once.
    pub has_wide_waves: bool,
    /// Of the processor's features, those that prices depend on.
    pub features: Vec<String>,
    /// Whether it has debug information.
    pub has_variables: bool,
    pub is_big_endian: bool,
    /// Whether its frame has objects before any is spilled.
    pub has_locals: bool,
    /// Whether it may use memory below the stack pointer.
    pub has_red_zone: bool,
    /// Whether LLVM may set its frame up after the entry.
    pub can_wrap: bool,
    /// The tuples that one instruction copies.
    pub groups: Vec<ClassId>,
    /// A class whose values may wait in the registers of others, and then those.
    pub refuge: Vec<ClassId>,
    /// Why the function cannot be expressed, if the plugin knows.
    pub obstacle: Option<String>,
    /// Only for reordering, as is each instruction's `scheduling`.
    pub model: Option<Processor>,
    pub classes: BTreeMap<ClassId, Class>,
    pub registers: BTreeMap<RegisterId, Register>,
    /// The registers that each kind of call preserves.
    pub masks: Vec<Vec<RegisterId>>,
    pub virtuals: BTreeMap<u32, ClassId>,
    pub blocks: Vec<Block>,
}

/// LLVM's model of the processor.
#[derive(Debug, Deserialize)]
pub struct Processor {
    /// In micro-ops.
    pub issue_width: u32,
    /// How many micro-ops may wait to run out of order.
    pub window: usize,
    pub load_latency: u32,
    /// How many there are of each kind.
    pub units: Vec<usize>,
}

#[derive(Debug, Deserialize)]
pub struct Scheduling {
    /// Whether nothing may cross it.
    pub is_boundary: bool,
    /// The instructions that it must follow, for anything but the registers that are being allocated.
    pub after: Vec<u32>,
    pub latency: u32,
    pub micro_ops: u32,
    /// Kinds of unit, and for how many cycles it takes one.
    pub resources: Vec<(usize, u32)>,
}

/// Which registers are being allocated.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Last,
    Vectors,
    Gpu,
}

#[derive(Deserialize)]
pub struct Class {
    pub name: String,
    /// How much of a register its spills and copies are sure to move.
    pub bytes: u32,
    /// The largest class of such registers.
    pub family: ClassId,
    pub members: Vec<RegisterId>,
    /// What a tuple consists of. Empty for other registers.
    pub lanes: Vec<Lane>,
}

#[derive(Deserialize)]
pub struct Lane {
    pub part: PartId,
    pub class: ClassId,
}

#[derive(Deserialize)]
pub struct Register {
    pub name: String,
    pub encoding: u32,
    /// Sub-registers, at any depth.
    pub parts: Vec<Part>,
    /// Whether a function that writes it has to save it.
    pub saved: bool,
}

#[derive(Deserialize)]
pub struct Part {
    pub index: PartId,
    pub register: RegisterId,
    pub offset: u32,
    pub bits: u32,
}

#[derive(Deserialize)]
pub struct Block {
    pub freq: f64,
    /// It is the rest of the machine block before it, after a call that may unwind.
    pub is_rest: bool,
    pub live_ins: Vec<Operand>,
    pub code: Vec<Instruction>,
    pub edges: Vec<Edge>,
}

#[derive(Deserialize)]
pub struct Edge {
    pub to: usize,
    pub freq: f64,
    pub can_split: bool,
}

#[derive(Deserialize)]
pub struct Instruction {
    pub id: u32,
    pub opcode: String,
    #[serde(default)]
    pub kind: Kind,
    pub is_terminator: bool,
    pub unwinding: Option<Unwinding>,
    /// With debug information, its file and line.
    pub source: Option<String>,
    pub mask: Option<usize>,
    /// A GPU's execution mask.
    pub writes_mask: bool,
    /// Only those in registers that are being allocated.
    pub operands: Vec<Operand>,
    /// By position.
    pub immediates: BTreeMap<u32, i64>,
    /// The position of an operand that is an object of the frame.
    pub frame_index: Option<u32>,
    pub needs_frame: bool,
    #[serde(default)]
    pub flags: Flags,
    #[serde(default)]
    pub folds: Vec<Fold>,
    /// A tied use, and the operand that may change places with it.
    pub commutes: Option<[u32; 2]>,
    pub scheduling: Option<Scheduling>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unwinding {
    /// A call that ends its block, since an exception may leave it for a landing pad.
    Leaves,
    /// The label that starts a landing pad. Its operands and its mask are the unwinder's.
    Lands,
}

/// What an instruction does with the condition flags, or on AVR with `r0`.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Flags {
    pub reads: bool,
    pub writes: bool,
    /// After it.
    pub are_live: bool,
}

/// Operands that may be one place in memory.
#[derive(Clone, Default, Deserialize)]
pub struct Fold {
    pub positions: Vec<u32>,
    /// The instruction whose load is folded. Without one, the place is a stack slot.
    pub constant: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Other,
    Copy,
    Undefined,
    Constant,
    ConstantLoad,
}

/// A physical register, or `part` of a register of `class` that holds a virtual one from `lane` on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Operand {
    pub position: u32,
    pub physical: Option<RegisterId>,
    pub r#virtual: Option<u32>,
    pub class: ClassId,
    /// A class of the refuge that the instruction takes as well.
    pub other_class: Option<ClassId>,
    pub lane: usize,
    pub part: PartId,
    pub is_def: bool,
    pub is_undef: bool,
    pub is_early: bool,
    pub tied: Option<u32>,
}

/// An instruction after one of LLVM's allocators.
#[derive(Deserialize)]
pub struct Allocated {
    /// `None` if the allocator inserted it.
    pub id: Option<u32>,
    pub opcode: String,
    pub is_copy: bool,
    pub stores: bool,
    pub slot: Option<i64>,
    pub operands: Vec<Assigned>,
}

#[derive(Deserialize)]
pub struct Assigned {
    pub position: u32,
    pub is_def: bool,
    pub is_implicit: bool,
    pub register: RegisterId,
    /// Sub-registers, at any depth. Only for copies and inserted code.
    #[serde(default)]
    pub parts: Vec<RegisterId>,
    /// The virtual register that it was split from.
    pub r#virtual: Option<u32>,
}

impl Block {
    pub fn has(&self, unwinding: Unwinding) -> bool {
        let mut ends = self.code.first().into_iter().chain(self.code.last());
        ends.any(|own| own.unwinding == Some(unwinding))
    }
}

impl Instruction {
    pub fn ends_block(&self) -> bool {
        self.is_terminator || self.unwinding == Some(Unwinding::Leaves)
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.kind, Kind::Constant | Kind::ConstantLoad)
    }

    pub fn operand(&self, position: u32) -> Option<&Operand> {
        self.operands.iter().find(|own| own.position == position)
    }
}

impl Function {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| &block.code)
    }

    pub fn part(&self, whole: RegisterId, index: PartId) -> Option<RegisterId> {
        let mut parts = self.registers.get(&whole)?.parts.iter();
        if index == 0 {
            Some(whole)
        } else {
            parts
                .find(|part| part.index == index)
                .map(|part| part.register)
        }
    }

    pub fn contains(&self, whole: RegisterId, part: RegisterId) -> bool {
        whole == part
            || self.registers[&whole]
                .parts
                .iter()
                .any(|own| own.register == part)
    }

    /// The classes of a tuple's lanes, or else just the class.
    pub fn lane_classes(&self, class: ClassId) -> Vec<ClassId> {
        let lanes = &self.classes[&class].lanes;
        if lanes.is_empty() {
            vec![class]
        } else {
            lanes.iter().map(|lane| lane.class).collect()
        }
    }

    /// The registers of a tuple's lanes, or else just the member.
    pub fn lanes(&self, class: ClassId, member: RegisterId) -> Option<Vec<RegisterId>> {
        let lanes = &self.classes[&class].lanes;
        if lanes.is_empty() {
            Some(vec![member])
        } else {
            lanes
                .iter()
                .map(|lane| self.part(member, lane.part))
                .collect()
        }
    }
}
