//! Which instructions of a block must keep their order.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Inst, Origin, Program};
use oa_core::target::Target;
use rustc_hash::FxHashMap;

use super::Order;
use super::accesses::Accesses;

/// An order is allowed if and only if each region keeps its instructions, and each of those
/// follows its predecessors.
pub struct Dependences {
    pub given: Order,
    /// The positions between barriers, in any order. None is empty.
    pub regions: Vec<Range<usize>>,
    /// Those in the same region, sorted. Some are implied by others.
    pub predecessors: SecondaryMap<Inst, Vec<Inst>>,
    pub is_barrier: SecondaryMap<Inst, bool>,
}

impl Dependences {
    pub fn new(target: &Target, program: &Program) -> Self {
        let mut own = Self {
            given: super::given(program),
            regions: Vec::new(),
            predecessors: SecondaryMap::new(),
            is_barrier: SecondaryMap::new(),
        };
        let mut start = 0;
        for (block, data) in &program.blocks {
            own.add_implied(target, program, block);
            let insts = &data.insts;
            let on_line =
                |line| insts[insts.partition_point(|&inst| program.insts[inst].line < line)];
            for &[earlier, later] in &program.stated_orders[block].dependences {
                own.predecessors[on_line(later)].push(on_line(earlier));
            }
            for region in insts.split(|&inst| own.is_barrier[inst]) {
                for &inst in region {
                    let predecessors = &mut own.predecessors[inst];
                    predecessors.retain(|other| (region[0]..inst).contains(other));
                    predecessors.sort_unstable();
                    predecessors.dedup();
                }
                if let Some(first) = region.first() {
                    let first = start + insts.partition_point(|other| other < first);
                    own.regions.push(first..first + region.len());
                }
            }
            start += insts.len();
        }
        own
    }

    fn add_implied(&mut self, target: &Target, program: &Program, block: Block) {
        let mut accesses = FxHashMap::<&str, Accesses<Inst>>::default();
        for &inst in &program.blocks[block].insts {
            let (data, predecessors) = (&program.insts[inst], &mut self.predecessors[inst]);
            let op = &target.ops[data.op];
            let is_fixed =
                op.terminator || program.stated_orders[block].borders.contains(&data.line);
            let Some(effects) = op.effects.as_ref().filter(|_| !is_fixed) else {
                self.is_barrier[inst] = true;
                continue;
            };
            for value in data.used_values() {
                if let Origin::Def(def) = program.values[value].origin
                    && program.insts[def].block == block
                {
                    predecessors.push(def);
                }
            }
            checkpoint(effects.reads.len() + effects.writes.len());
            for name in &effects.reads {
                accesses.entry(name).or_default().read(inst, predecessors);
            }
            for name in &effects.writes {
                accesses.entry(name).or_default().write(inst, predecessors);
            }
        }
    }

    /// In the given order.
    pub fn region(&self, index: usize) -> &[Inst] {
        &self.given[self.regions[index].clone()]
    }

    /// Whether each of these, which are in one region, must directly follow the one before.
    pub fn binds(&self, insts: &[Inst]) -> bool {
        let follows = |pair: &[Inst]| self.predecessors[pair[1]].binary_search(&pair[0]).is_ok();
        insts.windows(2).all(follows)
    }

    pub fn allow_one_order(&self) -> bool {
        (0..self.regions.len()).all(|index| self.binds(self.region(index)))
    }
}
