//! A compiler in miniature: it allocates its own IR through the builders, emits code for a machine
//! of three registers, and runs that.

use std::collections::HashMap;
use std::error::Error;

use optimal_alloc::build::{
    Block, FileSpec, Form, Line, Move, Op, OpName, ProgramBuilder, Relation, TargetBuilder, Value,
};
use optimal_alloc::{Budget, Code, Instance, Location, Options, Step, StepKind, solve};

type Variable = &'static str;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Opcode {
    Const(i64),
    Add,
    Sub,
    /// Its remainder lands just above its quotient.
    Divide,
    /// To the first successor if the operand is 0, and otherwise to the second.
    Branch,
    Return,
}

struct Instruction(Opcode, &'static [Variable], &'static [Variable]);

struct BasicBlock {
    freq: f64,
    code: Vec<Instruction>,
    /// With how often each is taken.
    successors: Vec<(usize, f64)>,
}

/// Counts the decimal digits of a number and sums them: 100 * count + sum.
fn digits(number: i64) -> Vec<BasicBlock> {
    use Opcode::{Add, Branch, Const, Divide, Return, Sub};
    let entry = vec![
        Instruction(Const(number), &["n"], &[]),
        Instruction(Const(0), &["sum"], &[]),
        Instruction(Const(0), &["debt"], &[]),
        Instruction(Const(10), &["ten"], &[]),
        Instruction(Const(100), &["hundred"], &[]),
    ];
    let body = vec![
        Instruction(Divide, &["n", "digit"], &["n", "ten"]),
        Instruction(Add, &["sum"], &["sum", "digit"]),
        Instruction(Sub, &["debt"], &["debt", "hundred"]),
        Instruction(Branch, &[], &["n"]),
    ];
    let exit = vec![
        Instruction(Sub, &["sum"], &["sum", "debt"]),
        Instruction(Return, &[], &["sum"]),
    ];
    let block = |freq, code, successors| BasicBlock {
        freq,
        code,
        successors,
    };
    vec![
        block(1.0, entry, vec![(1, 1.0)]),
        block(8.0, body, vec![(2, 1.0), (1, 7.0)]),
        block(1.0, exit, vec![]),
    ]
}

fn describe_machine() -> TargetBuilder {
    let mut target = TargetBuilder::new();
    let r = &target.file("r", FileSpec::registers(3));
    let stack = &target.file("stack", FileSpec::stack());
    target.add_move(Move::copy("mov", r, r, 1));
    target.add_move(Move::copy("store", r, stack, 3));
    target.add_move(Move::copy("load", stack, r, 3));

    let mut constant = Form::new(1);
    constant.write(r);
    target.op("const", Op::from(constant).pure());

    let mut arithmetic = Form::new(1);
    let (result, left) = (arithmetic.write(r), arithmetic.read(r));
    arithmetic.read(r | stack);
    arithmetic.require(Relation::equal(result, left));
    target.op("add", arithmetic.clone());
    target.op("sub", arithmetic);

    let mut divide = Form::new(10);
    let (quotient, remainder) = (divide.write(r), divide.write(r));
    divide.read(r);
    divide.read(r);
    divide.require(Relation::equal(remainder, quotient + 1));
    target.op("divide", divide);

    for (name, place) in [("branch", r.registers(0..=2)), ("return", r.register(0))] {
        let mut form = Form::new(1);
        form.read(place);
        target.op(name, Op::from(form).terminator());
    }
    target
}

/// Blocks, lines and edges get the positions that they have in the IR.
fn describe_program(function: &[BasicBlock]) -> ProgramBuilder {
    let mut program = ProgramBuilder::new("digits");
    let mut values = HashMap::<Variable, Value>::new();
    for (index, block) in function.iter().enumerate() {
        let own = program.block(&format!("b{index}"), block.freq);
        for Instruction(opcode, defs, uses) in &block.code {
            let [defs, uses] = [defs, uses].map(|names| {
                let value = |&name| *values.entry(name).or_insert_with(|| program.value(name));
                Vec::from_iter(names.iter().map(value))
            });
            let op = OpName::named(match opcode {
                Opcode::Const(_) => "const",
                Opcode::Add => "add",
                Opcode::Sub => "sub",
                Opcode::Divide => "divide",
                Opcode::Branch => "branch",
                Opcode::Return => "return",
            });
            program.push(own, &op, &defs, &uses);
        }
    }
    for (index, block) in function.iter().enumerate() {
        for &(to, freq) in &block.successors {
            program.edge(Block(index), Block(to), freq, &[]);
        }
    }
    program
}

/// Without an opcode it is a move.
struct MachineInstruction {
    opcode: Option<Opcode>,
    defs: Vec<Location>,
    uses: Vec<Location>,
}

/// Each edge has code of its own, before the block that it leads to.
struct MachineBlock {
    code: Vec<MachineInstruction>,
    edges: Vec<(Vec<MachineInstruction>, usize)>,
}

fn emit(function: &[BasicBlock], allocated: &Code) -> Vec<MachineBlock> {
    let instruction = |step: &Step| MachineInstruction {
        opcode: match step.kind {
            StepKind::Instruction { line, .. } | StepKind::Remat { line, .. } => {
                let Line(Block(block), position) = line;
                Some(function[block].code[position].0)
            }
            StepKind::Move { .. } => None,
        },
        defs: step.defs.clone(),
        uses: step.uses.clone(),
    };
    let code = |steps: &[Step]| steps.iter().map(instruction).collect();
    let block = |block: Block| {
        let edges = allocated.edges(block).zip(&function[block.0].successors);
        MachineBlock {
            code: code(allocated.steps(block)),
            edges: Vec::from_iter(edges.map(|(edge, to)| (code(allocated.on_edge(edge)), to.0))),
        }
    };
    allocated.blocks().map(block).collect()
}

fn run(program: &[MachineBlock]) -> i64 {
    let mut machine = HashMap::<Location, i64>::new();
    let (mut on_edge, mut block) = (&[][..], &program[0]);
    loop {
        let mut taken = 0;
        for MachineInstruction { opcode, defs, uses } in on_edge.iter().chain(&block.code) {
            let read = |operand: usize| machine[&uses[operand]];
            let results = match *opcode {
                None => vec![read(0)],
                Some(Opcode::Const(number)) => vec![number],
                Some(Opcode::Add) => vec![read(0) + read(1)],
                Some(Opcode::Sub) => vec![read(0) - read(1)],
                Some(Opcode::Divide) => vec![read(0) / read(1), read(0) % read(1)],
                Some(Opcode::Branch) => {
                    taken = usize::from(read(0) != 0);
                    vec![]
                }
                Some(Opcode::Return) => return read(0),
            };
            machine.extend(defs.iter().cloned().zip(results));
        }
        let (code, to) = &block.edges[taken];
        (on_edge, block) = (code, &program[*to]);
    }
}

fn compile_and_run(number: i64) -> Result<i64, Box<dyn Error>> {
    let function = digits(number);
    let instance = Instance::build(&describe_machine(), &describe_program(&function))?;
    let solution = solve(&instance, &Options::default(), &Budget::default())?;
    println!("{}", solution.listing(&instance)?);
    Ok(run(&emit(&function, &solution.code(&instance)?)))
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("\nit returns {}", compile_and_run(20_261_231)?);
    Ok(())
}

#[test]
fn the_emitted_code_computes_what_the_ir_says() {
    assert_eq!(compile_and_run(20_261_231).unwrap(), 817);
    assert_eq!(compile_and_run(0).unwrap(), 100);
}
