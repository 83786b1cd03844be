//! What the colouring assumed of a core's live ranges, and where an allocation has to agree.
//!
//! Each constraint of the colouring holds between particular sites, which become terminals. If a
//! live range keeps its locations between its terminals, and no shared escape is taken, the
//! allocation keeps the constraint. Each function returns `None` if it cannot state that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::bound::cuts::{Escape, Site};
use crate::bound::pooled::colouring::Core;
use crate::bound::pooled::copy_cycles::CopyCycle;
use crate::bound::pooled::live_ranges::{Inheritance, LiveRange};
use crate::bound::pooled::plan::Run;
use crate::bound::pooled::subproblem::Subproblem;
use crate::model::{Condition, Domain, Frame, Node, Point, Region};

pub(super) struct Premises<'a> {
    subproblem: Subproblem<'a>,
    frame: Frame<'a>,
    /// For each live range of the core, the sites at which its location matters.
    pub terminals: BTreeMap<LiveRange, BTreeSet<Site>>,
    /// The ways in which something other than one live range can fail.
    pub shared: Vec<Escape>,
    pub anchors: Vec<Node>,
    bound: BTreeSet<LiveRange>,
    related: BTreeSet<LiveRange>,
}

impl<'a> Premises<'a> {
    pub fn of(subproblem: Subproblem<'a>, core: &Core) -> Option<Self> {
        let mut premises = Self {
            subproblem,
            frame: subproblem.plan.frame,
            terminals: core
                .ranges
                .iter()
                .map(|&range| (range, BTreeSet::new()))
                .collect(),
            shared: Vec::new(),
            anchors: Vec::new(),
            bound: BTreeSet::new(),
            related: BTreeSet::new(),
        };
        premises.add_meetings(&core.ranges)?;
        for inheritance in &subproblem.ranges.inheritances {
            premises.add_inheritance(inheritance)?;
        }
        for &cycle in &core.cycles {
            premises.add_copy_cycle(&subproblem.cycles[cycle])?;
        }
        for run in subproblem.plan.runs() {
            premises.add_relations(run)?;
        }
        for range in premises.terminals.keys().copied().collect_vec() {
            premises.add_write(range)?;
        }
        Some(premises)
    }

    pub fn has(&self, range: LiveRange) -> bool {
        self.terminals.contains_key(&range)
    }

    /// Whether an inheritance or a copy cycle ties the live range to another.
    pub fn is_bound(&self, range: LiveRange) -> bool {
        self.bound.contains(&range)
    }

    /// Whether a relation does.
    pub fn is_related(&self, range: LiveRange) -> bool {
        self.related.contains(&range)
    }

    /// **Interference.** Two live ranges do not overlap if both are at one point. This picks few
    /// points at which all the pairs meet, and if possible such as have rows already.
    fn add_meetings(&mut self, ranges: &[LiveRange]) -> Option<()> {
        let graph = self.subproblem.graph;
        let mut unmet: FxHashSet<_> = pairs(ranges).filter(|&[a, b]| graph.meet(a, b)).collect();
        let gatherings = self.gatherings();
        // A point's count of meetings only falls, so it is renewed when it comes to the top.
        let mut counts: BinaryHeap<_> = (0..gatherings.len())
            .map(|own| (usize::MAX, Reverse(own)))
            .collect();
        while !unmet.is_empty() {
            let (count, index) = counts
                .pop()
                .expect("live ranges that interfere share a point");
            let (point, present) = &gatherings[index.0];
            let met = pairs(present)
                .filter(|pair| unmet.contains(pair))
                .collect_vec();
            if met.len() < count {
                counts.extend((!met.is_empty()).then_some((met.len(), index)));
                continue;
            }
            for pair in &met {
                unmet.remove(pair);
            }
            for range in met.into_iter().flatten().unique() {
                self.anchor(range, *point)?;
            }
        }
        Some(())
    }

