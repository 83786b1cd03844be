//! Random instances for bank selection, drawn again until the search finds the outcome that the
//! seed asks for.

use serde_json::json;

use super::super::banks::{self, Instance};
use super::super::json::Json;
use super::super::search::Insertions;
use super::bank_machine::BankMachine;
use super::dice::{Dice, Theme};
use super::{DRAWS_PER_THEME_SET, Outcome, SEARCH_BUDGET, program};

/// The last four are what bank selection must ignore.
const THEMES: &[(Theme, u32)] = {
    use Theme::*;
    &[
        (Forms, 85),
        (Pure, 55),
        (Params, 55),
        (Types, 40),
        (Swaps, 35),
        (Reassignment, 35),
        (Wide, 30),
        (Terminators, 30),
        (FixedEdges, 30),
        (Undefined, 25),
        (Reserved, 25),
        (Memory, 20),
        (OddFrequencies, 15),
        (Copies, 10),
        (Temps, 20),
        (Clobbers, 15),
        (Relations, 15),
        (SaveCosts, 10),
    ]
};

/// A small valid instance with two to four banks, which depends only on the seed.
pub fn random_bank_instance(seed: u64) -> Json {
    let mut dice = Dice::new(seed);
    let wanted = match dice.between(1, 100) {
        1..=8 => Outcome::Infeasible,
        9..=18 => Outcome::NeedsNoInsertedCode,
        _ => Outcome::NeedsInsertedCode,
    };
    loop {
        dice.draw_themes_from(THEMES);
        let block_count = dice.pick(&[1, 2, 3, 3, 4, 4]);
        for _ in 0..DRAWS_PER_THEME_SET {
            let machine = BankMachine::draw(&mut dice);
            let (blocks, ops) = program::draw(&mut dice, &machine, block_count);
            let mut target = machine.describe(&mut dice);
            target["ops"] = ops;
            let name = format!("random-banks-{seed}");
            let instance = json!({ "format": 1, "name": name, "target": target, "program": { "blocks": blocks } });
            if outcome(&instance) == Some(wanted) {
                return instance;
            }
        }
    }
}

/// `None` if the instance is not worth keeping.
fn outcome(json: &Json) -> Option<Outcome> {
    let instance = Instance::read(json);
    // The format does not say what type a parameter has when only `_` reaches it.
    if instance.program.has_undefined_param && json["target"].get("types").is_some() {
        return None;
    }
    let optimum = |insertions| banks::optimum_within(&instance, insertions, SEARCH_BUDGET).ok();
    Some(match optimum(Insertions::Allowed)? {
        None => Outcome::Infeasible,
        best if best == optimum(Insertions::Forbidden)? => Outcome::NeedsNoInsertedCode,
        Some(_) => Outcome::NeedsInsertedCode,
    })
}
