//! The pooled model, as a logic-based Benders decomposition: an integer program counts copies, SAT
//! colours its solution, and cuts rule out what cannot be coloured.
//!
//! | module | holds |
//! | --- | --- |
//! | `master` | the integer program, with all that the rounds have added to it |
//! | `plan` | one of its solutions |
//! | `separation` | looks for what is wrong with a plan |
//! | `pressure`, `crowds` | the points that a plan overfills, and those that the first would |
//! | `live_ranges`, `interference` | what there is to colour |
//! | `subproblem`, `colouring`, `copy_cycles` | colours it, or finds a core that cannot be |

pub mod colouring;
pub mod copy_cycles;
mod crowds;
pub mod interference;
pub mod live_ranges;
pub mod master;
pub mod plan;
pub mod pressure;
pub mod separation;
pub mod subproblem;

use master::Master;
use oa_analysis::{Offers, Task};
use oa_core::budget::Stopped;
use oa_milp::Optimiser;
use plan::Plan;
use subproblem::Setbacks;

use super::search::{Search, Wanted};
use crate::improve::repair;
use crate::model::{Feature, Frame, Layout, Webs, features};

const PROVED_FOR: &[Feature] = features::FORMAT_1;
/// The step that reads a solution of the pooled model, in [`Stats`](oa_core::stats::Stats).
pub const PLANS: &str = "plans";
/// A search that ends sooner than this does better to go on to the optimum, if it can.
const WORK_BEFORE_REPAIRS: u64 = 3000;
/// Repairs take one part in so many of the work.
const WORK_PER_REPAIR: u64 = 6;

const MOST_IDLE_ROUNDS: u32 = 2;

/// Whether another round can tell more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Continues,
    Ended,
}

/// Returns once the search is settled, or nothing more is known against the model's solution.
pub(super) fn run(search: &mut Search, layout: &Layout, webs: &Webs) -> Result<(), Stopped> {
    if search.incumbent.is_settled() || !features::allows(search.task, PROVED_FOR) {
        return Ok(());
    }
    let mut prover = PooledProver::new(search.task, layout, webs);
    while prover.round(search)? == Progress::Continues {}
    // Only a model that keeps each write in its gap can charge a lone copy in full.
    if search.task.has_group_moves() && !layout.is_sparse && !search.incumbent.is_settled() {
        prover = PooledProver::new(search.task, layout, webs);
        prover.master.merges_nodes = false;
        while prover.round(search)? == Progress::Continues {}
    }
    Ok(())
}

/// Invariant: the master is a relaxation. It only ever gains anchors and cuts, and nothing outside
/// this type can change it.
pub struct PooledProver<'a> {
    master: Master<'a>,
    pub wanted: Wanted,
    /// How many rounds in a row have not raised the bound.
    idle_rounds: u32,
    /// The count of work from which on a plan with flaws is repaired.
    next_repair: u64,
    setbacks: Setbacks,
}

impl<'a> PooledProver<'a> {
    pub fn new(task: &Task, layout: &'a Layout, webs: &'a Webs) -> Self {
        Self {
            master: Master::new(task, layout, webs),
            wanted: Wanted::Any,
            idle_rounds: 0,
            next_repair: WORK_BEFORE_REPAIRS,
            setbacks: Setbacks::default(),
        }
    }

    /// Solves the master, which gives a bound, and adds what is wrong with its solution.
    pub fn round(&mut self, search: &mut Search) -> Result<Progress, Stopped> {
        let (task, budget) = (search.task, search.budget);
        let outline = self.master.outline(task, budget);
        let (model, claims) = self
            .master
            .encode(self.master.frame(task, &outline), budget)?;
        let floor = search.floor();
        let basis = Some(&mut self.master.basis);
        let Some(assignment) = search.prove(&model, Optimiser::Ilp, self.wanted, basis)? else {
            return Ok(Progress::Ended);
        };
        let plan = Plan::new(&model, &assignment, budget);

        let mut improver = search.improver();
        let earlier = self.setbacks;
        improver.settings.seed = improver.settings.seed.wrapping_add(earlier.count().into());
        let flaws = separation::separate(
            &mut improver,
            &self.master,
            &plan,
            &claims,
            &mut self.setbacks,
        )?;
        let work = budget.work_done();
        if flaws.is_empty() || work >= self.next_repair {
            repair::run(&mut improver, &plan)?;
            self.next_repair = work + WORK_PER_REPAIR * (budget.work_done() - work);
        }

        // The plan was not realised, and nothing is known against it. Only a lighter one, if there
        // is any, can tell more.
        let may_yet_colour = self.setbacks > earlier
            && !plan.frame.layout.is_sparse
            && self.setbacks.allowance(plan.frame.layout) < complete_size(plan.frame);
        let is_stuck = flaws.is_empty() && plan.weight < search.ceiling() && !may_yet_colour;
        let is_lightest = plan.weight <= search.floor();
        self.idle_rounds = if search.floor() > floor {
            0
        } else {
            self.idle_rounds + 1
        };
        // Closing the LP's gap takes long, and is wasted while cheaper rounds still raise the bound.
        self.wanted = if is_stuck && self.wanted >= Wanted::Better {
            Wanted::Lightest
        } else if flaws.is_empty() && self.wanted >= Wanted::BetterIfQuick {
            Wanted::Better
        } else if flaws.is_empty() || self.idle_rounds >= MOST_IDLE_ROUNDS {
            Wanted::BetterIfQuick
        } else if plan.weight.saturating_sub(search.floor()) > search.floor().saturating_sub(floor)
        {
            Wanted::Near
        } else {
            Wanted::Any
        };
        for violation in &flaws.violations {
            self.master.enforce(violation);
        }
        self.master.add_cuts(plan.frame, flaws.cuts);
        if (is_stuck && is_lightest) || search.incumbent.is_settled() {
            return Ok(Progress::Ended);
        }
        Ok(Progress::Continues)
    }

    #[cfg(test)]
    pub fn master(&mut self) -> &mut Master<'a> {
        &mut self.master
    }
}

/// Roughly how many variables the complete model would have. Until a colouring takes as much work,
/// trying it again is the better chance.
fn complete_size(frame: Frame) -> u64 {
    let nodes = frame.layout.nodes.values();
    let homes = nodes.filter_map(|node| frame.webs.home(node.value));
    let sizes = homes.map(|zone| frame.task.zones.all[zone].locations.len());
    sizes.sum::<usize>() as u64
}
