//! Baselines: the allocators that compilers use, behind one interface. They prove nothing.
//!
//! [`lowering`] chooses forms and banks. Each of our three allocators then gives registers to the
//! [`bundle`]s of one file's [`intervals`] at a time, and [`rewrite`] turns that into code. regalloc2
//! writes its own code.

mod assignment;
mod bundle;
mod colouring;
mod intervals;
mod linear_scan;
mod lowering;
mod matrix;
mod priority;
mod regalloc2;
mod registers;
mod rewrite;
mod slots;
mod timeline;

use assignment::RegisterAssignment;
use intervals::Intervals;
use lowering::Lowered;
use oa_analysis::Task;
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Stopped};
use timeline::Timeline;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    LinearScan,
    Colouring,
    Priority,
    Regalloc2,
}

/// The machines that a baseline takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Values are single registers of one file. Operands may be fixed, tied or written early.
    Classical,
    Any,
}

/// Why a baseline has no allocation.
pub enum Failure {
    Stopped,
    /// A noun phrase for what it cannot express.
    Unsupported(&'static str),
}

impl From<Stopped> for Failure {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

const COMPETING_OPERANDS: Failure =
    Failure::Unsupported("operands that compete for the same registers");
const NO_ROOM: Failure = Failure::Unsupported("a file that is too full, and has no stack");

/// Gives registers to the variables of one file. Each use must get one; elsewhere a variable may go
/// without.
type Allocator = fn(&Intervals, &Budget) -> Result<RegisterAssignment, Failure>;

/// regalloc2 takes only classical machines.
pub fn run(
    baseline: Baseline,
    reach: Reach,
    task: &Task,
    budget: &Budget,
) -> Result<Allocation, Failure> {
    budget.spend(0)?;
    let lowered = match baseline {
        Baseline::Regalloc2 => Lowered::new(task, Reach::Classical)?,
        _ => Lowered::new(task, reach)?,
    };
    match baseline {
        Baseline::LinearScan => allocate(&lowered, linear_scan::allocate, budget),
        Baseline::Colouring => allocate(&lowered, colouring::allocate, budget),
        Baseline::Priority => allocate(&lowered, priority::allocate, budget),
        Baseline::Regalloc2 => regalloc2::allocate(&lowered, budget),
    }
}

fn allocate(
    lowered: &Lowered,
    allocator: Allocator,
    budget: &Budget,
) -> Result<Allocation, Failure> {
    let timeline = Timeline::new(lowered);
    let mut files = Vec::new();
    for file in lowered.task.target.files.keys() {
        let intervals = Intervals::new(lowered, &timeline, file);
        let assignment = match allocator(&intervals, budget) {
            Err(Failure::Unsupported(_)) if intervals.has_unspillable() => return Err(NO_ROOM),
            assignment => assignment?,
        };
        files.push((intervals, assignment));
    }
    rewrite::rewrite(lowered, &timeline, &files, budget)
}
