//! An allocation's inserted code as instructions of the program, on a target that can insert
//! nothing more.
//!
//! Each copy is a value of its own, and each location of a block's entry a parameter. Forms and
//! registers are free again.

use std::collections::BTreeMap;

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::cost::Cost;
use oa_core::format::{form_tree, place_of_width};
use oa_core::instance::Instance;
use oa_core::program::{
    Annotations, Block, BlockData, Edge, EdgeData, Frozen, Inst, InstData, Origin, Value, ValueData,
};
use oa_core::target::{Lane, Location, Move, MoveId, OpId};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use serde_json::{Value as Tree, json};

use crate::editable::{EditableInstance, list};

/// The line of inserted code.
pub const INSERTED: usize = usize::MAX;

pub struct Settled<'a> {
    instance: &'a Instance,
    pub editable: EditableInstance,
    /// The instance's value that each of the instance's is a copy of. Those keep their numbers, and
    /// are the first copies.
    originals: SecondaryMap<Value, Option<Value>>,
    copies: SecondaryMap<Value, u32>,
    inserted: BTreeMap<Inst, Inserted>,
}

struct Inserted {
    cost: Cost,
    edge: Option<Edge>,
    /// What stands in for each def if the step is left out.
    stand_ins: Vec<Option<Value>>,
}

type State = BTreeMap<Location, Value>;

impl<'a> Settled<'a> {
    pub fn new(instance: &'a Instance, allocation: &Allocation) -> Self {
        let program = &instance.program;
        let originals = program
            .values
            .keys()
            .map(|value| (value, Some(value)))
            .collect();
        let mut settled = Self {
            instance,
            editable: EditableInstance::of(instance),
            originals,
            copies: SecondaryMap::new(),
            inserted: BTreeMap::new(),
        };
        for (block, data) in &program.blocks {
            let mut firsts = data.params.clone();
            let params = allocation.entries[block].iter().map(|&(_, value)| {
                checkpoint(firsts.len());
                let first = firsts
                    .iter()
                    .position(|&param| param == value)
                    .map(|position| firsts.remove(position));
                first.unwrap_or_else(|| settled.copy_of(value))
            });
            let params = params.collect();
            settled.editable.program.blocks[block] = BlockData {
                params,
                insts: Vec::new(),
                frozen: Vec::new(),
                ..data.clone()
            };
        }
        program
            .blocks
            .keys()
            .for_each(|block| settled.add_block(allocation, block));
        settled.editable.target["moves"] = json!([]);
        settled.lend_comments();
        settled
    }

    /// Inserted code takes the next comment in its block, or else the last.
    fn lend_comments(&mut self) {
        let program = &mut self.editable.program;
        for block in program.blocks.values() {
            let backwards = block.insts.iter().copied().rev();
            let mut lender = backwards
                .clone()
                .find(|&inst| program.insts[inst].comment().is_some());
            for inst in backwards {
                if program.insts[inst].comment().is_some() {
                    lender = Some(inst);
                } else if let Some(lender) = lender
                    && program.insts[inst].line == INSERTED
                {
                    checkpoint(1);
                    let annotations = Annotations {
                        immediates: Vec::new(),
                        comment: program.insts[lender].comment().map(String::from),
                    };
                    program.insts[inst].annotations = Some(annotations.into());
                }
            }
        }
    }

    fn copy_of(&mut self, original: Value) -> Value {
        checkpoint(1);
        self.copies[original] += 1;
        let data = &self.instance.program.values[original];
        let mark = match self.copies[original] {
            1 => "'".into(),
            count => format!("'{count}"),
        };
        let copy = self.editable.program.values.push(ValueData {
            name: format!("{}{mark}", data.name),
            ..data.clone()
        });
        self.originals[copy] = Some(original);
        copy
    }

