//! Improves the order of a stretch by annealing one window after another.

use fastrand::Rng;
use itertools::Itertools;
use oa_core::budget::{Budget, checkpoint};

use super::estimate::{Estimate, Estimator};
use super::list;
use super::stretch::Stretch;
use crate::orders::all_but;

const WINDOW_LENGTHS: [usize; 3] = [24, 48, 96];
/// Each time that a window is annealed.
const CHANGES_PER_NODE: usize = 16;
/// So many neighbours at most move together.
const LONGEST_RUN: usize = 4;
/// In the price of the cheapest copy or reload, as is the next.
const FIRST_TEMPERATURE: f64 = 0.3;
/// Short intervals lead across the plateaus of the cost.
const PRICE_OF_AREA: f64 = 0.01;
/// The way back to the given order gets one of so many parts of the budget.
const PARTS_FOR_RETURNING: u32 = 8;
/// Estimating so many nodes is one unit of work.
const NODES_PER_WORK: usize = 150;

/// What decides between orders of equal cost.
#[derive(Clone, Copy, PartialEq)]
enum Taste {
    ShortIntervals,
    GivenOrder,
}

/// Returns whether the estimate has fallen.
pub fn improve(stretch: &mut Stretch, changes: u64, random: &mut Rng, budget: &Budget) -> bool {
    let given = Estimator::new(stretch).of_own_order().cost;
    let mut own = stretch.clone();
    take_best_list_order(&mut own);
    let count = stretch.nodes.len() as u64;
    let mut searcher = Searcher {
        random,
        budget: &all_but(budget, PARTS_FOR_RETURNING),
    };
    searcher.sweep(
        &mut own,
        changes.saturating_mul(count),
        Taste::ShortIntervals,
    );
    let annealed = Estimator::new(&own).of_own_order().cost;
    if annealed >= given {
        return false;
    }
    searcher.budget = budget;
    searcher.sweep(
        &mut own,
        changes.saturating_mul(count) / 4,
        Taste::GivenOrder,
    );
    *stretch = own;
    true
}

fn take_best_list_order(stretch: &mut Stretch) {
    let mut estimator = Estimator::new(stretch);
    let own = estimator.of_own_order().cost;
    let orders = list::orders(stretch).into_iter();
    let priced = orders
        .map(|order| (estimator.of(&order).cost, order))
        .collect_vec();
    if let Some((cost, order)) = priced.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))
        && cost < own
    {
        stretch.permute(0, &order);
    }
}

struct Searcher<'a> {
    random: &'a mut Rng,
    budget: &'a Budget,
}

impl Searcher<'_> {
    fn sweep(&mut self, stretch: &mut Stretch, changes: u64, taste: Taste) {
        let (mut estimate, mut intervals) = Estimator::new(stretch).intervals();
        let mut spent = 0;
        while spent < changes && !self.budget.is_spent() {
            if taste == Taste::ShortIntervals && estimate.cost == 0.0 {
                return;
            }
            let count = stretch.nodes.len();
            let length = count.min(WINDOW_LENGTHS[self.random.usize(..WINDOW_LENGTHS.len())]);
            let start = self
                .random
                .usize(..count)
                .saturating_sub(length / 2)
                .min(count - length);
            let window = stretch.window(start..start + length, &intervals);
            let order = self.anneal(&window, start, taste);
            spent += (CHANGES_PER_NODE * length) as u64;
            _ = self.budget.spend((count / NODES_PER_WORK) as u64);
            if order.is_sorted() {
                continue;
            }
            stretch.permute(start, &order);
            let (new, new_intervals) = Estimator::new(stretch).intervals();
            if new.cost <= estimate.cost {
                (estimate, intervals) = (new, new_intervals);
            } else {
                let back = (0..length as u32).sorted_by_key(|&own| order[own as usize]);
                stretch.permute(start, &back.collect_vec());
            }
        }
    }

    /// The window starts at this position of its stretch.
    fn anneal(&mut self, window: &Stretch, start: usize, taste: Taste) -> Vec<u32> {
        let changes = CHANGES_PER_NODE * window.nodes.len();
        let prices = window.items.iter().flat_map(|own| [own.copy, own.reload]);
        let unit = prices
            .filter(|&own| own > 0.0)
            .min_by(f32::total_cmp)
            .unwrap_or(1.0);
        let energy = |estimate: Estimate, order: &[u32]| match taste {
            Taste::ShortIntervals => {
                f64::from(estimate.cost / unit) + PRICE_OF_AREA * estimate.area as f64
            }
            Taste::GivenOrder => {
                let ranks = order
                    .iter()
                    .map(|&own| window.nodes[own as usize].rank as usize);
                let squares = ranks.zip(start..).map(|(a, b)| a.abs_diff(b).pow(2));
                f64::from(estimate.cost / unit) * 1e9 + squares.sum::<usize>() as f64
            }
        };
        let heat = if taste == Taste::ShortIntervals {
            FIRST_TEMPERATURE
        } else {
            0.0
        };
        let (mut estimator, mut shifter) = (Estimator::new(window), Shifter::new(window));
        let mut order = (0..window.nodes.len() as u32).collect_vec();
        let estimate = estimator.of(&order);
        let mut current = energy(estimate, &order);
        let (mut best, mut changed) = ((estimate.cost, current, order.clone()), order.clone());
        for change in 0..changes {
            checkpoint(1);
            changed.copy_from_slice(&order);
            if !shifter.shift(&mut changed, self.random) {
                continue;
            }
            let estimate = estimator.of(&changed);
            let (own, temperature) = (
                energy(estimate, &changed),
                heat * (1.0 - change as f64 / changes as f64),
            );
            if own <= current - temperature * self.random.f64().max(f64::MIN_POSITIVE).ln() {
                current = own;
                std::mem::swap(&mut order, &mut changed);
                if (estimate.cost, own) < (best.0, best.1) {
                    best = (estimate.cost, own, order.clone());
                }
            }
        }
        _ = self
            .budget
            .spend((changes * order.len() / NODES_PER_WORK + 1) as u64);
        best.2
    }
}

/// Moves a few neighbours, with all that has to go along.
struct Shifter<'a> {
    window: &'a Stretch,
    successors: Vec<Vec<u32>>,
    goes: Vec<bool>,
    going: Vec<u32>,
}

impl<'a> Shifter<'a> {
    fn new(window: &'a Stretch) -> Self {
        Self {
            window,
            successors: list::successors(window),
            goes: vec![false; window.nodes.len()],
            going: Vec::new(),
        }
    }

    /// Returns whether the order has changed.
    fn shift(&mut self, order: &mut [u32], random: &mut Rng) -> bool {
        let count = order.len();
        let run = if random.bool() {
            1
        } else {
            random.usize(1..=LONGEST_RUN)
        };
        let reach = random.usize(1..=count);
        let length = count.min(run + random.usize(1..=reach));
        let start = random.usize(..=count - length);
        let (part, is_forward) = (&mut order[start..start + length], random.bool());
        if !is_forward {
            part.reverse();
        }
        self.goes.fill(false);
        self.going.clear();
        let mut staying = 0;
        for index in 0..part.len() {
            let node = part[index] as usize;
            if index < run || self.goes[node] {
                self.going.push(node as u32);
                let bound = if is_forward {
                    &self.successors[node][..]
                } else {
                    &self.window.nodes[node].predecessors
                };
                for &other in bound {
                    self.goes[other as usize] = true;
                }
            } else {
                part[staying] = node as u32;
                staying += 1;
            }
        }
        part[staying..].copy_from_slice(&self.going);
        if !is_forward {
            part.reverse();
        }
        staying > 0
    }
}
