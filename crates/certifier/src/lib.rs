//! Searches for a certificate of a bound. Nothing here has to be right: the checker builds every row,
//! and confirms the result.
//!
//! The search is a loop of rounds. Each solves a small integer program, finds what is wrong with its
//! solution, and looks more closely there, until the program's bound is the one that is wanted.
//!
//! | module | holds |
//! | --- | --- |
//! | `subject`, `points`, `liveness` | the problem |
//! | `focus`, `domains`, `network` | what the rounds have learnt: stations, routes, cells and cuts |
//! | `model` | the rules of one round |
//! | `plan`, `cuts` | a solution, and what is wrong with it |
//! | `trimming` | the certificate |

mod cuts;
mod domains;
mod focus;
mod hint;
mod liveness;
mod model;
mod network;
mod plan;
mod points;
mod subject;
mod trimming;

use focus::Focus;
use model::{Encoded, Model};
use oa_certificate::format::{Certificate, Claim};
use oa_certificate::{Flaw, Locations, Meter, PARTS};
use oa_core::budget::{Budget, Stopped};
use oa_core::cost::Cost;
use oa_core::problem::Kind;
use oa_core::program::Program;
use oa_core::target::Target;
use oa_milp::{Basis, Ending, Proof, Prover};
use plan::Plan;
use subject::Subject;

/// A certificate of the claim, or of the highest bound below it that was found within the budget.
/// `None` if the budget did not even allow a first model.
pub fn certify(
    kind: Kind,
    target: &Target,
    program: &Program,
    claim: Claim,
    best: Option<&oa_core::allocation::Allocation>,
    budget: &Budget,
) -> Result<Option<Certificate>, Flaw> {
    let mut search = Search {
        budget,
        aim: claim,
        basis: Basis::default(),
        round: None,
        best: None,
        idle_rounds: 0,
    };
    let ending = budget.guard(|| {
        let meter = Meter::new(u64::MAX);
        let locations = Locations::new(target, kind, &meter)?;
        let subject = Subject::new(&locations, program);
        let hint = best
            .filter(|_| subject.has_registers())
            .map(|best| hint::Hint::new(&subject, best));
        search.run(&mut Focus::new(&subject, hint.unwrap_or_default())?)
    });
    if let Ok(Err(Halt::Flaw(flaw))) = ending {
        return Err(flaw);
    }
    search.end_round();
    Ok(search.best.map(|round| {
        let reached = round.claim(claim);
        trimming::certificate(
            round.declarations,
            &round.encoded,
            round.proof.as_ref(),
            reached,
        )
    }))
}

enum Halt {
    Stopped,
    Flaw(Flaw),
}

impl From<Stopped> for Halt {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

impl From<Flaw> for Halt {
    fn from(flaw: Flaw) -> Self {
        Self::Flaw(flaw)
    }
}

/// What a round leaves behind, even if it is cut short.
struct Round {
    declarations: Certificate,
    encoded: Encoded,
    fixed_weight: u128,
    proof: Option<Proof>,
}

impl Round {
    fn weight(&self) -> u128 {
        self.fixed_weight
            .saturating_add(self.proof.as_ref().map_or(0, |proof| proof.bound))
    }

    /// What it has proved, but no more than is wanted.
    fn claim(&self, wanted: Claim) -> Claim {
        let reached = self
            .weight()
            .div_ceil(PARTS)
            .min(Cost::MAX.thousandths().into());
        let reached = Cost::from_thousandths(reached as u64);
        match wanted {
            Claim::Infeasible if self.weight() == u128::MAX => Claim::Infeasible,
            Claim::Infeasible => Claim::Bound(reached),
            Claim::Bound(bound) => Claim::Bound(bound.min(reached)),
        }
    }
}

struct Search<'a> {
    budget: &'a Budget,
    /// It falls to the weight of a plan in which nothing wrong is found.
    aim: Claim,
    basis: Basis,
    round: Option<Round>,
    best: Option<Round>,
    /// How many rounds in a row have not raised the bound.
    idle_rounds: usize,
}

