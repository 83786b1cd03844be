//! One register file's view of the program, as regalloc2 wants it: every block ends in a branch or
//! a return, no edge is critical, and every use has a def.

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Edge, Inst, Value};
use oa_core::target::FileId;
use regalloc2::{
    InstRange, Operand, OperandConstraint, OperandKind, OperandPos, PReg, PRegSet, RegClass, VReg,
};

use crate::baselines::lowering::{Lowered, LoweredInst, OperandRole};
use crate::baselines::registers::{Register, RegisterMask, location};
use crate::baselines::{COMPETING_OPERANDS, Failure};

const SUBCLASS: Failure = Failure::Unsupported("a class that is part of a register file");

pub enum Meaning {
    /// An instruction, and the positions of its operands in this file.
    Original(Inst, Vec<usize>),
    /// Defines a stand-in for `_`.
    Undefined,
    EndOfBlock(Block),
    EndOfEdge(Edge),
}

struct AdaptedInst {
    meaning: Meaning,
    operands: Vec<Operand>,
    clobbers: PRegSet,
}

#[derive(Clone, Default)]
struct AdaptedBlock {
    insts: std::ops::Range<usize>,
    params: Vec<VReg>,
    predecessors: Vec<regalloc2::Block>,
    successors: Vec<regalloc2::Block>,
    /// Only a block with one successor passes any.
    args: Vec<VReg>,
}

pub struct Function<'a> {
    lowered: &'a Lowered<'a>,
    file: FileId,
    insts: Vec<AdaptedInst>,
    blocks: Vec<AdaptedBlock>,
    vregs: usize,
}

pub fn physical(register: Register) -> PReg {
    PReg::new(register, RegClass::Int)
}

fn virtual_register(value: Value) -> VReg {
    VReg::new(value.index(), RegClass::Int)
}

/// The registers that an instruction needs at once. regalloc2 may panic if there are fewer.
fn demand(operands: &[Operand], clobbers: usize) -> usize {
    let (defs, uses): (Vec<&Operand>, Vec<_>) =
        operands.iter().partition(|o| o.kind() == OperandKind::Def);
    let reads = uses.iter().unique_by(|used| used.bits()).count();
    let early = defs
        .iter()
        .filter(|def| def.pos() == OperandPos::Early)
        .count();
    // Beside a tied def, the other uses last until the defs are written.
    let has_tie = defs
        .iter()
        .any(|def| matches!(def.constraint(), OperandConstraint::Reuse(_)));
    // Only a fixed def is sure to get the register of a fixed use.
    let fixed = |operand: &&Operand| match operand.constraint() {
        OperandConstraint::FixedReg(register) => Some(register),
        _ => None,
    };
    let pinned = defs.iter().chain(&uses).filter_map(fixed).unique().count();
    let free_defs = defs.iter().filter(|def| fixed(def).is_none()).count();
    (reads + early)
        .max(pinned + free_defs)
        .max(defs.len() + clobbers + if has_tie { reads - 1 } else { 0 })
}

impl<'a> Function<'a> {
    pub fn new(lowered: &'a Lowered<'a>, file: FileId) -> Result<Self, Failure> {
        let (program, bank) = (lowered.task.program, location(file, 0));
        if lowered
            .usable(bank)
            .iter()
            .any(|register| register > PReg::MAX)
        {
            return Err(Failure::Unsupported("a file of more than 64 registers"));
        }
        let mut own = program
            .values
            .keys()
            .filter(|&value| lowered.home[value] == Some(bank));
        if own.any(|value| lowered.allowed(value, bank) != lowered.usable(bank)) {
            return Err(SUBCLASS);
        }
        let is_split = |edge: Edge| {
            let (from, to) = (
                &program.blocks[program.edges[edge].from],
                &program.blocks[program.edges[edge].to],
            );
            from.outgoing.len() > 1 && (to.incoming.len() > 1 || !to.params.is_empty())
        };
        // regalloc2 puts the moves of a block's only incoming edge inside the block, and then takes
        // a parameter and its argument for one value. Such parameters get a block to
        // themselves, whose moves belong on the edge.
        let arrival = |block: Block| match program.blocks[block].incoming[..] {
            [edge] if !program.blocks[block].params.is_empty() => Some(edge),
            _ => None,
        };
        // regalloc2 estimates loop depth from the order, so an edge's block goes right after its
        // source.
        let mut numbers = SecondaryMap::<Block, usize>::new();
        let mut count = 0;
        for &block in &program.dominance.order {
            numbers[block] = count;
            count += 1 + usize::from(arrival(block).is_some());
            count += program.blocks[block]
                .outgoing
                .iter()
                .filter(|&&edge| is_split(edge))
                .count();
        }

        let blocks = vec![AdaptedBlock::default(); count];
        let mut function = Self {
            lowered,
            file,
            insts: Vec::new(),
            blocks,
            vregs: program.values.len(),
        };
        for &block in &program.dominance.order {
            let (mut number, data) = (numbers[block], &program.blocks[block]);
            function.blocks[number].params = function.params(block).map(virtual_register).collect();
            if let Some(edge) = arrival(block) {
                function.close(number, function.insts.len(), Meaning::EndOfEdge(edge));
                function.connect(number, number + 1);
                number += 1;
            }
            let first = function.insts.len();
            for (inst, instruction) in data
                .insts
                .iter()
                .filter_map(|&i| Some((i, lowered.insts[i].as_ref()?)))
            {
                function.add_instruction(inst, instruction)?;
            }
            if let [edge] = data.outgoing[..] {
                function.pass_arguments(number, edge);
            }
            function.close(number, first, Meaning::EndOfBlock(block));
            let mut last = number;
            for &edge in &data.outgoing {
                let mut from = number;
                if is_split(edge) {
                    (from, last) = (last + 1, last + 1);
                    let first = function.insts.len();
                    function.connect(number, from);
                    function.pass_arguments(from, edge);
                    function.close(from, first, Meaning::EndOfEdge(edge));
                }
                function.connect(from, numbers[program.edges[edge].to]);
            }
        }
        Ok(function)
    }

