//! Finds the part of a live range that is best kept in one register, given where that register is
//! taken.

use itertools::Itertools;
use oa_core::budget::{Budget, Stopped};

use super::cut::FlowNetwork;
use crate::baselines::intervals::{HintSite, Intervals, Var};
use crate::baselines::timeline::{GAP, Point, READ, STRIDE, Span, base};

/// How many registers are tried, the least obstructed first.
const MAX_TRIES: usize = 8;
/// What leaving the register costs beside entering it. One store after the def can serve every
/// exit.
const EXIT_SHARE: f64 = 0.25;

/// The spans inside a region, and those outside.
type Split = (Vec<Span>, Vec<Span>);

/// A live range, cut at block borders and around each access.
pub struct Segments {
    pub spans: Vec<Span>,
    /// What each segment pays if it is outside the region, and if it is inside.
    prices: Vec<(f64, f64)>,
    /// Control passes from one segment to another, and a reload there would cost this much.
    links: Vec<(usize, usize, f64)>,
}

impl Segments {
    pub fn new(intervals: &Intervals, var: Var, whole: &[Span]) -> Self {
        let (timeline, reload) = (intervals.timeline, intervals.variables[var].reload_cost);
        let accesses = intervals.accesses(var, whole).collect_vec();
        let around = |&point: &Point| match point % STRIDE {
            GAP => [point, point + READ],
            _ => [base(point) + READ, base(point) + STRIDE],
        };
        let cuts = accesses
            .iter()
            .flat_map(around)
            .filter(|&cut| intervals.variables[var].use_across(cut).is_none())
            .sorted()
            .dedup()
            .collect_vec();
        let mut spans = Vec::new();
        for span in whole {
            let within = cuts[cuts.partition_point(|&cut| cut <= span.start)..]
                .iter()
                .take_while(|&&c| c < span.end);
            let borders = [span.start]
                .into_iter()
                .chain(within.copied())
                .chain([span.end])
                .collect_vec();
            spans.extend(borders.windows(2).map(|pair| pair[0]..pair[1]));
        }
        let find = |point: Point| {
            let index = spans.partition_point(|span: &Span| span.end <= point);
            spans
                .get(index)
                .filter(|span| span.start <= point)
                .map(|_| index)
        };

        let mut prices = vec![(0.0, 0.0); spans.len()];
        let mut links = Vec::new();
        for (index, point) in accesses
            .iter()
            .filter_map(|&point| Some((find(point)?, point)))
        {
            prices[index].0 += timeline.freq(point) * reload;
        }
        let variable = &intervals.variables[var];
        for (index, span) in spans.iter().enumerate() {
            let price = timeline.freq(span.start) * reload;
            if span.start == variable.spans[0].start {
                prices[index].1 += if variable.remat_cost.is_some() {
                    price
                } else {
                    0.0
                };
            } else if !timeline.starts_block(span.start) {
                match find(span.start - 1) {
                    Some(previous) => links.push((previous, index, price)),
                    None => prices[index].1 += price,
                }
            }
        }
        for hint in intervals
            .hints_in(var, whole)
            .filter(|hint| timeline.starts_block(hint.at))
        {
            if let (HintSite::Of(other, there), Some(index)) = (hint.partner, find(hint.at))
                && other == var
            {
                match find(there) {
                    Some(previous) => links.push((previous, index, hint.freq * reload)),
                    None => prices[index].1 += hint.freq * reload,
                }
            }
        }
        Self {
            spans,
            prices,
            links,
        }
    }

    /// The best split over registers, each given as its save cost and the segments in which it is
    /// taken. `None` if none beats spilling.
    pub fn best_split(
        &self,
        mut registers: Vec<(f64, Vec<bool>)>,
        budget: &Budget,
    ) -> Result<Option<Split>, Stopped> {
        let obstruction = |(save_price, blocked): &(f64, Vec<bool>)| {
            let lost = self
                .prices
                .iter()
                .zip(blocked)
                .filter(|(_, blocked)| **blocked)
                .map(|(price, _)| price.0);
            let entered = self
                .links
                .iter()
                .filter(|&&(from, to, _)| blocked[from] && !blocked[to])
                .map(|link| link.2);
            let price: f64 = lost.chain(entered).sum();
            ((save_price + price) * 1e3) as u64
        };
        registers.sort_by_cached_key(obstruction);
        let mut best = None;
        let mut least = self.prices.iter().map(|price| price.0).sum::<f64>() * (1.0 - 1e-9);
        for (save_price, blocked) in registers
            .iter()
            .unique_by(|(_, blocked)| blocked)
            .take(MAX_TRIES)
        {
            let (price, is_inside) = self.network(blocked).minimum_cut(budget)?;
            let is_inside = &is_inside[..self.spans.len()];
            if price + save_price < least && !is_inside.iter().all_equal() {
                (least, best) = (
                    price + save_price,
                    Some((self.part(is_inside, true), self.part(is_inside, false))),
                );
            }
        }
        Ok(best)
    }

    /// The source's side of a cut is the region, and the cut's capacity is its price.
    fn network(&self, blocked: &[bool]) -> FlowNetwork {
        let mut network = FlowNetwork::new(self.spans.len());
        let (source, sink) = network.terminals();
        for (segment, &(outside, inside)) in self.prices.iter().enumerate() {
            network.connect(source, segment, outside, 0.0);
            network.connect(
                segment,
                sink,
                if blocked[segment] {
                    f64::INFINITY
                } else {
                    inside
                },
                0.0,
            );
        }
        for &(from, to, price) in self.links.iter() {
            network.connect(from, to, price * EXIT_SHARE, price);
        }
        network
    }

    fn part(&self, is_inside: &[bool], side: bool) -> Vec<Span> {
        self.spans
            .iter()
            .zip(is_inside)
            .filter(|&(_, &is)| is == side)
            .map(|(span, _)| span.clone())
            .collect()
    }
}
