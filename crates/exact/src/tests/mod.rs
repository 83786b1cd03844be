//! Tests of the argument that each bound rests on. `docs/models.md` says how to run longer ranges.

mod examples;
mod image;
mod random_walk;
mod trace;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

use oracle::Scale;
use rayon::prelude::*;
use serde_json::Value as Json;
use trial::{Depth, Tallies, try_instance};

use crate::model::Condition;
use crate::model::waiver::{REACHED, WAIVED};

const TINY: Scale = Scale {
    registers: 4,
    variables: 4,
    regions: 1,
    instructions_per_block: 3,
};
const RANDOM: Depth = Depth {
    search_budget: 200_000,
    allocations: 6,
};
const WITNESS: Depth = Depth {
    search_budget: 20_000_000,
    allocations: 24,
};

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("SEEDS") else {
        return usual;
    };
    let (first, end) = range.split_once("..").expect("SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

fn draw(seed: u64) -> Json {
    match seed % 7 {
        _ if seed % 5 == 4 => oracle::pricing_instance(1_000_000 + seed / 5),
        0 => oracle::with_extensions(oracle::random_instance(1_000_000 + seed), seed / 7),
        1 | 2 => oracle::classical_instance(seed, TINY),
        _ => oracle::aimed_instance(1_000_000 + seed),
    }
}

/// An instance on which something false follows once the condition is waived.
fn witness(condition: Condition) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join(format!("../../tests/conditions/{condition:?}.json"))
}

/// A panic shows no false claim, so it does not count.
fn fails_without(
    conditions: impl IntoIterator<Item = Condition>,
    json: &Json,
    depth: Depth,
) -> bool {
    WAIVED.set(conditions.into_iter().collect());
    let verdict = std::panic::catch_unwind(|| try_instance(json, depth, &mut Tallies::new()));
    WAIVED.take();
    matches!(verdict, Ok(Some(Err(_))))
}

#[test]
fn every_allocation_keeps_every_row_and_no_bound_passes_the_optimum() {
    let (mut tallies, mut reached, mut searched) = (Tallies::new(), BTreeMap::<_, u64>::new(), 0);
    let mut failures = 0;
    let seeds = seeds(0..700);
    let try_seed = |seed| {
        let mut own = Tallies::new();
        let verdict = try_instance(&draw(seed), RANDOM, &mut own)?;
        Some((seed, verdict, own, REACHED.take()))
    };
    let trials: Vec<_> = seeds.clone().into_par_iter().filter_map(try_seed).collect();
    for (seed, verdict, own, conditions) in trials {
        if let Err(error) = verdict {
            println!("seed {seed}: {error}\n{}", draw(seed));
            failures += 1;
        }
        searched += 1;
        for (name, count) in own {
            *tallies.entry(name).or_default() += count;
        }
        for condition in conditions {
            *reached.entry(condition).or_default() += 1;
        }
    }
    println!(
        "{searched} searched: {tallies:#?}\ninstances that reached each condition: {reached:#?}"
    );
    assert_eq!(failures, 0);
    assert!(4 * searched > 3 * seeds.count() as u64);
    assert!(
        2 * tallies["proved by the pooled model"] > searched
            && tallies["poor walks"] > 2 * searched
    );
    let cuts = [
        "chain cuts",
        "deadlock cuts",
        "Benders cuts",
        "cores with relations",
        "cores in large files",
    ];
    let steps = [
        "overflows",
        "pressure violations",
        "repair",
        "sparse layouts",
        "destroyed sources",
        "packing",
        "learning no-goods",
    ];
    for name in cuts.into_iter().chain(steps) {
        assert!(
            tallies.get(name).is_some_and(|&runs| runs >= 3),
            "too few instances set off {name}"
        );
    }
    let aims = [
        Condition::UndefinedValueIsUnpaid,
        Condition::TakerIsNotFrozen,
        Condition::TakerIsNoMoreFrequent,
        Condition::FrozenFileStopsPushing,
        Condition::TakerHasNoSplitCost,
        Condition::SplitCostStopsPushing,
        Condition::EveryWayDestroysSource,
        Condition::FragileValueIsAnchored,
    ];
    for condition in aims {
        assert!(
            reached
                .get(&condition)
                .is_some_and(|&runs| 50 * runs >= searched),
            "few instances reach {condition:?}"
        );
    }
}

#[test]
fn each_condition_is_needed() {
    let mut tallies = Tallies::new();
    for &condition in Condition::ALL {
        let text = std::fs::read(witness(condition))
            .unwrap_or_else(|_| panic!("{condition:?} has no witness"));
        let json = serde_json::from_slice(&text).unwrap();
        assert_eq!(
            try_instance(&json, WITNESS, &mut tallies),
            Some(Ok(())),
            "{condition:?}"
        );
        assert!(
            fails_without([condition], &json, WITNESS),
            "nothing is false without {condition:?}"
        );
    }
    // Few random instances do.
    assert!(
        tallies["claim cuts"] >= 3,
        "too few instances set off claim cuts"
    );
}

#[test]
#[ignore = "writes to tests/conditions"]
fn find_missing_witnesses() {
    let is_witnessed = |condition: Condition| {
        let text = std::fs::read(witness(condition));
        text.is_ok_and(|text| {
            fails_without(
                [condition],
                &serde_json::from_slice(&text).unwrap(),
                WITNESS,
            )
        })
    };
    let mut missing: BTreeSet<_> = Condition::ALL
        .iter()
        .copied()
        .filter(|&own| !is_witnessed(own))
        .collect();
    for seed in seeds(0..20_000) {
        let json = draw(seed);
        REACHED.take();
        if !fails_without(missing.clone(), &json, RANDOM) {
            continue;
        }
        assert_eq!(
            try_instance(&json, RANDOM, &mut Tallies::new()),
            Some(Ok(())),
            "seed {seed}: {json}"
        );
        for condition in REACHED.take() {
            if missing.contains(&condition) && fails_without([condition], &json, WITNESS) {
                println!("seed {seed}: {condition:?}");
                std::fs::write(witness(condition), format!("{json}\n")).unwrap();
                missing.remove(&condition);
            }
        }
        if missing.is_empty() {
            return;
        }
    }
    panic!("no witness was found for {missing:?}");
}
