//! A function as a graph of its values.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::liveness::{Demand, Liveness};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::problem::Kind;
use oa_core::program::{Inst, Origin, Value};
use oa_core::target::Location;
use rustc_hash::FxHashMap;

/// `docs/data-sets.md` lists these. New ones go at the end.
#[derive(Clone, Copy)]
enum Feature {
    IsParameter,
    IsPure,
    DefFrequency,
    Uses,
    UseFrequency,
    LiveLength,
    ClobberFrequency,
    Width,
    Banks,
    FewestLocations,
    IsTied,
    IsRelated,
}

pub const FEATURES: usize = Feature::IsRelated as usize + 1;
/// With more than this, a graph gets no edges of interference at all.
const MOST_INTERFERENCES: usize = 10_000_000;

/// The second value would best start `offset` after the first.
pub struct Affinity {
    pub values: [Value; 2],
    pub weight: f32,
    pub offset: i64,
}

#[derive(Default)]
pub struct Graph {
    pub features: SecondaryMap<Value, [f32; FEATURES]>,
    /// Each pair once, the lower first.
    pub interference: Option<BTreeSet<[Value; 2]>>,
    pub affinities: Vec<Affinity>,
}

/// What an allocation does with a value.
#[derive(Clone, Copy, Default)]
pub struct Fate {
    pub first_location: Option<Location>,
    pub is_spilled: bool,
}

impl Graph {
    pub fn new(task: &Task) -> Self {
        let program = task.program;
        let mut graph = Self {
            interference: Some(BTreeSet::new()),
            ..Self::default()
        };
        for (value, data) in &program.values {
            *graph.feature(value, Feature::IsParameter) =
                matches!(data.origin, Origin::Param(..)).into();
            *graph.feature(value, Feature::IsPure) = task.pure_origin(value).is_some().into();
            *graph.feature(value, Feature::DefFrequency) =
                program.blocks[program.defining_block(value)].freq.as_f64() as f32;
        }
        program
            .insts
            .keys()
            .for_each(|inst| graph.add_operands(task, inst));
        for (edge, data) in &program.edges {
            let weight = data.freq.as_f64() as f32;
            let bindings = program.bindings(edge).filter(|(param, arg)| param != arg);
            graph
                .affinities
                .extend(bindings.map(|(param, arg)| Affinity {
                    values: [arg, param],
                    weight,
                    offset: 0,
                }));
        }
        graph.add_liveness(task);
        graph
    }

    fn feature(&mut self, value: Value, feature: Feature) -> &mut f32 {
        &mut self.features[value][feature as usize]
    }

    fn add_operands(&mut self, task: &Task, inst: Inst) {
        let data = &task.program.insts[inst];
        let weight = task.program.blocks[data.block].freq.as_f64() as f32;
        for operand in 0..data.defs.len() + data.uses.len() {
            let Some(value) = data.operand_value(operand) else {
                continue;
            };
            let places = task
                .forms(inst)
                .map(|(_, form)| task.target.narrow(form.place(operand), task.ty(value)))
                .collect_vec();
            let banks = places
                .iter()
                .flat_map(|place| place.banks())
                .unique()
                .collect_vec();
            if operand < data.defs.len() {
                *self.feature(value, Feature::Width) =
                    banks.first().map_or(0.0, |bank| bank.width as f32);
                *self.feature(value, Feature::Banks) = banks.len() as f32;
            } else {
                *self.feature(value, Feature::Uses) += 1.0;
                *self.feature(value, Feature::UseFrequency) += weight;
            }
            let (locations, fewest) = (
                places.iter().map(|place| place.len()).max().unwrap_or(0) as f32,
                self.feature(value, Feature::FewestLocations),
            );
            *fewest = if *fewest == 0.0 {
                locations
            } else {
                fewest.min(locations)
            };
        }
        let pairs = task
            .forms(inst)
            .flat_map(|(_, form)| &form.pairs)
            .map(|pair| (pair.a, pair.b, pair.offset));
        for (a, b, offset) in pairs.unique() {
            let values = [a, b].map(|operand| data.operand_value(operand));
            let feature = if offset == Some(0) {
                Feature::IsTied
            } else {
                Feature::IsRelated
            };
            values
                .into_iter()
                .flatten()
                .for_each(|value| *self.feature(value, feature) = 1.0);
            if let ([Some(a), Some(b)], Some(offset)) = (values, offset) {
                self.affinities.push(Affinity {
                    values: [a, b],
                    weight,
                    offset,
                });
            }
        }
    }

