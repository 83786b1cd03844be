//! The pooled model alone, with no heuristic's allocation to hide a bound that is too high.
//!
//! `POOLED_SEEDS=0..20000 cargo test --release --lib pooled -- --nocapture` runs a longer range.

#[path = "../../tests/oracle/mod.rs"]
mod oracle;

use std::collections::BTreeMap;

use oracle::Scale;

use super::*;
use crate::instance::Instance;
use crate::solution::Kind;

const TINY: Scale = Scale { registers: 4, variables: 4, regions: 1, instructions_per_block: 3 };
const SEARCH_BUDGET: usize = 400_000;
const WORK_LIMIT: u64 = 200_000;

/// The last two treat tiny files as large ones.
#[derive(Clone, Copy)]
enum Mode {
    Plain,
    Sparse,
    Narrowed(usize),
}

/// Counts what was used on the way. Returns whether the optimum was proved.
fn bound(json: &serde_json::Value, optimum: Option<u64>, mode: Mode, tallies: &mut BTreeMap<&str, u64>) -> bool {
    let is_sparse = matches!(mode, Mode::Sparse);
    let instance = Instance::from_json(&json.to_string()).unwrap();
    let task = Task::new(&instance.target, &instance.program);
    let webs = Webs::new(&task);
    let Some(sparsity) = (if is_sparse { Sparsity::new(&task, &webs, 0) } else { Some(Sparsity::default()) }) else {
        return false;
    };
    let mut unobserved = |_: &_| {};
    let (mut standing, budget) =
        (Standing::new(&task, Kind::Allocation, &mut unobserved), Budget::default().with_work_limit(WORK_LIMIT));
    let mut search = Search {
        task: &task,
        standing: &mut standing,
        budget: &budget,
        sat_solver: SatSolver::default(),
        seed: 0,
        threads: 1,
        most_offered: if let Mode::Narrowed(offered) = mode { offered } else { usize::MAX },
    };
    if let Some(layout) = search.begin(&sparsity).unwrap() {
        let _ = pooled::run(&mut search, &layout, &webs);
    }
    let known = &standing.known;
    assert!(known.faults.is_empty(), "{:?}\n{json}", known.faults);
    let is_sound = optimum.is_none_or(|optimum| !known.is_infeasible && known.lower_bound.thousandths() <= optimum);
    assert!(is_sound, "bound {}, but the optimum is {optimum:?}\n{json}", known.lower_bound);
    assert!(known.cost().is_none_or(|cost| optimum.is_some_and(|optimum| cost.thousandths() >= optimum)), "{json}");
    let is_fragile = webs.is_fragile.values().any(|&is_fragile| is_fragile);
    let traits = [is_sparse.then_some("sparse layouts"), is_fragile.then_some("destroyed sources")];
    for name in budget.stats().tallies.iter().map(|tally| tally.name).chain(traits.into_iter().flatten()) {
        *tallies.entry(name).or_default() += 1;
    }
    standing.is_settled()
}

#[test]
fn no_pooled_cut_or_reduction_passes_the_optimum() {
    let seeds = std::env::var("POOLED_SEEDS").unwrap_or("0..800".into());
    let (first, end) =
        seeds.split_once("..").map(|(first, end)| (first.parse().unwrap(), end.parse::<u64>().unwrap())).unwrap();
    let (mut tallies, mut searched, mut proved) = (BTreeMap::new(), 0, 0);
    for seed in first..end {
        let json = if seed % 5 == 0 {
            oracle::random_instance(1_000_000 + seed)
        } else {
            oracle::classical_instance(seed, TINY)
        };
        let Some(optimum) = oracle::optimum_within(&json, SEARCH_BUDGET) else { continue };
        searched += 1;
        proved += u64::from(bound(&json, optimum, Mode::Plain, &mut tallies));
        bound(&json, optimum, Mode::Sparse, &mut tallies);
        _ = [1, 2, 3].map(|offered| bound(&json, optimum, Mode::Narrowed(offered), &mut tallies));
    }
    println!("{searched} searched, {proved} proved by the pooled model; runs that used each step: {tallies:#?}");
    assert!(2 * searched > end - first && 4 * proved > 3 * searched);
    let cuts =
        ["chain cuts", "deadlock cuts", "core cuts", "cores with relations", "cores in large files", "claim cuts"];
    for name in cuts.into_iter().chain(["crowds", "mending", "sparse layouts", "destroyed sources", "packing"]) {
        assert!(tallies.get(name).is_some_and(|&runs| runs >= 3), "too few instances set off {name}");
    }
}
