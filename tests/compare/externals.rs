//! What external allocators are given, and what becomes of their mistakes.

use serde_json::json;

use crate::common::{assert_contains, with};
use crate::{Bench, costing, wasting};

#[test]
fn each_failure_costs_one_row() {
    let bench = Bench::new();
    bench.write("good", wasting(0));
    bench.write(
        "wrong",
        with(&wasting(0), "/blocks/0/steps/1/sources", json!(["r3"])),
    );
    let failures = [
        (
            "exits=echo out of luck >&2; exit 7",
            "crashed,,exit status 7: out of luck",
        ),
        (
            "raises=seq 900 >&2; echo the cause >&2; exit 1",
            " 900 the cause",
        ),
        ("dies=cat good; kill -KILL $$", "crashed,,signal: 9"),
        ("absent=./no-such-allocator", "crashed,,exit status 127"),
        ("silent=true", "invalid,,"),
        ("garbage=printf '\\377\\000{'", "invalid,,"),
        ("wrong=cat wrong", "invalid,,block `0`, step 1"),
        (
            r#"declines=echo '{"format": 1, "unsupported": "pairs"}'"#,
            "unsupported,,pairs",
        ),
        ("good=cat good", "solved,10,"),
    ];
    let printed = bench.compare(0, &failures.map(|(external, _)| external), &["--jobs", "3"]);
    for (external, expected) in failures {
        assert_contains(
            &bench.cells(external.split_once('=').unwrap().0, "outcome,cost,detail")[0],
            expected,
        );
    }
    assert_eq!(printed.figures("declines"), "0 1 0 0 - - - - 0 -");
    assert_eq!(printed.figures("wrong"), "0 0 1 0 - - - - 0 -");
    assert_eq!(printed.figures("dies"), "0 0 0 1 - - - - 0 -");
}

#[test]
fn hanging_allocator_is_killed_with_its_children() {
    let bench = Bench::new();
    // The reader of a pipe sees its end only once the grandchild that holds it is gone.
    assert!(
        std::process::Command::new("mkfifo")
            .arg(bench.path("pipe"))
            .status()
            .unwrap()
            .success()
    );
    let pipe = bench.path("pipe");
    let reader = std::thread::spawn(|| std::fs::read_to_string(pipe).unwrap());
    bench.compare(
        0,
        &["hangs=(echo started; sleep 600; echo survived) >pipe & wait"],
        &["--time-limit", "0.1"],
    );
    assert_eq!(bench.cells("hangs", "outcome"), ["killed"]);
    assert_eq!(reader.join().unwrap(), "started\n");
}

#[test]
fn claims_are_not_believed() {
    let bench = Bench::new();
    let mut boast = wasting(2);
    (boast["status"], boast["cost"], boast["lower_bound"]) = (json!("optimal"), json!(1), json!(1));
    bench.write("boast", boast);
    bench.write("denial", json!({ "format": 1, "status": "infeasible" }));
    bench.compare(0, &["boasts=cat boast", "denies=cat denial; exit 3"], &[]);
    assert_eq!(
        bench.cells("boasts", "outcome,proved,cost,bound,detail"),
        ["solved,no,12,10,it states a cost of 1, but the allocation costs 12"]
    );
    assert_eq!(bench.cells("denies", "outcome,proved"), ["unsolved,no"]);
    assert!(!bench.read("out/report.html").contains("optimal: cost 12"));
}

#[test]
fn answer_to_another_problem_is_invalid() {
    let bench = Bench::new();
    let externals = [
        "unrestricted=$ALLOC solve - --json",
        "banks=$ALLOC banks - --json",
        "respelled=$ALLOC solve - --json --reserve r3,r2",
        r#"told=sed "s/^{/{\"problem\":$OPTIMAL_ALLOC_PROBLEM,/" plain"#,
    ];
    bench.write("plain", wasting(0));
    bench.compare(0, &externals, &["--reserve", "r2..r3"]);
    for engine in ["unrestricted", "banks"] {
        assert_contains(
            &bench.cells(engine, "outcome,detail")[0],
            "invalid,it answers another problem",
        );
    }
    for engine in ["auto", "respelled", "told"] {
        assert_eq!(
            bench.cells(engine, "outcome,cost"),
            ["solved,10"],
            "{engine}"
        );
    }
}

#[test]
fn input_has_its_target_written_out_and_the_path_stays_text() {
    let bench = Bench::new();
    bench.write("in/machine.target", &costing(7)["target"]);
    let instance = with(&costing(7), "/target", json!("machine.target"));
    bench.write("in/b '\"; $(touch ran) {}.json", instance);
    let externals = [
        "input=$ALLOC solve - --json",
        "bare=$ALLOC solve {} --json",
        "quoted=$ALLOC solve '{}' --json",
    ];
    bench.compare(0, &externals, &[]);
    for engine in ["input", "bare", "quoted"] {
        assert_eq!(bench.cells(engine, "cost"), ["10", "7"], "{engine}");
    }
    assert!(!bench.path("ran").exists());
}

#[test]
fn stored_solutions_are_checked_and_scored() {
    let bench = Bench::new();
    bench.write("in/a.wasteful.solution.json", wasting(2));
    bench.write(
        "in/a.wrong.solution.json",
        with(&wasting(0), "/blocks/0/steps/1/sources", json!(["r3"])),
    );
    bench.write(
        "in/a.declines.solution.json",
        json!({ "format": 1, "unsupported": "pairs" }),
    );
    assert_contains(bench.compare(0, &[], &[]).stdout, "1 instance");
    assert_eq!(
        bench.cells("wasteful", "outcome,cost,bound"),
        ["solved,12,10"]
    );
    assert_eq!(bench.cells("wrong", "outcome"), ["invalid"]);
    assert_eq!(
        bench.cells("declines", "outcome,detail"),
        ["unsupported,pairs"]
    );
}
