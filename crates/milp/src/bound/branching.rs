//! Branch and bound, by the quickest means that can be believed: our own search, then HiGHS's.
//! MaxSAT decides the rest.

use oa_core::budget::Stopped;

use super::maxsat;
use super::mip::{self, MipVerdict};
use super::presolve::{Presolved, presolve};
use super::tree::Tree;
use crate::model::{Assignment, Domains, Formula};
use crate::{Query, SatSolver};

/// After so many nodes of our own, HiGHS's cuts are likely to pay.
const MOST_NODES: usize = 5000;

/// What a search of limited length has found out.
pub struct Findings {
    /// It is below the ceiling.
    pub best: Option<Assignment>,
    /// No assignment weighs less.
    pub bound: u128,
    /// Whether the best answers the query.
    pub is_final: bool,
}

/// Answers the query among the assignments within some domains.
pub fn minimise(
    formula: &Formula,
    domains: Domains,
    query: &mut Query,
) -> Result<Option<Assignment>, Stopped> {
    presolved(formula, domains, query, escalate)
}

/// The same, but it gives up after so many nodes.
pub fn explore(
    formula: &Formula,
    domains: Domains,
    query: Query,
    nodes: usize,
) -> Result<Findings, Stopped> {
    let (mut bound, mut is_final) = (0, true);
    let mut on_bound = |own: u128| bound = bound.max(own);
    let mut own = Query {
        ceiling: query.ceiling,
        enough: query.enough,
        on_bound: &mut on_bound,
        ..Query::new(query.budget, query.seed)
    };
    let best = presolved(formula, domains, &mut own, |rest, query| {
        let mut tree = Tree::new(rest, query);
        is_final = tree.search(query, nodes)?;
        Ok(tree.best)
    })?;
    let weight = best.as_ref().map(|best| formula.weigh(best));
    if is_final && weight.is_none_or(|weight| weight > query.enough) {
        bound = weight.unwrap_or(query.ceiling);
    }
    Ok(Findings {
        best,
        bound,
        is_final,
    })
}

/// Leaves to `search` what presolve does not decide.
fn presolved(
    formula: &Formula,
    domains: Domains,
    query: &mut Query,
    search: impl FnOnce(&Formula, &mut Query) -> Result<Option<Assignment>, Stopped>,
) -> Result<Option<Assignment>, Stopped> {
    let Some(Presolved { mut floor, rest }) = presolve(formula, domains) else {
        return Ok(None);
    };
    let base = formula.weigh(&floor);
    if base >= query.ceiling {
        return Ok(None);
    }
    // No weight is negative, so nothing is lighter than the floor.
    if rest.formula.accepts(&Assignment::default()) {
        return Ok(Some(floor));
    }
    let mut on_bound = |bound: u128| (query.on_bound)(base + bound);
    let mut own = Query {
        ceiling: query.ceiling - base,
        enough: query.enough.saturating_sub(base),
        on_bound: &mut on_bound,
        basis: query.basis.as_deref_mut(),
        ..Query::new(query.budget, query.seed)
    };
    let Some(extra) = search(&rest.formula, &mut own)? else {
        return Ok(None);
    };
    rest.lift(&extra, &mut floor);
    Ok(Some(floor))
}

/// Answers the query. What the tree finds becomes the ceiling, so it is a lightest if a later
/// search proves that nothing is below that.
fn escalate(formula: &Formula, query: &mut Query) -> Result<Option<Assignment>, Stopped> {
    let mut tree = Tree::new(formula, query);
    if tree.search(query, MOST_NODES)? {
        return Ok(tree.best);
    }
    let best = tree.best.take();
    query.ceiling = tree.ceiling;
    drop(tree);
    if mip::has_trusted_factors(formula)
        && let MipVerdict::Proved(lighter) = mip::minimise(formula, query)?
    {
        return Ok(lighter.or(best));
    }
    Ok(maxsat::minimise(formula, SatSolver::default(), query)?.or(best))
}
