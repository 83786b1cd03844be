//! The form that an instruction takes, and the cells of its operands.

use oa_core::target::Rule;

use crate::declarations::{Checker, Moment};
use crate::facts::{Sum, total};
use crate::flaw::{Flaw, Result, get, require};
use crate::format::{Cells, Instruction, StationId};
use crate::operands::{destroyed, size, suit};

impl Checker<'_> {
    fn runs(&self, at: Instruction) -> Result<Sum> {
        total(0..self.op(at)?.forms.len(), |form| self.takes(at, form))
    }

    /// `1 ≤ Σ takes`
    pub(super) fn some_form(&self, at: Instruction) -> Result<Sum> {
        require(!self.op(at)?.pure, "a pure instruction may be left out")?;
        Ok(Sum::from(1) - self.runs(at)?)
    }

    /// `Σ takes ≤ 1`
    pub(super) fn one_form(&self, at: Instruction) -> Result<Sum> {
        Ok(self.runs(at)? - Sum::from(1))
    }

    /// `takes ≤ Σ picks`
    pub(super) fn some_cell(&self, at: Instruction, form: usize, operand: usize) -> Result<Sum> {
        Ok(self.one_cell(at, form, operand)? * -1)
    }

    /// `Σ picks ≤ takes`
    pub(super) fn one_cell(&self, at: Instruction, form: usize, operand: usize) -> Result<Sum> {
        let cells = self.cells(at, form, operand)?;
        require(!cells.is_empty(), "the form has no such operand")?;
        let picks = total(cells.iter(), |cell| self.picks_cell(at, form, operand, cell))?;
        Ok(picks - self.takes(at, form)?)
    }

    /// `picks(a, cells) ≤ picks(b, the cells that suit those)`
    pub(super) fn relation(
        &self,
        at: Instruction,
        form: usize,
        [a, b]: [usize; 2],
        cells: Cells,
    ) -> Result<Sum> {
        let (data, others) = (self.form(at, form)?, self.cells(at, form, b)?);
        require(a != b, "a relation needs two operands")?;
        require(!others.is_empty(), "the form has no second operand")?;
        let [own, other] =
            [a, b].map(|operand| get(&self.domains, self.operand_domain(at, operand)?));
        let firsts = own?.list(self.locations, cells & self.cells(at, form, a)?)?;
        let (other, work, mut suited) = (other?, size(data) / 4, Cells::NONE);
        for cell in others.iter() {
            'cell: for second in other.list(self.locations, Cells::only(cell))? {
                for &first in &firsts {
                    self.spend(work)?;
                    // Slots have no numbers, so any two may be equal or apart.
                    let are_slots =
                        first.file == second.file && !self.locations.is_numbered(first.file);
                    if are_slots || suit(data, [a, b], [first, second]) {
                        suited = suited | Cells::only(cell);
                        break 'cell;
                    }
                }
            }
        }
        Ok(self.picks(at, form, a, cells)? - self.picks(at, form, b, suited)?)
    }

    /// `Σ picks(the cells that leave the operand no location outside the place) ≤ most × takes`
    pub(super) fn quota(&self, at: Instruction, form: usize, relation: usize) -> Result<Sum> {
        let data = self.form(at, form)?;
        let Rule::AtMost(quota) = &get(&data.relations, relation)?.rule else {
            return Err(Flaw::new("the relation is no `at_most`"));
        };
        let counted = total(&quota.operands, |&operand| {
            let shapes = data.place(operand).shapes().iter();
            let finite = shapes.filter(|shape| !self.target.is_unlimited(shape.file));
            let count: u64 = finite.map(|shape| shape.len()).sum();
            self.spend(count as usize * (1 + quota.place.shapes().len()))?;
            let outside = self.target.outside(data.place(operand), &quota.place);
            let domain = get(&self.domains, self.operand_domain(at, operand)?)?;
            let free = domain.meeting(self.locations, &*self.locations.of_place(&outside)?)?;
            self.picks(at, form, operand, !free)
        })?;
        let most = quota.most.min(quota.operands.len()) as i64;
        Ok(counted - self.takes(at, form)? * most)
    }

    /// The instruction that comes next, and reads the station's value as this operand.
    pub(super) fn reader(&self, station: StationId, operand: usize) -> Result<Instruction> {
        let Some(Moment::Before(at)) = self.moment_of(station)? else {
            return Err(Flaw::new("the station is not before an instruction"));
        };
        let (data, value) = (self.inst(at)?, self.station(station)?.value);
        let is_read = operand >= data.defs.len() && data.operand_value(operand) == Some(value);
        require(is_read, "the operand is no use of the station's value")?;
        Ok(at)
    }

    /// `Σ picks ≤ holds`, over the forms
    pub(super) fn use_(&self, station: StationId, operand: usize, cells: Cells) -> Result<Sum> {
        let at = self.reader(station, operand)?;
        Ok(self.placed(at, operand, cells)? - self.holds(station, cells)?)
    }

    /// `holds + Σ takes ≤ 1`, over the forms that clobber all the cells
    pub(super) fn clobber(&self, station: StationId, cells: Cells) -> Result<Sum> {
        let Some(Moment::After(at)) = self.moment_of(station)? else {
            return Err(Flaw::new("the station is not after an instruction"));
        };
        require(self.def_at(station)?.is_none(), "a def may be in a clobbered register")?;
        let mut row = self.holds(station, cells)? - Sum::from(1);
        for index in 0..self.op(at)?.forms.len() {
            if cells.is_within(
                self.hit(self.station(station)?.domain, &destroyed(self.form(at, index)?))?,
            ) {
                row += self.takes(at, index)?;
            }
        }
        Ok(row)
    }
}
