//! The copies of a value at one station, and who gets them next.

use itertools::Itertools;

use crate::declarations::{Checker, Moment, number};
use crate::facts::{Sum, total};
use crate::flaw::{Flaw, Result, require};
use crate::format::{Cells, Measure, Point, StationId, Taker};
use crate::operands::offset;

pub(super) fn union(sets: &[Cells]) -> Cells {
    sets.iter().fold(Cells::NONE, |all, &own| all | own)
}

impl Checker<'_> {
    /// `holds(cells) ≤ Σ holds(cover)`
    pub(super) fn cover(&self, station: StationId, cells: Cells, cover: &[Cells]) -> Result<Sum> {
        let possible = cells & self.station(station)?.possible;
        require(possible.is_within(union(cover)), "the cover lacks a cell")?;
        Ok(self.holds(station, cells)? - total(cover, |&own| self.holds(station, own))?)
    }

    /// `several ≤ holds`
    pub(super) fn first(&self, station: StationId, cells: Cells) -> Result<Sum> {
        Ok(self.several(station, cells)? - self.holds(station, cells)?)
    }

    /// `holds + several ≤ all copies`
    pub(super) fn second(&self, station: StationId, cells: Cells) -> Result<Sum> {
        let first_two = self.copies(station, cells, Measure::FirstTwo)?;
        Ok(first_two - self.copies(station, cells, Measure::All)?)
    }

    /// `Σ what the takers get ≤ copies`, since a location holds one value
    pub(super) fn share(
        &self,
        station: StationId,
        cells: Cells,
        measure: Measure,
        takers: &[Taker],
    ) -> Result<Sum> {
        let (mut row, mut who, mut measures) = (Sum::default(), Vec::new(), Vec::new());
        for &taker in takers {
            match taker {
                Taker::Heir(heir, own) => {
                    self.check_heir(station, heir)?;
                    row += self.copies(heir, cells, own)?;
                    who.push(Ok(self.station(heir)?.value));
                    measures.push(own);
                }
                Taker::Def(def) => {
                    row += self.overwritten(station, def, cells)?;
                    who.push(Err(def));
                    measures.push(Measure::First);
                }
            }
        }
        require(who.iter().all_unique(), "a taker is listed twice")?;
        let is_covered = measure == Measure::All
            || measures == [measure]
            || (measure == Measure::FirstTwo && measures == [Measure::First; 2]);
        require(is_covered, "the takers count more copies than the measure does")?;
        Ok(row - self.copies(station, cells, measure)?)
    }

    /// Each copy at `heir` is one at `station`, which is just before an instruction or a binding.
    pub(super) fn check_heir(&self, station: StationId, heir: StationId) -> Result<()> {
        let (from, to) = (self.station(station)?, self.station(heir)?);
        require(from.domain == to.domain, "the heir has another domain")?;
        match self.moment_of(station)? {
            Some(Moment::Before(at)) => {
                let is_next = self.moment_of(heir)? == Some(Moment::After(at));
                require(
                    is_next && from.id == to.id,
                    "the heir is not the value after the instruction",
                )?;
                require(self.def_at(heir)?.is_none(), "the heir is a def")
            }
            Some(Moment::EdgeEnd(edge)) => {
                let entry = Point(number(self.program.edges[edge].to), 0);
                require(to.point() == Some(entry), "the heir is not where the edge leads")?;
                let is_passed = self.program.before_binding(edge, to.value) == Some(from.value);
                require(is_passed, "the edge does not pass the value to the heir")
            }
            _ => Err(Flaw::new("the station has no heirs")),
        }
    }

    /// Whether a def overwrites a copy in the cells, as it is tied to a use of it.
    fn overwritten(&self, station: StationId, def: usize, cells: Cells) -> Result<Sum> {
        let Some(Moment::Before(at)) = self.moment_of(station)? else {
            return Err(Flaw::new("no def follows the station"));
        };
        let (data, value) = (self.inst(at)?, self.station(station)?.value);
        require(def < data.defs.len(), "the taker is no def")?;
        total(0..self.op(at)?.forms.len(), |index| {
            for operand in self.form(at, index)?.uses() {
                let is_tied = offset(self.form(at, index)?, def, operand) == Some(0);
                if is_tied && data.operand_value(operand) == Some(value) {
                    return self.picks(at, index, operand, cells);
                }
            }
            Ok(Sum::default())
        })
    }
}
