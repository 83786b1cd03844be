//! Puts the models of one instance to every test: against exhaustive search, against checked
//! allocations, and against themselves without a reduction.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use oa_analysis::{Incumbent, Knowledge, Offers, Task};
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Stopped};
use oa_core::cost::Cost;
use oa_core::instance::Instance;
use oa_core::problem::Kind;
use oa_milp::{Optimiser, Query, SatSolver};
use serde_json::Value as Json;

use super::image::{Fidelity, Mapping};
use super::random_walk::Walker;
use super::trace::Trace;
use crate::Search;
use crate::bound::complete::CompleteProver;
use crate::bound::pooled::master::{Master, Outline};
use crate::bound::pooled::{PooledProver, Progress};
use crate::bound::search::Wanted;
use crate::bound::tiers::Tiers;
use crate::bound::{cheapest_forms, overflow};
use crate::model::{
    Cells, Detail, Frame, Layout, MergedNodes, Model, Sparsity, Webs, Weight, features,
};

const WORK_LIMIT: u64 = 20_000;
/// Most walks come to a dead end.
const WALKS_PER_ALLOCATION: usize = 4;
const SAT: Optimiser = Optimiser::Sat(SatSolver::Cadical);

/// How many instances set off each step of a search, and other counts.
pub type Tallies = BTreeMap<&'static str, u64>;
/// The error says what is false.
pub type Verdict = Result<(), String>;

#[derive(Clone, Copy)]
pub struct Depth {
    /// The steps of exhaustive search.
    pub search_budget: usize,
    /// How many random allocations are mapped into each model.
    pub allocations: usize,
}

/// Returns `None` if exhaustive search takes too long, or `at_most` passes the format's limit.
pub fn try_instance(json: &Json, depth: Depth, tallies: &mut Tallies) -> Option<Verdict> {
    let optimum = oracle::optimum_within(json, depth.search_budget)?.map(Cost::from_thousandths);
    let instance = match Instance::from_json(&json.to_string()) {
        Ok(instance) => instance,
        Err(error) if error.to_string().contains("leaves too many cases") => return None,
        Err(error) => panic!("{error}\n{json}"),
    };
    let task = Task::new(&instance.target, &instance.program);
    let mut trial = Trial {
        task: &task,
        webs: &Webs::new(&task),
        optimum,
        allocations: Vec::new(),
        rng: Rng::with_seed(0),
        tallies: Tallies::new(),
    };
    let verdict = if features::allows(&task, features::FORMAT_1) {
        trial.run(depth)
    } else {
        trial.tiers(&instance)
    };
    for (name, count) in trial.tallies {
        *tallies.entry(name).or_default() += count;
    }
    Some(verdict)
}

struct Trial<'a> {
    task: &'a Task<'a>,
    webs: &'a Webs,
    /// `None` if the instance is infeasible.
    optimum: Option<Cost>,
    /// Checked and tidy.
    allocations: Vec<(Cost, Arc<Allocation>)>,
    rng: Rng,
    tallies: Tallies,
}

impl<'a> Trial<'a> {
    fn run(&mut self, depth: Depth) -> Verdict {
        let layout = |sparsity: &Sparsity, is_reducible| {
            Layout::build(self.task, sparsity, is_reducible, &Budget::default())
                .expect("the instance is tiny")
        };
        let [plain, reduced] =
            [false, true].map(|is_reducible| layout(&Sparsity::default(), is_reducible));
        let sparse = Sparsity::new(self.task, self.webs, 0).map(|sparsity| layout(&sparsity, true));
        if self.webs.is_fragile.values().any(|&is_fragile| is_fragile) {
            self.tallies.insert("destroyed sources", 1);
        }
        self.overflow()?;
        self.walk(&plain, depth.allocations);

        self.complete(&reduced, Fidelity::AtPositions)
            .map_err(|error| format!("complete, reduced: {error}"))?;
        self.complete(&plain, Fidelity::Exact)
            .map_err(|error| format!("complete: {error}"))?;
        self.pooled(&reduced, usize::MAX, Fidelity::AtPositions)
            .map_err(|error| format!("pooled, reduced: {error}"))?;
        self.pooled(&plain, usize::MAX, Fidelity::Exact)
            .map_err(|error| format!("pooled: {error}"))?;
        // Tiny files act as large ones if a colouring is offered few locations.
        let offered = 1 + plain.nodes.len() % 3;
        self.pooled(&plain, offered, Fidelity::Exact)
            .map_err(|error| format!("pooled, narrowed: {error}"))?;
        if let Some(sparse) = &sparse {
            self.tallies.insert("sparse layouts", 1);
            self.pooled(sparse, usize::MAX, Fidelity::Exact)
                .map_err(|error| format!("pooled, sparse: {error}"))?;
        }
        self.compare_reductions(
            &plain,
            [Some(&reduced), sparse.as_ref()].into_iter().flatten(),
        )
    }

