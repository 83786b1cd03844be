//! Writes the inserted code of one gap: a sequence of moves that takes the state to a goal.
//!
//! Every step keeps each value that is still needed recoverable, so an attempt that fails halfway
//! leaves only harmless steps behind, and the next attempt goes on from there.

mod compaction;
mod order;
mod rearrangement;
mod refuge;
mod transport;

use oa_analysis::zones::Zone;
use oa_analysis::{Held, State, Task};
use oa_core::allocation::Step;
use oa_core::budget::checkpoint;
use oa_core::cost::Frequency;
use oa_core::program::{Frozen, Value};
use oa_core::target::{FileId, Location, RegisterSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::routes::{Preference, Routes};

/// What the caller knows about the code to come. Prices are in units of cost at the gap's
/// frequency.
pub trait Foresight {
    /// Whether a value must survive the gap somewhere, even if the goal does not place it.
    fn is_kept(&self, _value: Value) -> bool {
        false
    }
    /// Where the value would best stay.
    fn home(&self, _value: Value) -> Option<Location> {
        None
    }
    /// Values with the same representative try to share one slot.
    fn slot_representative(&self, value: Value) -> Value {
        value
    }
    /// What later code will pay if the value is left in this location.
    fn regret(&self, _value: Value, _location: Location) -> f64 {
        0.0
    }
    /// From 0 to 1, how soon the value is read.
    fn urgency(&self, _value: Value) -> f64 {
        1.0
    }
}

/// For a goal that places everything that matters.
pub struct NoForesight;
impl Foresight for NoForesight {}

pub struct Goal<'a> {
    /// Copies that must exist afterwards.
    pub wanted: &'a [Held],
    /// Registers that the next instruction destroys: each kept value needs a copy outside them.
    pub doomed: &'a RegisterSet,
    pub freq: Frequency,
    pub frozen: &'a Frozen,
}

/// What the gaps of one allocation share: routes, slots, and save costs that are already paid.
pub struct Shuffler<'a> {
    task: &'a Task<'a>,
    pub cheapest: Routes<'a>,
    simplest: Routes<'a>,
    paid: FxHashSet<Location>,
    own_slots: FxHashMap<(Value, FileId), u32>,
    first_fresh_slot: u32,
}

impl<'a> Shuffler<'a> {
    pub fn new(task: &'a Task<'a>) -> Self {
        Self {
            task,
            cheapest: Routes::new(task, Preference::Cheapest),
            simplest: Routes::new(task, Preference::Simplest),
            paid: FxHashSet::default(),
            own_slots: FxHashMap::default(),
            first_fresh_slot: 0,
        }
    }

    /// Adds to `steps`, and applies to `state`, code that reaches the goal. `None` proves nothing.
    pub fn shuffle(
        &mut self,
        state: &mut State,
        goal: &Goal,
        foresight: &dyn Foresight,
        steps: &mut Vec<Step>,
    ) -> Option<()> {
        let start = (!goal.frozen.is_empty()).then(|| (state.clone(), steps.len()));
        let mut gap = OpenGap {
            task: self.task,
            shuffler: self,
            state,
            goal,
            foresight,
            wanted: State::default(),
            preference: Preference::Cheapest,
            locked: Vec::new(),
            fuel: 0,
            steps,
        };
        let is_reached = gap.reach(Preference::Cheapest) || gap.reach(Preference::Simplest);
        if let Some((earlier, first)) = start
            && !steps[first..]
                .iter()
                .all(|step| goal.frozen.allows(&step.operands))
        {
            *state = earlier;
            steps.truncate(first);
            return None;
        }
        if is_reached { Some(()) } else { None }
    }

    /// Records that the allocation writes a location: its save cost is paid, and its slot is not
    /// fresh.
    pub fn note_written(&mut self, location: Location) {
        let file = &self.task.target.files[location.file];
        if file.count.is_none() {
            self.first_fresh_slot = self
                .first_fresh_slot
                .max(location.start / file.stride() + 1);
        } else if self.task.target.may_have_saves(location.file) {
            let registers = location.registers();
            self.paid
                .extend(registers.filter(|&own| self.task.has_save(own)));
        }
    }

