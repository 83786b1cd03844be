//! Gives a plan's threads their locations with SAT. It only finds allocations, so it may leave some out.

use std::collections::BTreeMap;
use std::slice;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashSet;

use super::plan::Plan;
use super::threads::{Descent, Threads};
use crate::allocation::Step;
use crate::budget::{Budget, Stopped};
use crate::cost::Cost;
use crate::exact::Search;
use crate::exact::layout::{Gap, Point};
use crate::exact::model::Frame;
use crate::exact::model::relations::{Candidate, relate};
use crate::exact::realise::{Realisation, Sketch, realise};
use crate::solver::{Assignment, Clauses, Formula, Sum, Var};
use crate::target::{FileId, Location};

/// Colouring may be as hard as the whole problem, and the complete model is still to come.
const WORK: u64 = 60_000;
/// How often a colouring whose copies form cycles is tried again.
const UNTANGLING_ROUNDS: usize = 12;
/// A thread is offered at least so many locations, if it has them.
const NARROWEST: usize = 40;

pub fn run(search: &mut Search, plan: &Plan) -> Result<(), Stopped> {
    let threads = Threads::new(plan);
    let Some((conflicts, peaks)) = interference(plan, &threads) else { return Ok(()) };
    let budget = search.budget.slice(WORK + 20 * plan.frame.layout.points.len() as u64);
    for slack in [1, 4] {
        let coloured =
            Colouring::new(plan, &threads, &conflicts, |file| slack * NARROWEST.max(2 * peaks[file]), &budget)
                .and_then(|mut colouring| Ok(colouring.offer(search, &budget)? || !colouring.is_narrowed));
        if coloured != Ok(false) {
            break;
        }
    }
    search.budget.spend(0)
}

type Conflicts = Vec<(usize, usize)>;

/// The threads that may not overlap, and the most registers of each file in use at once. `None` if a thread
/// meets itself.
fn interference(plan: &Plan, threads: &Threads) -> Option<(Conflicts, SecondaryMap<FileId, usize>)> {
    let zone = |thread: usize| &plan.frame.task.zones.all[threads.all[thread].zone];
    let mut conflicts = FxHashSet::default();
    let mut peaks = SecondaryMap::<FileId, usize>::new();
    let mut previous = Vec::new();
    for point in plan.frame.layout.points.keys() {
        let occupants = threads.occupants(plan, point).into_iter().sorted_unstable().collect_vec();
        occupants.iter().all_unique().then_some(())?;
        let mut pressure = SecondaryMap::<FileId, usize>::new();
        for &own in &occupants {
            let file = zone(own).file;
            pressure[file] += (zone(own).width * threads.all[own].count) as usize;
            peaks[file] = peaks[file].max(pressure[file]);
            if previous.binary_search(&own).is_err() {
                let others = occupants.iter().filter(|&&other| other != own && zone(other).file == file);
                conflicts.extend(others.map(|&other| (own.min(other), own.max(other))));
            }
        }
        previous = occupants;
    }
    Some((conflicts.into_iter().sorted_unstable().collect(), peaks))
}

struct Colouring<'a> {
    plan: &'a Plan<'a>,
    threads: &'a Threads<'a>,
    formula: Formula,
    /// Each thread's candidates, sorted.
    domains: Vec<Vec<(Location, Var)>>,
    /// Whether a large file was only offered in part.
    is_narrowed: bool,
}

impl<'a> Colouring<'a> {
    fn new(
        plan: &'a Plan<'a>,
        threads: &'a Threads<'a>,
        conflicts: &Conflicts,
        breadth: impl Fn(FileId) -> usize,
        budget: &Budget,
    ) -> Result<Self, Stopped> {
        let mut colouring =
            Self { plan, threads, formula: Formula::default(), domains: Vec::new(), is_narrowed: false };
        colouring.add_domains(breadth, budget)?;
        colouring.limit_saves();
        for &(a, b) in conflicts {
            colouring.keep_apart(a, b, &Sum::from(1));
            budget.afford(colouring.formula.estimated_bytes() / 4)?;
        }
        threads.descents.iter().for_each(|descent| colouring.descend(descent));
        for (a, b, pair) in &threads.relations {
            let [a, b] = [a, b].map(|&thread| {
                let candidates = colouring.domains[thread].iter();
                candidates
                    .map(|(at, var)| Candidate {
                        locations: slice::from_ref(at),
                        is_boundless: false,
                        picked: (*var).into(),
                    })
                    .collect_vec()
            });
            relate(&mut colouring.formula, pair, &Sum::from(1), &a, &b);
        }
        Ok(colouring)
    }

