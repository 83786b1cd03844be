//! Linear rows over bounded natural numbers, with a weight on each variable.

use std::hash::{BuildHasher, Hash};

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use itertools::Itertools;
use num_integer::Integer;
use oa_core::budget::checkpoint;
use rustc_hash::FxBuildHasher;

use super::{Assignment, Domain, Domains, Sum, Term, Var};
use crate::bound::gomory::Cut;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(u32);
entity_impl!(RowId);

/// Tells which variables and rows of two similar formulas correspond. A wrong match only costs
/// time.
pub type Label = u64;

/// An integer from 0 to `most`, each unit of which weighs `weight`.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub most: u32,
    pub weight: u128,
    pub label: Label,
}

/// `Σ terms ≤ limit`, with no variable twice.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub terms: &'a [Term],
    pub limit: i64,
    /// Whether an LP gets it only once it is broken. It binds an assignment like any other.
    pub is_lazy: bool,
    /// A large LP gets the hottest rows first, so that it has most of its bound early.
    pub heat: u8,
    pub label: Label,
}

impl Row<'_> {
    pub fn vars(self) -> impl Iterator<Item = Var> {
        self.terms.iter().map(|&(var, _)| var)
    }
}

#[derive(Clone, Copy, Debug)]
struct StoredRow {
    /// Where its terms end.
    end: usize,
    limit: i64,
    is_lazy: bool,
    heat: u8,
    label: Label,
}

/// No weight is negative, which every bound relies on.
#[derive(Clone, Debug, Default)]
pub struct Formula {
    variables: PrimaryMap<Var, Variable>,
    terms: Vec<Term>,
    rows: PrimaryMap<RowId, StoredRow>,
    /// Those of the latest variable and the latest row.
    variable_label: Label,
    row_label: Label,
    heat: u8,
    fixed_weight: u128,
    is_contradictory: bool,
}

impl Formula {
    /// Labels the variables and rows that follow by this, and by their order.
    pub fn topic(&mut self, topic: impl Hash) {
        let label = FxBuildHasher
            .hash_one(topic)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (self.variable_label, self.row_label) = (label, label);
    }

    /// Says how often the code runs that the following rows are about. See [`Row::heat`].
    pub fn set_frequency(&mut self, freq: u64) {
        self.heat = (u64::BITS - freq.leading_zeros()) as u8;
    }

    pub(super) fn push_variable(&mut self, variable: Variable) -> Var {
        checkpoint(1);
        self.variables.push(variable)
    }

    pub(super) fn push_row(&mut self, row: Row) {
        self.terms.extend(row.terms);
        self.rows.push(StoredRow {
            end: self.terms.len(),
            limit: row.limit,
            is_lazy: row.is_lazy,
            heat: row.heat,
            label: row.label,
        });
    }

    pub(crate) fn push_cut(&mut self, cut: &Cut, label: Label) -> RowId {
        let id = self.rows.next_key();
        self.push_row(Row {
            terms: &cut.terms,
            limit: cut.limit,
            is_lazy: false,
            heat: u8::MAX,
            label,
        });
        id
    }

    fn domain(&self, var: Var) -> Domain {
        Domain::new(0, self.variables[var].most)
    }

    pub(crate) fn domains(&self) -> Domains {
        self.variables.keys().map(|var| self.domain(var)).collect()
    }

    /// The least that some terms can sum to.
    pub(crate) fn least(&self, terms: &[Term]) -> i64 {
        let least = |&(var, factor): &Term| self.domain(var).least_product(factor);
        terms.iter().map(least).sum()
    }

    /// The most that some terms can sum to.
    fn most(&self, terms: &[Term]) -> i64 {
        let most = |&(var, factor): &Term| self.domain(var).most_product(factor);
        terms.iter().map(most).sum()
    }

    pub fn most_of(&self, sum: &Sum) -> i64 {
        self.most(&sum.terms) + sum.constant
    }

    /// A new variable that is 0 or 1.
    pub fn flag(&mut self) -> Var {
        self.count(1)
    }

    /// A new variable from 0 to `most`.
    pub fn count(&mut self, most: u32) -> Var {
        self.variable_label = self.variable_label.wrapping_add(1);
        self.push_variable(Variable {
            most,
            weight: 0,
            label: self.variable_label,
        })
    }

    /// Exactly one of some alternatives, each at a weight. The lightest is what the others leave.
    pub fn one_of(&mut self, weights: &[u128]) -> Vec<Sum> {
        let Some(lightest) = weights.iter().position_min() else {
            // One of none cannot be taken.
            self.at_most(1, 0);
            return Vec::new();
        };
        let mut taken = vec![Sum::default(); weights.len()];
        for index in (0..weights.len()).filter(|&index| index != lightest) {
            taken[index] = self.flag().into();
            self.charge(&taken[index], weights[index] - weights[lightest]);
        }
        self.charge(1, weights[lightest]);
        taken[lightest] = Sum::from(1) - Sum::of(&taken);
        self.at_most(0, &taken[lightest]);
        taken
    }

