//! List schedulers, for changes that are too wide for a window.

use std::cmp::Reverse;

use itertools::Itertools;
use oa_core::budget::checkpoint;

use super::stretch::{Stay, Stretch};

/// Only so many of the ready nodes compete, which keeps the time linear.
const RIVALS: usize = 256;

pub fn orders(stretch: &Stretch) -> Vec<Vec<u32>> {
    let mut all = Vec::new();
    for is_depth_first in [false, true] {
        all.push(bottom_up(stretch, is_depth_first));
        all.push(top_down(stretch, is_depth_first));
    }
    all
}

pub fn successors(stretch: &Stretch) -> Vec<Vec<u32>> {
    let mut all = vec![Vec::new(); stretch.nodes.len()];
    for (later, node) in (0..).zip(&stretch.nodes) {
        for &earlier in &node.predecessors {
            all[earlier as usize].push(later);
        }
    }
    all
}

fn width(stretch: &Stretch, item: u32) -> i32 {
    stretch.items[item as usize].width.into()
}

/// Fills the stretch from its end, with the node that makes the fewest registers live. Ties go to the
/// current order, or to the node that was ready last.
fn bottom_up(stretch: &Stretch, is_depth_first: bool) -> Vec<u32> {
    let mut awaited = successors(stretch).iter().map(Vec::len).collect_vec();
    let mut ready = awaited.iter().positions(|&own| own == 0).collect_vec();
    let items = stretch.items.iter();
    let mut is_live = items.map(|own| own.after != Stay::Dead).collect_vec();
    let mut order = Vec::new();
    loop {
        let key = |&index: &usize| {
            let node = &stretch.nodes[ready[index]];
            let born = node.uses.iter().filter(|&&own| !is_live[own as usize]);
            let ended = node.defs.iter().filter(|&&own| is_live[own as usize]);
            let growth = born.map(|&own| width(stretch, own)).sum::<i32>()
                - ended.map(|&own| width(stretch, own)).sum::<i32>();
            checkpoint(1);
            (
                growth,
                Reverse(if is_depth_first { index } else { ready[index] }),
            )
        };
        let Some(index) = (0..ready.len()).rev().take(RIVALS).min_by_key(key) else {
            order.reverse();
            return order;
        };
        let next = ready.remove(index);
        order.push(next as u32);
        for &item in &stretch.nodes[next].uses {
            is_live[item as usize] = true;
        }
        for &earlier in stretch.nodes[next].predecessors.iter().sorted() {
            awaited[earlier as usize] -= 1;
            if awaited[earlier as usize] == 0 {
                ready.push(earlier as usize);
            }
        }
    }
}

/// Keeps the current order, but puts off each node that would make more registers live until another
/// needs it. If it `is_eager`, any that makes no more live runs as soon as it can.
fn top_down(stretch: &Stretch, is_eager: bool) -> Vec<u32> {
    let successors = successors(stretch);
    let mut reads_left = stretch.reads();
    let mut is_done = vec![false; stretch.nodes.len()];
    let mut order = Vec::new();
    let growth = |node: u32, reads_left: &[u32]| {
        let node = &stretch.nodes[node as usize];
        let dies = |&&own: &&u32| {
            reads_left[own as usize] == 1 && stretch.items[own as usize].after == Stay::Dead
        };
        node.defs
            .iter()
            .map(|&own| width(stretch, own))
            .sum::<i32>()
            - node
                .uses
                .iter()
                .filter(dies)
                .map(|&own| width(stretch, own))
                .sum::<i32>()
    };
    let is_wanted = |node: u32| successors[node as usize].is_empty();
    for first in (0..stretch.nodes.len() as u32).filter(|&own| is_wanted(own)) {
        let mut pending = vec![first];
        while let Some(&next) = pending.last() {
            let node = &stretch.nodes[next as usize];
            checkpoint(node.predecessors.len());
            let undone = node
                .predecessors
                .iter()
                .filter(|&&own| !is_done[own as usize]);
            if let Some(&earlier) = undone.min() {
                pending.push(earlier);
                continue;
            }
            pending.pop();
            if std::mem::replace(&mut is_done[next as usize], true) {
                continue;
            }
            order.push(next);
            for &item in &node.uses {
                reads_left[item as usize] -= 1;
            }
            for &later in successors[next as usize].iter().rev().filter(|_| is_eager) {
                let mut predecessors = stretch.nodes[later as usize].predecessors.iter();
                if predecessors.all(|&own| is_done[own as usize]) && growth(later, &reads_left) <= 0
                {
                    pending.push(later);
                }
            }
        }
    }
    order
}
