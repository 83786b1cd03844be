//! The checker. It reads the target, the program and the allocation, and shares no code with any engine.

mod banks;
mod fault;
mod operands;
mod registers;
mod replay;

pub use fault::{Fault, FaultKind};

use crate::allocation::Allocation;
use crate::cost::{Breakdown, Cost};
use crate::instance::Instance;
use crate::program::Program;
use crate::solution::{Kind, Solution, Status};
use crate::target::{Form, Location, Target};

/// Whether a form allows its operands in these locations.
pub(crate) fn suits(target: &Target, form: &Form, at: &[Location]) -> bool {
    operands::check(target, form, at).is_ok()
}

pub(crate) fn replay(
    kind: Kind,
    target: &Target,
    program: &Program,
    allocation: &Allocation,
) -> Result<Breakdown, Fault> {
    match kind {
        Kind::Allocation => replay::replay::<registers::Registers>(target, program, allocation),
        Kind::Banks => replay::replay::<banks::Banks>(target, program, allocation),
    }
}

/// Replays a solution under the restrictions that it records, and returns its recomputed cost.
///
/// The stated cost, status and lower bound must fit that cost. The bound itself is not proved again.
pub fn check(instance: &Instance, solution: &Solution) -> Result<Breakdown, Fault> {
    let false_claim = |message: String| Err(Fault::new(FaultKind::Claim, message));
    if solution.instance != instance.fingerprint {
        return false_claim("the solution was made or read for another instance".into());
    }
    let Some(allocation) = &solution.allocation else {
        return false_claim(format!("the solution has no allocation to check; its status is `{}`", solution.status));
    };
    let (target, program) = instance.under(&solution.problem);
    let breakdown = replay(solution.problem.kind, &target, &program, allocation)?;
    let cost = breakdown.total();
    if cost > Cost::MAX {
        return false_claim(format!("the cost is past the limit of {}", Cost::MAX));
    }
    if let Some(stated) = solution.cost.filter(|&stated| stated != cost) {
        return false_claim(format!("the stated cost is {stated}, but the allocation costs {cost}"));
    }
    if let Some(file) = solution.problem.minimised {
        let (used, claim) = (allocation.registers_used(file), solution.registers.unwrap_or_default());
        let is_overstated =
            claim.lower_bound > used || (solution.status == Status::Optimal && claim.lower_bound < used);
        if is_overstated || claim.count.is_some_and(|stated| stated != used) {
            let name = &target.files[file].name;
            return false_claim(format!("`registers` does not fit the allocation, which takes {used} of `{name}`"));
        }
    }
    match (solution.status, solution.lower_bound) {
        (Status::Infeasible | Status::Unknown, _) => {
            false_claim(format!("the status is `{}`, but there is an allocation", solution.status))
        }
        (_, Some(bound)) if bound > cost => false_claim(format!("the lower bound {bound} is above the cost {cost}")),
        (Status::Optimal, bound) if bound != Some(cost) => {
            false_claim(format!("the status is `optimal`, but the lower bound is not the cost, {cost}"))
        }
        _ => Ok(breakdown),
    }
}
