//! ARM's register lists. After allocation, LLVM joins a row of loads or of stores into one
//! instruction if their registers ascend with their addresses.

use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::target::Location;

use crate::translation::Translation;

const INSTRUCTION_BYTES: u64 = 4;
/// A VFP offset is a count of words, and this bit is its sign.
const VFP_SIGN: i64 = 0x100;

/// From one access to that at the address before.
pub struct Link {
    /// Its position among all steps.
    pub earlier: usize,
    /// The operand that is loaded or stored, in both.
    pub operand: usize,
    is_vfp: bool,
    saving: u64,
}

struct Access<'a> {
    opcode: &'a str,
    /// The virtual register. `None` is the frame.
    base: Option<u32>,
    offset: i64,
    bytes: i64,
    operand: usize,
    saving: u64,
}

impl Link {
    /// A list of VFP registers has no holes.
    pub fn saving(&self, earlier: Location, own: Location) -> u64 {
        let is_joined = own.start == earlier.end() || (!self.is_vfp && own.start > earlier.start);
        if is_joined { self.saving } else { 0 }
    }
}

/// Each with the position of its step.
pub fn links(translation: &Translation, allocation: &Allocation) -> Vec<(usize, Link)> {
    let accesses = allocation.steps().map(|step| access(translation, step));
    let rows = accesses
        .enumerate()
        .chunk_by(|(_, own)| own.as_ref().map(|own| (own.opcode, own.base)));
    let mut links = Vec::new();
    for (_, row) in &rows {
        let row = row.filter_map(|(step, own)| Some((step, own?)));
        let row = row.sorted_by_key(|(_, own)| own.offset).collect_vec();
        for ((earlier, before), (step, own)) in row.iter().tuple_windows() {
            if own.offset == before.offset + own.bytes && own.operand == before.operand {
                let link = Link {
                    earlier: *earlier,
                    operand: own.operand,
                    is_vfp: own.opcode.starts_with('V'),
                    saving: own.saving,
                };
                links.push((*step, link));
            }
        }
    }
    links
}

fn access<'a>(translation: &'a Translation, step: &Step) -> Option<Access<'a>> {
    let Action::Run { inst, .. } = step.action else {
        return None;
    };
    let operation = translation.operation(inst).0;
    let instruction = operation.instructions.first()?;
    let (opcode, immediate) = (
        instruction.opcode.as_str(),
        *instruction.immediates.get(&2)?,
    );
    let words = if immediate & VFP_SIGN == 0 {
        immediate
    } else {
        VFP_SIGN - immediate
    };
    let (offset, bytes) = match opcode {
        "LDRi12" | "STRi12" | "t2LDRi12" | "t2STRi12" => (immediate, 4),
        "tLDRi" | "tSTRi" => (4 * immediate, 4),
        "VLDRS" | "VSTRS" => (4 * words, 4),
        "VLDRD" | "VSTRD" => (4 * words, 8),
        _ => return None,
    };
    let program = &translation.instance.program;
    let runs = program.blocks[program.insts[inst].block].freq.as_f64();
    Some(Access {
        opcode,
        base: instruction.operand(1).and_then(|own| own.r#virtual),
        offset,
        bytes,
        operand: operation.binding(instruction.id, 0)?.slots[0],
        // Where it is hot, an instruction is worth more than its bytes.
        saving: INSTRUCTION_BYTES * u64::from(1 + (runs as u64).max(1).ilog2()),
    })
}
