//! Finds orders that are worth solving. Nothing here proves anything.

mod annealing;
mod estimate;
mod list;
mod prices;
mod regions;
mod restoring;
mod stretch;

use fastrand::Rng;
use oa_analysis::Task;
use oa_core::budget::Budget;
use oa_core::instance::Instance;
use prices::Prices;
use regions::Region;
pub use restoring::restore;

use super::{Dependences, Order};

/// Looks for cheap orders by an estimate, for one number of registers in each file.
pub struct Scheduler {
    regions: Vec<Region>,
    order: Order,
    random: Rng,
}

impl Scheduler {
    /// The first has all registers. The others do without some that cost something.
    pub fn all(instance: &Instance, dependences: &Dependences, seed: u64) -> Vec<Self> {
        let task = &Task::new(&instance.target, &instance.program);
        let prices = Prices::new(task);
        let regions = regions::all(task, &prices, dependences);
        let scheduler = |regions| Self {
            regions,
            order: dependences.given.clone(),
            random: Rng::with_seed(seed),
        };
        let mut all = Vec::new();
        for (pool, data) in prices.pools.iter().enumerate() {
            let peaks = regions.iter().map(|own| own.stretch.peak(pool));
            for capacity in data.thrifty_capacities(peaks.max().unwrap_or(0)) {
                let mut own = regions.clone();
                for region in &mut own {
                    region.stretch.capacities[pool] = capacity;
                }
                all.push(scheduler(own));
            }
        }
        all.insert(0, scheduler(regions));
        all
    }

    /// The estimated cost of its order.
    pub fn estimate(&self) -> f64 {
        self.regions.iter().map(Region::stake).sum()
    }

    /// Tries about so many changes for each instruction. Returns the order if it has improved.
    pub fn improve(&mut self, changes: u64, budget: &Budget) -> Option<Order> {
        let mut has_improved = false;
        let stakes: Vec<f64> = self.regions.iter().map(Region::stake).collect();
        let mut left: f64 = stakes.iter().sum();
        for (region, stake) in self.regions.iter_mut().zip(stakes) {
            if stake == 0.0 || budget.is_spent() {
                continue;
            }
            let share = budget.share((left / stake).round().max(1.0) as u32);
            left -= stake;
            if annealing::improve(&mut region.stretch, changes, &mut self.random, &share) {
                let places = self.order[region.start..].iter_mut();
                for (place, node) in places.zip(&region.stretch.nodes) {
                    *place = node.inst;
                }
                has_improved = true;
            }
        }
        has_improved.then(|| self.order.clone())
    }
}
