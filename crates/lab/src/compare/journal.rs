//! Keeps each finished run in a file that is named after everything it is known to depend on.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use oa_core::format::Diagnostic;
use oa_host::output::store;
use oa_host::{Executable, plain};
use oa_search::supervision::{Progress, ProgressObserver};
use serde::{Deserialize, Serialize};

use super::series::Series;
use super::{CompareOptions, folder};
use crate::contest::benchmark::Benchmark;
use crate::contest::child::Transcript;
use crate::contest::contender::Contender;
use crate::contest::verdict::has_crashed;

pub const FOLDER: &str = "runs";
const KEY_DIGITS: usize = 16;

pub struct Journal {
    folder: PathBuf,
    /// A hash of the time limit.
    limit: u64,
    /// A hash of what only our own engines depend on: their options, and the executable's build.
    build: u64,
    /// By name, for each external allocator.
    series: HashMap<String, Series>,
    reuses_external: bool,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    transcript: Transcript,
    series: Option<u64>,
}

impl Journal {
    pub fn open(
        out: &Path,
        options: &CompareOptions,
        contenders: &[Contender],
        executable: &Executable,
        observer: ProgressObserver,
    ) -> Result<Self, Diagnostic> {
        let build = executable
            .code()
            .metadata()
            .ok()
            .map(|metadata| (metadata.len(), metadata.modified().ok()));
        let mut journal = Self {
            folder: out.join(FOLDER),
            limit: hash(options.time_limit),
            build: hash((build, options.effort, options.threads)),
            series: HashMap::new(),
            reuses_external: options.reuse_external,
        };
        for contender in contenders {
            let runs = journal.folder_of(contender);
            folder::create(&runs)?;
            let Some(command) = contender.shell_command() else {
                continue;
            };
            let series = Series::open(&runs, command);
            if series.is_resumed || journal.reuses_external {
                let (name, runs) = (&contender.name, runs.display());
                let warning = format!(
                    "note: the finished runs of `{name}` are kept; \
                     if it has changed since, delete `{runs}`"
                );
                observer(Progress::Warning(&plain(&warning)));
            }
            journal.series.insert(contender.name.clone(), series);
        }
        Ok(journal)
    }

    /// A run that still stands. A crash does not, since its cause may have been mended, and nor
    /// does a damaged file.
    pub fn recall(&self, benchmark: &Benchmark, contender: &Contender) -> Option<Transcript> {
        if let Some(stored) = contender.stored(benchmark) {
            return Some(stored);
        }
        let entry: Entry =
            serde_json::from_slice(&std::fs::read(self.file(benchmark, contender)).ok()?).ok()?;
        let is_current = self.reuses_external
            || entry.series == self.series.get(&contender.name).map(|own| own.id);
        (is_current && !has_crashed(contender, &entry.transcript)).then_some(entry.transcript)
    }

    /// Keeps what `run` returns, unless it was stopped.
    pub fn keep(
        &self,
        benchmark: &Benchmark,
        contender: &Contender,
        run: impl FnOnce() -> Result<Option<Transcript>, Diagnostic>,
    ) -> Result<Option<Transcript>, Diagnostic> {
        let series = self.series.get(&contender.name);
        let before = series.map(Series::stamps).unwrap_or_default();
        let Some(transcript) = run()? else {
            return Ok(None);
        };
        if let Some(series) = series {
            series.extend(before)?;
        }
        let entry = Entry {
            transcript,
            series: series.map(|own| own.id),
        };
        store(
            &self.file(benchmark, contender),
            &serde_json::to_string(&entry).expect("the keys are strings"),
        )?;
        Ok(Some(entry.transcript))
    }

    /// The comparison is complete, so the next one asks the external allocators anew.
    pub fn close(&self) -> Result<(), Diagnostic> {
        self.series.values().try_for_each(Series::close)
    }

    fn folder_of(&self, contender: &Contender) -> PathBuf {
        let safe = |c: char| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        self.folder.join(
            contender
                .name
                .chars()
                .take(64)
                .map(safe)
                .collect::<String>(),
        )
    }

    /// Where the certificate of a run is kept.
    pub fn certificate_file(&self, benchmark: &Benchmark, contender: &Contender) -> PathBuf {
        self.file(benchmark, contender)
            .with_extension("certificate")
    }

    fn file(&self, benchmark: &Benchmark, contender: &Contender) -> PathBuf {
        let build = (!contender.is_external()).then_some(self.build);
        let key = hash((
            &benchmark.path,
            &benchmark.text,
            benchmark.problem.to_string(),
            contender,
            self.limit,
            build,
        ));
        self.folder_of(contender)
            .join(format!("{key:0KEY_DIGITS$x}.json"))
    }
}

/// Whether the file is a run in any comparison's journal. Users' own files may lie beside those.
pub fn is_run(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let Some(key) = name.strip_suffix(".json") else {
        return false;
    };
    let is_key = key.len() == KEY_DIGITS && key.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_in_journal = |file: PathBuf| {
        file.ancestors()
            .nth(2)
            .is_some_and(|own| own.ends_with(FOLDER))
    };
    is_key && file.canonicalize().is_ok_and(is_in_journal)
}

pub fn has_runs(out: &Path) -> bool {
    let entries = |folder: PathBuf| {
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    entries(out.join(FOLDER))
        .flat_map(entries)
        .any(|file| is_run(&file))
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
