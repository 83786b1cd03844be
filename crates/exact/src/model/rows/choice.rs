//! One form of an instruction or a move, and the cells of its operands.

use itertools::Itertools;
use oa_core::allocation::Action;
use oa_core::program::{Frozen, Value};
use oa_milp::{Assignment, Sum};

use super::relations::disjoint;
use crate::model::{
    Candidate, CellIndex, Condition, Frame, Model, Position, PositionData, Price, Region, relate,
};

/// Somewhere that an operand can be, and whether it is there.
#[derive(Clone)]
pub struct Pick {
    /// In the domain of the operand's value. A plain use only picks a zone, if all of it will do.
    pub region: Region,
    pub picked: Sum,
}

#[derive(Clone)]
pub struct Choice {
    pub action: Action,
    pub chosen: Sum,
    /// Each operand has exactly one pick if the choice is taken, and none otherwise.
    pub operands: Vec<Vec<Pick>>,
    /// For a swap or a group move: whether each value arrives in each def.
    pub carried: Vec<(Value, Vec<Sum>)>,
}

impl Choice {
    pub fn taken<'c>(choices: &'c [Self], assignment: &Assignment) -> Option<&'c Self> {
        choices
            .iter()
            .find(|choice| assignment.holds(&choice.chosen))
    }

    /// How many of the choices are taken.
    pub fn count_taken<'c>(choices: impl IntoIterator<Item = &'c Self>) -> Sum {
        Sum::of(choices.into_iter().map(|choice| &choice.chosen))
    }

    /// Where each operand of a taken choice is.
    pub fn regions(&self, assignment: &Assignment) -> Vec<Region> {
        let region = |picks: &Vec<Pick>| {
            let pick = picks.iter().find(|pick| assignment.holds(&pick.picked));
            pick.expect("each operand of a taken choice has a pick")
                .region
        };
        self.operands.iter().map(region).collect()
    }
}

impl Model<'_> {
    /// **Forms.** An instruction takes one form, and pays for it. A pure one may take none.
    ///
    /// ```text
    /// Σ chosen = 1
    /// ```
    pub(super) fn add_forms(&mut self, position: Position) {
        let task = self.frame.task;
        let &PositionData { inst, freq, .. } = &self.frame.layout.positions[position];
        let frozen = task.program.frozen_before(inst).for_instructions();
        let possible = task
            .forms(inst)
            .map(|(form, _)| Action::Run { inst, form })
            .filter_map(|action| Some((action, self.options(action, &frozen)?)))
            .collect_vec();
        self.formula.topic(("forms", position));
        let is_optional = Condition::PureInstructionIsOptional.applies(task.is_pure(inst));
        let is_forced = possible.len() == 1 && !is_optional;
        for (action, options) in possible {
            let chosen = if is_forced {
                Sum::from(1)
            } else {
                self.formula.flag().into()
            };
            self.charge(&chosen, Price::of(task.recipe(action).cost).at(freq));
            let choice = self.add_choice(action, chosen, options);
            self.choices[position].push(choice);
        }
        let taken = Choice::count_taken(&self.choices[position]);
        self.formula.at_most(i64::from(!is_optional), &taken);
        self.formula.at_most(taken, 1);
    }

    /// The regions that each operand can pick, unless one has none.
    pub(super) fn options(&self, action: Action, frozen: &Frozen) -> Option<Vec<Vec<Region>>> {
        if frozen
            .unframed
            .meets(&self.frame.task.recipe(action).clobbers)
        {
            return None;
        }
        let mut options = Vec::new();
        for operand in 0..self.frame.task.recipe(action).operands.len() {
            let regions = self.regions_of_operand(action, operand, frozen);
            if regions.is_empty() {
                return None;
            }
            options.push(regions);
        }
        Some(options)
    }

    fn regions_of_operand(&self, action: Action, operand: usize, frozen: &Frozen) -> Vec<Region> {
        let Frame { task, cells, .. } = self.frame;
        let (recipe, value) = (task.recipe(action), task.operand_value(action, operand));
        let domain = cells.domain(value);
        // Which copy such an operand takes can matter to others.
        let is_linking = task.needs_exact_location(action, operand);
        // No row needs to know the cell of a plain use.
        let is_plain_use = recipe.uses().contains(&operand)
            && !is_linking
            && (value.is_some() || recipe.temps().is_empty());
        let accepts = |cell: CellIndex| {
            let data = cells.get(value, cell);
            let lacks_a_name = data.is_unlimited && is_linking && self.names_slots;
            recipe.place(operand).contains(data.sample())
                && task.admits(value, data.sample())
                && !frozen.forbids(data.sample())
                && !lacks_a_name
        };
        let mut regions = Vec::new();
        for zone in domain.zones() {
            let all = domain.cells_of(zone);
            if is_plain_use && all.len() > 1 && all.clone().all(accepts) {
                regions.push(zone.into());
            } else {
                let accepted = all.filter(|&cell| accepts(cell));
                regions.extend(accepted.map(|cell| Region {
                    zone,
                    cell: Some(cell),
                }));
            }
        }
        // An undefined use reads whatever is there, so one region is as good as another.
        if is_plain_use && value.is_none() {
            regions.truncate(1);
        }
        regions
    }

    /// Each operand of a taken form is in one region, and the operands keep their relations.
    ///
    /// ```text
    /// Σ picked = chosen
    /// ```
    pub(super) fn add_choice(
        &mut self,
        action: Action,
        chosen: Sum,
        options: Vec<Vec<Region>>,
    ) -> Choice {
        let mut operands = Vec::new();
        for regions in options {
            let mut picks = Vec::new();
            for &region in &regions {
                let picked = if regions.len() == 1 {
                    chosen.clone()
                } else {
                    self.formula.flag().into()
                };
                picks.push(Pick { region, picked });
            }
            self.formula
                .equal(Sum::of(picks.iter().map(|pick| &pick.picked)), &chosen);
            operands.push(picks);
        }
        let choice = Choice {
            action,
            chosen,
            operands,
            carried: Vec::new(),
        };
        self.relate_operands(&choice);
        choice
    }

    fn relate_operands(&mut self, choice: &Choice) {
        let (frame, action) = (self.frame, choice.action);
        let recipe = frame.task.recipe(action);
        // A temp overlaps no use. Capacity already says so of the uses that have a value.
        let undefined = recipe
            .uses()
            .filter(|&operand| frame.task.operand_value(action, operand).is_none());
        let apart = undefined
            .cartesian_product(recipe.temps())
            .map(|(a, b)| disjoint(a, b));
        for pair in recipe.pairs.iter().copied().chain(apart) {
            let [a, b] = [pair.a, pair.b].map(|operand| candidates(frame, choice, operand));
            relate(&mut self.formula, &pair, &choice.chosen, &a, &b);
        }
    }
}

/// The cells that an operand can pick.
pub(super) fn candidates<'a>(
    frame: Frame<'a>,
    choice: &Choice,
    operand: usize,
) -> Vec<Candidate<'a>> {
    let value = frame.task.operand_value(choice.action, operand);
    let candidate = |pick: &Pick| {
        let cell = frame.cells.get(value, pick.region.cell?);
        Some(Candidate {
            locations: &cell.locations,
            is_unlimited: cell.is_unlimited,
            picked: pick.picked.clone(),
        })
    };
    choice.operands[operand]
        .iter()
        .filter_map(candidate)
        .collect()
}
