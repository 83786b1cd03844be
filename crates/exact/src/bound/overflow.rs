//! A bound from counting alone, which takes no model and so suits a function of any size.
//!
//! A value is **due** in a file, at a point of a block, if every allocation has to read it there
//! later in the block. The file holds only so many of them, and each other one has to be moved in:
//!
//! ```text
//! cost of the block's moves into the file ≥ frequency × price of a register × (Σ widths − registers)
//! ```
//!
//! In a block that is a loop, a value is also due if it is read in the next trip, under whatever
//! name, no later than that point. Its move may then be on the back edge. No move serves two values:
//! it writes the one before the point as it is named in the next trip, and after the point as it is
//! named in this. Each block and file has moves of its own, so their bounds add up.
//!
//! A loop also pays the cheapest move for each write of its [rotation]. Those may be the same moves,
//! so that beside them the others count only with what they cost more.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::{Add, Range};

use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::liveness::{Demand, Liveness};
use oa_core::budget::checkpoint;
use oa_core::cost::{Cost, Frequency};
use oa_core::program::{Block, Edge, Inst, Origin, Program, Value};
use oa_core::target::{FileId, RegisterSet};

use super::rotation;
use crate::model::{Condition, Feature, Price, Webs, Weight, features, move_price};

const PROVED_FOR: &[Feature] = features::FORMAT_1;

/// For each value, the positions of the first and the last instruction that has to read it in a
/// file.
type Reads = BTreeMap<Value, (usize, usize)>;

struct Overflow<'a> {
    task: &'a Task<'a>,
    webs: &'a Webs,
    file: FileId,
    registers: u64,
    /// The price and the width of each way into the file from another.
    entrances: Vec<(Price, u32)>,
}

/// What every allocation pays for moves.
pub fn bound(task: &Task, webs: &Webs) -> Cost {
    if !features::allows(task, PROVED_FOR) {
        return Cost::ZERO;
    }
    let files = task.target.files.keys();
    let finite = files.filter(|&file| !task.target.is_unlimited(file));
    let overflows = finite.map(|file| Overflow::new(task, webs, file));
    let overflows = overflows.collect_vec();
    let prices = task.moves.keys().map(|mv| move_price(task, mv));
    let cheapest = prices.min().unwrap_or(Price::ZERO);
    let certainly = LazyCell::new(|| Liveness::new(task, Demand::Certain));
    let mut total = Weight::default();
    for block in task.program.blocks.keys() {
        let moved_in = |prepaid: Price| {
            let weights = overflows.iter().map(|own| own.of_block(block, prepaid));
            weights.fold(Weight::default(), Add::add)
        };
        let mut most = moved_in(Price::ZERO);
        if let Some((edge, freq)) = back_edge(task.program, block) {
            let rotation = cheapest.times(rotation::writes(task, &certainly, edge));
            let is_shared = Condition::RotationMayReload.always_applies();
            let prepaid = if is_shared { cheapest } else { Price::ZERO };
            most = most.max(rotation.at(freq) + moved_in(prepaid));
        }
        total = total + most;
    }
    total.least_cost()
}

/// An edge from the block to itself, and how often a move in the block or on that edge runs at
/// least.
fn back_edge(program: &Program, block: Block) -> Option<(Edge, Frequency)> {
    let mut edges = program.blocks[block].outgoing.iter().copied();
    let edge = edges.find(|&edge| program.edges[edge].to == block)?;
    let mut freq = program.blocks[block].freq;
    if Condition::BackEdgeMayBeColder.always_applies() {
        freq = freq.min(program.edges[edge].freq);
    }
    Some((edge, freq))
}

impl<'a> Overflow<'a> {
    fn new(task: &'a Task, webs: &'a Webs, file: FileId) -> Self {
        let zones = &task.zones.all;
        let own = zones
            .keys()
            .filter(|&zone| zones[zone].file == file)
            .collect_vec();
        let locations = own.iter().flat_map(|&zone| &zones[zone].locations);
        let ways = own.iter().flat_map(|&zone| &task.zones.entering[zone]);
        let from_outside = ways.filter(|way| zones[way.from].file != file);
        Self {
            task,
            webs,
            file,
            registers: locations.copied().collect::<RegisterSet>().len().into(),
            entrances: from_outside
                .map(|way| (move_price(task, way.mv), zones[way.to].width))
                .collect(),
        }
    }

