//! Group moves and parts.

use optimal_alloc::FaultKind;
use serde_json::{Value, json};

use super::common::{straight, with, with_stack};
use super::{assert_costs, assert_rejected, one_block, run};

fn with_groups(code: &[&str]) -> Value {
    let classes = json!({
        "pair": { "file": "r", "width": 2, "align": 2 },
        "slots": { "file": "stack", "width": 2, "align": 2 },
    });
    let ops = json!({ "make": { "defs": ["w: pair"] } });
    let mut instance = straight(
        with_stack(4, json!({ "classes": classes, "ops": ops })),
        code,
    );
    instance["target"]["moves"].as_array_mut().unwrap().extend([
        json!({ "name": "movw", "lanes": 2, "from": "pair", "to": "pair", "cost": 1 }),
        json!({ "name": "stp", "lanes": 2, "from": ["r", "r"], "to": "slots", "cost": 3 }),
    ]);
    instance["program"]["parts"] = json!({ "w": ["x", "y"] });
    instance
}

fn group(name: &str, from: [&str; 2], to: [&str; 2]) -> Value {
    json!({ "move": name, "sources": from, "destinations": to })
}

#[test]
fn each_lane_arrives_in_its_own_destination() {
    let instance = with_groups(&["w = make", "use2 x, y"]);
    let moved = group("movw", ["r2", "r3"], ["r0", "r1"]);
    let good = one_block(&[
        run(0, &["r2", "r3"], &[]),
        moved,
        run(1, &[], &["r0", "r1"]),
    ]);
    assert_costs(&instance, &good, "1");
    let crossed = with(&good, "/blocks/0/steps/2/sources", json!(["r1", "r0"]));
    assert_rejected(
        &instance,
        &crossed,
        FaultKind::MissingValue,
        "`x` is missing from r1",
    );
    let apart = with(&good, "/blocks/0/steps/1/destinations", json!(["r0", "r3"]));
    assert_rejected(
        &instance,
        &apart,
        FaultKind::Relation,
        "consecutive(dst0, dst1)",
    );
}

#[test]
fn an_empty_lane_overwrites_its_destination() {
    let instance = with_groups(&["x = def", "z = def", "use2 x, z"]);
    let steps = [
        run(0, &["r2"], &[]),
        run(1, &["r1"], &[]),
        group("movw", ["r2", "r3"], ["r0", "r1"]),
        run(2, &[], &["r0", "r1"]),
    ];
    assert_rejected(
        &instance,
        &one_block(&steps),
        FaultKind::MissingValue,
        "`z` is missing",
    );
}

#[test]
fn a_run_of_slots_is_aligned_and_has_no_hole() {
    let instance = with_groups(&["w = make"]);
    let stored = |slots| {
        one_block(&[
            run(0, &["r0", "r1"], &[]),
            group("stp", ["r1", "r0"], slots),
        ])
    };
    assert_costs(&instance, &stored(["stack2", "stack3"]), "3");
    for slots in [
        ["stack1", "stack2"],
        ["stack0", "stack3"],
        ["stack1", "stack0"],
    ] {
        assert!(
            super::verdict(&instance, &stored(slots)).is_err(),
            "{slots:?}"
        );
    }
}

#[test]
fn the_parts_of_a_wide_operand_lie_side_by_side() {
    let apart = one_block(&[run(0, &["r0", "r3"], &[])]);
    assert_rejected(
        &with_groups(&["w = make"]),
        &apart,
        FaultKind::Relation,
        "consecutive(w, w.1)",
    );
}
