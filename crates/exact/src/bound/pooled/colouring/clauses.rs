//! The colouring of the hard live ranges, as a formula.
//!
//! Each live range and each copy cycle has a flag, which the solver assumes. No row binds one whose
//! flag is off, so the flags in an unsatisfiable core fail whatever the others do.

use std::collections::BTreeMap;
use std::slice;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_core::budget::{Budget, Stopped};
use oa_core::target::Location;
use oa_milp::{Assignment, Clauses, Formula, Sum, Var};

use super::{Colourer, Core, Reach};
use crate::bound::pooled::copy_cycles::CopyCycle;
use crate::bound::pooled::interference::overlapping;
use crate::bound::pooled::live_ranges::{Inheritance, LiveRange, Locations, Relation};
use crate::bound::pooled::subproblem::Subproblem;
use crate::model::{Candidate, Pool, relate};

/// Writing so many rows takes about as long as one simplex iteration.
const ROWS_PER_WORK: usize = 500;
const MOST_CORES: usize = 12;
const LEAST_WORK_PER_CORE: u64 = 1000;

#[derive(Clone, Default)]
struct Flags {
    /// Whether it takes each location of its palette.
    takes: Vec<Var>,
    beyond: Option<Beyond>,
    /// Whether it has to get a location at all.
    is_served: Option<Var>,
}

/// The locations beyond a palette. One flag stands for them all, and conflicts with nothing.
#[derive(Clone)]
struct Beyond {
    locations: Vec<Location>,
    is_taken: Var,
}

pub(super) struct Colouring<'a> {
    subproblem: Subproblem<'a>,
    reach: Reach,
    formula: Formula,
    /// Sorted. Only these have flags.
    hard: Vec<LiveRange>,
    flags: SecondaryMap<LiveRange, Flags>,
    /// Whether each copy cycle has to be avoided.
    is_avoided: Vec<Var>,
}

impl<'a> Colouring<'a> {
    pub fn new(
        subproblem: Subproblem<'a>,
        hard: Vec<LiveRange>,
        reach: Reach,
        budget: &Budget,
    ) -> Result<Self, Stopped> {
        let Subproblem {
            ranges,
            graph,
            cycles,
            ..
        } = subproblem;
        let mut colouring = Self {
            subproblem,
            reach,
            formula: Formula::default(),
            hard: hard.clone(),
            flags: SecondaryMap::new(),
            is_avoided: Vec::new(),
        };
        for range in hard {
            let earlier = colouring.formula.row_count() / ROWS_PER_WORK;
            colouring.serve(range);
            for &other in &graph.neighbours[range] {
                // Each pair is met once, when its second live range is added.
                if colouring.flags[other].is_served.is_some() {
                    colouring.keep_apart(range, other, &Sum::from(1));
                }
            }
            budget.afford(colouring.formula.own_bytes())?;
            budget.spend((colouring.formula.row_count() / ROWS_PER_WORK - earlier) as u64)?;
        }
        for &pool in &graph.rationed {
            colouring.limit_saves(pool);
        }
        for inheritance in &ranges.inheritances {
            colouring.inherit(inheritance);
        }
        for relation in &ranges.relations {
            colouring.relate(relation);
        }
        for cycle in cycles {
            colouring.avoid(cycle);
        }
        Ok(colouring)
    }

    /// The locations of the hard live ranges, or else some cores, of which no two share one.
    pub fn solve(&self, solver: Colourer) -> Result<Result<Locations, Vec<Core>>, Stopped> {
        let (budget, start) = (solver.budget, solver.budget.work_done());
        let mut clauses = Clauses::small(solver.sat_solver, budget, solver.seed);
        let served = self.hard.iter().map(|&range| self.is_served(range));
        let mut assumed = served.chain(self.is_avoided.iter().copied()).collect_vec();
        let mut failed = match clauses.satisfy(&self.formula, &assumed)? {
            Ok(assignment) => return Ok(Ok(self.locations(&assignment))),
            Err(failed) => failed,
        };
        let mut cores = Vec::new();
        loop {
            failed = clauses.shrink(failed);
            cores.push(self.core(&failed));
            assumed.retain(|own| !failed.contains(own));
            // Each further core saves a round, and may take as long as the others have.
            let each = (budget.work_done() - start) / cores.len() as u64;
            let each = each.max(LEAST_WORK_PER_CORE);
            clauses.stop_after(each);
            match clauses.satisfy(&self.formula, &assumed) {
                Ok(Err(next)) if cores.len() < MOST_CORES => failed = next,
                _ => return Ok(Err(cores)),
            }
            clauses.stop_after(2 * each);
        }
    }

