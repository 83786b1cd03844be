//! Reads a compilation database, and keeps of each command what decides the code.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use oa_core::format::Diagnostic;
use oa_core::format::diagnostic::{Parsed, Source};
use oa_core::format::json::{self, Json};
use oa_core::format::size::read_file;

const FILE_NAME: &str = "compile_commands.json";
const EXTENSIONS: [&str; 7] = ["c", "cc", "cp", "cpp", "cxx", "c++", "cl"];
/// Folders whose names say nothing of a project.
const NAMELESS: [&str; 4] = ["src", "source", "sources", "lib"];
const LAUNCHERS: [&str; 4] = ["ccache", "sccache", "distcc", "icecc"];
/// The next word is the value of each of these.
const WITH_VALUE: [&str; 14] = [
    "-I",
    "-D",
    "-U",
    "-x",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-isysroot",
    "-include",
    "-imacros",
    "--sysroot",
    "-target",
    "-arch",
    "--gcc-toolchain",
];
const DROPPED_WITH_VALUE: [&str; 10] = [
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-MJ",
    "-mllvm",
    "-Xclang",
    "-Xassembler",
    "-Xlinker",
    "-include-pch",
];
const KEPT: [&str; 11] = [
    "-std",
    "-m",
    "-O",
    "-f",
    "-g",
    "--target",
    "-nostdinc",
    "-pthread",
    "-ansi",
    "-undef",
    "--std",
];
/// These write files, load code, or leave allocation to another program.
const DROPPED: [&str; 25] = [
    "-O0",
    "-flto",
    "-ffat-lto",
    "-fplugin",
    "-fpass-plugin",
    "-fprofile",
    "-fcs-profile",
    "-fcoverage",
    "-ftest-coverage",
    "-ftime",
    "-fstack-usage",
    "-fsave-",
    "-foptimization-record",
    "-fdump",
    "-fmodule",
    "-fprebuilt",
    "-fcrash",
    "-fproc-stat",
    "-fthin",
    "-fsyntax-only",
    "-fdeps",
    "-fcodegen-data",
    "-gsplit",
    "-gen",
    "-module",
];

/// One source file, and how it is compiled.
pub struct Unit {
    pub file: PathBuf,
    pub directory: PathBuf,
    pub arguments: Vec<String>,
}

/// The database that a path names, if it names one or a folder.
pub fn path_of(path: &Path) -> Option<PathBuf> {
    if path.is_dir() {
        return Some(path.join(FILE_NAME));
    }
    let is_json = path.extension()?.eq_ignore_ascii_case("json");
    is_json.then(|| path.into())
}

/// The first command for each C, C++ or OpenCL file. `path` is absolute.
pub fn read(path: &Path, name: &str) -> Result<Vec<Unit>, Diagnostic> {
    let text = read_file(path)?;
    let source = Source::new(name, &text);
    let error = |complaint| source.error(complaint);
    let root = json::parse(source.text).map_err(error)?;
    let entries = Json(&root).list().map_err(|_| {
        let hint = "it is a list of commands, as CMake, Meson or Bear writes it";
        error(Json(&root).complain("this is no compilation database", hint))
    })?;
    let folder = path.parent().unwrap_or(path);
    let units = entries.into_iter().map(|entry| read_unit(entry, folder));
    let mut units: Vec<_> = units.try_collect().map_err(error)?;
    units.retain(|unit| {
        let extension = unit.file.extension().unwrap_or_default();
        EXTENSIONS
            .iter()
            .any(|own| extension.eq_ignore_ascii_case(own))
    });
    Ok(units
        .into_iter()
        .unique_by(|unit| unit.file.clone())
        .collect())
}

fn read_unit(entry: Json, folder: &Path) -> Parsed<Unit> {
    let required = |key: &str| {
        let hint = "each entry has `directory`, `file`, and `arguments` or `command`";
        let missing = || entry.complain(format!("the key `{key}` is missing"), hint);
        entry.peek(key).ok_or_else(missing)?.verbatim()
    };
    let directory = folder.join(required("directory")?.text);
    let file = directory.join(required("file")?.text);
    let words = match entry.peek("arguments") {
        Some(list) => {
            let words = list.list()?.into_iter().map(Json::verbatim);
            words.map_ok(|word| word.text.to_owned()).try_collect()?
        }
        None => {
            let command = required("command")?;
            let unclosed = || command.complain("the command has an open quote", "close it");
            shlex::split(command.text).ok_or_else(unclosed)?
        }
    };
    Ok(Unit {
        file: file.canonicalize().unwrap_or(file),
        arguments: keep(expand_lists(words, &directory)),
        directory,
    })
}

/// Replaces each `@FILE` by the words in it.
fn expand_lists(words: Vec<String>, directory: &Path) -> Vec<String> {
    let listed = |word: &str| {
        let path = directory.join(word.strip_prefix('@')?);
        shlex::split(&read_file(path.is_file().then_some(&path)?).ok()?)
    };
    let expanded = |word: String| listed(&word).unwrap_or_else(|| vec![word]);
    words.into_iter().flat_map(expanded).collect()
}

/// Only known kinds of flag stay, so that the project's own files are never written.
fn keep(words: Vec<String>) -> Vec<String> {
    let name = |word: &str| word.rsplit('/').next().unwrap_or(word).to_owned();
    let mut words = words
        .into_iter()
        .skip_while(|own| LAUNCHERS.contains(&&*name(own)));
    let mut kept = Vec::from_iter(words.next().and_then(|own| target_flag(&name(&own))));
    while let Some(word) = words.next() {
        let starts_as = |flags: &[&str]| flags.iter().any(|flag| word.starts_with(flag));
        if WITH_VALUE.contains(&&*word) {
            kept.extend([word].into_iter().chain(words.next()));
        } else if DROPPED_WITH_VALUE.contains(&&*word) {
            words.next();
        } else if (starts_as(&KEPT) || starts_as(&WITH_VALUE)) && !starts_as(&DROPPED) {
            kept.push(word);
        }
    }
    kept
}

/// A cross compiler has its triple in its name, as in `aarch64-linux-gnu-gcc-12`.
fn target_flag(compiler: &str) -> Option<String> {
    let drivers = ["-gcc", "-g++", "-clang", "-cc", "-c++"];
    let (triple, _) = drivers.iter().find_map(|own| compiler.split_once(own))?;
    (triple.contains('-') || triple == "avr").then(|| format!("--target={triple}"))
}

/// The name of the folder that has all the sources, less those that the build makes.
pub fn project_name(database: &Path, units: &[Unit]) -> Option<String> {
    let build = database.parent()?.canonicalize().ok()?;
    let files = || units.iter().map(|unit| unit.file.as_path());
    let mut sources = files()
        .filter(|file| !file.starts_with(&build))
        .collect_vec();
    if sources.is_empty() {
        sources = files().collect();
    }
    let folders = sources.first()?.ancestors().skip(1);
    let common = folders.filter(|own| sources.iter().all(|file| file.starts_with(own)));
    let mut names = common.filter_map(|own| own.file_name()?.to_str());
    names.find(|name| !NAMELESS.contains(name)).map(Into::into)
}
