//! The builders give what a file gives, and `Code` reads an allocation.

use optimal_alloc::build::{
    Block, Class, Edge, File, FileSpec, Form, Line, Move, Op, OpName, ProgramBuilder, Relation,
    TargetBuilder, Value,
};
use optimal_alloc::{Budget, Instance, Options, StepKind, solve};
use serde_json::json;

fn target() -> TargetBuilder {
    let mut target = TargetBuilder::new();
    let spec = FileSpec::registers(8).bits(32).reserve(7..=7);
    let r = &target.file("r", spec.save_cost(4..=5, 2).occupancy_cost(6, 9));
    let flags = &target.file("flags", FileSpec::registers(1).names(&["cc"]));
    let stack = &target.file("stack", FileSpec::stack());
    let pair = &target.class("pair", Class::new(r, 2, 2).only(r.registers(0..=5)));
    let int = &target.value_type("int", r | stack);
    target.save_group(&[r.registers(2..=3)], Some(2), 1);
    target.frame_cost(stack, 2);

    target.add_move(Move::copy("mov", r, r, 1));
    let mut store = Move::copy("store", r, stack, 3);
    let scratch = store.temp(r);
    store.require(Relation::less(scratch, Move::SOURCE));
    store.clobber_source();
    store.carry(int);
    target.add_move(store);
    target.add_move(Move::swap("xchg", r.registers(0..=1), 2));
    target.add_move(Move::copy("movw", pair, pair, 1).in_lanes(2));
    let mut both = Move::group(
        "ldp",
        &[(stack.into(), r.into()), (stack.into(), r.into())],
        4,
    );
    both.require(Relation::less(Move::lane(0).1, Move::lane(1).1));
    target.add_move(both);

    let mut zero = Form::new(1);
    let (_, set) = (zero.write(r), zero.write(flags));
    target.op("zero", Op::from(zero).pure().flag(set));
    let (mut near, mut far) = (Form::named("near", 1), Form::named("far", 2));
    let (d, a, b) = (near.write(r), near.read(r), near.read(r));
    near.require(Relation::equal(d, (a + 1) % 4));
    near.require(Relation::unequal(b % 2, 0));
    let (d, a, b) = (far.write(r), far.read(r | stack), far.read(r | stack));
    far.require(Relation::at_most(1, &[a, b], stack));
    far.require(Relation::disjoint(&[d, a]));
    far.clobber(flags.register(0));
    target.op("add", Op::with_forms([near, far]).effects(&["memory"], &[]));
    let mut ret = Form::new(0);
    ret.read(r.run(0..=1));
    target.op("ret", Op::from(ret).terminator());
    target
}

#[test]
fn every_part_of_the_format_can_be_built() {
    let mut program = ProgramBuilder::new("f");
    let [zero, add, ret] = ["zero", "add", "ret"].map(OpName::named);
    let [x, y, p] = ["x", "x", "p"].map(|name| program.value(name));
    let both = program.wide_value("both", &[p, y]);
    let (entry, exit) = (program.block("entry", 2.0), program.block("exit", 1.5));
    program.push(entry, &zero, &[x, Value::NONE], &[]);
    let first = program.push(entry, &add, &[x], &[x, Value::NONE]);
    let second = program.push(entry, &add, &[y], &[x, x]);
    program.comment(second, "f.c:3");
    program.keep_order(first, second);
    program.freeze(entry, &[&File::named("flags")], [Some(first), None]);
    let edge = program.edge(entry, exit, 1.5, &[x]);
    program.split_cost(edge, 3);
    program.params(exit, &[p]);
    program.allow_frame(exit);
    program.push(exit, &ret, &[], &[both]);
    let built = Instance::build(&target(), &program).unwrap();

    let written = json!({
        "format": 1,
        "target": {
            "files": {
                "r": { "count": 8, "bits": 32, "reserved": ["r7"], "save_cost": { "r4..r5": 2 }, "occupancy_cost": { "r6": 9 } },
                "flags": { "count": 1, "names": ["cc"] },
                "stack": { "count": "unlimited", "memory": true }
            },
            "classes": { "pair": { "file": "r", "width": 2, "align": 2, "only": ["r0..r5"] } },
            "types": { "int": "r|stack" },
            "saves": [{ "registers": ["r2..r3"], "per": 2, "cost": 1 }, { "registers": ["stack"], "cost": 2 }],
            "moves": [
                { "from": "r", "to": "r", "cost": 1 },
                { "from": "r", "to": "stack", "cost": 3, "temps": ["t: r"], "require": ["t < src"], "clobbers": ["src"], "types": ["int"] },
                { "swap": "r0..r1", "cost": 2 },
                { "lanes": 2, "from": "pair", "to": "pair", "cost": 1 },
                { "lanes": 2, "from": ["stack", "stack"], "to": ["r", "r"], "cost": 4, "require": ["dst0 < dst1"] }
            ],
            "ops": {
                "zero": { "cost": 1, "defs": ["d: r", "f: flags"], "flags": ["f"], "pure": true },
                "add": { "effects": { "reads": ["memory"] }, "forms": [
                    { "cost": 1, "defs": ["d: r"], "uses": ["a: r", "b: r"], "require": ["d == (a + 1) % 4", "b % 2 != 0"] },
                    { "cost": 2, "defs": ["d: r"], "uses": ["a: r|stack", "b: r|stack"], "clobbers": ["cc"],
                      "require": ["at_most(1, a, b) in stack", "disjoint(d, a)"] }
                ] },
                "ret": { "uses": ["a: r[0:1]"], "terminator": true }
            }
        },
        "program": {
            "parts": { "both": ["p", "y"] },
            "blocks": [
                { "freq": 2, "code": ["x, _ = zero", "x = add x, _", "y = add x, x"], "dependences": [[1, 2]],
                  "frozen": [{ "files": ["flags"], "after": 1 }],
                  "next": [{ "to": "exit", "freq": 1.5, "args": ["x"], "split_cost": 3 }] },
                { "name": "exit", "freq": 1.5, "params": ["p"], "frame": true, "code": ["ret both"] }
            ]
        }
    });
    let written = Instance::from_json(&written.to_string()).unwrap();
    assert_eq!(built.content_hash(), written.content_hash());
    let reread = Instance::from_json(&built.to_json()).unwrap();
    assert_eq!(reread.content_hash(), written.content_hash());
}

