//! All that the rounds have learnt: where the model looks closely, and its cuts.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use oa_certificate::Flaw;
use oa_certificate::format::{Cells, Instruction, Point};
use oa_core::program::{Origin, Value};
use oa_core::target::{Place, RegisterSet};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cuts::Chain;
use crate::domains::{Domains, registers};
use crate::hint::Hint;
use crate::liveness::ingredients;
use crate::network::Network;
use crate::points::{self, after, before};
use crate::subject::{Subject, index};

/// An operand that is confined to so few registers has a row about their capacity from the start.
const FEW_REGISTERS: u32 = 4;

#[derive(Default)]
pub struct Watched {
    pub stations: BTreeSet<Point>,
    /// The uses that have a station only if something could have changed since the one before.
    pub plain_uses: BTreeSet<Point>,
    /// The points with rows about capacity that count the value by a lowest station.
    crowded: BTreeSet<Point>,
    /// Whether the model counts its copies.
    pub is_counted: bool,
    /// Sets of zones that have rows about their sources, besides those of the domain's family.
    pub sources: BTreeSet<u64>,
    pub network: Network,
    is_current: bool,
}

impl Watched {
    fn all_stations(&self) -> BTreeSet<Point> {
        let (mut stations, mut previous) = (self.stations.clone(), None);
        for &point in &self.plain_uses {
            let since = previous.filter(|own: &Point| own.0 == point.0);
            let is_quiet = since.is_some_and(|since| {
                let between = Point(since.0, since.1 + 1)..point;
                self.stations
                    .range(between.clone())
                    .chain(self.crowded.range(between))
                    .next()
                    .is_none()
            });
            if !is_quiet {
                stations.insert(point);
            }
            previous = Some(point);
        }
        stations
    }
}

pub struct Focus<'a> {
    pub subject: &'a Subject<'a>,
    pub hint: Hint,
    pub domains: Domains,
    values: Vec<Watched>,
    /// The pools that have rows about capacity at each point.
    pub limits: BTreeMap<Point, BTreeSet<usize>>,
    pub cuts: Vec<Chain>,
    known_cuts: FxHashSet<Chain>,
    homes: FxHashMap<Value, &'a Place>,
    /// Whether whole gaps are charged, and so every point is a station.
    pub charges_gaps: bool,
    /// How often something was added.
    pub changes: usize,
    /// Whether the last round has not raised the bound.
    pub is_stalled: bool,
    /// The relations whose rows cannot fail. In a large file that takes long to find out.
    pub idle_relations: RefCell<FxHashSet<u64>>,
}

impl<'a> Focus<'a> {
    pub fn new(subject: &'a Subject<'a>, hint: Hint) -> Result<Self, Flaw> {
        let program = subject.program;
        let mut focus = Self {
            subject,
            hint,
            domains: Domains::new(subject)?,
            values: program.values.keys().map(|_| Watched::default()).collect(),
            limits: BTreeMap::new(),
            cuts: Vec::new(),
            known_cuts: FxHashSet::default(),
            homes: FxHashMap::default(),
            charges_gaps: false,
            changes: 0,
            is_stalled: false,
            idle_relations: Default::default(),
        };
        for value in program.values.keys() {
            focus.station(value, points::origin(program, value));
            focus.follow_ingredients(value);
            if subject.has_registers() {
                focus.follow_frozen_files(value);
            }
        }
        for (edge, data) in &program.edges {
            let heirs = subject.live_at(points::entry(data.to));
            let supplied =
                heirs.filter_map(|heir| Some((program.before_binding(edge, heir)?, heir)));
            for (value, heirs) in supplied.into_group_map().into_iter().sorted() {
                if heirs != [value] || program.blocks[data.to].params.contains(&value) {
                    focus.station(value, points::edge_end(program, edge));
                }
                if heirs.len() > 1 && subject.has_registers() {
                    focus.station(value, points::entry(data.to));
                    focus.count(value);
                }
            }
        }
        for &at in &subject.instructions {
            focus.watch_uses(at);
        }
        if subject.has_registers() {
            focus.watch_clobbers();
            focus.watch_small_places()?;
        }
        Ok(focus)
    }

    pub fn of(&self, value: Value) -> &Watched {
        &self.values[index(value)]
    }

