//! What a solution states must fit its allocation. A bound is not proved again.

use oa_core::allocation::Allocation;
use oa_core::cost::{Breakdown, Cost};
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::status::{RegisterCount, Status};

use crate::{Fault, FaultKind, replay_under};

/// What is stated of an allocation.
pub struct Claims {
    pub status: Status,
    pub cost: Option<Cost>,
    pub lower_bound: Option<Cost>,
    pub registers: Option<RegisterCount>,
}

impl Claims {
    /// Replays the allocation under the problem's restrictions, and returns its cost.
    pub fn check(
        &self,
        instance: &Instance,
        problem: &Problem,
        allocation: &Allocation,
    ) -> Result<Breakdown, Fault> {
        let false_claim = |message: String| Err(Fault::new(FaultKind::Claim, message));
        let (target, program) = instance.under(problem);
        let breakdown = replay_under(problem, &target, &program, allocation)?;
        let cost = breakdown.total();
        if cost > Cost::MAX {
            return false_claim(format!("the cost is past the limit of {}", Cost::MAX));
        }
        if let Some(stated) = self.cost
            && stated != cost
        {
            return false_claim(format!(
                "the stated cost is {stated}, but the allocation costs {cost}"
            ));
        }
        if let Some(file) = problem.minimised {
            let (used, claim) = (
                allocation.registers_used(file),
                self.registers.unwrap_or_default(),
            );
            let is_overstated = claim.lower_bound > used;
            let is_unproved = self.status == Status::Optimal && claim.lower_bound < used;
            let is_miscounted = claim.count.is_some_and(|stated| stated != used);
            if is_overstated || is_unproved || is_miscounted {
                let name = &target.files[file].name;
                return false_claim(format!(
                    "`registers` does not fit the allocation, which takes {used} of `{name}`"
                ));
            }
        }
        match (self.status, self.lower_bound) {
            (Status::Infeasible | Status::Unknown, _) => false_claim(format!(
                "the status is `{}`, but there is an allocation",
                self.status
            )),
            (_, Some(bound)) if bound > cost => {
                false_claim(format!("the lower bound {bound} is above the cost {cost}"))
            }
            (Status::Optimal, bound) if bound != Some(cost) => false_claim(format!(
                "the status is `optimal`, but the lower bound is not the cost, {cost}"
            )),
            _ => Ok(breakdown),
        }
    }
}
