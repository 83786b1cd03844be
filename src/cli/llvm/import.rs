//! `optimal-alloc import`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::callback::Subject;
use super::{Exchange, Plan, append_line, compile, plan};
use crate::atomic::{self, Survives};
use crate::cli::inputs::solution_beside;
use crate::cli::output::unwritable;
use crate::cli::{Exit, Host, Refusal, complain, plain, print};
use crate::format::FORMAT;
use crate::llvm::{Obstacle, Origin, Pricing, Toolchain};

const LONGEST_STEM: usize = 120;

#[derive(clap::Args)]
pub struct Arguments {
    /// A C or OpenCL file, or LLVM IR in a `.ll` or `.bc` file
    file: PathBuf,
    /// Compile for this machine, such as `aarch64-linux-gnu` [default: clang's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Write the instances, and LLVM's allocations of them, to this folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write instances of bank selection, from GlobalISel on AArch64
    #[arg(long)]
    banks: bool,
    /// What to minimise: `speed`, `size`, or the costs in a JSON file
    #[arg(long, value_name = "COSTS", default_value = "speed")]
    cost: PathBuf,
    /// The project that the instances say they come from
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// More arguments for clang, which starts with `-O2`
    #[arg(last = true, value_name = "CLANG ARGUMENTS")]
    clang: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub origin: Origin,
    out: PathBuf,
}

/// For one function, what stood in the way of the instance, or else of each rival's solution.
type Outcome = Result<Vec<(String, Option<Obstacle>)>, Obstacle>;

pub fn run(arguments: &Arguments, host: &Host) -> Result<Exit, Refusal> {
    let Arguments { file, out, .. } = arguments;
    let (pricing, toolchain) = (Pricing::named(&arguments.cost)?, Toolchain::find()?);
    let unopened = |error| Refusal::new(format!("cannot open `{}`: {error}", file.display()), "check the path");
    let source = file.metadata().and_then(|_| std::path::absolute(file)).map_err(unopened)?;
    let mut words: Vec<OsString> = ["-O2", "-c", "-o", "/dev/null"].map(Into::into).into();
    words.extend(arguments.target.as_ref().map(|triple| format!("--target={}", triple.trim().to_lowercase()).into()));
    // IR is taken as it is, not optimised again.
    let is_ir = file.extension().is_some_and(|own| ["ll", "bc"].iter().any(|known| own.eq_ignore_ascii_case(known)));
    words.extend(
        ["-Xclang", "-disable-llvm-passes", "-Wno-override-module", "-x", "ir"]
            .map(Into::into)
            .into_iter()
            .filter(|_| is_ir),
    );
    words.extend(arguments.clang.iter().cloned().chain([source.into()]));
    if let Plan::Bypass(reason) = plan(&toolchain, &words, arguments.banks)? {
        return Err(Refusal::new(format!("nothing can be imported: {reason}"), "leave out `-O0` and `-flto`"));
    }

    std::fs::create_dir_all(out).map_err(|error| unwritable(out, &error))?;
    let origin = Origin { file: file.to_string_lossy().into(), project: arguments.project.clone() };
    let (status, folder) = compile(
        host,
        &toolchain,
        &words,
        (arguments.banks, pricing, super::Job::Import(Job { origin, out: out.clone() })),
    )?;
    if !status.success() {
        return Err(Refusal::new(
            format!("clang could not compile `{}`", file.display()),
            "pass what it needs after `--`",
        ));
    }
    let log = std::fs::read_to_string(Exchange(folder.path()).path("outcomes")).unwrap_or_default();
    let outcomes: Vec<Outcome> =
        log.lines().map(|line| serde_json::from_str(line).expect("the callback wrote it")).collect();
    if outcomes.is_empty() {
        let hint =
            "name a `.c`, `.ll` or `.bc` file; an unused `static` function, or one with `optnone` IR, gets no code";
        return Err(Refusal::new(format!("`{}` has no function to allocate", file.display()), hint));
    }
    print(summary(&outcomes, out)).map(|()| Exit::Success)
}

fn summary(outcomes: &[Outcome], out: &Path) -> String {
    let written = outcomes.iter().flatten().collect_vec();
    let mut lines = vec![format!("wrote {} of {} functions to {}", written.len(), outcomes.len(), out.display())];
    for (index, (engine, _)) in written.first().copied().into_iter().flatten().enumerate() {
        let obstacles = written.iter().filter_map(|own| own[index].1.as_ref()).counts();
        lines.push(format!("{engine}: {} checked solutions", written.len() - obstacles.values().sum::<usize>()));
        lines.extend(
            obstacles
                .into_iter()
                .sorted()
                .map(|(obstacle, count)| plain(&format!("  {count} left out, because of {obstacle}"))),
        );
    }
    lines.join("\n")
}

impl Job {
    pub(super) fn run(
        &self,
        exchange: &Exchange,
        function: &str,
        subject: Result<Subject, Obstacle>,
    ) -> Result<(), Refusal> {
        let outcome: Outcome = match subject {
            Ok(subject) => {
                self.store(function, &subject)?;
                Ok(subject.rivals.into_iter().map(|(engine, solution)| (engine, solution.err())).collect())
            }
            Err(obstacle) => {
                complain(plain(&format!("warning: `{function}` was left out, because of {obstacle}")));
                Err(obstacle)
            }
        };
        append_line(&exchange.path("outcomes"), &outcome)
    }

    fn store(&self, function: &str, subject: &Subject) -> Result<(), Refusal> {
        let write = |path: &Path, text: &str| {
            atomic::replace(path, &self.out, format!("{text}\n").as_bytes(), Survives::Kill)
                .map_err(|error| unwritable(path, &error))
        };
        let (instance, text) = subject.document();
        let path = self.path_for(function, text);
        write(&path, text)?;
        for (engine, solution) in &subject.rivals {
            let text = match solution {
                Ok(solution) => solution.to_json(instance).expect("it has passed the checker"),
                Err(why) => {
                    json!({ "format": FORMAT, "status": "unknown", "engine": engine, "unsupported": why }).to_string()
                }
            };
            write(&solution_beside(&path, engine, subject.kind()), &text)?;
        }
        Ok(())
    }

    /// Named after the function. It replaces only an earlier import of that function, from the same file and target.
    fn path_for(&self, function: &str, text: &str) -> PathBuf {
        let identity = |text: &str| {
            serde_json::from_str(text).map(|tree: serde_json::Value| json!([tree["name"], tree["comment"]])).ok()
        };
        let own = identity(text).expect("an instance is JSON");
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let stem: String = function.chars().take(LONGEST_STEM).map(safe).collect();
        let plain = self.out.join(format!("{stem}.json"));
        let is_free =
            !plain.exists() || std::fs::read_to_string(&plain).is_ok_and(|text| identity(&text).as_ref() == Some(&own));
        if is_free {
            plain
        } else {
            self.out.join(format!("{stem}-{}.json", hex::encode(&Sha256::digest(own.to_string())[..4])))
        }
    }
}
