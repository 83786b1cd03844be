//! Shrinks a function's IR with `llvm-reduce`, for as long as one of LLVM's allocators loses on it.

mod duel;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use duel::Duel;
pub use duel::DuelJob;
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::format::diagnostic::suggest;
use oa_host::{Executable, counted, refusal, unopenable, unwritable};
use oa_search::supervision::{Progress, ProgressObserver};
use serde::{Deserialize, Serialize};

use crate::clang::exchange::Exchange;
use crate::clang::plan::{is_ir, source_words};
use crate::clang::toolchain::Toolchain;
use crate::clang::{Driver, Invocation, Job, RIVALS, run_until};
use crate::costs::Pricing;

/// The subcommand that must call [`is_interesting`].
pub const INTERESTINGNESS_TEST: &str = "llvm-loses";
const EFFORTS: [u64; 6] = [500, 2_000, 8_000, 32_000, 128_000, 512_000];
/// In thousandths. Below it, what is left is mostly the guessed odds of constant branches.
const LEAST_LOSS: u64 = 1000;
/// These remove most for the fewest tests, so they go first.
const COARSE_PASSES: &str = "strip-debug-info,simplify-conditionals-true,\
simplify-conditionals-false,unreachable-basic-blocks,basic-blocks,simplify-cfg,instructions";
/// The rest. Those that change attributes or opcodes would make it a report on another machine.
const SKIPPED_PASSES: &str = "attributes,opcodes,operands-nan";

pub struct IrReduceOptions {
    /// Such as `llvm-greedy`.
    pub engine: String,
    pub function: String,
    pub target: Option<String>,
    pub cost: PathBuf,
    pub clang_arguments: Vec<OsString>,
    /// For each search.
    pub time_limit: Duration,
    pub executable: Executable,
}

/// It displays as a summary.
pub struct IrReduction {
    pub text: String,
    engine: String,
    before: Duel,
    after: Duel,
    is_finished: bool,
}

/// What each test needs. It waits in the scratch folder.
#[derive(Serialize, Deserialize)]
struct Test {
    toolchain: Toolchain,
    function: String,
    pricing: Pricing,
    job: DuelJob,
}

/// Whether `reduce` takes the file for source code, and not for an instance.
pub fn is_source(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    let others = ["c", "cc", "cpp", "cxx", "cl"];
    is_ir(file) || others.iter().any(|own| extension.eq_ignore_ascii_case(own))
}

/// Once `stop` is spent, it returns the smallest so far.
pub fn reduce_ir(
    file: &Path,
    options: &IrReduceOptions,
    stop: &Budget,
    observer: ProgressObserver,
) -> Result<IrReduction, Diagnostic> {
    let engine = options.engine.trim().to_lowercase();
    let Some(rival) = engine
        .strip_prefix("llvm-")
        .filter(|own| RIVALS.contains(own))
    else {
        let hint = "name `llvm-greedy`, `llvm-basic` or `llvm-pbqp`; for ours, `import` it first";
        return Err(refusal(
            format!("`{engine}` is none of LLVM's allocators"),
            hint,
        ));
    };
    let mut test = Test {
        toolchain: Toolchain::find()?,
        function: options.function.trim().into(),
        pricing: Pricing::named(&options.cost)?,
        job: DuelJob {
            rival: rival.into(),
            efforts: EFFORTS.into(),
            time_limit: options.time_limit,
            wants_best: false,
            margin: 1,
        },
    };
    let scratch = tempfile::tempdir().map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
    let current = scratch.path().join("current.ll");
    extract(&test, file, options, &current)?;
    let before = test.judge(&current, &options.executable, observer)?;
    if before.loss() == 0 {
        let (function, cost) = (&test.function, Cost::from_thousandths(before.theirs));
        let (proof, hint) = match before.lower_bound >= before.theirs {
            true => (
                "which is optimal",
                "choose one that `compare` shows it to lose on",
            ),
            false => ("and nothing cheaper was found", "raise `--time-limit`"),
        };
        return Err(refusal(
            format!("`{engine}` costs {cost} on `{function}`, {proof}"),
            hint,
        ));
    }

    test.job.efforts = vec![before.effort];
    test.job.margin = before.loss().min(LEAST_LOSS);
    Exchange(scratch.path()).write("test", &test)?;
    observer(Progress::Planned(None));
    for passes in [
        format!("--delta-passes={COARSE_PASSES}"),
        format!("--skip-delta-passes={SKIPPED_PASSES}"),
    ] {
        shrink(
            &test.toolchain,
            &options.executable,
            &passes,
            scratch.path(),
            stop,
        )?;
        observer(Progress::Reduced(&read_ir(&current)?));
    }
    test.job.wants_best = true;
    test.job.efforts = vec![before.effort.max(EFFORTS[3])];
    Ok(IrReduction {
        text: read_ir(&current)?,
        engine,
        before,
        after: test.judge(&current, &options.executable, observer)?,
        is_finished: !stop.is_spent(),
    })
}