    fn add_block(&mut self, allocation: &Allocation, block: Block) {
        let program = &self.instance.program;
        let entry = allocation.entries[block].iter().map(|held| held.0);
        let mut state: State = entry
            .zip(self.editable.program.blocks[block].params.clone())
            .collect();
        // Instructions that were left out come back, to stand in for their rematerialisations.
        let (mut own, steps) = (
            program.blocks[block].insts.iter().copied().peekable(),
            &allocation.blocks[block],
        );
        let mut runs = steps.iter().filter_map(|step| {
            if let Action::Run { inst, .. } = step.action {
                Some(inst)
            } else {
                None
            }
        });
        let mut next_run = runs.next();
        for step in steps.iter().map(Some).chain([None]) {
            self.editable.program.blocks[block]
                .insts
                .extend(own.peeking_take_while(|&inst| Some(inst) != next_run));
            let Some(step) = step else { break };
            if matches!(step.action, Action::Run { .. }) {
                (_, next_run) = (own.next(), runs.next());
            }
            self.add_step(&mut state, step, block, None);
        }

        for &edge in &program.blocks[block].outgoing {
            let (data, mut state) = (&program.edges[edge], state.clone());
            let mut last = edge;
            if !allocation.edges[edge].is_empty() {
                let between = self.split(edge);
                allocation.edges[edge]
                    .iter()
                    .for_each(|step| self.add_step(&mut state, step, between, Some(edge)));
                last = self.editable.program.blocks[between].outgoing[0];
            }
            let supplied = |&(at, value): &(Location, Value)| {
                program
                    .before_binding(edge, value)
                    .and(state.get(&at).copied())
            };
            let args = allocation.entries[data.to].iter().map(supplied).collect();
            let from = self.editable.program.edges[last].from;
            self.editable.program.edges[last] = EdgeData {
                from,
                args,
                split_cost: 0,
                frozen: Frozen::default(),
                ..data.clone()
            };
        }
    }

    /// Returns an empty block on the edge.
    fn split(&mut self, edge: Edge) -> Block {
        let program = &mut self.editable.program;
        let (data, between) = (program.edges[edge].clone(), program.blocks.next_key());
        let label = format!(
            "{}->{}",
            program.blocks[data.from].label, program.blocks[data.to].label
        );
        program.edges[edge] = EdgeData {
            to: between,
            args: Vec::new(),
            split_cost: 0,
            frozen: Frozen::default(),
            ..data
        };
        let outgoing = vec![program.edges.push(EdgeData {
            from: between,
            ..program.edges[edge].clone()
        })];
        let (params, insts, incoming, frozen) = Default::default();
        program.blocks.push(BlockData {
            label,
            freq: data.freq,
            params,
            insts,
            outgoing,
            incoming,
            frozen,
        })
    }

    fn add_step(&mut self, state: &mut State, step: &Step, block: Block, edge: Option<Edge>) {
        let Instance {
            target, program, ..
        } = self.instance;
        let (form, at) = (step.action.form(target, program), &step.operands);
        let held = |operand: usize| state.get(&at[operand]).copied();
        checkpoint(1);
        let reads = |inst: Inst| {
            form.uses()
                .zip(&program.insts[inst].uses)
                .map(|(operand, used)| used.and(held(operand)))
                .collect()
        };
        let (inst, results) = match step.action {
            Action::Run { inst, .. } => {
                self.editable.program.insts[inst].uses = reads(inst);
                (
                    inst,
                    program.insts[inst].defs.iter().copied().map(Some).collect(),
                )
            }
            Action::Remat { inst, .. } => {
                let data = &program.insts[inst];
                self.insert(
                    step,
                    block,
                    edge,
                    data.op,
                    reads(inst),
                    vec![Some(data.defs[0])],
                )
            }
            Action::Move { id, .. } | Action::Swap { id, .. } => {
                let op = self
                    .editable
                    .ops
                    .push((target.moves[id].name.clone(), self.as_op(id, at)));
                let mv = &target.moves[id];
                if !mv.is_copy() {
                    let arriving = |lane: Lane| {
                        held(lane.from).filter(|&own| {
                            let ty = self.editable.program.values[own].ty;
                            target.admits(ty, at[lane.to]) && mv.carries(ty)
                        })
                    };
                    let carried = mv.lanes().map(arriving).collect_vec();
                    self.insert(step, block, edge, op, carried.clone(), carried)
                } else {
                    let carried = [held(Move::SRC)]
                        .into_iter()
                        .chain(destroys_source(&target.moves[id], at).then_some(None));
                    self.insert(
                        step,
                        block,
                        edge,
                        op,
                        vec![held(Move::SRC)],
                        carried.collect(),
                    )
                }
            }
        };
        self.editable.program.blocks[block].insts.push(inst);

        let source = form.clobbers_source.then(|| &at[Move::SRC]);
        for &written in at[form.defs()]
            .iter()
            .chain(&at[form.temps()])
            .chain(form.clobbers.runs())
            .chain(source)
        {
            state.retain(|other, _| !other.overlaps(written));
            checkpoint(state.len());
        }
        state.extend(
            at[form.defs()]
                .iter()
                .zip(results)
                .filter_map(|(&at, result)| Some((at, result?))),
        );
    }

