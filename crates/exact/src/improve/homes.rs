//! Colours as many live ranges as it can, the hot ones above all, by local search. Relations and
//! inheritances only make some locations more attractive.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use oa_core::budget::Budget;

use crate::bound::pooled::interference::{Interference, overlapping};
use crate::bound::pooled::live_ranges::{LiveRange, LiveRanges, Locations};
use crate::bound::pooled::plan::Plan;

const STEPS_PER_RANGE: usize = 30;
const STEPS_PER_WORK: usize = 20;

/// A live range without a location takes the one whose holders weigh least, and gains weight
/// itself.
pub fn homes(plan: &Plan, ranges: &LiveRanges, budget: &Budget, seed: u64) -> Locations {
    let graph = Interference::new(plan, ranges, 1, usize::MAX);
    let (heat, mut random) = (heat(plan, ranges), fastrand::Rng::with_seed(seed));
    let partners = partners(ranges);
    let copies = ranges
        .all
        .iter()
        .filter(|&(range, data)| graph.palette(range).len() >= data.count as usize);
    let mut homeless: Vec<_> = copies
        .flat_map(|(range, data)| std::iter::repeat_n(range, data.count as usize))
        .collect();
    let mut homes = Locations::with_capacity(heat.len());
    let (mut weights, mut best) = (heat.clone(), (f64::INFINITY, homes.clone()));
    let mut loss: f64 = homeless.iter().map(|&range| heat[range]).sum();
    for step in 0..STEPS_PER_RANGE * heat.len() {
        if homeless.is_empty() {
            return homes;
        }
        let range = homeless.swap_remove(random.usize(..homeless.len()));
        let palette = graph.palette(range);
        // Ties go to the low locations, which leaves the high ones whole for long live ranges.
        let mut prices: Vec<_> = (0..palette.len())
            .map(|index| 1e-9 * (index as f64 + 2.0 * random.f64()))
            .collect();
        for (&other, at) in graph.neighbours[range]
            .iter()
            .flat_map(|other| homes[*other].iter().map(move |&at| (other, at)))
        {
            prices[overlapping(palette, at)]
                .iter_mut()
                .for_each(|price| *price += weights[other]);
        }
        for &(other, offset) in &partners[range] {
            for at in &homes[other] {
                let start = i64::from(at.start) + offset;
                if let Ok(index) = palette.binary_search_by_key(&start, |own| own.start.into()) {
                    prices[index] -= heat[range].min(heat[other]);
                }
            }
        }
        homes[range]
            .iter()
            .for_each(|&at| prices[overlapping(palette, at)].fill(f64::INFINITY));
        let chosen = (0..palette.len())
            .min_by(|&a, &b| prices[a].total_cmp(&prices[b]))
            .map(|index| palette[index]);
        let chosen = chosen.expect("the palette has room for each copy");
        for &other in &graph.neighbours[range] {
            let evicted = homes[other].iter().filter(|at| at.overlaps(chosen)).count();
            homes[other].retain(|at| !at.overlaps(chosen));
            homeless.extend(std::iter::repeat_n(other, evicted));
            loss += evicted as f64 * heat[other];
        }
        homes[range].push(chosen);
        (weights[range], loss) = (weights[range] + heat[range], loss - heat[range]);
        if step > heat.len() && loss < 0.99 * best.0 {
            best = (loss, homes.clone());
        }
        if budget.spend(u64::from(step % STEPS_PER_WORK == 0)).is_err() {
            break;
        }
    }
    if loss < best.0 { homes } else { best.1 }
}

/// For each live range, those from whose location it should be at some offset.
fn partners(ranges: &LiveRanges) -> SecondaryMap<LiveRange, Vec<(LiveRange, i64)>> {
    let inherited = ranges.inheritances.iter();
    let inherited = inherited.map(|own| (own.earlier, own.later, 0));
    let related = ranges.relations.iter();
    let related = related.filter_map(|own| Some((own.a, own.b, own.usual_offset?)));
    let mut partners = SecondaryMap::<_, Vec<_>>::new();
    for (a, b, offset) in inherited.chain(related) {
        partners[b].push((a, offset));
        partners[a].push((b, -offset));
    }
    partners
}

/// What it might cost to move a live range about: the frequency of the hottest gap that it goes
/// through.
fn heat(plan: &Plan, ranges: &LiveRanges) -> PrimaryMap<LiveRange, f64> {
    let layout = plan.frame.layout;
    let mut heat: PrimaryMap<_, _> = ranges.all.keys().map(|_| 1e-3_f64).collect();
    for node in layout.nodes.keys() {
        let freq = layout
            .open_gap_into(node)
            .map_or(0.0, |gap| layout.gaps[gap].freq.as_f64());
        ranges.of_node[node]
            .iter()
            .for_each(|&range| heat[range] = heat[range].max(freq));
    }
    heat
}
