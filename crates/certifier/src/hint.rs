//! What the best allocation tells of where to look. A row that it keeps with room to spare does not
//! raise an LP's bound.

use std::collections::BTreeSet;

use oa_certificate::format::{Point, Supply};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::target::{Location, RegisterSet};

use crate::points;
use crate::subject::Subject;

#[derive(Default)]
pub struct Hint {
    /// By block and point, the registers that are in use. It is empty without an allocation.
    in_use: Vec<Vec<RegisterSet>>,
    /// The registers with a price that it does not write.
    unpaid: RegisterSet,
}

impl Hint {
    pub fn new(subject: &Subject, allocation: &Allocation) -> Self {
        let Subject {
            target, program, ..
        } = subject;
        let mut in_use = Vec::new();
        for (block, data) in &program.blocks {
            let mut live = BTreeSet::new();
            for &edge in &data.outgoing {
                let entry = &allocation.entries[program.edges[edge].to];
                let mut own = entry.iter().map(|&(at, _)| at).collect();
                for step in allocation.edges[edge].iter().rev() {
                    step_back(subject, step, &mut own);
                }
                live.append(&mut own);
            }
            let mut own = vec![None; points::end(program, block).1 + 1];
            let last = own.len() - 1;
            own[last] = Some(live.iter().copied().collect());
            for step in allocation.blocks[block].iter().rev() {
                let Action::Run { inst, .. } = step.action else {
                    step_back(subject, step, &mut live);
                    continue;
                };
                let (at, form) = (
                    points::instruction(program, inst),
                    step.action.form(target, program),
                );
                let written = || {
                    form.defs()
                        .chain(form.temps())
                        .map(|own| step.operands[own])
                };
                own[points::after(at).1] = Some(live.iter().copied().chain(written()).collect());
                step_back(subject, step, &mut live);
                let is_early = !form.temps().is_empty() || !form.relations.is_empty();
                let early = written().filter(|_| is_early);
                own[points::before(at).1] = Some(live.iter().copied().chain(early).collect());
                checkpoint(live.len());
            }
            // A pure instruction that is left out changes nothing.
            let mut latest: RegisterSet = live.into_iter().collect();
            let fill = |own: Option<RegisterSet>| {
                latest = own.unwrap_or_else(|| latest.clone());
                latest.clone()
            };
            in_use.push(own.into_iter().map(fill).collect());
        }
        let mut written = Vec::new();
        for step in allocation.steps() {
            written.extend(
                step.operands
                    .iter()
                    .chain(step.action.form(target, program).clobbers.runs()),
            );
        }
        let (written, framed): (RegisterSet, _) = (written.into_iter().collect(), target.framed());
        let finite = framed
            .runs()
            .iter()
            .filter(|run| !target.is_unlimited(run.file));
        let unpaid = finite
            .flat_map(|run| run.registers())
            .filter(|&own| !written.overlaps(own));
        Self {
            in_use,
            unpaid: unpaid.collect(),
        }
    }

    /// Whether the allocation has no register of the pool to spare, as far as that is known.
    pub fn is_full(&self, point: Point, pool: &RegisterSet, supply: Supply) -> bool {
        let Some(in_use) = self
            .in_use
            .get(point.0)
            .and_then(|block| block.get(point.1))
        else {
            return true;
        };
        let count =
            |set: &RegisterSet| set.runs().iter().map(|&run| pool.overlap(run)).sum::<u32>();
        match supply {
            Supply::All => count(in_use) == pool.len(),
            Supply::Saved => count(in_use) + count(&self.unpaid) >= pool.len(),
            Supply::Reached(_) => true,
        }
    }
}

fn step_back(subject: &Subject, step: &Step, live: &mut BTreeSet<Location>) {
    let form = step.action.form(subject.target, subject.program);
    // A swap has no uses, and leaves as many registers taken.
    if matches!(step.action, Action::Move { id, .. } if subject.target.moves[id].is_swap) {
        return;
    }
    for def in form.defs() {
        live.remove(&step.operands[def]);
    }
    let has_value = |&operand: &usize| match step.action {
        Action::Run { inst, .. } => subject.program.insts[inst].operand_value(operand).is_some(),
        _ => true,
    };
    live.extend(
        form.uses()
            .filter(has_value)
            .map(|operand| step.operands[operand]),
    );
}
