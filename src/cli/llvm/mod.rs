//! The commands that go through clang. Clang loads the plugin, which calls this program back for each function.

pub mod cc;
pub mod import;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::output::unwritable;
use super::{Exit, Host, Refusal, complain};
use crate::Solution;
use crate::llvm::{Allocated, Function, Obstacle, Pricing, Toolchain, Translation};

pub const CALLBACK: &str = "llvm-function";

#[derive(clap::Args)]
pub struct Callback {
    folder: PathBuf,
    #[arg(allow_hyphen_values = true)]
    function: String,
}

/// The plugin reads `rivals` and `command`.
#[derive(Serialize, Deserialize)]
struct Request {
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

    /// What one of LLVM's allocators made of the function, once the checker has accepted it.
    fn rival(&self, translation: &Translation, name: &str) -> Result<Solution, Obstacle> {
        let blocks: Vec<Vec<Allocated>> = self.read(name).ok_or("an allocator that failed or ran out of time")?;
        translation.recover(&blocks, &format!("llvm-{name}"))
    }
}

/// Runs clang with the plugin. The exchange lasts as long as the result does.
fn compile(
    host: &Host,
    toolchain: &Toolchain,
    words: &[OsString],
    (pricing, job): (Pricing, Job),
) -> Result<(ExitStatus, TempDir), Refusal> {
    let plugin =
        toolchain.plugin(|version| complain(format!("optimal-alloc: building the plugin for LLVM {version}, once")))?;
    let folder = tempfile::tempdir().map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
    let own = [host.program.as_os_str()].into_iter().chain(host.arguments.iter().map(OsString::as_os_str));
    let command = own.chain([CALLBACK.as_ref(), folder.path().as_os_str(), "--".as_ref()]);
    let rivals = if matches!(job, Job::Import(_)) { &import::RIVALS[..] } else { &["greedy"] };
    let request = Request {
        rivals: rivals.iter().map(|&name| name.into()).collect(),
        command: command.map(|word| word.to_string_lossy().into()).collect(),
        pricing,
        job,
    };
    Exchange(folder.path()).write("request", &request)?;

    let mut clang = Command::new(&toolchain.clang);
    clang.args(["-Xclang", "-load", "-Xclang"]).arg(plugin).args(["-Xclang", "-mllvm", "-Xclang", "-regalloc=optimal"]);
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

fn plan(toolchain: &Toolchain, words: &[OsString]) -> Result<Plan, Refusal> {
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
    Ok(plans.rfind(|plan| *plan != Plan::NoCode).unwrap_or(Plan::NoCode))
}

fn unrunnable(toolchain: &Toolchain, error: &std::io::Error) -> Refusal {
    Refusal::new(format!("cannot run `{}`: {error}", toolchain.clang.display()), "check that installation of LLVM")
}

pub fn callback(Callback { folder, function: name }: &Callback) -> Result<Exit, Refusal> {
    let exchange = Exchange(folder);
    let request: Request =
        exchange.read("request").ok_or_else(|| Refusal::new("only the plugin runs this", "use `import` or `cc`"))?;
    let function: Option<Function> = exchange.read("function");
    let origin = if let Job::Import(job) = &request.job { Some(&job.origin) } else { None };
    let translation = function.as_ref().ok_or_else(|| "something that the plugin failed to describe".into());
    let translation = translation.and_then(|own| Translation::new(own, &request.pricing.on(&own.triple), origin));
    match &request.job {
        Job::Import(job) => job.run(&exchange, name, translation),
        Job::Compile(job) => job.run(&exchange, name, translation),
    }
    .map(|()| Exit::Success)
}

/// One write, so that the lines of parallel compilers do not mix.
fn append_line(path: &Path, record: &impl Serialize) -> Result<(), Refusal> {
    let line = serde_json::to_string(record).expect("a record has only string keys") + "\n";
    let file = std::fs::File::options().create(true).append(true).open(path);
    file.and_then(|mut file| std::io::Write::write_all(&mut file, line.as_bytes()))
        .map_err(|error| unwritable(path, &error))
}
