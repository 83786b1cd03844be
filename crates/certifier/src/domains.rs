//! Chooses the zones and cells of each value, the pools, and the atoms of saves.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_certificate::format::{Cell, Cells, FileRef, MOST_CELLS};
use oa_certificate::{Flaw, destroyed};
use oa_core::budget::checkpoint;
use oa_core::program::Value;
use oa_core::target::{Location, RegisterSet, TypeId};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::subject::{Subject, index};

/// A set of locations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SetId(usize);

/// The values that parameters join, and the ties that every form has. They have one domain.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Web {
    types: BTreeSet<Option<TypeId>>,
    /// Those of its operands.
    places: BTreeSet<SetId>,
    /// Those into which it can be rematerialised. They divide zones.
    remats: BTreeSet<SetId>,
    /// Further sets that divide its cells.
    dividers: Vec<SetId>,
}

pub struct Domain {
    pub cells: Vec<FixedBitSet>,
    pub zones: Vec<Cells>,
    /// The zones outside memory.
    pub banks: Cells,
    /// The cells whose locations have numbers.
    pub numbered: Cells,
    pub declared: Vec<Vec<Cell>>,
    /// The cells, the zones, the banks and all together, each once.
    pub family: Vec<Cells>,
}

impl Domain {
    pub fn all(&self) -> Cells {
        (0..self.cells.len()).collect()
    }

    pub fn meeting(&self, set: &FixedBitSet) -> Cells {
        self.cells
            .iter()
            .positions(|own| !own.is_disjoint(set))
            .collect()
    }

    pub fn union(&self, cells: Cells) -> FixedBitSet {
        let mut union = FixedBitSet::new();
        for cell in cells.iter() {
            union.union_with(&self.cells[cell]);
        }
        union
    }

    pub fn zone_of(&self, cell: usize) -> Cells {
        let found = self.zones.iter().find(|zone| zone.meets(Cells::only(cell)));
        found.copied().unwrap_or_default()
    }

    /// The fewest sets of the family that make up some zones.
    pub fn cover(&self, mut cells: Cells) -> Vec<Cells> {
        let mut cover = Vec::new();
        for &set in self.family.iter().rev() {
            if set.is_within(cells) {
                cover.push(set);
                cells = cells & !set;
            }
        }
        cover
    }
}

pub struct Domains {
    sets: Vec<Rc<FixedBitSet>>,
    set_ids: FxHashMap<Rc<FixedBitSet>, SetId>,
    /// By value, and last for the operands without one.
    web_of: Vec<usize>,
    webs: BTreeMap<usize, Web>,
    known: FxHashMap<Web, usize>,
    pub all: Vec<Domain>,
    domain_of_web: FxHashMap<usize, usize>,
    pub pools: Vec<RegisterSet>,
    /// Positions in `pools`. No capacity is stated for them.
    pub atoms: Vec<usize>,
    /// Those that are what a clobber spares of a zone.
    pub spared: BTreeSet<usize>,
}

impl Domains {
    pub fn new(subject: &Subject) -> Result<Self, Flaw> {
        let count = subject.program.values.len();
        let mut own = Self {
            sets: Vec::new(),
            set_ids: FxHashMap::default(),
            web_of: webs(subject)
                .into_labeling()
                .into_iter()
                .chain([count])
                .collect(),
            webs: BTreeMap::new(),
            known: FxHashMap::default(),
            all: Vec::new(),
            domain_of_web: FxHashMap::default(),
            pools: Vec::new(),
            atoms: Vec::new(),
            spared: BTreeSet::new(),
        };
        own.web(None).types.insert(None);
        for (value, data) in &subject.program.values {
            own.web(Some(value)).types.insert(data.ty);
        }
        let clobbers = own.note_operands(subject)?;
        // The first domain is that of the operands without a value.
        for web in own.webs.keys().rev().copied().collect_vec() {
            own.find_domain(subject, web)?;
        }
        if subject.has_registers() {
            own.find_pools(subject, &clobbers);
            own.find_atoms(subject, &clobbers);
        }
        Ok(own)
    }

