//! LLVM's dependences as those of an instance, and an allocation's order as that of LLVM's
//! instructions. Some of those have no line, so both directions go through them.

mod timing;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::description::{Instruction, Scheduling};
use crate::names::Name;
use crate::operation::{Line, Operation};
use crate::translation::Translation;

impl Instruction {
    fn scheduling(&self) -> &Scheduling {
        self.scheduling.as_ref().expect("the plugin was asked")
    }
}

impl Translation<'_> {
    pub fn can_reorder(&self) -> bool {
        let mut all = self
            .function
            .instructions()
            .filter_map(|own| own.scheduling.as_ref());
        all.any(|own| !own.is_boundary)
    }
}

impl Operation<'_> {
    /// Whether its op may have `effects`. Its dependences are then all stated.
    pub fn may_move(&self) -> bool {
        let is_free = |own: &Scheduling| !own.is_boundary || self.is_pure();
        matches!(self.instructions[..], [only] if only.scheduling.as_ref().is_some_and(is_free))
    }
}

/// For each of a block's instructions, the positions of those that it must follow.
fn predecessors(code: &[Instruction]) -> Vec<Vec<usize>> {
    let (mut all, mut boundary) = (Vec::new(), None);
    for (position, instruction) in code.iter().enumerate() {
        let own = instruction.scheduling();
        if own.is_boundary {
            all.push((boundary.unwrap_or(0)..position).collect());
            boundary = Some(position);
        } else {
            let stated = own.after.iter().map(|id| (id - code[0].id) as usize);
            all.push(stated.chain(boundary).collect());
        }
    }
    all
}

/// The pairs of lines that keep their order, less those that values, barriers or other pairs imply.
pub fn dependences(code: &[Instruction], lines: &[Line]) -> Vec<[usize; 2]> {
    let mut wanted = wanted_by_line(code, lines);
    let mut graph = vec![Vec::new(); lines.len()];
    // For each line, the last one that is known to follow it.
    let mut followers = vec![usize::MAX; lines.len()];
    let mut writers = FxHashMap::<Name, usize>::default();
    let (mut pairs, mut region) = (Vec::new(), 0);
    for (later, line) in lines.iter().enumerate() {
        let operation = match line {
            Line::Operation(operation) => operation,
            &Line::Copy { to, from, .. } => {
                match from.and_then(|from| writers.get(&from).copied()) {
                    Some(writer) => writers.insert(to, writer),
                    None => writers.remove(&to),
                };
                continue;
            }
        };
        let (defs, uses) = operation.slots.split_at(operation.def_count);
        let sources = uses.iter().filter_map(|slot| writers.get(&slot.name?));
        graph[later] = sources.copied().collect_vec();
        writers.extend(defs.iter().filter_map(|slot| Some((slot.name?, later))));
        if !operation.may_move() {
            region = later + 1;
            continue;
        }
        let mut own = std::mem::take(&mut wanted[later]);
        own.retain(|&earlier| earlier >= region);
        let mut pending = graph[later].clone();
        for &earlier in own.iter().rev() {
            while let Some(next) = pending.pop() {
                if next >= own[0] && std::mem::replace(&mut followers[next], later) != later {
                    pending.extend(&graph[next]);
                }
            }
            if followers[earlier] != later {
                pairs.push([earlier, later]);
                graph[later].push(earlier);
                pending.push(earlier);
            }
        }
    }
    pairs.sort_unstable();
    pairs
}

/// For each line, the rising lines that it must follow directly, or through instructions that have
/// none.
fn wanted_by_line(code: &[Instruction], lines: &[Line]) -> Vec<Vec<usize>> {
    let mut line_of = FxHashMap::default();
    for (number, line) in lines.iter().enumerate() {
        if let Line::Operation(operation) = line {
            line_of.extend(operation.instructions.iter().map(|own| (own.id, number)));
        }
    }
    let mut wanted = vec![Vec::new(); lines.len()];
    // The lines that following each instruction comes down to.
    let mut stand_ins: Vec<Vec<usize>> = Vec::new();
    for (instruction, earlier) in code.iter().zip(predecessors(code)) {
        let earlier = earlier.into_iter().flat_map(|own| &stand_ins[own]);
        let mut own = earlier.copied().sorted_unstable().dedup().collect_vec();
        if let Some(&line) = line_of.get(&instruction.id) {
            wanted[line] = std::mem::replace(&mut own, vec![line]);
        }
        stand_ins.push(own);
    }
    wanted
}

/// All of a block's instructions, of which those in `sequence` come in that order.
pub fn instruction_order(code: &[Instruction], sequence: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut predecessors = predecessors(code);
    let positions = sequence.map(|id| (id - code[0].id) as usize);
    for (earlier, later) in positions.tuple_windows() {
        predecessors[later].push(earlier);
    }
    let mut successors = vec![Vec::new(); code.len()];
    for (later, own) in predecessors.iter().enumerate() {
        for &earlier in own {
            successors[earlier].push(later);
        }
    }
    let mut awaited = predecessors.iter().map(Vec::len).collect_vec();
    let free = awaited.iter().positions(|&own| own == 0);
    let (mut ready, mut order): (BinaryHeap<_>, _) = (free.map(Reverse).collect(), Vec::new());
    while let Some(Reverse(next)) = ready.pop() {
        order.push(code[next].id);
        for &later in &successors[next] {
            awaited[later] -= 1;
            if awaited[later] == 0 {
                ready.push(Reverse(later));
            }
        }
    }
    assert_eq!(order.len(), code.len(), "an order keeps LLVM's dependences");
    order
}
