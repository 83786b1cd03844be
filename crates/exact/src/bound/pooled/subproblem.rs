//! The Benders subproblem: turns a plan into allocations, or finds out why it is none.

use oa_analysis::Offers;
use oa_core::budget::{Budget, Stopped};

use super::colouring::{Colourability, Colourer, Core};
use super::copy_cycles::CopyCycle;
use super::interference::Interference;
use super::live_ranges::LiveRanges;
use super::plan::Plan;
use super::{colouring, copy_cycles};
use crate::bound::cuts::{Cut, benders};
use crate::bound::search::Improver;
use crate::improve::realise::Sketch;
use crate::improve::{packing, realise};
use crate::model::Layout;

/// Colouring may be as hard as the whole problem, so it has an allowance.
const THOROUGH_WORK: u64 = 12_000;
const THOROUGH_WORK_PER_POINT: u64 = 4;
const QUICK_WORK: u64 = 300;
/// How long packing goes on without a gain, once SAT has given up.
const PACKING_WORK: u64 = 15_000;
/// How often a colouring whose copies form cycles is tried again.
const MOST_COLOURINGS: usize = 12;
/// How many times what the plan seems to need of a large file is offered, in turn.
const SLACKS: [usize; 2] = [1, 4];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Only tries for an allocation.
    Quick,
    /// Also gives cuts against the plan.
    Thorough,
}

/// How often a thorough colouring has run out of work. Each time the next gets more.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setbacks(u32);

impl Setbacks {
    pub fn count(self) -> u32 {
        self.0
    }

    /// What the next thorough colouring may do.
    pub fn allowance(self, layout: &Layout) -> u64 {
        let first = THOROUGH_WORK + THOROUGH_WORK_PER_POINT * layout.points.len() as u64;
        first.saturating_mul(self.factor())
    }

    fn factor(self) -> u64 {
        u64::from(1 + self.0 / 2).pow(2)
    }
}

/// To give each live range locations from its palette, such that neighbours do not overlap,
/// inheritances and relations hold, no more registers are written than the plan pays for, and the
/// copy cycles are avoided.
#[derive(Clone, Copy)]
pub struct Subproblem<'a> {
    pub plan: &'a Plan<'a>,
    pub ranges: &'a LiveRanges<'a>,
    pub graph: &'a Interference,
    pub cycles: &'a [CopyCycle],
}

/// Offers the allocations that it finds, and returns cuts against the plan.
pub fn solve(
    improver: &mut Improver,
    plan: &Plan,
    effort: Effort,
    setbacks: &mut Setbacks,
) -> Result<Vec<Cut>, Stopped> {
    let (budget, settings) = (improver.budget, improver.settings);
    let ranges = budget.timed("interference", || LiveRanges::new(plan));
    let task = plan.frame.task;
    let is_large = packing::has_large_zone(plan);
    let is_packed = is_large || ranges.are_shaped(task);
    let patience = QUICK_WORK.min(ranges.all.len() as u64) + ranges.all.len() as u64 / 2;
    if is_packed && packing::realises(improver, plan, &ranges, patience)? {
        return Ok(Vec::new());
    }
    if is_large && effort == Effort::Quick {
        return Ok(Vec::new());
    }
    let allowance = budget.slice(match effort {
        Effort::Quick => QUICK_WORK,
        Effort::Thorough => setbacks.allowance(plan.frame.layout),
    });
    let solver = Colourer {
        sat_solver: settings.sat_solver,
        budget: &allowance,
        seed: settings.seed,
    };
    // Among interchangeable registers, a core is found far sooner, and gives a stronger cut.
    let has_offsets = ranges
        .relations
        .iter()
        .any(|own| ranges.tells_apart(task, own));
    if has_offsets && !is_packed && effort == Effort::Thorough {
        let cuts = plain_cuts(improver, plan, &ranges.without_offsets(task), solver)?;
        if !cuts.is_empty() {
            return Ok(cuts);
        }
    }
    for slack in SLACKS {
        let graph = budget.timed("interference", || {
            Interference::new(plan, &ranges, slack, settings.most_offered)
        });
        if graph.has_self_loop {
            break;
        }
        let subproblem = Subproblem {
            plan,
            ranges: &ranges,
            graph: &graph,
            cycles: &[],
        };
        if let Some(cuts) = attempt(improver, subproblem, solver, effort)? {
            let is_open = cuts.is_empty() && plan.weight < improver.ceiling();
            if effort == Effort::Thorough && is_open {
                if is_packed {
                    packing::realises(improver, plan, &ranges, PACKING_WORK * setbacks.factor())?;
                }
                setbacks.0 += u32::from(allowance.is_spent() || is_large);
            }
            return Ok(cuts);
        }
    }
    Ok(Vec::new())
}

