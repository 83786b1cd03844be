//! A set of orders: those in which some instructions of each region come in a fixed sequence.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_core::budget::checkpoint;
use oa_core::instance::Instance;
use oa_core::program::Inst;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::orders::{Dependences, Order};

/// An instruction that is in no chain is **loose**.
///
/// Invariant: no chain has an instruction before one that it depends on, however indirectly. So the
/// set has an order.
#[derive(Clone, PartialEq, Eq)]
pub struct Chains {
    /// By region.
    pub(super) all: Vec<Vec<Inst>>,
}

/// Whether no order is better than one in which the instruction comes as soon as it can. A pure one
/// can be rematerialised wherever it would have stood later, unless a file is frozen there.
fn is_best_first(instance: &Instance, inst: Inst) -> bool {
    let data = &instance.program.insts[inst];
    instance.target.ops[data.op].pure && instance.program.blocks[data.block].frozen.is_empty()
}

impl Chains {
    /// All orders.
    pub fn new(instance: &Instance, dependences: &Dependences) -> Self {
        let chain = |region| {
            let mut insts = dependences.region(region).to_vec();
            insts.retain(|&inst| !is_best_first(instance, inst));
            if !dependences.binds(&insts) {
                insts.clear();
            }
            insts
        };
        Self {
            all: (0..dependences.regions.len()).map(chain).collect(),
        }
    }

    /// The loose instructions whose position matters. Without any, [`Self::order`] is the best of
    /// the set.
    pub fn undecided(&self, instance: &Instance, dependences: &Dependences) -> Vec<Inst> {
        let chained: FxHashSet<_> = self.all.iter().flatten().collect();
        let matters = |&inst: &Inst| {
            !dependences.is_barrier[inst]
                && !chained.contains(&inst)
                && !is_best_first(instance, inst)
        };
        dependences.given.iter().copied().filter(matters).collect()
    }

    /// Divides the set by where a loose instruction comes in its region's chain.
    pub fn split(&self, dependences: &Dependences, inst: Inst) -> Vec<Self> {
        let mut regions = 0..self.all.len();
        let region = regions.find(|&own| dependences.region(own).binary_search(&inst).is_ok());
        let region = region.expect("it is no barrier");
        let (mut earlier, mut later) = (FxHashSet::default(), FxHashSet::default());
        earlier.insert(inst);
        later.insert(inst);
        for &other in dependences.region(region).iter().rev() {
            if earlier.contains(&other) {
                earlier.extend(&dependences.predecessors[other]);
            }
        }
        for &other in dependences.region(region) {
            let predecessors = &dependences.predecessors[other];
            checkpoint(predecessors.len());
            if predecessors.iter().any(|own| later.contains(own)) {
                later.insert(other);
            }
        }
        let chain = &self.all[region];
        let last_before = chain.iter().rposition(|own| earlier.contains(own));
        let first_after = chain.iter().position(|own| later.contains(own));
        let with_it_at = |position| {
            let mut part = self.clone();
            part.all[region].insert(position, inst);
            part
        };
        (last_before.map_or(0, |own| own + 1)..=first_after.unwrap_or(chain.len()))
            .map(with_it_at)
            .collect()
    }

    /// The part of the set in which these instructions too are as in `order`, which is of the set.
    pub fn with(&self, dependences: &Dependences, order: &Order, insts: &[Inst]) -> Self {
        let chained: FxHashSet<_> = self.all.iter().flatten().chain(insts).collect();
        let mut all = Vec::new();
        for region in &dependences.regions {
            let insts = order[region.clone()].iter();
            all.push(insts.filter(|own| chained.contains(own)).copied().collect());
        }
        Self { all }
    }

    /// An order of the set that is like `guide`.
    pub fn order(&self, instance: &Instance, dependences: &Dependences, guide: &Order) -> Order {
        let ranks: SecondaryMap<Inst, usize> = guide.iter().copied().zip(0..).collect();
        let key = |inst| Reverse((!is_best_first(instance, inst), ranks[inst], inst));
        let mut order = dependences.given.clone();
        for (region, chain) in self.all.iter().enumerate() {
            let insts = dependences.region(region);
            let stated = insts.iter().flat_map(|&later| {
                let predecessors = dependences.predecessors[later].iter();
                predecessors.map(move |&earlier| (earlier, later))
            });
            let mut successors = FxHashMap::<Inst, Vec<Inst>>::default();
            let mut awaited = FxHashMap::<Inst, usize>::default();
            for (earlier, later) in stated.chain(chain.iter().copied().tuple_windows()) {
                checkpoint(1);
                successors.entry(earlier).or_default().push(later);
                *awaited.entry(later).or_default() += 1;
            }
            let free = insts.iter().filter(|own| !awaited.contains_key(own));
            let mut ready: BinaryHeap<_> = free.copied().map(key).collect();
            for place in &mut order[dependences.regions[region].clone()] {
                Reverse((_, _, *place)) = ready.pop().expect("the set has an order");
                for later in successors.remove(place).unwrap_or_default() {
                    let left = awaited.entry(later).or_default();
                    *left -= 1;
                    if *left == 0 {
                        ready.push(key(later));
                    }
                }
            }
        }
        order
    }
}
