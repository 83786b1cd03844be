//! All allowed orders, the nearest to the given one first.

use std::rc::Rc;

use oa_core::program::Program;
use rustc_hash::FxHashSet;

use super::{Dependences, Order};

/// A breadth-first search over swaps of neighbours. Any allowed order can be sorted back into the
/// given one by such swaps, each of which is allowed, so the search reaches them all.
pub struct Nearest<'a> {
    program: &'a Program,
    dependences: &'a Dependences,
    found: Vec<Rc<Order>>,
    seen: FxHashSet<Rc<Order>>,
    /// The order whose neighbours come next, and the position of the next swap.
    parent: usize,
    position: usize,
}

impl<'a> Nearest<'a> {
    /// It leaves out the given order itself.
    pub fn new(program: &'a Program, dependences: &'a Dependences) -> Self {
        let given = Rc::new(super::given(program));
        Self {
            program,
            dependences,
            seen: [given.clone()].into_iter().collect(),
            found: vec![given],
            parent: 0,
            position: 0,
        }
    }
}

impl Iterator for Nearest<'_> {
    type Item = Order;

    fn next(&mut self) -> Option<Order> {
        loop {
            let (parent, position) = (self.found.get(self.parent)?, self.position);
            let Some(&[first, second]) = parent.get(position..position + 2) else {
                (self.parent, self.position) = (self.parent + 1, 0);
                continue;
            };
            self.position += 1;
            // Swapping a pair back only leads nearer, to an order that is found already.
            if first > second || !self.dependences.may_swap(self.program, first, second) {
                continue;
            }
            let mut order = parent.to_vec();
            order.swap(position, position + 1);
            let order = Rc::new(order);
            if self.seen.insert(order.clone()) {
                self.found.push(order.clone());
                return Some(order.to_vec());
            }
        }
    }
}
