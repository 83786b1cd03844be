//! A target without register numbers: places are sets of (file, width) pairs.

use std::collections::BTreeMap;

use super::super::json::{Json, entries, forms, items, text, texts};
use super::super::model::machine::Machine;
use super::super::model::target::{cost, operands};

/// One bit for each (file, width) pair.
pub type PairSet = u8;

pub struct Form {
    pub cost: u64,
    pub uses: Vec<PairSet>,
    pub defs: Vec<PairSet>,
}

pub struct Move {
    pub cost: u64,
    pub from: PairSet,
    pub to: PairSet,
    pub types: Option<Vec<String>>,
}

pub struct Swap {
    pub cost: u64,
    /// Two different pairs of one width.
    pub sides: [PairSet; 2],
}

pub struct Target {
    pub types: BTreeMap<String, PairSet>,
    /// The forms that have no empty def or use.
    pub ops: BTreeMap<String, Vec<Form>>,
    pub moves: Vec<Move>,
    pub swaps: Vec<Swap>,
    /// Every pair that some place touches.
    pub all: PairSet,
}

/// Each pair of the set, as a set of its own.
pub fn each(set: PairSet) -> impl Iterator<Item = PairSet> {
    (0..PairSet::BITS).map(|number| 1 << number).filter(move |pair| set & pair != 0)
}

impl Target {
    pub fn read(json: &Json) -> Self {
        let mut pairs = Pairs { machine: Machine::read(json, 1), seen: Vec::new() };
        let types = entries(&json["types"]).map(|(name, place)| (name.to_owned(), pairs.touched(text(place))));
        let types = types.collect();
        let ops = entries(&json["ops"]).map(|(name, op)| (name.to_owned(), pairs.forms(op))).collect();
        let (mut moves, mut swaps) = (Vec::new(), Vec::new());
        for entry in items(&json["moves"]) {
            match entry["swap"].as_str() {
                Some(place) => swaps.extend(pairs.swaps(place, cost(entry))),
                None => moves.push(Move {
                    cost: cost(entry),
                    from: pairs.touched(text(&entry["from"])),
                    to: pairs.touched(text(&entry["to"])),
                    types: entry.get("types").map(|types| texts(types).map(str::to_owned).collect()),
                }),
            }
        }
        let all = (0..pairs.seen.len()).fold(0, |set, number| set | 1 << number);
        Self { types, ops, moves, swaps, all }
    }
}

/// Numbers the pairs as places touch them.
struct Pairs {
    machine: Machine,
    /// A file's first cell, and a width.
    seen: Vec<(usize, usize)>,
}

impl Pairs {
    fn touched(&mut self, place: &str) -> PairSet {
        let mut set = 0;
        for location in self.machine.place(place) {
            let pair = (self.machine.file_start(location), location.width);
            let number = self.seen.iter().position(|&seen| seen == pair).unwrap_or_else(|| {
                self.seen.push(pair);
                self.seen.len() - 1
            });
            assert!(number < PairSet::BITS as usize, "too many pairs");
            set |= 1 << number;
        }
        set
    }

    fn forms(&mut self, op: &Json) -> Vec<Form> {
        let mut places = |list| operands(list).iter().map(|(_, place)| self.touched(place)).collect();
        (forms(op).iter())
            .map(|form| Form { cost: cost(form), uses: places(&form["uses"]), defs: places(&form["defs"]) })
            .filter(|form| !form.uses.contains(&0) && !form.defs.contains(&0))
            .collect()
    }

    fn swaps(&mut self, place: &str, cost: u64) -> Vec<Swap> {
        let set = self.touched(place);
        let width = |pair: PairSet| self.seen[pair.trailing_zeros() as usize].1;
        (each(set).flat_map(|a| each(set).map(move |b| [a, b])))
            .filter(|&[a, b]| a < b && width(a) == width(b))
            .map(|sides| Swap { cost, sides })
            .collect()
    }
}