#[test]
fn the_errors_are_those_of_a_file() {
    let error_of = |change: &dyn Fn(&mut ProgramBuilder, Block)| {
        let mut program = ProgramBuilder::new("f");
        let entry = program.block("entry", 1.0);
        change(&mut program, entry);
        Instance::build(&target(), &program)
            .unwrap_err()
            .to_string()
    };
    let unassigned = error_of(&|program, entry| {
        let x = program.value("x");
        program.push(entry, &OpName::named("add"), &[Value::NONE], &[x, x]);
    });
    let expected = "error: `x` is never assigned\n  --> program.blocks[0].code[0]: `_ = add x, x`";
    assert!(unassigned.starts_with(expected), "{unassigned}");

    type Change = fn(&mut ProgramBuilder, Block);
    let cases: [(Change, &str); 6] = [
        (
            |own, entry| _ = own.push(entry, &OpName::named("ad"), &[], &[]),
            "did you mean `add`?",
        ),
        (|own, _| _ = own.value("a, b"), "`a, b`"),
        (
            |own, _| _ = own.block("nan", f64::NAN),
            "program.blocks[1].freq",
        ),
        (
            |own, entry| _ = own.edge(entry, Block(7), 1.0, &[]),
            "a block does not belong",
        ),
        (
            |own, entry| own.forbid_moves(Edge(entry, 0)),
            "does not belong",
        ),
        (
            |own, entry| own.comment(Line(entry, 3), "x"),
            "a line does not belong",
        ),
    ];
    for (change, words) in cases {
        let error = error_of(&change);
        assert!(error.contains(words), "{error}");
    }
    let mut twice = target();
    twice.op("ret", Form::new(0));
    let error = Instance::build(&twice, &ProgramBuilder::default()).unwrap_err();
    assert_eq!(error.message(), "the key `ret` appears twice");
}

#[test]
fn the_code_has_each_operand_and_each_gap() {
    let mut target = TargetBuilder::extending("offset-no-stack");
    let mut wants_r9 = Form::new(0);
    wants_r9.read(File::named("r").register(9));
    let wants_r9 = target.op("wants_r9", wants_r9);
    let mut program = ProgramBuilder::default();
    let [x, y] = ["x", "y"].map(|name| program.value(name));
    let entry = program.block("entry", 1.0);
    let none = Value::NONE;
    let args = program.push(entry, &OpName::named("args"), &[x, none, none, none], &[]);
    let copy = program.copy(entry, y, x);
    let read = program.push(entry, &wants_r9, &[], &[y]);
    let instance = Instance::build(&target, &program).unwrap();
    let solution = solve(&instance, &Options::default(), &Budget::default()).unwrap();
    let code = solution.code(&instance).unwrap();

    let [mov] = code.gap_before(read) else {
        panic!("one copy is needed")
    };
    assert!(matches!(&mov.kind, StepKind::Move { index: 0, name } if &**name == "mov"));
    assert_eq!(mov.uses[0], code.instruction(args).unwrap().defs[0]);
    assert_eq!(mov.defs, code.instruction(read).unwrap().uses);
    assert_eq!((&*mov.defs[0].file, mov.defs[0].start), ("r", 9));
    assert!(code.instruction(copy).is_none() && code.gap_before(args).is_empty());
    assert!(code.gap_at_end(entry).is_empty() && code.on_edge(Edge(Block(4), 0)).is_empty());
}
