//! Bank selection. The heuristics only choose forms; one model repairs what they choose, or chooses
//! it all.
//!
//! Proofs rest on `model` and `bound`, and on nothing in `improve`.

mod bound;
mod improve;
mod model;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use improve::{Estimates, bottom_up, plain_repair, window};
use model::BankMachine;
use oa_analysis::{Incumbent, Offers, Task};
use oa_core::allocation::{Action, Allocation};
use oa_core::budget::{Budget, Stopped};
use oa_core::program::Inst;
use oa_core::target::Location;

/// What the repair of a first selection may take, where the optimum follows.
const FALLBACK_WORK: u64 = 10_000;

/// How to select banks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum BankEngine {
    /// The global ILP.
    #[default]
    Optimal,
    /// Each instruction's first form.
    Fast,
    /// Top-down, the cheapest form given the operands already placed.
    Greedy,
    /// In reverse, the cheapest form given its uses.
    BottomUp,
    /// Costs top-down, then choices bottom-up. It is exact on trees.
    Dp,
}

impl BankEngine {
    #[doc(hidden)]
    pub const HEURISTICS: [Self; 4] = [Self::Fast, Self::Greedy, Self::BottomUp, Self::Dp];

    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        match self {
            Self::Optimal => "optimal",
            Self::Fast => "fast",
            Self::Greedy => "greedy",
            Self::BottomUp => "bottom-up",
            Self::Dp => "dp",
        }
    }
}

/// What to select banks with. Start from `BankOptions::default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BankOptions {
    /// The engine.
    pub engine: BankEngine,
    /// How many instructions [`BankEngine::Greedy`] sees when it decides one. The default is 1.
    pub window: NonZeroUsize,
    /// Also search for a certificate. The search for the answer then has half of the budget.
    pub certify: bool,
}

impl Default for BankOptions {
    fn default() -> Self {
        Self {
            engine: BankEngine::default(),
            window: NonZeroUsize::MIN,
            certify: false,
        }
    }
}

pub fn select(
    task: &Task,
    options: &BankOptions,
    incumbent: &mut Incumbent,
    budget: &Budget,
) -> Result<(), Stopped> {
    let machine = BankMachine::new(task);
    let estimates = Estimates::new(&machine);
    let engine = match options.engine {
        BankEngine::Greedy if options.window.get() >= machine.order.len() => BankEngine::Optimal,
        engine => engine,
    };
    let mappings = budget.timed("choosing forms", || match engine {
        BankEngine::Fast => Ok(improve::first_forms(&estimates)),
        BankEngine::Greedy => window::choose(&estimates, options.window.get(), budget),
        BankEngine::BottomUp => Ok(bottom_up::choose(&estimates, None)),
        BankEngine::Dp | BankEngine::Optimal => {
            let table = bottom_up::cost_table(&estimates);
            Ok(bottom_up::choose(&estimates, Some(&table)))
        }
    })?;
    budget.timed("repair", || {
        if let Some(selection) = plain_repair::repair(&estimates, &mappings) {
            // It may well be invalid.
            let _ = incumbent.try_offer(selection);
        }
    });
    if engine != BankEngine::Optimal {
        return improve::repair(&machine, &mappings, incumbent, budget);
    }
    // The model's repair is a far better fallback than the plain one, but only a fallback.
    let _ = improve::repair(&machine, &mappings, incumbent, &budget.slice(FALLBACK_WORK));
    bound::prove(&machine, incumbent, budget)
}

/// The banks that each def and use of an instruction has, in its own position or when it is run
/// again.
pub fn of_operands(selection: &Allocation) -> BTreeMap<Inst, Vec<Vec<Location>>> {
    let mut banks = BTreeMap::<Inst, Vec<Vec<Location>>>::new();
    for step in selection.steps() {
        if let Action::Run { inst, .. } | Action::Remat { inst, .. } = step.action {
            let operands = banks
                .entry(inst)
                .or_insert_with(|| vec![Vec::new(); step.operands.len()]);
            for (known, bank) in operands.iter_mut().zip(&step.operands) {
                if !known.contains(bank) {
                    known.push(*bank);
                }
            }
        }
    }
    banks
}
