//! RISC-V's compressed instructions.

use super::{Numbers, Short};
use crate::description::Instruction;

/// x8 to x15, and f8 to f15.
const POPULAR: Numbers = 0xff00;

pub fn compressed(instruction: &Instruction) -> Vec<Short> {
    let popular = |positions: &[u32]| Short::new(2, positions, POPULAR);
    let immediate = instruction.immediates.get(&2).copied();
    let is_small = immediate.is_some_and(|own| (-32..32).contains(&own));
    let is_offset =
        |size: i64| immediate.is_some_and(|own| (0..32 * size).contains(&own) && own % size == 0);
    match instruction.opcode.as_str() {
        "LW" | "SW" if is_offset(4) => vec![popular(&[0, 1])],
        "LD" | "SD" | "FLD" | "FSD" if is_offset(8) => vec![popular(&[0, 1])],
        "ADDI" if instruction.frame_index.is_some() => vec![popular(&[0])],
        // With 0 it is a move, which takes any registers.
        "ADDI" if is_small && immediate != Some(0) => popular(&[]).tied_to(&[1]),
        "ADDIW" if is_small => popular(&[]).tied_to(&[1]),
        "SLLI" => popular(&[]).tied_to(&[1]),
        "ADD" => popular(&[]).tied_to(&[1, 2]),
        "ANDI" if is_small => popular(&[0]).tied_to(&[1]),
        "SRLI" | "SRAI" => popular(&[0]).tied_to(&[1]),
        "AND" | "OR" | "XOR" | "ADDW" => popular(&[0, 1, 2]).tied_to(&[1, 2]),
        "SUB" | "SUBW" => popular(&[0, 2]).tied_to(&[1]),
        // The other operand is then x0.
        "BEQ" | "BNE" if instruction.operand(1).is_none() => vec![popular(&[0])],
        _ => Vec::new(),
    }
}
