//! Looks for what is wrong with a plan, and adds that to the focus.

mod chain;
mod conflicts;
mod cores;
mod deadlocks;
mod links;
mod pressure;
mod routes;

use chain::Chain;
use links::Scope;
use oa_certificate::Flaw;
use oa_certificate::format::Rule;

use crate::focus::Focus;
use crate::model::Model;
use crate::plan::Plan;

/// It names points and sets of locations, so that it outlasts the round's routes and cells.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Cut {
    Chain(Chain),
    Deadlock(deadlocks::Deadlock),
}

impl Cut {
    pub fn rules(&self, focus: &Focus, model: &Model) -> Vec<Rule> {
        match self {
            Self::Chain(chain) => chain.rule(focus, model).into_iter().collect(),
            Self::Deadlock(own) => own.rules(focus, model).unwrap_or_default(),
        }
    }
}

/// Returns whether the focus has changed.
pub fn separate(focus: &mut Focus, plan: &Plan) -> Result<bool, Flaw> {
    let changes = focus.changes;
    routes::find_uses(focus, plan)?;
    routes::isolate_splits(focus, plan)?;
    routes::find_sources(focus, plan)?;
    if focus.subject.has_registers() {
        routes::find_clobbers(focus, plan)?;
        pressure::find(focus, plan, true)?;
        routes::find_frameless(focus, plan)?;
        conflicts::find(focus, plan, Scope::Zones)?;
        conflicts::find(focus, plan, Scope::Cells)?;
        deadlocks::find(focus, plan)?;
        if focus.changes == changes {
            pressure::find(focus, plan, false)?;
            conflicts::find(focus, plan, Scope::Claims)?;
        }
        if focus.changes == changes && plan.is_whole {
            cores::find(focus, plan)?;
        }
        if focus.changes == changes && plan.is_whole {
            links::confine(focus, plan)?;
        }
    }
    Ok(focus.changes > changes)
}
