//! A form as the engines use it: relations broken into tests on one or two operands.

use std::ops::Deref;
use std::sync::Arc;

use itertools::Itertools;
use oa_core::budget::{checkpoint, make_room};
use oa_core::target::{Comparison, Form, Location, Op, Place, Rule, Shape, Side, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Compare(Side, Comparison, Side),
    /// The second starts right after the first.
    Follows,
    Disjoint,
}

impl Test {
    pub fn holds(self, a: Location, b: Location) -> bool {
        let number = |side: Side, location: Location| {
            let start = if side.operand.is_some() {
                location.start
            } else {
                0
            };
            let sum = i64::from(start) + side.offset;
            side.modulus.map_or(sum, |modulus| sum.rem_euclid(modulus))
        };
        match self {
            Self::Compare(left, Comparison::Equal, right) => {
                a.file == b.file && number(left, a) == number(right, b)
            }
            Self::Compare(left, Comparison::NotEqual, right) => {
                a.file != b.file || number(left, a) != number(right, b)
            }
            Self::Compare(left, Comparison::Less, right) => {
                a.file == b.file && number(left, a) < number(right, b)
            }
            Self::Follows => a.file == b.file && a.end() == b.start,
            Self::Disjoint => !a.overlaps(b),
        }
    }

    /// The `n` for which the test says exactly `b = a + n`, where `a` is in this place.
    fn offset(self, place: &Place) -> Option<i64> {
        match self {
            // `a + left = b + right`. A modulus would allow more than one offset.
            Self::Compare(left, Comparison::Equal, right)
                if left.modulus.is_none() && right.modulus.is_none() =>
            {
                Some(left.offset - right.offset)
            }
            // So would a place with several widths.
            Self::Follows => place.width().map(i64::from),
            Self::Compare(..) | Self::Disjoint => None,
        }
    }
}

/// A test on two different operands.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub a: usize,
    pub b: usize,
    pub test: Test,
    /// Set if the test says exactly that `b` starts this far after `a`, in the same file.
    pub offset: Option<i64>,
}

impl Pair {
    /// The `n` and the modulus `m`, if the test implies `b ≡ a + n (mod m)` in one file.
    pub fn congruence(&self) -> Option<(i64, i64)> {
        let Test::Compare(left, Comparison::Equal, right) = self.test else {
            return None;
        };
        let moduli = [left.modulus, right.modulus].into_iter().flatten();
        let modulus = moduli.dedup().exactly_one().ok()?;
        Some((left.offset - right.offset, modulus))
    }

    /// An offset at which the test holds wherever the first operand is, but near the end of its
    /// file, which has so many registers.
    pub fn usual_offset(&self, count: Option<u32>) -> Option<i64> {
        match self.congruence() {
            Some((offset, modulus)) if count.map(i64::from) == Some(modulus) => Some(offset),
            _ => self.offset,
        }
    }

    /// The same pair seen from `b`: its other operand, and that one's offset from `operand`.
    pub fn seen_from(&self, operand: usize) -> (usize, Option<i64>) {
        if operand == self.a {
            (self.b, self.offset)
        } else {
            (self.a, self.offset.map(|offset| -offset))
        }
    }
}

/// The cases of a form share these, since `disjoint` alone can make millions.
#[derive(Clone, Debug)]
pub struct Pairs(Arc<Vec<Pair>>);

impl Deref for Pairs {
    type Target = [Pair];

    fn deref(&self) -> &[Pair] {
        &self.0
    }
}

impl<'a> IntoIterator for &'a Pairs {
    type Item = &'a Pair;
    type IntoIter = std::slice::Iter<'a, Pair>;

    fn into_iter(self) -> Self::IntoIter {
        checkpoint(self.len());
        self.iter()
    }
}

#[derive(Clone, Debug)]
pub struct Recipe {
    /// Tests on one operand are folded into its place, and fixed operands may be among its clobbers.
    form: Form,
    /// For one case of a form with quotas, that form's position.
    pub case_of: Option<usize>,
    pub pairs: Pairs,
    pairs_by_operand: Arc<[Vec<usize>]>,
}

impl Deref for Recipe {
    type Target = Form;

    fn deref(&self) -> &Form {
        &self.form
    }
}

impl Recipe {
    pub fn new(target: &Target, original: &Form) -> Self {
        let mut form = original.clone();
        checkpoint(original.operands.len());
        let mut pairs = Vec::new();
        let mut pairs_by_operand = vec![Vec::new(); form.operands.len()];
        for (a, b, test) in original
            .relations
            .iter()
            .flat_map(|relation| tests(&relation.rule))
        {
            checkpoint(1);
            // A test on one operand only narrows its place.
            if a == b {
                form.operands[a].place = form
                    .place(a)
                    .filter(|file| target.is_unlimited(file), |at| test.holds(at, at));
                continue;
            }
            let offset = test.offset(original.place(a));
            pairs_by_operand[a].push(pairs.len());
            pairs_by_operand[b].push(pairs.len());
            pairs.push(Pair { a, b, test, offset });
        }
        pairs.shrink_to_fit();
        Self {
            form,
            case_of: None,
            pairs: Pairs(Arc::new(pairs)),
            pairs_by_operand: pairs_by_operand.into(),
        }
    }

