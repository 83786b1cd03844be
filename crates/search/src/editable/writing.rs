//! Writes an editable instance as JSON.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_core::budget::checkpoint;
use oa_core::cost::Frequency;
use oa_core::format::limits::FILE_BYTES;
use oa_core::format::{FORMAT, layout};
use oa_core::program::source::UNDEFINED;
use oa_core::program::{Block, Edge, Inst, Value};
use oa_core::target::OpId;
use rustc_hash::FxHashSet;
use serde_json::{Map, Value as Tree, json};

use super::EditableInstance;

struct Writer<'a> {
    editable: &'a EditableInstance,
    labels: SecondaryMap<Block, String>,
    /// `None` for a value that is undefined, and for a parameter that nothing reads.
    names: SecondaryMap<Value, Option<String>>,
    ops: BTreeMap<OpId, String>,
}

impl EditableInstance {
    pub fn tree(&self) -> Tree {
        let (program, blocks) = (&self.program, self.reachable_blocks());
        let insts = blocks
            .iter()
            .flat_map(|&block| &program.blocks[block].insts)
            .map(|&inst| &program.insts[inst]);
        let mut ops: BTreeSet<OpId> = insts.map(|inst| inst.op).collect();
        if self.keeps_unused_ops {
            ops.extend(self.ops.keys());
        }
        let [mut labels, mut names, mut op_names] = [(); 3].map(|()| namer());
        let writer = Writer {
            editable: self,
            labels: blocks
                .iter()
                .map(|&block| (block, labels(&program.blocks[block].label)))
                .collect(),
            names: self
                .values(&blocks)
                .into_iter()
                .map(|value| (value, Some(names(&program.values[value].name))))
                .collect(),
            ops: ops
                .into_iter()
                .map(|op| (op, op_names(&self.ops[op].0)))
                .collect(),
        };
        let mut tree = json!({ "format": FORMAT, "name": self.name, "target": self.target });
        tree["target"]["ops"] = Map::from_iter(
            writer
                .ops
                .iter()
                .map(|(&op, name)| (name.clone(), self.ops[op].1.clone())),
        )
        .into();
        tree["program"] =
            json!({ "blocks": blocks.iter().map(|&block| writer.block(block)).collect_vec() });
        without_blanks(tree)
    }

    /// For people.
    pub fn text(&self) -> String {
        let tree = self.tree();
        let text = layout(&tree);
        // The layout alone must not make it too long to read.
        if (text.len() as u64) < FILE_BYTES {
            text
        } else {
            tree.to_string()
        }
    }

    pub fn reachable_blocks(&self) -> Vec<Block> {
        let program = &self.program;
        let successors = |block: Block| {
            program.blocks[block]
                .outgoing
                .iter()
                .map(|&edge| program.edges[edge].to)
        };
        closure([program.entry()], successors)
            .into_iter()
            .sorted()
            .collect()
    }

    /// The defs, and the parameters that a def reaches and that something reads.
    fn values(&self, blocks: &[Block]) -> Vec<Value> {
        let program = &self.program;
        let blocks = || blocks.iter().map(|&block| &program.blocks[block]);
        let insts = || {
            blocks()
                .flat_map(|block| &block.insts)
                .map(|&inst| &program.insts[inst])
        };
        let (mut args, mut params) = (
            SecondaryMap::<Value, Vec<Value>>::new(),
            SecondaryMap::<Value, Vec<Value>>::new(),
        );
        for (param, arg) in blocks()
            .flat_map(|block| &block.outgoing)
            .flat_map(|&edge| program.bindings(edge))
        {
            args[param].push(arg);
            params[arg].push(param);
        }
        let defs = insts().flat_map(|inst| &inst.defs).copied();
        let defined = closure(defs.clone(), |value| params[value].clone());
        let read = closure(insts().flat_map(|inst| inst.used_values()), |value| {
            args[value].clone()
        });
        let named = defs
            .filter(|def| read.contains(def) || !program.values[*def].name.starts_with(UNDEFINED));
        named
            .chain(defined.intersection(&read).copied())
            .sorted()
            .dedup()
            .collect()
    }
}

