//! Repeats a class, op, form or move for each of its `widths`.

use std::fmt::Write;

use bumpalo::Bump;
use itertools::Itertools;
use jsonc_parser::ast::{Array, NumberLit, Object, ObjectProp, ObjectPropName, StringLit, Value};

use super::{key_of, properties};
use crate::budget::checkpoint;
use crate::format::diagnostic::{Complaint, Parsed};
use crate::format::json::Json;
use crate::format::limits;

const NUMBERS: [&str; 4] = ["cost", "width", "align", "lanes"];
/// What a node counts for besides its text, so that the limit also bounds the tree.
const NODE_BYTES: usize = 16;

/// `{2w+1}`
struct Placeholder {
    factor: i64,
    variable: char,
    offset: i64,
}

/// The width, and the lanes `i` and `j` within an item that repeats.
#[derive(Clone, Copy)]
struct Scope {
    width: u32,
    lanes: Option<(u32, u32)>,
}

struct Expander<'a> {
    arena: &'a Bump,
    bytes: usize,
}

pub fn has_widths(target: Json) -> bool {
    let is_template = |own: &Value| Json(own).peek("widths").is_some();
    let any_item = |list: Option<Json>| {
        let items = list.and_then(|own| own.0.as_array());
        items.is_some_and(|own| own.elements.iter().any(is_template))
    };
    let tables = ["classes", "ops"].map(|key| target.peek(key));
    let mut entries = tables.iter().flatten().flat_map(|own| properties(own.0));
    any_item(target.peek("moves"))
        || entries.any(|own| is_template(&own.value) || any_item(Json(&own.value).peek("forms")))
}

/// Whatever has the wrong shape is left for the readers to refuse.
pub fn expand<'a>(target: &mut Value<'a>, arena: &'a Bump) -> Parsed<()> {
    let mut expander = Expander { arena, bytes: 0 };
    let Value::Object(target) = target else {
        return Ok(());
    };
    for property in &mut target.properties {
        match (property.name.as_str().trim(), &mut property.value) {
            ("classes" | "ops", Value::Object(table)) => expander.table(table)?,
            ("moves", Value::Array(list)) => expander.list(list)?,
            _ => {}
        }
    }
    Ok(())
}

fn read_widths(json: Json) -> Parsed<Vec<u32>> {
    let mut widths = Vec::new();
    for item in json.list().unwrap_or_else(|_| vec![json]) {
        let Ok(text) = item.text() else {
            widths.push(item.integer(1, limits::WIDTH)? as u32);
            continue;
        };
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        match (first.text.parse::<u32>(), last.text.parse::<u32>()) {
            (Ok(first @ 1..), Ok(last)) if first <= last && u64::from(last) <= limits::WIDTH => {
                widths.extend(first..=last);
            }
            _ => {
                let hint = format!("write it like \"2..16\", from 1 up to {}", limits::WIDTH);
                return Err(text.complain(format!("`{text}` is no range of widths"), hint));
            }
        }
        if widths.len() as u64 > limits::WIDTH {
            break;
        }
    }
    if widths.is_empty() || !widths.iter().all_unique() {
        let hint = "list at least one, and none twice, like [2, 4] or \"2..16\"";
        return Err(json.complain("these are no widths", hint));
    }
    Ok(widths)
}

impl Placeholder {
    /// Other braces are text, as in a move's `expansion`.
    fn read(inside: &str) -> Option<Self> {
        let inside = inside.replace([' ', '*'], "").to_lowercase();
        let at = inside.find(['w', 'i', 'j'])?;
        let (factor, offset) = (&inside[..at], &inside[at + 1..]);
        if !offset.is_empty() && !offset.starts_with(['+', '-']) {
            return None;
        }
        let number = |text: &str, default| match text {
            "" => Some(default),
            _ => text.parse::<i32>().ok().map(i64::from),
        };
        Some(Self {
            factor: number(factor, 1)?,
            variable: inside[at..].chars().next()?,
            offset: number(offset, 0)?,
        })
    }

    /// The placeholder that the text starts with, less its first brace, and what follows.
    fn split(rest: &str) -> Option<(Self, &str)> {
        let (inside, after) = rest.split_once('}')?;
        Some((Self::read(inside)?, after))
    }

