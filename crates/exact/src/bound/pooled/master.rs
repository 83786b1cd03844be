//! The pooled model as the rounds have refined it. Each round encodes it anew.

use std::collections::BTreeSet;

use oa_analysis::Task;
use oa_core::budget::{Budget, Stopped};
use oa_milp::Basis;

use super::crowds;
use super::pressure::PressureViolation;
use crate::bound::cuts;
use crate::bound::cuts::{Claims, Cut};
use crate::model::{
    Anchors, Cells, Counting, Detail, Focus, Frame, Layout, MergedNodes, Model, Webs,
};

/// Building and reading a model takes about as long as one simplex iteration for so many rows.
const ROWS_PER_WORK: usize = 40;

/// Invariant: the nodes that a cut wants anchored are anchored, those that it wants counted are
/// counted, and the writes that it mentions are shown.
pub struct Master<'a> {
    layout: &'a Layout,
    webs: &'a Webs,
    focus: Focus,
    anchors: Anchors,
    cuts: BTreeSet<Cut>,
    /// Where the last LP ended.
    pub basis: Basis,
    pub merges_nodes: bool,
}

/// The parts of a [`Frame`] that change from round to round.
pub struct Outline {
    pub cells: Cells,
    pub merged: MergedNodes,
}

impl<'a> Master<'a> {
    pub fn new(task: &Task, layout: &'a Layout, webs: &'a Webs) -> Self {
        let focus = Focus::initial(task, layout, webs);
        let cells = Cells::pooled(task, webs, layout, &focus);
        let mut anchors = Anchors::initial(task, layout, webs, &cells);
        for node in crowds::likely(task, layout, webs) {
            anchors.crowd(layout, node);
        }
        Self {
            layout,
            webs,
            focus,
            anchors,
            cuts: BTreeSet::new(),
            basis: Basis::default(),
            merges_nodes: true,
        }
    }

    pub fn outline(&self, task: &Task, budget: &Budget) -> Outline {
        let Self {
            layout,
            webs,
            focus,
            anchors,
            ..
        } = self;
        Outline {
            cells: budget.timed("encoding", || Cells::pooled(task, webs, layout, focus)),
            merged: budget.timed("merging nodes", || {
                if self.merges_nodes {
                    MergedNodes::between(task, layout, webs, anchors)
                } else {
                    MergedNodes::none(layout)
                }
            }),
        }
    }

    pub fn frame<'f>(&self, task: &'f Task, outline: &'f Outline) -> Frame<'f>
    where
        'a: 'f,
    {
        Frame {
            task,
            layout: self.layout,
            webs: self.webs,
            cells: &outline.cells,
            merged: &outline.merged,
        }
    }

    /// With all the cuts so far.
    pub fn encode<'f>(
        &self,
        frame: Frame<'f>,
        budget: &Budget,
    ) -> Result<(Model<'f>, Claims), Stopped> {
        let (model, claims) = budget.timed("encoding", || {
            let mut model = Model::new(frame, &Detail::default(), budget)?;
            let claims = cuts::apply(&mut model, &self.cuts);
            Ok((model, claims))
        })?;
        budget.spend((model.formula.row_count() / ROWS_PER_WORK) as u64)?;
        Ok((model, claims))
    }

    pub fn has(&self, cut: &Cut) -> bool {
        self.cuts.contains(cut)
    }

    /// `frame` is that of the plan that the cuts were found in.
    pub fn add_cuts(&mut self, frame: Frame, cuts: Vec<Cut>) {
        for cut in cuts {
            for &node in &cut.anchors {
                self.anchors.watch(self.layout, node);
            }
            for &(node, region) in &cut.counted {
                let (value, cell) = (
                    frame.value(node),
                    frame.domain(node).cells_of(region).first(),
                );
                let counting = if frame.cells.get(value, cell).is_unlimited {
                    Counting::Everywhere
                } else {
                    Counting::InRegisters
                };
                self.focus.count(frame.task.program, value, counting);
            }
            for (node, zone) in cut.written() {
                self.focus.show_moves_within(frame.value(node), zone);
            }
            self.cuts.insert(cut);
        }
    }

    /// Gives the point rows about capacity, or makes them more exact.
    pub fn enforce(&mut self, violation: &PressureViolation) {
        self.anchors.watch_point(violation.point);
        for &node in &violation.nodes {
            if violation.is_seen_by_levels {
                self.anchors.crowd(self.layout, node);
            } else {
                self.anchors.anchor(node);
            }
        }
    }

    #[cfg(test)]
    pub fn count_everything(&mut self, task: &Task) {
        for value in task.program.values.keys() {
            self.focus.count(task.program, value, Counting::Everywhere);
        }
    }
}
