//! Allocates one function, and offers what could beat LLVM's own allocation.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use oa_core::atomic::{self, Survives};
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_core::problem::{Kind, Problem};
use oa_core::status::Status;
use oa_search::explain::{ExplainOptions, explain};
use oa_search::supervision::Limit;
use oa_search::watch::{punctual, selecting_banks, solving};
use oa_search::{BankOptions, Engine, Options};
use oa_solution::{Solution, check};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::report::{BankReport, FunctionReport};
use super::{Contest, reordering, schedule};
use crate::Obstacle;
use crate::clang::callback::Answer;
use crate::clang::exchange::Exchange;
use crate::clang::toolchain::cache_folder;
use crate::clang::translated::TranslatedFunction;

/// A short limit may end before the first allocation, which takes little longer.
const TIME_FOR_A_FIRST: Duration = Duration::from_millis(500);
/// After the time limit: for the search to return, for a first allocation, and for its edits.
const GRACE: Duration = Duration::from_millis(1500);
/// A search of more instructions starts from LLVM's allocation. Any other never sees that, and so
/// has its bound tested by it.
const MOST_FROM_SCRATCH: usize = 150;
/// Under `--reorder`, LLVM's order gets one of so many parts of the limit.
const PARTS_FOR_GIVEN_ORDER: u32 = 3;
const NO_SHARE: &str = "the file's time limit left it no share";

#[derive(Serialize, Deserialize)]
pub struct CompileJob {
    pub limit: Limit,
    pub file_limit: Option<Duration>,
    /// This function's share of the file's limit.
    pub granted: Option<Duration>,
    pub keeps_ours: bool,
    pub threads: Option<NonZeroUsize>,
    /// The hash of the command's code. Without one, nothing is cached.
    pub build: Option<String>,
}

/// Ways to edit a function.
struct Candidates {
    /// Those in LLVM's order, if the best have another.
    given: Vec<Value>,
    best: Vec<Value>,
}

/// Why a function does not get our allocation.
enum Setback {
    Obstacle(Obstacle),
    InternalError(String),
    /// LLVM's allocation is the cheaper, or has no price and cannot be measured either.
    Outdone,
}

impl From<Obstacle> for Setback {
    fn from(obstacle: Obstacle) -> Self {
        Self::Obstacle(obstacle)
    }
}

impl From<Diagnostic> for Setback {
    fn from(error: Diagnostic) -> Self {
        let message = error.message().into();
        if error.is_internal() {
            Self::InternalError(message)
        } else {
            Self::Obstacle(message)
        }
    }
}

/// LLVM's allocation is one in any order too.
fn test_claims(ours: &Solution, report: &FunctionReport) -> Result<(), Setback> {
    if let Some(error) = ours.internal_error() {
        return Err(Setback::InternalError(error.into()));
    }
    match report.greedy_cost {
        Some(cost) if ours.status == Status::Infeasible || Some(cost) < ours.lower_bound => {
            let error = format!("LLVM's allocation, of cost {cost}, refutes our proof");
            Err(Setback::InternalError(error))
        }
        _ => Ok(()),
    }
}

impl CompileJob {
    /// Takes the function's share of the file's limit, if there is one.
    pub fn allot(&mut self, exchange: &Exchange, function: &str) -> Result<(), Diagnostic> {
        if let (Some(whole), Limit::Time(most)) = (self.file_limit, self.limit) {
            self.granted = Some(schedule::grant(exchange, function, whole)?.min(most));
        }
        Ok(())
    }

    fn own_limit(&self) -> Limit {
        self.granted.map_or(self.limit, Limit::Time)
    }

    /// After so long, the function goes to LLVM whatever we are doing.
    pub fn patience(&self) -> Option<Duration> {
        match self.own_limit() {
            Limit::Time(limit) => limit.checked_add(GRACE),
            Limit::Effort(_) => None,
        }
    }

