//! **No-goods:** what the gap search has proved, as rows for every gap.
//!
//! A no-good applies to a gap that ends with all its goal, starts with no other copies of its
//! values, and has none of its unsaved registers paid for:
//!
//! ```text
//! trigger = 1 − missing at the end − others at the start − paid
//! price × trigger ≤ what the gap pays
//! ```
//!
//! An allocation's code in such a gap costs at least `price`, but its transfers may be charged
//! less. So the gap gets a surcharge, by which the image makes up the difference and still weighs
//! no more than the allocation costs. If the price is infinite, or alone passes the ceiling, the
//! row is `trigger ≤ 0`.

use std::collections::{BTreeMap, BTreeSet};

use oa_analysis::{Held, Task};
use oa_core::budget::{Budget, Stopped};
use oa_core::program::{Frozen, Value};
use oa_core::target::Location;
use oa_milp::Sum;
use rustc_hash::FxHashMap;

use super::plan::nth_copies;
use crate::model::{Condition, Frame, Gap, GapData, Model, Node, Point, Price, Weight, price_unit};

/// A dearer no-good, in units, would make an unwieldy row. Steps are spelled out instead.
const LARGEST_PRICE: u64 = 1 << 10;
/// The most units that a gap's cost is counted up to in one variable.
const LARGEST_TOTAL: u128 = 48;

/// In any gap with these files frozen, it costs at least `price` to reach `goal` while `values`
/// start nowhere but in `start`, and no register of `unsaved` is written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct NoGood {
    /// The goal's values, and all that they can be rematerialised from.
    pub values: Vec<Value>,
    pub start: Vec<Held>,
    pub goal: Vec<Held>,
    pub unsaved: Vec<Location>,
    pub frozen: Frozen,
    pub price: Price,
}

impl NoGood {
    pub fn is_expressible(&self, task: &Task) -> bool {
        self.price == Price::INFINITE || self.price.in_units_of(price_unit(task)) <= LARGEST_PRICE
    }

    /// 1 if the no-good applies to the gap, and otherwise at most 0. `None` if it never can.
    fn trigger(&self, model: &mut Model, gap: Gap, flags: &mut CopyFlags) -> Option<Sum> {
        let Frame { layout, cells, .. } = model.frame;
        let data = &layout.gaps[gap];
        if !Condition::NoGoodFreezesNoMore.is_met(self.frozen.is_within(&data.frozen)) {
            return None;
        }
        // The gap cannot end with a value that has no node there.
        if self
            .values
            .iter()
            .any(|&value| layout.node(data.to, value).is_none())
        {
            return None;
        }
        let reached = flags.count(model, data.to, &self.values, |copy| {
            self.goal.contains(copy)
        });
        let missing = Sum::from(self.goal.len() as i64) - reached;
        let others = flags.count(model, data.from, &self.values, |copy| {
            Condition::NoGoodMayStartElsewhere.applies(!self.start.contains(copy))
        });
        let unsaved = cells.priced_pools().filter(|(_, pool)| {
            Condition::NoGoodMayPayMore.applies(self.unsaved.contains(&pool.first_register()))
        });
        let paid = Sum::of(unsaved.map(|(pool, _)| model.saved[pool]));
        Some(Sum::from(1) - missing - others - paid)
    }
}

/// For the nodes that no-goods mention: each copy that one can have, and whether it has it.
#[derive(Default)]
struct CopyFlags(FxHashMap<Node, Vec<(Held, Sum)>>);

impl CopyFlags {
    /// How many of some copies of the values are there at the point.
    fn count(
        &mut self,
        model: &mut Model,
        point: Point,
        values: &[Value],
        is_counted: impl Fn(&Held) -> bool,
    ) -> Sum {
        let layout = model.frame.layout;
        let mut count = Sum::default();
        for node in values.iter().filter_map(|&value| layout.node(point, value)) {
            let flags = self
                .0
                .entry(node)
                .or_insert_with(|| add_copy_flags(model, node));
            for (_, flag) in flags.iter().filter(|(copy, _)| is_counted(copy)) {
                count += flag;
            }
        }
        count
    }
}

/// Writes each count of copies in unary: the `n`th flag says that there are at least `n`.
fn add_copy_flags(model: &mut Model, node: Node) -> Vec<(Held, Sum)> {
    let (Frame { task, cells, .. }, value) = (model.frame, model.frame.value(node));
    let copies = model.copies(node).clone();
    let mut all = Vec::new();
    for (cell, data) in cells.of(value) {
        let mut flags = vec![copies.in_cell(cell)];
        for previous in 0..cells.most_copies(value, cell) as usize - 1 {
            let flag = model.formula.flag();
            model.formula.at_most(flag, &flags[previous]);
            flags.push(flag.into());
        }
        model.formula.equal(Sum::of(&flags), copies.count(cell));
        all.extend(
            nth_copies(task, data.sample())
                .map(|at| (at, value))
                .zip(flags),
        );
    }
    all
}

/// Only the images that weigh less than `ceiling` are kept.
pub fn apply(
    model: &mut Model,
    no_goods: &BTreeSet<NoGood>,
    ceiling: Weight,
    budget: &Budget,
) -> Result<(), Stopped> {
    let Frame { task, layout, .. } = model.frame;
    let unit = price_unit(task);
    let mut flags = CopyFlags::default();
    for (gap, data) in layout.gaps.iter().filter(|(_, data)| data.is_open) {
        let affordable = affordable_units(model, data, unit, ceiling);
        let mut triggers = BTreeMap::<u64, Vec<Sum>>::new();
        for no_good in no_goods.iter().filter(|own| own.is_expressible(task)) {
            let Some(trigger) = no_good.trigger(model, gap, &mut flags) else {
                continue;
            };
            let units = no_good.price.in_units_of(unit);
            if no_good.price == Price::INFINITE || u128::from(units) > affordable {
                model.formula.at_most(trigger, 0);
            } else if data.freq.0 > 0 {
                triggers.entry(units).or_default().push(trigger);
            }
        }
        budget.spend(no_goods.len() as u64)?;
        let Some((&dearest, _)) = triggers.last_key_value() else {
            continue;
        };

        // The gap needs a way to pay more than its transfers and steps are charged. Solvers do far
        // better with one count that everything bounds than with a sum and a surcharge.
        if affordable <= LARGEST_TOTAL {
            model.total_up(gap, unit, affordable as u32);
        } else {
            let surcharge = model.formula.count(dearest as u32);
            model.charge_gap(gap, surcharge, unit);
        }
        for (units, triggers) in triggers {
            require_payment(model, gap, unit, units, triggers);
        }
        budget.afford(model.formula.estimated_bytes())?;
    }
    Ok(())
}

/// An image whose gap pays more units than this weighs more than the ceiling.
fn affordable_units(model: &Model, gap: &GapData, unit: Price, ceiling: Weight) -> u128 {
    let room = ceiling.saturating_sub(Weight::from_raw(model.formula.fixed_weight()));
    room.affords(unit, gap.freq)
}

/// `trigger ≤ applies` for each, and `units × applies ≤ Σ count × price / unit`.
fn require_payment(model: &mut Model, gap: Gap, unit: Price, units: u64, triggers: Vec<Sum>) {
    let applies = model.formula.flag();
    for trigger in triggers {
        model.formula.at_most(trigger, applies);
    }
    // One charge of at least `units` pays in full, so larger factors would say no more.
    let charges = model.charges[gap].iter();
    let paid =
        charges.map(|(count, price)| count.clone() * price.in_units_of(unit).min(units) as i32);
    model
        .formula
        .at_most(Sum::from(applies) * units as i32, Sum::of(paid));
}
