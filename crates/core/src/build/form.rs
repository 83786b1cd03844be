//! Forms, ops and moves, and the relations between their operands.

use std::ops::{Add, Rem, Sub};

use itertools::Itertools;
use serde_json::{Value as Tree, json};

use super::{Place, Registers, Type, push};

/// An operand of the form or move that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    stem: &'static str,
    number: Option<usize>,
}

/// One side of a comparison: an integer, or an [`Operand`] with `+`, `-` and then `%`.
#[derive(Clone, Debug)]
pub struct Term(String);

/// What must be true of a form's operands.
#[derive(Clone, Debug)]
pub struct Relation(String);

/// One way to execute an op. Instructions match its defs and its uses in the order of their adding.
#[derive(Clone, Debug)]
pub struct Form(Tree);

/// An instruction of the machine.
#[derive(Clone, Debug)]
pub struct Op(pub(super) Tree);

/// What the allocator may insert.
#[derive(Clone, Debug)]
pub struct Move(pub(super) Tree);

impl Operand {
    fn name(self) -> String {
        format!("{}{}", self.stem, self.number.iter().format(""))
    }
}

impl From<Operand> for Term {
    fn from(operand: Operand) -> Self {
        Self(operand.name())
    }
}

impl From<u32> for Term {
    fn from(number: u32) -> Self {
        Self(number.to_string())
    }
}

impl Add<u32> for Operand {
    type Output = Term;

    fn add(self, offset: u32) -> Term {
        Term(format!("{} + {offset}", self.name()))
    }
}

impl Sub<u32> for Operand {
    type Output = Term;

    fn sub(self, offset: u32) -> Term {
        Term(format!("{} - {offset}", self.name()))
    }
}

impl Rem<u32> for Operand {
    type Output = Term;

    fn rem(self, modulus: u32) -> Term {
        Term(format!("{} % {modulus}", self.name()))
    }
}

impl Rem<u32> for Term {
    type Output = Term;

    fn rem(self, modulus: u32) -> Term {
        Term(format!("({}) % {modulus}", self.0))
    }
}

fn names(operands: &[Operand]) -> String {
    operands.iter().map(|own| own.name()).join(", ")
}

impl Relation {
    /// `left == right`
    pub fn equal(left: impl Into<Term>, right: impl Into<Term>) -> Self {
        Self(format!("{} == {}", left.into().0, right.into().0))
    }

    /// `left != right`
    pub fn unequal(left: impl Into<Term>, right: impl Into<Term>) -> Self {
        Self(format!("{} != {}", left.into().0, right.into().0))
    }

    /// `left < right`
    pub fn less(left: impl Into<Term>, right: impl Into<Term>) -> Self {
        Self(format!("{} < {}", left.into().0, right.into().0))
    }

    /// Each starts where the one before ends.
    pub fn consecutive(operands: &[Operand]) -> Self {
        Self(format!("consecutive({})", names(operands)))
    }

    /// No two overlap.
    pub fn disjoint(operands: &[Operand]) -> Self {
        Self(format!("disjoint({})", names(operands)))
    }

    /// At most so many of them are in the place.
    pub fn at_most(most: usize, operands: &[Operand], place: impl Into<Place>) -> Self {
        let (names, place) = (names(operands), place.into().0);
        Self(format!("at_most({most}, {names}) in {place}"))
    }
}

fn declare(list: &mut Tree, stem: &'static str, place: Place) -> Operand {
    let number = Some(list.as_array().map_or(0, Vec::len));
    let operand = Operand { stem, number };
    push(list, format!("{}: {}", operand.name(), place.0));
    operand
}

impl Form {
    /// A form without operands.
    pub fn new(cost: u64) -> Self {
        Self(json!({ "cost": cost }))
    }

    /// The same, with a name for the listing.
    pub fn named(name: &str, cost: u64) -> Self {
        Self(json!({ "name": name, "cost": cost }))
    }

    /// Adds a def.
    pub fn write(&mut self, place: impl Into<Place>) -> Operand {
        declare(&mut self.0["defs"], "def", place.into())
    }