    fn overflow(&mut self) -> Verdict {
        let moves = overflow::bound(self.task, self.webs);
        if moves > Cost::ZERO {
            self.tallies.insert("overflows", 1);
        }
        let known = Knowledge {
            lower_bound: cheapest_forms(self.task) + moves,
            ..Knowledge::default()
        };
        self.judge(&known)
            .map_err(|error| format!("overflow: {error}"))
    }

    /// No model sees occupancy costs or frames. Each tier is solved without them, and the bounds are
    /// put together.
    fn tiers(&mut self, instance: &Instance) -> Verdict {
        let mut tiers = Tiers::new(&instance.target, &instance.program);
        let (mut unobserved, mut unobserved_too) = (|_: &_| {}, |_: &_| {});
        let mut whole = Incumbent::new(self.task, Kind::Allocation, &mut unobserved);
        while let Some(attempt) = tiers.next(None) {
            let task = Task::new(&attempt.target, &attempt.program);
            let mut incumbent = Incumbent::new(&task, Kind::Allocation, &mut unobserved_too);
            let budget = Budget::default().with_work_limit(WORK_LIMIT);
            let _ = crate::auto(&mut Search::new(&mut incumbent, &budget));
            let known = incumbent.known();
            if let Some(error) = known.internal_errors.first() {
                return Err(error.clone());
            }
            tiers.record(
                attempt.tier,
                (!known.is_infeasible).then_some(known.lower_bound),
                &mut whole,
            );
        }
        self.judge(whole.known())
    }

    fn walk(&mut self, layout: &Layout, wanted: usize) {
        let mut walker = Walker::new(self.task, layout);
        for _ in 0..WALKS_PER_ALLOCATION * wanted {
            if self.optimum.is_none() || self.allocations.len() == wanted {
                break;
            }
            let Some(allocation) = walker.walk(&mut self.rng) else {
                continue;
            };
            let mut unobserved = |_: &_| {};
            let mut incumbent = Incumbent::new(self.task, Kind::Allocation, &mut unobserved);
            let cost = incumbent
                .try_offer(allocation)
                .expect("a walk takes only valid steps");
            *self
                .tallies
                .entry(if Some(cost) > self.optimum {
                    "poor walks"
                } else {
                    "optimal walks"
                })
                .or_default() += 1;
            self.allocations.extend(incumbent.known().best.clone());
        }
    }

    /// Runs rounds until one says that it was the last. Each starts with no allocation, so nothing
    /// caps its bound. Returns whether the optimum was proved.
    fn uncapped(
        &mut self,
        most_offered: usize,
        mut round: impl FnMut(&mut Search) -> Result<bool, Stopped>,
    ) -> Result<bool, String> {
        let mut unobserved = |_: &_| {};
        let mut incumbent = Incumbent::new(self.task, Kind::Allocation, &mut unobserved);
        let budget = Budget::default().with_work_limit(WORK_LIMIT);
        let mut search = Search {
            most_offered,
            ..Search::new(&mut incumbent, &budget)
        };
        // Rounds on tiny models count hardly any work, and have to end all the same.
        while round(&mut search) == Ok(true) && budget.spend(WORK_LIMIT / 100).is_ok() {
            search.incumbent.restart_from(None);
        }
        self.tallies
            .extend(budget.stats().tallies.iter().map(|tally| (tally.name, 1)));
        self.judge(incumbent.known())?;
        let is_settled = incumbent.is_settled();
        if let Some((cost, allocation)) = incumbent.known().best.clone() {
            if self.optimum.is_none_or(|optimum| cost < optimum) {
                return Err(format!(
                    "an allocation of cost {cost} beats exhaustive search"
                ));
            }
            if self.allocations.iter().all(|other| cost < other.0) {
                self.allocations.push((cost, allocation));
            }
        }
        Ok(is_settled)
    }

    fn judge(&self, known: &Knowledge) -> Verdict {
        match self.optimum {
            _ if !known.internal_errors.is_empty() => Err(known.internal_errors.join("; ")),
            Some(optimum) if known.is_infeasible => {
                Err(format!("infeasible, but the optimum is {optimum}"))
            }
            Some(optimum) if known.lower_bound > optimum => Err(format!(
                "a bound of {}, but the optimum is {optimum}",
                known.lower_bound
            )),
            _ => Ok(()),
        }
    }

