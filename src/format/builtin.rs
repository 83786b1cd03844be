//! The targets in `models/`, embedded.

use super::json::{self, Json};

/// A target that an instance can refer to by name.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BuiltinTarget {
    /// What an instance writes as its `target`.
    pub name: &'static str,
    /// The target, as a file of its own would hold it.
    pub json: &'static str,
}

macro_rules! models {
    ($($name:literal),*) => {
        &[$(BuiltinTarget { name: $name, json: include_str!(concat!("../../models/", $name, ".json")) }),*]
    };
}

impl BuiltinTarget {
    /// Every built-in target.
    pub fn all() -> &'static [Self] {
        models![
            "address-data",
            "arm32",
            "array-4096",
            "int-float",
            "offset-no-stack",
            "shared-scalar-vector",
            "vector-predicate"
        ]
    }

    /// The target of that name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().iter().copied().find(|target| target.name.eq_ignore_ascii_case(name))
    }

    /// The target's own `comment`.
    pub fn summary(&self) -> String {
        let comment = |root| Some(Json(&root).peek("comment")?.text().ok()?.text.to_string());
        json::parse(self.json).ok().and_then(comment).unwrap_or_default()
    }
}
