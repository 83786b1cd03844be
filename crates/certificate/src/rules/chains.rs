//! Chains. A **site** is a copy or an operand, and so has a location. Each link finds a site at a known
//! offset from another, or says something of two sites, unless the allocation takes one of the link's
//! **escapes**. If no locations agree with all that, or none with fewer than `n` registers of a pool,
//!
//! ```text
//! 1 ≤ Σ escapes        or        n × (1 − Σ escapes) ≤ supply
//! ```

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use oa_core::program::Value;
use oa_core::target::{Location, RegisterSet};

use crate::declarations::{Checker, Moment};
use crate::facts::Sum;
use crate::flaw::{Flaw, Result, get, require};
use crate::format::{Cells, Instruction, Link, PoolId, RouteId, SiteId, StationId, Supply};
use crate::operands::offset;
use crate::placement::{Member, Placement, Test};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Copy(StationId),
    Operand(Instruction, usize),
}

#[derive(Clone, Copy)]
struct Site {
    subject: Subject,
    /// Its location is in one of these.
    cells: Cells,
    /// It starts so far after the site `root` does, in the same file.
    root: usize,
    start: i64,
}

struct Chain<'a> {
    checker: &'a Checker<'a>,
    sites: Vec<Site>,
    tests: Vec<Test<'a, SiteId>>,
    moves: Vec<Vec<[SiteId; 2]>>,
    /// Whether a site was given two offsets.
    has_cycle: bool,
    /// None is ever negative, so one that comes twice counts once.
    escapes: BTreeSet<Sum>,
}

impl<'a> Checker<'a> {
    pub(super) fn chain(&'a self, links: &[Link], needed: Option<(PoolId, u32)>) -> Result<Sum> {
        let (sites, tests, moves, escapes) = Default::default();
        let mut chain = Chain { checker: self, sites, tests, moves, has_cycle: false, escapes };
        for link in links {
            chain.link(link)?;
        }
        let (mut count, mut supply, mut limit) = (1, Sum::default(), None);
        if let Some((pool, needed)) = needed {
            let pool = get(&self.pools, pool)?;
            require((1..=pool.len()).contains(&needed), "the pool has not that many registers")?;
            (count, limit) = (needed.into(), Some((pool, needed - 1)));
            supply = self.supply(None, pool, Supply::Saved)?;
        }
        require(chain.has_cycle || !chain.can_be_placed(limit)?, "the sites can be placed")?;
        Ok(chain.escapes.into_iter().fold(Sum::from(1), |row, escape| row - escape) * count
            - supply)
    }
}

impl<'a> Chain<'a> {
    fn copy(&self, id: SiteId) -> Result<(Site, StationId)> {
        match *get(&self.sites, id)? {
            site @ Site { subject: Subject::Copy(station), .. } => Ok((site, station)),
            _ => Err(Flaw::new("the site is no copy")),
        }
    }

    fn operand(&self, id: SiteId) -> Result<(Site, Instruction, usize)> {
        match *get(&self.sites, id)? {
            site @ Site { subject: Subject::Operand(at, operand), .. } => Ok((site, at, operand)),
            _ => Err(Flaw::new("the site is no operand")),
        }
    }

    fn link(&mut self, link: &Link) -> Result<()> {
        let (checker, root) = (self.checker, self.sites.len());
        let fresh = |subject, cells| Site { subject, cells, root, start: 0 };
        let (site, subject) = match *link {
            Link::Copy(station, cells) => {
                self.escapes.insert(Sum::from(1) - checker.holds(station, cells)?);
                (fresh(Subject::Copy(station), cells), None)
            }
            Link::Operand(at, operand, cells) => {
                self.escapes.insert(Sum::from(1) - checker.placed(at, operand, cells)?);
                (fresh(Subject::Operand(at, operand), cells), None)
            }
            Link::Read(site, station) => {
                let (site, at, operand) = self.operand(site)?;
                require(
                    checker.reader(station, operand)? == at,
                    "another instruction reads there",
                )?;
                (site, Some(Subject::Copy(station)))
            }
            Link::Back(site, route, heir) => (self.back(site, route, heir)?, None),
            Link::Bound(site, station) => {
                let (site, heir) = self.copy(site)?;
                checker.check_heir(station, heir)?;
                (site, Some(Subject::Copy(station)))
            }
            Link::Def(site) => {
                let (site, station) = self.copy(site)?;
                let def = checker.def_at(station)?;
                let (at, def) =
                    def.ok_or_else(|| Flaw::new("the copy is not just after its def"))?;
                (site, Some(Subject::Operand(at, def)))
            }
            Link::Related(site, other, distance, cells) => {
                (self.related(site, other, distance, cells)?, None)
            }
            Link::Same(a, b) => return self.same(*get(&self.sites, a)?, *get(&self.sites, b)?),
            Link::Apart(a, b) => return self.apart(a, b),
            Link::Moves(ref moves) => return self.moves(moves),
            Link::Suit(a, b, form) => return self.suit(a, b, form),
        };
        let subject = subject.unwrap_or(site.subject);
        self.sites.push(Site { subject, ..site });
        Ok(())
    }

