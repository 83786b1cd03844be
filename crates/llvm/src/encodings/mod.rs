//! The shorter encodings that an instruction has with certain registers.

mod riscv;
mod thumb;
mod x86;

use super::Function;
use super::architecture::Architecture;
use super::description::Instruction;

/// One bit for each register, by its number in the instruction set.
pub type Numbers = u32;

#[derive(Clone, Default)]
pub struct Short {
    /// In bytes.
    pub saving: u64,
    /// Operands, by position, and the registers that each has to be among.
    pub registers: Vec<(u32, Numbers)>,
    /// Two operands that have to be one register.
    pub tie: Option<[u32; 2]>,
}

impl Short {
    fn new(saving: u64, positions: &[u32], numbers: Numbers) -> Self {
        Self {
            saving,
            registers: positions.iter().map(|&own| (own, numbers)).collect(),
            tie: None,
        }
    }

    /// One for each use that the first operand may be tied to.
    fn tied_to(self, uses: &[u32]) -> Vec<Self> {
        let tied = |&used: &u32| Self {
            tie: Some([0, used]),
            ..self.clone()
        };
        uses.iter().map(tied).collect()
    }
}

/// Lists of alternatives, whose savings add up. The first list matters most.
pub fn of_instruction(function: &Function, instruction: &Instruction) -> Vec<Vec<Short>> {
    match function.architecture() {
        Architecture::RiscV if function.has_feature("c") || function.has_feature("zca") => {
            vec![riscv::compressed(instruction)]
        }
        Architecture::Thumb2 => vec![thumb::narrow(instruction)],
        Architecture::X86_64 => x86::shorter(function, instruction),
        _ => Vec::new(),
    }
}

/// What a move of so many bits saves if all its registers are among the first eight.
pub fn of_move(architecture: Architecture, bits: u32, has_slot: bool) -> u64 {
    match architecture {
        // A whole general register has the prefix anyway.
        Architecture::X86_64 => u64::from(bits != 64),
        Architecture::Thumb2 if has_slot && bits == 32 => 2,
        _ => 0,
    }
}
