//! `optimal-alloc check`

use std::path::PathBuf;

use optimal_alloc::{Breakdown, Cost, Solution, check};
use serde::Serialize;

use super::{Exit, Refusal, STANDARD_INPUT, is_standard_stream, print, read_instance};

#[derive(clap::Args)]
pub struct Arguments {
    /// The instance file, or `-` for standard input
    instance: PathBuf,
    /// The solution file, or `-` for standard input
    solution: PathBuf,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

/// The status and the bound are the solution's own claims, which fit its cost but are not proved again.
#[derive(Serialize)]
struct Verdict {
    valid: bool,
    status: String,
    cost: Option<Cost>,
    lower_bound: Option<Cost>,
    breakdown: Option<Breakdown>,
    fault: Option<Reason>,
}

#[derive(Serialize)]
struct Reason {
    kind: &'static str,
    message: String,
}

pub fn run(arguments: &Arguments) -> Result<Exit, Refusal> {
    if is_standard_stream(&arguments.instance) && is_standard_stream(&arguments.solution) {
        return Err(Refusal::new("the instance and the solution are both `-`", "give one of them as a file"));
    }
    let instance = read_instance(&arguments.instance)?;
    let solution = if is_standard_stream(&arguments.solution) {
        Solution::from_reader(&instance, std::io::stdin(), STANDARD_INPUT)?
    } else {
        Solution::read(&instance, &arguments.solution)?
    };
    let result = check(&instance, &solution);
    let breakdown = result.as_ref().ok().copied();
    let verdict = Verdict {
        valid: result.is_ok(),
        status: if result.is_ok() { solution.status().to_string() } else { "unknown".into() },
        cost: breakdown.map(|breakdown| breakdown.total()),
        lower_bound: breakdown.and(solution.lower_bound()),
        breakdown,
        fault: result.as_ref().err().map(|fault| Reason { kind: fault.kind().name(), message: fault.to_string() }),
    };
    print(match &result {
        _ if arguments.json => serde_json::to_string_pretty(&verdict).expect("a verdict has only string keys"),
        Ok(breakdown) if verdict.lower_bound > Some(Cost::ZERO) => {
            format!("valid: cost {}\n{breakdown}\nnote: the lower bound is the solution's own claim", breakdown.total())
        }
        Ok(breakdown) => format!("valid: cost {}\n{breakdown}", breakdown.total()),
        Err(fault) => format!("invalid: {fault}"),
    })?;
    Ok(if verdict.valid { Exit::Success } else { Exit::CheckFailed })
}
