//! Containers whose operations take time for what they hold, and not for what they could.

use cranelift_entity::EntityRef;

/// Smaller numbers are what rounding has left of a zero.
pub const NOISE: f64 = 1e-11;

pub struct SparseVector<K> {
    /// Not zero for any of the keys, even where a sum has cancelled.
    numbers: Vec<f64>,
    keys: Vec<K>,
}

impl<K> Default for SparseVector<K> {
    fn default() -> Self {
        Self {
            numbers: Vec::new(),
            keys: Vec::new(),
        }
    }
}

impl<K: EntityRef> SparseVector<K> {
    pub fn reserve(&mut self, count: usize) {
        if self.numbers.len() < count {
            self.numbers.resize(count, 0.0);
        }
    }

    pub fn get(&self, key: K) -> f64 {
        self.numbers[key.index()]
    }

    /// Returns whether the key is new.
    #[inline]
    pub fn add(&mut self, key: K, number: f64) -> bool {
        let own = &mut self.numbers[key.index()];
        let is_new = *own == 0.0;
        *own += number;
        if *own == 0.0 {
            *own = 1e-100;
        }
        if is_new {
            self.keys.push(key);
        }
        is_new
    }

    pub fn keys(&self) -> &[K] {
        &self.keys
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, f64)> {
        let entries = self.keys.iter().map(|&key| (key, self.get(key)));
        entries.filter(|(_, number)| number.abs() > NOISE)
    }

    pub fn clear(&mut self) {
        for key in self.keys.drain(..) {
            self.numbers[key.index()] = 0.0;
        }
    }
}

/// A set of numbers that gives up its least or its greatest.
#[derive(Default)]
pub struct Queue {
    words: Vec<u64>,
    /// A bit for each word that is not zero.
    summary: Vec<u64>,
    /// The summary is zero outside `low..high`.
    low: usize,
    high: usize,
}

impl Queue {
    pub fn reserve(&mut self, count: usize) {
        if self.words.len() * 64 < count {
            self.words.resize(count.div_ceil(64), 0);
            self.summary.resize(self.words.len().div_ceil(64), 0);
        }
    }

    #[inline]
    pub fn push(&mut self, number: usize) {
        let (word, group) = (number / 64, number / 4096);
        self.words[word] |= 1 << (number % 64);
        self.summary[group] |= 1 << (word % 64);
        if self.low == self.high {
            (self.low, self.high) = (group, group);
        }
        (self.low, self.high) = (self.low.min(group), self.high.max(group + 1));
    }

    #[inline]
    pub fn pop_least(&mut self) -> Option<usize> {
        while self.low < self.high {
            if self.summary[self.low] != 0 {
                return Some(self.take(self.low, u64::trailing_zeros));
            }
            self.low += 1;
        }
        None
    }

    #[inline]
    pub fn pop_greatest(&mut self) -> Option<usize> {
        while self.low < self.high {
            if self.summary[self.high - 1] != 0 {
                return Some(self.take(self.high - 1, u64::ilog2));
            }
            self.high -= 1;
        }
        None
    }

    #[inline]
    fn take(&mut self, group: usize, bit_of: impl Fn(u64) -> u32) -> usize {
        let word = group * 64 + bit_of(self.summary[group]) as usize;
        let bit = bit_of(self.words[word]);
        self.words[word] ^= 1 << bit;
        if self.words[word] == 0 {
            self.summary[group] ^= 1 << (word % 64);
        }
        word * 64 + bit as usize
    }
}
