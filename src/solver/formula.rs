//! Linear rows over bounded natural numbers, with a weight on each variable.

use std::ops::{Add, AddAssign, Index, Mul, Sub};

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use num_integer::Integer;
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Var(u32);
entity_impl!(Var);

pub type Term = (Var, i32);

/// A linear expression.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    terms: SmallVec<[Term; 2]>,
    constant: i64,
}

impl Sum {
    pub fn is_zero(&self) -> bool {
        self.terms.is_empty() && self.constant == 0
    }

    pub fn is_one(&self) -> bool {
        self.terms.is_empty() && self.constant == 1
    }

    pub fn of<T: Into<Self>>(parts: impl IntoIterator<Item = T>) -> Self {
        parts.into_iter().fold(Self::default(), Add::add)
    }
}

impl From<Var> for Sum {
    fn from(var: Var) -> Self {
        Self { terms: smallvec![(var, 1)], constant: 0 }
    }
}

impl From<i64> for Sum {
    fn from(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }
}

impl From<Option<Var>> for Sum {
    fn from(var: Option<Var>) -> Self {
        var.map(Self::from).unwrap_or_default()
    }
}

impl From<&Self> for Sum {
    fn from(sum: &Self) -> Self {
        sum.clone()
    }
}

impl<T: Into<Self>> AddAssign<T> for Sum {
    fn add_assign(&mut self, other: T) {
        let other = other.into();
        self.terms.extend(other.terms);
        self.constant += other.constant;
    }
}

impl<T: Into<Self>> Add<T> for Sum {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        self += other;
        self
    }
}

impl<T: Into<Self>> Sub<T> for Sum {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self + other.into() * -1
    }
}

impl Mul<i32> for Sum {
    type Output = Self;

    fn mul(mut self, factor: i32) -> Self {
        self.terms.iter_mut().for_each(|term| term.1 *= factor);
        self.constant *= i64::from(factor);
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub most: u32,
    pub weight: u128,
}

/// `Σ terms ≤ limit`, with no variable twice.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub terms: &'a [Term],
    pub limit: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Formula {
    variables: PrimaryMap<Var, Variable>,
    terms: Vec<Term>,
    /// Where each row's terms end, and its limit.
    rows: Vec<(usize, i64)>,
    fixed_weight: u128,
    is_contradictory: bool,
}

impl Formula {
    pub fn flag(&mut self) -> Var {
        self.count(1)
    }

    /// A new variable from 0 to `most`.
    pub fn count(&mut self, most: u32) -> Var {
        self.variables.push(Variable { most, weight: 0 })
    }

    /// Adds `weight × sum` to the objective. No coefficient of the sum may be negative.
    pub fn charge(&mut self, sum: impl Into<Sum>, weight: u128) {
        let sum = sum.into();
        let times = |factor: i64| weight * u128::try_from(factor).expect("weights are never negative");
        self.fixed_weight += times(sum.constant);
        for (var, factor) in sum.terms {
            self.variables[var].weight += times(factor.into());
        }
    }

    /// Takes the sum's variables out of the objective.
    pub fn make_free(&mut self, sum: &Sum) {
        sum.terms.iter().for_each(|&(var, _)| self.variables[var].weight = 0);
    }

    /// Requires `lesser ≤ greater`.
    pub fn at_most(&mut self, lesser: impl Into<Sum>, greater: impl Into<Sum>) {
        let Sum { mut terms, constant } = lesser.into() - greater;
        terms.sort_unstable();
        terms.dedup_by(|next, kept| {
            if next.0 == kept.0 {
                kept.1 += next.1;
            }
            next.0 == kept.0
        });
        terms.retain(|term| term.1 != 0);
        let reach = |&(var, factor): &Term| i64::from(factor) * i64::from(self.variables[var].most);
        if terms.iter().map(|term| reach(term).max(0)).sum::<i64>() > -constant {
            self.is_contradictory |= terms.iter().map(|term| reach(term).min(0)).sum::<i64>() > -constant;
            self.terms.extend(terms);
            self.rows.push((self.terms.len(), -constant));
        }
    }

    pub fn equal(&mut self, a: impl Into<Sum>, b: impl Into<Sum>) {
        let (a, b) = (a.into(), b.into());
        self.at_most(&a, &b);
        self.at_most(b, a);
    }

    /// Roughly what a solver needs for the formula.
    pub fn estimated_bytes(&self) -> usize {
        600 * (self.variables.len() + self.rows.len()) + 150 * self.terms.len()
    }

    pub fn variables(&self) -> &PrimaryMap<Var, Variable> {
        &self.variables
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, index: usize) -> Row<'_> {
        let start = index.checked_sub(1).map_or(0, |previous| self.rows[previous].0);
        Row { terms: &self.terms[start..self.rows[index].0], limit: self.rows[index].1 }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.rows.len()).map(|index| self.row(index))
    }

    /// Whether some row fails on its own.
    pub fn is_contradictory(&self) -> bool {
        self.is_contradictory
    }

    /// The weight that every assignment has.
    pub fn fixed_weight(&self) -> u128 {
        self.fixed_weight
    }

    /// The step between any two weights.
    pub fn weight_unit(&self) -> u128 {
        self.variables.values().fold(0, |unit, variable| variable.weight.gcd(&unit)).max(1)
    }

    pub fn weigh(&self, assignment: &Assignment) -> u128 {
        let weights = self.variables.iter().map(|(var, variable)| variable.weight * u128::from(assignment[var]));
        self.fixed_weight + weights.sum::<u128>()
    }

    pub fn accepts(&self, assignment: &Assignment) -> bool {
        self.variables.iter().all(|(var, variable)| assignment[var] <= variable.most)
            && self.rows().all(|row| assignment.total(row.terms) <= row.limit)
    }
}

/// A number for each variable, 0 unless set.
#[derive(Clone, Debug, Default)]
pub struct Assignment(pub SecondaryMap<Var, u32>);

impl Assignment {
    pub fn value(&self, sum: &Sum) -> i64 {
        self.total(&sum.terms) + sum.constant
    }

    pub fn holds(&self, sum: &Sum) -> bool {
        self.value(sum) > 0
    }

    fn total(&self, terms: &[Term]) -> i64 {
        terms.iter().map(|&(var, factor)| i64::from(factor) * i64::from(self[var])).sum()
    }
}

impl Index<Var> for Assignment {
    type Output = u32;

    fn index(&self, var: Var) -> &u32 {
        &self.0[var]
    }
}

impl FromIterator<(Var, u32)> for Assignment {
    fn from_iter<I: IntoIterator<Item = (Var, u32)>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}
