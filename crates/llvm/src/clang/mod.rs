//! Runs clang. It loads the plugin, which calls the `optimal-alloc` command back for each function.

pub mod callback;
pub mod exchange;
pub mod log;
pub mod plan;
pub mod toolchain;
pub mod translated;

use std::ffi::OsString;
use std::process::{Command, ExitStatus};
use std::time::Instant;

pub use callback::callback;
use exchange::Exchange;
use log::FunctionLog;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_host::{Executable, pause, refusal, unwritable};
use oa_search::supervision::ProgressObserver;
use serde::{Deserialize, Serialize};
use toolchain::Toolchain;

use crate::cc::CompileJob;
use crate::costs::Pricing;
use crate::document::Origin;
use crate::import::ImportJob;

/// The subcommand that must call [`callback`].
pub const CALLBACK: &str = "llvm-function";
/// The targets, register classes and kinds of instruction that the plugin takes.
const MODELLED: &str = include_str!("../../plugin/modelled.json");
/// What GlobalISel cannot compile is left to SelectionDAG.
const GLOBAL_ISEL: [&str; 3] = [
    "-global-isel=1",
    "-global-isel-abort=0",
    "-regbankselect-greedy",
];

/// The plugin reads `banks`, `reorder`, `wants_heat`, `modelled`, `rivals` and `command`.
#[derive(Serialize, Deserialize)]
struct Request {
    banks: bool,
    reorder: bool,
    wants_heat: bool,
    modelled: serde_json::Value,
    rivals: Vec<String>,
    command: Vec<String>,
    pricing: Pricing,
    job: Job,
}

/// What the callback does with each function.
#[derive(Serialize, Deserialize)]
pub enum Job {
    Import(ImportJob),
    Compile(CompileJob),
}

impl Job {
    fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Import(job) => Some(&job.origin),
            Self::Compile(_) => None,
        }
    }

    /// LLVM's allocators that the plugin runs first.
    fn rivals(&self) -> &'static [&'static str] {
        match self {
            Self::Import(_) => &["greedy", "basic", "pbqp"],
            Self::Compile(_) => &["greedy"],
        }
    }
}

/// One run of clang with the plugin.
pub struct Invocation<'a> {
    pub toolchain: &'a Toolchain,
    pub executable: &'a Executable,
    pub words: &'a [OsString],
    pub banks: bool,
    pub reorder: bool,
    pub pricing: Pricing,
    pub job: Job,
}

impl Invocation<'_> {
    /// There is no exit status if it was stopped.
    pub fn run(
        self,
        stop: &Budget,
        observer: ProgressObserver,
    ) -> Result<(Option<ExitStatus>, Vec<FunctionLog>), Diagnostic> {
        if self.banks && self.reorder {
            let message = "banks cannot be selected if instructions may move";
            return Err(refusal(message, "leave out `--banks` or `--reorder`"));
        }
        let Some(plugin) = self.toolchain.plugin(stop, observer)? else {
            return Ok((None, Vec::new()));
        };
        let folder =
            tempfile::tempdir().map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
        let exchange = Exchange(folder.path());
        let subcommand = [CALLBACK.as_ref(), folder.path().as_os_str(), "--".as_ref()];
        let command = self.executable.words().chain(subcommand);
        let request = Request {
            banks: self.banks,
            reorder: self.reorder,
            wants_heat: matches!(&self.job, Job::Compile(job) if job.file_limit.is_some()),
            modelled: serde_json::from_str(MODELLED).expect("the list is JSON"),
            rivals: self.job.rivals().iter().map(|&name| name.into()).collect(),
            command: command.map(|word| word.to_string_lossy().into()).collect(),
            pricing: self.pricing,
            job: self.job,
        };
        exchange.write("request", &request)?;

        let mut clang = Command::new(&self.toolchain.clang);
        clang.args(["-Xclang", "-load", "-Xclang"]).arg(plugin);
        if self.banks {
            for flag in GLOBAL_ISEL {
                clang.args(["-Xclang", "-mllvm", "-Xclang", flag]);
            }
        }
        clang
            .args(self.words)
            .env("OPTIMAL_ALLOC_EXCHANGE", folder.path());
        let status =
            run_until(&mut clang, stop).map_err(|error| self.toolchain.unrunnable(&error))?;
        let events = std::fs::read_to_string(exchange.path("log")).unwrap_or_default();
        Ok((status, log::read(&events)))
    }
}

/// Kills the process, and returns `None`, if `stop` is spent first. The process stays in our group,
/// so that a terminal's Ctrl-C reaches it.
pub fn run_until(command: &mut Command, stop: &Budget) -> std::io::Result<Option<ExitStatus>> {
    let (start, mut child) = (Instant::now(), command.spawn()?);
    while !stop.is_spent() {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        pause(start);
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}
