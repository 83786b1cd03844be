//! Checks the steps of a proof, in integers.
//!
//! The proof starts under the assumption that some allocation breaks the claim. Each `assume` opens
//! one more. Each `refute` shows that what is in force cannot all hold, and so closes the latest
//! assumption: its negation is in force from then on, and what was derived under it is not. The last
//! step closes the first assumption.

use std::collections::BTreeMap;

use num_integer::Integer;

use crate::declarations::Checker;
use crate::facts::{FactData, Sum};
use crate::flaw::{Flaw, Result, each, get, require};
use crate::format::{Certificate, Claim, Step};
use crate::routes::PARTS;

/// `Σ factor × fact ≤ limit`, with the facts' positions.
struct Inequality {
    terms: Vec<(usize, i128)>,
    limit: i128,
}

struct Proof<'a> {
    checker: &'a Checker<'a>,
    facts: Vec<FactData>,
    rows: Vec<Sum>,
    /// The position of each entry of the certificate's `facts`.
    named: Vec<usize>,
    /// The most that the facts weigh in an allocation that breaks the claim. `None` for any.
    heaviest: Option<i128>,
    /// For each step so far, what it has put in force, if that still is.
    in_force: Vec<Option<Inequality>>,
    /// The steps that are in force, and whether each is an open assumption.
    stack: Vec<(usize, bool)>,
    is_complete: bool,
}

fn exactly(number: Option<i128>) -> Result<i128> {
    number.ok_or_else(|| Flaw::new("a number is too large"))
}

/// `sum + a × b`
fn add_product(sum: i128, a: i128, b: i128) -> Result<i128> {
    exactly(a.checked_mul(b).and_then(|product| sum.checked_add(product)))
}

pub(crate) fn check(checker: &Checker, certificate: &Certificate) -> Result<()> {
    let (mut rows, mut named) = (Vec::new(), Vec::new());
    each("rows", &certificate.rows, |rule| {
        rows.push(checker.row(rule)?);
        Ok(())
    })?;
    each("facts", &certificate.facts, |fact| {
        let position = checker.facts.borrow().positions.get(fact).copied();
        named.push(position.ok_or_else(|| Flaw::new("no row has this fact"))?);
        Ok(())
    })?;
    let facts = checker.facts();
    let mut heaviest = None;
    if let Claim::Bound(bound) = certificate.claim {
        let cheaper = (i128::from(bound) - 1) * PARTS as i128;
        let left = cheaper - checker.fixed_weight()? as i128;
        // The facts are whole numbers, so their weight is a multiple of this.
        let unit = facts.iter().fold(0, |unit, own| own.weight.gcd(&unit)).max(1);
        heaviest = Some(left - left.rem_euclid(unit as i128));
    }
    let mut proof = Proof {
        checker,
        facts,
        rows,
        named,
        heaviest,
        in_force: Vec::new(),
        stack: Vec::new(),
        is_complete: false,
    };
    each("steps", &certificate.steps, |step| proof.step(step))?;
    require(proof.is_complete, "the steps end before the claim is proved")
}

impl Proof<'_> {
    fn step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Assume { terms, limit } => {
                let resolve =
                    |&(fact, factor): &(usize, i128)| Ok((*get(&self.named, fact)?, factor));
                let terms = terms.iter().map(resolve).collect::<Result<_>>()?;
                self.stack.push((self.in_force.len(), true));
                self.in_force.push(Some(Inequality { terms, limit: *limit }));
            }
            Step::Refute { cost, rows, steps } => {
                self.refute(*cost, rows, steps)?;
                self.in_force.push(None);
                self.close()?;
            }
        }
        Ok(())
    }

    /// The weighted sum of the inequalities fails even where each fact is at its more favourable end.
    fn refute(&self, cost: i128, rows: &[(usize, i128)], steps: &[(usize, i128)]) -> Result<()> {
        let multipliers = rows.iter().chain(steps).map(|&(_, multiplier)| multiplier);
        require(multipliers.chain([cost]).all(|own| own >= 0), "a multiplier is negative")?;
        require(cost == 0 || self.heaviest.is_some(), "infeasibility cannot rest on the cost")?;
        let mut limit = add_product(0, cost, self.heaviest.unwrap_or(0))?;
        let mut factors = BTreeMap::new();
        let mut add = |fact: usize, factor: i128, multiplier: i128| {
            let sum = factors.entry(fact).or_insert(0);
            *sum = add_product(*sum, factor, multiplier)?;
            self.checker.spend(8)
        };
        for &(row, multiplier) in rows {
            let row = get(&self.rows, row)?;
            limit = add_product(limit, (-row.constant).into(), multiplier)?;
            for &(fact, factor) in &row.terms {
                add(fact, factor.into(), multiplier)?;
            }
        }
        for &(step, multiplier) in steps {
            let own = get(&self.in_force, step)?.as_ref();
            let own = own.ok_or_else(|| Flaw::new("it rests on a step that is not in force"))?;
            limit = add_product(limit, own.limit, multiplier)?;
            for &(fact, factor) in &own.terms {
                add(fact, factor, multiplier)?;
            }
        }
        // A fact that is in no premise has no negative factor, so it is best at 0.
        let mut least = 0;
        for (fact, factor) in factors {
            let FactData { most, weight, .. } = self.facts[fact];
            let factor = add_product(factor, cost, weight as i128)?;
            least = add_product(least, factor.min(0), most.into())?;
        }
        require(least > limit, "the sum is no contradiction")
    }

    fn close(&mut self) -> Result<()> {
        while let Some((step, is_open)) = self.stack.pop() {
            let Some(mut assumed) = self.in_force[step].take().filter(|_| is_open) else {
                continue;
            };
            // Whole numbers that are not at most the limit are at least one more.
            for term in &mut assumed.terms {
                term.1 = exactly(term.1.checked_neg())?;
            }
            assumed.limit = !assumed.limit;
            self.in_force[step] = Some(assumed);
            self.stack.push((step, false));
            return Ok(());
        }
        self.is_complete = true;
        Ok(())
    }
}
