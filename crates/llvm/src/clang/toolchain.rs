//! Finds an installed LLVM, and builds the plugin for it.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use oa_core::atomic::{self, Survives};
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_host::{pause, refusal};
use oa_search::supervision::{Progress, ProgressObserver};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::run_until;

const VERSIONS: [&str; 2] = ["22", "19"];
const WHAT_TO_INSTALL: &str = "install LLVM 19 or 22 with its headers and clang, on Debian by \
`apt install clang-19 llvm-19-dev`; LLVM_CONFIG may name the `llvm-config` to use";

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../plugin/", $name)))),*] };
}
const SOURCES: &[(&str, &str)] = &embedded!(
    "plugin.cpp",
    "apply.h",
    "bank_apply.h",
    "bank_describe.h",
    "bank_selector.h",
    "coverage.h",
    "describe.h",
    "exchange.h",
    "heat.h",
    "meter.h",
    "ordering.h",
    "parts.h",
    "phase.h",
    "pipeline.h",
    "registers.h",
    "registries.h",
    "rival.h",
    "sandbox.h",
    "subject.h",
    "variables.h",
    "weights.h"
);

#[derive(Serialize, Deserialize)]
pub struct Toolchain {
    pub clang: PathBuf,
    version: String,
    compiler_flags: String,
}

/// For plugins and allocations. Anything in it may be deleted at any time between runs.
pub fn cache_folder() -> PathBuf {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let shared = || {
        variable("XDG_CACHE_HOME")
            .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"))
    };
    variable("OPTIMAL_ALLOC_CACHE").unwrap_or_else(|| shared().join("optimal-alloc"))
}

impl Toolchain {
    pub fn find() -> Result<Self, Diagnostic> {
        let usual = ["llvm-config".into()]
            .into_iter()
            .chain(VERSIONS.map(|version| format!("llvm-config-{version}").into()));
        let candidates: Vec<OsString> =
            std::env::var_os("LLVM_CONFIG").map_or_else(|| usual.collect(), |named| vec![named]);
        let mut flaws = Vec::new();
        for candidate in candidates {
            match Self::of(&candidate) {
                Ok(toolchain) => return Ok(toolchain),
                Err(flaw) => flaws.push(format!("`{}` {flaw}", candidate.display())),
            }
        }
        Err(Diagnostic::general(
            format!("no usable LLVM was found: {}", flaws.join(", ")),
            WHAT_TO_INSTALL,
        ))
    }

    fn of(llvm_config: &OsString) -> Result<Self, String> {
        let output = Command::new(llvm_config)
            .args([
                "--version",
                "--bindir",
                "--includedir",
                "--cxxflags",
                "--assertion-mode",
            ])
            .output();
        let text =
            String::from_utf8_lossy(&output.map_err(|_| "is not installed")?.stdout).into_owned();
        let [version, programs, headers, flags, assertions] = text.lines().collect::<Vec<_>>()[..]
        else {
            return Err("is no llvm-config".into());
        };
        let clang = Path::new(programs).join("clang");
        if !VERSIONS
            .iter()
            .any(|major| version.split('.').next() == Some(major))
        {
            Err(format!("is version {version}"))
        } else if !Path::new(headers)
            .join("llvm/CodeGen/LiveIntervals.h")
            .exists()
        {
            Err("has no headers".into())
        } else if !clang.exists() {
            Err("has no clang".into())
        } else {
            Ok(Self {
                clang,
                version: version.into(),
                // The layout of LLVM's scheduler depends on it, and the flags leave it out.
                compiler_flags: format!(
                    "{flags} -{}NDEBUG",
                    if assertions == "ON" { 'U' } else { 'D' }
                ),
            })
        }
    }

    /// One of the programs beside clang.
    pub fn command(&self, name: &str) -> Result<Command, Diagnostic> {
        let program = self.clang.with_file_name(name);
        if !program.exists() {
            let message = format!("there is no `{}`", program.display());
            return Err(refusal(
                message,
                "install LLVM's tools, on Debian by `apt install llvm-19`",
            ));
        }
        Ok(Command::new(program))
    }

