//! The orders in which a program's instructions may run.
//!
//! | module | holds | can a mistake in it make a bound false? |
//! | --- | --- | --- |
//! | `accesses`, `dependences`, `permutation` | which orders there are, and each as a program | yes |
//! | `bound` | sets of orders, and one program that is no dearer than any of a set | yes |
//! | `improve` | the ways of finding good orders | no |

mod accesses;
pub mod bound;
mod dependences;
pub mod improve;
mod permutation;

use std::borrow::Cow;

use cranelift_entity::SecondaryMap;
pub use dependences::Dependences;
use oa_core::allocation::Allocation;
use oa_core::budget::Budget;
use oa_core::instance::Instance;
use oa_core::program::{Inst, Program};
use oa_core::target::Target;
pub use permutation::Permutation;
use sha2::{Digest, Sha256};

/// All instructions, block by block.
pub type Order = Vec<Inst>;

/// The instance with another target and program, for the engines alone.
pub fn variant(instance: &Instance, target: Target, program: Program) -> Instance {
    Instance {
        target,
        program,
        name: None,
        project: None,
        register_names: instance.register_names.clone(),
        warnings: Vec::new(),
        texts: instance.texts.clone(),
        target_files: Vec::new(),
        ..*instance
    }
}

/// The program as the allocation orders it. Instructions keep the lines by which the user knows them.
pub fn in_own_order<'a>(
    instance: &'a Instance,
    allocation: &'a Allocation,
) -> (Cow<'a, Instance>, Cow<'a, Allocation>) {
    if allocation.orders.is_empty() {
        return (Cow::Borrowed(instance), Cow::Borrowed(allocation));
    }
    let given = &instance.program;
    let permutation = Permutation::new(given, &of(given, allocation));
    let mut program = permutation.program(given);
    for (inst, data) in &given.insts {
        program.insts[permutation.inst(inst)].line = data.line;
    }
    let permuted = variant(instance, instance.target.clone(), program);
    (
        Cow::Owned(permuted),
        Cow::Owned(permutation.apply(allocation.clone())),
    )
}

/// The budget, less one of so many parts of what is left.
pub fn all_but(budget: &Budget, parts: u32) -> Budget {
    let (work, time) = (budget.work_left(), budget.time_left());
    let most = budget.slice(work - work / u64::from(parts));
    match time {
        Some(left) => most.with_time_limit(left - left / parts),
        None => most,
    }
}

/// Like the instance's identity, but it also tells apart those that allow other orders. Data sets
/// store it, so no release may change one.
pub fn identity(instance: &Instance) -> u128 {
    let dependences = Dependences::new(&instance.target, &instance.program);
    let positions: SecondaryMap<Inst, u64> = dependences.given.iter().copied().zip(0..).collect();
    let mut digest = Sha256::new_with_prefix(instance.identity().to_be_bytes());
    for &inst in &dependences.given {
        let earlier = &dependences.predecessors[inst];
        let heading = [dependences.is_barrier[inst].into(), earlier.len() as u64];
        for number in heading
            .into_iter()
            .chain(earlier.iter().map(|&own| positions[own]))
        {
            digest.update(number.to_be_bytes());
        }
    }
    u128::from_be_bytes(*digest.finalize().first_chunk().expect("a digest is longer"))
}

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
