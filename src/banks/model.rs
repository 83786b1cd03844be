//! Bank selection as an ILP. It is exact, but for the order of a site's steps, which is checked afterwards.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::Mappings;
use super::flow::{Flow, Node, Site};
use super::machine::{Bank, Machine, Shape};
use crate::allocation::Action;
use crate::budget::{Budget, Stopped};
use crate::cost::Frequency;
use crate::program::{Inst, Origin, Value};
use crate::solver::{Formula, Sum};
use crate::target::MoveId;

/// The banks that an operand can be in, each with whether it is.
pub type Picks = SmallVec<[(Bank, Sum); 1]>;

/// A step that may be taken.
pub struct Candidate {
    pub action: Action,
    pub taken: Sum,
    pub operands: Vec<Picks>,
}

impl Candidate {
    /// The operands that are read, each with its value.
    pub fn reads(&self, machine: &Machine) -> SmallVec<[(usize, Value); 2]> {
        match self.action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => {
                let data = &machine.task.program.insts[inst];
                (data.defs.len()..).zip(&data.uses).filter_map(|(operand, used)| Some((operand, (*used)?))).collect()
            }
            _ => self.writes(machine).into_iter().map(|(operand, value)| (1 - operand, value)).collect(),
        }
    }

    pub fn writes(&self, machine: &Machine) -> SmallVec<[(usize, Value); 2]> {
        match self.action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => {
                machine.task.program.insts[inst].defs.iter().copied().enumerate().collect()
            }
            Action::Move { value, .. } => value.map(|value| (0, value)).into_iter().collect(),
            Action::Swap { arriving, .. } => (0..2).filter_map(|operand| Some((operand, arriving[operand]?))).collect(),
        }
    }
}

/// What one site gives one value: a bank, the bank that it is copied from if any, and whether it does.
type Arrivals = Vec<(Bank, Option<Bank>, Sum)>;

pub struct Model<'a> {
    pub machine: &'a Machine<'a>,
    pub flow: Flow,
    pub formula: Formula,
    /// The forms of each instruction that must run in its own position.
    pub runs: SecondaryMap<Inst, std::rc::Rc<Vec<Candidate>>>,
    pub inserted: BTreeMap<Site, Vec<Candidate>>,
    /// By station and bank: at least 1 if the value is there.
    held: Vec<Vec<Sum>>,
    /// Whether each value can get to each bank.
    reach: SecondaryMap<Value, Vec<bool>>,
}

impl<'a> Model<'a> {
    pub fn new(machine: &'a Machine<'a>, mappings: &Mappings, budget: &Budget) -> Result<Self, Stopped> {
        let flow = Flow::new(machine);
        let (held, reach) = (vec![Vec::new(); flow.nodes.len()], reach(machine, mappings));
        let mut model = Self {
            machine,
            flow,
            formula: Formula::default(),
            runs: SecondaryMap::new(),
            inserted: BTreeMap::new(),
            held,
            reach,
        };
        for &inst in machine.order.iter().filter(|&&inst| !machine.task.is_pure(inst) || mappings[inst].is_some()) {
            model.add_run(inst, mappings);
        }
        let mut sites = BTreeMap::<Site, (Frequency, Vec<usize>)>::new();
        for (index, arc) in model.flow.arcs.iter().enumerate() {
            arc.site.into_iter().for_each(|(site, freq)| sites.entry(site).or_insert((freq, Vec::new())).1.push(index));
        }
        let mut arrivals = vec![Arrivals::new(); model.flow.arcs.len()];
        for (site, (freq, arcs)) in sites {
            model.add_site(site, freq, &arcs, &mut arrivals, budget)?;
        }
        model.add_states(&arrivals);
        model.add_presence(&arrivals);
        for (index, arrivals) in arrivals.iter().enumerate() {
            model.ground(model.flow.station(model.flow.arcs[index].from), arrivals);
            budget.afford(model.formula.estimated_bytes())?;
        }
        model.add_reads();
        Ok(model)
    }

