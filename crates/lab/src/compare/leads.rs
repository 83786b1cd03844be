//! Where the report leads from a loss: to its instance, and to the command that shrinks it.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::contest::Rules;
use crate::contest::contender::Contender;

/// A colon is among those that are encoded, so no name can pass for a scheme.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// From the folder of the report, so that it survives if both are moved together.
pub fn link(instance: &Path, out: &Path) -> Option<String> {
    let relative = pathdiff::diff_paths(instance.canonicalize().ok()?, out.canonicalize().ok()?)?;
    Some(utf8_percent_encode(relative.to_str()?, ENCODED).to_string())
}

/// For the working directory of the comparison. `reduce` cannot rerun a stored solution, and keeps
/// the order of instructions.
pub fn reduce_command(instance: &Path, contender: &Contender, rules: &Rules) -> Option<String> {
    if rules.reorder || contender.is_stored() {
        return None;
    }
    let mut words = vec!["optimal-alloc".to_owned(), "reduce".into()];
    words.extend(match contender.shell_command() {
        Some(command) => ["--external".into(), format!("mine={command}")],
        None => ["--engine".into(), contender.name.clone()],
    });
    words.extend(rules.banks.then(|| "--banks".into()));
    words.extend(
        rules
            .reserve
            .iter()
            .flat_map(|list| ["--reserve".into(), list.clone()]),
    );
    words.extend(["-o".into(), "small.json".into()]);
    // The dot keeps a name from passing for an option.
    words.push(Path::new(".").join(instance).to_str()?.into());
    shlex::try_join(words.iter().map(String::as_str)).ok()
}
