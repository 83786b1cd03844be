//! Parts of wide values, and the flags of pure ops.

use optimal_alloc::{Budget, ExplainOptions, Options, Status, explain, solve};
use serde_json::{Value, json};

use super::common::{assert_contains, read, straight, with_stack};
use super::{assert_change, assert_optimum, assert_removal};

fn in_parts(code: &[&str]) -> Value {
    let target = json!({
        "classes": { "pair": { "file": "r", "width": 2, "align": 2 } },
        "ops": {
            "argument": { "defs": ["w: r[0:1]"] },
            "result": { "uses": ["w: r[0:1]"] },
            "any": { "uses": ["w: pair"] },
            "inc": { "defs": ["d: r"], "uses": ["a: r"], "require": ["d == a"] },
        }
    });
    let mut instance = straight(target, code);
    instance["program"]["parts"] = json!({ "w": ["low", "high"], "v": ["v_low", "v_high"] });
    instance
}

#[test]
fn a_part_is_read_where_it_lies() {
    let instance = in_parts(&["w = argument", "use_r0 low", "result w"]);
    assert_change(
        &instance,
        0,
        "/program/blocks/0/code/1",
        json!("use_r1 low"),
        3,
    );
}

#[test]
fn a_part_that_is_not_written_keeps_its_value() {
    let code = [
        "w = argument",
        "v = copy w",
        "low = inc low",
        "result w",
        "use_r1 v_high",
    ];
    let instance = in_parts(&code);
    assert_change(
        &instance,
        0,
        "/program/blocks/0/code/4",
        json!("use v_low"),
        1,
    );
}

#[test]
fn parts_lie_side_by_side_in_a_wide_operand() {
    assert_optimum(&in_parts(&["low = def_r0", "high = def_r1", "any w"]), 0.0);
    assert_optimum(&in_parts(&["low = def_r1", "high = def_r0", "any w"]), 2.0);
}

fn with_flags(code: &[&str]) -> Value {
    let target = json!({
        "files": { "flags": { "count": 1 } },
        "ops": {
            "zero": { "cost": 1, "defs": ["d: r", "f: flags"], "flags": ["f"], "pure": true },
            "call": { "clobbers": ["r0..r1"] },
            "compare": { "defs": ["f: flags"], "clobbers": ["r0..r1"] },
            "select": { "uses": ["f: flags", "a: r"] },
        }
    });
    straight(with_stack(2, target), code)
}

#[test]
fn a_pure_op_that_sets_flags_runs_again_where_they_are_dead() {
    let instance = with_flags(&["z, _ = zero", "use z", "call", "use z"]);
    assert_change(
        &instance,
        2,
        "/program/blocks/0/code/0",
        json!("z, f = zero"),
        8,
    );
    assert_optimum(
        &with_flags(&["z, _ = zero", "f = compare", "select f, z"]),
        8.0,
    );
}

#[test]
fn a_copy_is_dearer_where_flags_are_live() {
    let mut instance = with_flags(&["f = compare", "x = def_r0", "use_r1 x", "select f, x"]);
    instance["target"]["moves"] = json!([
        { "name": "movs", "from": "r", "to": "r", "cost": 1, "clobbers": ["flags0"] },
        { "name": "push and pop", "from": "r", "to": "r", "cost": 4 },
    ]);
    assert_removal(&instance, 4, "/program/blocks/0/code/3", 1);
}

/// The machine is too large for exhaustive search.
fn optimum_on_avr(code: &[&str]) -> String {
    let program = json!({ "parts": { "w": ["low", "high"] }, "blocks": [{ "code": code }] });
    let instance = read(&json!({ "format": 1, "target": "avr", "program": program }));
    let solution = solve(&instance, &Options::default(), &Budget::default()).unwrap();
    assert_eq!(solution.status(), Status::Optimal);
    solution.cost().unwrap().to_string()
}

#[test]
fn avr_returns_its_second_argument_with_one_movw() {
    // The return itself costs 4.
    assert_eq!(optimum_on_avr(&["_, w, _, _ = args", "ret w"]), "5");
}

#[test]
fn avr_reads_the_low_byte_of_a_pair_without_a_copy() {
    assert_eq!(
        optimum_on_avr(&["w, _, _, x = args", "_ = add x, low", "ret w"]),
        "5"
    );
}

#[test]
fn a_result_stays_out_of_its_own_flags() {
    let zero = json!({ "cost": 1, "defs": ["d: r", "f: r0"], "flags": ["f"], "pure": true });
    assert_optimum(
        &straight(
            json!({ "ops": { "zero": zero } }),
            &["z, _ = zero", "use_r0 z"],
        ),
        2.0,
    );
}

#[test]
fn a_part_that_is_read_as_a_whole_is_explained_by_its_width() {
    let instance = read(&in_parts(&["w = argument", "result low"]));
    let explanation = explain(instance, &ExplainOptions::default(), &Budget::default());
    assert_contains(
        explanation.unwrap(),
        "`low` has a width of 1, but `result low` reads one of 2",
    );
}

#[test]
fn a_file_of_pairs_is_explained_to_lack_one_pair() {
    let mut instance = in_parts(&["w = make", "v = make", "any w", "any v"]);
    instance["target"]["files"]["r"]["count"] = json!(2);
    instance["target"]["ops"]["make"] = json!({ "defs": ["w: pair"] });
    let explanation = explain(
        read(&instance),
        &ExplainOptions::default(),
        &Budget::default(),
    );
    assert_contains(explanation.unwrap(), "2 more registers in `r`");
}
