//! Arguments, exit statuses, and what the subcommands share.

mod answer;
mod banks;
mod capacity;
mod cc;
mod check;
mod compare;
mod explain;
mod export;
mod generate;
mod import;
mod label;
mod limits;
mod progress;
mod reduce;
mod resolve;
mod rules;
mod solve;
mod sweep;
mod targets;
mod values;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{CommandFactory, Parser};
use itertools::Itertools;
use oa_core::format::FORMAT;
use oa_core::internal::caught;
use oa_core::problem::Kind;
use oa_host::output::is_standard_stream;
use oa_host::{COMMAND_NAME, Executable, counted, plain, refusal};
use oa_lab::dataset::Connect;
use oa_llvm::Driver;
use oa_search::watch;
use oa_solution::unanswered;
use serde_json::json;
use values::{bytes, positive, seconds};

use crate::{Budget, Diagnostic, Instance, Solution, Status};

/// Allocates registers optimally, with proof.
#[derive(Parser)]
#[command(name = COMMAND_NAME, bin_name = COMMAND_NAME, version, after_help = EXIT_STATUSES)]
enum Command {
    /// Find an allocation, and say whether it is optimal
    Solve(solve::Arguments),
    /// Select register banks, without register numbers
    Banks(banks::Arguments),
    /// Replay a solution, and recompute its cost; or check a whole data set
    Check(check::Arguments),
    /// Say why nothing fits, or why each inserted instruction is needed
    Explain(explain::Arguments),
    /// Show the least cost for each number of registers in a file
    Sweep(sweep::Arguments),
    /// Shrink an instance on which an engine loses to the optimum, or IR on which LLVM does
    Reduce(reduce::Arguments),
    /// Say how many values of each type and class fit in registers at once
    Capacity(capacity::Arguments),
    /// Measure how far heuristics are from the optimum, on many instances
    Compare(compare::Arguments),
    /// Turn the functions of a C or LLVM IR file, or of a project, into instances, with LLVM's allocations beside
    /// them
    Import(import::Arguments),
    /// Compile as clang does, but with optimal register allocation
    Cc(cc::Arguments),
    /// The same, as `clang++`
    #[command(name = "c++")]
    Cxx(cc::Arguments),
    /// The same, as `llc`
    Llc(cc::Arguments),
    #[command(name = oa_llvm::INTERESTINGNESS_TEST, hide = true)]
    InterestingnessTest { folder: PathBuf, candidate: PathBuf },
    #[command(name = oa_llvm::CALLBACK, hide = true)]
    Callback {
        folder: PathBuf,
        #[arg(allow_hyphen_values = true)]
        function: String,
    },
    /// Write random programs for a target
    Generate(generate::Arguments),
    /// Solve many instances, and store them as a data set
    Label(label::Arguments),
    /// Print an instance as plain data, for your own allocator
    Resolve(resolve::Arguments),
    /// Write the per-register model, for other solvers
    Export(export::Arguments),
    /// List the built-in targets, or print one
    Targets(targets::Arguments),
    /// Print a script that completes this command in a shell
    Completions {
        #[arg(value_enum, ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// What the command runs in: its own executable, or Python.
pub struct Host {
    /// With `arguments`, it starts the command again.
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The file that has this code.
    pub code: PathBuf,
    pub connect: Option<Connect>,
}

impl Host {
    fn executable(&self) -> Executable {
        Executable::running(
            self.program.clone(),
            self.arguments.clone(),
            self.code.clone(),
        )
    }
}

const EXIT_STATUSES: &str = "Exit status: 0 an allocation was found or passed the check, \
1 the check failed, 2 bad input or usage, 3 infeasible, 4 unknown, 5 an internal error.";

#[derive(Clone, Copy)]
enum Exit {
    Success,
    CheckFailed,
    BadInput,
    Infeasible,
    Unknown,
    InternalError,
    /// Another program's.
    Forwarded(u8),
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Optimal | Status::Feasible => Self::Success,
            Status::Infeasible => Self::Infeasible,
            Status::Unknown => Self::Unknown,
        }
    }
}

fn internal(message: impl Display) -> Diagnostic {
    Diagnostic::internal(plain(&message.to_string()))
}

/// Ends a command whose result, which it has printed by now, has an internal error.
fn sound(internal_error: Option<&str>) -> Result<(), Diagnostic> {
    internal_error.map_or(Ok(()), |error| Err(internal(error)))
}

/// The whole of the executable, which returns its exit status. It is no part of the library's
/// interface.
pub fn run_command() -> u8 {
    let program = std::env::current_exe().unwrap_or_else(|_| COMMAND_NAME.into());
    run(
        std::env::args_os(),
        &Host {
            code: program.clone(),
            program,
            arguments: Vec::new(),
            connect: None,
        },
    )
}

