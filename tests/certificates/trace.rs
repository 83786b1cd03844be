//! The copies and the writes of an allocation, from their definitions.

use std::collections::{BTreeMap, BTreeSet};

use oa_certificate::format::Point;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::program::{Block, Value};
use oa_core::target::Location;
use optimal_alloc::Instance;

pub type State = BTreeSet<(Location, Value)>;

#[derive(Clone, Copy)]
pub struct Write {
    pub value: Value,
    pub to: Location,
    /// A location, or the form of a rematerialisation.
    pub from: Result<Location, usize>,
    /// Its share of the step's cost, in 24ths.
    pub price: u64,
}

/// What happens between a point and the one before it.
#[derive(Default)]
pub struct Passage {
    pub steps: Vec<Step>,
    pub writes: Vec<Write>,
    /// For each step: the copies that it reads, and those that it makes.
    effects: Vec<(State, State)>,
    state: State,
}

pub struct Trace {
    pub passages: BTreeMap<Point, Passage>,
    pub copies: BTreeMap<Point, State>,
}

impl Passage {
    fn run(
        &mut self,
        Instance {
            target, program, ..
        }: &Instance,
        step: &Step,
    ) {
        let (form, at) = (step.action.form(target, program), &step.operands);
        let value_in = |at: Location| self.state.iter().find(|own| own.0 == at).map(|own| own.1);
        let (mut reads, mut writes) = (State::new(), Vec::new());
        let price = 24 * form.cost / form.def_count.max(1) as u64;
        match step.action {
            Action::Run { inst, form: index } | Action::Remat { inst, form: index } => {
                let data = &program.insts[inst];
                reads.extend(
                    form.uses()
                        .filter_map(|own| Some((at[own], data.operand_value(own)?))),
                );
                let defs = form.defs().map(|def| Write {
                    value: data.defs[def],
                    to: at[def],
                    from: Err(index),
                    price,
                });
                writes.extend(defs);
            }
            Action::Move { id, .. } | Action::Swap { id, .. } => {
                for lane in target.moves[id].lanes() {
                    let (from, to) = (at[lane.from], at[lane.to]);
                    let Some(value) = value_in(from) else {
                        continue;
                    };
                    reads.insert((from, value));
                    let ty = program.values[value].ty;
                    if target.moves[id].carries(ty) && target.admits(ty, to) {
                        writes.push(Write {
                            value,
                            to,
                            from: Ok(from),
                            price,
                        });
                    }
                }
            }
        }
        let before = self.state.clone();
        let mut lost: Vec<Location> = form.defs().chain(form.temps()).map(|own| at[own]).collect();
        lost.extend(form.clobbers.runs());
        lost.extend(form.clobbers_source.then(|| at[1]));
        self.state
            .retain(|own| lost.iter().all(|&other| !own.0.overlaps(other)));
        self.state
            .extend(writes.iter().map(|own| (own.to, own.value)));
        writes.retain(|own| !before.contains(&(own.to, own.value)));
        self.effects.push((
            reads,
            writes.iter().map(|own| (own.to, own.value)).collect(),
        ));
        self.steps.push(step.clone());
        if !matches!(step.action, Action::Run { .. }) {
            self.writes.extend(writes);
        }
    }
}

impl Trace {
    pub fn new(instance: &Instance, allocation: &Allocation) -> Self {
        let mut passages = BTreeMap::new();
        for (block, data) in &instance.program.blocks {
            let end = 2 * data.insts.len() + 1;
            let mut steps = vec![Vec::new(); end + 1];
            let mut inserted = Vec::new();
            for step in &allocation.blocks[block] {
                let Action::Run { inst, .. } = step.action else {
                    inserted.push(step);
                    continue;
                };
                let position = data.insts.binary_search(&inst).unwrap();
                (steps[2 * position + 1], steps[2 * position + 2]) =
                    (std::mem::take(&mut inserted), vec![step]);
            }
            steps[end] = inserted;
            steps.extend(
                data.outgoing
                    .iter()
                    .map(|&edge| allocation.edges[edge].iter().collect()),
            );
            let mut state: State = allocation.entries[block].iter().copied().collect();
            for (number, steps) in steps.into_iter().enumerate() {
                let mut passage = Passage {
                    state: state.clone(),
                    ..Passage::default()
                };
                steps
                    .into_iter()
                    .for_each(|step| passage.run(instance, step));
                if number <= end {
                    state = passage.state.clone();
                }
                passages.insert(Point(block.as_u32() as usize, number), passage);
            }
        }
        let copies = passages
            .keys()
            .map(|&point| (point, State::new()))
            .collect();
        let mut trace = Self { passages, copies };
        while trace.spread_reads(instance) {}
        for (point, passage) in &trace.passages {
            if let [
                Step {
                    action: Action::Run { .. },
                    ..
                },
            ] = passage.steps[..]
            {
                trace
                    .copies
                    .get_mut(point)
                    .unwrap()
                    .extend(&passage.effects[0].1);
            }
        }
        trace
    }

    /// Returns whether more copies turned out to be read.
    fn spread_reads(&mut self, Instance { program, .. }: &Instance) -> bool {
        let before = self.copies.clone();
        for (&point, passage) in self.passages.iter().rev().filter(|own| own.0.1 > 0) {
            let data = &program.blocks[Block::from_u32(point.0 as u32)];
            let end = 2 * data.insts.len() + 1;
            if point.1 > end {
                let edge = data.outgoing[point.1 - end - 1];
                let heirs = self.copies[&Point(program.edges[edge].to.as_u32() as usize, 0)].iter();
                let passed: State = heirs
                    .filter_map(|&(at, heir)| Some((at, program.before_binding(edge, heir)?)))
                    .collect();
                self.copies.insert(point, passed);
            }
            let mut needed = self.copies[&point].clone();
            for (reads, made) in passage.effects.iter().rev() {
                needed = &(&needed - made) | reads;
            }
            self.copies
                .get_mut(&Point(point.0, (point.1 - 1).min(end)))
                .unwrap()
                .extend(needed);
        }
        before != self.copies
    }
}