    /// The time limit counts from `start`.
    pub fn run(&self, translated: &TranslatedFunction, start: Instant) -> Answer {
        let greedy = &translated.rivals[0].1;
        let mut report = FunctionReport {
            instructions: Some(translated.document().0.program.insts.len()),
            greedy_cost: greedy.as_ref().ok().and_then(Solution::cost),
            greedy_obstacle: greedy.as_ref().err().cloned(),
            ..FunctionReport::default()
        };
        let (edits, contest) = match self.allocate(translated, start, &mut report) {
            Ok(Candidates { given, best }) if self.holds_contest(translated) => {
                let contest = Contest {
                    report: report.clone(),
                    candidates: given.len() + best.len(),
                    in_given_order: given.len(),
                };
                let candidates = [given, best].concat();
                (Some(json!({ "candidates": candidates })), Some(contest))
            }
            Ok(candidates) => (candidates.best.into_iter().next(), None),
            Err(setback) => {
                match setback {
                    Setback::Obstacle(obstacle) => report.obstacle = Some(obstacle),
                    Setback::InternalError(error) => report.fail(error),
                    Setback::Outdone => {}
                }
                if !translated.defeats_greedy {
                    report.take_greedy();
                }
                (translated.edits_for_greedy(), None)
            }
        };
        Answer {
            outcome: json!(report),
            edits,
            contest,
        }
    }

    /// Whether the final code decides. Otherwise the prices of the allocations do.
    fn holds_contest(&self, translated: &TranslatedFunction) -> bool {
        translated.has_final_code() && !translated.defeats_greedy && !self.keeps_ours
    }

    fn allocate(
        &self,
        translated: &TranslatedFunction,
        start: Instant,
        report: &mut FunctionReport,
    ) -> Result<Candidates, Setback> {
        let is_by_price =
            !translated.has_final_code() && !translated.defeats_greedy && !self.keeps_ours;
        if is_by_price && report.greedy_cost.is_none() {
            return Err(Setback::Outdone);
        }
        if self.granted == Some(Duration::ZERO) && !translated.defeats_greedy {
            report.notes.push(NO_SHARE.into());
            return Err(Setback::Outdone);
        }
        let given = self.recall_or(translated, false, report, || self.search(translated, start))?;
        test_claims(&given, report)?;
        let mut ours = given.clone();
        if let Some(translation) = translated.reorderable()
            && given.allocation.is_some()
        {
            let search =
                || reordering::search(translation, &given, &self.options(), &self.budget(start));
            ours = self.recall_or(translated, true, report, search)?;
            test_claims(&ours, report)?;
            report.reordered_blocks = ours.allocation.as_ref().map(|own| own.orders.len());
            let has_moved = report.reordered_blocks > Some(0);
            report.given_cost = if has_moved { given.cost } else { ours.cost };
        }
        (report.lower_bound, report.notes) = (ours.lower_bound, ours.notes.clone());
        report.our_cost = ours.cost;
        if ours.status == Status::Infeasible {
            report.status = Some(ours.status.name().into());
            let why = translated
                .shortage()
                .unwrap_or_else(|| self.conflict(translated, start));
            return Err(format!("constraints that are proved infeasible: {why}").into());
        }
        let is_dearer = is_by_price && report.greedy_cost < ours.cost;
        if let Ok(greedy) = &translated.rivals[0].1
            && (ours.cost.is_none() || is_dearer)
        {
            report.banks = BankReport::new(translated, greedy);
            return Err(Setback::Outdone);
        }
        let deadline = self
            .patience()
            .and_then(|all| start.checked_add(all - GRACE * 2 / 3));
        let mut candidates = Candidates {
            given: Vec::new(),
            best: translated.edits(&ours, deadline)?,
        };
        if report.reordered_blocks > Some(0) && self.holds_contest(translated) {
            candidates.given = translated.edits(&given, deadline)?;
        }
        report.take(ours.engine.clone(), ours.cost);
        report.banks = BankReport::new(translated, &ours);
        Ok(candidates)
    }