    /// One point for each set of the core's live ranges that is present somewhere, with that set
    /// sorted. Points that have rows come first.
    fn gatherings(&self) -> Vec<(Point, Vec<LiveRange>)> {
        let mut present = BTreeMap::<Point, Vec<LiveRange>>::new();
        for &range in self.terminals.keys() {
            for point in self.subproblem.ranges.all[range].points() {
                present.entry(point).or_default().push(range);
            }
        }
        present
            .into_iter()
            .sorted_by_key(|&(point, _)| !self.frame.anchors().is_watched(point))
            .unique_by(|(_, ranges)| ranges.clone())
            .collect()
    }

    /// **Inheritance.** The later live range has the earlier one's locations, but for those that
    /// are written. That holds unless there are more copies or more writes than in the plan.
    fn add_inheritance(&mut self, inheritance: &Inheritance) -> Option<()> {
        let &Inheritance {
            later,
            earlier,
            written,
            link,
        } = inheritance;
        if !self.has(later) || !self.has(earlier) {
            return Some(());
        }
        let (start, source) = link?;
        let end = self.copy_at(earlier, source);
        for (range, site) in [(earlier, end), (later, start)] {
            self.add_terminal(range, site);
            self.bound.insert(range);
            // The copy that an heir traces back to has to be the live range's own.
            if let Site::Copy(node, region) = site
                && Condition::InheritanceMayHaveMoreCopies.always_applies()
            {
                let count = self.subproblem.ranges.all[range].count;
                self.shared.push(Escape::CopiesOver(node, region, count));
            }
        }
        if let Site::Copy(node, region) = start
            && Condition::InheritanceMayHaveMoreWrites.always_applies()
        {
            self.shared.push(Escape::WrittenOver(node, region, written));
        }
        Some(())
    }

    /// **Copy cycles.** Suppose that every pair overlaps. Each value then ends where another
    /// started, so it is written. With one copy in the zone, and one write from within the zone,
    /// that write reads the old location, and so comes before the write that overwrites it. Round
    /// a cycle, none can be first. So some pair is apart, or an escape is taken.
    fn add_copy_cycle(&mut self, cycle: &CopyCycle) -> Option<()> {
        let (Frame { task, layout, .. }, ranges) = (self.frame, self.subproblem.ranges);
        let zone = cycle
            .ranges()
            .map(|range| ranges.all[range].zone)
            .all_equal_value()
            .ok()?;
        let mut ways = task.zones.entering[zone]
            .iter()
            .chain(&task.zones.leaving[zone]);
        let can_swap = ways.any(|way| !task.target.moves[way.mv].is_copy());
        if !Condition::CycleCannotSwap.is_met(!can_swap) {
            return None;
        }
        let gap = &layout.gaps[cycle.gap];
        for overwrite in &cycle.overwrites {
            let (node, region) = self.add_end_of_move(overwrite.new, gap.to)?;
            self.assume_one_move(node, region);
            let (node, region) = self.add_end_of_move(overwrite.old, gap.from)?;
            self.assume_one_copy(node, region);
        }
        Some(())
    }

    fn add_end_of_move(&mut self, range: LiveRange, point: Point) -> Option<(Node, Region)> {
        // With several copies, one may be overwritten.
        let has_spare_copy = self.subproblem.ranges.all[range].count > 1;
        if has_spare_copy {
            return None;
        }
        self.bound.insert(range);
        match self.anchor(range, point)? {
            Site::Copy(node, region) => Some((node, region)),
            Site::Operand(_) => None,
        }
    }

    /// The gap writes the value into its zone once, into this cell and from within the zone.
    fn assume_one_move(&mut self, node: Node, region: Region) {
        if Condition::CycleMayWriteTwice.always_applies() {
            let others = other_cells(self.frame.domain(node), region);
            self.shared
                .extend(others.map(|other| Escape::Written(node, other)));
            self.shared.push(Escape::WrittenOver(node, region, 1));
        }
        if Condition::CycleMayImport.always_applies() {
            self.shared.push(Escape::Imported(node, region.zone));
        }
    }

    /// The value has exactly one copy in its zone, in this cell.
    fn assume_one_copy(&mut self, node: Node, region: Region) {
        let others = other_cells(self.frame.domain(node), region);
        self.shared
            .extend(others.map(|other| Escape::Present(node, other)));
        self.shared
            .extend([Escape::Several(node, region), Escape::Absent(node, region)]);
    }

