//! Writes pins and forbidden spills into an instance as types, so that each conflict is infeasible
//! by itself.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use oa_core::format::{Diagnostic, place_text, read_pins, read_values};
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use serde_json::{Value as Tree, json};

use super::{ExplainOptions, Remedy};
use crate::editable::tree_of;

/// As the user wrote them, since a file that grows gives a place more locations.
#[derive(Clone, Default)]
pub struct Restrictions {
    pins: Vec<String>,
    no_spill: Vec<String>,
}

fn items(lists: &[String]) -> Vec<String> {
    let items = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    items
        .filter(|own| !own.is_empty())
        .map(Into::into)
        .collect()
}

impl Restrictions {
    pub fn of(options: &ExplainOptions) -> Self {
        Self {
            pins: items(&options.pins),
            no_spill: items(&options.no_spill),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pins.is_empty() && self.no_spill.is_empty()
    }

    pub fn problem(&self, instance: &Instance) -> Result<Problem, Diagnostic> {
        Ok(Problem {
            pins: read_pins(instance, &self.pins)?,
            unspilled: read_values(instance, &self.no_spill, "--no-spill")?,
            ..Problem::default()
        })
    }

    /// Each way to drop one, and what is left.
    pub fn relaxations(&self) -> Vec<(Remedy, Self)> {
        let mut all = Vec::new();
        for position in 0..self.pins.len() {
            let mut rest = self.clone();
            let pin = rest.pins.remove(position);
            all.push((Remedy::Pin { pin }, rest));
        }
        for position in 0..self.no_spill.len() {
            let mut rest = self.clone();
            let value = rest.no_spill.remove(position);
            all.push((Remedy::Spill { value }, rest));
        }
        all
    }

    /// The text of the result has the new types in its target, but not in its program. So it is
    /// only for solving, and for making an `EditableInstance` of.
    pub fn apply(&self, instance: &Instance) -> Result<Instance, Diagnostic> {
        let (target, program) = instance.under(&self.problem(instance)?);
        let (mut target, program) = (target.into_owned(), program.into_owned());
        let mut tree = tree_of(instance);
        let written = &mut tree["target"];
        for (id, ty) in target.types.iter_mut().filter(|own| own.1.is_restriction) {
            ty.name = unused(&written["types"], "restricted".into());
            written["types"][&ty.name] = json!(if ty.place.is_empty() {
                nowhere(instance, written)
            } else {
                place_text(instance, &ty.place)
            });
            for (position, mv) in &target.moves {
                let carried = written["moves"][position.index()].get_mut("types");
                if let Some(Tree::Array(carried)) = carried
                    && mv.carries(Some(id))
                {
                    carried.push(json!(ty.name));
                }
            }
        }
        Ok(Instance {
            target,
            program,
            texts: Arc::new((tree.to_string(), None)),
            ..instance.clone()
        })
    }
}

fn unused(table: &Tree, mut name: String) -> String {
    while table.get(&name).is_some() {
        name.push('\'');
    }
    name
}

/// Adds a class without locations.
fn nowhere(instance: &Instance, target: &mut Tree) -> String {
    let mut name = "nowhere".to_owned();
    let names = &instance.register_names.registers_and_classes;
    while names.get(&name).is_some() {
        name.push('\'');
    }
    let file = instance.target.files.values().map(|own| &own.name).next();
    target["classes"][&name] = json!({ "file": file, "only": [] });
    name
}
