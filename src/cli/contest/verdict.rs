//! Decides what a run achieved, believing only the checker.

use itertools::Itertools;
use serde_json::value::to_raw_value;

use super::child::{Ending, GRACE, OUTPUT_BYTES, Transcript};
use super::contender::Contender;
use super::plain;
use super::subject::{Subject, Verbatim, problem_of};
use crate::cli::inputs::located;
use crate::{Breakdown, Cost, Solution, Status, check};

const DETAIL_CHARACTERS: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Solved(Breakdown),
    Infeasible,
    Unsolved,
    Unsupported,
    Invalid,
    Crashed,
    Killed,
}

impl Outcome {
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
pub struct Row {
    pub outcome: Outcome,
    /// The engine is one of ours, and it proved optimality or infeasibility.
    pub is_proved: bool,
    /// The bound that one of our engines proved.
    pub lower_bound: Option<Cost>,
    pub seconds: f64,
    pub peak_kib: Option<u64>,
    pub detail: String,
}

impl Row {
    pub fn breakdown(&self) -> Option<Breakdown> {
        if let Outcome::Solved(breakdown) = self.outcome { Some(breakdown) } else { None }
    }

    pub fn cost(&self) -> Option<Cost> {
        self.breakdown().map(|breakdown| breakdown.total())
    }
}

/// A solution that the checker has no quarrel with, though it may have no allocation.
pub struct Answer {
    pub solution: Solution,
    outcome: Outcome,
    remark: String,
}

type Failure = (Outcome, String);

pub fn judge(subject: &Subject, contender: &Contender, transcript: &Transcript) -> Row {
    let (outcome, detail, solution) = match answer(subject, contender, transcript) {
        Ok(Answer { solution, outcome, remark }) => (outcome, remark, Some(solution)),
        Err((outcome, detail)) => (outcome, detail, None),
    };
    let status = solution.as_ref().map(Solution::status);
    Row {
        outcome,
        is_proved: matches!(status, Some(Status::Optimal | Status::Infeasible)),
        lower_bound: solution.and_then(|solution| solution.lower_bound()),
        seconds: transcript.seconds,
        // An external command's own process may be just the shell.
        peak_kib: transcript.peak_kib.filter(|_| !contender.is_external()),
        detail: plain(&detail).split_whitespace().join(" ").chars().take(DETAIL_CHARACTERS).collect(),
    }
}

pub fn answer(subject: &Subject, contender: &Contender, transcript: &Transcript) -> Result<Answer, Failure> {
    let crash = |how: &str| {
        let parts = [how, transcript.stderr.trim()];
        Err((Outcome::Crashed, parts.into_iter().filter(|part| !part.is_empty()).join(": ")))
    };
    match &transcript.ending {
        Ending::Overdue => return Err((Outcome::Killed, format!("no answer {} s after the limit", GRACE.as_secs()))),
        Ending::Flooded => return Err((Outcome::Killed, format!("over {} MiB of output", OUTPUT_BYTES >> 20))),
        Ending::Signalled(signal) => return crash(signal),
        Ending::Exited(0) => {}
        Ending::Exited(3 | 4) if !transcript.stdout.trim().is_empty() => {}
        Ending::Exited(status) => return crash(&format!("exit status {status}")),
    }
    let answer = read(subject, &transcript.stdout, contender.is_external()).map_err(|why| (Outcome::Invalid, why))?;
    // The command outlives a panic of its search, and prints what it had.
    if answer.outcome == Outcome::Unsolved && transcript.stderr.contains("panicked at") {
        return crash("");
    }
    Ok(answer)
}

fn read(subject: &Subject, text: &str, is_external: bool) -> Result<Answer, String> {
    let instance = &subject.instance;
    let mut solution = Solution::from_json(instance, text).map_err(|error| located(&error))?;
    let mut remark = solution.notes().join("; ");
    if is_external {
        let stated = solution.cost();
        solution = without_claims(subject, text)?;
        if let Some((stated, cost)) = stated.zip(solution.cost()).filter(|(stated, cost)| stated != cost) {
            remark = format!("it states a cost of {stated}, but the allocation costs {cost}");
        }
    }
    let problem = problem_of(instance, &solution)?;
    if problem != subject.problem {
        return Err(format!("it answers another problem: {problem}, not {}", subject.problem));
    }
    let outcome = match (solution.status(), solution.unsupported()) {
        (Status::Optimal | Status::Feasible, _) => {
            Outcome::Solved(check(instance, &solution).map_err(|fault| fault.to_string())?)
        }
        (Status::Infeasible, _) => Outcome::Infeasible,
        (_, Some(feature)) => {
            remark = feature.into();
            Outcome::Unsupported
        }
        // Our engines withhold an allocation that their own check rejects.
        _ if !is_external && remark.starts_with("internal fault") => Outcome::Invalid,
        _ => Outcome::Unsolved,
    };
    Ok(Answer { solution, outcome, remark })
}

/// The solution with no bound, and with the status and the cost that its allocation earns.
fn without_claims(subject: &Subject, text: &str) -> Result<Solution, String> {
    let mut fields: Verbatim =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    fields.retain(|key, _| !["status", "cost", "lower_bound"].contains(&key.as_str()));
    let parse = |fields: &Verbatim| {
        let text = serde_json::to_string(fields).expect("the keys are strings");
        Solution::from_json(&subject.instance, &text).map_err(|error| error.message().to_owned())
    };
    let (key, value) = if fields.get("blocks").is_some_and(|blocks| blocks.get() != "null") {
        let breakdown = check(&subject.instance, &parse(&fields)?).map_err(|fault| fault.to_string())?;
        ("cost", to_raw_value(&breakdown.total()))
    } else {
        ("status", to_raw_value("unknown"))
    };
    fields.insert(key.into(), value.expect("numbers and strings are JSON"));
    parse(&fields)
}
