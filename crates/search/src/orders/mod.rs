//! The orders in which a program's instructions may run.

mod dependences;
mod nearest;
mod permutation;
mod schedule;

pub use dependences::Dependences;
pub use nearest::Nearest;
use oa_core::allocation::Allocation;
use oa_core::program::{Inst, Program};
pub use permutation::Permutation;
pub use schedule::low_pressure;

/// All instructions, block by block.
pub type Order = Vec<Inst>;

pub fn given(program: &Program) -> Order {
    of(program, &Allocation::default())
}

pub fn of(program: &Program, allocation: &Allocation) -> Order {
    let blocks = program.blocks.keys();
    blocks
        .flat_map(|block| allocation.order(program, block))
        .copied()
        .collect()
}
