//! Says where each virtual register is, all through a block, for the sake of debug information.
//!
//! A virtual register's value changes at its defs, and at the copies that were dissolved. That value
//! is shown in one of its copies: one that is still to be read, if there is any, and a register rather
//! than a slot.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_analysis::{State, Task};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::program::{Block, Edge, Value};
use oa_core::target::Location;
use serde_json::{Value as Json, json};

use super::names::Name;
use super::operation::Line;
use super::translation::Translation;

type Scope = BTreeMap<Name, Value>;
type Assignments = Vec<(Name, Source)>;

pub struct Tracker<'a> {
    translation: &'a Translation<'a>,
    task: &'a Task<'a>,
    slots: &'a BTreeMap<Location, usize>,
    removed: BTreeSet<u32>,
    /// The values that names have at the start of each block, where they are live.
    scopes: SecondaryMap<Block, Scope>,
    scope: Scope,
    state: State,
    shown: BTreeMap<Name, Location>,
}

/// Something that happens in a block, and when.
enum Event<'a> {
    /// The instruction, if there is one, and the names that it gives new values.
    Names(Option<u32>, Assignments),
    /// The step's position among the block's, and its last edit's.
    Step(usize, &'a Step, Json),
}

#[derive(Clone, Copy)]
enum Source {
    Value(Value),
    Name(Option<Name>),
}

fn assign(scope: &mut Scope, name: Name, source: Source) {
    let value = match source {
        Source::Value(value) => Some(value),
        Source::Name(other) => other.and_then(|other| scope.get(&other).copied()),
    };
    match value {
        Some(value) => scope.insert(name, value),
        None => scope.remove(&name),
    };
}

impl<'a> Tracker<'a> {
    pub fn new(
        translation: &'a Translation<'a>,
        task: &'a Task<'a>,
        slots: &'a BTreeMap<Location, usize>,
        removed: &[u32],
    ) -> Self {
        let mut tracker = Self {
            translation,
            task,
            slots,
            removed: removed.iter().copied().collect(),
            scopes: SecondaryMap::new(),
            scope: Scope::new(),
            state: State::default(),
            shown: BTreeMap::new(),
        };
        if translation.function.has_variables {
            tracker.find_scopes();
        }
        tracker
    }

    /// A live name that is no parameter has the same value on every way in.
    fn find_scopes(&mut self) {
        let Translation { function, code, .. } = self.translation;
        let (program, live) = (
            self.task.program,
            super::liveness::live_ins(function, &code.blocks),
        );
        for &block in &program.dominance.order {
            for &param in &program.blocks[block].params {
                let name = code.names.of_value(&program.values[param].name);
                self.scopes[block].insert(name, param);
            }
            let mut scope = self.scopes[block].clone();
            for (name, source) in self.assignments(block).into_iter().flat_map(|own| own.1) {
                assign(&mut scope, name, source);
            }
            for &edge in &program.blocks[block].outgoing {
                let to = program.edges[edge].to;
                for (&name, &value) in scope.iter().filter(|own| live[to.index()].contains(own.0)) {
                    self.scopes[to].entry(name).or_insert(value);
                }
            }
        }
    }

    /// For each line: its instruction, and the names that it assigns.
    fn assignments(&self, block: Block) -> Vec<(Option<u32>, Assignments)> {
        let program = self.task.program;
        let mut insts = program.blocks[block].insts.iter();
        let of_line = |line: &Line| match line {
            &Line::Copy {
                to,
                from,
                instruction,
            } => (instruction, vec![(to, Source::Name(from))]),
            Line::Operation(operation) => {
                let defs = &program.insts[*insts.next().expect("each has one")].defs;
                let named = operation.slots.iter().zip(defs);
                let named = named.filter_map(|(slot, &def)| Some((slot.name?, Source::Value(def))));
                (
                    operation.instructions.last().map(|own| own.id),
                    named.collect(),
                )
            }
        };
        self.translation.code.blocks[block.index()]
            .iter()
            .map(of_line)
            .collect()
    }

    /// `counts` has the number of each step's edits.
    pub fn changes(
        &mut self,
        allocation: &Allocation,
        block: Block,
        steps: &[&Step],
        counts: &[usize],
    ) -> Vec<Json> {
        if !self.translation.function.has_variables {
            return Vec::new();
        }
        self.scope = self.scopes[block].clone();
        self.state = allocation.entries[block].iter().copied().collect();
        self.shown.clear();
        // LLVM knows where a variable changes only in its own order.
        if allocation.orders.contains_key(&block) {
            for (name, source) in self.assignments(block).into_iter().flat_map(|own| own.1) {
                assign(&mut self.scope, name, source);
            }
            for step in steps {
                self.state.apply(self.task, step);
            }
            return Vec::new();
        }
        let needed = self.needed(allocation, &self.task.program.blocks[block].outgoing, steps);
        let (mut changes, mut passed) = (Vec::new(), 0);
        self.show(&needed[0], &json!({}), &mut changes);
        for event in self.events(block, steps, counts) {
            let anchor = match event {
                Event::Names(instruction, names) => {
                    for (name, source) in names {
                        assign(&mut self.scope, name, source);
                    }
                    json!({ "id": instruction })
                }
                Event::Step(position, step, anchor) => {
                    self.state.apply(self.task, step);
                    passed = position + 1;
                    anchor
                }
            };
            if !anchor.is_null() {
                self.show(&needed[passed], &anchor, &mut changes);
            }
        }
        changes
    }

