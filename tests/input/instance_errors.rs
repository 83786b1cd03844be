//! One row for each way in which an instance can be wrong.

use optimal_alloc::Instance;

use crate::common::assert_contains;
use crate::{INSTANCE, assert_instance_refused, assert_points_at_mark, replaced};

#[test]
fn invalid_json() {
    assert_instance_refused(&[
        [INSTANCE, "«»", "the file is empty", "one JSON object"],
        [INSTANCE, "«[]»", "expected an object", "write it like"],
        [
            r#""pure": true"#,
            r#""pure": true«,»"#,
            "invalid JSON",
            "remove this comma",
        ],
        [
            r#""format": 1,"#,
            r#""format": 1, «// first»"#,
            "invalid JSON",
            "`comment` key",
        ],
        [
            r#""pure": true"#,
            r#""pure": «True»"#,
            "invalid JSON",
            "one JSON object",
        ],
        [
            r#""sample""#,
            "«“»sample”",
            "invalid JSON",
            "plain double quotes",
        ],
        [
            r#""bits": 32"#,
            r#""bits": 32, "«bits»": 64"#,
            "the key `bits` appears twice",
            "remove",
        ],
    ]);
}

#[test]
fn keys_and_the_kinds_of_their_values() {
    assert_instance_refused(&[
        [
            r#""format": 1"#,
            r#""future": 0, "format": «2»"#,
            "unsupported format version",
            "reads format 1",
        ],
        [
            r#""format": 1"#,
            r#"" format ": «2»"#,
            "unsupported format version",
            "reads format 1",
        ],
        [
            INSTANCE,
            r#"«{ "target": {} }»"#,
            "the key `format` is missing",
            r#"add "format""#,
        ],
        [
            r#""program""#,
            r#""«programme»""#,
            "unknown key `programme`",
            "did you mean `program`?",
        ],
        [
            r#""clobbers""#,
            r#""«Clobbers»""#,
            "unknown key `Clobbers`",
            "did you mean `clobbers`?",
        ],
        [
            r#""params""#,
            r#""«phis»""#,
            "unknown key `phis`",
            "one of `name`, `freq`, `params`",
        ],
        [
            r#""r0..r1", "cost""#,
            r#""r0..r1", "«temps»": [], "cost""#,
            "unknown key `temps`",
            "`swap`",
        ],
        [
            r#""count": 8"#,
            r#""count": «8.5»"#,
            "expected an integer",
            "without quotes",
        ],
        [
            r#""cost": 1"#,
            r#""cost": «-1»"#,
            "expected an integer of at least 0",
            "write it like",
        ],
        [
            r#""cost": 1"#,
            r#""cost": «"1"»"#,
            "expected an integer",
            "without quotes",
        ],
        [
            r#""width": 2"#,
            r#""width": «0»"#,
            "expected an integer of at least 1",
            "write it like",
        ],
        [r#""freq": 10"#, r#""freq": «-0.5»"#, "not negative", "0.5"],
        [
            r#""memory": true"#,
            r#""memory": «1»"#,
            "expected true or false",
            "true",
        ],
        [r#"["d == a"]"#, r#"«"d == a"»"#, "expected a list", "[…]"],
        [
            r#""name": "sample""#,
            r#""name": «null»"#,
            "expected a string",
            "text",
        ],
    ]);
}

#[test]
fn files_and_classes() {
    assert_instance_refused(&[
        [
            r#""unlimited""#,
            r#""«unlimted»""#,
            "unknown count",
            "did you mean `unlimited`?",
        ],
        [
            r#""count": 8"#,
            r#""count": «"8"»"#,
            "expected an integer",
            "without quotes",
        ],
        [
            r#"{ "count": "unlimited", "memory": true }"#,
            "«{}»",
            "the key `count` is missing",
            "add",
        ],
        [
            r#"["fa", "fb"]"#,
            r#"«["fa"]»"#,
            "`f` has 2 registers, but 1 names",
            "one name for each",
        ],
        [
            r#""memory": true"#,
            r#""names": «["s"]»"#,
            "unlimited registers",
            "finite file",
        ],
        [
            r#""fb""#,
            r#""«fa»""#,
            "name `fa` is defined twice",
            "another name",
        ],
        [r#""fb""#, r#""«f b»""#, "`f b` is not a name", "no spaces"],
        [
            r#""stack": {"#,
            r#""«r1»": { "count": 1 }, "stack": {"#,
            "name `r1` is defined twice",
            "another name",
        ],
        [
            r#""pair": {"#,
            r#""«r0»": {"#,
            "name `r0` is defined twice",
            "another name",
        ],
        [
            r#""pair": {"#,
            r#""«stack»": {"#,
            "name `stack` is defined twice",
            "another name",
        ],
        [
            r#""r4..r6": 2"#,
            r#""r4..r6": 2, "«r6»": 1"#,
            "two save costs",
            "disjoint",
        ],
        [
            r#"["r7"]"#,
            r#"["«r8»"]"#,
            "unknown register or class `r8`",
            "did you mean",
        ],
        [
            r#"["r7"]"#,
            r#"["«fa»"]"#,
            "`fa` is not in the file `r`",
            "belongs to `f`",
        ],
        [
            r#""memory": true"#,
            r#""reserved": ["«stack0»"]"#,
            "a register of an unlimited file",
            "`stack`",
        ],
        [
            r#""file": "r""#,
            r#""file": "«stak»""#,
            "unknown file `stak`",
            "did you mean `stack`?",
        ],
        ["r0..r5", "«r5..r0»", "is not a range", "low to high"],
    ]);
}

#[test]
fn operands_and_places() {
    assert_instance_refused(&[
        [
            "w: pair",
            "w: «piar»",
            "unknown register or class `piar`",
            "did you mean `pair`?",
        ],
        [
            "b: r|stack",
            "b: r | «stck»",
            "unknown register or class `stck`",
            "did you mean `stack`?",
        ],
        [
            "b: r|stack",
            "b: r|«»",
            "a place is missing",
            "name a class",
        ],
        ["w: pair", "«pair»", "is not an operand", "`name: place`"],
        [
            "w: r[0:1]",
            "«r[0:1]»",
            "is not an operand",
            "`name: place`",
        ],
        ["w: pair", "w:«»", "a place is missing", "name a class"],
        ["w: r[0:1]", "w: «r[7:8]»", "is not a run of `r`", "below 8"],
        [
            "w: r[0:1]",
            "w: «r[0:1»",
            "is not a run of `r`",
            "r[first:last]",
        ],
        [
            "b: r|stack",
            "b: «stack3»",
            "a register of an unlimited file",
            "the whole file",
        ],
        [
            "b: r|stack",
            "b: «stack[0:1]»",
            "a register of an unlimited file",
            "the whole file",
        ],
        [
            "b: r|stack",
            "«a»: r",
            "operand name `a` is defined twice",
            "another name",
        ],
        [
            "t: fa",
            "t: «f0»",
            "unknown register or class `f0`",
            "did you mean",
        ],
        ["r0..r3", "«r0..fb»", "is not a range", "within one file"],
        [
            "r0..r3",
            "«pair»",
            "is a class, where registers are expected",
            "r0..r7",
        ],
        [
            "r0..r3",
            "«src»",
            "unknown register or class `src`",
            "expected one of",
        ],
    ]);
}

#[test]
fn reference_in_another_letter_case_must_be_unambiguous() {
    let marked = replaced(
        &replaced(INSTANCE, r#""fb""#, r#""FA""#),
        "t: fa",
        "t: «Fa»",
    );
    let error = Instance::from_json(&marked.replace(['«', '»'], "")).unwrap_err();
    assert_points_at_mark(
        &error,
        &marked,
        "`Fa` is ambiguous",
        "did you mean `fa` or `FA`?",
    );
}

#[test]
fn relations() {
    assert_instance_refused(&[
        [
            "d == a",
            "d == «aa»",
            "unknown operand `aa`",
            "did you mean `a`?",
        ],
        ["d == a", "«d = a»", "is not a relation", "`d == a`"],
        [
            "d == a",
            "«d <= a»",
            "`<=` is not a comparison",
            "a < b + 1",
        ],
        ["d == a", "«1 < 2»", "names no operand", "at least one side"],
        [
            "d == a",
            "«disjoint()»",
            "names no operand",
            "list its operands",
        ],
        [
            "d == a",
            "«consecutiv»(d, a)",
            "unknown relation",
            "did you mean `consecutive`?",
        ],
        ["d == a", "d == a + «b»", "expected an integer", "`x + k`"],
        [
            "d == a",
            "d == «a + 1 % 4»",
            "is not a remainder",
            "(x + k) % m",
        ],
        [
            "d == a",
            "d % «0» == a",
            "a modulus must be positive",
            "a % 2",
        ],
        [
            "d == a",
            "«a < b»",
            "`b` may be in an unlimited file",
            "plain `==`",
        ],
        [
            "d == a",
            "«b == a + 1»",
            "`b` may be in an unlimited file",
            "plain `==`",
        ],
        [
            "d == a",
            "«b % 2 != a»",
            "`b` may be in an unlimited file",
            "plain `==`",
        ],
        [
            "d == a",
            "«b == 0»",
            "`b` may be in an unlimited file",
            "plain `==`",
        ],
        [
            "d == a",
            "«consecutive(a, b)»",
            "`b` may be in an unlimited file",
            "plain `==`",
        ],
    ]);
}

#[test]
fn ops_and_moves() {
    let load = r#"{ "name": "load", "from": "stack", "to": "r", "cost": 4 }"#;
    assert_instance_refused(&[
        [
            r#""const": {"#,
            r#""«copy»": {"#,
            "`copy` is built in",
            "another name",
        ],
        [
            r#""terminator": true"#,
            r#""pure": «true»"#,
            "`ret` cannot be pure",
            "exactly one def",
        ],
        [
            r#""pure": true"#,
            r#""pure": «true», "terminator": true"#,
            "`const` cannot be pure",
            "not a terminator",
        ],
        [
            r#"{ "forms""#,
            r#"{ "cost": «1», "forms""#,
            "`cost` stands beside `forms`",
            "into each form",
        ],
        [
            r#""ret": {"#,
            r#""none": { "forms": «[]» }, "ret": {"#,
            "has no form",
            "at least one",
        ],
        [
            r#"{ "defs": ["w: r[0:1]"], "cost": 1 }"#,
            "«{}»",
            "the same number of defs",
            "has 1 defs and 0 uses",
        ],
        [
            load,
            r#"«{ "from": "r", "to": "pair" }»"#,
            "could change a value's width within `r`",
            "each width",
        ],
        [
            load,
            r#"«{ "from": "r|pair", "to": "r|pair" }»"#,
            "could change a value's width",
            "each width",
        ],
        [
            load,
            r#"«{ "from": "r" }»"#,
            "the key `to` is missing",
            "add",
        ],
        [
            r#"["int"]"#,
            r#"["«Int»"]"#,
            "unknown type `Int`",
            "did you mean `int`?",
        ],
        [
            "{dst}",
            "{«dest»}",
            "unknown operand `dest`",
            "did you mean `dst`?",
        ],
    ]);
}

#[test]
fn instructions() {
    assert_instance_refused(&[
        [
            "add p, x",
            "«ad» p, x",
            "unknown op `ad`",
            "did you mean `add`?",
        ],
        [
            "call q",
            "«call q, q»",
            "takes 0 defs and 1 uses, not 0 and 2",
            "`_`",
        ],
        [
            "w = wide",
            "«wide»",
            "takes 1 defs and 0 uses, not 0 and 0",
            "`_`",
        ],
        ["w = wide", "«w =»", "has no op", "defs = op uses"],
        ["add p, x", "add «p x»", "`p x` is not a name", "no spaces"],
        ["add p, x", "add p,«»", "a name is missing", "no spaces"],
        [
            "x:int",
            "x:«itn»",
            "unknown type `itn`",
            "did you mean `int`?",
        ],
        [
            r#""w = wide"]"#,
            r#""w, «w» = two"]"#,
            "assigned twice at once",
            "rename",
        ],
        [
            "y = copy q",
            "«y:int = copy q»",
            "`copy` takes no type",
            "the type of the value",
        ],
        [
            r#""ret y""#,
            r#""ret y", "«z = copy y»""#,
            "follows the terminator `ret`",
            "last instruction",
        ],
        [
            "add p, x",
            "add p, «X»",
            "`X` is never assigned",
            "did you mean `x`?",
        ],
        [
            "add p, x",
            "add p, «y»",
            "some path leaves it unassigned",
            "y = copy _",
        ],
        [
            "add p, x",
            "add p, «q»",
            "some path leaves it unassigned",
            "every path",
        ],
        [
            r#""q:int = add p, x""#,
            r#""v = copy «v»", "v = const", "q:int = add p, x""#,
            "some path",
            "every path",
        ],
    ]);
}

#[test]
fn blocks_and_edges() {
    let blocks = &INSTANCE[INSTANCE.find(r#""blocks""#).unwrap()..];
    assert_instance_refused(&[
        [
            blocks,
            r#""blocks": «[]» } }"#,
            "has no block",
            "entry block",
        ],
        [
            r#""entry","#,
            r#""entry", "params": ["«a»"],"#,
            "the entry block has parameters",
            "ordinary defs",
        ],
        [
            r#""to": "exit""#,
            r#""to": "«entry»""#,
            "an edge leads to the entry",
            "new, empty entry",
        ],
        [
            r#""to": "exit""#,
            r#""to": "«Exit»""#,
            "unknown block `Exit`",
            "did you mean `exit`?",
        ],
        [
            r#""name": "exit""#,
            r#""name": "«loop»""#,
            "block name `loop` is defined twice",
            "another name",
        ],
        [
            r#"{ "name": "exit""#,
            r#"{ "name": "«lost»" }, { "name": "exit""#,
            "cannot be reached",
            "fall through",
        ],
        [
            r#"["q"]"#,
            r#"«["q", "x"]»"#,
            "`loop` has 1 parameters, but the edge passes 2",
            "one of `args`",
        ],
        [
            r#"{ "name": "exit", "code""#,
            r#"{ "name": "twice", "params": ["z", "«z»"] }, { "name": "exit", "code""#,
            "assigned twice at once",
            "rename",
        ],
        [
            r#"["x"]"#,
            r#"["«q»"]"#,
            "some path leaves it unassigned",
            "every path",
        ],
    ]);
}

#[test]
fn arguments_must_agree_in_type() {
    for (def, other) in [("q:float =", "type `float`"), ("q =", "no type")] {
        let text = replaced(INSTANCE, "q:int =", def);
        let marked = replaced(&text, r#""name": "loop""#, r#""name": "«loop»""#);
        let error = Instance::from_json(&text).unwrap_err();
        assert_points_at_mark(
            &error,
            &marked,
            "the parameter `p` receives",
            "the same type",
        );
        assert_contains(error.message(), other);
        assert_contains(error.message(), "type `int`");
    }
}

#[test]
fn columns_count_characters_and_survive_escapes() {
    assert_instance_refused(&[
        [
            "w = wide",
            "größe = «wider»",
            "unknown op `wider`",
            "did you mean `wide`?",
        ],
        [
            "w = wide",
            r"«w \u003d wider»",
            "unknown op `wider`",
            "did you mean `wide`?",
        ],
    ]);
}

#[test]
fn target_that_is_not_found() {
    let text = r#"{ "format": 1, "target": "«arm23»", "program": {} }"#;
    assert_instance_refused(&[[
        INSTANCE,
        text,
        "is not a built-in target",
        "did you mean `arm32`?",
    ]]);
}

#[test]
fn error_in_a_target_file_names_that_file() {
    let folder = tempfile::tempdir().unwrap();
    let marked = "{\n  \"files\": { \"r\": { \"«cuont»\": 1 } }\n}";
    std::fs::write(
        folder.path().join("machine.json"),
        marked.replace(['«', '»'], ""),
    )
    .unwrap();
    std::fs::write(
        folder.path().join("f.json"),
        r#"{ "format": 1, "target": "machine.json" }"#,
    )
    .unwrap();
    let error = Instance::read(folder.path().join("f.json")).unwrap_err();
    assert_points_at_mark(
        &error,
        marked,
        "unknown key `cuont`",
        "did you mean `count`?",
    );
    assert_contains(error, "machine.json:2:");
}

#[test]
fn bytes_that_are_not_text() {
    assert_contains(
        Instance::from_reader(&b"\xff\xfe{\0}\0"[..], "wide.json").unwrap_err(),
        "UTF-8",
    );
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let inputs = [
        r#"{ "\u001b[2J": 1 }"#,
        "{ \"\x1b[2J\": 1 }",
        &replaced(INSTANCE, r#""to": "exit""#, r#""to": "\u001b""#),
    ];
    for text in inputs {
        assert!(
            !Instance::from_json(text)
                .unwrap_err()
                .to_string()
                .contains('\x1b'),
            "{text}"
        );
    }
}
