//! The worked examples of `docs/models.md`.

use itertools::Itertools;
use oa_analysis::{Incumbent, Offers, Task};
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::instance::Instance;
use oa_core::problem::Kind;
use oa_milp::Optimiser;
use serde_json::{Value as Json, json};

use super::trial::lightest;
use crate::Search;
use crate::bound::complete::CompleteProver;
use crate::bound::overflow;
use crate::bound::pooled::master::Master;
use crate::bound::pooled::{PooledProver, Progress};
use crate::model::{Frame, Layout, MergedNodes, Sparsity, Webs, Weight};

const SEARCH_BUDGET: usize = 20_000_000;
const PRESSURE: &str = "x = def; y = def; z = def; use2 y, z; use x";
const EXCHANGE: &str = "x = def0; y = def1; use01 y, x";

fn instance(registers: u32, blocks: Json) -> Json {
    json!({
        "format": 1,
        "target": {
            "files": {"r": {"count": registers}, "stack": {"count": "unlimited", "memory": true}},
            "moves": [
                {"from": "r", "to": "r", "cost": 1},
                {"from": "r", "to": "stack", "cost": 2},
                {"from": "stack", "to": "r", "cost": 2},
            ],
            "ops": {
                "def": {"defs": ["d: r"]},
                "def0": {"defs": ["d: r0"]},
                "def1": {"defs": ["d: r1"]},
                "arg": {"defs": ["d: stack"]},
                "use": {"uses": ["a: r"]},
                "use1": {"uses": ["a: r1"]},
                "use2": {"uses": ["a: r", "b: r"]},
                "use01": {"uses": ["a: r0", "b: r1"]},
                "pair": {"uses": ["a: r", "b: r"], "require": ["b == a + 1"]},
                "inc": {"defs": ["d: r"], "uses": ["a: r"], "require": ["d == a"]},
                "test": {"forms": [{"cost": 1, "uses": ["a: r0"]}, {"cost": 3, "uses": ["a: r"]}]},
                "call": {"clobbers": ["r0"]},
                "jump": {"defs": ["d: r"], "terminator": true},
            },
        },
        "program": {"blocks": blocks},
    })
}

fn straight(registers: u32, code: &str) -> Json {
    instance(
        registers,
        json!([{"name": "a", "code": code.split("; ").collect_vec()}]),
    )
}

fn cost(units: u64) -> Cost {
    Cost::from_thousandths(1000 * units)
}

/// Checks the optimum by exhaustive search, and hands the instance on.
fn with_task(json: &Json, optimum: Option<u64>, test: impl FnOnce(&Task, &Layout, &Webs)) {
    let found = oracle::optimum_within(json, SEARCH_BUDGET).expect("it is tiny");
    assert_eq!(
        found.map(Cost::from_thousandths),
        optimum.map(cost),
        "{json}"
    );
    let instance = Instance::from_json(&json.to_string()).unwrap();
    let task = Task::new(&instance.target, &instance.program);
    let layout = Layout::new(&task, &Sparsity::default(), &Budget::default()).unwrap();
    test(&task, &layout, &Webs::new(&task));
}

fn first_complete_bound(task: &Task, layout: &Layout, webs: &Webs) -> Option<Cost> {
    let cells = &CompleteProver::default().cells(task, layout, webs);
    let merged = &MergedNodes::none(layout);
    lightest(Frame {
        task,
        layout,
        webs,
        cells,
        merged,
    })
    .map(Weight::least_cost)
}

#[test]
fn the_rows_alone_give_the_optimum() {
    let mut no_stack = straight(2, PRESSURE);
    no_stack["target"]["moves"]
        .as_array_mut()
        .unwrap()
        .truncate(1);
    let mut saves = straight(3, PRESSURE);
    saves["target"]["files"]["r"]["save_cost"] = json!({"r2": 3});
    let edge = json!({"to": "b", "args": ["x", "x"], "split_cost": 5});
    let split = json!([
        {"name": "a", "code": ["x = jump"], "next": [edge]},
        {"name": "b", "params": ["p", "q"], "code": ["use2 p, q"]},
    ]);
    for (json, optimum) in [
        (straight(3, "x = def1; test x"), Some(2)),
        (straight(3, "x = def0; use1 x"), Some(1)),
        (straight(3, "x = def1; y = def0; pair x, y"), Some(1)),
        (straight(3, "x = def0; call; use x"), Some(1)),
        (straight(3, "x = def; y = inc x; use2 x, y"), Some(1)),
        (straight(2, PRESSURE), Some(4)),
        (no_stack, None),
        (saves, Some(3)),
        (instance(3, split), Some(6)),
        (straight(3, "x = arg; use01 x, x"), Some(3)),
    ] {
        with_task(&json, optimum, |task, layout, webs| {
            assert_eq!(
                first_complete_bound(task, layout, webs),
                optimum.map(cost),
                "{json}"
            );
        });
    }
}

