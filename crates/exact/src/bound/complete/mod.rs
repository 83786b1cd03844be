//! The complete model: every register has a name, and whatever a solution turns out to have got
//! away with is spelled out for the next round. Each round is a relaxation of the whole space, so
//! each gives a true bound.
//!
//! | module | holds |
//! | --- | --- |
//! | `plan` | one solution |
//! | `transitions`, `gap_search` | the true price of one of its gaps |
//! | `no_goods`, `symmetry` | that price as rows, for all gaps and under renamings |
//! | `slots` | how closely unlimited files are followed |

mod gap_search;
mod no_goods;
pub mod plan;
mod slots;
mod symmetry;
mod transitions;

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use gap_search::{GapPrice, GapSearch};
use itertools::Itertools;
use no_goods::NoGood;
use oa_analysis::{Offers, Task};
use oa_core::budget::{Budget, Stopped};
use oa_milp::{Assignment, Optimiser, Sum};
use plan::CompletePlan;
use slots::SlotLevel;

use super::search::{Search, Wanted};
use crate::improve::numbering;
use crate::model::{
    Cells, Detail, Feature, Frame, Gap, Layout, MergedNodes, Model, Price, Webs, Weight, features,
};

const PROVED_FOR: &[Feature] = features::FORMAT_1;
/// A step slows the solvers far more than a no-good does, so a gap gets one only after so many
/// no-goods.
const NO_GOODS_PER_STEP: usize = 30;
/// The gap search's first allowance in a gap. It doubles each time that it does not suffice.
const FIRST_EFFORT: usize = 200_000;

pub const NO_SLOT_LAYOUT: &str = "the bound takes it that any slots can be neighbours";

pub(super) fn run(
    search: &mut Search,
    layout: &Layout,
    optimiser: Optimiser,
) -> Result<(), Stopped> {
    if search.incumbent.is_settled() || !features::allows(search.task, PROVED_FOR) {
        return Ok(());
    }
    let webs = Webs::new(search.task);
    let mut prover = CompleteProver::default();
    while !search.incumbent.is_settled() && !prover.is_stuck {
        prover.round(search, layout, &webs, optimiser)?;
    }
    Ok(())
}

pub struct CompleteProver {
    detail: Detail,
    no_goods: BTreeSet<NoGood>,
    efforts: SecondaryMap<Gap, usize>,
    /// How often each gap has given no-goods.
    faults: SecondaryMap<Gap, usize>,
    slot_level: SlotLevel,
    /// The lightest solution needs slots side by side that cannot be, which no row can say.
    pub is_stuck: bool,
}

/// What made a solution lighter than any allocation that it gave.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Culprit {
    /// Nothing that matters: the best allocation is no heavier.
    None,
    Gaps,
    Slots,
}

/// What the search of one gap has shown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    /// The solution pays for the gap's best code.
    PaidFor,
    /// It pays too little, and no-goods say so from now on.
    Underpaid,
    Undecided,
}

impl Default for CompleteProver {
    fn default() -> Self {
        Self {
            detail: Detail::default(),
            no_goods: BTreeSet::new(),
            efforts: SecondaryMap::with_default(FIRST_EFFORT),
            faults: SecondaryMap::new(),
            slot_level: SlotLevel::FIRST,
            is_stuck: false,
        }
    }
}

impl CompleteProver {
    pub fn cells(&self, task: &Task, layout: &Layout, webs: &Webs) -> Cells {
        let slots = self.slot_level.slots(task, layout, webs, &self.detail);
        Cells::complete(task, webs, &slots)
    }

