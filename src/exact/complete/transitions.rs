//! Every step that can be inserted for some values, as the copies that it needs, destroys and makes.
//!
//! Slot 0 stands for any number of slots: nothing in it is destroyed, and it suits any relation with itself.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::draft::Deed;
use crate::allocation::{Action, Step};
use crate::cost::Cost;
use crate::engine::{Held, Task};
use crate::exact::cells::Cells;
use crate::program::Value;
use crate::target::Location;

/// A set of copies, by their positions in [`Transitions::copies`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bits(SmallVec<[u64; 2]>);

impl Bits {
    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a & !b == 0)
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(a, b)| a & b != 0)
    }

    pub fn count_outside(&self, other: &Self) -> u64 {
        self.0.iter().zip(&other.0).map(|(a, b)| u64::from((a & !b).count_ones())).sum()
    }

    pub fn after(&self, step: &Transition) -> Self {
        Self(
            self.0
                .iter()
                .zip(&step.loses.0)
                .zip(&step.gains.0)
                .map(|((held, lost), gained)| held & !lost | gained)
                .collect(),
        )
    }
}

pub struct Transition {
    pub needs: Bits,
    loses: Bits,
    pub gains: Bits,
    /// In halves of a unit.
    pub price: u64,
    /// The registers with a save cost that it writes.
    pub saves: Vec<Location>,
    pub deed: Deed,
}

pub struct Transitions {
    /// Sorted.
    pub copies: Vec<Held>,
    pub all: Vec<Transition>,
}

fn is_unnamed(task: &Task, location: Location) -> bool {
    task.is_slot(location) && location.start == 0
}

impl Transitions {
    /// `None` if there are more than `limit`.
    pub fn new(
        task: &Task,
        cells: &Cells,
        values: &[Value],
        is_relevant: impl Fn(Location) -> bool,
        limit: usize,
    ) -> Option<Self> {
        let locations = |value: Option<Value>| {
            cells.shelf(value).bins.iter().map(|&cell| cells.all[cell].locations[0]).filter(|&at| is_relevant(at))
        };
        let copies =
            values.iter().flat_map(|&value| locations(Some(value)).map(move |at| (at, value))).sorted().collect_vec();
        let mut table = Self { copies, all: Vec::new() };
        let mut fuel = limit / table.copies.len().div_ceil(128).max(1);
        let mut seen = FxHashSet::default();
        for action in task.insertions(values).into_iter().sorted_by_key(|&action| task.recipe(action).cost) {
            let recipe = task.recipe(action);
            let mut placements: Vec<SmallVec<[Location; 4]>> = vec![SmallVec::new()];
            for operand in 0..recipe.operands.len() {
                let own = locations(task.operand_value(action, operand))
                    .filter(|&at| recipe.place(operand).contains(at))
                    .collect_vec();
                fuel = fuel.checked_sub(placements.len() * own.len())?;
                let extended = placements
                    .iter()
                    .cartesian_product(own)
                    .map(|(chosen, at)| chosen.iter().copied().chain([at]).collect());
                placements = extended.filter(|chosen: &SmallVec<_>| last_fits(task, action, chosen)).collect();
            }
            for operands in placements {
                for transition in table.effects(task, values, Step { action, operands }) {
                    fuel = fuel.checked_sub(1)?;
                    let Transition { needs, loses, gains, saves, .. } = &transition;
                    if seen.insert((needs.clone(), loses.clone(), gains.clone(), saves.clone())) {
                        table.all.push(transition);
                    }
                }
            }
        }
        Some(table)
    }

    pub fn bits<'c>(&self, copies: impl IntoIterator<Item = &'c Held>) -> Bits {
        let mut words: SmallVec<[u64; 2]> = smallvec![0; self.copies.len().div_ceil(64)];
        for position in copies.into_iter().filter_map(|copy| self.copies.binary_search(copy).ok()) {
            words[position / 64] |= 1 << (position % 64);
        }
        Bits(words)
    }

    /// One transition, or for a swap one for each pair of values that it may carry.
    fn effects(&self, task: &Task, values: &[Value], step: Step) -> Vec<Transition> {
        let (recipe, at) = (task.recipe(step.action), &step.operands);
        let written = recipe.written().map(|operand| at[operand]).chain(recipe.clobbers.runs().iter().copied());
        let written = written.filter(|&location| !is_unnamed(task, location)).collect_vec();
        let loses =
            self.bits(self.copies.iter().filter(|copy| written.iter().any(|location| location.overlaps(copy.0))));
        let registers = written.iter().flat_map(|location| location.registers());
        let saves = registers.filter(|&register| task.save_price(register) > Cost::ZERO).sorted().dedup().collect_vec();
        let transition = |needs: Vec<Held>, gains: Vec<Held>| Transition {
            needs: self.bits(&needs),
            loses: loses.clone(),
            gains: self.bits(&gains),
            price: 2 * recipe.cost,
            saves: saves.clone(),
            deed: Deed {
                step: step.clone(),
                carried: gains.iter().map(|copy| copy.1).filter(|_| recipe.def_count == 2).collect(),
            },
        };
        let held = |operand: usize| Some((at[operand], task.operand_value(step.action, operand)?));
        if let Some(result) = held(0) {
            return vec![transition(recipe.uses().filter_map(held).collect(), vec![result])];
        }
        let fits_both =
            |&value: &Value| at.iter().all(|&location| self.copies.binary_search(&(location, value)).is_ok());
        let cargo = values.iter().copied().filter(fits_both).map(Some).chain([None]).collect_vec();
        let pairs = cargo.iter().cartesian_product(&cargo).filter(|(a, b)| a != b);
        let copies = |contents: [Option<Value>; 2]| {
            at.iter().zip(contents).filter_map(|(&at, value)| Some((at, value?))).collect()
        };
        pairs.map(|(&a, &b)| transition(copies([a, b]), copies([b, a]))).collect()
    }
}

/// Whether the last operand so far suits those before it.
fn last_fits(task: &Task, action: Action, chosen: &[Location]) -> bool {
    let (recipe, last) = (task.recipe(action), chosen.len() - 1);
    if matches!(action, Action::Move { id, .. } if task.target.moves[id].is_swap) {
        return chosen.iter().tuple_windows().all(|(a, b)| a < b && !a.overlaps(*b))
            && chosen[0].width == chosen[last].width;
    }
    let is_exempt = |a: usize, b: usize| is_unnamed(task, chosen[a]) && chosen[a].overlaps(chosen[b]);
    let mut pairs = recipe.pairs_of(last).filter(|pair| pair.a.max(pair.b) == last);
    (0..last).all(|other| {
        !recipe.keeps_apart(other, last) || !chosen[other].overlaps(chosen[last]) || is_exempt(other, last)
    }) && pairs.all(|pair| pair.test.holds(chosen[pair.a], chosen[pair.b]) || is_exempt(pair.a, pair.b))
}
