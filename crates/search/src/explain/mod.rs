//! Why nothing fits, or why each inserted instruction is there. `docs/explaining.md` defines the
//! answers.

mod confinement;
mod conflict;
mod explanation;
mod losses;
mod reasons;
mod remedy;
mod restricted;
mod settled;
mod text;

use std::num::NonZeroUsize;
use std::sync::Arc;

use conflict::Judge;
pub use explanation::{
    BlockOrder, CodeLine, Conflict, ConflictMember, Explanation, Insertion, Remedy,
};
pub use losses::{Loss, Losses};
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Overrun};
use oa_core::cost::{Cost, CostChange};
use oa_core::format::{Diagnostic, read_register_list};
use oa_core::instance::Instance;
use oa_core::internal::caught;
use oa_core::problem::Kind;
use oa_core::status::Status;
use oa_solution::{Solution, check};
use restricted::Restrictions;
use settled::Settled;

use crate::Options;
use crate::driver::allocating;
use crate::editable::{EditableInstance, reserving};
use crate::orders;
use crate::supervision::on_solver_thread;
use crate::watch::{self, punctual, solving};

/// What to explain. Start from `ExplainOptions::default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExplainOptions {
    /// Registers to take away, such as `x9..x17,x24`.
    pub reserve: Option<String>,
    /// As in [`Options::pins`].
    pub pins: Vec<String>,
    /// As in [`Options::no_spill`].
    pub no_spill: Vec<String>,
    /// Also choose the order of instructions. A conflict is then one in every order, and inserted code
    /// is explained in the order that was found.
    pub reorder: bool,
    /// Say instead where this solution loses to the best that is found, under its own restrictions.
    pub against: Option<Solution>,
    /// As in [`Options::threads`].
    pub threads: Option<NonZeroUsize>,
}

#[derive(Clone, Copy)]
struct Question<'a> {
    /// With the restrictions as types.
    instance: &'a Arc<Instance>,
    /// Without them.
    plain: &'a Instance,
    restrictions: &'a Restrictions,
}

/// Solves the instance, and says why nothing fits, or why each inserted instruction is needed. The
/// budget holds for all the searches together, and what is explained when it ends is returned.
///
/// It owns or shares the instance, because a search that overruns its limit is left behind.
///
/// It is an error if `options` names an unknown register or value, or has a solution that `check` rejects.
pub fn explain(
    instance: impl Into<Arc<Instance>>,
    options: &ExplainOptions,
    budget: &Budget,
) -> Result<Explanation, Diagnostic> {
    let mut instance = instance.into();
    if let Some(other) = &options.against {
        return on_solver_thread(|| explain_losses(&instance, other, options, budget), || {});
    }
    let list = options.reserve.as_deref().unwrap_or_default();
    let reserved = read_register_list(&instance, list, "--reserve")?;
    // The registers go into the target, so that each conflict is infeasible by itself.
    if !reserved.is_empty() {
        let budget = budget.holding(instance.bytes);
        let rewrite = move || reserving(&instance, &reserved);
        instance = Arc::new(watch::read(&budget, "instance", rewrite)?);
    }
    let restrictions = &Restrictions::of(options);
    let (problem, mut restricted) = (restrictions.problem(&instance)?, instance.clone());
    if !restrictions.is_empty() {
        let (own, budget) = (restrictions.clone(), budget.holding(instance.bytes));
        let rewrite = move || own.apply(&restricted);
        restricted = Arc::new(watch::read(&budget, "instance", rewrite)?);
    }
    let question = Question {
        instance: &restricted,
        plain: &instance,
        restrictions,
    };
    let options = Options {
        threads: options.threads,
        reorder: options.reorder,
        ..Options::default()
    };
    let mut explanation =
        on_solver_thread(|| solve_and_explain(question, &options, budget), || {})?;
    explanation.restrictions = oa_solution::restrictions(&instance, &problem);
    Ok(explanation)
}