    /// A clique that is as large as its palette takes every location of that. This follows from the
    /// other rows, but SAT would have to try every order of the members to see it.
    pub fn fill(&mut self, palette: &[Location], clique: &[LiveRange]) {
        assert!(self.reach == Reach::Palette);
        let is_whole = self.formula.flag();
        let ignored = Sum::of(clique.iter().map(|&range| self.is_ignored(range)));
        self.formula.at_most(1, ignored + is_whole);
        for &at in palette {
            let takers = Sum::of(clique.iter().map(|&range| self.may_take(range, at)));
            self.formula.at_most(is_whole, takers);
        }
    }

    /// If nothing tells some registers apart, the members of a clique may as well take them in
    /// order. Any colouring of some of them can be renamed so.
    pub fn break_symmetry(&mut self, registers: &[Location], clique: &[LiveRange]) {
        let Subproblem {
            plan,
            ranges,
            graph,
            ..
        } = self.subproblem;
        let Some(first) = registers.first() else {
            return;
        };
        let is_rationed = |&pool: &Pool| {
            let own = &plan.frame.cells.pools[pool].registers;
            registers.iter().any(|&at| own.overlaps(at))
        };
        let is_symmetric = !ranges.have_offsets(plan.frame.task, first.file)
            && !graph.rationed.iter().any(is_rationed)
            && graph.are_interchangeable(registers, &self.hard);
        if !is_symmetric {
            return;
        }
        let members = clique
            .iter()
            .filter(|&&range| graph.palette(range) == registers);
        for (index, &range) in members.enumerate() {
            self.formula
                .at_most(self.is_served(range), self.flags[range].takes[index]);
        }
    }

    fn locations(&self, assignment: &Assignment) -> Locations {
        let mut locations = Locations::new();
        for &range in &self.hard {
            let taken = self
                .options(range)
                .filter(|&(_, takes)| assignment[takes] > 0);
            locations[range] = taken.map(|(at, _)| at).collect();
        }
        locations
    }

    fn core(&self, failed: &[Var]) -> Core {
        let ranges = self
            .hard
            .iter()
            .copied()
            .filter(|&range| failed.contains(&self.is_served(range)));
        Core {
            ranges: ranges.collect(),
            cycles: self
                .is_avoided
                .iter()
                .positions(|own| failed.contains(own))
                .collect(),
            reach: self.reach,
        }
    }

    /// Each location of the palette, and whether the live range takes it.
    fn options(&self, range: LiveRange) -> impl Iterator<Item = (Location, Var)> {
        let palette = self.subproblem.graph.palette(range).iter().copied();
        palette.zip(self.flags[range].takes.iter().copied())
    }

    fn is_served(&self, range: LiveRange) -> Var {
        self.flags[range]
            .is_served
            .expect("a live range with constraints is hard")
    }

    fn is_ignored(&self, range: LiveRange) -> Sum {
        Sum::from(1) - self.is_served(range)
    }

    /// `is_served ≤ Σ takes ≤ count`.
    fn serve(&mut self, range: LiveRange) {
        let Subproblem {
            plan,
            ranges,
            graph,
            ..
        } = self.subproblem;
        let takes = graph
            .palette(range)
            .iter()
            .map(|_| self.formula.flag())
            .collect_vec();
        let is_served = self.formula.flag();
        let mut taken = Sum::of(takes.iter().copied());
        let mut beyond = None;
        if self.reach == Reach::WholeFile && graph.is_narrowed(range) {
            let is_taken = self.formula.flag();
            taken += is_taken;
            beyond = Some(Beyond {
                locations: graph.beyond(plan.frame.task, ranges, range),
                is_taken,
            });
        }
        self.formula.at_most(is_served, &taken);
        self.formula
            .at_most(taken, i64::from(ranges.all[range].count));
        self.flags[range] = Flags {
            takes,
            beyond,
            is_served: Some(is_served),
        };
    }

    /// If the condition holds, the two take no locations that overlap.
    fn keep_apart(&mut self, a: LiveRange, b: LiveRange, condition: &Sum) {
        let graph = self.subproblem.graph;
        for (&at, &own) in graph.palette(a).iter().zip(&self.flags[a].takes) {
            for &other in &self.flags[b].takes[overlapping(graph.palette(b), at)] {
                self.formula.at_most(condition.clone() + own + other, 2);
            }
        }
    }

