//! Reads a target's `saves`.

use super::diagnostic::Parsed;
use super::form::read_cost;
use super::json::{Fields, Json};
use super::limits;
use super::registers::{Files, RegisterNames, whole_file};
use super::text::Text;
use crate::target::{RegisterSet, SaveGroup};

pub fn read(target: &Fields, names: &RegisterNames, files: &Files) -> Parsed<Vec<SaveGroup>> {
    let mut groups = Vec::<SaveGroup>::new();
    for json in target.list("saves")? {
        groups.push(read_group(json, names, files)?);
        let with_slots = groups.iter().filter(|group| group.has_slots).count();
        if groups.len() > limits::SAVE_GROUPS || with_slots > limits::SAVE_GROUPS_WITH_SLOTS {
            let hint = format!(
                "the limit is {}, of which {} may have an unlimited file",
                limits::SAVE_GROUPS,
                limits::SAVE_GROUPS_WITH_SLOTS
            );
            return Err(json.complain("`saves` has too many entries", hint));
        }
    }
    Ok(groups)
}

fn read_group(json: Json, names: &RegisterNames, files: &Files) -> Parsed<SaveGroup> {
    let fields = json.fields(&["registers", "per", "cost"])?;
    fields.required("registers")?;
    let run = |text: Text| match names.files.find(text)? {
        Some(&file) => Ok(whole_file(files, file)),
        None => names.run(files, text),
    };
    let runs = fields.texts("registers")?.into_iter().map(run);
    let registers = runs.collect::<Parsed<RegisterSet>>()?;
    let mut runs = registers.runs().iter();
    let has_slots = runs.any(|run| files[run.file].count.is_none());
    if has_slots && let Some(per) = fields.get("per") {
        let hint = "leave `per` out, or give the unlimited file an entry of its own";
        return Err(per.complain("slots are not counted", hint));
    }
    let per = fields.optional("per", |json| json.integer(1, limits::REGISTERS))?;
    Ok(SaveGroup {
        registers,
        per: per.map(|per| per as u32),
        cost: fields.optional("cost", read_cost)?.unwrap_or(0),
        has_slots,
    })
}
