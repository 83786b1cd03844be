//! Certificates, through each command that writes or confirms them.

use serde_json::{Value, json};

use crate::common::{assert_contains, straight, with};
use crate::{Folder, case, one_copy};

const SOLVE: &str = "solve f.json -o s.json --certificate c.json";
const CHECK: &str = "check f.json s.json --certificate c.json";

fn certified(verdict: &Value) -> Value {
    json!([verdict["certified"], verdict["certified_bound"]])
}

#[test]
fn check_confirms_an_optimum() {
    let folder = Folder::with(&one_copy());
    assert_contains(
        folder.run(SOLVE).exits(0).stdout,
        "optimal: cost 1\ncertified optimal\n",
    );
    assert_contains(folder.run(CHECK).exits(0).stdout, "certified optimal");
    let verdict = folder.run(&format!("{CHECK} --json")).exits(0).json();
    assert_eq!(
        (certified(&verdict), &verdict["verified"]["status"]),
        (json!([true, 1]), &json!("optimal"))
    );
    let alone = folder.run("check f.json s.json --json").exits(0).json();
    assert_eq!(certified(&alone), json!([false, null]));
}

#[test]
fn check_confirms_infeasibility() {
    let folder = Folder::with(&case("offset-no-room.json"));
    folder.run(SOLVE).exits(3);
    assert_eq!(folder.run(CHECK).exits(0).stdout, "certified infeasible\n");
}

#[test]
fn a_claim_beyond_the_certificate_is_not_confirmed() {
    let folder = Folder::with(&case("predicate-spill-needs-scratch.json"));
    let text = folder.run(SOLVE).exits(0).stdout;
    assert_contains(&text, "optimal: cost 22\ncertified lower bound: 18\n");
    assert_contains(&text, "note: the whole lower bound is not certified");
    let text = folder.run(CHECK).exits(0).stdout;
    assert!(
        text.ends_with(
            "certified lower bound: 18\nnote: the lower bound 22 is the solution's own claim\n"
        ),
        "{text}"
    );
    folder.write("s.json", json!({"format": 1, "status": "infeasible"}));
    assert_contains(
        folder.run(CHECK).exits(1).stdout,
        "only proves the lower bound 18",
    );
}

#[test]
fn a_certificate_of_another_instance_names_the_step_that_fails() {
    let folder = Folder::with(&one_copy());
    folder.run(SOLVE).exits(0);
    folder.write(
        "f.json",
        with(&one_copy(), "/target/moves/0/cost", json!(0)),
    );
    folder.run("solve f.json -o s.json").exits(0);
    assert_contains(
        folder.run(CHECK).exits(1).stdout,
        "invalid: the certificate does not hold: steps[0]: ",
    );
    let verdict = folder.run(&format!("{CHECK} --json")).exits(1).json();
    assert_eq!(
        (certified(&verdict), &verdict["fault"]["kind"]),
        (json!([false, null]), &json!("certificate"))
    );
}

#[test]
fn a_certificate_is_about_the_restricted_problem() {
    let code = ["x = def", "y = def", "z = def", "use2 x, y", "use z"];
    let folder = Folder::with(&straight(json!({}), &code));
    folder.run(&format!("{SOLVE} --reserve r2..r3")).exits(3);
    assert_eq!(
        folder.run(CHECK).exits(0).stdout,
        "certified infeasible\nnote: that holds only for the solution's own problem:\n  reserved: r2..r3\n"
    );
    let verdict = folder.run(&format!("{CHECK} --json")).exits(0).json();
    assert_eq!(
        verdict["problem"]["restrictions"],
        json!({"reserve": ["r2..r3"]})
    );
    folder.run("solve f.json -o s.json").exits(0);
    folder.run(CHECK).exits(1);

    folder.run(&format!("{SOLVE} --minimise r")).exits(0);
    let text = folder.run(CHECK).exits(0).stdout;
    assert_contains(&text, "certified optimal");
    assert_contains(&text, "the fewest registers of r");
    let mut certificate: Value = folder.read("c.json").parse().unwrap();
    certificate["fewer"].take();
    folder.write("c.json", &certificate);
    assert_contains(
        folder.run(CHECK).exits(0).stdout,
        "certified lower bound: 0",
    );
    certificate["registers"] = json!(4);
    folder.write("c.json", certificate);
    assert_contains(
        folder.run(CHECK).exits(1).stdout,
        "another number of registers",
    );
}

