//! Takes one value to one location, hop by hop, making room on the way.

use itertools::Itertools;
use oa_analysis::Held;
use oa_analysis::zones::Zone;
use oa_core::allocation::{Action, Step};
use oa_core::program::Value;
use oa_core::target::{Location, Move};
use smallvec::SmallVec;

use super::OpenGap;
use super::refuge::NUDGE;
use crate::placing::{Prices, place};
use crate::routes::{Preference, Route};

/// How deep making room for one value may evict others in turn.
const MAX_DEPTH: usize = 3;

/// A first step towards a location.
pub(super) struct Hop {
    /// The whole way there, this step included.
    pub total: Route,
    action: Action,
    source: Option<Location>,
    landing: Landing,
    /// A swap that takes the value from where it is wanted too. However cheap, it makes no copy.
    is_last_resort: bool,
}

#[derive(Clone, Copy)]
enum Landing {
    Exactly(Location),
    Within(Zone),
}

impl OpenGap<'_, '_> {
    pub(super) fn bring(&mut self, value: Value, to: Location, depth: usize) -> bool {
        let mut bound = None;
        while !self.state.holds(to, value) {
            let rank = |hop: &Hop| self.preference.rank(hop.total);
            let hops = self
                .moves(value, to)
                .into_iter()
                .chain(self.remats(value, to))
                .map(|hop| (rank(&hop), hop));
            // Each hop must get closer, or two of them could alternate for ever.
            let closer = hops.filter(|(rank, _)| bound.is_none_or(|bound| *rank < bound));
            let mut closer = closer.sorted_by_key(|(rank, hop)| (hop.is_last_resort, *rank));
            match closer.find(|(_, hop)| self.burn_fuel() && self.take(hop, value, depth)) {
                Some((rank, _)) => bound = Some(rank),
                None => return false,
            }
        }
        true
    }

    fn moves(&self, value: Value, to: Location) -> Vec<Hop> {
        let zones = &self.task.zones;
        let mut hops = Vec::new();
        for (&source, destination) in self
            .state
            .copies(value)
            .iter()
            .cartesian_product(zones.of(to))
        {
            let ways = zones
                .of(source)
                .into_iter()
                .flat_map(|zone| &zones.leaving[zone])
                .filter(|way| !self.task.is_in_group(way));
            for way in ways.filter(|way| self.task.carries(way, self.task.ty(value))) {
                let is_swap = self.task.target.moves[way.mv].is_swap;
                let action = Action::Move {
                    id: way.mv,
                    value: if is_swap { None } else { Some(value) },
                };
                let is_source_wanted = self.wanted.holds(source, value);
                let is_undone = self.task.destroys_source(way) && is_source_wanted;
                let restoring = if is_undone {
                    self.routes().moving(value, way.to, way.from)
                } else {
                    None
                };
                let mut offer = |landing, rest| {
                    hops.push(Hop {
                        total: self
                            .routes()
                            .of_way(way)
                            .then(rest)
                            .then(restoring.unwrap_or_default()),
                        action,
                        source: Some(source),
                        landing,
                        is_last_resort: is_swap && is_source_wanted,
                    });
                };
                if way.to == destination {
                    offer(Landing::Exactly(to), Route::default());
                }
                if let Some(rest) = self.routes().moving(value, way.to, destination) {
                    offer(Landing::Within(way.to), rest);
                }
            }
        }
        hops
    }

    pub(super) fn remats(&self, value: Value, to: Location) -> Vec<Hop> {
        let mut hops = Vec::new();
        let Some((inst, destination)) = self.task.pure_origin(value).zip(self.task.zones.of(to))
        else {
            return hops;
        };
        for (form, recipe) in self.task.forms(inst) {
            let (action, own) = (
                Action::Remat { inst, form },
                Route {
                    cost: recipe.cost,
                    effort: 1,
                },
            );
            if recipe.place(0).contains(to) {
                hops.push(Hop {
                    total: own,
                    action,
                    source: None,
                    landing: Landing::Exactly(to),
                    is_last_resort: false,
                });
            }
            for zone in self.task.operand_zones(inst, form, 0) {
                let total = self
                    .routes()
                    .moving(value, zone, destination)
                    .map(|rest| own.then(rest));
                hops.extend(total.map(|total| Hop {
                    total,
                    action,
                    source: None,
                    landing: Landing::Within(zone),
                    is_last_resort: false,
                }));
            }
        }
        hops
    }

    fn take(&mut self, hop: &Hop, value: Value, depth: usize) -> bool {
        let recipe = self.task.recipe(hop.action);
        let prices = HopPrices {
            gap: self,
            hop,
            may_evict: depth < MAX_DEPTH,
        };
        let Some((_, step)) = place(
            self.task,
            hop.action,
            &prices,
            self.shuffler.first_fresh_slot,
        ) else {
            return false;
        };
        let lost = recipe
            .written()
            .map(|operand| step.operands[operand])
            .chain(recipe.clobbers.runs().to_vec());
        let lost = lost.collect_vec();
        if lost.iter().any(|&location| self.is_locked(location)) {
            return false;
        }
        for &location in step.operands.iter() {
            if self.task.is_slot(location) {
                self.shuffler.note_written(location)
            }
        }

        let waiting = self.locked.len();
        self.locked.extend(step.operands.iter().chain(&lost));
        let victims = lost
            .iter()
            .flat_map(|&location| self.state.occupants(location))
            .collect_vec();
        let has_room = victims.into_iter().all(|victim| {
            self.survives_anyway(&step, value, victim)
                || !self.is_precious(victim, |copy| !self.is_locked(copy))
                || (depth < MAX_DEPTH && self.park(victim, depth + 1))
        });
        self.locked.truncate(waiting);
        if has_room {
            self.emit(step);
        }
        has_room
    }

