//! Turns the states and instructions that a model chose into an allocation, by writing the code of its gaps.

use cranelift_entity::SecondaryMap;

use super::layout::{Arrival, Gap, Layout, Point, Stop};
use crate::allocation::{Allocation, Step};
use crate::engine::shuffle::{Goal, NoForesight, Shuffler};
use crate::engine::{Held, State, Task};
use crate::target::RegisterSet;

#[derive(Clone, Default)]
pub struct Sketch {
    pub states: SecondaryMap<Point, Vec<Held>>,
    /// `None` for a pure instruction that is left out.
    pub stops: SecondaryMap<Stop, Option<Step>>,
    /// The code of the gaps for which it is known.
    pub gaps: SecondaryMap<Gap, Option<Vec<Step>>>,
}

pub struct Realisation {
    /// Not yet checked. `None` if no code was found for some gap.
    pub allocation: Option<Allocation>,
    /// What each gap costs when it runs, in halves of a unit; the largest number if no code was found.
    pub prices: SecondaryMap<Gap, u64>,
}

pub fn realise(task: &Task, layout: &Layout, sketch: &Sketch) -> Realisation {
    let mut shuffler = Shuffler::new(task);
    let steps = sketch.stops.values().flatten().chain(sketch.gaps.values().flatten().flatten());
    steps.for_each(|step| shuffler.execute(&mut State::default(), step));
    sketch.states.values().flatten().for_each(|&(location, _)| shuffler.note_written(location));

    let mut allocation = Allocation::default();
    let mut prices = SecondaryMap::new();
    for (point, data) in &layout.points {
        match data.arrival {
            Arrival::Entry(block) => allocation.entries[block].clone_from(&sketch.states[point]),
            Arrival::Stop(stop) => {
                allocation.blocks[task.program.insts[layout.stops[stop].inst].block].extend(sketch.stops[stop].clone());
            }
            Arrival::Gap(gap) => {
                let data = &layout.gaps[gap];
                let code = sketch.gaps[gap].clone().or_else(|| {
                    let mut state: State = sketch.states[data.from].iter().copied().collect();
                    let goal = Goal { wanted: &sketch.states[point], doomed: &RegisterSet::default(), freq: data.freq };
                    let mut steps = Vec::new();
                    if goal.wanted.iter().any(|&(location, value)| !state.holds(location, value)) {
                        data.is_open.then(|| shuffler.shuffle(&mut state, &goal, &NoForesight, &mut steps))??;
                    }
                    Some(steps)
                });
                let price = |steps: &Vec<Step>| {
                    steps.iter().fold(0u64, |sum, step| sum.saturating_add(2 * task.recipe(step.action).cost))
                };
                prices[gap] = code.as_ref().map_or(u64::MAX, price);
                let steps = data.edge.map_or(&mut allocation.blocks[data.block], |edge| &mut allocation.edges[edge]);
                steps.extend(code.into_iter().flatten());
            }
        }
    }
    Realisation { allocation: prices.values().all(|&price| price < u64::MAX).then_some(allocation), prices }
}
