//! Legal instances that are too large in one way end in an answer or in `unknown`, and never take
//! the machine down.
#![cfg(target_os = "linux")]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::num::NonZeroUsize;
use std::process::{Command, Stdio};

use common::{assert_contains, function, read, straight, with_stack};
use itertools::Itertools;
use optimal_alloc::{
    BankOptions, Budget, Engine, GenerateOptions, Generator, Instance, Options, Status,
    select_banks, solve,
};
use serde_json::{Value, json};
use tempfile::TempDir;

const MIB: usize = 1 << 20;
const ONE_COPY: [&str; 4] = ["x = def", "y = inc x", "use x", "use y"];

thread_local! {
    /// The bytes that the thread holds, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

/// Counts apart from the meter that is under test.
struct Witness;

// SAFETY: every call goes to the system's allocator.
unsafe impl GlobalAlloc for Witness {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (now, most) = HELD.get();
        HELD.set((
            now + layout.size() as isize,
            most.max(now + layout.size() as isize),
        ));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (now, most) = HELD.get();
        HELD.set((now - layout.size() as isize, most));
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let (before, most) = HELD.get();
        let now = before + size as isize - layout.size() as isize;
        HELD.set((now, most.max(now)));
        unsafe { System.realloc(block, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: optimal_alloc::MeteredAllocator<Witness> =
    optimal_alloc::MeteredAllocator(Witness);

fn peak<T>(work: impl FnOnce() -> T) -> (T, usize) {
    HELD.set((0, 0));
    let result = work();
    (result, HELD.get().1 as usize)
}

fn each(pattern: &str, count: usize) -> Vec<String> {
    (0..count)
        .map(|number| pattern.replace('#', &number.to_string()))
        .collect()
}

fn instance(registers: u32, mut changes: Value, blocks: Value) -> Value {
    changes["ops"]["inc"] = json!({ "defs": ["d: r"], "uses": ["a: r"], "require": ["d == a"] });
    function(with_stack(registers, changes), blocks)
}

fn reader(operands: usize, place: &str, relations: &[String]) -> Value {
    let op = json!({ "uses": each(&format!("a#: {place}"), operands), "require": relations });
    let call = format!("op {}", each("v#", operands).join(", "));
    let code = [
        each("v# = def", operands),
        vec![call],
        ONE_COPY.map(String::from).into(),
    ]
    .concat();
    instance(
        4096,
        json!({ "ops": { "op": op } }),
        json!([{ "code": code }]),
    )
}

fn disjoint(operands: usize) -> String {
    format!("disjoint({})", each("a#", operands).join(", "))
}

fn thousand_operands() -> Value {
    reader(
        1000,
        "r|stack",
        &[
            format!("at_most(2, {}) in stack", each("a#", 20).join(", ")),
            disjoint(1000),
        ],
    )
}

fn chain(blocks: usize, first: Vec<String>, last: Vec<String>) -> Vec<Value> {
    let link =
        |n: usize| json!({ "name": format!("b{n}"), "next": [{ "to": format!("b{}", n + 1) }] });
    let mut chain = (0..blocks).map(link).collect_vec();
    chain[0]["code"] = json!(first);
    chain.push(json!({ "name": format!("b{blocks}"), "code": last }));
    chain
}

fn live_through_many_blocks() -> Value {
    instance(
        16,
        json!({}),
        chain(3000, each("v# = def", 3000), each("use v#", 3000)).into(),
    )
}

fn very_wide_values() -> Value {
    let changes = json!({
        "classes": { "w": { "file": "r", "width": 1024 } },
        "moves": [{ "from": "r", "to": "r", "cost": 1 }, { "from": "w", "to": "w", "cost": 4 }],
        "ops": {
            "dw": { "defs": ["d: w"] },
            "uw": { "uses": ["a: w"] },
            "iw": { "defs": ["d: w"], "uses": ["a: w"], "require": ["d == a"] }
        }
    });
    instance(
        65_536,
        changes,
        json!([{ "code": ["a = dw", "x = def", "b = iw a", "uw a", "uw b", "use x"] }]),
    )
}

fn many_moves(count: usize) -> Value {
    let moves = (0..count)
        .map(|n| json!({ "from": format!("r{n}"), "to": "r", "cost": 1 + n % 3 }))
        .collect_vec();
    instance(
        count as u32,
        json!({ "moves": moves }),
        json!([{ "code": ONE_COPY }]),
    )
}

fn many_parameters() -> Value {
    let (params, mut rotated) = (each("p#", 10_000), each("p#", 10_000));
    rotated.rotate_left(1);
    let blocks = json!([
        { "code": each("v# = def", 10_000), "next": [{ "to": "loop", "args": each("v#", 10_000) }] },
        { "name": "loop", "params": params, "next": [{ "to": "loop", "args": rotated }, { "to": "exit" }] },
        { "name": "exit", "code": each("use p#", 10_000) }
    ]);
    instance(16, json!({}), blocks)
}

/// A small text whose SSA form has four million parameters.
fn names_in_nested_loops() -> Value {
    let mut blocks = chain(4000, each("v# = def", 2000), each("use v#", 2000));
    blocks[2000]["code"] = json!(each("v# = inc v#", 2000));
    for depth in 1..2000 {
        blocks[4000 - depth]["next"]
            .as_array_mut()
            .unwrap()
            .push(json!({ "to": format!("b{depth}") }));
    }
    instance(16, json!({}), blocks.into())
}

fn high_pressure() -> String {
    let mut options = GenerateOptions::default();
    (options.size, options.pressure) = (20_000..=20_000, 2000..=2000);
    Generator::new("arm32", &options).unwrap().instance(1, 0)
}

struct Ending {
    status: i32,
    stdout: String,
    stderr: String,
}

/// Runs the command on `f.json` in 4 GiB of address space. The limit on processor time turns a hang
/// into a failure.
#[track_caller]
fn run(instance: impl ToString, arguments: &str) -> Ending {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("f.json"), instance.to_string()).unwrap();
    let script = format!("ulimit -v 4194304 && ulimit -t 60 && exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &script, env!("CARGO_BIN_EXE_optimal-alloc")])
        .current_dir(folder.path());
    // Standard input stays open, and empty.
    let mut child = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _stdin = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let status = output
        .status
        .code()
        .unwrap_or_else(|| panic!("{arguments}: {}: {stderr}", output.status));
    Ending {
        status,
        stdout,
        stderr,
    }
}

impl Ending {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}", self.stderr))
    }
}

#[test]
fn no_engine_holds_twice_the_memory_limit() {
    let disjoint = reader(2000, "r", &[disjoint(2000)]);
    let shapes = [
        thousand_operands(),
        live_through_many_blocks(),
        very_wide_values(),
        many_moves(3000),
        disjoint,
    ];
    for (number, shape) in shapes.iter().enumerate() {
        let instance = read(shape);
        let budget = || {
            Budget::default()
                .with_work_limit(1_000_000)
                .with_memory_limit(24 * MIB)
        };
        for engine in [
            Engine::Auto,
            Engine::Sat,
            Engine::LinearScan,
            Engine::Colouring,
            Engine::Regalloc2,
        ] {
            let mut options = Options::default();
            (options.engine, options.threads) = (engine, Some(NonZeroUsize::MIN));
            let (solution, bytes) = peak(|| solve(&instance, &options, &budget()).unwrap());
            assert!(
                bytes < 48 * MIB,
                "shape {number} takes {bytes} bytes in {engine:?}"
            );
            assert_ne!(solution.status(), Status::Infeasible);
            let is_baseline = ![Engine::Auto, Engine::Sat].contains(&engine);
            let has_ended =
                solution.unsupported().is_some() || (is_baseline && solution.cost().is_some());
            if !has_ended {
                assert_contains(solution.notes().concat(), "memory limit");
            }
        }
        let (selection, bytes) =
            peak(|| select_banks(&instance, &BankOptions::default(), &budget()).unwrap());
        assert!(
            bytes < 48 * MIB,
            "shape {number} takes {bytes} bytes in bank selection"
        );
        assert_ne!(selection.status(), Status::Infeasible);
    }
}

#[test]
fn reading_keeps_the_memory_limit() {
    let mut long_comment = straight(json!({}), &[]);
    long_comment["comment"] = json!(vec![0; 2_000_000]);
    for text in [names_in_nested_loops(), long_comment].map(|shape| shape.to_string()) {
        let budget = Budget::default().with_memory_limit(24 * MIB);
        let (error, bytes) = peak(|| Instance::from_json_within(&text, &budget).unwrap_err());
        assert!(
            error.is_over_limit() && bytes < 48 * MIB,
            "{bytes} bytes: {error}"
        );
        let ending = run(&text, "solve f.json --memory-limit 24MiB --json");
        assert_eq!(
            (ending.status, &ending.json()["status"]),
            (4, &json!("unknown"))
        );
        assert_contains(
            ending.stderr,
            "reading `f.json` takes more than the memory limit",
        );
    }
}

#[test]
fn the_command_stops_at_the_memory_limit_and_keeps_what_it_has() {
    for (shape, status) in [(live_through_many_blocks(), 4), (very_wide_values(), 0)] {
        let ending = run(
            shape,
            "solve f.json --memory-limit 100MiB --effort 100000 --json",
        );
        assert_eq!(ending.status, status);
        assert_contains(&ending.json()["notes"], "memory limit");
    }
}

#[test]
fn the_defaults_do_not_abort() {
    let ending = run(thousand_operands(), "solve f.json --effort 5000 --json");
    assert_eq!(ending.status, 0, "{}", ending.stderr);
}

#[test]
fn every_command_ends_under_a_time_limit() {
    let commands = [
        "solve",
        "banks",
        "explain",
        "sweep --file r",
        "label --out set",
    ];
    for shape in [
        many_moves(1000).to_string(),
        many_parameters().to_string(),
        high_pressure(),
    ] {
        for command in commands {
            let ending = run(&shape, &format!("{command} f.json --time-limit 0.2"));
            // `label` leaves out what it cannot read in time.
            let is_left_out =
                ending.status == 2 && ending.stderr.contains("takes longer than the time limit");
            assert!(
                [0, 4].contains(&ending.status) || is_left_out,
                "{command}: {}",
                ending.stderr
            );
        }
    }
}

#[test]
fn input_that_never_comes_is_unknown() {
    let ending = run("", "banks - --time-limit 0 --json");
    assert_eq!(
        (ending.status, &ending.json()["problem"]["kind"]),
        (4, &json!("banks"))
    );
    assert_contains(
        ending.stderr,
        "reading `<stdin>` takes longer than the time limit",
    );
}

#[test]
fn a_given_solution_is_read_within_the_limits() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("other.json");
    let solution = json!({ "format": 1, "notes": vec![""; 4_000_000] });
    std::fs::write(&path, solution.to_string()).unwrap();
    for (command, option) in [("solve", "--start"), ("explain", "--against")] {
        let given = format!("{option} '{}'", path.display());
        let ending = run(
            straight(json!({}), &[]),
            &format!("{command} f.json {given} --memory-limit 24MiB"),
        );
        assert_eq!(ending.status, 4, "{}", ending.stderr);
        assert_contains(
            ending.stderr,
            &format!("reading `{option}` takes more than the memory limit"),
        );
    }
}

#[test]
fn printing_keeps_the_memory_limit() {
    let copy = json!({ "from": "r", "to": "r", "expansion": vec!["mov {dst}, {src}"; 5000] });
    let shape = instance(
        4,
        json!({ "moves": [copy] }),
        json!([{ "code": ONE_COPY.repeat(1000) }]),
    );
    let ending = run(shape, "solve f.json --engine greedy --memory-limit 24MiB");
    assert_eq!(ending.status, 4);
    assert_contains(
        ending.stderr,
        "printing the result takes more than the memory limit",
    );
}

#[test]
fn a_start_outlives_a_limit_that_leaves_no_room_to_search() {
    let instance = read(&many_moves(2000));
    let steps = json!([
        { "instruction": 0, "destinations": ["r0"] },
        { "move": 0, "sources": ["r0"], "destinations": ["r1"] },
        { "instruction": 1, "sources": ["r1"], "destinations": ["r1"] },
        { "instruction": 2, "sources": ["r0"] },
        { "instruction": 3, "sources": ["r1"] }
    ]);
    let start = json!({ "format": 1, "cost": 1, "blocks": [{ "steps": steps }] });
    let mut options = Options::default();
    options.start =
        Some(optimal_alloc::Solution::from_json(&instance, &start.to_string()).unwrap());
    let solution = solve(
        &instance,
        &options,
        &Budget::default().with_memory_limit(MIB),
    )
    .unwrap();
    assert_eq!(
        (solution.status(), solution.cost().unwrap().to_string()),
        (Status::Feasible, "1".into())
    );
    assert_contains(solution.notes().concat(), "memory limit");
}

#[test]
fn effort_stays_repeatable_where_memory_ends_the_search() {
    let text = include_str!("../instances/functions/large/stbrp_pack_rects.json");
    let answer = |threads| {
        run(
            text,
            &format!(
                "solve f.json --effort 100000 --memory-limit 16MiB --threads {threads} --json"
            ),
        )
    };
    let alone = answer(1);
    assert_contains(&alone.json()["notes"], "memory limit");
    assert_eq!(alone.stdout, answer(2).stdout);
}