    /// Adds `weight × sum` to the objective. No coefficient of the sum may be negative.
    pub fn charge(&mut self, sum: impl Into<Sum>, weight: u128) {
        let sum = sum.into();
        let times =
            |factor: i64| weight * u128::try_from(factor).expect("weights are never negative");
        self.fixed_weight += times(sum.constant);
        for (var, factor) in sum.terms {
            self.variables[var].weight += times(factor.into());
        }
    }

    /// Divides every weight, rounding down.
    pub fn divide_weights(&mut self, divisor: u128) {
        self.fixed_weight /= divisor;
        for variable in self.variables.values_mut() {
            variable.weight /= divisor;
        }
    }

    /// Takes the sum's variables out of the objective.
    pub fn make_free(&mut self, sum: &Sum) {
        for &(var, _) in &sum.terms {
            self.variables[var].weight = 0;
        }
    }

    /// Requires `lesser ≤ greater`.
    pub fn at_most(&mut self, lesser: impl Into<Sum>, greater: impl Into<Sum>) {
        self.require(lesser.into() - greater, false);
    }

    /// [`Self::at_most`], for a row that seldom binds. An LP gets it only once it is broken.
    pub fn lazily_at_most(&mut self, lesser: impl Into<Sum>, greater: impl Into<Sum>) {
        self.require(lesser.into() - greater, true);
    }

    /// Requires `excess ≤ 0`.
    fn require(&mut self, excess: Sum, is_lazy: bool) {
        let (mut terms, limit) = (excess.terms, -excess.constant);
        checkpoint(1 + terms.len());
        terms.sort_unstable();
        terms.dedup_by(|(var, factor), (kept_var, kept_factor)| {
            if var == kept_var {
                *kept_factor += *factor;
            }
            var == kept_var
        });
        terms.retain(|&mut (_, factor)| factor != 0);
        self.row_label = self.row_label.wrapping_add(1);
        let can_fail = self.most(&terms) > limit;
        if can_fail {
            self.is_contradictory |= self.least(&terms) > limit;
            self.push_row(Row {
                terms: &terms,
                limit,
                is_lazy,
                heat: self.heat,
                label: self.row_label,
            });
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

    /// Roughly what it takes itself, with the copies that presolve makes.
    pub fn own_bytes(&self) -> usize {
        self.estimated_bytes() / 4
    }

    pub fn variables(&self) -> &PrimaryMap<Var, Variable> {
        &self.variables
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, id: RowId) -> Row<'_> {
        checkpoint(1);
        let start = match id.index() {
            0 => 0,
            index => self.rows[RowId::new(index - 1)].end,
        };
        let stored = &self.rows[id];
        Row {
            terms: &self.terms[start..stored.end],
            limit: stored.limit,
            is_lazy: stored.is_lazy,
            heat: stored.heat,
            label: stored.label,
        }
    }

    pub fn row_ids(&self) -> impl Iterator<Item = RowId> + use<> {
        self.rows.keys()
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.row_ids().map(|id| self.row(id))
    }

    pub fn rows_by_id(&self) -> impl Iterator<Item = (RowId, Row<'_>)> {
        self.row_ids().map(|id| (id, self.row(id)))
    }

    /// Whether some row fails on its own.
    pub fn is_contradictory(&self) -> bool {
        self.is_contradictory
    }

    /// The weight that every assignment has.
    pub fn fixed_weight(&self) -> u128 {
        self.fixed_weight
    }

    /// The greatest common divisor of the variables' weights, or 1 if all are 0.
    pub fn weight_unit(&self) -> u128 {
        let weights = self.variables.values().map(|variable| variable.weight);
        let distinct = weights.filter(|&weight| weight > 0).dedup();
        distinct.fold(0, |unit, weight| weight.gcd(&unit)).max(1)
    }

    pub fn weigh(&self, assignment: &Assignment) -> u128 {
        let weights = self
            .variables
            .iter()
            .map(|(var, variable)| variable.weight * u128::from(assignment[var]));
        self.fixed_weight + weights.sum::<u128>()
    }

    /// Whether the assignment keeps every domain and every row, lazy ones too.
    pub fn accepts(&self, assignment: &Assignment) -> bool {
        let is_in_domain = |(var, variable): (Var, &Variable)| assignment[var] <= variable.most;
        let holds = |row: Row| assignment.total(row.terms) <= row.limit;
        self.variables.iter().all(is_in_domain) && self.rows().all(holds)
    }
}
