//! A machine function as an instance, with what it takes to carry allocations there and back.

use cranelift_entity::EntityRef;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::description::{Edge, Function};
use super::forms::{Context, Variant};
use super::geometry::{Bank, Geometry};
use super::lowering::{Code, lower};
use super::machine::Machine;
use super::names::{Name, NameData};
use super::operation::{Line, Operation};
use super::{Costs, Obstacle};
use crate::format::FORMAT;
use crate::instance::Instance;
use crate::program::{self, Inst};
use crate::target::FileId;

/// Keeps the cost of the deepest loops within the format's limit.
const HIGHEST_FREQUENCY: f64 = 1e8;

pub struct Translation<'a> {
    pub function: &'a Function,
    pub geometry: Geometry<'a>,
    pub code: Code<'a>,
    /// By block and line, the forms of its op.
    variants: Vec<Vec<Vec<Variant>>>,
    /// In the order of their moves and stacks.
    pub banks: Vec<Bank>,
    pub text: String,
    pub instance: Instance,
}

#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub file: String,
    pub project: Option<String>,
}

/// Where the code of an edge goes.
#[derive(PartialEq, Eq)]
pub enum Site {
    EndOfSource,
    StartOfDestination,
    NewBlock,
}

impl<'a> Translation<'a> {
    pub fn new(function: &'a Function, costs: &Costs, origin: Option<&Origin>) -> Result<Self, Obstacle> {
        function.obstacle.clone().map_or(Ok(()), Err)?;
        let geometry = Geometry::new(function)?;
        let code = lower(function, &geometry)?;
        let folds = function.blocks.iter().flat_map(|block| &block.code).flat_map(|own| &own.folds);
        let folded_constants = folds.filter_map(|fold| fold.constant).collect();
        let context = Context { function, geometry: &geometry, names: &code.names, costs, folded_constants };
        let variants_of =
            |line: &Line| if let Line::Operation(own) = line { context.variants(own) } else { Vec::new() };
        let variants = code.blocks.iter().map(|lines| lines.iter().map(variants_of).collect_vec()).collect_vec();

        let mut machine = Machine::new(&context);
        let blocks =
            (0..function.blocks.len()).map(|index| write_block(&context, &code, index, &variants[index], &mut machine));
        let program = json!({ "blocks": blocks.collect_vec() });
        let source = origin.map(|origin| format!(" from {}", origin.file)).unwrap_or_default();
        let comment = format!("Compiled{source} for {}.", function.triple);
        let mut document = json!({ "format": FORMAT, "name": function.name, "comment": comment });
        origin
            .and_then(|own| own.project.as_deref())
            .into_iter()
            .for_each(|project| document["project"] = project.into());
        (document["target"], document["program"]) = (machine.finish(), program);
        let text = serde_json::to_string_pretty(&document).expect("a tree is JSON");
        let instance = Instance::from_json(&text).map_err(|error| format!("no valid instance: {}", error.message()))?;
        Ok(Self { function, banks: geometry.banks().into_keys().collect(), geometry, code, variants, text, instance })
    }

    pub fn operation(&self, inst: Inst) -> (&Operation<'a>, &[Variant]) {
        let data = &self.instance.program.insts[inst];
        let Line::Operation(operation) = &self.code.blocks[data.block.index()][data.line] else {
            unreachable!("a copy is no instruction")
        };
        (operation, &self.variants[data.block.index()][data.line])
    }

    /// The instance's file of this name. It orders files otherwise than the geometry does.
    pub fn file(&self, name: &str) -> Option<FileId> {
        self.instance.target.files.iter().find(|(_, file)| file.name == name).map(|(id, _)| id)
    }

    pub fn name(&self, value: program::Value) -> &NameData {
        self.code.names.of_value(&self.instance.program.values[value].name)
    }
}

pub fn site(function: &Function, from: usize, to: usize) -> Site {
    let source = &function.blocks[from];
    if source.edges.len() == 1 && source.code.iter().all(|own| !own.is_terminator || own.operands.is_empty()) {
        Site::EndOfSource
    } else if function.blocks.iter().flat_map(|block| &block.edges).filter(|edge| edge.to == to).count() == 1 {
        Site::StartOfDestination
    } else {
        Site::NewBlock
    }
}

fn write_block(
    context: &Context,
    code: &Code,
    index: usize,
    variants: &[Vec<Variant>],
    machine: &mut Machine,
) -> Value {
    let text = |name: Option<Name>| name.map_or("_", |name| &code.names.all[name].text);
    let lines = code.blocks[index].iter().zip(variants).map(|(line, variants)| match line {
        &Line::Copy { to, from } => format!("{} = copy {}", text(Some(to)), text(from)),
        Line::Operation(operation) => {
            let (defs, uses) = operation.slots.split_at(operation.def_count);
            let [defs, uses] = [defs, uses].map(|slots| slots.iter().map(|slot| text(slot.name)).join(", "));
            let sign = if defs.is_empty() { "" } else { " = " };
            format!("{defs}{sign}{} {uses}", machine.op(operation, variants)).trim_end().to_owned()
        }
    });
    let freq = |freq: f64| {
        if context.costs.weighted { (1000.0 * freq.clamp(0.001, HIGHEST_FREQUENCY)).round() / 1000.0 } else { 1.0 }
    };
    let edge = |data: &Edge| {
        let mut edge = json!({ "to": format!("bb{}", data.to), "freq": freq(data.freq) });
        match site(context.function, index, data.to) {
            Site::NewBlock if data.can_split => edge["split_cost"] = context.costs.jump.into(),
            Site::NewBlock => edge["moves"] = false.into(),
            _ => {}
        }
        edge
    };
    let block = &context.function.blocks[index];
    json!({
        "name": format!("bb{index}"),
        "freq": freq(block.freq),
        "code": lines.collect_vec(),
        "next": block.edges.iter().map(edge).collect_vec(),
    })
}