    /// `carried` has what each def is a copy of. Returns the new instruction, and its defs that
    /// hold something.
    fn insert(
        &mut self,
        step: &Step,
        block: Block,
        edge: Option<Edge>,
        op: OpId,
        uses: Vec<Option<Value>>,
        carried: Vec<Option<Value>>,
    ) -> (Inst, Vec<Option<Value>>) {
        let results = carried
            .iter()
            .map(|own| {
                own.and_then(|own| self.originals[own])
                    .map(|own| self.copy_of(own))
            })
            .collect_vec();
        let Instance {
            target,
            program: original,
            ..
        } = self.instance;
        let program = &mut self.editable.program;
        let nothing = ValueData {
            name: "_".into(),
            ty: None,
            origin: Origin::Def(program.insts.next_key()),
        };
        let defs = results
            .iter()
            .map(|result| result.unwrap_or_else(|| program.values.push(nothing.clone())))
            .collect();
        let first = |value: &Option<Value>| value.and_then(|value| self.originals[value]);
        let name = |value: Option<Value>| value.map_or("_", |value| &program.values[value].name);
        let (written, read) = (
            results
                .iter()
                .flatten()
                .map(|&own| name(Some(own)))
                .join(", "),
            uses.iter().map(first).map(name).join(", "),
        );
        let text = format!("{written} = {} {read}", self.editable.ops[op].0)
            .trim_end()
            .into();
        let cost = program.blocks[block]
            .freq
            .times(step.action.form(target, original).cost);
        let inst = program.insts.push(InstData {
            op,
            defs,
            uses,
            block,
            line: INSERTED,
            text,
            annotations: None,
        });
        self.inserted.insert(
            inst,
            Inserted {
                cost,
                edge,
                stand_ins: carried,
            },
        );
        (inst, results)
    }

    /// The uses of a swap are in the order of the defs that they go to.
    fn as_op(&self, id: MoveId, at: &[Location]) -> Tree {
        let (mv, written) = (
            &self.instance.target.moves[id],
            &self.editable.target["moves"][id.index()],
        );
        if mv.is_group() {
            return form_tree(self.instance, &mv.form);
        }
        let place = |key: &str| written[key].as_str().unwrap_or_default();
        if mv.is_swap {
            let place = place_of_width(self.instance, place("swap"), at[0].width);
            let [defs, uses] = [["a", "b"], ["to_a", "to_b"]]
                .map(|names| names.map(|name| format!("{name}: {place}")));
            let require = ["a == to_b", "b == to_a"];
            return json!({ "cost": mv.form.cost, "defs": defs, "uses": uses, "require": require });
        }
        let is_destructive = destroys_source(mv, at);
        let defs = [format!("dst: {}", place("to"))]
            .into_iter()
            .chain(is_destructive.then(|| format!("src': {}", place("from"))));
        let clobbers = list(&written["clobbers"])
            .iter()
            .filter(|own| own.as_str().map(str::trim) != Some("src"));
        let relations = list(&written["require"])
            .iter()
            .cloned()
            .chain(is_destructive.then(|| json!("src' == src")));
        json!({
            "cost": mv.form.cost,
            "defs": defs.collect_vec(),
            "uses": [format!("src: {}", place("from"))],
            "temps": list(&written["temps"]),
            "clobbers": clobbers.collect_vec(),
            "require": relations.collect_vec(),
        })
    }

    /// Steps belong together if they write or read a copy that only inserted code reads. The
    /// dearest come first.
    pub fn groups(&self) -> Vec<Vec<Inst>> {
        let program = &self.editable.program;
        let webs = program.parameter_webs().into_labeling();
        let mut is_read = vec![false; webs.len()];
        let own = self
            .editable
            .insts()
            .into_iter()
            .filter(|inst| !self.inserted.contains_key(inst));
        own.flat_map(|inst| program.insts[inst].used_values())
            .for_each(|value| is_read[webs[value.index()]] = true);
        let defs = self
            .inserted
            .keys()
            .flat_map(|&inst| program.insts[inst].defs.iter().map(move |&def| (def, inst)));
        let passing = defs
            .map(|(def, inst)| (webs[def.index()], inst))
            .filter(|&(web, _)| !is_read[web])
            .collect_vec();
        let writers: FxHashMap<_, _> = passing.iter().copied().collect();
        let uses = self.inserted.keys().flat_map(|&inst| {
            program.insts[inst]
                .used_values()
                .map(move |used| (used, inst))
        });
        let mut joined = UnionFind::new(program.insts.len());
        for (web, inst) in uses
            .map(|(used, inst)| (webs[used.index()], inst))
            .chain(passing)
        {
            if let Some(writer) = writers.get(&web) {
                joined.union(writer.index(), inst.index());
            }
        }
        let groups = self
            .inserted
            .keys()
            .copied()
            .into_group_map_by(|inst| joined.find(inst.index()))
            .into_values();
        groups
            .sorted_by_cached_key(|group| (std::cmp::Reverse(self.cost(group)), group[0]))
            .collect()
    }

