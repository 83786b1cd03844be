//! Runs the search for a bound and the search for allocations side by side.
//!
//! The prover has a thread and an incumbent of its own. The calling thread, the **leader**, hears
//! what it proves, and anneals in between. Against the clock, and with several threads, each goes
//! at its own pace, and further threads anneal too. Otherwise the two take **turns**: they hear of
//! each other only when the prover has done so much work. It then makes no difference to the result
//! whether a turn of each runs at the same time, or one after the other.

mod leader;
mod member;

use std::sync::Arc;
use std::sync::mpsc::channel;

use leader::Leader;
use member::{Board, Line, Member};
use oa_analysis::{Incumbent, Offers, Task};
use oa_annealing::Host;
use oa_core::budget::{Budget, Lease, Overrun, Stopped, unmetered};

use crate::watch::solver_thread;

/// Of the memory that is left, so much is the prover's. It is the same for any number of threads.
const PROVER_PERCENT: usize = 80;
/// Annealing counts as a model of at least this size, so a tiny limit leaves just the heuristics.
const LEAST_ANNEALING_BYTES: usize = 1 << 16;

pub trait Prover: Fn(&mut Incumbent, &Budget) -> Result<(), Stopped> + Sync {}

impl<F: Fn(&mut Incumbent, &Budget) -> Result<(), Stopped> + Sync> Prover for F {}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    Free,
    OverlappingTurns,
    AlternatingTurns,
}

/// The budget of another thread. Dropping it ends that thread's work, which the leader waits for.
struct Allowance {
    budget: Budget,
    _memory: Lease,
}

impl Allowance {
    fn new(budget: &Budget, memory_percent: usize) -> Self {
        let (budget, _memory) = budget.fork(budget.work_left()).lend(memory_percent);
        Self { budget, _memory }
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.budget.exhaust();
    }
}

fn anneal(task: &Task, host: &mut dyn Host, budget: &Budget, seed: u64) -> Result<(), Stopped> {
    budget.afford(LEAST_ANNEALING_BYTES)?;
    oa_annealing::run(task, host, seed)
}

pub fn run(
    incumbent: &mut Incumbent,
    budget: &Budget,
    threads: usize,
    seed: u64,
    prover: impl Prover,
) -> Result<(), Stopped> {
    if incumbent.is_settled() {
        return Ok(());
    }
    let pace = match (threads, budget.time_left()) {
        (1, _) => Pace::AlternatingTurns,
        (_, None) => Pace::OverlappingTurns,
        (_, Some(_)) => Pace::Free,
    };
    let board = Arc::new(Board::default());
    board.post(incumbent.known());
    let ((to_leader, messages), (resume, resumed)) = unmetered(|| (channel(), channel()));
    let member = Member {
        task: incumbent.task(),
        accepted_gap: incumbent.accepted_gap(),
        cutoff: incumbent.cutoff,
        line: Line { board, to_leader },
    };
    std::thread::scope(|scope| {
        let allowance = Allowance::new(budget, PROVER_PERCENT);
        let (own, own_budget, prover) = (member.clone(), allowance.budget.clone(), &prover);
        let prove = move || own.prove(&own_budget, pace, resumed, seed, prover);
        if unmetered(|| solver_thread().spawn_scoped(scope, prove)).is_err() {
            drop(allowance);
            return prover(incumbent, budget);
        }
        let board = member.line.board.clone();
        let mut leader = Leader::new(incumbent, budget, pace, board, messages, resume);
        // Most searches end before the first turn does.
        leader.await_turn();
        let is_crowd = pace == Pace::Free && leader.goes_on();
        let mut others = Vec::new();
        for number in 2..if is_crowd { threads } else { 0 } {
            let allowance = Allowance::new(budget, 100 / (threads + 1 - number));
            let (own, own_budget) = (member.clone(), allowance.budget.clone());
            let anneal = move || own.anneal(&own_budget, seed.wrapping_add(number as u64));
            if unmetered(|| solver_thread().spawn_scoped(scope, anneal)).is_ok() {
                others.push(allowance);
            }
        }
        if leader.anneal(seed) == Err(Overrun::Memory) {
            // There may be room once the prover has given its share back.
            leader.await_end();
            drop((allowance, others));
            let _ = leader.anneal(seed);
        }
        leader.finish()
    })
}
