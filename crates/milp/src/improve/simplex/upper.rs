//! The factor `U`, and its update when a column is replaced.
//!
//! Each slot is a row with one pivot. Invariant: a column's other entries are in slots of a lower
//! rank than its pivot's.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, PrimaryMap};
use smallvec::SmallVec;

use super::lower::Lower;
use super::sparse::{NOISE, Queue, SparseVector};
use super::{Column, Slot};

struct Pivot {
    column: Column,
    diagonal: f64,
    /// The column's other entries.
    above: SmallVec<[(Slot, f64); 2]>,
}

#[derive(Default)]
pub struct Upper {
    pivots: PrimaryMap<Slot, Pivot>,
    /// Each row's other entries.
    beside: PrimaryMap<Slot, SmallVec<[(Column, f64); 2]>>,
    slots: PrimaryMap<Column, PackedOption<Slot>>,
    order: Order,
    due: Queue,
    /// The slots that the last transposed solve came to, by rank, with its result before `L`.
    reach: Vec<(Slot, f64)>,
    /// Whether that solve skipped the row of a slot, because its number had cancelled.
    has_skipped: bool,
    is_reached: EntitySet<Slot>,
    /// How many entries the solves have visited.
    pub visits: usize,
}

/// Ranks with gaps, so that a slot can become the first or the last at once.
#[derive(Default)]
struct Order {
    ranks: PrimaryMap<Slot, u32>,
    /// By rank. Those that have moved since are still in here.
    slots: Vec<Slot>,
    /// The lower ranks are free.
    first: usize,
}

impl Order {
    fn make_last(&mut self, slot: Slot) {
        self.ranks[slot] = self.slots.len() as u32;
        self.slots.push(slot);
    }

    fn add_first(&mut self) {
        if self.first == 0 {
            self.renumber();
        }
        self.first -= 1;
        self.slots[self.first] = self.ranks.push(self.first as u32);
    }

    fn renumber(&mut self) {
        let ranked = (0..).zip(&self.slots).skip(self.first);
        let current = ranked.filter(|&(rank, &slot)| self.ranks[slot] == rank);
        let current: Vec<Slot> = current.map(|(_, &slot)| slot).collect();
        self.first = 64 + current.len() / 2;
        self.slots.resize(self.first, Slot::from_u32(0));
        for slot in current {
            self.make_last(slot);
        }
    }
}

impl Upper {
    pub fn add_column(&mut self) {
        self.slots.push(None.into());
    }

    pub fn clear(&mut self) {
        for pivot in self.pivots.values() {
            self.slots[pivot.column] = None.into();
        }
        self.pivots.clear();
        self.beside.clear();
        self.order = Order::default();
    }

    pub fn slot_of(&self, column: Column) -> Option<Slot> {
        self.slots[column].expand()
    }

    pub fn columns(&self) -> impl Iterator<Item = Column> {
        self.pivots.values().map(|pivot| pivot.column)
    }

    /// Adds a row before all others. Of its entries, only its pivot and those in the columns of
    /// other pivots are kept.
    pub fn add_first(&mut self, column: Column, entries: impl Iterator<Item = (Column, f64)>) {
        let slot = self.beside.push(SmallVec::new());
        let mut diagonal = 0.0;
        for (other, number) in entries {
            if other == column {
                diagonal = number;
            } else if let Some(later) = self.slot_of(other) {
                self.pivots[later].above.push((slot, number));
                self.beside[slot].push((other, number));
            }
        }
        self.slots[column] = slot.into();
        self.pivots.push(Pivot {
            column,
            diagonal,
            above: SmallVec::new(),
        });
        self.order.add_first();
        self.due.reserve(self.order.slots.len());
    }

    /// Uses the vector up.
    pub fn solve(&mut self, vector: &mut SparseVector<Slot>, result: &mut Vec<(Column, f64)>) {
        for &slot in vector.keys() {
            self.due.push(self.order.ranks[slot] as usize);
        }
        while let Some(rank) = self.due.pop_greatest() {
            let slot = self.order.slots[rank];
            if vector.get(slot).abs() <= NOISE {
                continue;
            }
            let pivot = &self.pivots[slot];
            let number = vector.get(slot) / pivot.diagonal;
            result.push((pivot.column, number));
            self.visits += 1 + pivot.above.len();
            for &(earlier, entry) in &pivot.above {
                if vector.add(earlier, -entry * number) {
                    self.due.push(self.order.ranks[earlier] as usize);
                }
            }
        }
        vector.clear();
    }

    /// The right side has each column's number in the slot of its pivot.
    pub fn solve_transposed(&mut self, vector: &mut SparseVector<Slot>) {
        self.reach.clear();
        self.has_skipped = false;
        for &slot in vector.keys() {
            self.due.push(self.order.ranks[slot] as usize);
        }
        while let Some(rank) = self.due.pop_least() {
            let slot = self.order.slots[rank];
            if vector.get(slot).abs() <= NOISE {
                self.reach.push((slot, 0.0));
                self.has_skipped |= !self.beside[slot].is_empty();
                continue;
            }
            let number = vector.get(slot) / self.pivots[slot].diagonal;
            self.reach.push((slot, number));
            self.visits += 1 + self.beside[slot].len();
            for &(column, entry) in &self.beside[slot] {
                let later = self.slots[column].unwrap();
                if vector.add(later, -entry * number) {
                    self.due.push(self.order.ranks[later] as usize);
                }
            }
        }
        vector.clear();
        for &(slot, number) in &self.reach {
            if number != 0.0 {
                vector.add(slot, number);
            }
        }
    }

