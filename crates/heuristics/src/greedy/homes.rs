//! Gives each bundle a home: registers that no other home takes while it is live. The scan treats
//! homes as hints, so nothing here has to be exact.

use std::ops::Range;
use std::rc::Rc;

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::zones::Zone;
use oa_core::budget::{Budget, Stopped};
use oa_core::program::{Inst, Origin, Value};
use oa_core::target::Location;
use rustc_hash::FxHashMap;

use super::bundles::{Bundle, coalesce};
use super::hazards::Hazards;
use super::ranges::{Ranges, Stretches};
use crate::routes::Routes;

/// The price of a zone from which an operand's place cannot be reached.
pub const UNREACHABLE: f64 = 1e18;

pub struct Homes<'a> {
    task: &'a Task<'a>,
    ranges: &'a Ranges<'a>,
    routes: &'a Routes<'a>,
    pub hazards: Hazards,
    pub home: SecondaryMap<Value, Option<Location>>,
    /// The zone that suits the value's bundle best, whether or not it has room.
    pub zone: SecondaryMap<Value, Option<Zone>>,
    /// The first value of the same bundle at the same offset.
    pub representative: SecondaryMap<Value, Option<Value>>,
    taken: FxHashMap<Location, Stretches>,
    /// For a parameter, the zones that suit every value that edges join it to, if any does.
    suitable: SecondaryMap<Value, Option<Rc<[Zone]>>>,
}

