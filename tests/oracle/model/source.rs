//! The program as it is written, with names rather than values.

use super::super::json::{Json, forms, items, texts};
use super::target::operands;

pub struct Block<'a> {
    /// In thousandths, like every frequency.
    pub frequency: u64,
    pub params: Vec<&'a str>,
    pub code: Vec<Line<'a>>,
    pub edges: Vec<Edge<'a>>,
    /// The files that are frozen before each line, and after the last.
    pub frozen: Vec<Vec<String>>,
    pub may_start_frame: bool,
}

pub struct Line<'a> {
    /// Each def's name and type.
    pub defs: Vec<(&'a str, Option<&'a str>)>,
    pub op: &'a str,
    pub uses: Vec<&'a str>,
    /// How many of `defs` and then of `uses` each operand has.
    pub parts: Vec<usize>,
    /// The def that it can make again.
    pub result: Option<usize>,
    pub pure: bool,
    pub terminator: bool,
}

pub struct Edge<'a> {
    pub to: usize,
    pub args: Vec<&'a str>,
    pub frequency: u64,
    pub allows_moves: bool,
    pub split_cost: u64,
    pub frozen: Vec<String>,
}

pub fn read(instance: &Json) -> Vec<Block<'_>> {
    let blocks = items(&instance["program"]["blocks"]);
    let (ops, parts) = (&instance["target"]["ops"], &instance["program"]["parts"]);
    blocks
        .iter()
        .map(|block| read_block(block, blocks, ops, parts))
        .collect()
}

fn expand<'a>(name: &'a str, parts: &'a Json) -> Vec<&'a str> {
    parts
        .get(name)
        .map_or(vec![name], |own| texts(own).collect())
}

/// `_` supplies every part.
fn supply<'a>(name: &'a str, to: &str, parts: &'a Json) -> Vec<&'a str> {
    if name == "_" {
        vec![name; expand(to, parts).len()]
    } else {
        expand(name, parts)
    }
}

fn read_block<'a>(block: &'a Json, blocks: &[Json], ops: &Json, parts: &'a Json) -> Block<'a> {
    let position = |edge: &Json| {
        let found = blocks.iter().position(|block| block["name"] == edge["to"]);
        found.expect("a block")
    };
    let frequency = thousandths(&block["freq"]).unwrap_or(1000);
    let next = items(&block["next"]);
    let read_edge = |edge: &'a Json| Edge {
        to: position(edge),
        args: (texts(&edge["args"]).zip(texts(&blocks[position(edge)]["params"])))
            .flat_map(|(arg, param)| supply(arg, param, parts))
            .collect(),
        frequency: thousandths(&edge["freq"])
            .unwrap_or_else(|| divide(frequency.into(), next.len() as u128)),
        allows_moves: edge["moves"] != false,
        split_cost: edge["split_cost"].as_u64().unwrap_or(0),
        frozen: texts(&edge["frozen"]).map(String::from).collect(),
    };
    let frozen_before = |line: u64| {
        let covers = |region: &&Json| {
            region["after"].as_u64().is_none_or(|after| after < line)
                && region["before"]
                    .as_u64()
                    .is_none_or(|before| line <= before)
        };
        items(&block["frozen"])
            .iter()
            .filter(covers)
            .flat_map(|region| texts(&region["files"]))
            .map(String::from)
            .collect()
    };
    Block {
        frozen: (0..=items(&block["code"]).len() as u64)
            .map(frozen_before)
            .collect(),
        frequency,
        may_start_frame: block["frame"] == true,
        params: texts(&block["params"])
            .flat_map(|name| expand(name, parts))
            .collect(),
        code: texts(&block["code"])
            .map(|line| read_line(line, ops, parts))
            .collect(),
        edges: next.iter().map(read_edge).collect(),
    }
}

fn read_line<'a>(line: &'a str, ops: &Json, parts: &'a Json) -> Line<'a> {
    let list = |names: &'a str| {
        names
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
    };
    let typed = |def: &'a str| match def.split_once(':') {
        Some((name, type_name)) => (name.trim(), Some(type_name.trim())),
        None => (def, None),
    };
    let (defs, call) = line.split_once('=').unwrap_or(("", line));
    let (op, uses) = call.trim().split_once(' ').unwrap_or((call.trim(), ""));
    let (defs, uses): (Vec<_>, Vec<_>) = (list(defs).map(typed).collect(), list(uses).collect());
    let names = defs.iter().map(|def| def.0).chain(uses.iter().copied());
    let counts: Vec<_> = names.map(|name| expand(name, parts).len()).collect();
    let declared = operands(&forms(&ops[op])[0]["defs"]);
    let is_flag = |def: &usize| texts(&ops[op]["flags"]).any(|name| name == declared[*def].0);
    let (flags, results): (Vec<_>, Vec<_>) = (0..declared.len()).partition(is_flag);
    let pure = ops[op]["pure"] == true
        && flags.iter().all(|&def| defs[def].0 == "_")
        && counts[results[0]] == 1;
    let read = |name| match op {
        "copy" => supply(name, defs[0].0, parts),
        _ => expand(name, parts),
    };
    let typed_parts = |&(name, ty)| expand(name, parts).into_iter().map(move |own| (own, ty));
    Line {
        defs: defs.iter().flat_map(typed_parts).collect(),
        op,
        uses: uses.into_iter().flat_map(read).collect(),
        parts: counts,
        result: pure.then(|| results[0]),
        pure,
        terminator: ops[op]["terminator"] == true,
    }
}

/// Rounds the decimal digits, because 1.0005 is a half though the nearest float is below it.
fn thousandths(frequency: &Json) -> Option<u64> {
    let decimal = frequency.as_f64()?.to_string();
    let (whole, fraction) = decimal.split_once('.').unwrap_or((&decimal, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().expect("a frequency");
    Some(divide(digits * 1000, 10u128.pow(fraction.len() as u32)))
}

/// To the nearest, halves up, and never from positive to zero.
fn divide(dividend: u128, divisor: u128) -> u64 {
    let nearest = (2 * dividend + divisor) / (2 * divisor);
    nearest.max(dividend.min(1)) as u64
}
