//! Orders a parallel copy, and breaks its cycles.

use itertools::Itertools;
use oa_analysis::Held;
use oa_core::allocation::{Action, Step};
use oa_core::program::Value;
use oa_core::target::{Location, Move};

use super::OpenGap;
use crate::routes::{Preference, Route};

/// Finding a place to park takes a look at every register, so only so many copies of a gap get one.
const MOST_PRICED: usize = 64;

impl OpenGap<'_, '_> {
    /// Establishes every pending copy that is in no other's way or, if all are, breaks one cycle.
    pub(super) fn advance(&mut self, mut pending: Vec<Held>) -> bool {
        pending.sort_by_cached_key(|&copy| self.turn(copy));
        let mut progressed = false;
        for &(location, value) in &pending {
            if !self.state.holds(location, value) && self.loss(location, value) == Some(0) {
                progressed |= self.bring(value, location, 0);
            }
        }
        progressed || self.break_cycle(&pending)
    }

    /// Spills free registers, so they go first. Then come copies that need scratch registers, while
    /// some are free, unless another copy of the value would shorten their route.
    fn turn(&self, (location, value): Held) -> (u8, u64) {
        let route = self
            .best_route(value, location, |_| true)
            .unwrap_or_default();
        let is_alone = self.wanted.copies(value).len() == 1;
        match (route.is_one_plain_move(), self.task.is_slot(location)) {
            (true, true) => (0, route.cost),
            (false, _) if is_alone => (1, route.cost),
            _ => (2, route.cost),
        }
    }

    /// The best route to `to` from a usable copy, or from rematerialising a constant.
    pub(super) fn best_route(
        &self,
        value: Value,
        to: Location,
        is_usable: impl Fn(Location) -> bool,
    ) -> Option<Route> {
        let zone = self.task.zones.of(to)?;
        let sources = self
            .state
            .copies(value)
            .iter()
            .filter(|&&source| is_usable(source));
        let moves = sources.filter_map(|&source| {
            self.routes()
                .moving(value, self.task.zones.of(source)?, zone)
        });
        let remats = if self.task.is_constant(value) {
            self.remats(value, to)
        } else {
            Vec::new()
        };
        moves
            .chain(remats.into_iter().map(|hop| hop.total))
            .min_by_key(|&route| self.preference.rank(route))
    }

    /// How much dearer other pending copies get if `value` is written to `location` now. `None` if
    /// one would have no source left.
    fn loss(&self, location: Location, value: Value) -> Option<u64> {
        let mut loss = 0u64;
        for (_, other) in self
            .state
            .occupants(location)
            .filter(|&(_, other)| other != value)
        {
            for &to in self
                .wanted
                .copies(other)
                .iter()
                .filter(|&&to| !self.state.holds(to, other))
            {
                let Some(now) = self.best_route(other, to, |_| true) else {
                    continue;
                };
                let then = self.best_route(other, to, |source| !source.overlaps(location))?;
                loss = loss.saturating_add(then.cost.saturating_sub(now.cost));
            }
        }
        Some(loss)
    }

    fn break_cycle(&mut self, pending: &[Held]) -> bool {
        let priced = (0..).zip(pending).map(|(index, &(location, value))| {
            let occupants = self.state.occupants(location);
            let parking = if index < MOST_PRICED {
                occupants.map(|held| self.parking_price(held)).sum()
            } else {
                f64::MAX
            };
            let overwriting = self
                .loss(location, value)
                .map_or(f64::INFINITY, |loss| loss as f64);
            (
                parking.min(overwriting),
                parking < overwriting,
                location,
                value,
            )
        });
        let options = priced.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        if self.preference == Preference::Cheapest && self.swap_within(pending, options[0].0) {
            return true;
        }
        options.into_iter().any(|(_, parks, location, value)| {
            if parks {
                self.locked.push(location);
                for held in self.state.occupants(location).collect_vec() {
                    self.park(held, 1);
                }
                self.locked.pop();
            }
            self.bring(value, location, 0)
        })
    }

    /// Puts one pending copy in place by a swap, if swapping its whole cycle costs no more than its
    /// moves and `extra`.
    fn swap_within(&mut self, pending: &[Held], extra: f64) -> bool {
        let mut options = Vec::new();
        for &(location, value) in pending {
            let Some(displaced) = self.state.value_at(location) else {
                continue;
            };
            let length = self.cycle_length(location, value) as f64;
            let by_moves = self
                .best_route(value, location, |_| true)
                .map_or(f64::INFINITY, |route| route.cost as f64);
            let sources = self.state.copies(value).iter().filter(|&&source| {
                source.width == location.width
                    && !self.wanted.holds(source, value)
                    && self.task.admits(Some(displaced), source)
            });
            let swaps = self.task.target.moves.iter().filter(|(_, mv)| mv.is_swap);
            for (&source, (id, swap)) in sources.cartesian_product(swaps.collect_vec()) {
                let place = swap.form.place(Move::DST);
                let is_worth_it =
                    swap.form.cost as f64 * (length - 1.0) <= by_moves * length + extra;
                if place.contains(location) && place.contains(source) && is_worth_it {
                    let step = Step {
                        action: Action::Move { id, value: None },
                        operands: [location, source][..].into(),
                    };
                    options.push((swap.form.cost, step));
                }
            }
        }
        options
            .into_iter()
            .min_by_key(|&(cost, _)| cost)
            .map(|(_, step)| self.emit(step))
            .is_some()
    }

    fn cycle_length(&self, location: Location, first: Value) -> usize {
        let next = |&location: &Location| {
            let occupant = self
                .state
                .value_at(location)
                .filter(|&occupant| occupant != first)?;
            self.wanted
                .copies(occupant)
                .iter()
                .copied()
                .find(|&to| !self.state.holds(to, occupant))
        };
        std::iter::successors(Some(location), next)
            .take(self.goal.wanted.len() + 2)
            .count()
            .max(2)
    }
}