/// What `llvm-reduce` asks of each candidate.
pub fn is_interesting(folder: &Path, candidate: &Path, executable: &Executable) -> bool {
    let Some(test) = Exchange(folder).read::<Test>("test") else {
        return false;
    };
    let duel = test.judge(candidate, executable, &|_| {});
    if !duel.is_ok_and(|duel| duel.loss() >= test.job.margin) {
        return false;
    }
    // `llvm-reduce` may be killed while it writes its own output.
    let size = |path: &Path| read_ir(path).map_or(usize::MAX, |text| text.len());
    let best = folder.join("best.ll");
    if size(candidate) < size(&best) {
        let draft = folder.join(format!("{}.ll", std::process::id()));
        _ = std::fs::copy(candidate, &draft).and_then(|_| std::fs::rename(draft, best));
    }
    true
}

impl Test {
    fn judge(
        &self,
        file: &Path,
        executable: &Executable,
        observer: ProgressObserver,
    ) -> Result<Duel, Diagnostic> {
        let mut words = source_words(file, None, &[], &["-w".into()]);
        words.extend(["-c", "-o", "/dev/null"].map(Into::into));
        let invocation = Invocation {
            toolchain: &self.toolchain,
            driver: Driver::Clang,
            executable,
            words: &words,
            directory: None,
            banks: false,
            reorder: false,
            pricing: self.pricing,
            job: Job::Duel(self.job.clone()),
        };
        let (status, logs) = invocation.run(&Budget::default(), observer)?;
        let function = &self.function;
        let log = logs.into_iter().find(|log| log.function == *function);
        let Some(log) = log.filter(|_| status.is_some_and(|own| own.success())) else {
            let message = format!("clang makes no optimised code of `{function}`");
            return Err(refusal(
                message,
                "IR from `-O0` has `optnone`; make it with `-O2`",
            ));
        };
        if let Some(error) = log.internal_error {
            return Err(Diagnostic::internal(error));
        }
        match log.outcome {
            Some(outcome) => Ok(Duel::deserialize(outcome).expect("the callback wrote it")),
            None => {
                let obstacle = log.obstacle.unwrap_or_default();
                let message = format!("`{function}` cannot be compared, because of {obstacle}");
                Err(refusal(message, "choose another function or allocator"))
            }
        }
    }
}

