//! Decides what a run achieved, believing only the checker.

use itertools::Itertools;
use oa_core::cost::{Breakdown, Cost};
use oa_core::status::Status;
use oa_host::plain;
use oa_solution::{Solution, check};
use serde_json::value::to_raw_value;

use super::benchmark::{Benchmark, Verbatim, problem_of};
use super::child::{Allowance, Ending, Transcript};
use super::contender::Contender;

const DETAIL_CHARACTERS: usize = 400;
/// So many of those come from the end of standard error.
const COMPLAINT_CHARACTERS: usize = 300;
/// The exit status of our engines after one.
const INTERNAL_ERROR: i32 = 5;

/// How an engine's run on one instance ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunOutcome {
    /// The checker accepted its allocation, at this cost.
    Solved(Breakdown),
    /// It proved that there is no allocation. Only our engines are believed in this.
    Infeasible,
    /// It found no allocation.
    Unsolved,
    /// It declined the instance.
    Unsupported,
    /// Its answer cannot be read, is to another problem, or fails the check.
    Invalid,
    /// It ended in an error.
    Crashed,
    /// It overran its time, or printed too much.
    Killed,
}

impl RunOutcome {
    /// As `results.csv` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Solved(_) => "solved",
            Self::Infeasible => "infeasible",
            Self::Unsolved => "unsolved",
            Self::Unsupported => "unsupported",
            Self::Invalid => "invalid",
            Self::Crashed => "crashed",
            Self::Killed => "killed",
        }
    }
}

/// One engine on one instance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EngineRun {
    /// The name of the engine.
    pub engine: String,
    /// How it ended.
    pub outcome: RunOutcome,
    /// The engine is one of ours, and it proved optimality or infeasibility.
    pub is_proved: bool,
    /// The engine is the reference, and the checker has confirmed a certificate of that.
    pub is_certified: bool,
    /// The bound that one of our engines proved.
    pub lower_bound: Option<Cost>,
    /// How long its process ran.
    pub seconds: f64,
    /// The peak memory of one of our engines, where the system tells it.
    pub peak_kib: Option<u64>,
    /// What went wrong, or what the engine noted.
    pub detail: String,
    /// The engine is one of ours, and it reported one, or gave an answer that the checker rejects.
    pub internal_error: Option<String>,
}

impl EngineRun {
    /// The checked cost, by kind.
    pub fn breakdown(&self) -> Option<Breakdown> {
        if let RunOutcome::Solved(breakdown) = self.outcome {
            Some(breakdown)
        } else {
            None
        }
    }

    /// The checked cost.
    pub fn cost(&self) -> Option<Cost> {
        self.breakdown().map(|breakdown| breakdown.total())
    }
}

/// A solution that the checker has no quarrel with, though it may have no allocation.
pub struct Answer {
    pub solution: Solution,
    outcome: RunOutcome,
    remark: String,
}

type Failure = (RunOutcome, String);

pub fn judge(benchmark: &Benchmark, contender: &Contender, transcript: &Transcript) -> EngineRun {
    let (outcome, detail, solution) = match answer(benchmark, contender, transcript) {
        Ok(Answer {
            solution,
            outcome,
            remark,
        }) => (outcome, remark, Some(solution)),
        Err((outcome, detail)) => (outcome, detail, None),
    };
    let status = solution.as_ref().map(Solution::status);
    let tidy = |text: &str| {
        plain(text)
            .split_whitespace()
            .join(" ")
            .chars()
            .take(DETAIL_CHARACTERS)
            .collect::<String>()
    };
    let has_panicked = outcome == RunOutcome::Crashed && transcript.stderr.contains("panicked at");
    let internal_error = match solution.as_ref().and_then(Solution::internal_error) {
        _ if contender.is_external() => None,
        None if outcome == RunOutcome::Invalid || has_panicked => Some(tidy(&detail)),
        reported => reported.map(tidy),
    };
    EngineRun {
        engine: contender.name.clone(),
        outcome,
        is_proved: matches!(status, Some(Status::Optimal | Status::Infeasible)),
        is_certified: false,
        lower_bound: solution.and_then(|solution| solution.lower_bound()),
        seconds: transcript.seconds,
        // An external command's own process may be just the shell.
        peak_kib: if contender.is_external() {
            None
        } else {
            transcript.peak_kib
        },
        detail: internal_error
            .as_ref()
            .map_or_else(|| tidy(&detail), |error| format!("internal error: {error}")),
        internal_error,
    }
}

