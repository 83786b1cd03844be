//! **Deadlock cuts.** If some values fill a set of registers and have no copy outside it, none of
//! them can move within it: the first write would destroy another's only copy. So a cycle of copies
//! needs one more write, or one more register whose save cost is paid.
//!
//! Take a set of registers, a path with no join, and some **occupants**: values that must survive
//! along it, that no swap can move and, if the set has save costs, that are defined. They need at
//! least `filled` registers. For one occupant and one cell inside the set:
//!
//! ```text
//! started_outside + written_outside + paid + stayed ≥ filled + 1 − unpriced
//! ```
//!
//! | term | counts |
//! | --- | --- |
//! | `started_outside` | the registers of the occupants with a copy outside at the path's start |
//! | `written_outside` | those of the occupants that get one on the path |
//! | `paid`, `unpriced` | the registers of the set whose save cost is paid, and those with none |
//! | `stayed` | at least 1 unless the occupant lacks the cell at the start and has it at the end |
//!
//! The occupants that are never outside fit into the `unpriced + paid` registers that may be
//! written. That gives the inequality if `stayed ≥ 1`. Otherwise the occupant is written into the
//! cell while they all keep a copy, its own source included if it is one of them. That takes at
//! least one register more.

use std::iter::{repeat_n, successors};

use itertools::Itertools;
use oa_core::program::Value;
use oa_core::target::RegisterSet;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use super::{Cut, Escape};
use crate::bound::pooled::plan::Plan;
use crate::model::{
    Cell, CellIndex, Condition, Feature, Frame, GapData, Node, Point, Pool, PoolData, Region,
    ZoneIndex, features,
};

const PROVED_FOR: &[Feature] = features::FORMAT_1;

/// A gap writes a value into a cell.
type Move = (Value, CellIndex);

pub fn find(plan: &Plan) -> Vec<Cut> {
    let Frame {
        task,
        layout,
        cells,
        ..
    } = plan.frame;
    let mut cuts = Vec::new();
    if !features::allows(task, PROVED_FOR) {
        return cuts;
    }
    for gap in layout.gaps.values().filter(|gap| gap.is_open) {
        let moves = moves_in(plan, gap);
        for cycle in cycles_of_cells(plan, gap, &moves) {
            let locations = cycle.iter().flat_map(|&cell| &cells.all[cell].locations);
            let Some(deadlock) = Deadlock::new(plan, gap, locations.copied().collect()) else {
                continue;
            };
            let is_stuck = |&(value, cell): &Move| {
                deadlock.occupants.contains(&value)
                    && cycle.contains(&cells.domain(value).cell(cell))
            };
            let stuck = moves.iter().copied().filter(is_stuck).collect_vec();
            // The gap alone, and the longest path to it that is as stuck.
            let path = deadlock.longest_path_to(gap.to);
            for path in [&path[..2], &path[..]].into_iter().dedup() {
                cuts.extend(deadlock.cuts(path, &stuck));
            }
        }
    }
    cuts
}

/// The plan's writes into registers, of values that have to survive.
fn moves_in(plan: &Plan, gap: &GapData) -> Vec<Move> {
    let Frame { layout, cells, .. } = plan.frame;
    let mut moves = Vec::new();
    for (node, value) in layout.nodes_at(gap.to) {
        if !layout.nodes[node].is_certain {
            continue;
        }
        for (cell, _) in plan.holdings(node) {
            if plan.writes(node, cell) > 0 && !cells.get(value, cell).is_unlimited {
                moves.push((value, cell));
            }
        }
    }
    moves
}

/// The sets of cells among which the moves go round. These only suggest where to look.
fn cycles_of_cells(plan: &Plan, gap: &GapData, moves: &[Move]) -> Vec<Vec<Cell>> {
    let Frame { layout, cells, .. } = plan.frame;
    let mut graph = DiGraphMap::<Cell, ()>::new();
    for &(value, to) in moves {
        let Some(node) = layout.node(gap.from, value) else {
            continue;
        };
        let domain = cells.domain(value);
        for (from, _) in plan.holdings(node) {
            graph.add_edge(domain.cell(from), domain.cell(to), ());
        }
    }
    let mut cycles = tarjan_scc(&graph);
    cycles
        .retain(|cycle| cycle.len() > 1 && cycle.iter().all(|&cell| !cells.all[cell].is_unlimited));
    cycles
}

