//! Against the exhaustive optimum of every order.
//!
//! `SEEDS=0..20000 cargo test --release --test reordering -- --nocapture` runs a longer range.

use std::ops::Range;

use itertools::Itertools;
use oa_search::orders::bound::{Chains, relax};
use oa_search::orders::{Dependences, Order};
use optimal_alloc::{Budget, Cost, Instance, Options, Solution, Status, check, solve};
use serde_json::{Value as Json, json};

use crate::common::read;
use crate::solved;

const MOST_ORDERS: usize = 24;
const WORK_FOR_A_RELAXATION: u64 = 5_000;
const ORACLE_STEPS: usize = 2_000_000;

fn seeds() -> Range<u64> {
    let range = std::env::var("SEEDS").unwrap_or("0..300".into());
    let (first, end) = range.split_once("..").expect("SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

struct Line<'a> {
    defs: Vec<&'a str>,
    op: &'a str,
    uses: Vec<&'a str>,
}

fn lines(block: &Json) -> Vec<Line<'_>> {
    fn names(list: &str) -> Vec<&str> {
        let names = list
            .split(',')
            .map(|own| own.split(':').next().unwrap().trim());
        names.filter(|own| !["", "_"].contains(own)).collect()
    }
    let mut lines = Vec::new();
    for text in items(&block["code"])
        .iter()
        .map(|own| own.as_str().unwrap())
    {
        let (defs, call) = text.split_once('=').unwrap_or(("", text));
        let (op, uses) = call.trim().split_once(' ').unwrap_or((call.trim(), ""));
        lines.push(Line {
            defs: names(defs),
            op,
            uses: names(uses),
        });
    }
    lines
}

fn meet<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.iter().any(|own| b.contains(own))
}

/// Gives the ops effects. Where a name is assigned again, stated dependences keep the text's meaning
/// in every order.
fn with_effects(mut json: Json, seed: u64) -> Json {
    let kinds = [
        json!({}),
        json!({"reads": ["m"]}),
        json!({}),
        json!({"writes": ["m"]}),
        json!({}),
        json!({"reads": ["m"], "writes": ["n"]}),
        json!(null),
        json!({}),
        json!({"reads": ["n"], "writes": ["n"]}),
    ];
    let ops = json["target"]["ops"].as_object_mut().unwrap().values_mut();
    for (op, kind) in ops.zip(kinds.iter().cycle().skip(seed as usize % kinds.len())) {
        if op["pure"] != true && !kind.is_null() {
            op["effects"] = kind.clone();
        }
    }
    for block in json["program"]["blocks"].as_array_mut().unwrap() {
        let lines = lines(block);
        let reassigns = |&[a, b]: &[usize; 2]| {
            meet(&lines[a].defs, &lines[b].defs) || meet(&lines[a].uses, &lines[b].defs)
        };
        let pairs = (0..lines.len())
            .array_combinations()
            .filter(reassigns)
            .collect_vec();
        block["dependences"] = json!(pairs);
    }
    json
}

/// From the definition, for two lines in their given order.
fn keep_order(ops: &Json, block: &Json, [a, b]: [usize; 2]) -> bool {
    let lines = lines(block);
    let op = |line: usize| &ops[lines[line].op];
    let is_barrier = |line: usize| {
        let ends_here = |region: &Json| region["after"] == line || region["before"] == line;
        (op(line)["effects"].is_null() && op(line)["pure"] != true)
            || op(line)["terminator"] == true
            || items(&block["frozen"]).iter().any(ends_here)
    };
    let effect = |line: usize, key: &str| items(&op(line)["effects"][key]);
    is_barrier(a)
        || is_barrier(b)
        || meet(&lines[a].defs, &lines[b].uses)
        || meet(effect(a, "writes"), effect(b, "reads"))
        || meet(effect(a, "writes"), effect(b, "writes"))
        || meet(effect(a, "reads"), effect(b, "writes"))
        || items(&block["dependences"]).contains(&json!([a, b]))
}

fn is_allowed(ops: &Json, block: &Json, order: &[usize]) -> bool {
    let mut pairs = order.iter().array_combinations();
    !pairs.any(|[&first, &second]| second < first && keep_order(ops, block, [second, first]))
}

fn allowed_orders(ops: &Json, block: &Json) -> Vec<Vec<usize>> {
    let count = items(&block["code"]).len();
    let mut orders = vec![Vec::new()];
    for line in 0..count {
        let mut longer = Vec::new();
        for (order, position) in orders.iter().cartesian_product(0..=line) {
            longer.push([&order[..position], &[line], &order[position..]].concat());
        }
        longer.retain(|order| is_allowed(ops, block, order));
        longer.truncate(MOST_ORDERS + 1);
        orders = longer;
    }
    orders
}

/// For each block, its lines.
type Choice = Vec<Vec<usize>>;

