//! Random allocations, most of them poor. They owe nothing to the models: each step is tried on the
//! machine's state.

use std::collections::VecDeque;

use cranelift_entity::SecondaryMap;
use fastrand::Rng;
use itertools::Itertools;
use oa_analysis::{Held, Task};
use oa_checker::suits;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::program::{Block, Edge, Inst, Value};
use oa_core::target::{Location, Move, Place};
use rustc_hash::FxHashSet;

use crate::model::{Arrival, Gap, Layout, Point, Position};

/// So many slots of an unlimited file are used.
const SLOTS: u32 = 4;
/// A gap's search gives up after so many states.
const MOST_STATES: usize = 60;

/// Sorted.
type State = Vec<Held>;

pub struct Walker<'a> {
    task: &'a Task<'a>,
    /// With no reduction.
    layout: &'a Layout,
    runs: SecondaryMap<Inst, Vec<Step>>,
    /// Every move and swap, and every rematerialisation.
    insertions: Vec<Step>,
}

impl<'a> Walker<'a> {
    pub fn new(task: &'a Task<'a>, layout: &'a Layout) -> Self {
        let (target, program) = (task.target, task.program);
        let mut runs = SecondaryMap::<Inst, Vec<Step>>::new();
        let mut insertions = Vec::new();
        for (inst, data) in &program.insts {
            for form in 0..target.ops[data.op].forms.len() {
                runs[inst].extend(placements(task, Action::Run { inst, form }));
                if task.is_pure(inst) {
                    insertions.extend(placements(task, Action::Remat { inst, form }));
                }
            }
        }
        // A walk's slots are never neighbours.
        insertions.extend(
            target
                .moves
                .keys()
                .filter(|&id| target.moves[id].slot_runs.is_empty())
                .flat_map(|id| placements(task, Action::Move { id, value: None })),
        );
        Self {
            task,
            layout,
            runs,
            insertions,
        }
    }

    /// `None` at a dead end.
    pub fn walk(&mut self, rng: &mut Rng) -> Option<Allocation> {
        let (layout, program) = (self.layout, self.task.program);
        rng.shuffle(&mut self.insertions);
        self.runs.values_mut().for_each(|steps| rng.shuffle(steps));
        let detour_chance = [0.0, 0.0, 0.15, 0.4][rng.usize(..4)];
        let mut allocation = Allocation::default();
        let mut entries = SecondaryMap::<Block, Option<State>>::new();
        let mut states = SecondaryMap::<Point, State>::new();
        for (point, data) in &layout.points {
            match data.arrival {
                Arrival::Entry(block) => {
                    states[point] = entries[block].clone().unwrap_or_default();
                    allocation.entries[block].clone_from(&states[point]);
                }
                Arrival::Position(position) => {
                    let (step, after) =
                        self.run(position, &states[layout.positions[position].before], rng)?;
                    allocation.blocks[program.insts[layout.positions[position].inst].block]
                        .extend(step);
                    states[point] = after;
                }
                Arrival::Gap(gap) => {
                    let (edge, block) = (layout.gaps[gap].edge, layout.gaps[gap].block);
                    let (mut steps, start) =
                        self.detour(gap, &states[layout.gaps[gap].from], detour_chance, rng);
                    let (more, end) =
                        self.search(gap, start, |state| match (edge, data.departure) {
                            (Some(edge), _) => {
                                self.enter(edge, state, &mut entries[program.edges[edge].to], rng)
                            }
                            (None, Some(position)) => self.run(position, state, rng).is_some(),
                            (None, None) => true,
                        })?;
                    steps.extend(more);
                    edge.map_or(&mut allocation.blocks[block], |edge| {
                        &mut allocation.edges[edge]
                    })
                    .extend(steps);
                    states[point] = end;
                }
            }
        }
        Some(allocation)
    }

