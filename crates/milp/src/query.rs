//! What a caller asks of an optimiser, and what the answer proves.

use oa_core::budget::{Budget, Stopped};

use crate::bound::{ilp, maxsat};
use crate::improve::trim::trim;
use crate::{Assignment, Basis, Formula, SatSolver};

#[derive(Clone, Copy, Debug)]
pub enum Optimiser {
    /// Branch and cut, and then HiGHS. Numbers too large for floating point go to the SAT solver.
    Ilp,
    Sat(SatSolver),
}

/// What one minimisation is given, besides the formula.
///
/// Unless it is hasty, every function that *answers* a query returns one of these:
///
/// - `None`, which proves that no assignment weighs less than `ceiling`;
/// - an assignment below `ceiling` that weighs at most `enough`, which proves nothing;
/// - a heavier one below `ceiling`, which is proved to be a lightest.
pub struct Query<'a> {
    pub budget: &'a Budget,
    pub seed: u64,
    /// Only assignments that weigh less than this are of interest.
    pub ceiling: u128,
    /// Of those, one that weighs no more than this will do, even if there are lighter ones.
    pub enough: u128,
    /// Whether the first assignment that is found will do, even one that is not below the ceiling.
    /// It proves nothing.
    pub is_hasty: bool,
    /// So much work a hasty query first spends on a proper answer.
    pub patience: u64,
    /// At most so often the LP gets cuts, and is solved again.
    pub cut_rounds: usize,
    /// Told each time it is proved that no assignment weighs less than some weight.
    pub on_bound: &'a mut dyn FnMut(u128),
    /// Where the LP starts, and where it is left.
    pub basis: Option<&'a mut Basis>,
}

impl<'a> Query<'a> {
    /// For a lightest assignment.
    pub fn new(budget: &'a Budget, seed: u64) -> Self {
        Self {
            budget,
            seed,
            ceiling: u128::MAX,
            enough: 0,
            is_hasty: false,
            patience: 0,
            cut_rounds: 30,
            // A closure that captures nothing takes no memory, so nothing leaks.
            on_bound: Box::leak(Box::new(|_| {})),
            basis: None,
        }
    }
}

impl Optimiser {
    /// Answers the query, with an assignment in which no variable is needlessly high.
    pub fn minimise(
        self,
        formula: &Formula,
        query: &mut Query,
    ) -> Result<Option<Assignment>, Stopped> {
        oa_core::internal::failpoint("solving");
        if formula.is_contradictory() || formula.fixed_weight() >= query.ceiling {
            return Ok(None);
        }
        let budget = query.budget;
        let found = match self {
            Self::Ilp => ilp::minimise(formula, query)?,
            Self::Sat(solver) => {
                budget.timed("MaxSAT", || maxsat::minimise(formula, solver, query))?
            }
        };
        let Some(found) = found else {
            return Ok(None);
        };
        let trimmed = trim(formula, &found);
        if query.is_hasty {
            return Ok(Some(trimmed));
        }
        let weight = formula.weigh(&found);
        assert!(
            weight < query.ceiling,
            "a solver's answer is not below the ceiling"
        );
        let is_lightest = weight > query.enough;
        if is_lightest {
            assert_eq!(
                formula.weigh(&trimmed),
                weight,
                "a solver's optimum could be made lighter"
            );
            (query.on_bound)(weight);
        }
        Ok(Some(trimmed))
    }
}
