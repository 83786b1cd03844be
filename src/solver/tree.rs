//! A short depth-first branch and bound on one warm LP. Where few nodes are needed it is far quicker than
//! HiGHS's own, and each bound that prunes is certified.

use cranelift_entity::EntityRef;

use super::certificate::Certificate;
use super::highs::{Basis, Ending, Highs};
use super::locality::TOLERANCE;
use super::presolve::{Ranges, full_ranges};
use super::{Assignment, Formula, Query, Var};
use crate::budget::Stopped;

/// After so many nodes, cuts and better branching are likely to pay.
const MOST_NODES: usize = 60;

pub struct Tree<'a> {
    formula: &'a Formula,
    highs: Highs<'a>,
    ranges: Ranges,
    unit: u128,
    nodes: usize,
    /// The weight of the best, or else the query's ceiling.
    pub ceiling: u128,
    pub best: Option<Assignment>,
}

impl<'a> Tree<'a> {
    /// The formula has no fixed weight.
    pub fn new(formula: &'a Formula, query: &Query) -> Option<Self> {
        let highs =
            Highs::relaxed(formula, query.basis.as_deref().unwrap_or(&Basis::default()), query.budget, query.seed)?;
        Some(Self {
            formula,
            highs,
            ranges: full_ranges(formula),
            unit: formula.weight_unit(),
            nodes: 0,
            ceiling: query.ceiling,
            best: None,
        })
    }

    /// Returns whether that answers the query.
    pub fn search(&mut self, query: &mut Query) -> Result<bool, Stopped> {
        self.nodes += 1;
        match self.highs.solve_with_lazy_rows()? {
            Ending::Optimal => {}
            ending => return Ok(ending == Ending::Infeasible),
        }
        let (point, multipliers) = self.highs.solution();
        let bound =
            Certificate::new(self.formula, self.unit, multipliers.into_iter()).bound_within(self.formula, &self.ranges);
        if self.nodes == 1 {
            (query.on_bound)(bound.min(self.ceiling));
        }
        let fraction = |var: Var| (point[var.index()] - point[var.index()].round()).abs();
        let fractional = self.formula.variables().iter().filter(|&(var, _)| fraction(var) > TOLERANCE);
        let stake = |(var, weight): &(Var, u128)| fraction(*var) * (*weight as f64 + 1.0);
        let chosen = fractional.map(|(var, data)| (var, data.weight)).max_by(|a, b| stake(a).total_cmp(&stake(b)));
        if let Some(found) = chosen
            .is_none()
            .then(|| self.highs.rounded())
            .flatten()
            .filter(|found| self.formula.weigh(found) < self.ceiling)
        {
            (self.ceiling, self.best) = (self.formula.weigh(&found), Some(found));
        }
        let is_closed =
            |tree: &Self, query: &Query| bound >= tree.ceiling || (tree.best.is_some() && tree.ceiling <= query.enough);
        let Some((var, _)) = chosen.filter(|_| self.nodes < MOST_NODES) else { return Ok(is_closed(self, query)) };

        let ([least, most], value) = (self.ranges[var.index()], point[var.index()]);
        let below = (value as u32).clamp(least, most.max(least + 1) - 1);
        let mut halves = [[least, below], [(below + 1).min(most), most]];
        if value - f64::from(below) > 0.5 {
            halves.reverse();
        }
        for half in halves {
            if !is_closed(self, query) {
                self.set_range(var, half);
                if !self.search(query)? {
                    return Ok(false);
                }
            }
        }
        self.set_range(var, [least, most]);
        Ok(true)
    }

    fn set_range(&mut self, var: Var, range: [u32; 2]) {
        self.ranges[var.index()] = range;
        self.highs.set_range(var, range);
    }
}
