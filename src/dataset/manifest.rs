//! What a set holds, summed up from the indexes of its shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{INDEX, MANIFEST, PENDING, ShardFormat, names_in, parts, unreadable};
use crate::format::{Diagnostic, FORMAT};
use crate::label::{Record, Settings, Split};

/// What all runs into one folder have to agree on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub shard_format: ShardFormat,
    pub settings: Settings,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u64,
    /// Whether every run that began has ended, and no part is missing.
    pub complete: bool,
    #[serde(flatten)]
    pub recipe: Recipe,
    #[serde(flatten)]
    pub counts: Counts,
    pub shards: Vec<Shard>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub records: u64,
    pub instructions: u64,
    pub statuses: BTreeMap<String, u64>,
    pub splits: BTreeMap<Split, u64>,
    pub projects: BTreeMap<String, u64>,
    /// The releases that labelled them.
    pub versions: BTreeSet<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub records: u64,
    /// The first has the records.
    pub files: Vec<StoredFile>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredFile {
    /// Relative to the set's folder.
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
}

/// It lets a run resume, and the manifest be rebuilt, without reading the shard.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub format: u64,
    pub files: Vec<StoredFile>,
    #[serde(flatten)]
    pub counts: Counts,
    pub hashes: Vec<String>,
}

impl Recipe {
    /// As `label` takes them.
    pub fn options(&self) -> String {
        let Settings { banks, regret, effort, time_limit, memory_limit, seed } = self.settings;
        let format = self.shard_format.extensions().last().unwrap_or(&"");
        let options = [
            banks.then(|| "--banks".into()),
            regret.then(|| "--regret".into()),
            effort.map(|effort| format!("--effort {effort}")),
            time_limit.map(|seconds| format!("--time-limit {seconds}")),
            Some(format!("--format {format} --memory-limit {memory_limit}B --seed {seed}")),
        ];
        options.into_iter().flatten().join(" ")
    }
}

impl StoredFile {
    pub fn is(&self, bytes: &[u8]) -> bool {
        *self == Self::new(self.path.clone(), bytes)
    }

    pub fn new(path: String, bytes: &[u8]) -> Self {
        Self { path, bytes: bytes.len() as u64, sha256: hex::encode(Sha256::digest(bytes)) }
    }
}

impl Counts {
    fn add(&mut self, other: Self) {
        fn merge<K: Ord>(own: &mut BTreeMap<K, u64>, other: BTreeMap<K, u64>) {
            for (key, count) in other {
                let sum = own.entry(key).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        self.records = self.records.saturating_add(other.records);
        self.instructions = self.instructions.saturating_add(other.instructions);
        merge(&mut self.statuses, other.statuses);
        merge(&mut self.splits, other.splits);
        merge(&mut self.projects, other.projects);
        self.versions.extend(other.versions);
    }
}

impl Index {
    pub fn empty() -> Self {
        Self { format: FORMAT, ..Self::default() }
    }

    pub fn read(folder: &Path, name: &str) -> Result<Self, Diagnostic> {
        read_versioned(&folder.join(INDEX).join(name))
    }

    pub fn add(&mut self, record: Record) {
        self.hashes.push(record.hash);
        self.counts.add(Counts {
            records: 1,
            instructions: record.instructions as u64,
            statuses: [(record.status, 1)].into(),
            splits: [(record.split, 1)].into(),
            projects: record.project.map(|project| (project, 1)).into_iter().collect(),
            versions: [record.provenance.version].into(),
        });
    }
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        read_versioned(&folder.join(MANIFEST))
    }

    pub fn survey(folder: &Path, recipe: &Recipe) -> Result<Self, Diagnostic> {
        let complete = names_in(&folder.join(PENDING))?.is_empty() && !parts::are_missing(folder)?;
        let mut manifest =
            Self { format: FORMAT, complete, recipe: recipe.clone(), counts: Counts::default(), shards: Vec::new() };
        for name in names_in(&folder.join(INDEX))? {
            let Index { files, counts, .. } = Index::read(folder, &name)?;
            manifest.shards.push(Shard { records: counts.records, files });
            manifest.counts.add(counts);
        }
        Ok(manifest)
    }
}

fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T, Diagnostic> {
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
    let tree: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| unreadable(path, error))?;
    if tree["format"] != FORMAT {
        return Err(unreadable(
            path,
            format!("it has format {}, and this release reads format {FORMAT}", tree["format"]),
        ));
    }
    serde_json::from_value(tree).map_err(|error| unreadable(path, error))
}
