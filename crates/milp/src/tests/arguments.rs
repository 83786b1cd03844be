//! Each step of the solver against its own argument, by enumeration, and with no ceiling to hide a
//! bound that is too high.

use cranelift_entity::PrimaryMap;
use itertools::Itertools;
use oa_core::budget::{Budget, Stopped};
use oa_core::internal::caught;

use super::{assignments, count, lightest_by_enumeration, random_formula};
use crate::bound::certificate::{Certificate, Decision};
use crate::bound::lagrangian::Lagrangian;
use crate::bound::mip::{self, MipVerdict, TRUSTED_WEIGHT};
use crate::bound::presolve::{Presolved, presolve};
use crate::bound::{branching, gomory};
use crate::improve::lp::{LpSolution, total};
use crate::improve::trim;
use crate::model::{Domain, Domains, RowId, split};
use crate::solvers::sat::SatAnswer;
use crate::{Assignment, Basis, Clauses, Formula, Optimiser, Query, SatSolver, Sum};

const OPTIMISERS: [Optimiser; 3] = [
    Optimiser::Ilp,
    Optimiser::Sat(SatSolver::Cadical),
    Optimiser::Sat(SatSolver::Varisat),
];

fn random_domains(formula: &Formula, random: &mut fastrand::Rng) -> Domains {
    let mut domains = formula.domains();
    for domain in domains.values_mut() {
        if random.u8(..4) == 0 {
            let least = random.u32(..=domain.most);
            *domain = Domain::new(least, random.u32(least..=domain.most));
        }
    }
    domains
}

/// Each end of a domain is narrowed one step at a time.
fn decisions_for(formula: &Formula, domains: &Domains) -> Vec<Decision> {
    let mut decisions = Vec::new();
    for (var, mut before) in formula.domains() {
        while before != domains[var] {
            let after = match before.least < domains[var].least {
                true => Domain::new(before.least + 1, before.most),
                false => Domain::new(before.least, before.most - 1),
            };
            decisions.push(Decision { var, before, after });
            before = after;
        }
    }
    decisions
}

#[test]
fn the_decisions_of_a_conflict_reach_the_ceiling_without_the_others() {
    let (mut random, mut spared) = (fastrand::Rng::with_seed(13), 0);
    for _ in 0..4000 {
        let formula = random_formula(&mut random);
        let decisions = decisions_for(&formula, &random_domains(&formula, &mut random));
        let multipliers = random_multipliers(&formula, &mut random);
        let certificate = Certificate::new(&formula, formula.weight_unit(), &multipliers);
        let ceiling = certificate.bound() + random.u128(1..4) * formula.weight_unit();
        let Some(conflict) = certificate.conflict(&decisions, ceiling) else {
            continue;
        };
        // A decision rules out only what its own step drops, and what lies beyond that.
        let mut domains = formula.domains();
        for &depth in &conflict {
            let Decision { var, before, after } = decisions[depth];
            if after.least > before.least {
                domains[var].least = after.least;
            } else {
                domains[var].most = after.most;
            }
        }
        let lightest = lightest_within(&formula, &domains);
        assert!(lightest.is_none_or(|own| own >= ceiling), "{formula:?}");
        spared += usize::from(conflict.len() < decisions.len());
    }
    assert!(spared > 100, "{spared}");
}

fn is_within(formula: &Formula, domains: &Domains, assignment: &Assignment) -> bool {
    let is_within = |var| (domains[var].least..=domains[var].most).contains(&assignment[var]);
    formula.variables().keys().all(is_within)
}

/// Without the fixed weight.
fn lightest_within(formula: &Formula, domains: &Domains) -> Option<u128> {
    let within = assignments(formula).filter(|own| is_within(formula, domains, own));
    within
        .map(|own| formula.weigh(&own) - formula.fixed_weight())
        .min()
}

