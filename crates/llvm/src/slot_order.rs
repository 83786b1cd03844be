//! Orders the places of a frame so that spills and reloads which are close in the code have
//! neighbouring addresses. LLVM then joins them, as `stp` and `ldp` or `strd` and `ldrd`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::cost::Frequency;
use oa_core::target::{FileId, Location};
use petgraph::unionfind::UnionFind;

use super::architecture::Architecture;
use super::translation::Translation;

/// The place of each slot.
type Places = BTreeMap<Location, usize>;

struct Access {
    position: usize,
    place: usize,
    /// Only accesses of one kind are joined: those that go the same way, in one file and size.
    kind: (bool, FileId, u32),
}

/// Numbers the places anew.
pub fn arrange(translation: &Translation, allocation: &Allocation, mut places: Places) -> Places {
    // How many steps apart two may be.
    let reach = match translation.function.architecture() {
        Architecture::AArch64 => 8,
        Architecture::Thumb2 => 1,
        _ => return places,
    };
    let count = places.values().unique().count();
    let (mut neighbours, mut rows) = (vec![Vec::new(); count], UnionFind::new(count));
    let pairs = affinities(translation, allocation, &places, reach).into_iter();
    for ([a, b], _) in pairs.sorted_by_key(|&(_, weight)| Reverse(weight)) {
        if neighbours[a].len() < 2 && neighbours[b].len() < 2 && rows.union(a, b) {
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
    }
    let (mut numbers, mut next) = (vec![None; count], 0);
    for end in (0..count).filter(|&place| neighbours[place].len() < 2) {
        let mut place = Some(end).filter(|&own| numbers[own].is_none());
        while let Some(own) = place {
            (numbers[own], next) = (Some(next), next + 1);
            place = neighbours[own]
                .iter()
                .copied()
                .find(|&other| numbers[other].is_none());
        }
    }
    for place in places.values_mut() {
        *place = numbers[*place].expect("each place is in a row");
    }
    places
}

/// How often two places are accessed in a way that could be joined.
fn affinities(
    translation: &Translation,
    allocation: &Allocation,
    places: &Places,
    reach: usize,
) -> BTreeMap<[usize; 2], u64> {
    let program = &translation.instance.program;
    let of_blocks = program
        .blocks
        .iter()
        .map(|(own, data)| (data.freq, &allocation.blocks[own]));
    let of_edges = program
        .edges
        .iter()
        .map(|(own, data)| (data.freq, &allocation.edges[own]));
    let rows: Vec<(Frequency, Vec<Access>)> = of_blocks
        .chain(of_edges)
        .map(|(freq, steps)| (freq, accesses(translation, steps, places)))
        .collect();
    let all = rows.iter().flat_map(|row| &row.1);
    let sizes = all
        .map(|own| (own.place, own.kind.2))
        .into_grouping_map()
        .max();
    let mut weights = BTreeMap::<_, u64>::new();
    for (freq, mut row) in rows {
        row.retain(|own| sizes[&own.place] == own.kind.2);
        for (index, own) in row.iter().enumerate() {
            let near = row[index + 1..]
                .iter()
                .take_while(|other| other.position <= own.position + reach);
            for other in near.filter(|other| other.kind == own.kind && other.place != own.place) {
                let weight = weights
                    .entry([own.place.min(other.place), own.place.max(other.place)])
                    .or_default();
                // The nearer they are, the less can be in the way.
                *weight += freq.0 * (2 * reach + own.position - other.position) as u64;
            }
        }
    }
    weights
}

fn accesses(translation: &Translation, steps: &[Step], places: &Places) -> Vec<Access> {
    let access = |(position, step): (usize, &Step)| {
        let Action::Move { value, .. } = step.action else {
            return None;
        };
        let (end, slot) = step
            .operands
            .iter()
            .find_position(|own| places.contains_key(own))?;
        Some(Access {
            position,
            place: places[slot],
            kind: (end == 0, slot.file, translation.name(value?).bytes),
        })
    };
    steps.iter().enumerate().filter_map(access).collect()
}
