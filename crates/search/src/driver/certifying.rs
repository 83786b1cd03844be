//! Adds a certificate to a search's answer. The checker confirms it first.

use oa_certificate::format::{self, Claim};
use oa_certifier::Goal;
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::format::limits::CERTIFICATE_BYTES;
use oa_core::instance::Instance;
use oa_core::internal::caught;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_solution::{Certificate, Solution, check_certificate};

use super::Observer;

/// The search for the answer has one of so many parts of the budget, and the certificate the rest.
const PARTS: u32 = 2;
/// One of so many parts of the certificate's time is kept for writing and checking it.
const PARTS_PER_CHECK: u32 = 10;

/// Runs a search, and if `is_wanted` then one for its certificate, within one budget.
pub(super) fn with_certificate(
    instance: &Instance,
    is_wanted: bool,
    reorders: bool,
    budget: &Budget,
    observer: Observer,
    search: impl FnOnce(&Budget, Observer) -> Result<Solution, Diagnostic>,
) -> Result<Solution, Diagnostic> {
    if !is_wanted {
        return search(budget, observer);
    }
    // Whoever stops the search takes the last solution, which should have a certificate too.
    let mut observe = |solution: &Solution| observer(&with_trivial(solution.clone()));
    // No rule holds for all orders, so that certificate takes no time.
    let parts = if reorders { 1 } else { PARTS };
    let solution = search(&budget.share(parts), &mut observe)?;
    observe(&solution);
    Ok(certify(instance, solution, budget))
}

fn with_trivial(mut solution: Solution) -> Solution {
    solution.certificate = Some(Certificate::trivial(&solution));
    solution
}

/// Returns the solution with a certificate of its lower bound or its infeasibility. If the budget or
/// the rules do not suffice for that, the certificate is for a lower bound, which may be 0.
pub fn certify(instance: &Instance, solution: Solution, budget: &Budget) -> Solution {
    let mut solution = with_trivial(solution);
    let left = budget.time_left().map(|left| left - left / PARTS_PER_CHECK);
    let budget = budget.holding(instance.bytes);
    let own = left.map_or(budget.clone(), |left| budget.clone().with_time_limit(left));
    let confirmed = caught(|| {
        let Some(proof) = search(instance, &solution, &own)? else {
            return Ok(None);
        };
        let certificate = Certificate::new(proof);
        if certificate.bytes() as u64 > CERTIFICATE_BYTES {
            return Err("it would be too large".into());
        }
        let certified = check_certificate(instance, &solution, &certificate);
        Ok(Some((
            certificate,
            certified.map_err(|fault| fault.to_string())?,
        )))
    });
    match confirmed.flatten() {
        Ok(certificate) => solution.certificate = certificate.or(solution.certificate),
        Err(reason) => solution
            .notes
            .push(format!("no bound above 0 is certified: {reason}")),
    }
    if let Some(claim) = uncertified_claim(&solution).filter(|_| !solution.problem.reorder) {
        let reason = if own.is_spent() {
            "was stopped before it ended"
        } else {
            "ended short of it"
        };
        solution.notes.push(format!(
            "{claim} is not certified: the search for a certificate {reason}"
        ));
    }
    solution
}

fn uncertified_claim(solution: &Solution) -> Option<&'static str> {
    let certified = solution.certified()?;
    match solution.status {
        Status::Infeasible if !certified.is_proof() => Some("infeasibility"),
        _ if certified.bound < solution.lower_bound => Some("the whole lower bound"),
        Status::Optimal if !certified.is_proof() => Some("the number of registers"),
        _ => None,
    }
}

fn search(
    instance: &Instance,
    solution: &Solution,
    budget: &Budget,
) -> Result<Option<format::Certificate>, String> {
    if solution.problem.reorder {
        return Err("the rules hold only for the given order".into());
    }
    let prove = |problem: &Problem, claim: Claim, budget: &Budget| {
        let Ok((target, program)) = budget.guard(|| instance.under(problem)) else {
            return Ok(None);
        };
        let best = solution
            .allocation
            .as_deref()
            .filter(|_| claim != Claim::Infeasible);
        let goal = Goal {
            kind: problem.kind,
            target: &target,
            program: &program,
            claim,
            best,
        };
        oa_certifier::certify(&goal, budget).map_err(|flaw| flaw.to_string())
    };
    let claim = match solution.status {
        Status::Infeasible => Claim::Infeasible,
        _ => Claim::Bound(solution.lower_bound.map_or(0, Cost::thousandths)),
    };
    let problem = &solution.problem;
    let Some((file, allocation)) = problem.minimised.zip(solution.allocation.as_ref()) else {
        return prove(problem, claim, budget);
    };

    let within = |count: u32| problem.without([instance.target.registers_after(file, count)]);
    let count = allocation.registers_used(file);
    let mut fewer = None;
    if count > 0
        && solution
            .registers
            .is_some_and(|own| own.lower_bound == count)
    {
        fewer = prove(&within(count - 1), Claim::Infeasible, &budget.share(PARTS))?;
    }
    let fewer = fewer.filter(|own| own.claim == Claim::Infeasible);
    let fewer = fewer.map(|own| {
        format::Certificate {
            registers: Some(count - 1),
            ..own
        }
        .into()
    });
    let cheapest = prove(&within(count), claim, budget)?;
    Ok(cheapest.map(|own| format::Certificate {
        registers: Some(count),
        fewer,
        ..own
    }))
}
