//! Each condition of the checker has a certificate that only it refuses.

use optimal_alloc::{Certificate, Instance, Solution, check_certificate};
use serde_json::{Value as Json, json};

const LISTS: [&str; 11] = [
    "files", "domains", "pools", "atoms", "values", "stations", "routes", "gaps", "rows", "facts",
    "steps",
];

fn cases() -> Json {
    include_str!("conditions.json").parse().unwrap()
}

fn entries(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    object.as_object().into_iter().flatten()
}

/// Why the checker refuses the case's certificate: its base's, with keys set and entries added.
fn flaw(bases: &Json, case: &Json) -> String {
    let base = &bases[case["base"].as_str().unwrap()];
    let mut certificate = json!({"format": 1, "claim": "infeasible"});
    for key in LISTS {
        certificate[key] = json!([]);
    }
    for (key, value) in entries(&base["certificate"]).chain(entries(&case["set"])) {
        certificate[key] = value.clone();
    }
    for (key, more) in entries(&case["add"]) {
        certificate[key]
            .as_array_mut()
            .unwrap()
            .extend(more.as_array().unwrap().clone());
    }
    let instance = Instance::from_json(&base["instance"].to_string()).unwrap();
    let problem = case.get("problem").cloned().unwrap_or(json!({}));
    let solution = json!({"format": 1, "status": "unknown", "problem": problem});
    let solution = Solution::from_json(&instance, &solution.to_string()).unwrap();
    let certificate = Certificate::from_json(&certificate.to_string()).unwrap();
    match check_certificate(&instance, &solution, &certificate) {
        Ok(certified) => certified.to_string(),
        Err(fault) => fault
            .to_string()
            .replace("the certificate does not hold: ", ""),
    }
}

#[test]
fn each_case_is_refused_for_its_own_reason() {
    let all = cases();
    for case in all["cases"].as_array().unwrap() {
        assert_eq!(flaw(&all["bases"], case), case["flaw"], "{}", case["why"]);
    }
}

#[test]
fn each_message_of_the_checker_has_a_case() {
    let tested = cases().to_string() + include_str!("reading.rs");
    let folders = ["crates/certificate/src", "crates/certificate/src/rules"];
    let files = folders
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let texts = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok());
    let mut messages = Vec::new();
    for line in texts
        .collect::<String>()
        .lines()
        .filter(|line| !line.trim().starts_with("//"))
    {
        let strings = line.split('"').skip(1).step_by(2);
        messages.extend(strings.filter(|text| text.contains(' ')).map(String::from));
    }
    assert!(messages.len() > 60);
    messages.retain(|message| !tested.contains(message));
    assert_eq!(messages, [""; 0]);
}
