//! Looks for an order that is cheaper than LLVM's, and makes no block slower.

use std::sync::Arc;

use oa_core::allocation::Allocation;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::status::Status;
use oa_search::Options;
use oa_search::orders::{self, Permutation};
use oa_search::watch::{punctual, solving};
use oa_solution::Solution;

use crate::translation::Translation;

/// Each search leaves one of so many parts of the budget to those that undo its slow blocks.
const PARTS_FOR_UNDOING: u32 = 4;
/// A search over orders often runs to its limit, so a function with fewer gets a share in proportion.
const INSTRUCTIONS_FOR_ALL: usize = 200;

/// `given` has an allocation in LLVM's order. The result has that too, unless another gains.
pub fn search(
    translation: &Translation,
    given: &Solution,
    options: &Options,
    budget: &Budget,
) -> Result<Solution, Diagnostic> {
    let instance = &Arc::new(translation.instance.clone());
    let parts = INSTRUCTIONS_FOR_ALL / instance.program.insts.len().max(1);
    let budget = &budget.share(parts.max(1) as u32);
    let mut reordering = options.clone();
    (reordering.reorder, reordering.start) = (true, Some(given.clone()));
    let most = &orders::all_but(budget, PARTS_FOR_UNDOING);
    let mut best = punctual(instance, most, solving(reordering))?;
    let plain = given.allocation.as_deref().expect("it has one");
    while let Some(allocation) = best.allocation.as_deref()
        && best.cost < given.cost
        && best.internal_error.is_none()
    {
        let slower = translation.slower_blocks(allocation, plain);
        if slower.is_empty() {
            return Ok(best);
        }
        let mut rest = allocation.clone();
        rest.orders.retain(|block, _| !slower.contains(block));
        if rest.orders.is_empty() || budget.is_spent() {
            break;
        }
        let own = in_order_of(
            &rest,
            instance,
            options,
            &orders::all_but(budget, PARTS_FOR_UNDOING),
        )?;
        (best.cost, best.allocation, best.internal_error) =
            (own.cost, own.allocation, own.internal_error);
        best.status = status(&best);
    }
    (best.cost, best.allocation) = (given.cost, given.allocation.clone());
    best.status = status(&best);
    Ok(best)
}

fn status(solution: &Solution) -> Status {
    if solution.cost == solution.lower_bound {
        Status::Optimal
    } else {
        Status::unproved(solution.cost)
    }
}

fn in_order_of(
    model: &Allocation,
    instance: &Instance,
    options: &Options,
    budget: &Budget,
) -> Result<Solution, Diagnostic> {
    let program = &instance.program;
    let permutation = Permutation::new(program, &orders::of(program, model));
    let permuted = orders::variant(
        instance,
        instance.target.clone(),
        permutation.program(program),
    );
    let mut solution = punctual(&Arc::new(permuted), budget, solving(options.clone()))?;
    let undo = |own| Arc::new(permutation.undo(program, Arc::unwrap_or_clone(own)));
    solution.allocation = solution.allocation.map(undo);
    Ok(solution)
}
