//! Runs clang. It loads the plugin, which calls the `optimal-alloc` command back for each function.

pub mod callback;
pub mod exchange;
pub mod log;
pub mod plan;
pub mod toolchain;
pub mod translated;

use std::ffi::OsString;
use std::path::Path;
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
use crate::reduce::DuelJob;

/// The subcommand that must call [`callback`].
pub const CALLBACK: &str = "llvm-function";
/// The targets, register classes and kinds of instruction that the plugin takes.
const MODELLED: &str = include_str!("../../plugin/modelled.json");
pub const RIVALS: [&str; 3] = ["greedy", "basic", "pbqp"];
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
    Duel(DuelJob),
}

impl Job {
    fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Import(job) => Some(&job.origin),
            Self::Compile(_) | Self::Duel(_) => None,
        }
    }

    /// LLVM's allocators that the plugin runs first.
    fn rivals(&self) -> Vec<String> {
        match self {
            Self::Import(_) => RIVALS.map(Into::into).into(),
            Self::Compile(_) => vec!["greedy".into()],
            Self::Duel(job) => vec![job.rival.clone()],
        }
    }
}

/// The program that loads the plugin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    Clang,
    Llc,
}

impl Driver {
    pub fn command(self, toolchain: &Toolchain) -> Result<Command, Diagnostic> {
        match self {
            Self::Clang => Ok(Command::new(&toolchain.clang)),
            Self::Llc => toolchain.command("llc"),
        }
    }
}

/// One run of clang or `llc` with the plugin.
pub struct Invocation<'a> {
    pub toolchain: &'a Toolchain,
    pub executable: &'a Executable,
    pub driver: Driver,
    pub words: &'a [OsString],
    /// Where it runs, if not here.
    pub directory: Option<&'a Path>,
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
            rivals: self.job.rivals(),
            command: command.map(|word| word.to_string_lossy().into()).collect(),
            pricing: self.pricing,
            job: self.job,
        };
        exchange.write("request", &request)?;

        let mut clang = self.driver.command(self.toolchain)?;
        match self.driver {
            Driver::Clang => clang.args(["-Xclang", "-load", "-Xclang"]).arg(plugin),
            Driver::Llc => clang.arg("-load").arg(plugin),
        };
        if let Some(directory) = self.directory {
            clang.current_dir(directory);
        }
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
