//! The targets in `models/`, embedded.

use std::path::Path;
use std::sync::OnceLock;

use oa_models::MODELS;

use super::diagnostic::Source;
use super::json::{self, Json};
use super::{layout, target_source};

/// A target that an instance can refer to by name.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BuiltinTarget {
    /// What an instance writes as its `target`.
    pub name: &'static str,
    /// The target, as a file of its own would hold it, with all its widths written out.
    pub json: &'static str,
}

/// The target of that name, in any letter case, as it is written.
pub(super) fn source(name: &str) -> Option<Source<'static>> {
    let mut models = MODELS.iter();
    let &(name, text) = models.find(|own| own.0.eq_ignore_ascii_case(name))?;
    Some(Source::new(name, text))
}

fn in_full(name: &str, text: &'static str) -> &'static str {
    let written = json::parse(text).expect("a built-in target is JSON");
    let full = target_source::open(Path::new(name), |json| Ok(json.compact()));
    let full = full.expect("a built-in target is valid");
    if full == Json(&written).compact() {
        return text;
    }
    layout(&serde_json::from_str(&full).expect("it was written as JSON")).leak()
}

impl BuiltinTarget {
    /// Every built-in target.
    pub fn all() -> &'static [Self] {
        static ALL: OnceLock<Vec<BuiltinTarget>> = OnceLock::new();
        ALL.get_or_init(|| {
            let target = |&(name, text)| Self {
                name,
                json: in_full(name, text),
            };
            MODELS.iter().map(target).collect()
        })
    }

    /// Their names.
    pub fn names() -> impl Iterator<Item = &'static str> {
        MODELS.iter().map(|own| own.0)
    }

    /// The target of that name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let name = source(name)?.name;
        Self::all().iter().copied().find(|own| own.name == name)
    }

    /// The target's own `comment`.
    pub fn summary(&self) -> String {
        let comment = |root| Some(Json(&root).peek("comment")?.text().ok()?.text.to_string());
        json::parse(self.json)
            .ok()
            .and_then(comment)
            .unwrap_or_default()
    }
}
