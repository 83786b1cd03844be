//! What an order of a stretch costs in spills, reloads and copies.
//!
//! At each read, the value has stayed in a register since its last access if there is room for it
//! all the way. That makes Belady's choices without looking ahead.

use super::stretch::{Interval, Stay, Stretch};

/// The last access of an item that is in no register.
const NEVER: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Estimate {
    pub cost: f32,
    /// The sum of the lengths of all intervals.
    pub area: u64,
}

#[derive(Clone, Copy)]
struct Progress {
    /// The last moment at which it has a register. Node `n` reads at `2n + 1`, and writes at `2n + 2`.
    last: u32,
    /// The gap after its last access.
    gap: u32,
    reads_left: u32,
    spill: f32,
    /// What it costs to stay in a register until the next read.
    toll: f32,
}

pub struct Estimator<'a> {
    stretch: &'a Stretch,
    first: Vec<Progress>,
    progress: Vec<Progress>,
    /// For each pool and moment, the registers that are free.
    room: Vec<i16>,
    moments: usize,
    sum: Estimate,
}

impl<'a> Estimator<'a> {
    pub fn new(stretch: &'a Stretch) -> Self {
        let mut first = Vec::new();
        for (item, reads) in stretch.items.iter().zip(stretch.reads()) {
            let is_away = item.before == Stay::Away;
            first.push(Progress {
                last: if is_away { NEVER } else { 0 },
                gap: 0,
                reads_left: reads + u32::from(item.after != Stay::Dead),
                spill: if is_away { 0.0 } else { item.spill },
                toll: 0.0,
            });
        }
        let moments = 2 * stretch.nodes.len() + 2;
        Self {
            stretch,
            progress: first.clone(),
            first,
            room: vec![0; moments * stretch.capacities.len()],
            moments,
            sum: Estimate { cost: 0.0, area: 0 },
        }
    }

    pub fn of_own_order(&mut self) -> Estimate {
        self.run(0..self.stretch.nodes.len() as u32, |_| {})
    }

    pub fn of(&mut self, order: &[u32]) -> Estimate {
        self.run(order.iter().copied(), |_| {})
    }

    /// In the stretch's own order.
    pub fn intervals(&mut self) -> (Estimate, Vec<Interval>) {
        let mut all = Vec::new();
        let estimate = self.run(0..self.stretch.nodes.len() as u32, |own| all.push(own));
        (estimate, all)
    }

    fn run(
        &mut self,
        order: impl Iterator<Item = u32>,
        mut note: impl FnMut(Interval),
    ) -> Estimate {
        let stretch = self.stretch;
        self.progress.copy_from_slice(&self.first);
        for (room, &capacity) in self.room.chunks_mut(self.moments).zip(&stretch.capacities) {
            room.fill(capacity);
        }
        self.sum = Estimate { cost: 0.0, area: 0 };
        let mut now = 1;
        for node in order.map(|own| &stretch.nodes[own as usize]) {
            for (&item, &fetch) in node.uses.iter().zip(&node.fetches) {
                let interval = self.arrive(item, now, fetch);
                // A read from afar takes a register only if the value then stays for the next.
                if interval.stay == Stay::Away && fetch < stretch.items[item as usize].reload {
                    self.progress[item as usize].last = now - 1;
                } else {
                    self.access(item, now);
                }
                note(interval);
            }
            let is_read_later = |&own: &u32| self.progress[own as usize].reads_left > 0;
            if let Some(&item) = node.overwrites.first()
                && node.overwrites.iter().all(is_read_later)
            {
                self.progress[item as usize].toll += stretch.items[item as usize].copy;
            }
            for &item in &node.defs {
                self.access(item, now + 1);
                self.progress[item as usize].gap = now.div_ceil(2);
            }
            now += 2;
        }
        for (number, item) in (0..).zip(&stretch.items) {
            let own = self.progress[number as usize];
            match item.after {
                Stay::Dead => {}
                Stay::Home => note(self.arrive(number, now, item.reload)),
                Stay::Away => self.sum.cost += own.spill,
            }
        }
        self.sum
    }

    fn access(&mut self, number: u32, now: u32) {
        let item = &self.stretch.items[number as usize];
        let room = &mut self.room[usize::from(item.pool) * self.moments + now as usize];
        *room = room.saturating_sub(item.width);
        self.progress[number as usize].last = now;
    }

    /// Pays for the item's way from its last access to a read.
    #[inline(always)]
    fn arrive(&mut self, number: u32, now: u32, fetch: f32) -> Interval {
        let item = &self.stretch.items[number as usize];
        let own = &mut self.progress[number as usize];
        let from = if own.last == NEVER { 0 } else { own.last };
        let base = usize::from(item.pool) * self.moments;
        let room = &mut self.room[base + from as usize + 1..base + now as usize];
        let fits = |part: &[i16]| part.iter().fold(i16::MAX, |a, &b| a.min(b)) >= item.width;
        let stays = own.last != NEVER && own.toll < fetch + own.spill && room.rchunks(64).all(fits);
        own.reads_left -= 1;
        if own.last != NEVER {
            self.sum.area += u64::from(now - from) * item.width as u64;
        }
        if stays {
            for free in room {
                *free = free.wrapping_sub(item.width);
            }
            self.sum.cost += std::mem::take(&mut own.toll);
        } else {
            self.sum.cost += fetch + std::mem::take(&mut own.spill);
            own.toll = item.reload - fetch;
        }
        Interval {
            item: number,
            gaps: std::mem::replace(&mut own.gap, now.div_ceil(2)) as usize
                ..now.div_ceil(2) as usize,
            stay: if stays { Stay::Home } else { Stay::Away },
        }
    }
}