    /// Does nothing where the value is dead.
    pub fn station(&mut self, value: Value, point: Point) {
        let watched = &mut self.values[index(value)];
        if self.subject.is_live(value, point) && watched.stations.insert(point) {
            watched.is_current = false;
            self.changes += 1;
        }
    }

    pub fn crowd(&mut self, value: Value, point: Point) {
        let watched = &mut self.values[index(value)];
        if !watched.stations.contains(&point) && watched.crowded.insert(point) {
            watched.is_current = false;
            self.changes += 1;
        }
    }

    pub fn limit(&mut self, point: Point, pool: usize) {
        self.changes += usize::from(self.limits.entry(point).or_default().insert(pool));
    }

    /// A parameter's copies are counted only as well as its arguments'.
    pub fn count(&mut self, value: Value) {
        let (program, mut pending) = (self.subject.program, vec![value]);
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut self.values[index(value)].is_counted, true) {
                continue;
            }
            self.changes += 1;
            if let Origin::Param(block, position) = program.values[value].origin {
                let edges = program.blocks[block].incoming.iter();
                pending.extend(edges.filter_map(|&edge| program.edges[edge].args[position]));
            }
        }
    }

    pub fn add_source(&mut self, value: Value, zones: u64) {
        self.changes += usize::from(self.values[index(value)].sources.insert(zones));
    }

    pub fn add_cut(&mut self, cut: Chain) {
        if self.known_cuts.insert(cut.clone()) {
            self.cuts.push(cut);
            self.changes += 1;
        }
    }

    /// Only whole gaps show that a lone copy pays more than its share of a swap or a group move.
    /// Returns whether that is new, and could matter.
    pub fn charge_gaps(&mut self) -> bool {
        if self.charges_gaps || self.subject.target.moves.values().all(|mv| mv.is_copy()) {
            return false;
        }
        self.charges_gaps = true;
        for value in self.subject.program.values.keys() {
            for point in self.subject.range(value).points(self.subject.program) {
                self.station(value, point);
            }
        }
        true
    }

    /// The cells of a value in which every location has a register of the pool.
    pub fn cells_in(&self, value: Value, pool: usize) -> Cells {
        let (pool, all) = (&self.domains.pools[pool], &self.subject.locations.all);
        let cells = self.domains.of(value).cells.iter();
        cells
            .positions(|cell| cell.ones().all(|own| pool.overlaps(all[own])))
            .collect()
    }

    pub fn update_networks(&mut self) {
        for (value, watched) in self.subject.program.values.keys().zip(&mut self.values) {
            if !std::mem::replace(&mut watched.is_current, true) {
                watched.network = Network::new(
                    self.subject,
                    value,
                    &watched.all_stations(),
                    &watched.crowded,
                );
            }
        }
    }

    /// A rematerialisation and what it reads need the same routes.
    fn follow_ingredients(&mut self, value: Value) {
        let Subject {
            target, program, ..
        } = self.subject;
        for used in ingredients(target, program, value) {
            for point in self.subject.range(value).points(program) {
                self.station(value, point);
                self.station(used, point);
            }
        }
    }

    /// No route has both code that is frozen and code that is not.
    fn follow_frozen_files(&mut self, value: Value) {
        let (program, range) = (self.subject.program, self.subject.range(value));
        for (&block, ends) in &range.blocks {
            let frozen = &program.blocks[points::block_of(Point(block, 0))].frozen;
            let changes = frozen.iter().tuple_windows().positions(|(a, b)| a != b);
            let ends = ends
                .iter()
                .filter(|_| !frozen.is_empty())
                .map(|&own| Point(block, own));
            for point in changes
                .map(|own| after(Instruction(block, own)))
                .chain(ends)
            {
                self.station(value, point);
            }
        }
        for &edge in &range.edges {
            if !program.edges[edge].frozen.is_empty() {
                self.isolate_edge(value, points::edge_end(program, edge));
            }
        }
    }

    /// Gives the edge that ends at the point a route of its own.
    pub fn isolate_edge(&mut self, value: Value, point: Point) {
        self.station(
            value,
            points::end(self.subject.program, points::block_of(point)),
        );
        self.station(value, point);
    }

    /// Whether the place is that of the first of the value's operands that has many locations.
    fn is_home(&mut self, value: Value, place: &'a Place) -> bool {
        let is_large = place.len() > FEW_REGISTERS.into() || !self.subject.has_registers();
        is_large && *self.homes.entry(value).or_insert(place) == place
    }

    fn watch_uses(&mut self, at: Instruction) {
        let data = self.subject.inst(at);
        let forms = &self.subject.op(at).forms;
        let cheapest = forms
            .iter()
            .min_by_key(|form| form.cost)
            .expect("an op has a form");
        let pairs = forms
            .iter()
            .flat_map(|form| self.subject.pairs(form))
            .collect_vec();
        for (operand, value) in (data.defs.len()..).zip(&data.uses) {
            let Some(value) = *value else { continue };
            let is_related = pairs.iter().any(|pair| pair.contains(&operand));
            if is_related || !self.is_home(value, cheapest.place(operand)) {
                self.station(value, before(at));
            } else {
                self.values[index(value)].plain_uses.insert(before(at));
            }
        }
        for (operand, &value) in data.defs.iter().enumerate() {
            if !self.subject.op(at).pure && self.is_home(value, cheapest.place(operand)) {
                self.values[index(value)].plain_uses.insert(after(at));
            }
        }
        for form in &self.subject.op(at).forms {
            let ties = self.subject.ties(form).into_iter();
            let tied = ties.filter_map(|[_, operand]| data.operand_value(operand));
            for (value, count) in tied.counts().into_iter().sorted() {
                if count > 1 || self.subject.is_live(value, after(at)) {
                    self.station(value, after(at));
                    self.count(value);
                }
            }
        }
    }

    /// After a clobber a value has a station, unless its last one in the block was after the same.
    fn watch_clobbers(&mut self) {
        let subject = self.subject;
        let clobbers = |at: Instruction| subject.op(at).forms.iter().map(|form| &form.clobbers);
        for &at in &subject.instructions {
            if clobbers(at).all(|own| own.is_empty()) {
                continue;
            }
            let is_sure = clobbers(at).all_equal() && !subject.op(at).pure;
            for value in subject.survivors(at) {
                let watched = self.of(value);
                let since = Point(at.0, 0)..after(at);
                let last = [&watched.stations, &watched.plain_uses]
                    .map(|own| own.range(since.clone()).next_back());
                let last = last.into_iter().flatten().max();
                let repeats = last
                    .and_then(|&point| points::beside(subject.program, point))
                    .is_some_and(|(other, is_before)| {
                        let is_def = subject.inst(other).defs.contains(&value);
                        !is_before && !is_def && is_sure && clobbers(other).eq(clobbers(at))
                    });
                let numbered = self
                    .domains
                    .of(value)
                    .union(self.domains.of(value).numbered);
                let is_hit =
                    |own: usize| clobbers(at).any(|set| set.overlaps(subject.locations.all[own]));
                if !repeats && numbered.ones().any(is_hit) {
                    self.station(value, after(at));
                }
            }
            // The survivors compete for what is spared.
            for pool in 0..self.domains.pools.len() {
                let registers = &self.domains.pools[pool];
                let is_spared = subject
                    .op(at)
                    .forms
                    .iter()
                    .all(|own| !oa_certificate::destroyed(own).meets(registers));
                let in_its_file = |own: &RegisterSet| {
                    own.runs()
                        .iter()
                        .any(|run| run.file == registers.runs()[0].file)
                };
                if is_spared
                    && !self.domains.atoms.contains(&pool)
                    && clobbers(at).all(in_its_file)
                    && self.domains.spared.contains(&pool)
                {
                    self.limit(after(at), pool);
                }
            }
        }
    }

    fn watch_small_places(&mut self) -> Result<(), Flaw> {
        let subject = self.subject;
        for &at in &subject.instructions {
            for form in &subject.op(at).forms {
                for operand in 0..form.operands.len() {
                    if form.place(operand).len() > FEW_REGISTERS.into() {
                        continue;
                    }
                    let pool = registers(subject, &*subject.locations.allowed(form, operand)?);
                    if pool.is_empty() || pool.len() > FEW_REGISTERS {
                        continue;
                    }
                    let pool = self.domains.pool(pool);
                    let point = if form.uses().contains(&operand) {
                        before(at)
                    } else {
                        after(at)
                    };
                    let may_be_there = |&value: &Value| !self.cells_in(value, pool).is_empty();
                    let rivals = subject.live_at(point).filter(may_be_there).collect_vec();
                    if rivals.len() > 1 {
                        self.limit(point, pool);
                        for value in rivals {
                            self.station(value, point);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
