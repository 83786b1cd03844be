//! Resolves what a certificate declares: files, domains, pools, values and stations.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;
use oa_core::program::{Block, BlockData, Edge, Inst, Origin, Program, Value};
use oa_core::target::{FileId, Location, RegisterSet, Target};

use crate::facts::Facts;
use crate::flaw::{Flaw, Result, each, get, require};
use crate::format::{
    Cells, Certificate, DomainId, Instruction, Point, PoolId, RouteId, Run, Station, StationId,
    Tracked, ValueId,
};
use crate::locations::{Domain, Locations};
use crate::operands::Operands;
use crate::routes::{RouteData, Way};

/// What each cell of a domain takes of a pool.
type Loads = Rc<[u32]>;

/// An instance, and what a certificate has declared about it.
pub struct Checker<'a> {
    pub(crate) locations: &'a Locations<'a>,
    pub(crate) target: &'a Target,
    pub(crate) program: &'a Program,
    pub(crate) files: Vec<FileId>,
    /// The first is that of all operands whose value is not declared.
    pub(crate) domains: Vec<Domain>,
    pub(crate) pools: Vec<RegisterSet>,
    pub(crate) atoms: Vec<PoolId>,
    pub(crate) values: Vec<ValueData>,
    pub(crate) domain_of: HashMap<Value, DomainId>,
    /// Those whose every copy is in a location that some step writes.
    written_values: HashSet<Value>,
    pub(crate) stations: Vec<StationData>,
    pub(crate) routes: Vec<RouteData>,
    pub(crate) gaps: Vec<Vec<RouteId>>,
    /// For a value, or for whole gaps: the ends of the pieces of code that are charged already.
    charged: BTreeMap<(Option<ValueId>, Point), usize>,
    pub(crate) operands: RefCell<Operands>,
    loads: RefCell<HashMap<(DomainId, RegisterSet), Loads>>,
    pub(crate) facts: RefCell<Facts>,
}

pub(crate) struct ValueData {
    pub value: Value,
    pub domain: DomainId,
    /// The cells that its type admits.
    pub admitted: Cells,
    pub ways: Vec<Way>,
    /// The cells into which a swap or a group move can write it.
    pub shared: Cells,
}

#[derive(Clone)]
pub(crate) struct StationData {
    pub id: ValueId,
    pub value: Value,
    pub domain: DomainId,
    /// It is at some point from the first to the last, which are of one block.
    pub first: Point,
    pub last: Point,
    /// Of a lowest station.
    pub levels: Vec<Cells>,
    /// No copy is in any other cell.
    pub possible: Cells,
}

impl StationData {
    /// `None` for a lowest station.
    pub fn point(&self) -> Option<Point> {
        (self.first == self.last).then_some(self.first)
    }
}

/// What a point is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    Entry,
    Before(Instruction),
    After(Instruction),
    End,
    EdgeEnd(Edge),
}

impl<'a> Checker<'a> {
    pub fn new(
        locations: &'a Locations<'a>,
        program: &'a Program,
        certificate: &Certificate,
    ) -> Result<Self> {
        let mut own = Self {
            locations,
            target: locations.target,
            program,
            files: Vec::new(),
            domains: Vec::new(),
            pools: Vec::new(),
            atoms: certificate.atoms.clone(),
            values: Vec::new(),
            domain_of: HashMap::new(),
            written_values: written_values(program),
            stations: Vec::new(),
            routes: Vec::new(),
            gaps: Vec::new(),
            charged: BTreeMap::new(),
            operands: RefCell::default(),
            loads: RefCell::default(),
            facts: RefCell::default(),
        };
        each("files", &certificate.files, |name| own.add_file(name))?;
        each("domains", &certificate.domains, |zones| {
            own.domains.push(Domain::new(locations, zones, &own.files)?);
            Ok(())
        })?;
        each("pools", &certificate.pools, |runs| own.add_pool(runs))?;
        own.check_atoms()?;
        let names = program.values.iter().map(|(value, data)| (data.name.as_str(), value));
        let names: HashMap<_, _> = names.collect();
        each("values", &certificate.values, |value| own.add_value(value, &names))?;
        // Only now is the domain of every operand known.
        for index in 0..own.values.len() {
            (own.values[index].ways, own.values[index].shared) =
                own.find_ways(&own.values[index])?;
        }
        each("stations", &certificate.stations, |station| own.add_station(station))?;
        each("routes", &certificate.routes, |route| own.add_route(route))?;
        each("gaps", &certificate.gaps, |routes| own.add_gap(routes))?;
        Ok(own)
    }

