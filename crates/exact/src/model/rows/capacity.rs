//! A pool holds no more than it has registers, and no more than it has paid save costs for.

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_analysis::Recipe;
use oa_analysis::recipe::{Pair, Test};
use oa_core::program::Value;
use oa_milp::Sum;

use crate::model::{Choice, Condition, Copies, Frame, Model, Point, Pool, Weight, levels};

/// Copies and operands that occupy different registers at one moment.
#[derive(Default)]
pub(super) struct Occupancy(BTreeMap<Pool, Usage>);

/// How many registers of a pool they take, at least.
#[derive(Default)]
struct Usage {
    written: Sum,
    /// By undefined values, which nothing wrote.
    unwritten: Sum,
    /// Roughly how many it could be. A row that hardly can bind is left out.
    reach: u32,
}

impl Occupancy {
    fn add(&mut self, loads: &[(Pool, u32)], count: &Sum, reach: u32, is_written: bool) {
        if count.is_zero() {
            return;
        }
        for &(pool, load) in loads {
            let usage = self.0.entry(pool).or_default();
            let registers = count.clone() * load as i32;
            if is_written {
                usage.written += registers;
            } else {
                usage.unwritten += registers;
            }
            usage.reach += reach * load;
        }
    }

    pub fn add_copies(&mut self, frame: Frame, value: Value, copies: &Copies) {
        for (cell, data) in frame.cells.of(value) {
            let reach = 1 + u32::from(copies.can_have_several(cell));
            self.add(
                &data.loads,
                &copies.count(cell),
                reach,
                is_written(frame, value),
            );
        }
    }

    /// Adds some written operands of whichever choice is taken.
    pub fn add_operands(
        &mut self,
        frame: Frame,
        choices: &[Choice],
        operands: fn(&Recipe) -> Vec<usize>,
    ) {
        for choice in choices {
            for operand in operands(frame.task.recipe(choice.action)) {
                let value = frame.task.operand_value(choice.action, operand);
                for pick in &choice.operands[operand] {
                    if let Some(cell) = pick.region.cell {
                        self.add(&frame.cells.get(value, cell).loads, &pick.picked, 1, true);
                    }
                }
            }
        }
    }
}

