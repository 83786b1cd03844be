//! Finds what the format allows but its author probably did not mean.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::diagnostic::{Complaint, closest};
use super::limits;
use crate::cost::Frequency;
use crate::program::source::{SourceProgram, UNDEFINED};
use crate::program::{Edge, Program};
use crate::target::{FileId, Move, Place, Shape, Target};

pub fn find(source: &SourceProgram, program: &Program, target: &Target) -> Vec<Complaint> {
    let flow = unbalanced_blocks(source, program).take(limits::WARNINGS);
    flow.chain(narrowed_values(source, target).take(limits::WARNINGS))
        .chain(misspelt_effects(source, target).take(limits::WARNINGS))
        .collect()
}

/// Names that are only read, or only written, and are like one with the other role.
fn misspelt_effects(source: &SourceProgram, target: &Target) -> impl Iterator<Item = Complaint> {
    let (mut read, mut written) = (BTreeSet::new(), BTreeSet::new());
    for effects in target.ops.values().filter_map(|op| op.effects.as_ref()) {
        read.extend(effects.reads.iter().map(String::as_str));
        written.extend(effects.writes.iter().map(String::as_str));
    }
    let mut lonely = Vec::new();
    let uses = source.values().flat_map(|block| {
        block
            .code
            .iter()
            .filter_map(move |line| Some((line.op?, block)))
    });
    for (op, block) in uses.unique_by(|own| own.0) {
        let op = &target.ops[op];
        for name in op
            .effects
            .iter()
            .flat_map(|own| own.reads.iter().chain(&own.writes))
        {
            if !read.contains(&**name) || !written.contains(&**name) {
                lonely.push((op, name, block));
            }
        }
    }
    lonely.truncate(limits::EFFECTS);
    lonely.into_iter().filter_map(move |(op, name, block)| {
        let (others, role) = if read.contains(&**name) {
            (&written, "writes")
        } else {
            (&read, "reads")
        };
        let like = closest(name, others.iter().copied())?;
        Some(Complaint::new(
            block.span.clone(),
            format!(
                "`{}` has an effect on `{name}`, which no op {role}",
                op.name
            ),
            format!("did you mean `{like}`?"),
        ))
    })
}

fn unbalanced_blocks(source: &SourceProgram, program: &Program) -> impl Iterator<Item = Complaint> {
    program.blocks.iter().filter_map(|(block, data)| {
        let imbalance = |(direction, edges): (&str, &Vec<Edge>)| {
            let freqs = edges.iter().map(|&edge| program.edges[edge].freq.0);
            let sum = freqs.fold(0, u64::saturating_add);
            // Each edge may be off by one thousandth through rounding alone.
            let tolerance = sum.max(data.freq.0) / 4 + edges.len() as u64;
            if edges.is_empty() || sum.abs_diff(data.freq.0) <= tolerance {
                return None;
            }
            let (label, freq, sum) = (&data.label, data.freq, Frequency(sum));
            let message = format!(
                "block `{label}` has frequency {freq}, but its {direction} edges sum to {sum}"
            );
            let hint = "an edge without `freq` gets an even share of its block's";
            Some(Complaint::new(source[block].span.clone(), message, hint))
        };
        [("incoming", &data.incoming), ("outgoing", &data.outgoing)]
            .into_iter()
            .find_map(imbalance)
    })
}

fn narrowed_values(source: &SourceProgram, target: &Target) -> impl Iterator<Item = Complaint> {
    let has_sizes = target.files.values().any(|file| file.bits.is_some());
    let outlets = if has_sizes {
        outlets(target)
    } else {
        Vec::new()
    };
    let lines = source.values().flat_map(|block| &block.code);
    let defs = lines.flat_map(|line| {
        line.defs
            .iter()
            .enumerate()
            .filter_map(|(i, def)| Some((line.op?, i, def)))
    });
    let untyped = defs.filter(|(_, _, (def, ty))| ty.is_none() && def.name != UNDEFINED);
    let distinct = untyped.unique_by(|&(op, position, _)| (op, position));
    distinct.filter_map(move |(op, position, (def, _))| {
        let mut shapes = target.ops[op]
            .forms
            .iter()
            .flat_map(|form| form.place(position).shapes());
        let Size { bits, file } = shapes.find_map(|shape| {
            let (defined, here) = (size(target, shape)?, Place::from_iter([shape.clone()]));
            let mut narrower = outlets
                .iter()
                .take_while(|(_, size)| size.bits < defined.bits);
            narrower
                .find(|(from, _)| meet(from, &here))
                .map(|&(_, size)| size)
        })?;
        let (name, file) = (def.name, &target.files[file].name);
        Some(Complaint::new(
            def.span.clone(),
            format!(
                "`{name}` has no type, and may be moved to {bits} bits of `{file}`, \
                 fewer than it is defined in"
            ),
            "give it a type whose place leaves that out",
        ))
    })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    bits: u64,
    file: FileId,
}

fn size(target: &Target, shape: &Shape) -> Option<Size> {
    Some(Size {
        bits: target.files[shape.file].bits? * u64::from(shape.width),
        file: shape.file,
    })
}

fn meet(a: &Place, b: &Place) -> bool {
    !a.intersection(b).is_empty()
}

/// The source of each move, with the smallest size that an untyped value can reach through it,
/// smallest first.
fn outlets(target: &Target) -> Vec<(Place, Size)> {
    let smallest = |place: &Place| {
        place
            .shapes()
            .iter()
            .filter_map(|shape| size(target, shape))
            .min()
    };
    let mut pending = target
        .moves
        .values()
        .filter(|mv| mv.carries(None))
        .flat_map(legs)
        .unique()
        .collect_vec();
    pending.sort_by_cached_key(|(_, to)| Reverse((smallest(to).is_none(), smallest(to))));
    let mut outlets = Vec::new();
    while let Some((from, to)) = pending.pop()
        && let Some(size) = smallest(&to)
    {
        let mut sources = vec![from];
        while let Some(source) = sources.pop() {
            sources.extend(
                pending
                    .extract_if(.., |(_, to)| meet(to, &source))
                    .map(|(from, _)| from),
            );
            outlets.push((source, size));
        }
    }
    outlets
}

/// Pairs of places, from and to. A swap joins only locations of one width.
fn legs(mv: &Move) -> Vec<(Place, Place)> {
    let place = |operand| mv.form.place(operand).clone();
    if !mv.is_swap {
        let legs = mv.lanes().map(|lane| (place(lane.from), place(lane.to)));
        return legs.collect();
    }
    let to = place(Move::DST);
    let of_width = |width| {
        to.shapes()
            .iter()
            .filter(|shape| shape.width == width)
            .cloned()
            .collect()
    };
    to.shapes()
        .iter()
        .map(|shape| shape.width)
        .unique()
        .map(|width| (of_width(width), of_width(width)))
        .collect()
}
