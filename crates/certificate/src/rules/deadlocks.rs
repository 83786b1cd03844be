//! Deadlocks. Let some **occupants** fill a pool's supply at the start of a walk, each with the only
//! copy in its zone, and let each be in that zone at the end. The first write into the pool would
//! destroy one of them. So there is none, unless one is written elsewhere in its zone or enters it.
//!
//! ```text
//! written ≤ supply − Σ load × holds(inside) + Σ escapes
//! ```

use itertools::Itertools;
use oa_core::target::RegisterSet;

use crate::declarations::Checker;
use crate::facts::{Sum, total};
use crate::flaw::{Result, get, require};
use crate::format::{Cells, Occupant, PoolId, RouteId, Supply};

impl Checker<'_> {
    pub(super) fn deadlock(
        &self,
        pool: PoolId,
        supply: Supply,
        occupants: &[Occupant],
        route: RouteId,
        cell: usize,
    ) -> Result<Sum> {
        let (pool, Occupant(routes, inside)) = (get(&self.pools, pool)?, get(occupants, 0usize)?);
        let is_inside = routes.contains(&route) && inside.meets(Cells::only(cell));
        require(is_inside, "the write is not the first occupant's, inside")?;
        for mv in self.target.moves.values() {
            self.spend(if mv.is_copy() {
                1
            } else {
                self.locations.all.len()
            })?;
            for def in mv.form.defs().filter(|_| !mv.is_copy()) {
                let place = self.locations.of_place(mv.form.place(def))?;
                let writes = place
                    .ones()
                    .any(|own| pool.overlaps(self.locations.all[own]));
                require(!writes, "a swap or a group move writes the pool")?;
            }
        }
        let (course, mut values) = (self.course(routes)?, Vec::new());
        let mut row = self.written(route, Cells::only(cell))?;
        for own in occupants {
            require(self.course(&own.0)? == course, "the walks differ")?;
            values.push(self.route(own.0[0])?.value);
            row += self.occupies(own, pool, supply)?;
        }
        require(values.iter().all_unique(), "an occupant comes twice")?;
        Ok(row - self.supply(None, pool, supply)?)
    }

    /// `load × holds(inside) − Σ escapes`
    fn occupies(&self, occupant: &Occupant, pool: &RegisterSet, supply: Supply) -> Result<Sum> {
        let &Occupant(ref routes, inside) = occupant;
        let (from, to) = (
            self.route(routes[0])?.from,
            self.route(routes[routes.len() - 1])?.to,
        );
        let load = self.load(from, inside, pool, supply)?;
        let listed = self.domains[self.station(from)?.domain.0].list(self.locations, inside)?;
        let is_whole = listed.iter().all(|at| i64::from(at.width) == load);
        require(is_whole, "an occupant is not wholly in the pool")?;
        let (zone, cells) = self.zone_of(routes[0], inside)?;
        let others = cells & !inside;
        let mut escapes = Sum::from(1) - self.holds(to, cells)?;
        escapes += total(others.iter(), |cell| self.holds(from, Cells::only(cell)))?;
        for &route in routes {
            escapes += self.written(route, others)? + self.entered(route, zone, |_| true)?;
        }
        Ok(self.holds(from, inside)? * load - escapes)
    }
}