impl Writer<'_> {
    fn block(&self, block: Block) -> Tree {
        checkpoint(1);
        let data = &self.editable.program.blocks[block];
        let params = data
            .params
            .iter()
            .filter_map(|&param| self.names[param].as_ref());
        without_blanks(json!({
            "name": self.labels[block],
            "freq": (data.freq != Frequency::ONCE).then(|| number(data.freq)),
            "params": params.collect_vec(),
            "code": data.insts.iter().map(|&inst| self.line(inst)).collect_vec(),
            "frozen": self.regions(block),
            "dependences": self.dependences(block),
            "frame": self.editable.program.frames.contains(&block).then_some(true),
            "next": data.outgoing.iter().map(|&edge| self.edge(edge)).collect_vec(),
        }))
    }

    fn name(&self, value: Option<Value>) -> &str {
        value
            .and_then(|value| self.names[value].as_deref())
            .unwrap_or(UNDEFINED)
    }

    fn line(&self, inst: Inst) -> String {
        checkpoint(8);
        let (program, data) = (&self.editable.program, &self.editable.program.insts[inst]);
        let def = |&def: &Value| {
            let ty = program.values[def]
                .ty
                .map(|ty| self.editable.types[ty].as_str());
            [self.name(Some(def))].into_iter().chain(ty).join(":")
        };
        let defs = data.defs.iter().map(def).join(", ");
        let uses = data.uses.iter().map(|&used| self.name(used));
        let uses = uses.chain(data.immediates()).join(", ");
        let equals = if defs.is_empty() { "" } else { " = " };
        let line = format!("{defs}{equals}{} {uses}", self.ops[&data.op]);
        [line.trim_end()]
            .into_iter()
            .chain(data.comment())
            .join(" ; ")
    }

    fn edge(&self, edge: Edge) -> Tree {
        checkpoint(8);
        let (program, data) = (&self.editable.program, &self.editable.program.edges[edge]);
        let passed = program.blocks[data.to]
            .params
            .iter()
            .zip(&data.args)
            .filter(|(param, _)| self.names[**param].is_some());
        let frozen = data
            .frozen
            .files()
            .iter()
            .map(|&file| &self.editable.files[file]);
        without_blanks(json!({
            "to": self.labels[data.to],
            "args": passed.map(|(_, &arg)| self.name(arg)).collect_vec(),
            "freq": number(data.freq),
            "moves": (!data.allows_moves).then_some(false),
            "split_cost": (data.split_cost > 0).then_some(data.split_cost),
            "frozen": frozen.collect_vec(),
        }))
    }

    /// The positions of the block's own instructions, by their lines.
    fn positions(&self, block: Block) -> BTreeMap<usize, usize> {
        let program = &self.editable.program;
        let insts = program.blocks[block]
            .insts
            .iter()
            .map(|&inst| &program.insts[inst]);
        let own = insts.zip(0..).filter(|(data, _)| data.block == block);
        own.map(|(data, position)| (data.line, position)).collect()
    }

    fn dependences(&self, block: Block) -> Vec<[usize; 2]> {
        let positions = self.positions(block);
        let stated = self.editable.program.stated_orders[block]
            .dependences
            .iter();
        let kept = stated.filter_map(|[a, b]| Some([*positions.get(a)?, *positions.get(b)?]));
        kept.filter(|[earlier, later]| earlier < later).collect()
    }

    /// Stretches between instructions with an effect, with the files that are frozen in all of each.
    /// Their ends are barriers, so they end only where the files change, or where one ended before.
    fn regions(&self, block: Block) -> Vec<Tree> {
        let program = &self.editable.program;
        let (data, positions) = (&program.blocks[block], self.positions(block));
        let stated = program.stated_orders[block].borders.iter();
        let borders: BTreeSet<_> = stated
            .filter_map(|line| positions.get(line).copied())
            .collect();
        let effects = data
            .insts
            .iter()
            .positions(|&inst| !self.editable.is_pure(inst));
        let ends = [None].into_iter().chain(effects.map(Some)).chain([None]);
        let mut stretches: Vec<(Option<usize>, Option<usize>, Vec<_>)> = Vec::new();
        for (after, before) in ends.tuple_windows() {
            let gaps = after.map_or(0, |own| own + 1)..=before.unwrap_or(data.insts.len());
            let mut files = data.frozen_before(*gaps.start()).files().to_vec();
            files.retain(|&file| {
                gaps.clone()
                    .all(|gap| data.frozen_before(gap).contains(file))
            });
            let is_border = after.is_some_and(|own| borders.contains(&own));
            match stretches.last_mut() {
                Some(last) if last.2 == files && !is_border => last.1 = before,
                _ => stretches.push((after, before, files)),
            }
        }
        let (mut regions, mut is_after_region) = (Vec::new(), true);
        for (after, before, files) in stretches {
            // Between two stretches that freeze nothing, an empty region keeps the barrier.
            if !files.is_empty() || !is_after_region {
                let mut region = without_blanks(json!({ "after": after, "before": before }));
                region["files"] = files
                    .iter()
                    .map(|&file| json!(self.editable.files[file]))
                    .collect();
                regions.push(region);
            }
            is_after_region = !files.is_empty();
        }
        regions
    }
}

/// Makes names that the format accepts, and no two alike.
fn namer() -> impl FnMut(&str) -> String {
    let mut taken = FxHashSet::from_iter(["".to_owned(), UNDEFINED.into()]);
    move |name| {
        let mut name = name.replace(
            |c: char| c.is_whitespace() || c.is_control() || ",=:;#".contains(c),
            "_",
        );
        while !taken.insert(name.clone()) {
            checkpoint(name.len());
            name.push('\'');
        }
        name
    }
}

fn closure<T: Copy + Eq + std::hash::Hash, I: IntoIterator<Item = T>>(
    start: impl IntoIterator<Item = T>,
    next: impl Fn(T) -> I,
) -> FxHashSet<T> {
    let (mut pending, mut reached) = (Vec::from_iter(start), FxHashSet::default());
    while let Some(item) = pending.pop() {
        if reached.insert(item) {
            pending.extend(next(item));
        }
    }
    reached
}

fn number(freq: Frequency) -> Tree {
    if freq.0.is_multiple_of(1000) {
        json!(freq.0 / 1000)
    } else {
        json!(freq.as_f64())
    }
}

fn without_blanks(mut tree: Tree) -> Tree {
    if let Some(keys) = tree.as_object_mut() {
        keys.retain(|_, own| !own.is_null() && *own != json!([]));
    }
    tree
}
