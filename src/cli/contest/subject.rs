//! Reads an instance for the engines to work on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Rules;
use crate::cli::inputs;
use crate::{Instance, Solution};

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

impl Subject {
    pub fn read(path: &Path, rules: &Rules) -> Result<Self, String> {
        let instance = inputs::read(path)?;
        let text = instance.to_json();
        let tree: Value = serde_json::from_str(&text).map_err(|error| error.to_string())?;
        let blocks = tree["program"]["blocks"].as_array().into_iter().flatten();
        let size = blocks.filter_map(|block| block["code"].as_array()).map(Vec::len).sum();

        let kind = if rules.banks { "banks" } else { "allocation" };
        let reserve = rules.reserve.iter().flat_map(|list| list.split(',')).map(str::trim).collect_vec();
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
