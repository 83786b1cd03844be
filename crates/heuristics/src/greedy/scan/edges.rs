//! Plans each block's entry, and brings the values there along its edges.

use std::cmp::Reverse;

use itertools::Itertools;
use oa_analysis::{Held, State};
use oa_core::program::{Block, Edge, Inst, Origin, Value};
use oa_core::target::{Location, RegisterSet};

use super::Scan;
use crate::greedy::entries::EntryPlanner;
use crate::greedy::outlook::Outlook;
use crate::shuffle::{Goal, NoForesight};

impl<'a> Scan<'a> {
    /// `arrival` is an edge that allows no moves, from the block that is being scanned. Its values
    /// must leave `pinned` as it is, and avoid `doomed`.
    pub(super) fn plan_entry(
        &mut self,
        block: Block,
        arrival: Option<(Edge, &State)>,
        values: &[Value],
        pinned: &State,
        doomed: &RegisterSet,
    ) -> Option<()> {
        let program = self.task.program;
        let incoming = program.blocks[block].incoming.iter().copied();
        let known = incoming
            .clone()
            .filter_map(|edge| Some((edge, self.exits[program.edges[edge].from].as_ref()?)));
        let arrivals = arrival
            .into_iter()
            .chain(known.sorted_by_key(|&(e, _)| Reverse(program.edges[e].freq)));
        let arrivals = arrivals.collect_vec();

        let fixed_sources = incoming
            .filter(|&edge| !program.edges[edge].allows_everything())
            .map(|e| program.edges[e].from);
        let last = fixed_sources.filter_map(|source| program.blocks[source].insts.last().copied());
        let forms = last
            .filter(|&inst| self.task.is_terminator(inst))
            .filter_map(|inst| self.task.forms(inst).next());
        let clobbered: RegisterSet = forms
            .flat_map(|(_, recipe)| recipe.clobbers.runs())
            .copied()
            .collect();
        let is_allowed = |location: Location, value: Option<Value>| {
            !doomed.overlaps(location)
                && !clobbered.overlaps(location)
                && pinned
                    .occupants(location)
                    .all(|held| Some(held) == value.map(|value| (location, value)))
        };
        let outlook = self.outlook(block, self.ranges.extent[block].0);
        let (shuffler, entry) = (&mut self.shuffler, State::default());
        self.entries[block] = Some(
            EntryPlanner {
                outlook,
                shuffler,
                arrivals: &arrivals,
                is_allowed: &is_allowed,
                entry,
            }
            .plan(values)?,
        );
        Some(())
    }

    pub(super) fn fixed_edges(&self, block: Block) -> impl Iterator<Item = Edge> + use<'a> {
        let program = self.task.program;
        program.blocks[block]
            .outgoing
            .iter()
            .copied()
            .filter(|&edge| !program.edges[edge].allows_everything())
    }

    /// What the edge must supply for its destination's entry state, if that is planned.
    fn supplies(&self, edge: Edge) -> Vec<Held> {
        let entry = self.entries[self.task.program.edges[edge].to]
            .iter()
            .flat_map(State::contents);
        entry
            .filter_map(|(at, value)| Some((at, self.task.program.before_binding(edge, value)?)))
            .collect()
    }

    /// What must hold at the end of a block for its edges that allow no moves. `None` if they
    /// disagree.
    pub(super) fn pins(&self, block: Block) -> Option<State> {
        let pins = self
            .fixed_edges(block)
            .flat_map(|edge| self.supplies(edge))
            .collect_vec();
        let state: State = pins.iter().copied().collect();
        let are_compatible = pins
            .iter()
            .all(|&(location, value)| state.holds(location, value));
        are_compatible.then_some(state)
    }

    fn is_terminator_def(&self, value: Value, block: Block) -> bool {
        let is_last =
            |inst| self.task.is_terminator(inst) && self.task.program.insts[inst].block == block;
        matches!(self.task.program.values[value].origin, Origin::Def(inst) if is_last(inst))
    }

    /// Establishes, in the block's last gap, the entries that its fixed edges lead to.
    pub(super) fn pin_exits(
        &mut self,
        state: &mut State,
        outlook: Outlook,
        reads: &[Held],
        doomed: &RegisterSet,
    ) -> Option<()> {
        let (program, block) = (self.task.program, outlook.block);
        for edge in self.fixed_edges(block) {
            let to = program.edges[edge].to;
            if self.entries[to].is_none() {
                let mut values = self.ranges.liveness.live_in(to).to_vec();
                values.retain(|&v| {
                    program
                        .before_binding(edge, v)
                        .is_none_or(|v| !self.is_terminator_def(v, block))
                });
                let pinned = self
                    .pins(block)?
                    .contents()
                    .into_iter()
                    .chain(reads.iter().copied())
                    .collect();
                self.plan_entry(to, Some((edge, state)), &values, &pinned, doomed)?;
            }
        }
        let mut wanted = self.pins(block)?.contents();
        wanted.retain(|&(_, value)| !self.is_terminator_def(value, block));
        wanted.extend(reads);
        self.shuffle(state, &wanted, doomed, outlook)
    }

    /// Completes the entries that `pin_exits` planned, now that the terminator's own values have
    /// locations.
    pub(super) fn bind_terminator_defs(&mut self, state: &State, terminator: Inst) -> Option<()> {
        let program = self.task.program;
        let block = program.insts[terminator].block;
        for edge in self.fixed_edges(block) {
            let to = program.edges[edge].to;
            for &value in self.ranges.liveness.live_in(to) {
                let def = program
                    .before_binding(edge, value)
                    .filter(|&v| self.is_terminator_def(v, block));
                let entry = self.entries[to].as_mut()?;
                if let Some(def) = def
                    && entry.copies(value).is_empty()
                {
                    entry.write(
                        *state.copies(def).first().filter(|&&at| entry.is_free(at))?,
                        value,
                    );
                }
            }
        }
        Some(())
    }

    pub(super) fn edge(&mut self, edge: Edge) -> Option<()> {
        let data = &self.task.program.edges[edge];
        let exit = self.exits[data.from].as_ref()?;
        let wanted = self.supplies(edge);
        if wanted
            .iter()
            .all(|&(location, value)| exit.holds(location, value))
        {
            return Some(());
        }
        let goal = Goal {
            wanted: &wanted,
            doomed: &RegisterSet::default(),
            freq: data.freq,
            frozen: &data.frozen,
        };
        if !data.allows_moves {
            return None;
        }
        let mut state = exit.clone();
        let (shuffler, steps) = (&mut self.shuffler, &mut self.allocation.edges[edge]);
        shuffler
            .shuffle(&mut state, &goal, &NoForesight, steps)
            .or_else(|| shuffler.rearrange(&mut state, &goal, &NoForesight, steps))
    }
}
