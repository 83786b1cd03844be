//! The engines of a comparison, and the commands that run them.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_core::problem::Kind;
use oa_host::{Executable, plain, refusal, stored};
use oa_search::{BankEngine, Engine};
use tempfile::NamedTempFile;

use super::Rules;
use super::benchmark::Benchmark;
use super::child::{self, Allowance, Transcript};
use crate::resolved::{ResolveOptions, resolve};

/// In a command, it stands for a file with the resolved view.
const RESOLVED: &str = "{resolved}";
const GRACE_SECONDS: u64 = 3;
/// A long program's solution takes time to check and print, so the grace is a second longer for so
/// many lines.
const LINES_PER_SECOND: u64 = 20_000;
const OUTPUT_BYTES: u64 = 256 << 20;
/// An external allocator may print this much for each line, if that is more.
const OUTPUT_BYTES_PER_LINE: u64 = 4096;

/// A user's own allocator or bank selector.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct External {
    /// What the results call it.
    pub name: String,
    /// A shell command. The instance is its input, or the file `{}`, and a solution its output.
    pub command: String,
}

impl External {
    /// Its `name` and `command`.
    pub fn new(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            command: command.into(),
        }
    }
}

#[derive(Hash)]
pub struct Contender {
    pub name: String,
    program: Program,
}

#[derive(Hash)]
enum Program {
    /// Arguments for our own command.
    Own(Vec<String>),
    /// A shell command.
    External(String),
    /// Solutions that lie beside the instances.
    Stored(String, Kind),
}

/// The reference comes first.
pub fn list(
    rules: &Rules,
    engines: Option<&[String]>,
    externals: &[External],
) -> Result<Vec<Contender>, Diagnostic> {
    let (selectors, allocators) = (
        BankEngine::HEURISTICS.map(BankEngine::name),
        Engine::HEURISTICS.map(Engine::name),
    );
    let (reference, defaults) = if rules.banks {
        ("optimal", &selectors[..])
    } else {
        ("auto", &allocators[..])
    };
    let chosen = match engines {
        Some(names) => names
            .iter()
            .map(|name| name.trim().to_lowercase())
            .collect_vec(),
        None => defaults.iter().map(|&name| name.into()).collect(),
    };
    let names = [reference.into()]
        .into_iter()
        .chain(chosen)
        .filter(|name: &String| !name.is_empty())
        .unique();
    let own = names.map(|name| {
        let words = if rules.banks {
            banks_arguments(&name)
        } else {
            solve_arguments(&name)
        }?;
        Ok(Contender {
            name,
            program: Program::Own(words),
        })
    });
    let contenders: Vec<_> = own.chain(externals.iter().map(external)).try_collect()?;
    if let Some(name) = contenders
        .iter()
        .map(|contender| &contender.name)
        .duplicates()
        .next()
    {
        return Err(refusal(
            format!("two engines are called `{name}`"),
            "give `--external` another name",
        ));
    }
    Ok(contenders)
}

/// Stored solutions have no registers taken away, so they take no part if some are.
pub fn add_stored(contenders: &mut Vec<Contender>, rules: &Rules, instances: &[PathBuf]) {
    if rules.reserve.is_some() {
        return;
    }
    let kind = rules.kind();
    for engine in stored::engines(instances, kind) {
        let is_taken = contenders.iter().any(|other| other.name == engine);
        let name = plain(&if is_taken {
            format!("stored {engine}")
        } else {
            engine.clone()
        });
        contenders.push(Contender {
            name,
            program: Program::Stored(engine, kind),
        });
    }
}

fn solve_arguments(name: &str) -> Result<Vec<String>, Diagnostic> {
    let known = Engine::EXACT
        .into_iter()
        .chain(Engine::HEURISTICS)
        .map(Engine::name)
        .collect_vec();
    if !known.contains(&name) {
        return Err(unknown(name, &known.join(", ")));
    }
    Ok(["solve", "--engine", name].map(String::from).into())
}

fn banks_arguments(name: &str) -> Result<Vec<String>, Diagnostic> {
    let heuristics = BankEngine::HEURISTICS.map(BankEngine::name);
    let words = match name.split_once(':') {
        None if name == "optimal" || heuristics.contains(&name) => vec!["banks", "--engine", name],
        Some(("greedy", window)) if window.parse::<NonZeroUsize>().is_ok() => {
            vec!["banks", "--engine", "greedy", "--window", window]
        }
        _ => {
            return Err(unknown(
                name,
                &format!("{}, or a window as in greedy:3", heuristics.join(", ")),
            ));
        }
    };
    Ok(words.into_iter().map(String::from).collect())
}

fn unknown(name: &str, known: &str) -> Diagnostic {
    let mut hint = format!("choose from {known}");
    if name.starts_with("llvm-") {
        hint += "; `compare` finds LLVM's solutions by itself, and `reduce` needs the source";
    }
    refusal(format!("unknown engine `{}`", plain(name)), hint)
}

