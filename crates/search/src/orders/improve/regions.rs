//! Describes each region as a stretch.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::liveness::{Demand, Liveness};
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Inst, Origin, Value};
use oa_core::target::{Comparison, Form, Location, Rule};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::estimate::Estimator;
use super::prices::{Prices, forms};
use super::stretch::{Item, Node, Stay, Stretch};
use crate::orders::Dependences;

/// A longer region is taken in pieces, which keeps the time linear.
const LONGEST: usize = 8192;

#[derive(Clone)]
pub struct Region {
    /// Its position in an order.
    pub start: usize,
    freq: f64,
    pub stretch: Stretch,
}

impl Region {
    /// What it costs, by the estimate.
    pub fn stake(&self) -> f64 {
        self.freq * f64::from(Estimator::new(&self.stretch).of_own_order().cost)
    }
}

/// What two values have in common if they need no copy only in one location.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Affinity {
    Web(usize),
    Fixed(Location),
}

struct Describer<'a> {
    task: &'a Task<'a>,
    prices: &'a Prices,
    dependences: &'a Dependences,
    affinities: FxHashMap<Value, Vec<Affinity>>,
}

pub fn all(task: &Task, prices: &Prices, dependences: &Dependences) -> Vec<Region> {
    let describer = Describer {
        task,
        prices,
        dependences,
        affinities: affinities(task),
    };
    let (program, liveness) = (task.program, Liveness::new(task, Demand::InPlace));
    let mut pieces = Vec::new();
    for region in &dependences.regions {
        let starts = region.clone().step_by(LONGEST);
        pieces.extend(starts.map(|start| start..region.end.min(start + LONGEST)));
    }
    let (mut regions, mut position) = (Vec::new(), dependences.given.len());
    for (block, data) in program.blocks.iter().rev() {
        let mut live = liveness.live_out(task, block);
        for &inst in data.insts.iter().rev() {
            if let Some(piece) = pieces.pop_if(|piece| piece.end == position) {
                let insts = &dependences.given[piece.clone()];
                if !dependences.binds(insts) {
                    regions.push(Region {
                        start: piece.start,
                        freq: data.freq.as_f64().max(f64::EPSILON),
                        stretch: describer.stretch(block, insts, &live),
                    });
                }
            }
            liveness.step_back(task, &mut live, inst);
            position -= 1;
        }
    }
    regions
}

fn affinities(task: &Task) -> FxHashMap<Value, Vec<Affinity>> {
    let program = task.program;
    let mut webs = program.parameter_webs();
    let mut all = FxHashMap::<Value, Vec<Affinity>>::default();
    for (inst, data) in &program.insts {
        for operand in 0..data.defs.len() + data.uses.len() {
            let place = forms(task, inst)[0].place(operand);
            if let Some(value) = data.operand_value(operand)
                && place.len() == 1
            {
                let locations = place.shapes()[0].locations();
                all.entry(value)
                    .or_default()
                    .extend(locations.map(Affinity::Fixed));
            }
        }
    }
    for value in program.values.keys() {
        let web = Affinity::Web(webs.find_mut(value.index()));
        let own = all.entry(value).or_default();
        *own = own.iter().copied().chain([web]).unique().collect();
    }
    all
}

/// The def and the use of the form's first tie.
fn tie(form: &Form) -> Option<(usize, usize)> {
    form.relations.iter().find_map(|relation| {
        let Rule::Compare(left, Comparison::Equal, right) = &relation.rule else {
            return None;
        };
        let (a, b) = left.operand.zip(right.operand)?;
        let (def, used) = (a.min(b), a.max(b));
        let is_tie = left.offset == right.offset && form.defs().contains(&def);
        (is_tie && form.uses().contains(&used)).then_some((def, used))
    })
}

