//! Keeps each finished run in a file that is named after everything it depends on.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::{Arguments, Refusal, store};
use crate::cli::contest::child::Transcript;
use crate::cli::contest::contender::Contender;
use crate::cli::contest::subject::Subject;

pub const FOLDER: &str = "runs";

pub struct Journal {
    folder: PathBuf,
    /// A hash of the time limit.
    limit: u64,
    /// A hash that changes when this executable is rebuilt.
    build: u64,
}

impl Journal {
    pub fn open(arguments: &Arguments, contenders: &[Contender], executable: &Path) -> Result<Self, Refusal> {
        let build = executable.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
        let journal =
            Self { folder: arguments.out.join(FOLDER), limit: hash(arguments.rules.time_limit), build: hash(build) };
        for contender in contenders {
            std::fs::create_dir_all(journal.folder_of(contender)).map_err(|error| {
                let message = format!("cannot create `{}`: {error}", journal.folder.display());
                Refusal::new(message, "`--out` must name a folder that can be written")
            })?;
        }
        Ok(journal)
    }

    /// A damaged file counts as none, and its run is redone.
    pub fn recall(&self, subject: &Subject, contender: &Contender) -> Option<Transcript> {
        contender
            .stored(subject)
            .or_else(|| serde_json::from_slice(&std::fs::read(self.file(subject, contender)).ok()?).ok())
    }

    pub fn keep(&self, subject: &Subject, contender: &Contender, transcript: &Transcript) -> Result<(), Refusal> {
        let text = serde_json::to_string(transcript).expect("a transcript has only string keys");
        store(&self.file(subject, contender), &text)
    }

    fn folder_of(&self, contender: &Contender) -> PathBuf {
        let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        self.folder.join(contender.name.chars().take(64).map(safe).collect::<String>())
    }

    fn file(&self, subject: &Subject, contender: &Contender) -> PathBuf {
        let build = (!contender.is_external()).then_some(self.build);
        let key = hash((&subject.path, &subject.text, subject.problem.to_string(), contender, self.limit, build));
        self.folder_of(contender).join(format!("{key:016x}.json"))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
