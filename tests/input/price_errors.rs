//! One row for each way in which group moves, saves, frames, parts and flags can be wrong.

use crate::assert_instance_refused;

const SWAP: &str = r#""swap": "r0..r1""#;
const MOVES: &str = r#""moves": ["#;
const BLOCKS: &str = r#""blocks": ["#;

#[test]
fn group_moves() {
    assert_instance_refused(&[
        [
            SWAP,
            r#""from": «["r", "r"]», "to": "pair""#,
            "only a group move",
            "add `lanes`",
        ],
        [
            SWAP,
            r#""lanes": 2, "from": "«r»", "to": "pair""#,
            "cannot be cut into 2 equal lanes",
            "a list",
        ],
        [
            SWAP,
            r#""lanes": 2, "from": «["r"]», "to": "pair""#,
            "has 2 lanes, but 1 places",
            "one for each lane",
        ],
        [
            SWAP,
            r#""lanes": 2, "from": "«pair|stack»", "to": "pair""#,
            "mixes slots",
            "a move of its own",
        ],
        [
            SWAP,
            r#""swap": "r", "«lanes»": 2"#,
            "unknown key `lanes`",
            "",
        ],
    ]);
}

#[test]
fn saves_and_frames() {
    assert_instance_refused(&[
        [
            MOVES,
            r#""saves": [{ "registers": ["stack"], "per": «2» }], "moves": ["#,
            "slots are not counted",
            "leave `per` out",
        ],
        [
            MOVES,
            r#""saves": [«{ "cost": 2 }»], "moves": ["#,
            "`registers` is missing",
            "add",
        ],
        [
            MOVES,
            r#""saves": [{ "registers": ["stack"] }, { "registers": ["stack"] }, «{ "registers": ["stack"] }»], "moves": ["#,
            "too many entries",
            "of which 2",
        ],
        [
            r#""name": "loop""#,
            r#""name": "«loop»", "frame": true"#,
            "is in a loop",
            "before the loop",
        ],
    ]);
}

#[test]
fn parts() {
    assert_instance_refused(&[
        [
            BLOCKS,
            r#""parts": { "w": «["a"]» }, "blocks": ["#,
            "cannot have these parts",
            "2 to 1024",
        ],
        [
            BLOCKS,
            r#""parts": { "w": «["a", "a"]» }, "blocks": ["#,
            "cannot have these parts",
            "different",
        ],
        [
            BLOCKS,
            r#""parts": { "w": ["a", "«v»"], "v": ["b", "c"] }, "blocks": ["#,
            "the part `v` has parts",
            "its own parts",
        ],
        [
            "\"blocks\": [\n      { \"name\": \"entry\", \"code\": [\"x:int = const\", \"w = wide",
            r#""parts": { "w": ["a", "b", "c"] }, "blocks": [{ "name": "entry", "code": ["x:int = const", "«w» = wide"#,
            "`wide` cannot take the 3 parts of `w`",
            "share equally",
        ],
    ]);
}

#[test]
fn flags() {
    assert_instance_refused(&[
        [
            r#"["b"], "pure": true"#,
            r#"«["b"]»"#,
            "only a pure op has `flags`",
            "ordinary defs",
        ],
        [r#"["b"]"#, r#"["«a»"]"#, "the flags `a` are not fixed", ""],
    ]);
}
