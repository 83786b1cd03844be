//! From names to values: parameters on the iterated dominance frontier, then renaming.

use std::collections::{BTreeMap, BTreeSet};

use super::flow::Flow;
use super::program::{Block, Edge, Instruction, Operand, Program, Value, ValueSet};
use super::source;

type Scope<'a> = BTreeMap<&'a str, Operand>;

pub fn build(source: &[source::Block]) -> Program {
    let successors = |block: &source::Block| block.edges.iter().map(|edge| edge.to).collect();
    let flow = Flow::new(source.iter().map(successors).collect());
    let implicit = implicit_params(source, &flow);
    let mut program = Program {
        blocks: Vec::new(),
        flow,
        types: Vec::new(),
        recipes: Vec::new(),
        names: Vec::new(),
        has_undefined_param: false,
    };
    for (block, implicit) in source.iter().zip(&implicit) {
        let count = block.params.len() + implicit.len();
        let params = (0..count).map(|_| new_value(&mut program, None)).collect();
        program.blocks.push(Block {
            frequency: block.frequency,
            params,
            may_start_frame: block.may_start_frame,
            has_terminator: block.code.last().is_some_and(|line| line.terminator),
            ..Block::default()
        });
    }
    rename(&mut program, source, &implicit);
    infer_param_types(&mut program);
    program
}

fn new_value(program: &mut Program, type_name: Option<&str>) -> Value {
    assert!(
        program.types.len() < ValueSet::BITS as usize,
        "too many values"
    );
    program.types.push(type_name.map(str::to_owned));
    program.recipes.push(None);
    program.types.len() - 1
}

fn implicit_params<'a>(source: &[source::Block<'a>], flow: &Flow) -> Vec<Vec<&'a str>> {
    let mut assignments: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
    for (index, block) in source.iter().enumerate() {
        let defs = block
            .code
            .iter()
            .flat_map(|line| &line.defs)
            .map(|(name, _)| name);
        for &name in block.params.iter().chain(defs).filter(|&&name| name != "_") {
            assignments.entry(name).or_default().insert(index);
        }
    }
    let mut params = vec![Vec::new(); source.len()];
    for (name, blocks) in assignments {
        for join in flow.iterated_frontier(&blocks) {
            if is_live_into(source, join, name, &mut BTreeSet::new()) {
                params[join].push(name);
            }
        }
    }
    params
}

fn is_live_into(
    source: &[source::Block],
    index: usize,
    name: &str,
    seen: &mut BTreeSet<usize>,
) -> bool {
    let block = &source[index];
    if !seen.insert(index) || block.params.contains(&name) {
        return false;
    }
    for line in &block.code {
        if line.uses.contains(&name) {
            return true;
        }
        if line.defs.iter().any(|&(def, _)| def == name) {
            return false;
        }
    }
    let mut edges = block.edges.iter();
    edges.any(|edge| edge.args.contains(&name) || is_live_into(source, edge.to, name, seen))
}

fn rename(program: &mut Program, source: &[source::Block], implicit: &[Vec<&str>]) {
    let mut exits: Vec<Option<Scope>> = vec![None; source.len()];
    for index in program.flow.order.clone() {
        // Any predecessor will do: a live name on which they differ is a parameter.
        let inherited = program
            .flow
            .predecessors(index)
            .find_map(|from| exits[from].clone());
        let mut scope = inherited.unwrap_or_default();
        let names = source[index].params.iter().chain(&implicit[index]);
        for (name, &param) in names.zip(&program.blocks[index].params) {
            scope.insert(name, Some(param));
        }
        for (line, frozen) in source[index].code.iter().zip(&source[index].frozen) {
            let instruction = rename_line(program, line, &mut scope);
            program.blocks[index]
                .frozen
                .extend(instruction.as_ref().map(|_| frozen.clone()));
            program.blocks[index].code.extend(instruction);
        }
        program.blocks[index]
            .frozen
            .extend(source[index].frozen.last().cloned());
        for edge in &source[index].edges {
            let args = edge
                .args
                .iter()
                .chain(&implicit[edge.to])
                .map(|name| look_up(&scope, name));
            let bindings = program.blocks[edge.to]
                .params
                .iter()
                .copied()
                .zip(args)
                .collect();
            program.blocks[index].edges.push(Edge {
                to: edge.to,
                bindings,
                frequency: edge.frequency,
                allows_moves: edge.allows_moves,
                split_cost: edge.split_cost,
                frozen: edge.frozen.clone(),
            });
        }
        exits[index] = Some(scope);
    }
}

fn look_up(scope: &Scope, name: &str) -> Operand {
    if name == "_" { None } else { scope[name] }
}

/// A `copy` only changes the scope, and leaves no instruction.
fn rename_line<'a>(
    program: &mut Program,
    line: &source::Line<'a>,
    scope: &mut Scope<'a>,
) -> Option<Instruction> {
    let uses: Vec<_> = line.uses.iter().map(|name| look_up(scope, name)).collect();
    if line.op == "copy" {
        scope.extend(line.defs.iter().map(|def| def.0).zip(uses));
        return None;
    }
    let mut defs = Vec::new();
    for &(name, type_name) in &line.defs {
        let value = new_value(program, type_name);
        scope.insert(name, Some(value));
        program.names.push((name.into(), value));
        defs.push(value);
    }
    let instruction = Instruction {
        op: line.op.to_owned(),
        pure: line.pure,
        parts: line.parts.clone(),
        defs,
        uses,
    };
    if let Some(result) = line.result {
        program.recipes[instruction.defs[result]] = Some(instruction.clone());
    }
    Some(instruction)
}

fn infer_param_types(program: &mut Program) {
    let blocks = &program.blocks;
    let mut unknown: BTreeSet<Value> = blocks
        .iter()
        .flat_map(|block| &block.params)
        .copied()
        .collect();
    let flows: Vec<(Value, Value)> = (blocks.iter().flat_map(|block| &block.edges))
        .flat_map(|edge| &edge.bindings)
        .filter_map(|&(param, arg)| Some((param, arg?)))
        .collect();
    while let Some(&(param, arg)) = flows
        .iter()
        .find(|(param, arg)| unknown.contains(param) && !unknown.contains(arg))
    {
        program.types[param] = program.types[arg].clone();
        unknown.remove(&param);
    }
    program.has_undefined_param = !unknown.is_empty();
}
