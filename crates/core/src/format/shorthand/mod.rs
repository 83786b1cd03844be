//! Writes a target out in full. The readers and everything after them see only that.
//!
//! The work is done on the syntax tree, so an error in the result points at what the user wrote.

mod extension;
mod widths;

pub use extension::extend;
use jsonc_parser::ast::{ObjectProp, Value};
pub use widths::{expand, has_widths};

fn key_of<'a>(property: &'a ObjectProp) -> &'a str {
    property.name.as_str().trim()
}

/// None unless it is an object.
fn properties<'t, 'a>(value: &'t Value<'a>) -> &'t [ObjectProp<'a>] {
    value.as_object().map_or(&[], |own| &own.properties)
}
