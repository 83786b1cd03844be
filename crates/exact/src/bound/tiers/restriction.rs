//! The choices that make a tier, and the problem that they leave.

use cranelift_entity::SecondaryMap;
use itertools::{Itertools, iproduct};
use oa_core::cost::Cost;
use oa_core::program::{Block, Frozen, InstData, Program};
use oa_core::target::{FileId, Form, OpId, RegisterSet, Target};

use crate::model::Condition;

#[derive(Clone)]
pub struct Restriction {
    /// How many registers each file with occupancy costs keeps. All tiers list the same files, in
    /// one order.
    pub limits: Vec<(FileId, u32)>,
    /// The positions of the saves with slots that nothing may touch. The others are paid.
    unpaid: Vec<usize>,
    /// The block that sets the frame up.
    pub head: Block,
}

/// Whether every allocation touches the registers at this instruction.
fn must_touch(target: &Target, inst: &InstData, registers: &RegisterSet) -> bool {
    let touches = |form: &Form| {
        let mut places = form.operands.iter().map(|operand| &operand.place);
        registers.meets(&form.clobbers) || places.any(|place| place.without(registers).is_empty())
    };
    let op = &target.ops[inst.op];
    !op.pure && op.forms.iter().all(touches)
}

impl Restriction {
    /// The widest is the last. Choices that an instruction rules out are left out, and so are frames
    /// that are no rarer than the entry.
    pub fn all(target: &Target, program: &Program) -> Vec<Self> {
        let priced = target.files.iter();
        let priced = priced.filter(|(_, data)| !data.occupancy_costs.is_empty());
        let steps = priced.map(|(file, data)| {
            let counts = data.occupancy_costs.iter().map(|step| step.0);
            counts
                .chain(data.count)
                .map(|kept| (file, kept))
                .collect_vec()
        });

        let insts = || program.insts.values();
        let is_avoidable = |registers: &RegisterSet| {
            let mut distinct = insts().unique_by(|inst| inst.op);
            !distinct.any(|inst| must_touch(target, inst, registers))
        };
        let groups = target.saves.iter();
        let avoidable =
            groups.positions(|own| own.has_slots && own.cost > 0 && is_avoidable(&own.registers));
        let mut unpaid = avoidable.powerset().collect_vec();
        unpaid.reverse();

        let (framed, entry) = (target.framed(), program.entry());
        let mut heads = program.frames.clone();
        heads.retain(|&head| program.blocks[head].freq < program.blocks[entry].freq);
        if framed.is_empty() {
            heads.clear();
        }
        for inst in insts().unique_by(|inst| (inst.op, inst.block)) {
            if !heads.is_empty() && must_touch(target, inst, &framed) {
                heads.retain(|&head| program.dominance.dominates(head, inst.block));
            }
        }
        heads.push(entry);

        let limits = steps.multi_cartesian_product().collect_vec();
        let choices = iproduct!(limits, unpaid, heads);
        let restriction = |(limits, unpaid, head)| Self {
            limits,
            unpaid,
            head,
        };
        choices.map(restriction).collect()
    }

    pub fn price(&self, target: &Target, program: &Program) -> Cost {
        let [entry, head] = [program.entry(), self.head].map(|own| program.blocks[own].freq);
        let mut price = Cost::ZERO;
        for &(file, kept) in &self.limits {
            price += entry.times(target.files[file].occupancy_cost(kept));
        }
        for (position, group) in target.saves.iter().enumerate() {
            if group.has_slots && !self.unpaid.contains(&position) {
                price += head.times(group.cost);
            }
        }
        price
    }

    /// Whether the other allows each of its allocations.
    pub fn is_within(&self, other: &Self, program: &Program) -> bool {
        let mut limits = self.limits.iter().zip_eq(&other.limits);
        let mut unpaid = other.unpaid.iter();
        Condition::TierIsNoWider.is_met(limits.all(|(own, other)| own <= other))
            && Condition::TierHasNoMoreSlots.is_met(unpaid.all(|own| self.unpaid.contains(own)))
            && Condition::TierHasNoLargerFrame
                .is_met(program.dominance.dominates(other.head, self.head))
    }

    /// The problem without the price.
    pub fn apply(&self, whole: &Target, program: &Program) -> (Target, Program) {
        let (mut target, mut program) = (whole.clone(), program.clone());
        target.saves.retain(|group| !group.has_slots);
        for file in target.files.values_mut() {
            file.occupancy_costs.clear();
        }
        // A clobber does not count for occupancy.
        let limits = self.limits.iter();
        target.reserve(
            &limits
                .map(|&(file, kept)| whole.registers_after(file, kept))
                .collect(),
        );
        for &position in &self.unpaid {
            let registers = &whole.saves[position].registers;
            target.reserve(registers);
            let forms = target.ops.values_mut().flat_map(|op| &mut op.forms);
            for form in forms.chain(target.moves.values_mut().map(|mv| &mut mv.form)) {
                form.avoid(registers);
            }
        }
        program.frames.clear();
        if self.head != program.entry() {
            confine(&mut target, &mut program, self.head, whole.framed());
        }
        (target, program)
    }
}

/// Keeps every step out of the registers, unless `head` dominates it.
fn confine(target: &mut Target, program: &mut Program, head: Block, framed: RegisterSet) {
    let mut narrowed = SecondaryMap::<OpId, Option<OpId>>::new();
    for (block, data) in &mut program.blocks {
        if program.dominance.dominates(head, block) {
            continue;
        }
        data.frozen.resize(data.insts.len() + 1, Frozen::default());
        for frozen in &mut data.frozen {
            frozen.unframed.clone_from(&framed);
        }
        for &edge in &data.outgoing {
            program.edges[edge].frozen.unframed.clone_from(&framed);
        }
        // Narrow places tell the heuristics too. A pure op may still run again within the frame.
        for &inst in &data.insts {
            let op = &mut program.insts[inst].op;
            if !target.ops[*op].pure {
                *op = *narrowed[*op].get_or_insert_with(|| {
                    let mut own = target.ops[*op].clone();
                    own.forms.iter_mut().for_each(|form| form.avoid(&framed));
                    target.ops.push(own)
                });
            }
        }
    }
    (program.frames, program.unframed) = (vec![head], framed);
}
