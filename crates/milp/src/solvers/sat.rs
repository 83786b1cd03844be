//! CaDiCaL and varisat behind one interface.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use oa_core::budget::{Budget, Stopped};
use rustsat::solvers::{
    ControlSignal, Solve, SolveIncremental, SolveStats, SolverResult, Terminate,
};
use rustsat::types::{Lit, TernaryVal};
use rustsat_cadical::CaDiCaL;
use varisat::{ExtendFormula, ProofFormat};

/// A SAT solver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum SatSolver {
    /// CaDiCaL, which is the faster.
    #[default]
    Cadical,
    /// varisat, which is pure Rust.
    Varisat,
}

pub enum SatAnswer {
    /// The value of each variable.
    Model(Vec<bool>),
    /// Assumptions that cannot all hold.
    Core(Vec<Lit>),
}

pub enum Backend {
    Cadical(CaDiCaL<'static, 'static>),
    Varisat(Box<varisat::Solver<'static>>),
    /// varisat cannot go on once it has been stopped.
    Stopped,
    /// Only keeps the clauses, for a file.
    List(Vec<Vec<Lit>>),
}

/// A budget, and a count of its work at which a solver that already has it stops sooner.
#[derive(Clone)]
pub struct Leash {
    pub budget: Budget,
    end: Arc<AtomicU64>,
}

impl Leash {
    pub fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            end: Arc::new(u64::MAX.into()),
        }
    }

    pub fn stop_after(&self, work: u64) {
        let end = self.budget.work_done().saturating_add(work);
        self.end.store(end, Ordering::Relaxed);
    }

    pub fn spend(&self, work: u64) -> Result<(), Stopped> {
        self.budget.spend(work)?;
        if self.budget.work_done() >= self.end.load(Ordering::Relaxed) {
            return Err(Stopped);
        }
        Ok(())
    }
}

impl Backend {
    /// A solver that may give up for good once it is stopped.
    pub fn new(solver: SatSolver, leash: &Leash, seed: u64, steps_per_work: u64) -> Self {
        let leash = leash.clone();
        match solver {
            SatSolver::Cadical => {
                let mut cadical = CaDiCaL::default();
                // Most variables of our formulas are false in any model.
                for (option, value) in [("seed", (seed % 2_000_000_000) as i32), ("phase", 0)] {
                    cadical
                        .set_option(option, value)
                        .expect("CaDiCaL has this option");
                }
                if steps_per_work > 1 {
                    // On a small formula, it takes longer than the search.
                    cadical
                        .set_option("preprocesslight", 0)
                        .expect("CaDiCaL has this option");
                }
                let mut steps = 0;
                cadical.attach_terminator(move || {
                    steps += 1;
                    let spent = leash.spend(u64::from(steps % steps_per_work == 0));
                    if spent.is_ok() {
                        ControlSignal::Continue
                    } else {
                        ControlSignal::Terminate
                    }
                });
                Self::Cadical(cadical)
            }
            SatSolver::Varisat => {
                let mut varisat = varisat::Solver::new();
                varisat.write_proof(
                    Tripwire {
                        leash,
                        bytes_per_work: 64 * steps_per_work,
                    },
                    ProofFormat::Varisat,
                );
                Self::Varisat(Box::new(varisat))
            }
        }
    }

    pub fn add(&mut self, clause: &[Lit]) {
        match self {
            Self::Cadical(cadical) => cadical
                .add_clause_ref(clause)
                .expect("there is memory for a clause"),
            Self::Varisat(varisat) => varisat.add_clause(&to_varisat(clause)),
            Self::List(list) => list.push(clause.to_vec()),
            Self::Stopped => {}
        }
    }

    pub fn solve(
        &mut self,
        assumptions: &[Lit],
        variable_count: u32,
    ) -> Result<SatAnswer, Stopped> {
        match self {
            Self::Cadical(cadical) => solve_cadical(cadical, assumptions, variable_count),
            Self::Varisat(varisat) => {
                let answer = solve_varisat(varisat, assumptions, variable_count);
                answer.inspect_err(|_| *self = Self::Stopped)
            }
            Self::List(_) | Self::Stopped => Err(Stopped),
        }
    }
}

fn solve_cadical(
    cadical: &mut CaDiCaL,
    assumptions: &[Lit],
    variable_count: u32,
) -> Result<SatAnswer, Stopped> {
    match cadical.solve_assumps(assumptions).map_err(|_| Stopped)? {
        SolverResult::Sat => {
            let known = cadical.max_var().map_or(0, |var| var.idx32() + 1);
            let value = |index| {
                index < known
                    && matches!(cadical.lit_val(Lit::positive(index)), Ok(TernaryVal::True))
            };
            Ok(SatAnswer::Model((0..variable_count).map(value).collect()))
        }
        SolverResult::Unsat => {
            let negated = cadical.core().map_err(|_| Stopped)?;
            Ok(SatAnswer::Core(
                negated.into_iter().map(|lit| !lit).collect(),
            ))
        }
        SolverResult::Interrupted => Err(Stopped),
    }
}

fn solve_varisat(
    varisat: &mut varisat::Solver,
    assumptions: &[Lit],
    variable_count: u32,
) -> Result<SatAnswer, Stopped> {
    varisat.assume(&to_varisat(assumptions));
    if varisat.solve().map_err(|_| Stopped)? {
        let mut values = vec![false; variable_count as usize];
        for lit in varisat.model().ok_or(Stopped)? {
            values[lit.index()] = lit.is_positive();
        }
        return Ok(SatAnswer::Model(values));
    }
    // varisat 0.2.2 can leave assumptions out of a core, so one counts only once it fails alone.
    let core = varisat.failed_core().ok_or(Stopped)?.to_vec();
    varisat.assume(&core);
    let fails_alone = !varisat.solve().map_err(|_| Stopped)?;
    if !fails_alone {
        return Ok(SatAnswer::Core(assumptions.to_vec()));
    }
    let own = |lit: &varisat::Lit| Lit::new(lit.index() as u32, lit.is_negative());
    Ok(SatAnswer::Core(core.iter().map(own).collect()))
}

fn to_varisat(lits: &[Lit]) -> Vec<varisat::Lit> {
    lits.iter()
        .map(|lit| varisat::Lit::from_index(lit.vidx(), lit.is_pos()))
        .collect()
}

/// varisat cannot be interrupted, but it stops when its proof cannot be written.
struct Tripwire {
    leash: Leash,
    bytes_per_work: u64,
}

impl io::Write for Tripwire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let spent = self.leash.spend(bytes.len() as u64 / self.bytes_per_work);
        spent
            .map(|()| bytes.len())
            .map_err(|Stopped| io::Error::other("the budget is spent"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
