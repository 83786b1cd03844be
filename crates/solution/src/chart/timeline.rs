//! Lays an allocation out in time: each block, then the code on its edges, one column for each
//! step.

use oa_core::allocation::{Action, Allocation, Step};
use oa_core::cost::MoveKind;
use oa_core::instance::Instance;
use oa_core::program::{Block, Value};
use oa_core::target::{Lane, Location};
use rustc_hash::FxHashMap;

/// A value in a location, from its write to its last read. A step acts in the middle of its column.
#[derive(Clone, Copy)]
pub struct Stay {
    pub at: Location,
    pub value: Value,
    pub from: f64,
    pub to: f64,
    /// On an edge, the stay in the block that this one continues.
    continues: Option<usize>,
}

/// Inserted code: a move, or without a kind and a source, a rematerialisation.
pub struct Insertion {
    pub time: f64,
    pub kind: Option<MoveKind>,
    pub source: Option<Location>,
    pub destination: Location,
}

#[derive(Default)]
pub struct ChartTimeline {
    pub columns: f64,
    /// When each block starts.
    pub blocks: Vec<(f64, Block)>,
    pub stays: Vec<Stay>,
    pub insertions: Vec<Insertion>,
}

/// The stay that each location is in.
type Held = FxHashMap<Location, usize>;

impl ChartTimeline {
    pub fn of(instance: &Instance, allocation: &Allocation) -> Self {
        let mut timeline = Self::default();
        for block in instance.program.blocks.keys() {
            timeline.block(instance, allocation, block);
        }
        timeline.stays.retain(|stay| stay.to > stay.from);
        timeline
    }

    fn block(&mut self, instance: &Instance, allocation: &Allocation, block: Block) {
        let program = &instance.program;
        self.blocks.push((self.columns, block));
        let entry = allocation.entries[block].iter();
        let mut held: Held = entry
            .map(|&(at, value)| (at, self.open(at, value, self.columns, None)))
            .collect();
        // Half a column shows the entry state, even of an empty block.
        self.columns += 0.5;
        for step in allocation.blocks[block].iter() {
            self.step(instance, step, &mut held);
        }

        let end = self.columns;
        for &edge in &program.blocks[block].outgoing {
            let first = self.stays.len();
            let carry = |(&at, &stay): (&Location, &usize)| {
                (
                    at,
                    self.open(at, self.stays[stay].value, self.columns, Some(stay)),
                )
            };
            let mut on_edge: Held = held.iter().map(carry).collect();
            let carried = first..self.stays.len();
            // A stay that nothing reads ends before it starts.
            self.stays[carried.clone()]
                .iter_mut()
                .for_each(|stay| stay.to = f64::NEG_INFINITY);
            for step in allocation.edges[edge].iter() {
                self.step(instance, step, &mut on_edge);
            }
            for &(at, value) in &allocation.entries[program.edges[edge].to] {
                if program.before_binding(edge, value).is_some() {
                    self.read(&on_edge, at, self.columns);
                }
            }
            for index in carried {
                if let Some(earlier) = self.stays[index].continues
                    && self.stays[index].to.is_finite()
                {
                    self.stays[earlier].to = end;
                }
            }
        }
    }

    fn step(&mut self, instance: &Instance, step: &Step, held: &mut Held) {
        let Instance {
            target, program, ..
        } = instance;
        let (form, at) = (step.action.form(target, program), &step.operands);
        let time = self.columns + 0.5;
        self.columns += 1.0;
        let written: Vec<_> = match step.action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => {
                let data = &program.insts[inst];
                for operand in form
                    .uses()
                    .filter(|&operand| data.operand_value(operand).is_some())
                {
                    self.read(held, at[operand], time);
                }
                if matches!(step.action, Action::Remat { .. }) {
                    self.insertions.push(Insertion {
                        time,
                        kind: None,
                        source: None,
                        destination: at[0],
                    });
                }
                form.defs()
                    .map(|def| (at[def], Some(data.defs[def])))
                    .collect()
            }
            Action::Move { id, .. } | Action::Swap { id, .. } => {
                let carry = |lane: Lane| {
                    let (source, destination) = (at[lane.from], at[lane.to]);
                    let kind = Some(target.move_kind(source, destination));
                    self.insertions.push(Insertion {
                        time,
                        kind,
                        source: Some(source),
                        destination,
                    });
                    (destination, self.read(held, source, time))
                };
                target.moves[id].lanes().map(carry).collect()
            }
        };
        let overwritten = || form.defs().chain(form.temps()).map(|operand| at[operand]);
        held.retain(|&old, _| {
            !form.clobbers.overlaps(old) && !overwritten().any(|new| new.overlaps(old))
        });
        for (at, value) in written {
            if let Some(value) = value {
                held.insert(at, self.open(at, value, time, None));
            }
        }
    }

    /// Starts a stay, just long enough to show a value that is never read.
    fn open(&mut self, at: Location, value: Value, from: f64, continues: Option<usize>) -> usize {
        self.stays.push(Stay {
            at,
            value,
            from,
            to: from + 0.5,
            continues,
        });
        self.stays.len() - 1
    }

    fn read(&mut self, held: &Held, at: Location, time: f64) -> Option<Value> {
        let stay = &mut self.stays[*held.get(&at)?];
        stay.to = stay.to.max(time);
        Some(stay.value)
    }
}
