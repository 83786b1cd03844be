//! What each [`Engine`] runs, and in which order.

use oa_analysis::{Incumbent, Offers};
use oa_core::allocation::Allocation;
use oa_core::budget::Stopped;
use oa_core::format::Diagnostic;
use oa_core::problem::Problem;
use oa_heuristics::baselines::{self, Baseline, Failure, Reach};
use oa_heuristics::greedy;
use oa_solution::Solution;

use super::{Driver, Observer};
use crate::Engine;

const LINEAR_SCAN_PARTS: u32 = 8;

impl Driver<'_> {
    pub(super) fn allocate_by_engines(
        self,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer,
    ) -> Result<Solution, Diagnostic> {
        self.improve(problem, start, observer, |incumbent| {
            self.run_engines(incumbent)
        })
    }

    pub(super) fn run_engines(self, incumbent: &mut Incumbent) -> Result<(), Stopped> {
        let engine = self.options.engine;
        if self.only_proves {
            return self.prove(incumbent);
        }
        if let Some(baseline) = engine.baseline() {
            if let Some(feature) =
                self.run_baseline(engine.name(), baseline, Reach::Any, incumbent)?
            {
                incumbent.decline(feature);
            }
            return Ok(());
        }
        self.budget.timed("greedy", || {
            greedy::run(incumbent.task(), incumbent, self.budget)
        })?;
        if engine == Engine::Auto {
            // Each often starts lower than greedy: one on classical machines, and one on the others.
            let name = Engine::Priority.name();
            let odd = self.run_baseline(name, Baseline::Priority, Reach::Classical, incumbent)?;
            if odd.is_some() && !incumbent.is_settled() {
                self.try_linear_scan(incumbent);
            }
        }
        if engine == Engine::Greedy {
            Ok(())
        } else {
            self.prove(incumbent)
        }
    }

    /// In a file of thousands it can take seconds, so it gets only a part of the budget.
    fn try_linear_scan(self, incumbent: &mut Incumbent) {
        let (task, part) = (incumbent.task(), self.budget.share(LINEAR_SCAN_PARTS));
        let scan = || baselines::run(Baseline::LinearScan, Reach::Any, task, &part);
        if let Ok(Ok(allocation)) = part.timed(Engine::LinearScan.name(), || part.guard(scan)) {
            incumbent.offer(allocation);
        }
    }

    /// Returns the feature that the baseline cannot express, if there is one.
    fn run_baseline(
        self,
        name: &'static str,
        baseline: Baseline,
        reach: Reach,
        incumbent: &mut Incumbent,
    ) -> Result<Option<&'static str>, Stopped> {
        self.budget.timed(name, || {
            match baselines::run(baseline, reach, incumbent.task(), self.budget) {
                Ok(allocation) => {
                    incumbent.offer(allocation);
                    Ok(None)
                }
                Err(Failure::Unsupported(feature)) => Ok(Some(feature)),
                Err(Failure::Stopped) => Err(Stopped),
            }
        })
    }

    #[cfg(feature = "exact")]
    fn prove(self, incumbent: &mut Incumbent) -> Result<(), Stopped> {
        use oa_core::budget::Budget;
        use oa_exact::Search;
        use oa_milp::Optimiser;

        let &crate::Options {
            engine,
            sat_solver,
            seed,
            threads,
            ..
        } = self.options;
        let threads = threads
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, usize::from);
        let prover = |incumbent: &mut Incumbent, budget: &Budget| {
            let mut search = Search {
                sat_solver,
                seed,
                ..Search::new(incumbent, budget)
            };
            match engine {
                _ if self.only_proves => oa_exact::pooled_alone(&mut search),
                Engine::Ilp => oa_exact::complete(&mut search, Optimiser::Ilp),
                Engine::Sat => oa_exact::complete(&mut search, Optimiser::Sat(sat_solver)),
                _ => oa_exact::auto(&mut search),
            }
        };
        if engine == Engine::Auto && !self.only_proves {
            super::team::run(incumbent, self.budget, threads, seed, prover)
        } else {
            prover(incumbent, self.budget)
        }
    }

    #[cfg(not(feature = "exact"))]
    fn prove(self, incumbent: &mut Incumbent) -> Result<(), Stopped> {
        if !incumbent.is_settled() {
            incumbent.note("only heuristics ran, since this build lacks the feature `exact`");
        }
        Ok(())
    }
}
