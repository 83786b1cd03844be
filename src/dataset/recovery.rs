//! Puts in order what earlier runs left, and what has happened to it since. No record is deleted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::manifest::{Index, StoredFile};
use super::pending::Pending;
use super::{DAMAGED, DATA, INDEX, PENDING, Part, Recipe, names_in, remove, shard, unwritable};
use crate::format::Diagnostic;
use crate::label::Record;

/// It leaves the part's siblings alone, since they may be running. No stranger may be.
pub struct Recovery<'a> {
    pub folder: &'a Path,
    pub recipe: &'a Recipe,
    pub part: Part,
    pub warn: &'a dyn Fn(String),
}

impl Recovery<'_> {
    /// Returns the hashes of the part's records that are in whole shards.
    pub fn run(&self) -> Result<FxHashSet<u128>, Diagnostic> {
        self.adopt_strangers()?;
        let mut stored = FxHashSet::default();
        for stem in self.stems()? {
            match Index::read(self.folder, &format!("{stem}.json")) {
                Ok(index) if index.files.iter().all(|file| self.is_whole(file)) => {
                    let hashes = index.hashes.iter().filter_map(|hash| u128::from_str_radix(hash, 16).ok());
                    stored.extend(hashes.filter(|&hash| self.part.has(hash)));
                }
                index => self.take_apart(&stem, index.ok())?,
            }
        }
        Ok(stored)
    }

    fn adopt_strangers(&self) -> Result<(), Diagnostic> {
        for name in names_in(&self.folder.join(PENDING))?.iter().filter(|name| self.part.is_stranger(name)) {
            let theirs = Pending { folder: self.folder.join(PENDING).join(name) };
            for hash in names_in(&theirs.folder)?.iter().filter_map(|name| Pending::hash_in(name)) {
                let path = self.pending_for(hash)?.path(hash);
                std::fs::rename(theirs.path(hash), &path).map_err(|error| unwritable(&path, error))?;
            }
            std::fs::remove_dir_all(&theirs.folder).map_err(|error| unwritable(&theirs.folder, error))?;
        }
        Ok(())
    }

    fn pending_for(&self, hash: u128) -> Result<Pending, Diagnostic> {
        Pending::create(self.folder, self.part.sibling_with(hash))
    }

    /// The names of the shards of which anything is left.
    fn stems(&self) -> Result<BTreeSet<String>, Diagnostic> {
        let names = [names_in(&self.folder.join(INDEX))?, names_in(&self.folder.join(DATA))?].concat();
        let is_ours = |part: &str| part == self.part.name() || self.part.is_stranger(part);
        let stems = names.iter().filter_map(|name| Some(name.split_once('.')?.0));
        Ok(stems.filter(|stem| stem.rsplit_once('-').is_some_and(|(part, _)| is_ours(part))).map_into().collect())
    }

    fn is_whole(&self, file: &StoredFile) -> bool {
        std::fs::read(self.folder.join(&file.path)).is_ok_and(|bytes| file.is(&bytes))
    }

    /// Sound records wait for a new shard. A shard with any others is set aside.
    fn take_apart(&self, stem: &str, index: Option<Index>) -> Result<(), Diagnostic> {
        let extensions = self.recipe.shard_format.extensions().iter();
        let paths =
            extensions.map(|extension| self.folder.join(DATA).join(format!("{stem}.{extension}"))).collect_vec();
        let mut remains = paths.iter().filter(|path| path.exists());
        let loss =
            |fate: String| (self.warn)(format!("{} {fate}; its instances are labelled again", paths[0].display()));
        if let Some(records) = self.sound_records(&paths[0], index.as_ref()) {
            records.iter().try_for_each(|(hash, line)| self.pending_for(*hash)?.keep(*hash, line))?;
            remains.try_for_each(|path| remove(path))?;
        } else {
            if paths[0].exists() {
                loss(format!("is damaged, and goes to `{DAMAGED}`"));
            } else if index.is_some() {
                loss("is missing".into());
            }
            remains.try_for_each(|path| self.set_aside(path))?;
        }
        let index_path = self.folder.join(INDEX).join(format!("{stem}.json"));
        if index_path.exists() { remove(&index_path) } else { Ok(()) }
    }

    /// A changed digit can pass every check of a record, so a checksum decides wherever there is one.
    fn sound_records(&self, path: &Path, index: Option<&Index>) -> Option<Vec<(u128, String)>> {
        let lines = shard::read_lines(path).ok()?;
        if let Some(index) = index {
            let files = shard::encode(self.recipe.shard_format, &lines).ok()?;
            index.files.first().filter(|file| file.is(&files[0]))?;
        }
        let checked = |line: String| {
            let record = Record::parse(&line).ok().filter(|record| record.verify(&self.recipe.settings).is_ok())?;
            Some((u128::from_str_radix(&record.hash, 16).ok()?, line))
        };
        lines.into_iter().map(checked).collect()
    }

    fn set_aside(&self, path: &Path) -> Result<(), Diagnostic> {
        let (folder, name) = (self.folder.join(DAMAGED), path.file_name().unwrap_or_default().display());
        let free: Option<PathBuf> = (1..).map(|copy| folder.join(format!("{copy}-{name}"))).find(|own| !own.exists());
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::rename(path, free.unwrap_or_default()))
            .map_err(|error| unwritable(&folder, error))
    }
}
