//! Values that have no way to a stack.
//!
//! Such a value needs a register throughout. Its life is cut before each instruction with a
//! constraint, as allocators for SSA form do, and each stretch counts as a use. To spill it
//! everywhere is then to let it change registers at those places.

use itertools::Itertools;
use oa_core::budget::checkpoint;

use super::{Intervals, Run, Use, Var};
use crate::baselines::registers::RegisterMask;
use crate::baselines::timeline::{GAP, Point, READ, STRIDE, Span, WRITE, covers};

impl Intervals<'_> {
    pub fn has_unspillable(&self) -> bool {
        self.variables.values().any(|own| own.is_unspillable())
    }

    pub(super) fn cover_unspillable(&mut self) {
        for variable in self
            .variables
            .values_mut()
            .filter(|own| own.is_unspillable())
        {
            let mut operands = std::mem::take(&mut variable.uses).into_iter().peekable();
            for span in variable
                .spans
                .iter()
                .flat_map(|own| stretches(own, &self.constrained))
            {
                checkpoint(4);
                // Between two instructions the value is where the first one left it.
                let is_gap = span.len() == 1 && span.start % STRIDE == GAP;
                if is_gap && !self.timeline.starts_block(span.start) {
                    continue;
                }
                let (mut allowed, mut is_in_run) = (variable.allowed.clone(), false);
                while let Some(used) = operands.next_if(|own| own.span.start < span.end) {
                    allowed = allowed & &used.allowed;
                    is_in_run |= used.is_in_run;
                }
                variable.uses.push(Use {
                    span,
                    allowed,
                    is_in_run,
                });
            }
        }
    }

    /// In a full file, a run has to share registers with its instruction's fixed operands, or there
    /// is no room for the values that pass.
    pub(super) fn leave_room(&mut self) {
        if self.runs.is_empty() || !self.has_unspillable() {
            return;
        }
        let passing = self.passing_widths();
        for Run { base, members } in std::mem::take(&mut self.runs) {
            let passes = |var: &Var| {
                let variable = &self.variables[*var];
                variable.is_unspillable()
                    && [READ, WRITE]
                        .iter()
                        .all(|own| covers(&variable.spans, base + own))
            };
            let own = members
                .iter()
                .map(|&(var, _)| self.variables[var].original.unwrap_or(var));
            let own = own
                .unique()
                .filter(passes)
                .map(|var| self.variables[var].width);
            let others = passing[base / STRIDE] - own.sum::<usize>();
            let room = self.usable.len().saturating_sub(others);
            if let Some(bases) = self.bases_within(room, base, &members) {
                for &(var, offset) in &members {
                    let uses = self.variables[var].uses.iter_mut();
                    for used in uses.filter(|own| (base..base + STRIDE).contains(&own.span.start)) {
                        used.allowed = bases.shifted(offset) & &used.allowed;
                    }
                }
            }
            self.runs.push(Run { base, members });
        }
    }

    /// For each instruction, how many registers hold unspillable values all through it.
    fn passing_widths(&self) -> Vec<usize> {
        let last = self.runs.last().map_or(0, |run| run.base / STRIDE);
        let mut widths = vec![0; last + 1];
        for variable in self.variables.values().filter(|own| own.is_unspillable()) {
            for span in &variable.spans {
                checkpoint(span.len());
                let first = span.start.saturating_sub(READ).div_ceil(STRIDE);
                for width in widths.iter_mut().take(span.end / STRIDE).skip(first) {
                    *width += variable.width;
                }
            }
        }
        widths
    }

    /// Where the run and the fixed operands take so few registers together. `None` if that is
    /// everywhere or nowhere.
    fn bases_within(
        &self,
        room: usize,
        base: Point,
        members: &[(Var, isize)],
    ) -> Option<RegisterMask> {
        let is_fixed = |points: &[(Point, _)]| {
            let next = points.get(points.partition_point(|own| own.0 < base));
            next.is_some_and(|own| own.0 < base + STRIDE)
        };
        let fixed = self.reserved.iter().filter(|own| is_fixed(own.1));
        let fixed: RegisterMask = fixed.map(|own| *own.0).collect();
        let lanes = members
            .iter()
            .flat_map(|&(var, offset)| offset..offset + self.variables[var].width as isize);
        let lanes = lanes.unique().collect_vec();
        let excess = (lanes.len() + fixed.len()).checked_sub(room + 1)?;
        let fits = |&start: &usize| {
            checkpoint(lanes.len());
            let cells = lanes
                .iter()
                .filter_map(|&lane| start.checked_add_signed(lane));
            cells.filter(|&cell| fixed.contains(cell)).count() > excess
        };
        let (var, offset) = members[0];
        let uses = self.variables[var].uses.iter();
        let used = uses.rev().find(|own| own.span.start < base + STRIDE)?;
        let bases: RegisterMask = used.allowed.shifted(-offset).iter().filter(fits).collect();
        (!bases.is_empty()).then_some(bases)
    }
}

fn stretches(span: &Span, constrained: &[Point]) -> impl Iterator<Item = Span> {
    let later = &constrained[constrained.partition_point(|own| own + READ <= span.start)..];
    let cuts = later
        .iter()
        .map(|own| own + READ)
        .take_while(|&cut| cut < span.end);
    let borders = [span.start].into_iter().chain(cuts).chain([span.end]);
    borders.tuple_windows().map(|(start, end)| start..end)
}
