//! What a plan says of where copies and operands are relative to each other.
//!
//! A copy that is alone in its cells is one **site**, which all traces share. Where there are several,
//! each trace has a site of its own.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_certificate::format::{Cells, Instruction, Point};
use oa_certificate::{Flaw, offset};
use oa_core::budget::checkpoint;
use oa_core::program::{Origin, Value};
use oa_core::target::Location;
use rustc_hash::FxHashMap;

use crate::focus::Focus;
use crate::network::NodeId;
use crate::plan::Plan;
use crate::points::{self, after, before};

/// Sites over zones give the stronger cuts. Those over cells see past the copies in other cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Zones,
    Cells,
    /// Over cells, and past a write for each heir that the plan does not serve by it.
    Claims,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Copy(Value, NodeId),
    Operand(Instruction, usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub subject: Subject,
    pub cells: Cells,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Read,
    /// With the heir whose claim it escapes by.
    Back(Option<(Value, Point)>),
    Bound,
    Def,
    /// With the offset of the second site. It has no direction.
    Related(i64),
}

#[derive(Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub kind: Kind,
    /// How much of its escapes the plan takes, and how often a move would run that breaks it.
    pub escape: f64,
    pub freq: Option<u64>,
}

impl Link {
    /// The other end, and how far after this one it starts.
    pub fn across(&self, end: usize) -> (usize, i64) {
        let offset = if let Kind::Related(offset) = self.kind {
            offset
        } else {
            0
        };
        if end == self.from {
            (self.to, offset)
        } else {
            (self.from, -offset)
        }
    }
}

pub struct Links<'a> {
    focus: &'a Focus<'a>,
    plan: &'a Plan<'a>,
    scope: Scope,
    pub sites: Vec<Site>,
    pub links: Vec<Link>,
    /// The links at each site.
    pub incident: Vec<Vec<usize>>,
    /// The operands that a relation compares without an offset, and their form.
    pub compared: Vec<([usize; 2], usize)>,
    /// With the site whose trace it is, if that is not shared.
    ids: FxHashMap<(Site, Option<usize>), usize>,
    pending: Vec<(usize, usize)>,
}

impl<'a> Links<'a> {
    pub fn new(focus: &'a Focus<'a>, plan: &'a Plan<'a>, scope: Scope) -> Result<Self, Flaw> {
        let mut own = Self {
            focus,
            plan,
            scope,
            sites: Vec::new(),
            links: Vec::new(),
            incident: Vec::new(),
            compared: Vec::new(),
            ids: FxHashMap::default(),
            pending: Vec::new(),
        };
        let subject = focus.subject;
        for &at in &subject.instructions {
            own.add_instruction(at)?;
        }
        for value in subject.program.values.keys() {
            for node in focus.of(value).network.kept() {
                for cells in own.regions(Some(value)) {
                    let station = plan.model.station(value, node);
                    if plan.holds(station, cells)? > 0.5 {
                        own.copy(value, node, cells, own.sites.len())?;
                    }
                }
            }
        }
        while let Some((site, owner)) = own.pending.pop() {
            own.trace(site, owner)?;
        }
        Ok(own)
    }

    pub fn value(&self, site: usize) -> Option<Value> {
        match self.sites[site].subject {
            Subject::Copy(value, _) => Some(value),
            Subject::Operand(at, operand) => self.focus.subject.inst(at).operand_value(operand),
        }
    }

    /// The site of a copy that is alone in its cells.
    pub fn alone(&self, value: Value, node: NodeId, cells: Cells) -> Option<usize> {
        let subject = Subject::Copy(value, node);
        self.ids.get(&(Site { subject, cells }, None)).copied()
    }

    /// The starts of its group that put a site into its cells, if it starts so far after that.
    pub fn starts(&self, site: usize, offset: i64) -> Vec<i64> {
        let all = &self.focus.subject.locations.all;
        let locations = self.locations(site).into_ones();
        locations
            .map(|own| i64::from(all[own].start) - offset)
            .collect()
    }

    /// Its file and width.
    pub fn bank(&self, site: usize) -> Location {
        let domain = self.focus.domains.of(self.value(site));
        let cell = self.sites[site].cells.iter().next().unwrap_or(0);
        let first = self.focus.subject.locations.all[domain.cells[cell].minimum().unwrap_or(0)];
        Location { start: 0, ..first }
    }

    /// `None` for an operand, and at a lowest station.
    pub fn point(&self, site: usize) -> Option<Point> {
        match self.sites[site].subject {
            Subject::Copy(value, node) => self.focus.of(value).network.point(node),
            Subject::Operand(..) => None,
        }
    }

    /// Whether a chain can name the site.
    pub fn has_name(&self, site: usize) -> bool {
        self.point(site).is_some() || matches!(self.sites[site].subject, Subject::Operand(..))
    }

