//! One program whose optimum gives a bound for every order of a set.
//!
//! A loose instruction becomes moves, one for each operand, which may stand in any gap of its
//! region. A def waits in a file of its own from the region's start, and moves from there into its
//! place, for a **toll**. A use is copied from its place to another such file, where the region's end
//! reads it. The region pays the instruction's cheapest form.
//!
//! Any allocation, in any order of the set, gives one of this program that costs at most one toll
//! for each waiting def more: where it runs a loose instruction, make the moves for its uses and then
//! those for its defs, with the same locations.
//! They read what it read, and write no more than it wrote. All other steps stay.
//!
//! - A loose pure instruction stays whole, right after the defs of its uses. It is left out there,
//!   and rematerialised where it ran.
//! - A block with a loose instruction freezes nothing, since those moves and rematerialisations have
//!   to be allowed where it ran.
//! - A value that only loose instructions of one region touch is left out, with all its steps.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use itertools::Itertools;
use oa_core::budget::checkpoint;
use oa_core::cost::Cost;
use oa_core::instance::Instance;
use oa_core::program::{Block, Inst, InstData, Origin, Program, Value, ValueData};
use oa_core::target::Place;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Chains;
use super::waiting::{Role, Waiting};
use crate::orders::{Dependences, variant};

struct Relaxer<'a> {
    instance: &'a Instance,
    /// The region of each loose instruction that is not pure.
    dissolved: SecondaryMap<Inst, Option<usize>>,
    is_left_out: SecondaryMap<Value, bool>,
    waiting: Waiting,
    tolls: Cost,
}

pub struct Relaxation {
    pub instance: Instance,
    /// Its optimum is at most so much above that of any order of the set.
    pub tolls: Cost,
}

/// `None` if the tolls are past the limit on costs, and so not exact.
pub fn relax(
    instance: &Instance,
    dependences: &Dependences,
    chains: &Chains,
) -> Option<Relaxation> {
    let mut relaxer = Relaxer::new(instance, dependences, chains);
    let mut program = instance.program.clone();
    let mut code = SecondaryMap::<Block, Vec<InstData>>::new();
    let mut regions = dependences.regions.iter().zip(&chains.all).peekable();
    for (position, &inst) in dependences.given.iter().enumerate() {
        let block = program.insts[inst].block;
        if dependences.is_barrier[inst] {
            code[block].push(program.insts[inst].clone());
        } else if let Some((region, chain)) = regions.next_if(|own| own.0.start == position) {
            code[block].extend(relaxer.region(&dependences.given[region.clone()], chain));
            if chain.len() < region.len() {
                program.blocks[block].frozen.clear();
            }
        }
    }
    (relaxer.tolls <= Cost::MAX).then(|| Relaxation {
        instance: variant(instance, relaxer.waiting.finish(), with_code(program, code)),
        tolls: relaxer.tolls,
    })
}

impl<'a> Relaxer<'a> {
    fn new(instance: &'a Instance, dependences: &Dependences, chains: &Chains) -> Self {
        let program = &instance.program;
        let mut own = Self {
            instance,
            dissolved: SecondaryMap::new(),
            is_left_out: SecondaryMap::new(),
            waiting: Waiting::new(&instance.target),
            tolls: Cost::ZERO,
        };
        for (region, chain) in chains.all.iter().enumerate() {
            let chained: FxHashSet<_> = chain.iter().collect();
            for &inst in dependences.region(region) {
                if !chained.contains(&inst) && !own.is_pure(inst) {
                    own.dissolved[inst] = Some(region);
                    for &def in &program.insts[inst].defs {
                        own.is_left_out[def] = true;
                    }
                }
            }
        }
        for (inst, data) in &program.insts {
            for value in data.used_values() {
                if let Origin::Def(def) = program.values[value].origin {
                    own.is_left_out[value] &= own.dissolved[def] == own.dissolved[inst];
                }
            }
        }
        for &arg in program.edges.values().flat_map(|edge| &edge.args).flatten() {
            own.is_left_out[arg] = false;
        }
        own
    }

    fn is_pure(&self, inst: Inst) -> bool {
        self.instance.target.ops[self.instance.program.insts[inst].op].pure
    }

    /// Where any form has the operand.
    fn place(&self, data: &InstData, operand: usize) -> Place {
        let forms = self.instance.target.ops[data.op].forms.iter();
        let shapes = forms.flat_map(|form| form.place(operand).shapes());
        shapes.cloned().collect()
    }