/// Mostly of the size of the weights, so that they prove something.
fn random_multipliers(formula: &Formula, random: &mut fastrand::Rng) -> PrimaryMap<RowId, f64> {
    let heaviest = formula
        .variables()
        .values()
        .map(|data| data.weight / formula.weight_unit())
        .max()
        .unwrap_or(0);
    let mut one = || match random.u8(..40) {
        0 => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e300, 1e-300][random.usize(..5)],
        1..6 => -random.f64() * heaviest as f64,
        6..16 => 0.0,
        _ => random.f64() * heaviest as f64,
    };
    (0..formula.row_count()).map(|_| one()).collect()
}

#[test]
fn presolve_and_splitting_keep_the_least_weight() {
    let (mut random, mut fixings, mut splits) = (fastrand::Rng::with_seed(3), 0, 0);
    for _ in 0..3000 {
        let formula = random_formula(&mut random);
        let domains = random_domains(&formula, &mut random);
        let presolved = presolve(&formula, domains.clone()).and_then(|presolved| {
            let Presolved {
                floor: mut whole,
                rest,
            } = presolved;
            let (parts, mut extra) = (split(&rest.formula), Assignment::default());
            fixings +=
                usize::from(!parts.is_empty() && rest.variables.len() < formula.variables().len());
            splits += usize::from(parts.len() > 1);
            for part in parts {
                part.lift(
                    &assignments(&part.formula).min_by_key(|own| part.formula.weigh(own))?,
                    &mut extra,
                );
            }
            rest.lift(&extra, &mut whole);
            assert!(
                formula.accepts(&whole) && is_within(&formula, &domains, &whole),
                "{formula:?}"
            );
            Some(formula.weigh(&whole) - formula.fixed_weight())
        });
        assert_eq!(
            presolved,
            lightest_within(&formula, &domains),
            "{formula:?} {domains:?}"
        );
    }
    assert!(fixings > 300 && splits > 3, "{fixings} {splits}");
}

#[test]
fn no_multipliers_give_a_false_bound_fixing_or_infeasibility() {
    let (mut random, [mut bounds, mut fixings, mut refutations]) =
        (fastrand::Rng::with_seed(4), [0; 3]);
    for _ in 0..4000 {
        let formula = random_formula(&mut random);
        let (domains, multipliers) = (
            random_domains(&formula, &mut random),
            random_multipliers(&formula, &mut random),
        );
        let certificate = Certificate::new(&formula, formula.weight_unit(), &multipliers);
        let decisions = decisions_for(&formula, &domains);
        let ray = Certificate::of_ray(&formula, &multipliers);
        let is_refuted = ray.conflict(&decisions, 1).is_some();
        refutations += usize::from(is_refuted);
        let Some(lightest) = lightest_within(&formula, &domains) else {
            continue;
        };
        assert!(
            !is_refuted && certificate.conflict(&decisions, lightest + 1).is_none(),
            "{formula:?} {domains:?} {multipliers:?}"
        );
        bounds += usize::from(lightest > 0 && certificate.conflict(&decisions, lightest).is_some());

        let ceiling = lightest + 1;
        let fixed = certificate.domains_below(&formula, ceiling);
        fixings += usize::from(fixed != formula.domains());
        let mut lighter = assignments(&formula)
            .filter(|own| formula.weigh(own) - formula.fixed_weight() < ceiling);
        assert!(
            lighter.all(|own| is_within(&formula, &fixed, &own)),
            "{formula:?} {multipliers:?}"
        );
    }
    assert!(
        bounds > 50 && fixings > 300 && refutations > 300,
        "{bounds} {fixings} {refutations}"
    );
}