    /// The same for an edge from the block that was followed last.
    pub fn changes_on_edge(
        &mut self,
        allocation: &Allocation,
        edge: Edge,
        counts: &[usize],
    ) -> Vec<Json> {
        if !self.translation.function.has_variables {
            return Vec::new();
        }
        let steps = allocation.edges[edge].iter().collect_vec();
        let (needed, at_end) = (self.needed(allocation, &[edge], &steps), self.state.clone());
        let (mut changes, mut edits) = (Vec::new(), 0);
        self.shown.clear();
        self.show(&needed[0], &json!({}), &mut changes);
        for (position, step) in steps.into_iter().enumerate() {
            self.state.apply(self.task, step);
            edits += counts[position];
            if counts[position] > 0 {
                self.show(
                    &needed[position + 1],
                    &json!({ "step": edits - 1 }),
                    &mut changes,
                );
            }
        }
        self.state = at_end;
        changes
    }

    /// In the order of LLVM's slot indexes. Inserted code comes right after the last instruction that
    /// stays, and so before any that were removed since.
    fn events<'s>(&self, block: Block, steps: &[&'s Step], counts: &[usize]) -> Vec<Event<'s>> {
        let code = &self.translation.function.blocks[block.index()].code;
        let last_kept_before = |end: Option<u32>| {
            let count = code
                .partition_point(|own| end.is_none_or(|end| own.id < end) && !own.is_terminator);
            let mut earlier = code[..count].iter().map(|own| own.id);
            earlier.rfind(|id| !self.removed.contains(id))
        };
        let (mut keyed, mut next_run) = (Vec::new(), None);
        let mut edits: usize = counts.iter().sum();
        for (position, &step) in steps.iter().enumerate().rev() {
            if let Action::Run { inst, .. } = step.action {
                let instructions = &self.translation.operation(inst).0.instructions;
                let id = instructions.last().map(|own| own.id);
                if id.is_none_or(|id| !self.removed.contains(&id)) {
                    next_run = instructions.first().map(|own| own.id);
                }
                // It is shown with its names.
                keyed.push(((id, 0, position), Event::Step(position, step, Json::Null)));
            } else {
                let anchor = (counts[position] > 0).then(|| json!({ "step": edits - 1 }));
                let event = Event::Step(position, step, json!(anchor));
                keyed.push(((last_kept_before(next_run), 2, position), event));
            }
            edits -= counts[position];
        }
        for (line, (id, names)) in self.assignments(block).into_iter().enumerate() {
            keyed.push(((id, 1, line), Event::Names(id, names)));
        }
        keyed
            .into_iter()
            .sorted_by_key(|own| own.0)
            .map(|own| own.1)
            .collect()
    }

    /// Before each step and after the last, the locations that are still to be read.
    fn needed(
        &self,
        allocation: &Allocation,
        edges: &[Edge],
        steps: &[&Step],
    ) -> Vec<BTreeSet<Location>> {
        let program = self.task.program;
        let mut needed = BTreeSet::new();
        for &edge in edges {
            needed.extend(
                allocation.entries[program.edges[edge].to]
                    .iter()
                    .map(|held| held.0),
            );
        }
        let mut all = vec![needed.clone()];
        for step in steps.iter().rev() {
            let recipe = self.task.recipe(step.action);
            for at in &step.operands[recipe.defs()] {
                needed.remove(at);
            }
            needed.extend(&step.operands[recipe.uses()]);
            all.push(needed.clone());
        }
        all.reverse();
        all
    }

    fn show(&mut self, needed: &BTreeSet<Location>, anchor: &Json, changes: &mut Vec<Json>) {
        let names = self
            .scope
            .keys()
            .merge(self.shown.keys())
            .dedup()
            .copied()
            .collect_vec();
        for name in names {
            let old = self.shown.get(&name).copied();
            let copies = self
                .scope
                .get(&name)
                .map_or(&[][..], |&value| self.state.copies(value));
            let rank = |&at: &Location| {
                (
                    !needed.contains(&at),
                    self.task.is_slot(at),
                    Some(at) != old,
                )
            };
            let new = copies.iter().copied().min_by_key(rank);
            if new == old {
                continue;
            }
            match new {
                Some(at) => self.shown.insert(name, at),
                None => self.shown.remove(&name),
            };
            changes.extend(self.change(name, new, anchor));
        }
    }

    /// Physical registers and the lanes of tuples are not followed.
    fn change(&self, name: Name, location: Option<Location>, anchor: &Json) -> Option<Json> {
        let Translation {
            function,
            geometry,
            code,
            ..
        } = self.translation;
        let register: u32 = code.names.all[name].text.strip_prefix('%')?.parse().ok()?;
        let mut change = anchor.clone();
        change["virtual"] = register.into();
        match location {
            Some(at) if self.task.is_slot(at) => change["slot"] = json!(self.slots.get(&at)),
            Some(at) => {
                let family = function.classes[&function.virtuals[&register]].family;
                let mut members = function.classes[&family].members.iter();
                let at = Some(self.translation.in_geometry(at));
                let is_there =
                    |own: &&u32| geometry.location(**own) == at && geometry.is_aligned(**own);
                change["register"] = json!(members.find(is_there));
            }
            None => {}
        }
        Some(change)
    }
}
