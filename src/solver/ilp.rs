//! Minimises with HiGHS: the LP first, whose bound is certified in integers, and branching only if needed.

use std::ffi::{c_char, c_int, c_void};

use cranelift_entity::EntityRef;
use good_lp::{Expression, ProblemVariables, SolverModel, variable};
use highs::{HighsModelStatus, HighsSolutionStatus, SolvedModel};
use highs_sys::{Highs_setCallback, Highs_startCallback, HighsCallbackDataIn, HighsCallbackDataOut};
use itertools::Itertools;

use super::certificate::dual_bound;
use super::{Assignment, Formula, Query, Var};
use crate::budget::{Budget, Stopped};

/// Branch and bound is believed only about weights below this many units, where its tolerances are far
/// less than one unit. Heavier variables are capped at it, which can only lower the bound.
const TRUSTED_WEIGHT: u128 = 1 << 30;
/// The same for the coefficients of rows.
const TRUSTED_FACTOR: u32 = 1 << 14;
/// An LP's bound is certified, so its weights only have to be numbers that HiGHS takes as finite.
const LP_WEIGHT: u128 = 1 << 50;
const INTEGRALITY_TOLERANCE: f64 = 1e-6;
/// `kHighsCallbackSimplexInterrupt`, `…IpmInterrupt` and `…MipInterrupt`.
const INTERRUPT_CALLBACKS: [c_int; 3] = [1, 2, MIP_CALLBACK];
const MIP_CALLBACK: c_int = 6;
/// Branch and bound calls back far less often than the simplex method.
const WORK_PER_MIP_CALLBACK: u64 = 200;

/// On these models, they cost more time than they save.
const DISABLED_OPTIONS: [&str; 7] = [
    "mip_allow_cut_separation_at_nodes",
    "mip_allow_restart",
    "mip_detect_symmetry",
    "mip_heuristic_run_feasibility_jump",
    "mip_heuristic_run_rens",
    "mip_heuristic_run_rins",
    "mip_heuristic_run_root_reduced_cost",
];

pub enum Verdict {
    /// A lightest assignment, or that there is none below the ceiling.
    Proved(Option<Assignment>),
    /// Floating point cannot decide.
    Imprecise,
}

pub fn minimise(formula: &Formula, query: &mut Query) -> Result<Verdict, Stopped> {
    if formula.row_count() == 0 {
        return Ok(Verdict::Proved(Some(Assignment::default())));
    }
    if formula.rows().flat_map(|row| row.terms).any(|term| term.1.unsigned_abs() > TRUSTED_FACTOR) {
        return Ok(Verdict::Imprecise);
    }
    let unit = formula.weight_unit();
    let ceiling = (query.ceiling - formula.fixed_weight()).div_ceil(unit);
    Ilp { formula, query, unit, ceiling }.minimise()
}

/// Weights are in multiples of `unit` here, without the formula's fixed weight.
struct Ilp<'a, 'q> {
    formula: &'a Formula,
    query: &'a mut Query<'q>,
    unit: u128,
    ceiling: u128,
}

#[derive(Clone, Copy)]
enum Scope<'a> {
    Relaxation,
    /// Integers, with every variable that is whole in this LP solution fixed.
    Around(&'a [f64]),
    Whole,
}

