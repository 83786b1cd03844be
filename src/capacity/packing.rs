//! The most disjoint locations of one place: alone by a sweep, and beside others by an ILP.

use itertools::Itertools;

use super::Fit;
use super::layouts::Layouts;
use crate::budget::{Budget, Stopped};
use crate::solver::{Formula, Optimiser, Query, Sum};
use crate::target::{Location, Place, Shape, Target};

/// The place's locations in finite register files, perhaps with repeats.
pub fn in_registers(target: &Target, place: &Place) -> impl Iterator<Item = Location> {
    let is_counted = |shape: &&Shape| !target.files[shape.file].memory && !target.is_unlimited(shape.file);
    place.shapes().iter().filter(is_counted).flat_map(Shape::locations)
}

pub fn alone(target: &Target, place: &Place) -> Fit {
    if place.shapes().iter().any(|shape| !target.files[shape.file].memory && target.is_unlimited(shape.file)) {
        return Fit::Unlimited;
    }
    // The location that ends first leaves the most room for the rest, so taking it is never wrong.
    let by_end = in_registers(target, place).sorted_unstable_by_key(|location| (location.file, location.end()));
    let taken = by_end.coalesce(|last, next| if last.overlaps(next) { Ok(last) } else { Err((last, next)) });
    Fit::Exactly(taken.count() as u64)
}

pub fn beside(target: &Target, place: &Place, others: &[(Place, u64)], budget: &Budget) -> Result<Fit, Stopped> {
    // Values that may go to an unlimited file are in nobody's way.
    let mut demands = Vec::new();
    for (other, count) in others.iter().filter(|&&(_, count)| count > 0) {
        match alone(target, other) {
            Fit::Exactly(most) if *count > most => return Ok(Fit::OthersDoNotFit),
            Fit::Exactly(_) => demands.push((other, *count as u32)),
            _ => {}
        }
    }
    let unhindered = alone(target, place);
    if demands.is_empty() {
        return Ok(unhindered);
    }
    let most = if let Fit::Exactly(most) = unhindered { most as u32 } else { 0 };
    Ok(match shortfall(target, (place, most), &demands, budget)? {
        None => Fit::OthersDoNotFit,
        Some(_) if unhindered == Fit::Unlimited => Fit::Unlimited,
        Some(missing) => Fit::Exactly((most - missing).into()),
    })
}

/// A place, and a number of values for it.
type Demand<'a> = (&'a Place, u32);

/// How many of the `wanted` values must be left out to meet all `demands`, if those can be met.
fn shortfall(target: &Target, wanted: Demand, demands: &[Demand], budget: &Budget) -> Result<Option<u32>, Stopped> {
    let all = [&[wanted], demands].concat();
    let layouts = Layouts::new(all.iter().map(|&(place, _)| in_registers(target, place)));
    let mut formula = Formula::default();
    let missing = formula.count(wanted.1);
    formula.charge(missing, 1);

    let mut placed = vec![Sum::default(); all.len()];
    placed[0] += missing;
    for (takers, locations) in layouts.encode(&mut formula, budget)? {
        // Sharing: each location that a layout sets apart goes to at most one of the places that have it.
        let shares = takers.iter().map(|&taker| formula.count(all[taker].1)).collect_vec();
        takers.iter().zip(&shares).for_each(|(&taker, &share)| placed[taker] += share);
        formula.at_most(Sum::of(shares), locations);
    }
    for ((_, count), placed) in all.into_iter().zip(placed) {
        formula.at_most(i64::from(count), placed);
    }

    let mut query = Query { budget, seed: 0, ceiling: u128::from(wanted.1) + 1, enough: 0, on_bound: &mut |_| {} };
    Ok(Optimiser::Ilp.minimise(&formula, &mut query)?.map(|best| best[missing]))
}
