//! Ops that stand in for a target's own: with operands in parts, or without flags.

use itertools::Itertools;

use super::registers::Files;
use crate::target::{Form, Op, Operand, Place, RegisterSet, Relation, Rule, Shape, Target};

/// The place of each of so many equal parts. `None` unless each file of the place has one width,
/// which the count divides.
pub fn lanes_of(files: &Files, place: &Place, count: usize) -> Option<Vec<Place>> {
    let count = count as u32;
    let is_even = place.banks().all(|bank| bank.width.is_multiple_of(count));
    if !is_even || !place.banks().map(|bank| bank.file).all_unique() {
        return None;
    }
    let lane = |index| {
        let of_shape = |shape: &Shape| shape.lane(index, count, files[shape.file].count.is_none());
        place.shapes().iter().map(of_shape).collect()
    };
    Some((0..count).map(lane).collect())
}

pub fn consecutive(operands: &[Operand], members: Vec<usize>) -> Relation {
    Relation {
        text: call("consecutive", operands, &members),
        rule: Rule::Consecutive(members),
    }
}

fn call(function: &str, operands: &[Operand], members: &[usize]) -> String {
    let names = members.iter().map(|&member| &operands[member].name);
    format!("{function}({})", names.format(", "))
}

/// The pure op that clobbers the flags, in place of defining them.
pub fn without_flags(op: &Op) -> Op {
    let mut derived = op.clone();
    for form in &mut derived.forms {
        for &def in op.flags.iter().rev() {
            let flags = form.operands.remove(def).place;
            let own: RegisterSet = flags.shapes().iter().flat_map(Shape::locations).collect();
            form.clobbers = own
                .runs()
                .iter()
                .chain(form.clobbers.runs())
                .copied()
                .collect();
            form.def_count -= 1;
            // A def or a temp may overlap a clobber, but no other def.
            for operand in form.defs().chain(form.temps()) {
                form.operands[operand].place = form.place(operand).without(&own);
            }
            for relation in &mut form.relations {
                renumber(&mut relation.rule, |own| own - usize::from(own > def));
            }
        }
    }
    Op {
        pure: true,
        flags: Vec::new(),
        is_derived: true,
        ..derived
    }
}

fn renumber(rule: &mut Rule, new: impl Fn(usize) -> usize) {
    let operands = match rule {
        Rule::Compare(left, _, right) => {
            (left.operand, right.operand) = (left.operand.map(&new), right.operand.map(&new));
            return;
        }
        Rule::Consecutive(operands) | Rule::Disjoint(operands) => operands,
        Rule::AtMost(quota) => &mut quota.operands,
    };
    for operand in operands {
        *operand = new(*operand);
    }
}

/// The op that has so many operands, side by side, for each of its defs and uses. It fails with a
/// def or use that no form has so many parts of.
pub fn in_parts(target: &Target, op: &Op, counts: &[usize]) -> Result<Op, usize> {
    let (mut forms, mut misfit) = (Vec::new(), 0);
    for form in &op.forms {
        // The parts' width would be open.
        let is_ambiguous = |(operand, &count): (usize, &usize)| {
            let runs = runs_of(target, form.place(operand), count);
            count > 1 && !runs.banks().map(|bank| bank.file).all_unique()
        };
        if let Some(operand) = counts.iter().enumerate().position(is_ambiguous) {
            return Err(operand);
        }
        for case in cases(target, form, counts) {
            match split(target, &case, counts) {
                Ok(form) => forms.push(form),
                Err(operand) => misfit = operand,
            }
        }
    }
    if forms.is_empty() {
        return Err(misfit);
    }
    Ok(Op {
        name: op.name.clone(),
        pure: op.pure && forms[0].def_count == 1,
        terminator: op.terminator,
        effects: op.effects.clone(),
        forms,
        flags: Vec::new(),
        is_derived: true,
    })
}

/// A quota counts whole operands. If it has one that is split, each way to keep it becomes a form.
fn cases(target: &Target, form: &Form, counts: &[usize]) -> Vec<Form> {
    let mut counted = form.quotas().flat_map(|quota| &quota.operands);
    if !counted.any(|&operand| counts.get(operand) > Some(&1)) {
        return vec![form.clone()];
    }
    let narrowed = |case: Vec<(usize, &Place)>| {
        let mut narrowed = form.clone();
        let relations = &mut narrowed.relations;
        relations.retain(|relation| !matches!(relation.rule, Rule::AtMost(_)));
        for (operand, quota) in case {
            narrowed.operands[operand].place = target.outside(narrowed.place(operand), quota);
        }
        narrowed
    };
    form.cases().map(narrowed).collect()
}

/// The first part keeps its operand's name, and so its place in comparisons.
fn split(target: &Target, form: &Form, counts: &[usize]) -> Result<Form, usize> {
    let (mut operands, mut parts) = (Vec::new(), Vec::new());
    for (position, operand) in form.operands.iter().enumerate() {
        let (first, count) = (operands.len(), counts.get(position).copied().unwrap_or(1));
        parts.push(first..first + count);
        if count == 1 {
            operands.push(operand.clone());
            continue;
        }
        let lanes = lanes_in_registers(target, &operand.place, count).ok_or(position)?;
        for (index, place) in lanes.into_iter().enumerate() {
            let mut name = operand.name.clone();
            if index > 0 {
                name = format!("{name}.{index}");
                while form.operands.iter().any(|other| other.name == name) {
                    name.push('\'');
                }
            }
            operands.push(Operand { name, place });
        }
    }

    let all_parts = |wholes: &[usize]| wholes.iter().flat_map(|&own| parts[own].clone()).collect();
    let mut relations = Vec::new();
    for relation in &form.relations {
        relations.push(match &relation.rule {
            Rule::Consecutive(wholes) => consecutive(&operands, all_parts(wholes)),
            Rule::Disjoint(wholes) => {
                let members: Vec<usize> = all_parts(wholes);
                Relation {
                    text: call("disjoint", &operands, &members),
                    rule: Rule::Disjoint(members),
                }
            }
            Rule::Compare(..) | Rule::AtMost(_) => {
                let mut relation = relation.clone();
                renumber(&mut relation.rule, |own| parts[own].start);
                relation
            }
        });
    }
    for own in parts.iter().filter(|own| own.len() > 1) {
        relations.push(consecutive(&operands, own.clone().collect()));
    }
    Ok(Form {
        def_count: counts[form.defs()].iter().sum(),
        use_count: counts[form.uses()].iter().sum(),
        operands,
        relations,
        ..form.clone()
    })
}

/// Those that can have so many parts. Slots have no numbers, so parts cannot lie side by side in
/// them.
fn runs_of(target: &Target, place: &Place, count: usize) -> Place {
    let suits = |shape: &&Shape| {
        !target.is_unlimited(shape.file) && shape.width.is_multiple_of(count as u32)
    };
    place.shapes().iter().filter(suits).cloned().collect()
}

fn lanes_in_registers(target: &Target, place: &Place, count: usize) -> Option<Vec<Place>> {
    let runs = runs_of(target, place, count);
    if runs.is_empty() && !place.is_empty() {
        return None;
    }
    lanes_of(&target.files, &runs, count)
}
