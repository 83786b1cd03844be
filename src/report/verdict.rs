//! What the checker says of a solution, as text or JSON.

use std::fmt;

use serde::Serialize;

use crate::check::check;
use crate::cost::{Breakdown, Cost};
use crate::instance::Instance;
use crate::solution::{Solution, Status};

/// The status and the bound are the solution's own claims, which fit its cost but are not proved again.
#[derive(Serialize)]
pub struct Verdict {
    pub valid: bool,
    status: &'static str,
    cost: Option<Cost>,
    lower_bound: Option<Cost>,
    breakdown: Option<Breakdown>,
    fault: Option<Reason>,
}

#[derive(Serialize)]
struct Reason {
    kind: &'static str,
    message: String,
}

impl Verdict {
    pub fn new(instance: &Instance, solution: &Solution) -> Self {
        let result = check(instance, solution);
        let breakdown = result.as_ref().ok().copied();
        Self {
            valid: result.is_ok(),
            status: if result.is_ok() { solution.status } else { Status::Unknown }.name(),
            cost: breakdown.map(|breakdown| breakdown.total()),
            lower_bound: breakdown.and(solution.lower_bound),
            breakdown,
            fault: result.err().map(|fault| Reason { kind: fault.kind().name(), message: fault.to_string() }),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(fault) = &self.fault {
            return write!(f, "invalid: {}", fault.message);
        }
        let note = if self.lower_bound > Some(Cost::ZERO) {
            "\nnote: the lower bound is the solution's own claim"
        } else {
            ""
        };
        write!(f, "valid: cost {}\n{}{note}", self.cost.unwrap_or_default(), self.breakdown.unwrap_or_default())
    }
}