    pub fn holds(&self, value: Value, node: Node, bank: Bank) -> Sum {
        self.flow.find(value, node).and_then(|station| self.held[station].get(bank)).cloned().unwrap_or_default()
    }

    /// Not all of these hold at once.
    pub fn forbid(&mut self, knot: Vec<Sum>) {
        let count = knot.len() as i64;
        self.formula.at_most(Sum::of(knot), count - 1);
    }

    fn candidate(&mut self, action: Action, shape: &Shape, is_forced: bool, freq: Frequency) -> Candidate {
        let taken = if is_forced { Sum::from(1) } else { self.formula.flag().into() };
        self.formula.charge(&taken, freq.times(shape.cost).thousandths().into());
        let mut picks = |banks: &[Bank]| match *banks {
            [bank] => smallvec![(bank, taken.clone())],
            _ => {
                let picks: Picks = banks.iter().map(|&bank| (bank, self.formula.flag().into())).collect();
                self.formula.equal(Sum::of(picks.iter().map(|pick| &pick.1)), &taken);
                picks
            }
        };
        let operands = shape.operands.iter().map(|banks| picks(banks)).collect();
        Candidate { action, taken, operands }
    }

    /// An instruction takes one form.
    fn add_run(&mut self, inst: Inst, mappings: &Mappings) {
        let (machine, program) = (self.machine, self.machine.task.program);
        let fixed = mappings[inst].map(|mapping| {
            let operands =
                mapping.defs.iter().map(|&bank| smallvec![bank]).chain(mapping.uses.iter().cloned()).collect();
            [Shape {
                form: mapping.form,
                cost: machine.task.target.ops[program.insts[inst].op].forms[mapping.form].cost,
                operands,
            }]
        });
        let shapes = fixed.as_ref().map_or(machine.shapes(inst), |shape| shape);
        let freq = program.blocks[program.insts[inst].block].freq;
        let runs = shapes
            .iter()
            .map(|shape| self.candidate(Action::Run { inst, form: shape.form }, shape, shapes.len() == 1, freq))
            .collect_vec();
        self.formula.equal(Sum::of(runs.iter().map(|run| &run.taken)), 1);
        self.runs[inst] = runs.into();
    }

    /// Every copy, rematerialisation and swap that the site may hold for the values of these arcs.
    fn add_site(
        &mut self,
        site: Site,
        freq: Frequency,
        arcs: &[usize],
        arrivals: &mut [Arrivals],
        budget: &Budget,
    ) -> Result<(), Stopped> {
        let machine = self.machine;
        let arcs: BTreeMap<Value, usize> =
            arcs.iter().map(|&arc| (self.flow.nodes[self.flow.arcs[arc].to].0, arc)).collect();
        let mut candidates = Vec::new();
        let between = |id: MoveId, to: Bank, from: Bank| Shape {
            form: 0,
            cost: machine.task.target.moves[id].form.cost,
            operands: vec![smallvec![to], smallvec![from]],
        };
        for &value in arcs.keys() {
            let banks = self.reach[value].iter().positions(|&is_reached| is_reached).collect_vec();
            for (&from, &to) in banks.iter().cartesian_product(&banks) {
                let Some(id) = machine.direct_move(value, from, to) else { continue };
                let is_swap = machine.task.target.moves[id].is_swap;
                let action = if is_swap {
                    Action::Swap { id, arriving: [Some(value), None] }
                } else {
                    Action::Move { id, value: Some(value) }
                };
                candidates.push(self.candidate(action, &between(id, to, from), false, freq));
            }
            for (inst, shape) in machine
                .task
                .pure_origin(value)
                .into_iter()
                .flat_map(|inst| machine.shapes(inst).iter().map(move |shape| (inst, shape)))
            {
                candidates.push(self.candidate(Action::Remat { inst, form: shape.form }, shape, false, freq));
            }
        }
        for &(a, b, id) in &machine.swaps {
            let fitting =
                arcs.keys().copied().filter(|&value| self.reach[value][a] && self.reach[value][b]).collect_vec();
            for (&first, &second) in
                fitting.iter().cartesian_product(&fitting).filter(|(first, second)| first != second)
            {
                candidates.push(self.candidate(
                    Action::Swap { id, arriving: [Some(first), Some(second)] },
                    &between(id, a, b),
                    false,
                    freq,
                ));
                budget.afford(self.formula.estimated_bytes())?;
            }
        }
        for candidate in &candidates {
            for (operand, value) in candidate.writes(machine) {
                let from =
                    (!matches!(candidate.action, Action::Remat { .. })).then(|| candidate.operands[1 - operand][0].0);
                arrivals[arcs[&value]]
                    .extend(candidate.operands[operand].iter().map(|(bank, picked)| (*bank, from, picked.clone())));
            }
        }
        self.inserted.insert(site, candidates);
        budget.afford(self.formula.estimated_bytes())
    }