impl Describer<'_> {
    /// `live` is what is live after the instructions.
    fn stretch(&self, block: Block, insts: &[Inst], live: &BTreeSet<Value>) -> Stretch {
        let (task, program) = (self.task, self.task.program);
        let mut stretch = Stretch {
            nodes: Vec::new(),
            items: Vec::new(),
            capacities: self.prices.pools.iter().map(|own| own.capacity).collect(),
        };
        let mut numbers = FxHashMap::<Value, u32>::default();
        let mut values = Vec::new();
        let mut number = |value: Value, items: &mut Vec<Item>| {
            let item = self.item(value, block, insts, live.contains(&value))?;
            Some(*numbers.entry(value).or_insert_with(|| {
                values.push(value);
                items.push(item);
                items.len() as u32 - 1
            }))
        };
        for (rank, &inst) in insts.iter().enumerate() {
            let (data, items) = (&program.insts[inst], &mut stretch.items);
            let predecessors = self.dependences.predecessors[inst].iter();
            let mut node = Node {
                inst,
                rank: rank as u32,
                predecessors: predecessors
                    .filter_map(|own| Some(insts.binary_search(own).ok()? as u32))
                    .collect(),
                uses: SmallVec::new(),
                fetches: SmallVec::new(),
                defs: SmallVec::new(),
                overwrites: SmallVec::new(),
            };
            // A constant is made where it is read.
            let is_constant = data.defs.first().is_some_and(|&def| task.is_constant(def));
            for operand in 0..data.defs.len() + data.uses.len() {
                let value = data.operand_value(operand).filter(|_| !is_constant);
                let Some(own) = value.and_then(|value| number(value, items)) else {
                    continue;
                };
                if operand < data.defs.len() {
                    node.defs.push(own);
                } else if !node.uses.contains(&own) {
                    node.uses.push(own);
                    node.fetches.push(self.fetch(inst, operand));
                }
            }
            let tied = self.tied_uses(inst).into_iter();
            node.overwrites
                .extend(tied.filter_map(|value| number(value, items)));
            stretch.nodes.push(node);
        }
        for &value in live {
            checkpoint(1);
            number(value, &mut stretch.items);
        }
        self.add_affinities(&mut stretch, &values);
        self.cheapen_idle(&mut stretch, block);
        stretch
    }

    fn item(&self, value: Value, block: Block, insts: &[Inst], is_live: bool) -> Option<Item> {
        let (program, home) = (self.task.program, self.prices.homes[value]?);
        let is_own = match program.values[value].origin {
            Origin::Def(def) => insts.binary_search(&def).is_ok(),
            Origin::Param(..) => false,
        };
        // What does not change in a loop is spilled before it.
        let [own, usual] =
            [program.defining_block(value), block].map(|own| program.blocks[own].freq);
        let rarity = if own < usual {
            own.as_f64() / usual.as_f64()
        } else {
            1.0
        };
        let is_constant = self.task.is_constant(value);
        Some(Item {
            pool: home.pool as u16,
            width: home.bank.width as i16,
            copy: home.copy,
            spill: home.spill * rarity as f32,
            reload: home.reload,
            can_leave: home.can_leave,
            before: match (is_own, is_constant) {
                (true, true) => Stay::Away,
                (true, false) => Stay::Dead,
                (false, _) => Stay::Home,
            },
            after: if is_live { Stay::Home } else { Stay::Dead },
        })
    }

    fn fetch(&self, inst: Inst, operand: usize) -> f32 {
        let value = self.task.program.insts[inst].operand_value(operand);
        let home = value.and_then(|value| self.prices.homes[value]);
        let home = home.expect("it has an item");
        let all = forms(self.task, inst);
        let least = all.iter().map(|form| form.cost).min().unwrap_or(0);
        let is_away = |form: &&Form| {
            form.place(operand)
                .banks()
                .any(|own| own.file != home.bank.file)
        };
        let away = all.iter().filter(is_away).filter(|_| home.can_leave);
        away.map(|form| (form.cost - least) as f32)
            .fold(home.reload, f32::min)
    }

    /// The values of which each cheapest form overwrites one.
    fn tied_uses(&self, inst: Inst) -> Vec<Value> {
        let cheapest = forms(self.task, inst)
            .iter()
            .min_set_by_key(|form| form.cost);
        let used = |form| self.task.program.insts[inst].operand_value(tie(form)?.1);
        let all: Option<Vec<_>> = cheapest.into_iter().map(used).collect();
        all.unwrap_or_default().into_iter().unique().collect()
    }

    /// A def takes the location of a value from before the stretch that it has an affinity with.
    /// That is decided by the first def of a chain of ties.
    fn add_affinities(&self, stretch: &mut Stretch, values: &[Value]) {
        let mut holders = FxHashMap::default();
        for (number, item) in (0..).zip(&stretch.items) {
            if item.before == Stay::Home && item.after == Stay::Dead {
                let own = &self.affinities[&values[number as usize]];
                holders.extend(own.iter().map(|&affinity| (affinity, number)));
            }
        }
        let mut heads = FxHashMap::<u32, usize>::default();
        for position in 0..stretch.nodes.len() {
            let node = &stretch.nodes[position];
            let head = match node.overwrites.first() {
                Some(tied) => heads.get(tied).copied(),
                None => Some(position),
            };
            let Some(head) = head else { continue };
            for def in node.defs.clone() {
                heads.insert(def, head);
                let mut own = self.affinities[&values[def as usize]].iter();
                if let Some(&holder) = own.find_map(|affinity| holders.get(affinity))
                    && stretch.nodes[head].overwrites.is_empty()
                {
                    stretch.nodes[head].overwrites.push(holder);
                }
            }
        }
    }

    /// A value that only passes through a loop can stay away for all of it.
    fn cheapen_idle(&self, stretch: &mut Stretch, block: Block) {
        let program = self.task.program;
        let [entry, own] = [program.entry(), block].map(|own| program.blocks[own].freq);
        if own <= entry {
            return;
        }
        let rarity = (entry.as_f64() / own.as_f64()) as f32;
        let reads = stretch.reads();
        for (item, reads) in stretch.items.iter_mut().zip(reads) {
            if reads == 0 && item.before == Stay::Home && item.can_leave {
                item.reload *= rarity;
            }
        }
    }
}
