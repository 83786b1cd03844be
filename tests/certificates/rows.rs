//! Every row that the checker builds holds in every allocation, and no allocation costs less than its
//! facts weigh. The rules are those of real certificates, and mutants of them.

use std::collections::BTreeSet;

use fastrand::Rng;
use oa_certificate::format::{Certificate, Rule};
use oa_certificate::{Checker, Locations, Meter, PARTS};
use oa_core::allocation::Allocation;
use oa_core::problem::Kind;
use serde_json::{Value as Json, json};

use crate::facts::Facts;
use crate::mutation::{mutate, pointers};
use crate::trace::Trace;
use crate::{Sample, for_samples};

const MUTANTS_OF_A_RULE: usize = 25;
const MUTANTS_OF_DECLARATIONS: usize = 6;

/// The best for the instance, and those that are best at other prices, with their costs here.
fn allocations(sample: &Sample, rng: &mut Rng) -> Vec<(Allocation, u64)> {
    let mut found = Vec::new();
    for round in 0..5 {
        let mut json = sample.json.clone();
        for pointer in pointers(&json).into_iter().filter(|_| round > 0) {
            if pointer.ends_with("/cost") || pointer.ends_with("/freq") {
                *json.pointer_mut(&pointer).unwrap() = json!([0, 0, 1, 9][rng.usize(..4)]);
            }
        }
        let instance = optimal_alloc::Instance::from_json(&json.to_string()).unwrap();
        let repriced = Sample {
            json,
            instance,
            ..*sample
        };
        if let Some(allocation) = repriced.solved().allocation {
            let (target, program) = (&sample.instance.target, &sample.instance.program);
            let cost = oa_checker::replay(Kind::Allocation, target, program, &allocation).unwrap();
            found.push(((*allocation).clone(), cost.total().thousandths()));
        }
    }
    found
}

/// Returns the names of the rules that the checker accepted.
fn try_rules(
    sample: &Sample,
    certificate: &Certificate,
    rules: &[Rule],
    allocations: &[(Allocation, u64)],
) -> Vec<String> {
    let (instance, meter) = (&sample.instance, Meter::new(u64::MAX));
    let locations = Locations::new(&instance.target, Kind::Allocation, &meter).unwrap();
    let Ok(checker) = Checker::new(&locations, &instance.program, certificate) else {
        return Vec::new();
    };
    let rows: Vec<_> = rules
        .iter()
        .filter_map(|rule| Some((rule, checker.row(rule).ok()?)))
        .collect();
    let context = || {
        format!(
            "seed {}\n{}\n{}",
            sample.seed,
            sample.json,
            json!(certificate)
        )
    };
    for (allocation, cost) in allocations {
        let facts = Facts {
            instance,
            certificate,
            allocation,
            trace: &Trace::new(instance, allocation),
        };
        let all = checker.facts();
        let values: Vec<i64> = all.iter().map(|fact| facts.value(fact)).collect();
        for (rule, row) in &rows {
            let sum: i64 = row
                .terms
                .iter()
                .map(|&(fact, factor)| factor * values[fact])
                .sum();
            assert!(
                sum + row.constant <= 0,
                "{} fails in {allocation:?}, {}",
                json!(rule),
                context()
            );
        }
        let weight: u128 = all
            .iter()
            .zip(&values)
            .map(|(fact, &value)| fact.weight * value as u128)
            .sum();
        let weight = weight + checker.fixed_weight().unwrap();
        assert!(
            weight <= u128::from(*cost) * PARTS,
            "{allocation:?} weighs {weight}, {}",
            context()
        );
    }
    let name = |rule: &Rule| format!("{rule:?}").split('(').next().unwrap().to_owned();
    rows.into_iter().map(|(rule, _)| name(rule)).collect()
}

#[test]
fn every_row_holds_in_every_allocation() {
    let names = for_samples(900, |sample| {
        let mut rng = Rng::with_seed(sample.seed);
        if sample.is_banks || sample.optimum.is_none() {
            return Vec::new();
        }
        let text = sample.pushed().certificate().unwrap().to_json();
        let (certificate, mut json): (Certificate, Json) =
            (serde_json::from_str(&text).unwrap(), text.parse().unwrap());
        let mut rules = certificate.rows.clone();
        for rule in certificate
            .rows
            .iter()
            .flat_map(|rule| [rule; MUTANTS_OF_A_RULE])
        {
            let mut json = json!(rule);
            for _ in 0..=rng.u8(..2) {
                mutate(&mut json, &mut rng);
            }
            rules.extend(serde_json::from_value(json).ok());
        }
        let allocations = allocations(&sample, &mut rng);
        for key in ["rows", "facts", "steps"] {
            json[key] = json!([]);
        }
        for _ in 0..MUTANTS_OF_DECLARATIONS {
            let mut json = json.clone();
            mutate(&mut json, &mut rng);
            if let Ok(mutant) = serde_json::from_str(&json.to_string()) {
                try_rules(&sample, &mutant, &certificate.rows, &allocations);
            }
        }
        try_rules(&sample, &certificate, &rules, &allocations)
    });
    let names: BTreeSet<String> = names.into_iter().flatten().collect();
    assert!(names.len() >= 28, "only {names:?} were tried");
}
