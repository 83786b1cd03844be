//! Consecutive instructions of a region, with all that an estimate of their cost needs.

use std::ops::Range;

use oa_core::program::Inst;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone)]
pub struct Stretch {
    /// In the current order.
    pub nodes: Vec<Node>,
    pub items: Vec<Item>,
    /// By pool.
    pub capacities: Vec<i16>,
}

/// An instruction. Other nodes and items go by their positions.
#[derive(Clone)]
pub struct Node {
    pub inst: Inst,
    /// Its position in the given order.
    pub rank: u32,
    pub predecessors: SmallVec<[u32; 4]>,
    /// Each once.
    pub uses: SmallVec<[u32; 4]>,
    /// For each use, what it costs if its value is away: a reload, or a form that reads it there.
    pub fetches: SmallVec<[f32; 4]>,
    pub defs: SmallVec<[u32; 4]>,
    /// It takes the location of one of these, which needs a copy if it is read later.
    pub overwrites: SmallVec<[u32; 4]>,
}

/// A value.
#[derive(Clone, Copy)]
pub struct Item {
    pub pool: u16,
    pub width: i16,
    pub copy: f32,
    pub spill: f32,
    pub reload: f32,
    pub can_leave: bool,
    pub before: Stay,
    pub after: Stay,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stay {
    Dead,
    /// In a register, if there is room.
    Home,
    Away,
}

/// A time for which an item is live, between two accesses.
pub struct Interval {
    pub item: u32,
    /// The gaps that it covers. Gap 0 is before the first node.
    pub gaps: Range<usize>,
    pub stay: Stay,
}

impl Stretch {
    /// For each item, how many nodes read it.
    pub fn reads(&self) -> Vec<u32> {
        let mut reads = vec![0; self.items.len()];
        for &item in self.nodes.iter().flat_map(|node| &node.uses) {
            reads[item as usize] += 1;
        }
        reads
    }

    /// The most registers of a pool that are live at once, constants aside.
    pub fn peak(&self, pool: usize) -> i16 {
        let width = |item: &Item| {
            let counts = usize::from(item.pool) == pool && item.before != Stay::Away;
            if counts { i32::from(item.width) } else { 0 }
        };
        let mut is_live: Vec<_> = self
            .items
            .iter()
            .map(|own| own.after != Stay::Dead)
            .collect();
        let after = self.items.iter().filter(|own| own.after != Stay::Dead);
        let mut live: i32 = after.map(width).sum();
        let mut peak = live;
        for node in self.nodes.iter().rev() {
            for (items, becomes) in [(&node.defs, false), (&node.uses, true)] {
                for &item in items {
                    if std::mem::replace(&mut is_live[item as usize], becomes) != becomes {
                        live += width(&self.items[item as usize]) * if becomes { 1 } else { -1 };
                    }
                }
            }
            peak = peak.max(live);
        }
        peak.try_into().unwrap_or(i16::MAX)
    }

    /// Puts the nodes from `start` on in this order, which counts from there.
    pub fn permute(&mut self, start: usize, order: &[u32]) {
        let mut positions = vec![0; order.len()];
        for (position, &node) in (start as u32..).zip(order) {
            positions[node as usize] = position;
        }
        let nodes = order
            .iter()
            .map(|&own| self.nodes[start + own as usize].clone());
        self.nodes
            .splice(start..start + order.len(), nodes.collect::<Vec<_>>());
        for earlier in self.nodes[start..]
            .iter_mut()
            .flat_map(|own| &mut own.predecessors)
        {
            let index = (*earlier as usize).checked_sub(start);
            *earlier = index
                .and_then(|own| positions.get(own).copied())
                .unwrap_or(*earlier);
        }
    }

    /// Some of the nodes, where all that crosses their ends stays as in `intervals`.
    pub fn window(&self, range: Range<usize>, intervals: &[Interval]) -> Self {
        let mut window = Self {
            nodes: self.nodes[range.clone()].to_vec(),
            items: Vec::new(),
            capacities: self.capacities.clone(),
        };
        let mut numbers = FxHashMap::<u32, u32>::default();
        for node in &mut window.nodes {
            node.predecessors.retain(|own| *own as usize >= range.start);
            for earlier in &mut node.predecessors {
                *earlier -= range.start as u32;
            }
            for item in node.uses.iter_mut().chain(&mut node.defs) {
                *item = *numbers.entry(*item).or_insert_with(|| {
                    window.items.push(Item {
                        before: Stay::Dead,
                        after: Stay::Dead,
                        ..self.items[*item as usize]
                    });
                    window.items.len() as u32 - 1
                });
            }
        }
        for node in &mut window.nodes {
            let known = node.overwrites.iter().filter_map(|own| numbers.get(own));
            node.overwrites = known.copied().collect();
        }
        for Interval { item, gaps, stay } in intervals {
            let Some(&number) = numbers.get(item) else {
                let item = &self.items[*item as usize];
                if gaps.contains(&range.start) && *stay == Stay::Home {
                    let capacity = &mut window.capacities[usize::from(item.pool)];
                    *capacity = capacity.saturating_sub(item.width);
                }
                continue;
            };
            let own = &mut window.items[number as usize];
            if gaps.contains(&range.start) {
                own.before = *stay;
            }
            if gaps.contains(&range.end) {
                own.after = *stay;
            }
            // Its spill is paid for anyway.
            if *stay == Stay::Away && (gaps.start <= range.start || gaps.end > range.end) {
                own.spill = 0.0;
            }
        }
        window
    }
}
