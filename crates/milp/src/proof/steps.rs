//! Writes reasons out as steps.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::{EntityRef, PrimaryMap};
use num_integer::Integer;

use crate::bound::certificate::{Certificate, DENOMINATOR, Decision, GRAIN};
use crate::bound::tree::Reason;
use crate::improve::lp::Lp;
use crate::model::{Formula, Part, RowId, Var};

/// No assignment weighs less than the bound, which is `u128::MAX` if there is none. The steps start
/// under the assumption that one does, and the last one refutes that.
pub struct Proof {
    pub bound: u128,
    pub steps: Vec<ProofStep>,
}

pub enum ProofStep {
    /// `Σ terms ≤ limit`
    Assume {
        terms: Vec<(Var, i128)>,
        limit: i128,
    },
    /// Their sum fails for all values of the variables. That closes the latest open assumption,
    /// whose step stands for its negation from then on.
    Refute(Vec<(Premise, i128)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Premise {
    /// The weight is below the bound, and a multiple of the variables' common divisor.
    Weight,
    /// By its position in the formula.
    Row(usize),
    Step(usize),
}

/// How the formula that a reason is about lies in the whole.
struct Scope<'a> {
    /// What stands for its aim, and how much of that is one unit of its weights.
    aim: (Premise, i128),
    part: Option<(&'a Part, &'a Formula, &'a Certificate)>,
    /// The steps of the decisions, by depth.
    decisions: BTreeMap<usize, usize>,
}

impl Scope<'_> {
    /// `factor × var` in the whole's terms, as a term and a constant.
    fn lift(&self, var: Var, factor: i128) -> ((Var, i128), i128) {
        let Some((part, whole, certificate)) = self.part else {
            return ((var, factor), 0);
        };
        let origin = part.variables[var];
        // The part's variable is the distance from one end.
        let end = i128::from(certificate.distance(whole, origin, 0));
        (
            (origin, if end > 0 { -factor } else { factor }),
            factor * end,
        )
    }
}

pub struct Writer<'a> {
    /// It has the cuts.
    lp: &'a Lp<'a>,
    /// The LP's row for each that the reasons name.
    rows: &'a PrimaryMap<RowId, RowId>,
    steps: Vec<ProofStep>,
}

impl<'a> Writer<'a> {
    pub fn new(lp: &'a Lp<'a>, rows: &'a PrimaryMap<RowId, RowId>) -> Self {
        let steps = Vec::new();
        Self { lp, rows, steps }
    }

    fn unit(&self) -> i128 {
        self.lp.formula().weight_unit() as i128
    }

    /// The last steps, from a reason about the whole formula.
    pub fn whole(&mut self, reason: &Reason) {
        let mut scope = Scope {
            aim: (Premise::Weight, self.unit()),
            part: None,
            decisions: BTreeMap::new(),
        };
        self.reason(&mut scope, reason);
    }

    /// Derives that a subproblem weighs at least its bound. Returns that step, and its multiplier in
    /// the [sum](Self::sum).
    pub fn lemma(
        &mut self,
        whole: &Formula,
        certificate: &Certificate,
        part: &Part,
        bound: u128,
        reason: &Reason,
    ) -> (usize, i128) {
        let (step, unit) = (self.steps.len(), part.formula.weight_unit());
        let mut scope = Scope {
            aim: (Premise::Step(step), 1),
            part: Some((part, whole, certificate)),
            decisions: BTreeMap::new(),
        };
        let weights = part
            .formula
            .variables()
            .iter()
            .filter(|own| own.1.weight > 0);
        let terms = weights.map(|(var, own)| (var, (own.weight / unit) as i128));
        self.assume(&scope, terms, bound.div_ceil(unit) as i128 - 1);
        self.reason(&mut scope, reason);
        (step, (unit * GRAIN) as i128)
    }

    /// The last step, from a Lagrangian relaxation.
    pub fn sum(&mut self, certificate: &Certificate, lemmas: &[(usize, i128)]) {
        let rows = certificate.multipliers().iter();
        let rows = rows.map(|&(id, own)| (Premise::Row(self.rows[id].index()), own));
        let lemmas = lemmas.iter().map(|&(step, own)| (Premise::Step(step), own));
        let premises = rows.chain(lemmas).collect();
        self.refute(Some((Premise::Weight, self.unit())), premises);
    }

    fn assume(&mut self, scope: &Scope, terms: impl Iterator<Item = (Var, i128)>, mut limit: i128) {
        let mut lifted = Vec::new();
        for (var, factor) in terms {
            let (term, constant) = scope.lift(var, factor);
            lifted.push(term);
            limit -= constant;
        }
        self.steps.push(ProofStep::Assume {
            terms: lifted,
            limit,
        });
    }

