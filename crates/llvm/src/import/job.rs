//! Writes one function as an instance, with LLVM's solutions beside it, and over nothing of a
//! user's.

use std::fs::File;
use std::path::{Path, PathBuf};

use oa_core::atomic::{self, Survives};
use oa_core::format::{Diagnostic, FORMAT};
use oa_host::stored::solution_beside;
use oa_host::unwritable;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{LlvmSolution, safe_name};
use crate::clang::callback::Answer;
use crate::clang::translated::TranslatedFunction;
use crate::document::{Origin, import_identity};

#[derive(Serialize, Deserialize)]
pub struct ImportJob {
    pub origin: Origin,
    pub out: PathBuf,
}

/// The job's account of one function.
#[derive(Serialize, Deserialize)]
pub struct Written {
    pub instance: PathBuf,
    pub solutions: Vec<LlvmSolution>,
}

impl ImportJob {
    pub fn run(
        &self,
        function: &str,
        translated: &TranslatedFunction,
    ) -> Result<Answer, Diagnostic> {
        let (instance, text) = translated.document();
        // Imports that run at once choose their names in turn. Where a folder has no lock, they
        // still replace nothing.
        let _turn = File::open(&self.out).and_then(|folder| folder.lock().map(|()| folder));
        let (path, is_new) = self.path_for(function, translated);
        self.store(&path, text, is_new)?;
        let mut solutions = Vec::new();
        for (engine, solution) in &translated.rivals {
            let text = match solution {
                Ok(solution) => solution
                    .to_json(instance)
                    .expect("it has passed the checker"),
                Err(why) => unsupported(engine, why),
            };
            let path = solution_beside(&path, engine, translated.kind());
            self.store(&path, &text, false)?;
            solutions.push(LlvmSolution {
                engine: engine.clone(),
                path,
                obstacle: solution.as_ref().err().cloned(),
            });
        }
        let written = Written {
            instance: path,
            solutions,
        };
        Ok(Answer {
            outcome: json!(written),
            edits: None,
            contest: None,
        })
    }

    fn store(&self, path: &Path, text: &str, is_new: bool) -> Result<(), Diagnostic> {
        let write = if is_new {
            atomic::create
        } else {
            atomic::replace
        };
        write(
            path,
            &self.out,
            format!("{text}\n").as_bytes(),
            Survives::Kill,
        )
        .map_err(|error| unwritable(path, &error))
    }

    /// Named after the function, and whether the name is new. It replaces only an unedited import
    /// of that function from the same file and target, and beside it only solutions that say they
    /// are LLVM's.
    fn path_for(&self, function: &str, translated: &TranslatedFunction) -> (PathBuf, bool) {
        let own = serde_json::from_str(translated.document().1)
            .ok()
            .and_then(import_identity);
        let own = own.expect("an import has just written it");
        let stem = safe_name(function);
        let hashed = format!("{stem}-{}", hex::encode(&Sha256::digest(&own)[..4]));
        let stems = [stem, hashed.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{hashed}-{number}")));
        let paths = stems
            .map(|stem| self.out.join(format!("{stem}.json")))
            .filter(|path| {
                translated.rivals.iter().all(|(engine, _)| {
                    let beside = solution_beside(path, engine, translated.kind());
                    is_free(&beside)
                        || read(&beside).is_some_and(|solution| solution["engine"] == **engine)
                })
            });
        // A name may have become free since an earlier import had to take the next, so that is
        // looked at too.
        let mut free = None;
        for path in paths {
            if read(&path).and_then(import_identity).as_ref() == Some(&own) {
                return (path, false);
            }
            if let Some(free) = free {
                return (free, true);
            }
            free = is_free(&path).then_some(path);
        }
        unreachable!("names never run out")
    }
}

fn is_free(path: &Path) -> bool {
    path.symlink_metadata().is_err()
}

/// An import writes no links, and reading a pipe could wait for ever.
fn read(path: &Path) -> Option<Value> {
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

fn unsupported(engine: &str, why: &str) -> String {
    json!({ "format": FORMAT, "status": "unknown", "engine": engine, "unsupported": why })
        .to_string()
}