    fn value(&self, scope: Scope) -> Option<i64> {
        let number = match self.variable {
            'w' => scope.width,
            'i' => scope.lanes?.0,
            _ => scope.lanes?.1,
        };
        Some(self.factor * i64::from(number) + self.offset)
    }
}

fn text_mentions(text: &str, variable: char) -> bool {
    let mut placeholders = text.split('{').skip(1).filter_map(Placeholder::split);
    placeholders.any(|(own, _)| own.variable == variable)
}

/// The lanes for which the texts repeat together: pairs of them if one has `{j}`. `None` if they
/// do not repeat.
fn repetitions(texts: &[&str], width: u32) -> Option<Vec<(u32, u32)>> {
    let mentions = |variable| texts.iter().any(|text| text_mentions(text, variable));
    if mentions('j') {
        Some(
            (0..width)
                .array_combinations()
                .map(|[i, j]| (i, j))
                .collect(),
        )
    } else if mentions('i') {
        Some((0..width).map(|i| (i, i)).collect())
    } else {
        None
    }
}

impl<'a> Expander<'a> {
    fn table(&mut self, table: &mut Object<'a>) -> Parsed<()> {
        for mut entry in std::mem::take(&mut table.properties) {
            let Some(widths) = Json(&entry.value).peek("widths") else {
                self.forms(&mut entry.value)?;
                table.properties.push(entry);
                continue;
            };
            let ObjectPropName::String(name) = &entry.name else {
                unreachable!("strict JSON quotes its keys")
            };
            if !text_mentions(&name.value, 'w') {
                let message = format!("`{}` has `widths`, but one name for all", name.value);
                let hint = "put the width in its name, as in `load{w}`";
                return Err(complaint(name, message, hint));
            }
            for width in read_widths(widths)? {
                let scope = Scope { width, lanes: None };
                table.properties.push(ObjectProp {
                    range: entry.range,
                    name: ObjectPropName::String(self.string(name, scope)?),
                    value: self.instance(&entry.value, scope)?,
                });
            }
        }
        Ok(())
    }

    fn forms(&mut self, op: &mut Value<'a>) -> Parsed<()> {
        let Value::Object(op) = op else { return Ok(()) };
        for property in &mut op.properties {
            if key_of(property) == "forms"
                && let Value::Array(forms) = &mut property.value
            {
                self.list(forms)?;
            }
        }
        Ok(())
    }

    fn list(&mut self, list: &mut Array<'a>) -> Parsed<()> {
        for item in std::mem::take(&mut list.elements) {
            let Some(widths) = Json(&item).peek("widths") else {
                list.elements.push(item);
                continue;
            };
            for width in read_widths(widths)? {
                let scope = Scope { width, lanes: None };
                list.elements.push(self.instance(&item, scope)?);
            }
        }
        Ok(())
    }

