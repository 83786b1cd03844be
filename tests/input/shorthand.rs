//! Widths, targets that extend others, immediates and comments.

use optimal_alloc::{Budget, BuiltinTarget, Capacity, Instance, Options, solve};
use serde_json::{Value, json};

use crate::common::{assert_contains, read, straight};

fn with_target(target: &Value) -> Value {
    json!({ "format": 1, "target": target, "program": { "blocks": [{}] } })
}

fn in_full(target: Value) -> Value {
    let text = read(&with_target(&target)).to_json();
    serde_json::from_str::<Value>(&text).unwrap()["target"].take()
}

fn error_of(target: Value) -> String {
    let text = format!("{:#}", with_target(&target));
    Instance::from_json(&text).unwrap_err().to_string()
}

#[test]
fn widths_repeat_classes_moves_ops_and_forms() {
    let files = json!({ "r": { "count": 8 } });
    let short = json!({
        "files": files,
        "classes": { "w{w}": { "widths": "2..3", "file": "r", "width": "{w}" } },
        "moves": [
            { "widths": [3, 2.0], "name": "mov{w}", "from": "w{w}", "to": "w{w}", "cost": "{2w - 1}",
              "expansion": ["mov {dst}+{i}, {src}+{i}"] }
        ],
        "ops": {
            "any": { "forms": [{ "widths": ["2..3"], "name": "{W}", "defs": ["d: w{w}"] }] },
            "rot{w}": { "widths": 3, "defs": ["d{i}: r"], "uses": ["a{i+1}: r"], "comment": "{w}",
                        "require": ["disjoint(a1, d{i})", ["d{i} < d{j}", "a{i+1} != a{j+1}"]] }
        }
    });
    let mov = |width: usize| {
        let class = format!("w{width}");
        let lines = Vec::from_iter((0..width).map(|i| format!("mov {{dst}}+{i}, {{src}}+{i}")));
        json!({ "name": format!("mov{width}"), "from": class, "to": class, "cost": 2 * width - 1, "expansion": lines })
    };
    let long = json!({
        "files": files,
        "classes": { "w2": { "file": "r", "width": 2 }, "w3": { "file": "r", "width": 3 } },
        "moves": [mov(3), mov(2)],
        "ops": {
            "any": { "forms": [{ "name": "2", "defs": ["d: w2"] }, { "name": "3", "defs": ["d: w3"] }] },
            "rot3": {
                "defs": ["d0: r", "d1: r", "d2: r"], "uses": ["a1: r", "a2: r", "a3: r"], "comment": "{w}",
                "require": ["disjoint(a1, d0, d1, d2)", "d0 < d1", "a1 != a2", "d0 < d2", "a1 != a3", "d1 < d2", "a2 != a3"]
            }
        }
    });
    assert_eq!(in_full(short), long);
}

#[test]
fn the_array_machine_keeps_the_hash_of_every_op() {
    const RELEASED: &str = "61cba1ba2ef0b913efcd5406748bcd41";
    let mut code = vec!["p, _, _, _ = args".to_owned()];
    for width in 2..=16 {
        let lanes = Vec::from_iter((0..width).map(|lane| format!("v{lane}"))).join(", ");
        code.push(format!("{lanes} = load{width} p"));
        for op in ["add", "mul"].iter().filter(|_| width == 2 || width == 4) {
            code.push(format!("{lanes} = {op}{width} {lanes}, {lanes}"));
        }
        code.push(format!("store{width} p, {lanes}"));
    }
    let mut instance =
        json!({ "format": 1, "target": "array-4096", "program": { "blocks": [{ "code": code }] } });
    assert_eq!(read(&instance).content_hash(), RELEASED);
    let public = BuiltinTarget::named("array-4096").unwrap().json;
    assert!(public.contains("load16") && !public.contains("widths"));
    instance["target"] = serde_json::from_str(public).unwrap();
    assert_eq!(read(&instance).content_hash(), RELEASED);
}

#[test]
fn a_mistake_in_a_template_is_shown_where_it_was_written() {
    let op =
        |name: &str, op: Value| json!({ "files": { "r": { "count": 4 } }, "ops": { name: op } });
    let cases = [
        (
            op("a{w}", json!({ "widths": 2, "defs": ["d{i}: q{w}"] })),
            ["`q2`", "\"d{i}: q{w}\""],
        ),
        (
            op("a", json!({ "widths": 2 })),
            ["one name for all", "load{w}"],
        ),
        (
            op("a{w}", json!({ "widths": "4..2" })),
            ["no range of widths", "4..2"],
        ),
        (
            op("a{w}", json!({ "widths": [2, "1..2"] })),
            ["no widths", "none twice"],
        ),
        (
            op("a{w}", json!({ "widths": 2, "cost": "{i}" })),
            ["outside a list", "\"{i}\""],
        ),
        (
            op("a{w}", json!({ "widths": 1, "cost": "{w-2}" })),
            ["at width 1 this is `-1`", "{w-2}"],
        ),
        (
            op("a{w}", json!({ "widths": 2, "cost": "{w/2}" })),
            ["at least 0", "{2w+1}"],
        ),
        (
            op(
                "a{w}",
                json!({ "widths": "1..1024", "require": ["d{i} < d{j}"] }),
            ),
            ["too large", "64 MiB"],
        ),
    ];
    for (target, expected) in cases {
        let error = error_of(target);
        for words in expected {
            assert_contains(&error, words);
        }
    }
}