/// The optimum of each order, the given one among them. `None` if they are too many or too hard.
fn optima(json: &Json) -> Option<Vec<(Choice, Option<Cost>)>> {
    let blocks = items(&json["program"]["blocks"]);
    let orders = blocks
        .iter()
        .map(|block| allowed_orders(&json["target"]["ops"], block))
        .collect_vec();
    if !(2..=MOST_ORDERS).contains(&orders.iter().map(Vec::len).product()) {
        return None;
    }
    let optimum = |choice: Choice| {
        let mut permuted = json.clone();
        for (block, order) in choice.iter().enumerate() {
            let code = order
                .iter()
                .map(|&line| blocks[block]["code"][line].clone());
            permuted["program"]["blocks"][block]["code"] = code.collect();
        }
        let optimum = oracle::optimum_within(&permuted, ORACLE_STEPS)?;
        Some((choice, optimum.map(Cost::from_thousandths)))
    };
    orders
        .into_iter()
        .multi_cartesian_product()
        .map(optimum)
        .collect()
}

fn instances() -> impl Iterator<Item = (u64, Json)> {
    let has_copy = |block: &Json| lines(block).iter().any(|line| line.op == "copy");
    seeds()
        .map(|seed| (seed, with_effects(oracle::random_instance(seed), seed)))
        .filter(move |(_, json)| {
            json["program"]["parts"].is_null()
                && !items(&json["program"]["blocks"]).iter().any(has_copy)
        })
}

/// Of a set that has the order, with a random part of the instructions loose.
fn relaxed_bound(instance: &Instance, choice: &Choice, seed: u64) -> Option<Cost> {
    let mut order = Order::new();
    for (block, lines) in instance.program.blocks.values().zip(choice) {
        order.extend(lines.iter().map(|&line| block.insts[line]));
    }
    let (mut chained, mut random) = (order.clone(), fastrand::Rng::with_seed(seed));
    chained.retain(|_| random.bool());
    let dependences = &Dependences::new(&instance.target, &instance.program);
    let chains = Chains::new(instance, dependences).with(dependences, &order, &chained);
    let relaxation = relax(instance, dependences, &chains).unwrap();
    let budget = &Budget::default().with_work_limit(WORK_FOR_A_RELAXATION);
    let solution = solve(&relaxation.instance, &Options::default(), budget).unwrap();
    assert_eq!(solution.internal_error(), None);
    let cost = solution.lower_bound()?;
    Some(Cost::from_thousandths(
        cost.thousandths()
            .saturating_sub(relaxation.tolls.thousandths()),
    ))
}

#[test]
fn the_answer_is_the_least_optimum_of_all_orders_and_no_relaxation_is_above_one() {
    let (mut tried, mut differing, mut tight) = (0, 0, 0);
    for (seed, json) in instances() {
        let Some(optima) = optima(&json) else {
            continue;
        };
        let least = optima.iter().filter_map(|own| own.1).min();
        let instance = read(&json);
        let solution = solved(&instance, |_| {});
        let status = if least.is_some() {
            Status::Optimal
        } else {
            Status::Infeasible
        };
        assert_eq!(
            (solution.status(), solution.cost()),
            (status, least),
            "seed {seed}"
        );
        let stored = Solution::from_json(&instance, &solution.to_json(&instance).unwrap()).unwrap();
        assert_eq!(check(&instance, &stored).ok().map(|own| own.total()), least);
        for (number, (choice, optimum)) in (0..).zip(&optima).step_by(3) {
            if let Some(optimum) = *optimum {
                let bound = relaxed_bound(&instance, choice, seed * 100 + number);
                assert!(
                    bound.is_some_and(|own| own <= optimum),
                    "seed {seed}, {choice:?}"
                );
                tight += usize::from(bound == Some(optimum) && optimum > Cost::ZERO);
            }
        }
        tried += 1;
        differing += usize::from(!optima.iter().map(|own| own.1).all_equal());
    }
    println!("{tried} instances; in {differing}, the order changes the optimum");
    assert!(differing > 0 && tight > 0);
}

#[test]
fn the_checker_takes_just_the_allowed_orders() {
    let mut counts = [0, 0];
    for (seed, json) in instances() {
        let (instance, blocks) = (read(&json), items(&json["program"]["blocks"]));
        let count = items(&blocks[0]["code"]).len();
        for order in (0..count).permutations(count).step_by(7).take(40) {
            let mut own = vec![json!({}); blocks.len()];
            own[0]["order"] = json!(order);
            let solution = json!({"format": 1, "problem": {"reorder": true}, "blocks": own});
            let result = check(
                &instance,
                &Solution::from_json(&instance, &solution.to_string()).unwrap(),
            );
            let is_refused =
                result.is_err_and(|fault| fault.to_string().contains("must stay after"));
            assert_ne!(
                is_refused,
                is_allowed(&json["target"]["ops"], &blocks[0], &order),
                "seed {seed}, {order:?}"
            );
            counts[usize::from(is_refused)] += 1;
        }
    }
    assert!(counts.iter().all(|&count| count > 20), "{counts:?}");
}
