//! `--reorder` in the commands beside `solve`.

use serde_json::{Value, json};

use super::Folder;
use super::common::{assert_contains, straight, with};

/// It needs two registers in the given order, and one in the best.
fn two_values(registers: u32) -> Value {
    let ops = json!({
        "def": {"defs": ["d: r"], "effects": {}},
        "use": {"uses": ["a: r"], "effects": {"writes": ["out"]}},
    });
    let changes = json!({"ops": ops, "files": {"r": {"count": 2}}});
    let instance = straight(changes, &["x = def", "y = def", "use x", "use y"]);
    let reserved = (registers..2).map(|number| format!("r{number}"));
    with(&instance, "/target/files/r/reserved", reserved.collect())
}

fn bound_together(instance: &Value) -> Value {
    with(instance, "/program/blocks/0/dependences", json!([[1, 2]]))
}

#[test]
fn a_sweep_finds_the_fewest_registers_of_any_order() {
    let folder = Folder::with(&two_values(2));
    for (option, fewest) in [("", 2), ("--reorder", 1)] {
        let curve = folder
            .run(&format!("sweep f.json --file r --json {option}"))
            .exits(0)
            .json();
        assert_eq!(curve["curve"][1]["from"], fewest, "{curve}");
    }
}

#[test]
fn an_explanation_has_the_order_or_a_conflict_in_every_order() {
    let folder = Folder::with(&two_values(1));
    folder.run("explain f.json").exits(3);
    assert_contains(
        folder.run("explain f.json --reorder").exits(0).stdout,
        "runs in the order 0, 2, 1, 3",
    );

    folder.write("f.json", bound_together(&two_values(1)));
    let explanation = folder
        .run("explain f.json --reorder --json")
        .exits(3)
        .json();
    folder.write("conflict.json", &explanation["conflict"]["instance"]);
    folder.run("solve conflict.json --reorder").exits(3);
}

#[test]
fn instances_with_other_dependences_are_duplicates_only_in_the_given_order() {
    let folder = Folder::with(&two_values(1));
    folder.write("g.json", bound_together(&two_values(1)));
    folder.run("label f.json g.json --out given").exits(0);
    assert_eq!(folder.records("given").len(), 1);

    folder
        .run("label f.json g.json --reorder --out free")
        .exits(0);
    let mut statuses: Vec<_> = folder
        .records("free")
        .iter()
        .map(|own| own["status"].to_string())
        .collect();
    statuses.sort();
    assert_eq!(statuses, ["\"infeasible\"", "\"optimal\""]);
    folder.run("check free").exits(0);
    folder
        .run("label f.json --out free")
        .refused_with("--reorder");
}

#[test]
fn a_comparison_does_not_resume_from_the_other_problem() {
    let folder = Folder::with(&two_values(1));
    for (option, outcome) in [("", "infeasible"), ("--reorder", "solved")] {
        folder
            .run(&format!(
                "compare f.json --engines greedy --out out {option}"
            ))
            .exits(0);
        assert_contains(folder.read("out/results.csv"), outcome);
    }
}

#[test]
fn dropping_the_border_of_a_frozen_region_makes_no_new_barrier() {
    let ops = json!({
        "kill": {"clobbers": ["r0..r1"], "effects": {}},
        "one": {"defs": ["d: r"], "effects": {}},
        "two": {"defs": ["d: r", "e: r"], "effects": {}},
    });
    let instance = straight(
        json!({"ops": ops, "files": {"r": {"count": 2}}, "moves": []}),
        &["q = def", "kill", "a = one", "t, u = two", "use2 a, q"],
    );
    let frozen = with(
        &instance,
        "/program/blocks/0/frozen",
        json!([{"files": ["r"], "after": 1}]),
    );
    assert_contains(
        Folder::with(&frozen)
            .run("explain f.json --reorder")
            .exits(3)
            .stdout,
        "0.0: q = def",
    );
}
