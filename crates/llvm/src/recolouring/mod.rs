//! Renames an allocation's registers, so that its instructions get their short encodings, and later
//! passes can join them. It adds no code and no save, so under `speed` it only breaks ties.

mod lists;
mod ranges;
mod search;

use std::time::Duration;

use itertools::Itertools;
use oa_analysis::{Task, tidy};
use oa_checker::suits;
use oa_core::allocation::{Action, Allocation, Step};
use oa_search::orders::{self, Permutation};
use search::Search;

use super::encodings;
use super::forms::Encoding;
use super::translation::Translation;

impl Translation<'_> {
    /// It costs no more than the allocation, which must be valid. Without a seed, registers are only
    /// taken in LLVM's order.
    pub fn recoloured(
        &self,
        allocation: &Allocation,
        seed: Option<u64>,
        patience: Option<Duration>,
    ) -> Allocation {
        let mut own = allocation.clone();
        for step in own.steps_mut() {
            if let Action::Run { inst, form } | Action::Remat { inst, form } = &mut step.action {
                *form = self.operation(*inst).1[*form].long.unwrap_or(*form);
            }
        }
        let mut search = Search::new(self, &own);
        if let Some(seed) = seed {
            search.anneal(seed, patience);
        }
        search.settle();
        search.apply(&mut own);
        for step in own.steps_mut() {
            self.shorten(step);
        }
        let is_idle = |step: &Step| {
            matches!(step.action, Action::Move { .. }) && step.operands.iter().all_equal()
        };
        for steps in own.blocks.values_mut().chain(own.edges.values_mut()) {
            steps.retain(|step| !is_idle(step));
        }
        let own = self.tidied(own);
        let renamed = self
            .price(&own)
            .expect("renaming keeps an allocation valid");
        if self
            .price(allocation)
            .is_ok_and(|earlier| renamed <= earlier)
        {
            own
        } else {
            allocation.clone()
        }
    }

    fn tidied(&self, mut allocation: Allocation) -> Allocation {
        let (target, program) = (&self.instance.target, &self.instance.program);
        if allocation.orders.is_empty() {
            tidy(&Task::new(target, program), &mut allocation);
            return allocation;
        }
        let permutation = Permutation::new(program, &orders::of(program, &allocation));
        let mut own = permutation.apply(allocation);
        tidy(&Task::new(target, &permutation.program(program)), &mut own);
        permutation.undo(program, own)
    }

    fn shorten(&self, step: &mut Step) {
        let (Action::Run { inst, form } | Action::Remat { inst, form }) = &mut step.action else {
            return;
        };
        let target = &self.instance.target;
        let forms = &target.ops[self.instance.program.insts[*inst].op].forms;
        let shorts = self
            .operation(*inst)
            .1
            .iter()
            .positions(|own| own.long == Some(*form));
        let fitting = shorts.filter(|&short| suits(target, &forms[short], &step.operands));
        *form = fitting
            .min_by_key(|&short| forms[short].cost)
            .unwrap_or(*form);
    }

    fn encodings_of(&self, step: &Step) -> Vec<Vec<Encoding>> {
        let target = &self.instance.target;
        let mut lists = match step.action {
            Action::Run { inst, form } | Action::Remat { inst, form } => {
                let (operation, variants) = self.operation(inst);
                operation.encodings(self.function, &variants[form])
            }
            Action::Move {
                value: Some(value), ..
            } => {
                let registers = step
                    .operands
                    .iter()
                    .positions(|at| !target.is_unlimited(at.file));
                let registers = registers.collect_vec();
                let bits = 8 * self.name(value).bytes;
                let saving =
                    encodings::of_move(self.function.architecture(), bits, registers.len() < 2);
                let place = |operand: usize| {
                    let at = self.in_geometry(step.operands[operand]);
                    (operand, self.geometry.first_eight(at))
                };
                let places = registers.into_iter().map(place).collect();
                vec![vec![Encoding {
                    saving,
                    places,
                    tie: None,
                }]]
            }
            Action::Move { .. } | Action::Swap { .. } => Vec::new(),
        };
        for (_, place) in lists.iter_mut().flatten().flat_map(|own| &mut own.places) {
            for at in place {
                *at = self.in_instance(*at);
            }
        }
        lists
    }
}
