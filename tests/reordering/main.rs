//! `--reorder`

#[path = "../common/mod.rs"]
mod common;

mod exhaustive;

use common::{assert_contains, read, straight};
use optimal_alloc::{Budget, Cost, Engine, Instance, Options, Solution, Status, check, solve};
use serde_json::{Value as Json, json};

fn solved(instance: &Instance, change: impl FnOnce(&mut Options)) -> Solution {
    let mut options = Options::default();
    options.reorder = true;
    change(&mut options);
    let solution = solve(
        instance,
        &options,
        &Budget::default().with_work_limit(100_000_000),
    )
    .unwrap();
    assert_eq!(solution.internal_error(), None);
    solution
}

/// `inc` overwrites `x`, which `neg` reads after it.
fn tied() -> Json {
    let ops = json!({
        "inc": {"defs": ["d: r"], "uses": ["a: r"], "require": ["d == a"], "effects": {}},
        "neg": {"defs": ["d: r"], "uses": ["a: r"], "effects": {}},
    });
    straight(
        json!({"ops": ops}),
        &["x = def", "y = inc x", "z = neg x", "use2 y, z"],
    )
}

#[test]
fn a_swap_saves_the_copy_of_a_tied_use() {
    let instance = read(&tied());
    let given = solved(&instance, |options| options.reorder = false);
    assert_eq!(given.cost(), Some(Cost::from_thousandths(1000)));
    for engine in [Engine::Auto, Engine::Greedy] {
        let solution = solved(&instance, |options| options.engine = engine);
        assert_eq!(solution.cost(), Some(Cost::ZERO));
        assert_contains(solution.listing(&instance).unwrap(), "moved: z = neg x");
    }
}

#[test]
fn dependences_effects_and_frozen_regions_keep_the_copy() {
    let mut stated = tied();
    stated["program"]["blocks"][0]["dependences"] = json!([[1, 2]]);
    let mut effects = tied();
    effects["target"]["ops"]["inc"]["effects"] = json!({"writes": ["Memory"]});
    effects["target"]["ops"]["neg"]["effects"] = json!({"reads": ["memory"]});
    let mut frozen = tied();
    frozen["program"]["blocks"][0]["frozen"] = json!([{"files": [], "after": 1}]);
    let reordered = solved(&read(&tied()), |_| {})
        .to_json(&read(&tied()))
        .unwrap();
    for json in [stated, effects, frozen] {
        let instance = read(&json);
        let solution = solved(&instance, |_| {});
        assert_eq!(
            (solution.status(), solution.cost()),
            (Status::Optimal, Some(Cost::from_thousandths(1000)))
        );
        assert_eq!(instance.content_hash(), read(&tied()).content_hash());
        let fault = check(
            &instance,
            &Solution::from_json(&instance, &reordered).unwrap(),
        );
        assert_contains(fault.unwrap_err(), "must stay after");
    }
}

#[test]
fn a_reordered_solution_answers_only_its_own_problem() {
    let instance = read(&tied());
    let solution = solved(&instance, |_| {});
    let text = solution
        .to_json(&instance)
        .unwrap()
        .replace("\"reorder\": true", "\"reorder\": false");
    let fault = check(&instance, &Solution::from_json(&instance, &text).unwrap());
    assert_contains(fault.unwrap_err(), "the problem has no `reorder`");

    let mut options = Options::default();
    options.start = Some(solution.clone());
    assert!(solve(&instance, &options, &Budget::default()).is_err());
    let resumed = solved(&instance, |options| {
        (options.start, options.no_spill) = (Some(solution), vec!["x".into()]);
    });
    assert_eq!(resumed.cost(), Some(Cost::ZERO));
}

#[test]
fn another_order_needs_fewer_registers() {
    let ops = json!({"def": {"defs": ["d: r"], "effects": {}}, "use": {"uses": ["a: r"], "effects": {"writes": ["out"]}}});
    let instance = read(&straight(
        json!({"ops": ops}),
        &["x = def", "y = def", "use x", "use y"],
    ));
    for (reorder, count) in [(false, 2), (true, 1)] {
        let solution = solved(&instance, |options| {
            (options.reorder, options.minimise, options.certify) =
                (reorder, Some("r".into()), true);
        });
        assert_eq!(
            (solution.status(), solution.registers().unwrap().count),
            (Status::Optimal, Some(count))
        );
        assert_eq!(solution.certified().unwrap().is_proof(), !reorder);
    }
}

#[test]
fn an_order_past_the_limit_of_costs_does_not_end_the_search() {
    let mut json = tied();
    json["target"]["moves"][0]["cost"] = json!(1_u64 << 53);
    assert_eq!(solved(&read(&json), |_| {}).cost(), Some(Cost::ZERO));
}

#[test]
fn an_accepted_gap_is_noted() {
    let solution = solved(&read(&tied()), |options| options.gap = 1.0);
    assert_eq!(
        solution.notes(),
        ["the search ended within the accepted gap"]
    );
}

#[test]
fn a_block_with_too_many_orders_to_try_is_proved() {
    let ops = json!({
        "def": {"defs": ["d: r"], "effects": {"writes": ["in"]}},
        "def_r0": {"defs": ["d: r0"], "effects": {}},
        "use_r1": {"uses": ["a: r1"], "effects": {}},
        "use": {"uses": ["a: r"], "effects": {}},
    });
    let mut code = vec!["x = def_r0".to_string(), "use_r1 x".into()];
    code.extend((0..20).map(|number| format!("v{number} = def")));
    code.extend((0..20).map(|number| format!("use v{number}")));
    let code: Vec<_> = code.iter().map(String::as_str).collect();
    let solution = solved(&read(&straight(json!({"ops": ops}), &code)), |_| {});
    assert_eq!(
        (solution.status(), solution.cost()),
        (Status::Optimal, Some(Cost::from_thousandths(1000)))
    );
}

#[test]
fn what_gains_nothing_stays_in_its_place() {
    let mut json = tied();
    json["program"]["blocks"][0]["code"] = json!([
        "x = def",
        "y = inc x",
        "z = neg x",
        "use2 y, z",
        "a = def",
        "b = neg a",
        "c = neg a",
        "use2 b, c"
    ]);
    let instance = read(&json);
    let text = solved(&instance, |_| {}).to_json(&instance).unwrap();
    let solution: Json = serde_json::from_str(&text).unwrap();
    assert_eq!(
        solution["blocks"][0]["order"],
        json!([0, 2, 1, 3, 4, 5, 6, 7])
    );
}

#[test]
fn notes_give_the_given_orders_cost_or_say_that_nothing_can_move() {
    assert_eq!(
        solved(&read(&tied()), |_| {}).notes(),
        ["the optimum of the given order is 1"]
    );
    let barriers = read(&straight(json!({}), &["x = def", "use x"]));
    assert_contains(
        solved(&barriers, |_| {}).notes().concat(),
        "each is a barrier",
    );
}

#[test]
fn loose_instructions_may_together_cost_more_than_any_form() {
    let mut json = tied();
    json["target"]["ops"]["dear"] = json!({"cost": 1_u64 << 53, "effects": {}});
    json["program"]["blocks"] = json!([
        {"code": ["x = def_r0", "use_r1 x"], "next": [{"to": "1", "freq": 0}]},
        {"name": "1", "freq": 0, "code": vec!["dear"; 100]},
    ]);
    assert_eq!(solved(&read(&json), |_| {}).status(), Status::Optimal);
}
