//! One labelled instance, as a data set stores it.

use std::collections::BTreeMap;

use oa_core::cost::Cost;
use oa_core::format::FORMAT;
use oa_core::format::member;
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_solution::{Certificate, Certified, Solution, check, check_certificate};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{Regret, Settings, regret};

/// Costs are floating point here, for tables. The solution has their exact digits.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub format: u64,
    pub hash: String,
    pub name: Option<String>,
    pub project: Option<String>,
    pub split: Split,
    pub problem: String,
    pub instructions: usize,
    pub status: String,
    pub cost: Option<f64>,
    pub lower_bound: Option<f64>,
    /// This, `certified_bound` and `certificate` are there only with `--certify`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certified: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certified_bound: Option<f64>,
    pub heuristics: BTreeMap<String, Option<f64>>,
    pub regret: Option<Vec<Regret>>,
    pub provenance: Provenance,
    pub instance: Box<RawValue>,
    pub solution: Box<RawValue>,
    /// By engine, the solutions that lay beside the instance.
    #[serde(default)]
    pub stored: Option<BTreeMap<String, Box<RawValue>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
pub struct Provenance {
    pub version: String,
    pub engine: Option<String>,
    pub solvers: Vec<String>,
    pub effort: Option<u64>,
    pub time_limit: Option<f64>,
    pub memory_limit: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Train,
    Validation,
    Test,
}

pub fn number(cost: Cost) -> f64 {
    cost.thousandths() as f64 / 1000.0
}

impl Provenance {
    pub fn new(
        &Settings {
            effort,
            time_limit,
            memory_limit,
            seed,
            ..
        }: &Settings,
        solution: &Solution,
    ) -> Self {
        let (version, engine) = (env!("CARGO_PKG_VERSION").into(), solution.engine.clone());
        Self {
            version,
            engine,
            solvers: oa_milp::versions(),
            effort,
            time_limit,
            memory_limit,
            seed,
        }
    }

    fn agrees_with(&self, settings: &Settings) -> bool {
        let &Self {
            effort,
            time_limit,
            memory_limit,
            seed,
            ..
        } = self;
        *settings
            == Settings {
                effort,
                time_limit,
                memory_limit,
                seed,
                ..*settings
            }
    }
}

impl Split {
    /// Eight in ten are for training. Nothing else in a set has a say, so adding to one moves no
    /// record.
    pub fn of(project: Option<&str>, hash: &str) -> Self {
        let digest = Sha256::digest(project.map_or(hash.into(), str::to_lowercase));
        match u16::from_be_bytes([digest[0], digest[1]]) % 10 {
            0..8 => Self::Train,
            8 => Self::Validation,
            _ => Self::Test,
        }
    }
}

impl Record {
    pub fn parse(line: &str) -> Result<Self, String> {
        let record: Self =
            serde_json::from_str(line).map_err(|error| format!("it is no record: {error}"))?;
        if record.format != FORMAT {
            return Err(format!(
                "it has format {}, and this release reads format {FORMAT}",
                record.format
            ));
        }
        Ok(record)
    }

    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("a record has only string keys")
    }

    pub fn open(&self) -> Result<(Instance, Solution), String> {
        let instance = Instance::from_json(self.instance.get())
            .map_err(|error| format!("its instance: {}", error.message()))?;
        let solution = Solution::from_json(&instance, self.solution.get());
        Ok((
            instance,
            solution.map_err(|error| format!("its solution: {}", error.message()))?,
        ))
    }

    fn confirm(
        &self,
        instance: &Instance,
        solution: &Solution,
    ) -> Result<Option<Certified>, String> {
        let Some(text) = &self.certificate else {
            return Ok(None);
        };
        let certificate = Certificate::from_json(text.get())
            .map_err(|error| format!("its certificate: {}", error.message()))?;
        let certified = check_certificate(instance, solution, &certificate);
        certified.map(Some).map_err(|fault| fault.to_string())
    }

    /// Replays the allocation, and tests that all else fits it. A bound is proved again only as far as the
    /// certificate goes.
    pub fn verify(&self, settings: &Settings) -> Result<(), String> {
        let (instance, solution) = self.open()?;
        if solution.allocation.is_some()
            || matches!(solution.status, Status::Optimal | Status::Feasible)
        {
            check(&instance, &solution).map_err(|fault| fault.to_string())?;
        }
        self.verify_stored(&instance, settings)?;
        let certified = self.confirm(&instance, &solution)?;
        let stated = (
            solution.status.name(),
            solution.cost.map(number),
            solution.lower_bound.map(number),
        );
        let is_below_bound =
            |&cost: &f64| solution.status == Status::Infeasible || Some(cost) < self.lower_bound;
        let repeats = |key, own: Json| {
            member(self.solution.get(), key).is_none_or(|text| {
                let stated = text.parse().unwrap_or(Json::Null);
                (stated.as_bool(), stated.as_f64()) == (own.as_bool(), own.as_f64())
            })
        };
        let facts = [
            (
                self.hash == settings.hash(&instance),
                "its hash is not its instance's",
            ),
            (
                self.name == instance.name && self.instructions == instance.program.insts.len(),
                "its name or size is not its instance's",
            ),
            (
                instance.project.is_none() || instance.project == self.project,
                "its project is not its instance's",
            ),
            (
                self.split == Split::of(self.project.as_deref(), &instance.content_hash()),
                "it is in the wrong split",
            ),
            (
                self.problem == settings.kind().name(),
                "its problem is not the set's",
            ),
            (
                solution.problem
                    == Problem {
                        kind: settings.kind(),
                        reorder: settings.reorder,
                        ..Problem::default()
                    },
                "its solution answers another problem",
            ),
            (
                stated == (&self.status, self.cost, self.lower_bound),
                "its status, cost or bound is not its solution's",
            ),
            (
                solution.allocation.is_some() == self.cost.is_some(),
                "it has a cost without an allocation, or the reverse",
            ),
            (
                !self.heuristics.values().flatten().any(is_below_bound),
                "a heuristic's cost is below its bound",
            ),
            (
                self.regret.iter().flatten().all(Regret::is_coherent),
                "a regret contradicts itself",
            ),
            (
                self.regret.is_some() == (settings.regret && solution.status == Status::Optimal),
                "it lacks regrets, or should have none",
            ),
            (
                self.certificate.is_some() == settings.certify,
                "it lacks a certificate, or should have none",
            ),
            (
                self.certified == certified.map(Certified::is_proof)
                    && self.certified_bound == certified.and_then(|own| own.bound).map(number),
                "its certificate does not prove what it says is certified",
            ),
            (
                repeats("certified", self.certified.into())
                    && repeats("certified_bound", self.certified_bound.into()),
                "its solution disagrees about what is certified",
            ),
            (
                self.provenance.agrees_with(settings),
                "its budget or seed is not the set's",
            ),
        ];
        if let Some((_, fault)) = facts.into_iter().find(|(holds, _)| !holds) {
            return Err(fault.into());
        }
        if let Some(regrets) = &self.regret
            && !regret::fit(regrets, &instance, &solution)
        {
            let fault = "its regrets are not of its instance's choices, \
                         or mark others than its solution makes";
            return Err(fault.into());
        }
        Ok(())
    }
}
