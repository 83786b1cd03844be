//! The engines against exhaustive search, on random targets and programs.
//!
//! `SEEDS=0..20000 cargo test --release --test agreement -- --nocapture` runs a longer range.
//! `LIMIT=20` gives up on a search after so many seconds, and lists it. With `ROTATE=1`, the three
//! slowest engines take turns.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use optimal_alloc::{
    Budget, Cost, Engine, Instance, Options, SatSolver, Status, check, solve_observed,
};
use oracle::{Aim, Key};
use serde_json::Value as Json;

/// Far more than any of these instances needs, so that a search that would not end fails.
const WORK_LIMIT: u64 = 100_000_000;
/// Where slots have to be neighbours, the bound may never meet the optimum.
const WORK_LIMIT_WITH_NEIGHBOURS: u64 = 200_000;
const ENGINES: [(Engine, SatSolver); 5] = [
    (Engine::Greedy, SatSolver::Cadical),
    (Engine::Auto, SatSolver::Cadical),
    (Engine::Sat, SatSolver::Cadical),
    (Engine::Sat, SatSolver::Varisat),
    (Engine::Ilp, SatSolver::Cadical),
];

fn seeds() -> Range<u64> {
    let range = std::env::var("SEEDS").unwrap_or("0..400".into());
    let (first, end) = range.split_once("..").expect("SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

fn disagreement(
    instance: &Instance,
    optimum: Option<Cost>,
    (engine, sat_solver): (Engine, SatSolver),
    work: u64,
) -> Option<String> {
    let mut options = Options::default();
    (options.engine, options.sat_solver) = (engine, sat_solver);
    let mut highest_bound = Cost::ZERO;
    let mut budget = Budget::default().with_work_limit(work);
    if let Ok(seconds) = std::env::var("LIMIT") {
        budget = budget.with_time_limit(Duration::from_secs(seconds.parse().unwrap()));
    }
    let is_timed_out =
        || (std::env::var("LIMIT").is_ok() || work < WORK_LIMIT) && budget.is_spent();
    let solution = solve_observed(instance, &options, &budget, |so_far| {
        highest_bound = highest_bound.max(so_far.lower_bound().unwrap_or_default());
    });
    let solution = solution.unwrap();
    let lacks_neighbours = solution
        .notes()
        .iter()
        .any(|note| note.contains("neighbours"));
    let is_expected = match (engine, solution.status(), optimum) {
        (Engine::Greedy, Status::Unknown, _) => true,
        (Engine::Greedy, Status::Feasible, Some(_)) => solution.cost() >= optimum,
        (Engine::Greedy, Status::Infeasible, _) => false,
        (_, Status::Infeasible, None) => true,
        (_, Status::Feasible | Status::Unknown, _) if is_timed_out() => {
            println!(
                "timed out: {engine:?} with {sat_solver:?} on {}",
                instance.name().unwrap_or_default()
            );
            solution
                .cost()
                .is_none_or(|cost| optimum.is_some_and(|optimum| cost >= optimum))
        }
        (_, Status::Feasible | Status::Unknown, _) if lacks_neighbours => {
            println!(
                "unproved: {engine:?} on {}",
                instance.name().unwrap_or_default()
            );
            solution.cost().is_none() || optimum.is_some_and(|own| solution.cost() >= Some(own))
        }
        (_, status, _) => status == Status::Optimal && solution.cost() == optimum,
    };
    let is_sound = optimum.is_none_or(|optimum| highest_bound <= optimum)
        && (solution.notes().is_empty() || is_timed_out() || lacks_neighbours)
        && solution.internal_error().is_none()
        && solution.cost()
            == check(instance, &solution)
                .ok()
                .map(|breakdown| breakdown.total());
    (!is_expected || !is_sound).then(|| {
        let (status, cost, notes) = (solution.status(), solution.cost(), solution.notes());
        format!(
            "{engine:?} with {sat_solver:?}: {status} {cost:?}, bound {highest_bound}, {notes:?}; expected {optimum:?}"
        )
    })
}

/// Prints and counts them, for every engine.
fn disagreements(seed: u64, json: &Json, optimum: Option<Cost>) -> usize {
    let instance = Instance::from_json(&json.to_string()).unwrap();
    let has_neighbours = json["target"]["classes"].get("slots").is_some();
    let work = if has_neighbours {
        WORK_LIMIT_WITH_NEIGHBOURS
    } else {
        WORK_LIMIT
    };
    let mut engines = ENGINES.to_vec();
    if std::env::var("ROTATE").is_ok() {
        engines = vec![ENGINES[0], ENGINES[1], ENGINES[2 + seed as usize % 3]];
    }
    let messages = engines
        .into_iter()
        .filter_map(|engine| disagreement(&instance, optimum, engine, work));
    messages
        .inspect(|message| println!("seed {seed}: {message}\n{json}"))
        .count()
}

#[test]
fn every_engine_agrees_on_instances_that_once_misled_one() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/regressions");
    let paths: BTreeSet<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!paths.is_empty());
    for path in paths {
        let text = std::fs::read_to_string(&path).unwrap();
        let optimum =
            oracle::optimum(&serde_json::from_str(&text).unwrap()).map(Cost::from_thousandths);
        for engine in ENGINES {
            assert_eq!(
                disagreement(
                    &Instance::from_json(&text).unwrap(),
                    optimum,
                    engine,
                    WORK_LIMIT
                ),
                None,
                "{}",
                path.display()
            );
        }
    }
}

