//! The largest input that is accepted. `docs/format.md` lists these.

pub const FILE_BYTES: u64 = 64 << 20;
pub const CERTIFICATE_BYTES: u64 = 256 << 20;
/// Targets that extend one another.
pub const EXTENSIONS: usize = 16;
pub const FILES: usize = 256;
pub const REGISTERS_PER_FILE: u64 = 65_536;
pub const REGISTERS: u64 = 262_144;
pub const WIDTH: u64 = 1024;
/// The least common multiple of the alignments in one unlimited file.
pub const SLOT_ALIGN: u64 = 1024;
pub const OPERANDS: usize = 4096;
/// The ways in which a form can keep its `at_most` relations.
pub const QUOTA_CASES: u64 = 256;
/// The combinations of steps in all files' `occupancy_cost`.
pub const OCCUPANCY_TIERS: u64 = 4096;
/// The names in an op's `reads`, and in its `writes`.
pub const EFFECTS: usize = 256;
pub const LANES: u64 = 32;
pub const SAVE_GROUPS: usize = 256;
/// Those of them that have an unlimited file.
pub const SAVE_GROUPS_WITH_SLOTS: usize = 2;
/// Blocks with `frame`.
pub const FRAMES: usize = 32;
/// Lines of `code`, in all blocks.
pub const INSTRUCTIONS: usize = 1_000_000;
/// The magnitude of a constant in a relation.
pub const CONSTANT: u64 = 1 << 31;
/// Warnings of one kind; further ones would bury the result.
pub const WARNINGS: usize = 5;
