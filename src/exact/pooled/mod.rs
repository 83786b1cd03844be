//! The pooled model: count in the ILP, colour with SAT, and cut off what cannot be coloured.

mod anchors;
mod chains;
mod colouring;
mod cuts;
mod deadlocks;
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
use crate::solver::Optimiser;
use chains::Scope;
use cuts::Cut;
use plan::Plan;

const PROVED_FOR: &[Feature] = features::FORMAT_1;

/// Returns once the search is settled, or nothing more is known against the model's solution.
pub fn run(search: &mut Search, layout: &Layout) -> Result<(), Stopped> {
    let task = search.task;
    if !features::allows(task, PROVED_FOR) {
        return Ok(());
    }
    let webs = Webs::new(task);
    let cells = Cells::pooled(task, &webs, layout);
    let mut anchors = anchors::initial(task, layout, &cells);
    let mut cuts = BTreeSet::<Cut>::new();
    loop {
        let stations = Stations::around(task, layout, &anchors);
        let frame = Frame { task, layout, webs: &webs, cells: &cells, stations: &stations };
        let mut model = Model::new(frame, &Detail::default(), search.budget)?;
        cuts.iter().for_each(|cut| cut.apply(&mut model));
        let Some(assignment) = search.bound(&model.formula, Optimiser::Ilp, search.floor(), None)? else {
            return Ok(());
        };
        let plan = Plan::new(&model, &assignment);

        let is_news = |cut: &Cut| !cuts.contains(cut) && cut.objects_to(&model, &assignment);
        let mut found: Vec<Cut> = chains::find(&plan, Scope::Zones).into_iter().filter(is_news).collect();
        if found.is_empty() {
            found.extend(chains::find(&plan, Scope::Cells).into_iter().filter(is_news));
        }
        found.extend(deadlocks::find(&plan).into_iter().filter(is_news));
        let crowded = anchors::crowded(&plan);
        if found.is_empty() && crowded.is_empty() {
            return colouring::run(search, &plan);
        }
        for spot in crowded.into_iter().chain(found.iter().flat_map(|cut| cut.anchors.iter().copied())) {
            anchors[spot] = true;
        }
        cuts.extend(found);
    }
}
