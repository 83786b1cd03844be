//! One formula inside HiGHS. Nothing that comes out of here is believed yet.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use cranelift_entity::EntityRef;
use good_lp::{Expression, ProblemVariables, SolverModel, variable};
use highs_sys::*;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::formula::{Label, Row};
use super::{Assignment, Formula};
use crate::budget::{Budget, Stopped};

/// `kHighsCallbackSimplexInterrupt`, `…IpmInterrupt` and `…MipInterrupt`.
const INTERRUPT_CALLBACKS: [c_int; 3] = [1, 2, MIP_CALLBACK];
const MIP_CALLBACK: c_int = 6;
/// `kHighsBasisStatusLower` and `…Basic`.
const AT_LOWER: HighsInt = 0;
const BASIC: HighsInt = 1;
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

/// Where the simplex method ended, by label, so that it can go on from there in a similar formula.
#[derive(Clone, Default)]
pub struct Basis {
    columns: FxHashMap<Label, HighsInt>,
    rows: FxHashMap<Label, HighsInt>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Optimal,
    Infeasible,
    Other,
}

pub struct Highs<'a> {
    formula: &'a Formula,
    model: highs::Model,
    /// The rows of the formula that the model has, in its order.
    rows: Vec<usize>,
}

impl<'a> Highs<'a> {
    /// The LP, with the lazy rows that bound in `basis`. `None` if HiGHS reports an error.
    pub fn relaxed(formula: &'a Formula, heaviest: u128, basis: &Basis, seed: u64) -> Option<Self> {
        let is_wanted = |row: Row| !row.is_lazy || basis.rows.contains_key(&row.label);
        let mut highs = Self::new(formula, formula.rows().positions(is_wanted).collect(), heaviest, false, seed)?;
        // With both ends of every row known, any basis is dual feasible after some flips.
        let (lower, upper) = highs.ends(&highs.rows);
        let last = highs.rows.len() as HighsInt - 1;
        // SAFETY: each array has an entry for each row.
        unsafe { Highs_changeRowsBoundsByRange(highs.model.as_mut_ptr(), 0, last, lower.as_ptr(), upper.as_ptr()) };
        highs.model.set_option("presolve", "off");
        highs.model.set_option("simplex_scale_strategy", 0);
        // Devex, since steepest edge weights take longer to set up than a warm start takes.
        highs.model.set_option("simplex_dual_edge_weight_strategy", 1);
        if !basis.columns.is_empty() {
            let columns = formula.variables().values().map(|data| *basis.columns.get(&data.label).unwrap_or(&AT_LOWER));
            let rows = highs.rows.iter().map(|&row| *basis.rows.get(&formula.row(row).label).unwrap_or(&BASIC));
            let (columns, rows) = (columns.collect_vec(), rows.collect_vec());
            // SAFETY: as above, and for each column. HiGHS repairs a basis that is singular or incomplete.
            unsafe { Highs_setBasis(highs.model.as_mut_ptr(), columns.as_ptr(), rows.as_ptr()) };
        }
        Some(highs)
    }

    pub fn whole(formula: &'a Formula, heaviest: u128, seed: u64) -> Option<Self> {
        let mut highs = Self::new(formula, (0..formula.row_count()).collect(), heaviest, true, seed)?;
        highs.model.set_option("mip_rel_gap", 0.0);
        highs.model.set_option("mip_pscost_minreliable", 0);
        DISABLED_OPTIONS.into_iter().for_each(|option| highs.model.set_option(option, false));
        Some(highs)
    }

    /// Weights are in the formula's units, capped at `heaviest`, and without its fixed weight.
    fn new(formula: &'a Formula, rows: Vec<usize>, heaviest: u128, is_integer: bool, seed: u64) -> Option<Self> {
        let mut problem = ProblemVariables::new();
        let mut objective = Expression::default();
        let mut columns = Vec::new();
        let unit = formula.weight_unit();
        for data in formula.variables().values() {
            let range = variable().min(0).max(data.most);
            let column = problem.add(if is_integer { range.integer() } else { range });
            objective.add_mul((data.weight / unit).min(heaviest) as f64, column);
            columns.push(column);
        }
        let mut model = problem.minimise(objective).using(good_lp::highs);
        for row in rows.iter().map(|&row| formula.row(row)) {
            let mut sum = Expression::with_capacity(row.terms.len());
            row.terms.iter().for_each(|&(var, factor)| sum.add_mul(factor, columns[var.index()]));
            model.add_constraint(sum.leq(row.limit as f64));
        }
        let mut model = model.try_into_inner().ok()?;
        model.make_quiet();
        model.set_option("threads", 1);
        model.set_option("random_seed", (seed % (1 << 31)) as i32);
        Some(Self { formula, model, rows })
    }

    fn ends(&self, rows: &[usize]) -> (Vec<f64>, Vec<f64>) {
        let ends = |row: Row| (self.formula.least(row.terms) as f64, row.limit as f64);
        rows.iter().map(|&row| ends(self.formula.row(row))).unzip()
    }

