//! Under pressure, `auto` keeps improving whatever becomes of its models, and shows an honest gap.

mod common;

use common::{assert_contains, greedy, read, straight, with_stack};
use optimal_alloc::{Budget, GenerateOptions, Generator, Instance, Options, Status, check, solve};
use serde_json::json;

fn kernel(target: &str, number: u64) -> Instance {
    let mut options = GenerateOptions::default();
    (options.fullness, options.size) = (Some(110..=130), 150..=150);
    let generator = Generator::new(target, &options).unwrap();
    Instance::from_json(&generator.instance(3, number)).unwrap()
}

#[test]
fn it_goes_on_when_the_model_is_too_large() {
    const WORK: u64 = 60_000;
    let mut improved = 0;
    for number in 0..6 {
        let instance = kernel("arm32", number);
        let limited = |bytes| {
            Budget::default()
                .with_work_limit(WORK)
                .with_memory_limit(bytes)
        };
        let heuristic = solve(&instance, &Options::default(), &limited(1)).unwrap();
        let budget = limited(1 << 17);
        let solution = solve(&instance, &Options::default(), &budget).unwrap();
        check(&instance, &solution).unwrap();
        assert!(solution.cost() <= heuristic.cost());
        if solution.status() == Status::Feasible {
            assert!(budget.is_spent(), "{number} ended with work left");
            assert_contains(solution.notes().concat(), "memory limit");
        }
        improved += usize::from(solution.cost() < heuristic.cost());
    }
    assert!(improved >= 4, "{improved}");
}

#[test]
fn the_overhead_leaves_out_what_every_allocation_pays() {
    let ops = json!({ "ops": { "dear": { "uses": ["a: r", "b: r"], "cost": 100 } } });
    let code = ["x = def", "y = def", "z = def", "dear y, z", "dear x, x"];
    let instance = read(&straight(with_stack(2, ops), &code));
    // A store and a load, of which `greedy` proves nothing.
    let heuristic = greedy(&instance);
    assert_eq!(heuristic.cost().unwrap().to_string(), "207");
    assert_eq!(heuristic.overhead(&instance).unwrap().to_string(), "7");
    assert_eq!(heuristic.overhead_gap(&instance), Some(1.0));
    let optimum = solve(&instance, &Options::default(), &Budget::default()).unwrap();
    assert_eq!(optimum.overhead_gap(&instance), Some(0.0));
}

/// An instance for the built-in machine with no stack, whose loop leaves one register free.
fn creeping_in_a_full_file() -> Instance {
    let names = (0..28).map(|number| format!("s{number}"));
    let loads = names.clone().map(|name| format!("{name} = load p"));
    let stores = names.map(|name| format!("store q, {name}"));
    let entry: Vec<_> = ["p, q, n, f = args".into()]
        .into_iter()
        .chain(loads)
        .collect();
    let exit: Vec<_> = stores.chain(["ret f".into()]).collect();
    let body = [
        "s0, e = op s0",
        "f = or f, e",
        "s1, e = op s1",
        "f = or f, e",
        "branch n",
    ];
    let next = json!([{ "to": "loop", "freq": 99 }, { "to": "exit", "freq": 1 }]);
    let blocks = json!([
        { "code": entry, "next": [{ "to": "loop" }] },
        { "name": "loop", "freq": 100, "code": body, "next": next },
        { "name": "exit", "code": exit },
    ]);
    read(&json!({ "format": 1, "target": "offset-no-stack", "program": { "blocks": blocks } }))
}

#[test]
fn a_def_at_an_offset_needs_the_last_free_register() {
    let instance = creeping_in_a_full_file();
    let budget = Budget::default().with_work_limit(20_000);
    let solution = solve(&instance, &Options::default(), &budget).unwrap();
    assert_eq!(solution.status(), Status::Optimal);
    assert_eq!(solution.overhead(&instance).unwrap().to_string(), "399");
}

#[test]
fn an_offset_far_beyond_the_file_divides_no_cell() {
    let far = ["d + 2147483648 == a - 2147483647"];
    let forms = json!([
        { "defs": ["d: r0"], "uses": ["a: r"], "require": far },
        { "cost": 1, "defs": ["d: r0"], "uses": ["a: r0"] },
    ]);
    let ops = json!({ "ops": { "far": { "forms": forms }, "both": { "uses": ["a: r", "b: r"] } } });
    let code = ["x = def", "y = far x", "both x, y"];
    let instance = read(&straight(with_stack(2, ops), &code));
    let solution = solve(&instance, &Options::default(), &Budget::default()).unwrap();
    assert_eq!(solution.status(), Status::Optimal);
}

#[test]
fn values_that_creep_through_the_file_are_nested() {
    let instance = Instance::read("instances/kernels/chain-24-4.json").unwrap();
    let budget = Budget::default().with_work_limit(100_000);
    let solution = solve(&instance, &Options::default(), &budget).unwrap();
    assert_eq!(solution.cost().unwrap().to_string(), "21875");
}