    /// Applies a step, and records what it writes.
    pub fn execute(&mut self, state: &mut State, step: &Step) {
        let recipe = self.task.recipe(step.action);
        for location in recipe
            .written()
            .map(|operand| step.operands[operand])
            .chain(recipe.clobbers.runs().to_vec())
        {
            self.note_written(location);
        }
        state.apply(self.task, step);
    }

    /// The save costs that writing a location would add, in units of cost at `freq`.
    pub fn save_toll(&self, location: Location, freq: Frequency) -> f64 {
        if !self.task.target.may_have_saves(location.file) {
            return 0.0;
        }
        let unpaid = location
            .registers()
            .filter(|register| !self.paid.contains(register));
        unpaid
            .map(|register| 1000.0 * self.task.save_estimate(register))
            .sum::<f64>()
            / freq.0.max(1) as f64
    }

    pub fn first_fresh_slot(&self) -> u32 {
        self.first_fresh_slot
    }

    /// The slot of an unlimited zone that `owner` has to itself or, if that is not usable, a fresh
    /// one.
    pub fn slot_for(
        &mut self,
        owner: Value,
        zone: Zone,
        is_usable: impl Fn(Location) -> bool,
    ) -> Location {
        let kind = self.task.zones.all[zone].locations[0];
        let own = *self
            .own_slots
            .entry((owner, kind.file))
            .or_insert(self.first_fresh_slot);
        let own = self.task.slot(kind, own);
        self.note_written(own);
        let slot = if is_usable(own) {
            own
        } else {
            self.task.slot(kind, self.first_fresh_slot)
        };
        self.note_written(slot);
        slot
    }
}

/// One gap while it is being written.
struct OpenGap<'a, 't> {
    task: &'t Task<'t>,
    shuffler: &'a mut Shuffler<'t>,
    state: &'a mut State,
    goal: &'a Goal<'a>,
    foresight: &'a dyn Foresight,
    /// The goal's copies, and the refuges chosen for kept values.
    wanted: State,
    preference: Preference,
    /// Operands of the steps that are waiting for room to be made.
    locked: Vec<Location>,
    /// Attempts left, which ends goals that undo each other.
    fuel: usize,
    steps: &'a mut Vec<Step>,
}

impl<'t> OpenGap<'_, 't> {
    fn routes(&self) -> &Routes<'t> {
        match self.preference {
            Preference::Cheapest => &self.shuffler.cheapest,
            Preference::Simplest => &self.shuffler.simplest,
        }
    }

    fn reach(&mut self, preference: Preference) -> bool {
        self.preference = preference;
        self.wanted = self.goal.wanted.iter().copied().collect();
        self.fuel = 200 + 40 * (self.goal.wanted.len() + self.goal.doomed.len() as usize);
        loop {
            if !self.choose_refuges() {
                return false;
            }
            let mut pending = self.wanted.contents();
            pending.retain(|&(location, value)| !self.state.holds(location, value));
            if pending.is_empty() {
                return self
                    .goal
                    .wanted
                    .iter()
                    .all(|&(location, value)| self.state.holds(location, value));
            }
            if !self.advance(pending) || !self.burn_fuel() {
                return false;
            }
        }
    }

    fn burn_fuel(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0
    }

    fn emit(&mut self, step: Step) {
        self.shuffler.execute(self.state, &step);
        self.steps.push(step);
    }

    fn is_pending(&self, value: Value) -> bool {
        self.wanted
            .copies(value)
            .iter()
            .any(|&location| !self.state.holds(location, value))
    }

    fn is_locked(&self, location: Location) -> bool {
        checkpoint(self.locked.len());
        self.locked.iter().any(|locked| locked.overlaps(location))
    }
}