    /// Replaces the column for whose row of the inverse the last transposed solve was. `spike` is
    /// the new one, with `lower` applied.
    pub fn replace(&mut self, column: Column, spike: &[(Slot, f64)], lower: &mut Lower) {
        let slot = self.reach[0].0;
        let path = self.only_path_to(spike);
        let old = &mut self.pivots[slot];
        for (earlier, _) in std::mem::take(&mut old.above) {
            take(&mut self.beside[earlier], old.column);
        }
        self.slots[old.column] = None.into();
        match path {
            Some(path) => self.permute(&path, column, spike),
            None => self.eliminate_row(slot, column, spike, lower),
        }
        if self.order.slots.len() > 4 * self.pivots.len() + 4096 {
            self.order.renumber();
        }
        self.due.reserve(self.order.slots.len());
    }

    /// From the replaced pivot to an entry of the spike, by way of rows' other entries, and
    /// backwards. If there is just one such path, the matrix is still triangular in another order.
    fn only_path_to(&mut self, spike: &[(Slot, f64)]) -> Option<Vec<Slot>> {
        if self.has_skipped {
            return None;
        }
        for &(slot, _) in &self.reach {
            self.is_reached.insert(slot);
        }
        let (mut path, mut entries) = (Vec::new(), spike);
        let is_only = loop {
            let mut reached = entries.iter().filter(|own| self.is_reached.contains(own.0));
            match (reached.next(), reached.next()) {
                (Some(&(slot, _)), None) => {
                    path.push(slot);
                    entries = &self.pivots[slot].above;
                }
                (Some(_), Some(_)) => break false,
                (None, _) => break !path.is_empty(),
            }
        };
        for &(slot, _) in &self.reach {
            self.is_reached.remove(slot);
        }
        is_only.then_some(path)
    }

    /// Each pivot of the path moves to the slot that comes next in it.
    fn permute(&mut self, path: &[Slot], column: Column, spike: &[(Slot, f64)]) {
        for pair in path.windows(2).rev() {
            let (from, to) = (pair[0], pair[1]);
            let old = &mut self.pivots[from];
            let (column, mut above) = (old.column, std::mem::take(&mut old.above));
            let diagonal = take(&mut above, to);
            take(&mut self.beside[to], column);
            above.push((from, old.diagonal));
            self.beside[from].push((column, old.diagonal));
            self.slots[column] = to.into();
            self.pivots[to] = Pivot {
                column,
                diagonal,
                above,
            };
        }
        self.insert(path[0], column, spike);
        let end = self.order.slots.len() as u32;
        for &slot in path {
            self.order.make_last(slot);
        }
        for &(slot, _) in &self.reach {
            if self.order.ranks[slot] < end {
                self.order.make_last(slot);
            }
        }
    }

    /// Forrest and Tomlin's update: later rows clear the slot's, which then comes last.
    fn eliminate_row(
        &mut self,
        slot: Slot,
        column: Column,
        spike: &[(Slot, f64)],
        lower: &mut Lower,
    ) {
        for (other, _) in std::mem::take(&mut self.beside[slot]) {
            let later = self.slots[other].unwrap();
            take(&mut self.pivots[later].above, slot);
        }
        let old_diagonal = self.pivots[slot].diagonal;
        for &(later, number) in &self.reach[1..] {
            if number != 0.0 {
                lower.push(later, slot, number * old_diagonal);
            }
        }
        let in_reach = |&(own, entry): &(Slot, f64)| {
            let rank_of = |&(slot, _): &(Slot, f64)| self.order.ranks[slot];
            let found = self
                .reach
                .binary_search_by_key(&self.order.ranks[own], rank_of);
            found.map_or(0.0, |index| entry * self.reach[index].1)
        };
        let diagonal = old_diagonal * spike.iter().map(in_reach).sum::<f64>();
        self.insert(slot, column, spike);
        self.pivots[slot].diagonal = diagonal;
        self.order.make_last(slot);
    }

    fn insert(&mut self, slot: Slot, column: Column, spike: &[(Slot, f64)]) {
        let pivot = &mut self.pivots[slot];
        pivot.column = column;
        self.slots[column] = slot.into();
        for &(other, number) in spike {
            if other == slot {
                pivot.diagonal = number;
            } else {
                pivot.above.push((other, number));
                self.beside[other].push((column, number));
            }
        }
    }
}

fn take<K: Copy + Eq>(entries: &mut SmallVec<[(K, f64); 2]>, key: K) -> f64 {
    let index = entries.iter().rposition(|own| own.0 == key);
    entries
        .swap_remove(index.expect("rows and columns agree"))
        .1
}
