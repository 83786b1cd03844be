//! What a route has to write, and what that costs.

use itertools::Itertools;
use num_integer::Integer;
use oa_core::program::Edge;

use super::copies::union;
use crate::declarations::{Checker, Moment};
use crate::facts::{Sum, total};
use crate::flaw::{Flaw, Result, get, require};
use crate::format::{Cells, Fact, Measure, Need, Point, RouteId, Source, StationId};
use crate::routes::PARTS;

/// No factor of a gap's row is larger, and what a gap spends counts only up to this.
const MOST_UNITS: u128 = 1 << 20;

impl Checker<'_> {
    /// `copies at the end ≤ copies at the start + writes`
    pub(super) fn survival(&self, route: RouteId, cells: Cells, measure: Measure) -> Result<Sum> {
        let data = self.route(route)?;
        let mut supply = self.copies(data.from, cells, measure)? + self.written(route, cells)?;
        if measure >= Measure::FirstTwo {
            supply += self.rewritten(route, cells)?;
        }
        Ok(self.copies(data.to, cells, measure)? - supply)
    }

    /// `need ≤ Σ holds(cover) at the start + Σ entered from outside the cover`. If the cover's zones
    /// lack the value at the start, the first write into any of them is such an entrance.
    pub(super) fn source(&self, route: RouteId, need: Need, cover: &[Cells]) -> Result<Sum> {
        let (data, zones, inside) = (self.route(route)?, self.zones(route)?, union(cover));
        let is_whole = |zone: &Cells| zone.is_within(inside) || !zone.meets(inside);
        require(zones.iter().all(is_whole), "the cover has a part of a zone")?;
        let is_inside = |source| matches!(source, Source::Zone(zone) if zones[zone].meets(inside));
        let needed = match need {
            Need::Copy(cells) => {
                require(cells.is_within(inside), "the copy may be outside the cover")?;
                self.holds(data.to, cells)?
            }
            Need::Move(zone) => self.entered(route, zone, is_inside)?,
            Need::Remat(other, form, zone, operand) => {
                let result = &self.values[self.route(other)?.value.0];
                let at = self.pure_origin(result.value);
                let at = at.ok_or_else(|| Flaw::new("the other route's value is not pure"))?;
                let value = self.values[data.value.0].value;
                let is_read = operand > 0 && self.inst(at)?.operand_value(operand) == Some(value);
                require(is_read, "the rematerialisation does not read the value")?;
                let cells = self.cells(at, form, operand)?;
                require(cells.is_within(inside), "the operand may be outside the cover")?;
                require(self.course(route)? == self.course(other)?, "the two routes differ")?;
                self.entered(other, zone, |source| source == Source::Form(form))?
            }
        };
        let entered = total((0..zones.len()).filter(|&zone| zones[zone].meets(inside)), |zone| {
            self.entered(route, zone, |source| !is_inside(source))
        })?;
        Ok(needed - entered - total(cover, |&cells| self.holds(data.from, cells))?)
    }

    /// The ends and the edges of a route's walk, which is the same in every allocation.
    pub(super) fn course(&self, route: RouteId) -> Result<(Point, Point, &[Edge])> {
        let data = self.route(route)?;
        let (from, to) = (self.station(data.from)?.point(), self.station(data.to)?.point());
        let course = from.zip(to).zip(data.edges.as_deref());
        let ((from, to), edges) = course.ok_or_else(|| Flaw::new("the walk is not fixed"))?;
        Ok((from, to, edges))
    }

    /// `Σ entered ≤ Σ written`, since an entrance is a write
    pub(super) fn entrance(&self, route: RouteId, zone: usize) -> Result<Sum> {
        let cells = *get(self.zones(route)?, zone)?;
        Ok(self.entered(route, zone, |_| true)? - self.written(route, cells)?)
    }

    /// `written ≤ Σ entered`, in a zone without moves within it
    pub(super) fn import(&self, route: RouteId, cell: usize) -> Result<Sum> {
        let cell = Cells::only(cell);
        let (zone, _) = self.zone_of(route, cell)?;
        let ways = self.ways(route, zone)?;
        let has_inner = ways.iter().any(|way| way.source == Source::Zone(zone));
        require(!has_inner, "a move leads from the zone into itself")?;
        Ok(self.written(route, cell)? - self.entered(route, zone, |_| true)?)
    }

    /// `rewritten ≤ (most − 1) × written`
    pub(super) fn rewrite(&self, route: RouteId, cell: usize) -> Result<Sum> {
        let (most, cell) = (self.write_price(route, cell)?.1 as i64, Cells::only(cell));
        Ok(self.rewritten(route, cell)? - self.written(route, cell)? * (most - 1))
    }

    /// Whether the route writes a location of the cells at whose first register a station's copy starts.
    pub fn fresh(&self, route: RouteId, cells: Cells, heir: StationId) -> Result<Sum> {
        self.fact(Fact::Fresh(route, cells, heir), 1, 0, 0)
    }

    /// `Σ fresh ≤ writes`, since different values at one point start at different registers
    pub(super) fn claims(&self, route: RouteId, cells: Cells, heirs: &[StationId]) -> Result<Sum> {
        let stations: Vec<_> = heirs.iter().map(|&heir| self.station(heir)).try_collect()?;
        let is_one_point = stations.iter().all(|own| own.point() == Some(stations[0].first));
        require(is_one_point, "the heirs are not at one point")?;
        require(stations.iter().map(|own| own.id).all_unique(), "an heir comes twice")?;
        let sizes = &self.domains[self.values[self.route(route)?.value.0].domain.0].sizes;
        let is_counted = cells.iter().all(|cell| sizes.get(cell).is_some_and(Option::is_some));
        require(is_counted || heirs.len() <= 2, "writes into slots count only up to two")?;
        let further = if heirs.len() > 1 { cells } else { Cells::NONE };
        let writes = self.written(route, cells)? + self.rewritten(route, further)?;
        Ok(total(heirs, |&heir| self.fresh(route, cells, heir))? - writes)
    }

    /// `written ≤ split`
    pub(super) fn split(&self, route: RouteId, cell: usize) -> Result<Sum> {
        let point = self.route(route)?.lone_edge;
        let moment = point.map(|point| self.moment(point)).transpose()?;
        let (Some(point), Some(Moment::EdgeEnd(edge))) = (point, moment) else {
            return Err(Flaw::new("the route has code elsewhere than on one edge"));
        };
        let edge = &self.program.edges[edge];
        let price = u128::from(edge.split_cost) * PARTS;
        let split = self.fact(Fact::Split(point), 1, edge.freq.0.into(), price)?;
        Ok(self.written(route, Cells::only(cell))? - split)
    }

    /// What the price of all inserted code is a multiple of.
    fn price_unit(&self) -> Result<u128> {
        let pure = self.target.ops.values().filter(|op| op.pure).flat_map(|op| &op.forms);
        let forms = pure.chain(self.target.moves.values().map(|mv| &mv.form));
        let (count, unit) =
            forms.fold((0, 0), |(count, unit), form| (count + 1, form.cost.gcd(&unit)));
        self.spend(count + self.target.ops.len())?;
        Ok(u128::from(unit.max(1)) * PARTS)
    }

    /// What the writes of a gap's routes cost, in parts, and the most that this can be.
    fn charges(&self, gap: usize) -> Result<(Sum, u128)> {
        let (mut charges, mut most) = (Sum::default(), 0);
        for &route in get(&self.gaps, gap)? {
            for (zone, cells) in self.zones(route)?.iter().enumerate() {
                let ways = self.ways(route, zone)?;
                let least = ways.iter().map(|way| way.price).min().unwrap_or(0);
                for way in &ways {
                    require(way.price <= MOST_UNITS, "a price is too high for a gap")?;
                    let entered = self.entered(route, zone, |own| own == way.source)?;
                    charges += entered * (way.price - least) as i64;
                    most += way.price;
                }
                charges +=
                    (self.written(route, *cells)? + self.rewritten(route, *cells)?) * least as i64;
                for cell in cells.iter() {
                    most += least * self.write_price(route, cell)?.1 as u128;
                }
            }
        }
        Ok((charges, most))
    }

    /// The price of a gap's code in units, as far as its routes could tell it.
    fn spent(&self, gap: usize) -> Result<Sum> {
        let fact = Fact::Spent(gap);
        let is_known = self.facts.borrow().positions.contains_key(&fact);
        let unit = self.price_unit()?;
        let most = if is_known { 1 } else { self.charges(gap)?.1.div_ceil(unit) };
        require(most.max(unit) <= MOST_UNITS, "the gap could cost too much")?;
        self.fact(fact, most as usize, self.gap_freq(gap)?, unit)
    }

    /// `Σ price × writes ≤ unit × spent`
    pub(super) fn gap(&self, gap: usize) -> Result<Sum> {
        Ok(self.charges(gap)?.0 - self.spent(gap)? * self.price_unit()? as i64)
    }

    /// `⌈price / unit⌉ × written ≤ spent`
    pub(super) fn whole(&self, gap: usize, route: RouteId, cell: usize) -> Result<Sum> {
        let routes = get(&self.gaps, gap)?;
        self.spend(routes.len())?;
        require(routes.contains(&route), "the route is not the gap's")?;
        let spent = self.spent(gap)?;
        let units = self.write_price(route, cell)?.0.div_ceil(self.price_unit()?);
        Ok(self.written(route, Cells::only(cell))? * units as i64 - spent)
    }
}
