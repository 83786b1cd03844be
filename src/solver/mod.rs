//! One kind of formula, and thin adapters that minimise it with HiGHS, CaDiCaL or varisat.

mod certificate;
mod clauses;
mod formula;
mod ilp;
mod maxsat;
mod sat;
#[cfg(test)]
mod tests;
mod trim;

use crate::budget::{Budget, Stopped};
pub use clauses::Clauses;
pub use formula::{Assignment, Formula, Sum, Var};
pub use sat::SatSolver;

#[derive(Clone, Copy, Debug)]
pub enum Optimiser {
    /// HiGHS. Numbers too large for floating point go to the SAT solver.
    Ilp,
    Sat(SatSolver),
}

/// What one minimisation is given, besides the formula.
pub struct Query<'a> {
    pub budget: &'a Budget,
    pub seed: u64,
    /// Only assignments that weigh less than this are of interest.
    pub ceiling: u128,
    /// Of those, one that weighs no more than this will do, even if there are lighter ones.
    pub enough: u128,
    /// Told each time it is proved that no assignment weighs less than some weight.
    pub on_bound: &'a mut dyn FnMut(u128),
}

impl Optimiser {
    /// A lightest assignment, without the needless ones. `None` proves that none is below the ceiling.
    pub fn minimise(self, formula: &Formula, query: &mut Query) -> Result<Option<Assignment>, Stopped> {
        if formula.is_contradictory() || formula.weigh(&Assignment::default()) >= query.ceiling {
            return Ok(None);
        }
        let lightest = match self {
            Self::Ilp => match ilp::minimise(formula, query)? {
                ilp::Verdict::Proved(lightest) => lightest,
                ilp::Verdict::Imprecise => maxsat::minimise(formula, SatSolver::default(), query)?,
            },
            Self::Sat(solver) => maxsat::minimise(formula, solver, query)?,
        };
        let weight = lightest.as_ref().map(|assignment| formula.weigh(assignment));
        weight.filter(|&weight| weight > query.enough).into_iter().for_each(&mut *query.on_bound);
        Ok(lightest.map(|assignment| trim::trim(formula, &assignment)))
    }
}