/// A set of registers that a plan fills with occupants. Paths are listed from their end backwards.
struct Deadlock<'a> {
    plan: &'a Plan<'a>,
    registers: RegisterSet,
    /// The pools with a save price that lie wholly in the set. Any other register counts as
    /// unpriced, which only weakens the cut.
    priced: Vec<Pool>,
    occupants: Vec<Value>,
}

impl<'a> Deadlock<'a> {
    /// `None` if the plan leaves room in the set during the gap.
    fn new(plan: &'a Plan<'a>, gap: &GapData, registers: RegisterSet) -> Option<Self> {
        let Frame { layout, cells, .. } = plan.frame;
        let is_inside = |pool: &PoolData| {
            pool.registers
                .registers()
                .all(|own| registers.overlaps(own))
        };
        let priced = cells
            .priced_pools()
            .filter(|(_, data)| is_inside(data))
            .map(|(pool, _)| pool)
            .collect();
        let mut deadlock = Self {
            plan,
            registers,
            priced,
            occupants: Vec::new(),
        };
        for (_, value) in layout.nodes_at(gap.to) {
            if deadlock.can_occupy(value)
                && deadlock.is_confined(value, gap.from)
                && deadlock.is_confined(value, gap.to)
            {
                deadlock.occupants.push(value);
            }
        }
        let paid: u32 = deadlock.priced.iter().map(|&pool| plan.room(pool)).sum();
        if deadlock.filled() < deadlock.unpriced() + paid {
            return None;
        }
        Some(deadlock)
    }

    /// The inequality for each of the moves.
    fn cuts(&self, path: &[Point], moves: &[Move]) -> Vec<Cut> {
        let shared = [
            self.started_outside(path),
            self.written_outside(path),
            self.paid(),
        ]
        .concat();
        let anchors = self.anchors(path);
        let cut = |&own: &Move| Cut {
            escapes: [&shared[..], &self.stayed(path, own)].concat(),
            need: self.filled() + 1 - self.unpriced(),
            anchors: anchors.clone(),
            counted: Vec::new(),
        };
        moves.iter().map(cut).collect()
    }

    fn started_outside(&self, path: &[Point]) -> Vec<Escape> {
        if !Condition::OccupantMayStartOutside.always_applies() {
            return Vec::new();
        }
        self.escapes_outside(&[start_of(path)], Escape::Present)
    }

    fn written_outside(&self, path: &[Point]) -> Vec<Escape> {
        if !Condition::OccupantMayLeave.always_applies() {
            return Vec::new();
        }
        let layout = self.plan.frame.layout;
        let gap_ends = after_start(path).filter(|&point| layout.gap_into(point).is_some());
        self.escapes_outside(&gap_ends.collect_vec(), Escape::Written)
    }

    fn paid(&self) -> Vec<Escape> {
        if !Condition::DeadlockMayPayMore.applies(!self.priced.is_empty()) {
            return Vec::new();
        }
        self.priced.iter().map(|&pool| Escape::Paid(pool)).collect()
    }

    fn stayed(&self, path: &[Point], (value, cell): Move) -> [Escape; 2] {
        let region = self.plan.frame.cells.domain(value).region_of(cell);
        [
            Escape::Present(self.node(value, start_of(path)), region),
            Escape::Absent(self.node(value, path[0]), region),
        ]
    }

    fn filled(&self) -> u32 {
        self.occupants
            .iter()
            .map(|&value| self.least_width(value))
            .sum()
    }

    fn unpriced(&self) -> u32 {
        let pools = &self.plan.frame.cells.pools;
        let priced: u32 = self
            .priced
            .iter()
            .map(|&pool| pools[pool].registers.len())
            .sum();
        self.registers.len() - priced
    }

