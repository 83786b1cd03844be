//! Chooses between our allocations and LLVM's, by the code that each ends as.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::report::FunctionReport;
use crate::clang::callback::Answer;
use crate::clang::exchange::Exchange;
use crate::costs::Pricing;

/// Our frame may be a quarter larger than LLVM's, and so many bytes more.
const FRAME_SLACK: u64 = 32;
/// Each per cent of time that is saved pays for so many per cent more bytes.
const BYTES_PER_TIME: f64 = 4.0;
/// And for so many per cent that are lost under each of the weightings.
const LOSS_PER_TIME: [f64; 4] = [0.0, 0.0, 0.25, 3.0];
/// Frequencies are no more exact than this.
const TOLERANCE: f64 = 1e-6;

/// What is known of a function while the plugin measures its candidates.
#[derive(Serialize, Deserialize)]
pub struct Contest {
    pub report: FunctionReport,
    pub candidates: usize,
    /// So many of them, the first, have LLVM's order although others do not.
    pub in_given_order: usize,
}

/// What the plugin measures. The counts are for one call, under four weightings: LLVM's, that with
/// longer loops, and two with ever more even branches.
#[derive(Deserialize)]
struct Measures {
    bytes: u64,
    frame: u64,
    instructions: [f64; 4],
    accesses: [f64; 4],
}

/// What a report says of that.
#[derive(Clone, Serialize, Deserialize)]
pub struct FinalCode {
    bytes: u64,
    frame: u64,
    instructions: f64,
    accesses: f64,
}

fn exceeds(ours: f64, theirs: f64) -> bool {
    ours > theirs * (1.0 + TOLERANCE)
}

impl Measures {
    fn summary(&self) -> FinalCode {
        let rounded = |count: f64| (1000.0 * count).round() / 1000.0;
        FinalCode {
            bytes: self.bytes,
            frame: self.frame,
            instructions: rounded(self.instructions[0]),
            accesses: rounded(self.accesses[0]),
        }
    }

    /// An instruction costs what a copy does, and one that accesses memory what a reload does.
    fn time(&self, pricing: Pricing, weighting: usize) -> f64 {
        let (copy, reload) = pricing.copy_and_reload();
        let extra = reload.saturating_sub(copy);
        copy as f64 * self.instructions[weighting] + extra as f64 * self.accesses[weighting]
    }

    /// Lower is better.
    fn rank(&self, pricing: Pricing) -> [f64; 2] {
        let (time, bytes) = (self.time(pricing, 0), self.bytes as f64);
        if pricing.is_weighted() {
            [time, bytes]
        } else {
            [bytes, time]
        }
    }

    /// How it is worse than LLVM's, if it is.
    fn flaw(&self, theirs: &Self, pricing: Pricing) -> Option<&'static str> {
        let gain = 1.0 - self.time(pricing, 0) / theirs.time(pricing, 0).max(f64::MIN_POSITIVE);
        let loses = |measure: &dyn Fn(&Self, usize) -> f64| {
            let mut risks = LOSS_PER_TIME.iter().enumerate();
            risks.any(|(weighting, risk)| {
                let allowed = measure(theirs, weighting) * (1.0 + risk * gain.max(0.0));
                exceeds(measure(self, weighting), allowed)
            })
        };
        let allowed_bytes = theirs.bytes as f64 * (1.0 + BYTES_PER_TIME * gain.max(0.0));
        if self.frame > theirs.frame + theirs.frame / 4 + FRAME_SLACK {
            Some("has a much larger frame")
        } else if !pricing.is_weighted() {
            (self.rank(pricing) > theirs.rank(pricing)).then_some("is no smaller")
        } else if matches!(pricing, Pricing::Speed)
            && loses(&|own, weighting| own.instructions[weighting])
        {
            Some("would run more instructions")
        } else if loses(&|own, weighting| own.time(pricing, weighting)) {
            Some("would be slower")
        } else if exceeds(self.bytes as f64, allowed_bytes) {
            Some("gains too little for its size")
        } else {
            None
        }
    }
}

impl Contest {
    pub fn decide(mut self, exchange: &Exchange, pricing: Pricing) -> Answer {
        let chosen = self.choose(exchange, pricing);
        match chosen {
            None => self.report.take_greedy(),
            Some(index) if index < self.in_given_order => self.report.take_given_order(),
            Some(_) => {}
        }
        Answer {
            outcome: json!(self.report),
            edits: chosen.map(|chosen| json!({ "chosen": chosen })),
            contest: None,
        }
    }

    /// `None` is LLVM's.
    fn choose(&mut self, exchange: &Exchange, pricing: Pricing) -> Option<usize> {
        let report = &mut self.report;
        let measure = |name: &str| {
            exchange
                .read::<Option<Measures>>(&format!("code-{name}"))
                .flatten()
        };
        let Some(theirs) = measure("greedy") else {
            report
                .notes
                .push("the final code could not be measured, so prices decided".into());
            return report
                .greedy_cost
                .filter(|&cost| Some(cost) >= report.cost)
                .map(|_| self.in_given_order);
        };
        report.greedy_code = Some(theirs.summary());
        let mut ours = Vec::new();
        for index in 0..self.candidates {
            if let Some(why) = exchange.failure(&format!("code-{index}")) {
                report.fail(format!("the edits failed: {why}"));
                return None;
            }
            ours.extend(measure(&index.to_string()).map(|own| (index, own)));
        }
        let order = |own: &Measures| (own.flaw(&theirs, pricing).is_some(), own.rank(pricing));
        let best = ours.into_iter().min_by(|a, b| {
            let ordering = order(&a.1).partial_cmp(&order(&b.1));
            ordering.expect("counts are numbers")
        });
        let Some((index, best)) = best else {
            report.notes.push(
                "LLVM's code is kept, since ours does not get through its later passes".into(),
            );
            return None;
        };
        report.our_code = Some(best.summary());
        match best.flaw(&theirs, pricing) {
            Some(flaw) => {
                report
                    .notes
                    .push(format!("LLVM's code is kept, since ours {flaw}"));
                None
            }
            None => Some(index),
        }
    }
}
