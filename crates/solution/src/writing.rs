//! Writes a solution.

use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::cost::Breakdown;
use oa_core::format::FORMAT;
use oa_core::instance::Instance;
use oa_core::problem::{Kind, Problem};
use oa_core::program::{Block, Inst, Value};
use oa_core::target::{Location, Target};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value as Tree, json};

use crate::Solution;

/// A solution with everything that its JSON shows.
pub struct Document<'a> {
    pub instance: &'a Instance,
    pub solution: &'a Solution,
    pub breakdown: Option<Breakdown>,
}

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self {
            instance,
            solution,
            breakdown,
        } = self;
        let blocks = solution.allocation.as_deref().map(|allocation| {
            let part = move |block| BlockPart {
                instance,
                kind: solution.problem.kind,
                allocation,
                block,
            };
            Lazy(move || instance.program.blocks.keys().map(part))
        });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format", &FORMAT)?;
        map.serialize_entry("instance", &instance.name)?;
        map.serialize_entry("problem", &problem_tree(instance, &solution.problem))?;
        map.serialize_entry("status", solution.status.name())?;
        if let Some(error) = &solution.internal_error {
            map.serialize_entry("internal_error", error)?;
        }
        map.serialize_entry("cost", &solution.cost)?;
        map.serialize_entry("lower_bound", &solution.lower_bound)?;
        if let Some(certified) = solution.certified() {
            map.serialize_entry("certified", &certified.is_proof())?;
            map.serialize_entry("certified_bound", &certified.bound)?;
        }
        map.serialize_entry("gap", &solution.gap())?;
        map.serialize_entry("overhead", &solution.overhead(instance))?;
        map.serialize_entry("overhead_gap", &solution.overhead_gap(instance))?;
        if let Some(registers) = solution.registers {
            map.serialize_entry("registers", &registers)?;
        }
        if let Some(baseline) = solution.baseline {
            map.serialize_entry("baseline", &baseline)?;
            map.serialize_entry("cost_change", &solution.cost_change())?;
        }
        map.serialize_entry("engine", &solution.engine)?;
        map.serialize_entry("breakdown", breakdown)?;
        map.serialize_entry("notes", &solution.notes)?;
        map.serialize_entry("unsupported", &solution.unsupported)?;
        map.serialize_entry("blocks", &blocks)?;
        map.end()
    }
}

pub fn problem_tree(
    Instance {
        target, program, ..
    }: &Instance,
    problem: &Problem,
) -> Tree {
    let mut restrictions = Map::new();
    if !problem.reserved.is_empty() {
        restrictions.insert(
            "reserve".into(),
            problem
                .reserved
                .runs()
                .iter()
                .map(|&run| target.range_name(run))
                .collect(),
        );
    }
    let fixed = problem.banks.iter().map(|(&inst, operands)| {
        let operands = operands
            .iter()
            .map(|banks| location_names(target, Kind::Banks, banks))
            .collect_vec();
        let data = &program.insts[inst];
        json!({ "block": data.block.as_u32(), "instruction": data.line, "operands": operands })
    });
    if !problem.banks.is_empty() {
        restrictions.insert("banks".into(), fixed.collect());
    }
    if !problem.pins.is_empty() {
        let pins = problem
            .pins
            .iter()
            .map(|pin| json!({ "value": program.values[pin.value].name, "place": pin.text }));
        restrictions.insert("pins".into(), pins.collect());
    }
    if !problem.unspilled.is_empty() {
        restrictions.insert(
            "no_spill".into(),
            problem
                .unspilled
                .iter()
                .map(|&value| json!(program.values[value].name))
                .collect(),
        );
    }
    let mut tree =
        json!({ "kind": problem.kind.name(), "objective": "cost", "restrictions": restrictions });
    if problem.reorder {
        tree["reorder"] = json!(true);
    }
    if let Some(file) = problem.minimised {
        (tree["objective"], tree["file"]) = (json!("registers"), json!(target.files[file].name));
    }
    tree
}

/// A list whose items are made as they are written. As one tree, a solution would take ten times
/// the size of its text.
struct Lazy<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((self.0)().inspect(|_| checkpoint(8)))
    }
}

