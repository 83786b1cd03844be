//! The published JSON Schemas agree with the reader and the writer.

use std::path::{Path, PathBuf};

use jsonschema::{Retrieve, Uri, Validator};
use optimal_alloc::{Budget, BuiltinTarget, Engine, Instance, Options, Solution, Status, solve};
use serde_json::{Value, json};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn json_files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { json_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "json")).collect()
}

/// Resolves the schemas' references to each other.
struct Repository;

impl Retrieve for Repository {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(read_json(&in_repository(uri.path().as_str().trim_start_matches('/'))))
    }
}

/// Building a validator also checks the schema against its meta-schema.
fn schema(name: &str) -> Validator {
    let path = format!("schemas/{name}.schema.json");
    let options = jsonschema::options().with_base_uri(format!("file:///{path}")).with_retriever(Repository);
    options.build(&read_json(&in_repository(&path))).unwrap()
}

fn assert_valid(schema: &Validator, document: &Value, name: &str) {
    if let Err(error) = schema.validate(document) {
        panic!("{name}, at {}: {error}", error.instance_path());
    }
}

/// Sets the value at a JSON pointer; `null` removes the key.
fn edited(document: &Value, pointer: &str, value: &Value) -> Value {
    let mut document = document.clone();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match document.pointer_mut(parent).unwrap() {
        Value::Array(items) => items[key.parse::<usize>().unwrap()] = value.clone(),
        Value::Object(fields) if value.is_null() => drop(fields.remove(key).unwrap()),
        object => object[key] = value.clone(),
    }
    document
}

fn instance_with_every_key() -> Value {
    json!({
        "format": 1, "name": "every-key", "comment": "",
        "target": {
            "format": 1, "comment": "",
            "files": {
                "r": {
                    "count": 4, "bits": 32, "names": ["r0", "r1", "r2", "sp"], "reserved": ["sp"],
                    "save_cost": { "r1..r2": 1 }, "comment": ""
                },
                "stack": { "count": "unlimited", "memory": true }
            },
            "classes": { "pair": { "file": "r", "width": 2, "align": 2, "only": ["r0..r1"], "comment": "" } },
            "types": { "word": "r|stack" },
            "ops": {
                "const": { "name": "short", "cost": 1, "defs": ["d: r"], "pure": true, "comment": "" },
                "inc": { "forms": [
                    { "name": "tied", "defs": ["d: r"], "uses": ["a: r"], "require": ["d == a"], "comment": "" },
                    { "cost": 2, "defs": ["d: r"], "uses": ["a: r"], "temps": ["t: r"], "clobbers": ["r0"] }
                ] },
                "ret": { "uses": ["a: r0"], "terminator": true }
            },
            "moves": [
                {
                    "name": "mov", "from": "r", "to": "r|stack", "cost": 1, "temps": ["t: r"], "clobbers": ["src"],
                    "require": ["src != dst"], "types": ["word"], "expansion": ["mov {dst}, {src}"], "comment": ""
                },
                { "name": "xchg", "swap": "r", "cost": 2, "expansion": ["xchg {a}, {b}"], "comment": "" }
            ]
        },
        "program": { "comment": "", "blocks": [
            {
                "code": ["x:word = const", "y:word = inc x"],
                "next": [{ "to": "exit", "args": ["y"], "freq": 1, "moves": true, "comment": "" }]
            },
            { "name": "exit", "freq": 1.0, "params": ["z"], "code": ["ret z"], "comment": "" }
        ] }
    })
}

/// Answers `instance_with_every_key`.
fn solution_with_every_key() -> Value {
    json!({
        "format": 1, "instance": "every-key", "comment": "",
        "problem": { "kind": "allocation", "objective": "cost", "restrictions": { "reserve": ["sp"] } },
        "status": "feasible", "cost": 6, "lower_bound": 0, "gap": 1, "engine": "pencil", "notes": ["wasteful"],
        "breakdown": { "copies": 3, "rematerialisations": 1, "saves": 2 },
        "blocks": [
            {
                "steps": [
                    { "remat": "x", "destinations": ["r0"] },
                    { "instruction": 1, "form": "tied", "sources": ["r0"], "destinations": ["r0"], "comment": "" },
                    { "move": "mov", "values": ["y"], "sources": ["r0"], "destinations": ["r1"], "temps": ["r2"] }
                ],
                "edges": [{
                    "to": "exit", "steps": [{ "move": 1, "sources": ["r0", "r1"], "destinations": ["r1", "r0"] }]
                }]
            },
            { "name": "exit", "entry": { "r0": "z" }, "steps": [{ "instruction": 0, "sources": ["r0"] }] }
        ]
    })
}

