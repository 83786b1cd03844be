//! Lays a target over the one that it `extends`.

use itertools::Itertools;
use jsonc_parser::ast::{ObjectProp, ObjectPropName, Value};
use jsonc_parser::common::{Range, Ranged};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{key_of, properties};
use crate::budget::checkpoint;
use crate::format::diagnostic::{Parsed, suggest};
use crate::format::json::Json;
use crate::format::text::Text;

const TABLES: [&str; 4] = ["files", "classes", "types", "ops"];

/// The base is a valid target. An error in what comes from it will point at `extends`.
pub fn extend<'a>(mut base: Value<'a>, own: &Value<'a>) -> Parsed<Value<'a>> {
    let keys = ["format", "extends", "without", "moves", "saves"];
    let fields = Json(own).fields(&[&keys[..], &TABLES].concat())?;
    relocate(&mut base, fields.required("extends")?.0.range());
    let Value::Object(mut merged) = base else {
        unreachable!("the base was read as a target")
    };
    merged.range = own.range();
    merged.properties.retain(|own| key_of(own) != "comment");
    if let Some(without) = fields.get("without") {
        remove(&mut merged.properties, without)?;
    }
    for property in properties(own) {
        let key = key_of(property);
        if key == "extends" || key == "without" {
            continue;
        }
        let mut inherited = merged.properties.iter_mut();
        let Some(inherited) = inherited.find(|other| key_of(other) == key) else {
            merged.properties.push(property.clone());
            continue;
        };
        match key {
            "files" => overlay(&mut inherited.value, &property.value, 2)?,
            "classes" | "types" | "ops" => overlay(&mut inherited.value, &property.value, 1)?,
            "moves" => overlay_moves(&mut inherited.value, &property.value)?,
            _ => inherited.value = property.value.clone(),
        }
    }
    Ok(Value::Object(merged))
}

fn name_of<'a>(mv: &'a Value) -> Option<&'a str> {
    Some(Json(mv).peek("name")?.text().ok()?.text)
}

fn remove(target: &mut [ObjectProp], without: Json) -> Parsed<()> {
    let keys = [&TABLES[..], &["moves"]].concat();
    let without = without.fields(&keys)?;
    for key in keys {
        let unwanted = without.texts(key)?;
        let part = target.iter_mut().find(|own| key_of(own) == key);
        let part = part.map(|own| &mut own.value);
        let known: Vec<_> = match part.as_deref() {
            Some(Value::Array(moves)) => moves.elements.iter().filter_map(name_of).collect(),
            Some(table) => properties(table).iter().map(key_of).collect(),
            None => Vec::new(),
        };
        let index: FxHashSet<_> = known.iter().copied().flat_map(spellings).collect();
        if let Some(name) = unwanted.iter().find(|name| !index.contains(name.text)) {
            let message = format!("the target that this extends has no `{name}` in `{key}`");
            return Err(name.complain(message, suggest(name.text, known.iter().copied())));
        }
        let unwanted: FxHashSet<_> = unwanted.iter().map(|name| name.text).collect();
        let stays = |name: &str| !spellings(name).any(|own| unwanted.contains(&*own));
        match part {
            Some(Value::Array(moves)) => moves.elements.retain(|mv| name_of(mv).is_none_or(stays)),
            Some(Value::Object(table)) => table.properties.retain(|own| stays(key_of(own))),
            _ => {}
        }
    }
    Ok(())
}

/// The name, and the name with `{w}` for each of its numbers in turn.
fn spellings(name: &str) -> impl Iterator<Item = String> {
    let is_digit = |c: char| c.is_ascii_digit();
    let starts = name.match_indices(is_digit).map(|(start, _)| start);
    let starts = starts.filter(move |&start| !name[..start].ends_with(is_digit));
    let templates = starts.map(move |start| {
        let rest = name[start..].trim_start_matches(is_digit);
        format!("{}{{w}}{rest}", &name[..start])
    });
    templates.chain([name.to_owned()])
}

/// A name that differs from an inherited one only in case may be meant to replace it, or not.
fn refuse_near_misses<'t>(
    inherited: impl Iterator<Item = &'t str>,
    own: impl Iterator<Item = Text<'t>>,
) -> Parsed<()> {
    let by_folded = inherited.into_group_map_by(|name| name.to_lowercase());
    for name in own {
        if let Some(alike) = by_folded.get(&name.text.to_lowercase())
            && !alike.contains(&name.text)
        {
            let other = alike[0];
            let message = format!("`{name}` differs from the inherited `{other}` only in case");
            let hint = format!("write `{other}` to replace that, or choose another name");
            return Err(name.complain(message, hint));
        }
    }
    Ok(())
}

/// Merges objects key by key, so many levels deep. Anything else is replaced.
fn overlay<'a>(base: &mut Value<'a>, own: &Value<'a>, levels: usize) -> Parsed<()> {
    let (Value::Object(inherited), Value::Object(object), 1..) = (&mut *base, own, levels) else {
        *base = own.clone();
        return Ok(());
    };
    // A repeated key would silently replace the first.
    let names = Json(own).entries()?.into_iter().map(|(name, _)| name);
    refuse_near_misses(inherited.properties.iter().map(key_of), names)?;
    let keys = inherited
        .properties
        .iter()
        .map(|own| key_of(own).to_owned());
    let positions: FxHashMap<_, _> = keys.zip(0..).collect();
    for property in &object.properties {
        match positions.get(key_of(property)) {
            Some(&position) => {
                let entry: &mut ObjectProp = &mut inherited.properties[position];
                entry.name = property.name.clone();
                overlay(&mut entry.value, &property.value, levels - 1)?;
            }
            None => inherited.properties.push(property.clone()),
        }
    }
    Ok(())
}

/// The moves of a name take the place of the inherited ones of that name. The others come last.
fn overlay_moves<'a>(base: &mut Value<'a>, own: &Value<'a>) -> Parsed<()> {
    let (Value::Array(inherited), Value::Array(own)) = (&mut *base, own) else {
        *base = own.clone();
        return Ok(());
    };
    let names = own.elements.iter();
    let names = names.filter_map(|mv| Json(mv).peek("name")?.text().ok());
    refuse_near_misses(inherited.elements.iter().filter_map(name_of), names)?;
    let mut by_name = FxHashMap::<&str, Vec<Value>>::default();
    for mv in &own.elements {
        if let Some(name) = name_of(mv) {
            by_name.entry(name).or_default().push(mv.clone());
        }
    }
    for mv in std::mem::take(&mut inherited.elements) {
        match name_of(&mv).and_then(|name| by_name.get_mut(name)) {
            Some(replacements) => inherited.elements.append(replacements),
            None => inherited.elements.push(mv),
        }
    }
    let is_new = |mv: &&Value| name_of(mv).is_none_or(|name| !by_name[name].is_empty());
    let added = own.elements.iter().filter(is_new);
    inherited.elements.extend(added.cloned());
    Ok(())
}

fn relocate(value: &mut Value, range: Range) {
    checkpoint(1);
    match value {
        Value::StringLit(own) => own.range = range,
        Value::NumberLit(own) => own.range = range,
        Value::BooleanLit(own) => own.range = range,
        Value::NullKeyword(own) => own.range = range,
        Value::Array(own) => {
            own.range = range;
            for item in &mut own.elements {
                relocate(item, range);
            }
        }
        Value::Object(own) => {
            own.range = range;
            for property in &mut own.properties {
                if let ObjectPropName::String(name) = &mut property.name {
                    name.range = range;
                }
                relocate(&mut property.value, range);
            }
        }
    }
}
