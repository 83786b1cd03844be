//! Instances in which one decision is taken already. The engines and the checker need to know
//! nothing of that.

use std::collections::BTreeMap;

use cranelift_entity::PrimaryMap;
use itertools::Itertools;
use oa_core::instance::Instance;
use oa_core::problem::{Problem, retype};
use oa_core::program::{
    Block, BlockData, Dominance, Edge, EdgeData, Inst, InstData, Program, Value,
};
use oa_core::target::{Form, Location, Move, Op, Operand, RegisterSet};

/// Somewhere that code may be inserted.
#[derive(Clone, Copy)]
pub enum Site {
    /// After so many of the block's instructions.
    Block(Block, usize),
    Edge(Edge),
}

/// Every run of the instruction writes that def to the bank.
pub fn defined_in(instance: &Instance, inst: Inst, def: usize, bank: Location) -> Instance {
    let forms = &instance.target.ops[instance.program.insts[inst].op].forms;
    let any = |operand| {
        forms
            .iter()
            .flat_map(|form| form.place(operand).banks())
            .collect()
    };
    let banks = (0..=def)
        .map(|operand| {
            if operand == def {
                vec![bank]
            } else {
                any(operand)
            }
        })
        .collect();
    restricted(
        instance,
        &Problem {
            banks: BTreeMap::from([(inst, banks)]),
            ..Problem::default()
        },
    )
}

/// None of the values is ever in memory.
pub fn in_registers(instance: &Instance, values: &[Value]) -> Instance {
    restricted(
        instance,
        &Problem {
            unspilled: values.iter().copied().collect(),
            ..Problem::default()
        },
    )
}

/// Copies of the values into memory cost nothing.
pub fn with_free_spills(instance: &Instance, values: &[Value]) -> Instance {
    let mut variant = instance.clone();
    let types = retype(
        &mut variant.target,
        &mut variant.program,
        values,
        |_, place| place.clone(),
    );
    for mv in variant
        .target
        .moves
        .clone()
        .values()
        .filter(|mv| mv.is_copy())
    {
        let mut free = Move {
            types: Some(
                types
                    .iter()
                    .copied()
                    .filter(|&ty| mv.carries(Some(ty)))
                    .collect(),
            ),
            ..mv.clone()
        };
        free.form.cost = 0;
        free.form.operands[Move::DST].place = instance.target.part(mv.form.place(Move::DST), true);
        if !free.form.place(Move::DST).is_empty() {
            variant.target.moves.push(free);
        }
    }
    variant
}

/// The value has a copy in memory at some moment there. A free instruction reads it, with a gap on
/// either side.
pub fn in_memory_at(instance: &Instance, value: Value, site: Site) -> Instance {
    let mut variant = instance.clone();
    let operands = vec![Operand {
        name: "value".into(),
        place: instance.target.part(&instance.target.everywhere(), true),
    }];
    // Without code on an edge, the value was in memory before it already.
    let cost = if let Site::Edge(edge) = site {
        instance.program.edges[edge].split_cost
    } else {
        0
    };
    let form = Form {
        name: None,
        cost,
        operands,
        def_count: 0,
        use_count: 1,
        clobbers: RegisterSet::default(),
        clobbers_source: false,
        relations: Vec::new(),
    };
    let op = variant.target.ops.push(Op {
        name: "spilled".into(),
        forms: vec![form],
        pure: false,
        terminator: false,
        effects: None,
        flags: Vec::new(),
        is_derived: false,
    });
    let program = &mut variant.program;
    let (block, position) = match site {
        Site::Block(block, position) => (block, position),
        Site::Edge(edge) => (split(program, edge), 0),
    };
    program.insert(
        position,
        InstData {
            op,
            defs: Vec::new(),
            uses: vec![Some(value)],
            block,
            line: 0,
            text: String::new(),
            annotations: None,
        },
    );
    variant
}

fn restricted(instance: &Instance, problem: &Problem) -> Instance {
    let (target, program) = instance.under(problem);
    Instance {
        target: target.into_owned(),
        program: program.into_owned(),
        ..instance.clone()
    }
}

/// Puts an empty block on the edge, whose halves then have no split cost.
fn split(program: &mut Program, edge: Edge) -> Block {
    let (old, onward) = (
        EdgeData {
            split_cost: 0,
            ..program.edges[edge].clone()
        },
        program.edges.next_key(),
    );
    let (params, insts, outgoing, incoming) = (Vec::new(), Vec::new(), vec![onward], vec![edge]);
    let frozen = Vec::from_iter((!old.frozen.is_empty()).then(|| old.frozen.clone()));
    let block = program.blocks.push(BlockData {
        label: String::new(),
        freq: old.freq,
        params,
        insts,
        outgoing,
        incoming,
        frozen,
    });
    program.blocks[old.to]
        .incoming
        .iter_mut()
        .filter(|own| **own == edge)
        .for_each(|own| *own = onward);
    program.edges[edge] = EdgeData {
        to: block,
        args: Vec::new(),
        ..old.clone()
    };
    program.edges.push(EdgeData { from: block, ..old });
    let exits = |data: &BlockData| {
        data.outgoing
            .iter()
            .map(|&own| (program.edges[own].to, program.edges[own].freq))
            .collect_vec()
    };
    let successors: PrimaryMap<_, _> = program.blocks.values().map(exits).collect();
    program.dominance = Dominance::of(&successors).expect("every block is still reached");
    block
}
