//! What a function pays for its saves and its frame, and where LLVM can set that up.

use std::collections::BTreeMap;

use cranelift_entity::{EntityRef, PrimaryMap};
use itertools::Itertools;
use oa_core::cost::Frequency;
use oa_core::program::{Block, Dominance};
use oa_core::target::{Location, RegisterSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::architecture::Architecture;
use super::forms::Context;
use super::{Costs, Function};

/// A frame that is set up nearly as often as the function is called gains too little.
const MOST_SHARE: f64 = 0.9;
/// AVR sets Y up from the stack pointer, and writes that back twice with interrupts off.
const AVR_FRAME_FACTOR: u64 = 8;

#[derive(Default)]
pub struct Saves {
    pub own: BTreeMap<Location, u64>,
    pub groups: Vec<Group>,
}

/// An entry of the target's `saves`.
#[derive(Default)]
pub struct Group {
    pub registers: RegisterSet,
    pub has_slots: bool,
    pub per: Option<u32>,
    pub cost: u64,
}

impl Saves {
    pub fn new(context: &Context) -> Self {
        let Context {
            function,
            geometry,
            costs,
            architecture,
            ..
        } = *context;
        let mut saves = Self::default();
        let saved = geometry.saved_registers();
        for (file, registers) in saved
            .iter()
            .copied()
            .into_group_map_by(|own| own.file)
            .into_iter()
            .sorted()
        {
            let is_general = geometry.files[file].name.starts_with("gpr");
            match architecture {
                Architecture::AArch64 => saves.add_pairs(context, registers),
                Architecture::Arm | Architecture::Thumb1 | Architecture::Thumb2 => {
                    saves.add_list(context, &registers, is_general);
                }
                _ => saves.add_singles(context, &registers),
            }
        }
        let mut frame = Group {
            has_slots: true,
            cost: costs.frame,
            ..Group::default()
        };
        match architecture {
            Architecture::Gpu => return saves,
            Architecture::Avr => frame.cost *= AVR_FRAME_FACTOR,
            // Saves do not move its stack pointer.
            Architecture::RiscV => frame.registers = saved.into_iter().collect(),
            _ => {}
        }
        if function.has_locals || function.has_red_zone {
            frame.cost = 0;
        }
        saves.groups.push(frame);
        saves
    }

    fn add(&mut self, registers: &[Location], per: Option<u32>, cost: u64) {
        if cost > 0 && !registers.is_empty() {
            self.groups.push(Group {
                registers: registers.iter().copied().collect(),
                has_slots: false,
                per: per.map(|count| count * registers[0].width),
                cost,
            });
        }
    }

    /// Each price is shared out among the register's cells.
    fn add_singles(&mut self, context: &Context, registers: &[Location]) {
        for &register in registers {
            let has_prefix = context.architecture == Architecture::X86_64
                && context.costs.is_size
                && register.start >= 8 * register.width;
            let price = context.costs.save * if has_prefix { 2 } else { 1 };
            for cell in register.registers() {
                *self.own.entry(cell).or_default() += price.div_ceil(register.width.into());
            }
        }
    }

    /// `stp` takes any two. The link register goes with the frame pointer, where that is set up.
    fn add_pairs(&mut self, context: &Context, mut registers: Vec<Location>) {
        let is_named = |at: &Location, name| context.geometry.cell_name(*at) == name;
        let mut calls = context.function.instructions();
        if calls.any(|own| own.mask.is_some() && !own.is_terminator)
            && !registers.iter().any(|at| is_named(at, "fp"))
            && let Some(link) = registers.iter().position(|at| is_named(at, "lr"))
        {
            self.add(&[registers.remove(link)], None, context.costs.save);
        }
        self.add(&registers, Some(2), context.costs.save);
    }

    /// One instruction pushes a list, and popping the general registers also returns. The longer the
    /// list, the longer both take.
    fn add_list(&mut self, context: &Context, registers: &[Location], is_general: bool) {
        let Costs { save, is_size, .. } = *context.costs;
        self.add(registers, None, if is_general { save / 2 } else { save });
        if !is_size {
            self.add(registers, Some(if is_general { 4 } else { 2 }), save / 4);
        } else if is_general && context.architecture == Architecture::Thumb2 {
            // Only the wide encodings name these.
            let high = registers
                .iter()
                .copied()
                .filter(|at| (8..13).contains(&at.start));
            self.add(&high.collect_vec(), None, save);
        }
    }
}

/// The blocks that are worth offering as the start of the frame: the last and the first that are
/// rare, in no loop, and on the way to all that need it.
pub fn heads(function: &Function, costs: &Costs) -> Vec<usize> {
    let blocks = &function.blocks;
    let successors = blocks.iter().map(|block| {
        let edges = block.edges.iter();
        edges
            .map(|edge| (Block::new(edge.to), Frequency::ONCE))
            .collect()
    });
    let dominance = Dominance::of(&successors.collect::<PrimaryMap<_, _>>());
    let (Ok(dominance), true) = (dominance, function.can_wrap && costs.weighted) else {
        return Vec::new();
    };
    let needs_frame = |block: &usize| blocks[*block].code.iter().any(|own| own.needs_frame);
    let mut needy = (0..blocks.len()).filter(needs_frame).collect_vec();
    if needy.is_empty() {
        // Registers most likely run short there.
        needy.extend((0..blocks.len()).max_by_key(|&block| blocks[block].code.len()));
    }

    let mut graph = DiGraph::<(), (), usize>::default();
    for (from, block) in blocks.iter().enumerate() {
        graph.extend_with_edges(block.edges.iter().map(|edge| (from, edge.to)));
    }
    let cycles = kosaraju_scc(&graph).into_iter();
    let cycles = cycles.filter(|own| own.len() > 1 || graph.contains_edge(own[0], own[0]));
    let mut is_in_loop = vec![false; blocks.len()];
    for block in cycles.flatten() {
        is_in_loop[block.index()] = true;
    }

    let ancestors = std::iter::successors(Some(Block::new(needy[0])), |&block| {
        dominance.immediate_dominator(block)
    });
    let serves_all = |head: &Block| {
        needy
            .iter()
            .all(|&own| dominance.dominates(*head, Block::new(own)))
    };
    let heads = ancestors
        .skip_while(|head| !serves_all(head))
        .map(Block::index);
    let heads =
        heads.filter(|&head| !is_in_loop[head] && blocks[head].freq < MOST_SHARE * blocks[0].freq);
    // Of those that are equally rare, the first has the most room.
    let weight = |head: &usize| costs.weight(blocks[*head].freq).to_bits();
    let heads = heads
        .collect_vec()
        .into_iter()
        .rev()
        .unique_by(weight)
        .collect_vec();
    heads
        .first()
        .into_iter()
        .chain(heads.last())
        .copied()
        .dedup()
        .collect()
}
