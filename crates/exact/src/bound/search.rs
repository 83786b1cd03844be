//! Two handles on the incumbent: a [`Search`] can claim bounds, and an [`Improver`] cannot.

use oa_analysis::{Draft, Incumbent, Knowledge, Offers, Task};
use oa_checker::Fault;
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Stopped};
use oa_core::cost::Cost;
use oa_milp::{Assignment, Basis, Optimiser, Query, SatSolver};

use crate::model::{Model, Weight};

const FEW_CUT_ROUNDS: usize = 6;
const LEAST_PATIENCE: u64 = 5000;

/// Which solution of a model will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wanted {
    /// The first that rounding the LP gives.
    Any,
    /// The same after a few rounds of Gomory cuts.
    Near,
    /// The next kind, if that takes no more than half as long as the search has so far. Otherwise any.
    BetterIfQuick,
    /// One near the lightest, that beats the best allocation.
    Better,
    Lightest,
}

/// One run of an exact engine.
pub struct Search<'a, 't> {
    pub task: &'t Task<'t>,
    pub incumbent: &'a mut Incumbent<'t>,
    pub budget: &'a Budget,
    pub sat_solver: SatSolver,
    pub seed: u64,
    /// Of each file, a colouring starts with at most so many locations. Tests lower it, to make
    /// tiny files act as large.
    pub most_offered: usize,
}

impl<'a, 't> Search<'a, 't> {
    pub fn new(incumbent: &'a mut Incumbent<'t>, budget: &'a Budget) -> Self {
        Self {
            task: incumbent.task(),
            incumbent,
            budget,
            sat_solver: SatSolver::default(),
            seed: 0,
            most_offered: usize::MAX,
        }
    }

    pub(super) fn improver(&mut self) -> Improver<'_, 't> {
        let settings = Settings {
            sat_solver: self.sat_solver,
            seed: self.seed,
            most_offered: self.most_offered,
        };
        Improver::new(self.incumbent, self.budget, settings)
    }

    /// Minimises a relaxation, and records what that proves. `None` means that the search is settled.
    ///
    /// Every allocation that weighs less than the [ceiling](Self::ceiling) must have an image in
    /// the model. Nothing is claimed of the others.
    pub(super) fn prove(
        &mut self,
        model: &Model,
        optimiser: Optimiser,
        wanted: Wanted,
        basis: Option<&mut Basis>,
    ) -> Result<Option<Assignment>, Stopped> {
        self.incumbent.listen();
        let ceiling = self.ceiling();
        let enough = match wanted {
            Wanted::Lightest => self.floor(),
            _ => Weight::INFINITE,
        };
        let mut on_bound = |weight: u128| {
            let proved = Weight::from_raw(weight).min(ceiling);
            self.incumbent.raise_bound(proved.least_cost());
        };
        let mut query = Query {
            ceiling: ceiling.raw(),
            enough: enough.raw(),
            is_hasty: wanted < Wanted::Better,
            on_bound: &mut on_bound,
            basis,
            ..Query::new(self.budget, self.seed)
        };
        match wanted {
            Wanted::Any => query.cut_rounds = 0,
            Wanted::Near => query.cut_rounds = FEW_CUT_ROUNDS,
            Wanted::BetterIfQuick => query.patience = LEAST_PATIENCE + self.budget.work_done() / 2,
            Wanted::Better | Wanted::Lightest => {}
        }
        let found = optimiser.minimise(&model.formula, &mut query)?;
        if found.is_none() {
            // No image is below the ceiling, so no allocation is.
            match self.incumbent.aim() {
                Some(aim) => self.incumbent.raise_bound(aim),
                None => self.incumbent.prove_infeasible(),
            }
        }
        self.incumbent.listen();
        if self.incumbent.is_settled() {
            return Ok(None);
        }
        Ok(found)
    }

    /// A solution that weighs no more than this cannot raise the bound.
    pub(super) fn floor(&self) -> Weight {
        floor(self.incumbent)
    }

    /// An allocation that beats the best so far, by more than the accepted gap, weighs less than
    /// this.
    pub(super) fn ceiling(&self) -> Weight {
        ceiling(self.incumbent)
    }
}

/// See [`Search`].
#[derive(Clone, Copy)]
pub struct Settings {
    pub sat_solver: SatSolver,
    pub seed: u64,
    pub most_offered: usize,
}

/// All that `improve` is given of a search. It offers allocations, which the checker judges.
pub struct Improver<'a, 't> {
    pub task: &'t Task<'t>,
    pub budget: &'a Budget,
    pub settings: Settings,
    /// Private, so that no claim can be made through it.
    incumbent: &'a mut Incumbent<'t>,
}

impl<'a, 't> Improver<'a, 't> {
    pub fn new(incumbent: &'a mut Incumbent<'t>, budget: &'a Budget, settings: Settings) -> Self {
        Self {
            task: incumbent.task(),
            budget,
            settings,
            incumbent,
        }
    }

    /// Minimises a model that may leave allocations out, and records nothing. A solution has to be
    /// lighter than `limit` and than the ceiling, and any that weighs no more than `enough` will
    /// do.
    pub fn minimise(
        &self,
        model: &Model,
        optimiser: Optimiser,
        enough: Weight,
        limit: Weight,
        basis: Option<&mut Basis>,
    ) -> Result<Option<Assignment>, Stopped> {
        let mut query = Query {
            ceiling: limit.min(self.ceiling()).raw(),
            enough: enough.raw(),
            basis,
            ..Query::new(self.budget, self.settings.seed)
        };
        optimiser.minimise(&model.formula, &mut query)
    }

    /// Passes a draft to whoever searches beside this.
    pub fn suggest(&self, draft: impl FnOnce() -> Draft) {
        self.incumbent.suggest(draft);
    }

    /// See [`Search::floor`].
    pub fn floor(&self) -> Weight {
        floor(self.incumbent)
    }

    /// See [`Search::ceiling`].
    pub fn ceiling(&self) -> Weight {
        ceiling(self.incumbent)
    }
}

impl Offers for Improver<'_, '_> {
    fn offer(&mut self, allocation: Allocation) -> Option<Cost> {
        self.incumbent.offer(allocation)
    }

    fn try_offer(&mut self, allocation: Allocation) -> Result<Cost, Fault> {
        self.incumbent.try_offer(allocation)
    }

    fn known(&self) -> &Knowledge {
        self.incumbent.known()
    }

    fn is_settled(&self) -> bool {
        self.incumbent.is_settled()
    }
}

fn floor(incumbent: &Incumbent) -> Weight {
    Weight::of(incumbent.known().lower_bound)
}

fn ceiling(incumbent: &Incumbent) -> Weight {
    match incumbent.aim() {
        Some(aim) => Weight::of(aim).saturating_sub(Weight::ROUNDING),
        None => Weight::INFINITE,
    }
}
