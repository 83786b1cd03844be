//! What is in the registers at one moment overlaps nothing else that is.

use std::collections::HashMap;

use oa_core::target::RegisterSet;

use crate::declarations::{Checker, Moment};
use crate::facts::{Sum, total};
use crate::flaw::{Result, get, require};
use crate::format::{Cells, Fact, FileRef, Instruction, Measure, Point, PoolId, StationId, Supply};
use crate::operands::{is_early, size};
use crate::routes::PARTS;

impl Checker<'_> {
    /// `Σ load × copies + Σ load × picks ≤ supply`. The operands are the temps on both sides of an
    /// instruction, and before it the defs that overlap no use.
    pub(super) fn capacity(
        &self,
        point: Point,
        pool: PoolId,
        supply: Supply,
        holders: &[(StationId, Cells, Measure)],
    ) -> Result<Sum> {
        let pool = get(&self.pools, pool)?;
        let (mut row, mut counted) = (Sum::default(), HashMap::new());
        for &(station, cells, measure) in holders {
            let data = self.station(station)?;
            require((data.first..=data.last).contains(&point), "a holder is not at the point")?;
            // Only a level is reached all along, if it is at the lowest station.
            let is_level = measure == Measure::First && data.levels.contains(&cells);
            require(data.point().is_some() || is_level, "a lowest station counts by no level")?;
            let earlier = counted.entry(data.id).or_insert(Cells::NONE);
            require(!earlier.meets(cells), "a copy is counted twice")?;
            *earlier = *earlier | cells;
            row +=
                self.copies(station, cells, measure)? * self.load(station, cells, pool, supply)?;
        }
        match self.moment(point)? {
            Moment::Before(at) => row += self.operand_load(at, true, pool)?,
            Moment::After(at) => row += self.operand_load(at, false, pool)?,
            _ => {}
        }
        Ok(row - self.supply(Some(point.0), pool, supply)?)
    }

    /// How much of the supply each copy in the cells takes, at least.
    fn load(
        &self,
        station: StationId,
        cells: Cells,
        pool: &RegisterSet,
        supply: Supply,
    ) -> Result<i64> {
        let data = self.station(station)?;
        let is_paid_for = supply != Supply::Saved || self.is_written(data.value);
        require(is_paid_for, "an undefined value needs no saved register")?;
        let loads = self.loads(data.domain, pool)?;
        let least = (cells & self.values[data.id.0].admitted).iter().map(|cell| loads[cell]).min();
        Ok(least.unwrap_or(0).into())
    }

    pub fn operand_load(
        &self,
        at: Instruction,
        is_before: bool,
        pool: &RegisterSet,
    ) -> Result<Sum> {
        let (data, mut load) = (self.inst(at)?, Sum::default());
        for (index, form) in self.op(at)?.forms.iter().enumerate() {
            self.spend(form.def_count * form.use_count * size(form) / 4)?;
            let early = form.defs().filter(|&def| is_before && is_early(form, data, def));
            for operand in early.chain(form.temps()) {
                let loads = self.loads(self.operand_domain(at, operand)?, pool)?;
                for (cell, &own) in loads.iter().enumerate().filter(|(_, own)| **own > 0) {
                    load += self.picks(at, index, operand, Cells::only(cell))? * own.into();
                }
            }
        }
        Ok(load)
    }

    /// How many of the pool's registers can be in use at most, in a block or anywhere.
    pub fn supply(&self, block: Option<usize>, pool: &RegisterSet, supply: Supply) -> Result<Sum> {
        self.spend(pool.runs().len())?;
        let mut registers = Sum::from(i64::from(pool.len()));
        match supply {
            Supply::All => {}
            Supply::Saved => {
                for (atom, own) in self.atoms.iter().enumerate() {
                    let shared = self.shared(&self.pools[own.0], pool)?;
                    if shared > 0 {
                        let paid = total(self.heads(block)?, |head| self.paid(atom, head))?;
                        registers += paid - Sum::from(i64::from(shared));
                    }
                }
            }
            Supply::Reached(file) => {
                let id = *get(&self.files, file)?;
                let steps = &self.target.files[id].occupancy_costs;
                let from = |step: usize| {
                    let first = steps.get(step).map_or(u32::MAX, |own| own.0);
                    let run = self.target.registers_after(id, first);
                    if run.width > 0 { pool.overlap(run) } else { 0 }
                };
                for step in 0..steps.len() {
                    self.spend(pool.runs().len())?;
                    let count = i64::from(from(step) - from(step + 1));
                    registers += (self.reaches(file, step)? - Sum::from(1)) * count;
                }
            }
        }
        Ok(registers)
    }

    pub(super) fn shared(&self, a: &RegisterSet, b: &RegisterSet) -> Result<u32> {
        self.spend(4 * (1 + a.runs().len() + b.runs().len()))?;
        Ok(a.runs().iter().map(|&run| b.overlap(run)).sum())
    }

    /// Whether some operand has the step's register or a higher one. It pays what the step adds.
    fn reaches(&self, file: FileRef, step: usize) -> Result<Sum> {
        let steps = &self.target.files[*get(&self.files, file)?].occupancy_costs;
        let (_, cost) = *get(steps, step)?;
        let added = cost - step.checked_sub(1).map_or(0, |before| steps[before].1);
        let freq = self.block(0)?.freq.0.into();
        self.fact(Fact::Reaches(file, step), 1, freq, u128::from(added) * PARTS)
    }

    /// `reaches(step + 1) ≤ reaches(step)`
    pub(super) fn occupancy(&self, file: FileRef, step: usize) -> Result<Sum> {
        let lower = self.reaches(file, step)?;
        Ok(self.reaches(file, step + 1)? - lower)
    }
}
