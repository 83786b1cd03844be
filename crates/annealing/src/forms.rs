//! Which forms suit the operands of a stage, while some of them are still open.

use cranelift_entity::EntityRef;
use fastrand::Rng;
use oa_core::target::Location;
use smallvec::SmallVec;

use crate::assignment::{Assignment, Locations};
use crate::graph::{Choice, Graph, Node, Role, Stage};
use crate::grid::Usage;
use crate::machine::{LocationId, NOWHERE};

impl Graph<'_> {
    /// The location that a node means by an id.
    pub fn location(&self, node: Node, at: LocationId) -> Location {
        let data = &self.machine.locations[at];
        if !data.is_slot {
            return data.location;
        }
        let index = match self.nodes[node].value {
            Some(value) => self.slot_owner[value],
            None => (self.task.program.values.len() + self.operands.of(node)[0]) as u32,
        };
        self.task.slot(data.location, index)
    }
}

/// The operands of a stage, by their positions in its forms. One that is nowhere is open.
#[derive(Clone)]
pub struct Trial<'a> {
    graph: &'a Graph<'a>,
    owners: &'a [Node],
    pub at: SmallVec<[LocationId; 8]>,
}

impl<'a> Trial<'a> {
    pub fn new(assignment: &Assignment<'a>, stage: Stage) -> Self {
        Self::of(assignment.graph, &assignment.at, stage)
    }

    pub fn of(graph: &'a Graph<'a>, at: &Locations, stage: Stage) -> Self {
        let operands = graph.stages[stage].operands.clone();
        Self {
            graph,
            owners: &graph.owners[operands.clone()],
            at: SmallVec::from_slice(&at.operands[operands]),
        }
    }

    pub fn set(&mut self, operands: &[usize], at: LocationId) {
        for &operand in operands {
            self.at[operand] = at;
        }
    }

    /// Whether nothing speaks against the form, in the operands that are not open.
    pub fn suits(&self, choice: &Choice) -> bool {
        (0..self.at.len()).all(|own| self.at[own] == NOWHERE || self.fits(choice, own))
    }

    /// Opens the operands that are outside their places in a form, and returns what moves into those
    /// would cost.
    pub fn open_misfits(&mut self, choice: &Choice) -> f32 {
        let (machine, mut price) = (&self.graph.machine, 0.0);
        for (operand, at) in self.at.iter_mut().enumerate() {
            let place = &choice.places[operand];
            if *at == NOWHERE || place.contains(at.index()) {
                continue;
            }
            let (node, own) = (&self.graph.nodes[self.owners[operand]], machine.zone(*at));
            let other = machine.zone(place.minimum().map_or(NOWHERE, LocationId::new));
            price += match node.role {
                Role::Kept | Role::Dying => machine.route(node.kind, own, other),
                Role::Def => machine.route(node.kind, other, own),
                Role::Temp | Role::Undefined => 0.0,
            };
            *at = NOWHERE;
        }
        price
    }

    /// Puts some open operands in one location, and tells whether the form allows that.
    pub fn tries(&mut self, choice: &Choice, operands: &[usize], at: LocationId) -> bool {
        self.set(operands, at);
        operands.iter().all(|&operand| self.fits(choice, operand))
    }

    fn fits(&self, choice: &Choice, operand: usize) -> bool {
        let (graph, at) = (self.graph, self.at[operand]);
        if !choice.places[operand].contains(at.index()) {
            return false;
        }
        let node = &graph.nodes[self.owners[operand]];
        if node.value.is_some() && !graph.machine.admits(node.kind, graph.machine.zone(at)) {
            return false;
        }
        // The grid keeps a temp from every other operand.
        if node.role == Role::Undefined {
            let overlaps = |temp| self.location(temp).overlaps(self.location(operand));
            if choice.recipe.temps().any(overlaps) {
                return false;
            }
        }
        !choice.recipe.is_related(operand)
            || choice.recipe.pairs_of(operand).all(|pair| {
                self.at[pair.a] == NOWHERE
                    || self.at[pair.b] == NOWHERE
                    || pair
                        .test
                        .holds(self.location(pair.a), self.location(pair.b))
            })
    }

    fn location(&self, operand: usize) -> Location {
        self.graph.location(self.owners[operand], self.at[operand])
    }
}

/// Finds a form for a stage that has none, by moving the operands that are outside its places.
/// Those of the `settled` nodes stay. Returns the nodes whose operands have moved.
pub fn refit(
    assignment: &mut Assignment,
    stage: Stage,
    is_settled: impl Fn(Node) -> bool,
    random: &mut Rng,
) -> SmallVec<[Node; 4]> {
    let (graph, present) = (assignment.graph, Trial::new(assignment, stage));
    let mut best: Option<(f32, Trial)> = None;
    'choices: for choice in graph.choices(stage) {
        let mut trial = present.clone();
        let price = trial.open_misfits(choice) + choice.recipe.cost as f32;
        if best.as_ref().is_some_and(|best| best.0 <= price) || !trial.suits(choice) {
            continue;
        }
        for operand in 0..trial.at.len() {
            if trial.at[operand] != NOWHERE {
                continue;
            }
            let usage = match operand < choice.recipe.def_count {
                true => Usage::Def,
                false => Usage::Use,
            };
            let places = choice.places[operand].ones().map(LocationId::new);
            let fitting = places.filter(|&at| trial.tries(choice, &[operand], at));
            let crowding = |at| {
                (
                    assignment.grid.crowding(graph, stage, at, usage),
                    random.u32(..),
                    at,
                )
            };
            match fitting.map(crowding).min() {
                Some((_, _, at)) if !is_settled(trial.owners[operand]) => trial.at[operand] = at,
                _ => continue 'choices,
            }
        }
        best = Some((price, trial));
    }
    let mut moved = SmallVec::new();
    let Some((_, trial)) = best else {
        return moved;
    };
    for (operand, at) in graph.stages[stage].operands.clone().zip(trial.at) {
        if assignment.at.operands[operand] != at {
            assignment.set_operand(operand, at);
            moved.push(graph.owners[operand]);
        }
    }
    moved
}
