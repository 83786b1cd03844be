//! `check --json` tells what it verified from what is only claimed.

use serde_json::{Value, json};

use super::common::{straight, with};
use super::{Folder, one_copy};

fn verdict(folder: &Folder, solution: &Value, status: i32) -> Value {
    folder
        .pipe(solution, "check f.json - --json")
        .exits(status)
        .json()
}

#[test]
fn a_false_optimum_is_claimed_but_never_verified() {
    let folder = Folder::with(&straight(json!({}), &["x = def", "use_r1 x"]));
    let steps = json!([
        { "instruction": 0, "destinations": ["r0"] },
        { "move": "mov", "sources": ["r0"], "destinations": ["r1"] },
        { "instruction": 1, "sources": ["r1"] }
    ]);
    let solution = json!({ "format": 1, "status": "optimal", "lower_bound": 1, "blocks": [{ "steps": steps }] });
    let passed = verdict(&folder, &solution, 0);
    assert_eq!(
        passed["verified"],
        json!({ "status": "feasible", "cost": 1 })
    );
    assert_eq!(
        passed["claimed"],
        json!({ "status": "optimal", "cost": null, "lower_bound": 1 })
    );
    assert_eq!(
        [&passed["status"], &passed["cost"], &passed["lower_bound"]],
        [&json!("optimal"), &json!(1), &json!(1)]
    );

    let failed = verdict(&folder, &with(&solution, "/cost", json!(0.5)), 1);
    assert_eq!(
        failed["verified"],
        json!({ "status": "unknown", "cost": null })
    );
    assert_eq!(failed["claimed"]["cost"], 0.5);
    let infeasible = verdict(&folder, &json!({ "format": 1, "status": "infeasible" }), 1);
    assert_eq!(
        [
            &infeasible["verified"]["status"],
            &infeasible["claimed"]["status"]
        ],
        ["unknown", "infeasible"]
    );
}

#[test]
fn the_count_of_registers_is_verified_and_its_bound_is_claimed() {
    let folder = Folder::with(&one_copy());
    let passed = verdict(
        &folder,
        &folder
            .run("solve f.json --minimise r --json")
            .exits(0)
            .json(),
        0,
    );
    assert_eq!(passed["verified"]["registers"], 2);
    assert_eq!(
        passed["claimed"]["registers"],
        json!({ "count": 2, "lower_bound": 2 })
    );
}

#[test]
fn a_data_set_counts_both() {
    let folder = Folder::with(&one_copy());
    folder.write("free.json", straight(json!({}), &["x = def", "use x"]));
    folder.write(
        "none.json",
        straight(json!({ "moves": [] }), &["x = def_r0", "use_r1 x"]),
    );
    folder
        .run("label f.json free.json none.json --regret --out set")
        .exits(0);
    let records = folder.records("set");
    let costs = records
        .iter()
        .flat_map(|record| record["heuristics"].as_object().unwrap().values());
    let regrets = records
        .iter()
        .filter_map(|record| record["regret"].as_array())
        .flatten();
    let (costs, regrets) = (
        costs.filter(|cost| cost.is_number()).count(),
        regrets.filter(|own| own["chosen"] == false).count(),
    );
    assert!(costs > 0 && regrets > 0);
    let findings = folder.run("check set --json").exits(0).json();
    assert_eq!(
        findings["verified"],
        json!({ "records": 3, "allocations": 2, "optimal": 0, "infeasible": 0, "lower_bounds": 0 })
    );
    assert_eq!(
        findings["claimed"],
        json!({ "optimal": 2, "infeasible": 1, "lower_bounds": 1, "heuristic_costs": costs, "regrets": regrets })
    );
}