    fn run(
        &self,
        position: Position,
        before: &State,
        rng: &mut Rng,
    ) -> Option<(Option<Step>, State)> {
        let data = &self.layout.positions[position];
        let mut options = self.runs[data.inst]
            .iter()
            .filter_map(|step| Some((Some(step), self.after(before, step)?)));
        let run = options.find(|(_, after)| self.is_viable(after, data.after));
        let may_skip = self.task.is_pure(data.inst) && self.is_viable(before, data.after);
        let (step, after) = if may_skip && (run.is_none() || rng.u8(..3) == 0) {
            (None, before.clone())
        } else {
            run?
        };
        Some((step.cloned(), after))
    }

    /// Steps that nothing asks for.
    fn detour(&self, gap: Gap, start: &State, chance: f64, rng: &mut Rng) -> (Vec<Step>, State) {
        let (mut steps, mut state) = (Vec::new(), start.clone());
        while rng.f64() < chance {
            let Some((step, next)) = rng.choice(self.successors(gap, &state)) else {
                break;
            };
            steps.push(step.clone());
            state = next;
        }
        (steps, state)
    }

    /// The fewest steps to a state that will do.
    fn search(
        &self,
        gap: Gap,
        start: State,
        mut will_do: impl FnMut(&State) -> bool,
    ) -> Option<(Vec<Step>, State)> {
        let mut seen = FxHashSet::from_iter([start.clone()]);
        let mut pending = VecDeque::from([(Vec::new(), start)]);
        let mut expanded = 0;
        while let Some((steps, state)) = pending.pop_front() {
            if will_do(&state) {
                return Some((steps, state));
            }
            expanded += 1;
            if expanded > MOST_STATES {
                continue;
            }
            for (step, next) in self.successors(gap, &state) {
                if seen.insert(next.clone()) {
                    pending.push_back((steps.iter().chain([step]).cloned().collect(), next));
                }
            }
        }
        None
    }

    fn successors(&self, gap: Gap, state: &State) -> Vec<(&Step, State)> {
        let data = &self.layout.gaps[gap];
        let mut successors = Vec::new();
        for step in self
            .insertions
            .iter()
            .filter(|step| data.is_open && data.frozen.allows(&step.operands))
        {
            // A live value's instruction dominates the gap.
            let made = self.task.operand_value(step.action, 0);
            if made.is_none_or(|value| self.layout.node(data.to, value).is_some())
                && let Some(mut next) = self.after(state, step)
                && self.is_viable(&next, data.to)
            {
                next.retain(|held| self.layout.node(data.to, held.1).is_some());
                successors.push((step, next));
            }
        }
        successors
    }

    /// Whether the state establishes the block's entry. The first edge to arrive chooses that.
    fn enter(&self, edge: Edge, state: &State, entry: &mut Option<State>, rng: &mut Rng) -> bool {
        let supplier = |value: Value| self.task.program.before_binding(edge, value);
        if let Some(entry) = entry {
            return entry.iter().all(|&(at, value)| {
                supplier(value).is_none_or(|value| state.contains(&(at, value)))
            });
        }
        let point = self.layout.entries[self.task.program.edges[edge].to];
        let mut wanted = self
            .layout
            .nodes_at(point)
            .map(|(_, value)| value)
            .collect_vec();
        wanted.extend(wanted.clone().into_iter().filter(|_| rng.u8(..3) == 0));
        let mut chosen = State::new();
        let anywhere = locations(self.task, &self.task.target.everywhere());
        for value in wanted {
            let is_free = |at: Location| !chosen.iter().any(|held| held.0.overlaps(at));
            let is_supplied =
                |at: Location| supplier(value).is_none_or(|value| state.contains(&(at, value)));
            let options = anywhere
                .iter()
                .filter(|&&at| is_free(at) && is_supplied(at) && self.task.admits(Some(value), at));
            chosen.extend(rng.choice(options.collect_vec()).map(|&at| (at, value)));
        }
        chosen.sort_unstable();
        if self.is_viable(&chosen, point) {
            *entry = Some(chosen);
        }
        entry.is_some()
    }