    pub fn meaning(&self, inst: regalloc2::Inst) -> &Meaning {
        &self.insts[inst.index()].meaning
    }

    fn params(&self, block: Block) -> impl Iterator<Item = Value> + use<'a> {
        let (lowered, file) = (self.lowered, self.file);
        let params = lowered.task.program.blocks[block].params.iter().copied();
        params.filter(move |&param| {
            lowered.liveness.is_ever_live(param) && lowered.home[param] == Some(location(file, 0))
        })
    }

    fn pass_arguments(&mut self, block: usize, edge: Edge) {
        let program = self.lowered.task.program;
        let args = self
            .params(program.edges[edge].to)
            .map(|param| program.before_binding(edge, param));
        self.blocks[block].args = args.map(|arg| self.source(arg)).collect();
    }

    fn connect(&mut self, from: usize, to: usize) {
        self.blocks[from].successors.push(regalloc2::Block::new(to));
        self.blocks[to]
            .predecessors
            .push(regalloc2::Block::new(from));
    }

    fn close(&mut self, block: usize, first: usize, meaning: Meaning) {
        self.insts.push(AdaptedInst {
            meaning,
            operands: Vec::new(),
            clobbers: PRegSet::empty(),
        });
        self.blocks[block].insts = first..self.insts.len();
    }

    fn fresh(&mut self) -> VReg {
        self.vregs += 1;
        VReg::new(self.vregs - 1, RegClass::Int)
    }

    fn source(&mut self, value: Option<Value>) -> VReg {
        value.map(virtual_register).unwrap_or_else(|| {
            let stand_in = self.fresh();
            let operands = vec![Operand::any_def(stand_in)];
            self.insts.push(AdaptedInst {
                meaning: Meaning::Undefined,
                operands,
                clobbers: PRegSet::empty(),
            });
            stand_in
        })
    }

    fn add_instruction(&mut self, inst: Inst, instruction: &LoweredInst) -> Result<(), Failure> {
        let (all, usable) = (
            &instruction.operands,
            &self.lowered.usable(location(self.file, 0)),
        );
        let positions = all
            .iter()
            .positions(|operand| operand.bank.file == self.file)
            .collect_vec();
        let mut clobbers = RegisterMask::of_set(&instruction.recipe.clobbers, self.file) & usable;
        let mut operands = Vec::new();
        for operand in positions.iter().map(|&position| &all[position]) {
            let tie = operand
                .tie
                .and_then(|tie| positions.iter().position(|&position| position == tie));
            let constraint = match (operand.allowed.single(), tie) {
                (Some(register), _) => OperandConstraint::FixedReg(physical(register)),
                _ if operand.allowed != *usable => return Err(SUBCLASS),
                (_, Some(used)) if operand.role != OperandRole::Use => {
                    OperandConstraint::Reuse(used)
                }
                _ => OperandConstraint::Reg,
            };
            if operand.role == OperandRole::Use {
                operands.push(Operand::new(
                    self.source(operand.value),
                    constraint,
                    OperandKind::Use,
                    OperandPos::Early,
                ));
                continue;
            }
            if operand.role == OperandRole::EarlyDef && tie.is_some() {
                return Err(Failure::Unsupported("a def that is both tied and early"));
            }
            // A fixed def may not also be a clobber.
            if operand.allowed.len() == 1 {
                clobbers = clobbers - &operand.allowed;
            }
            let vreg = operand.value.map_or_else(|| self.fresh(), virtual_register);
            let position = if operand.role == OperandRole::Def {
                OperandPos::Late
            } else {
                OperandPos::Early
            };
            operands.push(Operand::new(vreg, constraint, OperandKind::Def, position));
        }
        if demand(&operands, clobbers.len()) > usable.len() {
            return Err(COMPETING_OPERANDS);
        }
        let clobbers = clobbers
            .iter()
            .map(physical)
            .fold(PRegSet::empty(), PRegSet::with);
        self.insts.push(AdaptedInst {
            meaning: Meaning::Original(inst, positions),
            operands,
            clobbers,
        });
        Ok(())
    }

    /// The successors of the block that an instruction ends, if it ends one.
    fn successors(&self, inst: regalloc2::Inst) -> Option<usize> {
        match *self.meaning(inst) {
            Meaning::EndOfBlock(block) => {
                Some(self.lowered.task.program.blocks[block].outgoing.len())
            }
            Meaning::EndOfEdge(_) => Some(1),
            _ => None,
        }
    }
}

impl regalloc2::Function for Function<'_> {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> regalloc2::Block {
        regalloc2::Block::new(0)
    }

    fn block_insns(&self, block: regalloc2::Block) -> InstRange {
        checkpoint(8);
        let insts = &self.blocks[block.index()].insts;
        InstRange::new(
            regalloc2::Inst::new(insts.start),
            regalloc2::Inst::new(insts.end),
        )
    }

    fn block_succs(&self, block: regalloc2::Block) -> &[regalloc2::Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: regalloc2::Block) -> &[regalloc2::Block] {
        checkpoint(8);
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: regalloc2::Block) -> &[VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        self.successors(inst) == Some(0)
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        self.successors(inst) > Some(0)
    }

    fn branch_blockparams(&self, block: regalloc2::Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].args
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        checkpoint(8);
        &self.insts[inst.index()].operands
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        self.insts[inst.index()].clobbers
    }

    fn num_vregs(&self) -> usize {
        self.vregs
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }
}
