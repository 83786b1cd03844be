//! Where the pooled model looks more closely: which cells it divides, and which copies it counts.
//!
//! The [initial](Focus::initial) focus has what the rows need in order to hold. Counting more only
//! adds rows that every allocation keeps.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::recipe::Pair;
use oa_analysis::{Recipe, Task};
use oa_core::budget::checkpoint;
use oa_core::program::{Origin, Program, Value};
use oa_core::target::{Location, RegisterSet, Shape};
use rustc_hash::FxHashSet;

use crate::model::{Condition, Layout, Point, PositionData, Web, Webs, ZoneIndex, written_early};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counting {
    #[default]
    Nowhere,
    InRegisters,
    Everywhere,
}

#[derive(Clone, Default)]
pub struct Focus {
    /// The distinct sets of registers that the program clobbers, or that act like those.
    pub(super) clobbers: Vec<RegisterSet>,
    /// The positions of those that divide each web's cells.
    pub(super) divided: BTreeMap<Web, BTreeSet<usize>>,
    /// Where even a move that stays within a cell has a variable.
    pub(super) rewritten: FxHashSet<(Value, ZoneIndex)>,
    /// Invariant: a parameter's arguments are counted wherever it is.
    pub(super) counted: SecondaryMap<Value, Counting>,
}

impl Focus {
    /// Divides each web by the clobbers that it lives through, and counts the values of which a
    /// copy is used up while another is needed.
    pub fn initial(task: &Task, layout: &Layout, webs: &Webs) -> Self {
        let program = task.program;
        let mut focus = Self::default();
        for value in program.values.keys() {
            if Condition::FragileValueIsCounted.applies(webs.is_fragile[value]) {
                focus.count(program, value, Counting::InRegisters);
            }
        }
        for position in layout.positions.values() {
            let data = &program.insts[position.inst];
            for (_, recipe) in task.forms(position.inst) {
                if Condition::ClobberDividesCells.applies(!recipe.clobbers.is_empty()) {
                    let after = layout.nodes_at(position.after).map(|(_, value)| value);
                    let survivors = after.filter(|value| !data.defs.contains(value));
                    let index = focus.index_of(&recipe.clobbers);
                    for value in survivors {
                        focus
                            .divided
                            .entry(webs.web(value))
                            .or_default()
                            .insert(index);
                    }
                }
                focus.divide_by_fixed_defs(task, layout, webs, position, recipe);
                let related = recipe
                    .uses()
                    .filter(|&operand| recipe.is_related(operand))
                    .filter_map(|operand| data.operand_value(operand));
                for (value, uses) in related.counts().into_iter().sorted() {
                    let survives = layout.node(position.after, value).is_some();
                    if uses > 1 || survives {
                        focus.count(program, value, Counting::InRegisters);
                    }
                }
            }
        }
        focus.divide_neighbours(task, webs);
        for (edge, data) in &program.edges {
            let supplied = layout
                .nodes_at(layout.entries[data.to])
                .filter_map(|(_, value)| program.before_binding(edge, value));
            for value in supplied.duplicates() {
                focus.count(program, value, Counting::InRegisters);
            }
        }
        focus
    }

    /// An early def needs a free register. If the file has just one, and another def is fixed, it
    /// matters who is in that def's register, and in those at the form's offsets from it.
    fn divide_by_fixed_defs(
        &mut self,
        task: &Task,
        layout: &Layout,
        webs: &Webs,
        position: &PositionData,
        recipe: &Recipe,
    ) {
        let fixed = recipe.defs().map(|def| recipe.place(def));
        for place in fixed.filter(|place| place.len() == 1) {
            let Some(at) = place.shapes().iter().flat_map(Shape::locations).next() else {
                continue;
            };
            if written_early(recipe).is_empty() {
                return;
            }
            let home = |value: Value| Some(&task.zones.all[webs.home(value)?]);
            let in_file = |point: Point| {
                let values = layout.nodes_at(point).map(|(_, value)| value);
                values.filter(|&value| home(value).is_some_and(|zone| zone.file == at.file))
            };
            let homes = in_file(position.before).filter_map(home);
            let taken: u32 = homes.map(|zone| zone.width).sum();
            if task.target.files[at.file].count != Some(taken + at.width) {
                continue;
            }
            let offsets = recipe.pairs.iter().filter_map(|pair| pair.offset);
            let starts = offsets.flat_map(|offset| [offset, -offset]).chain([0]);
            let starts = starts.filter_map(|own| u32::try_from(i64::from(at.start) + own).ok());
            // The file has just so many registers besides.
            for start in starts.filter(|&start| start <= taken) {
                let index = self.index_of(&[Location { start, ..at }].into_iter().collect());
                for value in in_file(position.before).chain(in_file(position.after)) {
                    let divided = self.divided.entry(webs.web(value)).or_default();
                    divided.insert(index);
                }
            }
        }
    }

    /// An operand at an offset from one that avoids a clobber is likely to avoid that too, and
    /// then competes for the same few registers.
    fn divide_neighbours(&mut self, task: &Task, webs: &Webs) {
        let own = self.divided.clone();
        for (inst, data) in &task.program.insts {
            for (_, recipe) in task.forms(inst) {
                let is_shifted = |pair: &&Pair| pair.offset.is_some_and(|offset| offset != 0);
                for pair in recipe.pairs.iter().filter(is_shifted) {
                    let values = [pair.a, pair.b].map(|operand| data.operand_value(operand));
                    let [Some(a), Some(b)] = values else { continue };
                    for (from, to) in [(a, b), (b, a)] {
                        if let Some(clobbers) = own.get(&webs.web(from)) {
                            let divided = self.divided.entry(webs.web(to)).or_default();
                            divided.extend(clobbers);
                        }
                    }
                }
            }
        }
    }

    fn index_of(&mut self, clobbers: &RegisterSet) -> usize {
        checkpoint(self.clobbers.len());
        self.clobbers
            .iter()
            .position(|own| own == clobbers)
            .unwrap_or_else(|| {
                self.clobbers.push(clobbers.clone());
                self.clobbers.len() - 1
            })
    }

    pub fn show_moves_within(&mut self, value: Value, zone: ZoneIndex) {
        self.rewritten.insert((value, zone));
    }

    pub fn count(&mut self, program: &Program, value: Value, counting: Counting) {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if self.counted[value] >= counting {
                continue;
            }
            self.counted[value] = counting;
            if let Origin::Param(block, index) = program.values[value].origin
                && Condition::ArgumentIsCounted.always_applies()
            {
                let edges = program.blocks[block].incoming.iter();
                pending.extend(edges.filter_map(|&edge| program.edges[edge].args[index]));
            }
        }
    }
}
