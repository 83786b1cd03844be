//! The checker. It reads the target, the program and the allocation, and shares no code with any
//! engine.
//!
//! `replay` walks the program and adds up the cost. `registers` and `banks` are the two kinds of
//! state that it can run on, `operands` has the rules of a form, and `saves` prices the frame.
//! `order` tests dependences, and `claims` compares the result with what a solution states.

mod banks;
mod claims;
mod fault;
mod operands;
mod order;
mod registers;
mod replay;
mod saves;

pub use claims::Claims;
pub use fault::{Fault, FaultKind};
use oa_core::allocation::Allocation;
use oa_core::cost::Breakdown;
use oa_core::problem::{Kind, Problem};
use oa_core::program::Program;
use oa_core::target::{Form, Location, Target};

/// Whether a form allows its operands in these locations.
pub fn suits(target: &Target, form: &Form, at: &[Location]) -> bool {
    operands::check(target, form, at).is_ok()
}

/// The cost of an allocation in the given order, or the first rule that it breaks.
pub fn replay(
    kind: Kind,
    target: &Target,
    program: &Program,
    allocation: &Allocation,
) -> Result<Breakdown, Fault> {
    let problem = Problem {
        kind,
        ..Problem::default()
    };
    replay_under(&problem, target, program, allocation)
}

/// The same in any order that the problem allows. The target and the program must have its
/// restrictions already.
pub fn replay_under(
    problem: &Problem,
    target: &Target,
    program: &Program,
    allocation: &Allocation,
) -> Result<Breakdown, Fault> {
    if !problem.reorder && !allocation.orders.is_empty() {
        let message = "a block has another `order`, but the problem has no `reorder`";
        return Err(Fault::new(FaultKind::Order, message));
    }
    match problem.kind {
        Kind::Allocation => replay::replay::<registers::RegisterState>(target, program, allocation),
        Kind::Banks => replay::replay::<banks::BankState>(target, program, allocation),
    }
}
