//! A formula's LP relaxation. It only suggests points and multipliers: a point counts once
//! it keeps every row in integers, and multipliers once a certificate has priced them.

use std::borrow::Cow;
use std::cmp::Reverse;

use cranelift_entity::{EntityRef, PrimaryMap};
use itertools::Itertools;
use oa_core::budget::{Budget, Stopped};
use rustc_hash::FxHashSet;

use super::cut_recipes::{CutRecipe, Matching};
use super::simplex::{Ending, Equation, Simplex};
use crate::Query;
use crate::bound::gomory::{Cut, Origin};
use crate::model::{Domain, Formula, Label, Part, RowId, Term, Var, Variable};

/// Numbers that differ by less count as equal.
const TOLERANCE: f64 = 1e-6;
/// An LP's bound is certified, so its weights only have to be numbers that floating point can add.
const HEAVIEST: u128 = 1 << 50;
/// Far above the simplex method's tolerance, and far below one unit.
const NUDGE: f64 = 1e-4;
/// An LP with fewer rows is solved at once.
const SMALLEST_STAGE: usize = 8000;
/// Looking at a solution takes time for each row.
const ROWS_PER_WORK: u64 = 256;

/// Where the simplex method ended, by label, so that it can go on from there in a similar formula.
#[derive(Clone, Default)]
pub struct Basis {
    basic: FxHashSet<Label>,
    tight: FxHashSet<Label>,
    /// The cuts that are tight, and those that they were derived from, the earliest first.
    cuts: Vec<CutRecipe>,
}

/// What the simplex method takes for an LP's optimum.
pub struct LpSolution {
    pub point: PrimaryMap<Var, f64>,
    /// They count in `unit`.
    pub multipliers: PrimaryMap<RowId, f64>,
    pub unit: u128,
}

impl LpSolution {
    /// How far a variable is from the nearest integer.
    pub fn fraction(&self, var: Var) -> f64 {
        (self.point[var] - self.point[var].round()).abs()
    }

    pub fn is_fractional(&self, var: Var) -> bool {
        self.fraction(var) > TOLERANCE
    }

    pub fn total(&self, terms: &[Term]) -> f64 {
        total(terms, &self.point)
    }

    pub fn restricted_to(&self, part: &Part) -> Self {
        Self {
            point: part
                .variables
                .values()
                .map(|&var| self.point[var])
                .collect(),
            multipliers: part.rows.values().map(|&id| self.multipliers[id]).collect(),
            unit: self.unit,
        }
    }
}

pub fn total(terms: &[Term], point: &PrimaryMap<Var, f64>) -> f64 {
    let products = terms
        .iter()
        .map(|&(var, factor)| f64::from(factor) * point[var]);
    products.sum()
}

/// Solves a formula's LP from the query's basis, and leaves the new basis there. `None` if no
/// optimum is found, for whatever reason.
///
/// `on_the_way` is shown the multipliers of a large LP before it is solved, and when it is stopped.
pub fn solve_root<'a>(
    formula: &'a Formula,
    query: &mut Query,
    on_the_way: impl Fn(&Formula, &LpSolution, &mut dyn FnMut(u128)),
) -> Result<Option<Lp<'a>>, Stopped> {
    if formula.row_count() == 0 {
        return Ok(None);
    }
    let mut unused = Basis::default();
    let basis = query.basis.as_deref_mut().unwrap_or(&mut unused);
    let mut stages = stages(formula, basis);
    let first = stages.pop().unwrap_or_default();
    let mut lp = Lp::with_rows(formula, &first, basis, query.budget, query.seed);
    lp.derive_cuts(basis);
    lp.start_from(basis);
    loop {
        let ending = lp.solve();
        if ending.is_err() || !stages.is_empty() {
            let solution = lp.solution();
            on_the_way(&lp.formula, &solution, query.on_bound);
        }
        match (ending?, stages.pop()) {
            (Ending::Optimal, None) => break,
            (Ending::Optimal, Some(rows)) => lp.admit(&rows, basis),
            _ => return Ok(None),
        }
    }
    *basis = lp.basis();
    Ok(Some(lp))
}

/// The rows in the batches in which the LP gets them, the last first. From a basis it gets all at
/// once.
fn stages(formula: &Formula, basis: &Basis) -> Vec<Vec<RowId>> {
    let mut rows = formula.row_ids().collect_vec();
    if !basis.basic.is_empty() {
        return vec![rows];
    }
    let heat = |&id: &RowId| formula.row(id).heat;
    rows.sort_by_key(|id| Reverse(heat(id)));
    let (mut stages, mut count) = (Vec::new(), 0);
    let mut stage = Vec::new();
    for alike in rows.chunk_by(|a, b| heat(a) == heat(b)) {
        for part in alike.chunks(SMALLEST_STAGE) {
            stage.extend(part);
            if stage.len() >= SMALLEST_STAGE.max(count / 4) {
                count += stage.len();
                stages.push(std::mem::take(&mut stage));
            }
        }
    }
    stages.extend((!stage.is_empty()).then_some(stage));
    stages.reverse();
    stages
}

