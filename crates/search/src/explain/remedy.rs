//! Small changes to an infeasible instance. Each is shown to work by a checked allocation of the
//! whole instance.

use oa_core::instance::Instance;

use super::conflict::Judge;
use super::restricted::Restrictions;
use super::{CodeLine, Question, Remedy};
use crate::editable::{EditableInstance, Requirement, grown};

/// A file grows by at most so many registers, or by its own size if that is more.
const MOST_ADDED: u32 = 256;

/// The smallest first. Only a relation of a conflict can be the one to drop.
pub fn find(
    Question {
        plain: instance,
        restrictions,
        ..
    }: Question,
    editable: &EditableInstance,
    relations: &[Requirement],
    judge: Judge,
) -> Vec<Remedy> {
    let works = |editable: &EditableInstance| {
        !judge.budget.is_spent() && judge.is_feasible(editable) == Some(true)
    };
    let works_under = |restrictions: &Restrictions, instance: &Instance| {
        let restricted = restrictions.apply(instance);
        restricted.is_ok_and(|own| works(&EditableInstance::of(&own)))
    };
    let mut remedies = Vec::new();
    for (remedy, rest) in restrictions.relaxations() {
        if !judge.budget.is_spent() && works_under(&rest, instance) {
            remedies.push(remedy);
        }
    }
    for file in instance.target.files.values() {
        let Some(count) = file.count else { continue };
        let suffices = |more: u32| {
            let larger = grown(instance, file, count + more);
            larger.is_ok_and(|own| works_under(restrictions, &own))
        };
        let doublings = (0..)
            .map(|power| 1 << power)
            .take_while(|&more| more <= count.max(MOST_ADDED));
        let Some(mut enough) = doublings.into_iter().find(|&more| suffices(more)) else {
            continue;
        };
        let mut too_few = enough / 2;
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if suffices(middle) {
                enough = middle;
            } else {
                too_few = middle;
            }
        }
        remedies.push(Remedy::Registers {
            file: file.name.clone(),
            more: enough,
        });
    }
    let droppable = relations
        .iter()
        .filter(|&&own| works(&editable.without(&[own])));
    remedies.extend(droppable.map(|&own| Remedy::Relation {
        line: CodeLine::of(editable, own.inst),
        relation: editable.describe(own),
    }));
    remedies.sort_by_key(|remedy| {
        if let Remedy::Registers { more, .. } = remedy {
            *more
        } else {
            1
        }
    });
    remedies
}
