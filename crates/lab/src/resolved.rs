//! An instance as plain data, for allocators that would rather not parse it. `docs/compare.md`
//! defines the keys.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::liveness::{Demand, Liveness};
use oa_core::budget::Budget;
use oa_core::format::{Diagnostic, FORMAT};
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::program::{Block, Edge, Frozen, Inst, Value};
use oa_core::target::{
    Comparison, FileId, Form, Move, OpId, Place, RegisterSet, Rule, Shape, Side, TypeId,
};
use rustc_hash::FxHashMap;
use serde_json::{Value as Tree, json};

/// What to resolve. Start from `ResolveOptions::default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ResolveOptions {
    /// Registers to take away, such as `x9..x17,x24`.
    pub reserve: Option<String>,
}

/// The instance as JSON that has its SSA values, their liveness, each operand's locations, and the
/// relations as data.
///
/// It is an error if `options` names an unknown register, or if the budget ends.
pub fn resolve(
    instance: &Instance,
    options: &ResolveOptions,
    budget: &Budget,
) -> Result<String, Diagnostic> {
    let problem = Problem::reserving(instance, options.reserve.as_deref())?;
    let text = budget.holding(instance.bytes).guard(|| {
        let (target, program) = instance.under(&problem);
        let task = &Task::new(&target, &program);
        let writer = Writer {
            task,
            liveness: Liveness::new(task, Demand::InPlace),
            places: Table::default(),
            ops: Table::default(),
        };
        writer.document().to_string()
    });
    text.map_err(|overrun| Diagnostic::over_limit("resolving the instance", overrun))
}

/// A list that has each entry once.
struct Table<K> {
    positions: FxHashMap<K, usize>,
    entries: Vec<Tree>,
}

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self {
            positions: FxHashMap::default(),
            entries: Vec::new(),
        }
    }
}

impl<K: Eq + std::hash::Hash> Table<K> {
    fn add(&mut self, key: K, entry: Tree) -> usize {
        self.positions.insert(key, self.entries.len());
        self.entries.push(entry);
        self.entries.len() - 1
    }
}

struct Writer<'a> {
    task: &'a Task<'a>,
    liveness: Liveness,
    places: Table<Place>,
    /// An op has an entry for each list of types that its operands have.
    ops: Table<(OpId, Vec<Option<TypeId>>)>,
}

impl<'a> Writer<'a> {
    fn document(mut self) -> Tree {
        let Task {
            target, program, ..
        } = *self.task;
        let files = target.files.values().map(|file| {
            let mut save_costs = file.save_costs.clone();
            save_costs.resize(file.count.unwrap_or(0) as usize, 0);
            json!({
                "name": file.name, "count": file.count, "memory": file.memory,
                "save_costs": save_costs, "occupancy_costs": file.occupancy_costs,
            })
        });
        let saves = target.saves.iter().map(|group| {
            json!({ "registers": self.registers(&group.registers), "per": group.per, "cost": group.cost })
        });
        let saves = saves.collect_vec();
        let moves = target
            .moves
            .values()
            .map(|mv| self.of_move(mv))
            .collect_vec();
        let mut values = serde_json::Map::new();
        for data in program.values.values() {
            let place = data.ty.map(|ty| self.place(&target.types[ty].place));
            let ty = data.ty.map(|ty| &target.types[ty].name);
            values.insert(data.name.clone(), json!({ "type": ty, "place": place }));
        }
        let blocks = program
            .blocks
            .keys()
            .map(|block| self.block(block))
            .collect_vec();
        json!({
            "format": FORMAT, "files": files.collect_vec(), "saves": saves, "places": self.places.entries,
            "moves": moves, "ops": self.ops.entries, "values": values, "blocks": blocks,
        })
    }

