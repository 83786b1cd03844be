//! Compiles as clang does, but with our allocations.

mod contest;
mod job;
mod reordering;
mod report;
mod schedule;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

pub use contest::Contest;
pub use job::CompileJob;
use oa_core::atomic::destination;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_host::output::{FileGuard, append, first_line};
use oa_host::{Executable, refusal};
use oa_search::supervision::{Limit, Progress, ProgressObserver};
use sha2::{Digest, Sha256};

use crate::clang::plan::{ClangPlan, Work};
use crate::clang::toolchain::Toolchain;
use crate::clang::{Driver, Invocation, Job};
use crate::costs::Pricing;

pub struct CompileOptions {
    pub driver: Driver,
    /// Select banks for GlobalISel, and leave the registers to LLVM.
    pub banks: bool,
    /// Also choose the order of instructions.
    pub reorder: bool,
    /// `speed`, `size`, or the path of a table.
    pub cost: PathBuf,
    /// For each function.
    pub limit: Limit,
    /// For all functions of one file.
    pub file_limit: Option<Duration>,
    /// Use our allocation even if LLVM's ends as better code.
    pub keeps_ours: bool,
    pub threads: Option<NonZeroUsize>,
    pub uses_cache: bool,
    /// It gets a line of JSON about each function.
    pub report: Option<PathBuf>,
    pub executable: Executable,
}

/// `words` are the driver's arguments, and the exit status is its own.
pub fn compile(
    words: &[OsString],
    options: &CompileOptions,
    observer: ProgressObserver,
) -> Result<ExitStatus, Diagnostic> {
    let (pricing, toolchain) = (Pricing::named(&options.cost)?, Toolchain::find()?);
    let plan = match options.driver {
        Driver::Clang => ClangPlan::new(&toolchain, words, options.banks)?,
        Driver::Llc => ClangPlan::of_llc(words, options.banks)?,
    };
    guard_files(words, options, &plan)?;
    if let Work::Bypass(reason) = plan.work {
        observer(Progress::Note(&format!("optimal-alloc: note: {reason}")));
    }
    if plan.work != Work::Allocate {
        let status = options.driver.command(&toolchain)?.args(words).status();
        return status.map_err(|error| toolchain.unrunnable(&error));
    }

    if let Some(path) = &options.report {
        append(path, "")?;
    }
    let job = CompileJob {
        limit: options.limit,
        file_limit: options.file_limit,
        granted: None,
        keeps_ours: options.keeps_ours,
        // A build runs several compilers at once.
        threads: options.threads.or(NonZeroUsize::new(2)),
        build: build_to_cache_for(options),
    };
    let invocation = Invocation {
        toolchain: &toolchain,
        executable: &options.executable,
        driver: options.driver,
        words,
        directory: None,
        banks: options.banks,
        reorder: options.reorder,
        pricing,
        job: Job::Compile(job),
    };
    let (status, logs) = invocation.run(&Budget::default(), observer)?;
    for report in logs.into_iter().map(report::final_report) {
        report::announce(&report, observer);
        if let Some(path) = &options.report {
            append(path, &format!("{report}\n"))?;
        }
    }
    Ok(status.expect("nothing can stop it"))
}

fn build_to_cache_for(options: &CompileOptions) -> Option<String> {
    if !options.uses_cache {
        return None;
    }
    let code = std::fs::read(options.executable.code()).ok()?;
    Some(hex::encode(Sha256::digest(code)))
}

/// The report is none of the other files, and clang does not write over the cost table.
fn guard_files(
    words: &[OsString],
    options: &CompileOptions,
    plan: &ClangPlan,
) -> Result<(), Diagnostic> {
    let mut guard = FileGuard::default();
    if Pricing::is_table(&options.cost) {
        guard.protect(&options.cost, "the cost table");
        if let Some(output) = plan
            .outputs()
            .find(|own| destination(own) == destination(&options.cost))
        {
            return Err(refusal(
                format!("`{}` is the cost table", output.display()),
                "name a file of its own",
            ));
        }
    }
    let Some(report) = &options.report else {
        return Ok(());
    };
    for path in plan.outputs().filter(|path| *path != "-") {
        guard.protect(path, "one of clang's outputs");
    }
    let lists = words
        .iter()
        .filter_map(|word| word.to_str()?.strip_prefix('@'))
        .map(Path::new);
    for path in plan.inputs().chain(lists) {
        guard.protect(path, "one of clang's inputs");
    }
    guard.claim(report)?;
    // Clang may read it all the same, as a header for example.
    if first_line(report).is_some_and(|line| !report::is_report(&line)) {
        let message = format!("`{}` is not a report", report.display());
        return Err(refusal(message, "name a file of its own"));
    }
    Ok(())
}
