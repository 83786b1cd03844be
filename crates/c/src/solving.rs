//! Instances, searches and solutions.

use std::ffi::c_char;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use oa_search::supervision::on_solver_thread;
use optimal_alloc::{solve, Budget, Cost, Engine, Instance, Options, Solution, Status};

use crate::border::{
    free, guarded, handle, object, optional_text, owned_text, text, Failure, OaError,
};

const USUAL_TIME: Duration = Duration::from_secs(60);

/// A machine and one function.
pub struct OaInstance(Arc<Instance>);

/// An answer. It keeps its instance alive.
pub struct OaSolution {
    pub(crate) instance: Arc<Instance>,
    pub(crate) solution: Solution,
}

/// Stops searches from another thread.
pub struct OaCanceller(Budget);

/// As the options of the command. What is 0 or NULL has its default.
#[repr(C)]
pub struct OaOptions {
    /// Such as "greedy".
    pub engine: *const c_char,
    /// In seconds. Without this or an effort, a search stops after 60. With both, the first to run
    /// out stops it, and the result may differ from run to run.
    pub time_limit: f64,
    /// A limit on work, with which every run gives the same answer.
    pub effort: u64,
    /// In bytes.
    pub memory_limit: usize,
    pub threads: usize,
    pub seed: u64,
    /// Registers to take away, such as "x9..x17,x24".
    pub reserve: *const c_char,
    /// Such as "x=r3,y=r0..r7".
    pub pins: *const c_char,
    /// Such as "x,y".
    pub no_spill: *const c_char,
    pub reorder: bool,
    pub canceller: *const OaCanceller,
}

#[repr(C)]
pub enum OaStatus {
    Optimal,
    Feasible,
    Infeasible,
    Unknown,
}

/// Reads an instance file.
#[no_mangle]
pub unsafe extern "C" fn oa_instance_read(
    path: *const c_char,
    error: *mut *mut OaError,
) -> *mut OaInstance {
    handle(guarded(error, || {
        Ok(OaInstance(Instance::read(text(path, "path")?)?.into()))
    }))
}

#[no_mangle]
pub unsafe extern "C" fn oa_instance_from_json(
    json: *const c_char,
    error: *mut *mut OaError,
) -> *mut OaInstance {
    handle(guarded(error, || {
        Ok(OaInstance(Instance::from_json(text(json, "json")?)?.into()))
    }))
}

#[no_mangle]
pub unsafe extern "C" fn oa_instance_free(instance: *mut OaInstance) {
    free(instance);
}

#[no_mangle]
pub extern "C" fn oa_canceller_new() -> *mut OaCanceller {
    handle(Some(OaCanceller(Budget::default())))
}

/// The searches that have it, now or later, return the best that they have.
#[no_mangle]
pub unsafe extern "C" fn oa_cancel(canceller: *const OaCanceller) {
    if let Some(own) = canceller.as_ref() {
        own.0.cancel();
    }
}

#[no_mangle]
pub unsafe extern "C" fn oa_canceller_free(canceller: *mut OaCanceller) {
    free(canceller);
}

unsafe fn read_options(given: &OaOptions) -> Result<(Options, Budget), Failure> {
    let mut options = Options::default();
    if let Some(name) = optional_text(given.engine, "engine")? {
        let known = Vec::from_iter(Engine::value_variants().iter().map(|own| own.name()));
        let message = format!("unknown engine `{name}`; choose from {}", known.join(", "));
        let unknown = |_| Failure::input(message);
        options.engine = Engine::from_str(name.trim(), true).map_err(unknown)?;
    }
    options.threads = NonZeroUsize::new(given.threads);
    options.seed = given.seed;
    options.reserve = optional_text(given.reserve, "reserve")?;
    options.pins.extend(optional_text(given.pins, "pins")?);
    options
        .no_spill
        .extend(optional_text(given.no_spill, "no_spill")?);
    options.reorder = given.reorder;

    let work = if given.effort > 0 {
        given.effort
    } else {
        u64::MAX
    };
    let mut budget = match given.canceller.as_ref() {
        Some(canceller) => canceller.0.fork(work),
        None => Budget::default().with_work_limit(work),
    };
    if given.time_limit > 0.0 {
        let limit = Duration::try_from_secs_f64(given.time_limit).unwrap_or(Duration::MAX);
        budget = budget.with_time_limit(limit);
    } else if given.time_limit != 0.0 {
        return Err(Failure::input("`time_limit` is no number of seconds"));
    } else if given.effort == 0 {
        budget = budget.with_time_limit(USUAL_TIME);
    }
    if given.memory_limit > 0 {
        budget = budget.with_memory_limit(given.memory_limit);
    }
    Ok((options, budget))
}

