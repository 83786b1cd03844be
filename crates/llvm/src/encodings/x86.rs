//! The prefixes and the bytes of an address that x86-64 can do without.

use itertools::Itertools;

use super::{Numbers, Short};
use crate::Function;
use crate::description::Instruction;

/// Those that need no REX prefix, and of their lowest bytes.
const OLD: Numbers = 0xff;
const OLD_BYTES: Numbers = 0xf;
const ACCUMULATOR: Numbers = 1;
/// As a base, rbp and r13 need a displacement, and r12 needs an index byte.
const NEED_DISPLACEMENT: Numbers = 1 << 5 | 1 << 13;
const NEEDS_INDEX: Numbers = 1 << 12;

pub fn shorter(function: &Function, instruction: &Instruction) -> Vec<Vec<Short>> {
    let mut lists = vec![without_prefix(function, instruction)];
    let immediate = |position: u32| instruction.immediates.get(&position).copied();
    let opcode = instruction.opcode.as_str();
    // An address is a base, a scale, an index, a displacement and a segment.
    let is_base = |&base: &u32| {
        matches!(immediate(base + 1), Some(1 | 2 | 4 | 8)) && immediate(base + 3).is_some()
    };
    if let Some(base) = instruction
        .operands
        .iter()
        .map(|own| own.position)
        .find(is_base)
    {
        let has_index = instruction.operand(base + 2).is_some();
        let mut awkward = if has_index { 0 } else { NEEDS_INDEX };
        if immediate(base + 3) == Some(0) {
            awkward |= NEED_DISPLACEMENT;
        }
        lists.push(vec![Short::new(1, &[base], !awkward)]);
    }
    let has_long_immediate = instruction
        .immediates
        .values()
        .any(|&own| i8::try_from(own).is_err());
    let operations = ["ADD", "SUB", "AND", "OR", "XOR", "CMP", "TEST"];
    if has_long_immediate
        && opcode.contains("ri")
        && operations.iter().any(|own| opcode.starts_with(own))
    {
        lists.push(vec![Short::new(1, &[0], ACCUMULATOR)]);
    }
    lists
}

fn without_prefix(function: &Function, instruction: &Instruction) -> Vec<Short> {
    let opcode = instruction.opcode.as_str();
    let is_exception = ["LEA64_32", "CALL64", "JMP64", "MOV32ri64", "TCRETURN"];
    let is_wide = opcode.contains("64") && !is_exception.iter().any(|own| opcode.starts_with(own));
    // Vector extensions have prefixes of their own, and copies are priced as moves.
    let has_other_prefix = opcode.starts_with(['V', 'K']) && !opcode.starts_with("V_SET");
    if is_wide || has_other_prefix || ["COPY", "SUBREG_TO_REG", "INLINEASM"].contains(&opcode) {
        return Vec::new();
    }
    let virtuals = instruction
        .operands
        .iter()
        .filter(|own| own.r#virtual.is_some());
    let registers = virtuals.map(|operand| {
        let class = &function.classes[&operand.class];
        let sample = class.members.first().map(|own| &function.registers[own]);
        let mut parts = sample.into_iter().flat_map(|own| &own.parts);
        let part = parts.find(|part| part.index == operand.part);
        let is_byte = part.map_or(class.bytes == 1, |part| part.bits == 8);
        (operand.position, if is_byte { OLD_BYTES } else { OLD })
    });
    vec![Short {
        saving: 1,
        registers: registers.collect_vec(),
        tie: None,
    }]
}
