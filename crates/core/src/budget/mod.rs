//! What a search may spend. This is the only place that reads the clock.

mod guard;
mod heap;
mod resident;

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

pub use guard::{Overrun, checkpoint, make_room, uninterrupted, unmetered};
pub use heap::{Lease, MeteredAllocator, adopt, measured};

use crate::stats::Stats;

/// What is left of no limit on work, however it is shared out.
const ENDLESS_WORK: u64 = 1 << 52;

/// A deadline, a cancellation flag, an allowance of counted work and one of memory.
///
/// Clones share the flag and the work counter, so another thread can cancel a search through one.
#[derive(Clone, Debug)]
pub struct Budget {
    deadline: Option<Instant>,
    /// How far off the deadline was at first.
    time_limit: Duration,
    work_limit: u64,
    memory_limit: usize,
    /// The memory that is taken before the work starts, as by its instance.
    held: usize,
    /// Whether another thread has set this one's memory aside.
    is_lent: bool,
    work: Arc<Work>,
    shared: Arc<Shared>,
    /// The first internal error. A caller's own budget has no place for one, so it can be used
    /// again.
    internal_error: Option<Arc<OnceLock<String>>>,
    watch: Option<Arc<Watch>>,
    pacer: Option<Arc<dyn Pacer>>,
}

/// Hears how much work a search has done, and may hold it up there. It must not unwind.
pub trait Pacer: Send + Sync + RefUnwindSafe {
    fn note(&self, work_done: u64);
}

impl fmt::Debug for dyn Pacer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Pacer")
    }
}

/// What a search and the thread that waits for it tell each other.
#[derive(Debug, Default)]
pub struct Watch {
    /// The search ran out of memory between two checkpoints, and will never return.
    pub is_stalled: AtomicBool,
    /// Like a cancellation, but of this search alone.
    pub is_called_off: AtomicBool,
}

/// Each fork has its own.
#[derive(Debug, Default)]
struct Work {
    done: AtomicU64,
    is_exhausted: AtomicBool,
}

#[derive(Debug, Default)]
struct Shared {
    cancelled: AtomicBool,
    stats: Mutex<Stats>,
}

/// The search ended before it had an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped;

impl Default for Budget {
    /// No limit on time or work, and 2 GiB of memory.
    fn default() -> Self {
        Self {
            deadline: None,
            time_limit: Duration::ZERO,
            work_limit: u64::MAX,
            memory_limit: 2 << 30,
            internal_error: None,
            held: 0,
            is_lent: false,
            work: Arc::default(),
            shared: Arc::default(),
            watch: None,
            pacer: None,
        }
    }
}

impl Budget {
    /// Ends the budget `limit` from now.
    #[must_use]
    pub fn with_time_limit(mut self, limit: Duration) -> Self {
        self.deadline = Instant::now().checked_add(limit);
        self.time_limit = limit;
        self
    }

    /// Ends the budget after so many units of work: solver iterations, search nodes and model rows.
    /// Without a time limit, the result then depends on neither the machine's load nor the number
    /// of threads. What a unit buys may change between releases.
    #[must_use]
    pub fn with_work_limit(mut self, units: u64) -> Self {
        self.work_limit = units;
        self
    }