    /// A copy that is not written was there before.
    fn back(&mut self, site: SiteId, route: RouteId, heir: Option<SiteId>) -> Result<Site> {
        let ((site, station), data) = (self.copy(site)?, self.checker.route(route)?);
        require(data.to == station, "the route does not end at the copy")?;
        if let Some(heir) = heir {
            let (own, heir) = self.copy(heir)?;
            require((own.root, own.start) == (site.root, site.start), "the heir is elsewhere")?;
            self.escapes.insert(self.checker.fresh(route, site.cells, heir)?);
        }
        for cell in site.cells.iter().filter(|_| heir.is_none()) {
            self.escapes.insert(self.checker.written(route, Cells::only(cell))?);
        }
        Ok(Site { subject: Subject::Copy(data.from), ..site })
    }

    fn related(&mut self, site: SiteId, other: usize, distance: i64, cells: Cells) -> Result<Site> {
        let (checker, (site, at, operand)) = (self.checker, self.operand(site)?);
        require(distance.unsigned_abs() < 1 << 32, "the offset is too large")?;
        for form in 0..checker.op(at)?.forms.len() {
            let is_related = offset(checker.form(at, form)?, operand, other) == Some(distance);
            let (whose, outside) = if is_related { (other, !cells) } else { (operand, site.cells) };
            self.escapes.insert(checker.picks(at, form, whose, outside)?);
        }
        let (subject, start) = (Subject::Operand(at, other), site.start + distance);
        Ok(Site { subject, cells, start, ..site })
    }

    /// Two sites of one subject have one location, unless they are different copies.
    fn same(&mut self, a: Site, b: Site) -> Result<()> {
        require(a.subject == b.subject, "the sites are not of one station or operand")?;
        if let Subject::Copy(station) = a.subject {
            self.escapes.insert(self.checker.several(station, a.cells | b.cells)?);
        }
        self.has_cycle |= a.root == b.root && a.start != b.start;
        self.checker.spend(self.sites.len())?;
        for site in self.sites.iter_mut().filter(|own| own.root == b.root && a.root != b.root) {
            (site.root, site.start) = (a.root, site.start - b.start + a.start);
        }
        Ok(())
    }

    /// A copy overlaps no other value's at its point, and no temp of the instruction beside it.
    fn apart(&mut self, a: SiteId, b: SiteId) -> Result<()> {
        let (checker, (_, station)) = (self.checker, self.copy(a)?);
        let own = checker.station(station)?;
        let are_rivals = match get(&self.sites, b)?.subject {
            Subject::Copy(other) => {
                let other = checker.station(other)?;
                own.point().is_some() && own.point() == other.point() && own.id != other.id
            }
            Subject::Operand(at, operand) => {
                let beside = [Some(Moment::Before(at)), Some(Moment::After(at))];
                operand >= checker.form(at, 0)?.uses().end
                    && beside.contains(&checker.moment_of(station)?)
            }
        };
        self.tests.push(([a, b], None));
        require(are_rivals, "the sites may share a register")
    }

    /// Two operands keep a form's relations, unless another is taken.
    fn suit(&mut self, a: SiteId, b: SiteId, form: usize) -> Result<()> {
        let ((site, at, first), (_, other, second)) = (self.operand(a)?, self.operand(b)?);
        let data = self.checker.form(at, form)?;
        let is_pair = at == other && first != second && first.max(second) < data.operands.len();
        require(is_pair, "the sites are not two operands of the form")?;
        for own in (0..self.checker.op(at)?.forms.len()).filter(|&own| own != form) {
            self.escapes.insert(self.checker.picks(at, own, first, site.cells)?);
        }
        self.tests.push(([a, b], Some((data, [first, second]))));
        Ok(())
    }

