//! Reads a target: its types, ops and moves.

use super::diagnostic::{Parsed, suggest};
use super::form::{FORM_KEYS, FormReader};
use super::json::{Fields, Json};
use super::names::{Names, check_name};
use super::registers::RegisterNames;
use super::text::Text;
use super::{check_version, files, moves, ordering, saves};
use crate::target::{Form, Op, OpId, Target, Type, TypeId};

pub const INSTRUCTION_SYNTAX: &[&str] = &[",", "=", ":"];

/// A target, with the names that a program uses to refer to it.
pub struct NamedTarget {
    pub target: Target,
    pub registers: RegisterNames,
    pub types: Names<TypeId>,
    /// `None` is the built-in `copy`.
    pub ops: Names<Option<OpId>>,
}

pub fn read(json: Json) -> Parsed<NamedTarget> {
    check_version(json)?;
    // A target that had `extends` has been written out. The key is here for the hints.
    let fields = json.fields(&[
        "format", "files", "classes", "types", "ops", "moves", "saves", "extends",
    ])?;
    let (files, registers, reserved) = files::read(&fields)?;
    let reader = FormReader {
        files: &files,
        names: &registers,
        reserved: &reserved,
        known: Default::default(),
    };
    let mut target = Target::default();

    let mut types = Names::new("type");
    for (name, json) in fields.entries("types")? {
        let ty = Type {
            name: check_name(name, INSTRUCTION_SYNTAX)?.into(),
            is_restriction: false,
            place: reader.place(json.text()?)?,
        };
        types.define(name.text, name, target.types.push(ty))?;
    }

    let mut ops = Names::new("op");
    for (name, json) in fields.entries("ops")? {
        if name.text == "copy" {
            return Err(name.complain("`copy` is built in", "give this op another name"));
        }
        ops.define(
            name.text,
            name,
            Some(target.ops.push(read_op(&reader, name, json)?)),
        )?;
    }
    ops.define("copy", Text::new("", json.span()), None)?;

    for (position, json) in fields.list("moves")?.into_iter().enumerate() {
        let mv = moves::read(&reader, &target, &types, position, json)?;
        target.moves.push(mv);
    }
    target.saves = saves::read(&fields, &registers, &files)?;
    target.files = files;
    Ok(NamedTarget {
        target,
        registers,
        types,
        ops,
    })
}

fn read_op(reader: &FormReader, name: Text, json: Json) -> Parsed<Op> {
    let keys = [
        &FORM_KEYS[..],
        &["forms", "pure", "flags", "terminator", "effects"],
    ];
    let fields = json.fields(&keys.concat())?;
    let forms = match fields.get("forms") {
        Some(list) => read_alternatives(reader, &fields, list)?,
        None => vec![reader.op_form(&fields)?],
    };
    let flags = read_flags(&fields, &forms)?;
    let (pure, terminator) = (
        fields.flag("pure", false)?,
        fields.flag("terminator", false)?,
    );
    if pure && (terminator || forms[0].def_count != 1 + flags.len()) {
        let hint = "a pure op has exactly one def besides its `flags`, and is not a terminator";
        return Err(fields
            .required("pure")?
            .complain(format!("`{name}` cannot be pure"), hint));
    }
    if !pure && !flags.is_empty() {
        let hint = "add `\"pure\": true`; to any other op, flags are ordinary defs";
        return Err(fields
            .required("flags")?
            .complain("only a pure op has `flags`", hint));
    }
    Ok(Op {
        name: check_name(name, &[",", "="])?.into(),
        forms,
        pure: pure && flags.is_empty(),
        terminator,
        effects: ordering::effects(&fields, pure)?,
        flags,
        is_derived: false,
    })
}

/// The positions of the defs that `flags` names, sorted.
fn read_flags(op: &Fields, forms: &[Form]) -> Parsed<Vec<usize>> {
    let defs = &forms[0].operands[forms[0].defs()];
    let mut flags = Vec::new();
    for name in op.texts("flags")? {
        let Some(def) = defs.iter().position(|def| def.name == name.text) else {
            let hint = suggest(name.text, defs.iter().map(|def| def.name.as_str()));
            return Err(name.complain(format!("unknown def `{name}`"), hint));
        };
        let is_fixed = |form: &Form| {
            let mut relations = form.relations.iter();
            form.place(def).len() <= 1 && !relations.any(|own| own.rule.operands().contains(&def))
        };
        if !forms.iter().all(is_fixed) {
            let hint = "in each form, give it one location, and no relation";
            return Err(name.complain(format!("the flags `{name}` are not fixed"), hint));
        }
        flags.push(def);
    }
    flags.sort_unstable();
    flags.dedup();
    Ok(flags)
}

fn read_alternatives(reader: &FormReader, op: &Fields, list: Json) -> Parsed<Vec<Form>> {
    if let Some((key, stray)) = FORM_KEYS
        .into_iter()
        .find_map(|key| Some((key, op.get(key)?)))
    {
        return Err(stray.complain(
            format!("`{key}` stands beside `forms`"),
            "move it into each form",
        ));
    }
    let mut forms: Vec<Form> = Vec::new();
    for json in list.list()? {
        let form = reader.op_form(&json.fields(&FORM_KEYS)?)?;
        if let Some(first) = forms.first()
            && (first.def_count, first.use_count) != (form.def_count, form.use_count)
        {
            let hint = format!(
                "the first form has {} defs and {} uses",
                first.def_count, first.use_count
            );
            return Err(json.complain(
                "all forms of an op must have the same number of defs and of uses",
                hint,
            ));
        }
        forms.push(form);
    }
    if forms.is_empty() {
        return Err(list.complain("the op has no form", "list at least one"));
    }
    Ok(forms)
}