fn explain_losses(
    instance: &Arc<Instance>,
    other: &Solution,
    options: &ExplainOptions,
    budget: &Budget,
) -> Result<Explanation, Diagnostic> {
    let refuse = |reason: &str, hint| {
        Diagnostic::general(format!("cannot explain this solution: {reason}"), hint)
    };
    let reserves = options.reserve.as_ref().is_some_and(|own| !own.is_empty());
    if options.reorder || reserves || !Restrictions::of(options).is_empty() {
        return Err(refuse(
            "it has a problem of its own",
            "leave out `reserve`, `reorder`, `pins` and `no_spill`",
        ));
    }
    if other.problem.kind == Kind::Banks || other.problem.minimised.is_some() {
        return Err(refuse(
            "it selects banks or minimises registers",
            "give an allocation of least cost",
        ));
    }
    let outside_search = budget.holding(instance.bytes);
    let theirs = outside_search
        .for_text(watch::TIME_TO_READ)
        .guard(|| check(instance, other))
        .map_err(|overrun| Diagnostic::over_limit("checking the other solution", overrun))?
        .map_err(|fault| refuse(&fault.to_string(), "give one that `check` accepts"))?;
    let options = Options {
        threads: options.threads,
        start: Some(other.clone()),
        ..Options::default()
    };
    let best = punctual(instance, budget, allocating(other.problem.clone(), options))?;
    let (instance, other) = (instance.clone(), other.clone());
    watch::render(&outside_search, move || {
        let mut explanation = Explanation::bare(&best);
        if let (Some(allocation), Some(own), Ok(ours)) =
            (&other.allocation, &best.allocation, check(&instance, &best))
        {
            explanation.against = Some(Losses::new(&instance, (allocation, theirs), (own, ours)));
            explanation.orders = BlockOrder::all(&instance.program, own);
            explanation.restrictions = oa_solution::restrictions(&instance, &other.problem);
        }
        if best.status == Status::Feasible {
            let note = "the best allocation is not proved optimal, so the other may lose more";
            explanation.notes.push(note.into());
        }
        explanation
    })
}

fn solve_and_explain(
    question: Question,
    options: &Options,
    budget: &Budget,
) -> Result<Explanation, Diagnostic> {
    let budget = &budget.audited();
    let mut solution = punctual(
        question.instance,
        &budget.share(2),
        solving(options.clone()),
    )?;
    if solution.internal_error.is_none() {
        match caught(|| explain_solution(question, &solution, options, budget)) {
            Ok(explanation) if budget.internal_error().is_none() => return explanation,
            Ok(_) => {}
            Err(panic) => budget.report(panic),
        }
    }
    solution.withdraw_claims(budget.internal_error().unwrap_or_default());
    Ok(Explanation::bare(&solution))
}

fn explain_solution(
    question: Question,
    solution: &Solution,
    options: &Options,
    budget: &Budget,
) -> Result<Explanation, Diagnostic> {
    let mut explanation = Explanation::bare(solution);
    let ending = budget.holding(question.instance.bytes).guard(|| {
        fill(
            &mut explanation,
            question,
            solution,
            Judge { options, budget },
        )
    });
    match ending {
        Ok(result) => result?,
        Err(Overrun::Time) => explanation
            .notes
            .push("the budget ended before all was explained".into()),
        Err(Overrun::Memory) => explanation
            .notes
            .push("the memory limit was reached before all was explained".into()),
    }
    Ok(explanation)
}

/// Whatever it has added stays true if it is cut short.
fn fill(
    explanation: &mut Explanation,
    question: Question,
    solution: &Solution,
    judge: Judge,
) -> Result<(), Diagnostic> {
    let instance = &**question.instance;
    if let Some((allocation, cost)) = solution.allocation.as_ref().zip(solution.cost) {
        explanation.orders = BlockOrder::all(&instance.program, allocation);
        let (instance, allocation) = &orders::in_own_order(instance, allocation);
        let options = &Options {
            reorder: false,
            ..judge.options.clone()
        };
        add_insertions(
            &mut explanation.inserted,
            instance,
            allocation,
            cost,
            Judge { options, ..judge },
        )?;
    } else if solution.status == Status::Infeasible {
        let editable = EditableInstance::of(instance);
        let (conflict, relations) = Judge {
            budget: &judge.budget.share(2),
            ..judge
        }
        .conflict(&editable)?;
        explanation.conflict = Some(conflict);
        explanation.remedies = remedy::find(question, &editable, &relations, judge);
    }
    Ok(())
}

fn add_insertions(
    insertions: &mut Vec<Insertion>,
    instance: &Instance,
    allocation: &Allocation,
    cost: Cost,
    judge: Judge,
) -> Result<(), Diagnostic> {
    let settled = Settled::new(instance, allocation);
    let groups = settled.groups();
    for group in &groups {
        let steps = group
            .iter()
            .map(|&inst| CodeLine::of(&settled.editable, inst))
            .collect();
        insertions.push(Insertion {
            steps,
            cost: settled.cost(group),
            without: Status::Unknown,
            conflict: None,
            extra_cost: None,
        });
    }
    for (insertion, group) in insertions.iter_mut().zip(&groups) {
        if !judge.budget.is_spent() {
            let solution = judge.solve(settled.without(group).instance()?, judge.options)?;
            insertion.without = solution.status;
            insertion.extra_cost = solution
                .cost
                .map(|other| CostChange(cost, other + settled.splits_without(group)));
        }
    }
    // Conflicts take many searches each, so every group has its verdict first.
    for (insertion, group) in insertions.iter_mut().zip(&groups) {
        if insertion.without == Status::Infeasible && !judge.budget.is_spent() {
            insertion.conflict = Some(judge.conflict(&settled.without(group))?.0);
        }
    }
    Ok(())
}