struct BlockPart<'a> {
    instance: &'a Instance,
    kind: Kind,
    allocation: &'a Allocation,
    block: Block,
}

#[derive(serde::Serialize)]
struct EdgePart<'a, T> {
    to: &'a str,
    steps: T,
}

impl Serialize for BlockPart<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self {
            instance,
            kind,
            allocation,
            block,
        } = self;
        let Instance {
            target, program, ..
        } = instance;
        let mut entry = Map::new();
        for (location, held) in &allocation.entries[block]
            .iter()
            .sorted()
            .chunk_by(|held| held.0)
        {
            let mut names = held.map(|held| json!(program.values[held.1].name));
            entry.insert(
                kind.location_name(target, location),
                if kind == Kind::Banks {
                    names.collect()
                } else {
                    names.next().into()
                },
            );
        }
        let data = &program.blocks[block];
        let edge = |&edge| EdgePart {
            to: &program.blocks[program.edges[edge].to].label,
            steps: steps(instance, kind, &allocation.edges[edge]),
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &data.label)?;
        if let Some(order) = allocation.orders.get(&block) {
            let lines = order.iter().map(|&inst| program.insts[inst].line);
            map.serialize_entry("order", &lines.collect_vec())?;
        }
        map.serialize_entry("entry", &entry)?;
        map.serialize_entry("steps", &steps(instance, kind, &allocation.blocks[block]))?;
        map.serialize_entry("edges", &Lazy(|| data.outgoing.iter().map(edge)))?;
        map.end()
    }
}

fn steps(instance: &Instance, kind: Kind, steps: &[Step]) -> impl Serialize {
    Lazy(move || {
        steps
            .iter()
            .map(move |step| step_tree(instance, kind, step))
    })
}

fn step_tree(instance: &Instance, kind: Kind, step: &Step) -> Tree {
    let Instance {
        target, program, ..
    } = instance;
    let form = step.action.form(target, program);
    let destinations = &step.operands[form.defs()];
    let mut sources = step.operands[form.uses()].to_vec();
    let with_form = |mut tree: Tree, inst: Inst, form: usize| {
        let forms = &target.ops[program.insts[inst].op].forms;
        if forms.len() > 1 || forms[0].name.is_some() {
            tree["form"] = name_or_position(
                forms.iter().map(|form| form.name.as_deref()).collect(),
                form,
            );
        }
        tree
    };
    let mut tree = match step.action {
        Action::Run { inst, form } => {
            let data = &program.insts[inst];
            with_form(
                json!({ "instruction": data.line, "comment": data.text }),
                inst,
                form,
            )
        }
        Action::Remat { inst, form } => with_form(
            json!({ "remat": program.values[program.insts[inst].defs[0]].name }),
            inst,
            form,
        ),
        Action::Move { id, .. } | Action::Swap { id, .. } => {
            let names = target
                .moves
                .values()
                .map(|mv| Some(mv.name.as_str()))
                .collect();
            let mut tree = json!({ "move": name_or_position(names, id.as_u32() as usize) });
            let name = |value: Value| &program.values[value].name;
            match step.action {
                Action::Move {
                    value: Some(value), ..
                } => tree["values"] = json!([name(value)]),
                Action::Swap { arriving, .. } => {
                    tree["values"] = json!(arriving.map(|value| value.map(name)))
                }
                _ => {}
            }
            if target.moves[id].is_swap {
                sources = destinations.iter().rev().copied().collect();
            }
            tree
        }
    };
    tree["sources"] = location_names(target, kind, &sources);
    tree["destinations"] = location_names(target, kind, destinations);
    if step.operands.len() > form.temps().start {
        tree["temps"] = location_names(target, kind, &step.operands[form.temps()]);
    }
    tree
}

fn location_names(target: &Target, kind: Kind, locations: &[Location]) -> Tree {
    locations
        .iter()
        .map(|&location| kind.location_name(target, location))
        .collect()
}

fn name_or_position(names: Vec<Option<&str>>, position: usize) -> Tree {
    let is_unique = |name: &&str| {
        names
            .iter()
            .flatten()
            .filter(|other| *other == name)
            .count()
            == 1
    };
    names[position]
        .filter(is_unique)
        .map_or(json!(position), |name| json!(name))
}