    pub fn is_written(&self, value: Value) -> bool {
        self.written_values.contains(&value)
    }

    pub(crate) fn spend(&self, work: usize) -> Result<()> {
        self.locations.meter.spend(work)
    }

    fn add_file(&mut self, name: &str) -> Result<()> {
        let found = self.target.files.iter().find(|(_, file)| file.name == name);
        let (file, _) = found.ok_or_else(|| Flaw::new("the target has no such file"))?;
        require(!self.files.contains(&file), "the file is declared twice")?;
        self.files.push(file);
        Ok(())
    }

    fn add_pool(&mut self, runs: &[Run]) -> Result<()> {
        let mut locations = Vec::new();
        for &Run(file, start, last) in runs {
            let file = *get(&self.files, file)?;
            let count = self.target.files[file].count.unwrap_or(0);
            require(start <= last && last < count, "the file has no such registers")?;
            let width = last - start + 1;
            locations.push(Location { file, start, width });
        }
        self.pools.push(locations.into_iter().collect());
        Ok(())
    }

    fn check_atoms(&self) -> Result<()> {
        let (framed, mut seen) = (self.target.framed(), HashSet::new());
        each("atoms", &self.atoms, |&pool| {
            let registers = get(&self.pools, pool)?;
            self.spend(16 * registers.len() as usize)?;
            for register in registers.registers() {
                require(seen.insert(register), "two atoms share a register")?;
                require(framed.overlaps(register), "a register of the atom needs no frame")?;
            }
            Ok(())
        })
    }

    fn add_value(&mut self, tracked: &Tracked, names: &HashMap<&str, Value>) -> Result<()> {
        let found = names.get(tracked.name.as_str());
        let &value = found.ok_or_else(|| Flaw::new("the program has no such value"))?;
        let is_new = self.domain_of.insert(value, tracked.domain).is_none();
        require(is_new, "the value is declared twice")?;
        self.values.push(ValueData {
            value,
            domain: tracked.domain,
            admitted: self.admitted(Some(value))?,
            ways: Vec::new(),
            shared: Cells::NONE,
        });
        Ok(())
    }

    pub(crate) fn domain(&self, value: Option<Value>) -> Result<&Domain> {
        get(&self.domains, self.domain_id(value))
    }

    pub(crate) fn domain_id(&self, value: Option<Value>) -> DomainId {
        let declared = value.and_then(|value| self.domain_of.get(&value));
        declared.copied().unwrap_or_default()
    }

    pub(crate) fn admitted(&self, value: Option<Value>) -> Result<Cells> {
        let domain = self.domain(value)?;
        let Some(ty) = value.and_then(|value| self.program.values[value].ty) else {
            self.spend(domain.cells.len() * self.locations.all.len() / 256)?;
            return Ok(domain.all());
        };
        let place = self.locations.of_place(&self.target.types[ty].place)?;
        domain.meeting(self.locations, &place)
    }

    /// See [`Domain::loads`].
    pub fn loads(&self, domain: DomainId, registers: &RegisterSet) -> Result<Rc<[u32]>> {
        self.spend(16 * registers.runs().len())?;
        let key = (domain, registers.clone());
        if let Some(known) = self.loads.borrow().get(&key) {
            return Ok(Rc::clone(known));
        }
        let loads: Rc<[u32]> = get(&self.domains, domain)?.loads(self.locations, registers)?.into();
        self.loads.borrow_mut().insert(key, Rc::clone(&loads));
        Ok(loads)
    }

    /// The cells in which every location has one of the registers.
    pub(crate) fn hit(&self, domain: DomainId, registers: &RegisterSet) -> Result<Cells> {
        if registers.is_empty() {
            return Ok(Cells::NONE);
        }
        Ok(self.loads(domain, registers)?.iter().positions(|&load| load > 0).collect())
    }

    fn add_station(&mut self, station: &Station) -> Result<()> {
        let data = match station {
            &Station::At(id, point) => self.station_at(id, point)?,
            Station::Lowest(from, to, levels) => {
                let (from, to) = (self.station(*from)?, self.station(*to)?);
                let (first, last) = self.span(from, to)?;
                let are_nested = levels.windows(2).all(|pair| pair[0].is_within(pair[1]));
                require(are_nested && levels.len() <= 8, "the levels are not a few nested sets")?;
                let data = StationData {
                    last,
                    levels: levels.clone(),
                    possible: self.values[from.id.0].admitted,
                    ..from.clone()
                };
                self.charge(Some(data.id), first, last.1)?;
                data
            }
        };
        self.stations.push(data);
        Ok(())
    }

