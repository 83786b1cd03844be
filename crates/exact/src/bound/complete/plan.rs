//! A solution of the complete model, whose unnamed slots have no numbers yet. A step has them all
//! as slot 0, and a state has a value's copies in slots 0, 1 and so on.

use cranelift_entity::SecondaryMap;
use oa_analysis::{Held, Task};
use oa_core::allocation::Step;
use oa_core::program::Value;
use oa_core::target::Location;
use oa_milp::Assignment;
use smallvec::SmallVec;

use crate::model::{Choice, Copies, Frame, Gap, Model, Node, Point, Position};

#[derive(Clone, Debug)]
pub struct PlannedStep {
    pub step: Step,
    /// For a swap or a group move, the value that each def receives.
    pub arriving: Vec<Option<Value>>,
}

#[derive(Default)]
pub struct CompletePlan {
    pub states: SecondaryMap<Point, Vec<Held>>,
    /// `None` for a pure instruction that is left out.
    pub positions: SecondaryMap<Position, Option<PlannedStep>>,
    /// `None` where the solution used the gap's transfers, and not only its real steps.
    pub gaps: SecondaryMap<Gap, Option<Vec<PlannedStep>>>,
}

impl CompletePlan {
    pub fn read(model: &Model, assignment: &Assignment) -> Self {
        let layout = model.frame.layout;
        let reader = Reader { model, assignment };
        let mut plan = Self::default();
        for (node, data) in &layout.nodes {
            let held = reader.locations(node).map(|at| (at, data.value));
            plan.states[data.point].extend(held);
        }
        for (position, data) in &layout.positions {
            let before = |value| Some(&**model.copies(layout.node(data.before, value)));
            plan.positions[position] = reader.step(&model.choices[position], before);
        }
        for gap in layout.gaps.keys() {
            plan.gaps[gap] = reader.code(gap);
        }
        plan
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    model: &'a Model<'a>,
    assignment: &'a Assignment,
}

impl<'a> Reader<'a> {
    fn locations(self, node: Node) -> impl Iterator<Item = Location> {
        let (frame, copies) = (self.model.frame, self.model.copies(node));
        let cells = frame.cells.of(frame.value(node));
        let held = cells.filter(move |&(cell, _)| self.assignment.holds(&copies.in_cell(cell)));
        held.flat_map(move |(cell, data)| {
            let count = self.assignment.value(&copies.count(cell));
            nth_copies(frame.task, data.sample()).take(count as usize)
        })
    }

    fn code(self, gap: Gap) -> Option<Vec<PlannedStep>> {
        let layout = self.model.frame.layout;
        let has_transfer = layout
            .nodes_at(layout.gaps[gap].to)
            .filter_map(|(node, _)| self.model.transfers.get(&node))
            .flat_map(|transfer| transfer.written.values())
            .any(|written| self.assignment.holds(&written.count));
        if has_transfer {
            return None;
        }
        let steps = self.model.steps[gap].iter().filter_map(|step| {
            let before = |value| Some(&*step.held.iter().find(|held| held.0 == value)?.1);
            self.step(&step.choices, before)
        });
        Some(steps.collect())
    }

    /// `before` gives each value's copies before the step.
    fn step(
        self,
        choices: &[Choice],
        before: impl Fn(Value) -> Option<&'a Copies>,
    ) -> Option<PlannedStep> {
        let (Frame { task, cells, .. }, assignment) = (self.model.frame, self.assignment);
        let choice = Choice::taken(choices, assignment)?;
        let mut operands = SmallVec::new();
        for (operand, region) in choice.regions(assignment).into_iter().enumerate() {
            let value = task.operand_value(choice.action, operand);
            let options = cells.domain(value).cells_of(region);
            // A use that picked a whole zone reads any copy there.
            let copy = value.and_then(&before).and_then(|copies| {
                options
                    .clone()
                    .find(|&cell| assignment.holds(&copies.in_cell(cell)))
            });
            operands.push(cells.get(value, copy.unwrap_or(options.first())).sample());
        }
        let mut arriving = Vec::new();
        if !choice.carried.is_empty() {
            for operand in task.recipe(choice.action).defs() {
                let mut carried = choice.carried.iter();
                let found = carried.find(|(_, arrives)| assignment.holds(&arrives[operand]));
                arriving.push(found.map(|&(value, _)| value));
            }
        }
        Some(PlannedStep {
            step: Step {
                action: choice.action,
                operands,
            },
            arriving,
        })
    }
}

/// The locations that stand for a cell's first copy, its second and so on. Only unnamed slots have
/// more than one.
pub(super) fn nth_copies(task: &Task, first: Location) -> impl Iterator<Item = Location> {
    std::iter::once(first).chain((1..).map(move |index| task.slot(first, index)))
}