    /// The written live ranges take no more registers of the pool than the plan pays for.
    fn limit_saves(&mut self, pool: Pool) {
        let Subproblem { plan, ranges, .. } = self.subproblem;
        let registers = &plan.frame.cells.pools[pool].registers;
        let written = self
            .hard
            .iter()
            .filter(|&&range| ranges.all[range].is_written);
        let mut paid = BTreeMap::new();
        for (at, takes) in written.flat_map(|&range| self.options(range)).collect_vec() {
            for register in at.registers().filter(|&own| registers.overlaps(own)) {
                let is_paid = *paid.entry(register).or_insert_with(|| self.formula.flag());
                self.formula.at_most(takes, is_paid);
            }
        }
        self.formula
            .at_most(Sum::of(paid.into_values()), i64::from(plan.room(pool)));
    }

    /// Each location of `later` is one of `earlier`, or one of the few that are written.
    ///
    /// ```text
    /// takes(later) ≤ takes(earlier) + is_fresh + either is ignored        Σ is_fresh ≤ written
    /// ```
    fn inherit(&mut self, inheritance: &Inheritance) {
        let &Inheritance {
            later,
            earlier,
            written,
            ..
        } = inheritance;
        let mut heirs = self
            .options(later)
            .map(|(at, takes)| (takes, self.may_take(earlier, at)))
            .collect_vec();
        if let Some(beyond) = &self.flags[later].beyond {
            heirs.push((
                beyond.is_taken,
                self.may_take_any(earlier, &beyond.locations),
            ));
        }
        let is_ignored = self.is_ignored(earlier) + self.is_ignored(later);
        let mut fresh = Sum::default();
        for (takes, is_inherited) in heirs {
            let is_fresh = (written > 0).then(|| self.formula.flag());
            self.formula
                .at_most(takes, is_inherited + is_fresh + &is_ignored);
            fresh += is_fresh;
        }
        self.formula.at_most(fresh, i64::from(written));
    }

    /// The flag that is set if the live range takes the location.
    fn may_take(&self, range: LiveRange, at: Location) -> Sum {
        let flags = &self.flags[range];
        if let Ok(index) = self.subproblem.graph.palette(range).binary_search(&at) {
            return flags.takes[index].into();
        }
        match &flags.beyond {
            Some(beyond) if beyond.locations.binary_search(&at).is_ok() => beyond.is_taken.into(),
            _ => Sum::default(),
        }
    }

    /// At least 1 if the live range takes any of these sorted locations.
    fn may_take_any(&self, range: LiveRange, locations: &[Location]) -> Sum {
        let among = self
            .options(range)
            .filter(|(at, _)| locations.binary_search(at).is_ok());
        let beyond = self.flags[range].beyond.as_ref().map(|own| own.is_taken);
        Sum::of(among.map(|(_, takes)| takes)) + beyond
    }

    /// Unless one of the two is ignored, each has a location, and those suit each other.
    fn relate(&mut self, relation: &Relation) {
        let (graph, applies) = (self.subproblem.graph, Sum::from(self.formula.flag()));
        let is_ignored = self.is_ignored(relation.a) + self.is_ignored(relation.b);
        self.formula.at_most(1, is_ignored + &applies);
        let [a, b] = [relation.a, relation.b].map(|range| {
            let Flags { takes, beyond, .. } = &self.flags[range];
            let offered = graph.palette(range).iter().map(slice::from_ref).zip(takes);
            let beyond = beyond
                .as_ref()
                .map(|own| (&own.locations[..], &own.is_taken));
            let mut candidates = Vec::new();
            for (locations, &is_taken) in offered.chain(beyond) {
                let picked = Sum::from(self.formula.flag());
                self.formula.at_most(&picked, is_taken);
                candidates.push(Candidate {
                    locations,
                    is_unlimited: false,
                    picked,
                });
            }
            let picked = Sum::of(candidates.iter().map(|own| &own.picked));
            self.formula.equal(picked, &applies);
            candidates
        });
        relate(&mut self.formula, &relation.pair, &applies, &a, &b);
    }

    /// `is_avoided ≤ Σ is_apart + Σ is_ignored`, over the cycle's pairs and live ranges.
    fn avoid(&mut self, cycle: &CopyCycle) {
        let apart = cycle
            .overwrites
            .iter()
            .map(|_| Sum::from(self.formula.flag()))
            .collect_vec();
        for (overwrite, is_apart) in cycle.overwrites.iter().zip(&apart) {
            self.keep_apart(overwrite.new, overwrite.old, is_apart);
        }
        let is_avoided = self.formula.flag();
        let ignored = Sum::of(cycle.ranges().unique().map(|range| self.is_ignored(range)));
        self.formula.at_most(is_avoided, Sum::of(apart) + ignored);
        self.is_avoided.push(is_avoided);
    }
}
