//! Writes a solution.

use itertools::Itertools;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Tree, json};

use super::FORMAT;
use crate::allocation::{Action, Allocation, Step};
use crate::cost::{Breakdown, Cost};
use crate::instance::Instance;
use crate::program::{Block, Inst};
use crate::solution::Solution;
use crate::target::{Location, Target};

/// As a JSON number with exactly its digits, which `f64` could not keep.
impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_string()).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl Serialize for Breakdown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.parts())
    }
}

/// A solution with everything that its JSON shows.
pub struct Document<'a> {
    pub instance: &'a Instance,
    pub solution: &'a Solution,
    pub breakdown: Option<Breakdown>,
}

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { instance, solution, breakdown } = self;
        let reserved = solution.problem.reserved.runs().iter().map(|&run| instance.target.range_name(run));
        let restrictions = match reserved.collect_vec() {
            reserved if reserved.is_empty() => json!({}),
            reserved => json!({ "reserve": reserved }),
        };
        let problem = json!({ "kind": "allocation", "objective": "cost", "restrictions": restrictions });
        let blocks = solution.allocation.as_ref().map(|allocation| {
            instance.program.blocks.keys().map(|block| block_tree(instance, allocation, block)).collect_vec()
        });

        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format", &FORMAT)?;
        map.serialize_entry("instance", &instance.name)?;
        map.serialize_entry("problem", &problem)?;
        map.serialize_entry("status", solution.status.name())?;
        map.serialize_entry("cost", &solution.cost)?;
        map.serialize_entry("lower_bound", &solution.lower_bound)?;
        map.serialize_entry("gap", &solution.gap())?;
        map.serialize_entry("engine", &solution.engine)?;
        map.serialize_entry("breakdown", breakdown)?;
        map.serialize_entry("notes", &solution.notes)?;
        map.serialize_entry("unsupported", &solution.unsupported)?;
        map.serialize_entry("blocks", &blocks)?;
        map.end()
    }
}

fn block_tree(instance: &Instance, allocation: &Allocation, block: Block) -> Tree {
    let Instance { target, program, .. } = instance;
    let steps = |steps: &[Step]| steps.iter().map(|step| step_tree(instance, step)).collect_vec();
    let entry: Map<_, _> = allocation.entries[block]
        .iter()
        .sorted()
        .map(|&(location, value)| (target.location_name(location), json!(program.values[value].name)))
        .collect();
    let data = &program.blocks[block];
    let edges = data.outgoing.iter().map(
        |&edge| json!({ "to": program.blocks[program.edges[edge].to].label, "steps": steps(&allocation.edges[edge]) }),
    );
    json!({ "name": data.label, "entry": entry, "steps": steps(&allocation.blocks[block]), "edges": edges.collect_vec() })
}

fn step_tree(instance: &Instance, step: &Step) -> Tree {
    let Instance { target, program, .. } = instance;
    let form = step.action.form(target, program);
    let destinations = &step.operands[form.defs()];
    let mut sources = step.operands[form.uses()].to_vec();
    let with_form = |mut tree: Tree, inst: Inst, form: usize| {
        let forms = &target.ops[program.insts[inst].op].forms;
        if forms.len() > 1 || forms[0].name.is_some() {
            tree["form"] = name_or_position(forms.iter().map(|form| form.name.as_deref()).collect(), form);
        }
        tree
    };
    let mut tree = match step.action {
        Action::Run { inst, form } => {
            let data = &program.insts[inst];
            with_form(json!({ "instruction": data.line, "comment": data.text }), inst, form)
        }
        Action::Remat { inst, form } => {
            with_form(json!({ "remat": program.values[program.insts[inst].defs[0]].name }), inst, form)
        }
        Action::Move { id, value } => {
            let names = target.moves.values().map(|mv| Some(mv.name.as_str())).collect();
            let mut tree = json!({ "move": name_or_position(names, id.as_u32() as usize) });
            if let Some(value) = value {
                tree["values"] = json!([program.values[value].name]);
            }
            if target.moves[id].is_swap {
                sources = destinations.iter().rev().copied().collect();
            }
            tree
        }
    };
    tree["sources"] = location_names(target, &sources);
    tree["destinations"] = location_names(target, destinations);
    if !form.temps().is_empty() {
        tree["temps"] = location_names(target, &step.operands[form.temps()]);
    }
    tree
}

fn location_names(target: &Target, locations: &[Location]) -> Tree {
    locations.iter().map(|&location| target.location_name(location)).collect()
}

fn name_or_position(names: Vec<Option<&str>>, position: usize) -> Tree {
    let is_unique = |name: &&str| names.iter().flatten().filter(|other| *other == name).count() == 1;
    names[position].filter(is_unique).map_or(json!(position), |name| json!(name))
}
