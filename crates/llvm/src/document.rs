//! What the translations of allocation and of bank selection have in common.

use std::path::Path;

use oa_checker::replay;
use oa_core::allocation::Allocation;
use oa_core::format::FORMAT;
use oa_core::instance::Instance;
use oa_core::problem::{Kind, Problem};
use oa_core::status::Status;
use oa_solution::{Solution, check};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Obstacle;

#[derive(Serialize, Deserialize)]
pub struct Origin {
    /// As the user spelt it.
    file: String,
    /// A hash of the whole path, which tells files apart without giving away where the user keeps
    /// them.
    source: String,
    project: Option<String>,
}

const SOURCE: &str = ", source ";
/// On a line of its own: a data set knows an instance's source by the first.
const CHECKSUM: &str = "\nChecksum ";

impl Origin {
    pub fn new(spelt: &Path, canonical: &Path, project: Option<String>) -> Self {
        let source = hex::encode(&Sha256::digest(canonical.as_os_str().as_encoded_bytes())[..8]);
        Self {
            file: spelt.to_string_lossy().into(),
            source,
            project,
        }
    }
}

/// What is equal for all imports of one function of one file for one machine. `None` if no import
/// wrote the instance, or if it has been edited since.
pub fn import_identity(mut instance: Value) -> Option<String> {
    let sealed = instance["comment"].as_str()?.to_owned();
    let (comment, _) = sealed.rsplit_once(CHECKSUM)?;
    instance["comment"] = comment.into();
    let (_, source) = comment.rsplit_once(SOURCE)?;
    let is_unchanged = comment_with_checksum(&instance) == sealed;
    is_unchanged.then(|| json!([instance["name"], source]).to_string())
}

fn comment_with_checksum(instance: &Value) -> String {
    let comment = instance["comment"].as_str().unwrap_or_default();
    let checksum = hex::encode(&Sha256::digest(instance.to_string())[..8]);
    format!("{comment}{CHECKSUM}{checksum}.")
}

/// An instance, and its text.
pub fn document(
    name: &str,
    origin: Option<&Origin>,
    machine: &str,
    target: Value,
    program: Value,
) -> Result<(String, Instance), Obstacle> {
    let source = origin
        .map(|origin| format!(" from {}{SOURCE}{},", origin.file, origin.source))
        .unwrap_or_default();
    let comment = format!("Compiled{source} for {machine}.");
    let mut tree = json!({ "format": FORMAT, "name": name, "comment": comment });
    if let Some(project) = origin.and_then(|own| own.project.as_deref()) {
        tree["project"] = project.into();
    }
    (tree["target"], tree["program"]) = (target, program);
    tree["target"]["comment"] = machine.into();
    if origin.is_some() {
        tree["comment"] = comment_with_checksum(&tree).into();
    }
    let text = serde_json::to_string_pretty(&tree).expect("a tree is JSON");
    let instance = Instance::from_json(&text)
        .map_err(|error| format!("no valid instance: {}", error.message()))?;
    Ok((text, instance))
}

/// Gives a line of code its position in the source as a comment.
pub fn add_source(line: &mut Value, source: Option<&str>) {
    if let (Value::String(text), Some(source)) = (line, source) {
        // After a separator, a `;` would be part of a name.
        let folder = if source.trim_start().starts_with([',', '=', ':']) {
            "./"
        } else {
            ""
        };
        text.extend([" ; ", folder, source]);
    }
}

pub fn unused(taken: &Map<String, Value>, stem: &str) -> String {
    let mut names =
        std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}/{number}")));
    names
        .find(|name| !taken.contains_key(name))
        .expect("names never run out")
}

/// What LLVM did, at the checker's price.
pub fn checked(
    instance: &Instance,
    kind: Kind,
    allocation: Allocation,
    engine: &str,
) -> Result<Solution, Obstacle> {
    let breakdown = replay(kind, &instance.target, &instance.program, &allocation);
    Ok(Solution {
        instance: instance.fingerprint,
        problem: Problem {
            kind,
            ..Problem::default()
        },
        status: Status::Feasible,
        cost: Some(
            breakdown
                .map_err(|fault| format!("a fault that the checker finds: {fault}"))?
                .total(),
        ),
        lower_bound: None,
        allocation: Some(allocation.into()),
        engine: Some(engine.into()),
        notes: Vec::new(),
        unsupported: None,
        registers: None,
        baseline: None,
        certificate: None,
        internal_error: None,
    })
}

pub fn applicable<'a>(
    instance: &Instance,
    solution: &'a Solution,
) -> Result<&'a Allocation, Obstacle> {
    let allocation = solution
        .allocation
        .as_ref()
        .ok_or("a search that found no allocation")?;
    check(instance, solution)
        .map_err(|fault| format!("an allocation that the checker rejects: {fault}"))?;
    Ok(allocation)
}
