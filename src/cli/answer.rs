//! What `solve` and `banks` share: the instance, the time limit, and where the solution goes.

use std::path::{Path, PathBuf};

use oa_host::output::{FileGuard, is_same_file, is_standard_stream, store};
use oa_search::watch::{SearchFn, render};

use super::limits::Limits;
use super::{Exit, complain, internal, print, progress, read_instance_within, refusal, sound};
use crate::{Diagnostic, Fault, Instance, Solution};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The instance file, or `-` for standard input
    instance: PathBuf,
    #[command(flatten)]
    limits: Limits,
    /// Print the solution as JSON, not as a listing
    #[arg(long)]
    json: bool,
    /// Also write the solution to this file, as JSON; `-` is the same as `--json`
    #[arg(short, long, value_name = "SOLUTION")]
    output: Option<PathBuf>,
    /// Also write a certificate of the lower bound, or of infeasibility, for `check` to confirm
    #[arg(long, value_name = "FILE")]
    pub certificate: Option<PathBuf>,
    /// Show where the time went, on standard error
    #[arg(long)]
    stats: bool,
}

/// The files that only `solve` has.
#[derive(Default)]
pub struct Extras<'a> {
    pub start: Option<&'a Path>,
    pub chart: Option<&'a Path>,
}

pub fn run(
    arguments: &Arguments,
    Extras { start, chart }: Extras,
    search: impl SearchFn,
) -> Result<Exit, Diagnostic> {
    let budget = arguments.limits.budget();
    let instance = std::sync::Arc::new(read_instance_within(&arguments.instance, &budget)?);
    let mut file = arguments
        .output
        .as_deref()
        .filter(|path| !is_standard_stream(path));
    let prints_json = arguments.json || arguments.output.as_deref().is_some_and(is_standard_stream);
    if chart.is_some_and(is_standard_stream) {
        return Err(refusal(
            "`--svg` needs a file of its own",
            "name one, such as `chart.svg`",
        ));
    }
    let certificate = arguments.certificate.as_deref();
    if certificate.is_some_and(is_standard_stream) {
        return Err(refusal(
            "`--certificate` needs a file of its own",
            "name one, such as `certificate.json`",
        ));
    }
    let mut guard = FileGuard::reading(&arguments.instance, &instance);
    // The solution may take the place of its start, and the other files may not.
    if let Some(file) = file {
        guard.claim(file)?;
    }
    if let Some(start) = start {
        guard.protect(start, "the solution to start from");
    }
    for path in [chart, certificate].into_iter().flatten() {
        guard.claim(path)?;
    }
    let solution = progress::search(instance.clone(), &budget, search)?;
    if arguments.stats {
        complain(budget.stats());
    }

    let rejected = |fault: Fault| internal(format!("the checker rejected the result: {fault}"));
    let text = |write: fn(&Solution, &Instance) -> Result<String, Fault>| {
        let (instance, solution) = (instance.clone(), solution.clone());
        render(&budget.holding(instance.bytes), move || {
            write(&solution, &instance)
        })?
        .map_err(rejected)
    };
    // A search is no worse than its start once it has that, but it can end sooner.
    if let Some((path, start)) = file.zip(start)
        && solution.cost().is_none()
        && may_hold(path, start)
    {
        complain(format!(
            "warning: there is no allocation, so `{}` is left as it was",
            path.display()
        ));
        file = None;
    }
    let json = (prints_json || file.is_some())
        .then(|| text(Solution::to_json))
        .transpose()?;
    let stored = file
        .zip(json.as_ref())
        .map(|(path, json)| store(path, json));
    match json {
        Some(json) if prints_json => print(json)?,
        _ => print(text(Solution::listing)?)?,
    }
    let drawn = chart.map(|path| store(path, &text(Solution::chart)?));
    let proved = certificate.zip(solution.certificate());
    let proved = proved.map(|(path, own)| store(path, &own.to_json()));
    let written = [stored, proved, drawn]
        .into_iter()
        .flatten()
        .collect::<Result<(), _>>();
    if solution.internal_error().is_some()
        && let Err(error) = &written
    {
        complain(error);
    }
    sound(solution.internal_error())?;
    written?;
    Ok(solution.status().into())
}

/// What comes through a pipe may have come from any file.
fn may_hold(file: &Path, start: &Path) -> bool {
    let is_piped = is_standard_stream(start) || !start.is_file();
    file.is_file() && (is_piped || is_same_file(start, file))
}
