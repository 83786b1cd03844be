//! What `label` stores, and what `check` finds in a data set.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::common::{assert_contains, straight, with};
use crate::{Folder, Outcome, claims, one_copy};

fn generated(count: usize) -> Folder {
    let folder = Folder::with(&one_copy());
    folder
        .run(&format!(
            "generate --target all --count {count} --size 12 --pressure 3..6 --out programs"
        ))
        .exits(0);
    folder
}

#[test]
fn a_record_stands_alone() {
    let folder = Folder::with(&one_copy());
    folder
        .run("label f.json --out set --effort 9000 --seed 3")
        .exits(0);
    let [record] = &folder.records("set")[..] else {
        panic!("there is one instance")
    };
    assert_eq!(claims(record), json!(["optimal", 1.0, 1.0]));
    assert_eq!(record["heuristics"]["greedy"], 1.0);
    assert_eq!(
        [
            &record["provenance"]["effort"],
            &record["provenance"]["seed"]
        ],
        [9000, 3]
    );
    folder.write("i.json", &record["instance"]);
    assert_contains(
        folder
            .pipe(&record["solution"], "check i.json -")
            .exits(0)
            .stdout,
        "valid: cost 1",
    );
    assert_contains(folder.read("set/README.md"), "| `optimal` | 1 |");
}

#[test]
fn unproved_and_infeasible_instances_stay_but_duplicates_and_bad_files_go() {
    let folder = Folder::with(&one_copy());
    folder.write("g.json", straight(json!({}), &["y = def_r0", "use_r1 y"]));
    folder.write(
        "h.json",
        straight(json!({ "moves": [] }), &["x = def_r0", "use_r1 x"]),
    );
    folder.write("i.json", "{");
    let statuses = |set| {
        folder
            .records(set)
            .iter()
            .map(|record| record["status"].clone())
            .collect_vec()
    };
    let outcome = folder.run("label . --out .proved").exits(0);
    assert_contains(
        outcome.stdout,
        "4 files: 2 labelled, 1 dropped as duplicates, 1 left out",
    );
    assert_contains(outcome.stderr, "i.json was left out: line 1");
    assert_eq!(statuses(".proved"), ["optimal", "infeasible"]);
    folder
        .run("label . --out .hasty --memory-limit 1B")
        .exits(0);
    assert_eq!(statuses(".hasty"), ["feasible", "unknown"]);
    folder.run("check .hasty").exits(0);
}

#[test]
fn neither_jobs_nor_parts_change_the_records() {
    let folder = generated(21);
    folder.run("label programs --out one --jobs 1").exits(0);
    folder.run("label programs --out many --jobs 5").exits(0);
    assert_eq!(folder.shards("one"), folder.shards("many"));
    let parts =
        [1, 2, 3].map(|part| folder.start(&format!("label programs --out parts --shard {part}/3")));
    assert!(
        parts
            .into_iter()
            .all(|mut part| part.wait().unwrap().success())
    );
    let sorted = |set| {
        folder
            .records(set)
            .iter()
            .map(Value::to_string)
            .sorted()
            .collect_vec()
    };
    assert_eq!(sorted("one"), sorted("parts"));
    assert_contains(
        folder.run("check parts").exits(0).stdout,
        "valid: 21 records\n",
    );
}

#[test]
fn a_set_is_unfinished_until_all_its_parts_are_there() {
    let folder = generated(4);
    for (part, is_complete) in [
        ("1/2", false),
        ("2/2", true),
        ("1/2", true),
        ("1/3", false),
        ("1/1", true),
    ] {
        folder
            .run(&format!("label programs --banks --out set --shard {part}"))
            .exits(0);
        assert_eq!(
            folder.run("check set --json").exits(0).json()["complete"],
            is_complete,
            "{part}"
        );
    }
}

#[test]
fn a_project_is_in_one_split() {
    let folder = generated(40);
    let splits = |set| {
        folder
            .records(set)
            .iter()
            .map(|record| record["split"].to_string())
            .unique()
            .count()
    };
    folder.run("label programs --banks --out loose").exits(0);
    folder
        .run("label programs --banks --out together --project zlib")
        .exits(0);
    assert!(splits("loose") > 1 && splits("together") == 1);
}

#[test]
fn every_format_passes_the_check() {
    let folder = generated(7);
    for format in ["jsonl", "parquet", "npz"] {
        folder
            .run(&format!(
                "label programs --banks --regret --format {format} --out {format}"
            ))
            .exits(0);
        assert_contains(
            folder.run(&format!("check {format}")).exits(0).stdout,
            "valid: 7 records",
        );
    }
}

