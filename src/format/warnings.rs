//! Finds what the format allows but its author probably did not mean.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::diagnostic::Complaint;
use super::limits;
use crate::cost::Frequency;
use crate::program::source::{SourceProgram, UNDEFINED};
use crate::program::{Edge, Program};
use crate::target::{Move, Place, Shape, Target};

pub fn find(source: &SourceProgram, program: &Program, target: &Target) -> Vec<Complaint> {
    let flow = unbalanced_blocks(source, program).take(limits::WARNINGS);
    flow.chain(narrowed_values(source, target).take(limits::WARNINGS)).collect()
}

fn unbalanced_blocks(source: &SourceProgram, program: &Program) -> impl Iterator<Item = Complaint> {
    program.blocks.iter().filter_map(|(block, data)| {
        let imbalance = |(direction, edges): (&str, &Vec<Edge>)| {
            let sum = edges.iter().fold(0u64, |sum, &edge| sum.saturating_add(program.edges[edge].freq.0));
            // Each edge may be off by one thousandth through rounding alone.
            let tolerance = sum.max(data.freq.0) / 4 + edges.len() as u64;
            (!edges.is_empty() && sum.abs_diff(data.freq.0) > tolerance).then(|| {
                let (label, freq, sum) = (&data.label, data.freq, Frequency(sum));
                Complaint::new(
                    source[block].span.clone(),
                    format!("block `{label}` has frequency {freq}, but its {direction} edges sum to {sum}"),
                    "an edge without `freq` gets an even share of its block's",
                )
            })
        };
        [("incoming", &data.incoming), ("outgoing", &data.outgoing)].into_iter().find_map(imbalance)
    })
}

fn narrowed_values(source: &SourceProgram, target: &Target) -> impl Iterator<Item = Complaint> {
    let mut narrower = FxHashMap::default();
    let lines = source.values().flat_map(|block| &block.code);
    let defs = lines.flat_map(|line| line.defs.iter().enumerate().filter_map(|(i, def)| Some((line.op?, i, def))));
    let untyped = defs.filter(|(_, _, (def, ty))| ty.is_none() && def.name != UNDEFINED);
    untyped.unique_by(|&(op, position, _)| (op, position)).filter_map(move |(op, position, (def, _))| {
        let mut shapes = target.ops[op].forms.iter().flat_map(|form| form.place(position).shapes());
        let (file, bits) =
            shapes.find_map(|shape| *narrower.entry(shape).or_insert_with(|| narrowest(target, shape)))?;
        Some(Complaint::new(
            def.span.clone(),
            format!(
                "`{}` has no type, and may be moved to {bits} bits of `{file}`, fewer than it is defined in",
                def.name
            ),
            "give it a type whose place leaves that out",
        ))
    })
}

/// A file, and a number of bits fewer than `origin` has, to which moves can take an untyped value.
fn narrowest<'a>(target: &'a Target, origin: &Shape) -> Option<(&'a str, u64)> {
    let bits = |shape: &Shape| Some(target.files[shape.file].bits? * u64::from(shape.width));
    let defined = bits(origin)?;
    let mut reached = vec![origin];
    let mut visited = 0;
    while let Some(&shape) = reached.get(visited) {
        visited += 1;
        let here = Place::from_iter([shape.clone()]);
        for mv in target.moves.values().filter(|mv| mv.carries(None)) {
            if !mv.form.place(Move::SRC).intersection(&here).is_empty() {
                let next = mv.form.place(Move::DST).shapes().iter().filter(|to| !mv.is_swap || to.width == shape.width);
                let new = next.filter(|to| !reached.contains(to)).collect_vec();
                reached.extend(new);
            }
        }
    }
    let sizes = reached.into_iter().filter_map(|shape| Some((target.files[shape.file].name.as_str(), bits(shape)?)));
    sizes.filter(|&(_, bits)| bits < defined).min_by_key(|&(_, bits)| bits)
}