/// `options` may be NULL. An infeasible instance is a status, and no error. Nor is a fault of the
/// search: the solution then has the best checked allocation and no bound, and its JSON says why.
#[no_mangle]
pub unsafe extern "C" fn oa_solve(
    instance: *const OaInstance,
    options: *const OaOptions,
    error: *mut *mut OaError,
) -> *mut OaSolution {
    handle(guarded(error, || {
        let instance = object(instance, "instance")?.0.clone();
        let (options, budget) = read_options(options.as_ref().unwrap_or(&std::mem::zeroed()))?;
        // The caller's thread may have less stack than the solvers need.
        let solution = on_solver_thread(|| solve(&instance, &options, &budget), || {})?;
        Ok(OaSolution { instance, solution })
    }))
}

/// Reads a solution from anywhere. It fails unless the checker accepts its allocation. The bound is
/// only the solution's claim.
#[no_mangle]
pub unsafe extern "C" fn oa_check(
    instance: *const OaInstance,
    json: *const c_char,
    error: *mut *mut OaError,
) -> *mut OaSolution {
    handle(guarded(error, || {
        let instance = object(instance, "instance")?.0.clone();
        let solution = Solution::from_json(&instance, text(json, "json")?)?;
        optimal_alloc::check(&instance, &solution)?;
        Ok(OaSolution { instance, solution })
    }))
}

#[no_mangle]
pub unsafe extern "C" fn oa_solution_status(solution: *const OaSolution) -> OaStatus {
    match solution.as_ref().map(|own| own.solution.status()) {
        Some(Status::Optimal) => OaStatus::Optimal,
        Some(Status::Feasible) => OaStatus::Feasible,
        Some(Status::Infeasible) => OaStatus::Infeasible,
        Some(Status::Unknown) | None => OaStatus::Unknown,
    }
}

fn thousandths(cost: Option<Cost>) -> i64 {
    cost.map_or(-1, |own| own.thousandths().try_into().unwrap_or(i64::MAX))
}

/// In thousandths, or -1 without an allocation.
#[no_mangle]
pub unsafe extern "C" fn oa_solution_cost(solution: *const OaSolution) -> i64 {
    thousandths(solution.as_ref().and_then(|own| own.solution.cost()))
}

/// In thousandths, or -1 if there is none.
#[no_mangle]
pub unsafe extern "C" fn oa_solution_lower_bound(solution: *const OaSolution) -> i64 {
    thousandths(solution.as_ref().and_then(|own| own.solution.lower_bound()))
}

/// The allocated program as annotated assembly. Free it with `oa_text_free`.
#[no_mangle]
pub unsafe extern "C" fn oa_solution_listing(
    solution: *const OaSolution,
    error: *mut *mut OaError,
) -> *mut c_char {
    owned_text(guarded(error, || {
        let own = object(solution, "solution")?;
        Ok(own.solution.listing(&own.instance)?)
    }))
}

/// Free it with `oa_text_free`.
#[no_mangle]
pub unsafe extern "C" fn oa_solution_json(
    solution: *const OaSolution,
    error: *mut *mut OaError,
) -> *mut c_char {
    owned_text(guarded(error, || {
        let own = object(solution, "solution")?;
        Ok(own.solution.to_json(&own.instance)?)
    }))
}

#[no_mangle]
pub unsafe extern "C" fn oa_solution_free(solution: *mut OaSolution) {
    free(solution);
}