    /// **Relations.** One holds between two live ranges for as long as they are its operands.
    fn add_relations(&mut self, run: &Run) -> Option<()> {
        let recipe = self.frame.task.recipe(run.action);
        let owners = &self.subproblem.ranges.of_position[run.position];
        // The colouring also keeps temps from uses, but no link leads to an unrelated operand.
        let is_member = |operand: usize| self.has(owners[operand]);
        let has_temp_and_use = recipe.temps().any(is_member) && recipe.uses().any(is_member);
        if Condition::TempMayAvoidUse.applies(has_temp_and_use) {
            return None;
        }
        for pair in &recipe.pairs {
            // A tie within one live range is one of that range's own links.
            let is_inner_tie = pair.offset == Some(0) && owners[pair.a] == owners[pair.b];
            if is_inner_tie || !self.has(owners[pair.a]) || !self.has(owners[pair.b]) {
                continue;
            }
            for operand in [pair.a, pair.b] {
                self.add_terminal(owners[operand], Site::Operand(run.operand(operand)));
                self.related.insert(owners[operand]);
            }
        }
        Some(())
    }

    /// **Saves.** The colouring kept each written live range in paid registers. That only holds of
    /// its terminals if one of them is written, so one whose terminals are all undefined gets
    /// another.
    fn add_write(&mut self, range: LiveRange) -> Option<()> {
        let data = &self.subproblem.ranges.all[range];
        let has_written_terminal = self.terminals[&range]
            .iter()
            .any(|&site| self.is_written(site));
        if Condition::LiveRangeReachesItsWrite.applies(data.is_written && !has_written_terminal) {
            let written = data
                .points()
                .filter_map(|point| self.site_at(range, point))
                .find(|&site| self.is_written(site))?;
            self.add_terminal(range, written);
        }
        Some(())
    }

    /// Whether every allocation writes the site's location, there or earlier.
    fn is_written(&self, site: Site) -> bool {
        if let Site::Operand(operand) = site
            && !operand.is_use(self.frame)
        {
            return true;
        }
        site.value(self.frame)
            .is_some_and(|value| self.frame.webs.is_defined[value])
    }

    fn add_terminal(&mut self, range: LiveRange, site: Site) {
        self.terminals.entry(range).or_default().insert(site);
    }

    /// Adds the terminal at a point where the live range meets others.
    fn anchor(&mut self, range: LiveRange, point: Point) -> Option<Site> {
        let site = self.site_at(range, point)?;
        if let Site::Copy(node, _) = site
            && Condition::MeetingIsAnchored.always_applies()
        {
            self.anchors.push(node);
        }
        self.add_terminal(range, site);
        Some(site)
    }

    /// The live range's copy at a point, or the def that writes it there. A temp has neither.
    fn site_at(&self, range: LiveRange, point: Point) -> Option<Site> {
        let (Subproblem { plan, ranges, .. }, layout) = (self.subproblem, self.frame.layout);
        let mut nodes = layout.nodes_at(point).map(|(node, _)| node);
        if let Some(node) = nodes.find(|&node| ranges.of_node[node].contains(&range)) {
            return Some(self.copy_at(range, node));
        }
        let run = plan.run_at(layout.position_into(point)?)?;
        let mut defs = self.frame.task.recipe(run.action).defs();
        let def = defs.find(|&def| ranges.of_position[run.position][def] == range)?;
        Some(Site::Operand(run.operand(def)))
    }

    fn copy_at(&self, range: LiveRange, node: Node) -> Site {
        Site::Copy(
            node,
            self.subproblem.ranges.all[range].region(self.frame.domain(node)),
        )
    }
}

/// Each is sorted.
fn pairs(ranges: &[LiveRange]) -> impl Iterator<Item = [LiveRange; 2]> {
    let pairs = ranges.iter().copied().array_combinations();
    pairs.map(|[a, b]| [a.min(b), a.max(b)])
}

/// The other cells of a cell's zone.
fn other_cells(domain: &Domain, own: Region) -> impl Iterator<Item = Region> {
    let regions = domain.cells_of(own.zone).map(|cell| domain.region_of(cell));
    regions.filter(move |&other| other != own)
}
