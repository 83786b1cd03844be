//! Group moves.

use optimal_alloc::{BankOptions, Budget, Status, select_banks};
use serde_json::{Value, json};

use super::common::{greedy, read, straight, with_stack};
use super::{INFEASIBLE, assert_change, assert_optimum, assert_removal};

fn with_pairs(group: Value, code: &[&str]) -> Value {
    let target = json!({
        "classes": { "pair": { "file": "r", "width": 2, "align": 2 } },
        "moves": [{ "name": "mov", "from": "r", "to": "r", "cost": 1 }, group],
        "ops": {
            "low": { "defs": ["a: r0", "b: r1"] },
            "high": { "uses": ["a: r2", "b: r3"] },
            "use_r2": { "uses": ["a: r2"] },
            "def_r3": { "defs": ["a: r3"] },
            "use_r3": { "uses": ["a: r3"] },
        }
    });
    straight(target, code)
}

fn movw() -> Value {
    json!({ "name": "movw", "lanes": 2, "from": "pair", "to": "pair", "cost": 1 })
}

#[test]
fn one_move_takes_both_halves_of_a_pair() {
    let instance = with_pairs(movw(), &["x, y = low", "high x, y"]);
    assert_removal(&instance, 1, "/target/moves/1/lanes", 2);
    assert_eq!(greedy(&read(&instance)).cost().unwrap().to_string(), "1");
}

#[test]
fn lanes_keep_their_order_unless_each_has_a_place() {
    let instance = with_pairs(movw(), &["x, y = low", "high y, x"]);
    assert_change(&instance, 2, "/target/moves/1/to", json!(["r", "r"]), 1);
}

#[test]
fn a_lane_that_carries_nothing_still_overwrites() {
    let mut free = movw();
    free["cost"] = json!(0);
    let code = ["x, _ = low", "z = def_r3", "use_r2 x", "use_r3 z"];
    let mut instance = with_pairs(free, &code);
    // Before `z` is there, nothing is lost.
    assert_optimum(&instance, 0.0);
    instance["program"]["blocks"][0]["code"] = json!([code[1], code[0], code[2], code[3]]);
    assert_optimum(&instance, 1.0);
}

#[test]
fn all_lanes_are_read_before_any_is_written() {
    let exchange = json!({ "lanes": 2, "from": ["r", "r"], "to": ["r", "r"], "cost": 1 });
    let mut instance = with_pairs(exchange, &["x, y = low", "use_r0_r1 y, x"]);
    instance["target"]["files"]["r"]["reserved"] = json!(["r2..r3"]);
    assert_removal(&instance, 1, "/target/moves/1", INFEASIBLE);
}

#[test]
fn four_lanes_share_one_cost() {
    let target = json!({
        "files": { "r": { "count": 8 } },
        "classes": { "quad": { "file": "r", "width": 4, "align": 4 } },
        "moves": [
            { "from": "r", "to": "r", "cost": 1 },
            { "lanes": 4, "from": "quad", "to": "quad", "cost": 1 },
        ],
        "ops": {
            "low": { "defs": ["a: r0", "b: r1", "c: r2", "d: r3"] },
            "high": { "uses": ["a: r4", "b: r5", "c: r6", "d: r7"] },
        }
    });
    let instance = straight(target, &["a, b, c, d = low", "high a, b, c, d"]);
    assert_removal(&instance, 1, "/target/moves/1", 4);
}

#[test]
fn two_values_go_to_neighbouring_slots_and_back() {
    let ops = json!({ "ops": { "call": { "clobbers": ["r0..r1"] } } });
    let mut instance = straight(
        with_stack(2, ops),
        &["x = def", "y = def", "call", "use2 x, y"],
    );
    instance["target"]["classes"] = json!({ "slots": { "file": "stack", "width": 2, "align": 2 } });
    instance["target"]["moves"].as_array_mut().unwrap().extend([
        json!({ "name": "stp", "lanes": 2, "from": ["r", "r"], "to": "slots", "cost": 3 }),
        json!({ "name": "ldp", "lanes": 2, "from": "slots", "to": ["r", "r"], "cost": 4 }),
    ]);
    assert_removal(&instance, 7, "/target/moves/3", 10);
    assert_eq!(greedy(&read(&instance)).cost().unwrap().to_string(), "7");
}

#[test]
fn a_machine_that_spills_only_pairs_spills_one_value_or_two() {
    let target = json!({
        "classes": { "slots": { "file": "stack", "width": 2, "align": 2 } },
        "moves": [
            { "from": "r", "to": "r", "cost": 5 },
            { "lanes": 2, "from": ["r", "r"], "to": "slots", "cost": 3 },
            { "lanes": 2, "from": "slots", "to": ["r", "r"], "cost": 3 },
        ],
        "ops": { "call": { "clobbers": ["r0..r1"] } },
    });
    let codes: [&[&str]; 3] = [
        &["x = def_r0", "call", "use_r0 x"],
        &["x = def_r0", "call", "use_r1 x"],
        &["x = def_r0", "y = def_r1", "call", "use_r0_r1 y, x"],
    ];
    for code in codes {
        assert_optimum(&straight(with_stack(2, target.clone()), code), 6.0);
    }
}

#[test]
fn bank_selection_proves_nothing_where_only_a_group_move_crosses() {
    let target = json!({
        "files": { "v": { "count": 2 } },
        "moves": [{ "lanes": 2, "from": ["r", "r"], "to": ["v", "v"], "cost": 1 }],
        "ops": { "use_v": { "uses": ["a: v"] } },
    });
    let instance = straight(target, &["x = def", "use_v x"]);
    assert_optimum(&instance, 1.0);
    let selection = select_banks(
        &read(&instance),
        &BankOptions::default(),
        &Budget::default(),
    );
    assert_eq!(selection.unwrap().status(), Status::Unknown);
}
