//! Closes an LP's gap where it arises, by Lagrangian relaxation.
//!
//! Some rows are kept, and all others are priced by the LP's multipliers. The kept ones fall into
//! small independent subproblems, each solved in integers. Every assignment keeps those rows too,
//! so
//!
//! ```text
//! least weight  ≥  the certificate's bound + Σ least weight of each subproblem
//! ```
//!
//! whichever rows are kept, and whatever the multipliers. A subproblem's *border* is its variables
//! that priced rows have too. With those fixed as the LP has them, it gives an assignment, but no
//! bound. Subproblems grow until the two agree.

use cranelift_entity::PrimaryMap;
use oa_core::budget::Stopped;
use rustc_hash::FxHashMap;

use super::branching::{self, Findings};
use super::certificate::Certificate;
use crate::Query;
use crate::improve::lp::LpSolution;
use crate::improve::neighbourhood::Neighbourhood;
use crate::model::{Assignment, Domain, Formula, Part, RowId, Var, split};

/// The searches of a subproblem have so many nodes at first, and then so many times as many.
const FIRST_NODES: usize = 40;
const DEEPENING: usize = 8;
const MOST_NODES: usize = 3000;

/// What is known of a subproblem.
#[derive(Default)]
struct Solved {
    /// How many nodes a search may have.
    nodes: usize,
    /// With the border fixed, and with it free. `None` if that is still to be searched.
    bordered: Option<Findings>,
    free: Option<Findings>,
    /// The variables of the border at which a lighter assignment differs from the LP.
    strays: Vec<Var>,
}

pub struct Lagrangian<'a> {
    formula: &'a Formula,
    lp: &'a LpSolution,
    neighbourhood: Neighbourhood,
    /// From the multipliers of the rows that are not kept.
    certificate: Certificate,
    /// The components of the certificate's remainder, whose variables are distances.
    subproblems: Vec<Part>,
    /// By the subproblem's rows. Its weights change only when a row of one of its variables comes
    /// to be kept, and then that row joins it. So equal rows mean an equal subproblem.
    solved: FxHashMap<PrimaryMap<RowId, RowId>, Solved>,
}

impl<'a> Lagrangian<'a> {
    pub fn new(formula: &'a Formula, lp: &'a LpSolution) -> Self {
        let mut lagrangian = Self {
            formula,
            lp,
            neighbourhood: Neighbourhood::of_fractions(lp),
            certificate: Certificate::default(),
            subproblems: Vec::new(),
            solved: FxHashMap::default(),
        };
        lagrangian.decompose();
        lagrangian
    }

    pub fn kept_rows(&self) -> usize {
        self.subproblems.iter().map(|part| part.rows.len()).sum()
    }

    fn decompose(&mut self) {
        let is_kept = self.neighbourhood.keep_rows(self.formula);
        let price = |(id, &multiplier): (RowId, &f64)| if is_kept[id] { 0.0 } else { multiplier };
        let prices = self.lp.multipliers.iter().map(price).collect();
        self.certificate = Certificate::new(self.formula, self.lp.unit, &prices);
        let remainder = self.certificate.remainder(self.formula, &is_kept);
        self.subproblems = split(&remainder.formula);
        for part in &mut self.subproblems {
            part.rebase(&remainder);
        }
    }

    /// An assignment, if each subproblem has one with its border fixed. It is a light one, unless
    /// any will do.
    pub fn assignment(
        &mut self,
        query: &Query,
        any_will_do: bool,
    ) -> Result<Option<Assignment>, Stopped> {
        let mut whole = Assignment::nearest(&self.lp.point);
        let distance = |var: Var, value: u32| self.certificate.distance(self.formula, var, value);
        for part in &self.subproblems {
            let solved = self.solved.entry(part.rows.clone()).or_default();
            solved.nodes = solved.nodes.max(FIRST_NODES);
            if solved.bordered.is_none() {
                let mut domains = part.formula.domains();
                for (var, &origin) in &part.variables {
                    if !self.neighbourhood.is_inner(origin) {
                        let value = whole[origin].min(domains[var].most);
                        domains[var] = Domain::only(distance(origin, value));
                    }
                }
                let mut own = Query::new(query.budget, query.seed);
                own.enough = if any_will_do { u128::MAX } else { 0 };
                let findings = branching::explore(&part.formula, domains, own, solved.nodes)?;
                solved.bordered = Some(findings);
            }
            if let Some(bordered) = solved.assignment() {
                for (var, &origin) in &part.variables {
                    whole.0[origin] = distance(origin, bordered[var]);
                }
            }
        }
        Ok(self.formula.accepts(&whole).then_some(whole))
    }

    /// No assignment weighs less. It follows [`Self::assignment`].
    pub fn bound(&mut self, query: &Query) -> Result<u128, Stopped> {
        let distance = |var: Var, value: u32| self.certificate.distance(self.formula, var, value);
        let mut total = 0u128;
        for part in &self.subproblems {
            let solved = self.solved.entry(part.rows.clone()).or_default();
            if solved.free.is_none() {
                let mut own = Query::new(query.budget, query.seed);
                if let Some(bordered) = solved.assignment() {
                    own.ceiling = part.formula.weigh(bordered);
                }
                let domains = part.formula.domains();
                let findings = branching::explore(&part.formula, domains, own, solved.nodes)?;
                if let Some(lighter) = &findings.best {
                    for (var, &origin) in &part.variables {
                        let value = f64::from(distance(origin, lighter[var]));
                        let differs = (value - self.lp.point[origin]).abs() > 0.5;
                        if differs && !self.neighbourhood.is_inner(origin) {
                            solved.strays.push(origin);
                        }
                    }
                }
                solved.free = Some(findings);
            }
            let findings = solved.free.as_ref().expect("it was just searched");
            total = total.saturating_add(findings.bound);
        }
        Ok(self.certificate.bound_with(total))
    }

    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// Each subproblem with its bound. It follows [`Self::bound`].
    pub fn subproblems(&self) -> impl Iterator<Item = (&Part, u128)> {
        let bound = |part: &Part| Some(self.solved.get(&part.rows)?.free.as_ref()?.bound);
        let parts = self.subproblems.iter();
        parts.map(move |part| (part, bound(part).unwrap_or(0)))
    }

    /// Widens each subproblem where its border strayed. It follows [`Self::bound`]. Returns whether
    /// that keeps more rows.
    pub fn grow(&mut self) -> bool {
        let solved = self
            .subproblems
            .iter()
            .filter_map(|part| self.solved.get(&part.rows));
        let strays = solved.flat_map(|solved| solved.strays.iter().copied());
        self.neighbourhood.grow(self.formula, strays);
        let before = self.kept_rows();
        self.decompose();
        self.kept_rows() > before
    }

    /// Gives more nodes to the searches that gave up. Returns whether there are any.
    pub fn deepen(&mut self) -> bool {
        let mut has_any = false;
        for part in &self.subproblems {
            let Some(solved) = self.solved.get_mut(&part.rows) else {
                continue;
            };
            if solved.nodes * DEEPENING <= MOST_NODES {
                solved.nodes *= DEEPENING;
                for findings in [&mut solved.bordered, &mut solved.free] {
                    has_any |= findings.take_if(|own| !own.is_final).is_some();
                }
            }
        }
        has_any
    }
}

impl Solved {
    fn assignment(&self) -> Option<&Assignment> {
        self.bordered.as_ref()?.best.as_ref()
    }
}