#[test]
fn no_point_or_multipliers_give_a_gomory_cut_that_an_assignment_breaks() {
    let (mut random, mut cutting) = (fastrand::Rng::with_seed(12), 0);
    for round in 0..600 {
        let formula = match round % 3 {
            0 => covering(&mut random, 1000),
            _ => random_formula(&mut random),
        };
        let all = assignments(&formula).collect_vec();
        for _ in 0..20 {
            let mut multipliers = formula
                .row_ids()
                .map(|id| (id, random.i32(-5..=5)))
                .collect_vec();
            multipliers.retain(|_| random.bool());
            let variables = formula.variables().values();
            let point = variables
                .map(|data| random.f64() * f64::from(data.most))
                .collect();
            let Some(cut) = gomory::cut(&formula, &multipliers, random.u8(2..=24), &point) else {
                continue;
            };
            for assignment in &all {
                let terms = cut.terms.iter();
                let sum: i64 = terms
                    .map(|&(var, factor)| i64::from(factor) * i64::from(assignment[var]))
                    .sum();
                assert!(sum <= cut.limit, "{multipliers:?} {formula:?}");
            }
            cutting += usize::from(!all.is_empty() && total(&cut.terms, &point) > cut.limit as f64);
        }
    }
    assert!(cutting > 200, "{cutting}");
}

#[test]
fn a_gomory_cut_rounds_half_a_run_away() {
    let mut formula = Formula::default();
    let [x, y] = [(); 2].map(|()| formula.flag());
    formula.at_most(Sum::from(x) * 2 + Sum::from(y) * 2, 3);
    let multipliers = formula.row_ids().map(|id| (id, 1)).collect_vec();
    let point = [1.0, 0.5].into_iter().collect();
    let cut = gomory::cut(&formula, &multipliers, 2, &point).unwrap();
    assert_eq!((cut.terms, cut.limit), (vec![(x, 1), (y, 1)], 1));
}

#[test]
fn no_point_or_multipliers_give_subproblems_a_false_bound() {
    let (mut random, budget, [mut tight, mut growths]) =
        (fastrand::Rng::with_seed(5), Budget::default(), [0; 2]);
    for _ in 0..1500 {
        let formula = random_formula(&mut random);
        let Some(lightest) = lightest_within(&formula, &formula.domains()) else {
            continue;
        };
        let point = formula
            .variables()
            .values()
            .map(|_| [0.0, 0.0, 0.0, 1.0, 1.0, 0.5][random.usize(..6)])
            .collect();
        let multipliers = random_multipliers(&formula, &mut random);
        let lp = LpSolution {
            point,
            multipliers,
            unit: formula.weight_unit(),
        };
        let (mut lagrangian, query) = (Lagrangian::new(&formula, &lp), Query::new(&budget, 0));
        loop {
            let found = lagrangian.assignment(&query, random.bool()).unwrap();
            assert!(found.is_none_or(|found| formula.accepts(&found)));
            let bound = lagrangian.bound(&query).unwrap();
            assert!(
                bound <= lightest,
                "{formula:?} {:?} {:?}",
                lp.point,
                lp.multipliers
            );
            tight += usize::from(bound > 0 && bound == lightest);
            if !lagrangian.grow() && !lagrangian.deepen() {
                break;
            }
            growths += 1;
        }
    }
    assert!(tight > 30 && growths > 30, "{tight} {growths}");
}

#[test]
fn clauses_accept_exactly_what_a_row_does() {
    let (mut random, budget) = (fastrand::Rng::with_seed(6), Budget::default());
    for round in 0..1200 {
        // Long rows of ones are "at most one". Others need a totalizer, or an adder if they are heavy.
        let scale = [1, 1000][round % 2];
        let (mut formula, is_uniform) = (Formula::default(), random.bool());
        let most = if is_uniform { 1 } else { 2 };
        let vars = (0..random.usize(1..=9 / most as usize))
            .map(|_| formula.count(random.u32(1..=most)))
            .collect_vec();
        let terms = vars.iter().map(|&var| {
            Sum::from(var)
                * if is_uniform {
                    1
                } else {
                    random.i32(-5 * scale..=5 * scale)
                }
        });
        let sum = Sum::of(terms.collect_vec());
        formula.at_most(
            sum,
            if is_uniform {
                [1, 1, 2, 7][random.usize(..4)]
            } else {
                random.i32(-6 * scale..8 * scale).into()
            },
        );
        let mut clauses = Clauses::new(SatSolver::Cadical, &budget, 0);
        clauses.read(&formula).unwrap();
        for own in super::all_assignments(&formula) {
            let literals = vars.iter().flat_map(|&var| {
                clauses
                    .literals(var)
                    .zip(0..)
                    .map(|(literal, index)| if index < own[var] { literal } else { !literal })
                    .collect_vec()
            });
            let is_model = matches!(
                clauses.solve(&literals.collect_vec()),
                Ok(SatAnswer::Model(_))
            );
            assert_eq!(is_model, formula.accepts(&own), "{formula:?} {own:?}");
        }
    }
}

