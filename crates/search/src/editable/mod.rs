//! An instance whose instructions, relations and registers can be changed. What it yields is an
//! ordinary instance, read from ordinary JSON.

mod writing;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use itertools::Itertools;
use oa_core::format::{Diagnostic, form_tree};
use oa_core::instance::Instance;
use oa_core::program::{Inst, Program, Value};
use oa_core::target::{File, FileId, Op, OpId, RegisterSet, TypeId};
use serde_json::{Value as Tree, json};

#[derive(Clone)]
pub struct EditableInstance {
    name: Option<String>,
    /// As it was written, without its ops.
    pub target: Tree,
    pub ops: PrimaryMap<OpId, (String, Tree)>,
    files: PrimaryMap<FileId, String>,
    types: PrimaryMap<TypeId, String>,
    /// Only what the blocks list counts, and a value that nothing there defines is `_`. Origins
    /// and dominance go stale.
    pub program: Program,
    pub keeps_unused_ops: bool,
}

/// One relation of one form of an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Requirement {
    pub inst: Inst,
    pub form: usize,
    pub relation: usize,
}

pub fn tree_of(instance: &Instance) -> Tree {
    serde_json::from_str(&instance.to_json()).expect("an instance is JSON")
}

/// Its text, unless it is derived. The program is written without parts and flags.
fn tree_of_op(instance: &Instance, op: &Op, written: &mut Tree) -> Tree {
    if !op.is_derived && op.flags.is_empty() {
        return written[&op.name].take();
    }
    let forms = op.forms.iter().map(|form| form_tree(instance, form));
    let mut tree =
        json!({ "forms": forms.collect_vec(), "pure": op.pure, "terminator": op.terminator });
    if let Some(effects) = op.effects.as_ref().filter(|_| !op.pure) {
        tree["effects"] = json!({ "reads": effects.reads, "writes": effects.writes });
    }
    tree
}

/// The instance that reserves these registers itself.
pub fn reserving(instance: &Instance, registers: &RegisterSet) -> Result<Instance, Diagnostic> {
    let mut tree = tree_of(instance);
    for &run in registers.runs() {
        let reserved =
            &mut tree["target"]["files"][&instance.target.files[run.file].name]["reserved"];
        *reserved = list(reserved)
            .iter()
            .cloned()
            .chain([instance.target.range_name(run).into()])
            .collect();
    }
    Instance::from_json(&tree.to_string())
}

/// As a user would do it: the file's classes grow with it, unless they list their registers.
pub fn grown(instance: &Instance, file: &File, count: u32) -> Result<Instance, Diagnostic> {
    let mut tree = tree_of(instance);
    let described = &mut tree["target"]["files"][&file.name];
    described["count"] = json!(count);
    if let Some(names) = described.get_mut("names").and_then(Tree::as_array_mut) {
        let added = names.len()..count as usize;
        names.extend(added.map(|number| json!(format!("{}+{number}", file.name))));
    }
    Instance::from_json(&tree.to_string())
}

impl EditableInstance {
    pub fn of(instance: &Instance) -> Self {
        let mut target = tree_of(instance)["target"].take();
        let mut ops = target["ops"].take();
        Self {
            name: instance.name.clone(),
            target,
            ops: instance
                .target
                .ops
                .values()
                .map(|op| (op.name.clone(), tree_of_op(instance, op, &mut ops)))
                .collect(),
            files: instance
                .target
                .files
                .values()
                .map(|file| file.name.clone())
                .collect(),
            types: instance
                .target
                .types
                .values()
                .map(|ty| ty.name.clone())
                .collect(),
            program: instance.program.clone(),
            keeps_unused_ops: false,
        }
    }

    pub fn instance(&self) -> Result<Instance, Diagnostic> {
        Instance::from_json(&self.tree().to_string())
    }

    /// In the order of the blocks.
    pub fn insts(&self) -> Vec<Inst> {
        self.program
            .blocks
            .values()
            .flat_map(|block| &block.insts)
            .copied()
            .collect()
    }

    pub fn is_pure(&self, inst: Inst) -> bool {
        self.ops[self.program.insts[inst].op].1["pure"] == true
    }

