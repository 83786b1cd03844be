//! A formula as clauses in a SAT solver.
//!
//! A variable up to `n` is `n` literals, each implying the one before. Its value is the number of
//! them that are true.

use std::ops::Range;

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_core::budget::{Budget, Lease, Stopped, checkpoint};
use rustsat::OutOfMemory;
use rustsat::encodings::CollectClauses;
use rustsat::encodings::card::{BoundUpper, BoundUpperIncremental, Totalizer};
use rustsat::instances::{BasicVarManager, ManageVars};
use rustsat::types::{Clause, Lit};

use super::{Assignment, Formula, RowId, Var};
use crate::solvers::sat::{Backend, Leash, SatAnswer, SatSolver};

/// What a solver needs for one literal, the clauses around it and those that it learns, roughly.
const BYTES_PER_LITERAL: usize = 2000;
/// What a clause takes in a solver, with its watches and its share of the variables.
const BYTES_PER_CLAUSE: usize = 150;

/// Takes each clause to the solver, and counts it against the limits. So those hold within one call
/// of an encoding too.
pub(super) struct ClauseSink {
    backend: Backend,
    count: usize,
    memory: Lease,
}

impl ClauseSink {
    fn add(&mut self, clause: &[Lit]) {
        self.memory.extend(BYTES_PER_CLAUSE + size_of_val(clause));
        checkpoint(8 + clause.len());
        self.backend.add(clause);
        self.count += 1;
    }
}

impl CollectClauses for ClauseSink {
    fn n_clauses(&self) -> usize {
        self.count
    }

    /// This never fails: at a limit, it unwinds.
    fn extend_clauses<T: IntoIterator<Item = Clause>>(
        &mut self,
        clauses: T,
    ) -> Result<(), OutOfMemory> {
        for clause in clauses {
            self.add(clause.as_ref());
        }
        Ok(())
    }
}

pub struct Clauses {
    pub(super) sink: ClauseSink,
    leash: Leash,
    pub(super) numbers: BasicVarManager,
    /// The numbers of each variable's literals.
    literals: SecondaryMap<Var, Range<u32>>,
    variables_read: usize,
    rows_read: usize,
}

impl Clauses {
    pub fn new(solver: SatSolver, budget: &Budget, seed: u64) -> Self {
        let leash = Leash::new(budget);
        Self::with(Backend::new(solver, &leash, seed, 1), leash)
    }

    /// For a small formula, whose steps are so quick that several count as one.
    pub fn small(solver: SatSolver, budget: &Budget, seed: u64) -> Self {
        let leash = Leash::new(budget);
        Self::with(Backend::new(solver, &leash, seed, 6), leash)
    }

    /// From now on the solver has at most so much more work.
    pub fn stop_after(&mut self, work: u64) {
        self.leash.stop_after(work);
    }

    /// A formula's clauses, to be read through [`Self::list`].
    pub(crate) fn listed(formula: &Formula, budget: &Budget) -> Result<Self, Stopped> {
        // No solver learns clauses here.
        let budget = budget
            .clone()
            .with_memory_limit(budget.memory_limit().saturating_mul(8));
        let mut clauses = Self::with(Backend::List(Vec::new()), Leash::new(&budget));
        clauses.read(formula).map(|()| clauses)
    }

    pub(crate) fn list(&self) -> &[Vec<Lit>] {
        if let Backend::List(list) = &self.sink.backend {
            list
        } else {
            &[]
        }
    }

    /// A new literal that always holds.
    pub(crate) fn truth(&mut self) -> Lit {
        let truth = self.numbers.new_lit();
        self.add(&[truth]);
        truth
    }

    fn with(backend: Backend, leash: Leash) -> Self {
        Self {
            sink: ClauseSink {
                backend,
                count: 0,
                memory: Lease::default(),
            },
            leash,
            numbers: BasicVarManager::default(),
            literals: SecondaryMap::new(),
            variables_read: 0,
            rows_read: 0,
        }
    }

