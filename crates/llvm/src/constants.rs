//! What it costs to make a constant.

use super::Costs;
use super::architecture::Architecture;
use super::description::{Instruction, Kind};

/// What x86 takes for a small constant where it has to keep the flags.
pub const X86_MOVE_BYTES: u64 = 6;

pub fn cost(architecture: Architecture, instruction: &Instruction, costs: &Costs) -> u64 {
    let is_load = instruction.kind == Kind::ConstantLoad;
    if costs.is_size
        && let Some(bytes) = bytes(architecture, instruction)
    {
        return bytes;
    }
    let last = if is_load {
        costs.reload
    } else {
        costs.constant
    };
    last + costs.constant * (length(architecture, instruction) - 1)
}

/// How many instructions it becomes.
fn length(architecture: Architecture, instruction: &Instruction) -> u64 {
    let value = instruction.immediates.get(&1).map(|&value| value as u64);
    match (architecture, instruction.opcode.as_str(), value) {
        (Architecture::AArch64, "MOVi32imm", Some(value)) => wide_moves(value, 32),
        (Architecture::AArch64, "MOVi64imm", Some(value)) => wide_moves(value, 64),
        (Architecture::AArch64, opcode, _) if opcode.starts_with("MOVaddr") => 2,
        (
            _,
            "LOADgot" | "MOVi32imm" | "t2MOVi32imm" | "LDRLIT_ga_pcrel" | "tLDRLIT_ga_pcrel",
            _,
        ) => 2,
        (_, "tLDRpci_pic" | "t2LDRpci_pic" | "PseudoMovAddr" | "LDIWRdK" | "FRMIDX", _) => 2,
        (_, "LDRLIT_ga_pcrel_ldr" | "MOV32r1" | "MOV32r_1", _) => 2,
        (_, "MOV_ga_pcrel" | "MOV_ga_pcrel_ldr" | "t2MOV_ga_pcrel", _) => 3,
        _ => 1,
    }
}

/// AArch64 makes a repeated run of ones at once, and anything else 16 bits at a time.
fn wide_moves(value: u64, bits: u32) -> u64 {
    let chunks = (0..bits / 16).map(|chunk| (value >> (16 * chunk)) as u16);
    let unlike = |filler: u16| chunks.clone().filter(|&chunk| chunk != filler).count();
    let whole = match bits {
        32 => u64::from(value as u32) * 0x1_0000_0001,
        _ => value,
    };
    let mut periods = [2, 4, 8, 16, 32].into_iter();
    let period = periods.find(|&period| whole.rotate_left(period) == whole);
    let edges = (whole ^ whole.rotate_left(1)).count_ones();
    if edges == 2 * (64 / period.unwrap_or(64)) {
        return 1;
    }
    unlike(0).min(unlike(u16::MAX)).max(1) as u64
}

/// Where that is not the usual for each instruction. On x86 it includes a prefix, which a short
/// encoding saves.
fn bytes(architecture: Architecture, instruction: &Instruction) -> Option<u64> {
    let opcode = instruction.opcode.as_str();
    let is_small = |position| {
        let value = instruction.immediates.get(&position);
        value.is_some_and(|value| (-32..32).contains(value))
    };
    match architecture {
        Architecture::X86 | Architecture::X86_64 => Some(match opcode {
            "MOV32r0" | "MOV8ri" => 3,
            "V_SET0" | "FsFLD0SS" | "FsFLD0SD" | "MOV32ImmSExti8" | "MOV64ImmSExti8" => 3,
            "V_SETALLONES" | "MOV16ri" | "MOV32r1" | "MOV32r_1" => 4,
            "MOV64ri" => 10,
            "MOV64ri32" => 7,
            "MOV32ri" | "MOV32ri64" => 6,
            _ if instruction.frame_index.is_some() => 5,
            _ => 7,
        }),
        Architecture::RiscV => match opcode {
            "COPY" => Some(2),
            "ADDI" if instruction.frame_index.is_none() && is_small(2) => Some(2),
            "LUI" if is_small(1) => Some(2),
            _ => None,
        },
        _ => None,
    }
}