pub struct Lp<'a> {
    /// With the cuts.
    formula: Cow<'a, Formula>,
    simplex: Simplex,
    budget: Budget,
    /// In `unit`, and not nudged.
    weights: PrimaryMap<Var, f64>,
    unit: u128,
    /// The rows that the simplex method has.
    rows: PrimaryMap<Equation, RowId>,
    /// The lazy rows that it lacks.
    waiting: Vec<RowId>,
    /// One for each of the formula's last rows, which are the cuts.
    recipes: Vec<CutRecipe>,
    origins: Vec<Origin>,
}

impl<'a> Lp<'a> {
    pub fn new(formula: &'a Formula, basis: &Basis, budget: &Budget, seed: u64) -> Self {
        let rows = formula.row_ids().collect_vec();
        let mut lp = Self::with_rows(formula, &rows, basis, budget, seed);
        lp.start_from(basis);
        lp
    }

    fn with_rows(
        formula: &'a Formula,
        rows: &[RowId],
        basis: &Basis,
        budget: &Budget,
        seed: u64,
    ) -> Self {
        let (unit, variables) = (formula.weight_unit(), formula.variables());
        let in_units = |own: &Variable| (own.weight / unit).min(HEAVIEST) as f64;
        // Ties are broken by label. By position, a formula with one more variable would end somewhere
        // else altogether.
        let nudged = |own: &Variable| {
            in_units(own) + NUDGE * (1.0 + fastrand::Rng::with_seed(own.label ^ seed).f64())
        };
        let most = variables.values().map(|own| own.most);
        let mut lp = Self {
            formula: Cow::Borrowed(formula),
            simplex: Simplex::new(most, variables.values().map(nudged).collect()),
            budget: budget.clone(),
            weights: variables.values().map(in_units).collect(),
            unit,
            rows: PrimaryMap::new(),
            waiting: Vec::new(),
            recipes: Vec::new(),
            origins: Vec::new(),
        };
        lp.admit(rows, basis);
        lp
    }

    /// Makes more rows part of the LP: of the lazy ones, those that are tight in the basis.
    fn admit(&mut self, rows: &[RowId], basis: &Basis) {
        for &id in rows {
            let row = self.formula.row(id);
            if row.is_lazy && !basis.tight.contains(&row.label) {
                self.waiting.push(id);
            } else {
                self.add_row(id);
            }
        }
    }

    fn add_row(&mut self, id: RowId) {
        let row = self.formula.row(id);
        let least = self.formula.least(row.terms);
        self.simplex.add_row(row.terms, least, row.limit);
        self.rows.push(id);
    }

    pub fn formula(&self) -> &Formula {
        &self.formula
    }

    /// Returns whether the LP is solved with them.
    pub fn add_cuts(&mut self, cuts: Vec<(Cut, CutRecipe)>) -> Result<bool, Stopped> {
        for (cut, recipe) in cuts {
            let id = self.formula.to_mut().push_cut(&cut, recipe.label);
            self.recipes.push(recipe);
            self.origins.push(cut.origin);
            self.add_row(id);
        }
        Ok(self.solve()? == Ending::Optimal)
    }

    fn derive_cuts(&mut self, basis: &Basis) {
        if basis.cuts.is_empty() {
            return;
        }
        let mut matching = Matching::new(&self.formula, &basis.cuts);
        for recipe in &basis.cuts {
            let Some(cut) = matching.derive(&self.formula, recipe) else {
                continue;
            };
            let id = self.formula.to_mut().push_cut(&cut, recipe.label);
            self.recipes.push(recipe.clone());
            self.origins.push(cut.origin);
            matching.add_row(id, recipe.label);
            if basis.tight.contains(&recipe.label) {
                self.add_row(id);
            }
        }
        self.budget.count("cuts derived anew", self.recipes.len());
    }

    /// How many of the formula's rows are no cuts.
    pub fn own_rows(&self) -> usize {
        self.formula.row_count() - self.recipes.len()
    }

    pub fn cut(&self, id: RowId) -> (Cut, Label) {
        let row = self.formula.row(id);
        let cut = Cut {
            terms: row.terms.to_vec(),
            limit: row.limit,
            origin: self.origin(id).cloned().unwrap_or_default(),
        };
        (cut, row.label)
    }

