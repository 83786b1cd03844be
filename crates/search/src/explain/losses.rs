//! Where one allocation pays more than another.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use itertools::Itertools;
use oa_analysis::{State, Task};
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::cost::{Breakdown, Cost, CostChange, Frequency};
use oa_core::instance::Instance;
use oa_core::program::{Program, Value};
use serde::Serialize;

/// Another allocator's solution, beside the best that was found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Losses {
    /// Its checked cost.
    pub cost: Cost,
    /// The dearest first. Values that parameters join count as one.
    pub by_value: Vec<Loss>,
    /// The dearest first: blocks, edges, and what is paid once for the function.
    pub by_block: Vec<Loss>,
}

/// What the two allocations pay for one value or in one block, if that differs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// Of the value or the block.
    pub name: String,
    /// In the other allocator's solution.
    pub cost: Cost,
    /// In the best.
    pub best: Cost,
    /// The difference, which is negative where the other allocator does better.
    pub loss: CostChange,
    /// The comment on the value's def, or the first in the block, such as a position in the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// What an allocation pays beyond the cheapest form of each instruction that is not pure. A key is
/// a position, by which equal losses are listed, and a name.
#[derive(Default)]
struct Bill {
    by_value: Account,
    by_block: Account,
}

type Account = BTreeMap<(usize, String), Cost>;
/// By position.
type Comments<'a> = BTreeMap<usize, &'a str>;

struct Biller<'a> {
    task: &'a Task<'a>,
    leaders: Vec<Value>,
    bill: Bill,
}

impl Losses {
    /// Both have passed the checker, which gave the breakdowns.
    pub(super) fn new(
        instance: &Instance,
        other: (&Allocation, Breakdown),
        best: (&Allocation, Breakdown),
    ) -> Self {
        let task = &Task::new(&instance.target, &instance.program);
        let (theirs, ours) = (Biller::bill(task, other), Biller::bill(task, best));
        let program = &instance.program;
        let (leaders, mut of_value, mut of_block) =
            (leaders(program), Comments::new(), Comments::new());
        for data in program.insts.values() {
            let Some(comment) = data.comment() else {
                continue;
            };
            of_block.entry(data.block.index()).or_insert(comment);
            for def in &data.defs {
                let leader = leaders[def.index()];
                of_value.entry(leader.index()).or_insert(comment);
            }
        }
        Self {
            cost: other.1.total(),
            by_value: differences(&theirs.by_value, &ours.by_value, &of_value),
            by_block: differences(&theirs.by_block, &ours.by_block, &of_block),
        }
    }
}

/// For each value, the first that parameters join it to.
fn leaders(program: &Program) -> Vec<Value> {
    let (webs, mut firsts) = (program.parameter_webs().into_labeling(), BTreeMap::new());
    let values = program.values.keys();
    values
        .map(|value| *firsts.entry(webs[value.index()]).or_insert(value))
        .collect()
}

fn differences(theirs: &Account, ours: &Account, comments: &Comments) -> Vec<Loss> {
    let mut losses = Vec::new();
    for key in theirs.keys().merge(ours.keys()).dedup() {
        let [cost, best] = [theirs, ours].map(|own| own.get(key).copied().unwrap_or_default());
        if cost != best {
            losses.push(Loss {
                name: key.1.clone(),
                cost,
                best,
                loss: CostChange(best, cost),
                comment: comments.get(&key.0).map(|&own| own.into()),
            });
        }
    }
    losses
        .sort_by_key(|own| i128::from(own.best.thousandths()) - i128::from(own.cost.thousandths()));
    losses
}

impl<'a> Biller<'a> {
    fn bill(task: &'a Task<'a>, (allocation, breakdown): (&Allocation, Breakdown)) -> Bill {
        let program = task.program;
        let mut own = Self {
            task,
            leaders: leaders(program),
            bill: Bill::default(),
        };
        for (block, data) in &program.blocks {
            let mut state: State = allocation.entries[block].iter().copied().collect();
            let cost = own.steps(&allocation.blocks[block], data.freq, &mut state);
            own.bill
                .by_block
                .insert((block.index(), data.label.clone()), cost);
            for &edge in data
                .outgoing
                .iter()
                .filter(|&&edge| !allocation.edges[edge].is_empty())
            {
                let (steps, edge) = (&allocation.edges[edge], &program.edges[edge]);
                let cost = own.steps(steps, edge.freq, &mut state.clone())
                    + edge.freq.times(edge.split_cost);
                let name = format!("{} -> {}", data.label, program.blocks[edge.to].label);
                *own.bill.by_block.entry((block.index(), name)).or_default() += cost;
            }
        }
        for (name, cost) in [
            ("(saves)", breakdown.saves),
            ("(occupancy)", breakdown.occupancy),
        ] {
            own.bill.by_block.insert((usize::MAX, name.into()), cost);
            own.bill.by_value.insert((usize::MAX, name.into()), cost);
        }
        own.bill
            .by_value
            .insert((usize::MAX, "(edge splits)".into()), breakdown.edge_splits);
        own.bill
    }

    fn steps(&mut self, steps: &[Step], freq: Frequency, state: &mut State) -> Cost {
        let Task {
            target, program, ..
        } = *self.task;
        let mut sum = Cost::ZERO;
        for step in steps {
            let mut price = step.action.form(target, program).cost;
            if let Action::Run { inst, .. } = step.action
                && !self.task.is_pure(inst)
            {
                let forms = target.ops[program.insts[inst].op].forms.iter();
                price -= forms.map(|form| form.cost).min().unwrap_or(0);
            }
            let (cost, payers) = (freq.times(price).thousandths(), self.payers(step, state));
            for (index, &value) in (0..).zip(&payers) {
                let count = payers.len() as u64;
                let share = cost / count + u64::from(index < cost % count);
                let leader = self.leaders[value.index()];
                let key = (leader.index(), program.values[leader].name.clone());
                *self.bill.by_value.entry(key).or_default() += Cost::from_thousandths(share);
            }
            sum += Cost::from_thousandths(cost);
            state.apply(self.task, step);
        }
        sum
    }

    /// What a move carries. A dearer form is charged to its operands in memory, or else to its defs.
    fn payers(&self, step: &Step, state: &State) -> Vec<Value> {
        let Task {
            target, program, ..
        } = *self.task;
        let inst = match step.action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => &program.insts[inst],
            Action::Move { id, .. } | Action::Swap { id, .. } => {
                let lanes = target.moves[id].lanes();
                return lanes
                    .filter_map(|lane| state.value_at(step.operands[lane.from]))
                    .collect();
            }
        };
        let operands = 0..inst.defs.len() + inst.uses.len();
        let in_memory = operands.filter(|&own| target.files[step.operands[own].file].memory);
        let in_memory = in_memory
            .filter_map(|own| inst.operand_value(own))
            .collect_vec();
        if in_memory.is_empty() {
            inst.defs.clone()
        } else {
            in_memory
        }
    }
}
