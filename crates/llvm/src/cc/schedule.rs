//! Shares a file's time limit among its functions, the hottest first.
//!
//! LLVM brings the functions in the file's order. So each may take what is left once the hotter ones
//! that are still to come have been provided for.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use oa_core::format::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::clang::exchange::Exchange;

/// What most functions need at most, in seconds: a little, and so much for each instruction.
const LEAST_NEED: f64 = 0.05;
const NEED_PER_INSTRUCTION: f64 = 0.002;

/// The plugin starts it anew for each file.
#[derive(Serialize, Deserialize)]
struct Heat {
    pending: BTreeMap<String, FunctionHeat>,
    /// When the first function came.
    start: Option<SystemTime>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct FunctionHeat {
    executed: f64,
    size: u64,
}

impl FunctionHeat {
    fn need(self) -> f64 {
        LEAST_NEED + NEED_PER_INSTRUCTION * self.size as f64
    }
}

/// It is 0 if too little is left for a search.
pub fn grant(exchange: &Exchange, function: &str, limit: Duration) -> Result<Duration, Diagnostic> {
    let Some(mut heat) = exchange.read::<Heat>("heat") else {
        return Ok(Duration::ZERO);
    };
    let spent = heat.start.get_or_insert_with(SystemTime::now).elapsed();
    let left = limit
        .saturating_sub(spent.unwrap_or_default())
        .as_secs_f64();
    // A function's vectors come before the rest of it.
    let own = match function.strip_suffix(".vectors") {
        Some(name) if !heat.pending.contains_key(function) => heat.pending.get(name).copied(),
        _ => heat.pending.remove(function),
    };
    exchange.write("heat", &heat)?;
    let Some(own) = own.filter(|own| own.executed > 0.0) else {
        return Ok(Duration::ZERO);
    };
    let hotter = heat
        .pending
        .values()
        .filter(|other| other.executed > own.executed);
    let spare = left - hotter.map(|other| other.need()).sum::<f64>();
    let total = own.executed
        + heat
            .pending
            .values()
            .map(|other| other.executed)
            .sum::<f64>();
    let seconds = spare.min(own.need()).max(left * own.executed / total);
    Ok(if seconds < LEAST_NEED / 2.0 {
        Duration::ZERO
    } else {
        Duration::try_from_secs_f64(seconds).unwrap_or(limit)
    })
}
