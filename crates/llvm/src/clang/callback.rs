//! What the plugin runs for each function.

use std::path::Path;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use oa_core::format::Diagnostic;
use oa_core::internal::caught;
use oa_host::refusal;
use oa_search::watch::solver_thread;
use serde_json::Value;

use super::log::Event;
use super::translated::Description;
use super::{Exchange, Job, Request};
use crate::Obstacle;
use crate::cc::Contest;

pub struct Answer {
    pub outcome: Value,
    /// Without any, LLVM takes the function.
    pub edits: Option<Value>,
    /// If the edits are candidates, the plugin measures each and calls again.
    pub contest: Option<Contest>,
}

/// Why a function has no answer.
enum Failure {
    Obstacle(Obstacle),
    Internal(String),
    Refusal(Diagnostic),
}

/// The work is done on a thread that can be abandoned, so that the time limit holds in translation
/// too.
pub fn callback(folder: &Path, function: &str) -> Result<(), Diagnostic> {
    let (start, exchange) = (Instant::now(), Exchange(folder));
    let mut request: Request = exchange
        .read("request")
        .ok_or_else(|| refusal("only the plugin runs this", "use `import` or `cc`"))?;
    if let Some(contest) = exchange.read::<Contest>("contest") {
        return conclude(&exchange, contest.decide(&exchange, request.pricing), start);
    }
    if let Job::Compile(job) = &mut request.job {
        job.allot(&exchange, function)?;
    }
    let patience = match &request.job {
        Job::Compile(job) if exchange.failure("greedy").is_none() => job.patience(),
        _ => None,
    };
    let ((finish, finished), folder, function) =
        (channel(), folder.to_owned(), function.to_owned());
    let work = move || {
        let ending = caught(|| answer(&Exchange(&folder), &request, &function, start));
        _ = finish.send(ending.unwrap_or_else(|panic| Err(Failure::Internal(panic))));
    };
    let ending = match solver_thread().spawn(work) {
        Ok(_) => finished.recv_timeout(patience.unwrap_or(Duration::MAX)),
        Err(error) => Ok(Err(Failure::Obstacle(format!(
            "a search that cannot start: {error}"
        )))),
    };
    let event = match ending {
        Ok(Ok(answer)) => return conclude(&exchange, answer, start),
        Ok(Err(Failure::Obstacle(obstacle))) => Event::Obstacle(obstacle),
        Ok(Err(Failure::Internal(error))) => Event::InternalError(error),
        Ok(Err(Failure::Refusal(error))) => return Err(error),
        Err(_) => Event::Obstacle("the time limit".into()),
    };
    exchange.log(&event)?;
    exchange.log(&Event::Seconds(start.elapsed().as_secs_f64()))
}

fn conclude(exchange: &Exchange, answer: Answer, start: Instant) -> Result<(), Diagnostic> {
    if let Some(edits) = &answer.edits {
        exchange.write("edits", edits)?;
    }
    if let Some(contest) = &answer.contest {
        exchange.write("contest", contest)?;
    }
    exchange.log(&Event::Outcome(answer.outcome))?;
    exchange.log(&Event::Seconds(start.elapsed().as_secs_f64()))
}

fn answer(
    exchange: &Exchange,
    request: &Request,
    function: &str,
    start: Instant,
) -> Result<Answer, Failure> {
    let Some(description) = Description::read(exchange, request) else {
        let why = exchange
            .failure("function")
            .unwrap_or("it left nothing that can be read".into());
        return Err(Failure::Internal(format!(
            "the plugin failed to describe the function: {why}"
        )));
    };
    let translated = description
        .translate(exchange, request)
        .map_err(Failure::Obstacle)?;
    match &request.job {
        Job::Import(job) => job.run(function, &translated).map_err(Failure::Refusal),
        Job::Compile(job) => Ok(job.run(&translated, start)),
        Job::Duel(job) => match job.run(&translated) {
            Ok(answer) => answer.map_err(Failure::Obstacle),
            Err(error) => Err(Failure::Internal(error.message().into())),
        },
    }
}
