//! Looks for what is wrong with a plan, the cheap tests first.

use oa_core::budget::Stopped;

use super::master::Master;
use super::plan::Plan;
use super::pressure::PressureViolation;
use super::subproblem::{Effort, Setbacks};
use super::{pressure, subproblem};
use crate::bound::cuts::{Claims, Cut, Escape, Scope, chains, deadlocks};
use crate::bound::search::Improver;

pub struct Flaws {
    /// The plan breaks each, and the master has none.
    pub cuts: Vec<Cut>,
    pub violations: Vec<PressureViolation>,
}

impl Flaws {
    pub fn is_empty(&self) -> bool {
        self.cuts.is_empty() && self.violations.is_empty()
    }
}

/// Offers the allocations that it finds on the way.
pub fn separate(
    improver: &mut Improver,
    master: &Master,
    plan: &Plan,
    claims: &Claims,
    setbacks: &mut Setbacks,
) -> Result<Flaws, Stopped> {
    let budget = improver.budget;
    let keep_new = |name: &'static str, mut cuts: Vec<Cut>| {
        cuts.retain(|cut| !master.has(cut) && cut.is_broken_by(plan, claims));
        budget.count(name, cuts.len());
        cuts
    };
    let find =
        |name, finder: &dyn Fn() -> Vec<Cut>| keep_new(name, budget.timed("finding cuts", finder));

    let mut cuts = find("chain cuts", &|| chains::find(plan, Scope::Zones));
    if cuts.is_empty() && plan.spreads_over_cells() {
        cuts = find("chain cuts", &|| chains::find(plan, Scope::Cells));
    }
    cuts.extend(find("deadlock cuts", &|| deadlocks::find(plan)));

    let violations = budget.timed("checking pressure", || pressure::violations(plan));
    budget.count("pressure violations", violations.len());

    // A colouring is free to leave the plan's cells, and so may get around a violation.
    if cuts.is_empty() && violations.iter().all(|violation| violation.is_avoidable) {
        let effort = if violations.is_empty() {
            Effort::Thorough
        } else {
            Effort::Quick
        };
        let benders = subproblem::solve(improver, plan, effort, setbacks)?;
        // Which claimant gets a new copy is the colouring's choice, until that fails on one.
        if benders.iter().any(rests_on_several_copies) {
            let served = claims.served_in(plan);
            cuts = find("claim cuts", &|| chains::find(plan, Scope::Claims(&served)));
        }
        cuts.extend(keep_new("Benders cuts", benders));
    }
    Ok(Flaws { cuts, violations })
}

fn rests_on_several_copies(cut: &Cut) -> bool {
    cut.escapes
        .iter()
        .any(|escape| matches!(escape, Escape::CopiesOver(_, _, 2..)))
}
