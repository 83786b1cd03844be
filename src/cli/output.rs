//! Writes files atomically.

use std::path::Path;

use super::Refusal;
use crate::atomic::{self, Survives};

/// Fails before the search does its work, not after.
pub fn check_writable(path: &Path, instance: &Path) -> Result<(), Refusal> {
    if path.is_dir() || path.canonicalize().is_ok_and(|path| instance.canonicalize().is_ok_and(|other| other == path)) {
        let what = if path.is_dir() { "a folder" } else { "the instance itself" };
        return Err(Refusal::new(format!("`{}` is {what}", path.display()), "name a file of its own"));
    }
    if is_device(path) {
        Ok(())
    } else {
        atomic::draft_in(folder_of(path)).map(drop).map_err(|error| unwritable(path, &error))
    }
}

/// Replaces the file by `text` and a line break, in one step.
pub fn store(path: &Path, text: &str) -> Result<(), Refusal> {
    replace(path, text).map_err(|error| unwritable(path, &error))
}

fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    if is_device(path) {
        return std::fs::write(path, format!("{text}\n"));
    }
    // Through a link, the file that it names is replaced.
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    atomic::replace(&path, folder_of(&path), format!("{text}\n").as_bytes(), Survives::PowerCut)
}

/// Renaming over `/dev/null` or a pipe would destroy it.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

pub fn unwritable(path: &Path, error: &std::io::Error) -> Refusal {
    Refusal::new(format!("cannot write `{}`: {error}", path.display()), "check that the folder exists and has room")
}