    /// Ends a search that would hold more than `bytes`, its instance included. See
    /// [`MeteredAllocator`] for how that is counted.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = bytes;
        self
    }

    /// Asks every search on this budget to stop and return what it has.
    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether the budget was cancelled, or its time or work has run out.
    pub fn is_spent(&self) -> bool {
        self.is_cancelled()
            || self.work_done() >= self.work_limit
            || self.work.is_exhausted.load(Ordering::Relaxed)
            || self.time_left().is_some_and(|left| left.is_zero())
    }

    #[doc(hidden)]
    pub fn is_cancelled(&self) -> bool {
        self.shared.cancelled.load(Ordering::Relaxed)
            || self
                .watch
                .as_ref()
                .is_some_and(|watch| watch.is_called_off.load(Ordering::Relaxed))
    }

    /// What has been done on this budget so far.
    pub fn stats(&self) -> Stats {
        Stats {
            work: self.work_done(),
            ..self.ledger().clone()
        }
    }

    /// Books the time of a step, which must have no other timed step inside it.
    #[doc(hidden)]
    pub fn timed<T>(&self, name: &'static str, step: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = step();
        unmetered(|| self.ledger().add(name, 1, Some(start.elapsed())));
        result
    }

    #[doc(hidden)]
    pub fn count(&self, name: &'static str, count: usize) {
        if count > 0 {
            unmetered(|| self.ledger().add(name, count as u64, None));
        }
    }

    fn ledger(&self) -> MutexGuard<'_, Stats> {
        self.shared.stats.lock().expect("booking cannot panic")
    }

    /// It never unwinds, so a solver may call it.
    #[doc(hidden)]
    pub fn spend(&self, work: u64) -> Result<(), Stopped> {
        let earlier = self.work.done.fetch_add(work, Ordering::Relaxed);
        if let Some(pacer) = &self.pacer {
            pacer.note(earlier + work);
        }
        if self.is_spent() || guard::is_out_of_memory() {
            Err(Stopped)
        } else {
            Ok(())
        }
    }

    /// Whether a model may grow to this size, and there is still time to use it.
    #[doc(hidden)]
    pub fn afford(&self, bytes: usize) -> Result<(), Stopped> {
        if bytes > self.memory_limit {
            Err(Stopped)
        } else {
            self.spend(0)
        }
    }

    #[doc(hidden)]
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline
            .map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    #[doc(hidden)]
    pub fn time_limit(&self) -> Duration {
        self.time_limit
    }

    #[doc(hidden)]
    pub fn memory_limit(&self) -> usize {
        self.memory_limit
    }

    /// The same budget, for one phase that may do at most `work` of it.
    #[doc(hidden)]
    pub fn slice(&self, work: u64) -> Self {
        self.clone()
            .with_work_limit(self.work_limit.min(self.work_done().saturating_add(work)))
    }

    /// The same budget, for one phase that may take one of so many equal parts of what is left.
    #[doc(hidden)]
    pub fn share(&self, parts: u32) -> Self {
        let share = self.slice(self.work_left() / u64::from(parts));
        self.time_left()
            .map_or(share.clone(), |left| share.with_time_limit(left / parts))
    }

    /// The same budget for a search on the side, which counts its own work.
    #[doc(hidden)]
    pub fn fork(&self, work: u64) -> Self {
        Self {
            work_limit: work,
            work: Arc::default(),
            ..self.clone()
        }
    }

    #[doc(hidden)]
    pub fn paced(&self, pacer: Arc<dyn Pacer>) -> Self {
        Self {
            pacer: Some(pacer),
            ..self.clone()
        }
    }

    /// Whether it would ever be spent without a cancellation.
    #[doc(hidden)]
    pub fn is_limited(&self) -> bool {
        self.deadline.is_some() || self.work_limit < ENDLESS_WORK
    }

    /// Rises with what the budget limits: the clock, or else the work.
    #[doc(hidden)]
    pub fn progress(&self) -> u64 {
        match self.time_left() {
            Some(left) => self.time_limit.saturating_sub(left).as_micros() as u64,
            None => self.work_done(),
        }
    }

    /// What a search that was [`Stopped`] ran out of.
    #[doc(hidden)]
    pub fn overrun(&self) -> Overrun {
        if self.is_spent() {
            Overrun::Time
        } else {
            Overrun::Memory
        }
    }

    /// The same budget, through which every search on it, or on a part or a fork of it, reports
    /// internal errors.
    #[doc(hidden)]
    pub fn audited(&self) -> Self {
        Self {
            internal_error: Some(self.internal_error.clone().unwrap_or_default()),
            ..self.clone()
        }
    }

    /// Only the first is kept, since it may have caused the others.
    #[doc(hidden)]
    pub fn report(&self, internal_error: String) {
        if let Some(first) = &self.internal_error {
            first.get_or_init(|| internal_error);
        }
    }

    #[doc(hidden)]
    pub fn internal_error(&self) -> Option<String> {
        self.internal_error.as_ref()?.get().cloned()
    }

    /// The same budget, when so much more of its memory is taken already.
    #[doc(hidden)]
    pub fn holding(&self, bytes: usize) -> Self {
        Self {
            held: self.held.saturating_add(bytes),
            ..self.clone()
        }
    }

    /// Sets aside so many percent of the memory that is left, for a search that may run at the same
    /// time.
    #[doc(hidden)]
    pub fn lend(&self, percent: usize) -> (Self, Lease) {
        let bytes = self.memory_left() / 100 * percent;
        (
            Self {
                is_lent: true,
                ..self.clone()
            }
            .with_room(bytes),
            Lease::new(bytes),
        )
    }

    /// The same budget for reading or printing, which count no work and may go on for `extra` past
    /// the deadline.
    #[doc(hidden)]
    pub fn for_text(&self, extra: Duration) -> Self {
        let deadline = self
            .deadline
            .and_then(|deadline| deadline.max(Instant::now()).checked_add(extra));
        Self {
            deadline,
            memory_limit: self.memory_limit,
            held: self.held,
            ..Self::default()
        }
    }

    /// The same budget for another thread, which this one waits for.
    #[doc(hidden)]
    pub fn watched(&self, watch: Arc<Watch>) -> Self {
        Self {
            watch: Some(watch),
            is_lent: guard::is_guarded(),
            ..self.clone()
        }
        .with_room(self.memory_left())
    }

    /// Ends a fork. Its count stays as it is, since the search measures its own steps by that.
    #[doc(hidden)]
    pub fn exhaust(&self) {
        self.work.is_exhausted.store(true, Ordering::Relaxed);
    }

    #[doc(hidden)]
    pub fn work_left(&self) -> u64 {
        self.work_limit.saturating_sub(self.work_done())
    }

    #[doc(hidden)]
    pub fn work_done(&self) -> u64 {
        self.work.done.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exhausting_a_fork_stops_its_slices_and_keeps_its_count() {
        let whole = Budget::default();
        let fork = whole.fork(u64::MAX);
        let slice = fork.slice(100);
        assert_eq!(slice.spend(7), Ok(()));
        fork.exhaust();
        assert!(slice.is_spent() && !whole.is_spent());
        assert_eq!(fork.work_done(), 7);
    }
}
