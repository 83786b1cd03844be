//! Solves the model, and alone claims bounds and infeasibility.

pub mod schedule;

use oa_analysis::{Incumbent, Offers};
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Stopped};
use oa_core::cost::Cost;
use oa_milp::{Basis, Optimiser, Query};

use super::model::{BankMachine, BankModel, FixedForms, FlowGraph};

/// What will do in each pass over a model.
#[derive(Clone, Copy)]
pub enum Pass {
    /// A rounded LP gives an answer before any branching does.
    AnyCheaper,
    Cheapest,
}

impl Pass {
    pub const ALL: [Self; 2] = [Self::AnyCheaper, Self::Cheapest];
}

/// How one solution of the model ends.
pub enum Round {
    NoneCheaper,
    Found(Allocation),
    /// The chosen steps have no order, and the model has gained no-goods that say so.
    Refined,
}

/// A model, and where its LP last ended.
pub struct BankSolver<'a> {
    model: BankModel<'a>,
    basis: Basis,
}

impl<'a> BankSolver<'a> {
    pub fn new(
        machine: &'a BankMachine<'a>,
        fixed: &FixedForms,
        budget: &Budget,
    ) -> Result<Self, Stopped> {
        let encode = || BankModel::new(machine, FlowGraph::new(machine), fixed, budget);
        Ok(Self {
            model: budget.timed("encoding", encode)?,
            basis: Basis::default(),
        })
    }

    /// Looks for a selection that costs less than `best`. What this says, and tells `on_bound`,
    /// holds for the selections that have the fixed forms.
    pub fn round(
        &mut self,
        pass: Pass,
        best: Option<Cost>,
        on_bound: &mut dyn FnMut(Cost),
        budget: &Budget,
    ) -> Result<Round, Stopped> {
        // The model's weights are thousandths. Cutting one short only lowers the bound.
        let cost = |weight: u128| Cost::from_thousandths(weight.try_into().unwrap_or(u64::MAX));
        let mut query = Query {
            ceiling: best.map_or(u128::MAX, |best| best.thousandths().into()),
            enough: match pass {
                Pass::AnyCheaper => u128::MAX,
                Pass::Cheapest => 0,
            },
            on_bound: &mut |weight| on_bound(cost(weight)),
            basis: Some(&mut self.basis),
            ..Query::new(budget, 0)
        };
        let Some(assignment) = Optimiser::Ilp.minimise(&self.model.formula, &mut query)? else {
            return Ok(Round::NoneCheaper);
        };
        match schedule::schedule(&self.model, &assignment) {
            Ok(selection) => Ok(Round::Found(selection)),
            Err(no_goods) => {
                for no_good in no_goods {
                    self.model.forbid(no_good);
                }
                Ok(Round::Refined)
            }
        }
    }
}

/// With no form fixed, some cheapest selection is a solution of the model that weighs no more than
/// it costs. So the model's bounds hold for all selections.
pub fn prove(
    machine: &BankMachine,
    incumbent: &mut Incumbent,
    budget: &Budget,
) -> Result<(), Stopped> {
    let mut solver = BankSolver::new(machine, &FixedForms::new(), budget)?;
    for pass in Pass::ALL {
        while !incumbent.is_settled() {
            let best = incumbent.known().cost();
            match solver.round(
                pass,
                best,
                &mut |bound| incumbent.raise_bound(bound),
                budget,
            )? {
                Round::Refined => continue,
                Round::Found(selection) => {
                    incumbent.offer(selection);
                }
                Round::NoneCheaper => match best {
                    Some(cost) => incumbent.raise_bound(cost),
                    // Any other allocation is a bank selection too.
                    None if incumbent.task().has_group_moves() => {
                        incumbent.note("no selection does without the moves that have `lanes`");
                        return Err(Stopped);
                    }
                    None => incumbent.prove_infeasible(),
                },
            }
            break;
        }
    }
    Ok(())
}
