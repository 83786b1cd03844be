//! A machine function as an instance, with what it takes to carry allocations there and back.

use cranelift_entity::EntityRef;
use itertools::Itertools;
use oa_checker::{Fault, replay_under};
use oa_core::allocation::Allocation;
use oa_core::cost::Cost;
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::program;
use oa_core::program::Inst;
use oa_core::target::{FileId, Location};
use serde_json::{Value, json};

use super::architecture::Architecture;
use super::avr;
use super::description::{Edge, Function, Phase, Unwinding};
use super::document::{Origin, add_source, document};
use super::forms::{Context, Variant};
use super::geometry::Geometry;
use super::gpu::{Freezing, Stretch};
use super::lowering::{Code, lower};
use super::machine::{Machine, REFUGEE};
use super::moves::copies_set_flags;
use super::names::{Name, NameData};
use super::operation::{Line, Operation};
use super::refuge::Refuge;
use super::{Costs, Obstacle, frames, ordering};

pub struct Translation<'a> {
    pub function: &'a Function,
    pub geometry: Geometry<'a>,
    pub code: Code<'a>,
    /// By block and line, the forms of its op.
    variants: Vec<Vec<Vec<Variant>>>,
    pub refuge: Option<Refuge>,
    pub text: String,
    pub instance: Instance,
}

/// Where the code of an edge goes.
#[derive(PartialEq, Eq)]
pub enum Site {
    EndOfSource,
    StartOfDestination,
    NewBlock,
}

impl<'a> Translation<'a> {
    pub fn new(
        function: &'a Function,
        costs: &Costs,
        origin: Option<&Origin>,
    ) -> Result<Self, Obstacle> {
        function.obstacle.clone().map_or(Ok(()), Err)?;
        let mut geometry = Geometry::new(function)?;
        if flags_matter(function, costs) {
            geometry.add_flags();
        }
        let mut code = lower(function, &geometry, false)?;
        let refuge = Refuge::of(function, &geometry, &code);
        if refuge.is_some() {
            code = lower(function, &geometry, true)?;
        }
        let folds = function.instructions().flat_map(|own| &own.folds);
        let folded_constants = folds.filter_map(|fold| fold.constant).collect();
        let context = Context {
            function,
            geometry: &geometry,
            names: &code.names,
            costs,
            architecture: function.architecture(),
            refuge: refuge.as_ref(),
            folded_constants,
        };
        let variants_of = |line: &Line| {
            if let Line::Operation(own) = line {
                context.variants(own)
            } else {
                Vec::new()
            }
        };
        let variants = code
            .blocks
            .iter()
            .map(|lines| lines.iter().map(variants_of).collect_vec())
            .collect_vec();

        let mut machine = Machine::new(&context);
        let freezing = Freezing::new(function, &geometry, &code.blocks)?;
        let blocks = variants.iter().enumerate();
        let blocks = blocks
            .map(|(index, own)| write_block(&context, &code, &freezing, index, own, &mut machine));
        let mut program = json!({ "blocks": blocks.collect_vec() });
        // `cc` shows no positions, and with them `-g` would change the key of its cache.
        if origin.is_some() {
            add_sources(&mut program, &code);
        }
        for head in frames::heads(function, costs) {
            program["blocks"][head]["frame"] = true.into();
        }
        let processor = (function.phase == Phase::Gpu).then_some(&function.processor);
        let machine_name = [&function.triple].into_iter().chain(processor).join(", ");
        let (text, instance) = document(
            &function.name,
            origin,
            &machine_name,
            machine.finish(),
            program,
        )?;
        Ok(Self {
            function,
            refuge,
            geometry,
            code,
            variants,
            text,
            instance,
        })
    }

    /// The checker's price of an allocation in any order.
    pub fn price(&self, allocation: &Allocation) -> Result<Cost, Fault> {
        let problem = &Problem {
            reorder: true,
            ..Problem::default()
        };
        let Instance {
            target, program, ..
        } = &self.instance;
        Ok(replay_under(problem, target, program, allocation)?.total())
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
        self.instance
            .target
            .files
            .iter()
            .find(|(_, file)| file.name == name)
            .map(|(id, _)| id)
    }

    pub fn name(&self, value: program::Value) -> &NameData {
        let names = &self.code.names;
        &names.all[names.of_value(&self.instance.program.values[value].name)]
    }

    /// A location of the instance that is no slot.
    pub fn in_geometry(&self, location: Location) -> Location {
        let name = &self.instance.target.files[location.file].name;
        let mut files = self.geometry.files.iter();
        let (file, _) = files
            .find(|(_, own)| own.name == *name)
            .expect("it is no slot");
        Location { file, ..location }
    }

