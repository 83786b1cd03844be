//! Proves bounds: solves a model, and makes it see what is wrong with its solution.
//!
//! **A mistake in this folder can make a bound false.**
//!
//! | module | holds |
//! | --- | --- |
//! | `search` | the one place where a model's optimum becomes a bound |
//! | `overflow` | a first bound, from counting the values that a file cannot hold |
//! | `rotation` | adds to that the values that a loop passes from one parameter to another |
//! | `pooled` | the pooled model's loop, and the colouring of its plans |
//! | `cuts` | the cuts against those plans |
//! | `complete` | the complete model's loop, and its no-goods |
//! | `tiers` | the bound under occupancy costs and frames |
//!
//! # Adding a cut
//!
//! 1. Write a module in `cuts` with a function from a `Plan` to `Cut`s; `cuts/deadlocks.rs` is a
//!    pattern. State the inequality at its top, with the reason why every allocation keeps it.
//! 2. Build its terms from `Escape`s. A new kind of term is a variant there, with its measure.
//! 3. List in `Cut::anchors` each node at which the argument has values meet, and in
//!    `Cut::counted` each that needs its copies counted. List the features that the argument covers
//!    in the module's `PROVED_FOR`, and return no cut unless `features::allows` the task.
//! 4. Name each condition in `model/conditions.rs`, and test it where the cut is built.
//! 5. Call the function from `pooled/separation.rs`, under a name by which its cuts are counted.
//! 6. Add that name to the cuts that this crate's `tests/mod.rs` expects; a rare one is counted in
//!    `each_condition_is_needed`, as claim cuts are. Find each condition its witness:
//!    `cargo test --release --lib find_missing_witnesses -- --ignored`.

pub mod complete;
pub mod cuts;
pub mod overflow;
pub mod pooled;
mod rotation;
pub mod search;
pub mod tiers;

use oa_analysis::{Offers, Task};
use oa_core::budget::Stopped;
use oa_core::cost::Cost;
use oa_milp::Optimiser;
use search::Search;

use crate::model::reductions::sparsity::LEAST_PRESSURE;
use crate::model::{Feature, Layout, Sparsity, Webs, features};

/// Of the bound from the cheapest forms, alone or with the overflow.
const PROVED_FOR: &[Feature] = features::FORMAT_1;

/// The pooled model as far as it goes, then the complete one.
pub fn auto(search: &mut Search) -> Result<(), Stopped> {
    match run_pooled(search)? {
        Some(layout) => complete::run(search, &layout, Optimiser::Sat(search.sat_solver)),
        None => Ok(()),
    }
}

pub fn pooled_alone(search: &mut Search) -> Result<(), Stopped> {
    run_pooled(search).map(drop)
}

/// Returns the full layout, unless the search was settled without one.
fn run_pooled(search: &mut Search) -> Result<Option<Layout>, Stopped> {
    let webs = Webs::new(search.task);
    if features::allows(search.task, PROVED_FOR) {
        let moves = search
            .budget
            .timed("overflow", || overflow::bound(search.task, &webs));
        search
            .incumbent
            .raise_bound(cheapest_forms(search.task) + moves);
    }
    if let Some(sparsity) = Sparsity::new(search.task, &webs, LEAST_PRESSURE)
        && let Some(layout) = begin(search, &sparsity)?
    {
        pooled::run(search, &layout, &webs)?;
    }
    let Some(layout) = begin(search, &Sparsity::default())? else {
        return Ok(None);
    };
    pooled::run(search, &layout, &webs)?;
    Ok(Some(layout))
}

/// The complete model alone.
pub fn complete(search: &mut Search, optimiser: Optimiser) -> Result<(), Stopped> {
    match begin(search, &Sparsity::default())? {
        Some(layout) => complete::run(search, &layout, optimiser),
        None => Ok(()),
    }
}

/// Lays the program out, unless the cheapest forms alone settle the search.
fn begin(search: &mut Search, sparsity: &Sparsity) -> Result<Option<Layout>, Stopped> {
    let (task, budget) = (search.task, search.budget);
    if features::allows(task, PROVED_FOR) {
        search.incumbent.raise_bound(cheapest_forms(task));
    }
    if search.incumbent.is_settled() {
        return Ok(None);
    }
    let layout = budget.timed("layout", || Layout::new(task, sparsity, budget))?;
    Ok(Some(layout))
}

/// Each instruction that is not pure pays at least its cheapest form.
pub fn cheapest_forms(task: &Task) -> Cost {
    let program = task.program;
    let impure = program
        .insts
        .iter()
        .filter(|&(inst, _)| !task.is_pure(inst));
    let cheapest = impure.filter_map(|(inst, data)| {
        let cost = task.forms(inst).map(|(_, recipe)| recipe.cost).min()?;
        Some(program.blocks[data.block].freq.times(cost))
    });
    cheapest.sum()
}