    pub fn intern(&mut self, set: Rc<FixedBitSet>) -> SetId {
        checkpoint(1 + set.len() / 256);
        *self.set_ids.entry(set).or_insert_with_key(|set| {
            self.sets.push(Rc::clone(set));
            SetId(self.sets.len() - 1)
        })
    }

    pub fn set(&self, id: SetId) -> &FixedBitSet {
        &self.sets[id.0]
    }

    fn web_of(&self, value: Option<Value>) -> usize {
        self.web_of[value.map_or(self.web_of.len() - 1, index)]
    }

    fn web(&mut self, value: Option<Value>) -> &mut Web {
        let web = self.web_of(value);
        self.webs.entry(web).or_default()
    }

    pub fn id(&self, value: Option<Value>) -> usize {
        self.domain_of_web[&self.web_of(value)]
    }

    pub fn of(&self, value: impl Into<Option<Value>>) -> &Domain {
        &self.all[self.id(value.into())]
    }

    /// Returns whether the value has more cells for it.
    pub fn divide(&mut self, subject: &Subject, value: Value, set: SetId) -> Result<bool, Flaw> {
        let before = self.of(value).cells.len();
        if self.web(Some(value)).dividers.contains(&set) {
            return Ok(false);
        }
        self.web(Some(value)).dividers.push(set);
        self.find_domain(subject, self.web_of(Some(value)))?;
        Ok(self.of(value).cells.len() > before)
    }

    pub fn pool(&mut self, registers: RegisterSet) -> usize {
        let is_it =
            |(pool, own): (usize, &RegisterSet)| *own == registers && !self.atoms.contains(&pool);
        let known = self.pools.iter().enumerate().position(is_it);
        known.unwrap_or_else(|| {
            self.pools.push(registers);
            self.pools.len() - 1
        })
    }

    /// Returns the distinct clobbers, each with the locations that it hits.
    fn note_operands(&mut self, subject: &Subject) -> Result<BTreeMap<RegisterSet, SetId>, Flaw> {
        let (mut clobbers, mut places) = (BTreeMap::new(), FxHashMap::default());
        for &at in &subject.instructions {
            let (data, op) = (subject.inst(at), subject.op(at));
            for (number, form) in op.forms.iter().enumerate() {
                for operand in 0..form.operands.len() {
                    let key = (data.op, number, operand);
                    if let Entry::Vacant(entry) = places.entry(key) {
                        entry.insert(self.intern(subject.locations.allowed(form, operand)?));
                    }
                    let web = self.web(data.operand_value(operand));
                    web.places.insert(places[&key]);
                    web.remats
                        .extend((op.pure && operand == 0).then_some(places[&key]));
                }
                for quota in form.quotas() {
                    let counted = self.intern(subject.locations.of_place(&quota.place)?);
                    for &operand in &quota.operands {
                        self.add_divider(data.operand_value(operand), counted);
                    }
                }
                if form.clobbers.is_empty() || !subject.has_registers() {
                    continue;
                }
                let destroyed = destroyed(form);
                if !clobbers.contains_key(&destroyed) {
                    let hit = self.intern(Rc::new(touching(subject, &destroyed)));
                    clobbers.insert(destroyed.clone(), hit);
                }
                for value in subject.survivors(at) {
                    self.add_divider(Some(value), clobbers[&destroyed]);
                }
            }
        }
        // Who is in a register that needs a frame, or that raises the occupancy, has to be known.
        for (file, data) in subject
            .target
            .files
            .iter()
            .filter(|_| subject.has_registers())
        {
            for &(first, _) in &data.occupancy_costs {
                let above = [subject.target.registers_after(file, first)]
                    .into_iter()
                    .collect();
                self.pool(above);
            }
        }
        Ok(clobbers)
    }

    fn add_divider(&mut self, value: Option<Value>, set: SetId) {
        let dividers = &mut self.web(value).dividers;
        if !dividers.contains(&set) {
            dividers.push(set);
        }
    }

    fn find_domain(&mut self, subject: &Subject, web: usize) -> Result<(), Flaw> {
        let data = self.webs[&web].clone();
        if !self.known.contains_key(&data) {
            let domain = self.domain(subject, &data)?;
            let same = self
                .all
                .iter()
                .position(|own| own.declared == domain.declared);
            self.known
                .insert(data.clone(), same.unwrap_or(self.all.len()));
            self.all.extend(same.is_none().then_some(domain));
        }
        self.domain_of_web.insert(web, self.known[&data]);
        Ok(())
    }

