//! Solves a problem with occupancy costs or frames, tier by tier. [`Tiers`] has the argument for the
//! bound.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use oa_analysis::{Incumbent, Offers};
use oa_checker::replay;
use oa_core::allocation::Allocation;
use oa_core::budget::Stopped;
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::problem::{Kind, Problem};
use oa_core::status::Status;
use oa_exact::NO_SLOT_LAYOUT;
use oa_exact::tiers::{self, Tier, Tiers};
use oa_solution::Solution;

use super::{Driver, Observer};
use crate::Engine;

/// A tier takes one of at most so many parts of the budget that is left.
const MOST_PARTS: usize = 3;

impl Driver<'_> {
    pub(super) fn has_tiers(self) -> bool {
        tiers::are_needed(&self.instance.target, &self.instance.program)
            && !Engine::HEURISTICS.contains(&self.options.engine)
    }

    /// The incumbent of the whole problem prices and checks what each tier finds.
    pub(super) fn allocate_by_tiers(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        self.improve(problem, start, observer, |incumbent| {
            self.run_tiers(incumbent)
        })
    }

    fn run_tiers(self, incumbent: &mut Incumbent) -> Result<(), Stopped> {
        let mut tiers = Tiers::new(incumbent.task().target, incumbent.task().program);
        let mut found = SecondaryMap::<Tier, Option<Arc<Allocation>>>::new();
        let mut start = incumbent.known().best.clone().map(|best| best.1);
        let (mut instance, mut cutoff) = (self.instance.clone(), self.cutoff);
        while !incumbent.is_settled() {
            self.budget.spend(0)?;
            let attempt = tiers.next(incumbent.aim()).ok_or(Stopped)?;
            let tier = attempt.tier;
            let fits = |own: &mut Arc<Allocation>| {
                replay(Kind::Allocation, &attempt.target, &attempt.program, own).is_ok()
            };
            let start = found[tier].take().or_else(|| start.take_if(fits));
            let own_cutoff = cutoff.map(|cost| {
                Cost::from_thousandths(cost.thousandths() - attempt.price.thousandths())
            });
            instance = Instance {
                target: attempt.target,
                program: attempt.program,
                ..instance
            };
            let mut learn = |solution: &Solution| {
                if let Some(allocation) = &solution.allocation {
                    let earlier = found[tier].replace(allocation.clone());
                    if earlier.is_none_or(|earlier| !Arc::ptr_eq(&earlier, allocation)) {
                        incumbent.offer((**allocation).clone());
                    }
                }
                let is_possible = solution.status != Status::Infeasible;
                tiers.record(
                    tier,
                    is_possible.then(|| solution.lower_bound.unwrap_or_default()),
                    incumbent,
                );
            };
            let share = self.budget.share(attempt.open.min(MOST_PARTS) as u32);
            let driver = Driver {
                instance: &instance,
                budget: &share,
                cutoff: own_cutoff,
                ..self
            };
            let start = start.map(Arc::unwrap_or_clone);
            let last = driver.improve(&Problem::default(), start, &mut learn, |own| {
                driver.run_engines(own)
            });
            if let Ok(last) = last {
                let is_stuck = last.notes.iter().any(|note| note == NO_SLOT_LAYOUT);
                if is_stuck && incumbent.known().notes.is_empty() {
                    incumbent.note(NO_SLOT_LAYOUT);
                }
                if let Some(error) = last.internal_error {
                    incumbent.withdraw(error);
                }
            }
            cutoff = incumbent.aim();
        }
        Ok(())
    }
}