#[test]
fn an_extension_replaces_adds_and_removes() {
    let full = in_full(json!({
        "extends": "Array-4096",
        "without": { "ops": ["load16"], "moves": ["spill"] },
        "files": { "r": { "count": 64 } },
        "moves": [{ "name": "xchg", "swap": "r" }, { "name": "mov", "from": "r", "to": "r", "cost": 5 }],
        "ops": { "add": { "cost": 7 }, "new{w}": { "widths": 2 } }
    }));
    assert_eq!(full["files"]["r"], json!({ "count": 64, "bits": 32 }));
    let moves = full["moves"].as_array().unwrap().iter();
    let moves =
        Vec::from_iter(moves.map(|own| (own["name"].as_str().unwrap(), own["cost"].as_u64())));
    assert_eq!(
        moves,
        [("mov", Some(5)), ("reload", Some(8)), ("xchg", None)]
    );
    let ops = &full["ops"];
    assert_eq!(
        (&ops["add"], &ops["new2"]),
        (&json!({ "cost": 7 }), &json!({}))
    );
    assert!(ops["load15"].is_object() && ops["load16"].is_null());
    assert!(
        ["extends", "without", "comment"]
            .iter()
            .all(|key| full[key].is_null())
    );

    let unknown = error_of(json!({ "extends": "avr", "without": { "files": ["stak"] } }));
    assert_contains(&unknown, "did you mean `stack`?");
    let needed = error_of(json!({ "extends": "array-4096", "without": { "files": ["stack"] } }));
    assert_contains(&needed, "\"extends\": \"array-4096\"");
    assert_contains(
        error_of(json!({ "extend": "avr" })),
        "did you mean `extends`?",
    );
}

#[test]
fn an_extension_removes_every_width_of_a_name() {
    let base = json!({ "extends": "array-4096" });
    let names =
        |target: Value| Vec::from_iter(in_full(target)["ops"].as_object().unwrap().keys().cloned());
    let (mut expected, mut fewer) = (names(base.clone()), base);
    let stem = expected
        .iter()
        .find_map(|name| name.strip_suffix("16"))
        .unwrap()
        .to_owned();
    fewer["without"] = json!({ "ops": [format!("{stem}{{w}}")] });
    expected.retain(|name| {
        name.strip_prefix(&stem)
            .is_none_or(|rest| rest.parse::<u32>().is_err())
    });
    assert_eq!(names(fewer), expected);
}

#[test]
fn an_extension_refuses_an_inherited_name_in_another_case() {
    let parts = [
        ("files", json!({ "R": { "count": 8 } })),
        (
            "moves",
            json!([{ "name": "Spill", "from": "r", "to": "stack", "cost": 9 }]),
        ),
    ];
    for (key, part) in parts {
        let error = error_of(json!({ "extends": "array-4096", key: part }));
        assert_contains(&error, "only in case");
    }
}

#[test]
fn an_error_in_an_inherited_part_says_so() {
    let error = error_of(json!({ "extends": "array-4096", "without": { "files": ["stack"] } }));
    assert_contains(&error, "in an inherited part: unknown");
}

#[test]
fn each_path_is_relative_to_the_file_that_has_it() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, tree: Value| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, format!("\u{feff}{tree}")).unwrap();
        path
    };
    write(
        "machines/base.json",
        json!({ "files": { "r": { "count": 4 } } }),
    );
    let machine = write(
        "machines/big.json",
        json!({ "extends": "base.json", "files": { "r": { "count": 9 } } }),
    );
    let instance = write("f.json", with_target(&json!("machines/big.json")));
    for path in [&machine, &instance] {
        let fit = Capacity::read(path)
            .unwrap()
            .count("r", &[], &Budget::default());
        assert_eq!(fit.unwrap().to_string(), "9");
    }
    assert_eq!(Instance::read(&instance).unwrap().target_files.len(), 2);

    write("machines/base.json", json!({ "extends": "big.json" }));
    assert_contains(
        Instance::read(&instance).unwrap_err().to_string(),
        "none may extend itself",
    );
}

#[test]
fn immediates_and_comments_are_listed_and_not_hashed() {
    let plain = read(&straight(
        json!({}),
        &["x = def", "y = copy x", "use2 x, y"],
    ));
    let code = [
        "x = def #-1; a = b, c: d",
        "y = copy x ; the same",
        "use2 x, #lsl  2, y, #3 ;  f.c:12",
    ];
    let annotated = read(&straight(json!({}), &code));
    assert_eq!(annotated.content_hash(), plain.content_hash());
    let solution = solve(&annotated, &Options::default(), &Budget::default()).unwrap();
    let listing = solution.listing(&annotated).unwrap();
    for words in [
        "r0 = def #-1 ",
        "a = b, c: d",
        "use2 r0, r0, #lsl 2, #3 ",
        "; f.c:12",
    ] {
        assert_contains(&listing, words);
    }
}

#[test]
fn names_that_look_like_annotations_stay_names() {
    let ops = json!({ "ops": { "op;": { "uses": ["a: r"] }, ";": { "defs": ["d: r"], "uses": ["a: r"] } } });
    let odd = [
        "#1 = def",
        "; = def",
        "x; = ; #1",
        "op; x;",
        "use2 ; , #1",
        "use2 x;, ;",
    ];
    let usual = [
        "a = def",
        "b = def",
        "x = ; a",
        "op; x",
        "use2 b, a",
        "use2 x, b",
    ];
    let [odd, usual] = [odd, usual].map(|code| read(&straight(ops.clone(), &code)).content_hash());
    assert_eq!(odd, usual);
}
