//! Random instances, drawn again until the search finds the outcome that the seed asks for.

mod aimed;
mod bank_machine;
mod banks;
mod classical;
mod dice;
mod extensions;
mod machine;
mod moves;
mod ops;
mod pricing;
mod program;
mod relations;

pub use aimed::{Aim, aimed_instance};
pub use banks::random_bank_instance;
pub use classical::{Scale, classical_instance};
use dice::Dice;
pub use extensions::{with_extensions, with_quotas};
use machine::Machine;
pub use pricing::{Key, pricing_instance, without_key};
use serde_json::json;

use super::json::Json;
use super::model::Instance;
use super::search::{self, Insertions};

/// Instances that take the search longer than this are drawn again.
const SEARCH_BUDGET: usize = 20_000;

/// Themes are kept for a while, or those that make the search slow would become rare.
const DRAWS_PER_THEME_SET: usize = 25;

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    NeedsInsertedCode,
    NeedsNoInsertedCode,
    /// Some op cannot be placed even on its own.
    PlainlyInfeasible,
    Infeasible,
}

/// A small valid instance that depends only on the seed.
pub fn random_instance(seed: u64) -> Json {
    let mut dice = Dice::new(seed);
    let wanted = match dice.between(1, 100) {
        1 => Outcome::PlainlyInfeasible,
        2..=10 => Outcome::Infeasible,
        11..=28 => Outcome::NeedsNoInsertedCode,
        _ => Outcome::NeedsInsertedCode,
    };
    loop {
        dice.draw_themes();
        let block_count = dice.pick(&[1, 1, 2, 3, 3, 4, 4]);
        for _ in 0..DRAWS_PER_THEME_SET {
            let mut instance = draw(&mut dice, block_count);
            if has_outcome(&Instance::read(&instance), wanted) {
                instance["name"] = json!(format!("random-{seed}"));
                return instance;
            }
        }
    }
}

fn draw(dice: &mut Dice, block_count: usize) -> Json {
    let machine = Machine::draw(dice);
    let (blocks, ops) = program::draw(dice, &machine, block_count);
    let mut target = machine.describe(dice);
    target["moves"] = moves::draw(dice, &machine);
    target["ops"] = ops;
    with_split_costs(json!({ "format": 1, "target": target, "program": { "blocks": blocks } }))
}

/// Prices edges in a third of the instances. It has dice of its own, so that a seed keeps the rest
/// of its instance.
fn with_split_costs(mut instance: Json) -> Json {
    let mut dice = Dice::new(instance.to_string().len() as u64);
    let is_priced = dice.chance(33);
    let blocks = instance["program"]["blocks"].as_array_mut().unwrap();
    for edge in blocks
        .iter_mut()
        .filter_map(|block| block.get_mut("next")?.as_array_mut())
        .flatten()
    {
        if is_priced && dice.chance(70) {
            edge["split_cost"] = json!(dice.pick(&[1, 1, 2, 5]));
        }
    }
    instance
}

fn has_outcome(instance: &Instance, wanted: Outcome) -> bool {
    let optimum = |insertions| search::optimum_within(instance, insertions, SEARCH_BUDGET).ok();
    let has_unplaceable_op = instance.target.ops.values().any(Vec::is_empty);
    if has_unplaceable_op && wanted == Outcome::Infeasible {
        return false;
    }
    let Some(bare) = optimum(Insertions::Forbidden) else {
        return false;
    };
    match wanted {
        Outcome::NeedsInsertedCode => {
            optimum(Insertions::Allowed).is_some_and(|best| best.is_some() && best != bare)
        }
        Outcome::NeedsNoInsertedCode => {
            bare.is_some() && optimum(Insertions::Allowed) == Some(bare)
        }
        Outcome::PlainlyInfeasible => {
            has_unplaceable_op && optimum(Insertions::Allowed) == Some(None)
        }
        Outcome::Infeasible => bare.is_none() && optimum(Insertions::Allowed) == Some(None),
    }
}
