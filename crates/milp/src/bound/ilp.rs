//! Minimises by way of one LP, whose bound is certified in integers, then Lagrangian subproblems
//! and branching in the components that need them.
//!
//! Presolve leaves a floor and independent components, so the least weight is the floor's plus the
//! sum of theirs. The same sum of their bounds is a bound.

use itertools::Itertools;
use oa_core::budget::Stopped;

use super::branching;
use super::certificate::Certificate;
use super::lagrangian::Lagrangian;
use super::presolve::{Presolved, presolve};
use crate::Query;
use crate::improve::cutting;
use crate::improve::lp::{self, LpSolution};
use crate::model::{Assignment, Formula, Part, split};

/// An assignment that is merely enough is still within one part in so many of the bound. A wider
/// gap tells little of where the lightest is, and leaves the bound weak.
const WIDEST_GAP: u128 = 100;

/// Answers the query.
pub fn minimise(formula: &Formula, query: &mut Query) -> Result<Option<Assignment>, Stopped> {
    let budget = query.budget;
    let presolved = budget.timed("presolve", || presolve(formula, formula.domains()));
    let Some(Presolved {
        mut floor,
        mut rest,
    }) = presolved
    else {
        return Ok(None);
    };
    let base = formula.weigh(&floor);
    let total_bound = |components: &[Component]| {
        let bounds = components.iter().map(|component| component.bound);
        bounds.fold(base, u128::saturating_add)
    };

    // Any multipliers give a bound, so an LP has one long before it is solved.
    let on_the_way = |formula: &Formula, lp: &LpSolution, on_bound: &mut dyn FnMut(u128)| {
        let certificate = Certificate::new(formula, lp.unit, &lp.multipliers);
        on_bound(base.saturating_add(certificate.bound()));
    };
    let mut lp = None;
    if let Some(mut root) =
        budget.timed("LP", || lp::solve_root(&rest.formula, query, on_the_way))?
    {
        let wants_more = |bound: u128| {
            (query.on_bound)(base.saturating_add(bound));
            base.saturating_add(bound) < query.ceiling
        };
        let mut solution = budget.timed("Gomory cuts", || {
            let basis = query.basis.as_deref_mut();
            cutting::tighten(&mut root, query.cut_rounds, query.seed, basis, wants_more)
        })?;
        let cuts = cutting::binding(&root, &mut solution);
        budget.count("binding Gomory cuts", cuts.len());
        let cuts = cuts.into_iter().map(|id| root.cut(id)).collect_vec();
        for (cut, label) in &cuts {
            rest.formula.push_cut(cut, *label);
        }
        lp = Some(solution);
    }
    let mut components = budget.timed("presolve", || {
        let parts = split(&rest.formula).into_iter();
        parts
            .map(|part| Component::new(part, lp.as_ref()))
            .collect_vec()
    });
    let bound = total_bound(&components);
    if bound >= query.ceiling || components.iter().any(Component::is_infeasible) {
        return Ok(None);
    }
    (query.on_bound)(bound);

    budget.timed("rounding", || {
        for component in &mut components {
            component.solve_subproblems(query, |own| own.best.is_some())?;
        }
        Ok::<_, Stopped>(())
    })?;
    let bound = total_bound(&components);
    if bound >= query.ceiling {
        return Ok(None);
    }
    (query.on_bound)(bound);

    let mut answer = Err(Stopped);
    if query.is_hasty && query.patience > 0 {
        let slice = budget.slice(query.patience);
        let mut patient = Query {
            ceiling: query.ceiling,
            enough: query.enough,
            on_bound: &mut *query.on_bound,
            basis: query.basis.as_deref_mut(),
            ..Query::new(&slice, query.seed)
        };
        answer = close_gaps(&mut components, base, &mut patient);
    }
    if answer.is_err() {
        budget.spend(0)?;
        answer = close_gaps(&mut components, base, query);
    }
    let Some(extra) = answer? else {
        return Ok(None);
    };
    rest.lift(&extra, &mut floor);
    Ok(Some(floor))
}

/// Improves one component after another until together they answer the query. `base` is the
/// floor's weight.
fn close_gaps(
    components: &mut [Component],
    base: u128,
    query: &mut Query,
) -> Result<Option<Assignment>, Stopped> {
    let mut bound = base + components.iter().map(|own| own.bound).sum::<u128>();
    let mut weight = base + components.iter().map(|own| own.weight).sum::<u128>();
    components.sort_by_key(|own| (own.best.is_some(), own.part.rows.len()));
    let mut whole = Assignment::default();
    for component in components {
        // What weighs no more than the bound is a lightest, and so will do as well.
        let enough = query.enough.max(bound).min(query.ceiling - 1);
        let (others_bound, others_weight) = (bound - component.bound, weight - component.weight);
        let goal = ComponentGoal {
            ceiling: query.ceiling.saturating_sub(others_bound),
            enough: if query.is_hasty {
                u128::MAX
            } else {
                enough.saturating_sub(others_weight)
            },
            gap: bound / WIDEST_GAP,
        };
        let will_do = component.gap() == 0 || (weight <= enough && component.gap() <= goal.gap);
        if component.best.is_none() || !(will_do || query.is_hasty) {
            component.improve(goal, others_bound, query)?;
            if component.best.is_none() || component.weight >= goal.ceiling {
                return Ok(None);
            }
            (bound, weight) = (
                others_bound + component.bound,
                others_weight + component.weight,
            );
            (query.on_bound)(bound);
        }
        let best = component.best.as_ref().expect("one was just found");
        component.part.lift(best, &mut whole);
    }
    assert!(
        weight <= query.enough.max(bound) || query.is_hasty,
        "an answer is neither enough nor proved lightest"
    );
    Ok(Some(whole))
}

