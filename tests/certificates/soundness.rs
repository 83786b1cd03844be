//! No accepted certificate exceeds the exhaustive optimum.

use fastrand::Rng;
use optimal_alloc::{
    Certificate, Cost, Engine, Options, Status, certify, check_certificate, solve,
};
use serde_json::{Value as Json, json};

use crate::mutation::{mutate, pointers};
use crate::{Sample, budget, for_samples};

const MUTANTS: usize = 150;

fn text_of(sample: &Sample) -> Json {
    serde_json::from_str(&sample.pushed().certificate().unwrap().to_json()).unwrap()
}

/// Whether the checker accepts it. What it accepts must be true.
fn is_accepted(sample: &Sample, json: &Json) -> bool {
    let Ok(certificate) = Certificate::from_json(&json.to_string()) else {
        return false;
    };
    let Ok(certified) = check_certificate(&sample.instance, &sample.bare(), &certificate) else {
        return false;
    };
    assert!(
        sample.allows(certified.bound),
        "{certified}, seed {}\n{}\n{json}",
        sample.seed,
        sample.json
    );
    true
}

#[test]
fn the_highest_certified_bound_is_true_and_mostly_the_optimum() {
    let are_tight = for_samples(600, |sample| {
        let solution = sample.pushed();
        let bound = solution.certified().unwrap().bound;
        assert!(
            sample.allows(bound),
            "{bound:?}, seed {}\n{}",
            sample.seed,
            sample.json
        );
        let is_refused = |note: &String| note.starts_with("no bound");
        assert!(
            !solution.notes().iter().any(is_refused),
            "{:?}, seed {}",
            solution.notes(),
            sample.seed
        );
        bound.map(Cost::thousandths) == sample.optimum
    });
    let tight = are_tight.iter().filter(|&&own| own).count();
    println!("{tight} of {} reach the optimum", are_tight.len());
    assert!(4 * tight > 3 * are_tight.len());
}

#[test]
fn mutated_certificates_prove_nothing_false() {
    let counts = for_samples(120, |sample| {
        let (original, mut rng) = (text_of(&sample), Rng::with_seed(sample.seed));
        let is_accepted = |mutant: usize| {
            let mut json = original.clone();
            for _ in 0..=rng.u8(..3) {
                mutate(&mut json, &mut rng);
            }
            // A mutant has to prove something false to be caught.
            if let (Some(optimum), 0) = (sample.optimum, mutant % 2) {
                json["claim"] = json!({"thousandths": optimum + 1});
            }
            is_accepted(&sample, &json)
        };
        (0..MUTANTS).map(is_accepted).filter(|&own| own).count()
    });
    // Enough of them get as far as the last step.
    assert!(counts.iter().sum::<usize>() > counts.len() * MUTANTS / 20);
}

/// Makes a cost lower, adds a register, or drops something that restricts allocations.
fn ease(instance: &mut Json, rng: &mut Rng) {
    const RESTRICTIONS: [&str; 7] = [
        "require",
        "clobbers",
        "frozen",
        "reserved",
        "save_cost",
        "occupancy_cost",
        "only",
    ];
    let key = |pointer: &str| pointer.rsplit('/').next().unwrap().to_owned();
    let mut all = pointers(instance);
    all.retain(|own| {
        RESTRICTIONS.contains(&&*key(own)) || ["cost", "split_cost", "count"].contains(&&*key(own))
    });
    let Some(pointer) = rng.choice(all) else {
        return;
    };
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let parent = instance
        .pointer_mut(parent)
        .unwrap()
        .as_object_mut()
        .unwrap();
    match (key, parent[key].as_u64()) {
        ("count", Some(count)) => parent[key] = json!(count + 1),
        ("count", None) => {}
        (_, Some(cost)) => parent[key] = json!(cost / 2),
        _ => drop(parent.shift_remove(key)),
    }
}

#[test]
fn a_certificate_proves_nothing_false_of_an_easier_instance() {
    let outcomes = for_samples(240, |sample| {
        let (certificate, mut rng) = (text_of(&sample), Rng::with_seed(sample.seed));
        let mut outcomes = Vec::new();
        for _ in 0..3 {
            let mut json = sample.json.clone();
            ease(&mut json, &mut rng);
            if let Some(easier) = Sample::of(sample.seed, json, sample.is_banks) {
                outcomes.push((
                    is_accepted(&easier, &certificate),
                    easier.optimum != sample.optimum,
                ));
            }
        }
        outcomes
    })
    .concat();
    for outcome in [(true, false), (false, true)] {
        assert!(outcomes.iter().filter(|&&own| own == outcome).count() > outcomes.len() / 20);
    }
}

/// On these two, an engine once said `optimal` of an allocation that was not.
#[test]
fn an_engines_false_bound_is_not_certified() {
    for (name, claimed, optimum) in [
        ("frozen-last-gap", 12_000, 10_000),
        ("undefined-parameter", 5_000, 1_000),
    ] {
        let text = std::fs::read_to_string(format!("tests/regressions/{name}.json")).unwrap();
        let sample = Sample::of(0, serde_json::from_str(&text).unwrap(), false).unwrap();
        assert_eq!(sample.optimum, Some(optimum));
        let mut solution = sample.bare();
        solution.lower_bound = Some(Cost::from_thousandths(claimed));
        let certified = certify(&sample.instance, solution, &budget())
            .certified()
            .unwrap();
        assert!(sample.allows(certified.bound), "{certified}");
    }
}

#[test]
fn a_heuristic_that_claims_to_be_optimal_is_not_certified() {
    let were_false = for_samples(300, |sample| {
        let mut options = Options::default();
        options.engine = Engine::Greedy;
        let mut solution = solve(&sample.instance, &options, &budget()).unwrap();
        if sample.is_banks || solution.cost().map(Cost::thousandths) <= sample.optimum {
            return false;
        }
        (solution.status, solution.lower_bound) = (Status::Optimal, solution.cost());
        let certified = certify(&sample.instance, solution, &budget())
            .certified()
            .unwrap();
        assert!(certified.status == Status::Feasible && sample.allows(certified.bound));
        true
    });
    assert!(were_false.into_iter().filter(|&own| own).count() > 20);
}
