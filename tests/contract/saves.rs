//! Groups of saves, and frames.

use optimal_alloc::{Budget, Options, Status, solve};
use serde_json::{Value, json};

use super::common::{function, read, straight, with_stack};
use super::{assert_change, assert_removal};

const THREE_VALUES: [&str; 5] = ["x = def", "y = def", "z = def", "use2 y, z", "use x"];

#[test]
fn registers_are_saved_in_batches() {
    let saves = json!([{ "registers": ["r0..r3"], "per": 2, "cost": 3 }]);
    let instance = straight(json!({ "saves": saves }), &THREE_VALUES);
    assert_change(&instance, 6, "/target/saves/0/per", json!(1), 9);
    assert_removal(&instance, 6, "/target/saves/0/per", 3);
}

#[test]
fn the_first_slot_costs_a_frame() {
    let target = json!({
        "files": { "r": { "save_cost": { "r2": 8 } } },
        "saves": [{ "registers": ["stack"], "cost": 2 }],
    });
    let instance = straight(with_stack(3, target), &THREE_VALUES);
    // A store and a load cost 7.
    assert_removal(&instance, 8, "/target/saves", 7);
    assert_change(&instance, 8, "/target/files/r/save_cost/r2", json!(20), 9);
}

/// A rare call rejoins the fast path, and `x` lives through it.
fn with_rare_call() -> Value {
    let target = json!({
        "files": { "r": { "save_cost": { "r1": 4 } } },
        "saves": [{ "registers": ["stack"] }],
        "ops": { "call": { "clobbers": ["r0"] } },
    });
    let next = json!([{ "to": "slow", "freq": 0.1 }, { "to": "join", "freq": 0.9 }]);
    let blocks = json!([
        { "code": ["x = def_r0"], "next": next },
        { "name": "slow", "freq": 0.1, "frame": true, "code": ["call"], "next": [{ "to": "join" }] },
        { "name": "join", "code": ["use x"] },
    ]);
    function(with_stack(2, target), blocks)
}

#[test]
fn a_fast_path_needs_no_frame() {
    // The slow path saves r1, and copies there and back. Otherwise it stores and loads.
    assert_removal(&with_rare_call(), 0.6, "/program/blocks/1/frame", 0.7);
}

#[test]
fn a_saved_register_outside_the_frame_brings_it_to_the_entry() {
    let instance = with_rare_call();
    assert_change(
        &instance,
        0.6,
        "/program/blocks/2/code/0",
        json!("use_r1 x"),
        5,
    );
}

#[test]
fn a_start_is_given_only_to_a_tier_that_allows_it() {
    let target = json!({
        "files": { "r": { "occupancy_cost": { "r1": 2, "r3": 50 } } },
        "ops": { "call": { "clobbers": ["r0"] } },
    });
    let instance = straight(target, &["x = def_r0", "call", "use_r0 x"]);
    let (instance, mut options) = (read(&instance), Options::default());
    for _ in 0..2 {
        let solution = solve(&instance, &options, &Budget::default()).unwrap();
        assert_eq!(
            (solution.status(), solution.internal_error()),
            (Status::Optimal, None)
        );
        options.start = Some(solution);
    }
}
