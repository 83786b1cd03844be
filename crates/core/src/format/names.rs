//! Name tables.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::diagnostic::{Complaint, Parsed, suggest};
use super::text::Text;
use crate::budget::checkpoint;

/// Names of one kind, in the order of their definition.
#[derive(Clone, Debug)]
pub struct Names<T> {
    kind: &'static str,
    entries: Vec<(String, T)>,
    exact: FxHashMap<String, usize>,
    folded: OnceLock<FxHashMap<String, Vec<usize>>>,
}

impl<T> Names<T> {
    pub fn new(kind: &'static str) -> Self {
        Self {
            kind,
            entries: Vec::new(),
            exact: FxHashMap::default(),
            folded: OnceLock::new(),
        }
    }

    /// `at` is the text that gives rise to the name.
    pub fn define(&mut self, name: &str, at: Text, meaning: T) -> Parsed<()> {
        checkpoint(1);
        if self
            .exact
            .insert(name.to_string(), self.entries.len())
            .is_some()
        {
            let message = format!("the {} name `{name}` is defined twice", self.kind);
            return Err(at.complain(message, "give one of them another name"));
        }
        if let Some(folded) = self.folded.get_mut() {
            folded
                .entry(name.to_lowercase())
                .or_default()
                .push(self.entries.len());
        }
        self.entries.push((name.to_string(), meaning));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.exact
            .get(name)
            .map(|&position| &self.entries[position].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        checkpoint(self.entries.len());
        self.entries.iter().map(|(name, own)| (name.as_str(), own))
    }

    pub fn exactly(&self, name: Text) -> Parsed<&T> {
        self.get(name.text).ok_or_else(|| self.unknown(name))
    }

    /// The exact name or, failing that, the only one that differs in letter case.
    pub fn find(&self, name: Text) -> Parsed<Option<&T>> {
        if let Some(meaning) = self.get(name.text) {
            return Ok(Some(meaning));
        }
        let folded = self.folded.get_or_init(|| {
            let mut folded = FxHashMap::<String, Vec<usize>>::default();
            for (position, (name, _)) in self.entries.iter().enumerate() {
                folded
                    .entry(name.to_lowercase())
                    .or_default()
                    .push(position);
            }
            folded
        });
        match folded.get(&name.text.to_lowercase()).map(Vec::as_slice) {
            Some(&[only]) => Ok(Some(&self.entries[only].1)),
            Some(&[a, b, ..]) => Err(name.complain(
                format!(
                    "`{name}` is ambiguous: more than one {} has that name in another letter case",
                    self.kind
                ),
                format!(
                    "did you mean `{}` or `{}`?",
                    self.entries[a].0, self.entries[b].0
                ),
            )),
            _ => Ok(None),
        }
    }

    pub fn resolve(&self, name: Text) -> Parsed<&T> {
        self.find(name)?.ok_or_else(|| self.unknown(name))
    }

    pub fn unknown(&self, name: Text) -> Complaint {
        let names = self.entries.iter().map(|(name, _)| name.as_str());
        // A name that is assigned more than once stands for several values.
        let versions: Vec<_> = names
            .clone()
            .filter(|other| {
                other
                    .split_once('@')
                    .is_some_and(|(stem, _)| stem == name.text)
            })
            .take(8)
            .collect();
        let hint = if versions.is_empty() {
            suggest(name.text, names)
        } else {
            format!("did you mean `{}`?", versions.join("` or `"))
        };
        name.complain(format!("unknown {} `{name}`", self.kind), hint)
    }
}

/// Refuses a new name that is empty, or that the syntax around it could not be told from.
pub fn check_name<'a>(name: Text<'a>, forbidden: &[&str]) -> Parsed<&'a str> {
    let is_blank = name.text.is_empty()
        || name
            .text
            .chars()
            .any(|c| c.is_whitespace() || c.is_control());
    if is_blank || forbidden.iter().any(|part| name.text.contains(part)) {
        let message = if name.text.is_empty() {
            "a name is missing".into()
        } else {
            format!("`{name}` is not a name")
        };
        return Err(name.complain(
            message,
            format!(
                "a name here has no spaces, and none of `{}`",
                forbidden.join(" ")
            ),
        ));
    }
    Ok(name.text)
}
