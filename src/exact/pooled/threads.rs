//! Groups a plan's copies and operands into threads, each of which keeps the same locations throughout.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use smallvec::SmallVec;

use super::plan::Plan;
use crate::engine::recipe::{Pair, Test};
use crate::engine::zones::Zone;
use crate::exact::layout::{Arrival, Point, Spot, Stop};
use crate::exact::model::Frame;
use crate::target::{Place, RegisterSet};

pub struct Thread<'a> {
    pub zone: Zone,
    /// It has at least one location, and at most so many.
    pub count: u32,
    pub is_written: bool,
    pub places: Vec<&'a Place>,
    pub clobbers: Vec<&'a RegisterSet>,
}

/// The locations of `later` are among those of `earlier`, but for so many.
pub struct Descent {
    pub later: usize,
    pub earlier: usize,
    pub written: u32,
}

#[derive(Default)]
pub struct Threads<'a> {
    pub all: Vec<Thread<'a>>,
    pub of_spot: SecondaryMap<Spot, SmallVec<[usize; 2]>>,
    /// One for each operand.
    pub of_stop: SecondaryMap<Stop, Vec<usize>>,
    pub descents: Vec<Descent>,
    pub relations: Vec<(usize, usize, Pair)>,
}

impl<'a> Threads<'a> {
    pub fn new(plan: &Plan<'a>) -> Self {
        let mut threads = Self::default();
        threads.add_copies(plan);
        threads.add_operands(plan);
        threads.merge();
        threads
    }

    fn add(&mut self, zone: Zone, count: u32, is_written: bool) -> usize {
        self.all.push(Thread { zone, count, is_written, places: Vec::new(), clobbers: Vec::new() });
        self.all.len() - 1
    }

    fn find(&self, spot: Spot, zone: Zone) -> Option<usize> {
        self.of_spot[spot].iter().copied().find(|&thread| self.all[thread].zone == zone)
    }

    fn add_copies(&mut self, plan: &Plan<'a>) {
        let Frame { task, layout, webs, cells, .. } = plan.frame;
        for (spot, data) in &layout.spots {
            for (zone, bins) in &cells.shelf(data.value).zones {
                if let count @ 1.. = plan.copies(spot, bins.clone()) {
                    let thread = self.add(*zone, count, webs.is_grounded[data.value]);
                    self.of_spot[spot].push(thread);
                }
            }
        }
        for (spot, data) in &layout.spots {
            for (zone, bins) in &cells.shelf(data.value).zones {
                let Some(later) = self.find(spot, *zone) else { continue };
                let written = plan.written(spot, bins.clone());
                for source in layout.sources(task, spot).filter(|_| written < self.all[later].count).collect_vec() {
                    self.descents.extend(self.find(source, *zone).map(|earlier| Descent { later, earlier, written }));
                }
            }
        }
    }

    fn add_operands(&mut self, plan: &Plan<'a>) {
        let Frame { task, layout, cells, .. } = plan.frame;
        for (stop, (choice, regions)) in plan.stops.iter().filter_map(|(stop, taken)| Some((stop, taken.as_ref()?))) {
            let (recipe, data) = (task.recipe(choice.action), &layout.stops[stop]);
            for (operand, region) in regions.iter().enumerate() {
                let (value, is_use) = (task.operand_value(choice.action, operand), recipe.uses().contains(&operand));
                let zone = cells.shelf(value).zones[region.zone].0;
                let own = self.add(zone, 1, !is_use);
                self.all[own].places.push(recipe.place(operand));
                self.of_stop[stop].push(own);
                let spot = value.and_then(|value| layout.spot(if is_use { data.before } else { data.after }, value));
                if let Some(held) = spot.and_then(|spot| self.find(spot, zone)) {
                    let (later, earlier) = if is_use { (own, held) } else { (held, own) };
                    self.descents.push(Descent { later, earlier, written: 0 });
                }
            }
            let apart = recipe.uses().cartesian_product(recipe.temps()).map(|(a, b)| Pair {
                a,
                b,
                test: Test::Disjoint,
                offset: None,
            });
            let operands = &self.of_stop[stop];
            self.relations.extend(
                recipe.pairs.iter().copied().chain(apart).map(|pair| (operands[pair.a], operands[pair.b], pair)),
            );

            let defs = &task.program.insts[data.inst].defs;
            let survivors =
                layout.spots_at(data.after).filter(|(_, value)| !recipe.clobbers.is_empty() && !defs.contains(value));
            for &thread in survivors.flat_map(|(spot, _)| &self.of_spot[spot]) {
                self.all[thread].clobbers.push(&recipe.clobbers);
            }
        }
    }

    /// Threads that must have the same locations become one.
    fn merge(&mut self) {
        let mut groups = UnionFind::new(self.all.len());
        for Descent { later, earlier, .. } in
            self.descents.extract_if(.., |d| d.written == 0 && self.all[d.later].count == self.all[d.earlier].count)
        {
            groups.union(later, earlier);
        }
        for (a, b, _) in self
            .relations
            .extract_if(.., |(a, b, pair)| pair.offset == Some(0) && self.all[*a].zone == self.all[*b].zone)
        {
            groups.union(a, b);
        }
        let mut numbers = vec![None; self.all.len()];
        for (index, thread) in std::mem::take(&mut self.all).into_iter().enumerate() {
            let number =
                *numbers[groups.find_mut(index)].get_or_insert_with(|| self.add(thread.zone, thread.count, false));
            let merged = &mut self.all[number];
            merged.is_written |= thread.is_written;
            merged.places.extend(thread.places);
            merged.clobbers.extend(thread.clobbers);
        }
        for thread in &mut self.all {
            thread.places = thread.places.iter().copied().unique().collect();
            thread.clobbers = thread.clobbers.iter().copied().unique().collect();
        }
        let descents = self.descents.iter_mut().flat_map(|descent| [&mut descent.later, &mut descent.earlier]);
        let relations = self.relations.iter_mut().flat_map(|(a, b, _)| [a, b]);
        for thread in self
            .of_spot
            .values_mut()
            .flatten()
            .chain(self.of_stop.values_mut().flatten())
            .chain(descents)
            .chain(relations)
        {
            *thread = numbers[groups.find_mut(*thread)].expect("every group has a number");
        }
    }

    /// The threads that need different registers at a point.
    pub fn occupants(&self, plan: &Plan, point: Point) -> Vec<usize> {
        let Frame { task, layout, .. } = plan.frame;
        let (mut occupants, mut defs) = (Vec::new(), &[][..]);
        if let Arrival::Stop(stop) = layout.points[point].arrival
            && let Some((choice, _)) = &plan.stops[stop]
        {
            let recipe = task.recipe(choice.action);
            occupants.extend(recipe.defs().chain(recipe.temps()).map(|operand| self.of_stop[stop][operand]));
            defs = &task.program.insts[layout.stops[stop].inst].defs;
        }
        let others = layout.spots_at(point).filter(|(_, value)| !defs.contains(value));
        occupants.extend(others.flat_map(|(spot, _)| &self.of_spot[spot]));
        occupants
    }
}
