//! Each key and relation of the instance format changes an optimum that is derived by reasoning.

#[path = "../common/mod.rs"]
mod common;
// Only the search is used here, not the generator.

mod gpu;
mod lanes;
mod moves;
mod ops;
mod parts;
mod program;
mod registers;
mod relations;
mod saves;

use std::time::Duration;

use optimal_alloc::{Budget, Cost, Engine, Options, SatSolver, Status, check, solve};
use serde_json::Value;

const INFEASIBLE: f64 = f64::INFINITY;

const EXACT_ENGINES: [(Engine, SatSolver); 4] = [
    (Engine::Auto, SatSolver::Cadical),
    (Engine::Ilp, SatSolver::Cadical),
    (Engine::Sat, SatSolver::Cadical),
    (Engine::Sat, SatSolver::Varisat),
];

/// The optimum is `with`, and becomes `without` when what is at the JSON pointer is removed.
#[track_caller]
fn assert_removal(instance: &Value, with: impl Into<f64>, pointer: &str, without: impl Into<f64>) {
    assert_optima(
        instance,
        with.into(),
        &common::without(instance, pointer),
        without.into(),
    );
}

/// The optimum is `before`, and becomes `after` with `value` at the JSON pointer.
#[track_caller]
fn assert_change(
    instance: &Value,
    before: impl Into<f64>,
    pointer: &str,
    value: Value,
    after: impl Into<f64>,
) {
    assert_optima(
        instance,
        before.into(),
        &common::with(instance, pointer, value),
        after.into(),
    );
}

#[track_caller]
fn assert_optima(first: &Value, first_optimum: f64, second: &Value, second_optimum: f64) {
    assert_ne!(first_optimum, second_optimum, "the difference must matter");
    assert_optimum(first, first_optimum);
    assert_optimum(second, second_optimum);
}

/// The brute force and every exact engine prove this optimum, and greedy claims nothing against it.
#[track_caller]
fn assert_optimum(json: &Value, optimum: f64) {
    let optimum = optimum
        .is_finite()
        .then(|| Cost::from_thousandths((optimum * 1000.0).round() as u64));
    assert_eq!(
        oracle::optimum(json).map(Cost::from_thousandths),
        optimum,
        "brute force on {json}"
    );

    let instance = common::read(json);
    let greedy = common::greedy(&instance);
    assert_ne!(greedy.status(), Status::Infeasible, "greedy on {json}");
    assert!(
        greedy
            .cost()
            .is_none_or(|cost| optimum.is_some_and(|optimum| cost >= optimum)),
        "greedy on {json}"
    );

    let status = if optimum.is_some() {
        Status::Optimal
    } else {
        Status::Infeasible
    };
    for (engine, sat_solver) in EXACT_ENGINES {
        let mut options = Options::default();
        (options.engine, options.sat_solver) = (engine, sat_solver);
        // The limit only turns a hang into a failure.
        let solution = solve(
            &instance,
            &options,
            &Budget::default().with_time_limit(Duration::from_secs(60)),
        )
        .unwrap();
        let checked = check(&instance, &solution)
            .ok()
            .map(|breakdown| breakdown.total());
        assert_eq!(
            (
                solution.status(),
                solution.cost(),
                checked,
                solution.lower_bound()
            ),
            (status, optimum, optimum, optimum),
            "{engine:?} with {sat_solver:?} on {json}\nnotes: {:?}",
            solution.notes()
        );
    }
}
