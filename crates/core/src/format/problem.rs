//! Reads the problem that a solution says it answers.

use super::diagnostic::{Parsed, suggest};
use super::json::Json;
use super::limits;
use super::text::Text;
use crate::instance::Instance;
use crate::problem::{Kind, Pin, Problem};
use crate::program::{Block, Inst, Program, Value};
use crate::target::{FileId, Location, Target};

/// Anything unknown here is refused: ignoring it would check the answer to another question.
pub fn read(instance: &Instance, json: Json) -> Parsed<Problem> {
    let fields = json.fields(&["kind", "objective", "file", "reorder", "restrictions"])?;
    let kind = fields.optional("kind", |json| {
        json.keyword("problem", &Kind::ALL.map(Kind::name))
    })?;
    let mut problem = Problem {
        kind: Kind::ALL[kind.unwrap_or(0)],
        reorder: fields.flag("reorder", false)?,
        ..Problem::default()
    };
    if problem.reorder && problem.kind == Kind::Banks {
        return Err(json.complain("bank selection keeps the order", "remove `reorder`"));
    }
    if fields.optional("objective", |json| {
        json.keyword("objective", &["cost", "registers"])
    })? == Some(1)
    {
        problem.minimised = Some(finite_file(instance, fields.required("file")?.text()?)?);
    } else if let Some(file) = fields.get("file") {
        return Err(file.complain(
            "only the objective `registers` has a file",
            "remove it, or set `objective`",
        ));
    }
    let Some(restrictions) = fields.optional("restrictions", |json| {
        json.fields(&["reserve", "banks", "pins", "no_spill"])
    })?
    else {
        return Ok(problem);
    };
    problem.reserved = instance
        .register_names
        .set(&instance.target.files, restrictions.texts("reserve")?)?;
    for json in restrictions.list("pins")? {
        let fields = json.fields(&["value", "place"])?;
        problem.pins.extend(pins(
            instance,
            fields.required("value")?.text()?,
            fields.required("place")?.text()?,
        )?);
    }
    for name in restrictions.texts("no_spill")? {
        problem.unspilled.extend(values(&instance.program, name)?);
    }
    for json in restrictions.list("banks")? {
        let fields = json.fields(&["block", "instruction", "operands"])?;
        let block = fields
            .required("block")?
            .integer(0, instance.program.blocks.len() as u64 - 1)?;
        let inst = instruction(
            &instance.program,
            Block::from_u32(block as u32),
            fields.required("instruction")?,
        )?;
        let banks = |list: Json| {
            list.list()?
                .into_iter()
                .map(|name| bank(&instance.target, name.text()?))
                .collect()
        };
        let operands = fields
            .required("operands")?
            .list()?
            .into_iter()
            .map(banks)
            .collect::<Parsed<Vec<_>>>()?;
        let data = &instance.program.insts[inst];
        if operands.len() != data.defs.len() + data.uses.len() {
            return Err(json.complain(
                format!("`{}` has another number of operands", data.text),
                "list its defs, then its uses",
            ));
        }
        if problem.banks.insert(inst, operands).is_some() {
            return Err(json.complain(
                format!("`{}` is restricted twice", data.text),
                "keep one of them",
            ));
        }
    }
    Ok(problem)
}

pub fn pins(instance: &Instance, name: Text, text: Text) -> Parsed<Vec<Pin>> {
    let place = instance
        .register_names
        .place(&instance.target.files, text)?;
    let pin = |value| Pin {
        value,
        place: place.clone(),
        text: text.text.into(),
    };
    Ok(values(&instance.program, name)?
        .into_iter()
        .map(pin)
        .collect())
}

/// The value of this name or, for a name that is assigned more than once or by `copy`, all that it
/// stands for.
pub fn values(program: &Program, name: Text) -> Parsed<Vec<Value>> {
    let own = || {
        program
            .values
            .iter()
            .map(|(value, data)| (data.name.as_str(), value))
    };
    let versions = own().filter_map(|(name, value)| Some((name.split_once('@')?.0, value)));
    let stems = versions.chain(
        program
            .aliases
            .iter()
            .map(|(name, value)| (name.as_str(), *value)),
    );
    let named = |&(other, _): &(&str, Value)| other == name.text;
    match own().find(named).map_or_else(
        || stems.filter(named).map(|found| found.1).collect(),
        |found| vec![found.1],
    ) {
        values if values.is_empty() => Err(name.complain(
            format!("unknown value `{name}`"),
            suggest(name.text, own().map(|(name, _)| name)),
        )),
        values => Ok(values),
    }
}

pub fn finite_file(instance: &Instance, name: Text) -> Parsed<FileId> {
    match *instance.register_names.files.resolve(name)? {
        file if instance.target.is_unlimited(file) => Err(name.complain(
            format!("`{name}` is unlimited"),
            "name a file with a number of registers",
        )),
        file if instance.target.files[file].memory => {
            Err(name.complain(format!("`{name}` is memory"), "name a file of registers"))
        }
        file => Ok(file),
    }
}

pub fn instruction(program: &Program, block: Block, line: Json) -> Parsed<Inst> {
    let number = line.integer(0, u32::MAX.into())? as usize;
    let insts = &program.blocks[block].insts;
    insts
        .binary_search_by_key(&number, |&inst| program.insts[inst].line)
        .map(|found| insts[found])
        .map_err(|_| {
            let message = format!(
                "block `{}` has no instruction {number}",
                program.blocks[block].label
            );
            line.complain(
                message,
                "lines of `code` count from 0, and a `copy` line is no step",
            )
        })
}

/// A file's name, and after a colon a width.
pub fn bank(target: &Target, text: Text) -> Parsed<Location> {
    let (name, width) = text.split_once(":").map_or((text, None), |(name, width)| {
        (name.trim(), Some(width.trim()))
    });
    let width = width.map_or(Ok(1), |width| {
        let number = width
            .text
            .parse()
            .ok()
            .filter(|&number| (1..=limits::WIDTH).contains(&u64::from(number)));
        number.ok_or_else(|| {
            width.complain(
                "this is not a width",
                "a bank is written as `r`, or as `r:2` for pairs",
            )
        })
    })?;
    let named = |is_same: fn(&str, &str) -> bool| {
        target
            .files
            .iter()
            .filter(|(_, file)| is_same(&file.name, name.text))
            .map(|(id, _)| id)
            .collect::<Vec<_>>()
    };
    match (
        &named(|a, b| a == b)[..],
        &named(str::eq_ignore_ascii_case)[..],
    ) {
        (&[file], _) | (_, &[file]) => Ok(Location {
            file,
            start: 0,
            width,
        }),
        _ => Err(name.complain(
            format!("unknown file `{name}`"),
            suggest(
                name.text,
                target.files.values().map(|file| file.name.as_str()),
            ),
        )),
    }
}