    fn instance(&mut self, template: &Value<'a>, scope: Scope) -> Parsed<Value<'a>> {
        // Only this finds a second `widths`.
        Json(template).entries()?;
        let mut instance = self.value("", template, scope)?;
        if let Value::Object(object) = &mut instance {
            object.properties.retain(|own| key_of(own) != "widths");
        }
        Ok(instance)
    }

    fn value(&mut self, key: &str, template: &Value<'a>, scope: Scope) -> Parsed<Value<'a>> {
        self.charge(key.len(), template)?;
        Ok(match template {
            Value::StringLit(text) if key == "comment" => {
                self.charge(text.value.len(), template)?;
                template.clone()
            }
            Value::StringLit(text) => {
                let filled = self.string(text, scope)?;
                if !NUMBERS.contains(&key) {
                    return Ok(Value::StringLit(filled));
                }
                let (number, width) = (filled.value.trim(), scope.width);
                if number.parse::<u64>().is_err() {
                    let message =
                        format!("at width {width} this is `{number}`, no integer of at least 0");
                    let hint =
                        "write it like \"{2w+1}\": in braces, a whole factor, `w`, an offset";
                    return Err(complaint(text, message, hint));
                }
                Value::NumberLit(NumberLit {
                    range: text.range,
                    value: self.arena.alloc_str(number),
                })
            }
            Value::Object(object) => {
                let mut properties = Vec::new();
                for property in &object.properties {
                    properties.push(ObjectProp {
                        range: property.range,
                        name: property.name.clone(),
                        value: self.value(key_of(property), &property.value, scope)?,
                    });
                }
                let range = object.range;
                Value::Object(Object { range, properties })
            }
            Value::Array(array) => {
                let mut elements = Vec::new();
                for item in &array.elements {
                    self.item(key, item, scope, &mut elements)?;
                }
                let range = array.range;
                Value::Array(Array { range, elements })
            }
            _ => template.clone(),
        })
    }

    /// The items of an inner list repeat together.
    fn item(
        &mut self,
        key: &str,
        item: &Value<'a>,
        scope: Scope,
        items: &mut Vec<Value<'a>>,
    ) -> Parsed<()> {
        if key == "require"
            && let Value::StringLit(text) = item
            && let Some(call) = self.call(text, scope)?
        {
            items.push(Value::StringLit(call));
            return Ok(());
        }
        let together = match item {
            Value::Array(inner) => &inner.elements,
            _ => std::slice::from_ref(item),
        };
        let texts = together.iter().filter_map(Value::as_string_lit);
        let texts = texts.map(|own| &*own.value).collect_vec();
        let Some(all) = repetitions(&texts, scope.width) else {
            items.push(self.value(key, item, scope)?);
            return Ok(());
        };
        for (lanes, own) in all.into_iter().cartesian_product(together) {
            let lanes = Some(lanes);
            items.push(self.value(key, own, Scope { lanes, ..scope })?);
        }
        Ok(())
    }

    /// In a relation such as `consecutive(d{i})`, each argument repeats in its place.
    fn call(&mut self, text: &StringLit<'a>, scope: Scope) -> Parsed<Option<StringLit<'a>>> {
        let Some((function, rest)) = text.value.split_once('(') else {
            return Ok(None);
        };
        let Some((arguments, after)) = rest.split_once(')') else {
            return Ok(None);
        };
        if function.trim().is_empty() || text.value.contains(['=', '<']) {
            return Ok(None);
        }
        let mut filled = Vec::new();
        for argument in arguments.split(',').map(str::trim) {
            let Some(all) = repetitions(&[argument], scope.width) else {
                filled.push(self.fill(argument, text, scope)?);
                continue;
            };
            for lanes in all.into_iter().map(Some) {
                filled.push(self.fill(argument, text, Scope { lanes, ..scope })?);
            }
        }
        let after = self.fill(after, text, scope)?;
        Ok(Some(StringLit {
            range: text.range,
            value: format!("{function}({}){after}", filled.join(", ")).into(),
        }))
    }

    fn string(&mut self, text: &StringLit<'a>, scope: Scope) -> Parsed<StringLit<'a>> {
        Ok(StringLit {
            range: text.range,
            value: self.fill(&text.value, text, scope)?.into(),
        })
    }

    /// `part` is a part of `whole`.
    fn fill(&mut self, part: &str, whole: &StringLit, scope: Scope) -> Parsed<String> {
        let mut pieces = part.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let Some((placeholder, after)) = Placeholder::split(piece) else {
                filled.extend(["{", piece]);
                continue;
            };
            let Some(number) = placeholder.value(scope) else {
                let message = format!("`{{{}}}` stands outside a list", placeholder.variable);
                let hint = "only a list's item repeats for each lane; the width is `{w}`";
                return Err(complaint(whole, message, hint));
            };
            write!(filled, "{number}{after}").expect("a string takes any text");
        }
        self.bytes += part.len() + filled.len();
        self.within_limit(|| whole.range.start..whole.range.end)?;
        Ok(filled)
    }

    fn charge(&mut self, bytes: usize, node: &Value) -> Parsed<()> {
        self.bytes += bytes + node.as_number_lit().map_or(0, |own| own.value.len());
        self.within_limit(|| Json(node).span())
    }

    fn within_limit(&mut self, span: impl Fn() -> std::ops::Range<usize>) -> Parsed<()> {
        checkpoint(8);
        self.bytes += NODE_BYTES;
        if self.bytes as u64 <= limits::FILE_BYTES {
            return Ok(());
        }
        let hint = format!("the limit is {} MiB", limits::FILE_BYTES >> 20);
        let message = "the target is too large once its `widths` are written out";
        Err(Complaint::new(span(), message, hint))
    }
}

fn complaint(text: &StringLit, message: String, hint: &str) -> Complaint {
    Complaint::new(text.range.start..text.range.end, message, hint)
}
