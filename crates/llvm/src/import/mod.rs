//! Turns the functions of a source file into instances.

mod job;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use job::ImportJob;
use job::Written;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_host::{Executable, plain, refusal, unopenable, unwritable};
use oa_search::supervision::{Progress, ProgressObserver, stoppable};
use serde::{Deserialize, Serialize};

use crate::clang::log::{FunctionLog, internal_error_warning};
use crate::clang::plan::{ClangPlan, Work};
use crate::clang::toolchain::Toolchain;
use crate::clang::{Invocation, Job};
use crate::costs::Pricing;
use crate::document::Origin;

/// How to import. Start from `ImportOptions::default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The machine's triple, such as `aarch64-linux-gnu`. The default is clang's.
    pub target: Option<String>,
    /// Write instances of bank selection, from GlobalISel on AArch64.
    pub banks: bool,
    /// Also write the dependences that LLVM knows, so that instructions can be reordered.
    pub reorder: bool,
    /// What to minimise: `speed`, which is the default, `size`, or the costs in a JSON file.
    pub cost: PathBuf,
    /// The project that the instances say they come from.
    pub project: Option<String>,
    /// More arguments for clang, which starts with `-O2`.
    pub clang_arguments: Vec<OsString>,
    /// Clang calls it for each function. The default is [`Executable::find`].
    pub executable: Option<Executable>,
}

impl Default for ImportOptions {
    fn default() -> Self {
        Self {
            target: None,
            banks: false,
            reorder: false,
            cost: "speed".into(),
            project: None,
            clang_arguments: Vec::new(),
            executable: None,
        }
    }
}

/// What became of the functions of one file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Import {
    /// In the order in which clang compiled them.
    pub functions: Vec<ImportedFunction>,
    /// It ended early, so functions may be missing.
    pub stopped: bool,
}

/// One function, written or left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ImportedFunction {
    /// Its symbol.
    pub name: String,
    /// Its file, unless it was left out.
    pub instance: Option<PathBuf>,
    /// The files beside that one.
    pub solutions: Vec<LlvmSolution>,
    /// What it has that an instance cannot express, if it was left out for that.
    pub obstacle: Option<String>,
    /// A fault of optimal-alloc that it met.
    pub internal_error: Option<String>,
}

/// What one of LLVM's allocators made of a function.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LlvmSolution {
    /// Such as `llvm-greedy`.
    pub engine: String,
    /// The solution's file.
    pub path: PathBuf,
    /// Why the file has no allocation. Without one, it has passed the checker.
    pub obstacle: Option<String>,
}

/// Compiles a C, OpenCL or LLVM IR file, and writes each function to `out` as an instance, with
/// LLVM's allocations beside it. It replaces only earlier imports of the same function, and ends
/// early once `stop` is cancelled or its time is up. Clang prints its own messages on standard
/// error.
///
/// It is an error if there is no usable LLVM or no [`Executable`], if clang fails, or if the file
/// has no function.
pub fn import(
    file: impl AsRef<Path>,
    out: impl AsRef<Path>,
    options: &ImportOptions,
    stop: &Budget,
) -> Result<Import, Diagnostic> {
    import_observed(file, out, options, stop, |_| {})
}

/// [`import`], which notes when it has to build the plugin, and warns of what it leaves out.
pub fn import_observed(
    file: impl AsRef<Path>,
    out: impl AsRef<Path>,
    options: &ImportOptions,
    stop: &Budget,
    observer: impl Fn(Progress) + Sync,
) -> Result<Import, Diagnostic> {
    stoppable(stop, |stop| {
        run(file.as_ref(), out.as_ref(), options, stop, &observer)
    })
}

fn run(
    file: &Path,
    out: &Path,
    options: &ImportOptions,
    stop: &Budget,
    observer: ProgressObserver,
) -> Result<Import, Diagnostic> {
    let executable = Executable::given_or_found(options.executable.as_ref())?;
    let (pricing, toolchain) = (Pricing::named(&options.cost)?, Toolchain::find()?);
    let source = file
        .metadata()
        .and_then(|_| std::path::absolute(file))
        .map_err(|error| unopenable(file, &error))?;
    let words = clang_words(&source, options);
    if let Work::Bypass(reason) = ClangPlan::new(&toolchain, &words, options.banks)?.work {
        let message = format!("nothing can be imported: {reason}");
        return Err(refusal(message, "leave out `-O0` and `-flto`"));
    }

    std::fs::create_dir_all(out).map_err(|error| unwritable(out, &error))?;
    let canonical = source.canonicalize().unwrap_or(source);
    let job = ImportJob {
        origin: Origin::new(file, &canonical, options.project.clone()),
        out: out.into(),
    };
    let invocation = Invocation {
        toolchain: &toolchain,
        executable: &executable,
        words: &words,
        banks: options.banks,
        reorder: options.reorder,
        pricing,
        job: Job::Import(job),
    };
    let (status, logs) = invocation.run(stop, observer)?;
    let functions: Vec<_> = logs.into_iter().map(ImportedFunction::new).collect();
    for warning in functions.iter().filter_map(ImportedFunction::warning) {
        observer(Progress::Warning(&warning));
    }
    match status {
        Some(status) if !status.success() => {
            let message = format!("clang could not compile `{}`", file.display());
            Err(refusal(message, "pass what it needs after `--`"))
        }
        Some(_) if functions.is_empty() => {
            let message = format!("`{}` has no function to allocate", file.display());
            let hint = "name a `.c`, `.ll` or `.bc` file; \
                        an unused `static` function, or one with `optnone` IR, gets no code";
            Err(refusal(message, hint))
        }
        _ => Ok(Import {
            functions,
            stopped: status.is_none(),
        }),
    }
}

fn clang_words(source: &Path, options: &ImportOptions) -> Vec<OsString> {
    let mut words: Vec<OsString> = ["-O2", "-c", "-o", "/dev/null"].map(Into::into).into();
    if let Some(triple) = &options.target {
        words.push(format!("--target={}", triple.trim().to_lowercase()).into());
    }
    let extension = source.extension().unwrap_or_default();
    // IR is taken as it is, not optimised again.
    if extension.eq_ignore_ascii_case("ll") || extension.eq_ignore_ascii_case("bc") {
        words.extend(["-Xclang", "-disable-llvm-passes"].map(Into::into));
        words.extend(["-Wno-override-module", "-x", "ir"].map(Into::into));
    }
    words.extend(options.clang_arguments.iter().cloned());
    words.push(source.into());
    words
}

impl ImportedFunction {
    fn new(log: FunctionLog) -> Self {
        let mut function = Self {
            name: log.function,
            instance: None,
            solutions: Vec::new(),
            obstacle: None,
            internal_error: log.internal_error,
        };
        match log.outcome {
            Some(outcome) => {
                let written = Written::deserialize(outcome).expect("the callback wrote it");
                function.instance = Some(written.instance);
                function.solutions = written.solutions;
            }
            None => function.obstacle = log.obstacle,
        }
        function
    }

    fn warning(&self) -> Option<String> {
        let name = &self.name;
        if let Some(error) = &self.internal_error {
            return Some(internal_error_warning(name, "was left out", error));
        }
        let obstacle = self.obstacle.as_ref()?;
        Some(plain(&format!(
            "warning: `{name}` was left out, because of {obstacle}"
        )))
    }
}
