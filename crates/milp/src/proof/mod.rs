//! Bounds with their reasons, as steps that a checker can follow without a solver.
//!
//! The methods are those of [`ilp`](crate::bound::ilp), less presolve and the solvers that give no
//! reasons. Nothing here has to be right: the steps are checked.

mod steps;

use cranelift_entity::{EntityRef, PrimaryMap};
use oa_core::budget::{Budget, Stopped};
use steps::Writer;
pub use steps::{Premise, Proof, ProofStep};

use crate::bound::certificate::Certificate;
use crate::bound::lagrangian::Lagrangian;
use crate::bound::tree::{Reason, Tree};
use crate::improve::cutting;
use crate::improve::lp::{Lp, LpSolution};
use crate::improve::simplex;
use crate::model::{Assignment, Formula, RowId, Var};
use crate::{Basis, Query};

const CUT_ROUNDS: usize = 30;
const MOST_NODES: usize = 5000;

pub enum Ending {
    /// The proof has reached the aim.
    Proved,
    /// The LP's optimum is below the aim, and is not whole.
    Fractional(Vec<f64>),
    /// It is below the aim.
    Assignment(Assignment),
    GaveUp,
}

/// Proves that no assignment of a formula without fixed weight weighs less than an aim.
pub struct Prover<'a> {
    formula: &'a Formula,
    lp: Lp<'a>,
    budget: &'a Budget,
    basis: &'a mut Basis,
    aim: u128,
    /// That of the highest bound so far, which stays if the prover is cut short.
    proof: &'a mut Option<Proof>,
}

impl<'a> Prover<'a> {
    /// Only infeasibility reaches the aim `u128::MAX`.
    pub fn new(
        formula: &'a Formula,
        aim: u128,
        basis: &'a mut Basis,
        proof: &'a mut Option<Proof>,
        budget: &'a Budget,
    ) -> Self {
        Self {
            lp: Lp::new(formula, basis, budget, 0),
            formula,
            budget,
            basis,
            aim,
            proof,
        }
    }

    /// Solves the LP.
    pub fn relax(&mut self) -> Result<Ending, Stopped> {
        let mut rows = self.formula.rows_by_id();
        if let Some((id, _)) = rows.find(|(_, row)| self.formula.least(row.terms) > row.limit) {
            return Ok(self.refute(vec![(id, 1)]));
        }
        let ending = self.lp.solve_below(self.aim);
        if ending == Ok(simplex::Ending::Infeasible) {
            return Ok(self.follow_ray());
        }
        // Any multipliers give a bound, so an LP that was stopped has one too.
        let mut solution = self.lp.solution();
        self.note_duals(&solution);
        if ending? == simplex::Ending::CutOff && !self.has_proved() {
            if self.lp.solve()? == simplex::Ending::Infeasible {
                return Ok(self.follow_ray());
            }
            solution = self.lp.solution();
            self.note_duals(&solution);
        }
        *self.basis = self.lp.basis();
        Ok(self.ending(&solution.point))
    }

    /// Adds Gomory cuts. It follows [`Self::relax`].
    pub fn cut(&mut self) -> Result<Ending, Stopped> {
        let (aim, basis) = (self.aim, Some(&mut *self.basis));
        let solution = cutting::tighten(&mut self.lp, CUT_ROUNDS, 0, basis, |bound| bound < aim)?;
        self.note_duals(&solution);
        if !self.has_proved() && self.lp.solve()? == simplex::Ending::Infeasible {
            return Ok(self.follow_ray());
        }
        Ok(self.ending(&solution.point))
    }

    /// Solves Lagrangian subproblems, and then branches. It follows [`Self::cut`], and its ending is
    /// not fractional.
    pub fn branch(&mut self) -> Result<Ending, Stopped> {
        let mut solution = self.lp.solution();
        let mut formula = self.formula.clone();
        let mut rows: PrimaryMap<RowId, RowId> = formula.row_ids().collect();
        for id in cutting::binding(&self.lp, &mut solution) {
            let (cut, label) = self.lp.cut(id);
            formula.push_cut(&cut, label);
            rows.push(id);
        }
        if let Some(ending) = self.solve_subproblems(&formula, &rows, &solution)? {
            return Ok(ending);
        }
        let mut query = self.query(self.aim);
        (query.enough, query.basis) = (u128::MAX, Some(&mut *self.basis));
        let mut tree = Tree::new(&formula, &query);
        tree.keeps_reasons = true;
        let searched = tree.search(&mut query, MOST_NODES);
        if let Some((bound, reason)) = tree.proved.take() {
            let mut writer = Writer::new(&self.lp, &rows);
            writer.whole(&reason);
            self.offer(writer.finish(bound));
        }
        searched?;
        Ok(match tree.best {
            _ if self.has_proved() => Ending::Proved,
            Some(best) => Ending::Assignment(best),
            None => Ending::GaveUp,
        })
    }

