//! A hash of what an instance means. Everything is numbered as the program comes to it, so no name
//! has a say.
//!
//! Data sets store these hashes, so no release may change one.

use std::fmt::Display;
use std::hash::Hash;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::{Value as Tree, json};
use sha2::{Digest, Sha256};

use crate::budget::checkpoint;
use crate::instance::Instance;
use crate::program::{Frozen, InstData, Origin, Program, Value};
use crate::target::{Comparison, FileId, Form, Location, OpId, Place, Rule, Side, Target, TypeId};

impl Instance {
    /// 32 hexadecimal digits that stay the same under any renaming, and in every release.
    ///
    /// Comments, layout, the order of keys and of parameters, and unused ops and types make no
    /// difference either.
    pub fn content_hash(&self) -> String {
        format!("{:032x}", self.identity())
    }

    #[doc(hidden)]
    pub fn identity(&self) -> u128 {
        let mut describer = Describer {
            target: &self.target,
            files: Numbers::new(),
            types: Numbers::new(),
        };
        let digest = Sha256::digest(describer.instance(&self.program));
        u128::from_be_bytes(*digest.first_chunk().expect("a digest is longer"))
    }
}

struct Numbers<T> {
    order: Vec<T>,
    known: FxHashMap<T, usize>,
}

impl<T: Clone + Eq + Hash> Numbers<T> {
    fn new() -> Self {
        Self {
            order: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    fn of(&mut self, item: T) -> usize {
        *self.known.entry(item).or_insert_with_key(|item| {
            self.order.push(item.clone());
            self.order.len() - 1
        })
    }
}

struct Describer<'a> {
    target: &'a Target,
    files: Numbers<FileId>,
    types: Numbers<TypeId>,
}

impl Describer<'_> {
    /// JSON text. As one tree it would take many times the instance's memory.
    fn instance(&mut self, program: &Program) -> String {
        let target = self.target;
        let insts = || listed_insts(program);
        let used_ops = insts().map(|inst| inst.op).unique().collect_vec();
        let values = number_values(program);
        let types = values
            .order
            .iter()
            .map(|&value| program.values[value].ty.map(|ty| self.types.of(ty)))
            .collect_vec();

        // Clobbers are sorted by their files' names, so the places have to number the files first.
        let forms = used_ops
            .iter()
            .flat_map(|&op| &target.ops[op].forms)
            .chain(target.moves.values().map(|mv| &mv.form));
        let type_places = self
            .types
            .order
            .iter()
            .map(|&ty| &target.types[ty].place)
            .collect_vec();
        let quotas = forms
            .clone()
            .flat_map(Form::quotas)
            .map(|quota| &quota.place);
        let places = forms
            .flat_map(|form| &form.operands)
            .map(|operand| &operand.place)
            .chain(type_places.clone());
        let places = places.chain(quotas);
        for shape in places.flat_map(Place::shapes) {
            _ = self.files.of(shape.file);
        }
        for run in target.saves.iter().flat_map(|own| own.registers.runs()) {
            _ = self.files.of(run.file);
        }

        let mut ops = Numbers::new();
        let op_numbers: FxHashMap<_, _> = used_ops
            .iter()
            .map(|&op| (op, ops.of(self.op(op))))
            .collect();
        let number = |value: Option<Value>| value.map(|value| values.known[&value]);
        let blocks = program.blocks.values().map(|block| {
            let code = block
                .insts
                .iter()
                .map(|&inst| &program.insts[inst])
                .map(|inst| {
                    json!([
                        op_numbers[&inst.op],
                        inst.uses.iter().copied().map(number).collect_vec()
                    ])
                });
            let edges = block
                .outgoing
                .iter()
                .map(|&edge| &program.edges[edge])
                .map(|edge| {
                    let params = program.blocks[edge.to].params.iter().zip(&edge.args);
                    let bindings = params
                        .filter_map(|(param, &arg)| Some((*values.known.get(param)?, number(arg))));
                    let parts = [
                        json!(edge.to.as_u32()),
                        json!(edge.freq.0),
                        json!(edge.allows_moves),
                        json!(bindings.sorted().collect_vec()),
                    ];
                    let split = (edge.split_cost > 0).then(|| json!(edge.split_cost));
                    let frozen = (!edge.frozen.is_empty()).then(|| self.frozen(&edge.frozen));
                    parts
                        .into_iter()
                        .chain(split)
                        .chain(frozen)
                        .collect::<Tree>()
                });
            let frozen = (!block.frozen.is_empty())
                .then(|| list(block.frozen.iter().map(|gap| self.frozen(gap))));
            list(
                [block.freq.0.to_string(), list(code), list(edges)]
                    .into_iter()
                    .chain(frozen),
            )
        });
        let moves = target.moves.values().map(|mv| {
            let carried = mv.types.as_ref().map(|own| {
                self.types
                    .order
                    .iter()
                    .map(|ty| own.contains(ty))
                    .collect_vec()
            });
            let parts = [self.form(&mv.form), mv.is_swap.into(), json!(carried)];
            let runs = mv.slot_runs.iter();
            let runs = runs.map(|run| json!([run.operands.start, run.align]));
            parts.into_iter().chain(runs).collect::<Tree>()
        });
        let files = self.files.order.iter().map(|&file| {
            let data = &target.files[file];
            let saves = data
                .save_costs
                .iter()
                .enumerate()
                .filter(|&(_, &cost)| cost > 0);
            let parts = [
                json!(data.count),
                json!(data.memory),
                json!(data.bits),
                json!(saves.collect_vec()),
            ];
            parts
                .into_iter()
                .chain((!data.occupancy_costs.is_empty()).then(|| json!(data.occupancy_costs)))
                .collect_vec()
        });
        let type_places = type_places.into_iter().map(|place| self.place(place));
        let types = list(types.into_iter().map(|ty| json!(ty)));
        let parts = [
            json!(files.collect_vec()).to_string(),
            list(type_places),
            json!(ops.order).to_string(),
            list(moves),
            types,
            list(blocks),
        ];
        list(parts.into_iter().chain(self.frame(program)))
    }

