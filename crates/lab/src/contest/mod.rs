//! Runs an engine, ours or a user's, on one instance, and judges its answer.

pub(crate) mod benchmark;
pub(crate) mod child;
pub(crate) mod contender;
pub(crate) mod verdict;

use std::num::NonZeroUsize;
use std::time::Duration;

pub use contender::External;
use oa_core::budget::Budget;
use oa_core::format::Diagnostic;
use oa_core::problem::Kind;
use oa_host::refusal;
use oa_search::supervision::Limit;
pub use verdict::{EngineRun, RunOutcome};

/// What every engine is asked.
pub(crate) struct Rules {
    pub banks: bool,
    pub time_limit: Duration,
    pub reserve: Option<String>,
    pub reorder: bool,
    /// It takes the place of the time limit for our own engines.
    pub effort: Option<u64>,
    pub threads: Option<NonZeroUsize>,
}

impl Rules {
    pub fn new(
        banks: bool,
        time_limit: Duration,
        reserve: Option<&str>,
    ) -> Result<Self, Diagnostic> {
        if banks && reserve.is_some() {
            let message = "bank selection has no registers to reserve";
            return Err(refusal(message, "leave out `reserve` or `banks`"));
        }
        Ok(Self {
            banks,
            time_limit,
            reserve: reserve.map(String::from),
            reorder: false,
            effort: None,
            threads: None,
        })
    }

    pub fn reordering(self, reorder: bool) -> Result<Self, Diagnostic> {
        if self.banks && reorder {
            return Err(refusal(
                "bank selection keeps the order",
                "leave out `reorder` or `banks`",
            ));
        }
        Ok(Self { reorder, ..self })
    }

    pub fn kind(&self) -> Kind {
        if self.banks {
            Kind::Banks
        } else {
            Kind::Allocation
        }
    }

    pub fn own_limit(&self) -> Limit {
        self.effort
            .map_or(Limit::Time(self.time_limit), Limit::Effort)
    }

    /// That of one engine on one instance, from now.
    pub fn budget(&self) -> Budget {
        Budget::default().with_time_limit(self.time_limit)
    }
}
