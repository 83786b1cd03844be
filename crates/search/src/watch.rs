//! Runs work on a thread of its own, so that the caller can keep the limits, and be interrupted,
//! even where the work does not look up. HiGHS does not from presolve or from a sub-MIP, nor does
//! anything that waits for its input.

use std::sync::atomic::Ordering;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread::Builder;
use std::time::Duration;

use oa_core::budget::{Budget, Overrun, Watch, adopt, checkpoint, measured, unmetered};
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::internal::caught;
use oa_solution::Solution;

use crate::driver::{STOPPED, TOO_LARGE};
use crate::{Options, solve_observed};

const TICK: Duration = Duration::from_millis(50);
/// How long stopped work may take to return.
const GRACE_TICKS: u32 = 9;
/// The solvers recurse, and a spawned thread has less stack than the main one.
const STACK_BYTES: usize = 256 << 20;
/// Even with no time at all, a small instance is read, and its errors are shown.
pub const TIME_TO_READ: Duration = Duration::from_millis(500);
const TIME_TO_PRINT: Duration = Duration::from_millis(700);

/// A search, which shows its observer each solution on the way.
pub trait SearchFn:
    FnOnce(&Instance, &Budget, &mut dyn FnMut(&Solution)) -> Result<Solution, Diagnostic>
    + Send
    + 'static
{
}

impl<F> SearchFn for F where
    F: FnOnce(&Instance, &Budget, &mut dyn FnMut(&Solution)) -> Result<Solution, Diagnostic>
        + Send
        + 'static
{
}

pub fn solving(options: Options) -> impl SearchFn {
    move |instance: &_, budget: &_, observer: &mut dyn FnMut(&_)| {
        solve_observed(instance, &options, budget, observer)
    }
}

#[cfg(feature = "exact")]
pub fn selecting_banks(options: crate::BankOptions) -> impl SearchFn {
    move |instance: &_, budget: &_, observer: &mut dyn FnMut(&_)| {
        crate::select_banks_observed(instance, &options, budget, observer)
    }
}

pub(crate) fn threadless(error: std::io::Error) -> Diagnostic {
    Diagnostic::general(
        format!("cannot start a thread: {error}"),
        "free some memory",
    )
}

pub fn solver_thread() -> Builder {
    Builder::new().stack_size(STACK_BYTES)
}

/// `is_interrupted` is asked at each tick, and shown the solution so far without its allocation.
/// Short of that, a search without a deadline is waited for, so that its result does not depend on
/// the clock.
pub fn watch(
    instance: Arc<Instance>,
    budget: &Budget,
    search: impl SearchFn,
    mut is_interrupted: impl FnMut(Option<&Solution>) -> bool,
) -> Result<Solution, Diagnostic> {
    let budget = &budget.audited();
    let latest = Arc::new(Mutex::new(None::<Solution>));
    let observed = latest.clone();
    let mut observe = move |solution: &Solution| {
        *observed.lock().expect("a store cannot panic") = Some(solution.clone())
    };
    let so_far = || latest.lock().expect("a store cannot panic");
    let on_tick = || {
        // Were this thread the last to hold an allocation, the search would not see its memory
        // freed.
        let summary = so_far().as_ref().map(|solution| Solution {
            allocation: None,
            certificate: None,
            ..solution.clone()
        });
        if !budget.is_cancelled() && is_interrupted(summary.as_ref()) {
            budget.cancel();
        }
        summary.is_some()
    };
    let overrun = match attend(
        budget,
        move |budget| search(&instance, budget, &mut observe),
        on_tick,
    )? {
        Ok(result) => return result,
        Err(overrun) => overrun,
    };
    let mut solution = so_far()
        .take()
        .ok_or_else(|| Diagnostic::over_limit("starting the search", overrun))?;
    if let Some(error) = budget.internal_error() {
        solution.withdraw_claims(error);
    }
    if overrun == Overrun::Memory {
        for note in solution.notes.iter_mut().filter(|note| *note == STOPPED) {
            *note = TOO_LARGE.into();
        }
    }
    Ok(solution)
}

/// One of many searches.
pub fn punctual(
    instance: &Arc<Instance>,
    budget: &Budget,
    search: impl SearchFn,
) -> Result<Solution, Diagnostic> {
    let solution = watch(instance.clone(), budget, search, |_| false);
    checkpoint(0);
    solution
}

/// Reads what errors call `name`, within the budget's time and memory.
pub fn read<T: Send + 'static>(
    budget: &Budget,
    name: &str,
    work: impl FnOnce() -> Result<T, Diagnostic> + Send + 'static,
) -> Result<T, Diagnostic> {
    text(
        &budget.for_text(TIME_TO_READ),
        &format!("reading `{name}`"),
        work,
    )?
}

/// Writes a result as text. That is better late than lost, so after a long search it may take a
/// while.
pub fn render<T: Send + 'static>(
    budget: &Budget,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Diagnostic> {
    text(
        &budget.for_text(TIME_TO_PRINT.max(budget.time_limit() / 4)),
        "printing the result",
        work,
    )
}

fn text<T: Send + 'static>(
    budget: &Budget,
    what: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Diagnostic> {
    attend(budget, |budget| budget.guard(work), || true)?
        .flatten()
        .map_err(|overrun| Diagnostic::over_limit(what, overrun))
}

/// Waits for `work`, or leaves it behind. `on_tick` says whether there is an answer without it.
fn attend<T: Send + 'static>(
    budget: &Budget,
    work: impl FnOnce(&Budget) -> T + Send + 'static,
    mut on_tick: impl FnMut() -> bool,
) -> Result<Result<T, Overrun>, Diagnostic> {
    let watch = Arc::new(Watch::default());
    let own = budget.watched(watch.clone());
    let mut handed_over = 0;
    let ending = unmetered(|| {
        let (finish, finished) = channel();
        let thread = solver_thread()
            .spawn(move || finish.send(measured(|| caught(|| work(&own)))).is_ok())
            .map_err(threadless)?;
        let mut overdue_ticks = 0;
        loop {
            // The library's searches outlive their own panics, so this one was in what comes before
            // them.
            if let Ok((ending, bytes)) = finished.recv_timeout(TICK) {
                handed_over = bytes;
                // The next thread then takes over this one's heap.
                drop(thread.join());
                return ending.map(Ok).map_err(Diagnostic::internal);
            }
            let has_answer = on_tick();
            overdue_ticks += u32::from(
                budget.is_cancelled() || budget.time_left().is_some_and(|left| left.is_zero()),
            );
            let is_stalled = watch.is_stalled.load(Ordering::Relaxed);
            if is_stalled || (has_answer && overdue_ticks > GRACE_TICKS) {
                watch.is_called_off.store(true, Ordering::Relaxed);
                return Ok(Err(if is_stalled {
                    Overrun::Memory
                } else {
                    Overrun::Time
                }));
            }
        }
    });
    adopt(handed_over);
    ending
}
