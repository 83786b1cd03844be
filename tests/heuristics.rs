//! The baselines: they allocate whatever is classical, ours most that is not, and all name what
//! they cannot.

mod common;

use std::path::Path;

use common::{function, read, straight, with_stack};
use itertools::Itertools;
use optimal_alloc::{
    Budget, BuiltinTarget, Cost, Engine, GenerateOptions, Generator, Instance, Options, Solution,
    Status, check, solve, solve_observed,
};
use serde_json::{Value, json};

const BASELINES: [Engine; 4] = [
    Engine::LinearScan,
    Engine::Colouring,
    Engine::Priority,
    Engine::Regalloc2,
];

const KERNEL_EFFORT: u64 = 300_000;

/// Solves, and checks what must hold of every answer of a baseline.
fn run(engine: Engine, instance: &Instance, reserve: Option<&str>, context: &str) -> Solution {
    let mut options = Options::default();
    (options.engine, options.reserve) = (engine, reserve.map(String::from));
    let solution = solve(instance, &options, &Budget::default()).unwrap();
    assert_eq!(solution.notes(), [""; 0], "{engine:?}, {context}");
    assert_eq!(
        solution.lower_bound(),
        Some(Cost::ZERO),
        "{engine:?}, {context}"
    );
    assert_eq!(
        solution.cost(),
        check(instance, &solution).ok().map(|cost| cost.total()),
        "{engine:?}, {context}"
    );
    assert_ne!(
        solution.cost().is_some(),
        solution.unsupported().is_some(),
        "{engine:?}, {context}"
    );
    solution
}

fn allocates_every_real_function(reserve: Option<&str>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("instances/functions");
    let files = ["small", "medium", "large", "huge"]
        .into_iter()
        .flat_map(|size| folder.join(size).read_dir().unwrap());
    let paths = files
        .map(|entry| entry.unwrap().path())
        .sorted()
        .collect_vec();
    assert_eq!(paths.len(), 105);
    let mut totals = [0; 4];
    for path in paths {
        let instance = Instance::from_json(&std::fs::read_to_string(&path).unwrap()).unwrap();
        for (engine, total) in BASELINES.into_iter().zip(&mut totals) {
            let solution = run(engine, &instance, reserve, &path.display().to_string());
            assert_eq!(
                solution.unsupported(),
                None,
                "{engine:?}, {}",
                path.display()
            );
            *total += solution.cost().unwrap().thousandths();
        }
    }
    for (engine, total) in BASELINES.into_iter().zip(totals) {
        println!(
            "{engine:?}, reserving {reserve:?}: {}",
            Cost::from_thousandths(total)
        );
    }
}

#[test]
fn every_real_function_is_allocated() {
    allocates_every_real_function(None);
}

#[test]
fn every_real_function_is_allocated_with_few_registers() {
    allocates_every_real_function(Some("x9..x17,x23..x28,v10..v31"));
}

#[test]
fn no_baseline_beats_the_optimum_of_a_random_instance() {
    let mut allocated = [0; 4];
    for seed in 0..2500 {
        let json = oracle::random_instance(seed);
        let instance = read(&json);
        let costs =
            BASELINES.map(|engine| run(engine, &instance, None, &format!("seed {seed}")).cost());
        if let Some(least) = costs.iter().flatten().min() {
            assert!(
                oracle::optimum(&json).is_some_and(|optimum| optimum <= least.thousandths()),
                "seed {seed}"
            );
        }
        allocated
            .iter_mut()
            .zip(costs)
            .for_each(|(count, cost)| *count += usize::from(cost.is_some()));
    }
    let least = [600, 600, 600, 200];
    assert!(
        allocated
            .iter()
            .zip(least)
            .all(|(&count, least)| count > least),
        "{allocated:?}"
    );
}

#[test]
fn each_of_ours_allocates_four_kernels_in_five() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("instances/kernels");
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let kernels = paths
        .map(|path| Instance::read(path).unwrap())
        .collect_vec();
    assert_eq!(kernels.len(), 32);
    for engine in &BASELINES[..3] {
        let mut options = Options::default();
        options.engine = *engine;
        let is_allocated = |kernel: &&Instance| {
            let budget = Budget::default().with_work_limit(KERNEL_EFFORT);
            let solution = solve(kernel, &options, &budget).unwrap();
            assert_eq!(solution.internal_error(), None);
            check(kernel, &solution).is_ok()
        };
        let count = kernels.iter().filter(is_allocated).count();
        assert!(count >= 26, "{engine:?}: {count}");
    }
}

#[test]
fn generated_programs_for_every_machine_are_allocated() {
    for target in BuiltinTarget::all() {
        let generator = Generator::new(target.name, &GenerateOptions::default()).unwrap();
        let programs =
            (0..40).map(|number| Instance::from_json(&generator.instance(3, number)).unwrap());
        let programs = programs.collect_vec();
        for &engine in &BASELINES[..3] {
            let is_allocated =
                |own: &&Instance| run(engine, own, None, target.name).cost().is_some();
            let count = programs.iter().filter(is_allocated).count();
            assert!(count >= 32, "{engine:?}, {}: {count}", target.name);
        }
    }
}

