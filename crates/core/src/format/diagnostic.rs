//! Errors and warnings that point into a file.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use itertools::Itertools;

use crate::budget::{Overrun, checkpoint};

/// Far more than a terminal shows of a line.
const CONTEXT_BYTES: usize = 4096;

pub type Span = Range<usize>;
pub type Parsed<T> = Result<T, Complaint>;

/// A message about a span of a text that is not yet attached to it.
#[derive(Debug)]
pub struct Complaint {
    pub(super) span: Span,
    pub(super) message: String,
    hint: String,
}

impl Complaint {
    pub fn new(span: Span, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            span,
            message: message.into(),
            hint: hint.into(),
        }
    }

    /// For input that has no text. `locate` says what stands at the start of a span.
    pub(crate) fn without_text(self, level: &str, locate: impl Fn(usize) -> String) -> Diagnostic {
        let Self {
            span,
            message,
            hint,
        } = self;
        let place = locate(span.start);
        Diagnostic {
            rendered: format!("{level}: {message}\n  --> {place}\n  = help: {hint}"),
            message,
            position: None,
            cause: Cause::Input,
        }
    }

    /// For a text that starts at `offset` of a longer one.
    pub fn shifted(self, offset: usize) -> Self {
        Self {
            span: self.span.start + offset..self.span.end + offset,
            ..self
        }
    }
}

/// "Did you mean" for the closest candidate, or else the first few of them.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let candidates = candidates.into_iter().collect_vec();
    match closest(word, candidates.iter().copied()) {
        _ if candidates.is_empty() => "there is none to choose from".into(),
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None => {
            let more = if candidates.len() > LISTED {
                ", …"
            } else {
                ""
            };
            format!(
                "expected one of `{}`{more}",
                candidates.iter().take(LISTED).join("`, `")
            )
        }
    }
}

/// The candidate of which the word could be a misspelling.
pub fn closest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let folded: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let distance = |candidate: &str| {
        checkpoint(folded.len() * candidate.len());
        strsim::osa_distance(&folded, &candidate.to_lowercase())
    };
    // One that is far longer cannot be close, and would take long to compare.
    let comparable = candidates.filter(|candidate| candidate.len() <= 8 * (folded.len() + 1));
    let (least, candidate) = comparable
        .map(|own| (distance(own), own))
        .min_by_key(|own| own.0)?;
    (least <= folded.len().div_ceil(3)).then_some(candidate)
}

/// A text and the name under which diagnostics show it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self {
            name,
            text: text.trim_start_matches('\u{feff}'),
        }
    }

    pub fn error(self, complaint: Complaint) -> Diagnostic {
        self.attach(Level::ERROR, complaint)
    }

    pub fn warning(self, complaint: Complaint) -> Diagnostic {
        self.attach(Level::WARNING, complaint)
    }

    fn attach(
        self,
        level: Level,
        Complaint {
            span,
            message,
            hint,
        }: Complaint,
    ) -> Diagnostic {
        let start = self.text.floor_char_boundary(span.start);
        let line_start = self.text[..start]
            .rfind('\n')
            .map_or(0, |newline| newline + 1);
        let line_end = self.text[start..]
            .find(['\r', '\n'])
            .map_or(self.text.len(), |length| start + length);
        let end = self
            .text
            .floor_char_boundary(span.end.clamp(start, line_end));
        let line = self.text[..start].matches('\n').count() + 1;
        let column = self.text[line_start..start].chars().count() + 1;

        // A whole file may be one line, and the renderer takes many times the size of what it is
        // given.
        let from = self
            .text
            .floor_char_boundary(start.saturating_sub(CONTEXT_BYTES))
            .max(line_start);
        let end = end.min(self.text.floor_char_boundary(start + CONTEXT_BYTES));
        let to = self
            .text
            .floor_char_boundary(end + CONTEXT_BYTES)
            .min(line_end);
        let snippet = Snippet::source(&self.text[from..to])
            .line_start(line)
            .path(self.name)
            .annotation(AnnotationKind::Primary.span(start - from..end - from));
        let report = level
            .primary_title(&message)
            .element(snippet)
            .element(Level::HELP.message(&hint));
        let place = |column: usize| format!("--> {}:{line}:{column}", self.name);
        let shown_column = self.text[from..start].chars().count() + 1;
        let rendered =
            Renderer::plain()
                .render(&[report])
                .replacen(&place(shown_column), &place(column), 1);
        Diagnostic {
            message,
            position: Some((line, column)),
            rendered,
            cause: Cause::Input,
        }
    }
}

/// Something wrong or suspicious in the input. It displays with the file, the offending text and a
/// hint.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    message: String,
    position: Option<(usize, usize)>,
    rendered: String,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Input,
    Limit,
    Internal,
}

impl Diagnostic {
    /// An error about no particular place in a file.
    #[doc(hidden)]
    pub fn general(message: String, hint: &str) -> Self {
        Self {
            rendered: format!("error: {message}\n  = help: {hint}"),
            message,
            position: None,
            cause: Cause::Input,
        }
    }

    #[doc(hidden)]
    pub fn internal(message: String) -> Self {
        let rendered = format!(
            "internal error: {message}\n  = help: this is a fault of optimal-alloc; \
                 please report it"
        );
        Self {
            rendered,
            message,
            position: None,
            cause: Cause::Internal,
        }
    }

    /// Whether it is no fault of the input, but an internal error that left no `Solution` to
    /// return.
    pub fn is_internal(&self) -> bool {
        self.cause == Cause::Internal
    }

    /// `what` is the subject of the message.
    #[doc(hidden)]
    pub fn over_limit(what: &str, overrun: Overrun) -> Self {
        let (message, hint) = match overrun {
            Overrun::Time => (
                format!("{what} takes longer than the time limit"),
                "raise `--time-limit`",
            ),
            Overrun::Memory => (
                format!("{what} takes more than the memory limit"),
                "raise `--memory-limit`",
            ),
        };
        Self {
            cause: Cause::Limit,
            ..Self::general(message, hint)
        }
    }

    /// Whether the input may be sound, but is too large for the [`Budget`](crate::budget::Budget).
    pub fn is_over_limit(&self) -> bool {
        self.cause == Cause::Limit
    }

    /// On one line, for a list of files.
    #[doc(hidden)]
    pub fn summary(&self) -> String {
        match self.position {
            _ if self.is_internal() => format!("an internal error: {}", self.message),
            Some((line, column)) => format!("line {line}, column {column}: {}", self.message),
            None => self.message.clone(),
        }
    }

    /// The message alone.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line and the column, both counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rendered)
    }
}

impl std::error::Error for Diagnostic {}