    fn query(&self, ceiling: u128) -> Query<'a> {
        Query {
            ceiling,
            ..Query::new(self.budget, 0)
        }
    }

    fn solve_subproblems(
        &mut self,
        formula: &Formula,
        rows: &PrimaryMap<RowId, RowId>,
        solution: &LpSolution,
    ) -> Result<Option<Ending>, Stopped> {
        let (query, mut lagrangian) = (self.query(u128::MAX), Lagrangian::new(formula, solution));
        while lagrangian.kept_rows() <= formula.row_count() / 2 {
            let found = lagrangian.assignment(&query, false)?;
            if let Some(found) = found.filter(|found| formula.weigh(found) < self.aim) {
                return Ok(Some(Ending::Assignment(found)));
            }
            if lagrangian.bound(&query)? >= self.aim && self.aim < u128::MAX {
                self.prove_subproblems(formula, rows, &lagrangian)?;
                return Ok(self.has_proved().then_some(Ending::Proved));
            }
            if !lagrangian.grow() && !lagrangian.deepen() {
                break;
            }
        }
        Ok(None)
    }

    /// Searches each subproblem again, for the reasons of its bound.
    fn prove_subproblems(
        &mut self,
        formula: &Formula,
        rows: &PrimaryMap<RowId, RowId>,
        lagrangian: &Lagrangian,
    ) -> Result<(), Stopped> {
        let certificate = lagrangian.certificate();
        let (mut writer, mut lemmas, mut total) = (Writer::new(&self.lp, rows), Vec::new(), 0);
        for (part, bound) in lagrangian.subproblems().filter(|&(_, bound)| bound > 0) {
            let mut query = self.query(bound.min(certificate.remainder_for(self.aim) - total));
            let mut tree = Tree::new(&part.formula, &query);
            tree.keeps_reasons = true;
            tree.search(&mut query, MOST_NODES)?;
            if let Some((bound, reason)) = tree.proved {
                lemmas.push(writer.lemma(formula, certificate, part, bound, &reason));
                total += bound;
            }
            if certificate.bound_with(total) >= self.aim {
                break;
            }
        }
        writer.sum(certificate, &lemmas);
        self.offer(writer.finish(certificate.bound_with(total)));
        Ok(())
    }

    fn has_proved(&self) -> bool {
        self.proof.as_ref().is_some_and(|own| own.bound >= self.aim)
    }

    fn ending(&self, point: &PrimaryMap<Var, f64>) -> Ending {
        let nearest = Assignment::nearest(point);
        if self.has_proved() {
            Ending::Proved
        } else if self.formula.accepts(&nearest) && self.formula.weigh(&nearest) < self.aim {
            Ending::Assignment(nearest)
        } else {
            Ending::Fractional(point.values().copied().collect())
        }
    }

    fn follow_ray(&mut self) -> Ending {
        let ray = Certificate::of_ray(self.lp.formula(), &self.lp.dual_ray());
        if ray.bound() == 0 {
            return Ending::GaveUp;
        }
        self.refute(ray.multipliers().to_vec())
    }

    fn refute(&mut self, rows: Vec<(RowId, i128)>) -> Ending {
        self.note_sum(u128::MAX, false, rows);
        Ending::Proved
    }

    fn note_duals(&mut self, solution: &LpSolution) {
        let mut multipliers = solution.multipliers.clone();
        // Cuts may have come since.
        while multipliers.next_key().index() < self.lp.formula().row_count() {
            multipliers.push(0.0);
        }
        let certificate = Certificate::new(self.lp.formula(), solution.unit, &multipliers);
        self.note_sum(
            certificate.bound(),
            true,
            certificate.multipliers().to_vec(),
        );
    }

    fn note_sum(&mut self, bound: u128, is_weighed: bool, rows: Vec<(RowId, i128)>) {
        let all = self.lp.formula().row_ids().collect();
        let mut writer = Writer::new(&self.lp, &all);
        writer.whole(&Reason::Sum {
            is_weighed,
            rows,
            decisions: Vec::new(),
        });
        self.offer(writer.finish(bound));
    }

    fn offer(&mut self, proof: Proof) {
        if proof.bound > self.proof.as_ref().map_or(0, |own| own.bound) {
            *self.proof = Some(proof);
        }
    }
}