    /// The moved value lives on in its destination, and a swap keeps what it displaces.
    fn survives_anyway(&self, step: &Step, moved: Value, (location, value): Held) -> bool {
        let at = &step.operands;
        let is_swap =
            matches!(step.action, Action::Move { id, .. } if self.task.target.moves[id].is_swap);
        let swapped =
            is_swap && location == at[Move::DST] && self.task.admits(Some(value), at[Move::SRC]);
        let continues = value == moved
            && (self.route_back(value, at[Move::DST], location).is_some()
                || (!self.foresight.is_kept(value) && self.wanted.copies(value).len() == 1));
        swapped || continues
    }

    /// Whether the value is needed, and could not be recovered from any other usable copy.
    fn is_precious(&self, (location, value): Held, is_usable: impl Fn(Location) -> bool) -> bool {
        let is_needed = self.wanted.holds(location, value)
            || self.is_pending(value)
            || self.foresight.is_kept(value);
        let is_enough = |route: Route| self.preference == Preference::Cheapest || route.effort <= 1;
        let others = self
            .state
            .copies(value)
            .iter()
            .filter(|&&copy| copy != location && is_usable(copy));
        is_needed
            && !others
                .filter_map(|&copy| self.route_back(value, copy, location))
                .any(is_enough)
            && !self
                .best_route(value, location, |_| false)
                .is_some_and(is_enough)
    }

    /// Whether a copy can be overwritten at no loss.
    pub(super) fn is_spare(&self, (location, value): Held) -> bool {
        let lasts_elsewhere = |&copy: &Location| copy != location && self.lasts(copy, value);
        !self.wanted.holds(location, value)
            && !self.is_pending(value)
            && (!self.foresight.is_kept(value)
                || self.state.copies(value).iter().any(lasts_elsewhere))
    }
}

struct HopPrices<'a, 'g, 't> {
    gap: &'a OpenGap<'g, 't>,
    hop: &'a Hop,
    may_evict: bool,
}

impl HopPrices<'_, '_, '_> {
    fn is_source(&self, operand: usize) -> bool {
        self.hop.source.is_some() && operand == Move::SRC
    }

    fn price_of_writing(&self, location: Location) -> Option<f64> {
        let gap = self.gap;
        let mut price = gap.shuffler.save_toll(location, gap.goal.freq);
        for held in gap.state.occupants(location) {
            price += match (gap.is_spare(held), gap.is_precious(held, |_| true)) {
                (true, _) => NUDGE * f64::from(u8::from(gap.foresight.is_kept(held.1))),
                (false, false) => 1.0 + gap.foresight.urgency(held.1),
                (false, true) if self.may_evict => 3.0 + gap.foresight.urgency(held.1),
                (false, true) => return None,
            };
            price += f64::from(u8::from(gap.wanted.holds(held.0, held.1)));
        }
        (!gap.is_locked(location)).then_some(price)
    }
}

impl Prices for HopPrices<'_, '_, '_> {
    fn price(&self, operand: usize, location: Location) -> Option<f64> {
        let (gap, action) = (self.gap, self.hop.action);
        if self.is_source(operand) {
            return (self.hop.source == Some(location)).then_some(0.0);
        }
        if gap.task.recipe(action).uses().contains(&operand) {
            let read = gap.task.operand_value(action, operand);
            let is_there = read.is_none_or(|value| gap.state.holds(location, value));
            return is_there.then_some(0.0);
        }
        match (operand, self.hop.landing) {
            (Move::DST, Landing::Exactly(to)) => (to == location).then_some(0.0),
            (Move::DST, Landing::Within(zone)) if gap.task.zones.of(location) != Some(zone) => None,
            _ => self.price_of_writing(location),
        }
    }

    fn favourites(&self, operand: usize) -> SmallVec<[Location; 4]> {
        let value = self.gap.task.operand_value(self.hop.action, operand);
        match (operand, self.hop.landing) {
            (Move::DST, Landing::Exactly(to)) => SmallVec::from_slice(&[to]),
            (Move::DST, Landing::Within(_)) => value
                .map_or(&[][..], |value| self.gap.wanted.copies(value))
                .into(),
            _ if self.is_source(operand) => self.hop.source.into_iter().collect(),
            _ => value
                .map_or(&[][..], |value| self.gap.state.copies(value))
                .into(),
        }
    }

    fn is_fixed(&self, operand: usize) -> bool {
        match (operand, self.hop.landing) {
            (Move::DST, landing) => matches!(landing, Landing::Exactly(_)),
            _ => {
                self.is_source(operand)
                    || self
                        .gap
                        .task
                        .operand_value(self.hop.action, operand)
                        .is_some()
            }
        }
    }
}
