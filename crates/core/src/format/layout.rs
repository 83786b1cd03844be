//! Writes JSON for people.

use itertools::Itertools;
use serde_json::{Value as Tree, json};

/// A list or an object that fits is written on one line.
const COLUMNS: usize = 110;

pub fn layout(tree: &Tree) -> String {
    indented(tree, "")
}

fn indented(tree: &Tree, indent: &str) -> String {
    let inner = format!("{indent}  ");
    let (open, close, items) = match tree {
        Tree::Array(items) => (
            '[',
            ']',
            items
                .iter()
                .map(|item| indented(item, &inner))
                .collect_vec(),
        ),
        Tree::Object(keys) => (
            '{',
            '}',
            keys.iter()
                .map(|(key, own)| format!("{}: {}", json!(key), indented(own, &inner)))
                .collect(),
        ),
        scalar => return scalar.to_string(),
    };
    let line = format!("{open}{}{close}", items.join(", "));
    if indent.len() + line.len() <= COLUMNS && !line.contains('\n') {
        return line;
    }
    format!(
        "{open}\n{inner}{}\n{indent}{close}",
        items.join(&format!(",\n{inner}"))
    )
}