fn external(External { name, command }: &External) -> Result<Contender, Diagnostic> {
    if name.trim().is_empty() || command.trim().is_empty() {
        let message = plain(&format!(
            "`--external {name}={command}` is not NAME=COMMAND"
        ));
        return Err(refusal(
            message,
            "write it as in --external 'mine=./allocate {}'",
        ));
    }
    Ok(Contender {
        name: plain(name.trim()),
        program: Program::External(command.clone()),
    })
}

impl Contender {
    pub fn is_external(&self) -> bool {
        !matches!(self.program, Program::Own(_))
    }

    pub fn is_stored(&self) -> bool {
        matches!(self.program, Program::Stored(..))
    }

    pub fn shell_command(&self) -> Option<&str> {
        if let Program::External(command) = &self.program {
            Some(command)
        } else {
            None
        }
    }

    pub fn allowance(&self, benchmark: &Benchmark) -> Allowance {
        let lines = benchmark.size as u64;
        Allowance {
            grace: Duration::from_secs(GRACE_SECONDS + lines / LINES_PER_SECOND),
            output_bytes: if self.is_external() {
                OUTPUT_BYTES.max(lines * OUTPUT_BYTES_PER_LINE)
            } else {
                u64::MAX
            },
        }
    }

    /// What stands in for a run, if the solutions are stored. It is read anew each time.
    pub fn stored(&self, benchmark: &Benchmark) -> Option<Transcript> {
        let Program::Stored(engine, kind) = &self.program else {
            return None;
        };
        let absent = || {
            serde_json::json!({ "format": 1, "unsupported": "no solution is stored" }).to_string()
        };
        let path = stored::solution_beside(&benchmark.path, engine, *kind);
        let text = if path.is_file() {
            std::fs::read_to_string(&path)
        } else {
            Ok(absent())
        };
        Some(Transcript::in_place_of_a_run(
            text.map_err(|error| error.to_string()),
        ))
    }

    /// Only an engine of ours needs the `executable`. Returns `None` if `stop` is cancelled first.
    pub fn run(
        &self,
        benchmark: &Benchmark,
        rules: &Rules,
        executable: Option<&Executable>,
        stop: &Budget,
    ) -> std::io::Result<Option<Transcript>> {
        let mut command = self.command(executable, benchmark, rules);
        let mut view = None;
        if self
            .shell_command()
            .is_some_and(|own| own.contains(RESOLVED))
        {
            let options = ResolveOptions {
                reserve: rules.reserve.clone(),
            };
            let text = match resolve(&benchmark.instance, &options, &rules.budget()) {
                Ok(text) => text,
                Err(error) => return Ok(Some(Transcript::in_place_of_a_run(Err(error.summary())))),
            };
            let file = view.insert(NamedTempFile::with_suffix(".json")?);
            file.write_all(text.as_bytes())?;
            command.arg(file.path());
        }
        let has_clock = self.is_external() || rules.effort.is_none();
        let limit = if has_clock {
            rules.time_limit
        } else {
            Duration::MAX
        };
        child::run(
            command,
            &benchmark.text,
            limit,
            self.allowance(benchmark),
            stop,
        )
    }

    fn command(
        &self,
        executable: Option<&Executable>,
        benchmark: &Benchmark,
        rules: &Rules,
    ) -> Command {
        let limit = rules.time_limit.as_secs_f64().to_string();
        match &self.program {
            Program::Own(words) => {
                let mut command = executable.expect("it was looked for").command();
                command.args(words).args(["-", "--json"]);
                command.arg(match rules.effort {
                    Some(effort) => format!("--effort={effort}"),
                    None => format!("--time-limit={limit}"),
                });
                // Bank selection has one thread.
                let threads = rules.threads.filter(|_| !rules.banks);
                command.args(threads.map(|count| format!("--threads={count}")));
                command.args(
                    rules
                        .reserve
                        .as_ref()
                        .map(|list| format!("--reserve={list}")),
                );
                command.args(rules.reorder.then_some("--reorder"));
                command
            }
            Program::Stored(..) => unreachable!("a stored solution is only read"),
            Program::External(script) => {
                // The path is a parameter of the script, so the shell never reads it as code.
                let mut script = script.clone();
                for (word, parameter) in [("{}", "\"$1\""), (RESOLVED, "\"$2\"")] {
                    script = script
                        .replace(&format!("'{word}'"), word)
                        .replace(&format!("\"{word}\""), word)
                        .replace(word, parameter);
                }
                let mut command = Command::new("sh");
                command.args(["-c", &script, "sh"]).arg(&benchmark.path);
                command.env("OPTIMAL_ALLOC_TIME_LIMIT", limit);
                command.env("OPTIMAL_ALLOC_PROBLEM", benchmark.problem.to_string());
                command
            }
        }
    }
}