    pub fn cost(&self, group: &[Inst]) -> Cost {
        group.iter().map(|inst| self.inserted[inst].cost).sum()
    }

    /// The split costs that the other inserted code pays. The instance has none.
    pub fn splits_without(&self, group: &[Inst]) -> Cost {
        let edges = self
            .inserted
            .iter()
            .filter(|(inst, _)| !group.contains(inst))
            .filter_map(|(_, own)| own.edge)
            .unique();
        edges
            .map(|edge| &self.instance.program.edges[edge])
            .map(|edge| edge.freq.times(edge.split_cost))
            .sum()
    }

    /// Whatever read the group's results reads what they were copies of.
    pub fn without(&self, group: &[Inst]) -> EditableInstance {
        let results = |inst: &Inst| {
            self.editable.program.insts[*inst]
                .defs
                .iter()
                .copied()
                .zip(self.inserted[inst].stand_ins.clone())
        };
        let stand_ins: FxHashMap<_, _> = group.iter().flat_map(results).collect();
        let mut editable = self.editable.keeping(
            &self
                .editable
                .insts()
                .into_iter()
                .filter(|inst| !group.contains(inst))
                .collect_vec(),
        );
        editable.rewire(|mut value| {
            while let Some(&stand_in) = stand_ins.get(&value) {
                value = stand_in?;
            }
            Some(value)
        });
        let numbers = self.number_parameters(&editable);
        editable.rewire(|value| numbers[value]);

        let mut editable = editable.keeping(&useful_insts(&editable));
        editable
            .ops
            .values_mut()
            .filter_map(|(_, op)| op.get_mut("pure"))
            .for_each(|pure| *pure = json!(false));
        editable
    }

    /// For each value, the first that is always the same copy. Optimistic value numbering finds
    /// that through loops too.
    fn number_parameters(&self, editable: &EditableInstance) -> SecondaryMap<Value, Option<Value>> {
        let (program, original) = (&editable.program, &self.instance.program);
        let mut numbers: SecondaryMap<_, _> = program
            .values
            .keys()
            .map(|value| (value, Some(value)))
            .collect();
        program
            .blocks
            .values()
            .flat_map(|block| &block.params)
            .for_each(|&param| numbers[param] = None);
        let incoming = program.edges.values().into_group_map_by(|edge| edge.to);
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            let mut firsts = FxHashMap::default();
            for &block in &original.dominance.order {
                for (position, &param) in program.blocks[block].params.iter().enumerate() {
                    checkpoint(program.blocks[block].params.len());
                    let args = incoming[&block]
                        .iter()
                        .map(|edge| edge.args[position].and_then(|arg| numbers[arg]))
                        .collect_vec();
                    // The program's own parameters are values of their own, even with one argument.
                    let is_own = self.originals[param]
                        .is_some_and(|value| original.blocks[block].params.contains(&value));
                    let only = args.iter().flatten().copied().all_equal_value();
                    let number = match only {
                        Ok(only) if !is_own => only,
                        _ => *firsts
                            .entry((block, self.originals[param], args))
                            .or_insert(param),
                    };
                    has_changed |= numbers[param].replace(number) != Some(number);
                }
            }
        }
        numbers
    }
}

/// A def that overlaps the source destroys it already.
fn destroys_source(mv: &Move, at: &[Location]) -> bool {
    mv.form.clobbers_source && !at[Move::DST].overlaps(at[Move::SRC])
}

/// Those with an effect, and the pure ones that they depend on.
fn useful_insts(editable: &EditableInstance) -> Vec<Inst> {
    let (program, insts) = (&editable.program, editable.insts());
    let mut sources = SecondaryMap::<Value, Vec<Value>>::new();
    program
        .edges
        .keys()
        .flat_map(|edge| program.bindings(edge))
        .for_each(|(param, arg)| sources[param].push(arg));
    let mut pending = Vec::new();
    for data in insts
        .iter()
        .map(|&inst| (editable.is_pure(inst), &program.insts[inst]))
    {
        match data {
            (true, data) => sources[data.defs[0]].extend(data.used_values()),
            (false, data) => pending.extend(data.used_values()),
        }
    }
    let mut is_read = SecondaryMap::<Value, bool>::new();
    while let Some(value) = pending.pop() {
        is_read[value] = true;
        pending.append(&mut sources[value]);
    }
    insts
        .into_iter()
        .filter(|&inst| !editable.is_pure(inst) || is_read[program.insts[inst].defs[0]])
        .collect()
}
