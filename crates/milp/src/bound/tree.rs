//! Depth-first branch and bound on one warm LP. Each bound or infeasibility that prunes is
//! certified.
//!
//! A certificate also shows which decisions it needs. That is its **conflict**, and the search jumps
//! back over all others, so fractions that have nothing to do with each other do not multiply.
//!
//! The search runs in **passes**, each of a limited number of nodes, and branches on what the
//! earlier ones have shown to matter. Every other pass aims just above the bound, which rises if
//! nothing is there.

use std::collections::BTreeSet;

use itertools::Itertools;
use oa_core::budget::Stopped;

use super::certificate::{Certificate, Decision};
use crate::Query;
use crate::improve::lp::{Basis, Lp, LpSolution};
use crate::improve::simplex::Ending;
use crate::improve::variable_selection::{Branch, Experience, Side};
use crate::model::{Assignment, Domain, Domains, Formula, RowId, Var};

const FIRST_PASS_NODES: usize = 50;
/// A first dive goes on to its end, if that is no deeper.
const DEEPEST: usize = 2000;
/// After a pass that raises the bound, the next aims at least one part in so many of the gap higher.
const PARTS_OF_GAP: u128 = 32;

struct Conflict {
    /// Those of some decisions, under which no assignment is below the aim.
    depths: BTreeSet<usize>,
    /// Why, if the tree keeps reasons.
    reason: Option<Reason>,
}

/// Why no assignment is below the aim, under some decisions.
pub enum Reason {
    /// The rows and the decisions at some depths contradict each other, or the aim if it is weighed.
    Sum {
        is_weighed: bool,
        rows: Vec<(RowId, i128)>,
        decisions: Vec<(usize, i128)>,
    },
    /// For each side of the decision at this depth. The first side is the decision's.
    Branch(usize, Decision, Box<[Reason; 2]>),
}

enum Node {
    Closed(Conflict),
    Open(Branch),
    /// Floating point has failed.
    Lost,
}

pub struct Tree<'a> {
    formula: &'a Formula,
    lp: Lp<'a>,
    experience: Experience,
    /// The way to the node at hand, and its domains.
    decisions: Vec<Decision>,
    domains: Domains,
    nodes: usize,
    /// When the pass ends. The first one meets a leaf before it does.
    last_node: usize,
    has_met_leaf: bool,
    is_lost: bool,
    /// The pass looks for what is lighter. It only falls during one, so conflicts stay true.
    aim: u128,
    enough: u128,
    /// The weight of the best, or else the query's ceiling.
    pub ceiling: u128,
    pub best: Option<Assignment>,
    pub keeps_reasons: bool,
    /// The highest bound so far, with its reason.
    pub proved: Option<(u128, Reason)>,
}

impl<'a> Tree<'a> {
    /// The formula has no fixed weight.
    pub fn new(formula: &'a Formula, query: &Query) -> Self {
        assert_eq!(formula.fixed_weight(), 0);
        let cold = Basis::default();
        let basis = query.basis.as_deref().unwrap_or(&cold);
        Self {
            formula,
            lp: Lp::new(formula, basis, query.budget, query.seed),
            experience: Experience::default(),
            decisions: Vec::new(),
            domains: formula.domains(),
            nodes: 0,
            last_node: 0,
            has_met_leaf: false,
            is_lost: false,
            aim: query.ceiling,
            enough: query.enough,
            ceiling: query.ceiling,
            best: None,
            keeps_reasons: false,
            proved: None,
        }
    }