    /// A value is in a bank only if it was on every way here, or was put there on that way.
    fn add_states(&mut self, arrivals: &[Arrivals]) {
        let (program, bank_count) = (self.machine.task.program, self.machine.banks.len());
        let gained = |arrivals: &Arrivals, bank: Bank| {
            Sum::of(arrivals.iter().filter(|arrival| arrival.0 == bank).map(|arrival| &arrival.2))
        };
        let def_of = |(value, node): (Value, Node)| match program.values[value].origin {
            Origin::Def(inst) if node == Node::Start(program.insts[inst].block) => Some(inst),
            _ => None,
        };
        // The state at the end of a def's own block needs no variables.
        let is_implied =
            |arc: &super::flow::Arc| def_of(self.flow.nodes[arc.from]).is_some() && self.flow.station(arc.to) == arc.to;
        for (node, &(value, kind)) in self.flow.nodes.iter().enumerate() {
            let Some(inst) = def_of((value, kind)) else { continue };
            let operand = program.insts[inst].defs.iter().take_while(|&&def| def != value).count();
            self.held[node] = vec![Sum::default(); bank_count];
            self.runs[inst]
                .iter()
                .flat_map(|run| &run.operands[operand])
                .for_each(|(bank, picked)| self.held[node][*bank] += picked);
        }
        for (arc, arrivals) in self.flow.arcs.iter().zip(arrivals).filter(|(arc, _)| is_implied(arc)) {
            self.held[arc.to] =
                (0..bank_count).map(|bank| gained(arrivals, bank) + &self.held[arc.from][bank]).collect();
        }
        for (node, &(value, _)) in
            self.flow.nodes.iter().enumerate().filter(|&(node, _)| self.flow.station(node) == node)
        {
            if self.held[node].is_empty() {
                self.held[node] =
                    self.reach[value].iter().map(|is_reached| is_reached.then(|| self.formula.flag()).into()).collect();
            }
        }
        for (arc, arrivals) in self.flow.arcs.iter().zip(arrivals).filter(|(arc, _)| !is_implied(arc)) {
            let [earlier, later] = [arc.from, arc.to].map(|node| &self.held[self.flow.station(node)]);
            (0..bank_count)
                .for_each(|bank| self.formula.at_most(&later[bank], gained(arrivals, bank) + &earlier[bank]));
        }
    }

    /// Copies only spread a value that is somewhere, and one that will be read and cannot be made again is. This
    /// changes no integer solution, but stops a fraction of a value from copying itself into a whole one.
    fn add_presence(&mut self, arrivals: &[Arrivals]) {
        let is_certain = self.flow.certain(self.machine);
        let mut anywhere = vec![Sum::from(1); self.held.len()];
        for (node, held) in self.held.iter().enumerate().filter(|(_, held)| !held.is_empty()) {
            if !is_certain[node] {
                anywhere[node] = self.formula.flag().into();
                held.iter().for_each(|held| self.formula.at_most(held, &anywhere[node]));
            }
            self.formula.at_most(&anywhere[node], Sum::of(held));
        }
        for (arc, arrivals) in self.flow.arcs.iter().zip(arrivals) {
            let made = Sum::of(arrivals.iter().filter(|arrival| arrival.1.is_none()).map(|arrival| &arrival.2));
            self.formula.at_most(&anywhere[self.flow.station(arc.to)], made + &anywhere[self.flow.station(arc.from)]);
        }
    }

