//! The copies of one value at one point, and the rows that keep them from appearing by themselves.

use std::rc::Rc;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use itertools::Itertools;
use oa_core::program::Value;
use oa_core::target::RegisterSet;
use oa_milp::{Formula, Sum};

use crate::model::{
    CellIndex, CellRange, Condition, Domain, Frame, Model, Node, Pick, Point, Region, ZoneIndex,
};

/// A row that scales a flag by more than this is left out, since it upsets solvers.
const LARGEST_SCALE: u32 = 1 << 12;
/// Only the first so many claims on a cell get a row for each pair.
const MOST_PAIRED_CLAIMS: usize = 4;

/// A count with a flag for whether it is above 0. Without the flag, the LP would get a whole copy
/// from a sliver of a count.
#[derive(Clone, Default)]
pub struct FlaggedCount {
    pub count: Sum,
    pub any: Sum,
}

impl FlaggedCount {
    /// `count = any + rest`, where `rest ≤ (most − 1) × any`.
    pub fn new(formula: &mut Formula, most: u32) -> Self {
        assert!(most > 0, "a count that is always 0 needs no variable");
        let any = Sum::from(formula.flag());
        let rest = (most > 1).then(|| formula.count(most - 1));
        if most <= LARGEST_SCALE {
            formula.lazily_at_most(rest, any.clone() * (most as i32 - 1));
        }
        Self {
            count: any.clone() + rest,
            any,
        }
    }

    /// For a sum that is 0 or 1.
    pub fn of_flag(flag: &Sum) -> Self {
        Self {
            count: flag.clone(),
            any: flag.clone(),
        }
    }
}

#[derive(Clone, Default)]
struct InCell {
    present: Sum,
    /// The copies besides the first. There are none unless they are counted.
    extra: FlaggedCount,
}

/// Indexed like the value's domain. The default has nothing anywhere.
#[derive(Clone, Default)]
pub struct Copies {
    cells: PrimaryMap<CellIndex, InCell>,
    /// Whether each zone has a copy. With this flag of its own, half a value cannot copy itself
    /// into a whole.
    zones: PrimaryMap<ZoneIndex, Sum>,
    /// The same for all of a domain's banks together, if it has several.
    pub(super) in_banks: Sum,
}

/// What is asked of the copies in one cell, each of which can serve once.
pub(super) struct Shares<'a> {
    /// How many are taken.
    pub total: Sum,
    /// For some of the takers, whether each takes any.
    pub claims: &'a [Sum],
    /// How many takers there are at most.
    pub takers: u32,
}

impl Copies {
    /// Whether the cell has a copy.
    pub fn in_cell(&self, cell: CellIndex) -> Sum {
        self.part(cell, |own| &own.present)
    }

    pub fn in_zone(&self, zone: ZoneIndex) -> Sum {
        self.zones.get(zone).cloned().unwrap_or_default()
    }

    pub fn in_region(&self, region: Region) -> Sum {
        match region.cell {
            Some(cell) => self.in_cell(cell),
            None => self.in_zone(region.zone),
        }
    }

    /// How many copies the cells have, as far as they are counted.
    pub fn count(&self, cells: impl Into<CellRange>) -> Sum {
        let count = |cell| self.in_cell(cell) + self.part(cell, |own| &own.extra.count);
        Sum::of(cells.into().map(count))
    }

    /// The same, but at most two in each cell.
    pub fn first_two(&self, cells: impl Into<CellRange>) -> Sum {
        Sum::of(
            cells
                .into()
                .map(|cell| self.in_cell(cell) + self.has_several(cell)),
        )
    }

    fn has_several(&self, cell: CellIndex) -> Sum {
        self.part(cell, |own| &own.extra.any)
    }

    /// Whether the cell has variables for more than one copy.
    pub(super) fn can_have_several(&self, cell: CellIndex) -> bool {
        self.cells
            .get(cell)
            .is_some_and(|own| !own.extra.count.is_zero())
    }

    fn part(&self, cell: CellIndex, part: impl Fn(&InCell) -> &Sum) -> Sum {
        self.cells.get(cell).map(part).cloned().unwrap_or_default()
    }

    /// These copies together with what some operands write.
    pub(super) fn with_writes<'p>(
        &self,
        domain: &Domain,
        picks: impl Iterator<Item = &'p Pick>,
    ) -> Self {
        let mut copies = self.clone();
        while copies.cells.len() < domain.cells().len() {
            copies.cells.push(InCell::default());
        }
        while copies.zones.len() < domain.zones().len() {
            copies.zones.push(Sum::default());
        }
        for Pick { region, picked } in picks {
            copies.zones[region.zone] += picked;
            if domain.is_bank(region.zone) {
                copies.in_banks += picked;
            }
            if let Some(cell) = region.cell {
                copies.cells[cell].present += picked;
                if copies.can_have_several(cell) {
                    copies.cells[cell].extra.any += picked;
                }
            }
        }
        copies
    }
}

