//! An allocation's live ranges: the operands and entries that have to keep one register.

use std::collections::BTreeMap;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::instance::Instance;
use oa_core::program::Block;
use oa_core::target::{Comparison, Form, Location, RegisterSet, Rule};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Range(u32);
entity_impl!(Range);

pub struct RangeData {
    pub location: Location,
    /// Those that it may not overlap.
    pub neighbours: Vec<Range>,
    /// What is clobbered while it is live.
    pub clobbered: RegisterSet,
    /// Each step that has it, and the operand.
    pub operands: Vec<(usize, usize)>,
}

pub struct Ranges {
    pub all: PrimaryMap<Range, RangeData>,
    /// For each operand of each step, in the order of [`Allocation::steps`].
    pub of_steps: Vec<Vec<Range>>,
    pub of_entries: SecondaryMap<Block, Vec<Range>>,
}

/// Until they are joined, each write and each entry has a number.
type Numbers = BTreeMap<Location, usize>;

struct Builder<'a> {
    instance: &'a Instance,
    same: UnionFind<usize>,
    locations: Vec<Location>,
    of_steps: Vec<Vec<usize>>,
}

impl Builder<'_> {
    fn fresh(&mut self, at: Location) -> usize {
        self.locations.push(at);
        self.same.new_set()
    }

    fn is_read(&self, step: &Step, operand: usize) -> bool {
        match step.action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => self.instance.program.insts
                [inst]
                .operand_value(operand)
                .is_some(),
            Action::Move { .. } | Action::Swap { .. } => true,
        }
    }

    /// `first` is the position of the first step among all.
    fn run(&mut self, steps: &[Step], first: usize, held: &mut Numbers) {
        for (position, step) in (first..).zip(steps) {
            let form = step
                .action
                .form(&self.instance.target, &self.instance.program);
            let mut numbers = step.operands.iter().map(|&at| self.fresh(at)).collect_vec();
            for operand in form
                .uses()
                .filter(|&own| self.is_read(step, own))
                .collect_vec()
            {
                if let Some(&source) = held.get(&step.operands[operand]) {
                    self.same.union(numbers[operand], source);
                    numbers[operand] = source;
                }
            }
            for [a, b] in ties(form).filter(|&[a, b]| step.operands[a] == step.operands[b]) {
                self.same.union(numbers[a], numbers[b]);
            }
            held.extend(form.defs().map(|def| (step.operands[def], numbers[def])));
            self.of_steps[position] = numbers;
        }
    }
}

pub fn ties(form: &Form) -> impl Iterator<Item = [usize; 2]> {
    form.relations
        .iter()
        .filter_map(|relation| match relation.rule {
            Rule::Compare(a, Comparison::Equal, b)
                if a.is_plain_operand() && b.is_plain_operand() =>
            {
                Some([a.operand?, b.operand?])
            }
            _ => None,
        })
}

/// The position among all steps of each block's first, and then of each edge's.
fn firsts(instance: &Instance, allocation: &Allocation) -> Vec<usize> {
    let program = &instance.program;
    let of_blocks = program
        .blocks
        .keys()
        .map(|own| allocation.blocks[own].len());
    let of_edges = program.edges.keys().map(|own| allocation.edges[own].len());
    let sums = of_blocks
        .chain(of_edges)
        .scan(0, |sum, own| Some(std::mem::replace(sum, *sum + own)));
    sums.collect()
}