    fn reason(&mut self, scope: &mut Scope, reason: &Reason) {
        match reason {
            Reason::Sum {
                is_weighed,
                rows,
                decisions,
            } => {
                let row = |id: RowId| self.rows[scope.part.map_or(id, |(part, ..)| part.rows[id])];
                let rows = rows
                    .iter()
                    .map(|&(id, own)| (Premise::Row(row(id).index()), own));
                let decided =
                    |&(depth, own): &(usize, i128)| (Premise::Step(scope.decisions[&depth]), own);
                let premises = rows.chain(decisions.iter().map(decided)).collect();
                self.refute(is_weighed.then_some(scope.aim), premises);
            }
            Reason::Branch(depth, Decision { var, before, after }, sides) => {
                scope.decisions.insert(*depth, self.steps.len());
                let (factor, limit) = match after.most < before.most {
                    true => (1, i128::from(after.most)),
                    false => (-1, -i128::from(after.least)),
                };
                self.assume(scope, [(*var, factor)].into_iter(), limit);
                self.reason(scope, &sides[0]);
                self.reason(scope, &sides[1]);
            }
        }
    }

    /// The multipliers count in `DENOMINATOR`ths of the aim's unit.
    fn refute(&mut self, aim: Option<(Premise, i128)>, mut premises: Vec<(Premise, i128)>) {
        if let Some((aim, unit)) = aim {
            for (_, multiplier) in &mut premises {
                *multiplier = multiplier.saturating_mul(unit);
            }
            premises.push((aim, DENOMINATOR));
        }
        self.steps.push(in_lowest_terms(premises));
    }

    /// Puts the derivations of the cuts in front.
    pub fn finish(mut self, bound: u128) -> Proof {
        let (formula, own_rows) = (self.lp.formula(), self.lp.own_rows());
        let mut pending: BTreeSet<usize> = self.steps.iter().flat_map(rows_of).collect();
        let mut derivations = Vec::new();
        // A cut rests on earlier rows.
        while let Some(row) = pending.pop_last().filter(|&row| row >= own_rows) {
            let origin = self
                .lp
                .origin(RowId::new(row))
                .expect("the last rows are cuts");
            let split = origin.split(formula);
            let sources = split.sides.iter().flat_map(|side| &side.1);
            pending.extend(sources.map(|(id, _)| id.index()));
            derivations.push((row, split));
        }
        let (mut steps, mut step_of_cut) = (Vec::new(), BTreeMap::new());
        for (row, split) in derivations.into_iter().rev() {
            let (cut, first) = (formula.row(RowId::new(row)), steps.len());
            step_of_cut.insert(row, first);
            steps.push(ProofStep::Assume {
                terms: cut
                    .terms
                    .iter()
                    .map(|&(var, factor)| (var, (-factor).into()))
                    .collect(),
                limit: (!cut.limit).into(),
            });
            steps.push(ProofStep::Assume {
                terms: split.terms,
                limit: split.limit,
            });
            for (multiplier, rows) in split.sides {
                let rows = rows
                    .into_iter()
                    .map(|(id, own)| (Premise::Row(id.index()), own));
                let assumed = [
                    (Premise::Step(first), split.divisor),
                    (Premise::Step(first + 1), multiplier),
                ];
                steps.push(in_lowest_terms(rows.chain(assumed).collect()));
            }
        }
        let shift = steps.len();
        for premise in self.steps.iter_mut().flat_map(premises_of) {
            if let Premise::Step(step) = premise {
                *step += shift;
            }
        }
        steps.append(&mut self.steps);
        for premise in steps.iter_mut().flat_map(premises_of) {
            if let Premise::Row(row) = *premise
                && row >= own_rows
            {
                *premise = Premise::Step(step_of_cut[&row]);
            }
        }
        Proof { bound, steps }
    }
}

fn in_lowest_terms(mut premises: Vec<(Premise, i128)>) -> ProofStep {
    premises.retain(|&(_, multiplier)| multiplier > 0);
    let divisor = premises.iter().fold(0, |all, (_, own)| own.gcd(&all));
    for (_, multiplier) in &mut premises {
        *multiplier /= divisor;
    }
    ProofStep::Refute(premises)
}

fn premises_of(step: &mut ProofStep) -> impl Iterator<Item = &mut Premise> {
    let premises = match step {
        ProofStep::Assume { .. } => &mut [][..],
        ProofStep::Refute(premises) => premises,
    };
    premises.iter_mut().map(|(premise, _)| premise)
}

/// The rows that a step rests on.
pub fn rows_of(step: &ProofStep) -> impl Iterator<Item = usize> {
    let premises = match step {
        ProofStep::Assume { .. } => &[][..],
        ProofStep::Refute(premises) => premises,
    };
    premises.iter().filter_map(|own| match own.0 {
        Premise::Row(row) => Some(row),
        _ => None,
    })
}
