//! A certificate is untrusted input.

use optimal_alloc::{
    Budget, Certificate, Instance, Options, Solution, Status, check_certificate, solve,
};
use serde_json::{Value as Json, json};

fn certified(path: &str) -> (Instance, Solution, String) {
    let instance = Instance::read(path).unwrap();
    let mut options = Options::default();
    options.certify = true;
    let solution = solve(&instance, &options, &Budget::default()).unwrap();
    let text = solution.certificate().unwrap().to_json();
    (instance, solution, text)
}

#[test]
fn a_certificate_that_was_saved_again_still_holds() {
    let (instance, solution, text) = certified("instances/cases/shared-register.json");
    let mut tree: Json = text.parse().unwrap();
    tree.sort_all_objects();
    let text = format!("\u{feff}{tree:#}\n").replace('\n', " \r\n");
    let checked = check_certificate(
        &instance,
        &solution,
        &Certificate::from_json(&text).unwrap(),
    );
    assert_eq!(checked.unwrap().status, Status::Optimal);
}

#[test]
fn what_is_no_certificate_is_refused_with_its_place() {
    let (_, _, text) = certified("instances/cases/shared-register.json");
    for end in 0..text.len() {
        assert!(
            Certificate::from_json(&text[..end])
                .unwrap_err()
                .position()
                .is_some()
        );
    }
    let error = |text: &str| Certificate::from_json(text).unwrap_err().to_string();
    assert!(error(&text.replace("\"rows\"", "\"rwos\"")).contains("unknown field `rwos`"));
    assert!(error(r#"{"format": 2, "new": 1}"#).contains("this release reads format 1"));
    assert!(error("7").contains("expected a JSON object"));
    assert!(error(&r#"{"fewer": "#.repeat(100_000)).contains("recursion limit"));
}

/// The flaw of a certificate about `x = def; use x`, in a file of 4,096.
fn flaw_with(changes: Json) -> String {
    let ops = json!({"def": {"defs": ["d: r"]}, "use": {"uses": ["a: r"]}});
    let target = json!({"files": {"r": {"count": 4096}}, "ops": ops});
    let program = json!({"blocks": [{"code": ["x = def", "use x"]}]});
    let instance = Instance::from_json(
        &json!({"format": 1, "target": target, "program": program}).to_string(),
    )
    .unwrap();
    let mut certificate = json!({
        "format": 1, "claim": "infeasible", "files": ["r"], "domains": [[[{"file": 0, "width": 1, "starts": [[0, 4095]]}]]],
        "pools": [], "atoms": [], "values": [{"name": "x", "domain": 0}], "stations": [{"at": [0, [0, 2]]}],
        "routes": [], "gaps": [], "rows": [], "facts": [], "steps": [],
    });
    certificate
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    let solution = Solution::from_json(&instance, r#"{"format": 1, "status": "unknown"}"#).unwrap();
    let certificate = Certificate::from_json(&certificate.to_string()).unwrap();
    check_certificate(&instance, &solution, &certificate)
        .unwrap_err()
        .to_string()
}

#[test]
fn a_short_certificate_cannot_take_long() {
    let chain =
        |groups: usize| json!({"rows": [{"chain": [vec![json!({"copy": [0, 1]}); groups], null]}]});
    assert!(flaw_with(chain(513)).contains("there are too many groups"));
    assert!(flaw_with(chain(512)).contains("it takes more work than its length allows"));
    let cells = vec![json!({"file": 0, "width": 1, "starts": []}); 53];
    assert!(flaw_with(json!({"domains": [[cells]]})).contains("it has too many cells"));
}
