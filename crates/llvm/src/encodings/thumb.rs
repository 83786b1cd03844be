//! Thumb-2's narrow instructions.

use super::{Numbers, Short};
use crate::description::Instruction;

/// r0 to r7.
const LOW: Numbers = 0xff;

pub fn narrow(instruction: &Instruction) -> Vec<Short> {
    let low = |positions: &[u32]| Short::new(2, positions, LOW);
    let fits = |position: u32, count: i64, size: i64| {
        let immediate = instruction.immediates.get(&position);
        immediate.is_some_and(|own| (0..count * size).contains(own) && own % size == 0)
    };
    // Most narrow arithmetic sets the flags.
    let may_set_flags = instruction.flags.writes || !instruction.flags.are_live;
    match instruction.opcode.trim_start_matches("t2") {
        "LDRi12" | "STRi12" | "ADDri" if instruction.frame_index.is_some() => vec![low(&[0])],
        "LDRi12" | "STRi12" if fits(2, 32, 4) => vec![low(&[0, 1])],
        "LDRHi12" | "STRHi12" if fits(2, 32, 2) => vec![low(&[0, 1])],
        "LDRBi12" | "STRBi12" if fits(2, 32, 1) => vec![low(&[0, 1])],
        "LDRs" | "LDRHs" | "LDRBs" | "LDRSHs" | "LDRSBs" | "STRs" | "STRHs" | "STRBs"
            if fits(3, 1, 1) =>
        {
            vec![low(&[0, 1, 2])]
        }
        "UXTB" | "UXTH" | "SXTB" | "SXTH" if fits(2, 1, 1) => vec![low(&[0, 1])],
        "REV" | "REV16" | "REVSH" | "TSTrr" => vec![low(&[0, 1])],
        "CMPri" if fits(1, 256, 1) => vec![low(&[0])],
        "ADDrr" => {
            let mut shorts = low(&[]).tied_to(&[1, 2]);
            shorts.extend(may_set_flags.then(|| low(&[0, 1, 2])));
            shorts
        }
        _ if !may_set_flags => Vec::new(),
        "MOVi" if fits(1, 256, 1) => vec![low(&[0])],
        "ADDri" | "SUBri" if fits(2, 8, 1) => vec![low(&[0, 1])],
        "ADDri" | "SUBri" if fits(2, 256, 1) => low(&[0]).tied_to(&[1]),
        "RSBri" if fits(2, 1, 1) => vec![low(&[0, 1])],
        "SUBrr" => vec![low(&[0, 1, 2])],
        "LSLri" | "LSRri" | "ASRri" | "MVNr" => vec![low(&[0, 1])],
        "ANDrr" | "EORrr" | "ORRrr" | "ADCrr" | "MUL" => low(&[0, 1, 2]).tied_to(&[1, 2]),
        "BICrr" | "SBCrr" | "LSLrr" | "LSRrr" | "ASRrr" | "RORrr" => low(&[0, 2]).tied_to(&[1]),
        _ => Vec::new(),
    }
}
