//! `optimal-alloc reduce`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use oa_host::output::{FileGuard, is_standard_stream, store};
use oa_llvm::{IrReduceOptions, is_source, reduce_ir};
use oa_search::supervision::ProgressObserver;

use super::progress::Monitor;
use super::rules::Rules;
use super::{Exit, Host, complain, plain, print, read_instance_within, refusal, sound};
use crate::{Budget, Diagnostic, External, Progress, ReduceOptions, reduce_observed};

#[derive(clap::Args)]
#[command(mut_arg("time_limit", |limit| {
    limit.default_value("10").help("The limit for each run of the engine or the optimum")
}))]
pub struct Arguments {
    /// The instance file, or `-` for standard input; or a C, C++ or LLVM IR file
    instance: PathBuf,
    /// The engine that loses; on source code, `llvm-greedy`, `llvm-basic` or `llvm-pbqp`
    #[arg(
        long,
        value_name = "ENGINE",
        required_unless_present = "external",
        conflicts_with = "external"
    )]
    engine: Option<String>,
    /// Or a shell command, as for `compare`; the name may be left out
    #[arg(long, value_name = "NAME=COMMAND")]
    external: Option<String>,
    /// Write the result to this file, and again after each step, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    rules: Rules,
    /// Of source code: the function, by its symbol
    #[arg(long, value_name = "NAME", conflicts_with_all = ["external", "banks", "reserve"])]
    function: Option<String>,
    /// Of source code: the machine, as for `import`
    #[arg(long, value_name = "TRIPLE", requires = "function")]
    target: Option<String>,
    /// Of source code: what to minimise, as for `import` [default: speed]
    #[arg(long, value_name = "COSTS", requires = "function")]
    cost: Option<PathBuf>,
    /// Of source code: more arguments for clang, which starts with `-O2`
    #[arg(last = true, value_name = "CLANG ARGUMENTS", requires = "function")]
    clang: Vec<OsString>,
}

/// A `=` after a space is the command's own.
fn external(text: &str) -> External {
    match text.split_once('=') {
        Some((name, command)) if !name.trim().contains(char::is_whitespace) => {
            External::new(name, command)
        }
        _ => External::new("external", text),
    }
}

pub fn run(arguments: &Arguments, host: &Host) -> Result<Exit, Diagnostic> {
    let output = arguments.output.as_deref();
    let output = output.filter(|path| !is_standard_stream(path));
    match (&arguments.function, is_source(&arguments.instance)) {
        (None, false) => of_instance(arguments, output, host),
        (Some(function), true) => of_source(arguments, function, output, host),
        (None, true) => Err(refusal(
            "source code is reduced one function at a time",
            "name it with `--function`",
        )),
        (Some(_), false) => Err(refusal(
            "only source code has functions to choose from",
            "name the `.c` or `.ll` file that the instance was imported from",
        )),
    }
}

fn of_source(
    arguments: &Arguments,
    function: &str,
    output: Option<&Path>,
    host: &Host,
) -> Result<Exit, Diagnostic> {
    let options = IrReduceOptions {
        engine: arguments.engine.clone().unwrap_or_default(),
        function: function.into(),
        target: arguments.target.clone(),
        cost: arguments.cost.clone().unwrap_or("speed".into()),
        clang_arguments: arguments.clang.clone(),
        time_limit: arguments.rules.time_limit,
        executable: host.executable(),
    };
    if let Some(path) = output {
        let mut guard = FileGuard::default();
        guard.protect(&arguments.instance, "the source itself");
        if let Some(table) = &arguments.cost {
            guard.protect(table, "the cost table");
        }
        guard.claim(path)?;
    }
    let reduction = storing_each_step(output, |stop, observer| {
        reduce_ir(&arguments.instance, &options, stop, observer)
    })?;
    deliver(output, &reduction.text, &reduction.to_string())?;
    Ok(Exit::Success)
}

fn of_instance(
    arguments: &Arguments,
    output: Option<&Path>,
    host: &Host,
) -> Result<Exit, Diagnostic> {
    let mut options = ReduceOptions::default();
    options.engine = arguments.engine.clone().unwrap_or_default();
    options.external = arguments.external.as_deref().map(external);
    options.banks = arguments.rules.banks;
    options.time_limit = arguments.rules.time_limit;
    options.reserve = arguments.rules.reserve.clone();
    options.executable = Some(host.executable());
    let reading = Budget::default().with_time_limit(options.time_limit);
    let instance = read_instance_within(&arguments.instance, &reading)?;
    if let Some(path) = output {
        FileGuard::reading(&arguments.instance, &instance).claim(path)?;
    }
    let reduction = storing_each_step(output, |stop, observer| {
        reduce_observed(&instance, &options, stop, observer)
    })?;
    deliver(output, &reduction.text, &reduction.to_string())?;
    sound(reduction.internal_error.as_deref())?;
    Ok(Exit::Success)
}

fn storing_each_step<T>(
    output: Option<&Path>,
    reduce: impl FnOnce(&Budget, ProgressObserver) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    let (stop, failure) = (Budget::default(), OnceLock::new());
    let monitor = Monitor::cancelling(&stop);
    let reduction = reduce(&stop, &|progress| {
        if let (Progress::Reduced(text), Some(path)) = (progress, output)
            && let Err(error) = store(path, text)
        {
            failure.get_or_init(|| error);
            stop.cancel();
        }
        monitor.show(progress);
    })?;
    failure.into_inner().map_or(Ok(reduction), Err)
}

fn deliver(output: Option<&Path>, text: &str, summary: &str) -> Result<(), Diagnostic> {
    match output {
        Some(path) => store(path, text)?,
        None => print(text)?,
    }
    complain(plain(summary));
    Ok(())
}
