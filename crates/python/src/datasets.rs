//! Makes and reads data sets.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use itertools::Itertools;
use oa_lab::dataset::{Manifest, Scheduler, read_lines};
use oa_lab::label::{Labeller, Settings};
use oa_search::supervision::on_solver_thread;
use optimal_alloc::{Budget, Instance, LabelOptions, Labelling, Part, ShardFormat, label_observed};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::arguments::{Limits, unknown};
use crate::calling::{Exception, Reply, detached, observed};
use crate::dask;

/// A shard's files, each with its SHA-256.
type Files = Vec<(PathBuf, String)>;

/// Whether the set is complete, and its shards.
#[pyfunction]
pub fn shards(py: Python, folder: PathBuf) -> Result<(bool, Vec<Files>), Exception> {
    let manifest = detached(py, || Ok(Manifest::read(&folder)?))?;
    let files = manifest
        .shards
        .into_iter()
        .map(|shard| shard.files.into_iter());
    Ok((
        manifest.complete,
        files
            .map(|own| {
                own.map(|file| (folder.join(file.path), file.sha256))
                    .collect()
            })
            .collect(),
    ))
}

#[pyfunction]
pub fn lines(py: Python, shard: PathBuf) -> Result<Vec<String>, Exception> {
    detached(py, || {
        read_lines(&shard).map_err(|error| {
            Exception::input(format!("cannot read `{}`: {error}", shard.display()))
        })
    })
}

/// A task on a cluster's worker.
#[pyfunction]
pub fn label_one(
    py: Python,
    instance: String,
    settings: &str,
    project: Option<String>,
) -> Result<String, Exception> {
    let settings: Settings =
        serde_json::from_str(settings).map_err(|error| PyValueError::new_err(error.to_string()))?;
    let work = move || {
        let labeller = Labeller {
            settings: &settings,
            stop: &Budget::default(),
        };
        labeller
            .record(&Instance::from_json(&instance)?, project.as_deref())
            .map(|record| record.line())
    };
    detached(py, || Ok(on_solver_thread(work, || {})?))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct LabelArguments {
    banks: bool,
    regret: bool,
    certify: bool,
    reorder: bool,
    format: String,
    seed: u64,
    project: Option<String>,
    jobs: Option<NonZeroUsize>,
    shard: (u32, u32),
    scheduler: Option<String>,
}

#[pyfunction]
pub fn label_files(
    py: Python,
    paths: Vec<PathBuf>,
    out: PathBuf,
    limits: Limits,
    arguments: LabelArguments,
) -> Result<Reply, Exception> {
    let mut options = LabelOptions::default();
    options.banks = arguments.banks;
    options.regret = arguments.regret;
    options.reorder = arguments.reorder;
    options.certify = arguments.certify;
    options.format = match arguments.format.trim().to_lowercase().as_str() {
        "jsonl" => ShardFormat::Jsonl,
        "parquet" => ShardFormat::Parquet,
        "npz" => ShardFormat::Npz,
        other => return Err(unknown("format", other, "jsonl, parquet, npz")),
    };
    options.limit = limits.limit_or(options.limit)?;
    options.memory_limit = limits.memory();
    options.seed = arguments.seed;
    options.project = arguments.project;
    options.jobs = arguments.jobs;
    let (number, count) = arguments.shard;
    options.part = Part { number, count };
    options.scheduler = arguments.scheduler.map(|address| Scheduler {
        address,
        connect: dask::connect,
    });
    observed(py, |stop, observer| {
        let labelling = label_observed(&paths, &out, &options, stop, observer)?;
        Ok(labelling_json(&labelling).to_string())
    })
}

fn labelling_json(labelling: &Labelling) -> Value {
    let left_out = labelling.left_out.iter().map(|file| {
        json!({
            "path": file.path.to_string_lossy(),
            "reason": file.reason.summary(),
            "internal": file.reason.is_internal(),
        })
    });
    json!({
        "files": labelling.files,
        "labelled": labelling.labelled,
        "earlier": labelling.earlier,
        "duplicates": labelling.duplicates,
        "of_other_parts": labelling.of_other_parts,
        "left_out": left_out.collect_vec(),
        "records": labelling.records,
        "statuses": labelling.statuses,
        "certified": labelling.certified,
        "complete": labelling.complete,
    })
}
