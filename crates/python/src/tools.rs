//! The functions that start processes, or write instances.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use itertools::Itertools;
use optimal_alloc::{
    Budget, CompareOptions, ComparedInstance, Comparison, Diagnostic, EngineRun, EngineScore,
    External, GenerateOptions, ImportOptions, ReduceOptions, Reduction, compare_observed,
    import_observed,
};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::arguments::{Input, OwnCommand, time_limit};
use crate::calling::{Exception, Reply, detached, interruptible, observed};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Rules {
    banks: bool,
    time_limit: f64,
    reserve: Option<String>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct CompareArguments {
    engines: Option<Vec<String>>,
    external: Vec<(String, String)>,
    reuse_external: bool,
    reorder: bool,
    effort: Option<u64>,
    threads: Option<NonZeroUsize>,
    jobs: NonZeroUsize,
}

#[pyfunction]
pub fn compare(
    py: Python,
    command: OwnCommand,
    paths: Vec<PathBuf>,
    out: PathBuf,
    rules: Rules,
    arguments: CompareArguments,
) -> Result<Reply, Exception> {
    let external = arguments.external.into_iter();
    let mut options = CompareOptions::default();
    options.engines = arguments.engines;
    options.external = external
        .map(|(name, command)| External::new(name, command))
        .collect();
    options.reuse_external = arguments.reuse_external;
    options.reorder = arguments.reorder;
    (options.effort, options.threads) = (arguments.effort, arguments.threads);
    options.jobs = arguments.jobs;
    options.banks = rules.banks;
    options.time_limit = time_limit(rules.time_limit)?;
    options.reserve = rules.reserve;
    options.executable = Some(command.executable());
    observed(py, |stop, observer| {
        let comparison = compare_observed(&paths, &out, &options, stop, observer)?;
        Ok(comparison_json(&comparison).to_string())
    })
}

fn comparison_json(comparison: &Comparison) -> Value {
    json!({
        "scores": comparison.scores().iter().map(score_json).collect_vec(),
        "instances": comparison.instances.iter().map(instance_json).collect_vec(),
        "contradictions": comparison.contradictions(),
    })
}

fn score_json(score: &EngineScore) -> Value {
    // JSON has no infinity, so the package reads these from text.
    let text = |excess: Option<f64>| excess.map(|excess| excess.to_string());
    json!({
        "engine": score.engine,
        "solved": score.solved,
        "unsupported": score.unsupported,
        "invalid": score.invalid,
        "failed": score.failed,
        "optimal": score.optimal,
        "total_excess": text(score.total_excess),
        "median_excess": text(score.median_excess),
        "worst_excess": score.worst_excess,
        "missed_zero": score.missed_zero,
        "over_best": text(score.over_best),
        "overhead_gap": score.overhead_gap,
        "median_seconds": score.median_seconds,
        "total_seconds": score.total_seconds,
    })
}

fn instance_json(instance: &ComparedInstance) -> Value {
    json!({
        "path": instance.path.to_string_lossy(),
        "size": instance.size,
        "bound": instance.bound(),
        "infeasible": instance.is_infeasible(),
        "optimum_known": instance.has_known_optimum(),
        "certified": instance.is_certified(),
        "runs": instance.runs.iter().map(run_json).collect_vec(),
        "error": instance.error,
    })
}

fn run_json(run: &EngineRun) -> Value {
    json!({
        "engine": run.engine,
        "outcome": run.outcome.name(),
        "proved": run.is_proved,
        "cost": run.cost(),
        "breakdown": run.breakdown(),
        "lower_bound": run.lower_bound,
        "seconds": run.seconds,
        "peak_kib": run.peak_kib,
        "detail": run.detail,
    })
}

#[pyfunction]
pub fn reduce(
    py: Python,
    command: OwnCommand,
    instance: Input,
    rules: Rules,
    engine: Option<String>,
    external: Option<String>,
) -> Result<String, Exception> {
    let mut options = ReduceOptions::default();
    options.engine = engine.unwrap_or(options.engine);
    options.external = external.map(|command| External::new("external", command));
    options.banks = rules.banks;
    options.time_limit = time_limit(rules.time_limit)?;
    options.reserve = rules.reserve;
    options.executable = Some(command.executable());
    let stop = Budget::default();
    interruptible(py, &stop, || {
        let instance =
            instance.instance_within(&Budget::default().with_time_limit(options.time_limit))?;
        let reduction = optimal_alloc::reduce(&instance, &options, &stop)?;
        Ok(reduction_json(&reduction)?.to_string())
    })
}

fn reduction_json(reduction: &Reduction) -> Result<Value, Diagnostic> {
    let tree = |text: &str| serde_json::from_str::<Value>(text).expect("the library writes JSON");
    let best = reduction
        .best
        .as_ref()
        .map(|best| best.to_json(&reduction.instance));
    let rejected =
        |fault| Diagnostic::internal(format!("the checker rejected the result: {fault}"));
    let mut document = json!({
        "instance": tree(&reduction.text),
        "original_instructions": reduction.original_instructions,
        "instructions": reduction.instructions,
        "run": reduction.run.as_ref().map(run_json),
        "best": best.transpose().map_err(rejected)?.as_deref().map(tree),
    });
    if let Some(error) = &reduction.internal_error {
        document["internal_error"] = json!(error);
    }
    Ok(document)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ImportArguments {
    target: Option<String>,
    banks: bool,
    reorder: bool,
    cost: PathBuf,
    project: Option<String>,
    clang_arguments: Vec<OsString>,
}

#[pyfunction]
pub fn import_functions(
    py: Python,
    command: OwnCommand,
    file: PathBuf,
    out: PathBuf,
    arguments: ImportArguments,
) -> Result<Reply, Exception> {
    let mut options = ImportOptions::default();
    options.target = arguments.target;
    options.banks = arguments.banks;
    options.reorder = arguments.reorder;
    options.cost = arguments.cost;
    options.project = arguments.project;
    options.clang_arguments = arguments.clang_arguments;
    options.executable = Some(command.executable());
    observed(py, |stop, observer| {
        let import = import_observed(&file, &out, &options, stop, observer)?;
        Ok(json!(import.functions).to_string())
    })
}

/// What is `None` keeps its default.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Shape {
    size: Option<(usize, usize)>,
    pressure: Option<(usize, usize)>,
    fullness: Option<(usize, usize)>,
    loops: Option<f64>,
    branches: Option<f64>,
    calls: Option<f64>,
    runs: Option<f64>,
    ties: Option<f64>,
    bank_choices: Option<f64>,
}

#[pyclass(frozen)]
pub struct Batch(oa_lab::batch::Batch);

#[pymethods]
impl Batch {
    #[new]
    fn new(py: Python, targets: Vec<PathBuf>, seed: u64, shape: Shape) -> Result<Self, Exception> {
        let range = |(least, most)| least..=most;
        let mut options = GenerateOptions::default();
        options.size = shape.size.map_or(options.size, range);
        options.pressure = shape.pressure.map_or(options.pressure, range);
        options.fullness = shape.fullness.map(range);
        options.loops = shape.loops.unwrap_or(options.loops);
        options.branches = shape.branches.unwrap_or(options.branches);
        options.calls = shape.calls.unwrap_or(options.calls);
        options.runs = shape.runs.unwrap_or(options.runs);
        options.ties = shape.ties.unwrap_or(options.ties);
        options.bank_choices = shape.bank_choices.unwrap_or(options.bank_choices);
        detached(py, || {
            Ok(Self(oa_lab::batch::Batch::new(&targets, &options, seed)?))
        })
    }

    fn instance(&self, py: Python, number: usize) -> Result<String, Exception> {
        detached(py, || Ok(self.0.instance(number)))
    }

    fn write(&self, py: Python, count: usize, out: PathBuf) -> Result<(), Exception> {
        let stop = Budget::default();
        interruptible(py, &stop, || self.0.write(count, &out, &stop, &|_| {}))
    }
}