#[test]
fn check_finds_a_changed_record() {
    let folder = Folder::with(&one_copy());
    folder.run("label f.json --regret --out set").exits(0);
    let record = &folder.records("set")[0];
    let changes = [
        ("/cost", json!(0.5), "is not its solution's"),
        ("/hash", json!("0".repeat(32)), "its hash"),
        ("/heuristics/greedy", json!(0), "below its bound"),
        (
            "/solution/blocks/0/steps/1/destinations",
            json!(["r2"]),
            "`x` is missing",
        ),
        ("/instance/target/moves/0/cost", json!(2), "cost"),
        ("/provenance/seed", json!(1), "is not the set's"),
        ("/regret", json!(null), "lacks regrets"),
        ("/regret", json!([]), "its instance's choices"),
        ("/regret/0/value", json!("nobody"), "its instance's choices"),
        ("/regret/0/chosen", json!(false), "than its solution makes"),
    ];
    for (pointer, value, fault) in changes {
        folder.write(
            "set/data/part-0-of-1-00000.jsonl",
            with(record, pointer, value),
        );
        let findings = folder.run("check set").exits(1).stdout;
        assert_contains(&findings, "it has changed since it was written");
        assert_contains(findings.split_once("record 1: ").unwrap().1, fault);
    }
}

#[test]
fn check_finds_the_arrays_of_other_records() {
    let folder = generated(1);
    folder.run("label f.json --format npz --out set").exits(0);
    folder
        .run("label programs --format npz --out other")
        .exits(0);
    let (arrays, index) = ("data/part-0-of-1-00000.npz", "index/part-0-of-1-00000.json");
    std::fs::copy(
        folder.path().join("other").join(arrays),
        folder.path().join("set").join(arrays),
    )
    .unwrap();
    let [own, other] = ["set", "other"].map(|set| {
        folder
            .read(&format!("{set}/{index}"))
            .parse::<Value>()
            .unwrap()
    });
    folder.write(
        &format!("set/{index}"),
        with(&own, "/files/1", other["files"][1].clone()),
    );
    assert_contains(
        folder.run("check set").exits(1).stdout,
        "`features` does not fit the records",
    );
}

#[test]
fn nothing_of_the_users_is_overwritten() {
    let folder = generated(2);
    folder
        .run("label f.json --out programs")
        .refused_with("holds other files");
    folder.run("label f.json --out set").exits(0);
    folder
        .run("label f.json --out set --banks")
        .refused_with("same options: `--effort 100000 --format jsonl");
    folder
        .run("generate --target all --size 13 --out programs")
        .refused_with("holds another instance");
    folder
        .run("label f.json --out set --scheduler here")
        .refused_with("Python package");
}

#[test]
fn the_sets_of_every_format_version_still_open() {
    let folder = Folder::with(&one_copy());
    for set in ["format-1-npz", "format-1-parquet"] {
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/stored")
            .join(set);
        let outcome = Outcome::of(folder.command("check").arg(path).spawn().unwrap());
        assert_contains(outcome.exits(0).stdout, "valid: 2 records");
    }
}

#[test]
fn checked_solutions_beside_an_instance_are_stored_with_it() {
    let folder = Folder::with(&one_copy());
    let solution = folder
        .run("solve f.json --engine priority --json")
        .exits(0)
        .stdout;
    folder.write("f.theirs.solution.json", &solution);
    folder.write(
        "f.wrong.solution.json",
        solution.replace("\"r1\"", "\"r2\""),
    );
    folder.write(
        "f.none.solution.json",
        r#"{"format": 1, "status": "unknown", "unsupported": "x"}"#,
    );
    for format in ["parquet", "jsonl"] {
        let said = folder
            .run(&format!("label f.json --out {format} --format {format}"))
            .exits(0);
        assert_contains(said.stderr, "f.wrong.solution.json was left out");
        let verdict = folder
            .run(&format!("check {format} --json"))
            .exits(0)
            .stdout;
        let verdict: Value = serde_json::from_str(&verdict).unwrap();
        assert_eq!(verdict["verified"]["allocations"], 2);
    }
    let record = &folder.records("jsonl")[0];
    let costs = ["theirs", "none", "wrong"].map(|name| record["heuristics"].get(name));
    assert_eq!(costs, [Some(&json!(1.0)), Some(&Value::Null), None]);
    folder
        .pipe(&record["stored"]["theirs"], "check f.json -")
        .exits(0);
}

#[test]
fn a_label_is_no_dearer_than_an_allocation_in_its_record() {
    let folder = generated(12);
    let label = |out: &str| {
        folder
            .run(&format!("label programs --out {out} --effort 300"))
            .exits(0);
        folder.run(&format!("check {out}")).exits(0);
        let records = folder.records(out);
        for record in &records {
            let others = record["heuristics"].as_object().unwrap().values();
            for other in others.filter_map(Value::as_f64) {
                assert!(
                    record["cost"].as_f64().unwrap() <= other,
                    "{}",
                    record["name"]
                );
            }
        }
        records
            .iter()
            .filter_map(|own| own["cost"].as_f64())
            .sum::<f64>()
    };
    let alone = label("alone");
    for record in folder.records("alone") {
        let stem = format!("programs/{}", record["name"].as_str().unwrap());
        folder.run(&format!(
            "solve {stem}.json --effort 20000 -o {stem}.best.solution.json"
        ));
    }
    assert!(label("helped") < alone);
}
