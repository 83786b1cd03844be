//! JSON in and out, and diagnostics.

mod arguments;
mod builtin;
mod cost_table;
mod decimal;
mod derived;
pub mod diagnostic;
mod files;
mod form;
mod frozen;
pub(crate) mod instance;
pub mod json;
mod layout;
pub mod limits;
mod line;
mod moves;
pub mod names;
mod ordering;
pub mod outline;
mod parts;
pub mod problem;
mod program;
pub mod registers;
mod relation;
mod saves;
mod shorthand;
pub mod size;
pub mod target;
pub mod target_source;
pub mod text;
mod warnings;
mod writing;

pub use arguments::{place_of_width, read_file_name, read_pins, read_register_list, read_values};
pub use builtin::BuiltinTarget;
pub use cost_table::read_cost_table;
pub use diagnostic::Diagnostic;
use diagnostic::Parsed;
use json::Json;
pub use layout::layout;
pub use outline::member;
pub use program::count_lines;
pub use registers::RegisterNames;
use size::read_file;
pub use target_source::read_target;
pub use writing::{form_tree, place_text};

/// The version of the instance, target and solution formats.
pub const FORMAT: u64 = 1;

/// Comes before any other check, so that a newer file is not refused for its new keys.
pub fn check_version(root: Json) -> Parsed<()> {
    match root.peek("format") {
        Some(version) if version.integer(0, u64::MAX)? != FORMAT => Err(version.complain(
            "unsupported format version",
            format!("this release reads format {FORMAT}"),
        )),
        _ => Ok(()),
    }
}
