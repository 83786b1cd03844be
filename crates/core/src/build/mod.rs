//! Builds targets and programs in code.
//!
//! The builders have the parts of the instance format, under its names. Nothing fails until
//! [`Instance::build`], which has the errors and warnings of a file.

mod form;
mod place;
mod program;
mod target;
mod tree;

use std::path::Path;

pub use form::{Form, Move, Op, Operand, Relation, Term};
pub use place::{File, Place, Registers};
pub use program::{Block, Edge, Line, ProgramBuilder, Value};
use serde_json::json;
pub use target::{Class, FileSpec, OpName, TargetBuilder, Type};

use crate::budget::measured;
use crate::format::diagnostic::Complaint;
use crate::format::json::Json;
use crate::format::target_source::Context;
use crate::format::{Diagnostic, FORMAT, instance};
use crate::instance::Instance;

impl Instance {
    /// The instance that a file with this target and program would give. An error names its place by
    /// the keys of that file, as in `program.blocks[1].code[3]`.
    pub fn build(target: &TargetBuilder, program: &ProgramBuilder) -> Result<Self, Diagnostic> {
        let (instance, bytes) = measured(|| {
            let mut document = json!({ "format": FORMAT });
            if let Some(name) = &program.name {
                document["name"] = json!(name);
            }
            (document["target"], document["program"]) = (target.tree()?, program.tree()?);
            let arena = bumpalo::Bump::new();
            let root = tree::syntax(&document, &arena);
            let locate = |position| tree::locate(&root, position);
            let context = Context {
                error: &|own| own.without_text("error", locate),
                directory: Path::new(""),
                depth: 0,
            };
            let warning = &|own: Complaint| own.without_text("warning", locate);
            instance::read(Json(&root), context, warning, || document.to_string())
        });
        Ok(Self { bytes, ..instance? })
    }
}

/// Adds to a list, which need not exist yet. Returns the position.
fn push(list: &mut serde_json::Value, item: impl Into<serde_json::Value>) -> usize {
    if !list.is_array() {
        *list = json!([]);
    }
    let items = list.as_array_mut().expect("it was just made one");
    items.push(item.into());
    items.len() - 1
}
