//! Every way to cut the files into disjoint locations, as a flow through spans of registers.
//!
//! Take any boundary inside a span. A layout either leaves it clear, and is a layout of each side, or has one
//! location across it, and is that location and a layout of what remains on each side. Spans that offer the same
//! locations at the same offsets are one node, and a variable counts how many of them are divided in each way.
//! Cutting near the middle thus describes a regular file in a size logarithmic in its length. Spans only get shorter,
//! so any whole flow unfolds into a layout.

use std::hash::{Hash, Hasher};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::budget::{Budget, Stopped};
use crate::solver::{Formula, Sum};
use crate::target::Location;

/// Roughly what a solver needs for one division.
const DIVISION_BYTES: usize = 1500;

/// A location, seen from its first register.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Offer {
    width: usize,
    /// An index into `Layouts::takers`.
    takers: usize,
}

pub struct Layouts {
    /// The distinct sets of places that have some location in common.
    takers: Vec<Vec<usize>>,
    /// The distinct lists of locations that start at some register.
    offers: Vec<Vec<Offer>>,
    /// For each file and register, an index into `offers`.
    files: Vec<Vec<usize>>,
    /// A bound on the number of divisions if every span is cut after its first register.
    linear_size: usize,
}

/// A run of registers, compared by what they offer. Locations that overrun its end are not in it.
#[derive(Clone, Copy, Eq)]
struct Span<'a>(&'a [usize]);

impl PartialEq for Span<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0) || self.0 == other.0
    }
}

/// Spans are long and many, so only their beginnings are hashed.
impl Hash for Span<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.0.len(), &self.0[..self.0.len().min(64)]).hash(hasher);
    }
}

/// One way to divide a span: two shorter ones, and perhaps a location between them.
struct Division {
    span: usize,
    sides: [usize; 2],
    takers: Option<usize>,
}

struct Network<'a> {
    spans: Distinct<Span<'a>>,
    /// The spans that are whole files.
    roots: Vec<usize>,
    divisions: Vec<Division>,
}

impl Layouts {
    /// Each item lists the locations of one place.
    pub fn new(places: impl Iterator<Item = impl Iterator<Item = Location>>) -> Self {
        let listed = places.enumerate().flat_map(|(taker, place)| place.map(move |location| (location, taker)));
        let listed = listed.sorted_unstable().dedup().collect_vec();
        let (mut takers, mut offers) = (Distinct::default(), Distinct::default());
        let nothing = offers.number(Vec::new());
        let (mut files, mut linear_size) = (Vec::new(), 0);
        for in_file in listed.chunk_by(|a, b| a.0.file == b.0.file) {
            let end = in_file.iter().map(|(location, _)| location.end()).max().unwrap_or(0);
            let mut file = vec![nothing; end as usize];
            for at_register in in_file.chunk_by(|a, b| a.0.start == b.0.start) {
                let offer = |alike: &[(Location, usize)]| Offer {
                    width: alike[0].0.width as usize,
                    takers: takers.number(alike.iter().map(|&(_, taker)| taker).collect_vec()),
                };
                let offered = at_register.chunk_by(|a, b| a.0 == b.0).map(offer).collect_vec();
                linear_size += offered.len();
                file[at_register[0].0.start as usize] = offers.number(offered);
            }
            linear_size += file.len();
            files.push(file);
        }
        Self { takers: takers.items, offers: offers.items, files, linear_size }
    }

    /// Adds a layout of every file to the formula. Returns, for each set of places, how many of the layout's
    /// locations belong to exactly those.
    pub fn encode(&self, formula: &mut Formula, budget: &Budget) -> Result<Vec<(&[usize], Sum)>, Stopped> {
        // Wide unaligned locations or irregular files leave so many distinct halves that a plain path is smaller.
        let Network { spans, roots, divisions } = match self.network(|span| self.middle(span), budget) {
            Ok(halved) => halved,
            Err(Stopped) => self.network(|_| 1, budget)?,
        };
        let registers: usize = self.files.iter().map(Vec::len).sum();
        let mut arising = vec![Sum::default(); spans.items.len()];
        let mut divided = arising.clone();
        let mut locations = vec![Sum::default(); self.takers.len()];
        roots.into_iter().for_each(|root| arising[root] += 1);
        for Division { span, sides, takers } in divisions {
            let times = formula.count((registers / spans.items[span].0.len()) as u32);
            divided[span] += times;
            sides.into_iter().for_each(|side| arising[side] += times);
            takers.into_iter().for_each(|takers| locations[takers] += times);
        }
        // Conservation: a span is divided no more often than it arises.
        divided.into_iter().zip(arising).for_each(|(divided, arising)| formula.at_most(divided, arising));
        Ok(self.takers.iter().map(Vec::as_slice).zip(locations).collect())
    }

    /// Divides every span at the boundary that `cut` picks. Stops on outgrowing `linear_size` or the budget.
    fn network(&self, cut: impl Fn(Span) -> usize, budget: &Budget) -> Result<Network<'_>, Stopped> {
        let mut spans = Distinct::default();
        let roots = self.files.iter().map(|file| spans.number(Span(file))).collect();
        let mut divisions = Vec::new();
        let mut next = 0;
        while let Some(&span) = spans.items.get(next) {
            let mut divide = |left: usize, right: usize, takers| {
                let sides = [&span.0[..left], &span.0[right..]].map(|side| spans.number(Span(side)));
                divisions.push(Division { span: next, sides, takers });
            };
            if span.0.len() > 1 {
                let cut = cut(span);
                divide(cut, cut, None);
                for (start, offer) in self.locations(span, cut).filter(|(start, offer)| start + offer.width > cut) {
                    divide(start, start + offer.width, Some(offer.takers));
                }
            } else {
                self.locations(span, 1).for_each(|(_, offer)| divide(0, 1, Some(offer.takers)));
            }
            if divisions.len() > self.linear_size {
                return Err(Stopped);
            }
            budget.afford(divisions.len() * DIVISION_BYTES)?;
            next += 1;
        }
        Ok(Network { spans, roots, divisions })
    }

    /// The boundary in the span's middle half that the fewest locations cross, and of those the most central.
    fn middle(&self, span: Span) -> usize {
        let length = span.0.len();
        let mut changes = vec![0; length + 1];
        for (start, offer) in self.locations(span, length) {
            changes[start + 1] += 1;
            changes[start + offer.width] -= 1;
        }
        let crossings = changes.into_iter().scan(0i64, |crossing, change| {
            *crossing += change;
            Some(*crossing)
        });
        let central = crossings.enumerate().filter(|&(cut, _)| cut.min(length - cut) >= length.div_ceil(4));
        central.min_by_key(|&(cut, crossing)| (crossing, cut.abs_diff(length / 2))).map_or(1, |(cut, _)| cut)
    }

    /// The locations within a span that start before `limit`, with their offsets.
    fn locations(&self, span: Span, limit: usize) -> impl Iterator<Item = (usize, Offer)> {
        let registers = span.0.iter().take(limit).enumerate();
        let offered =
            registers.flat_map(|(start, &offers)| self.offers[offers].iter().map(move |&offer| (start, offer)));
        offered.filter(move |(start, offer)| start + offer.width <= span.0.len())
    }
}

/// Numbers things in the order in which they first appear.
struct Distinct<T> {
    items: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}