#[test]
fn the_overflow_counts_one_reload() {
    with_task(&straight(2, PRESSURE), Some(4), |task, _, webs| {
        assert_eq!(overflow::bound(task, webs), cost(2));
    });
}

#[test]
fn a_rotation_counts_a_move_for_each_parameter() {
    let blocks = json!([
        { "code": ["x = def", "y = def"], "next": [{ "to": "loop", "args": ["x", "y"] }] },
        {
            "name": "loop", "freq": 2, "params": ["p", "q"], "code": ["use2 p, q"],
            "next": [{ "to": "loop", "freq": 1, "args": ["q", "p"] }, { "to": "exit", "freq": 1 }],
        },
        { "name": "exit", "code": [] },
    ]);
    with_task(&instance(3, blocks), Some(3), |task, _, webs| {
        assert_eq!(overflow::bound(task, webs), cost(2));
    });
}

#[test]
fn a_no_good_prices_an_exchange() {
    with_task(&straight(2, EXCHANGE), Some(5), |task, layout, webs| {
        assert_eq!(first_complete_bound(task, layout, webs), Some(cost(2)));
        prove(task, 5, "learning no-goods", |search| {
            crate::complete(search, Optimiser::Ilp).unwrap();
        });
    });
}

#[test]
fn the_first_plan_counts_the_stretches_of_a_crowded_block() {
    let six = "a = def; b = def; c = def; d = def; e = def; f = def; \
               use2 e, f; use2 c, d; use2 a, b";
    with_task(&straight(5, six), Some(4), |task, layout, webs| {
        let master = Master::new(task, layout, webs);
        let outline = master.outline(task, &Budget::default());
        let first = lightest(master.frame(task, &outline));
        assert_eq!(first, Some(Weight::of(cost(4))));
    });
}

#[test]
fn each_cut_raises_the_pooled_bound_to_the_optimum() {
    let edges = json!([{"to": "b", "args": ["v"], "freq": 1}, {"to": "c", "freq": 1}]);
    let code = ["u = inc p", "v = def", "use2 u, p"];
    let tied_loop = json!([
        {"name": "a", "code": ["x = def"], "next": [{"to": "b", "args": ["x"]}]},
        {"name": "b", "freq": 2, "params": ["p"], "code": code, "next": edges},
        {"name": "c", "code": []},
    ]);
    let chain = "x = def; y = def; pair x, y; pair y, x";
    let core = "x = def0; y = def; use x; z = def1; use2 y, z";
    for (step, json, first_bound, optimum) in [
        ("chain cuts", straight(3, chain), 0, 1),
        ("claim cuts", instance(3, tied_loop), 2, 3),
        ("deadlock cuts", straight(2, EXCHANGE), 2, 5),
        ("Benders cuts", straight(2, core), 0, 1),
    ] {
        with_task(&json, Some(optimum), |task, layout, webs| {
            let master = Master::new(task, layout, webs);
            let outline = master.outline(task, &Budget::default());
            let first = lightest(master.frame(task, &outline));
            assert_eq!(first, Some(Weight::of(cost(first_bound))), "{step}");
            prove(task, optimum, step, |search| {
                let mut prover = PooledProver::new(task, layout, webs);
                while prover.round(search) == Ok(Progress::Continues) {}
            });
        });
    }
}

/// The engine has to prove the optimum, and take the step on its way.
fn prove(task: &Task, optimum: u64, step: &str, engine: impl FnOnce(&mut Search)) {
    let mut unobserved = |_: &_| {};
    let mut incumbent = Incumbent::new(task, Kind::Allocation, &mut unobserved);
    let budget = Budget::default();
    engine(&mut Search::new(&mut incumbent, &budget));
    assert_eq!(incumbent.known().lower_bound, cost(optimum), "{step}");
    let tallies = budget.stats().tallies;
    assert!(tallies.iter().any(|tally| tally.name == step), "no {step}");
}
