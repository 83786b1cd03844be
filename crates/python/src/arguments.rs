//! The arguments that several functions take. The package has checked their types.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use itertools::Itertools;
use oa_search::watch;
use optimal_alloc::{Budget, Certificate, Diagnostic, Executable, Instance, Limit, Solution};
use pyo3::prelude::*;

use crate::calling::Exception;

/// JSON text, or a `pathlib.Path`.
#[derive(FromPyObject)]
pub enum Input {
    Text(String),
    File(PathBuf),
}

impl Input {
    pub fn instance_within(self, budget: &Budget) -> Result<Instance, Diagnostic> {
        watch::read(budget, "instance", move || self.instance())
    }

    pub fn instance(&self) -> Result<Instance, Diagnostic> {
        match self {
            Self::Text(text) => Instance::from_json(text),
            Self::File(path) => Instance::read(path),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Text(_) => None,
            Self::File(path) => Some(path),
        }
    }

    pub fn certificate(&self) -> Result<Certificate, Diagnostic> {
        match self {
            Self::Text(text) => Certificate::from_json(text),
            Self::File(path) => Certificate::read(path),
        }
    }

    pub fn solution(&self, instance: &Instance) -> Result<Solution, Diagnostic> {
        match self {
            Self::Text(text) => Solution::from_json(instance, text),
            Self::File(path) => Solution::read(instance, path),
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Limits {
    time_limit: Option<f64>,
    effort: Option<u64>,
    memory_limit: Option<usize>,
}

impl Limits {
    pub fn limit_or(&self, default: Limit) -> Result<Limit, Exception> {
        match (self.effort, self.time_limit) {
            (Some(_), Some(_)) => Err(Exception::input("give `effort` or `time_limit`, not both")),
            (Some(effort), None) => Ok(Limit::Effort(effort)),
            (None, Some(seconds)) => time_limit(seconds).map(Limit::Time),
            (None, None) => Ok(default),
        }
    }

    pub fn memory(&self) -> usize {
        self.memory_limit
            .unwrap_or(Budget::default().memory_limit())
    }

    /// That of a whole call, from now.
    pub fn budget(&self) -> Result<Budget, Exception> {
        let limit = self.limit_or(Limit::Time(Duration::from_secs(60)))?;
        Ok(limit
            .budget(&Budget::default())
            .with_memory_limit(self.memory()))
    }
}

pub fn time_limit(seconds: f64) -> Result<Duration, Exception> {
    if seconds.is_nan() || seconds < 0.0 {
        return Err(Exception::input("`time_limit` must be 0 or more"));
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// The value that the command calls `name`. A message calls it `what`.
pub fn choice<E: ValueEnum>(what: &str, name: &str) -> Result<E, Exception> {
    E::from_str(name.trim(), true).map_err(|_| {
        let known = E::value_variants().iter().filter_map(E::to_possible_value);
        unknown(
            what,
            name,
            &known.map(|value| value.get_name().to_owned()).join(", "),
        )
    })
}

pub fn unknown(what: &str, name: &str, known: &str) -> Exception {
    Exception::input(format!("unknown {what} `{name}`; choose from {known}"))
}

/// The command that comes with the package.
#[derive(FromPyObject)]
pub struct OwnCommand {
    pub python: PathBuf,
    /// This extension module.
    pub code: PathBuf,
}

impl OwnCommand {
    /// With `-m` or `-c`, Python would look for modules in the working directory first.
    pub fn arguments(&self) -> Vec<OsString> {
        vec![self.code.with_file_name("__main__.py").into_os_string()]
    }

    pub fn executable(&self) -> Executable {
        Executable::running(self.python.clone(), self.arguments(), self.code.clone())
    }
}
