//! The command, run as a user runs it.

#[path = "../common/mod.rs"]
mod common;

mod building;
mod certifying;
mod explaining;
mod fewer;
mod labelling;
mod library;
mod listing;
mod output;
mod reducing;
mod regret;
mod relabelling;
mod reordering;
mod resuming;
mod sizes;
mod statuses;
mod steering;
mod stopping;
mod verdicts;

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use common::straight;
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A scratch folder in which the command runs. It holds `f.json`.
struct Folder(TempDir);

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// An instance whose optimum is one copy.
fn one_copy() -> Value {
    straight(json!({}), &["x = def_r0", "use_r1 x"])
}

fn case(name: &str) -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("instances/cases")
        .join(name);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// A cost in thousandths.
fn thousandths(cost: &Value) -> Option<u64> {
    cost.as_f64().map(|cost| (1000.0 * cost).round() as u64)
}

impl Folder {
    fn with(instance: &Value) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("f.json", format!("{instance:#}"));
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, text: impl ToString) {
        std::fs::write(self.path().join(name), text.to_string()).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    fn files(&self) -> Vec<String> {
        let entries = self.path().read_dir().unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// The text of a data set's shards.
    fn shards(&self, set: &str) -> Vec<String> {
        let paths = self
            .path()
            .join(set)
            .join("data")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        paths
            .sorted()
            .map(|path| std::fs::read_to_string(path).unwrap())
            .collect()
    }

    fn records(&self, set: &str) -> Vec<Value> {
        self.shards(set)
            .concat()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// `arguments` are separated by spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_optimal-alloc"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.path());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn start(&self, arguments: &str) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(self.start(arguments))
    }

    fn pipe(&self, input: impl ToString, arguments: &str) -> Outcome {
        let mut child = self.start(arguments);
        feed(&mut child, input);
        Outcome::of(child)
    }
}

fn feed(child: &mut Child, input: impl ToString) {
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.to_string().as_bytes())
        .unwrap();
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            status: output.status.code(),
            stdout,
            stderr,
        }
    }
}

impl Outcome {
    fn of(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Bad input or usage: nothing is printed but the complaint.
    #[track_caller]
    fn refused_with(self, message: &str) {
        let outcome = self.exits(2);
        common::assert_contains(outcome.stderr, message);
        assert_eq!(outcome.stdout, "");
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// The status, the cost and the lower bound.
fn claims(solution: &Value) -> Value {
    json!([
        solution["status"],
        solution["cost"],
        solution["lower_bound"]
    ])
}