pub fn has_crashed(contender: &Contender, transcript: &Transcript) -> bool {
    let is_silent = transcript.stdout.trim().is_empty();
    match transcript.ending {
        Ending::Exited(0) | Ending::Overdue | Ending::Flooded => false,
        Ending::Exited(3 | 4) => is_silent,
        Ending::Exited(INTERNAL_ERROR) => is_silent || contender.is_external(),
        Ending::Exited(_) | Ending::Signalled(_) => true,
    }
}

pub fn answer(
    benchmark: &Benchmark,
    contender: &Contender,
    transcript: &Transcript,
) -> Result<Answer, Failure> {
    let crash = |how: &str| {
        // A traceback has its cause at the end.
        let said = transcript.stderr.trim();
        let start = said.char_indices().nth_back(COMPLAINT_CHARACTERS);
        let parts = [how, &said[start.map_or(0, |own| own.0)..]];
        Err((
            RunOutcome::Crashed,
            parts.into_iter().filter(|part| !part.is_empty()).join(": "),
        ))
    };
    let Allowance {
        grace,
        output_bytes,
    } = contender.allowance(benchmark);
    match &transcript.ending {
        Ending::Overdue => {
            return Err((
                RunOutcome::Killed,
                format!("no answer {} s after the limit", grace.as_secs()),
            ));
        }
        Ending::Flooded => {
            return Err((
                RunOutcome::Killed,
                format!("over {} MiB of output", output_bytes >> 20),
            ));
        }
        Ending::Signalled(signal) => return crash(signal),
        Ending::Exited(status) if has_crashed(contender, transcript) => {
            return crash(&format!("exit status {status}"));
        }
        Ending::Exited(_) => {}
    }
    read(benchmark, &transcript.stdout, contender.is_external())
        .map_err(|why| (RunOutcome::Invalid, why))
}

fn read(benchmark: &Benchmark, text: &str, is_external: bool) -> Result<Answer, String> {
    let instance = &benchmark.instance;
    let mut solution = Solution::from_json(instance, text).map_err(|error| error.summary())?;
    let mut remark = solution.notes().join("; ");
    if is_external {
        let stated = solution.cost();
        drop(solution);
        solution = without_claims(benchmark, text)?;
        if let Some((stated, cost)) = stated
            .zip(solution.cost())
            .filter(|(stated, cost)| stated != cost)
        {
            remark = format!("it states a cost of {stated}, but the allocation costs {cost}");
        }
    }
    if solution.internal_error().is_some() && solution.cost().is_none() {
        return Ok(Answer {
            solution,
            outcome: RunOutcome::Crashed,
            remark,
        });
    }
    // Our engines do not state the problem if a limit ends them in reading or printing.
    let is_blank = !is_external && solution.status() == Status::Unknown;
    // The given order is one of all.
    solution.problem.reorder |= is_external && benchmark.problem["reorder"] == true;
    let problem = problem_of(instance, &solution)?;
    if problem != benchmark.problem && !is_blank {
        return Err(format!(
            "it answers another problem: {problem}, not {}",
            benchmark.problem
        ));
    }
    let outcome = match (solution.status(), solution.unsupported()) {
        (Status::Optimal | Status::Feasible, _) => {
            RunOutcome::Solved(check(instance, &solution).map_err(|fault| fault.to_string())?)
        }
        (Status::Infeasible, _) => RunOutcome::Infeasible,
        (_, Some(feature)) => {
            remark = feature.into();
            RunOutcome::Unsupported
        }
        _ => RunOutcome::Unsolved,
    };
    Ok(Answer {
        solution,
        outcome,
        remark,
    })
}

/// The solution with no bound, and with the status and the cost that its allocation earns.
fn without_claims(benchmark: &Benchmark, text: &str) -> Result<Solution, String> {
    let mut fields: Verbatim = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| error.to_string())?;
    fields.retain(|key, _| {
        !["status", "cost", "lower_bound", "internal_error"].contains(&key.as_str())
    });
    let parse = |fields: &Verbatim| {
        let text = serde_json::to_string(fields).expect("the keys are strings");
        Solution::from_json(&benchmark.instance, &text).map_err(|error| error.message().to_owned())
    };
    let (key, value) = if fields
        .get("blocks")
        .is_some_and(|blocks| blocks.get() != "null")
    {
        let breakdown =
            check(&benchmark.instance, &parse(&fields)?).map_err(|fault| fault.to_string())?;
        ("cost", to_raw_value(&breakdown.total()))
    } else {
        ("status", to_raw_value("unknown"))
    };
    fields.insert(key.into(), value.expect("numbers and strings are JSON"));
    parse(&fields)
}
