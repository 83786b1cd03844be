//! The ways in which a gap can write a value into a zone, and what each costs at least.

use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::zones::Zone;
use oa_core::program::{Inst, Value};
use oa_core::target::MoveId;

use crate::model::{Condition, Frame, Gap, Price, ZoneIndex};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Zone(ZoneIndex),
    Remat { inst: Inst, form: usize },
}

impl Source {
    pub(super) fn is_among(self, zones: &[ZoneIndex]) -> bool {
        matches!(self, Self::Zone(zone) if zones.contains(&zone))
    }
}

pub(super) struct Way {
    pub source: Source,
    pub price: Price,
}

/// The cheapest move into a zone from each zone, itself included, and the rematerialisations there.
pub(super) fn into_zone(frame: Frame, gap: Gap, value: Value, zone: ZoneIndex) -> Vec<Way> {
    let (task, domain) = (frame.task, frame.cells.domain(value));
    let zone = domain.zone(zone);
    let is_frozen = |zone: Zone| {
        frame.layout.gaps[gap]
            .frozen
            .forbids(task.zones.all[zone].locations[0])
    };
    if is_frozen(zone) {
        return Vec::new();
    }

    let mut moves = Vec::new();
    for way in &task.zones.entering[zone] {
        if !task.carries(way, task.ty(value)) || is_frozen(way.from) {
            continue;
        }
        if let Some(from) = domain.find_zone(way.from) {
            moves.push((from, move_price(task, way.mv)));
        }
    }
    moves.sort_unstable();
    moves.dedup_by_key(|&mut (from, _)| from);
    let mut ways = moves
        .into_iter()
        .map(|(from, price)| Way {
            source: Source::Zone(from),
            price,
        })
        .collect_vec();

    if let Some(inst) = task.pure_origin(value) {
        for (form, recipe) in task.forms(inst) {
            if task.operand_zones(inst, form, 0).any(|own| own == zone) {
                ways.push(Way {
                    source: Source::Remat { inst, form },
                    price: Price::of(recipe.cost),
                });
            }
        }
    }
    ways
}

/// What each of a move's writes is charged.
pub fn move_price(task: &Task, mv: MoveId) -> Price {
    let data = &task.target.moves[mv];
    let is_shared = Condition::SwapIsHalved.applies(data.is_swap)
        || Condition::LanesShareTheCost.applies(data.is_group());
    Price::of(data.form.cost).shared_by(if is_shared { data.form.def_count } else { 1 })
}

pub(super) fn cheapest<'a>(ways: impl IntoIterator<Item = &'a Way>) -> Option<Price> {
    ways.into_iter().map(|way| way.price).min()
}
