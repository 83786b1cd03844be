//! Every step that can be inserted for some values, as the copies that it needs, destroys and
//! makes. No-goods rest on this table leaving none out.
//!
//! An operand in slot 0 is in any unnamed slot, and suits any relation with another such. A value
//! that has `n` copies there is in slots 0 to `n − 1`, and once it has plenty, it never has fewer.

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_analysis::recipe::Pair;
use oa_analysis::{Held, Task};
use oa_core::allocation::{Action, Step};
use oa_core::program::{Frozen, Value};
use oa_core::target::{Lane, Location, Move};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::plan::{PlannedStep, nth_copies};
use crate::model::{Cells, Price, destroyed_uses, is_unnamed};

type Operands = SmallVec<[Location; 4]>;

/// Copies, by their indices in a table. Each set has the table's length, so equal ones hash alike.
pub type CopySet = FixedBitSet;

pub struct Transition {
    pub needs: CopySet,
    pub loses: CopySet,
    pub gains: CopySet,
    pub price: Price,
    /// The registers with a save cost that it writes, sorted.
    pub saves: Vec<Location>,
    pub planned: PlannedStep,
}

/// All of a transition but its price and its code.
pub type Effect = ([CopySet; 3], Vec<Location>);

impl Transition {
    pub fn apply(&self, state: &CopySet) -> CopySet {
        let mut next = state.clone();
        next.difference_with(&self.loses);
        next.union_with(&self.gains);
        next
    }

    pub fn effect(&self) -> Effect {
        let sets = [&self.needs, &self.loses, &self.gains];
        (sets.map(CopySet::clone), self.saves.clone())
    }
}

pub struct Transitions {
    /// Sorted.
    pub copies: Vec<Held>,
    /// The cheapest for each effect.
    pub all: Vec<Transition>,
    plenty: u32,
}

#[derive(Clone, Copy)]
struct Read {
    copy: Held,
    destroys: bool,
}

impl Transitions {
    /// `None` if there are more than `limit`.
    pub fn new(
        task: &Task,
        cells: &Cells,
        values: &[Value],
        is_relevant: impl Fn(Location) -> bool,
        frozen: &Frozen,
        limit: usize,
    ) -> Option<Self> {
        let plenty = cells.plenty.expect("only the complete model is searched");
        let locations = |value: Option<Value>| {
            let all = cells.of(value).map(|(_, cell)| cell.sample());
            all.filter(|&at| is_relevant(at) && task.admits(value, at))
                .collect_vec()
        };
        let mut copies = Vec::new();
        for &value in values {
            for at in locations(Some(value)) {
                let most = if is_unnamed(task, at) { plenty } else { 1 };
                copies.extend(
                    nth_copies(task, at)
                        .take(most as usize)
                        .map(|at| (at, value)),
                );
            }
        }
        copies.sort_unstable();

        // Larger sets take longer to build.
        let mut fuel = limit / copies.len().div_ceil(128).max(1);
        let mut table = Self {
            copies,
            all: Vec::new(),
            plenty,
        };
        let mut seen = FxHashSet::default();
        let mut actions = task.insertions(values);
        actions.retain(|&action| !frozen.unframed.meets(&task.recipe(action).clobbers));
        actions.sort_by_key(|&action| task.recipe(action).cost);
        for action in actions {
            let options = |operand: usize| {
                let place = task.recipe(action).place(operand);
                let mut own = locations(task.operand_value(action, operand));
                own.retain(|&at| place.contains(at) && !frozen.forbids(at));
                own
            };
            for operands in placements(task, action, options, &mut fuel)? {
                for transition in
                    table.of_step(task, values, Step { action, operands }, &mut fuel)?
                {
                    fuel = fuel.checked_sub(1)?;
                    if seen.insert(transition.effect()) {
                        table.all.push(transition);
                    }
                }
            }
        }
        Some(table)
    }

