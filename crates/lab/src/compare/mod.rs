//! Measures engines against the optimum, on many instances. `docs/compare.md` defines the figures.

mod comparison;
mod figures;
mod folder;
mod groups;
mod journal;
mod leads;
mod page;
pub(crate) mod plots;
mod series;
mod tables;
mod trials;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use comparison::{ComparedInstance, Comparison};
pub use figures::EngineScore;
use folder::Folder;
pub use folder::{REPORT, TABLE};
use journal::Journal;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_host::Executable;
use oa_search::supervision::{Progress, ProgressObserver, stoppable};
use trials::Trials;

use crate::contest::{External, Rules, contender};
use crate::inputs;

/// What to compare. Start from `CompareOptions::default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompareOptions {
    /// The names of the engines to measure against the optimum. The default is every heuristic.
    pub engines: Option<Vec<String>>,
    /// Other allocators to measure.
    pub external: Vec<External>,
    /// Take their answers from earlier comparisons, because they have not changed.
    pub reuse_external: bool,
    /// Select banks, not registers.
    pub banks: bool,
    /// For each engine on each instance. The default is 60 s.
    pub time_limit: Duration,
    /// So much work for each of our own engines, in place of the time limit, so that a rerun gives the
    /// same costs and bounds.
    pub effort: Option<u64>,
    /// For each of our own engines. The default is the number of cores.
    pub threads: Option<NonZeroUsize>,
    /// Registers to take away, such as `x9..x17,x24`.
    pub reserve: Option<String>,
    /// Every engine may also choose the order of instructions.
    pub reorder: bool,
    /// How many engines run at once. The default is 1.
    pub jobs: NonZeroUsize,
    /// It runs our engines. The default is [`Executable::find`].
    pub executable: Option<Executable>,
}

impl Default for CompareOptions {
    fn default() -> Self {
        Self {
            engines: None,
            external: Vec::new(),
            reuse_external: false,
            banks: false,
            time_limit: Duration::from_secs(60),
            effort: None,
            threads: None,
            reserve: None,
            reorder: false,
            jobs: NonZeroUsize::MIN,
            executable: None,
        }
    }
}

/// Runs each engine, in a process of its own, on the instance files in `paths` and on those under
/// the folders there. It writes `results.csv`, `report.html` and the plots to `out`, and resumes
/// from the runs that are kept there. It ends early once `stop` is cancelled or its time is up.
///
/// It is an error if there are no instances, if an engine is unknown, if there is no
/// [`Executable`], or if it would replace a file that it did not write.
pub fn compare(
    paths: &[impl AsRef<Path>],
    out: impl AsRef<Path>,
    options: &CompareOptions,
    stop: &Budget,
) -> Result<Comparison, Diagnostic> {
    compare_observed(paths, out, options, stop, |_| {})
}

/// [`compare`], which counts a [`Progress::Step`] for each run.
pub fn compare_observed(
    paths: &[impl AsRef<Path>],
    out: impl AsRef<Path>,
    options: &CompareOptions,
    stop: &Budget,
    observer: impl Fn(Progress) + Sync,
) -> Result<Comparison, Diagnostic> {
    let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().into()).collect();
    stoppable(stop, |stop| {
        run(&paths, out.as_ref(), options, stop, &observer)
    })
}

fn run(
    paths: &[PathBuf],
    out: &Path,
    options: &CompareOptions,
    stop: &Budget,
    observer: ProgressObserver,
) -> Result<Comparison, Diagnostic> {
    let mut rules = Rules::new(
        options.banks,
        options.time_limit,
        options.reserve.as_deref(),
    )?
    .reordering(options.reorder)?;
    (rules.effort, rules.threads) = (options.effort, options.threads);
    let mut contenders = contender::list(&rules, options.engines.as_deref(), &options.external)?;
    let paths = inputs::find(paths, &journal::is_run)?;
    contender::add_stored(&mut contenders, &rules, &paths);
    let executable = Executable::given_or_found(options.executable.as_ref())?;
    let folder = Folder::open(out, &paths, observer)?;
    let trials = Trials {
        journal: Journal::open(out, options, &contenders, &executable, observer)?,
        rules: &rules,
        contenders: &contenders,
        executable: &executable,
        stop,
    };

    let instances = trials.run(&paths, options.jobs, observer)?;
    let comparison = Comparison {
        engines: contenders
            .iter()
            .map(|contender| contender.name.clone())
            .collect(),
        stopped: instances.len() < paths.len(),
        instances,
    };
    if !comparison.stopped {
        let (table, plots) = (tables::csv(&comparison), plots::all(&comparison));
        let report = page::write(&comparison, &plots, &trials, out);
        let mut files = vec![(TABLE, table.trim_end_matches('\n')), (REPORT, &report)];
        files.extend(plots.iter().map(|plot| (plot.file, plot.svg.as_str())));
        folder.store(&files)?;
        trials.journal.close()?;
    }
    Ok(comparison)
}
