//! The facts of an allocation, from their definitions in the manual.

use oa_certificate::FactData;
use oa_certificate::format::{
    Cells, Certificate, Fact, Instruction, Point, Route, RouteId, Source, Station, StationId,
};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::program::{Block, Value};
use oa_core::target::{FileId, Location, RegisterSet};
use optimal_alloc::Instance;

use crate::trace::{Trace, Write};

pub struct Facts<'a> {
    pub instance: &'a Instance,
    pub certificate: &'a Certificate,
    pub allocation: &'a Allocation,
    pub trace: &'a Trace,
}

impl Facts<'_> {
    fn file(&self, position: usize) -> FileId {
        let mut files = self.instance.target.files.iter();
        files
            .find(|own| own.1.name == self.certificate.files[position])
            .unwrap()
            .0
    }

    /// A location's zone and cell, for a value.
    fn place(&self, value: Option<Value>, at: Location) -> (usize, usize) {
        let name = value.map(|value| &self.instance.program.values[value].name);
        let declared = self
            .certificate
            .values
            .iter()
            .find(|own| Some(&own.name) == name);
        let zones = &self.certificate.domains[declared.map_or(0, |own| own.domain.0)];
        let start = if self.instance.target.is_unlimited(at.file) {
            0
        } else {
            at.start
        };
        let cells = zones
            .iter()
            .enumerate()
            .flat_map(|(zone, cells)| cells.iter().map(move |cell| (zone, cell)));
        for (number, (zone, cell)) in cells.enumerate() {
            let is_listed = cell
                .starts
                .iter()
                .any(|&[first, last]| (first..=last).contains(&start));
            if is_listed && (self.file(cell.file.0), cell.width) == (at.file, at.width) {
                return (zone, number);
            }
        }
        (zones.len(), zones.iter().map(Vec::len).sum())
    }

    fn is_in(&self, value: Value, at: Location, cells: Cells) -> bool {
        cells.meets(Cells::only(self.place(Some(value), at).1))
    }

    fn copies_at(&self, value: Value, point: Point, cells: Cells) -> Vec<Location> {
        let copies = self.trace.copies[&point].iter();
        copies
            .filter(|own| own.1 == value && self.is_in(value, own.0, cells))
            .map(|own| own.0)
            .collect()
    }

    fn station(&self, station: StationId) -> (Value, Point) {
        match &self.certificate.stations[station.0] {
            &Station::At(value, point) => {
                let mut values = self.instance.program.values.iter();
                (
                    values
                        .find(|own| own.1.name == self.certificate.values[value.0].name)
                        .unwrap()
                        .0,
                    point,
                )
            }
            Station::Lowest(from, to, levels) => {
                let ((value, first), (_, last)) = (self.station(*from), self.station(*to));
                let height = |&point: &Point| {
                    levels
                        .iter()
                        .filter(|&&own| !self.copies_at(value, point, own).is_empty())
                        .count()
                };
                (
                    value,
                    (first.1..=last.1)
                        .map(|own| Point(first.0, own))
                        .min_by_key(height)
                        .unwrap(),
                )
            }
        }
    }

    fn copies(&self, station: StationId, cells: Cells) -> Vec<Location> {
        let (value, point) = self.station(station);
        self.copies_at(value, point, cells)
    }

    /// The points that a route's walk arrives at, and its value.
    fn walk(&self, route: RouteId) -> (Vec<Point>, Value) {
        match &self.certificate.routes[route.0] {
            &Route::Span(from, to) => {
                let ((value, first), (_, last)) = (self.station(from), self.station(to));
                (
                    (first.1 + 1..=last.1)
                        .map(|own| Point(first.0, own))
                        .collect(),
                    value,
                )
            }
            &Route::Edge(from, _, edge) => {
                let (value, first) = self.station(from);
                let end = 2 * self.instance.program.blocks[block(first.0)].insts.len() + 1;
                (
                    Vec::from_iter((first.1 == end).then_some(Point(first.0, end + 1 + edge))),
                    value,
                )
            }
            Route::Series(parts, _) => (
                parts.iter().flat_map(|&part| self.walk(part).0).collect(),
                self.walk(parts[0]).1,
            ),
            Route::Parallel(parts) => {
                let price = |&&part: &&RouteId| {
                    self.writes(part, !Cells::NONE)
                        .iter()
                        .map(|own| own.price)
                        .sum::<u64>()
                };
                self.walk(*parts.iter().min_by_key(price).unwrap())
            }
        }
    }

    fn writes(&self, route: RouteId, cells: Cells) -> Vec<Write> {
        let (points, value) = self.walk(route);
        let writes = points
            .iter()
            .flat_map(|point| &self.trace.passages[point].writes);
        writes
            .filter(|own| own.value == value && self.is_in(value, own.to, cells))
            .copied()
            .collect()
    }

    fn entrance(&self, route: RouteId, zone: usize) -> Option<Source> {
        let zone_of = |write: &Write, at: Location| self.place(Some(write.value), at).0;
        let source = |write: Write| {
            write
                .from
                .map_or_else(Source::Form, |at| Source::Zone(zone_of(&write, at)))
        };
        let into_zone = self
            .writes(route, !Cells::NONE)
            .into_iter()
            .filter(|own| zone_of(own, own.to) == zone);
        into_zone.map(source).find(|&own| own != Source::Zone(zone))
    }

    fn run(&self, Instruction(block, position): Instruction, form: usize) -> Option<&Step> {
        let step = self.trace.passages[&Point(block, 2 * position + 2)]
            .steps
            .first()?;
        matches!(step.action, Action::Run { form: own, .. } if own == form).then_some(step)
    }

    fn touches(&self, step: &Step, registers: &RegisterSet) -> bool {
        let clobbers = &step
            .action
            .form(&self.instance.target, &self.instance.program)
            .clobbers;
        registers.meets(clobbers) || step.operands.iter().any(|&at| registers.overlaps(at))
    }

    fn head(&self) -> usize {
        let (program, framed) = (&self.instance.program, self.instance.target.framed());
        let needy = self
            .trace
            .passages
            .iter()
            .filter(|own| own.1.steps.iter().any(|step| self.touches(step, &framed)));
        let serves = |&head: &Block| {
            needy
                .clone()
                .all(|own| program.dominance.dominates(head, block(own.0.0)))
        };
        let heads = [program.entry()]
            .into_iter()
            .chain(program.frames.clone())
            .filter(serves);
        heads
            .min_by_key(|&head| program.blocks[head].freq)
            .unwrap()
            .as_u32() as usize
    }

    /// How many of the registers some step writes.
    fn written_registers(&self, registers: &RegisterSet) -> u32 {
        let mut written = Vec::new();
        for step in self.allocation.steps() {
            let form = step
                .action
                .form(&self.instance.target, &self.instance.program);
            written.extend(
                form.defs()
                    .chain(form.temps())
                    .map(|own| step.operands[own]),
            );
            written.extend(form.clobbers.runs());
            written.extend(form.clobbers_source.then(|| step.operands[1]));
        }
        let written: RegisterSet = written.into_iter().collect();
        written
            .runs()
            .iter()
            .map(|&run| registers.overlap(run))
            .sum()
    }

    fn spent(&self, gap: usize) -> u64 {
        let Instance {
            target, program, ..
        } = self.instance;
        let pure = target
            .ops
            .values()
            .filter(|op| op.pure)
            .flat_map(|op| &op.forms);
        let costs: Vec<u64> = pure
            .chain(target.moves.values().map(|mv| &mv.form))
            .map(|form| form.cost)
            .collect();
        let divides_all = |unit: &u64| costs.iter().all(|cost| cost % unit == 0);
        let unit = (1..=costs.iter().copied().max().unwrap_or(0))
            .rfind(divides_all)
            .unwrap_or(1);
        let points = self.walk(self.certificate.gaps[gap][0]).0;
        let steps = points
            .iter()
            .flat_map(|point| &self.trace.passages[point].steps);
        let inserted = steps.filter(|step| !matches!(step.action, Action::Run { .. }));
        inserted
            .map(|step| step.action.form(target, program).cost)
            .sum::<u64>()
            / unit
    }

    pub fn value(&self, &FactData { fact, most, .. }: &FactData) -> i64 {
        let Instance {
            target, program, ..
        } = self.instance;
        let further = |count: usize| count.saturating_sub(1) as u32;
        let value: u32 = match fact {
            Fact::Takes(at, form) => self.run(at, form).is_some().into(),
            Fact::Picks(at, form, operand, cell) => {
                let value =
                    program.insts[program.blocks[block(at.0)].insts[at.1]].operand_value(operand);
                self.run(at, form)
                    .is_some_and(|step| self.place(value, step.operands[operand]).1 == cell)
                    .into()
            }
            Fact::Holds(station, cells) => (!self.copies(station, cells).is_empty()).into(),
            Fact::Several(station, cells) => (self.copies(station, cells).len() > 1).into(),
            Fact::Extra(station, cell) => further(self.copies(station, Cells::only(cell)).len()),
            Fact::Written(route, cell) => {
                (!self.writes(route, Cells::only(cell)).is_empty()).into()
            }
            Fact::Rewritten(route, cell) => {
                further(self.writes(route, Cells::only(cell)).len()).min(most)
            }
            Fact::Entered(route, source, zone) => {
                (self.entrance(route, zone) == Some(source)).into()
            }
            Fact::Fresh(route, cells, heir) => {
                let copies = self.copies(heir, !Cells::NONE);
                let is_claimed = |write: &Write| {
                    copies
                        .iter()
                        .any(|at| (at.file, at.start) == (write.to.file, write.to.start))
                };
                self.writes(route, cells).iter().any(is_claimed).into()
            }
            Fact::Split(point) => (!self.trace.passages[&point].steps.is_empty()).into(),
            Fact::Spent(gap) => self.spent(gap).min(most.into()) as u32,
            Fact::Frame(head) => (self.head() == head).into(),
            Fact::Paid(_, head) | Fact::Batches(_, head) if self.head() != head => 0,
            Fact::Paid(atom, _) => {
                let runs = self.certificate.pools[self.certificate.atoms[atom].0].iter();
                let runs = runs.map(|run| Location {
                    file: self.file(run.0.0),
                    start: run.1,
                    width: run.2 - run.1 + 1,
                });
                self.written_registers(&runs.collect())
            }
            Fact::Batches(group, _) => match &target.saves[group] {
                own if own.has_slots => self
                    .allocation
                    .steps()
                    .any(|step| self.touches(step, &own.registers))
                    .into(),
                own => self.written_registers(&own.registers).div_ceil(own.batch()),
            },
            Fact::Reaches(file, step) => {
                let file = self.file(file.0);
                (self.allocation.registers_used(file) > target.files[file].occupancy_costs[step].0)
                    .into()
            }
        };
        assert!(value <= most, "{fact:?} is {value}");
        value.into()
    }
}

fn block(number: usize) -> Block {
    Block::from_u32(number as u32)
}
