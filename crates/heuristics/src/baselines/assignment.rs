//! What our three allocators decide: when each variable is in which register. At other times it is
//! spilled.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use oa_core::budget::checkpoint;

use super::bundle::{Bundle, Piece};
use super::intervals::{HintSite, Intervals, Var};
use super::registers::{Register, RegisterMask};
use super::timeline::Point;

#[derive(Default)]
pub struct RegisterAssignment {
    /// By first point: the end, and the register.
    stays: SecondaryMap<Var, BTreeMap<Point, (Point, Register)>>,
    /// Every register that was ever given out.
    pub touched: RegisterMask,
}

impl RegisterAssignment {
    pub fn assign(&mut self, bundle: &Bundle, register: Register) {
        for piece in &bundle.pieces {
            let own = piece.at(register).expect("the bundle fits there");
            let stays = piece.spans.iter().map(|span| (span.start, (span.end, own)));
            self.stays[piece.var].extend(stays);
            for cell in own..own + piece.width {
                self.touched.insert(cell);
            }
        }
    }

    pub fn unassign(&mut self, bundle: &Bundle) {
        for piece in &bundle.pieces {
            for span in &piece.spans {
                self.stays[piece.var].remove(&span.start);
            }
        }
    }

    pub fn register(&self, site: HintSite) -> Option<Register> {
        match site {
            HintSite::Fixed(register) => Some(register),
            HintSite::Of(var, point) => {
                let (_, &(end, register)) = self.stays[var].range(..=point).next_back()?;
                (point < end).then_some(register)
            }
        }
    }

    /// The save cost that it would add to use these lanes, counted from the register. It is -0 if
    /// all are in use already, so by `total_cmp` those come before other free ones.
    pub fn save_price(&self, intervals: &Intervals, lanes: &[isize], register: Register) -> f64 {
        let cells = lanes
            .iter()
            .filter_map(|&lane| register.checked_add_signed(lane));
        let untouched = cells.filter(|&cell| !self.touched.contains(cell));
        untouched
            .filter_map(|cell| intervals.save_prices.get(cell))
            .sum()
    }

    /// For each register, the cost of the copies that are saved if the bundle is there.
    pub fn savings(&self, intervals: &Intervals, bundle: &Bundle) -> Vec<f64> {
        let timeline = intervals.timeline;
        let mut savings = vec![0.0; intervals.count()];
        checkpoint(savings.len() / 8);
        for Piece {
            var, offset, spans, ..
        } in &bundle.pieces
        {
            let hints = intervals.hints_in(*var, spans);
            let hinted = hints.map(|hint| (hint.partner, hint.freq));
            let cuts = spans.iter().flat_map(|span| {
                [
                    (span.start, span.start.saturating_sub(1)),
                    (span.end, span.end),
                ]
            });
            let cuts = cuts.filter(|&(cut, _)| !timeline.starts_block(cut));
            let cuts = cuts.map(|(cut, beside)| (HintSite::Of(*var, beside), timeline.freq(cut)));
            for (site, freq) in hinted.chain(cuts) {
                if !matches!(site, HintSite::Of(other, point) if bundle.has(other, point))
                    && let Some(there) = self.register(site)
                    && let Some(register) = there.checked_add_signed(-offset)
                    && let Some(saving) = savings.get_mut(register)
                {
                    *saving += freq * intervals.variables[*var].copy_cost;
                }
            }
        }
        savings
    }
}

/// The first of the items with the least price.
pub fn cheapest<T>(priced: impl IntoIterator<Item = (f64, T)>) -> Option<(f64, T)> {
    priced.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))
}