    pub fn unrunnable(&self, error: &std::io::Error) -> Diagnostic {
        let message = format!("cannot run `{}`: {error}", self.clang.display());
        refusal(message, "check that installation of LLVM")
    }

    /// The path of the plugin, which is built first if it is missing or damaged. `None` if that was
    /// stopped.
    pub fn plugin(
        &self,
        stop: &Budget,
        observer: ProgressObserver,
    ) -> Result<Option<PathBuf>, Diagnostic> {
        let texts = SOURCES
            .iter()
            .map(|(_, text)| *text)
            .chain([self.compiler_flags.as_str()]);
        let hash = hex::encode(&texts.fold(Sha256::new(), Digest::chain_update).finalize()[..8]);
        let folder = cache_folder().join("plugins");
        // Clang may run in another folder.
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        let plugin = folder.join(format!("llvm-{}-{hash}.so", self.version));
        if is_intact(&plugin) {
            return Ok(Some(plugin));
        }
        let unwritable = |error| {
            let message = format!("cannot build the plugin in `{}`: {error}", folder.display());
            refusal(
                message,
                "set OPTIMAL_ALLOC_CACHE to a folder that can be written",
            )
        };
        // Under `make -j`, one builds and the others wait.
        let Some(_turn) = lock(&folder, stop).map_err(unwritable)? else {
            return Ok(None);
        };
        if !is_intact(&plugin) {
            let version = &self.version;
            let note = format!("optimal-alloc: building the plugin for LLVM {version}, once");
            observer(Progress::Note(&note));
            match self.build(&folder, stop).map_err(unwritable)? {
                Build::Code(mut code) => {
                    code.extend(seal(&plugin, &code));
                    atomic::replace(&plugin, &folder, &code, Survives::Kill).map_err(unwritable)?;
                }
                Build::Errors(errors) => {
                    let message = format!("the plugin does not compile:\n{}", errors.trim_end());
                    return Err(refusal(message, WHAT_TO_INSTALL));
                }
                Build::Stopped => return Ok(None),
            }
        }
        Ok(Some(plugin))
    }

    fn build(&self, folder: &Path, stop: &Budget) -> std::io::Result<Build> {
        let scratch = tempfile::tempdir_in(folder)?;
        let file = |name: &str| scratch.path().join(name);
        for (name, text) in SOURCES {
            std::fs::write(file(name), text)?;
        }
        let mut compiler = Command::new(&self.clang);
        compiler
            .args(["--driver-mode=g++", "-shared", "-fPIC", "-O1"])
            .args(["plugin.cpp", "-o", "plugin.so"])
            .args(self.compiler_flags.split_whitespace())
            .current_dir(&scratch)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(file("errors"))?);
        Ok(match run_until(&mut compiler, stop)? {
            Some(status) if status.success() => Build::Code(std::fs::read(file("plugin.so"))?),
            Some(_) => {
                Build::Errors(String::from_utf8_lossy(&std::fs::read(file("errors"))?).into())
            }
            None => Build::Stopped,
        })
    }
}

enum Build {
    Code(Vec<u8>),
    Errors(String),
    Stopped,
}

/// `None` if `stop` is spent first.
fn lock(folder: &Path, stop: &Budget) -> std::io::Result<Option<File>> {
    std::fs::create_dir_all(folder)?;
    let (start, file) = (Instant::now(), atomic::touch(&folder.join("lock"))?);
    while !stop.is_spent() {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => pause(start),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(None)
}

/// It follows the plugin's code, where the loader ignores it.
fn seal(plugin: &Path, code: &[u8]) -> [u8; 32] {
    let name = plugin.file_name().unwrap_or_default().as_encoded_bytes();
    Sha256::new()
        .chain_update(name)
        .chain_update(code)
        .finalize()
        .into()
}

fn is_intact(plugin: &Path) -> bool {
    let bytes = std::fs::read(plugin).unwrap_or_default();
    bytes
        .split_last_chunk()
        .is_some_and(|(code, own)| *own == seal(plugin, code))
}
