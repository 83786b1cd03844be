//! What one instruction, move, swap, rematerialisation or edge does to a state.

use super::super::model::Instance;
use super::super::model::machine::CellSet;
use super::super::model::program::{Edge, Instruction, ValueSet, members};
use super::state::{Holding, State};

pub struct Step {
    pub after: State,
    pub cost: u64,
    pub written: CellSet,
    pub operands: CellSet,
}

impl Step {
    fn new(
        before: &State,
        cost: u64,
        [written, operands]: [CellSet; 2],
        defs: impl IntoIterator<Item = Holding>,
    ) -> Self {
        let mut after = *before;
        after.destroy(written);
        for def in defs {
            after.put(def);
        }
        Self {
            after,
            cost,
            written,
            operands,
        }
    }
}

/// Every way to run the instruction.
pub fn runs(instance: &Instance, instruction: &Instruction, state: &State) -> Vec<Step> {
    let mut steps = Vec::new();
    for placement in &instance.target.ops[&instruction.op] {
        let wholes = placement.defs.iter().chain(&placement.uses);
        let parts = wholes
            .zip(&instruction.parts)
            .map(|(whole, &count)| whole.parts(count));
        let Some(parts) = parts
            .collect::<Option<Vec<_>>>()
            .map(|parts| parts.concat())
        else {
            continue;
        };
        let (defs, uses) = parts.split_at(instruction.defs.len());
        let mut uses = uses.iter().zip(&instruction.uses);
        let defs = defs.iter().copied().zip(instruction.defs.iter().copied());
        if uses
            .all(|(&location, &operand)| operand.is_none() || state.value_at(location) == operand)
            && defs
                .clone()
                .all(|(location, value)| instance.type_allows(value, location))
        {
            steps.push(Step::new(
                state,
                placement.cost,
                [placement.written, placement.operands],
                defs,
            ));
        }
    }
    steps
}

/// Every move and swap, and every rematerialisation of one of the `useful` values.
pub fn insertions(instance: &Instance, useful: ValueSet, state: &State) -> Vec<Step> {
    let mut steps = moves(instance, state);
    steps.extend(swaps(instance, state));
    for recipe in members(useful).flat_map(|value| &instance.program.recipes[value]) {
        steps.extend(runs(instance, recipe, state));
    }
    steps
}

fn moves(instance: &Instance, state: &State) -> Vec<Step> {
    let mut steps = Vec::new();
    for entry in &instance.target.moves {
        let carries = |value: usize| {
            let type_name = instance.program.types[value].as_ref();
            let types = entry.types.as_ref();
            types.is_none_or(|types| type_name.is_some_and(|name| types.contains(name)))
        };
        for placement in &entry.placements {
            let lanes = placement.uses.iter().zip(&placement.defs);
            let landed = lanes
                .filter_map(|(&from, &to)| Some((to, state.value_at(from)?)))
                .filter(|&(to, value)| carries(value) && instance.type_allows(value, to));
            // A move that carries nothing only destroys.
            if landed.clone().next().is_some() {
                steps.push(Step::new(
                    state,
                    placement.cost,
                    [placement.written, placement.operands],
                    landed,
                ));
            }
        }
    }
    steps
}

fn swaps(instance: &Instance, state: &State) -> impl Iterator<Item = Step> {
    instance.target.swaps.iter().map(|swap| {
        let [a, b] = swap.locations;
        let landed = [(a, b), (b, a)]
            .into_iter()
            .filter_map(|(from, to)| Some((to, state.value_at(from)?)))
            .filter(|&(location, value)| instance.type_allows(value, location));
        Step::new(state, swap.cost, [a.cells() | b.cells(); 2], landed)
    })
}

/// Whether an edge whose moves end in `state` lets its destination start with the holding.
pub fn establishes(edge: &Edge, state: &State, (location, value): Holding) -> bool {
    let binding = edge.bindings.iter().find(|&&(param, _)| param == value);
    let source = binding.map_or(Some(value), |&(_, arg)| arg);
    source.is_none() || state.value_at(location) == source
}

/// Every useful holding that the edge establishes. They overlap where there is a choice.
pub fn established(instance: &Instance, edge: &Edge, state: &State) -> Vec<Holding> {
    let useful = instance.liveness.at_entry(edge.to).useful;
    (instance.target.readable.iter())
        .flat_map(|&location| members(useful).map(move |value| (location, value)))
        .filter(|&holding| establishes(edge, state, holding))
        .filter(|&(location, value)| instance.type_allows(value, location))
        .collect()
}
