//! Makes a data set from instance files, or adds to one.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_host::output::FileGuard;
use oa_host::{plain, refusal};
use oa_search::supervision::{Limit, Progress, ProgressObserver, stoppable};

use super::run::LabelRun;
use super::{CARD, Cluster, Connect, MANIFEST, Part, Recipe, ShardFormat, Writer};
use crate::inputs;
use crate::label::{Labeller, Settings};

/// How to label. Start from `LabelOptions::default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LabelOptions {
    /// Label bank selection, not register allocation.
    pub banks: bool,
    /// Add the exact extra cost of each other choice of bank, and of spilling or not.
    pub regret: bool,
    /// Store a certificate of each bound. The search for it has a limit of its own.
    pub certify: bool,
    /// Also choose the order of instructions. Not with `banks` or `regret`.
    pub reorder: bool,
    /// How to store the records.
    pub format: ShardFormat,
    /// For each search. The default is an effort of 100,000.
    pub limit: Limit,
    /// For each search, in bytes.
    pub memory_limit: usize,
    /// Varies the solvers' choices.
    pub seed: u64,
    /// The source project of the instances that name none. All of a project goes to one split.
    pub project: Option<String>,
    /// How many instances are labelled at once. The default is one for each core.
    pub jobs: Option<NonZeroUsize>,
    /// Label only this part. The parts may share one folder.
    pub part: Part,
    #[doc(hidden)]
    pub scheduler: Option<Scheduler>,
}

/// The way to a cluster, which then runs the searches.
#[derive(Clone, Debug)]
pub struct Scheduler {
    pub address: String,
    pub connect: Connect,
}

impl Default for LabelOptions {
    fn default() -> Self {
        Self {
            banks: false,
            regret: false,
            certify: false,
            reorder: false,
            format: ShardFormat::default(),
            limit: Limit::Effort(100_000),
            memory_limit: Budget::default().memory_limit(),
            seed: 0,
            project: None,
            jobs: None,
            part: Part {
                number: 0,
                count: 1,
            },
            scheduler: None,
        }
    }
}

/// What became of the input files, and what the data set holds now.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Labelling {
    /// How many input files were found.
    pub files: usize,
    /// How many of them got a record now.
    pub labelled: usize,
    /// How many had one already.
    pub earlier: usize,
    /// How many were dropped, being the same instance as another.
    pub duplicates: usize,
    /// How many are for other parts to label.
    pub of_other_parts: usize,
    /// Those that got no record because of an error, by path.
    pub left_out: Vec<LeftOutFile>,
    /// How many records the whole set has.
    pub records: u64,
    /// How many of them have each status, by its name.
    pub statuses: BTreeMap<String, u64>,
    /// How many are certified optimal or infeasible. `None` if the set has no certificates.
    pub certified: Option<u64>,
    /// Whether all parts of the set are finished.
    pub complete: bool,
    /// It ended early. The finished records are kept, and the same call resumes.
    pub stopped: bool,
}

/// An input file that has no record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeftOutFile {
    /// Its path.
    pub path: PathBuf,
    /// Why. It may be an [internal error](Diagnostic::is_internal).
    pub reason: Diagnostic,
}

/// Solves the instance files in `paths`, and those under the folders there, and stores them as a
/// data set in `out`. It resumes from what that holds, and ends early once `stop` is cancelled or
/// its time is up.
///
/// It is an error if there are no instances, if the set was labelled with other options, or if it
/// would replace a file that it did not write.
pub fn label(
    paths: &[impl AsRef<Path>],
    out: impl AsRef<Path>,
    options: &LabelOptions,
    stop: &Budget,
) -> Result<Labelling, Diagnostic> {
    label_observed(paths, out, options, stop, |_| {})
}

/// [`label`], which counts a [`Progress::Step`] for each file, and warns of those that it leaves
/// out and of the damage that it repairs.
pub fn label_observed(
    paths: &[impl AsRef<Path>],
    out: impl AsRef<Path>,
    options: &LabelOptions,
    stop: &Budget,
    observer: impl Fn(Progress) + Sync,
) -> Result<Labelling, Diagnostic> {
    let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().into()).collect();
    stoppable(stop, |stop| {
        run(&paths, out.as_ref(), options, stop, &observer)
    })
}

