//! The best that is known so far. Every allocation and every bound of every engine comes through
//! here.
//!
//! Invariant: the allocation has passed the checker, and no claim stands that it refutes.

use std::sync::{Arc, OnceLock};

use oa_checker::{Fault, FaultKind, replay};
use oa_core::allocation::Allocation;
use oa_core::cost::Cost;
use oa_core::problem::Kind;
use oa_core::status::Status;

use crate::grouping::group;
use crate::slot_layout::SlotLayout;
use crate::tidy::tidy;
use crate::{Draft, Task};

pub type Observer<'a> = &'a mut dyn FnMut(&Knowledge);

/// Called at each [`Incumbent::failpoint`], with its name. Only a test sets it, to make false
/// claims there.
pub static ON_FAILPOINT: OnceLock<fn(&str, &mut Incumbent)> = OnceLock::new();

#[derive(Clone, Default)]
pub struct Knowledge {
    /// Accepted by the checker, at this cost.
    pub best: Option<(Cost, Arc<Allocation>)>,
    /// No allocation costs less.
    pub lower_bound: Cost,
    pub is_infeasible: bool,
    /// A sound program leaves this empty.
    pub internal_errors: Vec<String>,
    pub notes: Vec<String>,
    /// The feature of the instance that the engine cannot express.
    pub unsupported: Option<String>,
}

impl Knowledge {
    pub fn cost(&self) -> Option<Cost> {
        self.best.as_ref().map(|&(cost, _)| cost)
    }

    /// All but the allocation.
    #[must_use]
    pub fn claims(&self) -> Self {
        Self {
            best: None,
            ..self.clone()
        }
    }

    pub fn status(&self) -> Status {
        match self.cost() {
            Some(cost) if cost == self.lower_bound => Status::Optimal,
            Some(_) => Status::Feasible,
            None if self.is_infeasible => Status::Infeasible,
            None => Status::Unknown,
        }
    }
}

/// All of the incumbent that code which only guesses is given. Nothing here can claim a bound.
pub trait Offers {
    /// Tidies and checks an allocation that should be valid, and keeps it if it is the best.
    /// Returns its cost.
    fn offer(&mut self, allocation: Allocation) -> Option<Cost>;

    /// The same for one that may well be invalid.
    fn try_offer(&mut self, allocation: Allocation) -> Result<Cost, Fault>;

    fn known(&self) -> &Knowledge;

    /// Whether more search could tell nothing that is wanted.
    fn is_settled(&self) -> bool;
}

/// Another search of the same task. The allocations that pass between the two have passed the
/// checker, at the cost that goes with them.
pub trait Partner {
    fn tell(&self, cost: Cost, allocation: &Allocation);

    fn suggest(&self, draft: &Draft);

    fn best_below(&self, cost: Option<Cost>) -> Option<(Cost, Allocation)>;
}

pub struct Incumbent<'a> {
    task: &'a Task<'a>,
    kind: Kind,
    known: Knowledge,
    /// The share of the cost that need not be proved necessary.
    accepted_gap: f64,
    /// An allocation that costs this much is of no use.
    pub cutoff: Option<Cost>,
    observer: Observer<'a>,
    partner: Option<&'a dyn Partner>,
    /// Set by an internal error. No claim is taken after that.
    is_refuted: bool,
}

impl Offers for Incumbent<'_> {
    fn offer(&mut self, allocation: Allocation) -> Option<Cost> {
        match self.try_offer(allocation) {
            Ok(cost) => Some(cost),
            // Heuristics do not look where there is no frame.
            Err(fault) if fault.kind() == FaultKind::Insertion && self.is_confined() => None,
            Err(fault) => {
                // The search goes on, since another engine may still find one.
                self.known
                    .internal_errors
                    .push(format!("the checker rejected an allocation: {fault}"));
                self.publish();
                None
            }
        }
    }

    fn try_offer(&mut self, mut allocation: Allocation) -> Result<Cost, Fault> {
        if self.kind == Kind::Allocation {
            tidy(self.task, &mut allocation);
        }
        self.task.restore_forms(&mut allocation);
        let cost = if self.kind == Kind::Banks {
            self.price(&allocation)?
        } else if self.task.has_group_moves() {
            self.price_with_groups(&mut allocation)?
        } else {
            SlotLayout::new(self.task, &mut allocation).apply(&mut allocation);
            self.price(&allocation)?
        };
        if self.known.cost().is_none_or(|best| cost < best) {
            if let Some(partner) = self.partner {
                partner.tell(cost, &allocation);
            }
            self.known.best = Some((cost, Arc::new(allocation)));
            self.publish();
        }
        Ok(cost)
    }

    fn known(&self) -> &Knowledge {
        &self.known
    }

    fn is_settled(&self) -> bool {
        self.is_refuted
            || self.known.is_infeasible
            || self.aim().is_some_and(|aim| self.known.lower_bound >= aim)
    }
}

impl<'a> Incumbent<'a> {
    pub fn new(task: &'a Task<'a>, kind: Kind, observer: Observer<'a>) -> Self {
        Self {
            task,
            kind,
            known: Knowledge::default(),
            accepted_gap: 0.0,
            cutoff: None,
            observer,
            partner: None,
            is_refuted: false,
        }
    }

