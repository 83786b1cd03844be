//! One real step of inserted code: any move or a rematerialisation, with all that it needs
//! and destroys. It has the rows of an instruction whose forms are all that could be inserted.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;
use oa_core::allocation::Action;
use oa_core::budget::{Budget, Stopped};
use oa_core::program::Value;
use oa_core::target::{Lane, Move};
use oa_milp::Sum;

use super::capacity::Occupancy;
use super::choice::candidates;
use super::passage::{Consumption, Passage};
use super::relations::require;
use crate::model::{
    CellIndex, Choice, Copies, Frame, Gap, Model, Pick, Price, written_early, written_late,
};

#[derive(Clone)]
pub struct RealStep {
    /// Each value's copies before it.
    pub held: Vec<(Value, Rc<Copies>)>,
    pub choices: Vec<Choice>,
}

/// What the choices of a step write, and what its swaps take away.
#[derive(Default)]
struct Effects {
    arrivals: BTreeMap<Value, Vec<Pick>>,
    departures: Consumption,
}

impl Model<'_> {
    /// Replaces the copies in `held` by those after the step, and returns whether it is taken.
    pub(super) fn add_step(
        &mut self,
        gap: Gap,
        held: &mut [(Value, Rc<Copies>)],
        budget: &Budget,
    ) -> Result<Sum, Stopped> {
        let (frame, task) = (self.frame, self.frame.task);
        assert!(
            frame.cells.are_complete(),
            "a step needs a cell for each location"
        );
        let mut choices = Vec::new();
        let mut effects = Effects::default();
        for action in task.insertions(&held.iter().map(|&(value, _)| value).collect_vec()) {
            let Some(options) = self.options(action, &frame.layout.gaps[gap].frozen) else {
                continue;
            };
            let chosen = self.formula.flag();
            self.charge_gap(gap, chosen, Price::of(task.recipe(action).cost));
            let mut choice = self.add_choice(action, chosen.into(), options);
            match task.operand_value(action, 0) {
                Some(value) => effects
                    .arrivals
                    .entry(value)
                    .or_default()
                    .extend_from_slice(&choice.operands[0]),
                None => self.add_lanes(&mut choice, held, &mut effects),
            }
            choices.push(choice);
            budget.afford(self.formula.estimated_bytes())?;
        }

        let (mut before, mut after) = (Occupancy::default(), Occupancy::default());
        before.add_operands(frame, &choices, written_early);
        after.add_operands(frame, &choices, written_late);
        let has_early_writes = choices
            .iter()
            .any(|choice| !written_early(task.recipe(choice.action)).is_empty());
        let mut passages = Vec::new();
        for (value, copies) in held {
            let value = *value;
            let survivors = self.new_copies(value, None);
            self.keep(value, &survivors, copies);
            after.add_copies(frame, value, &survivors);
            if has_early_writes {
                before.add_copies(frame, value, copies);
            }
            let arrivals = effects.arrivals.get(&value).into_iter().flatten();
            let next = survivors.with_writes(frame.cells.domain(value), arrivals);
            passages.push(Passage {
                value,
                before: std::mem::replace(copies, Rc::new(next)),
                survivors: Some(Rc::new(survivors)),
            });
        }
        self.pass(&choices, &passages, effects.departures);
        self.limit(before);
        self.limit(after);

        let taken = Choice::count_taken(&choices);
        let held = passages
            .into_iter()
            .map(|passage| (passage.value, passage.before))
            .collect();
        self.steps[gap].push(RealStep { held, choices });
        Ok(taken)
    }

    /// A value arrives in a lane of a swap or a group move only if it leaves the lane's source, where
    /// it was. Only a swap takes it away from there.
    ///
    /// ```text
    /// Σ arrives ≤ Σ leaves        leaves ≤ present
    /// ```
    fn add_lanes(
        &mut self,
        choice: &mut Choice,
        held: &[(Value, Rc<Copies>)],
        effects: &mut Effects,
    ) {
        let Action::Move { id, .. } = choice.action else {
            unreachable!("any other step has a value")
        };
        let mv = &self.frame.task.target.moves[id];
        if mv.is_swap {
            // The operands are interchangeable, so the first is the lower.
            let [first, second] = [0, 1].map(|operand| candidates(self.frame, choice, operand));
            require(
                &mut self.formula,
                &choice.chosen,
                &first,
                &second,
                |a, b| {
                    a.locations[0].width == b.locations[0].width && a.locations[0] < b.locations[0]
                },
            );
        }

        choice.carried = held
            .iter()
            .map(|&(value, _)| (value, vec![Sum::default(); mv.form.def_count]))
            .collect();
        for Lane { to, from } in mv.lanes() {
            let mut leaving = vec![Sum::default(); held.len()];
            for pick in &choice.operands[from] {
                let mut occupants = Sum::default();
                for (index, cell) in self.possible_occupants(mv, pick, held) {
                    let (value, copies) = &held[index];
                    let leaves = self.formula.flag();
                    self.formula.at_most(leaves, copies.in_cell(cell));
                    if mv.is_swap {
                        *effects.departures.entry((*value, cell)).or_default() += leaves;
                    }
                    leaving[index] += leaves;
                    occupants += leaves;
                }
                // A location holds one value.
                self.formula.at_most(occupants, &pick.picked);
            }
            for pick in &choice.operands[to] {
                let mut occupants = Sum::default();
                for (index, cell) in self.possible_occupants(mv, pick, held) {
                    let value = held[index].0;
                    let arrives = self.formula.flag();
                    let region = self.frame.cells.domain(value).region_of(cell);
                    effects.arrivals.entry(value).or_default().push(Pick {
                        region,
                        picked: arrives.into(),
                    });
                    choice.carried[index].1[to] += arrives;
                    occupants += arrives;
                }
                self.formula.at_most(occupants, &pick.picked);
            }
            for ((_, arriving), leaving) in choice.carried.iter().zip(leaving) {
                self.formula.at_most(&arriving[to], leaving);
            }
        }
    }

    /// The values that the move carries, and that can be where an operand of it is: each by its index
    /// in `held`, with that cell of its own domain.
    fn possible_occupants(
        &self,
        mv: &Move,
        pick: &Pick,
        held: &[(Value, Rc<Copies>)],
    ) -> Vec<(usize, CellIndex)> {
        let Frame { task, cells, .. } = self.frame;
        let picked = cells
            .domain(None)
            .cell(pick.region.cell.expect("a lane picks a cell"));
        let mut occupants = Vec::new();
        for (index, &(value, _)) in held.iter().enumerate() {
            if let Some(cell) = cells.domain(value).find_cell(picked)
                && task.admits(Some(value), cells.all[picked].sample())
                && mv.carries(task.ty(value))
            {
                occupants.push((index, cell));
            }
        }
        occupants
    }
}