/// What one component has to reach for the whole to answer the query.
#[derive(Clone, Copy)]
struct ComponentGoal {
    /// The query's ceiling, less the bounds of all else.
    ceiling: u128,
    /// A weight up to this will do, if it is within `gap` of the component's bound.
    enough: u128,
    gap: u128,
}

/// An independent part, and what is known of its least weight.
struct Component {
    part: Part,
    lp: Option<LpSolution>,
    /// From the LP's multipliers.
    certificate: Certificate,
    /// No assignment weighs less.
    bound: u128,
    best: Option<Assignment>,
    /// That of the best, or else more than any assignment's.
    weight: u128,
}

impl Component {
    fn new(part: Part, whole: Option<&LpSolution>) -> Self {
        let lp = whole.map(|whole| whole.restricted_to(&part));
        let certificate = match &lp {
            Some(lp) => Certificate::new(&part.formula, lp.unit, &lp.multipliers),
            None => Certificate::default(),
        };
        let variables = part.formula.variables().values();
        let heaviest: u128 = variables.map(|own| own.weight * u128::from(own.most)).sum();
        Self {
            bound: certificate.bound(),
            part,
            lp,
            certificate,
            best: None,
            weight: heaviest + 1,
        }
    }

    fn gap(&self) -> u128 {
        self.weight.saturating_sub(self.bound)
    }

    /// Whether the bound is above the weight of every assignment.
    fn is_infeasible(&self) -> bool {
        self.best.is_none() && self.bound >= self.weight
    }

    fn has_reached(&self, goal: ComponentGoal) -> bool {
        let is_hopeless = self.bound >= goal.ceiling;
        let is_enough = self.best.is_some() && self.weight <= goal.enough && self.gap() <= goal.gap;
        self.gap() == 0 || is_hopeless || is_enough
    }

    /// Keeps an assignment that satisfies every row, if it is the lightest so far.
    fn offer(&mut self, found: Assignment) {
        let weight = self.part.formula.weigh(&found);
        assert!(
            weight >= self.bound,
            "an assignment refutes its component's bound"
        );
        if weight < self.weight {
            (self.best, self.weight) = (Some(found), weight);
        }
    }

    /// Works on the component until it has reached the goal. All else weighs at least `others`.
    fn improve(
        &mut self,
        goal: ComponentGoal,
        others: u128,
        query: &mut Query,
    ) -> Result<(), Stopped> {
        if self.best.is_some() {
            query.budget.timed("subproblems", || {
                self.solve_subproblems(query, |own| own.has_reached(goal))
            })?;
        }
        if !self.has_reached(goal) {
            self.branch(goal, others, query)?;
        }
        Ok(())
    }

    /// Solves ever larger Lagrangian subproblems around the LP's fractions, until they have most of
    /// the rows or that will do.
    fn solve_subproblems(
        &mut self,
        query: &Query,
        will_do: impl Fn(&Self) -> bool,
    ) -> Result<(), Stopped> {
        let Some(lp) = self.lp.take() else {
            return Ok(());
        };
        let nearest = Assignment::nearest(&lp.point);
        if self.part.formula.accepts(&nearest) {
            self.offer(nearest);
        }
        let is_done = |own: &Self| own.gap() == 0 || will_do(own);
        if !is_done(self) {
            let formula = self.part.formula.clone();
            let mut lagrangian = Lagrangian::new(&formula, &lp);
            while lagrangian.kept_rows() <= formula.row_count() / 2 {
                let any_will_do = query.is_hasty && self.best.is_none();
                if let Some(found) = lagrangian.assignment(query, any_will_do)? {
                    self.offer(found);
                }
                if !is_done(self) {
                    let bound = lagrangian.bound(query)?.min(self.weight);
                    let is_higher = bound > self.bound;
                    query
                        .budget
                        .count("bounds from subproblems", usize::from(is_higher));
                    self.bound = self.bound.max(bound);
                }
                if is_done(self)
                    || !(lagrangian.grow() || (self.best.is_some() && lagrangian.deepen()))
                {
                    break;
                }
            }
        }
        self.lp = Some(lp);
        Ok(())
    }

    fn branch(
        &mut self,
        goal: ComponentGoal,
        others: u128,
        query: &mut Query,
    ) -> Result<(), Stopped> {
        let formula = &self.part.formula;
        let enough = match self.best {
            Some(_) => goal.enough.min(self.bound + goal.gap),
            None => goal.enough,
        };
        (query.on_bound)(others + self.bound);

        // These domains leave out what weighs `ceiling` or more, so a bound within them counts only
        // up to that.
        let ceiling = self.weight.min(goal.ceiling);
        let domains = self.certificate.domains_below(formula, ceiling);
        let mut on_bound = |bound: u128| (query.on_bound)(others + bound.min(ceiling));
        let mut own = Query {
            ceiling,
            enough: enough.max(self.bound),
            on_bound: &mut on_bound,
            basis: query.basis.as_deref_mut(),
            ..Query::new(query.budget, query.seed)
        };
        let found = own.budget.timed("branching", || {
            branching::minimise(formula, domains, &mut own)
        })?;
        let Some(found) = found else {
            self.bound = ceiling;
            return Ok(());
        };
        let weight = formula.weigh(&found);
        self.offer(found);
        // Branching stops early only at what is enough, or meets the bound.
        let is_lightest = weight > enough;
        if is_lightest {
            self.bound = weight;
        }
        Ok(())
    }
}
