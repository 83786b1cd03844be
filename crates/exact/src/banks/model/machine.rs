//! The target as bank selection sees it: banks, forms over banks, and moves between banks.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use itertools::{Itertools, iproduct};
use ndarray::{Array3, Axis};
use oa_analysis::Task;
use oa_analysis::liveness::{Demand, Liveness};
use oa_core::allocation::{Action, Step};
use oa_core::budget::{checkpoint, make_room};
use oa_core::program::{Inst, Value};
use oa_core::target::{Location, Move, MoveId, OpId, Place, TypeId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A file and a width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bank(u32);
entity_impl!(Bank);

pub type Banks = SmallVec<[Bank; 2]>;

/// An op and the types of its operands. Instructions that agree in these have the same forms.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Signature(u32);
entity_impl!(Signature);

/// A form, or one case of its quotas, whose every operand has some bank.
#[derive(Clone)]
pub struct BankForm {
    /// Its position among the op's forms.
    pub form: usize,
    pub cost: u64,
    /// For each def, then each use.
    pub operands: Vec<Banks>,
}

/// The cheapest swap between two banks.
#[derive(Clone, Copy)]
pub struct BankSwap {
    /// The lower first.
    pub banks: [Bank; 2],
    pub id: MoveId,
}

pub struct BankMachine<'a> {
    pub task: &'a Task<'a>,
    pub liveness: Liveness,
    /// Sorted. Each bank that a def or use of some move or instruction touches, as its location
    /// at 0.
    pub banks: PrimaryMap<Bank, Location>,
    /// The instructions that are of use, in reverse post-order.
    pub order: Vec<Inst>,
    pub swaps: Vec<BankSwap>,
    pub signatures: SecondaryMap<Inst, Signature>,
    forms: PrimaryMap<Signature, Vec<BankForm>>,
    /// By [type](type_index), source and destination: the cheapest single move or swap.
    moves: Array3<Option<MoveId>>,
    /// In the same way, the cost of the cheapest chain of those. Only whether it is finite is exact.
    route_costs: Array3<f64>,
}

/// Untyped values come first.
fn type_index(ty: Option<TypeId>) -> usize {
    ty.map_or(0, |ty| ty.index() + 1)
}

impl<'a> BankMachine<'a> {
    pub fn new(task: &'a Task<'a>) -> Self {
        let (target, program) = (task.target, task.program);
        let ops = program.insts.values().map(|data| data.op).unique();
        let of_ops = ops.flat_map(|op| &target.ops[op].forms);
        let forms = of_ops.chain(target.moves.values().map(|mv| &mv.form));
        let operands = forms.flat_map(|form| &form.operands[..form.uses().end]);
        let banks = operands.flat_map(|operand| operand.place.banks());
        let banks: PrimaryMap<_, _> = banks.sorted().dedup().collect();

        let liveness = Liveness::new(task, Demand::Possible);
        let blocks = program.dominance.order.iter();
        let insts = blocks.flat_map(|&block| program.blocks[block].insts.iter().copied());
        let order = insts.filter(|&inst| liveness.runs(task, inst)).collect();

        let size = (target.types.len() + 1, banks.len(), banks.len());
        make_room(size.0 * size.1 * size.2 * size_of::<(Option<MoveId>, f64)>());
        let mut machine = Self {
            task,
            liveness,
            banks,
            order,
            swaps: Vec::new(),
            signatures: SecondaryMap::new(),
            forms: PrimaryMap::new(),
            moves: Array3::default(size),
            route_costs: Array3::from_elem(size, f64::INFINITY),
        };
        for ty in [None].into_iter().chain(target.types.keys().map(Some)) {
            machine.add_moves(ty);
            machine.chain_moves(ty);
        }
        machine.add_forms();
        machine
    }

    pub fn bank_at(&self, location: Location) -> Option<Bank> {
        let position = self.banks.as_values_slice().binary_search(&location);
        position.ok().map(Bank::new)
    }

    fn type_admits(&self, ty: Option<TypeId>, bank: Location) -> bool {
        ty.is_none_or(|ty| self.task.target.types[ty].place.touches(bank))
    }

    /// The banks of a place in which a value of the type may be.
    fn touched(&self, place: &Place, ty: Option<TypeId>) -> Banks {
        let admitted = place.banks().filter(|&bank| self.type_admits(ty, bank));
        admitted.filter_map(|bank| self.bank_at(bank)).collect()
    }