    fn region(&mut self, insts: &[Inst], chain: &[Inst]) -> Vec<InstData> {
        let Instance {
            target, program, ..
        } = self.instance;
        let whole = self.whole_insts(insts, chain);
        let whole = whole.into_iter().map(|inst| program.insts[inst].clone());
        let dissolved = insts.iter().filter(|&&own| self.dissolved[own].is_some());
        let dissolved = dissolved.map(|&inst| &program.insts[inst]).collect_vec();
        let Some(&&InstData { block, line, .. }) = dissolved.first() else {
            return whole.collect();
        };
        let (mut defs, mut uses, mut cost) = (Vec::new(), Vec::new(), 0_u64);
        for data in dissolved {
            let cheapest = target.ops[data.op].forms.iter().map(|form| form.cost).min();
            // The engines take no form that is dearer, and a lower cost is sound.
            cost = Cost::MAX.thousandths().min(cost + cheapest.unwrap_or(0));
            for operand in 0..data.defs.len() + data.uses.len() {
                if let Some(value) = data.operand_value(operand)
                    && !self.is_left_out[value]
                {
                    let list = if operand < data.defs.len() {
                        &mut defs
                    } else {
                        &mut uses
                    };
                    list.push((value, self.place(data, operand)));
                }
            }
        }
        let toll = program.blocks[block].freq.times(self.waiting.toll);
        self.tolls += defs.iter().map(|_| toll).sum();

        let (defs, def_places) = defs.into_iter().unzip();
        let (uses, use_places): (Vec<_>, _) = uses.into_iter().unique().unzip();
        let start = InstData {
            op: self.waiting.op(Role::Def, def_places, 0),
            defs,
            uses: Vec::new(),
            block,
            line,
            text: String::new(),
            annotations: None,
        };
        let end = InstData {
            op: self.waiting.op(Role::Use, use_places, cost),
            defs: Vec::new(),
            uses: uses.into_iter().map(Some).collect(),
            ..start.clone()
        };
        [start].into_iter().chain(whole).chain([end]).collect()
    }

    /// The chain, with each loose pure instruction as early as the defs of its uses let it.
    fn whole_insts(&self, insts: &[Inst], chain: &[Inst]) -> Vec<Inst> {
        let program = &self.instance.program;
        // How many of the chain's instructions have run once each has.
        let mut ranks: FxHashMap<Inst, usize> = chain.iter().copied().zip(1..).collect();
        let mut whole = chain.to_vec();
        for &inst in insts {
            if self.is_pure(inst) && !ranks.contains_key(&inst) {
                let rank = |value: Value| match program.values[value].origin {
                    Origin::Def(def) => ranks.get(&def).copied(),
                    Origin::Param(..) => None,
                };
                let latest = program.insts[inst].used_values().filter_map(rank).max();
                ranks.insert(inst, latest.unwrap_or(0));
                whole.push(inst);
            }
        }
        whole.sort_by_key(|inst| ranks[inst]);
        whole
    }
}

/// Numbers the instructions and the values anew.
fn with_code(mut program: Program, mut code: SecondaryMap<Block, Vec<InstData>>) -> Program {
    let (mut insts, mut values) = (PrimaryMap::new(), PrimaryMap::new());
    let mut numbers = FxHashMap::<Value, Value>::default();
    let mut define = |value: &mut Value, origin| {
        let data = program.values[*value].clone();
        let new = values.push(ValueData { origin, ..data });
        numbers.insert(std::mem::replace(value, new), new);
    };
    for (block, data) in &mut program.blocks {
        for (position, param) in data.params.iter_mut().enumerate() {
            define(param, Origin::Param(block, position));
        }
        data.insts.clear();
        for mut inst in std::mem::take(&mut code[block]) {
            checkpoint(1);
            for def in &mut inst.defs {
                define(def, Origin::Def(insts.next_key()));
            }
            data.insts.push(insts.push(inst));
        }
    }
    let uses = insts.values_mut().flat_map(|inst| &mut inst.uses);
    let args = program.edges.values_mut().flat_map(|edge| &mut edge.args);
    for value in uses.chain(args).flatten() {
        *value = numbers[value];
    }
    Program {
        insts,
        values,
        aliases: Vec::new(),
        stated_orders: SecondaryMap::new(),
        ..program
    }
}
