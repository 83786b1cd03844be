//! Saves, and the **head**: the block that sets the frame up. A fact about a head is 0 unless the
//! allocation's frame is there.

use itertools::Itertools;
use oa_core::program::{Block, Program};
use oa_core::target::RegisterSet;

use crate::declarations::{Checker, number};
use crate::facts::{Sum, total};
use crate::flaw::{Result, get, require};
use crate::format::{Cells, DomainId, Fact, Instruction, RouteId, StationId};
use crate::routes::PARTS;

impl Checker<'_> {
    /// All, or those that allow a block a step which needs the frame, or a written copy in its
    /// registers. Such a copy lies between a write and a read that the head dominates, and no head is
    /// in a loop.
    pub(super) fn heads(&self, over: Option<usize>) -> Result<Vec<usize>> {
        let Program { frames, dominance, .. } = self.program;
        self.spend(frames.len())?;
        let over = over
            .map(|block| self.block(block).map(|_| Block::from_u32(block as u32)))
            .transpose()?;
        let heads =
            frames.iter().filter(|&&head| over.is_none_or(|own| dominance.dominates(head, own)));
        Ok(heads.map(|&head| number(head)).chain([0]).unique().collect())
    }

    fn head_freq(&self, head: usize) -> Result<u128> {
        require(self.heads(None)?.contains(&head), "the block cannot set the frame up")?;
        Ok(self.block(head)?.freq.0.into())
    }

    fn atom(&self, atom: usize) -> Result<&RegisterSet> {
        Ok(&self.pools[get(&self.atoms, atom)?.0])
    }

    fn frame(&self, head: usize) -> Result<Sum> {
        self.fact(Fact::Frame(head), 1, self.head_freq(head)?, 0)
    }

    /// How many registers of the atom are written.
    pub(super) fn paid(&self, atom: usize, head: usize) -> Result<Sum> {
        let registers = self.atom(atom)?;
        self.spend(registers.len() as usize)?;
        let costs = registers.registers().map(|own| self.target.save_cost(own));
        let price = u128::from(costs.min().unwrap_or(0)) * PARTS;
        self.fact(Fact::Paid(atom, head), registers.len() as usize, self.head_freq(head)?, price)
    }

    fn most_batches(&self, group: usize) -> Result<u32> {
        let data = get(&self.target.saves, group)?;
        self.spend(data.registers.runs().len())?;
        Ok(if data.has_slots { 1 } else { data.registers.len().div_ceil(data.batch()) })
    }

    /// How often an entry of `saves` is paid for each frame.
    fn batches(&self, group: usize, head: usize) -> Result<Sum> {
        let most = self.most_batches(group)? as usize;
        let price = u128::from(self.target.saves[group].cost) * PARTS;
        self.fact(Fact::Batches(group, head), most, self.head_freq(head)?, price)
    }

    /// `Σ clobbered registers × takes ≤ Σ paid`
    pub(super) fn saved_clobbers(&self, at: Instruction, atom: usize) -> Result<Sum> {
        let clobbered = total(self.op(at)?.forms.iter().enumerate(), |(index, form)| {
            Ok(self.takes(at, index)? * self.shared(&form.clobbers, self.atom(atom)?)?.into())
        })?;
        Ok(clobbered - total(self.heads(Some(at.0))?, |head| self.paid(atom, head))?)
    }

    /// `Σ paid ≤ min(per, registers) × batches`
    pub(super) fn batch(&self, group: usize, head: usize, atoms: &[usize]) -> Result<Sum> {
        let (data, mut count) = (get(&self.target.saves, group)?, 0);
        require(atoms.iter().all_unique(), "an atom is listed twice")?;
        for &atom in atoms {
            let registers = self.atom(atom)?;
            let is_inside = self.shared(registers, &data.registers)? == registers.len();
            require(is_inside, "the entry lacks a register of the atom")?;
            count += registers.len();
        }
        let paid = total(atoms, |&atom| self.paid(atom, head))?;
        Ok(paid - self.batches(group, head)? * count.min(data.batch()).into())
    }

    /// Every location of the cells has a register or a slot of the entry.
    fn check_touches(&self, group: usize, domain: DomainId, cells: Cells) -> Result<()> {
        let registers = &get(&self.target.saves, group)?.registers;
        let listed = self.domains[domain.0].list(self.locations, cells)?;
        let touches = listed.into_iter().all(|at| registers.overlaps(at));
        require(touches, "a location is outside the entry")
    }

    /// `holds ≤ Σ batches`
    pub(super) fn batch_for_copy(
        &self,
        group: usize,
        station: StationId,
        cells: Cells,
    ) -> Result<Sum> {
        let data = self.station(station)?;
        self.check_touches(group, data.domain, cells)?;
        let is_written = self.is_written(data.value);
        require(is_written, "an undefined value needs no batch")?;
        let batches = total(self.heads(Some(data.first.0))?, |head| self.batches(group, head))?;
        Ok(self.holds(station, cells)? - batches)
    }

    /// `written ≤ Σ batches`
    pub(super) fn batch_for_write(&self, group: usize, route: RouteId, cell: usize) -> Result<Sum> {
        let domain = self.values[self.route(route)?.value.0].domain;
        self.check_touches(group, domain, Cells::only(cell))?;
        let batches = total(self.heads(None)?, |head| self.batches(group, head))?;
        Ok(self.written(route, Cells::only(cell))? - batches)
    }

    /// `Σ frame ≤ 1`
    pub(super) fn one_frame(&self) -> Result<Sum> {
        Ok(total(self.heads(None)?, |head| self.frame(head))? - Sum::from(1))
    }

    /// `paid ≤ registers × frame`
    pub(super) fn frame_for_atom(&self, atom: usize, head: usize) -> Result<Sum> {
        Ok(self.paid(atom, head)? - self.frame(head)? * self.atom(atom)?.len().into())
    }

    /// `batches ≤ most × frame`
    pub(super) fn frame_for_batches(&self, group: usize, head: usize) -> Result<Sum> {
        Ok(self.batches(group, head)? - self.frame(head)? * self.most_batches(group)?.into())
    }
}