    fn add_domains(&mut self, breadth: impl Fn(FileId) -> usize, budget: &Budget) -> Result<(), Stopped> {
        let Frame { task, cells, .. } = self.plan.frame;
        // Of a pool that no cell divides, the first registers are as good as any.
        let mut unpaid = FxHashSet::default();
        for (pool, data) in cells.pools.iter().filter(|(_, data)| data.save_price > Cost::ZERO) {
            let size = data.registers.len();
            let mut loading = cells.all.values().filter(|cell| cell.loads.iter().any(|load| load.0 == pool));
            if self.plan.room(pool) == 0
                || loading.all(|cell| cell.locations.len() == size as usize && cell.locations[0].width == 1)
            {
                unpaid.extend(data.registers.registers().skip(self.plan.room(pool) as usize));
            }
        }
        for thread in &self.threads.all {
            let zone = &task.zones.all[thread.zone];
            let breadth = breadth(zone.file);
            let is_allowed = |&at: &Location| {
                thread.places.iter().all(|place| place.contains(at))
                    && !thread.clobbers.iter().any(|set| set.overlaps(at))
                    && !(thread.is_written && at.registers().any(|register| unpaid.contains(&register)))
            };
            let slots = (1..).map(|index| task.slot(zone.locations[0], index)).take(if zone.is_unlimited {
                breadth
            } else {
                0
            });
            let mut allowed = zone.locations.iter().copied().chain(slots).filter(is_allowed);
            let domain = allowed.by_ref().take(breadth).map(|at| (at, self.formula.flag())).collect_vec();
            self.is_narrowed |= !zone.is_unlimited && allowed.next().is_some();
            let taken = Sum::of(domain.iter().map(|&(_, var)| var));
            self.formula.at_most(1, &taken);
            self.formula.at_most(taken, i64::from(thread.count));
            self.domains.push(domain);
            budget.afford(self.formula.estimated_bytes())?;
        }
        Ok(())
    }

    fn limit_saves(&mut self) {
        let cells = self.plan.frame.cells;
        for (pool, data) in cells.pools.iter().filter(|&(pool, data)| self.plan.room(pool) < data.registers.len()) {
            let mut paid = BTreeMap::new();
            let written = self.threads.all.iter().zip(&self.domains).filter(|(thread, _)| thread.is_written);
            for &(at, var) in written.flat_map(|(_, domain)| domain) {
                for register in at.registers().filter(|&register| data.registers.overlaps(register)) {
                    let is_paid = *paid.entry(register).or_insert_with(|| self.formula.flag());
                    self.formula.at_most(var, is_paid);
                }
            }
            self.formula.at_most(Sum::of(paid.into_values()), i64::from(self.plan.room(pool)));
        }
    }

    fn keep_apart(&mut self, a: usize, b: usize, condition: &Sum) {
        let others = &self.domains[b];
        for &(at, own) in &self.domains[a] {
            let first = others.partition_point(|(other, _)| other.end() <= at.start);
            for &(_, other) in others[first..].iter().take_while(|(other, _)| other.overlaps(at)) {
                self.formula.at_most(condition.clone() + own + other, 2);
            }
        }
    }

    fn descend(&mut self, &Descent { later, earlier, written }: &Descent) {
        let (earlier, mut fresh) = (&self.domains[earlier], Sum::default());
        for &(at, var) in &self.domains[later] {
            let kept = earlier.binary_search_by_key(&at, |&(at, _)| at).ok().map(|index| earlier[index].1);
            let is_fresh = (written > 0).then(|| self.formula.flag());
            self.formula.at_most(var, Sum::from(kept) + is_fresh);
            fresh += is_fresh;
        }
        self.formula.at_most(fresh, i64::from(written));
    }

