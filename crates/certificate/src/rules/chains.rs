//! Chains. A **site** is a copy or an operand, and so has a location. Each link finds a site at a known
//! offset from another, or says something of two sites, unless the allocation takes one of the link's
//! **escapes**. If no locations agree with all that, or none with fewer than `n` registers of a pool,
//!
//! ```text
//! 1 ≤ Σ escapes        or        n × (1 − Σ escapes) ≤ supply
//! ```

use std::collections::{BTreeSet, HashMap, HashSet};

use oa_core::target::{Form, Location};

use crate::declarations::{Checker, Moment};
use crate::facts::Sum;
use crate::flaw::{Flaw, Result, get, require};
use crate::format::{Cells, Instruction, Link, PoolId, RouteId, SiteId, StationId, Supply};
use crate::operands::offset;
use crate::placement::{Member, Placement};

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
    tests: Vec<([SiteId; 2], Option<(&'a Form, [usize; 2])>)>,
    /// Whether a site was given two offsets.
    has_cycle: bool,
    /// None is ever negative, so one that comes twice counts once.
    escapes: BTreeSet<Sum>,
}

impl<'a> Checker<'a> {
    pub(super) fn chain(&'a self, links: &[Link], needed: Option<(PoolId, u32)>) -> Result<Sum> {
        let (sites, tests, escapes) = Default::default();
        let mut chain = Chain {
            checker: self,
            sites,
            tests,
            has_cycle: false,
            escapes,
        };
        for &link in links {
            chain.link(link)?;
        }
        let (mut count, mut supply, mut limit) = (1, Sum::default(), None);
        if let Some((pool, needed)) = needed {
            let pool = get(&self.pools, pool)?;
            require(
                (1..=pool.len()).contains(&needed),
                "the pool has not that many registers",
            )?;
            (count, limit) = (needed.into(), Some((pool, needed - 1)));
            supply = self.supply(None, pool, Supply::Saved)?;
        }
        if !chain.has_cycle {
            let placement = Placement {
                limit,
                ..chain.placement(limit.is_some())?
            };
            require(
                !placement.is_possible(self.locations, self.locations.meter)?,
                "the sites can be placed",
            )?;
        }
        Ok(chain
            .escapes
            .into_iter()
            .fold(Sum::from(1), |row, escape| row - escape)
            * count
            - supply)
    }
}

impl<'a> Chain<'a> {
    fn copy(&self, id: SiteId) -> Result<(Site, StationId)> {
        match *get(&self.sites, id)? {
            site @ Site {
                subject: Subject::Copy(station),
                ..
            } => Ok((site, station)),
            _ => Err(Flaw::new("the site is no copy")),
        }
    }

    fn operand(&self, id: SiteId) -> Result<(Site, Instruction, usize)> {
        match *get(&self.sites, id)? {
            site @ Site {
                subject: Subject::Operand(at, operand),
                ..
            } => Ok((site, at, operand)),
            _ => Err(Flaw::new("the site is no operand")),
        }
    }

    fn link(&mut self, link: Link) -> Result<()> {
        let (checker, root) = (self.checker, self.sites.len());
        let fresh = |subject, cells| Site {
            subject,
            cells,
            root,
            start: 0,
        };
        let (site, subject) = match link {
            Link::Copy(station, cells) => {
                self.escapes
                    .insert(Sum::from(1) - checker.holds(station, cells)?);
                (fresh(Subject::Copy(station), cells), None)
            }
            Link::Operand(at, operand, cells) => {
                self.escapes
                    .insert(Sum::from(1) - checker.placed(at, operand, cells)?);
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
            require(
                (own.root, own.start) == (site.root, site.start),
                "the heir is elsewhere",
            )?;
            self.escapes
                .insert(self.checker.fresh(route, site.cells, heir)?);
        }
        for cell in site.cells.iter().filter(|_| heir.is_none()) {
            self.escapes
                .insert(self.checker.written(route, Cells::only(cell))?);
        }
        Ok(Site {
            subject: Subject::Copy(data.from),
            ..site
        })
    }

    fn related(&mut self, site: SiteId, other: usize, distance: i64, cells: Cells) -> Result<Site> {
        let (checker, (site, at, operand)) = (self.checker, self.operand(site)?);
        require(distance.unsigned_abs() < 1 << 32, "the offset is too large")?;
        for form in 0..checker.op(at)?.forms.len() {
            let is_related = offset(checker.form(at, form)?, operand, other) == Some(distance);
            let (whose, outside) = if is_related {
                (other, !cells)
            } else {
                (operand, site.cells)
            };
            self.escapes
                .insert(checker.picks(at, form, whose, outside)?);
        }
        let (subject, start) = (Subject::Operand(at, other), site.start + distance);
        Ok(Site {
            subject,
            cells,
            start,
            ..site
        })
    }

    /// Two sites of one subject have one location, unless they are different copies.
    fn same(&mut self, a: Site, b: Site) -> Result<()> {
        require(
            a.subject == b.subject,
            "the sites are not of one station or operand",
        )?;
        if let Subject::Copy(station) = a.subject {
            self.escapes
                .insert(self.checker.several(station, a.cells | b.cells)?);
        }
        self.has_cycle |= a.root == b.root && a.start != b.start;
        self.checker.spend(self.sites.len())?;
        for site in self
            .sites
            .iter_mut()
            .filter(|own| own.root == b.root && a.root != b.root)
        {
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
            self.escapes
                .insert(self.checker.picks(at, own, first, site.cells)?);
        }
        self.tests.push(([a, b], Some((data, [first, second]))));
        Ok(())
    }

    fn placement(&self, counts_saves: bool) -> Result<Placement<'a>> {
        let (checker, mut placement) = (self.checker, Placement::default());
        let (mut groups, mut seen, mut members) = (HashMap::new(), HashSet::new(), Vec::new());
        for site in &self.sites {
            let (value, is_temp) = match site.subject {
                Subject::Copy(station) => (Some(checker.station(station)?.value), false),
                Subject::Operand(at, operand) => (
                    checker.inst(at)?.operand_value(operand),
                    operand >= checker.form(at, 0)?.uses().end,
                ),
            };
            let is_written = is_temp || value.is_some_and(|value| checker.is_written(value));
            require(
                is_written || !counts_saves,
                "a site needs no saved register",
            )?;
            let domain = checker.domain(value)?;
            let bank = |cell: usize| {
                domain
                    .samples
                    .get(cell)?
                    .map(|at| Location { start: 0, ..at })
            };
            let first = site.cells.iter().next().and_then(bank);
            let is_one_bank =
                |&first: &Location| site.cells.iter().all(|cell| bank(cell) == Some(first));
            let bank = first
                .filter(is_one_bank)
                .ok_or_else(|| Flaw::new("a site's cells are not of one bank"))?;
            let next = groups.len();
            let &mut (group, file) = groups.entry(site.root).or_insert((next, bank.file));
            let member = Member {
                group,
                offset: site.start,
                bank,
            };
            members.push(member);
            if !seen.insert((member, checker.domain_id(value), site.cells)) {
                continue;
            }
            placement.members.push(member);
            let listed = domain.list(checker.locations, site.cells)?.into_iter();
            let own = listed
                .filter(|at| at.file == file)
                .map(|at| i64::from(at.start) - site.start);
            let mut own: Vec<i64> = own.collect();
            own.sort_unstable();
            match placement.starts.get_mut(group) {
                Some(starts) => starts.retain(|start| own.binary_search(start).is_ok()),
                None => placement.starts.push(own),
            }
        }
        let test = |&(sites, form): &([SiteId; 2], _)| (sites.map(|site| members[site.0]), form);
        placement.tests = self.tests.iter().map(test).collect();
        Ok(placement)
    }
}
