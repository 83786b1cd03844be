//! Other files' registers, in which the values of one bank may wait: x86's masks in general and
//! vector registers, and a GPU's vectors in accumulators.

use itertools::Itertools;

use super::description::{Function, Phase};
use super::geometry::{Bank, Geometry};
use super::liveness::peak;
use super::lowering::Code;

/// A general register is read and written at least so wide by a move of a mask.
const LEAST_BYTES: u32 = 4;
const LEAST_VECTOR_BITS: u32 = 128;

pub struct Refuge {
    pub home: Bank,
    pub banks: Vec<Bank>,
}

/// How much of a register in that bank a value of so many bytes takes. In a vector, each bit of a
/// mask becomes a byte.
pub fn bytes_in(geometry: &Geometry, bank: Bank, bytes: u32) -> u32 {
    if geometry.bits(bank) >= LEAST_VECTOR_BITS {
        8 * bytes
    } else {
        bytes.max(LEAST_BYTES)
    }
}

impl Refuge {
    pub fn of(function: &Function, geometry: &Geometry, code: &Code) -> Option<Self> {
        let (&home, others) = function.refuge.split_first()?;
        let (home, all) = (geometry.bank_of(home)?, geometry.banks());
        let is_at_home = |name| code.names.all[name].bank == home;
        // Accumulators cost waves too, unless the vectors have cost all but one already.
        if function.phase == Phase::Gpu
            && peak(function, &code.blocks, is_at_home) <= all[&home].len()
        {
            return None;
        }
        let names = code.names.all.values().filter(|name| name.bank == home);
        let bytes = names.map(|name| name.bytes).max()?;
        let fits = |own: &Bank| {
            geometry
                .carrier(all[own][0], bytes_in(geometry, *own, bytes))
                .is_some()
        };
        let files = others
            .iter()
            .filter_map(|&class| Some(geometry.bank_of(class)?.0));
        let banks =
            files.filter_map(|file| all.keys().copied().filter(|own| own.0 == file).find(fits));
        let banks = banks.collect_vec();
        (!banks.is_empty()).then_some(Self { home, banks })
    }
}
