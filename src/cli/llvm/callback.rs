//! What the plugin runs for each function.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Exchange, Job, Request};
use crate::cli::{Exit, Refusal};
use crate::llvm::{Allocated, BankTranslation, Function, Obstacle, Selected, Translation};
use crate::solution::Kind;
use crate::{Instance, Solution};

const UNDESCRIBED: &str = "something that the plugin failed to describe";
const UNFINISHED: &str = "an allocator that failed or ran out of time";

#[derive(clap::Args)]
pub struct Callback {
    folder: PathBuf,
    #[arg(allow_hyphen_values = true)]
    function: String,
}

enum Translated<'a> {
    Registers(Box<Translation<'a>>),
    Banks(Box<BankTranslation<'a>>),
}

pub struct Subject<'a> {
    translated: Translated<'a>,
    /// By engine, what LLVM made of the function, once the checker has accepted it. `greedy` is the first.
    pub rivals: Vec<(String, Result<Solution, Obstacle>)>,
}

impl Subject<'_> {
    pub fn kind(&self) -> Kind {
        if matches!(self.translated, Translated::Banks(_)) { Kind::Banks } else { Kind::Allocation }
    }

    /// The instance, and its text.
    pub fn document(&self) -> (&Instance, &str) {
        match &self.translated {
            Translated::Registers(own) => (&own.instance, &own.text),
            Translated::Banks(own) => (&own.instance, &own.text),
        }
    }

    pub fn edits(&self, solution: &Solution) -> Result<serde_json::Value, Obstacle> {
        match &self.translated {
            Translated::Registers(own) => own.edits(solution),
            Translated::Banks(own) => own.edits(solution),
        }
    }

    pub fn mappings_in(&self, solution: &Solution) -> BTreeSet<&'static str> {
        if let Translated::Banks(own) = &self.translated { own.mappings_in(solution) } else { BTreeSet::new() }
    }
}

pub fn callback(Callback { folder, function: name }: &Callback) -> Result<Exit, Refusal> {
    let exchange = Exchange(folder);
    let request: Request =
        exchange.read("request").ok_or_else(|| Refusal::new("only the plugin runs this", "use `import` or `cc`"))?;
    let (function, fast) =
        if request.banks { (None, exchange.read("function")) } else { (exchange.read("function"), None) };
    let subject = match (&function, &fast) {
        (Some(function), _) => registers(&exchange, &request, function),
        (_, Some(fast)) => banks(&exchange, &request, fast),
        _ => Err(UNDESCRIBED.into()),
    };
    match &request.job {
        Job::Import(job) => job.run(&exchange, name, subject),
        Job::Compile(job) => job.run(&exchange, name, subject),
    }
    .map(|()| Exit::Success)
}

fn registers<'a>(exchange: &Exchange, request: &Request, function: &'a Function) -> Result<Subject<'a>, Obstacle> {
    let translation = Translation::new(function, &request.pricing.on(&function.triple), request.job.origin())?;
    let rival = |name: &String| {
        let engine = format!("llvm-{name}");
        let solution = match exchange.read::<Option<Vec<Vec<Allocated>>>>(name) {
            Some(Some(blocks)) => translation.recover(&blocks, &engine),
            Some(None) => Err("an allocator that has no phases".into()),
            None => Err(UNFINISHED.into()),
        };
        (engine, solution)
    };
    Ok(Subject {
        rivals: request.rivals.iter().map(rival).collect(),
        translated: Translated::Registers(Box::new(translation)),
    })
}

fn banks<'a>(exchange: &Exchange, request: &Request, fast: &'a Selected) -> Result<Subject<'a>, Obstacle> {
    let greedy: Option<Selected> = exchange.read("greedy");
    let translation =
        BankTranslation::new(fast, greedy.as_ref(), &request.pricing.on(&fast.triple), request.job.origin())?;
    let rivals = [("llvm-greedy", greedy.as_ref()), ("llvm-fast", Some(fast))].map(|(engine, selected)| {
        (engine.into(), selected.ok_or(UNFINISHED.into()).and_then(|own| translation.recover(own, engine)))
    });
    Ok(Subject { rivals: rivals.into(), translated: Translated::Banks(Box::new(translation)) })
}
