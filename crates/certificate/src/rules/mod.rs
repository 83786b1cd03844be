//! The rules. Each tests its conditions, and builds a row that every allocation keeps.

mod capacity;
mod chains;
mod copies;
mod forms;
mod saves;
mod writes;

use crate::declarations::Checker;
use crate::facts::Sum;
use crate::flaw::{Result, require};
use crate::format::Rule;

impl Checker<'_> {
    /// A sum that is at most 0 in every allocation.
    pub fn row(&self, rule: &Rule) -> Result<Sum> {
        require(
            self.locations.has_registers || is_for_banks(rule),
            "bank selection has no such rule",
        )?;
        match *rule {
            Rule::SomeForm(at) => self.some_form(at),
            Rule::OneForm(at) => self.one_form(at),
            Rule::SomeCell(at, form, operand) => self.some_cell(at, form, operand),
            Rule::OneCell(at, form, operand) => self.one_cell(at, form, operand),
            Rule::Relation(at, form, operands, cells) => self.relation(at, form, operands, cells),
            Rule::Quota(at, form, relation) => self.quota(at, form, relation),
            Rule::Use(station, operand, cells) => self.use_(station, operand, cells),
            Rule::Clobber(station, cells) => self.clobber(station, cells),
            Rule::Cover(station, cells, ref cover) => self.cover(station, cells, cover),
            Rule::First(station, cells) => self.first(station, cells),
            Rule::Second(station, cells) => self.second(station, cells),
            Rule::Share(station, cells, measure, ref takers) => {
                self.share(station, cells, measure, takers)
            }
            Rule::Survival(route, cells, measure) => self.survival(route, cells, measure),
            Rule::Source(route, need, ref cover) => self.source(route, need, cover),
            Rule::Entrance(route, zone) => self.entrance(route, zone),
            Rule::Import(route, cell) => self.import(route, cell),
            Rule::Rewrite(route, cell) => self.rewrite(route, cell),
            Rule::Claims(route, cells, ref heirs) => self.claims(route, cells, heirs),
            Rule::Split(route, cell) => self.split(route, cell),
            Rule::Gap(gap) => self.gap(gap),
            Rule::Whole(gap, route, cell) => self.whole(gap, route, cell),
            Rule::Capacity(point, pool, supply, ref holders) => {
                self.capacity(point, pool, supply, holders)
            }
            Rule::Occupancy(file, step) => self.occupancy(file, step),
            Rule::SavedClobbers(at, atom) => self.saved_clobbers(at, atom),
            Rule::Batch(group, head, ref atoms) => self.batch(group, head, atoms),
            Rule::BatchForCopy(group, station, cells) => self.batch_for_copy(group, station, cells),
            Rule::BatchForWrite(group, route, cell) => self.batch_for_write(group, route, cell),
            Rule::OneFrame => self.one_frame(),
            Rule::FrameForAtom(atom, head) => self.frame_for_atom(atom, head),
            Rule::FrameForBatches(group, head) => self.frame_for_batches(group, head),
            Rule::Chain(ref links, needed) => self.chain(links, needed),
        }
    }
}

/// Bank selection destroys nothing, and has no registers to fill or to pay for.
fn is_for_banks(rule: &Rule) -> bool {
    use Rule::*;
    matches!(rule, SomeForm(..) | OneForm(..) | SomeCell(..) | OneCell(..) | Quota(..) | Use(..))
        || matches!(rule, Cover(..) | Survival(..) | Source(..) | Entrance(..) | Import(..))
        || matches!(rule, Rewrite(..) | Gap(..) | Whole(..))
        || matches!(rule, Share(.., takers) if takers.len() == 1)
}