    /// A copy comes from a bank that had the value, or got it from a third one. Nor do three feed each other.
    fn ground(&mut self, start: usize, arrivals: &Arrivals) {
        let entering = |is_counted: &dyn Fn(Bank, Option<Bank>) -> bool| {
            Sum::of(arrivals.iter().filter(|arrival| is_counted(arrival.0, arrival.1)).map(|arrival| &arrival.2))
        };
        let ways = arrivals.iter().filter_map(|&(to, from, _)| Some((from?, to))).sorted().dedup().collect_vec();
        for &(from, to) in &ways {
            let supply = entering(&|bank, source| bank == from && source != Some(to)) + &self.held[start][from];
            self.formula.at_most(entering(&|bank, source| (source, bank) == (Some(from), to)), supply);
        }
        for (&(a, b), &(_, c)) in ways
            .iter()
            .cartesian_product(&ways)
            .filter(|((a, b), (other, c))| b == other && a < b && a < c && ways.contains(&(*c, *a)))
        {
            if b < c || ![(a, c), (c, b), (b, a)].iter().all(|way| ways.contains(way)) {
                let is_inner = |source: Option<Bank>| source.is_some_and(|source| [a, b, c].contains(&source));
                let supply = entering(&|bank, source| is_inner(Some(bank)) && !is_inner(source))
                    + Sum::of([a, b, c].map(|bank| &self.held[start][bank]));
                for own in [a, b, c] {
                    self.formula.at_most(entering(&|bank, source| bank == own && is_inner(source)), &supply);
                }
            }
        }
    }

    /// An instruction reads each use from a bank that has it by the end of the site.
    fn add_reads(&mut self) {
        let program = self.machine.task.program;
        let runs = self.runs.iter().map(|(inst, runs)| (Site::Block(program.insts[inst].block), &runs[..]));
        let inserted =
            self.inserted.iter().flat_map(|(&site, all)| all.iter().map(move |one| (site, std::slice::from_ref(one))));
        for (site, alternatives) in
            runs.chain(inserted.filter(|(_, one)| matches!(one[0].action, Action::Remat { .. })))
        {
            let mut reads = BTreeMap::<(usize, Value, Bank), Sum>::new();
            for candidate in alternatives {
                for (operand, value) in candidate.reads(self.machine) {
                    candidate.operands[operand]
                        .iter()
                        .for_each(|(bank, picked)| *reads.entry((operand, value, *bank)).or_default() += picked);
                }
            }
            for ((_, value, bank), picked) in reads {
                self.formula.at_most(picked, self.holds(value, Node::End(site), bank));
            }
        }
    }
}

/// The banks that each value can get to. A parameter may be in any that its type allows.
fn reach(machine: &Machine, mappings: &Mappings) -> SecondaryMap<Value, Vec<bool>> {
    let program = machine.task.program;
    let of_value = |(value, data): (Value, &crate::program::ValueData)| {
        let is_reached = |bank: Bank| match data.origin {
            Origin::Param(..) => machine.admits(value, bank),
            Origin::Def(inst) => {
                let operand = program.insts[inst].defs.iter().take_while(|&&def| def != value).count();
                let leads_there = |&from: &Bank| machine.routes(value)[(from, bank)].is_finite();
                match mappings[inst].filter(|_| !machine.task.is_pure(inst)) {
                    Some(mapping) => leads_there(&mapping.defs[operand]),
                    None => machine.shapes(inst).iter().flat_map(|shape| &shape.operands[operand]).any(leads_there),
                }
            }
        };
        (value, (0..machine.banks.len()).map(is_reached).collect())
    };
    program.values.iter().map(of_value).collect()
}
