//! `optimal-alloc compare`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use itertools::Itertools;
use oa_lab::compare::{REPORT, TABLE};

use super::progress::Monitor;
use super::rules::{Rules, external};
use super::{Exit, Host, complain, plain, positive, print};
use crate::{Budget, CompareOptions, Comparison, Diagnostic, compare_observed};

#[derive(clap::Args)]
pub struct Arguments {
    /// Instance files, and folders to search for `.json` files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Write the results to this folder, and resume from what it holds
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The engines to measure against the optimum, separated by commas [default: every heuristic]
    #[arg(long, value_name = "ENGINES", value_delimiter = ',')]
    engines: Option<Vec<String>>,
    /// Also run this shell command: the instance is its input, or the file `{}`, or as plain data
    /// the file `{resolved}`, and a solution its output
    #[arg(long, value_name = "NAME=COMMAND")]
    external: Vec<String>,
    /// Take the external allocators' answers from earlier comparisons, because they have not
    /// changed
    #[arg(long, requires = "external")]
    reuse_external: bool,
    /// Also choose the order of instructions, within their dependences
    #[arg(long, conflicts_with = "banks")]
    reorder: bool,
    /// Give the built-in engines so much work, not time, so that a rerun gives the same costs and bounds
    #[arg(long, value_name = "N")]
    effort: Option<u64>,
    /// The threads of each built-in engine [default: the cores]
    #[arg(long, value_name = "N", value_parser = positive)]
    threads: Option<NonZeroUsize>,
    /// How many engines run at once
    #[arg(long, value_name = "N", value_parser = positive, default_value = "1")]
    jobs: NonZeroUsize,
    #[command(flatten)]
    rules: Rules,
}

pub fn run(arguments: &Arguments, host: &Host) -> Result<Exit, Diagnostic> {
    let mut options = CompareOptions::default();
    options.engines = arguments.engines.clone();
    options.external = arguments
        .external
        .iter()
        .map(|text| external(text))
        .try_collect()?;
    options.reuse_external = arguments.reuse_external;
    options.banks = arguments.rules.banks;
    options.time_limit = arguments.rules.time_limit;
    options.reserve = arguments.rules.reserve.clone();
    options.reorder = arguments.reorder;
    (options.effort, options.threads) = (arguments.effort, arguments.threads);
    options.jobs = arguments.jobs;
    options.executable = Some(host.executable());

    let stop = Budget::default();
    let observer = Monitor::cancelling(&stop).into_observer();
    match compare_observed(&arguments.paths, &arguments.out, &options, &stop, observer) {
        Ok(comparison) if comparison.stopped => {
            complain("stopped; the finished runs are kept, and the same command resumes");
            Ok(Exit::Unknown)
        }
        Ok(comparison) => show(&comparison, arguments),
        // An internal error has the status of a failed check, whether it is an engine's or ours.
        Err(error) if error.is_internal() => {
            complain(error);
            Ok(Exit::CheckFailed)
        }
        Err(error) => Err(error),
    }
}

fn show(comparison: &Comparison, Arguments { out, .. }: &Arguments) -> Result<Exit, Diagnostic> {
    print(comparison)?;
    for instance in &comparison.instances {
        if let Some(error) = &instance.error {
            let path = instance.path.display();
            complain(plain(&format!("warning: {path} was left out: {error}")));
        }
    }
    let contradictions = comparison.contradictions();
    for message in &contradictions {
        complain(plain(&format!(
            "CONTRADICTION: {message}; please report this"
        )));
    }
    let (table, report) = (out.join(TABLE), out.join(REPORT));
    complain(format!(
        "wrote {} and {}",
        table.display(),
        report.display()
    ));
    Ok(if !contradictions.is_empty() {
        Exit::CheckFailed
    } else if comparison.instances.iter().all(|own| own.error.is_some()) {
        Exit::BadInput
    } else {
        Exit::Success
    })
}
