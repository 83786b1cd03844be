//! Groups a plan's copies and operands into live ranges, each of which keeps the same locations
//! throughout.

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::recipe::{Pair, Test};
use oa_analysis::zones::Zone;
use oa_core::cost::Frequency;
use oa_core::target::{FileId, Location, Place, RegisterSet};
use petgraph::unionfind::UnionFind;
use smallvec::SmallVec;

use super::plan::{Plan, Run};
use crate::bound::cuts::Site;
use crate::model::{
    Arrival, Cell, Domain, Frame, Node, Point, Position, Region, disjoint, written_late,
};

const RANGES_PER_SHAPED: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LiveRange(u32);
entity_impl!(LiveRange);

#[derive(Clone)]
pub struct LiveRangeData<'a> {
    pub zone: Zone,
    /// Where the plan has it. It may go elsewhere in the zone.
    pub cell: Cell,
    /// It has at least one location, and at most so many.
    pub count: u32,
    /// Whether any part of it is. A tie can join a def to an undefined value, which is not.
    pub is_written: bool,
    /// Those of its operands.
    pub places: Vec<&'a Place>,
    /// Those that it lives through.
    pub clobbers: Vec<&'a RegisterSet>,
    /// The numbers of the points at which it takes up its locations, sorted.
    pub spans: Vec<Range<u32>>,
}

pub type Locations = SecondaryMap<LiveRange, SmallVec<[Location; 1]>>;

impl LiveRangeData<'_> {
    pub fn accepts(&self, at: Location) -> bool {
        self.places.iter().all(|place| place.contains(at))
            && !self.clobbers.iter().any(|set| set.overlaps(at))
    }

    /// All that it accepts, in order. In an unlimited file they do not end.
    pub fn locations(&self, task: &Task) -> impl Iterator<Item = Location> {
        let zone = &task.zones.all[self.zone];
        let has_slots = zone.is_unlimited && self.accepts(zone.locations[0]);
        let further = if has_slots { 1..u32::MAX } else { 0..0 };
        let slots = further.map(|index| task.slot(zone.locations[0], index));
        zone.locations
            .iter()
            .copied()
            .chain(slots)
            .filter(|&at| self.accepts(at))
    }

    /// Its cell, in the domain of one of its values.
    pub fn region(&self, domain: &Domain) -> Region {
        let cell = domain.find_cell(self.cell);
        domain.region_of(cell.expect("a live range is in a cell of each of its values"))
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        self.spans.iter().cloned().flatten().map(Point::from_u32)
    }
}

/// The locations of `later` are among those of `earlier`, but for the ones that are written.
#[derive(Clone)]
pub struct Inheritance {
    pub later: LiveRange,
    pub earlier: LiveRange,
    pub written: u32,
    /// Where `later` starts, and the node that it comes from. `None` for a def.
    pub link: Option<(Site, Node)>,
}

/// The live ranges of two operands, and what has to hold between them.
#[derive(Clone)]
pub struct Relation {
    pub a: LiveRange,
    pub b: LiveRange,
    pub pair: Pair,
    /// Where a heuristic puts `b`, from `a`. See [`Pair::usual_offset`].
    pub usual_offset: Option<i64>,
}

#[derive(Clone, Default)]
pub struct LiveRanges<'a> {
    pub all: PrimaryMap<LiveRange, LiveRangeData<'a>>,
    /// One for each cell that holds the value.
    pub of_node: SecondaryMap<Node, SmallVec<[LiveRange; 4]>>,
    /// One for each operand.
    pub of_position: SecondaryMap<Position, Vec<LiveRange>>,
    pub inheritances: Vec<Inheritance>,
    pub relations: Vec<Relation>,
}

impl<'a> LiveRanges<'a> {
    pub fn new(plan: &Plan<'a>) -> Self {
        Self::starting_where(plan, |_| false)
    }

    /// Live ranges that end wherever a move could go that runs no more often than this.
    pub fn pieces(plan: &Plan<'a>, most: Frequency) -> Self {
        let layout = plan.frame.layout;
        Self::starting_where(plan, |node| {
            layout.open_gap_into(node).is_some_and(|gap| {
                layout.gaps[gap].frozen.is_empty() && layout.gaps[gap].freq <= most
            })
        })
    }

    /// Whether some relation tells the registers of a file apart.
    pub fn have_offsets(&self, task: &Task, file: FileId) -> bool {
        let is_in_file = |range: LiveRange| task.zones.all[self.all[range].zone].file == file;
        let mut relations = self.relations.iter();
        relations.any(|own| (is_in_file(own.a) || is_in_file(own.b)) && self.tells_apart(task, own))
    }

    /// Whether it asks for more than that two differ, or that two single registers are the same.
    pub fn tells_apart(&self, task: &Task, &Relation { a, b, pair, .. }: &Relation) -> bool {
        let is_single = |range: LiveRange| task.zones.all[self.all[range].zone].width == 1;
        let is_tie = pair.offset == Some(0) && is_single(a) && is_single(b);
        pair.test != Test::Disjoint && !is_tie
    }

