//! Questions about one instance or one target.

use std::time::Instant;

use itertools::Itertools;
use optimal_alloc::{
    Budget, Capacity, Diagnostic, ExplainOptions, ExportOptions, ResolveOptions, SweepOptions,
};
use pyo3::prelude::*;
use serde_json::json;

use crate::arguments::{Input, Limits, choice};
use crate::calling::{Exception, detached, interruptible};

#[pyfunction]
pub fn explain(
    py: Python,
    instance: Input,
    limits: Limits,
    reserve: Option<String>,
    restrictions: (Vec<String>, Vec<String>),
    reorder: bool,
    against: Option<Input>,
) -> Result<String, Exception> {
    let (budget, mut options) = (limits.budget()?, ExplainOptions::default());
    (options.reserve, options.reorder) = (reserve, reorder);
    (options.pins, options.no_spill) = restrictions;
    interruptible(py, &budget, || {
        let instance = instance.instance_within(&budget)?;
        options.against = against.map(|own| own.solution(&instance)).transpose()?;
        Ok(json!(optimal_alloc::explain(instance, &options, &budget)?).to_string())
    })
}

#[pyfunction]
pub fn sweep(
    py: Python,
    instance: Input,
    limits: Limits,
    file: &str,
    range: (u32, Option<u32>),
    reserve: Option<String>,
    reorder: bool,
) -> Result<String, Exception> {
    let mut options = SweepOptions::default();
    (options.from, options.to) = range;
    (options.reserve, options.reorder) = (reserve, reorder);
    options.limit = limits.limit_or(options.limit)?;
    options.memory_limit = limits.memory();
    let (start, stop) = (Instant::now(), Budget::default());
    interruptible(py, &stop, || {
        let reading = options
            .limit
            .budget(&stop)
            .with_memory_limit(options.memory_limit);
        let instance = instance.instance_within(&reading)?;
        options.time_spent = start.elapsed();
        Ok(json!(optimal_alloc::sweep(instance, file, &options, &stop)?).to_string())
    })
}

#[pyfunction]
pub fn export(
    py: Python,
    instance: Input,
    format: &str,
    reserve: Option<String>,
) -> Result<String, Exception> {
    let (budget, mut options) = (Budget::default(), ExportOptions::default());
    options.format = choice("format", format)?;
    options.reserve = reserve;
    interruptible(py, &budget, || {
        optimal_alloc::export(&instance.instance_within(&budget)?, &options, &budget)
    })
}

#[pyfunction]
pub fn resolve(py: Python, instance: Input, reserve: Option<String>) -> Result<String, Exception> {
    let (budget, mut options) = (Budget::default(), ResolveOptions::default());
    options.reserve = reserve;
    interruptible(py, &budget, || {
        optimal_alloc::resolve(&instance.instance_within(&budget)?, &options, &budget)
    })
}

#[pyfunction]
pub fn capacity_table(py: Python, target: Input) -> Result<String, Exception> {
    detached(py, || Ok(json!(capacity(&target)?.table()).to_string()))
}

/// A number, or else a word.
#[pyfunction]
pub fn capacity_count(
    py: Python,
    target: Input,
    limits: Limits,
    name: &str,
    others: Vec<(String, u64)>,
) -> Result<String, Exception> {
    let budget = limits.budget()?;
    let others = others
        .iter()
        .map(|(name, count)| (name.as_str(), *count))
        .collect_vec();
    interruptible(py, &budget, || {
        Ok(capacity(&target)?
            .count(name, &others, &budget)?
            .to_string())
    })
}

fn capacity(target: &Input) -> Result<Capacity, Diagnostic> {
    match target {
        Input::Text(text) => Capacity::from_json(text),
        Input::File(name_or_path) => Capacity::read(name_or_path),
    }
}
