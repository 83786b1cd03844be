//! Runs a search beside the main thread, which shows progress and keeps the time limit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use optimal_alloc::{Budget, Instance, Solution};

use super::Refusal;
use super::answer::Search;

const TICK: Duration = Duration::from_millis(100);
/// Work that ends sooner shows no progress.
const QUIET_TICKS: u32 = 5;
/// How long a stopped search may take to return. HiGHS does not look up from presolve or from a sub-MIP.
const GRACE_TICKS: u32 = 4;
/// The solvers recurse, and a spawned thread has less stack than the main one.
const STACK_BYTES: usize = 256 << 20;

/// A search that is not timed is waited for, so that its result does not depend on the clock.
pub fn run(instance: Arc<Instance>, budget: Budget, is_timed: bool, search: impl Search) -> Result<Solution, Refusal> {
    static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
    let interruptible = budget.clone();
    // Without a handler, Ctrl-C simply ends the process.
    let _ = ctrlc::set_handler(move || {
        interruptible.cancel();
        IS_INTERRUPTED.store(true, Ordering::Relaxed);
    });

    let latest = Arc::new(Mutex::new(None::<Solution>));
    let (finish, finished) = channel();
    let (observed, spendable) = (latest.clone(), budget.clone());
    let mut observe =
        move |solution: &Solution| *observed.lock().expect("a store cannot panic") = Some(solution.clone());
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || finish.send(search(&instance, &spendable, &mut observe)).is_ok())
        .map_err(|error| Refusal::new(format!("cannot start the search: {error}"), "free some memory"))?;

    let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}").expect("the template is valid");
    let progress = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let (mut ticks, mut overdue_ticks) = (0u32, 0);
    loop {
        let has_crashed = match finished.recv_timeout(TICK) {
            Ok(result) => return Ok(result?),
            Err(reason) => reason == RecvTimeoutError::Disconnected,
        };
        ticks = ticks.saturating_add(1);
        overdue_ticks += u32::from(budget.is_spent() && (is_timed || IS_INTERRUPTED.load(Ordering::Relaxed)));
        match latest.lock().expect("a store cannot panic").clone() {
            Some(solution) if has_crashed || overdue_ticks > GRACE_TICKS => return Ok(solution),
            Some(solution) if ticks >= QUIET_TICKS => progress.set_message(summary(&solution)),
            None if has_crashed => return Err(Refusal::new("the search failed to start", "please report this")),
            _ => {}
        }
    }
}

fn summary(solution: &Solution) -> String {
    let bound = solution.lower_bound().unwrap_or_default();
    match solution.cost().zip(solution.gap()) {
        Some((cost, gap)) => format!("cost {cost}, lower bound {bound}, gap {:.2}%", 100.0 * gap),
        None => format!("no allocation yet, lower bound {bound}"),
    }
}