    /// Any assignment of a formula in which some flags hold, or else those of them that cannot all
    /// hold. It may be called again after the formula has grown.
    pub fn satisfy(
        &mut self,
        formula: &Formula,
        assumed: &[Var],
    ) -> Result<Result<Assignment, Vec<Var>>, Stopped> {
        self.read(formula)?;
        self.assume(assumed)
    }

    fn assume(&mut self, assumed: &[Var]) -> Result<Result<Assignment, Vec<Var>>, Stopped> {
        let literal = |&var: &Var| self.literals(var).next().expect("a flag has a literal");
        let literals = assumed.iter().map(literal).collect_vec();
        Ok(match self.solve(&literals)? {
            SatAnswer::Model(values) => Ok(self.assignment(&values)),
            SatAnswer::Core(core) => {
                let failed = literals.iter().positions(|literal| core.contains(literal));
                Err(failed.map(|position| assumed[position]).collect())
            }
        })
    }

    /// Of flags that cannot all hold, as few as the budget allows to find.
    pub fn shrink(&mut self, mut core: Vec<Var>) -> Vec<Var> {
        for var in core.clone() {
            if !core.contains(&var) {
                continue;
            }
            let mut rest = core.clone();
            rest.retain(|&other| other != var);
            // Only a set that the solver has refuted takes the core's place.
            if let Ok(Err(smaller)) = self.assume(&rest) {
                core = smaller;
            }
        }
        core
    }

    /// Adds the variables and rows that are new since the last call.
    pub(crate) fn read(&mut self, formula: &Formula) -> Result<(), Stopped> {
        for (var, variable) in formula.variables().iter().skip(self.variables_read) {
            let first = self.numbers.n_used();
            self.literals[var] = first..first + variable.most;
            for number in self.literals[var].clone() {
                let literal = self.numbers.new_lit();
                if number > first {
                    self.add(&[!literal, Lit::positive(number - 1)]);
                }
            }
            self.check_size()?;
        }
        for index in self.rows_read..formula.row_count() {
            self.add_row(formula.row(RowId::new(index)))?;
            if index % 1024 == 0 {
                self.leash.spend(16)?;
            }
        }
        (self.variables_read, self.rows_read) = (formula.variables().len(), formula.row_count());
        Ok(())
    }

    pub(super) fn check_size(&self) -> Result<(), Stopped> {
        if self.numbers.n_used() as usize * BYTES_PER_LITERAL > self.leash.budget.memory_limit() {
            Err(Stopped)
        } else {
            Ok(())
        }
    }

    pub(crate) fn literals(&self, var: Var) -> impl Iterator<Item = Lit> + use<> {
        self.literals[var].clone().map(Lit::positive)
    }

    pub(crate) fn add(&mut self, clause: &[Lit]) {
        self.sink.add(clause);
    }

    pub(crate) fn solve(&mut self, assumptions: &[Lit]) -> Result<SatAnswer, Stopped> {
        self.leash.spend(1)?;
        self.check_size()?;
        self.sink.backend.solve(assumptions, self.numbers.n_used())
    }

    pub(crate) fn assignment(&self, values: &[bool]) -> Assignment {
        let count = |numbers: &Range<u32>| {
            numbers
                .clone()
                .filter(|&number| values[number as usize])
                .count() as u32
        };
        self.literals
            .iter()
            .map(|(var, numbers)| (var, count(numbers)))
            .collect()
    }

    /// A literal that is true if more than `limit` of the totalizer's inputs are. `None` if there
    /// are no more.
    pub(crate) fn exceeds(&mut self, totalizer: &mut Totalizer, limit: usize) -> Option<Lit> {
        totalizer
            .encode_ub_change(limit..=limit, &mut self.sink, &mut self.numbers)
            .expect("the sink takes every clause");
        totalizer
            .enforce_ub(limit)
            .expect("this limit was just encoded")
            .first()
            .map(|&within| !within)
    }
}