    /// Whether many live ranges are wide, or at an offset from another.
    pub fn are_shaped(&self, task: &Task) -> bool {
        let wide = self
            .all
            .values()
            .filter(|data| task.zones.all[data.zone].width > 1);
        let offsets = self.relations.iter().filter_map(|own| own.usual_offset);
        RANGES_PER_SHAPED * (wide.count() + offsets.filter(|&offset| offset != 0).count())
            > self.all.len()
    }

    /// Without the relations that tell registers apart. A core of these is one of the whole.
    pub fn without_offsets(&self, task: &Task) -> Self {
        let mut plain = self.clone();
        plain
            .relations
            .retain(|relation| !self.tells_apart(task, relation));
        plain
    }

    fn starting_where(plan: &Plan<'a>, is_start: impl Fn(Node) -> bool) -> Self {
        let mut ranges = Self::default();
        ranges.add_copies(plan, is_start);
        for run in plan.runs() {
            for operand in 0..run.regions.len() {
                ranges.add_operand(plan.frame, run, operand);
            }
            ranges.add_constraints(plan.frame, run);
        }
        ranges.coalesce();
        ranges.add_spans(plan);
        ranges
    }

    fn add(&mut self, zone: Zone, cell: Cell, count: u32, is_written: bool) -> LiveRange {
        self.all.push(LiveRangeData {
            zone,
            cell,
            count,
            is_written,
            places: Vec::new(),
            clobbers: Vec::new(),
            spans: Vec::new(),
        })
    }

    /// The node's live range in a cell.
    fn find(&self, node: Node, cell: Cell) -> Option<LiveRange> {
        self.of_node[node]
            .iter()
            .copied()
            .find(|&range| self.all[range].cell == cell)
    }

    /// A live range with several copies runs straight, and all that inherits from it starts at its
    /// end.
    fn add_copies(&mut self, plan: &Plan<'a>, is_start: impl Fn(Node) -> bool) {
        let Frame {
            task, layout, webs, ..
        } = plan.frame;
        let mut heirs = Vec::new();
        for (node, data) in &layout.nodes {
            let domain = plan.frame.domain(node);
            for (index, count) in plan.holdings(node) {
                let (cell, region) = (domain.cell(index), domain.region_of(index));
                let written = if is_start(node) {
                    count
                } else {
                    plan.writes(node, index)
                };
                if let Some(earlier) = data.source.and_then(|source| self.find(source, cell))
                    && written == 0
                    && self.all[earlier].count == count
                    && (count == 1 || runs_straight_into(plan.frame, node))
                {
                    self.of_node[node].push(earlier);
                    continue;
                }
                let range = self.add(
                    domain.zone(region.zone),
                    cell,
                    count,
                    webs.is_defined[data.value],
                );
                self.of_node[node].push(range);
                if written < count {
                    heirs.push((node, region, range, written));
                }
            }
        }
        // A source may come later in the layout, so this waits until all have their live ranges.
        for (node, region, later, written) in heirs {
            for source in layout.sources(task, node) {
                if let Some(earlier) = self.find(source, self.all[later].cell) {
                    let link = Some((Site::Copy(node, region), source));
                    self.inheritances.push(Inheritance {
                        later,
                        earlier,
                        written,
                        link,
                    });
                }
            }
        }
    }

    /// A use inherits its location from its value's copies, and a def's copy from the def.
    fn add_operand(&mut self, frame: Frame<'a>, run: &Run, operand: usize) {
        let Frame {
            task,
            layout,
            cells,
            ..
        } = frame;
        let (recipe, value) = (
            task.recipe(run.action),
            task.operand_value(run.action, operand),
        );
        let (domain, region) = (cells.domain(value), run.regions[operand]);
        let is_use = recipe.uses().contains(&operand);
        let data = &layout.positions[run.position];
        let point = if is_use { data.before } else { data.after };
        let node = value.and_then(|value| layout.node(point, value));
        let picked = || domain.cells_of(region).map(|cell| domain.cell(cell));
        let held = node.and_then(|node| {
            let mut ranges = self.of_node[node].iter().copied();
            ranges.find(|&range| picked().any(|cell| cell == self.all[range].cell))
        });

        let cell = match held {
            Some(held) => self.all[held].cell,
            None => domain.cell(domain.cells_of(region).first()),
        };
        let is_written = !is_use || value.is_some_and(|value| frame.webs.is_defined[value]);
        let own = self.add(domain.zone(region.zone), cell, 1, is_written);
        self.all[own].places.push(recipe.place(operand));
        self.of_position[run.position].push(own);
        let (Some(node), Some(held)) = (node, held) else {
            return;
        };
        let (later, earlier, link) = if is_use {
            (own, held, Some((Site::Operand(run.operand(operand)), node)))
        } else {
            (held, own, None)
        };
        self.inheritances.push(Inheritance {
            later,
            earlier,
            written: 0,
            link,
        });
    }

