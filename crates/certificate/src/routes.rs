//! Routes, and the price of the writes on them.
//!
//! In each allocation a route stands for one walk through the program. A series takes its parts'
//! walks one after another, and a parallel takes that part's whose writes cost least. Spans and edges
//! start with the frequency of their code, and share none of it. A series or a parallel only has
//! what it takes from its parts, so
//!
//! ```text
//! the cost of inserted code  ≥  Σ frequency left × the price of the writes on the walk
//! ```

use std::collections::BTreeMap;

use itertools::Itertools;
use oa_core::program::{Edge, Frozen};
use oa_core::target::FileId;

use crate::declarations::{Checker, Moment, ValueData, number};
use crate::flaw::{Result, get, require};
use crate::format::{Cells, Point, Route, RouteId, Source, StationId, ValueId};

/// Prices count in so many parts of a cost, which the writes of one step share.
pub const PARTS: u128 = 24;
/// A walk over more edges counts as unknown.
const MOST_EDGES: usize = 32;

/// No write into the zone from the source costs less.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub source: Source,
    pub zone: usize,
    pub price: u128,
}

#[derive(Clone)]
pub(crate) struct RouteData {
    pub value: ValueId,
    pub from: StationId,
    pub to: StationId,
    /// What is left of it. `None` if no code may stand on the walk.
    pub freq: Option<u128>,
    /// The files that are frozen wherever code may stand.
    pub frozen: Vec<FileId>,
    /// The edges of the walk, if it is the same in every allocation.
    pub edges: Option<Vec<Edge>>,
    /// The end of the only edge on which code may stand.
    pub lone_edge: Option<Point>,
    /// Of a span or an edge between two points: its code.
    code: Option<(Point, usize)>,
}