fn run(
    paths: &[PathBuf],
    out: &Path,
    options: &LabelOptions,
    stop: &Budget,
    observer: ProgressObserver,
) -> Result<Labelling, Diagnostic> {
    let (project, part) = (options.project()?, options.part()?);
    let paths = find_inputs(paths, out)?;
    let cluster = options
        .scheduler
        .as_ref()
        .map(Scheduler::cluster)
        .transpose()?;
    let recipe = Recipe {
        shard_format: options.format,
        settings: options.settings()?,
        project: Some(project.map(String::from)),
    };
    let warn =
        |warning: String| observer(Progress::Warning(&plain(&format!("warning: {warning}"))));
    let writer = Writer::open(out, &recipe, part, &warn)?;

    observer(Progress::Planned(Some(paths.len())));
    let on_input = |path: &Path, fault: Option<&str>| {
        if let Some(fault) = fault {
            warn(format!("{} was left out: {fault}", path.display()));
        }
        observer(Progress::Step);
    };
    let jobs = match (options.jobs, &cluster) {
        (Some(jobs), _) => jobs.get(),
        (None, Some(cluster)) => cluster.width(),
        (None, None) => std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
    };
    let run = LabelRun {
        labeller: Labeller {
            settings: &recipe.settings,
            stop,
        },
        project,
        part,
        jobs: jobs.clamp(1, paths.len()),
        has_arrays: options.format == ShardFormat::Npz,
        cluster: cluster.as_deref(),
        stored_engines: oa_host::stored::engines(&paths, recipe.settings.kind()),
        warn: &warn,
        on_input: &on_input,
    };
    let instances = paths
        .iter()
        .map(|path| (path.as_path(), inputs::read(path, &run.labeller.budget())));
    let labelling = run.label(instances, writer)?;
    Ok(Labelling {
        files: paths.len(),
        ..labelling
    })
}

fn find_inputs(paths: &[PathBuf], out: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let set = out.canonicalize().ok();
    let is_set = |path: &Path| set.is_some() && path.is_dir() && path.canonicalize().ok() == set;
    let paths = inputs::find(paths, &is_set)?;
    if out.is_dir() {
        let mut guard = FileGuard::default();
        for path in &paths {
            guard.protect(path, "one of the inputs");
        }
        guard.claim(&out.join(MANIFEST))?;
        guard.claim(&out.join(CARD))?;
    }
    Ok(paths)
}

impl LabelOptions {
    fn settings(&self) -> Result<Settings, Diagnostic> {
        if self.reorder && (self.banks || self.regret) {
            let message = "bank selection and regrets keep the order";
            return Err(refusal(
                message,
                "leave out `reorder`, or else `banks` and `regret`",
            ));
        }
        let (effort, time_limit) = match self.limit {
            Limit::Effort(effort) => (Some(effort), None),
            Limit::Time(limit) => (None, Some(limit.as_secs_f64())),
        };
        Ok(Settings {
            banks: self.banks,
            regret: self.regret,
            certify: self.certify,
            reorder: self.reorder,
            effort,
            time_limit,
            memory_limit: self.memory_limit,
            seed: self.seed,
        })
    }

    fn project(&self) -> Result<Option<&str>, Diagnostic> {
        match self.project.as_deref().map(str::trim) {
            Some("") => Err(refusal(
                "the project has no name",
                "name it, or leave it out",
            )),
            name => Ok(name),
        }
    }

    /// Counted from 0.
    fn part(&self) -> Result<Part, Diagnostic> {
        let Part { number, count } = self.part;
        if count == 0 || number > count {
            let message = format!("there is no part {number} of {count}");
            return Err(refusal(message, "count the parts from 0 or from 1"));
        }
        Ok(Part {
            number: number % count,
            count,
        })
    }
}

impl Scheduler {
    fn cluster(&self) -> Result<Box<dyn Cluster>, Diagnostic> {
        (self.connect)(&self.address).map_err(|reason| {
            let hint = "check the address, and that a scheduler runs there";
            refusal(format!("cannot use the cluster: {reason}"), hint)
        })
    }
}