/// Any control flow, with every classical constraint, on four registers and a stack.
fn classical_instance(seed: u64) -> Value {
    let ops = json!({
        "constant": { "defs": ["d: r"], "pure": true, "cost": 1 },
        "negate": { "defs": ["d: r"], "uses": ["a: r"], "pure": true, "cost": 1 },
        "add": { "defs": ["d: r"], "uses": ["a: r", "b: r"] },
        "tied": { "defs": ["d: r"], "uses": ["a: r", "b: r"], "require": ["d == a"] },
        "early": { "defs": ["d: r"], "uses": ["a: r", "b: r"], "require": ["disjoint(d, a)", "d != b"] },
        "scratch": { "defs": ["d: r"], "uses": ["a: r"], "temps": ["t: r"] },
        "call": { "defs": ["d: r0"], "uses": ["a: r0", "b: r1", "f: r"], "clobbers": ["r0..r2"] },
        "branch": { "uses": ["a: r"], "terminator": true },
        "count": { "defs": ["d: r"], "uses": ["a: r"], "terminator": true }
    });
    let arities = [
        ("constant", 0),
        ("negate", 1),
        ("add", 2),
        ("tied", 2),
        ("early", 2),
        ("scratch", 1),
        ("call", 3),
    ];
    let mut random = fastrand::Rng::with_seed(seed);
    let (names, count) = (random.usize(2..8), random.usize(2..7));
    let blocks = (0..count).map(|block| {
        let mut code = (0..names).filter(|_| block == 0).map(|name| format!("v{name} = def")).collect_vec();
        for _ in 0..random.usize(0..6) {
            let (op, arity) = arities[random.usize(..arities.len())];
            let mut operand = || if random.u8(..12) == 0 { "_".into() } else { format!("v{}", random.usize(..names)) };
            let (def, uses) = (operand(), (0..arity).map(|_| operand()).join(", "));
            code.push(format!("{def} = {op} {uses}"));
        }
        let name = random.usize(..names);
        let endings = [format!("branch v{name}"), format!("v{name} = count v{name}"), format!("v{name} = copy _")];
        code.extend(endings.into_iter().nth(random.usize(..5)));
        let targets = (block + 1..count).take(1).chain((0..random.usize(..3)).map(|_| random.usize(1..count)));
        let next = targets.map(|to| json!({ "to": format!("b{to}") })).collect_vec();
        json!({ "name": format!("b{block}"), "freq": random.u32(0..20), "code": code, "next": next })
    });
    function(
        with_stack(
            4,
            json!({ "ops": ops, "files": { "r": { "save_cost": { "r3": 2 } } } }),
        ),
        blocks.collect(),
    )
}

#[test]
fn every_classical_instance_is_allocated() {
    for seed in 0..1500 {
        let instance = read(&classical_instance(seed));
        for engine in BASELINES {
            let context = format!("seed {seed}");
            assert_eq!(
                run(engine, &instance, None, &context).unsupported(),
                None,
                "{engine:?}, {context}"
            );
        }
    }
}

#[test]
fn our_baselines_rematerialise_a_constant_that_a_call_destroys() {
    let ops = json!({ "constant": { "defs": ["d: r"], "pure": true, "cost": 1 }, "call": { "clobbers": ["r0..r3"] } });
    let instance = read(&straight(
        with_stack(4, json!({ "ops": ops })),
        &["x = constant", "use x", "call", "use x"],
    ));
    let costs = BASELINES.map(|engine| {
        run(engine, &instance, None, "")
            .cost()
            .unwrap()
            .thousandths()
    });
    assert_eq!(costs, [2000, 2000, 2000, 8000]);
}

#[test]
fn a_cheap_swap_does_not_stand_in_for_a_copy() {
    let target = json!({
        "files": { "r": { "count": 2 } },
        "moves": [{ "swap": "r", "cost": 1 }, { "from": "r", "to": "r", "cost": 5 }],
        "ops": { "def": { "defs": ["a: r0"] }, "use": { "uses": ["a: r0", "b: r1"] } },
    });
    let program = json!({ "blocks": [{ "code": ["x = def", "use x, x"] }] });
    let instance = read(&json!({ "format": 1, "target": target, "program": program }));
    for engine in [Engine::Greedy, Engine::LinearScan, Engine::Priority] {
        let mut options = Options::default();
        options.engine = engine;
        let solution = solve(&instance, &options, &Budget::default()).unwrap();
        assert_eq!(solution.cost().unwrap().thousandths(), 5000, "{engine:?}");
    }
}

