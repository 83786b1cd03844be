//! Gives a source program its meaning: pruned SSA form, with no parameter simplified away.

use std::ops::Range;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::source::{Mention, SourceBlock, SourceEdge, SourceProgram, UNDEFINED};
use super::{Block, BlockData, Dominance, EdgeData, InstData, Origin, Program, Value, ValueData};
use crate::budget::checkpoint;
use crate::target::{RegisterSet, TypeId};

#[derive(Debug)]
pub enum SsaError<'a> {
    Unreachable(Block),
    /// A read of a name that some path leaves unassigned.
    Unassigned(Mention<'a>),
    /// A parameter whose arguments have two types.
    MixedTypes {
        param: String,
        span: Range<usize>,
        types: [Option<TypeId>; 2],
    },
}

pub fn to_ssa<'a>(source: &SourceProgram<'a>) -> Result<Program, SsaError<'a>> {
    let successors = source
        .values()
        .map(|block| block.next.iter().map(|edge| (edge.to, edge.freq)).collect());
    let dominance = Dominance::of(&successors.collect()).map_err(SsaError::Unreachable)?;
    let occurrences = occurrences(source);
    let implicit = implicit_params(source, &dominance, &occurrences);
    let blocks = source.values().map(|block| BlockData {
        label: block.label.clone(),
        freq: block.freq,
        params: Vec::new(),
        insts: Vec::new(),
        outgoing: Vec::new(),
        incoming: Vec::new(),
        frozen: block.frozen.clone(),
    });
    let program = Program {
        blocks: blocks.collect(),
        insts: PrimaryMap::new(),
        edges: PrimaryMap::new(),
        values: PrimaryMap::new(),
        dominance: dominance.clone(),
        aliases: Vec::new(),
        frames: Vec::from_iter(
            source
                .keys()
                .skip(1)
                .filter(|&own| source[own].may_start_frame),
        ),
        unframed: RegisterSet::EMPTY,
        stated_orders: source
            .iter()
            .map(|(block, data)| (block, data.stated_order.clone()))
            .collect(),
    };

    let mut renamer = Renamer {
        program,
        names: occurrences,
        implicit,
        taken: FxHashSet::default(),
    };
    for &block in &dominance.tree_order {
        renamer.rename(block, &source[block])?;
    }
    let mut program = renamer.program;
    infer_param_types(&mut program, source)?;
    Ok(program)
}

#[derive(Default)]
struct Occurrences<'s, 'a> {
    /// The block of each assignment.
    assigned: SmallVec<[Block; 2]>,
    /// Reads that no assignment precedes in their own block.
    exposed: Vec<(Block, &'s Mention<'a>)>,
    /// The assignments that renaming has passed, with their blocks. `None` is a copy of `_`.
    scope: SmallVec<[(Block, Option<Value>); 1]>,
}

/// The records are large, and a hash table is half empty, so it has only their positions.
#[derive(Default)]
struct SsaNames<'s, 'a> {
    positions: FxHashMap<&'a str, usize>,
    records: Vec<Occurrences<'s, 'a>>,
}

impl<'s, 'a> SsaNames<'s, 'a> {
    fn get(&self, name: &str) -> Option<&Occurrences<'s, 'a>> {
        self.positions
            .get(name)
            .map(|&position| &self.records[position])
    }

    fn entry(&mut self, name: &'a str) -> &mut Occurrences<'s, 'a> {
        checkpoint(8);
        let position = *self.positions.entry(name).or_insert(self.records.len());
        if position == self.records.len() {
            self.records.push(Occurrences::default());
        }
        &mut self.records[position]
    }
}

fn occurrences<'s, 'a>(source: &'s SourceProgram<'a>) -> SsaNames<'s, 'a> {
    let mut names = SsaNames::default();
    for (block, data) in source {
        let mut note = |mention: &'s Mention<'a>, is_read: bool| {
            if mention.name == UNDEFINED {
                return;
            }
            let entry = names.entry(mention.name);
            if !is_read {
                entry.assigned.push(block);
            } else if entry.assigned.last() != Some(&block) {
                entry.exposed.push((block, mention));
            }
        };
        for param in data.params.iter() {
            note(param, false);
        }
        for line in &data.code {
            for used in line.uses.iter() {
                note(used, true);
            }
            for (def, _) in line.defs.iter() {
                note(def, false);
            }
        }
        for arg in data.next.iter().flat_map(|edge| &edge.args) {
            note(arg, true);
        }
    }
    names
}

