//! Places one instruction's operands, and makes way for them.

use itertools::Itertools;
use oa_analysis::{Held, State};
use oa_core::allocation::{Action, Step};
use oa_core::program::Inst;
use oa_core::target::RegisterSet;

use super::Scan;
use crate::greedy::outlook::{OperandPrices, Outlook};
use crate::greedy::room::{RoomyPrices, missing_holes};
use crate::placing::place;

impl Scan<'_> {
    /// Chooses the step that runs an instruction, and writes the code before it.
    pub(super) fn prepare(
        &mut self,
        state: &mut State,
        inst: Inst,
        outlook: Outlook,
        pinned: &State,
    ) -> Option<Step> {
        let placements = self.placements(state, inst, outlook, pinned);
        placements
            .into_iter()
            .find(|step| self.make_way(state, step, outlook).is_some())
    }

    /// The same, once the free registers have been gathered into runs.
    pub(super) fn prepare_by_compacting(
        &mut self,
        state: &mut State,
        inst: Inst,
        outlook: Outlook,
        pinned: &State,
    ) -> Option<Step> {
        for (_, recipe) in self.task.forms(inst) {
            let nothing = RegisterSet::default();
            let goal = self.goal(&[], &nothing, outlook);
            let steps = &mut self.allocation.blocks[outlook.block];
            let mut has_compacted = false;
            for holes in missing_holes(self.task, recipe, state) {
                has_compacted |= self.shuffler.compact(state, &holes, &goal, steps).is_some();
            }
            if has_compacted && let Some(step) = self.prepare(state, inst, outlook, pinned) {
                return Some(step);
            }
        }
        None
    }

    /// The same, with any placement that leaves room for the other values.
    pub(super) fn prepare_by_rearranging(
        &mut self,
        state: &mut State,
        inst: Inst,
        outlook: Outlook,
        pinned: &State,
    ) -> Option<Step> {
        for (form, _) in self.task.forms(inst) {
            let action = Action::Run { inst, form };
            let prices = RoomyPrices::new(OperandPrices {
                outlook,
                shuffler: &self.shuffler,
                state,
                pinned,
                action,
            });
            let fresh_slot = self.shuffler.first_fresh_slot();
            let Some((_, step)) = place(self.task, action, &prices, fresh_slot) else {
                continue;
            };
            let (wanted, doomed) = self.needs_of(&step);
            let goal = self.goal(&wanted, &doomed, outlook);
            let steps = &mut self.allocation.blocks[outlook.block];
            let rearranged = self.shuffler.rearrange(state, &goal, &outlook, steps);
            if rearranged.is_some() && self.make_way(state, &step, outlook).is_some() {
                return Some(step);
            }
        }
        None
    }

    /// The copies that a step reads, and the registers that it destroys. Its slots are taken.
    fn needs_of(&mut self, step: &Step) -> (Vec<Held>, RegisterSet) {
        for &at in step.operands.iter().filter(|&&at| self.task.is_slot(at)) {
            self.shuffler.note_written(at);
        }
        let recipe = self.task.recipe(step.action);
        let read = |operand| {
            let value = self.task.operand_value(step.action, operand)?;
            Some((step.operands[operand], value))
        };
        let written = recipe.written().map(|operand| step.operands[operand]);
        let doomed = written.chain(recipe.clobbers.runs().iter().copied());
        (recipe.uses().filter_map(read).collect(), doomed.collect())
    }

    /// Writes the code before a step.
    fn make_way(&mut self, state: &mut State, step: &Step, outlook: Outlook) -> Option<()> {
        let (wanted, doomed) = self.needs_of(step);
        self.shuffle(state, &wanted, &doomed, outlook)?;
        let is_terminator =
            matches!(step.action, Action::Run { inst, .. } if self.task.is_terminator(inst));
        if is_terminator && self.fixed_edges(outlook.block).next().is_some() {
            self.pin_exits(state, outlook, &wanted, &doomed)?;
        }
        Some(())
    }

    /// The best placement of each form, cheapest first.
    fn placements(&self, state: &State, inst: Inst, outlook: Outlook, pinned: &State) -> Vec<Step> {
        let placed = self.task.forms(inst).filter_map(|(form, recipe)| {
            let action = Action::Run { inst, form };
            let prices = OperandPrices {
                outlook,
                shuffler: &self.shuffler,
                state,
                pinned,
                action,
            };
            let (price, step) =
                place(self.task, action, &prices, self.shuffler.first_fresh_slot())?;
            let has_rival = self.task.forms(inst).nth(1).is_some();
            // Without another form to choose, what this one clobbers decides nothing.
            let clobbered = if has_rival {
                recipe.clobbers.runs()
            } else {
                &[]
            };
            let clobbering: f64 = clobbered
                .iter()
                .map(|&run| prices.displacement(run, None))
                .sum();
            Some((price + clobbering + recipe.cost as f64, step))
        });
        // At the least cost of any form, nothing has to move. That cannot be beaten, and only a
        // terminator's edges could make it fail.
        let least = if self.task.is_terminator(inst) {
            None
        } else {
            self.task.forms(inst).map(|(_, recipe)| recipe.cost).min()
        };
        let is_perfect =
            |price: f64| least.is_some_and(|least| least < 1 << 32 && price == least as f64);
        let placed = placed.take_while_inclusive(|&(price, _)| !is_perfect(price));
        placed
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, step)| step)
            .collect()
    }
}
