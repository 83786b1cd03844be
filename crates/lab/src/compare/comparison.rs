//! The result of a comparison.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use itertools::Itertools;
use oa_core::cost::Cost;
use oa_host::{counted, plain};

use super::figures::{EngineScore, Excess};
use super::tables;
use crate::contest::{EngineRun, RunOutcome};

/// The position of the reference among the engines.
pub const REFERENCE: usize = 0;

/// Every engine's run on every instance. It displays as the table that `compare` prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// Their names. The first is the reference, whose bound the others are measured against.
    pub engines: Vec<String>,
    /// In the order in which they were found.
    pub instances: Vec<ComparedInstance>,
    /// It has only the instances that were finished, and wrote no table or report. The same call
    /// resumes.
    pub stopped: bool,
}

/// One instance, with a run for each engine, or else the reason why it cannot be read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComparedInstance {
    /// Its file.
    pub path: PathBuf,
    /// Its lines of code.
    pub size: usize,
    /// The name or path of its target, or else the names of its register files.
    pub target: String,
    /// What every allocation pays.
    pub unavoidable: Cost,
    /// In the order of [`Comparison::engines`].
    pub runs: Vec<EngineRun>,
    /// Why it cannot be read.
    pub error: Option<String>,
}

impl ComparedInstance {
    pub(super) fn name(&self) -> String {
        plain(&self.path.to_string_lossy())
    }

    /// The optimum if it is proved. A reference that failed leaves 0, which always holds.
    pub fn bound(&self) -> Cost {
        let reference = self.runs.get(REFERENCE);
        reference
            .and_then(|run| run.lower_bound)
            .unwrap_or_default()
    }

    /// Whether the reference proved that there is no allocation.
    pub fn is_infeasible(&self) -> bool {
        let reference = self.runs.get(REFERENCE);
        reference.is_some_and(|run| run.outcome == RunOutcome::Infeasible)
    }

    /// Whether the checker has confirmed that the reference is optimal, or that there is no allocation.
    pub fn is_certified(&self) -> bool {
        self.runs.get(REFERENCE).is_some_and(|run| run.is_certified)
    }

    /// The least checked cost of any engine.
    pub fn best(&self) -> Option<Cost> {
        self.runs.iter().filter_map(EngineRun::cost).min()
    }

    /// Any engine's checked cost settles the optimum, if it meets the bound.
    pub fn has_known_optimum(&self) -> bool {
        !self.is_infeasible() && self.best() == Some(self.bound())
    }

    pub(super) fn excess(&self, engine: usize) -> Option<Excess> {
        if self.is_infeasible() {
            return None;
        }
        Some(Excess::of(self.runs[engine].cost()?, self.bound()))
    }

    pub(super) fn overhead_gap(&self, engine: usize) -> Option<f64> {
        Some(
            self.runs[engine]
                .cost()?
                .gap(self.bound(), self.unavoidable),
        )
    }

    pub(super) fn over_best(&self, engine: usize) -> Option<Excess> {
        Some(Excess::of(self.runs[engine].cost()?, self.best()?))
    }

    /// Says so if the engine had an internal error, or if its checked allocation refutes what
    /// another proved.
    pub(super) fn contradiction(&self, engine: usize) -> Option<String> {
        if let Some(error) = &self.runs[engine].internal_error {
            return Some(format!("an internal error: {error}"));
        }
        let cost = self.runs[engine].cost()?;
        self.runs.iter().enumerate().find_map(|(other, run)| {
            let prover = if other == REFERENCE {
                "the reference"
            } else {
                "another engine"
            };
            if run.outcome == RunOutcome::Infeasible {
                return Some(format!(
                    "a checked allocation costs {cost}, but {prover} says that there is none"
                ));
            }
            let bound = run.lower_bound.filter(|&bound| cost < bound)?;
            Some(format!(
                "the checked cost {cost} is below {prover}'s bound {bound}"
            ))
        })
    }
}

impl Comparison {
    /// In the order of the engines.
    pub fn scores(&self) -> Vec<EngineScore> {
        (0..self.engines.len())
            .map(|engine| EngineScore::new(self, engine))
            .collect()
    }

    pub(super) fn readable(&self) -> impl Iterator<Item = &ComparedInstance> {
        self.instances.iter().filter(|case| case.error.is_none())
    }

    pub(super) fn unreadable(&self) -> impl Iterator<Item = (&ComparedInstance, &str)> {
        self.instances
            .iter()
            .filter_map(|case| Some((case, case.error.as_deref()?)))
    }

    pub(super) fn runs(&self, engine: usize) -> impl Iterator<Item = &EngineRun> {
        self.readable().map(move |case| &case.runs[engine])
    }

    /// The instances that an engine solved, from its best to its worst.
    pub(super) fn excesses(&self, engine: usize) -> Vec<(&ComparedInstance, Excess)> {
        let solved = self
            .readable()
            .filter_map(|case| Some((case, case.excess(engine)?)));
        solved.sorted_by(|a, b| a.1.compare(b.1)).collect()
    }

    /// The internal errors of our engines, and the proofs that a checked allocation refutes.
    pub fn contradictions(&self) -> Vec<String> {
        let mut found = Vec::new();
        for case in self.readable() {
            for (engine, name) in self.engines.iter().enumerate() {
                if let Some(contradiction) = case.contradiction(engine) {
                    found.push(format!("{name} on {}: {contradiction}", case.name()));
                }
            }
        }
        found
    }

    /// What the excess is measured against.
    pub(super) fn coverage(&self) -> String {
        let count =
            |test: fn(&ComparedInstance) -> bool| self.readable().filter(|case| test(case)).count();
        let (known, infeasible) = (
            count(ComparedInstance::has_known_optimum),
            count(ComparedInstance::is_infeasible),
        );
        let unproved = self.readable().count() - known - infeasible;
        let others = [
            (
                unproved,
                "unproved (scored against the lower bound, which may overstate the excess)",
            ),
            (infeasible, "infeasible"),
            (self.unreadable().count(), "unreadable"),
        ];
        let others = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!(", {count} {what}"));
        format!(
            "{}: {known} with a proved optimum{}. Certified: {}.",
            counted(self.instances.len() as u64, "instance"),
            others.format(""),
            count(ComparedInstance::is_certified)
        )
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let headline = tables::aligned(&tables::headline(self));
        write!(f, "{headline}\n\n{}", self.coverage())
    }
}
