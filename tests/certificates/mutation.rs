//! Small random changes to JSON.

use fastrand::Rng;
use serde_json::{Value as Json, json};

/// Words that can stand for each other.
const KINDS: [&[&str]; 2] = [&["first", "second", "first_two", "all"], &["all", "saved"]];

/// The pointers to all parts of a tree.
pub fn pointers(tree: &Json) -> Vec<String> {
    let children: Vec<(String, &Json)> = match tree {
        Json::Array(items) => items
            .iter()
            .enumerate()
            .map(|(key, own)| (key.to_string(), own))
            .collect(),
        Json::Object(map) => map
            .iter()
            .map(|(key, own)| (key.replace('/', "~1"), own))
            .collect(),
        _ => Vec::new(),
    };
    let below = |(key, child): (String, &Json)| {
        pointers(child)
            .into_iter()
            .map(move |rest| format!("/{key}{rest}"))
    };
    [String::new()]
        .into_iter()
        .chain(children.into_iter().flat_map(below))
        .collect()
}

pub fn mutate(tree: &mut Json, rng: &mut Rng) {
    let all = pointers(tree);
    let part = tree.pointer_mut(&all[rng.usize(..all.len())]).unwrap();
    match part {
        Json::Number(number) => {
            let old = number.as_i64().unwrap_or(0);
            *part = json!(match rng.u8(..12) {
                0..3 => old.saturating_add(1),
                3..6 => old.saturating_sub(1),
                6..8 => old ^ (1 << rng.u8(..5)),
                8..11 => rng.i64(0..8),
                _ => [i64::MAX, i64::from(u32::MAX), 1 << 31, 64][rng.usize(..4)],
            });
        }
        Json::String(word) => {
            let kinds: Vec<_> = KINDS
                .iter()
                .filter(|kind| kind.contains(&word.as_str()))
                .collect();
            if let Some(kind) = rng.choice(kinds) {
                *word = kind[rng.usize(..kind.len())].into();
            }
        }
        Json::Array(items) if !items.is_empty() => {
            let [a, b] = [(); 2].map(|()| rng.usize(..items.len()));
            match rng.u8(..3) {
                0 => drop(items.remove(a)),
                1 => items.push(items[a].clone()),
                _ => items.swap(a, b),
            }
        }
        _ => {}
    }
}