impl Model<'_> {
    /// For each pool with a save price, how many of its registers are paid for. A group of saves
    /// pays for each batch of those, and such a pool is wholly in the group or not at all.
    ///
    /// ```text
    /// Σ paid ≤ batch × batches
    /// ```
    pub(super) fn add_saves(&mut self) {
        let Frame { task, cells, .. } = self.frame;
        for (pool, data) in cells.priced_pools() {
            let saved = self.formula.count(data.registers.len());
            self.charge(saved, Weight::of(data.save_price.unwrap_or_default()));
            self.saved[pool] = Some(saved);
        }
        for group in task.target.counted_saves() {
            let pools = cells.priced_pools();
            let pools = pools.filter(|(_, data)| group.registers.meets(&data.registers));
            let (count, batch) = (group.registers.len(), group.batch());
            let batches = self.formula.count(count.div_ceil(batch));
            self.charge(batches, Weight::of(task.save_freq.times(group.cost)));
            let room = |registers: u32| Sum::from(batches) * registers.min(batch) as i32;
            let mut paid = Sum::default();
            for (pool, data) in pools {
                paid += Sum::from(self.saved[pool]);
                // It follows in integers, but not in the LP.
                self.formula
                    .at_most(self.saved[pool], room(data.registers.len()));
            }
            self.formula.at_most(paid, room(count));
        }
    }

    /// How many registers of a pool may be written, at most.
    pub fn writable(&self, pool: Pool) -> Sum {
        let data = &self.frame.cells.pools[pool];
        Sum::of(data.priced.iter().map(|&atom| self.saved[atom])) + i64::from(data.unpriced)
    }

    /// After an instruction, its defs and temps stand beside the survivors. Before it, whatever it
    /// may not overlap with a use stands beside everything that is read or survives.
    pub(super) fn limit_point(&mut self, point: Point) {
        let frame = self.frame;
        if !frame.anchors().is_watched(point) {
            return;
        }
        self.formula.topic(("capacity", point));
        let mut occupancy = Occupancy::default();
        if let Some(position) = frame.layout.position_into(point) {
            occupancy.add_operands(frame, &self.choices[position], written_late);
        }
        if let Some(position) = frame.layout.points[point].departure {
            occupancy.add_operands(frame, &self.choices[position], written_early);
        }
        for (node, value) in frame.survivors_at(point) {
            if frame.anchors().is_anchored(node) {
                occupancy.add_copies(frame, value, self.copies(node));
            }
            let Some(low) = frame.merged.stretches().low(node) else {
                continue;
            };
            for level in levels(frame, node) {
                let is_reached = level.is_reached_by(self.copies(low));
                occupancy.add(&level.loads, &is_reached, 1, is_written(frame, value));
            }
        }
        self.limit(occupancy);
    }

    /// **Capacity** and **saves.** The occupants overlap nothing of each other, and a register that
    /// is written is paid for.
    ///
    /// ```text
    /// written             ≤ unpriced + paid
    /// written + unwritten ≤ registers
    /// ```
    pub(super) fn limit(&mut self, occupancy: Occupancy) {
        let pools = &self.frame.cells.pools;
        for (pool, usage) in occupancy.0 {
            let data = &pools[pool];
            let has_price = !data.priced.is_empty();
            if has_price && usage.reach > data.unpriced {
                self.formula.at_most(&usage.written, self.writable(pool));
            }
            let capacity = data.registers.len();
            let most_paid: u32 = data
                .priced
                .iter()
                .map(|&atom| pools[atom].registers.len())
                .sum();
            let follows_from_saves =
                has_price && usage.unwritten.is_zero() && data.unpriced + most_paid <= capacity;
            if usage.reach > capacity && !follows_from_saves {
                self.formula
                    .at_most(usage.written + usage.unwritten, i64::from(capacity));
            }
        }
    }

    /// A clobber is a write, and a pool with a save price is wholly clobbered or not at all.
    ///
    /// ```text
    /// registers × Σ chosen ≤ paid
    /// ```
    pub(super) fn pay_for_clobbers(&mut self, clobbering: &[&Choice]) {
        let Frame { task, cells, .. } = self.frame;
        for (pool, data) in cells.priced_pools() {
            let hits = |choice: &&Choice| {
                task.recipe(choice.action)
                    .clobbers
                    .overlaps(data.first_register())
            };
            let is_hit = Choice::count_taken(clobbering.iter().copied().filter(hits));
            self.formula
                .at_most(is_hit * data.registers.len() as i32, self.saved[pool]);
        }
    }

    /// A move that destroys its source writes it.
    pub(super) fn pay_for_destroyed_sources(&mut self, choices: &[Choice]) {
        let mut sources = Occupancy::default();
        sources.add_operands(self.frame, choices, |recipe| {
            if recipe.clobbers_source {
                recipe.uses().collect()
            } else {
                Vec::new()
            }
        });
        self.limit(sources);
    }
}

fn is_written(frame: Frame, value: Value) -> bool {
    !Condition::UndefinedValueIsUnpaid.applies(!frame.webs.is_defined[value])
}

/// The operands that overlap neither each other nor a survivor.
pub fn written_late(recipe: &Recipe) -> Vec<usize> {
    recipe.defs().chain(recipe.temps()).collect()
}

/// Those of them that overlap no use either.
pub fn written_early(recipe: &Recipe) -> Vec<usize> {
    let is_early = |&def: &usize| {
        let avoided = recipe
            .pairs_of(def)
            .filter(|pair| keeps_apart(recipe, pair))
            .map(|pair| pair.seen_from(def).0)
            .filter(|other| recipe.uses().contains(other))
            .unique()
            .count();
        avoided > 0 && Condition::EarlyDefAvoidsEveryUse.is_met(avoided == recipe.uses().len())
    };
    recipe
        .defs()
        .filter(is_early)
        .chain(recipe.temps())
        .collect()
}

/// Whether two operands never overlap: because the form says so, or by their offset.
fn keeps_apart(recipe: &Recipe, pair: &Pair) -> bool {
    let Some(offset) = pair.offset else {
        return pair.test == Test::Disjoint;
    };
    let lower = if offset > 0 { pair.a } else { pair.b };
    let width = recipe.place(lower).width();
    let is_past_its_end = width.is_some_and(|width| offset.unsigned_abs() >= width.into());
    offset != 0 && Condition::OffsetClearsOperand.is_met(is_past_its_end)
}