impl Checker<'_> {
    pub(crate) fn route(&self, route: RouteId) -> Result<&RouteData> {
        get(&self.routes, route)
    }

    pub(crate) fn add_route(&mut self, route: &Route) -> Result<()> {
        let data = match route {
            &Route::Span(from, to) => self.span_route(from, to)?,
            &Route::Edge(from, to, edge) => self.edge_route(from, to, edge)?,
            Route::Series(parts, freq) => self.series(parts, (*freq).into())?,
            Route::Parallel(parts) => self.parallel(parts)?,
        };
        if let Some((first, end)) = data.code {
            self.charge(Some(data.value), first, end)?;
        }
        self.routes.push(data);
        Ok(())
    }

    fn span_route(&mut self, from: StationId, to: StationId) -> Result<RouteData> {
        let (start, end) = (self.station(from)?, self.station(to)?);
        let (value, first, last) = (start.id, start.first, end.last);
        let is_first_half = start.id == end.id && start.point() == Some(end.first);
        let is_second_half = start.id == end.id && end.point() == Some(start.last);
        let is_half = (is_first_half || is_second_half) && first < last;
        if is_half {
            // The station has charged its code. Each half is noted at a number that no point has.
            let key = 2 * if is_first_half { to.0 } else { from.0 } + usize::from(is_first_half);
            self.charge(Some(value), Point(usize::MAX, key), key + 1)?;
        } else {
            self.span(start, end)?;
        }
        let block = self.block(first.0)?;
        let ends_closed = block
            .insts
            .last()
            .is_some_and(|&last| self.target.ops[self.program.insts[last].op].terminator);
        let gap_count = block.insts.len() + usize::from(!ends_closed);
        // Gap `i` leads from point `2i` to the next.
        let gaps = first.1.div_ceil(2)..last.1.div_ceil(2).min(gap_count);
        let frozen = block.frozen.get(gaps.clone()).unwrap_or_default();
        Ok(RouteData {
            value,
            from,
            to,
            freq: (!gaps.is_empty()).then_some(block.freq.0.into()),
            frozen: self.common(frozen.iter().map(Frozen::files))?,
            edges: Some(Vec::new()),
            lone_edge: None,
            code: (!is_half).then_some((first, last.1)),
        })
    }

    fn edge_route(&self, from: StationId, to: StationId, position: usize) -> Result<RouteData> {
        let (start, end) = (self.station(from)?, self.station(to)?);
        require(start.id == end.id, "the edge's stations have different values")?;
        let block = self.block(start.first.0)?;
        let edge = *get(&block.outgoing, position)?;
        let data = &self.program.edges[edge];
        let edge_end = Point(start.first.0, 2 * block.insts.len() + 2 + position);
        let has_code = self.moment_of(from)? == Some(Moment::End);
        let enters = end.point() == Some(Point(number(data.to), 0));
        require(has_code || start.point() == Some(edge_end), "the edge does not start there")?;
        require(enters || end.point() == Some(edge_end), "the edge does not end there")?;
        let is_rebound = self.program.blocks[data.to].params.contains(&start.value);
        self.spend(data.args.len())?;
        require(!(enters && is_rebound), "the edge binds its value anew")?;
        let is_open = has_code && data.allows_moves;
        Ok(RouteData {
            value: start.id,
            from,
            to,
            freq: is_open.then_some(data.freq.0.into()),
            frozen: self.common([data.frozen.files()].into_iter())?,
            edges: Some(if has_code { vec![edge] } else { Vec::new() }),
            lone_edge: Some(edge_end),
            code: is_open.then_some((edge_end, edge_end.1 + 1)),
        })
    }

    fn series(&mut self, ids: &[RouteId], freq: u128) -> Result<RouteData> {
        let parts = self.parts(ids)?;
        let meet = parts.windows(2).all(|pair| pair[0].to == pair[1].from);
        require(meet, "a part does not start where the one before ends")?;
        for id in ids {
            if let Some(left) = &mut self.routes[id.0].freq {
                require(freq <= *left, "a part has not that much frequency left")?;
                *left -= freq;
            }
        }
        let open = parts.iter().filter(|part| part.freq.is_some()).collect_vec();
        let edges: Option<Vec<_>> = parts.iter().map(|part| part.edges.clone()).collect();
        Ok(RouteData {
            to: parts[parts.len() - 1].to,
            freq: (!open.is_empty()).then_some(freq),
            frozen: self.common(open.iter().map(|part| &part.frozen[..]))?,
            edges: edges.map(|edges| edges.concat()).filter(|edges| edges.len() <= MOST_EDGES),
            lone_edge: if open.len() == 1 { open[0].lone_edge } else { None },
            code: None,
            ..parts[0].clone()
        })
    }

    fn parallel(&mut self, ids: &[RouteId]) -> Result<RouteData> {
        let parts = self.parts(ids)?;
        let are_alike = parts.iter().map(|part| (part.from, part.to)).all_equal();
        require(are_alike, "the parts have different ends")?;
        let mut freq = 0;
        for id in ids {
            freq += self.routes[id.0].freq.as_mut().map_or(0, std::mem::take);
        }
        Ok(RouteData {
            freq: Some(freq),
            frozen: self.common(parts.iter().map(|part| &part.frozen[..]))?,
            edges: None,
            lone_edge: None,
            code: None,
            ..parts[0].clone()
        })
    }

    fn parts(&self, ids: &[RouteId]) -> Result<Vec<RouteData>> {
        require(!ids.is_empty(), "it has no parts")?;
        self.spend(64 * ids.len())?;
        ids.iter().map(|&id| self.route(id).cloned()).collect()
    }

    /// The files that all the lists have.
    fn common<'f>(&self, mut lists: impl Iterator<Item = &'f [FileId]>) -> Result<Vec<FileId>> {
        let mut common = lists.next().unwrap_or_default().to_vec();
        for list in lists {
            self.spend(1 + common.len() * list.len())?;
            common.retain(|file| list.contains(file));
        }
        Ok(if self.locations.has_registers { common } else { Vec::new() })
    }

    /// If there are any gaps, they are charged in place of the routes.
    pub(crate) fn add_gap(&mut self, ids: &[RouteId]) -> Result<()> {
        let parts = self.parts(ids)?;
        let is_plain = parts.iter().map(|part| part.code).all_equal() && parts[0].code.is_some();
        require(is_plain, "the routes are not one span or edge")?;
        require(ids.iter().all_unique(), "a route is listed twice")?;
        let (first, end) = parts[0].code.unwrap_or((Point(0, 0), 0));
        self.charge(None, first, end)?;
        self.gaps.push(ids.to_vec());
        Ok(())
    }

    /// How often a gap's code runs.
    pub(crate) fn gap_freq(&self, gap: usize) -> Result<u128> {
        let code = self.route(get(&self.gaps, gap)?[0])?.code;
        let (first, _) = code.unwrap_or((Point(0, 0), 0));
        Ok(match self.moment(first)? {
            Moment::EdgeEnd(edge) => self.program.edges[edge].freq.0.into(),
            _ => self.block(first.0)?.freq.0.into(),
        })
    }

    pub(crate) fn find_ways(&self, data: &ValueData) -> Result<(Vec<Way>, Cells)> {
        let domain = get(&self.domains, data.domain)?;
        let (mut prices, mut shared) = (BTreeMap::new(), Cells::NONE);
        let zones = |cells: Cells| {
            let zones = domain.zones.iter();
            zones.positions(move |zone| zone.meets(cells & data.admitted))
        };
        let mut note = |source: Source, cells: Cells, price: u128| {
            for zone in zones(cells) {
                let least = prices.entry((zone, source)).or_insert(price);
                *least = price.min(*least);
            }
        };
        for mv in self.target.moves.values() {
            self.spend(1 + mv.types.as_ref().map_or(0, Vec::len))?;
            let is_barred = mv.is_group() && !self.locations.has_registers;
            if is_barred || !mv.carries(self.program.values[data.value].ty) {
                continue;
            }
            let price = u128::from(mv.form.cost) * PARTS / mv.form.def_count as u128;
            for lane in mv.lanes() {
                let [from, to] = [lane.from, lane.to].map(|operand| {
                    let place = self.locations.of_place(mv.form.place(operand))?;
                    domain.meeting(self.locations, &place)
                });
                let to = to?;
                shared = if mv.is_copy() { shared } else { shared | to };
                for zone in zones(from?) {
                    self.spend(domain.zones.len())?;
                    note(Source::Zone(zone), to, price);
                }
            }
        }
        if let Some(instruction) = self.pure_origin(data.value) {
            for (index, form) in self.op(instruction)?.forms.iter().enumerate() {
                let cells = self.cells(instruction, index, 0)?;
                note(Source::Form(index), cells, u128::from(form.cost) * PARTS);
            }
        }
        self.spend(16 * prices.len())?;
        let way = |((zone, source), price)| Way { source, zone, price };
        Ok((prices.into_iter().map(way).collect(), shared))
    }

    /// How a value can be written into a zone on a route.
    pub fn ways(&self, route: RouteId, zone: usize) -> Result<Vec<Way>> {
        let route = self.route(route)?;
        let value = &self.values[route.value.0];
        let domain = &self.domains[value.domain.0];
        let is_frozen = |zone: usize| {
            let is_in_frozen_file = |cell: usize| {
                domain.samples[cell].is_some_and(|at| route.frozen.contains(&at.file))
            };
            !route.frozen.is_empty() && domain.zones[zone].iter().all(is_in_frozen_file)
        };
        let is_open = |way: &&Way| match way.source {
            Source::Zone(from) => !is_frozen(from) && !is_frozen(zone),
            Source::Form(_) => !is_frozen(zone),
        };
        self.spend(value.ways.len() * (1 + route.frozen.len()))?;
        let into_zone = value.ways.iter().filter(|way| way.zone == zone && route.freq.is_some());
        Ok(into_zone.filter(is_open).copied().collect())
    }
}
