//! The complete model: every register has a name, and whatever a solution turns out to have got away with is
//! spelled out for the next round. Each round is a relaxation of the whole space, so each gives a true bound.

mod draft;
mod explorer;
mod lessons;
mod slots;
mod transitions;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;

use super::Search;
use super::cells::Cells;
use super::features::{self, Feature};
use super::layout::{Gap, Layout};
use super::model::{Detail, Frame, Model};
use super::realise::{Realisation, realise};
use super::stations::Stations;
use super::webs::Webs;
use crate::budget::Stopped;
use crate::check::replay;
use crate::solver::{Assignment, Optimiser};
use draft::Draft;
use explorer::{Explorer, Outcome};
use lessons::Lesson;

const PROVED_FOR: &[Feature] = features::WITH_SWAPS;
/// While the explorer can judge a gap, lessons are cheaper than further steps.
const STEPS_BESIDE_LESSONS: usize = 3;
/// The explorer's first allowance in a gap. It doubles each time that it does not suffice.
const FIRST_EFFORT: usize = 200_000;

struct Refinement {
    detail: Detail,
    lessons: Vec<Lesson>,
    efforts: SecondaryMap<Gap, usize>,
    /// How many slots of each parameter have names.
    slot_level: u32,
}

pub fn run(search: &mut Search, layout: &Layout, optimiser: Optimiser) -> Result<(), Stopped> {
    let task = search.task;
    if search.standing.is_settled() || !features::allows(task, PROVED_FOR) {
        return Ok(());
    }
    let (webs, stations) = (Webs::new(task), Stations::everywhere(layout));
    let efforts = SecondaryMap::with_default(FIRST_EFFORT);
    let mut refinement = Refinement { detail: Detail::default(), lessons: Vec::new(), efforts, slot_level: 0 };
    while !search.standing.is_settled() {
        let named_slots = slots::needed(task, layout, &webs, &refinement.detail, refinement.slot_level);
        let cells = Cells::named(task, &webs, &named_slots);
        let frame = Frame { task, layout, webs: &webs, cells: &cells, stations: &stations };
        let mut model = Model::new(frame, &refinement.detail, search.budget)?;
        let unnamed_parameters = slots::name_parameters(&mut model, refinement.slot_level);
        lessons::apply(&mut model, &refinement.lessons, search.budget)?;
        let Some(assignment) = search.bound(&model.formula, optimiser)? else { break };
        let were_slots_named = refinement.detail.names_slots;
        if refinement.learn(search, &model, &assignment)? && were_slots_named {
            // Unnamed slots may only be a tie with a real allocation, so look for one without them.
            let transfers = model
                .transfers
                .iter()
                .sorted_by_key(|(spot, _)| **spot)
                .flat_map(|(_, transfer)| transfer.written.clone());
            for escape in transfers.chain(unnamed_parameters) {
                model.formula.at_most(escape, 0);
            }
            if let Some(assignment) = search.improve(&model.formula, optimiser)? {
                offer(search, &model, &Draft::read(&model, &assignment));
            }
        }
    }
    Ok(())
}

/// Returns the realisation's prices, and whether the checker accepted it. It refuses values that share a slot.
fn offer(search: &mut Search, model: &Model, draft: &Draft) -> (SecondaryMap<Gap, u64>, bool) {
    let (task, layout) = (search.task, model.frame.layout);
    let Realisation { allocation, prices } = realise(task, layout, &slots::assign(task, layout, draft));
    let valid = allocation.filter(|allocation| replay(task.target, task.program, allocation).is_ok());
    (prices, valid.and_then(|allocation| search.standing.offer(allocation)).is_some())
}

impl Refinement {
    /// Realises a solution, or rules out what made it too cheap. Returns whether its slots were at fault.
    fn learn(&mut self, search: &mut Search, model: &Model, assignment: &Assignment) -> Result<bool, Stopped> {
        let layout = model.frame.layout;
        let mut draft = Draft::read(model, assignment);
        let (prices, _) = offer(search, model, &draft);
        if search.standing.is_settled() {
            return Ok(false);
        }

        let escaped = layout.gaps.keys().filter(|&gap| draft.gaps[gap].is_none()).collect_vec();
        let (mut is_refined, mut undecided) = (false, Vec::new());
        for &gap in &escaped {
            let paid = if layout.gaps[gap].freq.0 == 0 { u64::MAX - 1 } else { model.paid(assignment, gap) };
            let explorer = Explorer::new(model, assignment, &draft, gap, self.efforts[gap]);
            let outcome =
                explorer.as_ref().map_or(Ok(Outcome::AtLeast(0)), |explorer| explorer.cheapest(search.budget))?;
            let is_decided = !matches!(outcome, Outcome::AtLeast(_));
            if let Some(explorer) = explorer.filter(|_| outcome.price() > paid) {
                let lesson = explorer.generalise(outcome.price(), search.budget)?;
                let is_taught = is_decided && lesson.is_expressible(search.task);
                self.detail.steps[gap] += usize::from(!is_taught || self.detail.steps[gap] < STEPS_BESIDE_LESSONS);
                self.lessons.push(lesson);
                is_refined = true;
            } else if !is_decided {
                undecided.push((gap, prices[gap] > paid));
            }
            if let Outcome::Found(_, deeds) = outcome {
                draft.gaps[gap] = Some(deeds);
            }
        }
        let (_, is_valid) = offer(search, model, &draft);
        if search.standing.is_settled() {
            return Ok(false);
        }

        let is_refined = is_refined || undecided.iter().any(|&(_, is_dearer)| is_dearer);
        for &(gap, _) in undecided.iter().filter(|&&(_, is_dearer)| is_dearer || !is_refined) {
            self.detail.steps[gap] += 1;
            self.efforts[gap] = self.efforts[gap].saturating_mul(2);
        }
        let are_slots_at_fault = !is_valid && !is_refined;
        if are_slots_at_fault {
            for &gap in escaped.iter().filter(|_| self.detail.names_slots) {
                self.detail.steps[gap] += 1;
            }
            self.slot_level += 1;
            self.detail.names_slots = true;
        } else if !is_refined && undecided.is_empty() {
            search.standing.withdraw("the complete model priced an allocation below its cost".into());
        }
        Ok(are_slots_at_fault)
    }
}
