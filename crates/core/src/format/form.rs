//! Reads a form: operands, clobbers and relations.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::diagnostic::Parsed;
use super::json::{Fields, Json};
use super::names::{Names, check_name};
use super::registers::{Files, RegisterNames};
use super::text::Text;
use super::{limits, relation};
use crate::cost::Cost;
use crate::target::{Comparison, Form, Operand, Place, RegisterSet, Relation, Rule};

pub const FORM_KEYS: [&str; 7] = [
    "name", "cost", "defs", "uses", "temps", "clobbers", "require",
];
const RELATION_SYNTAX: &[&str] = &["+", "-", "%", "(", ")", ",", "=", "!", "<", ">"];

pub fn read_cost(json: Json) -> Parsed<u64> {
    json.integer(0, Cost::MAX.thousandths())
}

pub struct FormReader<'a> {
    pub files: &'a Files,
    pub names: &'a RegisterNames,
    pub reserved: &'a RegisterSet,
    /// The places read so far, by their text. Operands then share one, however large it is.
    pub known: RefCell<FxHashMap<String, Place>>,
}

/// An operand's name and its place.
pub type Declared<'a> = (Text<'a>, Place);

impl FormReader<'_> {
    pub fn place(&self, text: Text) -> Parsed<Place> {
        if let Some(place) = self.known.borrow().get(text.text) {
            return Ok(place.clone());
        }
        let place = self.names.place(self.files, text)?.without(self.reserved);
        self.known
            .borrow_mut()
            .insert(text.text.into(), place.clone());
        Ok(place)
    }

    pub fn op_form(&self, fields: &Fields) -> Parsed<Form> {
        self.form(
            fields,
            self.declarations(fields, "defs")?,
            self.declarations(fields, "uses")?,
            false,
        )
    }

    pub fn form(
        &self,
        fields: &Fields,
        defs: Vec<Declared>,
        uses: Vec<Declared>,
        is_move: bool,
    ) -> Parsed<Form> {
        let (def_count, use_count) = (defs.len(), uses.len());
        let mut operand_names = Names::new("operand");
        let mut operands = Vec::new();
        for (name, place) in defs
            .into_iter()
            .chain(uses)
            .chain(self.declarations(fields, "temps")?)
        {
            if operands.len() == limits::OPERANDS {
                return Err(name.complain(
                    "the form has too many operands",
                    format!("the limit is {}", limits::OPERANDS),
                ));
            }
            operand_names.define(check_name(name, RELATION_SYNTAX)?, name, operands.len())?;
            operands.push(Operand {
                name: name.text.into(),
                place,
            });
        }

        let (source, registers): (Vec<_>, Vec<_>) = fields
            .texts("clobbers")?
            .into_iter()
            .partition(|clobber| is_move && clobber.text == "src");
        let relations = fields
            .texts("require")?
            .into_iter()
            .map(|text| self.relation(text, &operand_names, &operands));
        let form = Form {
            name: fields
                .optional("name", Json::text)?
                .map(|name| name.text.into()),
            cost: fields.optional("cost", read_cost)?.unwrap_or(0),
            relations: relations.collect::<Parsed<_>>()?,
            operands,
            def_count,
            use_count,
            clobbers: self.names.set(self.files, registers)?,
            clobbers_source: !source.is_empty(),
        };
        if let Some(json) = fields.get("require")
            && form.quotas().next().is_some()
        {
            if is_move {
                return Err(
                    json.complain("a move cannot have `at_most`", "list a move for each case")
                );
            }
            if case_count(&form) > limits::QUOTA_CASES as f64 {
                let hint = format!(
                    "the limit is {} ways to choose the operands in the places",
                    limits::QUOTA_CASES
                );
                return Err(json.complain("`at_most` leaves too many cases", hint));
            }
        }
        Ok(form)
    }

    fn declarations<'a>(&self, fields: &Fields<'a>, key: &str) -> Parsed<Vec<Declared<'a>>> {
        let declaration = |text: Text<'a>| match text.split_once(":") {
            Some((name, place)) if !name.text.contains('[') => Ok((name, self.place(place)?)),
            _ => Err(text.complain(
                format!("`{text}` is not an operand"),
                "write `name: place`, such as `d: r`",
            )),
        };
        fields.texts(key)?.into_iter().map(declaration).collect()
    }

    fn relation(&self, text: Text, names: &Names<usize>, operands: &[Operand]) -> Parsed<Relation> {
        let rule = relation::read(self, text, names)?;
        let uses_numbers = match rule {
            Rule::Compare(left, comparison, right) => {
                comparison == Comparison::Less
                    || !left.is_plain_operand()
                    || !right.is_plain_operand()
            }
            Rule::Consecutive(_) => true,
            Rule::Disjoint(_) | Rule::AtMost(_) => false,
        };
        let may_be_slot = |operand: &&Operand| {
            operand
                .place
                .shapes()
                .iter()
                .any(|s| self.files[s.file].count.is_none())
        };
        let mut related = rule
            .operands()
            .into_iter()
            .map(|operand| &operands[operand]);
        if uses_numbers && let Some(Operand { name, .. }) = related.find(may_be_slot) {
            let message = format!(
                "`{name}` may be in an unlimited file, whose registers have no fixed numbers"
            );
            let hint = "it can only take part in plain `==`, `!=` and `disjoint`; \
                        give the memory operand a form of its own";
            return Err(text.complain(message, hint));
        }
        Ok(Relation {
            text: text.text.into(),
            rule,
        })
    }
}

/// Not an integer, since it may be vast.
fn case_count(form: &Form) -> f64 {
    let binomial = |n: usize, k: usize| {
        (0..k.min(n - k)).fold(1.0, |ways, i| ways * (n - i) as f64 / (i + 1) as f64)
    };
    form.quotas()
        .map(|quota| binomial(quota.operands.len(), quota.most.min(quota.operands.len())))
        .product()
}
