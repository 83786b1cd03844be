//! Arguments, exit statuses, and what the subcommands share.

mod answer;
mod banks;
mod capacity;
mod check;
mod compare;
mod export;
mod output;
mod solve;
mod targets;
mod watch;

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use optimal_alloc::{Diagnostic, Instance};

/// Allocates registers optimally, with proof.
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUSES)]
enum Command {
    /// Find an allocation, and say whether it is optimal
    Solve(solve::Arguments),
    /// Select register banks, without register numbers
    Banks(banks::Arguments),
    /// Replay a solution, and recompute its cost
    Check(check::Arguments),
    /// Say how many values of each type and class fit in registers at once
    Capacity(capacity::Arguments),
    /// Measure how far heuristics are from the optimum, on many instances
    Compare(compare::Arguments),
    /// Write the per-register model, for other solvers
    Export(export::Arguments),
    /// List the built-in targets, or print one
    Targets(targets::Arguments),
}

const EXIT_STATUSES: &str = "Exit status: 0 an allocation was found or passed the check, 1 the check failed, \
2 bad input or usage, 3 infeasible, 4 unknown.";

#[derive(Clone, Copy)]
enum Exit {
    Success = 0,
    CheckFailed = 1,
    BadInput = 2,
    Infeasible = 3,
    Unknown = 4,
}

/// Bad input or usage, ready to print.
struct Refusal(String);

impl Refusal {
    fn new(message: impl Display, hint: impl Display) -> Self {
        Self(format!("error: {message}\n  = help: {hint}"))
    }
}

impl From<Diagnostic> for Refusal {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(diagnostic.to_string())
    }
}

pub fn run() -> ExitCode {
    let result = match Command::parse() {
        Command::Solve(arguments) => solve::run(&arguments),
        Command::Banks(arguments) => banks::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Capacity(arguments) => capacity::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Targets(arguments) => targets::run(&arguments),
    };
    let exit = result.unwrap_or_else(|Refusal(message)| {
        complain(message);
        Exit::BadInput
    });
    ExitCode::from(exit as u8)
}

const STANDARD_INPUT: &str = "<stdin>";

fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse::<f64>().ok().filter(|&seconds| seconds >= 0.0);
    let seconds = seconds.ok_or("expected a number of seconds, such as 10 or 0.5")?;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

fn positive(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.trim().parse().map_err(|_| "expected a whole number, 1 or more")
}

fn read_instance(path: &Path) -> Result<Instance, Refusal> {
    let instance = if is_standard_stream(path) {
        Instance::from_reader(std::io::stdin(), STANDARD_INPUT)?
    } else {
        Instance::read(path)?
    };
    instance.warnings().iter().for_each(complain);
    Ok(instance)
}

/// Prints a result. A reader that has left is no error.
fn print(text: impl Display) -> Result<(), Refusal> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Refusal::new(format!("cannot write to standard output: {error}"), "check where it leads"))
        }
        _ => Ok(()),
    }
}

fn complain(message: impl Display) {
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(std::io::stderr(), "{message}");
}
