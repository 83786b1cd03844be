//! Which values a layout may leave out at the instructions of others.
//!
//! In a file with room for everything, values only meet through relations and parameters. A layout
//! that shows each at its own group's instructions alone has fewer rows, so it is still a
//! relaxation, and its size follows the program's even if thousands of values are live.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use itertools::{Either, Itertools};
use oa_analysis::Task;
use oa_analysis::liveness::{Demand, Liveness};
use oa_core::program::{Inst, Value};
use oa_core::target::FileId;

use crate::model::{Condition, Feature, Group, Webs, features};

const PROVED_FOR: &[Feature] = features::FORMAT_1;
/// With fewer values live at once, a full layout is small enough.
pub const LEAST_PRESSURE: u32 = 64;

/// The default leaves nothing out.
#[derive(Default)]
pub struct Sparsity {
    leaves_out: bool,
    /// The group at whose instructions each value is shown. `None` if it is shown everywhere.
    groups: SecondaryMap<Value, Option<Group>>,
    members: SecondaryMap<Group, Vec<Value>>,
    shown_everywhere: Vec<Value>,
}

impl Sparsity {
    /// `None` if it would leave nothing out.
    pub fn new(task: &Task, webs: &Webs, least_pressure: u32) -> Option<Self> {
        if !features::allows(task, PROVED_FOR) {
            return None;
        }
        let (peaks, room) = (peak_pressures(task, webs), free_registers(task));
        let is_roomy = |file: FileId| (least_pressure..=room[file]).contains(&peaks[file]);
        let mut sparsity = Self::default();
        for value in task.program.values.keys() {
            let is_shown_everywhere = !files(task, webs, value).all(|(file, _)| is_roomy(file))
                || Condition::RecomputedValueIsShown.applies(task.is_recomputed(value));
            if is_shown_everywhere {
                sparsity.shown_everywhere.push(value);
            } else {
                sparsity.leaves_out = true;
                sparsity.groups[value] = Some(webs.group(value));
                sparsity.members[webs.group(value)].push(value);
            }
        }
        sparsity.leaves_out.then_some(sparsity)
    }

    pub fn leaves_out(&self) -> bool {
        self.leaves_out
    }

    /// Those of the live values that have nodes around an instruction, in order.
    pub fn shown<'a>(
        &self,
        task: &Task,
        inst: Inst,
        live: &'a BTreeSet<Value>,
    ) -> impl Iterator<Item = Value> + use<'a> {
        if !self.leaves_out || shows_all(task, inst) {
            return Either::Left(live.iter().copied());
        }
        let data = &task.program.insts[inst];
        let operands = data.defs.iter().copied().chain(data.used_values());
        let groups = operands
            .map(|value| self.groups[value])
            .chain([None])
            .sorted()
            .dedup()
            .collect_vec();

        // Both ways give the same. The shorter list is walked.
        let member_count: usize = groups
            .iter()
            .map(|&group| self.members_of(group).len())
            .sum();
        let shown = if member_count < live.len() {
            let members = groups.iter().flat_map(|&group| self.members_of(group));
            members
                .copied()
                .filter(|value| live.contains(value))
                .sorted()
                .collect_vec()
        } else {
            live.iter()
                .copied()
                .filter(|&value| groups.contains(&self.groups[value]))
                .collect()
        };
        Either::Right(shown.into_iter())
    }

    fn members_of(&self, group: Option<Group>) -> &[Value] {
        group.map_or(&self.shown_everywhere, |group| &self.members[group])
    }
}

/// Whether no value may skip this instruction.
fn shows_all(task: &Task, inst: Inst) -> bool {
    let block = &task.program.blocks[task.program.insts[inst].block];
    Condition::TerminatorShowsAll.applies(task.is_terminator(inst))
        || Condition::FrozenBlockShowsAll.applies(!block.frozen.is_empty())
        // Skipping a clobber would only drop rows, but a plan that ignores it is seldom of use.
        || task.forms(inst).any(|(_, recipe)| !recipe.clobbers.is_empty())
}

/// The finite files that a value can be in, and its width in each.
fn files(task: &Task, webs: &Webs, value: Value) -> impl Iterator<Item = (FileId, u32)> {
    webs.zones(value)
        .iter()
        .map(|&zone| &task.zones.all[zone])
        .filter(|zone| !zone.is_unlimited)
        .map(|zone| (zone.file, zone.width))
        .dedup_by(|a, b| a.0 == b.0)
}

/// For each file, the most registers without a save cost that one of its zones has.
fn free_registers(task: &Task) -> SecondaryMap<FileId, u32> {
    let mut room = SecondaryMap::<FileId, u32>::new();
    for zone in task.zones.all.values().filter(|zone| !zone.is_unlimited) {
        let registers = zone
            .locations
            .iter()
            .flat_map(|at| at.registers())
            .sorted()
            .dedup();
        let free = registers.filter(|&register| !task.has_save(register));
        room[zone.file] = room[zone.file].max(free.count() as u32);
    }
    room
}

fn peak_pressures(task: &Task, webs: &Webs) -> SecondaryMap<FileId, u32> {
    let liveness = Liveness::new(task, Demand::InPlace);
    let mut peaks = SecondaryMap::<FileId, u32>::new();
    for (block, data) in &task.program.blocks {
        let mut live = BTreeSet::new();
        let mut pressures = SecondaryMap::<FileId, u32>::new();
        let mut set = |value: Value, is_live: bool| {
            if is_live && live.insert(value) {
                for (file, width) in files(task, webs, value) {
                    pressures[file] += width;
                    peaks[file] = peaks[file].max(pressures[file]);
                }
            } else if !is_live && live.remove(&value) {
                for (file, width) in files(task, webs, value) {
                    pressures[file] -= width;
                }
            }
        };
        for value in liveness.live_out(task, block) {
            set(value, true);
        }
        for &inst in data.insts.iter().rev() {
            let inst = &task.program.insts[inst];
            inst.defs.iter().for_each(|&def| set(def, false));
            inst.used_values().for_each(|value| set(value, true));
        }
    }
    peaks
}
