//! What is allowed, but looks unintended.

use itertools::Itertools;
use optimal_alloc::Instance;
use serde_json::{Value, json};

use crate::common::{assert_contains, function, read, straight};
use crate::{INSTANCE, assert_points_at_mark, replaced};

fn warnings(instance: &Value) -> Vec<String> {
    read(instance)
        .warnings()
        .iter()
        .map(|warning| warning.message().into())
        .collect()
}

#[test]
fn balanced_typed_program_has_none() {
    assert!(Instance::from_json(INSTANCE).unwrap().warnings().is_empty());
}

#[test]
fn edges_that_do_not_add_up() {
    for (piece, replacement, block, message) in [
        (
            r#""exit", "code""#,
            r#""exit", "freq": 5, "code""#,
            "exit",
            "frequency 5, but its incoming edges sum to 1",
        ),
        (
            r#"["x"]"#,
            r#"["x"], "freq": 2"#,
            "entry",
            "frequency 1, but its outgoing edges sum to 2",
        ),
    ] {
        let text = replaced(INSTANCE, piece, replacement);
        let marked = replaced(
            &text,
            &format!(r#""name": "{block}""#),
            &format!(r#""name": "«{block}»""#),
        );
        let instance = Instance::from_json(&text).unwrap();
        let warning = instance.warnings().iter().exactly_one().unwrap();
        assert_points_at_mark(warning, &marked, message, "even share");
        assert!(warning.to_string().starts_with("warning: "));
    }
}

#[test]
fn only_the_first_five_are_given() {
    let block = |n: u32| json!({ "name": n.to_string(), "next": [{ "to": (n + 1).to_string(), "freq": 50 }] });
    let blocks = (0..20)
        .map(block)
        .chain([json!({ "name": "20" })])
        .collect();
    assert_eq!(warnings(&function(json!({}), blocks)).len(), 5);
}

/// The warnings for `def`, which is in r0 of 64 bits. `mid` has no size, and `small` has 16 bits.
fn narrowing(moves: Value, def: &str) -> Vec<String> {
    let target = json!({
        "files": { "r": { "bits": 64 }, "mid": { "count": 2 }, "small": { "count": 4, "bits": 16 } },
        "classes": { "quad": { "file": "small", "width": 4 } },
        "types": { "long": "r" },
        "moves": moves
    });
    warnings(&straight(target, &[def]))
}

#[test]
fn untyped_value_that_can_reach_fewer_bits() {
    let chain = json!([{ "from": "r", "to": "r" }, { "from": "mid", "to": "small" }, { "from": "r1", "to": "mid" }]);
    for moves in [
        json!([{ "from": "r", "to": "small" }]),
        json!([{ "swap": "r|small" }]),
        chain,
    ] {
        let warning = narrowing(moves, "x = def_r0")
            .into_iter()
            .exactly_one()
            .unwrap();
        assert_contains(
            warning,
            "`x` has no type, and may be moved to 16 bits of `small`",
        );
    }
}

#[test]
fn value_that_cannot_be_narrowed() {
    for (moves, def) in [
        (json!([{ "from": "r", "to": "small" }]), "x:long = def_r0"),
        (
            json!([{ "from": "r", "to": "small", "types": ["long"] }]),
            "x = def_r0",
        ),
        (json!([{ "from": "r", "to": "quad" }]), "x = def_r0"),
        (json!([{ "from": "r1", "to": "small" }]), "x = def_r0"),
        (
            json!([{ "from": "r", "to": "mid0" }, { "from": "mid1", "to": "small" }]),
            "x = def_r0",
        ),
        (json!([{ "swap": "r|small[0:1]" }]), "x = def_r0"),
    ] {
        assert_eq!(narrowing(moves.clone(), def), [""; 0], "{moves}");
    }
}

#[test]
fn a_misspelt_effect() {
    for (read, expected) in [("memroy", 2), ("memory", 0), ("rom", 0)] {
        let ops = json!({
            "def": {"effects": {"reads": [read]}},
            "use": {"effects": {"writes": ["memory"]}},
        });
        let found = warnings(&straight(json!({"ops": ops}), &["x = def", "use x"]));
        assert_eq!(found.len(), expected, "{found:?}");
        assert!(
            found
                .iter()
                .take(1)
                .all(|own| own.contains("`memroy`, which no op writes"))
        );
    }
}