impl Ilp<'_, '_> {
    fn minimise(&mut self) -> Result<Verdict, Stopped> {
        let Some(relaxed) = self.run(Scope::Relaxation, None)? else { return Ok(Verdict::Imprecise) };
        let mut start = None;
        if relaxed.status() == HighsModelStatus::Optimal {
            let solution = relaxed.get_solution();
            let bound = dual_bound(self.formula, self.unit, solution.dual_rows().iter().map(|dual| -dual));
            if std::env::var_os("TRACE").is_some() {
                eprintln!(
                    "lp {} vars {} rows bound {bound} ceiling {} frac {} iters {} left {:?}",
                    self.formula.variables().len(),
                    self.formula.row_count(),
                    self.ceiling,
                    solution.columns().iter().filter(|v| (*v - v.round()).abs() > 1e-6).count(),
                    relaxed.simplex_iteration_count(),
                    self.query.budget.time_left()
                );
            }
            if bound >= self.ceiling {
                return Ok(Verdict::Proved(None));
            }
            (self.query.on_bound)(self.formula.fixed_weight() + bound * self.unit);
            start = self.rounded(&relaxed).filter(|rounded| self.weigh(rounded) == bound);
            if start.is_none() {
                start = self.run(Scope::Around(solution.columns()), None)?.and_then(|near| self.rounded(&near));
            }
            if start.as_ref().is_some_and(|start| self.weigh(start) == bound || self.will_do(start)) {
                return Ok(Verdict::Proved(start));
            }
        }
        if std::env::var_os("TRACE").is_some() {
            eprintln!("around {:?} left {:?}", start.as_ref().map(|s| self.weigh(s)), self.query.budget.time_left());
        }
        drop(relaxed);
        self.branch(start.filter(|start| self.weigh(start) < self.ceiling))
    }

    fn branch(&mut self, start: Option<Assignment>) -> Result<Verdict, Stopped> {
        let Some(solved) = self.run(Scope::Whole, start.as_ref())? else { return Ok(Verdict::Imprecise) };
        let bound = solved.double_info_value(c"mip_dual_bound").map_or(0, believed);
        Ok(match (solved.status(), self.rounded(&solved)) {
            (_, Some(found)) if self.will_do(&found) => Verdict::Proved(Some(found)),
            (HighsModelStatus::Infeasible, _) if start.is_none() => Verdict::Proved(None),
            (HighsModelStatus::Optimal, _) if start.is_none() && bound >= self.ceiling => Verdict::Proved(None),
            (HighsModelStatus::Optimal, Some(best)) if self.weigh(&best) == bound && bound < self.ceiling => {
                Verdict::Proved(Some(best))
            }
            _ => Verdict::Imprecise,
        })
    }

    fn will_do(&self, assignment: &Assignment) -> bool {
        self.formula.weigh(assignment) <= self.query.enough.min(self.query.ceiling - 1)
    }

    fn weigh(&self, assignment: &Assignment) -> u128 {
        (self.formula.weigh(assignment) - self.formula.fixed_weight()) / self.unit
    }

    /// The solver's point in integers, if that satisfies every row exactly.
    fn rounded(&self, solved: &SolvedModel) -> Option<Assignment> {
        let solution =
            (solved.primal_solution_status() == HighsSolutionStatus::Feasible).then(|| solved.get_solution())?;
        let values =
            solution.columns().iter().enumerate().map(|(index, value)| (Var::new(index), value.round() as u32));
        Some(values.collect()).filter(|assignment| self.formula.accepts(assignment))
    }