impl Ranges {
    /// The allocation must be valid, and have no swaps or temps.
    pub fn new(instance: &Instance, allocation: &Allocation) -> Self {
        let (program, firsts) = (&instance.program, firsts(instance, allocation));
        let mut builder = Builder {
            instance,
            same: UnionFind::new_empty(),
            locations: Vec::new(),
            of_steps: vec![Vec::new(); allocation.steps().count()],
        };
        let mut entries = SecondaryMap::<Block, Vec<usize>>::new();
        for (block, held) in allocation.entries.iter() {
            entries[block] = held.iter().map(|own| builder.fresh(own.0)).collect();
        }
        for (block, data) in &program.blocks {
            let locations = allocation.entries[block].iter().map(|own| own.0);
            let mut held: Numbers = locations.zip(entries[block].iter().copied()).collect();
            builder.run(&allocation.blocks[block], firsts[block.index()], &mut held);
            for &edge in &data.outgoing {
                let (mut held, to) = (held.clone(), program.edges[edge].to);
                builder.run(
                    &allocation.edges[edge],
                    firsts[program.blocks.len() + edge.index()],
                    &mut held,
                );
                for (&(at, value), &number) in allocation.entries[to].iter().zip(&entries[to]) {
                    if program.before_binding(edge, value).is_some() {
                        builder.same.union(number, held[&at]);
                    }
                }
            }
        }

        let (mut all, mut known) = (PrimaryMap::new(), vec![None; builder.locations.len()]);
        let mut range = |number: &usize| {
            *known[builder.same.find(*number)].get_or_insert_with(|| {
                all.push(RangeData {
                    location: builder.locations[*number],
                    neighbours: Vec::new(),
                    clobbered: RegisterSet::default(),
                    operands: Vec::new(),
                })
            })
        };
        let of_steps = builder
            .of_steps
            .iter()
            .map(|own| own.iter().map(&mut range).collect())
            .collect();
        let of_entries = entries
            .iter()
            .map(|(block, own)| (block, own.iter().map(&mut range).collect()))
            .collect();
        let mut ranges = Self {
            all,
            of_steps,
            of_entries,
        };
        ranges.find_conflicts(&builder, allocation, &firsts);
        ranges
    }

    fn find_conflicts(&mut self, builder: &Builder, allocation: &Allocation, firsts: &[usize]) {
        let program = &builder.instance.program;
        for (block, data) in &program.blocks {
            let mut live = FxHashSet::default();
            for &edge in &data.outgoing {
                let to = program.edges[edge].to;
                let entry = allocation.entries[to].iter().zip(&self.of_entries[to]);
                let supplied =
                    entry.filter(|(held, _)| program.before_binding(edge, held.1).is_some());
                let mut own = supplied.map(|(_, &range)| range).collect();
                let first = firsts[program.blocks.len() + edge.index()];
                self.step_back(builder, &allocation.edges[edge], first, &mut own);
                live.extend(own);
            }
            self.step_back(
                builder,
                &allocation.blocks[block],
                firsts[block.index()],
                &mut live,
            );
            for [a, b] in self.of_entries[block]
                .clone()
                .into_iter()
                .array_combinations()
            {
                self.keep_apart(a, b);
            }
        }
        for data in self.all.values_mut() {
            data.neighbours.sort_unstable();
            data.neighbours.dedup();
        }
    }

    fn step_back(
        &mut self,
        builder: &Builder,
        steps: &[Step],
        first: usize,
        live: &mut FxHashSet<Range>,
    ) {
        for (position, step) in (first..first + steps.len()).zip(steps).rev() {
            let form = step
                .action
                .form(&builder.instance.target, &builder.instance.program);
            let own = self.of_steps[position].clone();
            live.extend(&own[form.defs()]);
            for (&def, &other) in own[form.defs()].iter().cartesian_product(live.iter()) {
                self.keep_apart(def, other);
            }
            live.retain(|range| !own[form.defs()].contains(range));
            if !form.clobbers.is_empty() {
                for &range in live.iter() {
                    let earlier = self.all[range].clobbered.runs().iter();
                    self.all[range].clobbered =
                        earlier.chain(form.clobbers.runs()).copied().collect();
                }
            }
            let read = form
                .uses()
                .filter(|&operand| builder.is_read(step, operand));
            live.extend(read.map(|operand| own[operand]));
            for (operand, &range) in own.iter().enumerate() {
                self.all[range].operands.push((position, operand));
            }
        }
    }

    fn keep_apart(&mut self, a: Range, b: Range) {
        if a != b && self.all[a].location.file == self.all[b].location.file {
            self.all[a].neighbours.push(b);
            self.all[b].neighbours.push(a);
        }
    }
}