    /// Whether all that will be read is there, or can be made again.
    fn is_viable(&self, state: &State, point: Point) -> bool {
        let nodes = self.layout.nodes_at(point);
        let is_ingredient = |own: Value| {
            nodes
                .clone()
                .any(|(_, value)| self.task.ingredients(value).contains(&own))
        };
        let mut wanted = nodes
            .clone()
            .filter(|&(node, value)| self.layout.nodes[node].is_certain || !is_ingredient(value));
        wanted.all(|(_, value)| self.is_obtainable(state, value))
    }

    fn is_obtainable(&self, state: &State, value: Value) -> bool {
        state.iter().any(|held| held.1 == value)
            || (self.task.pure_origin(value).is_some()
                && self
                    .task
                    .ingredients(value)
                    .all(|ingredient| self.is_obtainable(state, ingredient)))
    }

    fn after(&self, state: &State, step: &Step) -> Option<State> {
        let (task, at) = (self.task, &step.operands);
        let form = step.action.form(task.target, task.program);
        let held = |operand: usize| {
            state
                .iter()
                .find(|held| held.0 == at[operand])
                .map(|held| held.1)
        };
        let mut results = Vec::new();
        match step.action {
            Action::Move { id, .. } if !task.target.moves[id].is_copy() => {
                let mv = &task.target.moves[id];
                let arrivals = mv
                    .lanes()
                    .filter_map(|lane| Some((at[lane.to], held(lane.from)?)));
                results.extend(arrivals.filter(|&(at, value)| {
                    task.admits(Some(value), at) && mv.carries(task.ty(value))
                }));
            }
            Action::Move { id, .. } => {
                let value = held(Move::SRC)
                    .filter(|&value| task.target.moves[id].carries(task.ty(value)))?;
                results.push((at[Move::DST], value));
            }
            action => {
                if form.uses().any(|used| {
                    task.operand_value(action, used)
                        .is_some_and(|own| held(used) != Some(own))
                }) {
                    return None;
                }
                results.extend(
                    form.defs()
                        .filter_map(|def| Some((at[def], task.operand_value(action, def)?))),
                );
            }
        }
        if !results
            .iter()
            .all(|&(at, value)| task.admits(Some(value), at))
        {
            return None;
        }
        let lost = overwritten(task, step);
        results.extend(
            state
                .iter()
                .filter(|held| !lost.iter().any(|at| at.overlaps(held.0))),
        );
        results.sort_unstable();
        Some(results)
    }
}

/// The defs, temps and clobbers.
pub fn overwritten(task: &Task, step: &Step) -> Vec<Location> {
    let form = step.action.form(task.target, task.program);
    let operands = form
        .defs()
        .chain(form.temps())
        .chain(form.clobbers_source.then_some(Move::SRC));
    operands
        .map(|operand| step.operands[operand])
        .chain(form.clobbers.runs().iter().copied())
        .collect()
}

fn locations(task: &Task, place: &Place) -> Vec<Location> {
    let mut locations = Vec::new();
    for shape in place.shapes() {
        if task.target.is_unlimited(shape.file) {
            locations.extend((0..SLOTS).map(|index| task.slot(shape.at(0), index)));
        } else {
            locations.extend(shape.locations());
        }
    }
    locations.into_iter().unique().collect()
}

fn placements(task: &Task, action: Action) -> Vec<Step> {
    let form = action.form(task.target, task.program);
    let is_swap = matches!(action, Action::Move { id, .. } if task.target.moves[id].is_swap);
    let choices = form
        .operands
        .iter()
        .map(|operand| locations(task, &operand.place))
        .multi_cartesian_product();
    let suitable = choices
        .filter(|at| suits(task.target, form, at) && (!is_swap || at[0].width == at[1].width));
    suitable
        .map(|at| Step {
            action,
            operands: at.into(),
        })
        .collect()
}
