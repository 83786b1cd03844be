//! Says in words why a conflict is one. Each sentence is true of it, though the proof is the
//! solver's.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::Task;
use oa_core::instance::Instance;
use oa_core::program::{Inst, Value};
use oa_core::target::{FileId, Place, RegisterSet, Shape};
use rustc_hash::FxHashMap;

use super::confinement::{Moment, accepted, is_rigid, moments, offered, reachable, reads};

/// A sentence lists at most so many values.
const MOST_NAMES: usize = 40;

struct Study<'a> {
    task: &'a Task<'a>,
    places: SecondaryMap<Value, Place>,
    moments: Vec<Moment>,
}

/// Something with a register number. A file's is 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    File(FileId),
    Value(Value),
    Operand(Inst, usize),
}

pub fn find(instance: &Instance) -> Vec<String> {
    let task = &Task::new(&instance.target, &instance.program);
    let mut study = Study {
        task,
        places: reachable(task),
        moments: moments(task),
    };
    if let Some(reason) = study.excluded() {
        return vec![reason];
    }
    if let Ok(only) = task.program.insts.values().exactly_one() {
        return vec![format!(
            "no choice of registers suits the places and relations of `{}`",
            only.text
        )];
    }
    let reason = study
        .unreadable()
        .or_else(|| study.shared_register())
        .or_else(|| study.clobbered());
    reason
        .or_else(|| study.fullest())
        .into_iter()
        .chain(frozen(instance))
        .collect()
}

fn frozen(
    Instance {
        target, program, ..
    }: &Instance,
) -> Option<String> {
    let label = |block| &program.blocks[block].label;
    let in_blocks = program.blocks.values().flat_map(|own| {
        own.frozen
            .iter()
            .map(|gap| (gap, format!("in block `{}`", own.label)))
    });
    let on_edges = program.edges.values().map(|own| {
        (
            &own.frozen,
            format!("on `{}->{}`", label(own.from), label(own.to)),
        )
    });
    let sites = in_blocks.chain(on_edges).flat_map(|(frozen, site)| {
        frozen
            .files()
            .iter()
            .map(move |&file| format!("`{}` is frozen {site}", target.files[file].name))
    });
    Some(sites.unique().take(MOST_NAMES).join(", ")).filter(|text| !text.is_empty())
}

