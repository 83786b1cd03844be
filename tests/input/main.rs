//! Reading: every mistake is located and explained, and every harmless variation is accepted.

#[path = "../common/mod.rs"]
mod common;

mod instance_errors;
mod limits;
mod mutations;
mod price_errors;
mod shorthand;
mod solution_errors;
mod variations;
mod warnings;

use common::assert_contains;
use optimal_alloc::{Diagnostic, Instance};

/// Uses most of the format. Tests replace one piece of it.
const INSTANCE: &str = r#"{
  "format": 1,
  "name": "sample",
  "target": {
    "files": {
      "r": { "count": 8, "bits": 32, "reserved": ["r7"], "save_cost": { "r4..r6": 2 } },
      "f": { "count": 2, "names": ["fa", "fb"] },
      "stack": { "count": "unlimited", "memory": true }
    },
    "classes": { "pair": { "file": "r", "width": 2, "align": 2, "only": ["r0..r5"] } },
    "types": { "int": "r|stack", "float": "f" },
    "moves": [
      { "name": "mov", "from": "r", "to": "r", "cost": 1, "expansion": ["or {dst}, {src}"] },
      { "name": "store", "from": "r", "to": "stack", "cost": 3, "types": ["int"] },
      { "name": "load", "from": "stack", "to": "r", "cost": 4 },
      { "name": "xchg", "swap": "r0..r1", "cost": 2 }
    ],
    "ops": {
      "const": { "defs": ["d: r"], "pure": true },
      "add": { "defs": ["d: r"], "uses": ["a: r", "b: r|stack"], "require": ["d == a"] },
      "wide": { "forms": [{ "name": "any", "defs": ["w: pair"] }, { "defs": ["w: r[0:1]"], "cost": 1 }] },
      "two": { "defs": ["a: r", "b: fa"], "flags": ["b"], "pure": true },
      "call": { "uses": ["a: r0"], "temps": ["t: fa"], "clobbers": ["r0..r3"] },
      "ret": { "uses": ["a: r1"], "terminator": true }
    }
  },
  "program": {
    "blocks": [
      { "name": "entry", "code": ["x:int = const", "w = wide"], "next": [{ "to": "loop", "args": ["x"] }] },
      { "name": "loop", "freq": 10, "params": ["p"], "code": ["q:int = add p, x", "call q"],
        "next": [{ "to": "loop", "args": ["q"], "freq": 9 }, { "to": "exit", "freq": 1, "moves": false }] },
      { "name": "exit", "code": ["y = copy q", "ret y"] }
    ]
  }
}"#;

/// A piece of a valid text, its replacement with the offending text between « and », part of the
/// message, and part of the hint.
type Mistake<'a> = [&'a str; 4];

#[track_caller]
fn replaced(text: &str, piece: &str, replacement: &str) -> String {
    assert!(text.contains(piece), "{piece:?} is not in the text");
    text.replacen(piece, replacement, 1)
}

#[track_caller]
fn assert_refused<T>(
    valid: &str,
    read: impl Fn(&str) -> Result<T, Diagnostic>,
    mistakes: &[Mistake],
) {
    for [piece, replacement, message, hint] in mistakes {
        let marked = replaced(valid, piece, replacement);
        let Err(error) = read(&marked.replace(['«', '»'], "")) else {
            panic!("{replacement} was accepted")
        };
        assert_points_at_mark(&error, &marked, message, hint);
    }
}

#[track_caller]
fn assert_instance_refused(mistakes: &[Mistake]) {
    assert_refused(INSTANCE, Instance::from_json, mistakes);
}

#[track_caller]
fn assert_points_at_mark(diagnostic: &Diagnostic, marked: &str, message: &str, hint: &str) {
    let (before, rest) = marked
        .split_once('«')
        .expect("the offending text is marked");
    let offending = rest.split(['»', '\n']).next().unwrap();
    let (line, column) = (
        before.split('\n').count(),
        before.rsplit('\n').next().unwrap().chars().count() + 1,
    );
    let shown = diagnostic.to_string();
    assert_contains(diagnostic.message(), message);
    assert_eq!(diagnostic.position(), Some((line, column)), "{shown}");
    assert_contains(&shown, &format!(":{line}:{column}\n"));
    assert_contains(&shown, offending);
    assert_contains(
        &shown,
        &format!(" {}\n", "^".repeat(offending.chars().count().max(1))),
    );
    assert_contains(
        shown.split_once("= help: ").expect("there is a hint").1,
        hint,
    );
}