    /// Offers colourings until one costs what the plan does. Returns whether there was any.
    fn offer(&mut self, search: &mut Search, budget: &Budget) -> Result<bool, Stopped> {
        let Frame { task, layout, .. } = self.plan.frame;
        let mut clauses = Clauses::new(search.sat_solver, budget, search.seed);
        for round in 0..UNTANGLING_ROUNDS {
            let Some(assignment) = clauses.satisfy(&self.formula)? else { return Ok(round > 0) };
            let Realisation { allocation, prices } = realise(task, layout, &self.sketch(&assignment));
            allocation.map(|allocation| search.standing.offer(allocation));
            let dearer = layout.gaps.keys().filter(|&gap| prices[gap] > self.plan.allowance(gap)).collect_vec();
            if search.standing.is_settled()
                || dearer.into_iter().filter(|&gap| self.untangle(gap, &assignment)).count() == 0
            {
                break;
            }
        }
        Ok(true)
    }

    fn locations(&self, thread: usize, assignment: &Assignment) -> impl Iterator<Item = Location> {
        self.domains[thread].iter().filter(|&&(_, var)| assignment[var] > 0).map(|&(at, _)| at)
    }

    fn sketch(&self, assignment: &Assignment) -> Sketch {
        let layout = self.plan.frame.layout;
        let locations =
            (0..self.domains.len()).map(|thread| self.locations(thread, assignment).collect_vec()).collect_vec();
        let mut sketch = Sketch::default();
        for (spot, data) in &layout.spots {
            let held = self.threads.of_spot[spot].iter().flat_map(|&thread| &locations[thread]);
            sketch.states[data.point].extend(held.map(|&at| (at, data.value)));
        }
        for (stop, taken) in self.plan.stops.iter() {
            let operands = self.threads.of_stop[stop].iter().map(|&thread| locations[thread][0]).collect();
            sketch.stops[stop] = taken.as_ref().map(|(choice, _)| Step { action: choice.action, operands });
        }
        sketch
    }

    /// Forbids each cycle of a gap's copies that overwrite each other's sources. Returns whether it had any.
    fn untangle(&mut self, gap: Gap, assignment: &Assignment) -> bool {
        let (layout, threads) = (self.plan.frame.layout, self.threads);
        let at =
            |point: Point, value| layout.spot(point, value).into_iter().flat_map(|spot| threads.of_spot[spot].clone());
        let (from, to) = (layout.gaps[gap].from, layout.gaps[gap].to);
        let moved = layout
            .spots_at(to)
            .map(|(_, value)| value)
            .filter(|&value| !at(to, value).all(|thread| at(from, value).contains(&thread)));
        let mut overwrites = DiGraphMap::<_, _>::new();
        for (a, b) in moved.collect_vec().into_iter().array_combinations().flat_map(|[a, b]| [(a, b), (b, a)]) {
            let overlap = |&(new, old): &(usize, usize)| {
                self.locations(new, assignment).any(|new| self.locations(old, assignment).any(|old| old.overlaps(new)))
            };
            at(to, a)
                .cartesian_product(at(from, b).collect_vec())
                .find(overlap)
                .map(|threads| overwrites.add_edge(a, b, threads));
        }
        let cycles = tarjan_scc(&overwrites).into_iter().filter(|cycle| cycle.len() > 1).collect_vec();
        for cycle in &cycles {
            let mut broken = Sum::default();
            for (_, _, &(new, old)) in overwrites.all_edges().filter(|(a, b, _)| cycle.contains(a) && cycle.contains(b))
            {
                let is_apart = Sum::from(self.formula.flag());
                self.keep_apart(new, old, &is_apart);
                broken += is_apart;
            }
            self.formula.at_most(1, broken);
        }
        !cycles.is_empty()
    }
}