    fn file(&self, file: FileId) -> &'a str {
        &self.task.target.files[file].name
    }

    fn name(&self, value: Value) -> &'a str {
        &self.task.program.values[value].name
    }

    fn names(&self, values: &[Value]) -> Vec<&'a str> {
        values.iter().map(|&value| self.name(value)).collect()
    }

    fn names_or_nulls(&self, values: &[Option<Value>]) -> Vec<Option<&'a str>> {
        values
            .iter()
            .map(|own| own.map(|value| self.name(value)))
            .collect()
    }

    fn registers(&self, set: &RegisterSet) -> Vec<Tree> {
        let runs = set.runs().iter();
        runs.map(
            |run| json!({ "file": self.file(run.file), "start": run.start, "width": run.width }),
        )
        .collect()
    }

    fn frozen(&self, frozen: &Frozen) -> Vec<&'a str> {
        frozen.files().iter().map(|&file| self.file(file)).collect()
    }

    fn place(&mut self, place: &Place) -> usize {
        if let Some(&position) = self.places.positions.get(place) {
            return position;
        }
        let mut ranges = Vec::new();
        for shape in place.shapes() {
            let Shape {
                file, width, align, ..
            } = *shape;
            for starts in shape.starts() {
                let range = [starts.start, starts.end, align];
                ranges.push(json!({ "file": self.file(file), "width": width, "starts": range }));
            }
        }
        self.places.add(place.clone(), ranges.into())
    }

    /// `types` are those of the first operands.
    fn form(&mut self, form: &Form, types: &[Option<TypeId>]) -> Tree {
        let mut places = Vec::new();
        for (position, operand) in form.operands.iter().enumerate() {
            let ty = types.get(position).copied().flatten();
            places.push(self.place(&self.task.target.narrow(&operand.place, ty)));
        }
        let relations = form
            .relations
            .iter()
            .map(|own| self.relation(&own.rule))
            .collect_vec();
        json!({
            "name": form.name, "cost": form.cost, "defs": places[form.defs()], "uses": places[form.uses()],
            "temps": places[form.temps()], "clobbers": self.registers(&form.clobbers), "relations": relations,
        })
    }

    fn relation(&mut self, rule: &Rule) -> Tree {
        let side = |own: &Side| json!({ "operand": own.operand, "offset": own.offset, "modulus": own.modulus });
        match rule {
            Rule::Compare(left, comparison, right) => {
                let kind = match comparison {
                    Comparison::Equal => "==",
                    Comparison::NotEqual => "!=",
                    Comparison::Less => "<",
                };
                json!({ "kind": kind, "operands": rule.operands(), "left": side(left), "right": side(right) })
            }
            Rule::Consecutive(operands) => json!({ "kind": "consecutive", "operands": operands }),
            Rule::Disjoint(operands) => json!({ "kind": "disjoint", "operands": operands }),
            Rule::AtMost(quota) => json!({
                "kind": "at_most", "operands": quota.operands, "most": quota.most, "place": self.place(&quota.place),
            }),
        }
    }

    fn of_move(&mut self, mv: &Move) -> Tree {
        let name = |&ty: &TypeId| &self.task.target.types[ty].name;
        let types = json!(
            mv.types
                .as_ref()
                .map(|own| own.iter().map(name).collect_vec())
        );
        let runs = mv.slot_runs.iter().map(
            |run| json!({ "operands": run.operands.clone().collect_vec(), "align": run.align }),
        );
        let mut tree = self.form(&mv.form, &[]);
        (tree["name"], tree["types"]) = (json!(mv.name), types);
        (tree["swap"], tree["clobbers_source"]) =
            (json!(mv.is_swap), json!(mv.form.clobbers_source));
        tree["slot_runs"] = runs.collect();
        tree
    }

    fn op(&mut self, inst: Inst) -> usize {
        let task = self.task;
        let data = &task.program.insts[inst];
        let operands = 0..data.defs.len() + data.uses.len();
        let types = operands.map(|own| task.ty(data.operand_value(own)?));
        let key = (data.op, types.collect_vec());
        if let Some(&position) = self.ops.positions.get(&key) {
            return position;
        }
        let op = &task.target.ops[data.op];
        let forms = op
            .forms
            .iter()
            .map(|form| self.form(form, &key.1))
            .collect_vec();
        let entry = json!({ "name": op.name, "pure": op.pure, "terminator": op.terminator, "forms": forms });
        self.ops.add(key, entry)
    }

    fn block(&mut self, block: Block) -> Tree {
        let task = self.task;
        let data = &task.program.blocks[block];
        let (mut live, mut code) = (self.liveness.live_out(task, block), Vec::new());
        for (position, &inst) in data.insts.iter().enumerate().rev() {
            let mut tree = self.instruction(inst, &live);
            tree["frozen_before"] = json!(self.frozen(data.frozen_before(position)));
            code.push(tree);
            self.liveness.step_back(task, &mut live, inst);
        }
        code.reverse();
        json!({
            "name": data.label, "freq": data.freq.as_f64(), "frame": task.program.frames.contains(&block),
            "params": self.names(&data.params), "live_in": self.names(&Vec::from_iter(live)), "instructions": code,
            "frozen_at_end": self.frozen(data.frozen_before(data.insts.len())),
            "edges": data.outgoing.iter().map(|&edge| self.edge(edge)).collect_vec(),
        })
    }

    fn instruction(&mut self, inst: Inst, live_after: &BTreeSet<Value>) -> Tree {
        let data = &self.task.program.insts[inst];
        let operands = data.defs.iter().copied().chain(data.used_values()).unique();
        let dead = operands
            .filter(|own| !live_after.contains(own))
            .collect_vec();
        json!({
            "line": data.line, "text": data.text, "op": self.op(inst), "defs": self.names(&data.defs),
            "uses": self.names_or_nulls(&data.uses), "dead_after": self.names(&dead),
            "needed": self.liveness.runs(self.task, inst),
        })
    }

    fn edge(&self, edge: Edge) -> Tree {
        let data = &self.task.program.edges[edge];
        json!({
            "to": data.to.index(), "args": self.names_or_nulls(&data.args), "freq": data.freq.as_f64(),
            "moves": data.allows_moves, "split_cost": data.split_cost, "frozen": self.frozen(&data.frozen),
        })
    }
}