#[test]
fn every_answer_gets_a_certificate() {
    let folder = Folder::with(&case("accumulator-bank.json"));
    folder
        .run("banks f.json -o s.json --certificate c.json")
        .exits(0);
    assert_contains(folder.run(CHECK).exits(0).stdout, "certified optimal");
    for options in ["--engine greedy", "--effort 0"] {
        folder.run(&format!("{SOLVE} {options}"));
        assert_contains(folder.run(CHECK).exits(0).stdout, "certified lower bound: ");
    }
}

#[test]
fn a_certificate_replaces_no_other_file() {
    let folder = Folder::with(&one_copy());
    folder
        .run("solve f.json --certificate f.json")
        .refused_with("the instance itself");
    folder
        .run("solve f.json -o s.json --certificate s.json")
        .refused_with("s.json");
    folder
        .run("solve f.json --certificate -")
        .refused_with("a file of its own");
    assert_eq!(folder.files(), ["f.json"]);
}

#[test]
fn a_data_set_stores_and_counts_certificates() {
    let folder = Folder::with(&one_copy());
    folder.write("g.json", case("offset-no-room.json"));
    folder.write("h.json", case("predicate-spill-needs-scratch.json"));
    for format in ["jsonl", "parquet", "npz"] {
        let labelled = folder.run(&format!(
            "label f.json g.json h.json --certify --format {format} --out {format}"
        ));
        assert_contains(labelled.exits(0).stdout, "; 2 certified");
        assert_contains(
            folder.read(&format!("{format}/README.md")),
            "Certified optimal or infeasible: 2 of the records.",
        );
        let findings = folder
            .run(&format!("check {format} --json"))
            .exits(0)
            .json();
        let counts = ["verified", "claimed"]
            .map(|key| [&findings[key]["optimal"], &findings[key]["infeasible"]]);
        assert_eq!(
            json!([findings["certified"], counts]),
            json!([2, [[1, 1], [1, 0]]])
        );
    }
    folder
        .run("label f.json --out jsonl")
        .refused_with("--certify");

    let shard = folder
        .path()
        .join("jsonl/data")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let text = std::fs::read_to_string(&shard).unwrap();
    std::fs::write(
        &shard,
        text.replace(r#""thousandths":18000"#, r#""thousandths":22000"#),
    )
    .unwrap();
    assert_contains(
        folder.run("check jsonl").exits(1).stdout,
        "the certificate does not hold",
    );
    let (start, end) = text.rsplit_once(r#""certified":false"#).unwrap();
    std::fs::write(&shard, format!(r#"{start}"certified":true{end}"#)).unwrap();
    assert_contains(
        folder.run("check jsonl").exits(1).stdout,
        "its solution disagrees about what is certified",
    );
}

#[test]
fn a_comparison_says_which_references_are_certified() {
    let folder = Folder::with(&one_copy());
    folder.write("h.json", case("predicate-spill-needs-scratch.json"));
    for _ in 0..2 {
        let compared = folder
            .run("compare f.json h.json --engines greedy --out report")
            .exits(0);
        assert_contains(compared.stdout, "2 with a proved optimum. Certified: 1.");
        let table = folder.read("report/results.csv");
        let last = table.lines().map(|line| line.rsplit(',').next().unwrap());
        assert!(last.eq(["certified", "yes", "yes", "no", "no"]), "{table}");
    }
}