    /// Adds a use.
    pub fn read(&mut self, place: impl Into<Place>) -> Operand {
        declare(&mut self.0["uses"], "use", place.into())
    }

    /// Adds a scratch operand.
    pub fn temp(&mut self, place: impl Into<Place>) -> Operand {
        declare(&mut self.0["temps"], "temp", place.into())
    }

    /// These hold nothing afterwards, unless a def is written there.
    pub fn clobber(&mut self, registers: Registers) {
        push(&mut self.0["clobbers"], registers.text());
    }

    /// Adds a relation.
    pub fn require(&mut self, relation: Relation) {
        push(&mut self.0["require"], relation.0);
    }
}

impl From<Form> for Op {
    fn from(form: Form) -> Self {
        Self(form.0)
    }
}

impl Op {
    /// An op of which each instruction takes one form. One with a single form is `Op::from(form)`.
    pub fn with_forms(forms: impl IntoIterator<Item = Form>) -> Self {
        Self(json!({ "forms": forms.into_iter().map(|own| own.0).collect_vec() }))
    }

    /// Its one def depends on nothing but its uses, so it may be rematerialised.
    pub fn pure(mut self) -> Self {
        self.0["pure"] = json!(true);
        self
    }

    /// Of a pure op: this further def is a side effect.
    pub fn flag(mut self, def: Operand) -> Self {
        push(&mut self.0["flags"], def.name());
        self
    }

    /// It comes last in its block.
    pub fn terminator(mut self) -> Self {
        self.0["terminator"] = json!(true);
        self
    }

    /// What it reads and writes besides its operands. Without this, no instruction crosses it.
    pub fn effects(mut self, reads: &[&str], writes: &[&str]) -> Self {
        self.0["effects"] = json!({ "reads": reads, "writes": writes });
        self
    }
}

impl Move {
    /// A copy's source, for relations.
    pub const SOURCE: Operand = Operand {
        stem: "src",
        number: None,
    };
    /// A copy's destination.
    pub const DESTINATION: Operand = Operand {
        stem: "dst",
        number: None,
    };

    /// A copy, a spill or a reload.
    pub fn copy(name: &str, from: impl Into<Place>, to: impl Into<Place>, cost: u64) -> Self {
        Self(json!({ "name": name, "from": from.into().0, "to": to.into().0, "cost": cost }))
    }

    /// It exchanges two locations of the place.
    pub fn swap(name: &str, place: impl Into<Place>, cost: u64) -> Self {
        Self(json!({ "name": name, "swap": place.into().0, "cost": cost }))
    }

    /// It copies a value for each pair of a source and a destination, all at once.
    pub fn group(name: &str, lanes: &[(Place, Place)], cost: u64) -> Self {
        let (from, to): (Vec<_>, Vec<_>) = lanes.iter().map(|own| (&own.0.0, &own.1.0)).unzip();
        Self(json!({ "name": name, "lanes": lanes.len(), "from": from, "to": to, "cost": cost }))
    }

    /// Makes a copy between runs a group move, whose lanes share each run equally.
    pub fn in_lanes(mut self, lanes: u32) -> Self {
        self.0["lanes"] = json!(lanes);
        self
    }

    /// A group move's source and destination of one lane, for relations.
    pub fn lane(number: usize) -> (Operand, Operand) {
        let number = Some(number);
        let ends = [Self::SOURCE, Self::DESTINATION];
        ends.map(|own| Operand { number, ..own }).into()
    }

    /// Adds a scratch operand.
    pub fn temp(&mut self, place: impl Into<Place>) -> Operand {
        declare(&mut self.0["temps"], "temp", place.into())
    }

    /// These hold nothing afterwards.
    pub fn clobber(&mut self, registers: Registers) {
        push(&mut self.0["clobbers"], registers.text());
    }

    /// Nor does its source.
    pub fn clobber_source(&mut self) {
        push(&mut self.0["clobbers"], "src");
    }

    /// Adds a relation.
    pub fn require(&mut self, relation: Relation) {
        push(&mut self.0["require"], relation.0);
    }

    /// From the first call on, it carries only the types that are named so.
    pub fn carry(&mut self, ty: &Type) {
        push(&mut self.0["types"], ty.0.as_str());
    }
}
