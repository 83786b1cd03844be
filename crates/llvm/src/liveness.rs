//! LLVM lets a path read a register, or a lane of one, that it has not written. An instance has to
//! say that it is undefined.

use std::collections::BTreeSet;

use super::description::Function;
use super::names::Name;
use super::operation::Line;

/// The names that are live on entry to the function.
pub fn read_before_written(function: &Function, blocks: &[Vec<Line>]) -> BTreeSet<Name> {
    live_ins(function, blocks).swap_remove(0)
}

/// The most names of some kind that are live at once.
pub fn peak(function: &Function, blocks: &[Vec<Line>], counts: impl Fn(Name) -> bool) -> usize {
    let (entries, mut peak) = (live_ins(function, blocks), 0);
    for (block, lines) in function.blocks.iter().zip(blocks) {
        let successors = block.edges.iter().flat_map(|edge| &entries[edge.to]);
        let mut live: BTreeSet<_> = successors.copied().collect();
        for line in lines.iter().rev() {
            step_back(line, &mut live);
            if live.len() > peak {
                peak = peak.max(live.iter().filter(|&&name| counts(name)).count());
            }
        }
    }
    peak
}

pub fn live_ins(function: &Function, blocks: &[Vec<Line>]) -> Vec<BTreeSet<Name>> {
    let (mut entries, mut is_changed) = (vec![BTreeSet::new(); blocks.len()], true);
    while std::mem::take(&mut is_changed) {
        for (index, lines) in blocks.iter().enumerate().rev() {
            let mut live = function.blocks[index]
                .edges
                .iter()
                .flat_map(|edge| &entries[edge.to])
                .copied()
                .collect();
            lines
                .iter()
                .rev()
                .for_each(|line| step_back(line, &mut live));
            is_changed |= entries[index] != live;
            entries[index] = live;
        }
    }
    entries
}

fn step_back(line: &Line, live: &mut BTreeSet<Name>) {
    match line {
        Line::Copy { to, from, .. } => {
            live.remove(to);
            live.extend(from);
        }
        Line::Operation(operation) => {
            let (defs, uses) = operation.slots.split_at(operation.def_count);
            defs.iter()
                .filter_map(|def| def.name)
                .for_each(|name| _ = live.remove(&name));
            live.extend(uses.iter().filter_map(|used| used.name));
        }
    }
}