    /// The form's relations, that its temps overlap no use, and that survivors avoid its clobbers.
    fn add_constraints(&mut self, frame: Frame<'a>, run: &Run) {
        let recipe = frame.task.recipe(run.action);
        let operands = &self.of_position[run.position];
        let apart = recipe
            .uses()
            .cartesian_product(recipe.temps())
            .map(|(a, b)| disjoint(a, b));
        for pair in recipe.pairs.iter().copied().chain(apart) {
            let file = frame.task.zones.all[self.all[operands[pair.a]].zone].file;
            self.relations.push(Relation {
                a: operands[pair.a],
                b: operands[pair.b],
                pair,
                usual_offset: pair.usual_offset(frame.task.target.files[file].count),
            });
        }
        if recipe.clobbers.is_empty() {
            return;
        }
        for (node, _) in frame.survivors_at(frame.layout.positions[run.position].after) {
            for &range in &self.of_node[node] {
                self.all[range].clobbers.push(&recipe.clobbers);
            }
        }
    }

    /// Live ranges that must have the same location become one.
    fn coalesce(&mut self) {
        let all = std::mem::take(&mut self.all);
        let mut groups = UnionFind::new(all.len());
        let is_exact = |own: &mut Inheritance| {
            own.written == 0 && all[own.later].count == 1 && all[own.earlier].count == 1
        };
        for Inheritance { later, earlier, .. } in self.inheritances.extract_if(.., is_exact) {
            groups.union(later.index(), earlier.index());
        }
        let is_tie =
            |own: &mut Relation| own.pair.offset == Some(0) && all[own.a].cell == all[own.b].cell;
        for Relation { a, b, .. } in self.relations.extract_if(.., is_tie) {
            groups.union(a.index(), b.index());
        }

        let mut of_group = vec![None; all.len()];
        let mut renamed = SecondaryMap::<LiveRange, LiveRange>::new();
        for (old, data) in all {
            let new = *of_group[groups.find_mut(old.index())]
                .get_or_insert_with(|| self.add(data.zone, data.cell, data.count, false));
            renamed[old] = new;
            let merged = &mut self.all[new];
            assert!(
                (merged.cell, merged.count) == (data.cell, data.count),
                "a live range has one cell and one count"
            );
            merged.is_written |= data.is_written;
            merged.places.extend(data.places);
            merged.clobbers.extend(data.clobbers);
        }
        for data in self.all.values_mut() {
            data.places = data.places.iter().copied().unique().collect();
            data.clobbers = data.clobbers.iter().copied().unique().collect();
        }
        let mentions = (self.of_node.values_mut().flatten())
            .chain(self.of_position.values_mut().flatten())
            .chain(
                self.inheritances
                    .iter_mut()
                    .flat_map(|own| [&mut own.later, &mut own.earlier]),
            )
            .chain(
                self.relations
                    .iter_mut()
                    .flat_map(|own| [&mut own.a, &mut own.b]),
            );
        for range in mentions {
            *range = renamed[*range];
        }
    }

    /// A def or a temp takes its location just after its position. A copy keeps its own up to its
    /// value's next node.
    fn add_spans(&mut self, plan: &Plan) {
        let Frame { task, layout, .. } = plan.frame;
        let mut add = |ranges: &[LiveRange], span: Range<u32>| {
            for &range in ranges {
                self.all[range].spans.push(span.clone());
            }
        };
        for run in plan.runs() {
            let after = layout.positions[run.position].after.as_u32();
            for operand in written_late(task.recipe(run.action)) {
                add(&[self.of_position[run.position][operand]], after..after + 1);
            }
        }
        for (node, data) in &layout.nodes {
            let point = data.point.as_u32();
            // A def has this point from its operand.
            let is_def = data.source.is_none() && layout.position_into(data.point).is_some();
            if !is_def {
                add(&self.of_node[node], point..point + 1);
            }
            // A sparse layout lets a value skip points.
            if let (Some(source), Some(gap)) = (data.source, layout.gap_into(data.point))
                && layout.nodes[source].point != layout.gaps[gap].from
            {
                add(
                    &self.of_node[source],
                    layout.nodes[source].point.as_u32() + 1..point,
                );
            }
        }
        for data in self.all.values_mut() {
            let spans = data
                .spans
                .drain(..)
                .sorted_unstable_by_key(|span| span.start);
            let join = |a: Range<u32>, b: Range<u32>| {
                if a.end == b.start {
                    Ok(a.start..b.end)
                } else {
                    Err((a, b))
                }
            };
            data.spans = spans.coalesce(join).collect();
        }
    }
}

/// Whether nothing else takes copies from the node's source: no use, and no other edge.
fn runs_straight_into(frame: Frame, node: Node) -> bool {
    let Frame { task, layout, .. } = frame;
    let data = &layout.nodes[node];
    match layout.points[data.point].arrival {
        Arrival::Gap(gap) => layout.gaps[gap].edge.is_none(),
        Arrival::Position(position) => {
            let inst = &task.program.insts[layout.positions[position].inst];
            !inst.uses.contains(&Some(data.value))
        }
        Arrival::Entry(_) => false,
    }
}
