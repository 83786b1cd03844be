//! The variables and the families of rows, written once for both models and for every solver.
//!
//! An allocation maps to its **image**: [`Copies`] count those of its copies that are read later,
//! a [`Choice`] says which form and which cells a step takes, and a [`Transfer`] counts a gap's
//! writes. Each row is stated beside the reason why every image keeps it, and an image weighs no
//! more than its allocation costs.
//!
//! | module | families |
//! | --- | --- |
//! | `copies` | presence, and survival without a write |
//! | `choice` | forms, and the cells of their operands |
//! | `relations` | relations |
//! | `passage` | uses, consumption, and survival past a clobber |
//! | `capacity`, `levels` | capacity and saves |
//! | `flow` | parameters and split costs; it joins each point to the next |
//! | `transfer` | transfers |
//! | `rounding` | the rest of a group move that some lanes leave unpaid |
//! | `step` | the real steps of the complete model |
//!
//! [`Formula::topic`] only labels what follows, so that the LP can match it with the last round's
//! and break ties in the same way.

mod capacity;
mod choice;
mod copies;
mod flow;
mod levels;
mod passage;
pub mod relations;
mod rounding;
mod step;
mod transfer;

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use oa_analysis::Task;
use oa_core::budget::{Budget, Stopped};
use oa_core::program::Value;
use oa_milp::{Assignment, Formula, Sum, Var};
use rounding::Rounding;
use rustc_hash::FxHashMap;
use step::RealStep;

use super::{
    Anchors, Arrival, Cells, Domain, Gap, Layout, MergedNodes, Node, Point, Pool, Position, Price,
    Webs, Weight, ZoneIndex,
};

pub use capacity::{written_early, written_late};
pub use choice::{Choice, Pick};
pub use copies::Copies;
pub use levels::{levels, load_on};
pub use passage::destroyed_uses;
pub use rounding::price_unit;
pub use transfer::{Source, Transfer, move_price};

/// What a model is built from.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub task: &'a Task<'a>,
    pub layout: &'a Layout,
    pub webs: &'a Webs,
    pub cells: &'a Cells,
    pub merged: &'a MergedNodes,
}

impl<'a> Frame<'a> {
    pub fn anchors(self) -> &'a Anchors {
        self.merged.anchors()
    }

    pub fn value(self, node: Node) -> Value {
        self.layout.nodes[node].value
    }

    /// That of the node's value.
    pub fn domain(self, node: Node) -> &'a Domain {
        self.cells.domain(self.value(node))
    }

    /// The values that are defined just before the point.
    pub fn defs_into(self, point: Point) -> &'a [Value] {
        match self.layout.position_into(point) {
            Some(position) => &self.task.program.insts[self.layout.positions[position].inst].defs,
            None => &[],
        }
    }

    /// The nodes at the point, but for those of values that are defined just before it.
    pub fn survivors_at(self, point: Point) -> impl Iterator<Item = (Node, Value)> {
        let defs = self.defs_into(point);
        self.layout
            .nodes_at(point)
            .filter(|(_, value)| !defs.contains(value))
    }
}

/// What the complete model spells out.
#[derive(Default)]
pub struct Detail {
    /// So many real steps come first in each gap. Its transfers may write only once all are taken.
    pub steps: SecondaryMap<Gap, usize>,
    /// Operands that can destroy a slot, or that relate it to another, must take a named one.
    pub names_slots: bool,
}

pub struct Model<'a> {
    pub frame: Frame<'a>,
    pub formula: Formula,
    /// The forms of each position.
    pub choices: SecondaryMap<Position, Vec<Choice>>,
    pub steps: SecondaryMap<Gap, Vec<RealStep>>,
    /// By the node at which they end.
    pub transfers: FxHashMap<Node, Transfer>,
    /// See [`Self::allow_import`].
    pub imports: FxHashMap<(Node, ZoneIndex), Var>,
    /// What each gap pays for: so many of something, at a price each.
    pub charges: SecondaryMap<Gap, Vec<(Sum, Price)>>,
    /// How many registers of a pool have their save cost paid.
    pub saved: SecondaryMap<Pool, Option<Var>>,
    /// By representative.
    copies: SecondaryMap<Node, Rc<Copies>>,
    nothing: Rc<Copies>,
    names_slots: bool,
    rounding: Option<Rounding>,
}

