//! The machine's state, as every engine sees it.

use itertools::Itertools;
use oa_core::allocation::{Action, Step};
use oa_core::budget::checkpoint;
use oa_core::program::Value;
use oa_core::target::{FileId, Location};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Task;

/// One copy of a value.
pub type Held = (Location, Value);

/// Invariant: no two copies overlap, and both maps have the same copies.
#[derive(Clone, Debug, Default)]
pub struct State {
    by_register: FxHashMap<(FileId, u32), Held>,
    by_value: FxHashMap<Value, SmallVec<[Location; 2]>>,
}

impl State {
    pub fn holds(&self, location: Location, value: Value) -> bool {
        checkpoint(1);
        self.copies(value).contains(&location)
    }

    /// The value in exactly this location.
    pub fn value_at(&self, location: Location) -> Option<Value> {
        let &(held, value) = self.by_register.get(&(location.file, location.start))?;
        if held == location { Some(value) } else { None }
    }

    pub fn copies(&self, value: Value) -> &[Location] {
        self.by_value.get(&value).map_or(&[], |copies| copies)
    }

    /// The copies that writing the location would destroy.
    pub fn occupants(&self, location: Location) -> impl Iterator<Item = Held> {
        checkpoint(location.width as usize);
        let registers = location.start..location.end();
        registers
            .filter_map(move |number| self.by_register.get(&(location.file, number)).copied())
            .dedup()
    }

    pub fn is_free(&self, location: Location) -> bool {
        self.occupants(location).next().is_none()
    }

    /// Every copy, sorted.
    pub fn contents(&self) -> Vec<Held> {
        checkpoint(self.by_value.len());
        let held = self
            .by_value
            .iter()
            .flat_map(|(&value, copies)| copies.iter().map(move |&at| (at, value)));
        held.sorted_unstable().collect()
    }

    pub fn destroy(&mut self, location: Location) {
        checkpoint(location.width as usize);
        for number in location.start..location.end() {
            if let Some((at, value)) = self.by_register.remove(&(location.file, number)) {
                for register in at.start..at.end() {
                    self.by_register.remove(&(at.file, register));
                }
                self.by_value
                    .entry(value)
                    .or_default()
                    .retain(|copy| *copy != at);
            }
        }
    }

    pub fn write(&mut self, location: Location, value: Value) {
        self.destroy(location);
        self.by_register.extend(
            (location.start..location.end()).map(|n| ((location.file, n), (location, value))),
        );
        self.by_value.entry(value).or_default().push(location);
    }

    pub fn forget(&mut self, value: Value) {
        for at in self.by_value.remove(&value).unwrap_or_default() {
            for register in at.start..at.end() {
                self.by_register.remove(&(at.file, register));
            }
        }
    }

    pub fn apply(&mut self, task: &Task, step: &Step) {
        let recipe = task.recipe(step.action);
        let at = &step.operands;
        let result = |def: usize| match step.action {
            Action::Move { id, .. } => {
                let mv = &task.target.moves[id];
                let value = self.value_at(at[mv.source_of(def)])?;
                let arrives = mv.carries(task.ty(value)) && task.admits(Some(value), at[def]);
                arrives.then_some(value)
            }
            action => task.operand_value(action, def),
        };
        let results: SmallVec<[_; 2]> = recipe.defs().map(result).collect();
        for operand in recipe.written() {
            self.destroy(at[operand]);
        }
        for &run in recipe.clobbers.runs() {
            self.destroy(run);
        }
        for (def, result) in results.into_iter().enumerate() {
            if let Some(value) = result {
                self.write(at[def], value);
            }
        }
    }
}

impl FromIterator<Held> for State {
    fn from_iter<I: IntoIterator<Item = Held>>(contents: I) -> Self {
        let mut state = Self::default();
        for (location, value) in contents {
            state.write(location, value);
        }
        state
    }
}
