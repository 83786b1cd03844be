//! Joins the copies at neighbouring points: across positions, gaps and edges.

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_core::budget::{Budget, Stopped};
use oa_core::program::{Block, Value};
use oa_milp::Sum;

use super::copies::Shares;
use super::passage::{Consumption, Passage};
use crate::model::{Frame, Gap, Model, Node, Position, Price, Transfer};

impl Model<'_> {
    pub(super) fn cross_position(&mut self, position: Position) {
        let frame = self.frame;
        let data = &frame.layout.positions[position];
        let mut passages = Vec::new();
        for (before, value) in frame.layout.nodes_at(data.before) {
            let mut survivors = None;
            if let Some(after) = frame.layout.node(data.after, value) {
                self.carry(after, before);
                // Elsewhere, moves may have been pushed past the instruction.
                if frame.anchors().is_anchored(after) {
                    survivors = Some(self.copies(after).clone());
                }
            }
            passages.push(Passage {
                value,
                before: self.copies(before).clone(),
                survivors,
            });
        }
        self.formula.topic(("pass", position));
        let choices = std::mem::take(&mut self.choices[position]);
        self.pass(&choices, &passages, Consumption::new());
        self.choices[position] = choices;
    }

    /// Each location at an edge's end goes on to hold its value, or one parameter that the value is
    /// passed to. Those are its heirs.
    pub(super) fn bind_parameters(&mut self, block: Block) {
        let (program, layout) = (self.frame.task.program, self.frame.layout);
        for &edge in &program.blocks[block].incoming {
            let mut heirs = BTreeMap::<Node, Vec<Node>>::new();
            for (node, value) in layout.nodes_at(layout.entries[block]) {
                // A parameter that this edge feeds with `_` may be anywhere.
                if let Some(supplier) = program.before_binding(edge, value)
                    && let Some(source) = layout.node(layout.edge_ends[edge], supplier)
                {
                    heirs.entry(source).or_default().push(node);
                }
            }
            for (source, heirs) in heirs {
                for &heir in &heirs {
                    self.carry(heir, source);
                }
                self.formula.topic(("heirs", source));
                if heirs.len() > 1 {
                    self.share_among_heirs(source, &heirs);
                }
            }
        }
    }

    /// **Consumption.** In each cell, `Σ copies of the heirs ≤ copies of the source`.
    fn share_among_heirs(&mut self, source: Node, heirs: &[Node]) {
        let supply = self.copies(source).clone();
        for cell in self.frame.domain(source).cells() {
            let claims = heirs
                .iter()
                .map(|&heir| self.copies(heir).in_cell(cell))
                .collect_vec();
            let shares = Shares {
                total: Sum::of(heirs.iter().map(|&heir| self.copies(heir).count(cell))),
                claims: &claims,
                takers: heirs.len() as u32,
            };
            self.share_out(self.frame.value(source), &supply, cell, shares);
        }
    }

    /// An allocation's first steps in a gap map to the `steps` real ones, and the rest to the
    /// transfers.
    pub(super) fn cross_gap(
        &mut self,
        gap: Gap,
        steps: usize,
        budget: &Budget,
    ) -> Result<(), Stopped> {
        let Frame { layout, merged, .. } = self.frame;
        let data = &layout.gaps[gap];
        // A value whose nodes at both ends are merged has no moves here.
        let (mut nodes, mut held) = (Vec::new(), Vec::new());
        for (node, value) in layout.nodes_at(data.to) {
            let source = layout.nodes[node].source;
            if merged.representative(node)
                != source.and_then(|source| merged.representative(source))
            {
                nodes.push(node);
                held.push((value, self.copies(source).clone()));
            }
        }
        if !data.is_open {
            for (node, (value, earlier)) in nodes.into_iter().zip(held) {
                self.formula.topic(("keep", node));
                self.keep(value, &self.copies(node).clone(), &earlier);
            }
            return Ok(());
        }

        // Each step is taken only if the one before it is.
        let (mut last_taken, mut signs_of_code) = (Sum::from(1), Vec::new());
        for _ in 0..steps {
            let taken = self.add_step(gap, &mut held, budget)?;
            self.formula.at_most(&taken, last_taken);
            signs_of_code.push(taken.clone());
            last_taken = taken;
        }
        let transfers = self.add_transfers(gap, &nodes, &held, budget)?;
        if steps > 0 {
            for (transfer, &(value, _)) in transfers.iter().zip(&held) {
                self.write_only_if(value, transfer, &last_taken);
            }
        }
        self.round_up(gap);
        if data.split_cost > 0 {
            let writes = transfers
                .iter()
                .flat_map(|transfer| transfer.written.values());
            signs_of_code.extend(writes.map(|written| written.any.clone()));
            self.pay_split_cost(gap, signs_of_code);
        }
        self.transfers.extend(nodes.into_iter().zip(transfers));
        Ok(())
    }

    /// In each cell, `written ≤ most × condition`.
    fn write_only_if(&mut self, value: Value, transfer: &Transfer, condition: &Sum) {
        for (cell, written) in &transfer.written {
            let most = self.frame.cells.most_copies(value, cell);
            self.formula
                .at_most(&written.count, condition.clone() * most as i32);
        }
    }

    /// **Split costs.** An allocation whose image writes in a gap has paid its split cost, or
    /// as much for the moves that were pushed there.
    ///
    /// ```text
    /// is_written ≤ is_paid
    /// ```
    fn pay_split_cost(&mut self, gap: Gap, signs_of_code: Vec<Sum>) {
        let data = &self.frame.layout.gaps[gap];
        self.formula.topic(("toll", gap));
        let is_paid = self.formula.flag();
        self.charge(is_paid, Price::of(data.split_cost).at(data.freq));
        for sign in signs_of_code {
            self.formula.at_most(sign, is_paid);
        }
    }

    /// Survival from one node to the next, with no gap between them.
    fn carry(&mut self, later: Node, earlier: Node) {
        let merged = self.frame.merged;
        if merged.representative(later) == merged.representative(earlier) {
            return;
        }
        self.formula.topic(("carry", later, earlier));
        let value = self.frame.value(later);
        let [later, earlier] = [later, earlier].map(|node| self.copies(node).clone());
        self.keep(value, &later, &earlier);
    }
}