    pub fn in_instance(&self, location: Location) -> Location {
        let file = self.file(&self.geometry.files[location.file].name);
        Location {
            file: file.expect("the instance has every file of registers"),
            ..location
        }
    }
}

fn add_sources(program: &mut Value, code: &Code) {
    for (block, lines) in code.blocks.iter().enumerate() {
        for (number, line) in lines.iter().enumerate() {
            if let Line::Operation(operation) = line {
                let mut instructions = operation.instructions.iter();
                let source = instructions.find_map(|own| own.source.as_deref());
                add_source(&mut program["blocks"][block]["code"][number], source);
            }
        }
    }
}

/// Whether some price depends on the flags being dead. Under `speed`, x86's `mov` costs what its
/// `xor` does.
fn flags_matter(function: &Function, costs: &Costs) -> bool {
    let mut instructions = function.instructions();
    let has_price = costs.is_size || !function.architecture().is_x86();
    copies_set_flags(function)
        || (has_price && instructions.any(|own| own.is_constant() && own.flags.writes))
}

pub fn site(function: &Function, from: usize, to: usize) -> Site {
    let source = &function.blocks[from];
    if source.edges.len() == 1
        && source
            .code
            .iter()
            .all(|own| !own.is_terminator || own.operands.is_empty())
    {
        Site::EndOfSource
    } else if function
        .blocks
        .iter()
        .flat_map(|block| &block.edges)
        .filter(|edge| edge.to == to)
        .count()
        == 1
    {
        Site::StartOfDestination
    } else {
        Site::NewBlock
    }
}

fn write_block(
    context: &Context,
    code: &Code,
    freezing: &Freezing,
    index: usize,
    variants: &[Vec<Variant>],
    machine: &mut Machine,
) -> Value {
    let text = |name: Option<Name>| name.map_or("_", |name| &code.names.all[name].text);
    let home = context.refuge.map(|refuge| refuge.home);
    let typed = |name: Option<Name>| match name {
        Some(own) if Some(code.names.all[own].bank) == home => format!("{}:{REFUGEE}", text(name)),
        _ => text(name).into(),
    };
    let lines = code.blocks[index]
        .iter()
        .zip(variants)
        .map(|(line, variants)| match line {
            &Line::Copy { to, from, .. } => format!("{} = copy {}", text(Some(to)), text(from)),
            Line::Operation(operation) => {
                let (defs, uses) = operation.slots.split_at(operation.def_count);
                let defs = defs.iter().map(|slot| typed(slot.name)).join(", ");
                let uses = uses.iter().map(|slot| text(slot.name)).join(", ");
                let sign = if defs.is_empty() { "" } else { " = " };
                format!("{defs}{sign}{} {uses}", machine.op(operation, variants))
                    .trim_end()
                    .to_owned()
            }
        });
    let block = &context.function.blocks[index];
    let edge = |data: &Edge| {
        let mut edge =
            json!({ "to": format!("bb{}", data.to), "freq": context.costs.weight(data.freq) });
        match site(context.function, index, data.to) {
            _ if block.has(Unwinding::Leaves) => edge["moves"] = false.into(),
            Site::NewBlock if data.can_split => edge["split_cost"] = context.costs.jump.into(),
            Site::NewBlock => edge["moves"] = false.into(),
            _ => {}
        }
        if freezing.holds_on_edges_from(index) {
            edge["frozen"] = json!(freezing.files);
        }
        edge
    };
    let mut tree = json!({
        "name": format!("bb{index}"),
        "freq": context.costs.weight(block.freq),
        "code": lines.collect_vec(),
        "next": block.edges.iter().map(edge).collect_vec(),
    });
    if context.function.model.is_some() {
        let pairs = ordering::dependences(&block.code, &code.blocks[index]);
        if !pairs.is_empty() {
            tree["dependences"] = json!(pairs);
        }
    }
    match freezing.stretch(index, &code.blocks[index]) {
        Some(Stretch::Before(line)) => {
            tree["frozen"] = json!([{ "files": freezing.files, "before": line }])
        }
        Some(Stretch::WholeBlock) => tree["frozen"] = json!([{ "files": freezing.files }]),
        None => {}
    }
    let files = Vec::from_iter(context.geometry.files.values().map(|file| &file.name));
    // The unwinder jumps to the label.
    if block.has(Unwinding::Lands) {
        tree["frozen"] = json!([{ "files": files, "before": 0 }]);
    }
    if context.function.architecture() == Architecture::Avr {
        let mut regions = Vec::new();
        for (after, before) in avr::waiting_products(&code.blocks[index]) {
            let mut region = json!({ "files": files, "after": after });
            if let Some(before) = before {
                region["before"] = before.into();
            }
            regions.push(region);
        }
        if !regions.is_empty() {
            tree["frozen"] = regions.into();
        }
    }
    tree
}
