//! The pooled model: count in the ILP, colour with SAT, and cut off what cannot be coloured.

mod anchors;
mod chains;
mod colouring;
mod cores;
mod cuts;
mod deadlocks;
mod interference;
mod packing;
mod placement;
mod plan;
mod threads;

use std::collections::BTreeSet;

use super::Search;
use super::cells::Cells;
use super::features::{self, Feature};
use super::layout::Layout;
use super::model::{Detail, Frame, Model};
use super::stations::Stations;
use super::webs::Webs;
use crate::budget::Stopped;
use crate::solver::{Basis, Optimiser};
use chains::Scope;
use cuts::Cut;
use plan::Plan;

const PROVED_FOR: &[Feature] = features::FORMAT_1;

/// Returns once the search is settled, or nothing more is known against the model's solution.
pub fn run(search: &mut Search, layout: &Layout, webs: &Webs) -> Result<(), Stopped> {
    let task = search.task;
    if !features::allows(task, PROVED_FOR) {
        return Ok(());
    }
    let budget = search.budget;
    let mut focus = anchors::focus(task, layout, webs);
    let mut anchors = anchors::initial(task, layout, &Cells::pooled(task, webs, layout, &focus));
    let (mut cuts, mut basis) = (BTreeSet::<Cut>::new(), Basis::default());
    let mut enough = u128::MAX;
    loop {
        let cells = budget.timed("cells", || Cells::pooled(task, webs, layout, &focus));
        let stations = budget.timed("stations", || Stations::around(task, layout, &anchors));
        let frame = Frame { task, layout, webs, cells: &cells, stations: &stations };
        let mut model = budget.timed("encoding", || Model::new(frame, &Detail::default(), budget))?;
        cuts.iter().for_each(|cut| cut.apply(&mut model));
        let Some(assignment) = search.bound(&model.formula, Optimiser::Ilp, enough, Some(&mut basis))? else {
            return Ok(());
        };
        let plan = budget.timed("plan", || Plan::new(&model, &assignment));

        let is_news = |cut: &Cut| !cuts.contains(cut) && cut.objects_to(&model, &assignment);
        let mut found: Vec<Cut> =
            budget.timed("chains", || chains::find(&plan, Scope::Zones)).into_iter().filter(is_news).collect();
        if found.is_empty() {
            found.extend(budget.timed("chains", || chains::find(&plan, Scope::Cells)).into_iter().filter(is_news));
        }
        found.extend(budget.timed("deadlocks", || deadlocks::find(&plan)).into_iter().filter(is_news));
        let crowds = budget.timed("crowds", || anchors::crowds(&plan));
        if found.is_empty() && crowds.is_empty() {
            found.extend(placement::run(search, &plan)?.into_iter().filter(is_news));
            let weight = model.formula.weigh(&assignment);
            let is_stuck = found.is_empty() && weight < search.ceiling();
            if search.standing.is_settled() || (is_stuck && weight <= search.floor()) {
                return Ok(());
            }
            // With nothing to hold against this solution, only the lightest can tell more.
            enough = if is_stuck { search.floor() } else { u128::MAX };
        }
        for crowd in crowds {
            anchors.watched[crowd.point] = true;
            crowd.spots.into_iter().for_each(|spot| anchors.watch(layout, spot));
        }
        for cut in found {
            cut.anchors.iter().for_each(|&spot| anchors.watch(layout, spot));
            cut.counted.iter().for_each(|&spot| focus.count(task.program, layout.spots[spot].value));
            cuts.insert(cut);
        }
    }
}
