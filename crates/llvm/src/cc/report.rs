//! What `cc` says about each function.

use std::collections::BTreeSet;

use oa_core::cost::Cost;
use oa_core::problem::Kind;
use oa_core::status::Status;
use oa_host::plain;
use oa_search::supervision::{Progress, ProgressObserver};
use oa_solution::{Solution, check};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::contest::FinalCode;
use crate::Obstacle;
use crate::banks::MOVE_COST;
use crate::clang::log::{FunctionLog, internal_error_warning};
use crate::clang::translated::TranslatedFunction;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FunctionReport {
    pub function: String,
    /// Why the function was left to LLVM, unless a comparison decided.
    pub obstacle: Option<Obstacle>,
    pub internal_error: Option<String>,
    pub instructions: Option<usize>,
    pub status: Option<String>,
    /// Whose allocation the function has.
    pub engine: Option<String>,
    pub cost: Option<Cost>,
    pub lower_bound: Option<Cost>,
    /// What the search reached, whoever's allocation the function has.
    pub our_cost: Option<Cost>,
    /// Under `--reorder`: what it reached in LLVM's order, and how many blocks now have another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given_cost: Option<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reordered_blocks: Option<usize>,
    pub greedy_cost: Option<Cost>,
    pub greedy_obstacle: Option<Obstacle>,
    pub our_code: Option<FinalCode>,
    pub greedy_code: Option<FinalCode>,
    pub notes: Vec<String>,
    pub cached: bool,
    pub seconds: f64,
    #[serde(flatten, skip_deserializing)]
    pub banks: Option<BankReport>,
}

#[derive(Clone, Serialize)]
pub struct BankReport {
    moves: Option<Cost>,
    greedy_moves: Option<Cost>,
    fast_moves: Option<Cost>,
    mappings: BTreeSet<&'static str>,
}

impl FunctionReport {
    /// Records whose allocation the function gets.
    pub fn take(&mut self, engine: Option<String>, cost: Option<Cost>) {
        let is_proved = cost.is_some() && cost == self.lower_bound;
        let status = if is_proved {
            Status::Optimal
        } else {
            Status::Feasible
        };
        (self.status, self.engine, self.cost) = (Some(status.name().into()), engine, cost);
    }

    /// After [`Self::take`] of a reordered allocation.
    pub fn take_given_order(&mut self) {
        self.reordered_blocks = self.reordered_blocks.and(Some(0));
        self.take(self.engine.clone(), self.given_cost);
    }

    pub fn take_greedy(&mut self) {
        self.reordered_blocks = self.reordered_blocks.and(Some(0));
        self.take(Some("llvm-greedy".into()), self.greedy_cost);
    }

    pub fn fail(&mut self, internal_error: String) {
        (self.status, self.lower_bound) = (None, None);
        self.obstacle = Some("an internal error".into());
        self.notes = vec![format!("internal fault: {internal_error}")];
        self.internal_error = Some(internal_error);
    }
}

impl BankReport {
    pub fn new(translated: &TranslatedFunction, applied: &Solution) -> Option<Self> {
        if translated.kind() != Kind::Banks {
            return None;
        }
        let moves = |solution: &Solution| {
            let cost = check(translated.document().0, solution)
                .ok()?
                .cross_bank_moves;
            Some(Cost::from_thousandths(cost.thousandths() / MOVE_COST))
        };
        let [greedy_moves, fast_moves] =
            [0, 1].map(|rival| translated.rivals[rival].1.as_ref().ok().and_then(moves));
        Some(Self {
            moves: moves(applied),
            greedy_moves,
            fast_moves,
            mappings: translated.mappings_in(applied),
        })
    }
}

/// The callback's report, unless something later made it untrue.
pub fn final_report(
    FunctionLog {
        function,
        outcome,
        obstacle,
        internal_error,
        seconds,
    }: FunctionLog,
) -> Value {
    let is_overruled = obstacle.is_some() || internal_error.is_some();
    let earlier_error = outcome
        .as_ref()
        .and_then(|own| own["internal_error"].as_str().map(String::from));
    let mut bare = FunctionReport {
        obstacle,
        ..FunctionReport::default()
    };
    if let Some(error) = earlier_error.or(internal_error) {
        bare.fail(error);
    }
    let mut report = match outcome {
        Some(outcome) if !is_overruled => outcome,
        _ => json!(bare),
    };
    (report["function"], report["seconds"]) = (function.into(), seconds.into());
    report
}

pub fn is_report(line: &[u8]) -> bool {
    serde_json::from_slice::<Value>(line).is_ok_and(|line| line["function"].is_string())
}

pub fn announce(report: &Value, observer: ProgressObserver) {
    let function = report["function"].as_str().unwrap_or_default();
    if let Some(error) = report["internal_error"].as_str() {
        let warning = internal_error_warning(function, "is left to LLVM", error);
        observer(Progress::Warning(&warning));
    } else if let Some(obstacle) = report["obstacle"].as_str() {
        let note =
            format!("optimal-alloc: note: `{function}` is left to LLVM, because of {obstacle}");
        observer(Progress::Note(&plain(&note)));
    }
}