/// The cuts from live ranges that cannot be coloured even without some of their relations.
fn plain_cuts(
    improver: &Improver,
    plan: &Plan,
    ranges: &LiveRanges,
    solver: Colourer,
) -> Result<Vec<Cut>, Stopped> {
    let (budget, most_offered) = (improver.budget, improver.settings.most_offered);
    let graph = budget.timed("interference", || {
        Interference::new(plan, ranges, 1, most_offered)
    });
    if graph.has_self_loop {
        return Ok(Vec::new());
    }
    let subproblem = Subproblem {
        plan,
        ranges,
        graph: &graph,
        cycles: &[],
    };
    match budget.timed("colouring", || colouring::colour(subproblem, solver)) {
        Ok(Colourability::Cores(cores)) => {
            Ok(cuts_from(subproblem, &cores, solver, budget).unwrap_or_default())
        }
        Ok(Colourability::Coloured(_)) | Err(Stopped) => budget.spend(0).map(|()| Vec::new()),
    }
}

/// Colours again and again, each time avoiding the copy cycles that the plan did not pay for.
/// `None` if wider palettes may help.
fn attempt(
    improver: &mut Improver,
    first: Subproblem,
    solver: Colourer,
    effort: Effort,
) -> Result<Option<Vec<Cut>>, Stopped> {
    let (Subproblem { plan, ranges, .. }, budget) = (first, improver.budget);
    let mut cycles = Vec::new();
    for _ in 0..MOST_COLOURINGS {
        let subproblem = Subproblem {
            cycles: &cycles,
            ..first
        };
        let locations = match budget.timed("colouring", || colouring::colour(subproblem, solver)) {
            Ok(Colourability::Coloured(locations)) => locations,
            Ok(Colourability::Cores(_)) if effort == Effort::Quick => break,
            Ok(Colourability::Cores(cores)) => {
                let cuts = cuts_from(subproblem, &cores, solver, budget);
                if cuts.is_none() && cycles.is_empty() {
                    return Ok(None);
                }
                return Ok(Some(cuts.unwrap_or_default()));
            }
            // The allowance is spent, and perhaps the whole budget too.
            Err(Stopped) => {
                budget.spend(0)?;
                break;
            }
        };
        let sketch = Sketch::of_colouring(plan, ranges, &locations);
        let known = cycles.len();
        for gap in realise::offer(improver, plan, &sketch).unwrap_or_default() {
            cycles.extend(copy_cycles::find(
                plan.frame.layout,
                ranges,
                &locations,
                gap,
            ));
        }
        if improver.is_settled() || cycles.len() == known {
            break;
        }
    }
    Ok(Some(Vec::new()))
}

/// `None` if the cores may only be due to narrowed palettes.
fn cuts_from(
    subproblem: Subproblem,
    cores: &[Core],
    solver: Colourer,
    budget: &Budget,
) -> Option<Vec<Cut>> {
    let Subproblem { ranges, graph, .. } = subproblem;
    let to_cuts = |cores: &[Core]| {
        let cuts = cores
            .iter()
            .filter_map(|core| benders::cut(subproblem, core));
        budget.timed("finding cuts", || cuts.collect())
    };
    let is_narrowed = |core: &Core| core.ranges.iter().any(|&range| graph.is_narrowed(range));
    if cores.iter().all(is_narrowed) {
        let Ok(Some(cores)) = budget.timed("colouring", || colouring::refute(subproblem, solver))
        else {
            return None;
        };
        budget.count("cores in large files", 1);
        return Some(to_cuts(&cores));
    }
    let has_relation = |core: &&Core| {
        let mut relations = ranges.relations.iter();
        relations.any(|own| core.ranges.contains(&own.a) && core.ranges.contains(&own.b))
    };
    budget.count(
        "cores with relations",
        cores.iter().filter(has_relation).count(),
    );
    Some(to_cuts(cores))
}
