//! The names of a function's values: one for each lane of a virtual register, and for each write of
//! a physical one.

use std::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, entity_impl};

use super::geometry::Bank;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u32);
entity_impl!(Name);

pub struct NameData {
    pub text: String,
    pub bank: Bank,
    /// How much of its register a move has to carry.
    pub bytes: u32,
}

#[derive(Default)]
pub struct Names {
    pub all: PrimaryMap<Name, NameData>,
    by_text: BTreeMap<String, Name>,
    copies: Vec<(Name, Name)>,
}

impl Names {
    pub fn named(&mut self, text: String, bank: Bank, bytes: u32) -> Name {
        *self
            .by_text
            .entry(text.clone())
            .or_insert_with(|| self.all.push(NameData { text, bank, bytes }))
    }

    /// A name that no other has.
    pub fn fresh(&mut self, stem: &str, bank: Bank) -> Name {
        self.named(format!("${stem}.{}", self.all.len()), bank, 0)
    }

    /// The name that a value of the SSA form is a version of.
    pub fn of_value(&self, value_name: &str) -> Name {
        self.by_text[value_name
            .split_once('@')
            .map_or(value_name, |(name, _)| name)]
    }

    pub fn need(&mut self, name: Name, bytes: u32) {
        self.all[name].bytes = self.all[name].bytes.max(bytes);
    }

    pub fn note_copy(&mut self, to: Name, from: Name) {
        self.copies.push((to, from));
    }

    /// A value keeps all that any copy of it is read as. Code relies on that where the hardware
    /// zeroes an upper half.
    ///
    /// In big-endian memory, a narrower reload would get the wrong end. So there all copies of a
    /// value need the same.
    pub fn spread_needs(&mut self, is_big_endian: bool) {
        if is_big_endian {
            let reversed = Vec::from_iter(self.copies.iter().map(|&(to, from)| (from, to)));
            self.copies.extend(reversed);
        }
        let mut is_changed = true;
        while std::mem::take(&mut is_changed) {
            for &(to, from) in self.copies.iter().rev() {
                if self.all[from].bytes < self.all[to].bytes {
                    (self.all[from].bytes, is_changed) = (self.all[to].bytes, true);
                }
            }
        }
    }
}