    /// A value interferes with all that is live where it is made.
    fn add_liveness(&mut self, task: &Task) {
        let liveness = Liveness::new(task, Demand::InPlace);
        for (block, data) in &task.program.blocks {
            let mut live = liveness.live_out(task, block);
            for &inst in data
                .insts
                .iter()
                .rev()
                .filter(|&&inst| liveness.runs(task, inst))
            {
                let (defs, clobbers) = (
                    &task.program.insts[inst].defs,
                    task.forms(inst).all(|(_, form)| !form.clobbers.is_empty()),
                );
                checkpoint(live.len() * (1 + defs.len()));
                for &value in live.iter().filter(|value| !defs.contains(value)) {
                    *self.feature(value, Feature::LiveLength) += 1.0;
                    *self.feature(value, Feature::ClobberFrequency) += if clobbers {
                        data.freq.as_f64() as f32
                    } else {
                        0.0
                    };
                }
                self.interfere(defs.iter(), live.iter().chain(defs));
                liveness.step_back(task, &mut live, inst);
            }
            self.interfere(
                data.params.iter().filter(|param| live.contains(param)),
                live.iter(),
            );
        }
    }

    fn interfere<'a>(
        &mut self,
        made: impl Iterator<Item = &'a Value>,
        live: impl Iterator<Item = &'a Value> + Clone,
    ) {
        let pairs = made
            .cartesian_product(live)
            .inspect(|_| checkpoint(8))
            .filter(|(a, b)| a != b)
            .map(|(&a, &b)| [a.min(b), a.max(b)]);
        if let Some(known) = &mut self.interference {
            known.extend(pairs);
        }
        self.interference
            .take_if(|known| known.len() > MOST_INTERFERENCES);
    }
}

/// A def's first location is where its instruction first writes it, and a parameter's one that it
/// has on entry.
pub fn fates(task: &Task, kind: Kind, allocation: &Allocation) -> SecondaryMap<Value, Fate> {
    let program = task.program;
    let mut fates = SecondaryMap::<Value, Fate>::new();
    let mut note = |location: Location, value: Value| {
        fates[value].first_location.get_or_insert(location);
        fates[value].is_spilled |= task.target.files[location.file].memory;
    };
    for &block in &program.dominance.order {
        let mut held = FxHashMap::from_iter(allocation.entries[block].iter().copied());
        allocation.entries[block]
            .iter()
            .sorted()
            .for_each(|&(location, value)| note(location, value));
        let mut run = |held: &mut FxHashMap<Location, Value>, steps: &[Step]| {
            for Step { action, operands } in steps {
                let arriving = |def: usize| match *action {
                    Action::Swap { arriving, .. } => arriving[def],
                    Action::Move { id, .. } if kind == Kind::Allocation => held
                        .get(&operands[task.target.moves[id].source_of(def)])
                        .copied(),
                    action => task.operand_value(action, def),
                };
                for (&location, value) in operands
                    .iter()
                    .zip(task.recipe(*action).defs().map(arriving).collect_vec())
                {
                    held.remove(&location);
                    held.extend(
                        value
                            .inspect(|&value| note(location, value))
                            .map(|value| (location, value)),
                    );
                }
            }
        };
        run(&mut held, &allocation.blocks[block]);
        program.blocks[block]
            .outgoing
            .iter()
            .for_each(|&edge| run(&mut held.clone(), &allocation.edges[edge]));
    }
    fates
}