impl<'a> Homes<'a> {
    pub fn new(
        task: &'a Task,
        ranges: &'a Ranges,
        routes: &'a Routes,
        budget: &Budget,
    ) -> Result<Self, Stopped> {
        let mut homes = Self {
            task,
            ranges,
            routes,
            hazards: Hazards::new(task, ranges),
            home: SecondaryMap::new(),
            zone: SecondaryMap::new(),
            representative: SecondaryMap::new(),
            taken: FxHashMap::default(),
            suitable: SecondaryMap::new(),
        };
        homes.find_suitable_zones();
        let ranked = coalesce(task, ranges)
            .into_iter()
            .map(|bundle| (homes.priority(&bundle), bundle));
        for (_, bundle) in ranked.sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            budget.spend(1)?;
            homes.settle(&bundle);
        }
        Ok(homes)
    }

    /// A parameter that is only passed on has no operand to keep it out of a zone with no way back.
    fn find_suitable_zones(&mut self) {
        let program = self.task.program;
        let webs = program.parameter_webs();
        let by_web = program
            .values
            .keys()
            .map(|value| (webs.find(value.index()), value))
            .sorted()
            .collect_vec();
        for web in by_web
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|web| web.len() > 1)
        {
            let suits = |&zone: &Zone| {
                web.iter()
                    .all(|&(_, value)| self.operand_price(value, zone, None) < UNREACHABLE)
            };
            let zones: Rc<[Zone]> = self.task.zones.all.keys().filter(suits).collect();
            for &(_, value) in web
                .iter()
                .filter(|&&(_, value)| matches!(program.values[value].origin, Origin::Param(..)))
            {
                self.suitable[value] = Some(zones.clone()).filter(|zones| !zones.is_empty());
            }
        }
    }

    /// Whether some home needs part of the location during the range.
    pub fn is_taken(&self, location: Location, range: &Range<u32>) -> bool {
        location.registers().any(|register| {
            self.taken
                .get(&register)
                .is_some_and(|taken| taken.meets(range))
        })
    }

    /// What it costs to leave a zone for memory or another bank, and to come back.
    pub fn round_trip(&self, value: Value, zone: Zone) -> (f64, f64) {
        let trip = |other: Zone| {
            let [out, back] = [(zone, other), (other, zone)]
                .map(|(from, to)| self.routes.moving(value, from, to));
            Some((out?.cost as f64, back?.cost as f64))
        };
        let remat = self.task.constant_origin(value);
        let remat =
            remat.and_then(|inst| self.task.forms(inst).map(|(_, recipe)| recipe.cost).min());
        let trips = self
            .task
            .zones
            .all
            .keys()
            .filter(|&other| other != zone)
            .filter_map(trip);
        let trips = trips.chain(remat.map(|cost| (0.0, cost as f64)));
        trips
            .min_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1)))
            .unwrap_or((10.0, 10.0))
    }

    /// The instructions that define or read the value, with the operand and their frequency.
    fn appearances(&self, value: Value) -> impl Iterator<Item = (Inst, usize, f64)> {
        let program = self.task.program;
        let def = match program.values[value].origin {
            Origin::Def(inst) => Some((inst, program.def_position(value))),
            Origin::Param(..) => None,
        };
        let freq = |inst: Inst| {
            program.blocks[program.insts[inst].block]
                .freq
                .as_f64()
                .max(1e-4)
        };
        def.into_iter()
            .chain(self.ranges.reads[value].iter().copied())
            .map(move |(inst, o)| (inst, o, freq(inst)))
    }

    /// Often used first. Bundles that need several registers at once come earlier, while there is
    /// room.
    fn priority(&self, bundle: &Bundle) -> f64 {
        let values = bundle.members.iter().map(|&(value, _)| value);
        let weight: f64 = values
            .flat_map(|value| self.appearances(value))
            .map(|(_, _, freq)| freq)
            .sum();
        let is_constant = bundle
            .members
            .iter()
            .all(|&(value, _)| self.task.is_constant(value));
        if is_constant { weight / 4.0 } else { weight }
    }

    /// The price of the cheapest form at each appearance and of the moves that it needs, if the
    /// value stays in `zone` or, more exactly, in `location`.
    fn operand_price(&self, value: Value, zone: Zone, location: Option<Location>) -> f64 {
        let price_at = |(inst, operand, freq): (Inst, usize, f64)| {
            let with_form = |(form, recipe): (usize, &oa_analysis::Recipe)| {
                let zones = self.task.operand_zones(inst, form, operand);
                let route = |other: Zone| match location {
                    Some(location)
                        if other == zone && !recipe.place(operand).contains(location) =>
                    {
                        self.routes.moving(value, zone, zone)
                    }
                    _ if operand < recipe.def_count => self.routes.between(value, other, zone),
                    _ => self.routes.between(value, zone, other),
                };
                zones
                    .filter_map(route)
                    .map(|route| route.cost.saturating_add(recipe.cost))
                    .min()
            };
            self.task
                .forms(inst)
                .filter_map(with_form)
                .min()
                .map_or(UNREACHABLE, |cost| cost as f64 * freq)
        };
        self.appearances(value).map(price_at).sum()
    }

    fn settle(&mut self, bundle: &Bundle) {
        let mut first_at = FxHashMap::default();
        for &(value, offset) in &bundle.members {
            self.representative[value] = Some(*first_at.entry(offset).or_insert(value));
        }
        let values = bundle.members.iter().map(|&(value, _)| value);
        let admits = |&zone: &Zone| {
            values.clone().all(|value| {
                self.task.zone_admits(self.task.ty(value), zone)
                    && self.suitable[value]
                        .as_ref()
                        .is_none_or(|zones| zones.contains(&zone))
            })
        };
        let priced = |zone| {
            (
                values
                    .clone()
                    .map(|value| self.operand_price(value, zone, None))
                    .sum::<f64>(),
                zone,
            )
        };
        let zones = self.task.zones.all.keys().filter(admits).map(priced);
        let is_memory = |zone: Zone| self.task.zones.all[zone].is_unlimited;
        let zones = zones
            .sorted_by(|a, b| {
                a.0.total_cmp(&b.0)
                    .then(is_memory(a.1).cmp(&is_memory(b.1)))
            })
            .collect_vec();
        let Some(&(least, best_zone)) = zones.first().filter(|best| best.0 < UNREACHABLE) else {
            return self.settle_apart(bundle);
        };

        let in_memory = zones
            .iter()
            .find(|&&(_, zone)| is_memory(zone))
            .map_or(UNREACHABLE, |zone| zone.0);
        let mut to_beat = in_memory.min(self.remat_everywhere(bundle, least));
        let mut best = None;
        for &(floor, zone) in zones.iter().filter(|&&(_, zone)| !is_memory(zone)) {
            if floor <= to_beat
                && let Some((price, base)) = self.best_base(bundle, zone, floor)
                && price <= to_beat
            {
                (to_beat, best) = (price * (1.0 - 1e-9) - 1e-12, Some(base));
            }
        }
        for &(value, offset) in &bundle.members {
            self.home[value] = best.and_then(|base| shifted(base, offset - bundle.members[0].1));
            self.zone[value] = self.home[value]
                .and_then(|home| self.task.zones.of(home))
                .or(Some(best_zone));
            for register in self.home[value].into_iter().flat_map(Location::registers) {
                self.taken
                    .entry(register)
                    .or_default()
                    .add(&self.ranges.live[value]);
            }
        }
    }

    /// For a bundle whose members no one zone suits.
    fn settle_apart(&mut self, bundle: &Bundle) {
        if bundle.members.len() > 1 {
            for &(value, _) in bundle.members.iter() {
                self.settle(&Bundle::of(value));
            }
        }
    }

    fn remat_everywhere(&self, bundle: &Bundle, least: f64) -> f64 {
        let [(value, _)] = bundle.members[..] else {
            return UNREACHABLE;
        };
        let Some(inst) = self.task.constant_origin(value) else {
            return UNREACHABLE;
        };
        let cost = self
            .task
            .forms(inst)
            .map(|(_, recipe)| recipe.cost)
            .min()
            .unwrap_or(0) as f64;
        let mut freqs = self.appearances(value).map(|(_, _, freq)| freq);
        let original = freqs.next().unwrap_or(0.0);
        least + cost * (freqs.sum::<f64>() - original)
    }

    /// The best free location for the bundle's first member. No price is below `floor`.
    fn best_base(&self, bundle: &Bundle, zone: Zone, floor: f64) -> Option<(f64, Location)> {
        let trips = bundle
            .members
            .iter()
            .map(|&(value, _)| self.round_trip(value, zone))
            .collect_vec();
        let mut best: Option<(f64, Location)> = None;
        for &base in &self.task.zones.all[zone].locations {
            let home = |&(value, offset): &(Value, i64)| {
                let home = shifted(base, offset - bundle.members[0].1)?;
                let is_free = !self.ranges.live[value]
                    .iter()
                    .any(|range| self.is_taken(home, range));
                if !is_free || !self.task.admits(Some(value), home) {
                    return None;
                }
                Some((value, home, self.task.zones.of(home)?))
            };
            let Some(homes) = bundle.members.iter().map(home).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let registers = homes.iter().flat_map(|&(_, home, _)| home.registers());
            let unpaid = registers
                .filter(|r| self.task.has_save(*r) && !self.taken.contains_key(r))
                .unique();
            let saves: f64 = unpaid
                .map(|register| self.task.save_estimate(register))
                .sum();
            let own = homes
                .iter()
                .zip(&trips)
                .map(|(&(value, home, zone), (out, back))| {
                    self.operand_price(value, zone, Some(home))
                        + self.hazards.crossings_of(self.ranges, value, home) * (out + back)
                });
            // A register that is saved once serves later bundles for nothing.
            let price = own.sum::<f64>() + saves * 0.75;
            if best.is_none_or(|(least, _)| price < least) {
                best = Some((price, base));
            }
            if price <= floor {
                break;
            }
        }
        best
    }
}

fn shifted(location: Location, offset: i64) -> Option<Location> {
    let start = u32::try_from(i64::from(location.start) + offset)
        .ok()
        .filter(|&start| start < 1 << 30)?;
    Some(Location { start, ..location })
}
