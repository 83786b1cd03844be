//! Shrinks an infeasible instance to instructions and relations of which none can be spared.

use std::sync::Arc;

use itertools::Itertools;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::program::Inst;
use oa_core::status::Status;
use oa_solution::Solution;

use super::settled::INSERTED;
use super::{CodeLine, Conflict, ConflictMember, reasons};
use crate::Options;
use crate::editable::{EditableInstance, Requirement};
use crate::reduction::shrink;
use crate::watch::{punctual, solving};

/// A search may take one of so many parts of the budget that is left.
const PARTS_PER_SEARCH: u32 = 8;

impl CodeLine {
    pub(super) fn of(editable: &EditableInstance, inst: Inst) -> Self {
        let data = &editable.program.insts[inst];
        let block = editable.program.blocks[data.block].label.clone();
        let mut text = data.text.clone();
        if data.line == INSERTED
            && let Some(comment) = data.comment()
        {
            text.extend([" ; near ", comment]);
        }
        Self {
            block,
            instruction: (data.line != INSERTED).then_some(data.line),
            text,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub options: &'a Options,
    pub budget: &'a Budget,
}

impl Judge<'_> {
    pub fn solve(self, instance: Instance, options: &Options) -> Result<Solution, Diagnostic> {
        // This thread has counted the instance already.
        let instance = Arc::new(Instance {
            bytes: 0,
            ..instance
        });
        let budget = self.budget.share(PARTS_PER_SEARCH);
        punctual(&instance, &budget, solving(options.clone()))
    }

    /// `None` if the search could not tell.
    pub fn is_feasible(self, editable: &EditableInstance) -> Option<bool> {
        let solution = self
            .solve(editable.instance().ok()?, &self.options.content_with_any())
            .ok()?;
        (solution.status != Status::Unknown).then_some(solution.status != Status::Infeasible)
    }

    /// The instance must be infeasible, and every step keeps it proved so. Also returns the
    /// conflict's relations.
    pub fn conflict(
        self,
        whole: &EditableInstance,
    ) -> Result<(Conflict, Vec<Requirement>), Diagnostic> {
        let mut minimal = true;
        let mut conflicts = |editable: EditableInstance| {
            let is_feasible = (!self.budget.is_spent()).then(|| self.is_feasible(&editable));
            minimal &= is_feasible.flatten().is_some();
            is_feasible.map(|is_feasible| is_feasible == Some(false))
        };
        let keeping = |insts: &[Inst]| {
            let mut editable = whole.keeping(insts);
            if self.options.reorder {
                editable.thaw_up_to_barriers();
            }
            editable
        };
        let insts = shrink(whole.insts(), |insts| conflicts(keeping(insts)));
        let editable = keeping(&insts);
        let all = insts
            .iter()
            .flat_map(|&inst| editable.requirements(inst))
            .collect_vec();
        let only = |kept: &[Requirement]| {
            editable.without(
                &all.iter()
                    .copied()
                    .filter(|own| !kept.contains(own))
                    .collect_vec(),
            )
        };
        let relations = shrink(all.clone(), |kept| conflicts(only(kept)));

        let member = |&inst: &Inst| ConflictMember {
            line: CodeLine::of(whole, inst),
            relations: relations
                .iter()
                .filter(|own| own.inst == inst)
                .map(|&own| editable.describe(own))
                .collect(),
        };
        let (instructions, core) = (insts.iter().map(member).collect_vec(), only(&relations));
        // Reasons quote the instructions as the user wrote them.
        let mut instance = core.instance()?;
        let written = instance
            .program
            .blocks
            .values()
            .flat_map(|block| block.insts.clone())
            .collect_vec();
        for (inst, member) in written.into_iter().zip(&instructions) {
            instance.program.insts[inst]
                .text
                .clone_from(&member.line.text);
        }
        let mut reasons = reasons::find(&instance);
        if self.options.reorder {
            for reason in &mut reasons {
                reason.insert_str(0, "in the given order, ");
            }
        }
        Ok((
            Conflict {
                instructions,
                minimal,
                reasons,
                instance: core.tree(),
            },
            relations,
        ))
    }
}