    pub fn task(&self) -> &'a Task<'a> {
        self.task
    }

    fn is_confined(&self) -> bool {
        !self.task.program.unframed.is_empty()
    }

    fn price(&self, allocation: &Allocation) -> Result<Cost, Fault> {
        Ok(replay(self.kind, self.task.target, self.task.program, allocation)?.total())
    }

    /// Joins copies, unless that fails.
    fn price_with_groups(&self, allocation: &mut Allocation) -> Result<Cost, Fault> {
        let mut grouped = allocation.clone();
        if group(self.task, &mut grouped)
            && let Ok(cost) = self.price(&grouped)
        {
            *allocation = grouped;
            return Ok(cost);
        }
        self.price(allocation)
    }

    /// Takes over what another incumbent of the same task has accepted.
    pub fn restart_from(&mut self, best: Option<(Cost, Arc<Allocation>)>) {
        self.known.best = best;
    }

    /// From now on the partner is told of each better allocation.
    pub fn work_with(&mut self, partner: &'a dyn Partner) {
        self.partner = Some(partner);
        self.listen();
    }

    pub fn suggest(&self, draft: impl FnOnce() -> Draft) {
        if let Some(partner) = self.partner {
            partner.suggest(&draft());
        }
    }

    /// Takes over the partner's allocation, if that is better.
    pub fn listen(&mut self) {
        let better = |partner: &dyn Partner| partner.best_below(self.known.cost());
        if let Some((cost, allocation)) = self.partner.and_then(better) {
            self.known.best = Some((cost, Arc::new(allocation)));
            self.publish();
        }
    }

    /// Keeps what another incumbent of the same task has accepted, if that is better.
    pub fn take_over(&mut self, cost: Cost, allocation: &Allocation) {
        if self.known.cost().is_none_or(|best| cost < best) {
            self.known.best = Some((cost, Arc::new(allocation.clone())));
            self.publish();
        }
    }

    /// Adds what another incumbent of the same task claims, and its errors and notes.
    pub fn take_claims(&mut self, other: &Knowledge) {
        for note in &other.notes {
            if !self.known.notes.contains(note) {
                self.note(note);
            }
        }
        if let Some(error) = other.internal_errors.first()
            && !self.known.internal_errors.contains(error)
        {
            self.known.internal_errors.push(error.clone());
            self.publish();
        }
        self.raise_bound(other.lower_bound);
        if other.is_infeasible {
            self.prove_infeasible();
        }
    }

    pub fn accepted_gap(&self) -> f64 {
        self.accepted_gap
    }

    pub fn accept_gap(&mut self, share: f64) {
        self.accepted_gap = share.clamp(0.0, 1.0);
    }

    /// Whether the search is settled only because a gap is accepted.
    pub fn is_within_gap(&self) -> bool {
        self.accepted_gap > 0.0 && self.is_settled() && self.known.status() == Status::Feasible
    }

    /// The bound at which the best allocation will do, or none is wanted.
    pub fn aim(&self) -> Option<Cost> {
        let forgiving = self.known.cost().map(|cost| {
            let forgiven = (cost.thousandths() as f64 * self.accepted_gap) as u64;
            Cost::from_thousandths(cost.thousandths().saturating_sub(forgiven))
        });
        forgiving.into_iter().chain(self.cutoff).min()
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.known.notes.push(note.into());
    }

    /// Records that the engine cannot express this feature of the instance.
    pub fn decline(&mut self, feature: &str) {
        self.known.unsupported = Some(feature.into());
    }

    /// Records that no allocation at all costs less.
    pub fn raise_bound(&mut self, bound: Cost) {
        if bound > self.known.lower_bound && !self.is_refuted {
            self.known.lower_bound = bound;
            self.publish();
        }
    }

    /// Records that there is no allocation at all.
    pub fn prove_infeasible(&mut self) {
        if !self.is_refuted {
            self.known.is_infeasible = true;
            self.publish();
        }
    }

    /// Ends the search on an internal error, after which no bound is trusted.
    pub fn withdraw(&mut self, internal_error: String) {
        self.known.internal_errors.push(internal_error);
        self.known.lower_bound = Cost::ZERO;
        self.known.is_infeasible = false;
        self.is_refuted = true;
        self.publish();
    }

    pub fn failpoint(&mut self, name: &str) {
        if let Some(hook) = ON_FAILPOINT.get() {
            hook(name, self);
        }
    }

    /// A checked allocation outweighs any proof against it.
    fn publish(&mut self) {
        let bound = self.known.lower_bound;
        match self.known.cost() {
            Some(cost) if self.known.is_infeasible => {
                self.withdraw(format!(
                    "an allocation of cost {cost} refuted infeasibility"
                ));
            }
            Some(cost) if cost < bound => {
                self.withdraw(format!(
                    "an allocation of cost {cost} refuted a bound of {bound}"
                ));
            }
            _ => (self.observer)(&self.known),
        }
    }
}
