//! Each round solves an integer program, finds what is wrong with its solution, and looks more closely
//! there, until the program's bound is the one that is wanted.

use oa_certificate::format::{Certificate, Claim};
use oa_certificate::{Flaw, Locations, Meter, PARTS};
use oa_core::allocation::Allocation;
use oa_core::budget::{Budget, Stopped};
use oa_core::cost::Cost;
use oa_core::problem::Kind;
use oa_core::program::Program;
use oa_core::target::Target;
use oa_milp::{Basis, Ending, Proof, Prover};

use crate::focus::Focus;
use crate::hint::Hint;
use crate::model::{Encoded, Model};
use crate::plan::Plan;
use crate::subject::Subject;
use crate::{cuts, trimming};

/// Building a model takes about as long as one simplex iteration for so many rows.
const ROWS_PER_WORK: usize = 10;
/// After so many idle rounds, the next ones start again with the LP alone.
const MOST_IDLE_ROUNDS: usize = 4;

pub struct Goal<'a> {
    pub kind: Kind,
    pub target: &'a Target,
    pub program: &'a Program,
    pub claim: Claim,
    /// An allocation that costs little, which shows where to look.
    pub best: Option<&'a Allocation>,
}

/// A certificate of the claim, or of the highest bound below it that was found. `None` if the budget
/// did not allow a first model.
pub fn certify(goal: &Goal, budget: &Budget) -> Result<Option<Certificate>, Flaw> {
    let mut search = Search {
        budget,
        aim: goal.claim,
        basis: Basis::default(),
        round: None,
        best: None,
        idle_rounds: 0,
    };
    if let Ok(Err(Halt::Flaw(flaw))) = budget.guard(|| search.run(goal)) {
        return Err(flaw);
    }
    search.end_round();
    Ok(search.best.map(|round| {
        let claim = round.claim(goal.claim);
        trimming::certificate(
            round.declarations,
            &round.encoded,
            round.proof.as_ref(),
            claim,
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

/// No allocation that weighs so much costs fewer.
fn thousandths(weight: u128) -> u64 {
    weight.div_ceil(PARTS).min(Cost::MAX.thousandths().into()) as u64
}

impl Round {
    fn weight(&self) -> u128 {
        let bound = self.proof.as_ref().map_or(0, |proof| proof.bound);
        self.fixed_weight.saturating_add(bound)
    }

    /// What it has proved, but no more than is wanted.
    fn claim(&self, wanted: Claim) -> Claim {
        match wanted {
            Claim::Infeasible if self.weight() == u128::MAX => Claim::Infeasible,
            Claim::Infeasible => Claim::Bound(thousandths(self.weight())),
            Claim::Bound(bound) => Claim::Bound(bound.min(thousandths(self.weight()))),
        }
    }

    /// The least weight of the facts that proves the claim.
    fn aim(&self, claim: Claim) -> u128 {
        match claim {
            Claim::Infeasible => u128::MAX,
            Claim::Bound(bound) => {
                (u128::from(bound) * PARTS).saturating_sub(self.fixed_weight + PARTS - 1)
            }
        }
    }
}

/// How hard a round works on its integer program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Relaxation,
    Cuts,
    Branching,
}

struct Search<'a> {
    budget: &'a Budget,
    /// It falls to the weight of a whole plan in which nothing wrong is found.
    aim: Claim,
    basis: Basis,
    round: Option<Round>,
    best: Option<Round>,
    /// How many rounds in a row have not raised the bound.
    idle_rounds: usize,
}

impl Search<'_> {
    fn run(&mut self, goal: &Goal) -> Result<(), Halt> {
        let meter = Meter::new(u64::MAX);
        let locations = Locations::new(goal.target, goal.kind, &meter)?;
        let subject = Subject::new(&locations, goal.program);
        let best = goal.best.filter(|_| subject.has_registers());
        let hint = best.map(|best| Hint::new(&subject, best));
        let mut focus = Focus::new(&subject, hint.unwrap_or_default())?;
        while self.round(&mut focus)? {
            self.end_round();
        }
        Ok(())
    }

    fn end_round(&mut self) {
        let [old, new] = [&self.best, &self.round].map(|own| own.as_ref().map(Round::weight));
        let is_idle = new <= old && self.idle_rounds < MOST_IDLE_ROUNDS;
        self.idle_rounds = if is_idle { self.idle_rounds + 1 } else { 0 };
        let rounds = self.best.take().into_iter().chain(self.round.take());
        self.best = rounds.max_by_key(Round::weight);
    }

    /// Returns whether another round can tell more.
    fn round(&mut self, focus: &mut Focus) -> Result<bool, Halt> {
        let budget = self.budget;
        let (model, encoded) = budget.timed("certificate: rules", || {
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
        let (aim, formula) = (round.aim(self.aim), &round.encoded.formula);
        if aim == 0 {
            return Ok(false);
        }
        budget.afford(formula.own_bytes())?;
        budget.spend((formula.row_count() / ROWS_PER_WORK) as u64)?;

        // While the LP's bound rises, nothing dearer is needed.
        let enough = match self.idle_rounds {
            0 => Stage::Relaxation,
            1 | 2 => Stage::Cuts,
            _ => Stage::Branching,
        };
        let changes = focus.changes;
        focus.is_stalled = self.idle_rounds > 0;
        let mut prover = Prover::new(formula, aim, &mut self.basis, &mut round.proof, budget);
        for stage in [Stage::Relaxation, Stage::Cuts, Stage::Branching] {
            let ending = match stage {
                Stage::Relaxation => budget.timed("certificate: LP", || prover.relax())?,
                Stage::Cuts => budget.timed("certificate: Gomory cuts", || prover.cut())?,
                Stage::Branching => budget.timed("certificate: branching", || prover.branch())?,
            };
            let (values, weight) = match ending {
                Ending::Proved => return Ok(false),
                Ending::GaveUp => break,
                Ending::Fractional(values) => (values, None),
                Ending::Assignment(whole) => {
                    let values = formula.variables().keys().map(|var| whole[var].into());
                    (values.collect(), Some(formula.weigh(&whole)))
                }
            };
            let plan = Plan {
                model: &model,
                values,
                is_whole: weight.is_some(),
            };
            budget.timed("certificate: flaws", || cuts::separate(focus, &plan))?;
            if focus.changes > changes && (plan.is_whole || stage >= enough) {
                return Ok(true);
            }
            if let Some(weight) = weight {
                if focus.charge_gaps() {
                    return Ok(true);
                }
                let lower = Claim::Bound(thousandths(round.fixed_weight + weight));
                return Ok(std::mem::replace(&mut self.aim, lower) != lower);
            }
        }
        Ok(focus.changes > changes)
    }
}