    /// Returns whether the best answers the query. Otherwise the search has given up, at the
    /// latest in the pass that goes past so many nodes.
    pub fn search(&mut self, query: &mut Query, most_nodes: usize) -> Result<bool, Stopped> {
        match self.visit()? {
            Node::Closed(conflict) => {
                self.note(conflict);
                return Ok(true);
            }
            Node::Lost => return Ok(self.has_enough()),
            Node::Open(_) => {}
        }
        let root = self.lp.solution();
        let certificate = self.certify(&root);
        let mut bound = certificate.bound();
        let reason = self
            .conflict(&certificate, bound, true)
            .and_then(|own| own.reason);
        self.proved = reason.map(|reason| (bound, reason));
        (query.on_bound)(bound.min(self.ceiling));
        let (mut nodes, mut step, mut is_near) = (FIRST_PASS_NODES, root.unit, false);
        while bound < self.ceiling && !self.has_enough() {
            if self.is_lost || self.nodes > most_nodes {
                return Ok(false);
            }
            self.aim = self.ceiling;
            if is_near {
                self.aim = self.aim.min(bound.saturating_add(step));
            }
            self.last_node = self.nodes + nodes;
            let node = self.visit()?;
            if let Some(conflict) = self.descend(node)? {
                self.note(conflict);
                bound = self.aim;
                (query.on_bound)(bound);
                let gap = (self.ceiling - bound).min(bound);
                step = step.saturating_mul(4).max(gap / PARTS_OF_GAP);
                is_near = self.nodes + nodes / 2 < self.last_node;
            } else {
                nodes += if is_near { nodes / 2 } else { 0 };
                is_near = !is_near;
            }
        }
        Ok(true)
    }

    fn note(&mut self, conflict: Conflict) {
        self.proved = conflict.reason.map(|reason| (self.aim, reason));
    }

    fn has_enough(&self) -> bool {
        self.best.is_some() && self.ceiling <= self.enough
    }

    /// Searches below the node at hand. `None` means that the pass has ended, and claims nothing.
    fn descend(&mut self, node: Node) -> Result<Option<Conflict>, Stopped> {
        let branch = match node {
            Node::Closed(conflict) => return Ok(Some(conflict)),
            Node::Open(branch) => branch,
            Node::Lost => return Ok(None),
        };
        let depth = self.decisions.len();
        self.is_lost |= depth == DEEPEST;
        let (mut depths, mut reasons) = (BTreeSet::new(), Vec::new());
        for side in branch.sides {
            let is_over = self.has_met_leaf && self.nodes > self.last_node;
            if is_over || self.is_lost || self.has_enough() {
                return Ok(None);
            }
            let (var, before) = (branch.var, self.domains[branch.var]);
            let after = half(before, branch.value, side);
            let decision = Decision { var, before, after };
            self.decisions.push(decision);
            self.set_domain(var, after);
            let child = self.visit()?;
            let weight = match &child {
                Node::Open(own) => own.weight,
                Node::Closed(_) | Node::Lost => self.lp.in_units(self.aim).min(2.0 * branch.weight),
            };
            self.experience.note_gain(var, side, weight - branch.weight);
            let conflict = self.descend(child)?;
            self.decisions.pop();
            self.set_domain(var, before);
            match conflict {
                Some(conflict) if conflict.depths.contains(&depth) => {
                    depths.extend(conflict.depths);
                    reasons.extend(conflict.reason.map(|reason| (decision, reason)));
                }
                // A conflict without this decision holds on its other side too.
                other => return Ok(other),
            }
        }
        // The two halves cover the domain. An earlier decision may have narrowed that, but each
        // conflict counts only what its own decisions add.
        depths.remove(&depth);
        let sides = <[_; 2]>::try_from(reasons).ok();
        let reason = sides.map(|[(decision, first), (_, second)]| {
            Reason::Branch(depth, decision, Box::new([first, second]))
        });
        Ok(Some(Conflict { depths, reason }))
    }

