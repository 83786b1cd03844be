//! The regalloc2 crate, run once for each register file. Its moves are kept as they are, and the
//! checker prices the callee-saved registers that it touches.

mod function;
mod recover;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use cranelift_entity::SecondaryMap;
use function::{Function, Meaning, physical};
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Overrun};
use oa_core::program::{Block, Edge, Inst};
use oa_core::target::{FileId, Location, Move};
use regalloc2::{Edit, InstOrEdit, MachineEnv, Output, PRegSet, RegallocOptions};
use rustc_hash::FxHashMap;

use super::lowering::Lowered;
use super::registers::{Register, location};
use super::{COMPETING_OPERANDS, Failure};

const NO_MOVE: Failure =
    Failure::Unsupported("a register file without direct copies, spills and reloads");

/// A move, from and to.
type Transfer = (Location, Location);

/// What regalloc2 decided, for all files.
#[derive(Default)]
struct Decisions {
    operands: FxHashMap<(Inst, usize), Location>,
    before: SecondaryMap<Inst, Vec<Transfer>>,
    /// The moves after a block's last instruction, which run on each of its edges.
    after: SecondaryMap<Block, Vec<Transfer>>,
    on_edge: SecondaryMap<Edge, Vec<Transfer>>,
    /// Slots taken by earlier files, which may share their stack with later ones.
    slots: u32,
}

pub fn allocate(lowered: &Lowered, budget: &Budget) -> Result<Allocation, Failure> {
    let mut decisions = Decisions::default();
    let operands = || {
        lowered
            .insts
            .values()
            .flatten()
            .flat_map(|instruction| &instruction.operands)
    };
    for file in lowered
        .task
        .target
        .files
        .keys()
        .filter(|&file| operands().any(|operand| operand.bank.file == file))
    {
        budget.spend(lowered.task.program.insts.len() as u64)?;
        let function = Function::new(lowered, file)?;
        let run = || {
            regalloc2::run(
                &function,
                &machine(lowered, file),
                &RegallocOptions::default(),
            )
        };
        // The crate reports some unsatisfiable instructions by a panic, and not all of them can be
        // foreseen.
        let output = match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(output)) => output,
            Err(payload) if payload.is::<Overrun>() => resume_unwind(payload),
            _ => return Err(COMPETING_OPERANDS),
        };
        decisions.record(lowered, file, &function, &output)?;
    }
    recover::recover(lowered, &decisions, budget)
}

/// Registers with a save cost come second, as Cranelift has it.
fn machine(lowered: &Lowered, file: FileId) -> MachineEnv {
    let set = |is_saved: bool| {
        let is_chosen =
            |&register: &Register| lowered.task.has_save(location(file, register)) == is_saved;
        let set = lowered
            .usable(location(file, 0))
            .iter()
            .filter(is_chosen)
            .map(physical)
            .fold(PRegSet::empty(), PRegSet::with);
        [set, PRegSet::empty(), PRegSet::empty()]
    };
    MachineEnv {
        preferred_regs_by_class: set(false),
        non_preferred_regs_by_class: set(true),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

/// A slot of the unlimited file that this one spills to most cheaply.
fn stack_of(lowered: &Lowered, file: FileId) -> Option<Location> {
    let task = lowered.task;
    let spills = task.moves.values().filter(|mv| mv.is_plain());
    let spills = spills.filter(|mv| {
        mv.place(Move::SRC)
            .shapes()
            .iter()
            .any(|s| s.file == file && s.width == 1)
    });
    let slots = spills.flat_map(|mv| {
        mv.place(Move::DST)
            .shapes()
            .iter()
            .map(|shape| (mv.cost, shape.at(0)))
    });
    slots
        .filter(|&(_, slot)| task.is_slot(slot))
        .min()
        .map(|(_, slot)| slot)
}

impl Decisions {
    fn record(
        &mut self,
        lowered: &Lowered,
        file: FileId,
        function: &Function,
        output: &Output,
    ) -> Result<(), Failure> {
        let (stack, first_slot) = (stack_of(lowered, file), self.slots);
        self.slots += output.num_spillslots as u32;
        let locate = |at: regalloc2::Allocation| match (at.as_reg(), at.as_stack().zip(stack)) {
            (Some(register), _) => Ok(location(file, register.hw_enc())),
            (_, Some((slot, kind))) => {
                Ok(lowered.task.slot(kind, first_slot + slot.index() as u32))
            }
            _ => Err(NO_MOVE),
        };
        for block in (0..regalloc2::Function::num_blocks(function)).map(regalloc2::Block::new) {
            let mut moves = Vec::new();
            for item in output.block_insts_and_edits(function, block) {
                match item {
                    InstOrEdit::Edit(&Edit::Move { from, to }) => {
                        moves.push((locate(from)?, locate(to)?))
                    }
                    InstOrEdit::Inst(inst) => match function.meaning(inst) {
                        Meaning::Original(original, positions) => {
                            self.before[*original].append(&mut moves);
                            for (&position, &at) in positions.iter().zip(output.inst_allocs(inst)) {
                                self.operands.insert((*original, position), locate(at)?);
                            }
                        }
                        Meaning::EndOfBlock(block) => self.after[*block].append(&mut moves),
                        Meaning::EndOfEdge(edge) => self.on_edge[*edge].append(&mut moves),
                        Meaning::Undefined => {}
                    },
                }
            }
        }
        Ok(())
    }
}
