//! Writes a form that the target's own text does not have.

use itertools::Itertools;
use serde_json::{Value as Tree, json};

use super::registers::Named;
use crate::instance::Instance;
use crate::target::{Form, Operand, Place, Shape};

/// As the form of an op.
pub fn form_tree(instance: &Instance, form: &Form) -> Tree {
    let declare = |operands: &[Operand]| {
        let declaration =
            |own: &Operand| format!("{}: {}", own.name, place_text(instance, &own.place));
        operands.iter().map(declaration).collect_vec()
    };
    let mut relations = Vec::from_iter(form.relations.iter().map(|own| own.text.clone()));
    // No text stands for an empty place.
    if let Some(Operand { name, .. }) = form.operands.iter().find(|own| own.place.is_empty()) {
        relations = vec![format!("{name} != {name}")];
    }
    let clobbers = form.clobbers.runs().iter();
    let mut tree = json!({
        "name": form.name,
        "cost": form.cost,
        "defs": declare(&form.operands[form.defs()]),
        "uses": declare(&form.operands[form.uses()]),
        "temps": declare(&form.operands[form.temps()]),
        "clobbers": clobbers.map(|&run| instance.target.range_name(run)).collect_vec(),
        "require": relations,
    });
    let keys = tree.as_object_mut().expect("it was written as one");
    keys.retain(|_, own| !own.is_null() && *own != json!([]));
    tree
}

/// No text stands for an empty place, so that gets the name of a file.
pub fn place_text(instance: &Instance, place: &Place) -> String {
    let target = &instance.target;
    if place.is_empty() {
        return target
            .files
            .values()
            .take(1)
            .map(|file| &file.name)
            .join("");
    }
    let text = |shape: &Shape| {
        let is_unlimited = target.is_unlimited(shape.file);
        // Only their widths tell slots apart.
        let is_same = |own: &Shape| own == shape || (is_unlimited && own.at(0) == shape.at(0));
        let mut names = instance.register_names.registers_and_classes.iter();
        match names.find(|(_, named)| matches!(named, Named::Class(own) if is_same(own))) {
            Some((name, _)) => name.to_owned(),
            None if is_unlimited => target.files[shape.file].name.clone(),
            None => shape
                .locations()
                .map(|at| target.location_name(at))
                .join("|"),
        }
    };
    place.shapes().iter().map(text).join("|")
}
