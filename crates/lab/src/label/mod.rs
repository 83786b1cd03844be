//! Solves one instance for a data set.

mod record;
mod regret;
mod stored;
mod variants;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use oa_core::budget::{Budget, Overrun};
use oa_core::cost::Cost;
use oa_core::format::{Diagnostic, FORMAT};
use oa_core::instance::Instance;
use oa_core::internal::caught;
use oa_core::problem::Kind;
use oa_core::status::Status;
use oa_search::watch::{TIME_TO_READ, punctual, selecting_banks, solving};
use oa_search::{BankEngine, BankOptions, Engine, Options, certify, orders};
use oa_solution::{Document, Solution, check};
pub use record::{Provenance, Record, Split};
pub use regret::{Decision, Regret};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// The heuristics share half of a time limit, or so much of it if that is more.
const LEAST_SHARED_TIME: Duration = Duration::from_secs(1);

/// All that decides a record, besides the instance and the release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub banks: bool,
    pub regret: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub certify: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reorder: bool,
    /// For each search. Either this or the time limit is set.
    pub effort: Option<u64>,
    pub time_limit: Option<f64>,
    pub memory_limit: usize,
    pub seed: u64,
}

/// Runs each search on one thread and a budget of its own.
#[derive(Clone, Copy)]
pub struct Labeller<'a> {
    pub settings: &'a Settings,
    /// What is returned after this is cancelled is worthless.
    pub stop: &'a Budget,
}

impl Settings {
    /// What duplicates have in common.
    pub fn identity(&self, instance: &Instance) -> u128 {
        if self.reorder {
            orders::identity(instance)
        } else {
            instance.identity()
        }
    }

    /// That, as a record has it.
    pub fn hash(&self, instance: &Instance) -> String {
        format!("{:032x}", self.identity(instance))
    }

    pub fn kind(&self) -> Kind {
        if self.banks {
            Kind::Banks
        } else {
            Kind::Allocation
        }
    }
}

