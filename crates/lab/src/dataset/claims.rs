//! Counts what a check of a set has verified, apart from what its records only claim.

use oa_core::status::Status;
use serde::Serialize;

use crate::label::Record;

#[derive(Default, Serialize)]
pub struct ClaimCounts {
    verified: Verified,
    claimed: Claimed,
}

#[derive(Default, Serialize)]
struct Verified {
    records: u64,
    /// Replayed, and priced again.
    allocations: u64,
    /// By their certificates.
    optimal: u64,
    infeasible: u64,
    lower_bounds: u64,
}

/// These fit the rest of their record, but only a new search could confirm them.
#[derive(Default, Serialize)]
struct Claimed {
    optimal: u64,
    infeasible: u64,
    /// Those above 0.
    lower_bounds: u64,
    /// Our heuristics' allocations are not stored.
    heuristic_costs: u64,
    regrets: u64,
}

impl ClaimCounts {
    /// The record has passed its check.
    pub fn add(&mut self, record: &Record) {
        let Self { verified, claimed } = self;
        verified.records += 1;
        verified.allocations += u64::from(record.cost.is_some());
        let (optimal, infeasible) = match record.certified {
            Some(true) => (&mut verified.optimal, &mut verified.infeasible),
            _ => (&mut claimed.optimal, &mut claimed.infeasible),
        };
        *optimal += u64::from(record.status == Status::Optimal.name());
        *infeasible += u64::from(record.status == Status::Infeasible.name());
        let bounds = match record.certified_bound >= record.lower_bound {
            true => &mut verified.lower_bounds,
            false => &mut claimed.lower_bounds,
        };
        *bounds += u64::from(record.lower_bound > Some(0.0));
        let stored = record.stored.iter().flatten().count();
        verified.allocations += stored as u64;
        claimed.heuristic_costs += (record.heuristics.values().flatten().count() - stored) as u64;
        claimed.regrets += record
            .regret
            .iter()
            .flatten()
            .filter(|regret| !regret.chosen)
            .count() as u64;
    }
}
