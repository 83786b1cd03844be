//! Instances with group moves, groups of saves, frames, parts and flags.

use serde_json::json;

use super::super::json::{Json, entries, items, texts};
use super::super::model::Instance;
use super::super::search::{self, Insertions};
use super::dice::Dice;
use super::{Scale, aimed_instance, classical_instance, random_instance};

/// Instances that take the search longer than this are drawn again.
const SEARCH_BUDGET: usize = 60_000;
/// The chance of each other key beside the seed's own, in percent.
const SIDE_KEY: u32 = 20;
const TINY: Scale = Scale {
    registers: 4,
    variables: 3,
    regions: 1,
    instructions_per_block: 2,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Lanes,
    Saves,
    Frame,
    Parts,
    Flags,
}

impl Key {
    pub const ALL: [Self; 5] = [
        Self::Lanes,
        Self::Saves,
        Self::Frame,
        Self::Parts,
        Self::Flags,
    ];

    pub fn of_seed(seed: u64) -> Self {
        Self::ALL[seed as usize % Self::ALL.len()]
    }
}

/// A small valid instance that depends only on the seed.
pub fn pricing_instance(seed: u64) -> Json {
    let (dice, own) = (&mut Dice::new(seed), Key::of_seed(seed));
    loop {
        let base = dice.between(0, 1 << 30) as u64;
        // Only the classical programs have names that any other may stand for.
        let kind = match own {
            Key::Parts | Key::Flags => 0,
            _ => dice.between(0, 3),
        };
        let mut instance = match kind {
            0 | 1 => classical_instance(base, TINY),
            2 => aimed_instance(base),
            _ => random_instance(base),
        };
        if own == Key::Frame && kind < 2 {
            add_rare_paths(&mut instance, dice);
        }
        for key in Key::ALL {
            if key != own && !dice.chance(SIDE_KEY) {
                continue;
            }
            match key {
                Key::Lanes => add_group_moves(&mut instance["target"], dice),
                Key::Saves => add_saves(&mut instance["target"], dice),
                Key::Frame => add_frames(&mut instance, dice),
                Key::Parts if kind < 2 => add_parts(&mut instance, dice),
                Key::Flags if kind < 2 => add_flags(&mut instance, dice),
                Key::Parts | Key::Flags => {}
            }
        }
        let plain = without_key(own, &instance);
        let search = |json| {
            search::optimum_within(&Instance::read(json), Insertions::Allowed, SEARCH_BUDGET).ok()
        };
        let Some(optimum) = search(&instance).filter(|_| plain.as_ref() != Some(&instance)) else {
            continue;
        };
        // Frames seldom matter by chance.
        let has_to_matter = own == Key::Frame && seed.is_multiple_of(2);
        if !has_to_matter
            || plain
                .as_ref()
                .and_then(search)
                .is_some_and(|other| other != optimum)
        {
            instance["name"] = json!(format!("pricing-{seed}"));
            return instance;
        }
    }
}

/// `None` for parts, which cannot be taken out.
pub fn without_key(key: Key, instance: &Json) -> Option<Json> {
    let mut plain = instance.clone();
    let remove = |object: &mut Json, key| drop(object.as_object_mut().unwrap().remove(key));
    match key {
        Key::Lanes => {
            let moves = plain["target"]["moves"].as_array_mut().unwrap();
            moves.retain(|entry| entry.get("lanes").is_none());
        }
        Key::Saves => remove(&mut plain["target"], "saves"),
        Key::Frame => blocks(&mut plain).for_each(|block| remove(block, "frame")),
        Key::Flags => ["flags", "pure"]
            .into_iter()
            .for_each(|key| remove(&mut plain["target"]["ops"]["zero"], key)),
        Key::Parts => return None,
    }
    Some(plain)
}

