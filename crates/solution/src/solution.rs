//! An answer to a problem: the allocation, and what is claimed about it.

use std::sync::Arc;

use oa_core::allocation::Allocation;
use oa_core::cost::{Cost, CostChange};
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::status::{RegisterCount, Status};

use crate::{Certificate, Certified};

/// What is known of the same problem without its pins.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct WhatIfBaseline {
    pub status: Status,
    pub cost: Option<Cost>,
    pub lower_bound: Option<Cost>,
}

/// An allocation of one instance, if there is one, with its status, cost and lower bound.
///
/// What `solve` returns has passed the checker. What [`Solution::from_json`] returns is
/// only a claim until [`check`](crate::check) accepts it.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The fingerprint of the instance whose blocks, values and forms the allocation refers to.
    #[doc(hidden)]
    pub instance: u64,
    #[doc(hidden)]
    pub problem: Problem,
    #[doc(hidden)]
    pub status: Status,
    #[doc(hidden)]
    pub cost: Option<Cost>,
    #[doc(hidden)]
    pub lower_bound: Option<Cost>,
    #[doc(hidden)]
    pub allocation: Option<Arc<Allocation>>,
    #[doc(hidden)]
    pub engine: Option<String>,
    #[doc(hidden)]
    pub notes: Vec<String>,
    #[doc(hidden)]
    pub unsupported: Option<String>,
    #[doc(hidden)]
    pub registers: Option<RegisterCount>,
    #[doc(hidden)]
    pub baseline: Option<WhatIfBaseline>,
    #[doc(hidden)]
    pub internal_error: Option<String>,
    /// With what the checker has confirmed of it.
    #[doc(hidden)]
    pub certificate: Option<(Certificate, Certified)>,
}

impl Solution {
    /// What went wrong, if the search panicked, a checked allocation refuted one of its proofs, or
    /// the checker rejected one of its allocations. The solution then has the best allocation
    /// that the checker accepted, and no bound.
    pub fn internal_error(&self) -> Option<&str> {
        self.internal_error.as_deref()
    }

    /// Records an internal error, and keeps only what the checker has accepted.
    #[doc(hidden)]
    pub fn withdraw_claims(&mut self, internal_error: String) {
        if self.internal_error.is_none() {
            self.notes
                .insert(0, format!("internal fault: {internal_error}"));
            self.internal_error = Some(internal_error);
        }
        (self.status, self.lower_bound) = (Status::unproved(self.cost), None);
        if let Some(registers) = &mut self.registers {
            registers.lower_bound = 0;
        }
        if let Some(baseline) = &mut self.baseline {
            (baseline.status, baseline.lower_bound) = (Status::unproved(baseline.cost), None);
        }
    }

    /// An allocation that keeps the pins is also one without them.
    #[doc(hidden)]
    pub fn refuted_baseline(&self) -> Option<String> {
        let (baseline, cost) = (self.baseline?, self.cost?);
        let is_refuted = baseline.status == Status::Infeasible || baseline.lower_bound > Some(cost);
        if !is_refuted {
            return None;
        }
        Some(format!(
            "an allocation of cost {cost} refuted what was proved of the baseline"
        ))
    }

    /// Whether the allocation is optimal, or that there is none.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The allocation's cost.
    pub fn cost(&self) -> Option<Cost> {
        self.cost
    }

    /// No allocation costs less than this. `None` if the instance is infeasible, or no bound is
    /// claimed.
    pub fn lower_bound(&self) -> Option<Cost> {
        self.lower_bound
    }

    /// With `Options::certify`, the certificate of the bound or of infeasibility.
    pub fn certificate(&self) -> Option<&Certificate> {
        self.certificate.as_ref().map(|own| &own.0)
    }

    /// What the checker has confirmed of that. It may be less than the search has proved.
    pub fn certified(&self) -> Option<Certified> {
        self.certificate.as_ref().map(|own| own.1)
    }

    /// The share of the cost that is not proved necessary, from 0 to 1.
    pub fn gap(&self) -> Option<f64> {
        Some(self.cost?.gap(self.lower_bound?, Cost::ZERO))
    }

    /// The cost, less [what every allocation pays](Instance::unavoidable_cost).
    pub fn overhead(&self, instance: &Instance) -> Option<Cost> {
        let unavoidable = instance.unavoidable_cost().thousandths();
        let overhead = self.cost?.thousandths().saturating_sub(unavoidable);
        Some(Cost::from_thousandths(overhead))
    }

    /// The share of the overhead that is not proved necessary, from 0 to 1.
    pub fn overhead_gap(&self, instance: &Instance) -> Option<f64> {
        Some(
            self.cost?
                .gap(self.lower_bound?, instance.unavoidable_cost()),
        )
    }

    /// With `Options::minimise`, the registers. The cost's bound then holds for so many.
    pub fn registers(&self) -> Option<RegisterCount> {
        self.registers
    }

    /// What pins and forbidden spills add to the cost. It is exact if both searches ended in a
    /// proof.
    #[doc(hidden)]
    pub fn cost_change(&self) -> Option<CostChange> {
        Some(CostChange(self.baseline?.cost?, self.cost?))
    }

    /// The feature of the instance that the engine cannot express, if that is why the status is
    /// `unknown`.
    pub fn unsupported(&self) -> Option<&str> {
        self.unsupported.as_deref()
    }

    /// Remarks for people, such as why the search stopped early.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