    /// With all the no-goods so far, for what weighs less than `ceiling`. The flags say that a
    /// parameter has an unnamed slot.
    pub fn encode<'f>(
        &self,
        frame: Frame<'f>,
        ceiling: Weight,
        budget: &Budget,
    ) -> Result<(Model<'f>, Vec<Sum>), Stopped> {
        let mut model = Model::new(frame, &self.detail, budget)?;
        let unnamed_parameters = self.slot_level.name_parameters(&mut model);
        no_goods::apply(&mut model, &self.no_goods, ceiling, budget)?;
        Ok((model, unnamed_parameters))
    }

    /// Solves the model, and realises its solution or rules it out.
    pub fn round(
        &mut self,
        search: &mut Search,
        layout: &Layout,
        webs: &Webs,
        optimiser: Optimiser,
    ) -> Result<(), Stopped> {
        let (task, budget) = (search.task, search.budget);
        let frame = Frame {
            task,
            layout,
            webs,
            cells: &self.cells(task, layout, webs),
            merged: &MergedNodes::none(layout),
        };
        let (model, unnamed_parameters) =
            budget.timed("encoding", || self.encode(frame, search.ceiling(), budget))?;
        // Until there is an allocation, any solution has something to teach.
        let takes_any =
            search.incumbent.known().best.is_none() && matches!(optimiser, Optimiser::Ilp);
        let wanted = if takes_any {
            Wanted::Better
        } else {
            Wanted::Lightest
        };
        let Some(assignment) = search.prove(&model, optimiser, wanted, None)? else {
            return Ok(());
        };
        let were_slots_named = self.detail.names_slots;
        let culprit = budget.timed("learning no-goods", || {
            self.refine(search, &model, &assignment)
        })?;
        if culprit == Culprit::Slots && were_slots_named {
            numbering::avoid_unnamed_slots(
                &mut search.improver(),
                model,
                unnamed_parameters,
                optimiser,
            )?;
        }
        Ok(())
    }

    /// Realises a solution, or rules out what made it too light.
    fn refine(
        &mut self,
        search: &mut Search,
        model: &Model,
        assignment: &Assignment,
    ) -> Result<Culprit, Stopped> {
        let (layout, weight) = (model.frame.layout, model.weigh(assignment));
        let is_beaten =
            |search: &Search| search.incumbent.is_settled() || search.ceiling() <= weight;
        let mut plan = CompletePlan::read(model, assignment);
        let (heuristic_prices, _) = numbering::offer(&mut search.improver(), layout, &plan);
        if is_beaten(search) {
            return Ok(Culprit::None);
        }

        let relaxed = layout
            .gaps
            .keys()
            .filter(|&gap| plan.gaps[gap].is_none())
            .collect_vec();
        let (mut has_no_goods, mut undecided) = (false, Vec::new());
        for &gap in &relaxed {
            match self.examine(model, assignment, &mut plan, gap, search.budget)? {
                Finding::PaidFor => {}
                Finding::Underpaid => has_no_goods = true,
                Finding::Undecided => undecided.push(gap),
            }
        }
        let (_, is_valid) = numbering::offer(&mut search.improver(), layout, &plan);
        if is_beaten(search) {
            return Ok(Culprit::None);
        }

        // Undecided gaps get steps: those whose known code is too dear or, for want of any better
        // lead, all of them.
        let is_too_dear = |&gap: &Gap| heuristic_prices[gap] > allowance(model, assignment, gap);
        let suspects = undecided.iter().copied().filter(is_too_dear).collect_vec();
        let has_lead = has_no_goods || !suspects.is_empty();
        for &gap in if has_lead { &suspects } else { &undecided } {
            self.detail.steps[gap] += 1;
            self.efforts[gap] = self.efforts[gap].saturating_mul(2);
        }
        if has_lead {
            return Ok(Culprit::Gaps);
        }
        if !is_valid {
            self.follow_slots_closer(search.task, &plan, &relaxed);
            return Ok(Culprit::Slots);
        }
        if undecided.is_empty() && search.task.has_slot_runs() {
            search.incumbent.note(NO_SLOT_LAYOUT);
            self.is_stuck = true;
        } else if undecided.is_empty() {
            let error = "the complete model priced an allocation below its cost";
            search.incumbent.withdraw(error.into());
        }
        Ok(Culprit::Gaps)
    }

    /// Looks for the best code of a gap that the solution crosses by transfers, and puts it in the
    /// plan.
    fn examine(
        &mut self,
        model: &Model,
        assignment: &Assignment,
        plan: &mut CompletePlan,
        gap: Gap,
        budget: &Budget,
    ) -> Result<Finding, Stopped> {
        let Some(search) = GapSearch::new(model, assignment, plan, gap, self.efforts[gap]) else {
            return Ok(Finding::Undecided);
        };
        let found = search.cheapest(budget)?;
        let (price, is_decided) = (found.least(), !matches!(found, GapPrice::AtLeast(_)));
        if let GapPrice::Found(_, code) = found {
            plan.gaps[gap] = Some(code);
        }
        if price <= allowance(model, assignment, gap) {
            return Ok(if is_decided {
                Finding::PaidFor
            } else {
                Finding::Undecided
            });
        }

        let no_goods = search.generalise(price, budget)?;
        let task = model.frame.task;
        let settles_it = is_decided && no_goods.iter().all(|own| own.is_expressible(task));
        self.no_goods.extend(no_goods);
        self.faults[gap] += 1;
        if !settles_it || self.faults[gap].is_multiple_of(NO_GOODS_PER_STEP) {
            self.detail.steps[gap] += 1;
        }
        if !is_decided {
            self.efforts[gap] = self.efforts[gap].saturating_mul(2);
        }
        Ok(Finding::Underpaid)
    }

    /// After a plan that put two values in one slot. Only real steps keep to named slots.
    fn follow_slots_closer(&mut self, task: &Task, plan: &CompletePlan, relaxed: &[Gap]) {
        if self.detail.names_slots {
            for &gap in relaxed {
                self.detail.steps[gap] += 1;
            }
        }
        self.slot_level.raise(task, plan);
        self.detail.names_slots = self.slot_level.names > 0;
    }
}

/// The most that a gap's code may cost without the solution being too light.
fn allowance(model: &Model, assignment: &Assignment, gap: Gap) -> Price {
    // A gap that never runs only has to be possible.
    if model.frame.layout.gaps[gap].freq.0 == 0 {
        return Price::LARGEST_FINITE;
    }
    model.paid(assignment, gap)
}

#[cfg(test)]
impl CompleteProver {
    /// Spells out what few searches come to need: a step in each of some gaps, and the next level
    /// of slots.
    pub fn spell_out(&mut self, gaps: impl Iterator<Item = Gap>, names_slots: bool) {
        for gap in gaps {
            self.detail.steps[gap] += 1;
        }
        self.slot_level.count_further();
        self.slot_level.names += u32::from(names_slots);
        self.detail.names_slots = self.slot_level.names > 0;
    }

    pub fn names_slots(&self) -> bool {
        self.detail.names_slots
    }
}