/// For each block, the names that are live there and have it on their iterated dominance frontier.
/// Each comes with a read that it reaches, to point at in errors.
fn implicit_params<'a>(
    source: &SourceProgram<'a>,
    dominance: &Dominance,
    names: &SsaNames<'_, 'a>,
) -> SecondaryMap<Block, Vec<Mention<'a>>> {
    let mut params = SecondaryMap::<Block, Vec<Mention>>::new();
    // A name that every block assigns before reading is live into none.
    let is_reassigned = |name: &&Occurrences| name.assigned.len() > 1 && !name.exposed.is_empty();
    let reassigned = names
        .records
        .iter()
        .filter(is_reassigned)
        .sorted_by_key(|name| name.exposed[0].1.name);
    if reassigned.len() == 0 {
        return params;
    }
    let mut predecessors = SecondaryMap::<Block, Vec<Block>>::new();
    for (block, data) in source {
        for edge in data.next.iter() {
            predecessors[edge.to].push(block);
        }
    }
    let frontiers = dominance_frontiers(&predecessors, dominance);

    for name in reassigned {
        let mut live_in = FxHashMap::default();
        let mut pending: Vec<_> = name.exposed.clone();
        while let Some((block, read)) = pending.pop() {
            checkpoint(4);
            if live_in.insert(block, read).is_none() {
                let unassigned = predecessors[block]
                    .iter()
                    .filter(|b| name.assigned.binary_search(b).is_err());
                pending.extend(unassigned.map(|&b| (b, read)));
            }
        }
        let mut reached = FxHashSet::default();
        let mut pending = name.assigned.to_vec();
        while let Some(block) = pending.pop() {
            checkpoint(1 + frontiers[block].len());
            for &join in frontiers[block]
                .iter()
                .filter(|&&join| reached.insert(join))
            {
                pending.push(join);
                params[join].extend(live_in.get(&join).map(|&read| read.clone()));
            }
        }
    }
    params
}

fn dominance_frontiers(
    predecessors: &SecondaryMap<Block, Vec<Block>>,
    dominance: &Dominance,
) -> SecondaryMap<Block, Vec<Block>> {
    let mut frontiers = SecondaryMap::<Block, Vec<Block>>::new();
    for (join, sources) in predecessors.iter() {
        for &source in sources {
            let mut runner = Some(source);
            while let Some(block) = runner
                && runner != dominance.immediate_dominator(join)
                && frontiers[block].last() != Some(&join)
            {
                checkpoint(1);
                frontiers[block].push(join);
                runner = dominance.immediate_dominator(block);
            }
        }
    }
    frontiers
}

struct Renamer<'s, 'a> {
    program: Program,
    names: SsaNames<'s, 'a>,
    implicit: SecondaryMap<Block, Vec<Mention<'a>>>,
    /// The names that were made up.
    taken: FxHashSet<String>,
}