#[test]
fn every_engine_agrees_with_exhaustive_search() {
    let (mut failures, mut infeasible, mut with_inserted_code) = (0, 0, 0);
    let mut features = BTreeSet::new();
    for seed in seeds() {
        if seed % 1000 == 0 {
            println!("at seed {seed}");
        }
        let json = oracle::random_instance(seed);
        let optimum = oracle::optimum(&json).map(Cost::from_thousandths);
        infeasible += usize::from(optimum.is_none());
        with_inserted_code += usize::from(oracle::needs_inserted_code(&json));
        features.extend(oracle::features(&json));
        failures += disagreements(seed, &json, optimum);
    }
    let count = seeds().count();
    println!(
        "{count} instances, {with_inserted_code} need inserted code, {infeasible} infeasible, {failures} disagreements"
    );
    assert_eq!(failures, 0);
    assert!(2 * with_inserted_code >= count && (count / 20..=count / 6).contains(&infeasible));
    assert_eq!(features.len(), oracle::FEATURES.len());
}

#[test]
fn every_engine_agrees_on_quotas_frozen_files_and_occupancy() {
    // For each of the three, and for all together, how often it changes the optimum.
    let mut changes = [0; 4];
    for seed in seeds() {
        let plain = oracle::random_instance(seed);
        let json = oracle::with_extensions(plain.clone(), seed);
        let Some(optimum) = oracle::optimum_within(&json, 1_000_000) else {
            continue;
        };
        changes[seed as usize % 4] += usize::from(optimum != oracle::optimum(&plain));
        let instance = match Instance::from_json(&json.to_string()) {
            // A rare draw passes the format's limit on `at_most`.
            Err(error) if error.to_string().contains("leaves too many cases") => continue,
            read => read.unwrap(),
        };
        for engine in ENGINES {
            assert_eq!(
                disagreement(
                    &instance,
                    optimum.map(Cost::from_thousandths),
                    engine,
                    WORK_LIMIT
                ),
                None,
                "seed {seed}: {json}"
            );
        }
    }
    println!("{changes:?}");
    assert!(
        changes.iter().all(|&count| count >= seeds().count() / 25),
        "{changes:?}"
    );
}

#[test]
fn every_engine_agrees_on_group_moves_saves_frames_parts_and_flags() {
    // For each key, how often it changes the optimum.
    let (mut changes, mut failures) = (BTreeMap::new(), 0);
    for seed in seeds() {
        let (json, key) = (oracle::pricing_instance(seed), Key::of_seed(seed));
        let optimum = oracle::optimum(&json);
        if let Some(plain) = oracle::without_key(key, &json) {
            let is_changed =
                oracle::optimum_within(&plain, 200_000).is_some_and(|other| other != optimum);
            *changes.entry(key).or_insert(0) += usize::from(is_changed);
        }
        failures += disagreements(seed, &json, optimum.map(Cost::from_thousandths));
    }
    println!("{failures} disagreements; changed optima: {changes:?}");
    assert_eq!(failures, 0);
    let least = seeds().count() / Key::ALL.len() / 10;
    assert!(changes.values().all(|&own| own >= least), "{changes:?}");
}

/// The instance without what the aim adds, if that is a key or a value that can be taken out.
fn without(aim: Aim, instance: &Json) -> Option<Json> {
    fn change(json: &mut Json, edit: &dyn Fn(&mut serde_json::Map<String, Json>)) {
        match json {
            Json::Object(object) => {
                edit(object);
                object.values_mut().for_each(|inner| change(inner, edit));
            }
            Json::Array(items) => items.iter_mut().for_each(|inner| change(inner, edit)),
            _ => {}
        }
    }
    let mut plain = instance.clone();
    let mut remove = |key: &str| change(&mut plain, &|object| drop(object.remove(key)));
    match aim {
        Aim::UndefinedAndSaves if oracle::has_undefined_param(instance) => remove("save_cost"),
        Aim::UndefinedAndSaves => {}
        Aim::Frozen => remove("frozen"),
        Aim::SplitCosts => remove("split_cost"),
        Aim::Recomputation => remove("pure"),
        Aim::DestroyedSources => change(&mut plain["target"]["moves"], &|object| {
            drop(object.remove("clobbers"))
        }),
        Aim::Clobbers => change(&mut plain["target"]["ops"], &|object| {
            drop(object.remove("clobbers"))
        }),
        Aim::Swaps => plain["target"]["moves"]
            .as_array_mut()
            .unwrap()
            .retain(|entry| entry.get("swap").is_none()),
        Aim::ZeroFrequencies => change(&mut plain, &|object| {
            if object.get("freq").is_some_and(|freq| freq == 0) {
                object["freq"] = 1.into();
            }
        }),
        Aim::Cycles | Aim::Slots | Aim::UndefinedAndTypes | Aim::Pressure => return None,
    }
    Some(plain)
}

#[test]
fn every_engine_agrees_on_instances_aimed_at_the_conditions_of_bounds() {
    // For each aim, how often what it adds changes the optimum.
    let (mut changes, mut failures, mut infeasible) = (BTreeMap::new(), 0, 0);
    for seed in seeds() {
        let json = oracle::aimed_instance(seed);
        let optimum = oracle::optimum(&json);
        infeasible += usize::from(optimum.is_none());
        if let Some(plain) = without(Aim::of_seed(seed), &json) {
            let is_changed =
                oracle::optimum_within(&plain, 100_000).is_some_and(|other| other != optimum);
            *changes.entry(Aim::of_seed(seed)).or_insert(0) += usize::from(is_changed);
        }
        failures += disagreements(seed, &json, optimum.map(Cost::from_thousandths));
    }
    let count = seeds().count();
    println!(
        "{count} aimed instances, {infeasible} infeasible, {failures} disagreements; changed optima: {changes:?}"
    );
    assert_eq!(failures, 0);
    assert!(
        changes
            .values()
            .all(|&changed| changed >= count / Aim::ALL.len() / 20),
        "{changes:?}"
    );
}