    fn conflict(&self, translated: &TranslatedFunction, start: Instant) -> String {
        let mut options = ExplainOptions::default();
        options.threads = self.threads;
        let explained = explain(
            translated.document().0.clone(),
            &options,
            &self.budget(start),
        );
        let conflict = explained.ok().and_then(|explanation| explanation.conflict);
        let Some(conflict) = conflict.filter(|conflict| !conflict.instructions.is_empty()) else {
            return "the budget ended before their conflict was found".into();
        };
        let lines = conflict
            .instructions
            .iter()
            .map(|member| format!("`{}`", member.line.text))
            .join(", ");
        let reasons = conflict
            .reasons
            .iter()
            .map(|reason| format!("; {reason}"))
            .join("");
        format!("the conflict is in {lines}{reasons}")
    }

    fn recall_or(
        &self,
        translated: &TranslatedFunction,
        reorder: bool,
        report: &mut FunctionReport,
        search: impl FnOnce() -> Result<Solution, Diagnostic>,
    ) -> Result<Solution, Diagnostic> {
        let Some(file) = self.cache_file(translated, reorder) else {
            return search();
        };
        let (instance, problem) = (
            translated.document().0,
            Problem {
                kind: translated.kind(),
                reorder,
                ..Problem::default()
            },
        );
        let is_worth_keeping =
            |own: &Solution| own.allocation.is_some() && own.internal_error().is_none();
        let is_valid = |own: &Solution| {
            is_worth_keeping(own) && own.problem == problem && check(instance, own).is_ok()
        };
        if let Some(cached) = Solution::read(instance, &file).ok().filter(is_valid) {
            report.cached = true;
            return Ok(cached);
        }
        let solution = search()?;
        if is_worth_keeping(&solution)
            && let Ok(text) = solution.to_json(instance)
        {
            let folder = file.parent().expect("it is in the cache");
            // A cache that cannot be written only costs time.
            _ = std::fs::create_dir_all(folder)
                .and_then(|()| atomic::replace(&file, folder, text.as_bytes(), Survives::Kill));
        }
        Ok(solution)
    }

    fn budget(&self, start: Instant) -> Budget {
        let left = match self.own_limit() {
            Limit::Time(limit) => Limit::Time(limit.saturating_sub(start.elapsed())),
            effort => effort,
        };
        left.budget(&Budget::default())
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.threads = self.threads;
        options
    }

    fn search(
        &self,
        translated: &TranslatedFunction,
        start: Instant,
    ) -> Result<Solution, Diagnostic> {
        let instance = &Arc::new(translated.document().0.clone());
        if translated.kind() == Kind::Banks {
            let search = selecting_banks(BankOptions::default());
            return punctual(instance, &self.budget(start), search);
        }
        let mut options = self.options();
        if instance.program.insts.len() > MOST_FROM_SCRATCH {
            options.start = translated.rivals[0].1.clone().ok();
        }
        let parts = if translated.reorderable().is_some() {
            PARTS_FOR_GIVEN_ORDER
        } else {
            1
        };
        let budget = &self.budget(start).share(parts);
        let found = punctual(instance, budget, solving(options.clone()))?;
        if found.status != Status::Unknown || found.internal_error().is_some() {
            return Ok(found);
        }
        // Where LLVM has no allocation, giving up would fail the build.
        let may_give_up = matches!(self.limit, Limit::Time(_)) && !translated.defeats_greedy;
        let budget = if may_give_up {
            Budget::default().with_time_limit(TIME_FOR_A_FIRST)
        } else {
            Budget::default()
        };
        options.engine = Engine::Greedy;
        punctual(instance, &budget, solving(options))
    }

    /// The instance's text has its dependences, but not the times that an order was held to.
    fn cache_file(&self, translated: &TranslatedFunction, reorder: bool) -> Option<PathBuf> {
        let times = translated
            .reorderable()
            .filter(|_| reorder)
            .map(|own| own.times());
        let key = format!(
            "{} {:?} {:?} {times:?} {}",
            self.build.as_ref()?,
            self.limit,
            self.file_limit,
            translated.document().1
        );
        Some(
            cache_folder()
                .join("allocations")
                .join(format!("{}.json", hex::encode(Sha256::digest(key)))),
        )
    }
}
