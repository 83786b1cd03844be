//! Reads a target's `moves`.

use itertools::Itertools;

use super::derived::{consecutive, lanes_of};
use super::diagnostic::{Parsed, suggest};
use super::form::{Declared, FormReader};
use super::json::{Fields, Json};
use super::limits;
use super::names::Names;
use super::text::Text;
use crate::budget::checkpoint;
use crate::target::{FileId, Form, Move, Place, SlotRun, Target, TypeId};

const COPY_KEYS: [&str; 11] = [
    "name",
    "from",
    "to",
    "swap",
    "lanes",
    "cost",
    "temps",
    "clobbers",
    "require",
    "types",
    "expansion",
];

/// `target` has the types.
pub fn read(
    reader: &FormReader,
    target: &Target,
    types: &Names<TypeId>,
    position: usize,
    json: Json,
) -> Parsed<Move> {
    let is_swap = json.peek("swap").is_some();
    let fields = if is_swap {
        json.fields(&["name", "swap", "cost", "expansion"])?
    } else {
        json.fields(&COPY_KEYS)?
    };
    let span = json.span();
    let operand = |name, key| {
        let json = fields.required(key)?;
        if !is_swap && json.list().is_ok() {
            return Err(json.complain(
                "only a group move lists places",
                "add `lanes`, or join them with `|`",
            ));
        }
        let place = reader.place(json.text()?)?;
        Ok((Text::new(name, span.clone()), place))
    };
    let lanes = fields.optional("lanes", |json| json.integer(1, limits::LANES))?;
    let (form, slot_runs) = if let Some(lanes @ 2..) = lanes {
        read_group(reader, &fields, lanes as usize)?
    } else if is_swap {
        let defs = vec![operand("a", "swap")?, operand("b", "swap")?];
        (reader.form(&fields, defs, Vec::new(), true)?, Vec::new())
    } else {
        let (defs, uses) = (vec![operand("dst", "to")?], vec![operand("src", "from")?]);
        (reader.form(&fields, defs, uses, true)?, Vec::new())
    };
    let carried = |_| {
        fields
            .texts("types")?
            .into_iter()
            .map(|name| types.exactly(name).copied())
            .collect()
    };
    let expansion = fields
        .list("expansion")?
        .into_iter()
        .map(|line| read_expansion_line(line.verbatim()?, &form));
    let mv = Move {
        name: form
            .name
            .clone()
            .unwrap_or_else(|| format!("move{position}")),
        is_swap,
        types: fields.optional("types", carried)?,
        expansion: expansion.collect::<Parsed<_>>()?,
        slot_runs,
        form,
    };
    if let Some(file) = resized_file(target, &mv) {
        let message = format!(
            "`{}` could change a value's width within `{}`",
            mv.name, reader.files[file].name
        );
        return Err(json.complain(message, "give each width a move of its own"));
    }
    Ok(mv)
}

/// One end of a group move.
struct End {
    lanes: Vec<Place>,
    /// If the lanes lie side by side, the place of the whole.
    run: Option<Place>,
}

fn read_group(reader: &FormReader, fields: &Fields, lanes: usize) -> Parsed<(Form, Vec<SlotRun>)> {
    let [to, from] = ["to", "from"].map(|key| read_end(reader, fields.required(key)?, lanes));
    let ends = [to?, from?];
    let names = ["dst", "src"].map(|stem| (0..lanes).map(|n| format!("{stem}{n}")).collect_vec());
    let span = fields.required("lanes")?.span();
    let [defs, uses] = [0, 1].map(|end| -> Vec<Declared> {
        let names = names[end].iter().map(|name| Text::new(name, span.clone()));
        names.zip(ends[end].lanes.iter().cloned()).collect()
    });
    let mut form = reader.form(fields, defs, uses, true)?;
    if form.clobbers_source {
        let hint = "only a move of one value can destroy its source";
        return Err(fields
            .required("clobbers")?
            .complain("a move with `lanes` has no operand `src`", hint));
    }
    let mut slot_runs = Vec::new();
    for (end, operands) in ends.iter().zip([form.defs(), form.uses()]) {
        let Some(run) = &end.run else { continue };
        match run.shapes() {
            [slots] if reader.files[slots.file].count.is_none() => slot_runs.push(SlotRun {
                operands,
                align: slots.align,
            }),
            _ => {
                let relation = consecutive(&form.operands, operands.collect());
                form.relations.push(relation);
            }
        }
    }
    Ok((form, slot_runs))
}

fn read_end(reader: &FormReader, json: Json, lanes: usize) -> Parsed<End> {
    let Ok(text) = json.text() else {
        let places = json.list()?;
        if places.len() != lanes {
            let message = format!("the move has {lanes} lanes, but {} places", places.len());
            let hint = "list one for each lane, or give one place of runs";
            return Err(json.complain(message, hint));
        }
        let places = places.into_iter().map(|own| reader.place(own.text()?));
        return Ok(End {
            lanes: places.try_collect()?,
            run: None,
        });
    };
    let run = reader.place(text)?;
    let shapes = run.shapes().iter();
    let has_slots = shapes
        .clone()
        .any(|own| reader.files[own.file].count.is_none());
    if has_slots && shapes.len() > 1 {
        let hint = "give each class of an unlimited file a move of its own";
        return Err(text.complain(format!("`{text}` mixes slots with other runs"), hint));
    }
    match lanes_of(reader.files, &run, lanes) {
        Some(lanes) => Ok(End {
            lanes,
            run: Some(run),
        }),
        None => Err(text.complain(
            format!("`{text}` cannot be cut into {lanes} equal lanes"),
            "give a class whose `width` is a multiple of that, or a list with a place for each lane",
        )),
    }
}

/// Braces around one word must name an operand; other braces are the assembly's own.
fn read_expansion_line(line: Text, form: &Form) -> Parsed<String> {
    let names = form
        .operands
        .iter()
        .map(|operand| operand.name.as_str())
        .collect_vec();
    let enclosed = line
        .text
        .split('{')
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0));
    let mut words = enclosed
        .inspect(|_| checkpoint(names.len()))
        .filter(|word| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_'));
    match words.find(|word| !names.contains(word)) {
        Some(word) => Err(line
            .part(word)
            .complain(format!("unknown operand `{word}`"), suggest(word, names))),
        None => Ok(line.text.into()),
    }
}

fn resized_file(target: &Target, mv: &Move) -> Option<FileId> {
    if mv.is_swap {
        return None;
    }
    let carried = mv.types.as_ref().map_or(vec![None], |types| {
        types.iter().copied().map(Some).collect()
    });
    for (lane, &ty) in mv.lanes().cartesian_product(&carried) {
        let [from, to] = [lane.from, lane.to].map(|operand| {
            let place = target.narrow(mv.form.place(operand), ty);
            place.banks().collect_vec()
        });
        checkpoint(from.len() * to.len());
        let mut pairs = from.into_iter().cartesian_product(to);
        if let Some((from, _)) = pairs.find(|(a, b)| a.file == b.file && a.width != b.width) {
            return Some(from.file);
        }
    }
    None
}
