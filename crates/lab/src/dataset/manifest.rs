//! What a set holds, summed up from the indexes of its shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use oa_core::format::{Diagnostic, FORMAT};
use oa_core::problem::Kind;
use oa_core::status::Status;
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

use super::inputs::{Input, LeftOut, read_awaited};
use super::pending::Pending;
use super::{INDEX, MANIFEST, ShardFormat, names_in, parts, unreadable};
use crate::label::{Provenance, Record, Settings, Split};

/// What all runs into one folder have to agree on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub shard_format: ShardFormat,
    pub settings: Settings,
    /// `--project`, given or not. The outer `None` is that of a manifest which does not say.
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub project: Option<Option<String>>,
}

/// Tells `null` from a key that is absent.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u64,
    /// Whether every run that began has ended, and no part or input that a run knew of is missing.
    pub complete: bool,
    #[serde(flatten)]
    pub recipe: Recipe,
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(default)]
    pub left_out: Vec<LeftOut>,
    pub shards: Vec<Shard>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub records: u64,
    pub instructions: u64,
    pub statuses: BTreeMap<String, u64>,
    /// How many records are certified optimal or infeasible. `None` if none has a certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certified: Option<u64>,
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
        let Settings {
            banks,
            regret,
            certify,
            reorder,
            effort,
            time_limit,
            memory_limit,
            seed,
        } = self.settings;
        let format = self.shard_format.extensions().last().unwrap_or(&"");
        let options = [
            banks.then(|| "--banks".into()),
            regret.then(|| "--regret".into()),
            certify.then(|| "--certify".into()),
            reorder.then(|| "--reorder".into()),
            effort.map(|effort| format!("--effort {effort}")),
            time_limit.map(|seconds| format!("--time-limit {seconds}")),
            Some(format!(
                "--format {format} --memory-limit {memory_limit}B --seed {seed}"
            )),
            self.project
                .clone()
                .flatten()
                .map(|name| format!("--project {}", shell_word(&name))),
        ];
        options.into_iter().flatten().join(" ")
    }

    /// Takes over the settings that a record shows.
    pub fn adopt(&mut self, record: &Record) {
        let Provenance {
            effort,
            time_limit,
            memory_limit,
            seed,
            ..
        } = record.provenance;
        let certify = record.certificate.is_some();
        let banks = record.problem == Kind::Banks.name();
        let regret = if record.status == Status::Optimal.name() {
            record.regret.is_some()
        } else {
            self.settings.regret
        };
        self.settings = Settings {
            banks,
            regret,
            certify,
            reorder: record.open().is_ok_and(|(_, own)| own.problem.reorder),
            effort,
            time_limit,
            memory_limit,
            seed,
        };
    }
}

fn shell_word(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./".contains(c))
    {
        return text.into();
    }
    format!(
        "'{}'",
        text.replace(char::is_control, " ").replace('\'', r"'\''")
    )
}

impl StoredFile {
    pub fn is(&self, bytes: &[u8]) -> bool {
        *self == Self::new(self.path.clone(), bytes)
    }

    pub fn new(path: String, bytes: &[u8]) -> Self {
        Self {
            path,
            bytes: bytes.len() as u64,
            sha256: hex::encode(Sha256::digest(bytes)),
        }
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
        self.certified = self
            .certified
            .into_iter()
            .chain(other.certified)
            .reduce(u64::saturating_add);
        merge(&mut self.statuses, other.statuses);
        merge(&mut self.splits, other.splits);
        merge(&mut self.projects, other.projects);
        self.versions.extend(other.versions);
    }
}

impl Index {
    pub fn empty() -> Self {
        Self {
            format: FORMAT,
            ..Self::default()
        }
    }

    pub fn names(folder: &Path) -> Result<Vec<String>, Diagnostic> {
        let mut names = names_in(&folder.join(INDEX))?;
        names.retain(|name| name.ends_with(".json") && parts::shard_of(name).is_some());
        Ok(names)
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
            certified: record.certified.map(u64::from),
            splits: [(record.split, 1)].into(),
            projects: record
                .project
                .map(|project| (project, 1))
                .into_iter()
                .collect(),
            versions: [record.provenance.version].into(),
        });
    }
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        read_versioned(&folder.join(MANIFEST))
    }

    /// The set as it is now, by its indexes and by what the runs have noted of their inputs.
    pub fn survey(
        folder: &Path,
        recipe: &Recipe,
        left_out: Vec<LeftOut>,
    ) -> Result<Self, Diagnostic> {
        Self::survey_awaiting(folder, recipe, left_out, &mut read_awaited(folder)?)
    }

    /// It takes from `awaited` the inputs that have a record by now, or were left out.
    pub fn survey_awaiting(
        folder: &Path,
        recipe: &Recipe,
        mut left_out: Vec<LeftOut>,
        awaited: &mut Vec<Input>,
    ) -> Result<Self, Diagnostic> {
        let noted = awaited
            .iter()
            .chain(left_out.iter().map(|file| &file.input));
        let mut missing: FxHashSet<String> = noted.filter_map(|input| input.hash.clone()).collect();
        let (mut shards, mut counts) = (Vec::new(), Counts::default());
        for name in Index::names(folder)? {
            let index = Index::read(folder, &name)?;
            for hash in &index.hashes {
                missing.remove(hash);
            }
            shards.push(Shard {
                records: index.counts.records,
                files: index.files,
            });
            counts.add(index.counts);
        }
        left_out.retain(|file| {
            file.input
                .hash
                .as_ref()
                .is_none_or(|hash| missing.contains(hash))
        });
        for hash in left_out.iter().filter_map(|file| file.input.hash.as_ref()) {
            missing.remove(hash);
        }
        awaited.retain(|input| {
            input
                .hash
                .as_ref()
                .is_some_and(|hash| missing.contains(hash))
        });

        let mut complete = awaited.is_empty() && !parts::are_missing(folder)?;
        for (_, pending) in Pending::all(folder)? {
            complete &= !pending.is_unfinished()?;
        }
        Ok(Self {
            format: FORMAT,
            complete,
            recipe: recipe.clone(),
            counts,
            left_out,
            shards,
        })
    }
}

pub fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T, Diagnostic> {
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
    let tree: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| unreadable(path, error))?;
    if tree["format"] != FORMAT {
        return Err(unreadable(
            path,
            format!(
                "it has format {}, and this release reads format {FORMAT}",
                tree["format"]
            ),
        ));
    }
    serde_json::from_value(tree).map_err(|error| unreadable(path, error))
}
