//! Which instructions of a block must keep their order.

use cranelift_entity::SecondaryMap;
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Inst, Origin, Program};
use oa_core::target::Target;
use rustc_hash::FxHashMap;

/// An order is allowed if and only if each instruction follows its predecessors.
pub struct Dependences {
    /// Sorted. Some are implied by others.
    pub predecessors: SecondaryMap<Inst, Vec<Inst>>,
}

/// The instructions that a further access to one effect's name may have to follow.
#[derive(Default)]
struct Accesses {
    write: Option<Inst>,
    reads_since: Vec<Inst>,
}

impl Dependences {
    pub fn new(target: &Target, program: &Program) -> Self {
        let mut own = Self {
            predecessors: SecondaryMap::new(),
        };
        for block in program.blocks.keys() {
            own.add_implied(target, program, block);
            let insts = &program.blocks[block].insts;
            let on_line =
                |line| insts[insts.partition_point(|&inst| program.insts[inst].line < line)];
            for &[earlier, later] in &program.stated_orders[block].dependences {
                own.predecessors[on_line(later)].push(on_line(earlier));
            }
        }
        for predecessors in own.predecessors.values_mut() {
            predecessors.sort_unstable();
            predecessors.dedup();
        }
        own
    }

    fn add_implied(&mut self, target: &Target, program: &Program, block: Block) {
        let (mut barrier, mut since_barrier) = (None, Vec::new());
        let mut accesses = FxHashMap::<&str, Accesses>::default();
        for &inst in &program.blocks[block].insts {
            let (data, predecessors) = (&program.insts[inst], &mut self.predecessors[inst]);
            let op = &target.ops[data.op];
            predecessors.extend(barrier);
            for value in data.used_values() {
                if let Origin::Def(def) = program.values[value].origin
                    && program.insts[def].block == block
                {
                    predecessors.push(def);
                }
            }
            let is_fixed =
                op.terminator || program.stated_orders[block].borders.contains(&data.line);
            let Some(effects) = op.effects.as_ref().filter(|_| !is_fixed) else {
                predecessors.append(&mut since_barrier);
                barrier = Some(inst);
                continue;
            };
            since_barrier.push(inst);
            checkpoint(effects.reads.len() + effects.writes.len());
            for name in &effects.reads {
                let own = accesses.entry(name).or_default();
                predecessors.extend(own.write);
                own.reads_since.push(inst);
            }
            for name in &effects.writes {
                let own = accesses.entry(name).or_default();
                predecessors.extend(own.write.replace(inst));
                predecessors.append(&mut own.reads_since);
            }
            predecessors.retain(|&other| other != inst);
        }
    }

    /// For neighbours in an allowed order. No third instruction lies between them, so only a direct
    /// dependence can bind them.
    pub fn may_swap(&self, program: &Program, first: Inst, second: Inst) -> bool {
        program.insts[first].block == program.insts[second].block
            && self.predecessors[second].binary_search(&first).is_err()
    }
}
