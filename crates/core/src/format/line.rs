//! Reads one line of a block's `code`.

use itertools::Itertools;

use super::diagnostic::Parsed;
use super::names::check_name;
use super::target::{INSTRUCTION_SYNTAX, NamedTarget};
use super::text::Text;
use crate::program::Annotations;
use crate::program::source::{Mention, SourceLine};
use crate::target::TypeId;

pub fn read<'a>(whole: Text<'a>, target: &NamedTarget) -> Parsed<SourceLine<'a>> {
    let (text, comment) = split_comment(whole, target);
    let (defs, call) = text
        .split_once("=")
        .map_or((Vec::new(), text), |(defs, call)| (defs.split(','), call));
    let name = call.part(
        call.text
            .split(char::is_whitespace)
            .next()
            .unwrap_or(call.text),
    );
    if name.text.is_empty() {
        return Err(text.complain(
            "the instruction has no op",
            "write `defs = op uses`, such as `c = add a, b`",
        ));
    }
    let op = *target.ops.resolve(name)?;
    let form = op.map(|op| &target.target.ops[op].forms[0]);
    let (def_count, use_count) = form.map_or((1, 1), |form| (form.def_count, form.use_count));

    let mut uses = call.part(&call.text[name.text.len()..]).split(',');
    let mut immediates = Vec::new();
    // A value's name may start with `#` too, so only a surplus of operands tells.
    if uses.len() > use_count {
        (immediates, uses) = uses.into_iter().partition(|own| own.text.starts_with('#'));
    }
    let uses = read_each(&uses, mention)?;
    let defs = read_each(&defs, |def| typed_def(def, target))?;
    if (defs.len(), uses.len()) != (def_count, use_count) {
        let message = format!(
            "`{name}` takes {def_count} defs and {use_count} uses, not {} and {}",
            defs.len(),
            uses.len()
        );
        let hint = "write `defs = op uses`, with `_` for a def or use that does not matter, \
                    and `#` before an immediate";
        return Err(text.complain(message, hint));
    }
    if op.is_none() && defs[0].1.is_some() {
        return Err(text.complain(
            "`copy` takes no type",
            "the new name has the type of the value that it names",
        ));
    }
    let mut annotations = None;
    if comment.is_some() || !immediates.is_empty() {
        annotations = Some(Box::new(Annotations {
            immediates: immediates.into_iter().map(tidy).collect(),
            comment: comment.map(tidy),
        }));
    }
    Ok(SourceLine {
        op,
        defs,
        uses,
        text: tidy(whole),
        annotations,
    })
}

fn tidy(text: Text) -> String {
    text.text.split_whitespace().join(" ")
}

/// A comment follows a `;` and a space. A name may end in `;` too: that of an op, or one that a
/// separator follows.
fn split_comment<'a>(line: Text<'a>, target: &NamedTarget) -> (Text<'a>, Option<Text<'a>>) {
    for (at, _) in line.text.match_indices(';') {
        let (code, rest) = line.text.split_at(at + 1);
        if !rest.starts_with(char::is_whitespace) || rest.trim_start().starts_with([',', '=', ':'])
        {
            continue;
        }
        let mut words = code.rsplit(|c: char| c.is_whitespace() || c == '=');
        let word = line.part(words.next().unwrap_or(code));
        if !matches!(target.ops.find(word), Ok(Some(_))) {
            return (line.part(&code[..at]).trim(), Some(line.part(rest).trim()));
        }
    }
    (line, None)
}

/// Without the spare room that collecting leaves, which a million lines would pay for.
pub fn read_each<'a, T>(
    texts: &[Text<'a>],
    read: impl Fn(Text<'a>) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    let mut items = Vec::with_capacity(texts.len());
    for &text in texts {
        items.push(read(text)?);
    }
    Ok(items)
}

fn typed_def<'a>(text: Text<'a>, target: &NamedTarget) -> Parsed<(Mention<'a>, Option<TypeId>)> {
    match text.split_once(":") {
        Some((name, ty)) => Ok((mention(name)?, Some(*target.types.exactly(ty)?))),
        None => Ok((mention(text)?, None)),
    }
}

pub fn mention(text: Text) -> Parsed<Mention> {
    Ok(Mention {
        name: check_name(text, INSTRUCTION_SYNTAX)?,
        span: text.span(),
    })
}
