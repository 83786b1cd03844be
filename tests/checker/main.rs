//! The checker accepts hand-written solutions, and rejects each way of breaking them.

#[path = "../common/mod.rs"]
mod common;

mod claims;
mod flow;
mod groups;
mod instructions;
mod moves;

use common::{assert_contains, read};
use optimal_alloc::{Breakdown, Fault, FaultKind, Solution, check};
use serde_json::{Value, json};

fn run(line: usize, destinations: &[&str], sources: &[&str]) -> Value {
    json!({ "instruction": line, "destinations": destinations, "sources": sources })
}

fn remat(value: &str, destination: &str, sources: &[&str]) -> Value {
    json!({ "remat": value, "destinations": [destination], "sources": sources })
}

fn mv(name: &str, from: &str, to: &str) -> Value {
    json!({ "move": name, "sources": [from], "destinations": [to] })
}

fn solution(blocks: Value) -> Value {
    json!({ "format": 1, "blocks": blocks })
}

fn one_block(steps: &[Value]) -> Value {
    solution(json!([{ "steps": steps }]))
}

#[track_caller]
fn verdict(instance: &Value, solution: &Value) -> Result<Breakdown, Fault> {
    let instance = read(instance);
    match Solution::from_json(&instance, &format!("{solution:#}")) {
        Ok(solution) => check(&instance, &solution),
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
fn assert_costs(instance: &Value, solution: &Value, cost: &str) {
    assert_eq!(
        verdict(instance, solution).unwrap().total().to_string(),
        cost
    );
}

#[track_caller]
fn assert_rejected(instance: &Value, solution: &Value, kind: FaultKind, message: &str) {
    let fault = verdict(instance, solution).expect_err("the solution is wrong");
    assert_contains(&fault, message);
    assert_eq!(fault.kind(), kind, "{fault}");
}