impl<'a> Renamer<'_, 'a> {
    fn rename(&mut self, block: Block, source: &SourceBlock<'a>) -> Result<(), SsaError<'a>> {
        let params: Vec<_> = source
            .params
            .iter()
            .chain(&self.implicit[block])
            .map(|param| param.name)
            .collect();
        for (position, name) in params.into_iter().enumerate() {
            let unique = self.unique_name(name, format_args!("{}", source.label), position);
            let param = self.define(block, name, unique, None, Origin::Param(block, position));
            self.program.blocks[block].params.push(param);
        }
        for (line, code) in source.code.iter().enumerate() {
            let uses = self.read_all(block, &code.uses)?;
            let Some(op) = code.op else {
                for ((def, _), used) in code.defs.iter().zip(uses) {
                    self.assign(block, def.name, used);
                    let alias = used.map(|value| (def.name.into(), value));
                    self.program.aliases.extend(alias);
                }
                continue;
            };
            let origin = Origin::Def(self.program.insts.next_key());
            checkpoint(8);
            let defs = code.defs.iter().enumerate().map(|(position, (def, ty))| {
                let unique =
                    self.unique_name(def.name, format_args!("{}.{line}", source.label), position);
                self.define(block, def.name, unique, *ty, origin)
            });
            let defs = defs.collect();
            let inst = self.program.insts.push(InstData {
                op,
                defs,
                uses,
                block,
                line,
                text: code.text.clone(),
                annotations: code.annotations.clone(),
            });
            self.program.blocks[block].insts.push(inst);
        }
        for edge in &source.next {
            checkpoint(8);
            let args: Vec<_> = edge
                .args
                .iter()
                .chain(&self.implicit[edge.to])
                .cloned()
                .collect();
            let args = self.read_all(block, &args)?;
            let &SourceEdge {
                to,
                freq,
                allows_moves,
                split_cost,
                ..
            } = edge;
            let data = EdgeData {
                from: block,
                to,
                args,
                freq,
                allows_moves,
                split_cost,
                frozen: edge.frozen.clone(),
            };
            let id = self.program.edges.push(data);
            self.program.blocks[block].outgoing.push(id);
            self.program.blocks[edge.to].incoming.push(id);
        }
        Ok(())
    }

    /// `position` counts among the site's defs or parameters, where only `_` can repeat.
    fn unique_name(&mut self, name: &str, site: std::fmt::Arguments, position: usize) -> String {
        let mut unique = match self.names.get(name) {
            Some(occurrences) if occurrences.assigned.len() == 1 => return name.into(),
            None if position > 0 => format!("{name}{position}@{site}"),
            _ => format!("{name}@{site}"),
        };
        while self.names.get(&unique).is_some() || !self.taken.insert(unique.clone()) {
            checkpoint(unique.len());
            unique.push('\'');
        }
        unique
    }

    fn define(
        &mut self,
        block: Block,
        name: &'a str,
        unique: String,
        ty: Option<TypeId>,
        origin: Origin,
    ) -> Value {
        let value = self.program.values.push(ValueData {
            name: unique,
            ty,
            origin,
        });
        self.assign(block, name, Some(value));
        value
    }

    fn assign(&mut self, block: Block, name: &'a str, value: Option<Value>) {
        checkpoint(1);
        if name != UNDEFINED {
            self.names.entry(name).scope.push((block, value));
        }
    }

    fn read_all(
        &mut self,
        block: Block,
        reads: &[Mention<'a>],
    ) -> Result<Vec<Option<Value>>, SsaError<'a>> {
        let mut values = Vec::with_capacity(reads.len());
        for read in reads {
            values.push(self.read(block, read)?);
        }
        Ok(values)
    }

    fn read(&mut self, block: Block, read: &Mention<'a>) -> Result<Option<Value>, SsaError<'a>> {
        if read.name == UNDEFINED {
            return Ok(None);
        }
        // In tree order, a block that no longer dominates never will again.
        let scope = &mut self.names.entry(read.name).scope;
        while scope
            .last()
            .is_some_and(|&(home, _)| !self.program.dominance.dominates(home, block))
        {
            scope.pop();
        }
        scope
            .last()
            .map(|&(_, value)| value)
            .ok_or_else(|| SsaError::Unassigned(read.clone()))
    }
}

/// Types flow from defs through arguments. A parameter that only `_` reaches stays untyped.
fn infer_param_types<'a>(
    program: &mut Program,
    source: &SourceProgram,
) -> Result<(), SsaError<'a>> {
    let mut passed_to = SecondaryMap::<Value, Vec<Value>>::new();
    for (param, arg) in program.edges.keys().flat_map(|edge| program.bindings(edge)) {
        passed_to[arg].push(param);
    }
    let mut known = SecondaryMap::<Value, bool>::new();
    let mut pending: Vec<Value> = program
        .insts
        .values()
        .flat_map(|inst| inst.defs.clone())
        .collect();
    while let Some(arg) = pending.pop() {
        let ty = program.values[arg].ty;
        for &param in &passed_to[arg] {
            if !std::mem::replace(&mut known[param], true) {
                program.values[param].ty = ty;
                pending.push(param);
            } else if program.values[param].ty != ty {
                let data = &program.values[param];
                let span = source[program.defining_block(param)].span.clone();
                return Err(SsaError::MixedTypes {
                    param: data.name.clone(),
                    span,
                    types: [data.ty, ty],
                });
            }
        }
    }
    Ok(())
}
