//! Whether one of LLVM's allocators loses to a checked allocation of one function.

use std::num::NonZeroUsize;
use std::time::Duration;

use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_search::{Options, solve_observed};
use oa_solution::Solution;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Obstacle;
use crate::clang::callback::Answer;
use crate::clang::translated::TranslatedFunction;

#[derive(Clone, Serialize, Deserialize)]
pub struct DuelJob {
    /// Such as `greedy`.
    pub rival: String,
    /// They are tried in turn. Unlike a time limit, they give the same verdict each time.
    pub efforts: Vec<u64>,
    pub time_limit: Duration,
    /// Whether to go on after the first allocation that wins.
    pub wants_best: bool,
    /// A smaller loss, in thousandths, counts as none.
    pub margin: u64,
}

/// Costs are in thousandths.
#[derive(Serialize, Deserialize)]
pub struct Duel {
    pub instructions: usize,
    pub theirs: u64,
    pub ours: Option<u64>,
    pub lower_bound: u64,
    /// The last that was tried.
    pub effort: u64,
}

impl Duel {
    pub fn loss(&self) -> u64 {
        self.ours.map_or(0, |ours| self.theirs.saturating_sub(ours))
    }

    fn is_decided(&self, margin: u64) -> bool {
        self.loss() >= margin || self.lower_bound + margin > self.theirs
    }

    fn note(&mut self, solution: &Solution) {
        self.ours = solution.cost.map(|own| own.thousandths());
        self.lower_bound = solution.lower_bound.unwrap_or_default().thousandths();
    }
}

impl DuelJob {
    pub fn run(
        &self,
        translated: &TranslatedFunction,
    ) -> Result<Result<Answer, Obstacle>, Diagnostic> {
        let (instance, _) = translated.document();
        let theirs = match &translated.rivals[0].1 {
            Ok(solution) => solution.cost.unwrap_or_default().thousandths(),
            Err(obstacle) => return Ok(Err(obstacle.clone())),
        };
        let mut duel = Duel {
            instructions: instance.program.insts.len(),
            theirs,
            ours: None,
            lower_bound: 0,
            effort: 0,
        };
        let mut options = Options::default();
        options.threads = Some(NonZeroUsize::MIN);
        let whole = Budget::default().with_time_limit(self.time_limit);
        for &effort in &self.efforts {
            if duel.is_decided(self.margin) || whole.is_spent() {
                break;
            }
            let left = whole.time_left().unwrap_or(self.time_limit);
            let budget = Budget::default()
                .with_work_limit(effort)
                .with_time_limit(left);
            let solution = solve_observed(instance, &options, &budget, |so_far| {
                duel.note(so_far);
                if duel.is_decided(self.margin) && !self.wants_best {
                    budget.cancel();
                }
            })?;
            if let Some(error) = solution.internal_error() {
                return Err(Diagnostic::internal(error.into()));
            }
            duel.note(&solution);
            duel.effort = effort;
        }
        Ok(Ok(Answer {
            outcome: json!(duel),
            edits: None,
            contest: None,
        }))
    }
}
