//! Looks for what is wrong with a plan, and adds that to the focus.
//!
//! | module | finds |
//! | --- | --- |
//! | `routes` | uses, clobbers and prices that a route leaves out |
//! | `pressure` | points that are overfull |
//! | `links`, `conflicts` | two sites that cannot be at their offset |
//! | `cores`, `shuffles` | groups of sites that cannot all be given registers |
//! | `confinement` | cells that are too coarse |
//!
//! `chain` keeps a conflict or a core from round to round.

mod chain;
mod confinement;
mod conflicts;
mod cores;
mod links;
mod pressure;
mod routes;
mod shuffles;

pub use chain::Chain;
use links::Scope;
use oa_certificate::Flaw;

use crate::focus::Focus;
use crate::plan::Plan;

/// The dearer searches run only if the cheaper ones find nothing.
pub fn separate(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    let changes = focus.changes;
    routes::find_uses(focus, plan)?;
    routes::isolate_splits(focus, plan)?;
    routes::find_sources(focus, plan)?;
    if !focus.subject.has_registers() {
        return Ok(());
    }
    routes::find_clobbers(focus, plan)?;
    pressure::find(focus, plan, true)?;
    routes::find_frameless(focus, plan)?;
    conflicts::find(focus, plan, Scope::Zones)?;
    conflicts::find(focus, plan, Scope::Cells)?;
    if focus.changes == changes {
        pressure::find(focus, plan, false)?;
        conflicts::find(focus, plan, Scope::Claims)?;
    }
    if focus.changes == changes && plan.is_whole {
        cores::find(focus, plan)?;
    }
    if focus.changes == changes && plan.is_whole {
        confinement::divide(focus, plan)?;
    }
    Ok(())
}