    /// Without the other instructions. Any allocation stays one, less the steps of their values.
    pub fn keeping(&self, insts: &[Inst]) -> Self {
        let is_kept: SecondaryMap<Inst, bool> = insts.iter().map(|&inst| (inst, true)).collect();
        let mut editable = self.clone();
        for block in editable.program.blocks.values_mut() {
            let mut gaps = std::mem::take(&mut block.frozen).into_iter();
            block.frozen.extend(gaps.next());
            for (&inst, gap) in block.insts.iter().zip(gaps) {
                match block.frozen.last_mut() {
                    // The gaps around a dropped instruction become one, which freezes what both
                    // did.
                    Some(merged) if !is_kept[inst] => {
                        let files = gap.files().iter().copied();
                        *merged = files.filter(|&file| merged.contains(file)).collect();
                    }
                    _ => block.frozen.push(gap),
                }
            }
            block.insts.retain(|&inst| is_kept[inst]);
        }
        editable
    }

    /// Between two barriers, only what is frozen all the way stays so. The end of a frozen region is a
    /// barrier itself, so dropping one could otherwise make a new one.
    pub fn thaw_up_to_barriers(&mut self) {
        let Program {
            blocks,
            insts,
            stated_orders,
            ..
        } = &mut self.program;
        for (block, data) in blocks.iter_mut().filter(|own| !own.1.frozen.is_empty()) {
            let is_barrier = |&inst: &Inst| {
                let op = &self.ops[insts[inst].op].1;
                (op["pure"] != true && op["effects"].is_null())
                    || op["terminator"] == true
                    || stated_orders[block].borders.contains(&insts[inst].line)
            };
            let mut start = 0;
            for region in data.insts.split(is_barrier) {
                let gaps = &mut data.frozen[start..=start + region.len()];
                let files = gaps[0].files().iter().copied();
                let common = files.filter(|&file| gaps.iter().all(|gap| gap.contains(file)));
                gaps.fill(common.collect());
                start += region.len() + 1;
            }
        }
    }

    pub fn requirements(&self, inst: Inst) -> Vec<Requirement> {
        let forms = forms(&self.ops[self.program.insts[inst].op].1)
            .iter()
            .enumerate();
        let of_form = |(form, tree): (usize, &Tree)| {
            (0..list(&tree["require"]).len()).map(move |relation| Requirement {
                inst,
                form,
                relation,
            })
        };
        forms.flat_map(of_form).collect()
    }

    /// The relation's text and, if the op has several forms, which one has it.
    pub fn describe(
        &self,
        Requirement {
            inst,
            form,
            relation,
        }: Requirement,
    ) -> String {
        let forms = forms(&self.ops[self.program.insts[inst].op].1);
        let text = forms[form]["require"][relation]
            .as_str()
            .unwrap_or_default()
            .trim();
        match forms[form]["name"].as_str() {
            _ if forms.len() == 1 => text.into(),
            Some(name) => format!("{text} (form {name})"),
            None => format!("{text} (form {form})"),
        }
    }

    /// Each instruction that loses a relation gets an op of its own.
    pub fn without(&self, dropped: &[Requirement]) -> Self {
        let mut editable = self.clone();
        for (inst, own) in dropped
            .iter()
            .into_group_map_by(|own| own.inst)
            .into_iter()
            .sorted_by_key(|group| group.0)
        {
            let (name, mut op) = editable.ops[editable.program.insts[inst].op].clone();
            for own in own.into_iter().sorted_by_key(|own| own.relation).rev() {
                let form = if op["forms"].is_array() {
                    &mut op["forms"][own.form]
                } else {
                    &mut op
                };
                if let Some(relations) = form["require"].as_array_mut() {
                    relations.remove(own.relation);
                }
            }
            editable.program.insts[inst].op = editable.ops.push((name, op));
        }
        editable
    }

    /// Changes what every use and argument reads.
    pub fn rewire(&mut self, replacement: impl Fn(Value) -> Option<Value>) {
        let uses = self
            .program
            .insts
            .values_mut()
            .flat_map(|inst| &mut inst.uses);
        for read in uses.chain(
            self.program
                .edges
                .values_mut()
                .flat_map(|edge| &mut edge.args),
        ) {
            *read = read.and_then(&replacement);
        }
    }
}

/// Empty if the key is missing.
pub fn list(tree: &Tree) -> &[Tree] {
    tree.as_array().map_or(&[], Vec::as_slice)
}

fn forms(op: &Tree) -> &[Tree] {
    op["forms"]
        .as_array()
        .map_or(std::slice::from_ref(op), Vec::as_slice)
}
