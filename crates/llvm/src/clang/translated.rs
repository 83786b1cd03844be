//! One function as an instance, with what LLVM made of it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use oa_core::instance::Instance;
use oa_core::problem::Kind;
use oa_solution::Solution;
use serde_json::{Value, json};

use super::{Exchange, Request};
use crate::Obstacle;
use crate::architecture::Architecture;
use crate::banks::{BankTranslation, Selected};
use crate::description::{Allocated, Function, Phase};
use crate::document::applicable;
use crate::translation::Translation;

/// Later passes make more of one choice of registers than of another, and only trying tells.
const RECOLOURINGS: [Option<u64>; 3] = [Some(0), Some(1), None];
const TIME_FOR_RECOLOURING: Duration = Duration::from_millis(100);
const UNFINISHED: &str = "an allocator that ran out of time or memory";

/// What the plugin wrote.
pub enum Description {
    Registers(Box<Function>),
    Banks(Selected),
}

enum EitherTranslation<'a> {
    Registers(Box<Translation<'a>>),
    Banks(Box<BankTranslation<'a>>),
}

pub struct TranslatedFunction<'a> {
    translation: EitherTranslation<'a>,
    /// By engine, what LLVM made of the function, once the checker has accepted it. `greedy` is
    /// the first.
    pub rivals: Vec<(String, Result<Solution, Obstacle>)>,
    /// Whether LLVM's `greedy` ends in an error, so that clang alone would not compile the
    /// function.
    pub defeats_greedy: bool,
}

impl Description {
    pub(super) fn read(exchange: &Exchange, request: &Request) -> Option<Self> {
        if request.banks {
            exchange.read("function").map(Self::Banks)
        } else {
            exchange.read("function").map(Self::Registers)
        }
    }

    pub(super) fn translate(
        &self,
        exchange: &Exchange,
        request: &Request,
    ) -> Result<TranslatedFunction<'_>, Obstacle> {
        match self {
            Self::Registers(function) => registers(exchange, request, function),
            Self::Banks(fast) => banks(exchange, request, fast),
        }
    }
}

impl TranslatedFunction<'_> {
    pub fn kind(&self) -> Kind {
        if matches!(self.translation, EitherTranslation::Banks(_)) {
            Kind::Banks
        } else {
            Kind::Allocation
        }
    }

    /// The instance, and its text.
    pub fn document(&self) -> (&Instance, &str) {
        match &self.translation {
            EitherTranslation::Registers(own) => (&own.instance, &own.text),
            EitherTranslation::Banks(own) => (&own.instance, &own.text),
        }
    }

    /// The translation, if its instructions may move.
    pub fn reorderable(&self) -> Option<&Translation<'_>> {
        match &self.translation {
            EitherTranslation::Registers(own) if own.can_reorder() => Some(own),
            _ => None,
        }
    }

    /// Ways to carry the solution out, all at its cost or less, and the likely best first. Only that
    /// one is looked for after the deadline.
    pub fn edits(
        &self,
        solution: &Solution,
        deadline: Option<Instant>,
    ) -> Result<Vec<Value>, Obstacle> {
        let own = match &self.translation {
            EitherTranslation::Registers(own) => own,
            EitherTranslation::Banks(own) => return Ok(vec![own.edits(solution)?]),
        };
        let allocation = applicable(&own.instance, solution)?;
        // Other registers could cost waves.
        if own.function.phase == Phase::Gpu {
            return Ok(vec![own.edits(allocation)?]);
        }
        let patience = deadline.map(|_| TIME_FOR_RECOLOURING);
        let renamed = RECOLOURINGS
            .iter()
            .map(|&seed| own.recoloured(allocation, seed, patience));
        let mut all = Vec::new();
        for candidate in renamed.chain([allocation.clone()]) {
            let edits = own.edits(&candidate)?;
            if !all.contains(&edits) {
                all.push(edits);
            }
            if deadline.is_some_and(|own| Instant::now() > own) {
                break;
            }
        }
        Ok(all)
    }

    /// Whether the plugin can measure the code that an allocation ends as. A GPU's says nothing of
    /// its waves.
    pub fn has_final_code(&self) -> bool {
        matches!(&self.translation, EitherTranslation::Registers(own) if own.function.phase != Phase::Gpu)
    }

    /// They have the plugin run LLVM's own pass, so that the function is just as clang makes it.
    pub fn edits_for_greedy(&self) -> Option<Value> {
        (self.kind() == Kind::Banks && !self.defeats_greedy)
            .then(|| json!({ "keeps_greedy": true }))
    }

    pub fn shortage(&self) -> Option<String> {
        if let EitherTranslation::Registers(own) = &self.translation {
            own.shortage()
        } else {
            None
        }
    }

    pub fn mappings_in(&self, solution: &Solution) -> BTreeSet<&'static str> {
        if let EitherTranslation::Banks(own) = &self.translation {
            own.mappings_in(solution)
        } else {
            BTreeSet::new()
        }
    }
}

fn missing(exchange: &Exchange, rival: &str) -> Obstacle {
    exchange.failure(rival).map_or(UNFINISHED.into(), |why| {
        format!("an allocator that fails: {why}")
    })
}

fn registers<'a>(
    exchange: &Exchange,
    request: &Request,
    function: &'a Function,
) -> Result<TranslatedFunction<'a>, Obstacle> {
    let translation = Translation::new(
        function,
        &request.pricing.on(function.architecture()),
        request.job.origin(),
    )?;
    let rival = |name: &String| {
        let engine = format!("llvm-{name}");
        let solution = match exchange.read::<Option<Vec<Vec<Allocated>>>>(name) {
            Some(Some(blocks)) => translation.recover(&blocks, &engine),
            Some(None) => Err("an allocator that has no phases".into()),
            None => Err(missing(exchange, name)),
        };
        (engine, solution)
    };
    Ok(TranslatedFunction {
        rivals: request.rivals.iter().map(rival).collect(),
        translation: EitherTranslation::Registers(Box::new(translation)),
        defeats_greedy: exchange.failure("greedy").is_some(),
    })
}

fn banks<'a>(
    exchange: &Exchange,
    request: &Request,
    fast: &'a Selected,
) -> Result<TranslatedFunction<'a>, Obstacle> {
    let greedy: Option<Selected> = exchange.read("greedy");
    let translation = BankTranslation::new(
        fast,
        greedy.as_ref(),
        &request.pricing.on(Architecture::of_triple(&fast.triple)),
        request.job.origin(),
    )?;
    let rivals =
        [("llvm-greedy", greedy.as_ref()), ("llvm-fast", Some(fast))].map(|(engine, selected)| {
            let selected = selected.ok_or_else(|| missing(exchange, "greedy"));
            (
                engine.into(),
                selected.and_then(|own| translation.recover(own, engine)),
            )
        });
    Ok(TranslatedFunction {
        rivals: rivals.into(),
        translation: EitherTranslation::Banks(Box::new(translation)),
        defeats_greedy: exchange.failure("greedy").is_some(),
    })
}
