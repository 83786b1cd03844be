//! The figures, on sets small enough to work out by hand.

use serde_json::{Value, json};

use crate::common::{assert_contains, straight};
use crate::{Bench, costing, wasting};

const PREPARED: &str = "mine=cat {}.answer";

/// Pairs of an optimum and the copies that the prepared answer wastes.
fn prepared(cases: &[(u32, usize)]) -> Bench {
    let bench = Bench::new();
    for (name, &(optimum, copies)) in ('a'..).zip(cases) {
        bench.write(&format!("in/{name}.json"), costing(optimum));
        bench.write(&format!("in/{name}.json.answer"), wasting(copies));
    }
    bench
}

#[test]
fn excess_is_exact_and_a_missed_zero_is_not_hidden() {
    let bench = prepared(&[(10, 0), (10, 1), (20, 10), (0, 0), (0, 3)]);
    let printed = bench.compare(0, &[PREPARED], &[]);
    // 14 copies on 40; the ratios are 0, 0, 10%, 50% and infinity.
    assert_eq!(
        printed.figures("mine"),
        "5 0 0 0 40.0% 35.0% 10.0% 50.0% 1 35.0%"
    );
    assert_eq!(
        printed.figures("auto"),
        "5 0 0 0 100.0% 0.0% 0.0% 0.0% 0 0.0%"
    );
    assert_eq!(
        bench.cells("mine", "size,cost,bound,excess,excess_ratio,forms,copies"),
        [
            "2,10,10,0,0.000000,10,0",
            "2,11,10,1,0.100000,10,1",
            "2,30,20,10,0.500000,20,10",
            "2,0,0,0,0.000000,0,0",
            "2,3,0,3,,0,3"
        ]
    );
}

#[test]
fn unproved_instance_is_scored_against_its_bound() {
    let bench = prepared(&[(10, 1)]);
    let printed = bench.compare(0, &[PREPARED], &["--time-limit", "0"]);
    assert_contains(&printed.stdout, "0 with a proved optimum, 1 unproved");
    assert_eq!(printed.figures("mine"), "1 0 0 0 0.0% inf inf - 1 0.0%");
    assert_eq!(bench.cells("mine", "cost,bound,optimum_known"), ["11,0,no"]);
}

#[test]
fn infeasible_instance_is_no_failure() {
    let bench = Bench::new();
    bench.write(
        "in/a.json",
        straight(json!({ "moves": [] }), &["x = def_r0", "use_r1 x"]),
    );
    let printed = bench.run(0, &["compare", "in", "--out", "out", "--engines", "greedy"]);
    assert_contains(&printed.stdout, "0 with a proved optimum, 1 infeasible.");
    assert_eq!(printed.figures("greedy"), "0 0 0 0 - - - - 0 -");
    assert_eq!(
        bench.cells("auto", "outcome,proved,bound"),
        ["infeasible,yes,"]
    );
}

/// The reference's only run, beside which lies its certificate.
fn stored_reference(bench: &Bench) -> std::path::PathBuf {
    let entries = bench.path("out/runs/auto").read_dir().unwrap();
    let mut files = entries.map(|entry| entry.unwrap().path());
    files
        .find(|file| file.extension().unwrap() != "certificate")
        .unwrap()
}

#[test]
fn cost_below_the_bound_is_flagged_everywhere() {
    let bench = prepared(&[(10, 0)]);
    bench.compare(0, &[PREPARED], &[]);
    // Only a fault in the reference can cause this, so one is planted in its stored run.
    let stored = stored_reference(&bench);
    let mut run: Value = serde_json::from_slice(&std::fs::read(&stored).unwrap()).unwrap();
    let mut overclaim = wasting(2);
    (overclaim["status"], overclaim["lower_bound"]) = (json!("optimal"), json!(12));
    for (solution, message) in [
        (
            overclaim,
            "the checked cost 10 is below the reference's bound 12",
        ),
        (
            json!({ "format": 1, "status": "infeasible" }),
            "a checked allocation costs 10, but the reference says",
        ),
    ] {
        run["stdout"] = json!(solution.to_string());
        std::fs::write(&stored, run.to_string()).unwrap();
        let printed = bench.compare(1, &[PREPARED], &[]);
        assert_contains(
            printed.stderr,
            &format!("CONTRADICTION: mine on in/a.json: {message}"),
        );
        assert_eq!(bench.cells("mine", "contradiction"), ["yes"]);
        assert_contains(
            bench.read("out/report.html"),
            "These runs contradict the reference",
        );
    }
}

#[test]
fn banks_are_compared_with_their_own_engines_and_windows() {
    let bench = Bench::new();
    let case = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/instances/cases/pointer-plus-constant.json"
    );
    bench.run(0, &["compare", case, "--out", "out", "--banks"]);
    let engines: Vec<_> = bench
        .rows()
        .into_iter()
        .map(|row| format!("{} {}", row["engine"], row["outcome"]))
        .collect();
    assert_eq!(
        engines,
        [
            "optimal solved",
            "fast solved",
            "greedy solved",
            "bottom-up solved",
            "dp solved"
        ]
    );
    bench.run(
        0,
        &[
            "compare",
            case,
            "--out",
            "out",
            "--banks",
            "--engines",
            "greedy,greedy:3",
        ],
    );
    assert_ne!(bench.cells("greedy", "excess"), ["0"]);
    assert_eq!(bench.cells("greedy:3", "excess"), ["0"]);
}

#[test]
fn every_heuristic_runs_by_default() {
    let bench = Bench::new();
    bench.run(0, &["compare", "in", "--out", "out"]);
    for engine in [
        "auto",
        "greedy",
        "linear-scan",
        "colouring",
        "priority",
        "regalloc2",
    ] {
        assert_eq!(
            bench.cells(engine, "outcome,bound"),
            ["solved,10"],
            "{engine}"
        );
    }
}

#[test]
fn an_internal_error_fails_the_comparison_and_keeps_its_allocation() {
    let bench = Bench::new();
    let mut spoilt = wasting(1);
    (spoilt["cost"], spoilt["internal_error"]) = (json!(11), json!("a panic: planted"));
    bench.write("spoilt", &spoilt);
    // An external allocator's is only a claim.
    bench.compare(0, &["mine=cat spoilt"], &[]);
    let stored = stored_reference(&bench);
    let mut run: Value = serde_json::from_slice(&std::fs::read(&stored).unwrap()).unwrap();
    (run["ending"], run["stdout"]) = (json!({ "exited": 5 }), json!(spoilt.to_string()));
    std::fs::write(&stored, run.to_string()).unwrap();
    assert_contains(
        bench.compare(1, &[], &[]).stderr,
        "auto on in/a.json: an internal error: a panic: planted",
    );
    assert_eq!(
        bench.cells("auto", "outcome,cost,contradiction"),
        ["solved,11,yes"]
    );
}

#[test]
fn names_that_look_like_numbers_or_dates_stay_text() {
    let bench = Bench::new();
    bench.compare(
        0,
        &["007=true", "1e3=true", "1-2=true", "50%=true", "v2=true"],
        &[],
    );
    let engines: Vec<_> = bench
        .rows()
        .into_iter()
        .map(|row| row["engine"].clone())
        .collect();
    assert_eq!(engines, ["auto", "'007", "'1e3", "'1-2", "'50%", "v2"]);
}
