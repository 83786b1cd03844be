//! Shortest chains of moves between zones.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::{EntityRef, SecondaryMap};
use ndarray::Array2;
use oa_analysis::Task;
use oa_analysis::zones::{Way, Zone};
use oa_core::budget::{checkpoint, make_room};
use oa_core::program::Value;
use oa_core::target::TypeId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub cost: u64,
    /// How many moves, where one that is not plain counts three times.
    pub effort: u32,
}

impl Route {
    pub fn then(self, next: Self) -> Self {
        Self {
            cost: self.cost.saturating_add(next.cost),
            effort: self.effort + next.effort,
        }
    }

    pub fn is_one_plain_move(self) -> bool {
        self.effort == 1
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Preference {
    Cheapest,
    /// Fewest moves and scratch registers, which cannot fail where spills and reloads are direct.
    Simplest,
}

impl Preference {
    pub fn rank(self, route: Route) -> (u64, u64) {
        match self {
            Self::Cheapest => (route.cost, route.effort.into()),
            Self::Simplest => (route.effort.into(), route.cost),
        }
    }
}

type RoutesInto = SecondaryMap<Zone, Option<Route>>;

pub struct Routes<'a> {
    task: &'a Task<'a>,
    pub preference: Preference,
    /// By type, with the untyped first, and by destination.
    tables: Array2<OnceCell<RoutesInto>>,
}

impl<'a> Routes<'a> {
    pub fn new(task: &'a Task<'a>, preference: Preference) -> Self {
        make_room(
            (task.target.types.len() + 1)
                * task.zones.all.len()
                * size_of::<OnceCell<RoutesInto>>(),
        );
        Self {
            task,
            preference,
            tables: Array2::default((task.target.types.len() + 1, task.zones.all.len())),
        }
    }

    /// The best route of at least one move.
    pub fn moving(&self, value: Value, from: Zone, to: Zone) -> Option<Route> {
        checkpoint(1);
        let ty = self.task.ty(value);
        self.tables[(ty.map_or(0, |ty| ty.index() + 1), to.index())]
            .get_or_init(|| self.search(ty, to))[from]
    }

    /// The best route, which is empty within one zone.
    pub fn between(&self, value: Value, from: Zone, to: Zone) -> Option<Route> {
        if from == to {
            Some(Route::default())
        } else {
            self.moving(value, from, to)
        }
    }

    pub fn of_way(&self, way: &Way) -> Route {
        let recipe = &self.task.moves[way.mv];
        Route {
            cost: recipe.cost,
            effort: if recipe.is_plain() { 1 } else { 3 },
        }
    }

    fn search(&self, ty: Option<TypeId>, destination: Zone) -> RoutesInto {
        let mut best = RoutesInto::new();
        let mut queue = BinaryHeap::from([(Reverse((0, 0)), destination)]);
        // A copy leads from any of its sources to any of its destinations, so only the nearest of
        // those matters.
        let (mut nearest, mut moves_left) =
            (vec![None; self.task.moves.len()], self.task.moves.len());
        while let Some((_, zone)) = queue.pop()
            && moves_left > 0
        {
            let rest = match best[zone] {
                Some(rest) if zone != destination => rest,
                _ => Route::default(),
            };
            checkpoint(self.task.zones.entering[zone].len());
            for way in &self.task.zones.entering[zone] {
                if self.task.is_in_group(way) {
                    continue;
                }
                let nearest = &mut nearest[way.mv.index()];
                if nearest.is_some_and(|other| other != zone) || !self.task.carries(way, ty) {
                    continue;
                }
                if nearest.is_none() && !self.task.target.moves[way.mv].is_swap {
                    *nearest = Some(zone);
                    moves_left -= 1;
                }
                let route = self.of_way(way).then(rest);
                let rank = self.preference.rank(route);
                if best[way.from].is_none_or(|known| rank < self.preference.rank(known)) {
                    best[way.from] = Some(route);
                    queue.push((Reverse(rank), way.from));
                }
            }
        }
        best
    }
}