    /// `None` if HiGHS reports an error.
    fn run(&mut self, scope: Scope, start: Option<&Assignment>) -> Result<Option<SolvedModel>, Stopped> {
        let budget = self.query.budget;
        budget.spend(self.formula.row_count() as u64 / 8)?;
        let Some(mut model) = self.model(scope) else { return Ok(None) };
        model.make_quiet();
        model.set_option("threads", 1);
        model.set_option("random_seed", (self.query.seed % (1 << 31)) as i32);
        model.set_option("mip_rel_gap", 0.0);
        model.set_option("mip_pscost_minreliable", 0);
        DISABLED_OPTIONS.into_iter().for_each(|option| model.set_option(option, false));
        if let Some(left) = budget.time_left() {
            model.set_option("time_limit", left.as_secs_f64());
        }
        if matches!(scope, Scope::Whole) && self.ceiling < TRUSTED_WEIGHT {
            model.set_option("objective_bound", self.ceiling as f64 - 0.5);
        }
        if let Some(enough) =
            self.query.enough.checked_sub(self.formula.fixed_weight()).filter(|_| matches!(scope, Scope::Whole))
        {
            model.set_option(
                "objective_target",
                (enough / self.unit).min(self.ceiling - 1).min(TRUSTED_WEIGHT - 1) as f64 + 0.25,
            );
        }
        if let Some(start) = start {
            let values = self.formula.variables().keys().map(|var| f64::from(start[var])).collect_vec();
            // A start that HiGHS refuses only costs time.
            let _ = model.try_set_solution(Some(&values), None, None, None);
        }

        let (fixed, unit, ceiling) = (self.formula.fixed_weight(), self.unit, self.ceiling);
        let mut on_bound = |bound: u128| {
            if matches!(scope, Scope::Whole) {
                (self.query.on_bound)(fixed + bound.min(ceiling - 1) * unit);
            }
        };
        let mut watch = Watch { budget, on_bound: &mut on_bound };
        // SAFETY: HiGHS calls back only on this thread and within `try_solve`, which `watch` outlives.
        unsafe {
            Highs_setCallback(model.as_mut_ptr(), Some(interrupt), (&raw mut watch).cast());
            for kind in INTERRUPT_CALLBACKS {
                Highs_startCallback(model.as_mut_ptr(), kind);
            }
        }
        let solved = model.try_solve().ok();
        budget.spend(0).map(|()| solved)
    }

    fn model(&self, scope: Scope) -> Option<highs::Model> {
        let mut problem = ProblemVariables::new();
        let mut objective = Expression::default();
        let mut columns = Vec::new();
        for (var, data) in self.formula.variables() {
            let range = variable().min(0).max(data.most);
            let (definition, heaviest) = match scope {
                Scope::Relaxation => (range, LP_WEIGHT),
                Scope::Around(point) => match (point[var.index()], point[var.index()].round()) {
                    (value, whole) if (value - whole).abs() < INTEGRALITY_TOLERANCE => (range.clamp(whole, whole), 0),
                    _ => (range.integer(), LP_WEIGHT),
                },
                Scope::Whole => (range.integer(), TRUSTED_WEIGHT),
            };
            columns.push(problem.add(definition));
            objective.add_mul((data.weight / self.unit).min(heaviest) as f64, columns[var.index()]);
        }
        let mut model = problem.minimise(objective).using(good_lp::highs);
        for row in self.formula.rows() {
            let mut sum = Expression::with_capacity(row.terms.len());
            row.terms.iter().for_each(|&(var, factor)| sum.add_mul(factor, columns[var.index()]));
            model.add_constraint(sum.leq(row.limit as f64));
        }
        model.try_into_inner().ok()
    }
}

/// The whole weight that a floating-point bound proves, after a margin for its tolerances.
fn believed(bound: f64) -> u128 {
    ((bound - 0.25).ceil() as u128).min(TRUSTED_WEIGHT - 1)
}

struct Watch<'a> {
    budget: &'a Budget,
    on_bound: &'a mut dyn FnMut(u128),
}

unsafe extern "C" fn interrupt(
    kind: c_int,
    _message: *const c_char,
    progress: *const HighsCallbackDataOut,
    answer: *mut HighsCallbackDataIn,
    watch: *mut c_void,
) {
    // SAFETY: `watch` is what `run` registered, and HiGHS passes valid pointers or null.
    let (watch, progress, answer) = unsafe { (&mut *watch.cast::<Watch>(), progress.as_ref(), answer.as_mut()) };
    let mut work = 1;
    if let Some(progress) = progress.filter(|progress| kind == MIP_CALLBACK && progress.mip_dual_bound.is_finite()) {
        (watch.on_bound)(believed(progress.mip_dual_bound));
        work = WORK_PER_MIP_CALLBACK;
    }
    if let Some(answer) = answer {
        answer.user_interrupt = c_int::from(watch.budget.spend(work).is_err());
    }
}
