//! The rows of an instruction: its forms, its operands, and what it reads and destroys.

use std::collections::BTreeSet;

use itertools::Itertools;
use oa_certificate::format::{Cells, Instruction, Measure, Rule, StationId, Taker};
use oa_certificate::{Flaw, offset};
use oa_core::program::Value;
use oa_core::target;

use super::Model;
use crate::focus::Focus;
use crate::points::{after, before};

impl Model<'_> {
    pub(super) fn add_instruction(&mut self, focus: &Focus, at: Instruction) -> Result<(), Flaw> {
        let (data, op) = (focus.subject.inst(at), focus.subject.op(at));
        self.add(Rule::OneForm(at))?;
        if !op.pure {
            self.add(Rule::SomeForm(at))?;
        }
        // The uses that tell cells apart, in some form.
        let mut by_cell = BTreeSet::new();
        for form in 0..op.forms.len() {
            by_cell.extend(self.add_form(focus, at, form)?);
        }
        for (operand, value) in (data.defs.len()..).zip(&data.uses) {
            let Some(value) = *value else { continue };
            let Some(station) = self.station_at(focus, value, before(at)) else {
                continue;
            };
            let possible = (0..op.forms.len()).map(|form| self.checker.cells(at, form, operand));
            let possible: Vec<Cells> = possible.try_collect()?;
            for &set in &focus.domains.of(value).family {
                let is_whole = |own: &Cells| own.is_within(set) || !own.meets(set);
                if by_cell.contains(&operand) || possible.iter().all(is_whole) {
                    self.add(Rule::Use(station, operand, set))?;
                }
            }
        }
        for value in data.used_values().unique() {
            self.add_consumption(focus, at, value)?;
        }
        let clobbers = op.forms.iter().map(|form| &form.clobbers);
        let may_clobber = clobbers.clone().any(|own| !own.is_empty());
        if may_clobber
            && (op.pure || !clobbers.clone().all_equal())
            && focus.subject.has_registers()
        {
            for value in focus.subject.survivors(at) {
                let Some(station) = self.station_at(focus, value, after(at)) else {
                    continue;
                };
                for &set in &focus.domains.of(value).family {
                    self.add(Rule::Clobber(station, set))?;
                }
            }
        }
        Ok(())
    }

    /// Returns the operands that pick a cell.
    fn add_form(
        &mut self,
        focus: &Focus,
        at: Instruction,
        index: usize,
    ) -> Result<Vec<usize>, Flaw> {
        let (data, form) = (focus.subject.inst(at), &focus.subject.op(at).forms[index]);
        let domain = |operand: usize| focus.domains.of(data.operand_value(operand));
        let pairs = focus.subject.pairs(form);
        let mut by_cell = Vec::new();
        for operand in 0..form.operands.len() {
            let cells = self.checker.cells(at, index, operand)?;
            let is_plain = form.uses().contains(&operand)
                && !pairs.iter().any(|pair| pair.contains(&operand))
                && !form.quotas().any(|quota| quota.operands.contains(&operand))
                && (data.operand_value(operand).is_none()
                    || domain(operand).zones.contains(&cells));
            if !cells.is_empty() && !is_plain {
                self.add(Rule::SomeCell(at, index, operand))?;
                self.add(Rule::OneCell(at, index, operand))?;
                by_cell.push(operand);
            }
        }
        if by_cell.is_empty() {
            return Ok(by_cell);
        }
        for [a, b] in pairs.into_iter().flat_map(|[a, b]| [[a, b], [b, a]]) {
            let cells = self.checker.cells(at, index, a)?;
            let is_offset = offset(form, a, b).is_some();
            let sets = domain(a).family.iter().map(|&set| set & cells).unique();
            for set in sets.filter(|set| !set.is_empty()) {
                // Other relations seldom rule a cell out, unless there are few locations.
                let sizes = set.iter().map(|cell| {
                    domain(a)
                        .cells
                        .get(cell)
                        .map_or(0, |own| own.count_ones(..))
                });
                if is_offset || sizes.sum::<usize>() <= 64 {
                    let ids = [a, b].map(|own| {
                        (
                            focus.domains.id(data.operand_value(own)),
                            self.checker.cells(at, index, own).ok(),
                        )
                    });
                    let key = super::label((data.op, index, [a, b], ids, set));
                    if !focus.idle_relations.borrow().contains(&key) {
                        let count = self.rows.len();
                        self.add(Rule::Relation(at, index, [a, b], set))?;
                        focus
                            .idle_relations
                            .borrow_mut()
                            .extend((self.rows.len() == count).then_some(key));
                    }
                }
            }
        }
        for (relation, own) in form.relations.iter().enumerate() {
            if matches!(own.rule, target::Rule::AtMost(_)) {
                self.add(Rule::Quota(at, index, relation))?;
            }
        }
        Ok(by_cell)
    }

    fn add_consumption(
        &mut self,
        focus: &Focus,
        at: Instruction,
        value: Value,
    ) -> Result<(), Flaw> {
        let data = focus.subject.inst(at);
        let ties = focus
            .subject
            .op(at)
            .forms
            .iter()
            .flat_map(|form| focus.subject.ties(form));
        let own = ties.filter(|&[_, operand]| data.operand_value(operand) == Some(value));
        let defs = own.map(|[def, _]| def).unique().collect_vec();
        if defs.is_empty() || !focus.of(value).is_counted {
            return Ok(());
        }
        let survivor = self.station_at(focus, value, after(at));
        let station = self
            .station_at(focus, value, before(at))
            .expect("a tied use has a station");
        self.add_shares(focus, value, station, &defs, survivor.as_slice())
    }

    /// For the defs and the heirs that compete for a value's copies.
    pub(super) fn add_shares(
        &mut self,
        focus: &Focus,
        value: Value,
        station: StationId,
        defs: &[usize],
        heirs: &[StationId],
    ) -> Result<(), Flaw> {
        let domain = focus.domains.of(value);
        let takers = |measure: Measure| {
            let heirs = heirs.iter().map(move |&heir| Taker::Heir(heir, measure));
            defs.iter().copied().map(Taker::Def).chain(heirs)
        };
        for cell in domain.numbered.iter().map(Cells::only) {
            self.add(Rule::Share(
                station,
                cell,
                Measure::All,
                takers(Measure::All).collect(),
            ))?;
        }
        // Integers keep these anyway, but the LP does not.
        let cells = domain.all().iter().map(Cells::only);
        for set in cells.chain(domain.zones.iter().copied()).unique() {
            for pair in takers(Measure::First).take(4).combinations(2) {
                self.add(Rule::Share(station, set, Measure::FirstTwo, pair))?;
            }
        }
        Ok(())
    }
}