    pub fn set_limit(&mut self, option: &str, value: f64) {
        self.model.set_option(option, value);
    }

    pub fn add_rows(&mut self, rows: &[usize]) {
        let (lower, upper) = self.ends(rows);
        let (mut starts, mut columns, mut factors) = (Vec::new(), Vec::new(), Vec::new());
        for &row in rows {
            starts.push(columns.len() as HighsInt);
            columns.extend(self.formula.row(row).terms.iter().map(|term| term.0.index() as HighsInt));
            factors.extend(self.formula.row(row).terms.iter().map(|term| f64::from(term.1)));
        }
        // SAFETY: the arrays have the lengths that are given.
        let status = unsafe {
            Highs_addRows(
                self.model.as_mut_ptr(),
                rows.len() as HighsInt,
                lower.as_ptr(),
                upper.as_ptr(),
                columns.len() as HighsInt,
                starts.as_ptr(),
                columns.as_ptr(),
                factors.as_ptr(),
            )
        };
        assert_ne!(status, STATUS_ERROR, "a row has no variable twice");
        self.rows.extend(rows);
    }

    /// `on_bound` hears the bounds of branch and bound.
    pub fn run(&mut self, budget: &Budget, on_bound: &mut dyn FnMut(f64)) -> Result<Ending, Stopped> {
        budget.spend(1 + self.rows.len() as u64 / 64)?;
        let model = self.model.as_mut_ptr();
        if let Some(left) = budget.time_left() {
            // SAFETY: the model is alive. Its clock runs on from one call to the next.
            self.model.set_option("time_limit", left.as_secs_f64() + unsafe { Highs_getRunTime(model) });
        }
        let mut watch = Watch { budget, on_bound };
        // SAFETY: HiGHS calls back only on this thread and within `Highs_run`, which `watch` outlives.
        let status = unsafe {
            Highs_setCallback(model, Some(interrupt), (&raw mut watch).cast());
            for kind in INTERRUPT_CALLBACKS {
                Highs_startCallback(model, kind);
            }
            (Highs_run(model) != STATUS_ERROR).then(|| Highs_getModelStatus(model))
        };
        budget.spend(0)?;
        Ok(match status {
            Some(MODEL_STATUS_OPTIMAL) => Ending::Optimal,
            Some(MODEL_STATUS_INFEASIBLE) => Ending::Infeasible,
            _ => Ending::Other,
        })
    }

    /// The value of each variable, and the multiplier of each row of the formula. Zeros if there are none.
    pub fn solution(&self) -> (Vec<f64>, Vec<f64>) {
        let (mut point, mut duals) = (vec![0.0; self.formula.variables().len()], vec![0.0; self.rows.len()]);
        // SAFETY: HiGHS writes at most one number for each column and row, and skips null arrays.
        unsafe {
            Highs_getSolution(self.model.as_ptr(), point.as_mut_ptr(), null_mut(), null_mut(), duals.as_mut_ptr())
        };
        let mut multipliers = vec![0.0; self.formula.row_count()];
        self.rows.iter().zip(duals).for_each(|(&row, dual)| multipliers[row] = -dual);
        (point, multipliers)
    }

    /// The point in integers, if that satisfies every row exactly.
    pub fn rounded(&self) -> Option<Assignment> {
        Some(Assignment::nearest(&self.solution().0)).filter(|assignment| self.formula.accepts(assignment))
    }

    /// The bound of branch and bound.
    pub fn bound(&self) -> f64 {
        let mut bound = 0.0;
        // SAFETY: the name is a C string, and the result one number.
        unsafe { Highs_getDoubleInfoValue(self.model.as_ptr(), c"mip_dual_bound".as_ptr(), &raw mut bound) };
        bound
    }

    pub fn basis(&self) -> Basis {
        let (mut columns, mut rows) = (vec![AT_LOWER; self.formula.variables().len()], vec![BASIC; self.rows.len()]);
        // SAFETY: the arrays have an entry for each column and row.
        unsafe { Highs_getBasis(self.model.as_ptr(), columns.as_mut_ptr(), rows.as_mut_ptr()) };
        let columns = self.formula.variables().values().map(|data| data.label).zip(columns);
        let rows = self.rows.iter().map(|&row| self.formula.row(row)).zip(rows);
        Basis {
            columns: columns.filter(|&(_, status)| status != AT_LOWER).collect(),
            rows: rows
                .filter(|&(row, status)| row.is_lazy || status != BASIC)
                .map(|(row, status)| (row.label, status))
                .collect(),
        }
    }
}

struct Watch<'a> {
    budget: &'a Budget,
    on_bound: &'a mut dyn FnMut(f64),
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
        (watch.on_bound)(progress.mip_dual_bound);
        work = WORK_PER_MIP_CALLBACK;
    }
    if let Some(answer) = answer {
        answer.user_interrupt = c_int::from(watch.budget.spend(work).is_err());
    }
}
