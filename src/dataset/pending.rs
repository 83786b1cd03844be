//! Finished records that are in no shard yet, each in a file of its own.

use std::path::{Path, PathBuf};

use super::{PENDING, Part, unwritable};
use crate::atomic::{self, Survives};
use crate::format::Diagnostic;
use crate::label::Record;

/// Those of one part. Any thread can add one.
#[derive(Clone)]
pub struct Pending {
    pub folder: PathBuf,
}

impl Pending {
    pub fn create(set: &Path, part: Part) -> Result<Self, Diagnostic> {
        let folder = set.join(PENDING).join(part.name());
        std::fs::create_dir_all(&folder).map_err(|error| unwritable(&folder, error))?;
        Ok(Self { folder })
    }

    pub fn path(&self, hash: u128) -> PathBuf {
        self.folder.join(format!("{hash:032x}.record"))
    }

    pub fn hash_in(name: &str) -> Option<u128> {
        u128::from_str_radix(name.strip_suffix(".record")?, 16).ok()
    }

    pub fn keep(&self, hash: u128, line: &str) -> Result<(), Diagnostic> {
        let path = self.path(hash);
        atomic::replace(&path, &self.folder, line.as_bytes(), Survives::Kill).map_err(|error| unwritable(&path, error))
    }

    /// One that a power cut has damaged counts as none.
    pub fn recall(&self, hash: u128) -> Option<(String, Record)> {
        let line = std::fs::read_to_string(self.path(hash)).ok()?;
        Record::parse(&line).ok().map(|record| (line, record))
    }
}
