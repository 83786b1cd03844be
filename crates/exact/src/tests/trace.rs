//! An allocation as a layout sees it: only the copies that are read later, and the writes that make
//! them.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use oa_analysis::Task;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::program::{Block, Value};
use oa_core::target::{Location, RegisterSet};

use super::random_walk::overwritten;
use crate::model::{Arrival, Gap, Layout, Node, Point, Position};

#[derive(Default)]
pub struct Trace {
    pub copies: SecondaryMap<Node, Vec<Location>>,
    /// What inserted code has written since the value's node before.
    pub writes: SecondaryMap<Node, Vec<Location>>,
    /// `None` for a pure instruction that is left out.
    pub positions: SecondaryMap<Position, Option<Step>>,
    /// What each gap costs when it runs.
    pub prices: SecondaryMap<Gap, u64>,
    pub written: RegisterSet,
}

/// Walks backwards through one block and its edges.
struct Tracer<'a> {
    task: &'a Task<'a>,
    layout: &'a Layout,
    trace: &'a mut Trace,
    needed: BTreeMap<Location, Value>,
    /// Where each value is next shown after a gap.
    next_nodes: BTreeMap<Value, Node>,
}

impl Trace {
    /// The allocation must be valid and tidy.
    pub fn new(task: &Task, layout: &Layout, allocation: &Allocation) -> Self {
        let written = allocation
            .steps()
            .flat_map(|step| overwritten(task, step))
            .collect();
        let mut trace = Self {
            written,
            ..Self::default()
        };
        for block in task.program.blocks.keys() {
            let mut tracer = Tracer {
                task,
                layout,
                trace: &mut trace,
                needed: BTreeMap::new(),
                next_nodes: BTreeMap::new(),
            };
            tracer.block(block, allocation);
        }
        trace
    }
}

impl Tracer<'_> {
    fn block(&mut self, block: Block, allocation: &Allocation) {
        let (program, layout) = (self.task.program, self.layout);
        let mut needed_by_edges = BTreeMap::new();
        for (gap, data) in layout.gaps.iter().filter(|(_, data)| data.block == block) {
            let Some(edge) = data.edge else { continue };
            let entry = allocation.entries[program.edges[edge].to].iter();
            self.needed = entry
                .filter_map(|&(at, value)| Some((at, program.before_binding(edge, value)?)))
                .collect();
            self.gap(gap, &allocation.edges[edge]);
            needed_by_edges.append(&mut self.needed);
        }
        self.needed = needed_by_edges;

        let is_position = |step: &Step| match step.action {
            Action::Run { inst, .. } => layout.positions.values().any(|own| own.inst == inst),
            _ => false,
        };
        let mut steps = &allocation.blocks[block][..];
        for (gap, data) in layout
            .gaps
            .iter()
            .rev()
            .filter(|(_, data)| data.block == block && data.edge.is_none())
        {
            let inserted;
            (steps, inserted) = steps.split_at(
                steps
                    .iter()
                    .rposition(is_position)
                    .map_or(0, |position| position + 1),
            );
            self.gap(gap, inserted);
            self.record(data.from);
            if let Arrival::Position(position) = layout.points[data.from].arrival
                && let Some((last, earlier)) = steps.split_last()
                && let Action::Run { inst, .. } = last.action
                && inst == layout.positions[position].inst
            {
                self.trace.positions[position] = Some(last.clone());
                self.undo(last);
                steps = earlier;
            }
        }
        assert!(steps.is_empty());
    }

    fn gap(&mut self, gap: Gap, steps: &[Step]) {
        let end = self.layout.gaps[gap].to;
        self.record(end);
        self.next_nodes
            .extend(self.layout.nodes_at(end).map(|(node, value)| (value, node)));
        for step in steps.iter().rev() {
            self.trace.prices[gap] += step.action.form(self.task.target, self.task.program).cost;
            for (at, value) in self.undo(step) {
                self.trace.writes[self.next_nodes[&value]].push(at);
            }
        }
    }

    fn record(&mut self, point: Point) {
        for (&at, &value) in &self.needed {
            match self.layout.node(point, value) {
                Some(node) => self.trace.copies[node].push(at),
                None => assert!(
                    self.layout.is_sparse,
                    "a value that is read later has no node"
                ),
            }
        }
    }

    /// Returns the copies that the step makes, and that are read later.
    fn undo(&mut self, step: &Step) -> Vec<(Location, Value)> {
        let (form, at) = (
            step.action.form(self.task.target, self.task.program),
            &step.operands,
        );
        let made: Vec<_> = form
            .defs()
            .filter_map(|def| Some((def, self.needed.remove(&at[def])?)))
            .collect();
        if let Action::Move { id, .. } = step.action {
            let source = |def| at[self.task.target.moves[id].source_of(def)];
            self.needed
                .extend(made.iter().map(|&(def, value)| (source(def), value)));
        } else {
            let uses = form
                .uses()
                .filter_map(|used| Some((at[used], self.task.operand_value(step.action, used)?)));
            self.needed.extend(uses);
        }
        made.into_iter()
            .map(|(def, value)| (at[def], value))
            .collect()
    }
}