#[test]
fn trimming_keeps_every_row_and_raises_nothing() {
    let (mut random, mut lowered) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..500 {
        let formula = random_formula(&mut random);
        for full in assignments(&formula).step_by(7) {
            let trimmed = trim::trim(&formula, &full);
            assert!(
                formula.accepts(&trimmed)
                    && formula
                        .variables()
                        .keys()
                        .all(|var| trimmed[var] <= full[var])
            );
            lowered += usize::from(formula.weigh(&trimmed) < formula.weigh(&full));
        }
    }
    assert!(lowered > 1000, "{lowered}");
}

/// Covers a few rows at weights that differ by a unit or two, however heavy they are. Its LP is
/// fractional, and equations make many nodes infeasible.
fn covering(random: &mut fastrand::Rng, scale: u128) -> Formula {
    let mut formula = Formula::default();
    let vars = (0..random.usize(8..=12))
        .map(|_| formula.flag())
        .collect_vec();
    let classes = random.u128(1..4);
    for &var in vars.iter() {
        formula.charge(var, scale / random.u128(1..=classes) + random.u128(..4));
    }
    for _ in 0..random.usize(3..9) {
        let widest = [1, 3, 9][random.usize(..3)];
        let terms = (0..random.usize(3..7))
            .map(|_| (vars[random.usize(..vars.len())], random.i32(1..=widest)));
        let terms = terms.collect_vec();
        let half = i64::from(terms.iter().map(|term| term.1).sum::<i32>()) / random.i64(2..4);
        let sum = Sum::of(
            terms
                .into_iter()
                .map(|(var, factor)| Sum::from(var) * factor),
        );
        match random.u8(..8) {
            0 => formula.equal(half, sum),
            1 => formula.at_most(sum, half),
            _ => formula.at_most(half, sum),
        }
    }
    formula
}

#[test]
fn the_tree_finds_the_optimum_and_no_bound_on_the_way_passes_it() {
    let (mut random, budget, mut rises) = (fastrand::Rng::with_seed(8), Budget::default(), 0);
    for round in 0..600 {
        let formula = match round % 2 {
            0 => covering(&mut random, [10, 10_000][round / 2 % 2]),
            _ => random_formula(&mut random),
        };
        if formula.is_contradictory() {
            continue;
        }
        let lightest = lightest_by_enumeration(&formula);
        let explore = |nodes| {
            let query = Query::new(&budget, 0);
            branching::explore(&formula, formula.domains(), query, nodes).unwrap()
        };
        let [early, late] = [1, usize::MAX].map(explore);
        let highest = early.bound.max(late.bound);
        assert!(lightest.is_none_or(|own| highest <= own), "{formula:?}");
        // Floating point may give up on these.
        let mut variables = formula.variables().values();
        if variables.any(|own| own.weight > TRUSTED_WEIGHT) {
            continue;
        }
        assert!(late.is_final, "{formula:?}");
        let weight = late.best.map(|best| formula.weigh(&best));
        assert_eq!(weight, lightest, "{formula:?}");
        assert!(lightest.is_none_or(|own| late.bound == own), "{formula:?}");
        rises += usize::from(early.bound < late.bound);
    }
    assert!(rises > 0, "no search took more than one pass");
}