    fn frame<'f>(&self, layout: &'f Layout, cells: &'f Cells, merged: &'f MergedNodes) -> Frame<'f>
    where
        'a: 'f,
    {
        Frame {
            task: self.task,
            layout,
            webs: self.webs,
            cells,
            merged,
        }
    }

    fn map_all(&mut self, mapping: &Mapping) -> Verdict {
        for (cost, allocation) in &self.allocations {
            *self.tallies.entry("mapped allocations").or_default() += 1;
            if !mapping.accepts(
                &Trace::new(self.task, mapping.model.frame.layout, allocation),
                *cost,
            ) {
                return Err(format!(
                    "an allocation of cost {cost} has no image: {allocation:?}"
                ));
            }
        }
        Ok(())
    }

    fn pooled(&mut self, layout: &Layout, most_offered: usize, fidelity: Fidelity) -> Verdict {
        let (task, budget) = (self.task, Budget::default());
        let mut prover = PooledProver::new(task, layout, self.webs);
        let is_proved = self.uncapped(most_offered, |search| {
            prover.wanted = Wanted::Lightest;
            Ok(prover.round(search)? == Progress::Continues)
        })?;
        if is_proved {
            self.tallies.insert("proved by the pooled model", 1);
        }

        let master = prover.master();
        let Outline {
            cells,
            merged: shared,
        } = master.outline(task, &budget);
        let mut views = vec![(
            &shared,
            if fidelity == Fidelity::Exact {
                Fidelity::AtAnchors
            } else {
                fidelity
            },
        )];
        // A cut holds in any model that anchors its nodes, so also in one that anchors all.
        let everywhere = MergedNodes::none(layout);
        if fidelity == Fidelity::Exact {
            views.push((&everywhere, fidelity));
        }
        for (merged, fidelity) in views {
            let (model, _) = master
                .encode(self.frame(layout, &cells, merged), &budget)
                .expect("it is tiny");
            self.map_all(&Mapping {
                model: &model,
                fidelity,
                renames_slots: false,
            })?;
        }
        let [with, without] = [&shared, &shared.without_sharing(task, layout, self.webs)]
            .map(|own| lightest(self.frame(layout, &cells, own)));
        no_heavier("merging nodes", with, without)
    }

    fn complete(&mut self, layout: &Layout, fidelity: Fidelity) -> Verdict {
        let (task, webs, merged) = (self.task, self.webs, MergedNodes::none(layout));
        let mut prover = CompleteProver::default();
        let is_proved = self.uncapped(usize::MAX, |search| {
            prover.round(search, layout, webs, SAT)?;
            Ok(!search.incumbent.is_settled() && !prover.is_stuck)
        })?;
        if is_proved {
            self.tallies.insert("proved by the complete model", 1);
        }
        for _ in 0..if fidelity == Fidelity::Exact { 2 } else { 1 } {
            let cells = prover.cells(task, layout, webs);
            let frame = self.frame(layout, &cells, &merged);
            let (model, _) = prover
                .encode(frame, Weight::INFINITE, &Budget::default())
                .expect("it is tiny");
            self.map_all(&Mapping {
                model: &model,
                fidelity,
                renames_slots: prover.names_slots(),
            })?;
            let gaps = layout
                .gaps
                .keys()
                .filter(|_| self.rng.u8(..4) == 0)
                .collect_vec();
            prover.spell_out(gaps.into_iter(), self.rng.u8(..3) == 0);
        }
        Ok(())
    }

    /// With every row, no layout is heavier than the plain one, and counting fewer copies makes
    /// none heavier.
    fn compare_reductions<'l>(
        &self,
        plain: &Layout,
        reduced: impl Iterator<Item = &'l Layout>,
    ) -> Verdict {
        let weigh = |layout: &Layout, counts_everything: bool| {
            let mut master = Master::new(self.task, layout, self.webs);
            if counts_everything {
                master.count_everything(self.task);
            }
            let cells = master.outline(self.task, &Budget::default()).cells;
            lightest(self.frame(layout, &cells, &MergedNodes::none(layout)))
        };
        let without = weigh(plain, true);
        no_heavier("not counting", weigh(plain, false), without)?;
        for layout in reduced {
            no_heavier(
                if layout.is_sparse {
                    "a sparse layout"
                } else {
                    "merging gaps"
                },
                weigh(layout, true),
                without,
            )?;
        }
        no_heavier("counting everything", without, self.optimum.map(Weight::of))
    }
}

/// The optimum of a model without cuts. `None` if it has no solution.
pub fn lightest(frame: Frame) -> Option<Weight> {
    let budget = Budget::default();
    let model = Model::new(frame, &Detail::default(), &budget).expect("it is tiny");
    let found = Optimiser::Ilp
        .minimise(&model.formula, &mut Query::new(&budget, 0))
        .expect("the budget has no limit");
    found.map(|assignment| model.weigh(&assignment))
}

fn no_heavier(reduction: &str, with: Option<Weight>, without: Option<Weight>) -> Verdict {
    if with.unwrap_or(Weight::INFINITE) > without.unwrap_or(Weight::INFINITE) {
        return Err(format!(
            "{reduction} raises the optimum from {without:?} to {with:?}"
        ));
    }
    Ok(())
}