    /// A value that has one copy in a zone, and one write there that comes from that, is moved before
    /// that copy is overwritten.
    fn moves(&mut self, moves: &[(SiteId, SiteId, RouteId)]) -> Result<()> {
        let (checker, mut values) = (self.checker, Vec::new());
        for &(from, to, route) in moves {
            let ((old, start), (new, end), data) =
                (self.copy(from)?, self.copy(to)?, checker.route(route)?);
            require((start, end) == (data.from, data.to), "the move is not the route's")?;
            require(
                checker.course(route)? == checker.course(moves[0].2)?,
                "the moves' routes differ",
            )?;
            require(new.cells.iter().count() == 1, "the move leads to several cells")?;
            let (zone, cells) = checker.zone_of(route, old.cells | new.cells)?;
            let sizes = &checker.domains[checker.station(start)?.domain.0].sizes;
            require(cells.iter().all(|cell| sizes[cell].is_some()), "the move is between slots")?;
            let value = &checker.values[data.value.0];
            require(!value.shared.meets(cells), "a swap or a group move could make the move")?;
            values.push(data.value);
            self.escapes.extend([
                checker.several(start, cells)?,
                checker.entered(route, zone, |_| true)?,
                checker.written(route, cells & !new.cells)?,
                checker.rewritten(route, new.cells)?,
            ]);
        }
        self.moves.push(moves.iter().map(|&(from, to, _)| [from, to]).collect());
        require(values.iter().all_unique(), "a value is moved twice")
    }

    fn value(&self, site: &Site) -> Result<Option<Value>> {
        Ok(match site.subject {
            Subject::Copy(station) => Some(self.checker.station(station)?.value),
            Subject::Operand(at, operand) => self.checker.inst(at)?.operand_value(operand),
        })
    }

    fn can_be_placed(&self, limit: Option<(&RegisterSet, u32)>) -> Result<bool> {
        let (checker, mut groups, mut members) = (self.checker, HashMap::new(), Vec::new());
        for site in &self.sites {
            let value = self.value(site)?;
            let is_written = value.is_some_and(|value| checker.is_written(value));
            require(is_written || limit.is_none(), "a site needs no saved register")?;
            let samples = &checker.domain(value)?.samples;
            let bank = |cell: usize| samples.get(cell)?.map(|at| Location { start: 0, ..at });
            let bank = site.cells.iter().map(bank).all_equal_value().ok().flatten();
            let bank = bank.ok_or_else(|| Flaw::new("a site's cells are not of one bank"))?;
            let next = groups.len();
            let (group, offset) = (*groups.entry(site.root).or_insert(next), site.start);
            members.push(Member { group, offset, bank });
        }
        let test = |&(sites, form): &([SiteId; 2], _)| (sites.map(|site| members[site.0]), form);
        let tests = self.tests.iter().map(test).collect_vec();
        if tests.iter().any(|&([a, b], form)| form.is_none() && a.overlaps(b)) {
            return Ok(false);
        }
        let (mut starts, mut seen) = (Vec::<Vec<i64>>::new(), HashSet::new());
        for (site, &member) in self.sites.iter().zip(&members) {
            let value = self.value(site)?;
            if seen.insert((member, checker.domain_id(value), site.cells)) {
                let listed = checker.domain(value)?.list(checker.locations, site.cells)?;
                checker.spend(4 * listed.len())?;
                let own =
                    listed.iter().map(|at| i64::from(at.start) - site.start).sorted().collect_vec();
                match starts.get_mut(member.group) {
                    Some(left) => left.retain(|start| own.binary_search(start).is_ok()),
                    None => starts.push(own),
                }
            }
        }
        let pair = |sites: &[SiteId; 2]| sites.map(|site| members[site.0]);
        let placement = Placement {
            locations: checker.locations,
            meter: checker.locations.meter,
            moves: self.moves.iter().map(|own| own.iter().map(pair).collect()).collect(),
            members: members.iter().copied().unique().collect(),
            tests,
            limit,
        };
        // The sites of a group are in one file.
        let files = members.iter().map(|own| (own.group, own.bank.file)).unique();
        Ok(files.count() == groups.len() && placement.is_possible(starts)?)
    }
}