    /// Copies that are not in the table are left out.
    pub fn set_of<'c>(&self, copies: impl IntoIterator<Item = &'c Held>) -> CopySet {
        let indices = copies
            .into_iter()
            .filter_map(|copy| self.copies.binary_search(copy).ok());
        let mut set = CopySet::with_capacity(self.copies.len());
        set.extend(indices);
        set
    }

    pub fn has(&self, copy: &Held) -> bool {
        self.copies.binary_search(copy).is_ok()
    }

    /// `None` if the fuel runs out.
    fn of_step(
        &self,
        task: &Task,
        values: &[Value],
        step: Step,
        fuel: &mut usize,
    ) -> Option<Vec<Transition>> {
        if let Action::Move { id, value: None } = step.action {
            return self.of_lanes(task, values, &task.target.moves[id], &step, fuel);
        }
        let recipe = task.recipe(step.action);
        let held = |operand: usize| {
            Some((
                step.operands[operand],
                task.operand_value(step.action, operand)?,
            ))
        };
        let result = held(0).expect("any other step has a value");
        let destroyed = destroyed_uses(recipe);
        let read = |operand: usize| {
            Some(Read {
                copy: held(operand)?,
                destroys: destroyed.contains(&operand),
            })
        };
        let reads = recipe.uses().filter_map(read).collect_vec();
        let planned = PlannedStep {
            step,
            arriving: Vec::new(),
        };
        Some(self.variants(task, planned, &reads, &[result]))
    }

    /// For each choice of the values that a swap or a group move may carry. `None` is a value that
    /// does not matter.
    fn of_lanes(
        &self,
        task: &Task,
        values: &[Value],
        mv: &Move,
        step: &Step,
        fuel: &mut usize,
    ) -> Option<Vec<Transition>> {
        let at = &step.operands;
        let cargo = |Lane { to, from }| {
            let fits = |&value: &Value| {
                mv.carries(task.ty(value))
                    && self.has(&(at[to], value))
                    && self.has(&(at[from], value))
            };
            let fitting = values.iter().copied().filter(fits);
            fitting.map(Some).chain([None]).collect_vec()
        };
        let mut transitions = Vec::new();
        for arriving in mv.lanes().map(cargo).multi_cartesian_product() {
            let is_idle = arriving.iter().all_equal() && (mv.is_swap || arriving[0].is_none());
            if is_idle {
                continue;
            }
            *fuel = fuel.checked_sub(usize::from(mv.is_group()))?;
            let (mut reads, mut writes) = (Vec::new(), Vec::new());
            for (lane, value) in mv.lanes().zip(&arriving) {
                let Some(value) = *value else { continue };
                reads.push(Read {
                    copy: (at[lane.from], value),
                    destroys: mv.is_swap,
                });
                writes.push((at[lane.to], value));
            }
            let planned = PlannedStep {
                step: step.clone(),
                arriving,
            };
            transitions.extend(self.variants(task, planned, &reads, &writes));
        }
        Some(transitions)
    }

    /// One transition for each count that the values can have in the unnamed slots that lose or
    /// gain a copy.
    fn variants(
        &self,
        task: &Task,
        planned: PlannedStep,
        reads: &[Read],
        writes: &[Held],
    ) -> Vec<Transition> {
        let recipe = task.recipe(planned.step.action);
        // A write into an unnamed slot takes a new one, and so overwrites nothing.
        let written = recipe
            .written()
            .map(|operand| planned.step.operands[operand])
            .chain(recipe.clobbers.runs().iter().copied())
            .filter(|&at| !is_unnamed(task, at))
            .collect_vec();
        let is_overwritten = |copy: &&Held| written.iter().any(|at| at.overlaps(copy.0));
        let overwritten = self.copies.iter().filter(is_overwritten).collect_vec();
        let registers = written.iter().flat_map(|at| at.registers());
        let saves = registers
            .filter(|&own| task.has_save(own))
            .sorted()
            .dedup()
            .collect_vec();

        let indices = |copy: Held, is_changed: bool| {
            let is_counted = is_changed && is_unnamed(task, copy.0);
            0..if is_counted { self.plenty } else { 1 }
        };
        let of_reads = reads.iter().map(|read| indices(read.copy, read.destroys));
        let of_writes = writes.iter().map(|&copy| indices(copy, true));
        let mut transitions = Vec::new();
        for indices in of_reads.chain(of_writes).multi_cartesian_product() {
            let Some([needs, loses, gains]) = self.changes(task, reads, writes, &indices) else {
                continue;
            };
            transitions.push(Transition {
                needs: self.set_of(&needs),
                loses: self.set_of(overwritten.iter().copied().chain(&loses)),
                gains: self.set_of(&gains),
                price: Price::of(recipe.cost),
                saves: saves.clone(),
                planned: planned.clone(),
            });
        }
        transitions
    }

    /// The copies that a step needs, uses up and makes, given which of its value's unnamed slots
    /// each read and then each write takes. `None` if that would leave a hole among those slots.
    fn changes(
        &self,
        task: &Task,
        reads: &[Read],
        writes: &[Held],
        indices: &[u32],
    ) -> Option<[Vec<Held>; 3]> {
        let nth = |(at, value): Held, index: u32| {
            if is_unnamed(task, at) {
                (task.slot(at, index), value)
            } else {
                (at, value)
            }
        };
        let (mut needs, mut loses, mut gains) = (Vec::new(), Vec::new(), Vec::new());
        for (&Read { copy, destroys }, &index) in reads.iter().zip(indices) {
            needs.push(nth(copy, index));
            let has_plenty = index + 1 >= self.plenty;
            if destroys && is_unnamed(task, copy.0) && !has_plenty {
                loses.extend((index..self.plenty).map(|index| nth(copy, index)));
            }
        }
        for (&copy, &index) in writes.iter().zip(&indices[reads.len()..]) {
            gains.push(nth(copy, index));
            if index > 0 {
                let below = nth(copy, index - 1);
                if loses.contains(&below) {
                    return None;
                }
                // Another lane may have just made it.
                if !gains.contains(&below) {
                    needs.push(below);
                }
            }
        }
        Some([needs, loses, gains])
    }
}