    fn frame(&self, program: &Program) -> Option<String> {
        if self.target.saves.is_empty() && program.frames.is_empty() {
            return None;
        }
        let groups = self.target.saves.iter().map(|group| {
            let runs = group.registers.runs().iter();
            let runs = runs.map(|run| (self.files.known[&run.file], run.start, run.width));
            (runs.sorted().collect_vec(), group.per, group.cost)
        });
        let heads = program.frames.iter().map(|head| head.as_u32());
        Some(json!([groups.sorted().collect_vec(), heads.collect_vec()]).to_string())
    }

    fn frozen(&self, frozen: &Frozen) -> Tree {
        json!(
            frozen
                .files()
                .iter()
                .filter_map(|file| self.files.known.get(file))
                .sorted()
                .collect_vec()
        )
    }

    fn op(&self, op: OpId) -> String {
        let op = &self.target.ops[op];
        list([
            op.pure.to_string(),
            op.terminator.to_string(),
            list(op.forms.iter().map(|form| self.form(form))),
        ])
    }

    fn form(&self, form: &Form) -> Tree {
        let Form {
            name: _,
            cost,
            operands,
            def_count,
            use_count,
            clobbers,
            clobbers_source,
            relations,
        } = form;
        let places = operands
            .iter()
            .map(|operand| self.place(&operand.place))
            .collect_vec();
        // A file that no place has matters only by its save costs.
        let clobber = |run: &Location| {
            let saves = run
                .registers()
                .map(|register| self.target.save_cost(register))
                .collect_vec();
            (self.files.known.get(&run.file), run.start, saves)
        };
        let rules = relations
            .iter()
            .map(|relation| self.rule(&relation.rule))
            .collect_vec();
        json!([
            cost,
            def_count,
            use_count,
            places,
            clobbers.runs().iter().map(clobber).sorted().collect_vec(),
            clobbers_source,
            rules
        ])
    }

    fn rule(&self, rule: &Rule) -> Tree {
        checkpoint(8);
        let side = |Side {
                        operand,
                        offset,
                        modulus,
                    }: &Side| json!([operand, offset, modulus]);
        match rule {
            Rule::Compare(left, Comparison::Equal, right) => json!(["==", side(left), side(right)]),
            Rule::Compare(left, Comparison::NotEqual, right) => {
                json!(["!=", side(left), side(right)])
            }
            Rule::Compare(left, Comparison::Less, right) => json!(["<", side(left), side(right)]),
            Rule::Consecutive(operands) => json!(["consecutive", operands]),
            Rule::Disjoint(operands) => json!(["disjoint", operands]),
            Rule::AtMost(quota) => json!([
                "at_most",
                quota.most,
                quota.operands,
                self.place(&quota.place)
            ]),
        }
    }

    fn place(&self, place: &Place) -> Tree {
        let shapes = place.shapes().iter().map(|shape| {
            checkpoint(shape.starts().len());
            let starts = shape
                .starts()
                .iter()
                .map(|range| (range.start, range.end))
                .collect_vec();
            json!([
                self.files.known[&shape.file],
                shape.width,
                shape.align,
                starts
            ])
        });
        shapes.collect()
    }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!(
        "[{}]",
        items.into_iter().inspect(|_| checkpoint(8)).format(",")
    )
}

/// Block by block, as the file lists them.
fn listed_insts(program: &Program) -> impl Iterator<Item = &InstData> {
    let insts = program.blocks.values().flat_map(|block| &block.insts);
    insts.map(|&inst| &program.insts[inst])
}

/// Defs in order, then parameters as they are read. One that nothing reads gets no number.
fn number_values(program: &Program) -> Numbers<Value> {
    let insts = || listed_insts(program);
    let mut values = Numbers::new();
    for value in insts()
        .flat_map(|inst| inst.defs.iter().copied())
        .chain(insts().flat_map(|inst| inst.used_values()))
    {
        _ = values.of(value);
    }
    let mut next = 0;
    while let Some(&value) = values.order.get(next) {
        if let Origin::Param(block, position) = program.values[value].origin {
            let incoming = program.blocks[block]
                .incoming
                .iter()
                .map(|&edge| &program.edges[edge]);
            for arg in incoming
                .sorted_by_key(|edge| edge.from)
                .filter_map(|edge| edge.args[position])
            {
                _ = values.of(arg);
            }
        }
        next += 1;
    }
    values
}