#[test]
fn cuts_from_another_formula_lose_no_assignment() {
    let (mut random, budget) = (fastrand::Rng::with_seed(14), Budget::default());
    // All these formulas label their rows alike, so each gets the cuts of a stranger.
    let mut basis = Basis::default();
    for _ in 0..300 {
        let formula = covering(&mut random, 100);
        let mut query = Query {
            basis: Some(&mut basis),
            ..Query::new(&budget, 0)
        };
        let found = Optimiser::Ilp.minimise(&formula, &mut query).unwrap();
        let weight = found.map(|found| formula.weigh(&found));
        assert_eq!(weight, lightest_by_enumeration(&formula), "{formula:?}");
    }
    assert!(count(&budget, "cuts derived anew") > 30);
}

/// `BRANCHING_SEEDS=20000 cargo test --release --lib highs_own` runs more.
#[test]
fn highs_own_branching_is_right_wherever_it_is_believed() {
    let seeds = std::env::var("BRANCHING_SEEDS").map_or(400, |count| count.parse().unwrap());
    let (budget, [mut proved, mut imprecise], mut wrong) = (Budget::default(), [0; 2], Vec::new());
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let scale = [
            10,
            TRUSTED_WEIGHT >> 10,
            TRUSTED_WEIGHT >> 6,
            TRUSTED_WEIGHT >> 3,
            TRUSTED_WEIGHT << 2,
        ][seed as usize % 5];
        let formula = covering(&mut random, scale);
        let lightest = lightest_by_enumeration(&formula);
        let ceiling = lightest
            .filter(|_| random.bool())
            .map_or(u128::MAX, |weight| weight + random.u128(..3));
        if formula.is_contradictory() || ceiling == 0 {
            continue;
        }
        let mut highest = 0;
        let mut on_bound = |bound| highest = highest.max(bound);
        let verdict = mip::minimise(
            &formula,
            &mut Query {
                ceiling,
                on_bound: &mut on_bound,
                ..Query::new(&budget, seed)
            },
        );
        let mut is_right = lightest.is_none_or(|weight| highest <= weight);
        if let MipVerdict::Proved(found) = verdict.unwrap() {
            proved += 1;
            is_right &= found.map(|found| formula.weigh(&found))
                == lightest.filter(|&weight| weight < ceiling);
        } else {
            imprecise += 1;
        }
        if !is_right {
            wrong.push(seed);
        }
    }
    println!("{proved} proved, {imprecise} left to MaxSAT");
    assert_eq!(wrong, [0; 0]);
    assert!(
        2 * proved > seeds && 10 * imprecise > seeds,
        "{proved} {imprecise}"
    );
}

/// HiGHS prunes a node that is 10^-6 above the next better weight, so rounding matters most just
/// below the limit of trust. Weights of `heavy` units and a few more have their optimum in the same
/// place as those of 1,000 and a few more.
#[test]
fn highs_own_branching_tells_units_apart_in_the_heaviest_weights_that_it_is_trusted_with() {
    let seeds =
        std::env::var("BRANCHING_SEEDS").map_or(400, |count| count.parse::<u64>().unwrap()) / 10;
    let (budget, mut proved, mut wrong) = (Budget::default(), 0, Vec::new());
    for seed in 0..seeds {
        let optimum = |heavy: u128| {
            let (mut random, mut formula) = (fastrand::Rng::with_seed(seed), Formula::default());
            let vars = (0..30).map(|_| formula.flag()).collect_vec();
            for &var in vars.iter() {
                formula.charge(var, heavy * random.u128(..3) + random.u128(..3));
            }
            for _ in 0..40 {
                let mut term = || Sum::from(vars[random.usize(..vars.len())]) * random.i32(1..4);
                formula.at_most(3, term() + term() + term() + term());
            }
            match mip::minimise(&formula, &mut Query::new(&budget, seed)).unwrap() {
                MipVerdict::Proved(found) => found
                    .map(|found| formula.weigh(&found))
                    .map(|weight| (weight / heavy, weight % heavy)),
                MipVerdict::Imprecise => None,
            }
        };
        let light = optimum(1000).unwrap();
        let heavy = optimum(TRUSTED_WEIGHT / (light.0 + 1));
        proved += u64::from(heavy.is_some());
        wrong.extend(
            heavy
                .filter(|&heavy| heavy != light)
                .map(|heavy| (seed, light, heavy)),
        );
    }
    println!("{proved} of {seeds} proved");
    assert_eq!(wrong, []);
    assert!(2 * proved > seeds, "{proved}");
}