impl Study<'_> {
    fn name(&self, value: Value) -> String {
        format!("`{}`", self.task.program.values[value].name)
    }

    /// An operand that has locations, of which its value's type allows none.
    fn excluded(&self) -> Option<String> {
        for (inst, data) in &self.task.program.insts {
            for operand in 0..data.defs.len() + data.uses.len() {
                let place = offered(self.task, inst, operand);
                if let Some(value) = data.operand_value(operand)
                    && !place.is_empty()
                    && accepted(self.task, inst, operand).is_empty()
                {
                    let (name, place) = (self.name(value), self.describe(&place));
                    return Some(format!(
                        "`{}` needs {name} in {place}, which its pin or type does not allow",
                        data.text
                    ));
                }
            }
        }
        None
    }

    /// Also narrows the places of values that cannot move to those that all their uses accept.
    fn unreadable(&mut self) -> Option<String> {
        let is_rigid = is_rigid(self.task);
        for (value, inst, accepted) in reads(self.task) {
            let common = self.places[value].intersection(&accepted);
            if common.is_empty() {
                let (text, own) = (
                    &self.task.program.insts[inst].text,
                    self.describe(&self.places[value]),
                );
                let widths = |place: &Place| {
                    place
                        .banks()
                        .map(|bank| bank.width)
                        .sorted()
                        .dedup()
                        .collect_vec()
                };
                let (has, wants) = (widths(&self.places[value]), widths(&accepted));
                if let ([has], [wants]) = (&has[..], &wants[..])
                    && has != wants
                {
                    let name = self.name(value);
                    return Some(format!(
                        "{name} has a width of {has}, but `{text}` reads one of {wants}"
                    ));
                }
                let accepted = self.describe(&accepted);
                return Some(format!(
                    "`{text}` reads {} from {accepted}, but it can only be in {own}",
                    self.name(value)
                ));
            }
            if is_rigid {
                self.places[value] = common;
            }
        }
        None
    }

    fn describe(&self, place: &Place) -> String {
        let target = self.task.target;
        let shape = |shape: &Shape| match shape.locations().next() {
            _ if target.is_unlimited(shape.file) => target.bank_name(shape.at(0)),
            Some(only) if shape.len() == 1 => target.location_name(only),
            _ if shape.width > 1 => {
                format!(
                    "a run of {} in {}",
                    shape.width,
                    self.ranges(&shape.locations().collect())
                )
            }
            _ => self.ranges(&shape.locations().collect()),
        };
        if place.is_empty() {
            "no register".into()
        } else {
            place.shapes().iter().map(shape).unique().join(" or ")
        }
    }

    fn ranges(&self, registers: &RegisterSet) -> String {
        registers
            .runs()
            .iter()
            .map(|&run| self.task.target.range_name(run))
            .join(", ")
    }

    /// Without moves, relations, parameters and fixed registers give values offsets from each
    /// other.
    fn shared_register(&self) -> Option<String> {
        if !is_rigid(self.task) {
            return None;
        }
        let links = self.links();
        let mut numbers = BTreeMap::<Node, (Node, i64)>::new();
        for &root in links.keys() {
            let mut pending =
                Vec::from_iter((!numbers.contains_key(&root)).then_some((root, 0, None)));
            while let Some((node, number, last)) = pending.pop() {
                let last = if let Node::Value(value) = node {
                    Some(value)
                } else {
                    last
                };
                match numbers.insert(node, (root, number)) {
                    None => pending.extend(
                        links[&node]
                            .iter()
                            .map(|&(other, offset)| (other, number + offset, last)),
                    ),
                    Some((_, earlier)) if earlier != number => {
                        let (name, distance) = (self.name(last?), earlier.abs_diff(number));
                        return Some(format!(
                            "{name} would need two registers at once, {distance} apart"
                        ));
                    }
                    Some(_) => {}
                }
            }
        }
        self.moments.iter().find_map(|moment| {
            let numbered = moment
                .values
                .iter()
                .filter_map(|&value| Some((*numbers.get(&Node::Value(value))?, value)));
            let overlap = |&[((root, start), a), ((other, next), _)]: &[((Node, i64), Value);
                                2]| {
                root == other && next < start + i64::from(self.narrowest(a))
            };
            let [(_, a), (_, b)] = numbered.sorted().array_windows().find(overlap)?;
            Some(format!(
                "{} and {} would need one register, but both are live {}",
                self.name(a),
                self.name(b),
                moment.when
            ))
        })
    }

    /// For each node, the others whose numbers are greater by so much.
    fn links(&self) -> BTreeMap<Node, Vec<(Node, i64)>> {
        let program = self.task.program;
        let mut links = BTreeMap::<Node, Vec<_>>::new();
        let mut link = |a: Node, b: Node, offset: i64| {
            links.entry(a).or_default().push((b, offset));
            links.entry(b).or_default().push((a, -offset));
        };
        for (inst, data) in &program.insts {
            let node = |operand| {
                data.operand_value(operand)
                    .map_or(Node::Operand(inst, operand), Node::Value)
            };
            let of_forms = self.task.forms(inst).map(|(_, recipe)| {
                recipe
                    .pairs
                    .iter()
                    .filter_map(|pair| Some((pair.a, pair.b, pair.offset?)))
                    .collect::<BTreeSet<_>>()
            });
            for (a, b, offset) in of_forms.reduce(|a, b| &a & &b).unwrap_or_default() {
                link(node(a), node(b), offset);
            }
        }
        let is_live = |value: Value| {
            self.moments
                .iter()
                .any(|moment| moment.values.contains(&value))
        };
        for (param, arg) in program
            .edges
            .keys()
            .flat_map(|edge| program.bindings(edge))
            .filter(|own| is_live(own.0))
        {
            link(Node::Value(arg), Node::Value(param), 0);
        }
        for (value, place) in self.places.iter() {
            if let Ok(only) = place
                .shapes()
                .iter()
                .flat_map(Shape::locations)
                .all_equal_value()
            {
                link(Node::File(only.file), Node::Value(value), only.start.into());
            }
        }
        links
    }

    fn narrowest(&self, value: Value) -> u32 {
        self.places[value]
            .shapes()
            .iter()
            .map(|shape| shape.width)
            .min()
            .unwrap_or(0)
    }

    fn clobbered(&self) -> Option<String> {
        self.moments.iter().find_map(|moment| {
            let (inst, data) = moment
                .after
                .map(|inst| (inst, &self.task.program.insts[inst]))?;
            let is_lost = |&value: &Value| {
                let locations = || {
                    self.places[value]
                        .shapes()
                        .iter()
                        .flat_map(Shape::locations)
                };
                self.task
                    .forms(inst)
                    .all(|(_, recipe)| locations().all(|at| recipe.clobbers.overlaps(at)))
            };
            let lost = moment
                .values
                .iter()
                .copied()
                .filter(|value| !data.defs.contains(value))
                .find(is_lost)?;
            let (name, place) = (self.name(lost), self.describe(&self.places[lost]));
            Some(format!(
                "{name} is live across `{}`, which clobbers everywhere that it can be: {place}",
                data.text
            ))
        })
    }

    /// The moment and the set of registers with the least room to spare.
    fn fullest(&self) -> Option<String> {
        let is_finite = |place: &&Place| place.banks().all(|bank| !self.task.is_slot(bank));
        let registers_of = |place: &Place| {
            place
                .shapes()
                .iter()
                .flat_map(Shape::locations)
                .collect::<RegisterSet>()
        };
        let sets: FxHashMap<_, _> = self
            .places
            .values()
            .unique()
            .filter(is_finite)
            .map(|place| (place, registers_of(place)))
            .collect();
        let mut candidates = Vec::new();
        for moment in &self.moments {
            let clobbers = moment
                .after
                .and_then(|inst| self.task.forms(inst).exactly_one().ok())
                .map(|own| &own.1.clobbers);
            let spared = clobbers
                .filter(|clobbers| !clobbers.is_empty())
                .and_then(|clobbers| {
                    let defs = &self.task.program.insts[moment.after?].defs;
                    let survivors = moment
                        .values
                        .iter()
                        .filter(|value| !defs.contains(value) && is_finite(&&self.places[**value]));
                    Some(
                        survivors
                            .map(|&value| {
                                (value, registers_of(&self.places[value].without(clobbers)))
                            })
                            .collect_vec(),
                    )
                });
            let all = moment
                .values
                .iter()
                .filter_map(|&value| Some((value, sets.get(&self.places[value])?.clone())));
            for (own, kind) in [
                (all.collect_vec(), ""),
                (spared.unwrap_or_default(), " that it spares"),
            ] {
                let union: RegisterSet = own
                    .iter()
                    .flat_map(|(_, set)| set.runs())
                    .copied()
                    .collect();
                for registers in own.iter().map(|(_, set)| set).chain([&union]).unique() {
                    let is_within = |set: &RegisterSet| {
                        set.runs()
                            .iter()
                            .all(|&run| registers.overlap(run) == run.width)
                    };
                    let values = own
                        .iter()
                        .filter(|(_, set)| is_within(set))
                        .map(|&(value, _)| value)
                        .collect_vec();
                    let needed: u32 = values.iter().map(|&value| self.narrowest(value)).sum();
                    candidates.extend(
                        (needed > 0).then(|| (needed, registers.clone(), values, moment, kind)),
                    );
                }
            }
            candidates.sort_by_key(|(needed, registers, ..)| {
                (i64::from(registers.len()) - i64::from(*needed), !needed)
            });
            candidates.truncate(1);
        }
        // With half of them free, the cause lies elsewhere.
        let (needed, registers, values, moment, kind) =
            candidates.pop().filter(|own| 2 * own.0 > own.1.len())?;
        // Values that each have one location fill those in any program.
        let is_fixed = |&value: &Value| {
            let shapes = self.places[value].shapes();
            shapes.iter().flat_map(Shape::locations).all_equal()
        };
        if needed <= registers.len() && values.iter().all(is_fixed) {
            return None;
        }
        let names = values
            .iter()
            .take(MOST_NAMES)
            .map(|&value| self.name(value))
            .join(", ");
        let more = if values.len() > MOST_NAMES {
            format!(" and {} more", values.len() - MOST_NAMES)
        } else {
            String::new()
        };
        let (count, ranges) = (registers.len(), self.ranges(&registers));
        let set = format!(
            "{count} register{}{kind}",
            if count == 1 { "" } else { "s" }
        );
        let outcome = match needed.cmp(&count) {
            std::cmp::Ordering::Greater => {
                format!("they need {needed}, but have only {set}: {ranges}")
            }
            std::cmp::Ordering::Equal => format!("they fill all {set}, {ranges}, so none is free"),
            std::cmp::Ordering::Less => format!("they take {needed} of the {set}, {ranges}"),
        };
        Some(format!("live {}: {names}{more}; {outcome}", moment.when))
    }
}