    fn station_at(&self, id: ValueId, point: Point) -> Result<StationData> {
        let &ValueData { value, domain, admitted, .. } = get(&self.values, id)?;
        let mut possible = admitted;
        if let Moment::After(instruction) = self.moment(point)?
            && self.def_of(value, instruction)?.is_none()
        {
            possible = possible & !self.surely_clobbered(instruction, domain)?;
        }
        let (first, last, levels) = (point, point, Vec::new());
        Ok(StationData { id, value, domain, first, last, levels, possible })
    }

    pub(crate) fn station(&self, station: StationId) -> Result<&StationData> {
        get(&self.stations, station)
    }

    /// The points of two stations, between which a value stays in one block and is not defined.
    pub(crate) fn span(&self, from: &StationData, to: &StationData) -> Result<(Point, Point)> {
        require(from.id == to.id, "the span's stations have different values")?;
        let (first, last) = (from.first, to.last);
        let are_points = from.point().is_some() && to.point().is_some();
        require(are_points, "a lowest station is no end of this span")?;
        let end = 2 * self.block(first.0)?.insts.len() + 1;
        let is_forward = first.0 == last.0 && first.1 < last.1 && last.1 <= end;
        require(is_forward, "the span does not lead forwards in one block")?;
        if let Origin::Def(inst) = self.program.values[from.value].origin {
            let Instruction(block, position) = self.instruction_of(inst);
            let passes = block == first.0 && (first.1..last.1).contains(&(2 * position + 1));
            require(!passes, "the span passes its value's def")?;
        }
        Ok((first, last))
    }

    /// No write is charged twice.
    pub(crate) fn charge(&mut self, value: Option<ValueId>, from: Point, end: usize) -> Result<()> {
        let earlier = (value, Point(from.0, 0))..(value, Point(from.0, end));
        let is_free = self.charged.range(earlier).next_back().is_none_or(|(_, &own)| own <= from.1);
        require(is_free, "this code is charged already")?;
        self.charged.insert((value, from), end);
        Ok(())
    }

    pub(crate) fn block(&self, block: usize) -> Result<&'a BlockData> {
        get(self.program.blocks.values().as_slice(), block)
    }

    pub(crate) fn moment(&self, Point(block, number): Point) -> Result<Moment> {
        let data = self.block(block)?;
        let end = 2 * data.insts.len() + 1;
        Ok(match number {
            0 => Moment::Entry,
            _ if number == end => Moment::End,
            _ if number > end => Moment::EdgeEnd(*get(&data.outgoing, number - end - 1)?),
            _ if number % 2 == 1 => Moment::Before(Instruction(block, number / 2)),
            _ => Moment::After(Instruction(block, number / 2 - 1)),
        })
    }

    /// `None` for a lowest station.
    pub(crate) fn moment_of(&self, station: StationId) -> Result<Option<Moment>> {
        let point = self.station(station)?.point();
        point.map(|point| self.moment(point)).transpose()
    }

    fn instruction_of(&self, inst: Inst) -> Instruction {
        let block = self.program.insts[inst].block;
        let position = self.program.blocks[block].insts.partition_point(|&own| own < inst);
        Instruction(number(block), position)
    }

    /// The instruction that may run again to give the value.
    pub(crate) fn pure_origin(&self, value: Value) -> Option<Instruction> {
        let Origin::Def(inst) = self.program.values[value].origin else {
            return None;
        };
        let is_pure = self.target.ops[self.program.insts[inst].op].pure;
        is_pure.then(|| self.instruction_of(inst))
    }
}

pub(crate) fn number(block: Block) -> usize {
    block.as_u32() as usize
}

/// All defs, and each parameter with such an argument.
fn written_values(program: &Program) -> HashSet<Value> {
    let bindings = program.edges.keys().flat_map(|edge| program.bindings(edge));
    let params = bindings.map(|(param, arg)| (arg, param)).into_group_map();
    let mut pending = program.insts.values().flat_map(|data| data.defs.clone()).collect_vec();
    let mut written = HashSet::new();
    while let Some(value) = pending.pop() {
        if written.insert(value) {
            pending.extend(params.get(&value).into_iter().flatten());
        }
    }
    written
}
