//! Certificates against exhaustive search, and against the definitions of their facts.
//!
//! `SEEDS=0..5000 cargo test --release --test certificates` runs a longer range.

mod conditions;
mod facts;
mod mutation;
mod reading;
mod rows;
mod soundness;
mod trace;

use std::num::NonZeroUsize;

use optimal_alloc::{
    BankOptions, Budget, Cost, Instance, Options, Solution, Status, certify, select_banks, solve,
};
use rayon::prelude::*;
use serde_json::Value as Json;

const WORK: u64 = 20_000;
const MOST_STEPS: usize = 50_000;
const SCALE: oracle::Scale = oracle::Scale {
    registers: 3,
    variables: 4,
    regions: 1,
    instructions_per_block: 3,
};

/// A tiny instance, and its optimum in thousandths if it has one.
struct Sample {
    seed: u64,
    json: Json,
    instance: Instance,
    is_banks: bool,
    optimum: Option<u64>,
}

impl Sample {
    /// `None` if the instance is refused, or too hard for exhaustive search.
    fn of(seed: u64, json: Json, is_banks: bool) -> Option<Self> {
        let instance = Instance::from_json(&json.to_string()).ok()?;
        let optimum = match is_banks {
            true => oracle::bank_optimum_within(&json, MOST_STEPS)?,
            false => oracle::optimum_within(&json, MOST_STEPS)?,
        };
        Some(Self {
            seed,
            json,
            instance,
            is_banks,
            optimum,
        })
    }

    fn draw(seed: u64) -> Option<Self> {
        let own = seed / 6;
        let json = match seed % 6 {
            0 => oracle::random_instance(own),
            1 => oracle::with_extensions(oracle::random_instance(own), own),
            2 => oracle::aimed_instance(own),
            3 => oracle::pricing_instance(own),
            4 => oracle::classical_instance(own, SCALE),
            _ => oracle::random_bank_instance(own),
        };
        Self::of(seed, json, seed % 6 == 5)
    }

    fn solved(&self) -> Solution {
        let mut options = Options::default();
        options.threads = Some(NonZeroUsize::MIN);
        let solution = match self.is_banks {
            true => select_banks(&self.instance, &BankOptions::default(), &budget()),
            false => solve(&self.instance, &options, &budget()),
        };
        solution.unwrap()
    }

    /// A solution without an allocation, so that nothing but the rules can refuse a certificate.
    fn bare(&self) -> Solution {
        let kind = if self.is_banks { "banks" } else { "allocation" };
        let json = serde_json::json!({"format": 1, "status": "unknown", "problem": {"kind": kind}});
        Solution::from_json(&self.instance, &json.to_string()).unwrap()
    }

    /// With the certificate of the highest bound that the search for one can reach.
    fn pushed(&self) -> Solution {
        let mut claim = self.bare();
        claim.status = Status::Infeasible;
        certify(&self.instance, claim, &budget())
    }

    /// Whether a bound, or `None` for infeasibility, is true.
    fn allows(&self, bound: Option<Cost>) -> bool {
        self.optimum
            .is_none_or(|optimum| bound.is_some_and(|own| own.thousandths() <= optimum))
    }
}

fn budget() -> Budget {
    Budget::default().with_work_limit(WORK)
}

/// The results for the seeds, of which there are so many by default.
fn for_samples<T: Send>(count: u64, test: impl Fn(Sample) -> T + Sync + Send) -> Vec<T> {
    let range = std::env::var("SEEDS").unwrap_or(format!("0..{count}"));
    let (first, end) = range.split_once("..").expect("SEEDS is a range");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    seeds
        .into_par_iter()
        .filter_map(Sample::draw)
        .map(test)
        .collect()
}