    /// Solves the LP of the node at hand.
    fn visit(&mut self) -> Result<Node, Stopped> {
        self.nodes += 1;
        let mut ending = self.lp.solve_below(self.aim)?;
        if ending == Ending::CutOff {
            let solution = self.lp.solution();
            if let Some(conflict) = self.conflict(&self.certify(&solution), self.aim, true) {
                return Ok(self.close(Some(conflict)));
            }
            ending = self.lp.solve()?;
        }
        if ending == Ending::Infeasible {
            let ray = Certificate::of_ray(self.formula, &self.lp.dual_ray());
            return Ok(self.close(self.conflict(&ray, 1, false)));
        }
        if ending != Ending::Optimal {
            return Ok(self.close(None));
        }
        let solution = self.lp.solution();
        let weight = self.lp.weigh(&solution.point);
        let branch = self.experience.choose(self.formula, &solution, weight);
        if branch.is_none() {
            self.offer(Assignment::nearest(&solution.point));
        }
        let mut conflict = None;
        if branch.is_none() || weight + 1.5 > self.lp.in_units(self.aim) {
            conflict = self.conflict(&self.certify(&solution), self.aim, true);
        }
        match branch {
            Some(branch) if conflict.is_none() => Ok(Node::Open(branch)),
            _ => Ok(self.close(conflict)),
        }
    }

    fn certify(&self, solution: &LpSolution) -> Certificate {
        Certificate::new(self.formula, solution.unit, &solution.multipliers)
    }

    fn conflict(
        &self,
        certificate: &Certificate,
        ceiling: u128,
        is_weighed: bool,
    ) -> Option<Conflict> {
        let depths = certificate.conflict(&self.decisions, ceiling)?;
        let reason = self.keeps_reasons.then(|| {
            // The latest decision on a variable says all that the earlier ones do.
            let latest = depths
                .iter()
                .rev()
                .unique_by(|&&depth| self.decisions[depth].var);
            let multiplier =
                |&depth: &usize| (depth, certificate.reduced(self.decisions[depth].var).abs());
            Reason::Sum {
                is_weighed,
                rows: certificate.multipliers().to_vec(),
                decisions: latest.map(multiplier).collect(),
            }
        });
        Some(Conflict { depths, reason })
    }

    fn close(&mut self, conflict: Option<Conflict>) -> Node {
        self.has_met_leaf = true;
        let Some(conflict) = conflict else {
            self.is_lost = true;
            return Node::Lost;
        };
        let vars = conflict
            .depths
            .iter()
            .map(|&depth| self.decisions[depth].var);
        self.experience.note_conflict(vars);
        Node::Closed(conflict)
    }

    fn offer(&mut self, rounded: Assignment) {
        if !self.formula.accepts(&rounded) {
            return;
        }
        let weight = self.formula.weigh(&rounded);
        if weight < self.ceiling {
            (self.ceiling, self.best) = (weight, Some(rounded));
            self.aim = self.aim.min(weight);
        }
    }

    fn set_domain(&mut self, var: Var, domain: Domain) {
        self.domains[var] = domain;
        self.lp.set_domain(var, domain);
    }
}

/// The two halves cover the domain, whatever the LP's value is.
fn half(domain: Domain, value: f64, side: Side) -> Domain {
    let Domain { least, most } = domain;
    let below = (value as u32).clamp(least, most.max(least + 1) - 1);
    match side {
        Side::Down => Domain::new(least, below),
        Side::Up => Domain::new((below + 1).min(most), most),
    }
}

#[cfg(test)]
mod tests {
    use oa_core::budget::Budget;

    use super::*;
    use crate::Sum;

    #[test]
    fn only_a_ray_that_holds_in_integers_closes_a_node() {
        let (mut formula, budget) = (Formula::default(), Budget::default());
        let vars = [formula.flag(), formula.flag()];
        formula.at_most(1, Sum::of(vars));
        for decided in [2, 1] {
            let mut tree = Tree::new(&formula, &Query::new(&budget, 0));
            let (before, after) = (Domain::new(0, 1), Domain::only(0));
            // The LP is infeasible either way.
            for var in vars {
                tree.set_domain(var, after);
                tree.decisions.push(Decision { var, before, after });
            }
            tree.decisions.truncate(decided);
            assert_eq!(matches!(tree.visit(), Ok(Node::Closed(_))), decided == 2);
        }
    }
}
