//! What inserted code must leave alone somewhere.

use itertools::Itertools;

use crate::target::{FileId, Location, RegisterSet};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frozen {
    files: Vec<FileId>,
    /// Where there is no frame. These bind the program's own instructions too, and clobbers.
    pub unframed: RegisterSet,
}

impl Frozen {
    pub const NOTHING: &Self = &Self {
        files: Vec::new(),
        unframed: RegisterSet::EMPTY,
    };

    pub fn files(&self) -> &[FileId] {
        &self.files
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.unframed.is_empty()
    }

    pub fn contains(&self, file: FileId) -> bool {
        self.files.contains(&file)
    }

    pub fn forbids(&self, at: Location) -> bool {
        self.contains(at.file) || self.unframed.overlaps(at)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.files.iter().all(|&file| other.contains(file))
            && (self.unframed.is_empty() || self.unframed == other.unframed)
    }

    /// What binds the program's own instructions.
    pub fn for_instructions(&self) -> Self {
        Self {
            files: Vec::new(),
            unframed: self.unframed.clone(),
        }
    }

    /// Whether a step with these operands may be inserted.
    pub fn allows(&self, operands: &[Location]) -> bool {
        !operands.iter().any(|&at| self.forbids(at))
    }
}

impl FromIterator<FileId> for Frozen {
    fn from_iter<I: IntoIterator<Item = FileId>>(files: I) -> Self {
        Self {
            files: files.into_iter().sorted().dedup().collect(),
            unframed: RegisterSet::EMPTY,
        }
    }
}