    /// Of several moves between two banks, a selection loses nothing by taking the cheapest.
    fn add_moves(&mut self, ty: Option<TypeId>) {
        let carrying = self
            .task
            .target
            .moves
            .iter()
            .filter(|(_, mv)| mv.carries(ty) && !mv.is_group());
        for (id, mv) in carrying.sorted_by_key(|(_, mv)| (mv.form.cost, mv.is_swap)) {
            let sources = self.touched(mv.form.place(Move::SRC), ty);
            let destinations = self.touched(mv.form.place(Move::DST), ty);
            for (from, to) in sources.into_iter().cartesian_product(destinations) {
                checkpoint(1 + self.swaps.len());
                let is_unequal_swap = mv.is_swap && self.banks[from].width != self.banks[to].width;
                if from == to || is_unequal_swap {
                    continue;
                }
                let entry = (type_index(ty), from.index(), to.index());
                if self.moves[entry].is_none() {
                    self.moves[entry] = Some(id);
                    self.route_costs[entry] = mv.form.cost as f64;
                }
                let banks = [from, to];
                if mv.is_swap && from < to && self.swaps.iter().all(|swap| swap.banks != banks) {
                    self.swaps.push(BankSwap { banks, id });
                }
            }
        }
    }

    /// Floyd and Warshall's shortest paths.
    fn chain_moves(&mut self, ty: Option<TypeId>) {
        let mut costs = self.route_costs.index_axis_mut(Axis(0), type_index(ty));
        costs.diag_mut().fill(0.0);
        let count = self.banks.len();
        for (via, from, to) in iproduct!(0..count, 0..count, 0..count) {
            checkpoint(1);
            costs[(from, to)] = costs[(from, to)].min(costs[(from, via)] + costs[(via, to)]);
        }
    }

    fn add_forms(&mut self) {
        let task = self.task;
        let mut known = FxHashMap::default();
        for (inst, data) in &task.program.insts {
            let operands = 0..data.defs.len() + data.uses.len();
            let types = operands.map(|operand| task.ty(data.operand_value(operand)?));
            let entry = known.entry((data.op, types.collect_vec()));
            self.signatures[inst] = *entry.or_insert_with_key(|(op, types)| {
                let forms = self.forms_of(*op, types);
                self.forms.push(forms)
            });
        }
    }

    /// `types` has an entry for each def and use.
    fn forms_of(&self, op: OpId, types: &[Option<TypeId>]) -> Vec<BankForm> {
        let target = self.task.target;
        let mut forms = Vec::new();
        for (position, form) in target.ops[op].forms.iter().enumerate() {
            for case in form.cases() {
                let touched = |operand: usize| self.touched(form.place(operand), types[operand]);
                let mut operands = (0..types.len()).map(touched).collect_vec();
                // The case keeps these operands out of a quota's place. A temp has no bank.
                for (operand, quota) in case {
                    if let Some(banks) = operands.get_mut(operand) {
                        let outside = target.outside(form.place(operand), quota);
                        banks.retain(|&mut bank| outside.touches(self.banks[bank]));
                    }
                }
                if operands.iter().all(|banks| !banks.is_empty()) {
                    forms.push(BankForm {
                        form: position,
                        cost: form.cost,
                        operands,
                    });
                }
            }
        }
        forms
    }

    pub fn forms(&self, inst: Inst) -> &[BankForm] {
        &self.forms[self.signatures[inst]]
    }

    pub fn admits(&self, value: Value, bank: Bank) -> bool {
        self.type_admits(self.task.ty(value), self.banks[bank])
    }

    fn entry(&self, value: Value, from: Bank, to: Bank) -> (usize, usize, usize) {
        checkpoint(1);
        (type_index(self.task.ty(value)), from.index(), to.index())
    }

    /// The cheapest move or swap that takes a value straight from one bank to another.
    pub fn direct_move(&self, value: Value, from: Bank, to: Bank) -> Option<MoveId> {
        self.moves[self.entry(value, from, to)]
    }

    /// The action that copies a value with a move, which may be half of a swap.
    pub fn copy(&self, id: MoveId, value: Value) -> Action {
        if self.task.target.moves[id].is_swap {
            Action::Swap {
                id,
                arriving: [Some(value), None],
            }
        } else {
            Action::Move {
                id,
                value: Some(value),
            }
        }
    }

    /// Infinite if no chain of moves takes the value there.
    pub fn route_cost(&self, value: Value, from: Bank, to: Bank) -> f64 {
        self.route_costs[self.entry(value, from, to)]
    }

    pub fn step(&self, action: Action, banks: &[Bank]) -> Step {
        Step {
            action,
            operands: banks.iter().map(|&bank| self.banks[bank]).collect(),
        }
    }
}
