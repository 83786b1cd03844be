//! What the checker says of a solution, as text or JSON.

use std::fmt;

use oa_checker::{Fault, FaultKind};
use oa_core::cost::{Breakdown, Cost};
use oa_core::instance::Instance;
use oa_core::problem::{Kind, Problem};
use oa_core::status::{RegisterCount, Status};
use serde::Serialize;

use crate::writing::problem_tree;
use crate::{Certificate, Certified, Solution, check, check_certificate, listing};

/// `status` and `lower_bound` are the solution's own claims, which fit its cost. Only a certificate
/// proves them.
#[derive(Serialize)]
pub struct Verdict {
    pub valid: bool,
    status: &'static str,
    cost: Option<Cost>,
    lower_bound: Option<Cost>,
    /// Whether optimality or infeasibility is proved.
    certified: bool,
    certified_bound: Option<Cost>,
    /// What the certificate is about. The solution chooses that, so the reader has to see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<serde_json::Value>,
    #[serde(skip)]
    restrictions: Vec<String>,
    #[serde(skip)]
    confirmed: Option<Certified>,
    breakdown: Option<Breakdown>,
    fault: Option<Reason>,
    verified: Verified,
    claimed: Claimed,
}

/// What the checker has established by itself.
#[derive(Serialize)]
struct Verified {
    status: Status,
    cost: Option<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    registers: Option<u32>,
}

/// What the solution says of itself, valid or not.
#[derive(Serialize)]
struct Claimed {
    status: Status,
    cost: Option<Cost>,
    lower_bound: Option<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    registers: Option<RegisterCount>,
}

#[derive(Serialize)]
struct Reason {
    kind: &'static str,
    message: String,
}

impl Verdict {
    pub fn new(
        instance: &Instance,
        solution: &Solution,
        certificate: Option<&Certificate>,
    ) -> Self {
        let mut verdict = Self::of_allocation(instance, solution);
        match certificate.map(|own| check_certificate(instance, solution, own)) {
            None => {}
            Some(Err(fault)) => verdict.reject(&fault),
            Some(Ok(certified)) => {
                (verdict.valid, verdict.fault, verdict.status) =
                    (true, None, solution.status.name());
                (verdict.certified, verdict.certified_bound) =
                    (certified.is_proof(), certified.bound);
                (verdict.confirmed, verdict.verified.status) = (Some(certified), certified.status);
                verdict.lower_bound = solution.lower_bound;
                verdict.problem = Some(problem_tree(instance, &solution.problem));
                verdict.restrictions = restrictions(instance, &solution.problem);
                if let (Status::Infeasible, Some(bound)) = (solution.status, certified.bound) {
                    let message = format!(
                        "the solution claims that there is no allocation, but the certificate only proves the lower bound {bound}"
                    );
                    verdict.reject(&Fault::new(FaultKind::Claim, message));
                }
            }
        }
        verdict
    }

    fn reject(&mut self, fault: &Fault) {
        (self.valid, self.status, self.lower_bound) = (false, Status::Unknown.name(), None);
        self.fault = Some(Reason {
            kind: fault.kind().name(),
            message: fault.to_string(),
        });
    }

    fn of_allocation(instance: &Instance, solution: &Solution) -> Self {
        let result = check(instance, solution);
        let breakdown = result.as_ref().ok().copied();
        let cost = breakdown.map(|breakdown| breakdown.total());
        let allocation = match result {
            Ok(_) => solution.allocation.as_ref(),
            Err(_) => None,
        };
        let registers = allocation
            .zip(solution.problem.minimised)
            .map(|(own, file)| own.registers_used(file));
        Self {
            verified: Verified {
                status: Status::unproved(cost),
                cost,
                registers,
            },
            claimed: Claimed {
                status: solution.status,
                cost: solution.cost,
                lower_bound: solution.lower_bound,
                registers: solution.registers,
            },
            valid: result.is_ok(),
            status: if result.is_ok() {
                solution.status
            } else {
                Status::Unknown
            }
            .name(),
            cost,
            lower_bound: breakdown.and(solution.lower_bound),
            certified: false,
            certified_bound: None,
            problem: None,
            restrictions: Vec::new(),
            confirmed: None,
            breakdown,
            fault: result.err().map(|fault| Reason {
                kind: fault.kind().name(),
                message: fault.to_string(),
            }),
        }
    }
}

fn restrictions(instance: &Instance, problem: &Problem) -> Vec<String> {
    let mut lines = listing::restrictions(instance, problem);
    if problem.kind == Kind::Banks && !problem.banks.is_empty() {
        lines.push("some operands have fixed banks".into());
    }
    if let Some(file) = problem.minimised {
        let name = &instance.target.files[file].name;
        lines.push(format!(
            "the fewest registers of {name}, whose values are never spilled"
        ));
    }
    let plain = |line: String| line.replace(char::is_control, " ");
    lines.into_iter().map(plain).collect()
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(fault) = &self.fault {
            write!(f, "invalid: {}", fault.message)?;
            if fault.kind == FaultKind::Certificate.name() {
                f.write_str("\nhelp: was it made for this instance as it is now, and with this solution's options?")?;
            }
            return Ok(());
        }
        let mut lines = Vec::new();
        if let (Some(cost), Some(breakdown)) = (self.cost, self.breakdown) {
            lines.push(format!("valid: cost {cost}\n{breakdown}"));
        }
        match self.confirmed {
            Some(own) if self.restrictions.is_empty() => lines.push(own.to_string()),
            Some(own) => lines.push(format!(
                "{own}\nnote: that holds only for the solution's own problem:\n  {}",
                self.restrictions.join("\n  ")
            )),
            None => {}
        }
        let registers = self.claimed.registers;
        let bounds_registers = registers.is_some_and(|own| own.lower_bound > 0);
        match self
            .lower_bound
            .filter(|&bound| bound > self.certified_bound.unwrap_or_default())
        {
            _ if self.certified => {}
            Some(bound) if self.confirmed.is_some() => {
                lines.push(format!(
                    "note: the lower bound {bound} is the solution's own claim"
                ));
            }
            None if bounds_registers && self.confirmed.is_some() => {
                lines.push("note: the bound on the registers is the solution's own claim".into());
            }
            None if !bounds_registers => {}
            _ => lines.push("note: the lower bound is the solution's own claim".into()),
        }
        f.write_str(&lines.join("\n"))
    }
}
