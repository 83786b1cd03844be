//! Generic code as an instance. LLVM's copies are left out, and each instruction has the forms that
//! LLVM's modes or the table give it.

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_core::instance::Instance;
use oa_core::program::Inst;
use serde_json::{Map, Value, json};

use super::description::{Bank, Block, Instruction, Operand, Selected};
use super::mappings::mappings_of;
use crate::document::{Origin, add_source, document, unused};
use crate::{Costs, Obstacle};

/// High enough for the table to price forms at fractions of a move.
pub const MOVE_COST: u64 = 100;

pub struct BankTranslation<'a> {
    pub(super) fast: &'a Selected,
    originals: BTreeMap<Inst, (&'a Instruction, Vec<Form>)>,
    pub text: String,
    pub instance: Instance,
}

pub struct Form {
    /// `None` if LLVM chose it.
    pub mapping: Option<&'static str>,
    pub banks: Vec<Bank>,
    cost: u64,
}

impl Selected {
    fn kept(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(Block::kept)
    }

    /// Whether the two differ only in banks and copies.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        fn outline(block: &Block) -> impl Eq {
            let code = block.phis().chain(block.kept());
            (
                &block.successors,
                code.map(|own| (&own.opcode, own.defs.len(), own.uses.len()))
                    .collect_vec(),
            )
        }
        other.obstacle.is_none()
            && self
                .blocks
                .iter()
                .map(outline)
                .eq(other.blocks.iter().map(outline))
    }
}

impl<'a> BankTranslation<'a> {
    pub fn new(
        fast: &'a Selected,
        greedy: Option<&Selected>,
        costs: &Costs,
        origin: Option<&Origin>,
    ) -> Result<Self, Obstacle> {
        fast.obstacle.clone().map_or(Ok(()), Err)?;
        let greedy = greedy.filter(|greedy| fast.is_like(greedy)).unwrap_or(fast);
        let forms = fast
            .kept()
            .zip(greedy.kept())
            .map(|(fast, greedy)| forms_of(fast, greedy))
            .collect_vec();
        let (mut ops, mut known) = (Map::new(), BTreeMap::new());
        let op_names = fast.kept().zip(&forms).map(|(instruction, forms)| {
            let (opcode, op) = (&instruction.opcode, op(instruction, forms));
            let name = known
                .entry((opcode, op.to_string()))
                .or_insert_with(|| unused(&ops, opcode));
            ops.entry(name.clone()).or_insert(op);
            name.clone()
        });
        let mut program = program(fast, op_names, costs);
        if origin.is_some() {
            for (index, block) in fast.blocks.iter().enumerate() {
                for (line, instruction) in block.kept().enumerate() {
                    let line = &mut program["blocks"][index]["code"][line];
                    add_source(line, instruction.source.as_deref());
                }
            }
        }
        let files =
            Map::from_iter(Bank::ALL.map(|bank| (bank.name().into(), json!({ "count": 32 }))));
        let moves = Bank::ALL
            .into_iter()
            .zip(Bank::ALL.into_iter().rev())
            .map(|(to, from)| {
                let name = format!("to.{}", to.name());
                json!({ "name": name, "from": from, "to": to, "cost": MOVE_COST })
            });
        let target = json!({ "files": files, "moves": moves.collect_vec(), "ops": ops });
        let (text, instance) = document(
            &fast.name,
            origin,
            &format!("{}, by GlobalISel", fast.triple),
            target,
            program,
        )?;
        let insts = instance
            .program
            .blocks
            .values()
            .flat_map(|block| block.insts.iter().copied());
        Ok(Self {
            fast,
            originals: insts.zip(fast.kept().zip(forms)).collect(),
            text,
            instance,
        })
    }

    pub(super) fn forms(&self, inst: Inst) -> &[Form] {
        &self.originals[&inst].1
    }

    pub(super) fn instruction(&self, inst: Inst) -> &'a Instruction {
        self.originals[&inst].0
    }
}

fn forms_of(fast: &Instruction, greedy: &Instruction) -> Vec<Form> {
    let chosen = [fast, greedy].map(|own| Form {
        mapping: None,
        banks: own.banks(),
        cost: 0,
    });
    let further = mappings_of(fast).map(|own| Form {
        mapping: Some(&own.name),
        banks: own.banks.clone(),
        cost: own.cost,
    });
    chosen
        .into_iter()
        .chain(further)
        .unique_by(|form| form.banks.clone())
        .collect()
}

fn op(instruction: &Instruction, forms: &[Form]) -> Value {
    let form = |(index, form): (usize, &Form)| {
        let operands = |letter, banks: &[Bank]| {
            banks
                .iter()
                .enumerate()
                .map(|(position, bank)| format!("{letter}{position}: {}", bank.name()))
                .collect_vec()
        };
        let (defs, uses) = form.banks.split_at(instruction.defs.len());
        let name = form.mapping.unwrap_or(if index == 0 {
            "llvm-fast"
        } else {
            "llvm-greedy"
        });
        let (defs, uses) = (operands('d', defs), operands('u', uses));
        json!({ "name": name, "cost": form.cost, "defs": defs, "uses": uses })
    };
    json!({ "forms": forms.iter().enumerate().map(form).collect_vec() })
}

fn program(fast: &Selected, mut op_names: impl Iterator<Item = String>, costs: &Costs) -> Value {
    let root = fast.roots();
    let name = |operand: &Operand| format!("%{}", root(operand));
    let block = |(index, block): (usize, &Block)| {
        let lines = block.kept().zip(&mut op_names).map(|(instruction, op)| {
            let [defs, uses] =
                [&instruction.defs, &instruction.uses].map(|own| own.iter().map(name).join(", "));
            format!(
                "{defs}{}{op} {uses}",
                if defs.is_empty() { "" } else { " = " }
            )
            .trim_end()
            .to_owned()
        });
        // GlobalISel does not split edges for copies, and on any other edge a copy might as well be
        // in a block.
        let edge = |&to: &usize| {
            let args = fast.blocks[to]
                .phis()
                .map(|phi| phi.source_from(index).map(name));
            json!({ "to": format!("bb{to}"), "args": args.collect_vec(), "moves": false })
        };
        json!({
            "name": format!("bb{index}"),
            "freq": costs.weight(block.freq),
            "params": block.phis().map(|phi| name(&phi.defs[0])).collect_vec(),
            "code": lines.collect_vec(),
            "next": block.successors.iter().unique().map(edge).collect_vec(),
        })
    };
    json!({ "blocks": fast.blocks.iter().enumerate().map(block).collect_vec() })
}