    /// `None` for a row that is no cut.
    pub fn origin(&self, row: RowId) -> Option<&Origin> {
        self.origins.get(row.index().checked_sub(self.own_rows())?)
    }

    /// How many terms the cuts have that the simplex method has.
    pub fn terms_of_cuts(&self) -> usize {
        let cuts = self
            .rows
            .values()
            .filter(|id| id.index() >= self.own_rows());
        cuts.map(|&id| self.formula.row(id).terms.len()).sum()
    }

    /// The multipliers that give a variable's row of the tableau, if it is basic.
    pub fn inverse_row(&mut self, var: Var) -> Option<Vec<(RowId, f64)>> {
        if !self.simplex.is_basic(var) {
            return None;
        }
        let entries = self.simplex.inverse_row(var).into_iter();
        Some(entries.map(|(row, own)| (self.rows[row], own)).collect())
    }

    pub fn set_domain(&mut self, var: Var, domain: Domain) {
        self.simplex.set_domain(var, domain);
    }

    /// Solves the LP, and again with the lazy rows that it breaks, until it breaks none.
    pub fn solve(&mut self) -> Result<Ending, Stopped> {
        self.solve_below(u128::MAX)
    }

    pub fn in_units(&self, weight: u128) -> f64 {
        weight.div_ceil(self.unit) as f64
    }

    /// In the unit.
    pub fn weigh(&self, point: &PrimaryMap<Var, f64>) -> f64 {
        let products = self.weights.values().zip(point.values());
        products.map(|(weight, value)| weight * value).sum()
    }

    /// The same, but it may stop once the bound seems to have reached a ceiling.
    pub fn solve_below(&mut self, ceiling: u128) -> Result<Ending, Stopped> {
        let nudges = self.simplex.objective() - self.weigh(&self.simplex.point());
        let cutoff = self.in_units(ceiling) - 0.5 + nudges;
        loop {
            self.budget
                .spend(1 + self.formula.row_count() as u64 / ROWS_PER_WORK)?;
            let ending = self.simplex.solve(cutoff, &self.budget)?;
            if ending != Ending::Optimal || self.waiting.is_empty() {
                return Ok(ending);
            }
            let (point, formula) = (self.simplex.point(), &self.formula);
            let is_broken = |id: &mut RowId| {
                let row = formula.row(*id);
                total(row.terms, &point) > row.limit as f64 + TOLERANCE
            };
            let broken = self.waiting.extract_if(.., is_broken).collect_vec();
            if broken.is_empty() {
                return Ok(ending);
            }
            for id in broken {
                self.add_row(id);
            }
        }
    }

    pub fn solution(&mut self) -> LpSolution {
        let multipliers = self.simplex.multipliers(&self.weights);
        LpSolution {
            point: self.simplex.point(),
            multipliers: self.by_id(multipliers),
            unit: self.unit,
        }
    }

    /// After an infeasible LP, the multiplier of each row in the proof of that.
    pub fn dual_ray(&self) -> PrimaryMap<RowId, f64> {
        self.by_id(self.simplex.ray())
    }

    fn by_id(&self, own: impl IntoIterator<Item = (Equation, f64)>) -> PrimaryMap<RowId, f64> {
        let mut multipliers = PrimaryMap::from(vec![0.0; self.formula.row_count()]);
        for (row, multiplier) in own {
            multipliers[self.rows[row]] = multiplier;
        }
        multipliers
    }

    fn start_from(&mut self, basis: &Basis) {
        if basis.basic.is_empty() {
            return;
        }
        let variables = self.formula.variables();
        let is_basic = |&var: &Var| basis.basic.contains(&variables[var].label);
        let is_tight = |&row: &Equation| {
            let label = self.formula.row(self.rows[row]).label;
            basis.tight.contains(&label)
        };
        let basic = variables.keys().filter(is_basic).collect_vec();
        let tight = self.rows.keys().filter(is_tight).collect_vec();
        self.simplex.start_from(&basic, &tight);
    }

    pub fn basis(&self) -> Basis {
        let variables = self.formula.variables().iter();
        let basic = variables.filter(|&(var, _)| self.simplex.is_basic(var));
        let tight = self.rows.iter().filter(|own| self.simplex.is_tight(own.0));
        let tight: FxHashSet<_> = tight.map(|(_, &id)| self.formula.row(id).label).collect();
        let (mut cuts, mut sources) = (Vec::new(), FxHashSet::default());
        for recipe in self.recipes.iter().rev() {
            if tight.contains(&recipe.label) || sources.contains(&recipe.label) {
                sources.extend(recipe.rows());
                cuts.push(recipe.clone());
            }
        }
        cuts.reverse();
        Basis {
            basic: basic.map(|(_, variable)| variable.label).collect(),
            tight,
            cuts,
        }
    }
}
