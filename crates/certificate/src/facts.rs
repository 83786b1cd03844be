//! Facts are whole numbers from 0 to some most, which describe an allocation. It costs at least
//! their weighted sum, beyond the cheapest forms of the instructions that have to run.
//!
//! Each function here gives a number as a sum of facts, or as a constant where all allocations agree.
//! A **copy** is a value in a location at a point, if some step goes on to read it there or it has
//! just been defined. A **write** puts a value into a location that did not hold it.

use std::collections::HashMap;
use std::ops::{Add, AddAssign, Mul, Sub};

use itertools::Itertools;

use crate::declarations::{Checker, Moment};
use crate::flaw::{Flaw, Result, get, require};
use crate::format::{Cells, Fact, Instruction, Measure, RouteId, Source, StationId};
use crate::routes::PARTS;

/// A lower weight is still right, and this leaves room for multipliers.
const HEAVIEST: u128 = 1 << 90;
/// A term takes memory, and so more work than a step does.
const WORK_PER_TERM: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct FactData {
    pub fact: Fact,
    pub most: u32,
    /// In parts of thousandths.
    pub weight: u128,
}

#[derive(Default)]
pub(crate) struct Facts {
    pub all: Vec<FactData>,
    pub positions: HashMap<Fact, usize>,
}

/// Facts, by their positions, times factors. As a row, it is at most 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sum {
    pub terms: Vec<(usize, i64)>,
    pub constant: i64,
}

impl From<i64> for Sum {
    fn from(constant: i64) -> Self {
        let terms = Vec::new();
        Self { terms, constant }
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.terms.extend(other.terms);
        self.constant += other.constant;
    }
}

impl Add for Sum {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl Mul<i64> for Sum {
    type Output = Self;

    fn mul(mut self, factor: i64) -> Self {
        for term in &mut self.terms {
            term.1 *= factor;
        }
        self.constant *= factor;
        self
    }
}

impl Sub for Sum {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + other * -1
    }
}

pub(crate) fn total<T>(
    items: impl IntoIterator<Item = T>,
    sum: impl FnMut(T) -> Result<Sum>,
) -> Result<Sum> {
    items.into_iter().map(sum).fold_ok(Sum::default(), Add::add)
}

