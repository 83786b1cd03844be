//! Safe calls into HiGHS's branch and bound. Its columns are a formula's variables, in order. Nothing that comes out
//! of here is believed yet.

mod callback;

use std::ffi::CStr;
use std::ptr::null_mut;

use callback::HighsCallback;
use cranelift_entity::PrimaryMap;
use highs::HighsOptionValue;
use highs_sys::*;
use oa_core::budget::{Budget, Lease, Stopped, checkpoint};

use crate::model::Var;

pub fn version() -> String {
    // SAFETY: HiGHS returns a static string that ends in a zero.
    let version = unsafe { CStr::from_ptr(Highs_version()) };
    version.to_string_lossy().into()
}

/// What HiGHS says at the end of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HighsEnding {
    Optimal,
    Infeasible,
    Other,
}

pub struct Highs {
    model: highs::Model,
    /// After the model, so that it is dropped later.
    callback: Box<HighsCallback>,
    _memory: Lease,
}

impl Highs {
    /// `bytes` is what HiGHS will need for the model as it is.
    pub fn new(mut model: highs::Model, bytes: usize, budget: &Budget, seed: u64) -> Self {
        let memory = Lease::new(bytes);
        checkpoint(0);
        model.make_quiet();
        model.set_option("threads", 1);
        model.set_option("random_seed", (seed % (1 << 31)) as i32);
        // SAFETY: the two are kept together.
        let callback = unsafe { HighsCallback::register(&mut model, budget) };
        Self {
            model,
            callback,
            _memory: memory,
        }
    }

    pub fn set_option(&mut self, option: &str, value: impl HighsOptionValue) {
        self.model.set_option(option, value);
    }

    fn column_count(&self) -> usize {
        // SAFETY: the model is alive.
        unsafe { Highs_getNumCol(self.model.as_ptr()) as usize }
    }

    fn row_count(&self) -> usize {
        // SAFETY: the model is alive.
        unsafe { Highs_getNumRow(self.model.as_ptr()) as usize }
    }

    /// `on_bound` hears the bounds of branch and bound.
    pub fn run(&mut self, on_bound: &mut dyn FnMut(f64)) -> Result<HighsEnding, Stopped> {
        self.callback.rows.set(self.row_count() as u64);
        let budget = &self.callback.budget;
        budget.spend(1 + self.row_count() as u64 / 64)?;
        let model = self.model.as_mut_ptr();
        if let Some(left) = budget.time_left() {
            // SAFETY: the model is alive. Its clock runs on from one call to the next.
            let so_far = unsafe { Highs_getRunTime(model) };
            self.model
                .set_option("time_limit", left.as_secs_f64() + so_far);
        }
        // SAFETY: the model and its callback are alive.
        let status = self
            .callback
            .listening(on_bound, || unsafe { Highs_run(model) });
        budget.spend(0)?;
        if status == STATUS_ERROR {
            return Ok(HighsEnding::Other);
        }
        // SAFETY: the model is alive.
        Ok(match unsafe { Highs_getModelStatus(model) } {
            MODEL_STATUS_OPTIMAL => HighsEnding::Optimal,
            MODEL_STATUS_INFEASIBLE => HighsEnding::Infeasible,
            _ => HighsEnding::Other,
        })
    }

    /// Whether HiGHS holds a point, be it one that breaks rows.
    pub fn has_point(&self) -> bool {
        // SAFETY: the array is null.
        unsafe { self.read_solution(null_mut()) }
    }

    /// The value of each variable. Zeros if there is no point.
    pub fn point(&self) -> PrimaryMap<Var, f64> {
        let mut point = vec![0.0; self.column_count()];
        // SAFETY: there is an entry for each column.
        unsafe { self.read_solution(point.as_mut_ptr()) };
        point.into()
    }

    /// # Safety
    /// Unless null, `point` has room for each column.
    unsafe fn read_solution(&self, point: *mut f64) -> bool {
        let model = self.model.as_ptr();
        // SAFETY: HiGHS writes at most one number for each column, and skips null arrays.
        unsafe {
            Highs_getSolution(model, point, null_mut(), null_mut(), null_mut()) != STATUS_ERROR
        }
    }

    /// The bound of branch and bound.
    pub fn dual_bound(&self) -> f64 {
        let (name, mut bound) = (c"mip_dual_bound", 0.0);
        // SAFETY: the name is a C string, and the result one number.
        unsafe { Highs_getDoubleInfoValue(self.model.as_ptr(), name.as_ptr(), &raw mut bound) };
        bound
    }
}
