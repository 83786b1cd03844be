//! An allocation as a compiler reads it: where each operand is, and what runs in each gap.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use oa_checker::Fault;
use oa_core::allocation::{self, Action};
use oa_core::build::{Block, Edge, Line};
use oa_core::instance::Instance;
use oa_core::program::Inst;
use oa_core::target;

use crate::{Solution, check};

/// An allocated program that has passed the checker. Asking for a block or an edge that the program
/// does not have gives nothing.
#[derive(Clone, Debug)]
pub struct Code {
    blocks: Vec<BlockCode>,
}

#[derive(Clone, Debug)]
struct BlockCode {
    entry: Vec<(Location, String)>,
    steps: Vec<Step>,
    /// By line, the position of its step.
    positions: Vec<Option<usize>>,
    edges: Vec<Vec<Step>>,
}

/// A run of registers, or of a stack's slots. In bank selection it is a bank, and starts at 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The file's name.
    pub file: Arc<str>,
    /// The number of the first register.
    pub start: u32,
    /// How many there are.
    pub width: u32,
}

/// One instruction of the allocated program. An operand with parts has a location for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// What it does.
    pub kind: StepKind,
    /// Where it writes, in the order of the line or of a group's lanes. A swap has its two
    /// locations here, and no uses. A flag that nobody reads is left out.
    pub defs: Vec<Location>,
    /// Where it reads.
    pub uses: Vec<Location>,
    /// Its scratch registers.
    pub temps: Vec<Location>,
}

/// What a [`Step`] does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// An instruction of the program.
    Instruction {
        /// Which one.
        line: Line,
        /// The position of the form that it takes, among its op's.
        form: usize,
    },
    /// A pure instruction that runs again.
    Remat {
        /// Which one.
        line: Line,
        /// The position of the form that it takes this time.
        form: usize,
    },
    /// One of the target's moves.
    Move {
        /// Its position among them.
        index: usize,
        /// Its name.
        name: Arc<str>,
    },
}

impl Solution {
    /// The allocated program. It is a fault if there is none, or if the checker rejects it.
    pub fn code(&self, instance: &Instance) -> Result<Code, Fault> {
        check(instance, self)?;
        let allocation = self.allocation.as_ref().expect("it has passed the checker");
        let Instance {
            target, program, ..
        } = instance;
        let names = Names {
            instance,
            files: Vec::from_iter(target.files.values().map(|own| own.name.as_str().into())),
            moves: Vec::from_iter(target.moves.values().map(|own| own.name.as_str().into())),
        };
        let mut blocks = Vec::new();
        for (block, data) in &program.blocks {
            let steps = names.steps(&allocation.blocks[block]);
            let lines = data.insts.iter().map(|&inst| program.insts[inst].line + 1);
            let mut positions = vec![None; lines.max().unwrap_or(0)];
            for (position, step) in steps.iter().enumerate() {
                if let StepKind::Instruction { line, .. } = step.kind {
                    positions[line.1] = Some(position);
                }
            }
            let entry = allocation.entries[block].iter();
            let entry =
                entry.map(|&(at, own)| (names.location(at), program.values[own].name.clone()));
            let edges = data.outgoing.iter();
            blocks.push(BlockCode {
                entry: entry.collect(),
                steps,
                positions,
                edges: edges
                    .map(|&edge| names.steps(&allocation.edges[edge]))
                    .collect(),
            });
        }
        Ok(Code { blocks })
    }
}

impl Code {
    /// Every block, in the program's order.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        (0..self.blocks.len()).map(Block)
    }

    /// Every edge that leaves a block.
    pub fn edges(&self, block: Block) -> impl Iterator<Item = Edge> + use<> {
        let count = self.blocks.get(block.0).map_or(0, |own| own.edges.len());
        (0..count).map(move |position| Edge(block, position))
    }

    /// Where values are when the block starts, with their names in the solution.
    pub fn entry(&self, block: Block) -> &[(Location, String)] {
        self.blocks.get(block.0).map_or(&[], |own| &own.entry)
    }

    /// The block's instructions and inserted code, in the order in which they run.
    pub fn steps(&self, block: Block) -> &[Step] {
        self.blocks.get(block.0).map_or(&[], |own| &own.steps)
    }

    /// A line with its operands' locations. `None` for a `copy`, and for a pure instruction that is
    /// left out.
    pub fn instruction(&self, line: Line) -> Option<&Step> {
        Some(&self.steps(line.0)[self.position(line)?])
    }

    /// The code between a line and the instruction that runs before it. A line that does not run
    /// has none.
    pub fn gap_before(&self, line: Line) -> &[Step] {
        last_gap(&self.steps(line.0)[..self.position(line).unwrap_or(0)])
    }

    /// The code after the block's last instruction.
    pub fn gap_at_end(&self, block: Block) -> &[Step] {
        last_gap(self.steps(block))
    }

    /// The code that runs only if this edge is taken.
    pub fn on_edge(&self, Edge(block, position): Edge) -> &[Step] {
        let edges = self.blocks.get(block.0).map(|own| &own.edges);
        edges
            .and_then(|own| own.get(position))
            .map_or(&[], Vec::as_slice)
    }

    fn position(&self, Line(block, line): Line) -> Option<usize> {
        *self.blocks.get(block.0)?.positions.get(line)?
    }
}

fn last_gap(steps: &[Step]) -> &[Step] {
    let mut gaps = steps.rsplit(|own| matches!(own.kind, StepKind::Instruction { .. }));
    gaps.next().unwrap_or_default()
}

struct Names<'a> {
    instance: &'a Instance,
    files: Vec<Arc<str>>,
    moves: Vec<Arc<str>>,
}

impl Names<'_> {
    fn location(&self, at: target::Location) -> Location {
        Location {
            file: self.files[at.file.index()].clone(),
            start: at.start,
            width: at.width,
        }
    }

    fn line(&self, inst: Inst) -> Line {
        let data = &self.instance.program.insts[inst];
        Line(Block(data.block.index()), data.line)
    }

    fn steps(&self, steps: &[allocation::Step]) -> Vec<Step> {
        steps.iter().map(|step| self.step(step)).collect()
    }

    fn step(&self, step: &allocation::Step) -> Step {
        let kind = match step.action {
            Action::Run { inst, form } => {
                let line = self.line(inst);
                StepKind::Instruction { line, form }
            }
            Action::Remat { inst, form } => {
                let line = self.line(inst);
                StepKind::Remat { line, form }
            }
            Action::Move { id, .. } | Action::Swap { id, .. } => StepKind::Move {
                index: id.index(),
                name: self.moves[id.index()].clone(),
            },
        };
        let form = step
            .action
            .form(&self.instance.target, &self.instance.program);
        let locations = |own: &[_]| own.iter().map(|&at| self.location(at)).collect();
        Step {
            kind,
            defs: locations(&step.operands[form.defs()]),
            uses: locations(&step.operands[form.uses()]),
            temps: locations(&step.operands[form.temps().start..]),
        }
    }
}
