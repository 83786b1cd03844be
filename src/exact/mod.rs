//! The exact engines. `docs/models.md` explains the models, and why each bound is valid.

mod cells;
mod complete;
mod features;
mod layout;
mod model;
mod pooled;
mod realise;
mod stations;
mod webs;

use crate::budget::{Budget, Stopped};
use crate::cost::Cost;
use crate::engine::{Standing, Task};
use crate::solver::{Assignment, Formula, Optimiser, Query, SatSolver};
use layout::Layout;

/// One run of an exact engine.
pub struct Search<'a, 't> {
    pub task: &'t Task<'t>,
    pub standing: &'a mut Standing<'t>,
    pub budget: &'a Budget,
    pub sat_solver: SatSolver,
    pub seed: u64,
}

/// The pooled model as far as it goes, then the complete one.
pub fn auto(search: &mut Search) -> Result<(), Stopped> {
    if search.standing.is_settled() {
        return Ok(());
    }
    let layout = Layout::new(search.task, search.budget)?;
    pooled::run(search, &layout)?;
    complete::run(search, &layout, Optimiser::Sat(search.sat_solver))
}

pub fn complete(search: &mut Search, optimiser: Optimiser) -> Result<(), Stopped> {
    if search.standing.is_settled() {
        return Ok(());
    }
    complete::run(search, &Layout::new(search.task, search.budget)?, optimiser)
}

impl Search<'_, '_> {
    /// Minimises a relaxation, whose weights are halves of thousandths, and records what that proves.
    /// `None` means that the search is settled.
    fn bound(&mut self, relaxation: &Formula, optimiser: Optimiser) -> Result<Option<Assignment>, Stopped> {
        let cost_of = |weight: u128| Cost::from_thousandths(u64::try_from(weight.div_ceil(2)).unwrap_or(u64::MAX));
        let (budget, seed, ceiling) = (self.budget, self.seed, self.ceiling());
        let mut on_bound = |weight| self.standing.raise_bound(cost_of(weight));
        let lightest = optimiser.minimise(relaxation, &mut Query { budget, seed, ceiling, on_bound: &mut on_bound })?;
        match (&lightest, self.standing.known.cost()) {
            (Some(assignment), _) => self.standing.raise_bound(cost_of(relaxation.weigh(assignment))),
            (None, Some(cost)) => self.standing.raise_bound(cost),
            (None, None) => self.standing.prove_infeasible(),
        }
        Ok(lightest.filter(|_| !self.standing.is_settled()))
    }

    /// Minimises a formula that leaves allocations out, and so proves nothing.
    fn improve(&mut self, restriction: &Formula, optimiser: Optimiser) -> Result<Option<Assignment>, Stopped> {
        let mut query = Query { budget: self.budget, seed: self.seed, ceiling: self.ceiling(), on_bound: &mut |_| {} };
        optimiser.minimise(restriction, &mut query)
    }

    /// An allocation that beats the best so far weighs less than this.
    fn ceiling(&self) -> u128 {
        self.standing.known.cost().map_or(u128::MAX, |cost| (2 * u128::from(cost.thousandths())).saturating_sub(1))
    }
}
