//! Finds the points at which a plan overfills a pool.

use std::collections::hash_map::Entry;

use itertools::Itertools;
use oa_certificate::Flaw;
use oa_certificate::format::{Cells, Point, Supply};
use oa_core::budget::checkpoint;
use oa_core::program::{BlockData, Value};
use rustc_hash::FxHashMap;

use crate::focus::Focus;
use crate::model::{HolderLoads, holder_loads, supplies};
use crate::network::NodeId;
use crate::plan::{Plan, TOLERANCE};
use crate::points::{self, block_of};
use crate::subject::index;

/// How much of a pool is taken: truly, and as far as lowest stations would tell.
#[derive(Clone, Copy, Default)]
struct Load {
    exact: f64,
    by_levels: f64,
}

/// For each value, the copies in each cell at each of its nodes.
type States = Vec<FxHashMap<NodeId, Vec<f64>>>;

pub fn find(focus: &mut Focus, plan: &Plan, follows_hint: bool) -> Result<(), Flaw> {
    let mut states = States::new();
    for value in focus.subject.program.values.keys() {
        let nodes = focus.of(value).network.kept();
        states.push(
            nodes
                .map(|node| Ok((node, plan.copies(focus, value, node)?)))
                .try_collect()?,
        );
    }
    for pool in 0..focus.domains.pools.len() {
        if focus.domains.atoms.contains(&pool) {
            continue;
        }
        for supply in supplies(focus, pool) {
            let mut gauge = Gauge {
                plan,
                states: &states,
                pool,
                supply,
                follows_hint,
                loads: Vec::new(),
            };
            gauge.measure(focus)?;
            for block in 0..focus.subject.program.blocks.len() {
                gauge.relieve(focus, block)?;
            }
        }
    }
    Ok(())
}

struct Gauge<'a> {
    plan: &'a Plan<'a>,
    states: &'a States,
    pool: usize,
    supply: Supply,
    /// Whether only the points count at which the best allocation fills the pool.
    follows_hint: bool,
    /// By block and point.
    loads: Vec<Vec<Load>>,
}