    /// What the moves into the file cost, less so much for each.
    fn of_block(&self, block: Block, prepaid: Price) -> Weight {
        let (program, reads) = (self.task.program, self.reads(block));
        let cost = |edge: Option<Edge>, freq: Frequency| {
            let registers = self.excess(block, &reads, edge);
            let by_way = |&(price, width): &(Price, u32)| {
                let whole = (price - prepaid).times(registers).at(freq);
                whole.part(width.into())
            };
            self.entrances.iter().map(by_way).min().unwrap_or_default()
        };
        let within = cost(None, program.blocks[block].freq);
        match back_edge(program, block) {
            Some((edge, freq)) => within.max(cost(Some(edge), freq)),
            None => within,
        }
    }

    fn reads(&self, block: Block) -> Reads {
        let program = self.task.program;
        let mut reads = Reads::new();
        for (position, &inst) in program.blocks[block].insts.iter().enumerate() {
            let data = &program.insts[inst];
            checkpoint(data.uses.len());
            for (operand, &used) in (data.defs.len()..).zip(&data.uses) {
                if let Some(value) = used.filter(|_| self.has_to_read(inst, operand)) {
                    reads.entry(value).or_insert((position, position)).1 = position;
                }
            }
        }
        reads
    }

    fn has_to_read(&self, inst: Inst, operand: usize) -> bool {
        let forms = self.task.forms(inst);
        let shapes = forms.flat_map(|(_, recipe)| recipe.place(operand).shapes());
        let files = shapes.map(|shape| shape.file).dedup().collect_vec();
        files.contains(&self.file)
            && Condition::DueValueHasNoOtherFile.is_met(files.len() == 1)
            && Condition::DueValueIsSureToBeRead.is_met(!self.task.is_pure(inst))
    }

    /// The most registers that the due values lack after one instruction.
    fn excess(&self, block: Block, reads: &Reads, back_edge: Option<Edge>) -> u64 {
        let length = self.task.program.blocks[block].insts.len();
        let mut due = BTreeMap::<Value, Vec<Range<usize>>>::new();
        for (&value, &(first, last)) in reads {
            due.entry(value).or_default().push(0..last);
            if let Some(earlier) = back_edge.and_then(|edge| self.in_trip_before(edge, value)) {
                let is_in_order = Condition::NextTripReadsFirst.always_applies();
                due.entry(earlier)
                    .or_default()
                    .push(if is_in_order { first } else { 0 }..length);
            }
        }
        let mut changes = vec![0i64; length + 1];
        for (value, mut spans) in due {
            if Condition::DueValueIsNotRemade.applies(self.task.pure_origin(value).is_some()) {
                continue;
            }
            let (mut start, width) = (self.birth(block, value), self.least_width(value));
            spans.sort_by_key(|span| span.start);
            for span in spans {
                start = start.max(span.start);
                if start < span.end {
                    changes[start] += width;
                    changes[span.end] -= width;
                    start = span.end;
                }
            }
        }
        let (mut taken, mut most) = (0, 0);
        for change in changes {
            taken += change;
            most = most.max(taken);
        }
        most.unsigned_abs().saturating_sub(self.registers)
    }

    /// What a value that the loop reads was called at the end of the trip before, if it was there.
    fn in_trip_before(&self, edge: Edge, value: Value) -> Option<Value> {
        let program = self.task.program;
        match program.values[value].origin {
            Origin::Def(inst) if program.insts[inst].block == program.edges[edge].to => None,
            _ => program.before_binding(edge, value),
        }
    }

    /// The position of the first instruction after which the value exists.
    fn birth(&self, block: Block, value: Value) -> usize {
        let program = self.task.program;
        match program.values[value].origin {
            Origin::Def(inst) if program.insts[inst].block == block => program.blocks[block]
                .insts
                .partition_point(|&own| own < inst),
            _ => 0,
        }
    }

    fn least_width(&self, value: Value) -> i64 {
        let zones = self
            .webs
            .zones(value)
            .iter()
            .map(|&zone| &self.task.zones.all[zone]);
        let widths = zones
            .filter(|zone| zone.file == self.file)
            .map(|zone| zone.width);
        widths.min().unwrap_or(0).into()
    }
}
