//! Accessors for valid JSON, in which a missing list or object reads as empty.

pub use serde_json::Value as Json;

pub fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(object: &Json) -> impl Iterator<Item = (&str, &Json)> {
    let entries = object.as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.as_str(), value))
}

pub fn text(string: &Json) -> &str {
    string.as_str().expect("a string")
}

pub fn texts(list: &Json) -> impl Iterator<Item = &str> {
    items(list).iter().map(text)
}

/// The forms of an op, which may be written as its only form.
pub fn forms(op: &Json) -> &[Json] {
    op.get("forms").map_or(std::slice::from_ref(op), items)
}
