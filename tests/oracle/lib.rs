//! An independent check on the engines: tiny random instances, and their optimum by brute force.
//!
//! Everything here is written from the instance format alone and shares no code with the crate.
//! It assumes valid input with an inline target and exact-case names, and panics on an instance
//! with more than 4 blocks, 32 values, 16 finite registers or one unlimited file, and for bank
//! selection on more than 8 (file, width) pairs.

mod banks;
mod confining;
mod features;
mod generate;
mod json;
mod model;
mod search;

pub use confining::{Confinement, optimum_confined, optimum_unspilled};
pub use features::{FEATURES, features};
pub use generate::{
    Aim, Key, Scale, aimed_instance, classical_instance, pricing_instance, random_bank_instance,
    random_instance, with_extensions, with_quotas, without_key,
};
use model::Instance;
use search::Insertions;

/// The optimal cost in thousandths, or `None` if the instance is infeasible.
pub fn optimum(instance: &serde_json::Value) -> Option<u64> {
    search::optimum(&Instance::read(instance), Insertions::Allowed)
}

/// [`optimum`], unless that takes the search more than so many steps.
pub fn optimum_within(instance: &serde_json::Value, budget: usize) -> Option<Option<u64>> {
    search::optimum_within(&Instance::read(instance), Insertions::Allowed, budget).ok()
}

/// The optimal cost of bank selection in thousandths, or `None` if it is infeasible.
pub fn bank_optimum(instance: &serde_json::Value) -> Option<u64> {
    banks::optimum(&banks::Instance::read(instance))
}

/// [`bank_optimum`], unless that takes the search more than so many steps.
pub fn bank_optimum_within(instance: &serde_json::Value, budget: usize) -> Option<Option<u64>> {
    banks::optimum_within(
        &banks::Instance::read(instance),
        Insertions::Allowed,
        budget,
    )
    .ok()
}

/// Whether the instance is feasible and every optimal allocation has a move, a swap or a
/// rematerialisation.
pub fn needs_inserted_code(instance: &serde_json::Value) -> bool {
    let instance = Instance::read(instance);
    search::optimum(&instance, Insertions::Allowed)
        .is_some_and(|best| search::optimum(&instance, Insertions::Forbidden) != Some(best))
}

/// The optimal cost with no move, swap or rematerialisation.
pub fn optimum_without_insertions(instance: &serde_json::Value) -> Option<u64> {
    search::optimum(&Instance::read(instance), Insertions::Forbidden)
}

/// Whether only `_` reaches some parameter.
pub fn has_undefined_param(instance: &serde_json::Value) -> bool {
    Instance::read(instance).program.has_undefined_param
}