    /// Anchors at the path's ends, and around each edge on it, keep its moves on it.
    fn anchors(&self, path: &[Point]) -> Vec<Node> {
        if !Condition::DeadlockIsAnchored.always_applies() {
            return Vec::new();
        }
        let layout = self.plan.frame.layout;
        let mut points = Vec::new();
        for entry in after_start(path).filter(|&point| layout.is_entry(point)) {
            // The entry, the edge's end, and the end of the block before.
            points.extend(self.backwards_from(entry).take(3));
        }
        points.extend([start_of(path), path[0]]);
        let pairs = self.occupants.iter().cartesian_product(points);
        pairs
            .filter_map(|(&value, point)| layout.node(point, value))
            .collect()
    }

    /// An escape for each occupant, point and cell outside the set, once for each register that it
    /// would free.
    fn escapes_outside(&self, points: &[Point], escape: fn(Node, Region) -> Escape) -> Vec<Escape> {
        let mut escapes = Vec::new();
        for (&value, &point) in self.occupants.iter().cartesian_product(points) {
            let (node, width) = (self.node(value, point), self.least_width(value));
            for cell in self
                .plan
                .frame
                .domain(node)
                .cells()
                .filter(|&cell| self.is_outside(value, cell))
            {
                let region = self.plan.frame.domain(node).region_of(cell);
                escapes.extend(repeat_n(escape(node, region), width as usize));
            }
        }
        escapes
    }

    fn can_occupy(&self, value: Value) -> bool {
        let is_paid_for = self.priced.is_empty() || self.plan.frame.webs.is_defined[value];
        Condition::OccupantCannotSwap.is_met(!self.can_swap(value))
            && Condition::OccupantIsWritten.is_met(is_paid_for)
    }

    /// Whether a swap or a group move can take the value out of a cell that is inside.
    fn can_swap(&self, value: Value) -> bool {
        let (task, domain) = (self.plan.frame.task, self.plan.frame.cells.domain(value));
        let reaches_inside = |&zone: &ZoneIndex| {
            domain
                .cells_of(zone)
                .any(|cell| !self.is_outside(value, cell))
        };
        domain
            .zones()
            .filter(reaches_inside)
            .flat_map(|zone| &task.zones.leaving[domain.zone(zone)])
            .any(|way| !task.target.moves[way.mv].is_copy())
    }

    /// Whether the value must survive at the point, and the plan has nothing of it outside there.
    fn is_confined(&self, value: Value, point: Point) -> bool {
        let (plan, layout) = (self.plan, self.plan.frame.layout);
        let Some(node) = layout.node(point, value) else {
            return false;
        };
        let is_used = |cell: CellIndex| plan.copies(node, cell) + plan.writes(node, cell) > 0;
        let mut outside = plan
            .frame
            .domain(node)
            .cells()
            .filter(|&cell| self.is_outside(value, cell));
        Condition::OccupantMustSurvive.is_met(layout.nodes[node].is_certain)
            && !outside.any(is_used)
    }

    /// Whether some location of the cell has a register that is not in the set.
    fn is_outside(&self, value: Value, cell: CellIndex) -> bool {
        let locations = &self.plan.frame.cells.get(value, cell).locations;
        locations
            .iter()
            .any(|&at| self.registers.overlap(at) < at.width)
    }

    fn least_width(&self, value: Value) -> u32 {
        let cells = self.plan.frame.cells.of(value);
        cells
            .map(|(_, cell)| cell.sample().width)
            .min()
            .unwrap_or(0)
    }

    /// A value that is live on both sides of an edge is the same there: only a loop could bind it
    /// anew, and a loop has a join.
    fn longest_path_to(&self, end: Point) -> Vec<Point> {
        let is_stuck = |&point: &Point| {
            self.occupants
                .iter()
                .all(|&value| self.is_confined(value, point))
        };
        self.backwards_from(end).take_while(is_stuck).collect()
    }

    fn backwards_from(&self, point: Point) -> impl Iterator<Item = Point> {
        successors(Some(point), |&point| {
            self.plan.frame.layout.only_predecessor(point)
        })
    }

    fn node(&self, occupant: Value, point: Point) -> Node {
        let node = self.plan.frame.layout.node(point, occupant);
        node.expect("an occupant has a node all along the path")
    }
}

fn start_of(path: &[Point]) -> Point {
    path[path.len() - 1]
}

fn after_start(path: &[Point]) -> impl Iterator<Item = Point> {
    path[..path.len() - 1].iter().copied()
}