impl Checker<'_> {
    /// All that have been mentioned so far.
    pub fn facts(&self) -> Vec<FactData> {
        self.facts.borrow().all.clone()
    }

    /// `price` is in parts, and is paid `freq` times for each unit.
    pub(crate) fn fact(&self, fact: Fact, most: usize, freq: u128, price: u128) -> Result<Sum> {
        self.spend(WORK_PER_TERM)?;
        if most == 0 {
            return Ok(Sum::default());
        }
        let Facts { all, positions } = &mut *self.facts.borrow_mut();
        let position = *positions.entry(fact).or_insert_with(|| {
            let (most, weight) = (most as u32, freq.saturating_mul(price).min(HEAVIEST));
            all.push(FactData { fact, most, weight });
            all.len() - 1
        });
        let terms = vec![(position, 1)];
        Ok(Sum { terms, constant: 0 })
    }

    /// What every allocation pays for the instruction each time.
    fn least_cost(&self, instruction: Instruction) -> Result<u64> {
        let op = self.op(instruction)?;
        let least = op.forms.iter().map(|form| form.cost).min().unwrap_or(0);
        Ok(if op.pure { 0 } else { least })
    }

    /// What every allocation pays besides the facts' weights, in their unit.
    pub fn fixed_weight(&self) -> Result<u128> {
        let mut weight = 0u128;
        for (block, data) in self.program.blocks.values().enumerate() {
            for position in 0..data.insts.len() {
                let price = u128::from(self.least_cost(Instruction(block, position))?) * PARTS;
                weight = (weight + price * u128::from(data.freq.0)).min(HEAVIEST);
            }
        }
        Ok(weight)
    }

    /// Whether the instruction runs in its own position, in this form.
    pub fn takes(&self, instruction: Instruction, form: usize) -> Result<Sum> {
        let (forms, op) = (self.forms(instruction)?, self.op(instruction)?);
        if get(&forms, form)?.is_none() {
            return Ok(Sum::default());
        }
        if op.forms.len() == 1 && !op.pure {
            return Ok(Sum::from(1));
        }
        let freq = self.block(instruction.0)?.freq.0.into();
        let price = u128::from(op.forms[form].cost - self.least_cost(instruction)?) * PARTS;
        self.fact(Fact::Takes(instruction, form), 1, freq, price)
    }

    /// Whether it does, with the operand in one of the cells.
    pub fn picks(&self, at: Instruction, form: usize, operand: usize, cells: Cells) -> Result<Sum> {
        let possible = self.cells(at, form, operand)?;
        if !possible.is_empty() && possible.is_within(cells) {
            return self.takes(at, form);
        }
        total((cells & possible).iter(), |cell| self.picks_cell(at, form, operand, cell))
    }

    pub(crate) fn picks_cell(
        &self,
        at: Instruction,
        form: usize,
        operand: usize,
        cell: usize,
    ) -> Result<Sum> {
        if self.cells(at, form, operand)? == Cells::only(cell) {
            return self.takes(at, form);
        }
        self.fact(Fact::Picks(at, form, operand, cell), 1, 0, 0)
    }

    /// The same, in any form.
    pub fn placed(&self, at: Instruction, operand: usize, cells: Cells) -> Result<Sum> {
        total(0..self.op(at)?.forms.len(), |form| self.picks(at, form, operand, cells))
    }

    /// The def that a station comes just after.
    pub(crate) fn def_at(&self, station: StationId) -> Result<Option<(Instruction, usize)>> {
        let Some(Moment::After(instruction)) = self.moment_of(station)? else {
            return Ok(None);
        };
        let def = self.def_of(self.station(station)?.value, instruction)?;
        Ok(def.map(|def| (instruction, def)))
    }

    /// Whether a station has a copy in the cells. Just after its def, a value is only where that is.
    pub fn holds(&self, station: StationId, cells: Cells) -> Result<Sum> {
        if let Some((instruction, def)) = self.def_at(station)? {
            return self.placed(instruction, def, cells);
        }
        let cells = cells & self.station(station)?.possible;
        self.fact(Fact::Holds(station, cells), usize::from(!cells.is_empty()), 0, 0)
    }

    /// Whether it has at least two there.
    pub fn several(&self, station: StationId, cells: Cells) -> Result<Sum> {
        let data = self.station(station)?;
        let (cells, sizes) = (cells & data.possible, &self.domains[data.domain.0].sizes);
        let room: usize = cells.iter().map(|cell| sizes[cell].unwrap_or(2)).sum();
        let can_be = room > 1 && self.def_at(station)?.is_none();
        self.fact(Fact::Several(station, cells), usize::from(can_be), 0, 0)
    }

    /// How many it has there, as far as the measure counts.
    pub fn copies(&self, station: StationId, cells: Cells, measure: Measure) -> Result<Sum> {
        match measure {
            Measure::First => self.holds(station, cells),
            Measure::Second => self.several(station, cells),
            Measure::FirstTwo => Ok(self.holds(station, cells)? + self.several(station, cells)?),
            Measure::All => {
                let data = self.station(station)?;
                let sizes = &self.domains[data.domain.0].sizes;
                let is_def = self.def_at(station)?.is_some();
                total((cells & self.values[data.id.0].admitted).iter(), |cell| {
                    require(
                        sizes[cell].is_some(),
                        "it counts all copies in a cell without numbers",
                    )?;
                    let is_possible = data.possible.meets(Cells::only(cell)) && !is_def;
                    let most = if is_possible { sizes[cell].unwrap_or(1) - 1 } else { 0 };
                    let extra = self.fact(Fact::Extra(station, cell), most, 0, 0)?;
                    Ok(self.holds(station, Cells::only(cell))? + extra)
                })
            }
        }
    }

    /// The zones of a route's value.
    pub(crate) fn zones(&self, route: RouteId) -> Result<&[Cells]> {
        let value = &self.values[self.route(route)?.value.0];
        Ok(&self.domains[value.domain.0].zones)
    }

    /// The zone that has all the cells, and its own.
    pub(crate) fn zone_of(&self, route: RouteId, cells: Cells) -> Result<(usize, Cells)> {
        let mut zones = self.zones(route)?.iter().copied();
        let found = zones.find_position(|&zone| cells.is_within(zone));
        found.ok_or_else(|| Flaw::new("the cells are not of one zone"))
    }

    /// How often the writes on a route are charged.
    fn freq(&self, route: RouteId) -> Result<u128> {
        let freq = self.route(route)?.freq.unwrap_or(0);
        Ok(if self.gaps.is_empty() { freq } else { 0 })
    }

    /// The least price of a write into a cell, and how many writes there count at most.
    pub(crate) fn write_price(&self, route: RouteId, cell: usize) -> Result<(u128, usize)> {
        let value = &self.values[self.route(route)?.value.0];
        let is_there = |zone: &Cells| zone.meets(Cells::only(cell) & value.admitted);
        let Some(zone) = self.zones(route)?.iter().position(is_there) else {
            return Ok((0, 0));
        };
        let most = self.domains[value.domain.0].sizes[cell].unwrap_or(2);
        let least = self.ways(route, zone)?.iter().map(|way| way.price).min();
        Ok(least.map_or((0, 0), |price| (price, most)))
    }

    /// How many of the cells get a write on the route.
    pub fn written(&self, route: RouteId, cells: Cells) -> Result<Sum> {
        total(cells.iter(), |cell| {
            let (price, most) = self.write_price(route, cell)?;
            self.fact(Fact::Written(route, cell), most.min(1), self.freq(route)?, price)
        })
    }

    /// How many further writes they get: each up to its size, or up to two if it has no numbers.
    pub fn rewritten(&self, route: RouteId, cells: Cells) -> Result<Sum> {
        total(cells.iter(), |cell| {
            let (price, most) = self.write_price(route, cell)?;
            let fact = Fact::Rewritten(route, cell);
            self.fact(fact, most.saturating_sub(1), self.freq(route)?, price)
        })
    }

    /// A zone's **entrance** is the first write into it that does not come from it. This is whether
    /// there is one, from some sources. It pays what it costs more than the cheapest write.
    pub fn entered(
        &self,
        route: RouteId,
        zone: usize,
        from: impl Fn(Source) -> bool,
    ) -> Result<Sum> {
        let ways = self.ways(route, zone)?;
        let least = ways.iter().map(|way| way.price).min().unwrap_or(0);
        let counted =
            ways.iter().filter(|way| way.source != Source::Zone(zone) && from(way.source));
        total(counted, |way| {
            let fact = Fact::Entered(route, way.source, zone);
            self.fact(fact, 1, self.freq(route)?, way.price - least)
        })
    }
}
