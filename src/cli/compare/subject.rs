//! Finds the instances, and reads one for the engines to work on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use optimal_alloc::{BuiltinTarget, Diagnostic, Instance, Solution};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Arguments, Refusal};

/// A JSON object whose values stay as written, so that decimals keep their digits.
pub type Verbatim = BTreeMap<String, Box<RawValue>>;

pub struct Subject {
    /// Absolute, so that no command takes it for an option.
    pub path: PathBuf,
    pub instance: Instance,
    /// The instance with its target written out: all that an answer depends on.
    pub text: String,
    /// Lines of code.
    pub size: usize,
    /// The `problem` object of every solution that counts.
    pub problem: Value,
}

/// The files named, and the `.json` files under the folders named, each once.
pub fn find(paths: &[PathBuf], out: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let journal = out.join(super::journal::FOLDER).canonicalize().ok();
    let mut found = Vec::new();
    for path in paths {
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => search(path, journal.as_deref(), &mut found)?,
            Ok(_) => found.push(path.clone()),
            Err(error) => return Err(unreadable(path, &error)),
        }
    }
    if found.is_empty() {
        return Err(Refusal::new("there are no instances", "name instance files, or folders with `.json` files"));
    }
    Ok(found.into_iter().unique_by(|path| path.canonicalize().unwrap_or_else(|_| path.clone())).collect())
}

fn search(folder: &Path, journal: Option<&Path>, found: &mut Vec<PathBuf>) -> Result<(), Refusal> {
    if journal.is_some_and(|journal| folder.canonicalize().is_ok_and(|folder| folder == journal)) {
        return Ok(());
    }
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| unreadable(folder, &error))?;
    for entry in entries.iter().sorted_by_key(|entry| entry.file_name()) {
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // A link to a folder is not followed, since it may lead in a circle.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            search(&path, journal, found)?;
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            found.push(path);
        }
    }
    Ok(())
}

fn unreadable(path: &Path, error: &std::io::Error) -> Refusal {
    Refusal::new(format!("cannot open `{}`: {error}", path.display()), "check the path")
}

impl Subject {
    pub fn read(path: &Path, arguments: &Arguments) -> Result<Self, String> {
        // Reading a pipe could wait for ever.
        if !path.is_file() {
            return Err("it is not a regular file".into());
        }
        let instance = Instance::read(path).map_err(|error| located(&error))?;
        let text = with_target(path).map_err(|error| error.to_string())?;
        let tree: Value = serde_json::from_str(&text).map_err(|error| error.to_string())?;
        let blocks = tree["program"]["blocks"].as_array().into_iter().flatten();
        let size = blocks.filter_map(|block| block["code"].as_array()).map(Vec::len).sum();

        let kind = if arguments.banks { "banks" } else { "allocation" };
        let reserve = arguments.reserve.iter().flat_map(|list| list.split(',')).map(str::trim).collect_vec();
        let restrictions = if reserve.is_empty() { json!({}) } else { json!({ "reserve": reserve }) };
        let blank =
            json!({ "format": 1, "status": "unknown", "problem": { "kind": kind, "restrictions": restrictions } });
        let blank = Solution::from_json(&instance, &blank.to_string());
        let problem = problem_of(&instance, &blank.map_err(|error| format!("--reserve: {}", error.message()))?)?;
        let path = std::path::absolute(path).map_err(|error| error.to_string())?;
        Ok(Self { path, instance, text, size, problem })
    }
}

/// The problem as the library writes it, so that two spellings of one problem are equal.
pub fn problem_of(instance: &Instance, solution: &Solution) -> Result<Value, String> {
    let text = solution.to_json(instance).map_err(|fault| fault.to_string())?;
    let mut tree: Value = serde_json::from_str(&text).expect("the library writes JSON");
    Ok(tree["problem"].take())
}

pub fn located(error: &Diagnostic) -> String {
    let position = error.position().map(|(line, column)| format!("line {line}, column {column}: "));
    format!("{}{}", position.unwrap_or_default(), error.message())
}

fn with_target(path: &Path) -> std::io::Result<String> {
    let read = |path: &Path| std::fs::read_to_string(path).map(|text| text.trim_start_matches('\u{feff}').to_owned());
    let text = read(path)?;
    let mut fields: Verbatim = serde_json::from_str(&text)?;
    let Some(name) = fields.get("target").and_then(|target| serde_json::from_str::<String>(target.get()).ok()) else {
        return Ok(text);
    };
    let target = match BuiltinTarget::named(&name) {
        Some(builtin) => builtin.json.into(),
        None => read(&path.parent().unwrap_or(Path::new("")).join(name))?,
    };
    fields.insert("target".into(), serde_json::from_str(&target)?);
    Ok(serde_json::to_string(&fields)?)
}
