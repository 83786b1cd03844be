//! Writes a file so that no reader, and no later run, sees half of it.

use std::fs::File;
use std::io::{Result, Write};
use std::path::Path;

use tempfile::NamedTempFile;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Survives {
    /// The death of the process. That is far quicker for many small files.
    Kill,
    PowerCut,
}

/// The draft is made in `drafts`, which must be on the same file system.
pub fn replace(path: &Path, drafts: &Path, bytes: &[u8], survives: Survives) -> Result<()> {
    let mut draft = draft_in(drafts)?;
    draft.as_file_mut().write_all(bytes)?;
    if survives == Survives::PowerCut {
        draft.as_file().sync_all()?;
    }
    draft.persist(path)?;
    Ok(())
}

/// It has the permissions of any new file, and its name starts with a dot.
pub fn draft_in(folder: &Path) -> Result<NamedTempFile> {
    tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))
}
