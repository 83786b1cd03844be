//! `explain`

use itertools::Itertools;
use optimal_alloc::{Budget, ExplainOptions, Instance, Options, Status, explain, solve};
use serde_json::{Value, json};

use super::common::{assert_contains, straight, with, with_stack, without};
use super::{Folder, case, thousandths};

const SEARCH_STEPS: usize = 300_000;

fn explained(instance: &Value, status: i32) -> String {
    Folder::with(instance)
        .run("explain f.json")
        .exits(status)
        .stdout
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn a_copy_is_explained_by_the_two_values_that_would_share_a_register() {
    let text = explained(&case("shared-register.json"), 0);
    for part in [
        "0.3: p = use2 y, x",
        "0.4: q = use2 z, x",
        "b == a + 1",
        "`y` and `z` would need one register",
    ] {
        assert_contains(&text, part);
    }
}

#[test]
fn a_pin_that_an_operand_cannot_keep_is_named() {
    let ops = json!({ "ops": { "second": { "uses": ["s: r1"] } } });
    let folder = Folder::with(&straight(with_stack(2, ops), &["x = def", "second x"]));
    let text = folder.run("explain f.json --pin x=r0").stdout;
    assert_contains(&text, "`second x` needs `x` in r1, which its pin or type");
}

#[test]
fn a_frozen_file_is_named() {
    let ops = json!({ "ops": { "first": { "defs": ["d: r0"] }, "second": { "uses": ["s: r1"] } } });
    let instance = straight(with_stack(2, ops), &["x = first", "second x"]);
    let frozen = with(
        &instance,
        "/program/blocks/0/frozen",
        json!([{ "files": ["r"] }]),
    );
    assert_contains(explained(&frozen, 3), "`r` is frozen in block `0`");
}

#[test]
fn every_infeasible_case_has_a_reason_and_a_remedy() {
    let rows = include_str!("../../instances/cases/expected.tsv")
        .lines()
        .map(|line| line.split('\t').collect_vec());
    let texts = rows
        .filter(|row| row[2] == "infeasible")
        .map(|row| explained(&case(row[0]), 3))
        .collect_vec();
    assert_eq!(texts.len(), 2);
    assert_contains(
        &texts[0],
        "`red`, `green`, `blue`; they fill all 3 registers, r0..r2",
    );
    assert_contains(
        &texts[0],
        "remedy: drop `consecutive(u0, u1, u2)` from 0.1: st3 blue, green, red",
    );
    assert_contains(
        &texts[1],
        "`a`, `f`, `b`, `g`; they need 4, but have only 3 registers: r0..r2",
    );
    texts
        .iter()
        .for_each(|text| assert_contains(text, "remedy: 1 more register in `r`"));
}

#[test]
fn a_spill_and_its_reload_are_explained_together() {
    let call = json!({ "ops": { "call": { "clobbers": ["r0..r1"] } } });
    let text = explained(
        &straight(
            with_stack(2, call),
            &["x = def", "y = def", "use y", "call", "use x"],
        ),
        0,
    );
    assert_contains(&text, "This costs 7.");
    assert_contains(&text, "`x` is live across `call`");
    assert!(!text.contains("y = def"), "{text}");
}

#[test]
fn a_copy_that_only_saves_cost_has_its_price() {
    let forms = json!([{ "uses": ["a: r1"] }, { "uses": ["a: r"], "cost": 5 }]);
    let instance = straight(
        json!({ "ops": { "op": { "forms": forms } } }),
        &["x = def_r0", "op x"],
    );
    assert_contains(
        explained(&instance, 0),
        "the cost is proved to change by +4",
    );
    let insertion = &Folder::with(&instance).run("explain f.json --json").json()["inserted"][0];
    assert_eq!(
        json!([
            insertion["without"],
            insertion["extra_cost"],
            insertion["conflict"]
        ]),
        json!(["optimal", 4, null])
    );
}

#[test]
fn reserved_registers_count_and_a_spent_budget_claims_nothing() {
    let folder = Folder::with(&straight(json!({}), &["x = def", "y = def", "use2 x, y"]));
    assert_contains(
        folder.run("explain f.json").exits(0).stdout,
        "Nothing is inserted.",
    );
    assert_contains(
        folder
            .run("explain f.json --reserve r1..r3")
            .exits(3)
            .stdout,
        "only 1 register",
    );
    assert_eq!(
        folder
            .run("explain f.json --effort 0 --json")
            .exits(4)
            .json()["conflict"],
        json!(null)
    );
}

/// The instance without one line, whose defs become `_`. A region that ends there loses that
/// stretch.
fn without_line(instance: &Value, block: usize, line: usize) -> Value {
    let mut instance = instance.clone();
    let data = &mut instance["program"]["blocks"][block];
    let code = data["code"].as_array_mut().unwrap();
    let removed = code.remove(line);
    let defs = removed
        .as_str()
        .unwrap()
        .split_once('=')
        .map_or("", |(defs, _)| defs)
        .split(',');
    let names = defs
        .map(|def| def.split(':').next().unwrap().trim())
        .filter(|name| !["", "_"].contains(name))
        .collect_vec();
    code.splice(
        line..line,
        names.iter().map(|name| json!(format!("{name} = copy _"))),
    );
    let is_end = |region: &Value, key: &str| region[key] == line;
    let regions = list(&data["frozen"]).to_vec();
    let (ending, mut kept): (Vec<_>, Vec<_>) = regions
        .into_iter()
        .partition(|own| is_end(own, "after") || is_end(own, "before"));
    if let [first, second] = &ending[..] {
        let files = list(&first["files"])
            .iter()
            .filter(|file| list(&second["files"]).contains(file))
            .collect_vec();
        kept.push(json!({ "files": files, "after": first["after"], "before": second["before"] }));
    }
    for (region, key) in (0..kept.len()).cartesian_product(["after", "before"]) {
        if let Some(end) = kept[region][key]
            .as_u64()
            .filter(|&end| end as usize > line)
        {
            kept[region][key] = json!(end as usize + names.len() - 1);
        }
    }
    data["frozen"] = kept.into();
    instance
}

/// Every instance that lacks one instruction or one relation of one instruction.
fn relaxations(instance: &Value) -> Vec<Value> {
    let mut found = Vec::new();
    for (block, data) in list(&instance["program"]["blocks"]).iter().enumerate() {
        for (line, text) in list(&data["code"])
            .iter()
            .map(|text| text.as_str().unwrap())
            .enumerate()
        {
            found.push(without_line(instance, block, line));
            let (defs, call) = text
                .split_once("= ")
                .map_or((String::new(), text), |(defs, call)| {
                    (format!("{defs}= "), call)
                });
            let (name, uses) = call.split_once(' ').unwrap_or((call, ""));
            let own = with(
                instance,
                &format!("/program/blocks/{block}/code/{line}"),
                json!(format!("{defs}own {uses}")),
            );
            let op = &instance["target"]["ops"][name];
            let own = with(&own, "/target/ops/own", op.clone());
            for form in (0..list(&op["forms"]).len())
                .map(|form| format!("/forms/{form}"))
                .chain([String::new()])
            {
                let relations = 0..op
                    .pointer(&format!("{form}/require"))
                    .map_or(0, |relations| list(relations).len());
                found.extend(relations.map(|relation| {
                    without(&own, &format!("/target/ops/own{form}/require/{relation}"))
                }));
            }
        }
    }
    found
}

/// Returns whether the exhaustive search could tell.
fn assert_real_and_minimal(conflict: &Value, seed: u64) -> bool {
    let instance = &conflict["instance"];
    let lines: usize = list(&instance["program"]["blocks"])
        .iter()
        .map(|block| list(&block["code"]).len())
        .sum();
    assert_eq!(
        (lines, &conflict["minimal"]),
        (list(&conflict["instructions"]).len(), &json!(true)),
        "seed {seed}"
    );
    if list(&instance["program"]["blocks"]).len() > 4 {
        return false;
    }
    let Some(optimum) = oracle::optimum_within(instance, SEARCH_STEPS) else {
        return false;
    };
    assert_eq!(optimum, None, "seed {seed} has no conflict: {instance}");
    // `explain` makes a parameter `_` once no def reaches it, which `without_line` does not.
    for relaxed in relaxations(instance)
        .iter()
        .filter(|relaxed| !oracle::has_undefined_param(relaxed))
    {
        assert_ne!(
            oracle::optimum_within(relaxed, SEARCH_STEPS),
            Some(None),
            "seed {seed} is not minimal: {instance}\n{relaxed}"
        );
    }
    true
}

#[test]
fn each_explanation_is_a_real_conflict_and_minimal() {
    let (mut infeasible, mut forced, mut priced) = (0, 0, 0);
    for seed in 0..std::env::var("EXPLAIN_SEEDS").map_or(200, |count| count.parse().unwrap()) {
        let plain = oracle::random_instance(seed);
        let instance = if seed % 3 == 0 {
            oracle::with_extensions(plain, seed)
        } else {
            plain
        };
        let outcome = Folder::with(&instance).run("explain f.json --json --effort 1000000000");
        assert!(
            matches!(outcome.status, Some(0 | 3)),
            "seed {seed}: {}",
            outcome.stderr
        );
        let explanation = outcome.json();
        assert_eq!(
            explanation["conflict"].is_object(),
            explanation["status"] == "infeasible"
        );
        infeasible += usize::from(
            explanation["conflict"].is_object()
                && assert_real_and_minimal(&explanation["conflict"], seed),
        );
        for remedy in list(&explanation["remedies"])
            .iter()
            .filter(|remedy| remedy["more"] == 1)
        {
            let file = format!("/target/files/{}", remedy["file"].as_str().unwrap());
            let mut grown = with(
                &instance,
                &format!("{file}/count"),
                json!(instance.pointer(&file).unwrap()["count"].as_u64().unwrap() + 1),
            );
            grown
                .pointer_mut(&format!("{file}/names"))
                .into_iter()
                .for_each(|names| names.as_array_mut().unwrap().push(json!("more")));
            assert_ne!(
                oracle::optimum_within(&grown, SEARCH_STEPS),
                Some(None),
                "seed {seed}: {remedy}"
            );
        }
        for insertion in list(&explanation["inserted"]) {
            if insertion["without"] == "infeasible" {
                forced += usize::from(assert_real_and_minimal(&insertion["conflict"], seed));
                continue;
            }
            // Without it there is still an allocation of the instance, which cannot beat the
            // optimum.
            assert!(
                insertion["without"] == "optimal" && insertion["extra_cost"].as_f64() >= Some(0.0),
                "seed {seed}: {insertion}"
            );
            if list(&explanation["inserted"]).len() == 1 {
                let cost = thousandths(&explanation["cost"]).unwrap()
                    + thousandths(&insertion["extra_cost"]).unwrap();
                assert_eq!(
                    oracle::optimum_without_insertions(&instance),
                    Some(cost),
                    "seed {seed}: {instance}"
                );
            }
            priced += 1;
        }
    }
    assert!(
        infeasible >= 15 && forced >= 60 && priced >= 10,
        "{infeasible} {forced} {priced}"
    );
}

#[test]
fn losses_are_charged_to_their_values_and_blocks() {
    let folder = Folder::with(&straight(
        with_stack(4, json!({})),
        &["x = def", "y = def", "use2 x, y"],
    ));
    let step = |name, from, to| json!({"move": name, "sources": [from], "destinations": [to]});
    let mut steps = json!([
        {"instruction": 0, "destinations": ["r0"]},
        step("mov", "r0", "r2"),
        {"instruction": 1, "destinations": ["r0"]},
        step("store", "r0", "stack[0]"),
        step("load", "stack[0]", "r1"),
        {"instruction": 2, "sources": ["r2", "r1"]},
    ]);
    folder.write(
        "other.json",
        json!({"format": 1, "blocks": [{"steps": steps}]}),
    );
    let loss = |name, cost| json!({"name": name, "cost": cost, "best": 0, "loss": cost});
    assert_eq!(
        folder
            .run("explain f.json --against other.json --json")
            .exits(0)
            .json()["against"],
        json!({"cost": 8, "by_value": [loss("y", 7), loss("x", 1)], "by_block": [loss("0", 8)]})
    );
    assert_contains(
        folder.run("explain f.json --against other.json").stdout,
        "+7            7            0  y",
    );

    steps[1] = step("mov", "r0", "r3");
    folder.write(
        "other.json",
        json!({"format": 1, "blocks": [{"steps": steps}]}),
    );
    folder
        .run("explain f.json --against other.json")
        .refused_with("`x` is missing from r2");
}

#[test]
fn the_losses_by_block_add_up_to_the_difference() {
    let mut losing = 0;
    for seed in 0..60 {
        let folder = Folder::with(&oracle::random_instance(seed));
        if folder
            .run("solve f.json --engine greedy -o other.json")
            .status
            != Some(0)
        {
            continue;
        }
        let explained = folder
            .run("explain f.json --against other.json --effort 20000 --json")
            .exits(0)
            .json();
        let rows = list(&explained["against"]["by_block"]);
        let sum = |key: &str| {
            rows.iter()
                .filter_map(|row| thousandths(&row[key]))
                .sum::<u64>()
        };
        let [theirs, best] = [&explained["against"]["cost"], &explained["cost"]]
            .map(|own| thousandths(own).unwrap());
        assert_eq!(sum("cost") - sum("best"), theirs - best, "seed {seed}");
        losing += usize::from(theirs > best);
    }
    assert!(losing > 3, "{losing}");
}

#[test]
fn losses_against_an_unproved_allocation_say_so() {
    let code = ["x = def", "y = def", "z = def", "use2 y, z", "use x"];
    let folder = Folder::with(&straight(with_stack(2, json!({})), &code));
    folder
        .run("solve f.json --engine linear-scan -o scan.json")
        .exits(0);
    let explain = |limit: &str| {
        let command = format!("explain f.json --against scan.json {limit}");
        folder.run(command.trim_end()).exits(0).stdout
    };
    assert_contains(explain("--memory-limit 1B"), "the other may lose more");
    assert!(!explain("").contains("note:"));
}

#[test]
fn inserted_code_is_near_the_next_comment_or_else_the_last() {
    let inc = json!({ "defs": ["d: r"], "uses": ["a: r"], "require": ["d == a"] });
    let code = [
        "x = def ; f.c:1",
        "y = inc x",
        "use2 x, y ; f.c:3",
        "a = def ; f.c:4",
        "b = inc a",
        "use2 a, b",
    ];
    let target = with_stack(2, json!({ "ops": { "inc": inc } }));
    let explanation = Folder::with(&straight(target, &code))
        .run("explain f.json --json")
        .exits(0)
        .json();
    let places: Vec<_> = list(&explanation["inserted"])
        .iter()
        .map(|own| own["steps"][0]["text"].as_str().unwrap())
        .map(|text| text.split_once("; near ").unwrap().1)
        .collect();
    assert_eq!(places, ["f.c:3", "f.c:4"]);
}

#[test]
fn pins_and_forbidden_spills_take_part_in_conflicts_and_remedies() {
    let code = [
        "x = def ; f.c:1",
        "y = def",
        "z = def",
        "use2 y, z ; f.c:4",
        "use x",
    ];
    let folder = Folder::with(&straight(with_stack(2, json!({})), &code));
    assert_contains(folder.run("explain f.json").exits(0).stdout, "; near f.c:4");

    let text = folder
        .run("explain f.json --no-spill x --json")
        .exits(3)
        .stdout;
    let explanation: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(explanation["restrictions"], json!(["never spilled: x"]));
    let remedies =
        json!([{ "kind": "spill", "value": "x" }, { "kind": "registers", "file": "r", "more": 1 }]);
    assert_eq!(explanation["remedies"], remedies);
    let conflict = &explanation["conflict"];
    assert_eq!(conflict["instructions"][0]["text"], code[0]);
    folder.pipe(&conflict["instance"], "solve -").exits(3);

    let text = folder
        .run("explain f.json --pin y=r0,z=r0|stack")
        .exits(3)
        .stdout;
    for part in ["pinned: y in r0", "remedy: drop the pin `y=r0`"] {
        assert_contains(&text, part);
    }
    let nowhere = folder.run("explain f.json --pin y=r0 --pin y=r1").exits(3);
    assert_contains(nowhere.stdout, "y = def");
    assert_contains(
        folder.run("explain f.json --pin w=r0").exits(2).stderr,
        "unknown value `w`",
    );
}

#[test]
fn under_a_pin_the_status_and_the_cost_are_those_of_solve() {
    for seed in 0..60 {
        let instance = super::common::read(&oracle::random_instance(seed));
        let (values, files) = (&instance.program.values, &instance.target.files);
        let Some(value) = values.values().nth(seed as usize % 2) else {
            continue;
        };
        let file = files.values().nth(seed as usize % files.len()).unwrap();
        let (mut solving, mut explaining) = (Options::default(), ExplainOptions::default());
        if seed % 3 == 0 {
            solving.no_spill.push(value.name.clone());
        } else {
            solving.pins.push(format!("{}={}", value.name, file.name));
        }
        (explaining.pins, explaining.no_spill) = (solving.pins.clone(), solving.no_spill.clone());
        let solution = solve(&instance, &solving, &Budget::default()).unwrap();
        let budget = Budget::default().with_work_limit(100_000);
        let explanation = explain(instance, &explaining, &budget).unwrap();
        assert_eq!(
            (explanation.status, explanation.cost),
            (solution.status(), solution.cost()),
            "seed {seed}"
        );
        if let Some(conflict) = explanation.conflict {
            let alone = Instance::from_json(&conflict.instance_json()).unwrap();
            let verdict = solve(&alone, &Options::default(), &Budget::default()).unwrap();
            assert_eq!(verdict.status(), Status::Infeasible, "seed {seed}");
        }
    }
}