impl Gauge<'_> {
    fn counts(&self, value: Value) -> bool {
        self.supply != Supply::Saved || self.plan.model.checker.is_written(value)
    }

    fn load(&self, value: Value, node: NodeId, (loads, level): &HolderLoads) -> Load {
        let copies = &self.states[index(value)][&node];
        let in_level = |(cells, load): (Cells, u32)| {
            cells.iter().map(|cell| copies[cell]).sum::<f64>().min(1.0) * f64::from(load)
        };
        Load {
            exact: copies
                .iter()
                .zip(loads)
                .map(|(count, &load)| count * f64::from(load))
                .sum(),
            by_levels: level.map_or(0.0, in_level),
        }
    }

    fn measure(&mut self, focus: &Focus) -> Result<(), Flaw> {
        let program = focus.subject.program;
        let size = |data: &BlockData| 2 * data.insts.len() + 3 + data.outgoing.len();
        self.loads = program
            .blocks
            .values()
            .map(|data| vec![Load::default(); size(data)])
            .collect();
        let mut known = FxHashMap::default();
        for value in program
            .values
            .keys()
            .filter(|&value| self.counts(value))
            .collect_vec()
        {
            let domain = focus.domains.id(Some(value));
            if let Entry::Vacant(entry) = known.entry(domain) {
                entry.insert(holder_loads(focus, self.plan.model, value, self.pool)?);
            }
            if known[&domain].0.iter().all(|&load| load == 0) {
                continue;
            }
            let network = &focus.of(value).network;
            checkpoint(network.segments.len());
            for segment in &network.segments {
                let mut load = self.load(value, segment.node, &known[&domain]);
                if network.point(segment.node) == Some(segment.first) {
                    load.by_levels = load.exact;
                }
                for (number, sign) in [(segment.first.1, 1.0), (segment.last + 1, -1.0)] {
                    let change = &mut self.loads[segment.first.0][number];
                    change.exact += sign * load.exact;
                    change.by_levels += sign * load.by_levels;
                }
            }
        }
        for loads in &mut self.loads {
            for number in 1..loads.len() {
                loads[number].exact += loads[number - 1].exact;
                loads[number].by_levels += loads[number - 1].by_levels;
            }
            loads.pop();
        }
        Ok(())
    }

    /// What the values may take at each point of a block.
    fn room(&self, focus: &Focus, block: usize) -> Result<Vec<f64>, Flaw> {
        let (checker, pool) = (&self.plan.model.checker, &focus.domains.pools[self.pool]);
        let supply = self
            .plan
            .value(checker.supply(Some(block), pool, self.supply))?;
        let mut room = vec![supply; self.loads[block].len()];
        for (number, own) in room.iter_mut().enumerate() {
            if let Some((at, is_before)) =
                points::beside(focus.subject.program, Point(block, number))
            {
                let forms = &focus.subject.op(at).forms;
                if forms.iter().any(|form| {
                    !form.temps().is_empty() || (is_before && !form.relations.is_empty())
                }) {
                    *own -= self.plan.value(checker.operand_load(at, is_before, pool))?;
                }
            }
        }
        Ok(room)
    }

    fn relieve(&self, focus: &mut Focus, block: usize) -> Result<(), Flaw> {
        let room = self.room(focus, block)?;
        let loads = &self.loads[block];
        let excess = |number: usize| loads[number].exact - room[number];
        let end = points::end(focus.subject.program, block_of(Point(block, 0))).1;
        let has_frames = !focus.subject.program.frames.is_empty();
        let is_over = |&number: &usize| excess(number) > TOLERANCE && (number <= end || has_frames);
        let pool = &focus.domains.pools[self.pool];
        let matters = |&number: &usize| {
            !self.follows_hint || focus.hint.is_full(Point(block, number), pool, self.supply)
        };
        let over = (0..loads.len())
            .filter(is_over)
            .filter(matters)
            .collect_vec();
        for run in over.chunk_by(|a, b| a + 1 == *b && *b <= end) {
            let peak = run
                .iter()
                .copied()
                .max_by(|&a, &b| excess(a).total_cmp(&excess(b)));
            let mut has_rows = false;
            for &number in run {
                // No more is live before an instruction than after the one before it.
                let repeats = number > run[0]
                    && number % 2 == 1
                    && excess(number) <= excess(number - 1) + TOLERANCE;
                let is_new = focus
                    .limits
                    .get(&Point(block, number))
                    .is_none_or(|own| !own.contains(&self.pool));
                if loads[number].by_levels - room[number] > TOLERANCE
                    && !repeats
                    && is_new
                    && number <= end
                {
                    self.limit_by_levels(focus, Point(block, number))?;
                    has_rows = true;
                }
            }
            if let (Some(peak), false) = (peak, has_rows) {
                self.limit_exactly(focus, Point(block, peak));
            }
        }
        Ok(())
    }

    fn limit_by_levels(&self, focus: &mut Focus, point: Point) -> Result<(), Flaw> {
        let subject = focus.subject;
        focus.limit(point, self.pool);
        for value in subject.live_at(point) {
            if holder_loads(focus, self.plan.model, value, self.pool)?
                .1
                .is_some()
            {
                let [first, last] = subject.range(value).blocks[&point.0];
                if [first, last].contains(&point.1) {
                    focus.station(value, point);
                } else {
                    focus.crowd(value, point);
                }
            }
        }
        Ok(())
    }

    fn limit_exactly(&self, focus: &mut Focus, point: Point) {
        focus.limit(point, self.pool);
        for value in focus.subject.live_at(point) {
            if !focus.cells_in(value, self.pool).is_empty() {
                focus.station(value, point);
            }
        }
    }
}