#[test]
fn a_panic_in_a_bound_from_highs_unwinds_and_does_not_abort() {
    let (mut random, budget) = (fastrand::Rng::with_seed(9), Budget::default());
    let panics = (0..40).filter_map(|_| {
        let formula = covering(&mut random, 10);
        let on_bound = &mut |_| std::panic::resume_unwind(Box::new("heard"));
        caught(|| {
            mip::minimise(
                &formula,
                &mut Query {
                    on_bound,
                    ..Query::new(&budget, 0)
                },
            )
            .is_ok()
        })
        .err()
    });
    assert_eq!(panics.dedup().collect_vec(), ["a panic: heard"]);
}

#[test]
fn a_stop_at_any_moment_claims_nothing_false() {
    let (mut random, mut stops) = (fastrand::Rng::with_seed(10), 0);
    for round in 0..60 {
        let formula = covering(&mut random, [10, 1 << 45][round % 2]);
        let lightest = lightest_by_enumeration(&formula);
        for optimiser in OPTIMISERS {
            for work in std::iter::successors(Some(0), |work| Some(work + 1 + work / 4)) {
                let budget = Budget::default().with_work_limit(work);
                let on_bound = &mut |bound| {
                    assert!(lightest.is_none_or(|weight| bound <= weight), "{formula:?}")
                };
                match optimiser.minimise(
                    &formula,
                    &mut Query {
                        on_bound,
                        ..Query::new(&budget, 0)
                    },
                ) {
                    Err(Stopped) => stops += 1,
                    Ok(found) => {
                        assert_eq!(
                            found.map(|found| formula.weigh(&found)),
                            lightest,
                            "{optimiser:?} {formula:?}"
                        );
                        break;
                    }
                }
            }
        }
    }
    assert!(stops > 1000, "{stops}");
}

#[test]
fn an_assignment_that_is_only_enough_proves_nothing() {
    let (mut random, budget, mut heavier) = (fastrand::Rng::with_seed(11), Budget::default(), 0);
    for _ in 0..300 {
        let formula = covering(&mut random, 1000);
        let Some(lightest) = lightest_by_enumeration(&formula) else {
            continue;
        };
        let (enough, is_hasty) = (lightest + random.u128(..1500), random.bool());
        for optimiser in OPTIMISERS {
            let on_bound = &mut |bound| assert!(bound <= lightest, "{optimiser:?} {formula:?}");
            let found = optimiser.minimise(
                &formula,
                &mut Query {
                    enough,
                    is_hasty,
                    on_bound,
                    ..Query::new(&budget, 0)
                },
            );
            let weight = formula.weigh(&found.unwrap().unwrap());
            assert!(is_hasty || weight <= enough, "{optimiser:?} {formula:?}");
            heavier += usize::from(weight > lightest);
        }
    }
    assert!(heavier > 50, "{heavier}");
}

#[test]
fn a_solver_that_was_stopped_may_be_asked_again() {
    // Eleven pigeons take long to refute in ten holes.
    let mut formula = Formula::default();
    let pigeons = [(); 11].map(|()| [(); 10].map(|()| formula.flag()));
    for holes in pigeons {
        formula.at_most(1, Sum::of(holes));
    }
    for hole in 0..10 {
        formula.at_most(Sum::of(pigeons.map(|holes| holes[hole])), 1);
    }
    for solver in [SatSolver::Cadical, SatSolver::Varisat] {
        let mut clauses = Clauses::new(solver, &Budget::default(), 0);
        for _ in 0..2 {
            clauses.stop_after(100);
            assert!(clauses.satisfy(&formula, &[]).is_err());
        }
    }
}