    /// The locations that no move tells apart, as far as the web's operands can be reached from them.
    fn zones(&self, subject: &Subject, web: &Web) -> Result<Vec<FixedBitSet>, Flaw> {
        let Subject {
            locations, target, ..
        } = subject;
        let mut lanes = Vec::new();
        for mv in target
            .moves
            .values()
            .filter(|mv| web.types.iter().any(|&ty| mv.carries(ty)))
        {
            for lane in mv.lanes() {
                let [from, to] =
                    [lane.from, lane.to].map(|own| locations.of_place(mv.form.place(own)));
                lanes.push([from?, to?]);
            }
        }
        let mut zones = Vec::new();
        let mut start = 0;
        for bank in locations
            .all
            .chunk_by(|a, b| (a.file, a.width) == (b.file, b.width))
        {
            let mut zone = FixedBitSet::with_capacity(locations.all.len());
            zone.insert_range(start..start + bank.len());
            start += bank.len();
            zones.push(zone);
        }
        // Only a parameter that nothing but `_` reaches can lack its web's type.
        let mut admitted = FixedBitSet::new();
        for &ty in web.types.iter().flatten() {
            let place = locations.of_place(&target.types[ty].place)?;
            admitted.union_with(&place);
            split(&mut zones, &place);
        }
        zones.retain(|zone| web.types.iter().all(Option::is_none) || !zone.is_disjoint(&admitted));
        let remats = web.remats.iter().map(|&set| &self.sets[set.0]);
        for set in lanes.iter().flatten().chain(remats) {
            split(&mut zones, set);
        }

        let is_an_operands = |zone: &mut FixedBitSet| {
            web.places
                .iter()
                .any(|&set| !zone.is_disjoint(self.set(set)))
        };
        let mut found = zones.extract_if(.., is_an_operands).collect_vec();
        let mut next = 0;
        while let Some(zone) = found.get(next).cloned() {
            for [from, _] in lanes.iter().filter(|[_, to]| !to.is_disjoint(&zone)) {
                found.extend(zones.extract_if(.., |own| !own.is_disjoint(from)));
            }
            next += 1;
        }
        found.sort_by_key(FixedBitSet::minimum);
        found.truncate(MOST_CELLS);
        Ok(found)
    }

    fn domain(&self, subject: &Subject, web: &Web) -> Result<Domain, Flaw> {
        let mut zones = self
            .zones(subject, web)?
            .into_iter()
            .map(|zone| vec![zone])
            .collect_vec();
        for &set in web.places.iter().chain(&web.dividers) {
            let mut finer = zones.clone();
            for cells in &mut finer {
                split(cells, self.set(set));
            }
            if finer.iter().map(Vec::len).sum::<usize>() <= MOST_CELLS {
                zones = finer;
            }
        }
        let mut domain = Domain {
            cells: Vec::new(),
            zones: Vec::new(),
            banks: Cells::NONE,
            numbered: Cells::NONE,
            declared: Vec::new(),
            family: Vec::new(),
        };
        for mut cells in zones {
            cells.sort_by_key(FixedBitSet::minimum);
            let zone = (domain.cells.len()..domain.cells.len() + cells.len()).collect();
            let file = subject.locations.all[cells[0].minimum().unwrap_or(0)].file;
            if !subject.target.files[file].memory {
                domain.banks = domain.banks | zone;
            }
            if subject.locations.is_numbered(file) {
                domain.numbered = domain.numbered | zone;
            }
            domain.zones.push(zone);
            domain
                .declared
                .push(cells.iter().map(|cell| declare(subject, cell)).collect());
            domain.cells.extend(cells);
        }
        let cells = (0..domain.cells.len()).map(Cells::only);
        let family = cells
            .chain(domain.zones.clone())
            .chain([domain.banks, domain.all()]);
        domain.family = family.filter(|set| !set.is_empty()).unique().collect();
        Ok(domain)
    }

