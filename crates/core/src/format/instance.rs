//! Reads an instance, and the target that it refers to.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::diagnostic::{Complaint, Diagnostic, Source};
use super::json::{self, Json};
use super::size::{open, read_instance_text};
use super::target_source::Context;
use super::{check_version, program, target, warnings};
use crate::budget::{Budget, measured};
use crate::instance::Instance;

impl Instance {
    /// Reads an instance file. A target given by path is looked for beside it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Diagnostic> {
        let path = path.as_ref();
        let text = read_instance_text(open(path)?, &path.to_string_lossy())?;
        parse(
            Source::new(&path.to_string_lossy(), &text),
            path.parent().unwrap_or(Path::new("")),
        )
    }

    /// Reads an instance from a stream that errors call `name`. A target given by path is looked
    /// for in the working directory.
    pub fn from_reader(reader: impl Read, name: &str) -> Result<Self, Diagnostic> {
        parse(
            Source::new(name, &read_instance_text(reader, name)?),
            Path::new(""),
        )
    }

    /// Reads an instance from JSON text.
    pub fn from_json(text: &str) -> Result<Self, Diagnostic> {
        Self::from_reader(text.as_bytes(), "instance")
    }

    /// [`Instance::read`], which fails once it takes more time or memory than the budget has.
    pub fn read_within(path: impl AsRef<Path>, budget: &Budget) -> Result<Self, Diagnostic> {
        within(budget, &path.as_ref().to_string_lossy(), || {
            Self::read(&path)
        })
    }

    /// The same for [`Instance::from_json`].
    pub fn from_json_within(text: &str, budget: &Budget) -> Result<Self, Diagnostic> {
        within(budget, "instance", || Self::from_json(text))
    }

    /// The instance as it was read, on one line and with its target written out, so that it needs
    /// no other file.
    pub fn to_json(&self) -> String {
        let (own, target) = &*self.texts;
        let reread = |text| json::parse(text).expect("the text was read before");
        let (own, target) = (reread(own), target.as_deref().map(reread));
        let entries = Json(&own)
            .entries()
            .expect("the text was read before")
            .into_iter()
            .map(|(key, json)| {
                let json = match &target {
                    Some(target) if key.text == "target" => Json(target),
                    _ => json,
                };
                format!("\"{key}\":{}", json.compact())
            });
        format!("{{{}}}", entries.format(","))
    }
}

fn within(
    budget: &Budget,
    name: &str,
    read: impl FnOnce() -> Result<Instance, Diagnostic>,
) -> Result<Instance, Diagnostic> {
    let over_limit = |overrun| Diagnostic::over_limit(&format!("reading `{name}`"), overrun);
    budget
        .for_text(Duration::ZERO)
        .guard(read)
        .map_err(over_limit)?
}

pub(super) fn parse(source: Source, directory: &Path) -> Result<Instance, Diagnostic> {
    let (instance, bytes) = measured(|| interpret(source, directory));
    Ok(Instance { bytes, ..instance? })
}

fn interpret(source: Source, directory: &Path) -> Result<Instance, Diagnostic> {
    let error = &|complaint| source.error(complaint);
    program::refuse_if_plainly_too_long(source)?;
    let root = json::parse(source.text).map_err(error)?;
    let context = Context {
        error,
        directory,
        depth: 0,
    };
    let warning = &|complaint| source.warning(complaint);
    read(Json(&root), context, warning, || source.text.into())
}

/// `text` gives what [`Instance::to_json`] starts from.
pub(crate) fn read(
    root: Json,
    context: Context,
    warning: &dyn Fn(Complaint) -> Diagnostic,
    text: impl FnOnce() -> String,
) -> Result<Instance, Diagnostic> {
    let error = context.error;
    check_version(root).map_err(error)?;
    let fields = root
        .fields(&["format", "name", "project", "target", "program"])
        .map_err(error)?;
    fields.required("format").map_err(error)?;

    let described = fields.required("target").map_err(error)?;
    let found = context.find(described, target::read)?;
    let mut named = found.target;
    let text_of = |key| {
        fields
            .optional(key, Json::text)
            .map(|text| text.map(|text| text.text.into()))
            .map_err(error)
    };
    let written = fields
        .required("program")
        .and_then(|json| program::read(json, &mut named))
        .map_err(error)?;
    let program = program::interpret(&written, &named.target).map_err(error)?;
    let (texts, mut fingerprint) = ((text(), found.text), DefaultHasher::new());
    texts.hash(&mut fingerprint);
    Ok(Instance {
        name: text_of("name")?,
        project: text_of("project")?,
        warnings: warnings::find(&written, &program, &named.target)
            .into_iter()
            .map(warning)
            .collect(),
        target: named.target,
        register_names: named.registers,
        program,
        fingerprint: fingerprint.finish(),
        bytes: 0,
        texts: Arc::new(texts),
        target_files: found.files,
    })
}