#[test]
fn each_unsupported_feature_is_named() {
    let op = |op: Value| json!({ "ops": { "op": op } });
    let with_op = |mut target: Value, op: Value, code: &[&str]| {
        target["ops"] = json!({ "op": op });
        straight(target, code)
    };
    let closed =
        json!([{ "code": ["x = def"], "next": [{ "to": "b", "moves": false }] }, { "name": "b" }]);
    let two_values = ["x = def", "y = def", "op x, y"];
    let cases = [
        ("an edge that allows no moves", function(json!({}), closed)),
        (
            "an operand that must be in an unlimited file",
            with_op(
                with_stack(4, json!({})),
                json!({ "defs": ["d: stack"] }),
                &["x = op"],
            ),
        ),
        (
            "an operand with no register left",
            straight(
                json!({ "files": { "r": { "reserved": ["r0"] } } }),
                &["x = def_r0"],
            ),
        ),
        (
            "operands that compete for the same registers",
            straight(op(json!({ "uses": ["a: r0", "b: r0"] })), &two_values),
        ),
    ];
    for ((feature, json), engine) in cases.iter().cartesian_product(BASELINES) {
        let solution = run(engine, &read(json), None, feature);
        assert_eq!(
            (solution.status(), solution.unsupported()),
            (Status::Unknown, Some(*feature)),
            "{engine:?}"
        );
    }

    let tied_and_early =
        json!({ "defs": ["d: r"], "uses": ["a: r", "b: r"], "require": ["d == a", "d != b"] });
    let two_files = json!({
        "files": { "f": { "count": 2 } },
        "moves": [{ "from": "f", "to": "r" }]
    });
    let beyond_regalloc2 = [
        (
            "a value wider than one register",
            with_op(
                json!({ "classes": { "w": { "file": "r", "width": 2 } } }),
                json!({ "defs": ["d: w"] }),
                &["x = op"],
            ),
        ),
        (
            "a relation other than a tie or an early clobber",
            straight(
                op(json!({ "uses": ["a: r", "b: r"], "require": ["b == a + 1"] })),
                &two_values,
            ),
        ),
        (
            "a relation other than a tie or an early clobber",
            straight(
                op(json!({ "uses": ["a: r", "b: r"], "require": ["b + 1 < a"] })),
                &two_values,
            ),
        ),
        (
            "a value that moves between register files",
            with_op(two_files, json!({ "defs": ["d: f"] }), &["x = op", "use x"]),
        ),
        (
            "a file of more than 64 registers",
            straight(json!({ "files": { "r": { "count": 65 } } }), &["x = def"]),
        ),
        (
            "a class that is part of a register file",
            straight(op(json!({ "defs": ["d: r1..r2"] })), &["x = op"]),
        ),
        (
            "a def that is both tied and early",
            straight(op(tied_and_early), &["x = def", "y = def", "z = op x, y"]),
        ),
    ];
    for ((feature, json), engine) in beyond_regalloc2.iter().cartesian_product(BASELINES) {
        let expected = (engine == Engine::Regalloc2).then_some(*feature);
        assert_eq!(
            run(engine, &read(json), None, feature).unsupported(),
            expected,
            "{engine:?}"
        );
    }
}

#[test]
fn a_value_that_nothing_can_save_from_a_clobber_is_declined() {
    let call = json!({ "ops": { "call": { "clobbers": ["r0..r3"] } } });
    let instance = read(&straight(call, &["x = def", "call", "use x"]));
    for engine in BASELINES {
        let expected = match engine {
            Engine::Regalloc2 => "a register file without direct copies, spills and reloads",
            _ => "a file that is too full, and has no stack",
        };
        assert_eq!(
            run(engine, &instance, None, "").unsupported(),
            Some(expected)
        );
    }
}

#[test]
fn a_spent_budget_stops_every_baseline() {
    let instance = read(&classical_instance(0));
    for engine in BASELINES {
        let mut options = Options::default();
        options.engine = engine;
        let solution = solve(&instance, &options, &Budget::default().with_work_limit(2)).unwrap();
        assert_eq!(
            (solution.status(), solution.unsupported()),
            (Status::Unknown, None),
            "{engine:?}"
        );
    }
}

#[test]
fn auto_is_no_dearer_than_linear_scan_in_a_full_file() {
    let instance = Instance::read("instances/kernels/gemm-1024-11-11-8.json").unwrap();
    let scanned = run(Engine::LinearScan, &instance, None, "");
    let budget = Budget::default().with_work_limit(4 * KERNEL_EFFORT);
    let observer = |so_far: &Solution| {
        if so_far
            .cost()
            .is_some_and(|cost| Some(cost) <= scanned.cost())
        {
            budget.cancel();
        }
    };
    let best = solve_observed(&instance, &Options::default(), &budget, observer).unwrap();
    assert!(best.cost().unwrap() <= scanned.cost().unwrap());
}