impl Search<'_> {
    fn end_round(&mut self) {
        let [old, new] = [&self.best, &self.round].map(|own| own.as_ref().map(Round::weight));
        self.idle_rounds = if new > old {
            0
        } else {
            (self.idle_rounds + 1) % 5
        };
        let rounds = self.best.take().into_iter().chain(self.round.take());
        self.best = rounds.max_by_key(Round::weight);
    }

    fn run(&mut self, focus: &mut Focus) -> Result<(), Halt> {
        while self.round(focus)? {
            self.end_round();
        }
        Ok(())
    }

    /// Returns whether another round can tell more.
    fn round(&mut self, focus: &mut Focus) -> Result<bool, Halt> {
        let budget = self.budget;
        budget.count("rounds of the certificate", 1);
        let (model, encoded) = budget.timed("rules of the certificate", || {
            focus.update_networks();
            let mut model = Model::new(focus)?;
            let encoded = model.encode();
            Ok::<_, Flaw>((model, encoded))
        })?;
        let round = self.round.insert(Round {
            declarations: model.declarations.clone(),
            fixed_weight: model.checker.fixed_weight()?,
            encoded,
            proof: None,
        });
        let aim = match self.aim {
            Claim::Infeasible => u128::MAX,
            Claim::Bound(bound) => {
                let weight = u128::from(bound.thousandths()) * PARTS;
                weight.saturating_sub(round.fixed_weight + PARTS - 1)
            }
        };
        if aim == 0 {
            return Ok(false);
        }
        let formula = &round.encoded.formula;
        budget.afford(formula.own_bytes())?;
        budget.spend(formula.row_count() as u64 / 10)?;
        let mut prover = Prover::new(formula, aim, &mut self.basis, &mut round.proof, budget);
        let changes = focus.changes;
        for stage in 0..3 {
            let ending = match stage {
                0 => budget.timed("LP of the certificate", || prover.relax())?,
                1 => budget.timed("Gomory cuts of the certificate", || prover.cut())?,
                _ => prover.branch()?,
            };
            let (values, weight) = match ending {
                Ending::Proved => return Ok(false),
                Ending::GaveUp => return Ok(focus.changes > changes),
                Ending::Fractional(values) => (values, None),
                Ending::Assignment(whole) => {
                    let vars = formula.variables().keys();
                    (
                        vars.map(|var| whole[var].into()).collect(),
                        Some(formula.weigh(&whole)),
                    )
                }
            };
            if std::env::var_os("TRACE").is_some() {
                let w: f64 = round
                    .encoded
                    .facts
                    .iter()
                    .zip(&values)
                    .map(|(f, v): (_, &f64)| f.weight as f64 * v)
                    .sum();
                eprintln!(
                    "stage {stage} rows {} vars {} whole {} weight {:.3} of {:.3} cuts {} limits {} t {:?}",
                    formula.row_count(),
                    values.len(),
                    weight.is_some(),
                    w / 24000.0,
                    aim as f64 / 24000.0,
                    focus.cuts.len(),
                    focus.limits.len(),
                    budget.time_left()
                );
            }
            let plan = Plan {
                model: &model,
                values,
                is_whole: weight.is_some(),
            };
            budget.timed("cuts of the certificate", || cuts::separate(focus, &plan))?;
            // While the LP's bound rises, nothing dearer is needed.
            let is_patient = plan.is_whole || stage >= self.idle_rounds.div_ceil(2);
            if focus.changes > changes && is_patient {
                return Ok(true);
            }
            if let Some(weight) = weight {
                let has_shares = focus.subject.target.moves.values().any(|mv| !mv.is_copy());
                if has_shares && !focus.charges_gaps {
                    focus.charge_gaps();
                    return Ok(true);
                }
                if std::env::var_os("TRACE").is_some() {
                    debug::dump(focus, &plan);
                }
                budget.count("stuck", 1);
                let cost = (round.fixed_weight + weight).div_ceil(PARTS) as u64;
                let lower = Claim::Bound(Cost::from_thousandths(cost));
                return Ok(std::mem::replace(&mut self.aim, lower) != lower);
            }
        }
        Ok(false)
    }
}

mod debug {
    use super::*;
    pub fn dump(focus: &Focus, plan: &Plan) {
        let subject = focus.subject;
        let name = |value, cell: usize| {
            let d = focus.domains.of(value);
            let c = &d.cells[cell];
            let n = c.count_ones(..);
            let first = subject
                .target
                .location_name(subject.locations.all[c.minimum().unwrap()]);
            if n == 1 {
                first
            } else {
                format!("{first}+{}", n - 1)
            }
        };
        for (value, data) in &subject.program.values {
            let network = &focus.of(value).network;
            for arc in &network.arcs {
                let all = focus.domains.of(value).all();
                if plan.written(plan.model.route(value, arc), all).unwrap() > 0.01 {
                    let st = |node| {
                        plan.copies(focus, value, node)
                            .unwrap()
                            .iter()
                            .enumerate()
                            .filter(|c| *c.1 > 0.01)
                            .map(|(c, n)| format!("{}*{n}", name(value, c)))
                            .collect::<Vec<_>>()
                    };
                    let w: Vec<_> = all
                        .iter()
                        .filter(|&c| {
                            plan.written(
                                plan.model.route(value, arc),
                                oa_certificate::format::Cells::only(c),
                            )
                            .unwrap()
                                > 0.01
                        })
                        .map(|c| name(value, c))
                        .collect();
                    eprintln!(
                        "  {} {:?}->{:?} f{:?} {:?} => {:?} writes {:?}",
                        data.name,
                        network.point(arc.from),
                        network.point(arc.to),
                        arc.freq,
                        st(arc.from),
                        st(arc.to),
                        w
                    );
                }
            }
        }
        for (f, v) in plan.model.checker.facts().iter().zip(&plan.values) {
            use oa_certificate::format::Fact::*;
            if *v > 0.01
                && (matches!(
                    f.fact,
                    Paid(..) | Batches(..) | Frame(..) | Split(..) | Reaches(..) | Spent(..)
                ) || (matches!(f.fact, Takes(..)) && f.weight > 0))
            {
                eprintln!("  {:?} = {v} at {}", f.fact, f.weight as f64 / 24000.0);
            }
        }
    }
}
