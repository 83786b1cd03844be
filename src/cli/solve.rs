//! `optimal-alloc solve`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use optimal_alloc::{Budget, Engine, Fault, Options, SatSolver, Status};
use tempfile::NamedTempFile;

use super::{Exit, Refusal, is_standard_stream, print, read_instance, watch};

#[derive(clap::Args)]
pub struct Arguments {
    /// The instance file, or `-` for standard input
    instance: PathBuf,
    /// How to search
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    engine: Engine,
    /// The SAT solver of the `sat` and `auto` engines
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    sat_solver: SatSolver,
    /// Stop after so long, with the best allocation and bound so far
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds, allow_negative_numbers = true)]
    time_limit: Duration,
    /// Take registers away, such as `x9..x17,x24`
    #[arg(long, value_name = "REGISTERS")]
    reserve: Option<String>,
    /// Vary the solvers' choices
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// Print the solution as JSON, not as a listing
    #[arg(long)]
    json: bool,
    /// Also write the solution to this file, as JSON; `-` is the same as `--json`
    #[arg(short, long, value_name = "SOLUTION")]
    output: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse::<f64>().ok().filter(|&seconds| seconds >= 0.0);
    let seconds = seconds.ok_or("expected a number of seconds, such as 10 or 0.5")?;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

pub fn run(arguments: &Arguments) -> Result<Exit, Refusal> {
    let budget = Budget::default().with_time_limit(arguments.time_limit);
    let instance = Arc::new(read_instance(&arguments.instance)?);
    let file = arguments.output.as_deref().filter(|path| !is_standard_stream(path));
    let prints_json = arguments.json || arguments.output.as_deref().is_some_and(is_standard_stream);
    if let Some(path) = file {
        check_writable(path, &arguments.instance)?;
    }
    let mut options = Options::default();
    options.engine = arguments.engine;
    options.sat_solver = arguments.sat_solver;
    options.seed = arguments.seed;
    options.reserve.clone_from(&arguments.reserve);
    let solution = watch::solve(instance.clone(), options, budget)?;

    let rejected =
        |fault: Fault| Refusal::new(format!("the checker rejected the result: {fault}"), "please report this");
    let json = solution.to_json(&instance).map_err(rejected)?;
    let stored = file.map(|path| store(path, &json).map_err(|error| unwritable(path, &error)));
    print(if prints_json { json } else { solution.listing(&instance).map_err(rejected)? })?;
    stored.transpose()?;
    Ok(match solution.status() {
        Status::Optimal | Status::Feasible => Exit::Success,
        Status::Infeasible => Exit::Infeasible,
        _ => Exit::Unknown,
    })
}

/// Fails before the search does its work, not after.
fn check_writable(path: &Path, instance: &Path) -> Result<(), Refusal> {
    if path.is_dir() || path.canonicalize().is_ok_and(|path| instance.canonicalize().is_ok_and(|other| other == path)) {
        let what = if path.is_dir() { "a folder" } else { "the instance itself" };
        return Err(Refusal::new(format!("`{}` is {what}", path.display()), "give `-o` a file of its own"));
    }
    if is_device(path) { Ok(()) } else { draft_beside(path).map(drop).map_err(|error| unwritable(path, &error)) }
}

fn store(path: &Path, json: &str) -> std::io::Result<()> {
    if is_device(path) {
        return std::fs::write(path, format!("{json}\n"));
    }
    // Through a link, the file that it names is replaced.
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let mut draft = draft_beside(&path)?;
    writeln!(draft, "{json}")?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

/// Renaming over `/dev/null` or a pipe would destroy it.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn draft_beside(path: &Path) -> std::io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new(""));
    tempfile::Builder::new().make_in(folder, |draft| std::fs::File::create_new(draft))
}

fn unwritable(path: &Path, error: &std::io::Error) -> Refusal {
    Refusal::new(format!("cannot write `{}`: {error}", path.display()), "check that the folder exists and has room")
}