impl Model<'_> {
    /// Gives their variables to the nodes at the point that have any of their own.
    pub(super) fn add_copies(&mut self, point: Point, freqs: &SecondaryMap<Node, u64>) {
        let frame = self.frame;
        let Frame {
            task,
            layout,
            cells,
            ..
        } = frame;
        let position = layout.position_into(point);
        let forced = position.and_then(|position| {
            self.choices[position]
                .iter()
                .find(|choice| choice.chosen.is_one())
        });
        let sure_clobbers = forced.map(|choice| &task.recipe(choice.action).clobbers);
        for (node, value) in layout.nodes_at(point) {
            if !frame.merged.has_own_variables(node) {
                continue;
            }
            self.formula.topic(("stock", node));
            self.formula.set_frequency(freqs[node]);
            let def = frame.defs_into(point).iter().position(|&def| def == value);
            let copies = if let (Some(position), Some(def)) = (position, def) {
                // A def is where its operand is, and nowhere else.
                let picks = self.choices[position]
                    .iter()
                    .flat_map(|choice| &choice.operands[def]);
                Copies::default().with_writes(cells.domain(value), picks)
            } else if frame.anchors().is_anchored(node) {
                self.new_copies(value, sure_clobbers)
            } else {
                // Moves may have been pushed past this node, so only its stretch's clobber limits it.
                self.new_copies(value, frame.merged.stretches().avoided(task, layout, node))
            };
            if layout.nodes[node].is_certain {
                self.require_presence(cells.domain(value), &copies);
            }
            self.copies[node] = Rc::new(copies);
        }
    }

    /// **Presence.** A value that will be read, and cannot be made again, is somewhere.
    ///
    /// ```text
    /// 1 ≤ Σ in_zone
    /// ```
    fn require_presence(&mut self, domain: &Domain, copies: &Copies) {
        let others = domain.zones().filter(|&zone| !domain.is_bank(zone));
        let somewhere = Sum::of(others.map(|zone| copies.in_zone(zone))) + &copies.in_banks;
        self.formula.at_most(1, somewhere);
    }

    /// Variables for each cell that the value's type admits, and that is not `clobbered`.
    pub(super) fn new_copies(&mut self, value: Value, clobbered: Option<&RegisterSet>) -> Copies {
        let Frame { task, cells, .. } = self.frame;
        let (domain, formula) = (cells.domain(value), &mut self.formula);
        let mut copies = Copies::default();
        for zone in domain.zones() {
            for cell in domain.cells_of(zone) {
                let at = cells.get(value, cell).sample();
                let mut own = InCell::default();
                if task.admits(Some(value), at) && clobbered.is_none_or(|set| !set.overlaps(at)) {
                    own.present = formula.flag().into();
                    if let most @ 2.. = cells.most_copies(value, cell) {
                        own.extra = FlaggedCount::new(formula, most - 1);
                    }
                }
                // There is no second copy without a first.
                formula.lazily_at_most(&own.extra.any, &own.present);
                copies.cells.push(own);
            }
            let in_zone = any_of(
                formula,
                domain.cells_of(zone).map(|cell| copies.in_cell(cell)),
            );
            copies.zones.push(in_zone);
        }
        copies.in_banks = any_of(
            formula,
            domain.banks().iter().map(|&zone| copies.in_zone(zone)),
        );
        copies
    }

    /// **Consumption.** A location holds one value, so each copy in a cell goes to one taker.
    ///
    /// ```text
    /// Σ taken ≤ copies
    /// ```
    pub(super) fn share_out(
        &mut self,
        value: Value,
        copies: &Copies,
        cell: CellIndex,
        shares: Shares,
    ) {
        let cells = self.frame.cells;
        // A flag that is not a count may stand for any number of copies.
        if cells.counted_up_to(value, cell).is_none() {
            return;
        }
        let mut supply = copies.count(cell);
        if let Some(plenty) = cells.plenty
            && Condition::PlentyNeverRunsOut.applies(cells.get(value, cell).is_unlimited)
        {
            // A count that has reached `plenty` may stand for more, and serves every taker fully.
            let has_plenty = Sum::from(self.formula.flag());
            self.formula
                .at_most(has_plenty.clone() * plenty as i32, &supply);
            supply += has_plenty * (shares.takers * plenty) as i32;
        }
        self.formula.at_most(shares.total, supply);

        // Two takers need two copies. Integers keep that anyway, but the LP does not.
        if copies.can_have_several(cell) {
            for [a, b] in shares
                .claims
                .iter()
                .take(MOST_PAIRED_CLAIMS)
                .array_combinations()
            {
                self.formula.at_most(a.clone() + b, copies.first_two(cell));
            }
        }
    }

    /// **Survival.** No copy appears in a cell unless it is written.
    ///
    /// ```text
    /// later ≤ earlier + written
    /// ```
    ///
    /// That holds for the first copy, for their number, and for the second copy.
    pub(super) fn conserve(
        &mut self,
        later: &Copies,
        earlier: &Copies,
        cell: CellIndex,
        written: &FlaggedCount,
    ) {
        let formula = &mut self.formula;
        formula.at_most(later.in_cell(cell), earlier.in_cell(cell) + &written.any);
        if later.can_have_several(cell) {
            formula.at_most(later.count(cell), earlier.count(cell) + &written.count);
            formula.at_most(
                later.has_several(cell),
                earlier.has_several(cell) + &written.any,
            );
        }
    }

    /// Survival where nothing is written: `later ≤ earlier` in each cell and zone, and the banks.
    pub(super) fn keep(&mut self, value: Value, later: &Copies, earlier: &Copies) {
        let domain = self.frame.cells.domain(value);
        let nothing = FlaggedCount::default();
        for zone in domain.zones() {
            for cell in domain.cells_of(zone) {
                self.conserve(later, earlier, cell, &nothing);
            }
            if domain.cells_of(zone).len() > 1 {
                self.formula
                    .at_most(later.in_zone(zone), earlier.in_zone(zone));
            }
        }
        self.formula.at_most(&later.in_banks, &earlier.in_banks);
    }
}

/// A flag that is set exactly if one of these is: `each ≤ any ≤ Σ flags`.
fn any_of(formula: &mut Formula, flags: impl Iterator<Item = Sum>) -> Sum {
    let flags = flags.filter(|flag| !flag.is_zero()).collect_vec();
    if flags.len() < 2 {
        return Sum::of(flags);
    }
    let any = formula.flag();
    for flag in &flags {
        formula.lazily_at_most(flag, any);
    }
    formula.at_most(any, Sum::of(flags));
    any.into()
}