impl<'a> Model<'a> {
    pub fn new(frame: Frame<'a>, detail: &Detail, budget: &Budget) -> Result<Self, Stopped> {
        let mut model = Self {
            frame,
            formula: Formula::default(),
            choices: SecondaryMap::new(),
            steps: SecondaryMap::new(),
            transfers: FxHashMap::default(),
            imports: FxHashMap::default(),
            charges: SecondaryMap::new(),
            saved: SecondaryMap::new(),
            copies: SecondaryMap::new(),
            nothing: Rc::default(),
            names_slots: detail.names_slots,
            rounding: Rounding::of(frame),
        };
        // The variables come first, since a node's representative may come after it.
        model.add_saves();
        let hottest = hottest_members(frame);
        for point in frame.layout.points.keys() {
            model
                .formula
                .set_frequency(frame.layout.freq(frame.task, point).0);
            if let Some(position) = frame.layout.position_into(point) {
                model.add_forms(position);
            }
            model.add_copies(point, &hottest);
            model.check_size(budget)?;
        }
        for (point, data) in &frame.layout.points {
            model
                .formula
                .set_frequency(frame.layout.freq(frame.task, point).0);
            match data.arrival {
                Arrival::Entry(block) => model.bind_parameters(block),
                Arrival::Gap(gap) => model.cross_gap(gap, detail.steps[gap], budget)?,
                Arrival::Position(position) => model.cross_position(position),
            }
            model.limit_point(point);
            model.check_size(budget)?;
        }
        // The cuts follow.
        model.formula.set_frequency(u64::MAX);
        Ok(model)
    }

    /// The pooled model gives a bound even if a solver has room for only some of its rows.
    fn check_size(&self, budget: &Budget) -> Result<(), Stopped> {
        if self.frame.cells.are_complete() {
            budget.afford(self.formula.estimated_bytes())
        } else {
            budget.afford(self.formula.own_bytes())
        }
    }

    /// The copies at a node. Where there is no node there are none.
    pub fn copies(&self, node: impl Into<Option<Node>>) -> &Rc<Copies> {
        match node
            .into()
            .and_then(|node| self.frame.merged.representative(node))
        {
            Some(representative) => &self.copies[representative],
            None => &self.nothing,
        }
    }

    pub fn weigh(&self, assignment: &Assignment) -> Weight {
        Weight::from_raw(self.formula.weigh(assignment))
    }

    fn charge(&mut self, count: impl Into<Sum>, weight: Weight) {
        self.formula.charge(count, weight.raw());
    }

    /// Charges for code that is inserted in a gap.
    pub fn charge_gap(&mut self, gap: Gap, count: impl Into<Sum>, price: Price) {
        let count = count.into();
        let price = match &mut self.rounding {
            Some(rounding) => rounding.keep_fraction(&count, price),
            None => price,
        };
        self.charge(&count, price.at(self.frame.layout.gaps[gap].freq));
        self.charges[gap].push((count, price));
    }

    /// Replaces a gap's charges, all multiples of `unit`, by one count of at most `most` units:
    ///
    /// ```text
    /// Σ count × price / unit ≤ total ≤ most
    /// ```
    ///
    /// That rules out every allocation whose gap costs more, so the caller must have no use for
    /// those.
    pub fn total_up(&mut self, gap: Gap, unit: Price, most: u32) {
        let mut units = Sum::default();
        for (count, price) in std::mem::take(&mut self.charges[gap]) {
            self.formula.make_free(&count);
            // Any factor past `most` forbids the same.
            units += count * price.in_units_of(unit).min(u64::from(most) + 1) as i32;
        }
        let total = self.formula.count(most);
        self.formula.at_most(units, total);
        self.charge_gap(gap, total, unit);
    }

    /// What an assignment pays each time a gap runs.
    pub fn paid(&self, assignment: &Assignment, gap: Gap) -> Price {
        let charges = self.charges[gap].iter();
        charges
            .map(|(count, price)| price.times(assignment.value(count) as u64))
            .sum()
    }
}

/// For each representative, how often the most frequent of its nodes is passed.
fn hottest_members(frame: Frame) -> SecondaryMap<Node, u64> {
    let mut hottest = SecondaryMap::<Node, u64>::new();
    for point in frame.layout.points.keys() {
        let freq = frame.layout.freq(frame.task, point).0;
        let nodes = frame.layout.nodes_at(point);
        for own in nodes.filter_map(|(node, _)| frame.merged.representative(node)) {
            hottest[own] = hottest[own].max(freq);
        }
    }
    hottest
}
