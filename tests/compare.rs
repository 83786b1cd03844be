//! `compare`, run as a user runs it. External allocators are shell commands.
#![cfg(unix)]

mod common;
#[path = "compare/externals.rs"]
mod externals;
#[path = "compare/figures.rs"]
mod figures;
#[path = "compare/folder.rs"]
mod folder;
#[path = "compare/groups.rs"]
mod groups;
#[path = "compare/pictures.rs"]
mod pictures;
#[path = "compare/resuming.rs"]
mod resuming;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use common::straight;
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A scratch folder, with instances in `in` and results in `out`.
struct Bench(TempDir);

struct Printed {
    stdout: String,
    stderr: String,
}

/// An instance with no copy in its optimum, which is the cost of its one use.
fn costing(optimum: u32) -> Value {
    straight(
        json!({ "ops": { "use": { "cost": optimum } } }),
        &["x = def", "use x"],
    )
}

/// A solution of [`costing`] that wastes so many copies.
fn wasting(copies: usize) -> Value {
    let copy = json!({ "move": "mov", "sources": ["r0"], "destinations": ["r1"] });
    let mut steps = vec![json!({ "instruction": 0, "destinations": ["r0"] })];
    steps.extend(std::iter::repeat_n(copy, copies));
    steps.push(json!({ "instruction": 1, "sources": ["r0"] }));
    json!({ "format": 1, "blocks": [{ "steps": steps }] })
}

impl Bench {
    /// It starts with the instance `a`, whose optimum is 10.
    fn new() -> Self {
        let bench = Self(TempDir::new().unwrap());
        std::fs::create_dir(bench.path("in")).unwrap();
        bench.write("in/a.json", costing(10));
        bench
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl ToString) {
        std::fs::write(self.path(name), text.to_string()).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_optimal-alloc"));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env("ALLOC", env!("CARGO_BIN_EXE_optimal-alloc"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    fn run(&self, status: i32, arguments: &[&str]) -> Printed {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{stdout}{stderr}");
        Printed { stdout, stderr }
    }

    /// Compares the reference with these external allocators alone.
    #[track_caller]
    fn compare(&self, status: i32, externals: &[&str], options: &[&str]) -> Printed {
        let externals = externals
            .iter()
            .flat_map(|external| ["--external", external])
            .collect_vec();
        self.run(
            status,
            &[
                &["compare", "in", "--out", "out", "--engines", ""],
                &externals[..],
                options,
            ]
            .concat(),
        )
    }

    fn rows(&self) -> Vec<HashMap<String, String>> {
        csv::Reader::from_path(self.path("out/results.csv"))
            .unwrap()
            .deserialize()
            .map(Result::unwrap)
            .collect()
    }

    /// Columns of an engine's rows, separated by commas.
    fn cells(&self, engine: &str, columns: &str) -> Vec<String> {
        let rows = self
            .rows()
            .into_iter()
            .filter(|row| row["engine"] == engine);
        rows.map(|row| columns.split(',').map(|column| &row[column]).join(","))
            .collect()
    }
}

impl Printed {
    /// An engine's line of the table, without its times.
    fn figures(&self, engine: &str) -> String {
        let line = self
            .stdout
            .lines()
            .find(|line| line.starts_with(&format!("{engine} ")))
            .unwrap();
        line.split_whitespace().skip(1).take(10).join(" ")
    }
}

#[test]
fn bad_usage_is_refused_before_anything_runs() {
    let bench = Bench::new();
    std::fs::create_dir(bench.path("empty")).unwrap();
    let refusals: [(&[&str], &str); 9] = [
        (&["missing"], "cannot open `missing`"),
        (&["empty"], "there are no instances"),
        (&["in", "--engines", "dp"], "unknown engine `dp`"),
        (
            &["in", "--banks", "--engines", "greedy:0"],
            "unknown engine `greedy:0`",
        ),
        (
            &["in", "--banks", "--engines", "dp:2"],
            "unknown engine `dp:2`",
        ),
        (&["in", "--banks", "--reserve", "r0"], "cannot be used with"),
        (&["in", "--external", "mine"], "is not NAME=COMMAND"),
        (
            &["in", "--external", "auto=true"],
            "two engines are called `auto`",
        ),
        (&["in", "--jobs", "0"], "--jobs"),
    ];
    for (arguments, message) in refusals {
        common::assert_contains(
            bench
                .run(2, &[&["compare", "--out", "out"], arguments].concat())
                .stderr,
            message,
        );
        assert!(!bench.path("out").exists());
    }
    common::assert_contains(
        bench
            .run(2, &["compare", "in", "--out", "in/a.json"])
            .stderr,
        "must name a folder",
    );
}

#[test]
fn bad_file_costs_one_row() {
    let bench = Bench::new();
    bench.write("in/b.json", "{\n  \"format\": ");
    let printed = bench.run(
        0,
        &[
            "compare",
            "in",
            "in/a.json",
            "--out",
            "out",
            "--engines",
            "greedy",
        ],
    );
    common::assert_contains(
        printed.stdout,
        "2 instances: 1 with a proved optimum, 1 unreadable.",
    );
    common::assert_contains(printed.stderr, "in/b.json was left out: line 2");
    assert_eq!(
        bench.rows().iter().map(|row| &row["outcome"]).collect_vec(),
        ["solved", "solved", "unreadable"]
    );
    bench.run(2, &["compare", "in/b.json", "--out", "out"]);
}