    /// Where each site that passes a test has its location to itself: the first point, the number of
    /// the last, and the site.
    pub fn stays(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<(Point, usize, usize)> {
        let (mut stays, mut sites_at) = (Vec::new(), BTreeMap::<_, Vec<usize>>::new());
        for site in (0..self.sites.len()).filter(|&site| is_wanted(site)) {
            match self.sites[site].subject {
                Subject::Copy(value, node) => sites_at.entry((value, node)).or_default().push(site),
                Subject::Operand(at, operand)
                    if operand >= self.focus.subject.op(at).forms[0].uses().end =>
                {
                    stays.push((before(at), after(at).1, site));
                }
                Subject::Operand(..) => {}
            }
        }
        for value in sites_at.keys().map(|own| own.0).dedup() {
            for segment in &self.focus.of(value).network.segments {
                let sites = sites_at.get(&(value, segment.node)).into_iter().flatten();
                stays.extend(sites.map(|&site| (segment.first, segment.last, site)));
            }
        }
        checkpoint(8 * stays.len());
        stays
    }

    /// Whether a site that has its location at the point can be named there.
    pub fn is_named_at(&self, site: usize, point: Point) -> bool {
        self.has_name(site) && self.point(site).is_none_or(|own| own == point)
    }

    /// The links from one site to another that are dearest to break, and that the plan breaks least.
    /// It may also end at any site that is `reached`.
    pub fn path(
        &self,
        from: usize,
        is_reached: impl Fn(usize) -> bool,
        is_usable: impl Fn(usize) -> bool,
    ) -> Option<Vec<usize>> {
        let mut arrivals = FxHashMap::default();
        let mut pending = BinaryHeap::from([Reverse((0u64, from, usize::MAX))]);
        let mut site = loop {
            let Reverse((length, site, by)) = pending.pop()?;
            checkpoint(4);
            if arrivals.contains_key(&site) {
                continue;
            }
            arrivals.insert(site, by);
            if is_reached(site) {
                break site;
            }
            for &index in self.incident[site].iter().filter(|&&own| is_usable(own)) {
                let link = &self.links[index];
                let frailty = link
                    .freq
                    .map_or(0.0, |freq| 1e9 / (freq as f64 + 1.0).powi(2));
                let own = 1 + (1e12 * link.escape.max(0.0) + frailty) as u64;
                pending.push(Reverse((length + own, link.across(site).0, index)));
            }
        };
        let mut path = Vec::new();
        while site != from {
            path.push(arrivals[&site]);
            site = self.links[arrivals[&site]].across(site).0;
        }
        Some(path)
    }

    pub fn locations(&self, site: usize) -> FixedBitSet {
        self.focus
            .domains
            .of(self.value(site))
            .union(self.sites[site].cells)
    }

    fn regions(&self, value: Option<Value>) -> Vec<Cells> {
        let domain = self.focus.domains.of(value);
        match self.scope {
            Scope::Zones => domain.zones.clone(),
            Scope::Cells | Scope::Claims => domain.all().iter().map(Cells::only).collect(),
        }
    }

    /// Returns the site, and whether it is new.
    fn site(&mut self, site: Site, owner: Option<usize>) -> (usize, bool) {
        checkpoint(4);
        let next = self.sites.len();
        let id = *self.ids.entry((site, owner)).or_insert(next);
        if id == next {
            self.sites.push(site);
            self.incident.push(Vec::new());
        }
        (id, id == next)
    }

    fn join(&mut self, from: usize, to: usize, kind: Kind, escape: f64, freq: Option<u64>) {
        self.incident[from].push(self.links.len());
        self.incident[to].push(self.links.len());
        self.links.push(Link {
            from,
            to,
            kind,
            escape,
            freq,
        });
    }

    /// The site at which the trace of `owner` arrives. `None` if it has been there among several.
    fn copy(
        &mut self,
        value: Value,
        node: NodeId,
        cells: Cells,
        owner: usize,
    ) -> Result<Option<usize>, Flaw> {
        let (checker, station) = (
            &self.plan.model.checker,
            self.plan.model.station(value, node),
        );
        let mut count = self.plan.value(checker.several(station, cells))? + 1.0;
        if cells.iter().count() > 1 {
            let held = cells
                .iter()
                .map(|cell| self.plan.holds(station, Cells::only(cell)));
            count = count.max(held.sum::<Result<f64, Flaw>>()?);
        }
        let private = (count > 1.5).then_some(owner);
        let (site, is_new) = self.site(
            Site {
                subject: Subject::Copy(value, node),
                cells,
            },
            private,
        );
        if is_new {
            self.pending.push((site, private.unwrap_or(site)));
        }
        Ok((is_new || private.is_none()).then_some(site))
    }

    fn operand(&mut self, at: Instruction, operand: usize) -> Result<Option<usize>, Flaw> {
        let value = self.focus.subject.inst(at).operand_value(operand);
        for cells in self.regions(value) {
            if self
                .plan
                .value(self.plan.model.checker.placed(at, operand, cells))?
                <= 0.5
            {
                continue;
            }
            let (site, is_new) = self.site(
                Site {
                    subject: Subject::Operand(at, operand),
                    cells,
                },
                None,
            );
            if let (true, Some(value)) = (
                is_new && operand >= self.focus.subject.inst(at).defs.len(),
                value,
            ) {
                let node = self.focus.of(value).network.stations[&before(at)];
                if let Some(read) = self.copy(value, node, cells, site)? {
                    self.join(site, read, Kind::Read, 0.0, None);
                }
            }
            return Ok(Some(site));
        }
        Ok(None)
    }

    fn add_instruction(&mut self, at: Instruction) -> Result<(), Flaw> {
        for (index, form) in self.focus.subject.op(at).forms.iter().enumerate() {
            if form.relations.is_empty() {
                continue;
            }
            let taken = self.plan.value(self.plan.model.checker.takes(at, index))?;
            for [a, b] in self
                .focus
                .subject
                .pairs(form)
                .into_iter()
                .filter(|_| taken > 0.5)
            {
                let (Some(first), Some(second)) = (self.operand(at, a)?, self.operand(at, b)?)
                else {
                    continue;
                };
                match offset(form, a, b) {
                    Some(offset) => {
                        self.join(first, second, Kind::Related(offset), 1.0 - taken, None)
                    }
                    None => self.compared.push(([first, second], index)),
                }
            }
        }
        Ok(())
    }

    /// The copy that a trace starts at, or that overwrites the use at which it does.
    fn heir(&self, owner: usize) -> Option<(Value, Point)> {
        match self.sites[owner].subject {
            Subject::Copy(value, node) => Some((value, self.focus.of(value).network.point(node)?)),
            Subject::Operand(at, _) => {
                let defs = &self.focus.subject.inst(at).defs;
                let links = self.incident[owner].iter().map(|&link| &self.links[link]);
                let mut tied = links.filter(|link| link.kind == Kind::Related(0));
                tied.find_map(|link| match self.sites[link.across(owner).0].subject {
                    Subject::Operand(_, def) => Some((*defs.get(def)?, after(at))),
                    Subject::Copy(..) => None,
                })
            }
        }
    }

    /// Follows a copy backwards, by one step on each way.
    fn trace(&mut self, site: usize, owner: usize) -> Result<(), Flaw> {
        let (focus, program) = (self.focus, self.focus.subject.program);
        let Site {
            subject: Subject::Copy(value, node),
            cells,
        } = self.sites[site]
        else {
            return Ok(());
        };
        let network = &focus.of(value).network;
        if network.point(node) != Some(points::origin(program, value)) {
            let heir = self.heir(owner).filter(|_| self.scope == Scope::Claims);
            for arc in network.arcs_into(node) {
                let (model, route) = (self.plan.model, self.plan.model.route(value, arc));
                let mut written = self.plan.written(route, cells)?;
                // A site that is alone is the written copy, if there is one.
                let heir = heir.filter(|_| site != owner && arc.freq.is_some());
                if let Some(heir) =
                    heir.and_then(|(value, point)| model.station_at(focus, value, point))
                    && self.plan.holds(model.station(value, arc.from), cells)? > 0.5
                {
                    written = self.plan.value(model.checker.fresh(route, cells, heir))?;
                }
                if written < 0.5
                    && let Some(earlier) = self.copy(value, arc.from, cells, owner)?
                {
                    self.join(site, earlier, Kind::Back(heir), written, arc.freq);
                }
            }
            return Ok(());
        }
        match program.values[value].origin {
            Origin::Def(inst) => {
                let at = points::instruction(program, inst);
                let def = Site {
                    subject: Subject::Operand(at, program.def_position(value)),
                    cells,
                };
                debug_assert_eq!(network.point(node), Some(after(at)));
                if let Some(&def) = self.ids.get(&(def, None)) {
                    self.join(site, def, Kind::Def, 0.0, None);
                }
            }
            Origin::Param(block, position) => {
                for &edge in &program.blocks[block].incoming {
                    let Some(arg) = program.edges[edge].args[position] else {
                        continue;
                    };
                    let node = focus.of(arg).network.stations[&points::edge_end(program, edge)];
                    if let Some(earlier) = self.copy(arg, node, cells, owner)? {
                        self.join(site, earlier, Kind::Bound, 0.0, None);
                    }
                }
            }
        }
        Ok(())
    }

    /// For each site: the first that links join it to, and how far after that it starts.
    pub fn offsets(&self) -> Vec<(usize, i64)> {
        let mut offsets = vec![None; self.sites.len()];
        for root in 0..self.sites.len() {
            let mut pending = VecDeque::from([(root, 0)]);
            while let Some((site, start)) = pending.pop_front() {
                if offsets[site].is_none() {
                    offsets[site] = Some((root, start));
                    let others = self.incident[site]
                        .iter()
                        .map(|&link| self.links[link].across(site));
                    pending.extend(others.map(|(other, distance)| (other, start + distance)));
                }
            }
        }
        offsets.into_iter().flatten().collect()
    }
}
