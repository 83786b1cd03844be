//! Finds a target wherever one may be: built in, in a file of its own, or in an instance.

use std::path::{Path, PathBuf};

use bumpalo::Bump;

use super::builtin::{self, BuiltinTarget};
use super::diagnostic::{Complaint, Diagnostic, Parsed, Source, suggest};
use super::json::{self, Json};
use super::text::Text;
use super::{check_version, instance, limits, read_file, shorthand, target};
use crate::target::Target;

type Reader<T> = fn(Json) -> Parsed<T>;

/// What a target, or a reference to one, stands in.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub error: &'a dyn Fn(Complaint) -> Diagnostic,
    /// Paths are relative to it.
    pub directory: &'a Path,
    /// How many references have led here.
    pub depth: usize,
}

pub(super) struct Found<T> {
    pub target: T,
    /// The target in full, unless that is how it stands in the context.
    pub text: Option<String>,
    /// Those that were read for it.
    pub files: Vec<PathBuf>,
}

/// A target, and its JSON on one line.
pub fn read_target(name_or_path: &Path) -> Result<(Target, String), Diagnostic> {
    open(name_or_path, |json| {
        Ok((target::read(json)?.target, json.compact()))
    })
}

pub fn open<T>(name_or_path: &Path, read: Reader<T>) -> Result<T, Diagnostic> {
    let name = name_or_path.to_string_lossy();
    if let Some(source) = builtin::source(&name) {
        return parse(source, Path::new(""), read);
    }
    if name_or_path.try_exists().is_ok_and(|exists| !exists) {
        return Err(Diagnostic::general(
            format!("`{name}` is neither a built-in target nor a file"),
            &suggest(&name, BuiltinTarget::names()),
        ));
    }
    parse(
        Source::new(&name, &read_file(name_or_path)?),
        name_or_path.parent().unwrap_or(Path::new("")),
        read,
    )
}

pub fn parse<T>(source: Source, directory: &Path, read: Reader<T>) -> Result<T, Diagnostic> {
    let error = &|complaint| source.error(complaint);
    let root = json::parse(source.text).map_err(error)?;
    let root = Json(&root);
    let context = Context {
        error,
        directory,
        depth: 0,
    };
    let described = root.peek("target");
    if described.or(root.peek("program")).is_some() {
        // An instance that `solve` would refuse is refused here too.
        instance::parse(source, directory)?;
    }
    let found = match described {
        Some(described) => context.find(described, read)?,
        None => context.expand(root, read)?,
    };
    Ok(found.target)
}

impl Context<'_> {
    /// `described` is a target, or the name or path of one.
    pub(super) fn find<T>(self, described: Json, read: Reader<T>) -> Result<Found<T>, Diagnostic> {
        match described.text() {
            Ok(reference) => self.follow(reference, read),
            Err(_) => self.expand(described, read),
        }
    }

    fn follow<T>(self, reference: Text, read: Reader<T>) -> Result<Found<T>, Diagnostic> {
        let refuse = |message, hint| Err((self.error)(reference.complain(message, hint)));
        if self.depth > limits::EXTENSIONS {
            let hint = format!(
                "none may extend itself; the limit is {}",
                limits::EXTENSIONS
            );
            return refuse("too many targets extend one another".into(), hint);
        }
        if let Some(source) = builtin::source(reference.text) {
            return self.enter(source, self.directory, read);
        }
        let path = self.directory.join(reference.text);
        if !path.is_file() {
            let message = format!(
                "`{reference}` is not a built-in target, and there is no file `{}`",
                path.display()
            );
            return refuse(message, suggest(reference.text, BuiltinTarget::names()));
        }
        let (name, text) = (path.display().to_string(), read_file(&path)?);
        let directory = path.parent().unwrap_or(self.directory);
        let mut found = self.enter(Source::new(&name, &text), directory, read)?;
        found.files.push(path);
        Ok(found)
    }

    fn enter<T>(
        self,
        source: Source,
        directory: &Path,
        read: Reader<T>,
    ) -> Result<Found<T>, Diagnostic> {
        let error = &|complaint| source.error(complaint);
        let root = json::parse(source.text).map_err(error)?;
        let inner = Context {
            error,
            directory,
            depth: self.depth + 1,
        };
        let mut found = inner.expand(Json(&root), read)?;
        found.text.get_or_insert_with(|| source.text.into());
        Ok(found)
    }

    fn expand<T>(self, written: Json, read: Reader<T>) -> Result<Found<T>, Diagnostic> {
        let (error, extends) = (self.error, written.peek("extends"));
        if extends.is_none() && !shorthand::has_widths(written) {
            return Ok(Found {
                target: read(written).map_err(error)?,
                text: None,
                files: Vec::new(),
            });
        }
        check_version(written).map_err(error)?;
        let (arena, mut files) = (Bump::new(), Vec::new());
        let mut tree = written.0.clone();
        shorthand::expand(&mut tree, &arena).map_err(error)?;
        if let Some(reference) = extends {
            let base = self.follow(reference.text().map_err(error)?, target::read)?;
            let text = arena.alloc_str(&base.text.expect("it stands elsewhere"));
            let base_tree = json::parse(text).expect("the text was read before");
            tree = shorthand::extend(base_tree, &tree).map_err(error)?;
            files = base.files;
        }
        let text = Json(&tree).compact();
        if text.len() as u64 > limits::FILE_BYTES {
            let hint = format!("the limit is {} MiB", limits::FILE_BYTES >> 20);
            let message = "the target is too large once it is written out";
            return Err(error(written.complain(message, hint)));
        }
        let target = read(Json(&tree)).map_err(|complaint| match extends {
            Some(reference) if reference.span().contains(&complaint.span.start) => {
                let message = format!("in an inherited part: {}", complaint.message);
                let hint = "remove that part with `without`, or replace it";
                error(reference.complain(message, hint))
            }
            _ => error(complaint),
        })?;
        Ok(Found {
            target,
            text: Some(text),
            files,
        })
    }
}