#[test]
fn bundled_instances_validate_and_read() {
    let schema = schema("instance");
    let paths = json_files(&in_repository("instances"));
    assert!(paths.len() > 140, "only {} instances were found", paths.len());
    for path in paths {
        assert_valid(&schema, &read_json(&path), &path.to_string_lossy());
        Instance::read(&path).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn every_model_validates_and_is_built_in_with_a_summary_and_an_example() {
    let schema = schema("target");
    assert_eq!(json_files(&in_repository("models")).len(), BuiltinTarget::all().len());
    for target in BuiltinTarget::all() {
        assert_valid(&schema, &serde_json::from_str(target.json).unwrap(), target.name);
        assert!(!target.summary().is_empty(), "{}", target.name);
        let example = in_repository(&format!("instances/examples/{}.json", target.name));
        assert_eq!(read_json(&example)["target"], target.name);
        assert!(Instance::read(&example).unwrap().warnings().is_empty(), "{}", target.name);
    }
}

#[test]
fn written_allocations_validate() {
    let schema = schema("solution");
    let mut options = Options::default();
    options.engine = Engine::Greedy;
    let mut all = String::new();
    for folder in ["instances/examples", "instances/cases", "instances/functions/small"] {
        for path in json_files(&in_repository(folder)) {
            let instance = Instance::read(&path).unwrap();
            let text = solve(&instance, &options, &Budget::default()).unwrap().to_json(&instance).unwrap();
            assert_valid(&schema, &serde_json::from_str(&text).unwrap(), &path.to_string_lossy());
            all += &text;
        }
    }
    for key in ["instruction", "form", "remat", "move", "values", "temps", "to"] {
        assert!(all.contains(&format!("\"{key}\":")), "no solution has the key `{key}`");
    }
}

#[test]
fn written_solutions_of_every_status_validate() {
    let schema = schema("solution");
    let instance = Instance::read(in_repository("instances/cases/channel-swap-4.json")).unwrap();
    for (engine, reserve, status) in [
        (Engine::Auto, None, Status::Optimal),
        (Engine::Greedy, None, Status::Feasible),
        (Engine::Auto, Some("r1..r3"), Status::Infeasible),
        (Engine::Greedy, Some("r3"), Status::Unknown),
    ] {
        let mut options = Options::default();
        options.engine = engine;
        options.reserve = reserve.map(String::from);
        let text = solve(&instance, &options, &Budget::default()).unwrap().to_json(&instance).unwrap();
        let document: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(document["status"], status.to_string());
        assert_eq!(document["problem"]["restrictions"]["reserve"][0], json!(reserve));
        assert_valid(&schema, &document, &text);
    }
}

#[test]
fn schema_and_reader_refuse_the_same_malformed_instances() {
    let (schema, sound) = (schema("instance"), instance_with_every_key());
    assert_valid(&schema, &sound, "the sound instance");
    Instance::from_json(&sound.to_string()).unwrap();

    for (pointer, value) in [
        ("/format", json!(null)),
        ("/format", json!(2)),
        ("/name", json!(7)),
        ("/author", json!("me")),
        ("/target", json!(null)),
        ("/target", json!(["arm32"])),
        ("/target/format", json!(2)),
        ("/target/files", json!(null)),
        ("/target/files/a|b", json!({ "count": 1 })),
        ("/target/files/r/count", json!(null)),
        ("/target/files/r/bits", json!(0)),
        ("/target/files/r/names/3", json!("r0")),
        ("/target/files/r/reserved", json!("sp")),
        ("/target/files/r/save_cost/r0", json!(-1)),
        ("/target/files/stack/count", json!("many")),
        ("/target/files/stack/count", json!(65_537)),
        ("/target/files/stack/memory", json!("yes")),
        ("/target/classes/pair/file", json!(null)),
        ("/target/classes/pair/width", json!(0)),
        ("/target/classes/pair/align", json!(1025)),
        ("/target/types/word", json!("r|")),
        ("/target/types/two words", json!("r")),
        ("/target/ops/copy", json!({})),
        ("/target/ops/const/cost", json!(0.5)),
        ("/target/ops/const/defs/0", json!("r")),
        ("/target/ops/const/defs", json!(["d: r", "e: r"])),
        ("/target/ops/const/terminator", json!(true)),
        ("/target/ops/inc/cost", json!(1)),
        ("/target/ops/inc/forms", json!([])),
        ("/target/ops/inc/forms/0/pure", json!(true)),
        ("/target/ops/inc/forms/0/require/0", json!("d >= a")),
        ("/target/ops/inc/forms/0/require/0", json!("d = a")),
        ("/target/ops/ret/use", json!([])),
        ("/target/moves/0/to", json!(null)),
        ("/target/moves/0/expansion", json!("mov")),
        ("/target/moves/1/from", json!("r")),
        ("/target/moves/1/temps", json!(["t: r"])),
        ("/program", json!(null)),
        ("/program/blocks", json!([])),
        ("/program/blocks/0/params", json!(["p"])),
        ("/program/blocks/0/code/0", json!("x =")),
        ("/program/blocks/0/next/0", json!("exit")),
        ("/program/blocks/0/next/0/to", json!(null)),
        ("/program/blocks/0/next/0/moves", json!(0)),
        ("/program/blocks/1/freq", json!(-1)),
        ("/program/blocks/1/freq", json!(1e13)),
        ("/program/blocks/1/params/0", json!("z:word")),
    ] {
        let malformed = edited(&sound, pointer, &value);
        assert!(!schema.is_valid(&malformed), "the schema accepts {pointer} = {value}");
        assert!(Instance::from_json(&malformed.to_string()).is_err(), "the reader accepts {pointer} = {value}");
    }
}

#[test]
fn schema_and_reader_refuse_the_same_malformed_solutions() {
    let instance = Instance::from_json(&instance_with_every_key().to_string()).unwrap();
    let (schema, sound) = (schema("solution"), solution_with_every_key());
    assert_valid(&schema, &sound, "the sound solution");
    optimal_alloc::check(&instance, &Solution::from_json(&instance, &sound.to_string()).unwrap()).unwrap();

    for (pointer, value) in [
        ("/format", json!(null)),
        ("/format", json!(2)),
        ("/proof", json!("trust me")),
        ("/problem/kind", json!("schedule")),
        ("/problem/objective", json!("size")),
        ("/problem/restrictions/forbid", json!([])),
        ("/problem/restrictions/reserve", json!("sp")),
        ("/status", json!("good")),
        ("/cost", json!("6")),
        ("/lower_bound", json!(-1)),
        ("/notes", json!("wasteful")),
        ("/blocks", json!([])),
        ("/blocks/0/steps/0/remat", json!(null)),
        ("/blocks/0/steps/0/instruction", json!(0)),
        ("/blocks/0/steps/1/instruction", json!(-1)),
        ("/blocks/0/steps/1/form", json!(true)),
        ("/blocks/0/steps/1/values", json!(["x"])),
        ("/blocks/0/steps/1/sources/0", json!(0)),
        ("/blocks/0/steps/2/form", json!(0)),
        ("/blocks/0/steps/2/values", json!(["x", "y"])),
        ("/blocks/0/edges/0/freq", json!(1)),
        ("/blocks/1/entry", json!(["r0"])),
    ] {
        let malformed = edited(&sound, pointer, &value);
        assert!(!schema.is_valid(&malformed), "the schema accepts {pointer} = {value}");
        let read = Solution::from_json(&instance, &malformed.to_string());
        assert!(read.is_err(), "the reader accepts {pointer} = {value}");
    }
}
