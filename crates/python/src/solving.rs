//! One search, or one check.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oa_core::problem::Kind;
use oa_host::output::{FileGuard, store};
use oa_search::watch::{SearchFn, render, selecting_banks, watch};
use oa_solution::{Verdict, unanswered};
use optimal_alloc::{BankOptions, Diagnostic, Options, solve_observed};
use pyo3::prelude::*;

use crate::arguments::{Input, Limits, choice};
use crate::calling::{Exception, detached};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Steering {
    engine: String,
    seed: u64,
    threads: Option<NonZeroUsize>,
    reserve: Option<String>,
    gap: f64,
    start: Option<Input>,
    pins: Vec<String>,
    no_spill: Vec<String>,
    minimise: Option<String>,
    reorder: bool,
    certificate: Option<PathBuf>,
}

/// Python runs its signal handlers only when it is asked to.
fn answer(
    py: Python,
    kind: Kind,
    instance: Input,
    limits: &Limits,
    certificate: Option<&Path>,
    search: impl SearchFn,
) -> Result<String, Exception> {
    let budget = limits.budget()?;
    detached(py, || {
        let mut signal = Ok(());
        let run = || {
            let path = instance.path().map(Path::to_owned);
            let instance = Arc::new(instance.instance_within(&budget)?);
            if let Some(certificate) = certificate {
                FileGuard::reading(path.as_deref().unwrap_or(Path::new("-")), &instance)
                    .claim(certificate)?;
            }
            let solution = watch(instance.clone(), &budget, search, |_| {
                signal = Python::attach(|py| py.check_signals());
                signal.is_err()
            })?;
            if let Some((path, own)) = certificate.zip(solution.certificate()) {
                store(path, &own.to_json())?;
            }
            render(&budget.holding(instance.bytes), move || {
                solution.to_json(&instance)
            })?
            .map_err(|fault| {
                Diagnostic::internal(format!("the checker rejected the result: {fault}"))
            })
        };
        let json = run();
        signal?;
        match json {
            Err(error) if error.is_over_limit() => Ok(unanswered(kind, error.message())),
            json => Ok(json?),
        }
    })
}

#[pyfunction]
pub fn solve(
    py: Python,
    instance: Input,
    limits: Limits,
    steering: Steering,
) -> Result<String, Exception> {
    let Steering {
        engine: name,
        seed,
        threads,
        reserve,
        gap,
        start,
        pins,
        no_spill,
        minimise,
        reorder,
        certificate,
    } = steering;
    if !(0.0..=100.0).contains(&gap) {
        return Err(Exception::input("`gap` must be a percentage from 0 to 100"));
    }
    let mut options = Options::default();
    options.engine = choice("engine", &name)?;
    options.seed = seed;
    options.threads = threads;
    options.reserve = reserve;
    options.gap = gap / 100.0;
    options.pins = pins;
    options.no_spill = no_spill;
    options.minimise = minimise;
    options.reorder = reorder;
    options.certify = certificate.is_some();
    answer(
        py,
        Kind::Allocation,
        instance,
        &limits,
        certificate.as_deref(),
        move |instance: &_, budget: &_, observer: &mut dyn FnMut(&_)| {
            options.start = start.map(|start| start.solution(instance)).transpose()?;
            solve_observed(instance, &options, budget, observer)
        },
    )
}

#[pyfunction]
pub fn banks(
    py: Python,
    instance: Input,
    limits: Limits,
    name: &str,
    window: NonZeroUsize,
    certificate: Option<PathBuf>,
) -> Result<String, Exception> {
    let mut options = BankOptions::default();
    options.engine = choice("engine", name)?;
    options.window = window;
    options.certify = certificate.is_some();
    answer(
        py,
        Kind::Banks,
        instance,
        &limits,
        certificate.as_deref(),
        selecting_banks(options),
    )
}

#[pyfunction]
pub fn check(
    py: Python,
    instance: Input,
    solution: Input,
    certificate: Option<Input>,
) -> Result<String, Exception> {
    detached(py, || {
        let instance = instance.instance()?;
        let solution = solution.solution(&instance)?;
        let certificate = certificate.as_ref().map(Input::certificate).transpose()?;
        let verdict = Verdict::new(&instance, &solution, certificate.as_ref());
        Ok(serde_json::to_string(&verdict).expect("a verdict has only string keys"))
    })
}