/// Writes the IR of the one function, as the code generator gets it.
fn extract(
    test: &Test,
    file: &Path,
    options: &IrReduceOptions,
    to: &Path,
) -> Result<(), Diagnostic> {
    let source = file.metadata().and_then(|_| std::path::absolute(file));
    let source = source.map_err(|error| unopenable(file, &error))?;
    let (toolchain, whole) = (&test.toolchain, to.with_file_name("whole.ll"));
    let mut clang = Command::new(&toolchain.clang);
    clang.args(source_words(
        &source,
        options.target.as_deref(),
        &[],
        &options.clang_arguments,
    ));
    let status = clang.args(["-S", "-emit-llvm", "-o"]).arg(&whole).status();
    if !status
        .map_err(|error| toolchain.unrunnable(&error))?
        .success()
    {
        let message = format!("clang could not compile `{}`", file.display());
        return Err(refusal(message, "pass what it needs after `--`"));
    }
    let text = read_ir(&whole)?;
    let definitions = text.lines().filter(|line| line.starts_with("define "));
    let names = definitions.filter_map(|line| line.split_once('@')?.1.split_once('('));
    let names = Vec::from_iter(names.map(|(name, _)| name.trim_matches('"')));
    if !names.contains(&&*test.function) {
        let message = format!("`{}` has no function `{}`", file.display(), test.function);
        let hint = suggest(&test.function, names);
        let hint = format!("give its symbol, or its caller's if it is inlined; {hint}");
        return Err(refusal(message, hint));
    }
    let mut extractor = toolchain.command("llvm-extract")?;
    extractor.arg(format!("--func={}", test.function));
    succeed(
        extractor.arg("-S").arg(&whole).arg("-o").arg(to),
        &Budget::default(),
    )
}

fn shrink(
    toolchain: &Toolchain,
    executable: &Executable,
    passes: &str,
    folder: &Path,
    stop: &Budget,
) -> Result<(), Diagnostic> {
    let [current, reduced, best] =
        ["current.ll", "reduced.ll", "best.ll"].map(|own| folder.join(own));
    let mut reducer = toolchain.command("llvm-reduce")?;
    let words = executable
        .words()
        .chain([INTERESTINGNESS_TEST.as_ref(), folder.as_os_str()]);
    for (position, word) in words.enumerate() {
        let mut flag = OsString::from(if position == 0 {
            "--test="
        } else {
            "--test-arg="
        });
        flag.push(word);
        reducer.arg(flag);
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    reducer.args([passes, "-j", &threads.to_string()]);
    reducer
        .arg(&current)
        .arg("-o")
        .arg(&reduced)
        .env("TMPDIR", folder);
    let ending = succeed(reducer.stdout(Stdio::null()).stderr(Stdio::null()), stop);
    let result = if ending.is_ok() && !stop.is_spent() {
        reduced
    } else {
        best
    };
    match std::fs::rename(result, &current) {
        Ok(()) => Ok(()),
        Err(_) => ending,
    }
}

/// Being stopped is no failure.
fn succeed(command: &mut Command, stop: &Budget) -> Result<(), Diagnostic> {
    let why = match run_until(command, stop) {
        Ok(Some(status)) if !status.success() && !stop.is_spent() => status.to_string(),
        Ok(_) => return Ok(()),
        Err(error) => error.to_string(),
    };
    let message = format!("`{}` failed: {why}", command.get_program().display());
    Err(refusal(message, "check that installation of LLVM"))
}

/// Without the lines that name the user's paths and ours.
fn read_ir(path: &Path) -> Result<String, Diagnostic> {
    let text = std::fs::read_to_string(path).map_err(|error| unopenable(path, &error))?;
    let is_path =
        |line: &&str| line.starts_with("; ModuleID") || line.starts_with("source_filename");
    let lines = Vec::from_iter(text.lines().filter(|line| !is_path(line)));
    Ok(lines.join("\n").trim().into())
}

impl fmt::Display for IrReduction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            engine,
            before,
            after,
            ..
        } = self;
        let [theirs, ours] =
            [Some(after.theirs), after.ours].map(|own| Cost::from_thousandths(own.unwrap_or(0)));
        let best = if after.ours == Some(after.lower_bound) {
            "the optimum"
        } else {
            "a checked allocation"
        };
        let size = counted(after.instructions as u64, "machine instruction");
        let ending = if self.is_finished {
            "reduced"
        } else {
            "stopped on the way"
        };
        write!(f, "{ending} from {} to {size}: ", before.instructions)?;
        write!(f, "{engine} costs {theirs}, and {best} {ours}")
    }
}
