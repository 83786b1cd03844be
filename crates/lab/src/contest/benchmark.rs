//! Reads an instance for the engines to work on.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use oa_core::format::{BuiltinTarget, count_lines, member};
use oa_core::instance::Instance;
use oa_core::status::Status;
use oa_host::plain;
use oa_solution::Solution;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Rules;
use crate::inputs;

/// A JSON object whose values stay as written, so that decimals keep their digits.
pub type Verbatim = BTreeMap<String, Box<RawValue>>;

pub struct Benchmark {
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

impl Benchmark {
    /// An error is the file's fault. A panic in reading is ours, and goes on.
    pub fn read(path: &Path, rules: &Rules) -> Result<Self, String> {
        let instance = match inputs::read(path, &rules.budget()) {
            Err(error) if error.is_internal() => {
                resume_unwind(Box::new(error.message().to_owned()))
            }
            read => read.map_err(|error| error.summary())?,
        };
        let text = instance.to_json();
        let size = count_lines(&text).unwrap_or(instance.program.insts.len());

        let reserve = rules
            .reserve
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .collect_vec();
        let restrictions = if reserve.is_empty() {
            json!({})
        } else {
            json!({ "reserve": reserve })
        };
        let problem = json!({ "kind": rules.kind().name(), "reorder": rules.reorder, "restrictions": restrictions });
        let blank = json!({ "format": 1, "status": "unknown", "problem": problem });
        let blank = Solution::from_json(&instance, &blank.to_string());
        let problem = problem_of(
            &instance,
            &blank.map_err(|error| format!("--reserve: {}", error.message()))?,
        )?;
        let path = std::path::absolute(path).map_err(|error| error.to_string())?;
        Ok(Self {
            path,
            instance,
            text,
            size,
            problem,
        })
    }
}

/// The name or path by which the instance has its target. One that is written out goes by its
/// comment if that is short, as an import's is, and otherwise by the names of its register files.
pub fn target_name(instance: &Instance) -> String {
    const LONGEST_NAME: usize = 60;
    let text = |json| serde_json::from_str::<String>(json).ok();
    let target = member(&instance.texts.0, "target");
    let comment = target.and_then(|own| text(member(own, "comment")?));
    let mut builtins = BuiltinTarget::all().iter();
    let builtin = comment
        .as_ref()
        .and_then(|own| builtins.find(|target| target.summary() == *own));
    let name = target.and_then(text).or(builtin.map(|own| own.name.into()));
    let name = name.or(comment.filter(|own| (1..=LONGEST_NAME).contains(&own.len())));
    let files = instance.target.files.values().filter(|file| !file.memory);
    plain(&name.unwrap_or_else(|| files.map(|file| &file.name).join(" + ")))
}

/// The problem as the library writes it, so that two spellings of one problem are equal.
pub fn problem_of(instance: &Instance, solution: &Solution) -> Result<Value, String> {
    let blank = Solution {
        status: Status::Unknown,
        allocation: None,
        ..solution.clone()
    };
    let text = blank.to_json(instance).map_err(|fault| fault.to_string())?;
    let mut tree: Value = serde_json::from_str(&text).expect("the library writes JSON");
    Ok(tree["problem"].take())
}
