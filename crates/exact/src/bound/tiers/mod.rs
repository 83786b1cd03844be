//! The bound under prices that no model has: occupancy costs, saves with slots, and frames.
//!
//! A **tier** is the problem with three choices made: how many registers each file with occupancy
//! costs keeps, which saves with slots are paid, and which block sets the frame up. It lacks what
//! those choices rule out, and their **price**. Every allocation is one of the tier that has its own
//! choices, and costs that price more, so
//!
//! ```text
//! cost >= min over tiers of (price + bound)
//! ```

mod restriction;

use cranelift_entity::{PrimaryMap, entity_impl};
use itertools::Itertools;
use oa_analysis::Incumbent;
use oa_core::cost::{Cost, Frequency};
use oa_core::program::Program;
use oa_core::target::Target;
use restriction::Restriction;

use crate::model::{Condition, features};

/// The first attempt at a tier shares the budget with the other tiers, and the second has what they
/// left.
const ATTEMPTS: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tier(u32);
entity_impl!(Tier);

struct TierData {
    restriction: Restriction,
    price: Cost,
    /// Without the price. `None` if it is infeasible.
    bound: Option<Cost>,
    attempts: u32,
}

impl TierData {
    fn least_cost(&self) -> Option<Cost> {
        Some(self.bound? + self.price)
    }
}

pub struct Tiers<'a> {
    target: &'a Target,
    program: &'a Program,
    /// The widest is the last.
    all: PrimaryMap<Tier, TierData>,
    /// No allocation pays more for its registers' saves, each time that it pays them.
    most_saves: u64,
}

/// A tier to solve.
pub struct Attempt {
    pub tier: Tier,
    /// Its instructions and their forms have the numbers of the whole problem's.
    pub target: Target,
    pub program: Program,
    pub price: Cost,
    /// How many tiers should share what is left of the budget, this one included.
    pub open: usize,
}

pub fn are_needed(target: &Target, program: &Program) -> bool {
    let mut files = target.files.values();
    files.any(|file| !file.occupancy_costs.is_empty()) || features::has_frames(target, program)
}

impl<'a> Tiers<'a> {
    pub fn new(target: &'a Target, program: &'a Program) -> Self {
        let tier = |restriction: Restriction| TierData {
            price: restriction.price(target, program),
            restriction,
            bound: Some(Cost::ZERO),
            attempts: 0,
        };
        let own = target
            .files
            .values()
            .flat_map(|file| file.save_costs.clone());
        let of_groups = target.counted_saves().map(|group| {
            let batches = group.registers.len().div_ceil(group.batch());
            group.cost.saturating_mul(batches.into())
        });
        Self {
            target,
            program,
            all: Restriction::all(target, program)
                .into_iter()
                .map(tier)
                .collect(),
            most_saves: own.chain(of_groups).fold(0, u64::saturating_add),
        }
    }

    /// Of the tiers that could cost less than `aim`, the one to try next.
    pub fn next(&mut self, aim: Option<Cost>) -> Option<Attempt> {
        let could_gain = |data: &TierData| {
            data.least_cost()
                .is_some_and(|least| aim.is_none_or(|aim| least < aim))
        };
        let open = self
            .all
            .iter()
            .filter(|(_, data)| data.attempts < ATTEMPTS && could_gain(data))
            .collect_vec();
        // The widest tier comes first, since its bound holds for all.
        let widest = self.all.keys().next_back()?;
        let &(tier, data) = open
            .iter()
            .min_by_key(|(tier, data)| (data.attempts, *tier != widest, data.least_cost()))?;
        let mut sharers = open.len();
        if tier == widest {
            // A frame matters little to a function that cannot be solved in time.
            let limits = open.iter().map(|(_, data)| &data.restriction.limits);
            sharers = limits.unique().count();
        }
        let (target, program) = data.restriction.apply(self.target, self.program);
        let attempt = Attempt {
            tier,
            target,
            program,
            price: data.price,
            open: sharers,
        };
        self.all[tier].attempts += 1;
        Some(attempt)
    }

    /// Records the bound of a tier without its price, or `None` if it is infeasible.
    pub fn record(&mut self, solved: Tier, bound: Option<Cost>, incumbent: &mut Incumbent) {
        let (program, wide) = (self.program, self.all[solved].restriction.clone());
        for data in self.all.values_mut() {
            // Each allocation of a narrower tier is one of the solved tier too.
            if data.restriction.is_within(&wide, program) {
                let freqs = [&wide, &data.restriction].map(|own| program.blocks[own.head].freq);
                let new = bound.map(|bound| with_rarer_saves(bound, freqs, self.most_saves));
                data.bound = data.bound.zip(new).map(|(known, new)| known.max(new));
            }
        }
        match self.all.values().filter_map(TierData::least_cost).min() {
            Some(bound) => incumbent.raise_bound(bound),
            None => incumbent.prove_infeasible(),
        }
    }
}

/// What is left of a bound if saves are paid `new` times, and not `old`. They are at most all of the
/// cost, and at most `most_saves` each time.
fn with_rarer_saves(bound: Cost, [old, new]: [Frequency; 2], most_saves: u64) -> Cost {
    if !Condition::RarerFrameIsCheaper.applies(new < old) {
        return bound;
    }
    let bound = bound.thousandths();
    let scaled = u128::from(bound) * u128::from(new.0) / u128::from(old.0);
    let reduced = bound.saturating_sub((old.0 - new.0).saturating_mul(most_saves));
    Cost::from_thousandths(reduced.max(scaled as u64))
}
