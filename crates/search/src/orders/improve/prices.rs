//! A simple view of a machine: each value has a home in one pool of registers, and a price for
//! leaving it.

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_analysis::Task;
use oa_core::program::{Inst, Value};
use oa_core::target::{FileId, Form, Location, Move, Place, RegisterSet};
use rustc_hash::FxHashMap;

/// What cannot be done costs so many times the dearest move.
const PENALTY: f32 = 4.0;
/// Besides the fewest, so many numbers of registers just below the peak are tried.
const NEAR_CAPACITIES: usize = 2;

/// The registers of one file that the program can use.
pub struct Pool {
    file: FileId,
    pub capacity: i16,
    /// Rising numbers of registers, past each of which something more is paid.
    steps: Vec<i16>,
}

#[derive(Clone, Copy)]
pub struct Home {
    pub pool: usize,
    pub bank: Location,
    pub copy: f32,
    pub spill: f32,
    pub reload: f32,
    pub can_leave: bool,
}

pub struct Prices {
    pub pools: Vec<Pool>,
    pub homes: SecondaryMap<Value, Option<Home>>,
}

/// With any gaps that alignment leaves.
fn runs(place: &Place, file: FileId) -> impl Iterator<Item = Location> {
    let shapes = place.shapes().iter().filter(move |own| own.file == file);
    shapes.flat_map(|shape| {
        shape.starts().iter().map(|starts| Location {
            width: starts.end - starts.start + shape.width - 1,
            ..shape.at(starts.start)
        })
    })
}

fn narrow(count: u32) -> i16 {
    count.try_into().unwrap_or(i16::MAX)
}

pub fn forms<'a>(task: &Task<'a>, inst: Inst) -> &'a [Form] {
    &task.target.ops[task.program.insts[inst].op].forms
}

impl Pool {
    fn new(task: &Task, file: FileId) -> Self {
        let one_of_each_op = task.program.insts.iter().unique_by(|(_, data)| data.op);
        let (mut usable, mut short) = (Vec::new(), Vec::new());
        for (inst, data) in one_of_each_op {
            let all = forms(task, inst);
            let cheapest = all.iter().min_set_by_key(|form| form.cost);
            for operand in 0..data.defs.len() + data.uses.len() {
                let of = |form| runs(Form::place(form, operand), file);
                let any: RegisterSet = all.iter().flat_map(of).collect();
                let cheap: RegisterSet = cheapest.iter().copied().flat_map(of).collect();
                usable.extend(any.runs());
                if !cheap.is_empty() && cheap != any {
                    short.push(cheap);
                }
            }
        }
        let usable = RegisterSet::from_iter(usable);
        let free = |set: &RegisterSet| set.registers().filter(|&own| !task.has_save(own)).count();
        let below = |end: u32| usable.registers().filter(|own| own.start < end).count();
        let occupancy = task.target.files[file].occupancy_costs.iter();
        let steps = occupancy
            .map(|step| below(step.0))
            .chain(short.iter().map(free).max())
            .chain([free(&usable)]);
        Self {
            file,
            capacity: narrow(usable.len()),
            steps: steps
                .map(|own| narrow(own as u32))
                .sorted()
                .dedup()
                .collect(),
        }
    }

    /// The numbers of registers that are worth aiming at, if the given order needs `peak`.
    pub fn thrifty_capacities(&self, peak: i16) -> Vec<i16> {
        // What overflows matters more.
        if peak > self.capacity {
            return Vec::new();
        }
        let below = self.steps.partition_point(|&step| step < peak);
        let steps = &self.steps[..below];
        let near = steps.iter().rev().take(NEAR_CAPACITIES);
        near.chain(steps.first()).copied().dedup().collect()
    }
}

impl Prices {
    pub fn new(task: &Task) -> Self {
        let mut own = Self {
            pools: Vec::new(),
            homes: SecondaryMap::new(),
        };
        let mut known = FxHashMap::default();
        for (value, bank) in banks(task) {
            let home = known.entry((bank, task.ty(value)));
            let mut home = *home.or_insert_with(|| own.home(task, value, bank));
            if let Some(inst) = task.constant_origin(value) {
                let at_home = |form: &&Form| form.place(0).touches(bank);
                let costs = forms(task, inst).iter().filter(at_home).map(|own| own.cost);
                home.reload = costs.min().map_or(home.reload, |cost| cost as f32);
                home.copy = home.copy.min(home.reload);
                (home.spill, home.can_leave) = (0.0, true);
            }
            own.homes[value] = Some(home);
        }
        own
    }

    fn home(&mut self, task: &Task, value: Value, bank: Location) -> Home {
        let pool = self.pools.iter().position(|own| own.file == bank.file);
        let pool = pool.unwrap_or_else(|| {
            self.pools.push(Pool::new(task, bank.file));
            self.pools.len() - 1
        });
        let (target, ty) = (task.target, task.ty(value));
        let has = |mv: &Move, operand: usize, is_home: bool| {
            let place = target.narrow(mv.form.place(operand), ty);
            let mut banks = place.banks();
            banks.any(|own| {
                if is_home {
                    own == bank
                } else {
                    own.file != bank.file
                }
            })
        };
        let cheapest = |from_home: bool, to_home: bool| {
            let moves = target.moves.values().filter(|&mv| {
                mv.is_copy()
                    && mv.carries(ty)
                    && has(mv, Move::SRC, from_home)
                    && has(mv, Move::DST, to_home)
            });
            moves.map(|mv| mv.form.cost).min().map(|cost| cost as f32)
        };
        let dearest = target.moves.values().map(|mv| mv.form.cost).max();
        let penalty = PENALTY * dearest.unwrap_or(0).max(1) as f32;
        let trip = cheapest(true, false).zip(cheapest(false, true));
        let (spill, reload) = trip.unwrap_or((0.0, penalty));
        Home {
            pool,
            bank,
            copy: cheapest(true, true).unwrap_or(spill + reload),
            spill,
            reload,
            can_leave: trip.is_some(),
        }
    }
}

/// The bank of registers in which each value is defined, or else read, or else its web is.
fn banks(task: &Task) -> Vec<(Value, Location)> {
    let (target, program) = (task.target, task.program);
    let is_home = |bank: &Location| !target.files[bank.file].memory && !task.is_slot(*bank);
    let mut own = SecondaryMap::<Value, Option<Location>>::new();
    let webs = program.parameter_webs().into_labeling();
    let mut of_web = vec![None; webs.len()];
    for &block in &program.dominance.order {
        for &inst in &program.blocks[block].insts {
            let data = &program.insts[inst];
            for operand in 0..data.defs.len() + data.uses.len() {
                let Some(value) = data.operand_value(operand) else {
                    continue;
                };
                let forms = forms(task, inst).iter();
                let mut banks = forms.flat_map(|form| form.place(operand).banks());
                own[value] = own[value].or_else(|| banks.find(is_home));
                of_web[webs[value.index()]] = of_web[webs[value.index()]].or(own[value]);
            }
        }
    }
    let home = |value: Value| Some((value, own[value].or(of_web[webs[value.index()]])?));
    program.values.keys().filter_map(home).collect()
}
