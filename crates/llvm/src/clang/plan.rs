//! What clang would do with its arguments, as it says under `-###`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use oa_core::format::Diagnostic;
use oa_host::refusal;

use super::toolchain::Toolchain;

const UNOPTIMISED: &str = "without optimisation, LLVM allocates by itself";
const READING_FLAGS: [&str; 5] = [
    "-include",
    "-imacros",
    "-include-pch",
    "-mlink-builtin-bitcode",
    "-mlink-bitcode-file",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Allocate,
    /// It makes code, but not by the allocator that a plugin can replace.
    Bypass(&'static str),
    NoCode,
}

pub struct ClangPlan {
    /// The words of each program that clang would run.
    jobs: Vec<Vec<String>>,
    pub work: Work,
}

impl ClangPlan {
    pub fn new(toolchain: &Toolchain, words: &[OsString], banks: bool) -> Result<Self, Diagnostic> {
        let output = Command::new(&toolchain.clang)
            .arg("-###")
            .args(words)
            .output();
        let text = output.map_err(|error| toolchain.unrunnable(&error))?.stderr;
        let jobs = String::from_utf8_lossy(&text)
            .lines()
            .filter(|line| line.starts_with(" \""))
            .map(unquote)
            .collect_vec();
        let work = jobs
            .iter()
            .map(|job| work_of(job))
            .rfind(|own| *own != Work::NoCode)
            .unwrap_or(Work::NoCode);
        let is_aarch64 = jobs.iter().flatten().tuple_windows().any(|(flag, triple)| {
            flag == "-triple"
                && ["aarch64-", "arm64-"]
                    .iter()
                    .any(|name| triple.starts_with(name))
        });
        if banks && work == Work::Allocate && !is_aarch64 {
            return Err(refusal(
                "`--banks` selects banks only for AArch64",
                "add `--target=aarch64-linux-gnu`",
            ));
        }
        Ok(Self { jobs, work })
    }

    /// `llc` is one job, and optimises unless it is told not to.
    pub fn of_llc(words: &[OsString], banks: bool) -> Result<Self, Diagnostic> {
        if banks {
            return Err(refusal(
                "`llc` does not take `--banks`",
                "give the IR to `cc --banks`",
            ));
        }
        let mut job = vec!["llc".to_owned()];
        for word in words.iter().map(|word| word.to_string_lossy()) {
            match word.trim_start_matches('-').strip_prefix("o=") {
                Some(output) => job.extend(["-o".into(), output.into()]),
                None => job.push(word.into()),
            }
        }
        let level = job
            .iter()
            .rfind(|word| word.starts_with("-O") || word.starts_with("--O"));
        let work = match level {
            Some(level) if level.ends_with('0') => Work::Bypass(UNOPTIMISED),
            _ => Work::Allocate,
        };
        Ok(Self {
            jobs: vec![job],
            work,
        })
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        let names_output =
            |flag: &str| flag == "-o" || flag.ends_with("-file") || flag.ends_with("-output");
        let pairs = self.jobs.iter().flatten().tuple_windows();
        pairs
            .filter(move |(flag, _)| flag.starts_with('-') && names_output(flag))
            .map(|(_, path)| Path::new(path))
    }

    /// Headers that a source includes are not known before it is compiled.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.jobs
            .iter()
            .flat_map(|job| inputs_of(job))
            .map(Path::new)
    }
}

pub fn is_ir(source: &Path) -> bool {
    let extension = source.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("ll") || extension.eq_ignore_ascii_case("bc")
}

/// What compiles one file, less what to make of it. The user's flags have the last word over those
/// of the file's project.
pub fn source_words(
    source: &Path,
    target: Option<&str>,
    projects: &[OsString],
    users: &[OsString],
) -> Vec<OsString> {
    let mut words = [&["-O2".into()], projects].concat();
    if let Some(triple) = target {
        words.push(format!("--target={}", triple.trim().to_lowercase()).into());
    } else if let Some(triple) = triple_in(source) {
        words.push(format!("--target={triple}").into());
    }
    // IR is taken as it is, not optimised again.
    if is_ir(source) {
        words.extend(["-Xclang", "-disable-llvm-passes"].map(Into::into));
        words.extend(["-Wno-override-module", "-x", "ir"].map(Into::into));
    }
    words.extend(users.iter().cloned());
    words.push(source.into());
    words
}

/// Clang would compile IR for its own default, whatever that says.
fn triple_in(source: &Path) -> Option<String> {
    if !source.extension()?.eq_ignore_ascii_case("ll") || !source.is_file() {
        return None;
    }
    let lines = BufReader::new(File::open(source).ok()?).lines();
    let mut lines = lines.map_while(Result::ok);
    let line = lines.find(|line| line.trim_start().starts_with("target triple"))?;
    Some(line.split('"').nth(1)?.into())
}

/// Drops the flags that clang says it does not know, such as those that only GCC has.
pub fn without_rejected(
    toolchain: &Toolchain,
    mut flags: Vec<OsString>,
    source: &Path,
    directory: &Path,
) -> Vec<OsString> {
    let mut clang = Command::new(&toolchain.clang);
    clang.args(["-###", "-c"]).args(&flags).arg(source);
    if let Ok(output) = clang.current_dir(directory).output() {
        let text = String::from_utf8_lossy(&output.stderr);
        let errors = text.lines().filter(|line| line.contains("error: un"));
        let rejected = errors
            .filter_map(|line| line.split('\'').nth(1))
            .collect_vec();
        flags.retain(|flag| !rejected.iter().any(|own| flag == own));
    }
    flags
}

fn inputs_of(job: &[String]) -> Vec<&str> {
    let is_compiler = job.get(1).is_some_and(|mode| mode.starts_with("-cc1"));
    let mut inputs = Vec::new();
    for (index, (flag, word)) in job.iter().tuple_windows().enumerate() {
        let is_input = match is_compiler {
            true => index + 2 == job.len() || READING_FLAGS.contains(&flag.as_str()),
            false => !["-m", "-z"].contains(&flag.as_str()),
        };
        if is_input && !word.starts_with('-') {
            inputs.push(word.as_str());
        }
        // Profiles, and lists of what to leave out.
        if let Some((option, path)) = word.split_once('=')
            && ["-path", "-use", "list"]
                .iter()
                .any(|end| option.ends_with(end))
        {
            inputs.push(path);
        }
    }
    inputs
}

fn work_of(job: &[String]) -> Work {
    let has = |word: &str| job.iter().any(|own| own == word);
    let is_optimised = ["1", "2", "3", "s", "z", "g", "fast", ""]
        .iter()
        .any(|level| has(&format!("-O{level}")));
    match has("-emit-obj") || has("-S") {
        _ if !has("-cc1") => Work::NoCode,
        true if is_optimised => Work::Allocate,
        true => Work::Bypass(UNOPTIMISED),
        false if job.iter().any(|own| own.starts_with("-flto")) => {
            Work::Bypass("with -flto, the linker allocates by itself")
        }
        false => Work::NoCode,
    }
}

/// Each word is in quotes, within which a backslash escapes the next character.
fn unquote(line: &str) -> Vec<String> {
    let (mut words, mut characters) = (Vec::new(), line.chars());
    while characters.any(|own| own == '"') {
        let mut word = String::new();
        while let Some(character) = characters.next().filter(|&own| own != '"') {
            word.extend(if character == '\\' {
                characters.next()
            } else {
                Some(character)
            });
        }
        words.push(word);
    }
    words
}