impl Labeller<'_> {
    /// `project` counts if the instance names none. An internal error in any search leaves no
    /// record.
    pub fn record(self, instance: &Instance, project: Option<&str>) -> Result<Record, Diagnostic> {
        self.record_from(instance, project, None)
    }

    /// The same, from an allocation that the label may cost no more than.
    pub fn record_from(
        self,
        instance: &Instance,
        project: Option<&str>,
        start: Option<Solution>,
    ) -> Result<Record, Diagnostic> {
        let stop = &self.stop.audited();
        let record = caught(|| Labeller { stop, ..self }.search(instance, project, start));
        match stop.internal_error() {
            Some(error) => Err(Diagnostic::internal(error)),
            None => record.map_err(Diagnostic::internal)?,
        }
    }

    fn search(
        self,
        instance: &Instance,
        project: Option<&str>,
        start: Option<Solution>,
    ) -> Result<Record, Diagnostic> {
        // A search that is left behind must own its instance.
        let (stop, shared) = (
            &self.stop.holding(instance.bytes),
            Arc::new(instance.clone()),
        );
        let labeller = Labeller { stop, ..self };
        let mut solution = labeller.optimum(&shared, start)?;
        let answers = labeller.heuristics(&shared, &solution);
        let heuristics = answers
            .iter()
            .map(|(name, own)| {
                (
                    name.clone(),
                    own.as_ref().and_then(|own| own.cost).map(record::number),
                )
            })
            .collect();
        let answers = answers.into_values().flatten();
        let best = answers
            .filter(|own| own.cost.is_some())
            .min_by_key(|own| own.cost);
        // A short search may end above a heuristic that it does not begin with.
        if let Some(best) = best
            && !self.settings.banks
            && solution.lower_bound <= best.cost
            && matches!(solution.status, Status::Feasible | Status::Unknown)
            && solution.cost.is_none_or(|cost| best.cost < Some(cost))
        {
            solution = labeller.optimum(&shared, Some(best))?;
        }
        if self.settings.certify {
            solution = certify(instance, solution, &labeller.budget());
        }
        drop(shared);
        let has_regrets = self.settings.regret && solution.status == Status::Optimal;
        let regret = has_regrets.then(|| regret::all(labeller, instance, &solution));
        let record =
            labeller.for_text(|| self.describe(instance, project, &solution, heuristics, regret));
        record.map_err(|overrun| Diagnostic::over_limit("writing its record", overrun))?
    }

    /// Runs work that is no search within the limits of one.
    pub fn for_text<T>(self, work: impl FnOnce() -> T) -> Result<T, Overrun> {
        self.budget().for_text(TIME_TO_READ).guard(work)
    }

    fn describe(
        self,
        instance: &Instance,
        project: Option<&str>,
        solution: &Solution,
        heuristics: BTreeMap<String, Option<f64>>,
        regret: Option<Vec<Regret>>,
    ) -> Result<Record, Diagnostic> {
        let rejected =
            |fault| Diagnostic::internal(format!("the checker rejected the result: {fault}"));
        let breakdown = solution
            .allocation
            .as_ref()
            .map(|_| check(instance, solution))
            .transpose()
            .map_err(rejected)?;
        let project = instance.project.as_deref().or(project);
        Ok(Record {
            format: FORMAT,
            split: Split::of(project, &instance.content_hash()),
            hash: self.settings.hash(instance),
            name: instance.name.clone(),
            project: project.map(String::from),
            problem: self.settings.kind().name().into(),
            instructions: instance.program.insts.len(),
            status: solution.status.name().into(),
            cost: solution.cost.map(record::number),
            lower_bound: solution.lower_bound.map(record::number),
            certified: solution.certified().map(|own| own.is_proof()),
            certified_bound: solution
                .certified()
                .and_then(|own| own.bound)
                .map(record::number),
            certificate: solution
                .certificate()
                .map(|own| RawValue::from_string(own.to_json()).expect("a certificate is JSON")),
            heuristics,
            stored: None,
            regret,
            provenance: Provenance::new(self.settings, solution),
            instance: RawValue::from_string(instance.to_json()).expect("an instance is JSON"),
            solution: to_raw_value(&Document {
                instance,
                solution,
                breakdown,
            })
            .expect("a document has only string keys"),
        })
    }

    fn optimum(
        self,
        instance: &Arc<Instance>,
        start: Option<Solution>,
    ) -> Result<Solution, Diagnostic> {
        if self.settings.banks {
            select(instance, BankEngine::Optimal, &self.budget())
        } else {
            self.allocate(instance, Engine::Auto, start, &self.budget())
        }
    }

    /// The answer of each.
    fn heuristics(
        self,
        instance: &Arc<Instance>,
        optimum: &Solution,
    ) -> BTreeMap<String, Option<Solution>> {
        let mut budget = self.budget();
        if let Some(left) = budget.time_left() {
            // The optimum's search began with heuristics, so if that found nothing, they do not fit
            // the limits.
            let is_hopeless =
                optimum.status == Status::Unknown && optimum.lower_bound == Some(Cost::ZERO);
            let shared = if is_hopeless {
                Duration::ZERO
            } else {
                (left / 2).max(left.min(LEAST_SHARED_TIME))
            };
            budget = budget.with_time_limit(shared);
        }
        let answer = |search: &dyn Fn(&Budget) -> Result<Solution, Diagnostic>| {
            if budget.time_left().is_some_and(|left| left.is_zero()) {
                return None;
            }
            search(&budget.fork(self.settings.effort.unwrap_or(u64::MAX))).ok()
        };
        if self.settings.banks {
            BankEngine::HEURISTICS
                .map(|engine| {
                    (
                        engine.name().into(),
                        answer(&|own| select(instance, engine, own)),
                    )
                })
                .into()
        } else {
            Engine::HEURISTICS
                .map(|engine| {
                    (
                        engine.name().into(),
                        answer(&|own| self.allocate(instance, engine, None, own)),
                    )
                })
                .into()
        }
    }

    fn allocate(
        self,
        instance: &Arc<Instance>,
        engine: Engine,
        start: Option<Solution>,
        budget: &Budget,
    ) -> Result<Solution, Diagnostic> {
        let mut options = Options::default();
        options.engine = engine;
        options.start = start;
        options.reorder = self.settings.reorder;
        options.seed = self.settings.seed;
        options.threads = Some(NonZeroUsize::MIN);
        punctual(instance, budget, solving(options))
    }

    /// That of one search, from now.
    pub fn budget(self) -> Budget {
        let budget = self
            .stop
            .fork(self.settings.effort.unwrap_or(u64::MAX))
            .with_memory_limit(self.settings.memory_limit);
        let seconds = self
            .settings
            .time_limit
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        budget.with_time_limit(seconds.unwrap_or(Duration::MAX))
    }
}

fn select(
    instance: &Arc<Instance>,
    engine: BankEngine,
    budget: &Budget,
) -> Result<Solution, Diagnostic> {
    let mut options = BankOptions::default();
    options.engine = engine;
    punctual(instance, budget, selecting_banks(options))
}
