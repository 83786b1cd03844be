//! Chooses the Gomory cuts that an LP gets. Each comes from the tableau's row of one fractional
//! variable.

use std::hash::BuildHasher;

use cranelift_entity::{EntityRef, PrimaryMap};
use fastrand::Rng;
use itertools::Itertools;
use oa_core::budget::Stopped;
use rustc_hash::FxBuildHasher;

use super::cut_recipes::CutRecipe;
use super::lp::{Basis, Lp, LpSolution};
use super::variable_selection::stakes;
use crate::bound::certificate::Certificate;
use crate::bound::gomory::{self, Cut};
use crate::model::{Formula, RowId};

const MOST_TRIES: usize = 60;
const LARGEST_MODULUS: u8 = 24;
const TOLERANCE: f64 = 1e-5;
/// The LP's point breaks a cut by at least so much.
const LEAST_EXCESS: f64 = 0.01;
const MOST_ALIKE: f64 = 0.8;
/// Long cuts make every iteration slow. One has at most a term for so many of the formula's rows.
const ROWS_PER_TERM: usize = 25;
const FEW_TERMS: usize = 50;
/// All cuts together have at most so many times a tenth as many terms as the formula has rows.
const ROOM_FACTOR: usize = 4;
/// A round is idle if it adds less than one part in so many to what the cuts have gained.
const IDLE_PARTS: u128 = 50;
const MOST_IDLE_ROUNDS: usize = 3;

/// Adds cuts to a solved LP for as long as they raise its bound, and returns its solution.
/// `on_bound` hears the bounds on the way, and returns whether higher ones are wanted. The cuts are
/// left in the basis, for the next formula.
pub fn tighten(
    lp: &mut Lp,
    rounds: usize,
    seed: u64,
    basis: Option<&mut Basis>,
    mut on_bound: impl FnMut(u128) -> bool,
) -> Result<LpSolution, Stopped> {
    let bound_of = |formula: &Formula, solution: &LpSolution| {
        Certificate::new(formula, solution.unit, &solution.multipliers).bound()
    };
    let (mut solution, mut random) = (lp.solution(), Rng::with_seed(seed));
    let (rows, first) = (lp.own_rows(), bound_of(lp.formula(), &solution));
    let (mut bound, mut idle_rounds, mut has_new_basis) = (first, 0, false);
    let room = ROOM_FACTOR * (FEW_TERMS + rows / 10);
    for _ in 0..rounds {
        if !on_bound(bound) || idle_rounds == MOST_IDLE_ROUNDS {
            break;
        }
        let room = room.saturating_sub(lp.terms_of_cuts());
        let most_terms = (FEW_TERMS + rows / ROWS_PER_TERM).min(room);
        let found = find(lp, &solution, most_terms, &mut random);
        if found.is_empty() {
            break;
        }
        has_new_basis = lp.add_cuts(found)?;
        if !has_new_basis {
            break;
        }
        solution = lp.solution();
        let earlier = std::mem::replace(&mut bound, bound_of(lp.formula(), &solution));
        let is_idle = bound.saturating_sub(earlier) * IDLE_PARTS <= bound.saturating_sub(first);
        idle_rounds = if is_idle { idle_rounds + 1 } else { 0 };
    }
    if let Some(basis) = basis
        && has_new_basis
    {
        *basis = lp.basis();
    }
    Ok(solution)
}

/// The cuts that bind in a solution. It loses the multipliers of the others.
pub fn binding(lp: &Lp, solution: &mut LpSolution) -> Vec<RowId> {
    let (mut cuts, mut multipliers) = (Vec::new(), PrimaryMap::new());
    for (id, &multiplier) in &solution.multipliers {
        if id.index() < lp.own_rows() {
            multipliers.push(multiplier);
        } else if multiplier > 0.0 {
            multipliers.push(multiplier);
            cuts.push(id);
        }
    }
    solution.multipliers = multipliers;
    cuts
}

/// The point breaks each of them, and no two are much alike.
fn find(
    lp: &mut Lp,
    solution: &LpSolution,
    most_terms: usize,
    random: &mut Rng,
) -> Vec<(Cut, CutRecipe)> {
    // Many variables are fractional for one reason, so the choice is partly left to chance.
    let appeal = |(var, stake): (_, f64)| (var, stake.ln() + 6.0 * random.f64());
    let mut candidates = stakes(lp.formula(), solution).map(appeal).collect_vec();
    candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut found = Vec::new();
    for (var, _) in candidates.into_iter().take(MOST_TRIES) {
        let Some((multipliers, modulus)) = lp.inverse_row(var).and_then(|row| as_fractions(&row))
        else {
            continue;
        };
        let cut = gomory::cut(lp.formula(), &multipliers, modulus, &solution.point);
        let Some(cut) = cut.filter(|cut| cut.terms.len() <= most_terms) else {
            continue;
        };
        let excess = solution.total(&cut.terms) - cut.limit as f64;
        if excess > LEAST_EXCESS {
            found.push((excess / norm(&cut), cut, multipliers, modulus));
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut cuts = Vec::new();
    for (_, cut, multipliers, modulus) in found {
        if cuts
            .iter()
            .all(|(other, _)| cosine(&cut, other) < MOST_ALIKE)
        {
            let label = FxBuildHasher.hash_one((&cut.terms, lp.formula().row_count()));
            let point = &solution.point;
            cuts.push((
                cut,
                CutRecipe::new(lp.formula(), &multipliers, modulus, point, label),
            ));
        }
    }
    cuts
}

/// The numerators that matter, and their common denominator, if that is small.
fn as_fractions(row: &[(RowId, f64)]) -> Option<(Vec<(RowId, i32)>, u8)> {
    let is_whole = |number: f64| (number - number.round()).abs() < TOLERANCE;
    let clears = |&modulus: &u8| {
        row.iter()
            .all(|&(_, own)| is_whole(own * f64::from(modulus)))
    };
    let modulus = (2..=LARGEST_MODULUS).find(clears)?;
    let fractional = row.iter().filter(|&&(_, own)| !is_whole(own));
    let numerator = |own: f64| (own.fract() * f64::from(modulus)).round() as i32;
    Some((
        fractional.map(|&(id, own)| (id, numerator(own))).collect(),
        modulus,
    ))
}

fn norm(cut: &Cut) -> f64 {
    let squares = cut
        .terms
        .iter()
        .map(|&(_, factor)| f64::from(factor * factor));
    squares.sum::<f64>().sqrt()
}

fn cosine(a: &Cut, b: &Cut) -> f64 {
    let pairs = a.terms.iter().merge_join_by(&b.terms, |a, b| a.0.cmp(&b.0));
    let products = pairs
        .filter_map(|pair| pair.both())
        .map(|(a, b)| f64::from(a.1 * b.1));
    products.sum::<f64>() / (norm(a) * norm(b))
}