/// Every way to give an action's operands one of their options. `None` if the fuel runs out.
fn placements(
    task: &Task,
    action: Action,
    options: impl Fn(usize) -> Vec<Location>,
    fuel: &mut usize,
) -> Option<Vec<Operands>> {
    let mut placements = vec![Operands::new()];
    for operand in 0..task.recipe(action).operands.len() {
        let own = options(operand);
        *fuel = fuel.checked_sub(placements.len() * own.len())?;
        placements = placements
            .iter()
            .cartesian_product(own)
            .map(|(chosen, at)| chosen.iter().copied().chain([at]).collect::<Operands>())
            .filter(|chosen| last_fits(task, action, chosen))
            .collect();
    }
    Some(placements)
}

/// Whether the last operand so far suits those before it.
fn last_fits(task: &Task, action: Action, chosen: &[Location]) -> bool {
    // The operands of a swap are interchangeable, so the first is the lower.
    if let Action::Move { id, .. } = action
        && task.target.moves[id].is_swap
    {
        return match *chosen {
            [a, b] => a < b && !a.overlaps(b) && a.width == b.width,
            _ => true,
        };
    }
    let (recipe, last) = (task.recipe(action), chosen.len() - 1);
    // Two operands in unnamed slots may be in the same one or not.
    let are_unnamed =
        |a: usize, b: usize| is_unnamed(task, chosen[a]) && chosen[a].overlaps(chosen[b]);
    let collides = |other: usize| {
        recipe.keeps_apart(other, last)
            && chosen[other].overlaps(chosen[last])
            && !are_unnamed(other, last)
    };
    let holds = |pair: &Pair| {
        pair.test.holds(chosen[pair.a], chosen[pair.b]) || are_unnamed(pair.a, pair.b)
    };
    let mut complete = recipe
        .pairs_of(last)
        .filter(|pair| pair.a.max(pair.b) == last);
    !(0..last).any(collides) && complete.all(holds)
}
