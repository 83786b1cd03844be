//! Gives a plan's live ranges their locations: the hard ones by SAT, then the easy ones first fit.
//!
//! A colouring needs no argument, since the checker judges it. A core does: Benders cuts rest on
//! it.

mod clauses;

use clauses::Colouring;
use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_core::budget::{Budget, Stopped};
use oa_core::target::Location;
use oa_milp::SatSolver;

use super::copy_cycles::CopyCycle;
use super::interference::{Interference, overlapping};
use super::live_ranges::{LiveRange, Locations};
use super::subproblem::Subproblem;
use crate::bound::pooled::interference::cliques::Cliques;
use crate::model::Condition;

/// Of each palette, so many cliques become cores at once.
const MOST_CORES: usize = 6;

/// Live ranges that cannot all be served while some copy cycles are avoided, whatever the other
/// live ranges do.
pub struct Core {
    pub ranges: Vec<LiveRange>,
    /// Indices in the subproblem's.
    pub cycles: Vec<usize>,
    pub reach: Reach,
}

/// Where a colouring lets a live range go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Palette,
    /// Also beyond the part of a large file that it is offered, where nothing is in its way.
    WholeFile,
}

pub enum Colourability {
    Coloured(Locations),
    Cores(Vec<Core>),
}

#[derive(Clone, Copy)]
pub struct Colourer<'a> {
    pub sat_solver: SatSolver,
    pub budget: &'a Budget,
    pub seed: u64,
}

pub fn colour(subproblem: Subproblem, solver: Colourer) -> Result<Colourability, Stopped> {
    let Subproblem { ranges, graph, .. } = subproblem;
    let (easy, hard) = simplify(subproblem);
    let singles = hard
        .iter()
        .copied()
        .filter(|&range| ranges.all[range].count == 1)
        .collect_vec();
    let cliques = graph.cliques(&singles);
    let cores = cliques.iter().flat_map(oversized).collect_vec();
    if !cores.is_empty() {
        return Ok(Colourability::Cores(cores));
    }

    let mut colouring = Colouring::new(subproblem, hard, Reach::Palette, solver.budget)?;
    for own in &cliques {
        colouring.break_symmetry(own.palette, &own.all[0]);
        for clique in &own.all {
            if Condition::CliqueFillsPalette.is_met(clique.len() == own.palette.len()) {
                colouring.fill(own.palette, clique);
            }
        }
    }
    let mut locations = match colouring.solve(solver)? {
        Ok(locations) => locations,
        Err(cores) => return Ok(Colourability::Cores(cores)),
    };
    for range in easy {
        let at = first_fit(graph, &locations, range).expect("the live range is easy");
        locations[range].push(at);
    }
    Ok(Colourability::Coloured(locations))
}

/// Looks for cores that hold for the whole of each file.
pub fn refute(subproblem: Subproblem, solver: Colourer) -> Result<Option<Vec<Core>>, Stopped> {
    let (_, hard) = simplify(subproblem);
    let colouring = Colouring::new(subproblem, hard, Reach::WholeFile, solver.budget)?;
    Ok(colouring.solve(solver)?.err())
}

/// A clique with more members than its palette has locations is a core.
fn oversized(cliques: &Cliques) -> Vec<Core> {
    let too_large = cliques
        .all
        .iter()
        .filter(|clique| clique.len() > cliques.palette.len());
    let core = |clique: &Vec<LiveRange>| Core {
        ranges: clique.clone(),
        cycles: Vec::new(),
        reach: Reach::Palette,
    };
    too_large.take(MOST_CORES).map(core).collect()
}

fn first_fit(graph: &Interference, locations: &Locations, range: LiveRange) -> Option<Location> {
    let palette = graph.palette(range);
    let mut is_blocked = vec![false; palette.len()];
    for &at in graph.neighbours[range]
        .iter()
        .flat_map(|&other| &locations[other])
    {
        is_blocked[overlapping(palette, at)].fill(true);
    }
    let index = is_blocked.iter().position(|is_blocked| !is_blocked)?;
    Some(palette[index])
}

/// The easy live ranges in the order in which to serve them, and the hard ones sorted.
fn simplify(subproblem: Subproblem) -> (Vec<LiveRange>, Vec<LiveRange>) {
    let easy = subproblem
        .graph
        .easy(subproblem.ranges, &constrained(subproblem));
    let is_easy: SecondaryMap<_, _> = easy.iter().map(|&range| (range, true)).collect();
    let hard = subproblem
        .ranges
        .all
        .keys()
        .filter(|&range| !is_easy[range])
        .collect();
    (easy, hard)
}

/// The live ranges of which more is asked than one location that avoids their neighbours.
fn constrained(subproblem: Subproblem) -> SecondaryMap<LiveRange, bool> {
    let Subproblem {
        plan,
        ranges,
        graph,
        cycles,
    } = subproblem;
    let is_rationed = |range: LiveRange| {
        graph.rationed.iter().any(|&pool| {
            let registers = &plan.frame.cells.pools[pool].registers;
            graph
                .palette(range)
                .iter()
                .any(|&at| registers.overlaps(at))
        })
    };
    let own = ranges
        .all
        .keys()
        .filter(|&range| ranges.all[range].count > 1 || is_rationed(range));
    own.chain(
        ranges
            .inheritances
            .iter()
            .flat_map(|own| [own.later, own.earlier]),
    )
    .chain(ranges.relations.iter().flat_map(|own| [own.a, own.b]))
    .chain(cycles.iter().flat_map(CopyCycle::ranges))
    .map(|range| (range, true))
    .collect()
}