    /// To a value that outlasts a call, a register that the call always writes, such as the link
    /// register, is one more that it clobbers.
    fn clobbering_fixed_operands(mut self) -> Self {
        if self.clobbers.is_empty() {
            return self;
        }
        let places = self.defs().chain(self.temps()).map(|own| self.place(own));
        let fixed = places.filter(|place| place.len() == 1);
        let written = fixed.flat_map(|place| place.shapes().iter().flat_map(Shape::locations));
        self.form.clobbers = written
            .chain(self.clobbers.runs().iter().copied())
            .collect();
        self
    }

    /// The op's forms, and after them the cases of those with quotas. A case has narrower places,
    /// and no quota.
    pub fn of_op(target: &Target, op: &Op) -> Vec<Self> {
        let mut recipes = op
            .forms
            .iter()
            .map(|form| Self::new(target, form).clobbering_fixed_operands())
            .collect_vec();
        for (position, form) in op.forms.iter().enumerate() {
            if form.quotas().next().is_none() {
                continue;
            }
            for case in form.cases() {
                let narrowed = recipes[position].narrowed(target, form, &case);
                recipes.push(Self {
                    case_of: Some(position),
                    ..narrowed
                });
            }
        }
        recipes
    }

    /// This recipe of `form` without its quotas, and with some operands kept out of some places.
    fn narrowed(&self, target: &Target, form: &Form, case: &[(usize, &Place)]) -> Self {
        checkpoint(form.operands.len());
        let mut narrowed = self.clone();
        let relations = &mut narrowed.form.relations;
        relations.retain(|relation| !matches!(relation.rule, Rule::AtMost(_)));
        for &(operand, quota) in case {
            narrowed.form.operands[operand].place = target.outside(narrowed.place(operand), quota);
        }
        // The offsets of `consecutive` depend on widths, and nothing else about a pair on a place.
        let changes_width = |&(operand, _): &(usize, &Place)| {
            narrowed.place(operand).width() != form.place(operand).width()
        };
        if case.iter().any(changes_width) {
            return Self::new(target, &narrowed);
        }
        narrowed
    }

    pub fn pairs_of(&self, operand: usize) -> impl Iterator<Item = &Pair> {
        checkpoint(self.pairs_by_operand[operand].len());
        self.pairs_by_operand[operand]
            .iter()
            .map(|&pair| &self.pairs[pair])
    }

    pub fn is_related(&self, operand: usize) -> bool {
        !self.pairs_by_operand[operand].is_empty()
    }

    pub fn has_empty_place(&self) -> bool {
        self.operands.iter().any(|operand| operand.place.is_empty())
    }

    /// Whether it writes one location, whichever it reads, and destroys nothing else.
    pub fn is_plain(&self) -> bool {
        self.written().count() == 1 && self.clobbers.is_empty() && self.pairs.is_empty()
    }

    /// Whether two different operands may never overlap, whatever the relations say.
    pub fn keeps_apart(&self, a: usize, b: usize) -> bool {
        // Defs come first, and temps last.
        let are_both_defs = a.max(b) < self.def_count;
        let is_one_a_temp = a.max(b) >= self.temps().start;
        are_both_defs || is_one_a_temp
    }

    /// The operands whose locations lose what they held.
    pub fn written(&self) -> impl Iterator<Item = usize> + use<> {
        let destroyed_source = self.clobbers_source.then_some(self.uses().start);
        self.defs().chain(self.temps()).chain(destroyed_source)
    }
}

/// Tests on two operands, or on one twice, that together say what the rule says. Quotas become
/// cases instead.
fn tests(rule: &Rule) -> Vec<(usize, usize, Test)> {
    match *rule {
        Rule::Compare(left, comparison, right) => {
            let (a, b) = match (left.operand, right.operand) {
                (Some(a), Some(b)) => (a, b),
                (Some(only), None) | (None, Some(only)) => (only, only),
                (None, None) => return Vec::new(),
            };
            vec![(a, b, Test::Compare(left, comparison, right))]
        }
        Rule::Consecutive(ref operands) => operands
            .windows(2)
            .map(|pair| (pair[0], pair[1], Test::Follows))
            .collect(),
        Rule::Disjoint(ref operands) => {
            make_room(operands.len().pow(2) / 2 * size_of::<(usize, usize, Test)>());
            operands
                .iter()
                .array_combinations()
                .map(|[&a, &b]| (a, b, Test::Disjoint))
                .collect()
        }
        Rule::AtMost(_) => Vec::new(),
    }
}