    /// Each place, zone and set of banks, and the parts of a zone that a clobber hits and spares.
    fn find_pools(&mut self, subject: &Subject, clobbers: &BTreeMap<RegisterSet, SetId>) {
        let places = self.webs.values().flat_map(|web| &web.places).unique();
        let mut sets = places.map(|&set| self.set(set).clone()).collect_vec();
        let mut spared = Vec::new();
        for domain in &self.all {
            sets.push(domain.union(domain.banks));
            for zone in domain.zones.iter().map(|&zone| domain.union(zone)) {
                for hit in clobbers
                    .values()
                    .map(|&hit| self.set(hit))
                    .filter(|hit| !hit.is_disjoint(&zone))
                {
                    let mut rest = zone.clone();
                    rest.difference_with(hit);
                    sets.push(&zone & hit);
                    spared.push(rest);
                }
                sets.push(zone);
            }
        }
        for set in spared.iter().chain(&sets).unique() {
            let registers = registers(subject, set);
            if !registers.is_empty() {
                let pool = self.pool(registers);
                self.spared.extend(spared.contains(set).then_some(pool));
            }
        }
    }

    /// The registers with a price that no price, pool or clobber tells apart.
    fn find_atoms(&mut self, subject: &Subject, clobbers: &BTreeMap<RegisterSet, SetId>) {
        let target = subject.target;
        let framed = target.framed();
        let runs = framed
            .runs()
            .iter()
            .filter(|run| !target.is_unlimited(run.file));
        let mut alike = BTreeMap::<_, Vec<Location>>::new();
        for register in runs.flat_map(|run| run.registers()) {
            let groups = target.saves.iter().map(|group| &group.registers);
            let sets = self.pools.iter().chain(clobbers.keys());
            let within = sets.map(|set| set.overlaps(register)).collect_vec();
            if within.contains(&true) {
                let groups = groups.map(|set| set.overlaps(register)).collect_vec();
                let key = (register.file, target.save_cost(register), groups, within);
                alike.entry(key).or_default().push(register);
            }
        }
        for registers in alike.into_values() {
            self.atoms.push(self.pools.len());
            self.pools.push(registers.into_iter().collect());
        }
    }
}

fn webs(subject: &Subject) -> UnionFind<usize> {
    let mut webs = subject.program.parameter_webs();
    for &at in &subject.instructions {
        let (data, forms) = (subject.inst(at), &subject.op(at).forms);
        for tie in subject.ties(&forms[0]) {
            let values = tie.map(|operand| data.operand_value(operand));
            if let [Some(def), Some(used)] = values
                && forms.iter().all(|form| subject.ties(form).contains(&tie))
            {
                webs.union(index(def), index(used));
            }
        }
    }
    webs
}

fn split(parts: &mut Vec<FixedBitSet>, by: &FixedBitSet) {
    for position in 0..parts.len() {
        checkpoint(1 + by.len() / 256);
        if !parts[position].is_disjoint(by) && !parts[position].is_subset(by) {
            parts.push(&parts[position] & by);
            parts[position].difference_with(by);
        }
    }
}

/// The locations that have one of the registers.
pub fn touching(subject: &Subject, registers: &RegisterSet) -> FixedBitSet {
    let mut set = FixedBitSet::with_capacity(subject.locations.all.len());
    set.extend(
        subject
            .locations
            .all
            .iter()
            .positions(|&at| registers.overlaps(at)),
    );
    set
}

/// Those of the locations that have numbers.
pub fn registers(subject: &Subject, set: &FixedBitSet) -> RegisterSet {
    let locations = set.ones().map(|index| subject.locations.all[index]);
    locations
        .filter(|at| subject.locations.is_numbered(at.file))
        .collect()
}

fn declare(subject: &Subject, cell: &FixedBitSet) -> Cell {
    let all = &subject.locations.all;
    let join = |a: [usize; 2], b: [usize; 2]| {
        if a[1] + 1 == b[0] {
            Ok([a[0], b[1]])
        } else {
            Err((a, b))
        }
    };
    let runs = cell.ones().map(|own| [own, own]).coalesce(join);
    let first = all[cell.minimum().unwrap_or(0)];
    Cell {
        file: FileRef(first.file.as_u32() as usize),
        width: first.width,
        starts: runs.map(|run| run.map(|own| all[own].start)).collect(),
    }
}
