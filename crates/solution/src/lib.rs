//! A solution: an allocation with what is claimed of it. It is read, written and shown here, and
//! the checker runs before it is written or shown.

mod certificate;
#[cfg(feature = "chart")]
mod chart;
mod code;
mod listing;
mod reading;
mod solution;
mod unanswered;
mod verdict;
mod writing;

pub use certificate::{Certificate, Certified, check_certificate};
pub use code::{Code, Location, Step, StepKind};
pub use listing::{restrictions, verdict as headline};
use oa_checker::{Claims, Fault, FaultKind};
use oa_core::cost::Breakdown;
use oa_core::instance::Instance;
use oa_core::status::Status;
pub use solution::{Solution, WhatIfBaseline};
pub use unanswered::unanswered;
pub use verdict::Verdict;
pub use writing::Document;

/// Replays a solution under the restrictions that it records, and returns its recomputed cost.
///
/// The stated cost, status and lower bound must fit that cost. The bound itself is not proved
/// again; [`check_certificate`] does that.
pub fn check(instance: &Instance, solution: &Solution) -> Result<Breakdown, Fault> {
    let &Solution {
        status,
        cost,
        lower_bound,
        registers,
        ..
    } = solution;
    if solution.instance != instance.fingerprint {
        return Err(Fault::new(
            FaultKind::Claim,
            "the solution was made or read for another instance".to_owned(),
        ));
    }
    let Some(allocation) = &solution.allocation else {
        let message = format!("the solution has no allocation to check; its status is `{status}`");
        return Err(Fault::new(FaultKind::Claim, message));
    };
    Claims {
        status,
        cost,
        lower_bound,
        registers,
    }
    .check(instance, &solution.problem, allocation)
}

impl Solution {
    /// The solution as a JSON object, in the format that [`Solution::from_json`] reads.
    pub fn to_json(&self, instance: &Instance) -> Result<String, Fault> {
        let document = Document {
            instance,
            solution: self,
            breakdown: self.checked(instance)?,
        };
        Ok(serde_json::to_string_pretty(&document).expect("a document has only string keys"))
    }

    /// The allocated program as annotated assembly, followed by its status and its cost by kind.
    pub fn listing(&self, instance: &Instance) -> Result<String, Fault> {
        Ok(listing::write(instance, self, self.checked(instance)?))
    }

    fn checked(&self, instance: &Instance) -> Result<Option<Breakdown>, Fault> {
        oa_core::internal::failpoint("printing");
        let claims_allocation =
            self.allocation.is_some() || matches!(self.status, Status::Optimal | Status::Feasible);
        if !claims_allocation {
            return Ok(None);
        }
        check(instance, self).map(Some)
    }
}
