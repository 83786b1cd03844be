//! `optimal-alloc cc`, `c++` and `llc`

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use oa_llvm::{CompileOptions, Driver, compile};

use super::progress::Monitor;
use super::{Exit, Host, positive, seconds};
use crate::{Diagnostic, Limit};

#[derive(clap::Args)]
#[command(disable_version_flag = true)]
pub struct Arguments {
    /// Select banks for GlobalISel on AArch64, and leave the registers to LLVM
    #[arg(long)]
    banks: bool,
    /// Also reorder instructions, where that gains and makes no block slower
    #[arg(long, conflicts_with = "banks")]
    reorder: bool,
    /// What to minimise: `speed`, `size`, or the costs in a JSON file
    #[arg(long, value_name = "COSTS", default_value = "speed")]
    cost: PathBuf,
    /// For each function: stop after so long, with the best allocation so far
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    #[arg(value_parser = seconds, allow_negative_numbers = true)]
    time_limit: Duration,
    /// For all functions of a file together, the hottest first
    #[arg(long, value_name = "SECONDS", conflicts_with = "effort")]
    #[arg(value_parser = seconds, allow_negative_numbers = true)]
    file_time_limit: Option<Duration>,
    /// For each function: stop after so much work, not time, so that builds are reproducible
    #[arg(long, value_name = "N", conflicts_with = "time_limit")]
    effort: Option<u64>,
    /// Use at most so many threads [default: 2]
    #[arg(long, value_name = "N", value_parser = positive)]
    threads: Option<NonZeroUsize>,
    /// Use our allocation even where clang's own code is better
    #[arg(long)]
    keep_ours: bool,
    /// Neither read nor keep allocations in the cache
    #[arg(long)]
    no_cache: bool,
    /// Append a line of JSON about each function to this file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Everything from the first argument that is none of the above goes to the compiler
    #[arg(
        value_name = "COMPILER ARGUMENTS",
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    clang: Vec<OsString>,
}

impl Arguments {
    /// As `clang++` would take them.
    pub fn for_cxx(mut self) -> Self {
        self.clang.insert(0, "--driver-mode=g++".into());
        self
    }
}

/// The exit status is the compiler's.
pub fn run(arguments: &Arguments, driver: Driver, host: &Host) -> Result<Exit, Diagnostic> {
    let options = CompileOptions {
        driver,
        banks: arguments.banks,
        reorder: arguments.reorder,
        cost: arguments.cost.clone(),
        limit: arguments
            .effort
            .map_or(Limit::Time(arguments.time_limit), Limit::Effort),
        file_limit: arguments.file_time_limit,
        keeps_ours: arguments.keep_ours,
        threads: arguments.threads,
        uses_cache: !arguments.no_cache,
        report: arguments.report.clone(),
        executable: host.executable(),
    };
    let status = compile(
        &arguments.clang,
        &options,
        &Monitor::default().into_observer(),
    )?;
    let code = status.code().and_then(|code| code.try_into().ok());
    Ok(Exit::Forwarded(code.unwrap_or(1)))
}
