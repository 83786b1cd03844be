//! Writes files atomically, and never over a command's inputs or its other outputs.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::Write;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use oa_core::atomic;
use oa_core::atomic::{Survives, destination};
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;

use crate::{refusal, unwritable};

const STDIN: &str = "/dev/stdin";
const STDOUT: &str = "/dev/stdout";
const STDERR: &str = "/dev/stderr";

/// The files that a command reads or will write, each with what a message calls it.
#[derive(Default)]
pub struct FileGuard(HashMap<Identity, String>);

/// Equal for all spellings of a file, and for all links to it.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    #[cfg(unix)]
    Inode(u64, u64),
    Path(PathBuf),
}

impl FileGuard {
    /// It protects the instance that was read from `path`, and that instance's target files.
    pub fn reading(path: &Path, instance: &Instance) -> Self {
        let mut guard = Self::default();
        guard.protect(path, "the instance itself");
        for target in &instance.target_files {
            guard.protect(&Path::new(".").join(target), "the instance's target file");
        }
        guard
    }

    /// No later output may be this file, which is `what`, as in "the cost table". `-` is standard
    /// input.
    pub fn protect(&mut self, path: &Path, what: &str) {
        self.0.insert(Identity::of_input(path), what.into());
    }

    /// Refuses an output that is protected, claimed already or cannot be written, so that no work
    /// is done in vain.
    pub fn claim(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let refuse = |what: &str| {
            Err(refusal(
                format!("`{}` is {what}", path.display()),
                "name a file of its own",
            ))
        };
        if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return refuse("a folder");
        }
        if is_device(path) {
            return Ok(());
        }
        let identity = Identity::of(path);
        if let Some(what) = self.0.get(&identity) {
            return refuse(what);
        }
        if !is_descriptor(path) {
            if [STDOUT, STDERR]
                .into_iter()
                .any(|stream| Identity::of(stream.as_ref()) == identity)
            {
                return refuse("where the command prints");
            }
            atomic::draft_in(folder_of(&destination(path)))
                .map_err(|error| unwritable(path, &error))?;
        }
        self.0.insert(
            identity,
            format!("the same file as the output `{}`", path.display()),
        );
        Ok(())
    }
}

impl Identity {
    fn of(path: &Path) -> Self {
        let existing = path
            .metadata()
            .ok()
            .and_then(|metadata| Self::of_existing(&metadata));
        existing.unwrap_or_else(|| Self::Path(destination(path)))
    }

    fn of_input(path: &Path) -> Self {
        Self::of(if is_standard_stream(path) {
            STDIN.as_ref()
        } else {
            path
        })
    }

    #[cfg(unix)]
    fn of_existing(metadata: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        Some(Self::Inode(metadata.dev(), metadata.ino()))
    }

    #[cfg(not(unix))]
    fn of_existing(_: &Metadata) -> Option<Self> {
        None
    }
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    Identity::of(one) == Identity::of(other)
}

/// Replaces the file by `text` and a line break, in one step.
pub fn store(path: &Path, text: &str) -> Result<(), Diagnostic> {
    replace(path, format!("{text}\n").as_bytes()).map_err(|error| unwritable(path, &error))
}

/// The first line that is not blank in what [`append`] would add to. A stream has none.
pub fn first_line(path: &Path) -> Option<Vec<u8>> {
    if is_descriptor(path) || is_device(path) {
        return None;
    }
    let file = BufReader::new(File::open(path).ok()?);
    let mut lines = file.split(b'\n').map_while(Result::ok);
    lines.find(|line| !line.trim_ascii().is_empty())
}

/// One write, so that the lines of parallel compilers do not mix.
pub fn append(path: &Path, text: &str) -> Result<(), Diagnostic> {
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| unwritable(path, &error))
}

fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    if is_descriptor(path) && Identity::of(path) == Identity::of(STDOUT.as_ref()) {
        return std::io::stdout().write_all(bytes);
    }
    if is_descriptor(path) || is_device(path) {
        return File::options().append(true).open(path)?.write_all(bytes);
    }
    // Through a link, the file that it names is replaced.
    let path = destination(path);
    atomic::replace(&path, folder_of(&path), bytes, Survives::PowerCut)
}

/// Renaming over `/dev/null` or a pipe would destroy it.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// Whoever opened the descriptor has decided whether what its file held is kept.
fn is_descriptor(path: &Path) -> bool {
    [STDOUT, STDERR, "/dev/fd", "/proc/self/fd"]
        .into_iter()
        .any(|name| path.starts_with(name))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}
