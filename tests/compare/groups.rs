//! Repeatable tables, the figures on parts of the instances, and the way from a loss to `reduce`.

use std::process::Command;

use itertools::Itertools;
use serde_json::json;

use crate::common::{assert_contains, straight};
use crate::{Bench, costing, wasting};

/// The cells of a table's body, row by row.
fn table(report: &str, id: &str) -> Vec<String> {
    let after = report.split_once(&format!("<table id=\"{id}\"")).unwrap().1;
    let body = after
        .split_once("<tbody>")
        .unwrap()
        .1
        .split_once("</tbody>")
        .unwrap()
        .0;
    let cells = |row: &str| {
        let texts = row
            .split('<')
            .filter_map(|own| Some(own.split_once('>')?.1));
        texts.filter(|own| !own.is_empty()).join("|")
    };
    body.trim().lines().map(cells).collect()
}

#[test]
fn engines_are_ranked_on_the_instances_that_all_solved() {
    let bench = Bench::new();
    bench.write("in/b.json", costing(1));
    bench.write("one", wasting(1));
    bench.write("two", wasting(2));
    let picky = "picky=case {} in *a.json) cat two;; *) exit 1;; esac";
    bench.compare(0, &[picky, "steady=cat one", "idle=exit 1"], &[]);
    let report = bench.read("out/report.html");
    assert_eq!(
        table(&report, "ranking"),
        [
            "auto|1|100.0%|0.0%|0.0%|0.0%",
            "steady|1|0.0%|10.0%|10.0%|10.0%",
            "picky|1|0.0%|20.0%|20.0%|20.0%"
        ]
    );
}

#[test]
fn figures_are_split_by_target_and_by_size() {
    let bench = Bench::new();
    bench.write(
        "in/avr.json",
        include_str!("../../instances/examples/avr.json"),
    );
    bench.write("in/long.json", straight(json!({}), &["x = def"; 20]));
    bench.compare(0, &[], &[]);
    let report = bench.read("out/report.html");
    let starts = |id| {
        table(&report, id)
            .iter()
            .map(|row| row.split('|').take(4).join("|"))
            .collect_vec()
    };
    assert_eq!(starts("targets"), ["avr|1|auto|1", "r|2|auto|2"]);
    assert_eq!(starts("sizes"), ["0 to 19|2|auto|2", "20 to 49|1|auto|1"]);
}

#[test]
fn a_loss_leads_to_its_instance_and_to_a_command_that_runs() {
    let bench = Bench::new();
    bench.write(
        "in/it's <a>: $b.json",
        include_str!("../../instances/cases/calls-hot-and-cold.json"),
    );
    bench.run(
        0,
        &["compare", "in", "--out", "out", "--engines", "linear-scan"],
    );
    let report = bench.read("out/report.html").replace("&#x2f;", "/");
    assert_contains(&report, "href=\"../in/it%27s%20%3Ca%3E%3A%20%24b.json\"");
    let escaped = report
        .split_once("<code>")
        .unwrap()
        .1
        .split_once("</code>")
        .unwrap()
        .0;
    let entities = [
        ("&#x27;", "'"),
        ("&quot;", "\""),
        ("&lt;", "<"),
        ("&gt;", ">"),
    ];
    let command = entities
        .iter()
        .fold(escaped.to_owned(), |text, own| text.replace(own.0, own.1));
    let ended = Command::new("sh")
        .args([
            "-c",
            &command.replacen("optimal-alloc", "\"$0\"", 1),
            env!("CARGO_BIN_EXE_optimal-alloc"),
        ])
        .current_dir(bench.path(""))
        .output()
        .unwrap();
    assert!(ended.status.success(), "{command}: {ended:?}");
}

#[test]
fn an_effort_gives_the_same_table_again_and_a_new_one_is_not_resumed() {
    let bench = Bench::new();
    bench.write(
        "in/a.json",
        include_str!("../../instances/examples/arm32.json"),
    );
    let figures = |options: &[&str]| {
        bench.compare(0, &[], options);
        bench.cells("auto", "proved,cost,bound").remove(0)
    };
    let short = figures(&["--effort", "30", "--threads", "1"]);
    assert!(!short.starts_with("yes"), "{short}");
    assert!(figures(&["--effort", "10000000"]).starts_with("yes"));
    assert_eq!(figures(&["--effort", "30", "--threads", "2"]), short);
}

#[test]
fn the_example_allocates_from_the_resolved_view() {
    let (bench, root) = (Bench::new(), env!("CARGO_MANIFEST_DIR"));
    let external = format!("local=python3 '{root}/examples/local_allocator.py' {{resolved}}");
    for (folder, reserve, least) in [("functions/small", "x9..x17", 20), ("cases", "", 5)] {
        let folder = format!("{root}/instances/{folder}");
        let mut words = vec![
            "compare",
            &folder,
            "--out",
            "out",
            "--engines",
            "",
            "--effort",
            "100",
            "--external",
            &external,
        ];
        words.extend(
            ["--reserve", reserve]
                .iter()
                .filter(|_| !reserve.is_empty()),
        );
        bench.run(0, &words);
        let outcomes = bench.cells("local", "outcome").into_iter().counts();
        assert!(
            outcomes
                .keys()
                .all(|own| own == "solved" || own == "unsupported"),
            "{outcomes:?}"
        );
        assert!(outcomes["solved"] >= least, "{outcomes:?}");
    }
}
