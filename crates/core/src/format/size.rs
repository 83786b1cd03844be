//! How long a file may be. Whatever is written for a legal instance is within these limits.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use super::diagnostic::Diagnostic;
use super::limits::{CERTIFICATE_BYTES, FILE_BYTES};
use super::outline::member;
use crate::instance::Instance;

/// What a step takes in a solution besides its names, with room to spare.
const STEP_BYTES: u64 = 1024;
/// How often a step may name something, or a value may move between two lines.
const REPEATS: u64 = 8;

pub fn open(path: &Path) -> Result<std::fs::File, Diagnostic> {
    std::fs::File::open(path).map_err(|error| {
        Diagnostic::general(
            format!("cannot open `{}`: {error}", path.display()),
            "check the path",
        )
    })
}

pub fn read_file(path: &Path) -> Result<String, Diagnostic> {
    read_text(open(path)?, &path.to_string_lossy())
}

pub fn read_text(reader: impl Read, name: &str) -> Result<String, Diagnostic> {
    read_at_most(FILE_BYTES, reader, name)?.ok_or_else(|| too_large(name, FILE_BYTES))
}

/// A target has a limit of its own, so that an instance stays legal when its target is written out
/// in it.
pub fn read_instance_text(reader: impl Read, name: &str) -> Result<String, Diagnostic> {
    let fits = |text: &String| {
        let is_within = |bytes: usize| bytes as u64 <= FILE_BYTES;
        let are_parts_within =
            |target: &str| is_within(target.len()) && is_within(text.len() - target.len());
        is_within(text.len())
            || member(text.trim_start_matches('\u{feff}'), "target").is_some_and(are_parts_within)
    };
    read_at_most(2 * FILE_BYTES, reader, name)?
        .filter(fits)
        .ok_or_else(|| too_large(name, FILE_BYTES))
}

pub fn read_certificate_text(reader: impl Read, name: &str) -> Result<String, Diagnostic> {
    read_at_most(CERTIFICATE_BYTES, reader, name)?.ok_or_else(|| too_large(name, CERTIFICATE_BYTES))
}

pub fn read_solution_text(
    instance: &Instance,
    reader: impl Read,
    name: &str,
) -> Result<String, Diagnostic> {
    let limit = solution_bytes(instance);
    read_at_most(limit, reader, name)?.ok_or_else(|| too_large(name, limit))
}

/// No fixed limit would do, since every value may move at every line, and each block lists all that
/// enter it.
fn solution_bytes(Instance { program, texts, .. }: &Instance) -> u64 {
    let lines = program.insts.len() + program.blocks.len() + program.edges.len();
    let operands = program
        .insts
        .values()
        .map(|inst| inst.defs.len() + inst.uses.len())
        .max()
        .unwrap_or(0);
    let strings = [&texts.0]
        .into_iter()
        .chain(&texts.1)
        .flat_map(|text| text.split('"'));
    let step = STEP_BYTES + REPEATS * strings.map(str::len).max().unwrap_or(0) as u64;
    let factors = [
        lines as u64,
        (program.values.len() + operands + 1) as u64,
        REPEATS,
        step,
    ];
    factors
        .into_iter()
        .fold(1, u64::saturating_mul)
        .saturating_add(FILE_BYTES)
}

/// What does not even start as an object gets the usual limit, so that a wrong file cannot fill the
/// memory.
fn read_at_most(
    limit: u64,
    mut reader: impl Read,
    name: &str,
) -> Result<Option<String>, Diagnostic> {
    let unread = |error: &dyn Display| {
        Diagnostic::general(
            format!("cannot read `{name}`: {error}"),
            "it must be a UTF-8 text file",
        )
    };
    let mut bytes = Vec::new();
    reader
        .by_ref()
        .take(FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unread(&error))?;
    if bytes.len() as u64 > FILE_BYTES {
        if !bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&bytes)
            .trim_ascii_start()
            .starts_with(b"{")
        {
            return Err(too_large(name, FILE_BYTES));
        }
        reader
            .take(limit - FILE_BYTES)
            .read_to_end(&mut bytes)
            .map_err(|error| unread(&error))?;
    }
    if bytes.len() as u64 > limit {
        return Ok(None);
    }
    String::from_utf8(bytes)
        .map(Some)
        .map_err(|error| unread(&error))
}

fn too_large(name: &str, limit: u64) -> Diagnostic {
    Diagnostic::general(
        format!("`{name}` is too large"),
        &format!("the limit is {} MiB", limit >> 20),
    )
}
