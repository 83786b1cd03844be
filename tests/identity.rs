//! The content hash ignores names, and nothing else.

mod common;

use common::{function, read, with, with_stack};
use itertools::Itertools;
use optimal_alloc::Instance;
use serde_json::{Value, json};

fn sample() -> Value {
    let ops =
        json!({ "step": { "defs": ["res: r"], "uses": ["arg: r"], "require": ["res == arg"] } });
    function(
        with_stack(4, json!({ "ops": ops })),
        json!([
            { "code": ["first = def", "kept = def_r1"], "next": [{ "to": "body", "args": ["first"] }] },
            { "name": "body", "freq": 4, "params": ["phi"], "code": ["later = step phi", "use2 later, kept"],
              "next": [{ "to": "body", "args": ["later"], "freq": 3 }, { "to": "exit", "freq": 1 }] },
            { "name": "exit" }
        ]),
    )
}

fn hash(instance: &Value) -> String {
    read(instance).content_hash()
}

#[test]
fn stored_sets_rely_on_this_hash() {
    assert_eq!(hash(&sample()), "99688ccc45802b8de51f2c70c797dd8f");
}

#[test]
fn names_and_spelling_make_no_difference() {
    let text = sample().to_string();
    let renamings = [
        ("first", "zz"),
        ("body", "head"),
        ("step", "a"),
        ("stack", "mem"),
        ("res", "d"),
        ("load", "ld"),
    ];
    for (old, new) in renamings {
        assert_eq!(
            Instance::from_json(&text.replace(old, new))
                .unwrap()
                .content_hash(),
            hash(&sample()),
            "{old}"
        );
    }
    let additions = [
        ("/name", json!("other")),
        ("/project", json!("other")),
        ("/target/ops/unused", json!({ "cost": 9 })),
        ("/program/blocks/1/freq", json!(4.0)),
    ];
    for (pointer, value) in additions {
        assert_eq!(
            hash(&with(&sample(), pointer, value)),
            hash(&sample()),
            "{pointer}"
        );
    }
}

#[test]
fn whatever_can_change_the_optimum_does() {
    let changes = [
        ("/format", json!(1)),
        ("/target/files/r/count", json!(5)),
        ("/target/files/r/reserved", json!(["r3"])),
        ("/target/files/r/save_cost", json!({ "r3": 1 })),
        (
            "/target/saves",
            json!([{ "registers": ["r2..r3"], "cost": 1 }]),
        ),
        (
            "/target/saves",
            json!([{ "registers": ["r2..r3"], "cost": 2 }]),
        ),
        (
            "/target/saves",
            json!([{ "registers": ["r2..r3"], "cost": 1, "per": 1 }]),
        ),
        (
            "/target/saves",
            json!([{ "registers": ["stack"], "cost": 1 }]),
        ),
        (
            "/target/moves/0",
            json!({ "lanes": 2, "from": ["r", "r"], "to": ["r", "r"], "cost": 1 }),
        ),
        ("/program/blocks/2/frame", json!(true)),
        ("/target/moves/0/cost", json!(2)),
        ("/target/moves/0/temps", json!(["t: r"])),
        ("/target/ops/step/require", json!(["res != arg"])),
        ("/target/ops/step/clobbers", json!(["r1"])),
        ("/target/ops/step/cost", json!(1)),
        ("/target/ops/def/pure", json!(true)),
        ("/target/ops/use2/terminator", json!(true)),
        ("/program/blocks/1/code/1", json!("use2 kept, later")),
        ("/program/blocks/1/freq", json!(4.001)),
        ("/program/blocks/1/next/0/args", json!(["phi"])),
        ("/program/blocks/1/next/0/moves", json!(false)),
    ];
    let hashes = changes.map(|(pointer, value)| hash(&with(&sample(), pointer, value)));
    assert!(hashes.iter().all_unique(), "{hashes:?}");
}
