//! Turns the functions of a source file into instances.

mod database;
mod job;
mod project;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

pub use job::ImportJob;
use job::Written;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_host::{Executable, plain, refusal, unopenable, unwritable};
use oa_search::supervision::{Progress, ProgressObserver, stoppable};
use serde::{Deserialize, Serialize};

use crate::clang::log::{FunctionLog, internal_error_warning};
use crate::clang::plan::{ClangPlan, Work, source_words};
use crate::clang::toolchain::Toolchain;
use crate::clang::{Driver, Invocation, Job};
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
    /// The project that the instances say they come from. For a compilation database, the default is
    /// the name of its sources' folder.
    pub project: Option<String>,
    /// More arguments for clang, which starts with `-O2`.
    pub clang_arguments: Vec<OsString>,
    /// How many files of a compilation database are compiled at once. The default is the cores.
    pub jobs: Option<NonZeroUsize>,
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
            jobs: None,
            executable: None,
        }
    }
}

/// What became of the functions of one file or project.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Import {
    /// In the order in which clang compiled them.
    pub functions: Vec<ImportedFunction>,
    /// It ended early, so functions may be missing.
    pub stopped: bool,
    /// What the instances say they come from.
    pub project: Option<String>,
    /// Those of a compilation database that were left out.
    pub failed_files: Vec<FailedFile>,
}

/// A source file that was left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FailedFile {
    /// The file.
    pub path: PathBuf,
    /// Why.
    pub reason: String,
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

/// Compiles a C, C++, OpenCL or LLVM IR file, or all those of a `compile_commands.json`, and writes
/// each function to `out` as an instance, with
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
        let importer = Importer {
            options,
            executable: Executable::given_or_found(options.executable.as_ref())?,
            pricing: Pricing::named(&options.cost)?,
            toolchain: &Toolchain::find()?,
            stop,
            observer: &observer,
        };
        match database::path_of(file.as_ref()) {
            Some(database) => importer.project(&database, out.as_ref()),
            None => importer.file(file.as_ref(), out.as_ref()),
        }
    })
}

struct Importer<'a> {
    options: &'a ImportOptions,
    executable: Executable,
    toolchain: &'a Toolchain,
    pricing: Pricing,
    stop: &'a Budget,
    observer: ProgressObserver<'a>,
}

struct SourceFile<'a> {
    /// What its instances call it.
    shown: &'a Path,
    /// Absolute.
    path: &'a Path,
    /// Those of its project.
    flags: &'a [OsString],
    directory: Option<&'a Path>,
    project: Option<&'a str>,
}

impl Importer<'_> {
    fn file(&self, file: &Path, out: &Path) -> Result<Import, Diagnostic> {
        let path = file.metadata().and_then(|_| std::path::absolute(file));
        let source = SourceFile {
            shown: file,
            path: &path.map_err(|error| unopenable(file, &error))?,
            flags: &[],
            directory: None,
            project: self.options.project.as_deref(),
        };
        match self.compile(&source, out)? {
            None => {
                let message = format!("clang could not compile `{}`", file.display());
                Err(refusal(message, "pass what it needs after `--`"))
            }
            Some(import) if import.functions.is_empty() && !import.stopped => {
                let message = format!("`{}` has no function to allocate", file.display());
                let hint = "name a `.c`, `.ll` or `.bc` file; \
                            an unused `static` function, or one with `optnone` IR, gets no code";
                Err(refusal(message, hint))
            }
            Some(import) => Ok(import),
        }
    }

    /// `None` if clang fails.
    fn compile(&self, source: &SourceFile, out: &Path) -> Result<Option<Import>, Diagnostic> {
        let options = self.options;
        let target = options.target.as_deref();
        let words = source_words(source.path, target, source.flags, &options.clang_arguments);
        let words = [["-c", "-o", "/dev/null"].map(Into::into).into(), words].concat();
        if let Work::Bypass(reason) = ClangPlan::new(self.toolchain, &words, options.banks)?.work {
            let message = format!("nothing can be imported: {reason}");
            return Err(refusal(message, "leave out `-O0` and `-flto`"));
        }

        let created = std::fs::create_dir_all(out).and_then(|()| match source.directory {
            Some(_) => std::path::absolute(out),
            None => Ok(out.into()),
        });
        let canonical = source.path.canonicalize().unwrap_or(source.path.into());
        let job = ImportJob {
            origin: Origin::new(source.shown, &canonical, source.project.map(Into::into)),
            out: created.map_err(|error| unwritable(out, &error))?,
        };
        let invocation = Invocation {
            toolchain: self.toolchain,
            executable: &self.executable,
            driver: Driver::Clang,
            words: &words,
            directory: source.directory,
            banks: options.banks,
            reorder: options.reorder,
            pricing: self.pricing,
            job: Job::Import(job),
        };
        let (status, logs) = invocation.run(self.stop, self.observer)?;
        let functions: Vec<_> = logs.into_iter().map(ImportedFunction::new).collect();
        for warning in functions.iter().filter_map(ImportedFunction::warning) {
            (self.observer)(Progress::Warning(&warning));
        }
        if status.is_some_and(|own| !own.success()) && !self.stop.is_spent() {
            return Ok(None);
        }
        Ok(Some(Import {
            functions,
            project: source.project.map(Into::into),
            stopped: status.is_none_or(|own| !own.success()),
            ..Import::default()
        }))
    }
}

/// As the name of a file or a folder.
fn safe_name(name: &str) -> String {
    const LONGEST: usize = 120;
    let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    name.chars().take(LONGEST).map(safe).collect()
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
