//! The commands that go through clang. Clang loads the plugin, which calls this program back for each function.

mod callback;
pub mod cc;
pub mod import;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::output::unwritable;
use super::{Host, Refusal, complain};
use crate::llvm::{Origin, Pricing, Toolchain};
pub use callback::{Callback, callback};

pub const CALLBACK: &str = "llvm-function";
/// What GlobalISel cannot compile is left to SelectionDAG.
const GLOBAL_ISEL: [&str; 3] = ["-global-isel=1", "-global-isel-abort=0", "-regbankselect-greedy"];

/// The plugin reads `banks`, `rivals` and `command`.
#[derive(Serialize, Deserialize)]
struct Request {
    banks: bool,
    rivals: Vec<String>,
    command: Vec<String>,
    pricing: Pricing,
    job: Job,
}

#[derive(Serialize, Deserialize)]
enum Job {
    Import(import::Job),
    Compile(cc::Job),
}

impl Job {
    fn origin(&self) -> Option<&Origin> {
        if let Self::Import(job) = self { Some(&job.origin) } else { None }
    }
}

/// The folder in which the plugin and the callback leave files for each other.
struct Exchange<'a>(&'a Path);

impl Exchange<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.path(name)).ok()?).ok()
    }

    fn write(&self, name: &str, content: &impl Serialize) -> Result<(), Refusal> {
        let text =
            serde_json::to_vec(content).map_err(|error| Refusal::new(error, "use paths that are valid UTF-8"))?;
        std::fs::write(self.path(name), text).map_err(|error| unwritable(self.0, &error))
    }
}

/// Runs clang with the plugin. The exchange lasts as long as the result does.
fn compile(
    host: &Host,
    toolchain: &Toolchain,
    words: &[OsString],
    (banks, pricing, job): (bool, Pricing, Job),
) -> Result<(ExitStatus, TempDir), Refusal> {
    let plugin =
        toolchain.plugin(|version| complain(format!("optimal-alloc: building the plugin for LLVM {version}, once")))?;
    let folder = tempfile::tempdir().map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
    let own = [host.program.as_os_str()].into_iter().chain(host.arguments.iter().map(OsString::as_os_str));
    let command = own.chain([CALLBACK.as_ref(), folder.path().as_os_str(), "--".as_ref()]);
    let rivals = if matches!(job, Job::Import(_)) { &["greedy", "basic", "pbqp"][..] } else { &["greedy"] };
    let request = Request {
        banks,
        rivals: rivals.iter().map(|&name| name.into()).collect(),
        command: command.map(|word| word.to_string_lossy().into()).collect(),
        pricing,
        job,
    };
    Exchange(folder.path()).write("request", &request)?;

    let mut clang = Command::new(&toolchain.clang);
    clang.args(["-Xclang", "-load", "-Xclang"]).arg(plugin);
    clang.args(GLOBAL_ISEL.iter().filter(|_| banks).flat_map(|flag| ["-Xclang", "-mllvm", "-Xclang", flag]));
    let status = clang.args(words).env("OPTIMAL_ALLOC_EXCHANGE", folder.path()).status();
    Ok((status.map_err(|error| unrunnable(toolchain, &error))?, folder))
}

/// What clang would do with these arguments.
#[derive(PartialEq, Eq)]
enum Plan {
    Allocate,
    /// It makes code, but not by the allocator that a plugin can replace.
    Bypass(&'static str),
    NoCode,
}

fn plan(toolchain: &Toolchain, words: &[OsString], banks: bool) -> Result<Plan, Refusal> {
    let output = Command::new(&toolchain.clang).arg("-###").args(words).output();
    let text = output.map_err(|error| unrunnable(toolchain, &error))?.stderr;
    let text = String::from_utf8_lossy(&text);
    let mut plans = text.lines().filter(|line| line.contains(r#" "-cc1" "#)).map(|line| {
        let has = |word: &str| line.contains(&format!(r#" "{word}" "#));
        let is_optimised = ["1", "2", "3", "s", "z", "g", "fast", ""].iter().any(|level| has(&format!("-O{level}")));
        match has("-emit-obj") || has("-S") {
            true if is_optimised => Plan::Allocate,
            true => Plan::Bypass("without optimisation, LLVM allocates by itself"),
            false if line.contains(r#" "-flto"#) => Plan::Bypass("with -flto, the linker allocates by itself"),
            false => Plan::NoCode,
        }
    });
    let plan = plans.rfind(|plan| *plan != Plan::NoCode).unwrap_or(Plan::NoCode);
    let is_aarch64 = ["aarch64-", "arm64-"].iter().any(|name| text.contains(&format!(r#" "-triple" "{name}"#)));
    if banks && plan == Plan::Allocate && !is_aarch64 {
        return Err(Refusal::new("`--banks` selects banks only for AArch64", "add `--target=aarch64-linux-gnu`"));
    }
    Ok(plan)
}

fn unrunnable(toolchain: &Toolchain, error: &std::io::Error) -> Refusal {
    Refusal::new(format!("cannot run `{}`: {error}", toolchain.clang.display()), "check that installation of LLVM")
}

/// One write, so that the lines of parallel compilers do not mix.
fn append_line(path: &Path, record: &impl Serialize) -> Result<(), Refusal> {
    append(path, &(serde_json::to_string(record).expect("a record has only string keys") + "\n"))
}

fn append(path: &Path, text: &str) -> Result<(), Refusal> {
    let file = std::fs::File::options().create(true).append(true).open(path);
    file.and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()))
        .map_err(|error| unwritable(path, &error))
}
