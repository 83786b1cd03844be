//! Maps an allocation into a model. What the allocation decides is fixed, and a solver fills in the
//! helper variables.

use oa_core::allocation::{Action, Step};
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::target::Location;
use oa_milp::{Formula, Optimiser, Query, SatSolver, Sum};

use super::trace::Trace;
use crate::model::{Arrival, CellData, Choice, Frame, Model, Node, Position, Price, Weight};

/// How much of an allocation a model has to take as it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Fidelity {
    /// Every copy and every write.
    Exact,
    /// The copies at anchored nodes, since moves may be pushed about between those.
    AtAnchors,
    /// Of those, the ones before and after instructions, since gaps may be merged.
    AtPositions,
}

pub struct Mapping<'a> {
    pub model: &'a Model<'a>,
    pub fidelity: Fidelity,
    /// The model's slots have names of their own, so the solver renames the allocation's.
    pub renames_slots: bool,
}

impl Mapping<'_> {
    /// Whether the allocation keeps every row, at no more than its cost.
    pub fn accepts(&self, trace: &Trace, cost: Cost) -> bool {
        let Frame {
            layout,
            cells,
            merged,
            ..
        } = self.model.frame;
        let mut formula = self.model.formula.clone();
        for position in layout.positions.keys() {
            self.fix_position(&mut formula, position, trace.positions[position].as_ref());
        }
        for (node, data) in layout
            .nodes
            .iter()
            .filter(|&(node, _)| merged.anchors().is_anchored(node))
        {
            let point = &layout.points[data.point];
            let is_after_position = matches!(point.arrival, Arrival::Position(_));
            // A def is where its operand is, whether or not that copy is read.
            let is_def = is_after_position && data.source.is_none();
            if !is_def
                && (self.fidelity != Fidelity::AtPositions
                    || is_after_position
                    || point.departure.is_some())
            {
                self.fix_copies(&mut formula, node, &trace.copies[node]);
            }
        }
        for (pool, &saved) in self.model.saved.iter().filter(|(_, saved)| saved.is_some()) {
            let paid = cells.pools[pool]
                .registers
                .registers()
                .filter(|&register| trace.written.overlaps(register));
            formula.equal(saved, paid.count() as i64);
        }
        if self.fidelity == Fidelity::Exact {
            self.limit_writes(&mut formula, trace);
        }

        let (budget, weight) = (Budget::default(), Weight::of(cost).raw());
        let mut query = Query {
            ceiling: weight + 1,
            enough: weight,
            ..Query::new(&budget, 0)
        };
        let image = Optimiser::Sat(SatSolver::Cadical)
            .minimise(&formula, &mut query)
            .expect("the budget has no limit");
        image.is_some_and(|image| formula.accepts(&image) && formula.weigh(&image) <= weight)
    }

    fn holds(&self, cell: &CellData, at: Location) -> bool {
        let first = cell.locations[0];
        if self.model.frame.task.is_slot(at) {
            (first.file, first.width) == (at.file, at.width)
        } else {
            cell.locations.contains(&at)
        }
    }

    fn fix_position(&self, formula: &mut Formula, position: Position, step: Option<&Step>) {
        let (Frame { task, cells, .. }, choices) =
            (self.model.frame, &self.model.choices[position]);
        let Some(step) = step else {
            return formula.equal(Sum::of(choices.iter().map(|choice| &choice.chosen)), 0);
        };
        let is_taken = |choice: &&Choice| {
            let (recipe, Action::Run { inst, form }) = (task.recipe(choice.action), choice.action)
            else {
                return false;
            };
            step.action
                == Action::Run {
                    inst,
                    form: recipe.case_of.unwrap_or(form),
                }
                && step
                    .operands
                    .iter()
                    .enumerate()
                    .all(|(operand, &at)| recipe.place(operand).contains(at))
        };
        let Some(choice) = choices.iter().find(is_taken) else {
            return formula.equal(0, 1);
        };
        formula.equal(&choice.chosen, 1);
        let recipe = task.recipe(choice.action);
        for (operand, &at) in step.operands.iter().enumerate() {
            let value = task.operand_value(choice.action, operand);
            // The model offers one region to an undefined use that nothing else depends on.
            if value.is_none()
                && recipe.uses().contains(&operand)
                && !recipe.is_related(operand)
                && recipe.temps().is_empty()
            {
                continue;
            }
            let picks = choice.operands[operand].iter();
            let picks = picks.filter(|pick| {
                cells
                    .domain(value)
                    .cells_of(pick.region)
                    .any(|cell| self.holds(cells.get(value, cell), at))
            });
            formula.equal(Sum::of(picks.map(|pick| &pick.picked)), 1);
        }
    }

    fn fix_copies(&self, formula: &mut Formula, node: Node, copies: &[Location]) {
        let Frame {
            task,
            layout,
            cells,
            ..
        } = self.model.frame;
        let (value, image) = (layout.nodes[node].value, self.model.copies(node));
        let has_cells = copies
            .iter()
            .all(|&at| cells.of(value).any(|(_, data)| self.holds(data, at)));
        formula.equal(i64::from(has_cells), 1);
        for (cell, data) in cells.of(value) {
            let count = copies.iter().filter(|&&at| self.holds(data, at)).count() as i64;
            if self.renames_slots && task.is_slot(data.sample()) {
                let zone = cells.domain(value).region_of(cell).zone;
                formula.equal(image.in_zone(zone), count.min(1));
            } else {
                let most = cells.most_copies(value, cell);
                formula.equal(image.count(cell), count.min(most.into()));
            }
        }
    }

    /// No write is made up, and no gap pays for another's.
    fn limit_writes(&self, formula: &mut Formula, trace: &Trace) {
        let Frame { layout, cells, .. } = self.model.frame;
        for (&node, transfer) in &self.model.transfers {
            for (cell, written) in &transfer.written {
                let cell = cells.get(layout.nodes[node].value, cell);
                formula.at_most(
                    &written.count,
                    trace.writes[node]
                        .iter()
                        .filter(|&&at| self.holds(cell, at))
                        .count() as i64,
                );
            }
        }
        // A sparse layout charges a gap for those that a value skips.
        if layout.is_sparse {
            return;
        }
        for gap in layout.gaps.keys() {
            let charged = Sum::of(
                self.model.charges[gap]
                    .iter()
                    .map(|(count, price)| count.clone() * price.parts() as i32),
            );
            formula.at_most(charged, Price::of(trace.prices[gap]).parts() as i64);
        }
    }
}
