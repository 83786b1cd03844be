//! Finds and reads the instances of a command that takes many.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Refusal;
use crate::solution::Kind;
use crate::{Diagnostic, Instance};

const SOLUTION_SUFFIX: &str = ".solution.json";

/// Where an allocator's stored solution of an instance is: `f.NAME.solution.json` for `f.json`.
pub fn solution_beside(instance: &Path, engine: &str, kind: Kind) -> PathBuf {
    instance.with_extension(format!("{engine}{}", suffix(kind)))
}

fn suffix(kind: Kind) -> String {
    format!("{}{SOLUTION_SUFFIX}", if kind == Kind::Banks { ".banks" } else { "" })
}

/// The allocators that have a stored solution of any of the instances.
pub fn stored_engines(instances: &[PathBuf], kind: Kind) -> Vec<String> {
    let known: HashSet<_> = instances.iter().map(|path| path.with_extension("")).collect();
    let folders = instances.iter().filter_map(|path| path.parent()).unique();
    let engines = folders.flat_map(|folder| {
        let entries = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let (stem, engine) = name.strip_suffix(&suffix(kind))?.rsplit_once('.')?;
            known.contains(&folder.join(stem)).then(|| engine.to_owned())
        })
    });
    engines.sorted().dedup().collect()
}

/// The files named, and the `.json` files under the folders named, each once and without stored solutions. `own` is a folder to leave out.
pub fn find(paths: &[PathBuf], own: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let own = own.canonicalize().ok();
    let mut found = Vec::new();
    for path in paths {
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => search(path, own.as_deref(), &mut found)?,
            Ok(_) if is_solution(path) => {}
            Ok(_) => found.push(path.clone()),
            Err(error) => return Err(unreadable(path, &error)),
        }
    }
    if found.is_empty() {
        return Err(Refusal::new(
            "there are no instances",
            "name instance files, or folders with `.json` files outside `--out`",
        ));
    }
    Ok(found.into_iter().unique_by(|path| path.canonicalize().unwrap_or_else(|_| path.clone())).collect())
}

/// An error is one line, for a list.
pub fn read(path: &Path) -> Result<Instance, String> {
    // Reading a pipe could wait for ever.
    if !path.is_file() {
        return Err("it is not a regular file".into());
    }
    Instance::read(path).map_err(|error| located(&error))
}

pub fn located(error: &Diagnostic) -> String {
    let position = error.position().map(|(line, column)| format!("line {line}, column {column}: "));
    format!("{}{}", position.unwrap_or_default(), error.message())
}

fn search(folder: &Path, own: Option<&Path>, found: &mut Vec<PathBuf>) -> Result<(), Refusal> {
    if own.is_some_and(|own| folder.canonicalize().is_ok_and(|folder| folder == own)) {
        return Ok(());
    }
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| unreadable(folder, &error))?;
    for entry in entries.into_iter().sorted_by_cached_key(|entry| entry.file_name()) {
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // A link to a folder is not followed, since it may lead in a circle.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            search(&path, own, found)?;
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
            && !is_solution(&path)
        {
            found.push(path);
        }
    }
    Ok(())
}

fn is_solution(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(SOLUTION_SUFFIX.as_bytes())
}

fn unreadable(path: &Path, error: &std::io::Error) -> Refusal {
    Refusal::new(format!("cannot open `{}`: {error}", path.display()), "check the path")
}