pub fn run(words: impl IntoIterator<Item = OsString>, host: &Host) -> u8 {
    let words: Vec<_> = words.into_iter().collect();
    let command = Command::parse_from(&words);
    let exit = match caught(|| dispatch(command, host)).unwrap_or_else(|panic| Err(internal(panic)))
    {
        Ok(exit) => exit,
        Err(error) if error.is_internal() => {
            if wants_json(&words) && !HAS_PRINTED.load(Ordering::Relaxed) {
                let why = error.message();
                let document =
                    json!({ "format": FORMAT, "status": "unknown", "internal_error": why });
                print(format!("{document:#}")).unwrap_or_else(complain);
            }
            complain(error);
            Exit::InternalError
        }
        Err(error) if error.is_over_limit() => {
            if wants_json(&words) && !HAS_PRINTED.load(Ordering::Relaxed) {
                let kind = if words.get(1).is_some_and(|word| word == "banks") {
                    Kind::Banks
                } else {
                    Kind::Allocation
                };
                print(unanswered(kind, error.message())).unwrap_or_else(complain);
            }
            complain(error);
            Exit::Unknown
        }
        Err(error) => {
            complain(error);
            Exit::BadInput
        }
    };
    match exit {
        Exit::Success => 0,
        Exit::CheckFailed => 1,
        Exit::BadInput => 2,
        Exit::Infeasible => 3,
        Exit::Unknown => 4,
        Exit::InternalError => 5,
        Exit::Forwarded(status) => status,
    }
}

fn wants_json(words: &[OsString]) -> bool {
    let matches = Command::command().get_matches_from(words);
    matches
        .subcommand()
        .is_some_and(|(_, own)| matches!(own.try_get_one("json"), Ok(Some(true))))
}

fn dispatch(command: Command, host: &Host) -> Result<Exit, Diagnostic> {
    match command {
        Command::Solve(arguments) => solve::run(&arguments),
        Command::Banks(arguments) => banks::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Sweep(arguments) => sweep::run(&arguments),
        Command::Reduce(arguments) => reduce::run(&arguments, host),
        Command::Capacity(arguments) => capacity::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments, host),
        Command::Import(arguments) => import::run(&arguments, host),
        Command::Cc(arguments) => cc::run(&arguments, Driver::Clang, host),
        Command::Cxx(arguments) => cc::run(&arguments.for_cxx(), Driver::Clang, host),
        Command::Llc(arguments) => cc::run(&arguments, Driver::Llc, host),
        Command::InterestingnessTest { folder, candidate } => {
            if oa_llvm::is_interesting(&folder, &candidate, &host.executable()) {
                Ok(Exit::Success)
            } else {
                Ok(Exit::CheckFailed)
            }
        }
        Command::Callback { folder, function } => {
            oa_llvm::callback(&folder, &function).map(|()| Exit::Success)
        }
        Command::Generate(arguments) => generate::run(&arguments),
        Command::Label(arguments) => label::run(&arguments, host),
        Command::Resolve(arguments) => resolve::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Targets(arguments) => targets::run(&arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), COMMAND_NAME, &mut script);
            print(String::from_utf8_lossy(&script).trim_end()).map(|()| Exit::Success)
        }
    }
}

const STANDARD_INPUT: &str = "<stdin>";

/// For a command that has no limits. It still stops short of `ulimit -v`.
fn read_instance(path: &Path) -> Result<Instance, Diagnostic> {
    read_instance_within(path, &Budget::default().with_memory_limit(usize::MAX))
}

fn read_instance_within(path: &Path, budget: &Budget) -> Result<Instance, Diagnostic> {
    let instance = if is_standard_stream(path) {
        watch::read(budget, STANDARD_INPUT, || {
            Instance::from_reader(std::io::stdin(), STANDARD_INPUT)
        })?
    } else {
        let own = path.to_owned();
        watch::read(budget, &path.to_string_lossy(), || Instance::read(own))?
    };
    instance.warnings().iter().for_each(complain);
    Ok(instance)
}

fn read_solution(instance: &Instance, path: &Path) -> Result<Solution, Diagnostic> {
    if is_standard_stream(path) {
        Solution::from_reader(instance, std::io::stdin(), STANDARD_INPUT)
    } else {
        Solution::read(instance, path)
    }
}

fn read_solution_within(
    instance: &Instance,
    path: &Path,
    option: &str,
    budget: &Budget,
) -> Result<Solution, Diagnostic> {
    let budget = budget.holding(instance.bytes).for_text(watch::TIME_TO_READ);
    budget
        .guard(|| read_solution(instance, path))
        .map_err(|overrun| Diagnostic::over_limit(&format!("reading `{option}`"), overrun))?
}

/// Standard output holds one document at most.
static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

fn json_text(result: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(result).expect("a result has only string keys")
}

/// [`plain`], line by line.
fn plain_lines(text: &impl Display) -> String {
    text.to_string().lines().map(plain).join("\n")
}

/// Prints a result. A reader that has left is no error.
fn print(text: impl Display) -> Result<(), Diagnostic> {
    HAS_PRINTED.store(true, Ordering::Relaxed);
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(refusal(
            format!("cannot write to standard output: {error}"),
            "check where it leads",
        )),
        _ => Ok(()),
    }
}

fn complain(message: impl Display) {
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(std::io::stderr(), "{message}");
}
