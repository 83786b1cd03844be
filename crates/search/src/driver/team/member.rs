//! The threads beside the leader's. Each has an incumbent of its own, and tells the leader what
//! that learns.
//!
//! What passes between threads is not metered, and is copied by whoever keeps it. So no thread's
//! count of memory depends on which of them frees it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex};

use oa_analysis::{Draft, Incumbent, Knowledge, Offers, Partner, Task};
use oa_annealing::Host;
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Overrun, Pacer, Stopped, unmetered};
use oa_core::cost::Cost;
use oa_core::internal::caught;
use oa_core::problem::Kind;

use super::{Pace, Prover, anneal};

/// A search that ends within its first turn has no use for annealing.
const FIRST_TURN: u64 = 6000;
const TURN: u64 = 2000;

pub enum Message {
    /// The checker has accepted it, at this cost.
    Allocation(Cost, Allocation),
    Draft(Box<Draft>),
    /// All else that a member knows.
    Claims(Knowledge),
    /// The prover has done so much work in all. Unless its pace is free, it waits.
    Turn(u64),
    /// The same when it has ended, and what it ran out of.
    Ended(u64, Option<Overrun>),
    Panic(String),
}

/// The best allocation, as far as the leader has let it be known.
#[derive(Default)]
pub struct Board(Mutex<Option<(Cost, Allocation)>>);

impl Board {
    pub fn post(&self, known: &Knowledge) {
        let mut posted = self.0.lock().expect("a copy cannot panic");
        if let Some((cost, allocation)) = &known.best
            && posted.as_ref().is_none_or(|(earlier, _)| cost < earlier)
        {
            unmetered(|| *posted = Some((*cost, Allocation::clone(allocation))));
        }
    }
}

#[derive(Clone)]
pub struct Line {
    pub board: Arc<Board>,
    pub to_leader: Sender<Message>,
}

impl Line {
    /// A leader that no longer listens has ended this thread's budget.
    fn send(&self, message: impl FnOnce() -> Message) {
        unmetered(|| drop(self.to_leader.send(message())));
    }
}

impl Partner for Line {
    fn tell(&self, cost: Cost, allocation: &Allocation) {
        self.send(|| Message::Allocation(cost, allocation.clone()));
    }

    fn suggest(&self, draft: &Draft) {
        self.send(|| Message::Draft(Box::new(draft.clone())));
    }

    fn best_below(&self, cost: Option<Cost>) -> Option<(Cost, Allocation)> {
        let posted = self.board.0.lock().expect("a copy cannot panic");
        let is_better = |(own, _): &&(Cost, _)| cost.is_none_or(|cost| *own < cost);
        posted.as_ref().filter(is_better).cloned()
    }
}

struct Turns {
    line: Line,
    /// The count of work at which this one ends.
    end: AtomicU64,
    resumed: Option<Mutex<Receiver<()>>>,
}

impl Pacer for Turns {
    fn note(&self, work_done: u64) {
        if work_done < self.end.load(Ordering::Relaxed) {
            return;
        }
        self.end.store(work_done + TURN, Ordering::Relaxed);
        self.line.send(|| Message::Turn(work_done));
        if let Some(Ok(resumed)) = self.resumed.as_ref().map(Mutex::lock) {
            unmetered(|| resumed.recv().unwrap_or(()));
        }
    }
}

#[derive(Clone)]
pub struct Member<'t> {
    pub task: &'t Task<'t>,
    pub accepted_gap: f64,
    pub cutoff: Option<Cost>,
    pub line: Line,
}

impl Member<'_> {
    pub fn prove(
        &self,
        budget: &Budget,
        pace: Pace,
        resumed: Receiver<()>,
        seed: u64,
        prover: &impl Prover,
    ) {
        let paced = budget.paced(Arc::new(Turns {
            line: self.line.clone(),
            end: AtomicU64::new(FIRST_TURN),
            resumed: (pace != Pace::Free).then(|| Mutex::new(resumed)),
        }));
        let mut is_settled = false;
        let overrun = self.work(&paced, |incumbent| {
            incumbent.failpoint("proving");
            let ending = prover(incumbent, &paced);
            is_settled = incumbent.is_settled();
            ending
        });
        self.line
            .send(|| Message::Ended(budget.work_done(), overrun));
        if pace == Pace::Free && !is_settled && !budget.is_spent() {
            self.anneal(budget, seed.wrapping_add(1));
        }
    }

    pub fn anneal(&self, budget: &Budget, seed: u64) {
        self.work(budget, |incumbent| {
            anneal(self.task, &mut Follower { incumbent, budget }, budget, seed)
        });
    }

    /// Returns what it ran out of.
    fn work(
        &self,
        budget: &Budget,
        work: impl FnOnce(&mut Incumbent) -> Result<(), Stopped>,
    ) -> Option<Overrun> {
        let mut tell = |known: &Knowledge| self.line.send(|| Message::Claims(known.claims()));
        let mut incumbent = Incumbent::new(self.task, Kind::Allocation, &mut tell);
        incumbent.accept_gap(self.accepted_gap);
        incumbent.cutoff = self.cutoff;
        let guarded = || {
            incumbent.work_with(&self.line);
            work(&mut incumbent).map_err(|Stopped| budget.overrun())
        };
        match caught(|| budget.guard(guarded).flatten()) {
            Ok(ending) => {
                self.line
                    .send(|| Message::Claims(incumbent.known().claims()));
                ending.err()
            }
            Err(panic) => {
                self.line.send(|| Message::Panic(panic));
                None
            }
        }
    }
}

/// An annealer that only knows the best allocation.
struct Follower<'a, 't> {
    incumbent: &'a mut Incumbent<'t>,
    budget: &'a Budget,
}

impl Host for Follower<'_, '_> {
    fn spend(&mut self, work: u64) -> Result<(), Stopped> {
        self.incumbent.listen();
        self.budget.spend(work)
    }

    fn offers(&mut self) -> &mut dyn Offers {
        self.incumbent
    }

    fn note_success(&mut self) {}

    fn has_draft(&self) -> bool {
        false
    }

    fn take_draft(&mut self) -> Option<Draft> {
        None
    }
}