fn blocks(instance: &mut Json) -> impl Iterator<Item = &mut Json> {
    instance["program"]["blocks"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
}

fn registers(target: &Json) -> Vec<String> {
    let file = &target["files"]["r"];
    let name = |number: usize| {
        file["names"][number]
            .as_str()
            .map_or(format!("r{number}"), String::from)
    };
    (0..file["count"].as_u64().unwrap() as usize)
        .map(name)
        .collect()
}

fn unlimited_file(target: &Json) -> Option<String> {
    let mut files = entries(&target["files"]);
    let found = files.find(|(_, file)| file["count"] == "unlimited");
    found.map(|(name, _)| name.into())
}

fn add_group_moves(target: &mut Json, dice: &mut Dice) {
    let (registers, stack) = (registers(target), unlimited_file(target));
    let lanes = if registers.len() > 2 && dice.chance(15) {
        3
    } else {
        2
    };
    target["classes"]["run"] =
        json!({ "file": "r", "width": lanes, "align": dice.pick(&[1, 1, 2]) });
    let in_registers = |dice: &mut Dice| match lanes == 2 && dice.chance(50) {
        true => json!(["r", "r"]),
        false => json!("run"),
    };
    let mut ends = vec![[in_registers(dice), in_registers(dice)]];
    if let Some(stack) = stack.filter(|_| dice.chance(60)) {
        let mut slots = json!(vec![stack.clone(); lanes]);
        if dice.chance(60) {
            target["classes"]["slots"] =
                json!({ "file": stack, "width": lanes, "align": dice.pick(&[1, 2]) });
            slots = json!("slots");
        }
        ends.truncate(dice.between(0, 1));
        ends.extend([
            [in_registers(dice), slots.clone()],
            [slots, in_registers(dice)],
        ]);
    }
    let types: Vec<_> = entries(&target["types"])
        .map(|(name, _)| name.to_owned())
        .collect();
    for [from, to] in ends {
        let mut entry = json!({ "lanes": lanes, "from": from, "to": to, "cost": dice.pick(&[0, 1, 1, 1, 2, 3]) });
        match dice.between(0, 11) {
            0 => entry["clobbers"] = json!([dice.pick(&registers)]),
            1 => entry["temps"] = json!(["t: r"]),
            2 => {
                entry["require"] =
                    json!([dice.pick(&["dst0 != src1", "disjoint(dst1, src0, src1)"])])
            }
            3 | 4 if !types.is_empty() => entry["types"] = json!([dice.pick(&types)]),
            _ => {}
        }
        target["moves"].as_array_mut().unwrap().push(entry);
    }
}

fn add_saves(target: &mut Json, dice: &mut Dice) {
    let (registers, mut stack) = (registers(target), unlimited_file(target));
    let mut groups = Vec::new();
    for _ in 0..dice.between(1, 2) {
        let first = dice.between(0, registers.len() - 1);
        let mut members = registers[first..].to_vec();
        let mut group = json!({ "cost": dice.pick(&[0, 1, 2, 3, 5]) });
        if let Some(stack) = stack.take_if(|_| dice.chance(50)) {
            members.truncate(dice.between(0, 1) * members.len());
            members.push(stack);
        } else if dice.chance(65) {
            group["per"] = json!(dice.pick(&[1, 2, 2, 2, 3]));
        }
        group["registers"] = json!(members);
        groups.push(group);
    }
    target["saves"] = groups.into();
}

/// Replaces a classical program by one whose calls and pressure are rare.
fn add_rare_paths(instance: &mut Json, dice: &mut Dice) {
    let mut lost = registers(&instance["target"]);
    lost.truncate(lost.len() - dice.between(0, 2));
    instance["target"]["ops"]["interrupt"] = json!({ "clobbers": lost });
    // One path within another, two side by side, and one with a loop.
    let shapes: [[&[usize]; 4]; 3] = [
        [&[1, 3], &[2, 3], &[3], &[]],
        [&[1, 2], &[3], &[3], &[]],
        [&[1, 3], &[2], &[2, 3], &[]],
    ];
    let lines = [
        "interrupt",
        "interrupt",
        "use v0",
        "v1 = def",
        "v0 = tied v1",
        "t = def; use v1; use t",
    ];
    let mut all = Vec::new();
    for (block, next) in dice.pick(&shapes).into_iter().enumerate() {
        let (freq, code) = match block {
            0 => (1.0, "v0 = def; v1 = def".into()),
            3 => (
                1.0,
                dice.pick(&["use v0", "use v0; use v1", "pause"]).into(),
            ),
            _ => (
                dice.pick(&[0.1, 0.5]),
                format!("{}; {}", dice.pick(&lines), dice.pick(&lines)),
            ),
        };
        let next: Vec<_> = next
            .iter()
            .map(|to| json!({ "to": format!("b{to}") }))
            .collect();
        let code: Vec<_> = code.split("; ").collect();
        all.push(json!({ "name": format!("b{block}"), "freq": freq, "code": code, "next": next }));
    }
    instance["program"]["blocks"] = all.into();
}

fn add_frames(instance: &mut Json, dice: &mut Dice) {
    if instance["target"].get("saves").is_none() && dice.chance(85) {
        add_saves(&mut instance["target"], dice);
    }
    let all = items(&instance["program"]["blocks"]).to_vec();
    let successors = |name: &Json| {
        let block = all.iter().find(|block| block["name"] == *name).unwrap();
        items(&block["next"]).iter().map(|edge| &edge["to"])
    };
    for block in blocks(instance).skip(1) {
        let mut reached: Vec<_> = successors(&block["name"]).collect();
        for _ in 0..all.len() {
            reached.extend(reached.clone().into_iter().flat_map(successors));
        }
        if !reached.contains(&&block["name"]) && dice.chance(80) {
            block["frame"] = json!(true);
            if dice.chance(75) {
                block["freq"] = json!(dice.pick(&[0.0, 0.1, 0.5]));
            }
        }
    }
}

/// Puts lines anywhere after the entry, which assigns every name.
fn scatter(instance: &mut Json, dice: &mut Dice, lines: &[&str]) {
    for _ in 0..dice.between(1, 4) {
        let mut later: Vec<_> = blocks(instance).skip(1).collect();
        let block = dice.between(0, later.len() - 1);
        let code = later[block]["code"].as_array_mut().unwrap();
        let position = dice.between(0, code.len());
        code.splice(
            position..position,
            dice.pick(lines).split("; ").map(Json::from),
        );
    }
}

fn add_parts(instance: &mut Json, dice: &mut Dice) {
    let target = &mut instance["target"];
    target["classes"]["both"] = json!({ "file": "r", "width": 2, "align": dice.pick(&[1, 1, 2]) });
    target["classes"]["slot2"] = json!({ "file": "stack", "width": 2 });
    let rule = dice.pick(&[
        "d == w",
        "disjoint(d, w)",
        "consecutive(w, d)",
        "d == w + 1",
    ]);
    let ops = json!({
        "make": { "defs": ["w: both"], "pure": dice.chance(30) },
        "take": { "uses": ["w: both|slot2"] },
        "step": { "defs": ["d: both"], "uses": ["w: both"], "require": ["d == w"] },
        "sum": { "defs": ["d: r"], "uses": ["w: both"], "require": [rule], "pure": dice.chance(30) },
        "mix": { "uses": ["a: r", "w: both"], "require": ["at_most(1, a, w) in r0|r[0:1]"] },
    });
    for (name, op) in entries(&ops) {
        target["ops"][name] = op.clone();
    }
    instance["program"]["parts"] =
        json!({ "w": ["v0", "v1"], "reversed": ["v1", "v0"], "wide": ["low", "high"] });
    let lines = [
        "w = make",
        "take w",
        "take reversed",
        "take _",
        "w = step w",
        "w = step reversed",
        "v0 = sum w",
        "mix v1, w",
        "w = copy reversed",
        "wide = make; use high; v0 = tied low",
        "wide = copy w; low = def; take wide",
        "wide = copy _; high = def; take wide",
    ];
    scatter(instance, dice, &lines);
}

fn add_flags(instance: &mut Json, dice: &mut Dice) {
    let target = &mut instance["target"];
    target["files"]["flags"] = json!({ "count": 1 });
    let mut defs = ["d: r", "f: flags0"];
    let mut names = ["{}", "_"];
    if dice.chance(50) {
        defs.reverse();
        names.reverse();
    }
    target["ops"]["zero"] = json!({ "defs": defs, "flags": ["f"], "pure": true, "cost": 1 });
    target["ops"]["compare"] = json!({ "defs": ["f: flags0"], "uses": ["a: r"] });
    target["ops"]["select"] = json!({ "uses": ["f: flags0", "a: r"] });
    let moves = target["moves"].as_array_mut().unwrap();
    if dice.chance(50) {
        moves[0]["cost"] = json!(3);
        moves.push(json!({ "from": "r", "to": "r", "cost": 1, "clobbers": ["flags0"] }));
    }
    let zero = |name| format!("{} = zero", names.join(", ").replace("{}", name));
    let first = blocks(instance).next().unwrap();
    let code = texts(&first["code"])
        .map(String::from)
        .chain([zero("nought")]);
    first["code"] = json!(code.collect::<Vec<_>>());
    let lines = [
        "f = compare v0; select f, nought".into(),
        "f = compare v1; ret nought; select f, v0".into(),
        "f = compare v1; pause; select f, nought".into(),
        format!("{}; select f, v1", zero("v0").replace('_', "f")),
        zero("v1"),
        "ret nought".into(),
    ];
    scatter(instance, dice, &lines.each_ref().map(String::as_str));
}
