//! Ops, moves and swaps, each expanded into every way to place its operands.

use std::collections::{BTreeMap, BTreeSet};

use super::super::json::{Json, entries, forms, items, text, texts};
use super::machine::{CellSet, Location, Machine};
use super::relation::Relation;

/// A form or a move with a location for every operand.
pub struct Placement {
    pub cost: u64,
    pub uses: Vec<Location>,
    pub defs: Vec<Location>,
    /// The cells of its defs, temps and clobbers.
    pub written: CellSet,
    /// The cells of its defs, uses and temps.
    pub operands: CellSet,
}

pub struct Move {
    pub types: Option<Vec<String>>,
    pub placements: Vec<Placement>,
}

pub struct Swap {
    pub cost: u64,
    pub locations: [Location; 2],
}

pub struct Target {
    pub machine: Machine,
    pub types: BTreeMap<String, Vec<Location>>,
    pub ops: BTreeMap<String, Vec<Placement>>,
    pub moves: Vec<Move>,
    pub swaps: Vec<Swap>,
    /// Whether some move takes slots that are neighbours.
    pub has_slot_runs: bool,
    /// The locations that some op, move or swap can read.
    pub readable: BTreeSet<Location>,
}

impl Target {
    /// `parts` has the numbers of parts that the program cuts operands into.
    pub fn read(json: &Json, slot_count: usize, parts: &BTreeSet<usize>) -> Self {
        let machine = Machine::read(json, slot_count);
        let types = entries(&json["types"])
            .map(|(name, place)| (name.to_owned(), machine.place(text(place))))
            .collect();
        let ops: BTreeMap<_, _> = entries(&json["ops"])
            .map(|(name, op)| (name.to_owned(), read_op(&machine, op)))
            .collect();
        let (mut moves, mut swaps, mut has_slot_runs) = (Vec::new(), Vec::new(), false);
        for entry in items(&json["moves"]) {
            match entry["swap"].as_str() {
                Some(place) => swaps.extend(swaps_within(&machine.place(place), cost(entry))),
                None if entry["lanes"].as_u64() > Some(1) => {
                    moves.push(read_group(&machine, json, entry, &mut has_slot_runs))
                }
                None => moves.push(read_move(&machine, entry)),
            }
        }
        let readable = (ops.values().flatten())
            .chain(moves.iter().flat_map(|entry| &entry.placements))
            .flat_map(|placement| placement.uses.iter().copied())
            .chain(swaps.iter().flat_map(|swap| swap.locations))
            .flat_map(|whole| {
                parts
                    .iter()
                    .filter_map(move |&count| whole.parts(count))
                    .flatten()
            })
            .collect();
        Self {
            machine,
            types,
            ops,
            moves,
            swaps,
            has_slot_runs,
            readable,
        }
    }
}

/// An operand's name and place.
type Operand<'a> = (&'a str, &'a str);

pub fn cost(form: &Json) -> u64 {
    form["cost"].as_u64().unwrap_or(0)
}

pub fn operands(list: &Json) -> Vec<Operand<'_>> {
    texts(list)
        .map(|operand| operand.split_once(':').expect("an operand"))
        .collect()
}

fn read_op(machine: &Machine, op: &Json) -> Vec<Placement> {
    let place = |form: &Json| {
        placements(
            machine,
            form,
            &operands(&form["uses"]),
            &operands(&form["defs"]),
        )
    };
    forms(op).iter().flat_map(place).collect()
}

fn read_move(machine: &Machine, entry: &Json) -> Move {
    let (source, destination) = (("src", text(&entry["from"])), ("dst", text(&entry["to"])));
    Move {
        types: carried_types(entry),
        placements: placements(machine, entry, &[source], &[destination]),
    }
}

fn carried_types(entry: &Json) -> Option<Vec<String>> {
    let types = entry.get("types");
    types.map(|types| texts(types).map(str::to_owned).collect())
}

fn read_group(machine: &Machine, target: &Json, entry: &Json, has_slot_runs: &mut bool) -> Move {
    let count = entry["lanes"].as_u64().expect("a count") as usize;
    let [sources, destinations] = [&entry["from"], &entry["to"]].map(|end| {
        let mut choices = Vec::new();
        let Some(place) = end.as_str() else {
            let places: Vec<_> = texts(end).map(|place| machine.place(place)).collect();
            for_each_choice(&places, &mut Vec::new(), &mut |own| {
                choices.push(own.to_vec())
            });
            return choices;
        };
        let align = target["classes"][place]["align"].as_u64().unwrap_or(1) as usize;
        for run in machine.place(place) {
            let lanes = run.lanes(count).expect("equal lanes");
            if machine.slots.contains(&run.cell) {
                *has_slot_runs = true;
                let number = (run.cell - machine.slots.start) * lanes[0].width;
                if run.cell + count > machine.slots.end || !number.is_multiple_of(align) {
                    continue;
                }
            }
            choices.push(lanes);
        }
        choices
    });
    let names = ["src", "dst"].map(|stem| (0..count).map(move |lane| format!("{stem}{lane}")));
    let names: Vec<_> = names.into_iter().flatten().collect();
    let mut placements = Vec::new();
    for (uses, defs) in sources
        .iter()
        .flat_map(|own| destinations.iter().map(move |to| (own, to)))
    {
        let fixed = names.iter().zip(uses.iter().chain(defs));
        let fixed: Vec<_> = fixed.map(|(name, &at)| (name.as_str(), vec![at])).collect();
        placements.extend(placements_within(machine, entry, fixed, count));
    }
    Move {
        types: carried_types(entry),
        placements,
    }
}

fn swaps_within(place: &[Location], cost: u64) -> Vec<Swap> {
    let pairs = place
        .iter()
        .flat_map(|&a| place.iter().map(move |&b| [a, b]));
    pairs
        .filter(|&[a, b]| a < b && a.width == b.width && !a.overlaps(b))
        .map(|locations| Swap { cost, locations })
        .collect()
}

fn placements(
    machine: &Machine,
    form: &Json,
    uses: &[Operand],
    defs: &[Operand],
) -> Vec<Placement> {
    let all = uses.iter().chain(defs);
    let places = all.map(|&(name, place)| (name.trim(), machine.place(place)));
    placements_within(machine, form, places.collect(), uses.len())
}

/// `places` has the uses and then the defs.
fn placements_within<'a>(
    machine: &Machine,
    form: &'a Json,
    mut places: Vec<(&'a str, Vec<Location>)>,
    first_def: usize,
) -> Vec<Placement> {
    let first_temp = places.len();
    let temps = operands(&form["temps"]).into_iter();
    places.extend(temps.map(|(name, place)| (name.trim(), machine.place(place))));
    let (names, places): (Vec<_>, Vec<_>) = places.into_iter().unzip();
    let relations: Vec<_> = texts(&form["require"])
        .map(|relation| Relation::parse(relation, &names, machine))
        .collect();
    let clobbers = machine.cells(texts(&form["clobbers"]).filter(|&name| name != "src"));
    let clobbers_source = texts(&form["clobbers"]).any(|name| name == "src");

    let mut placements = Vec::new();
    for_each_choice(&places, &mut Vec::new(), &mut |chosen| {
        let apart = |from: usize, operand: usize| {
            chosen[from..operand]
                .iter()
                .all(|earlier| !earlier.overlaps(chosen[operand]))
        };
        if (first_def..first_temp).all(|def| apart(first_def, def))
            && (first_temp..chosen.len()).all(|temp| apart(0, temp))
            && relations
                .iter()
                .all(|relation| relation.holds(machine, chosen))
        {
            let written = &chosen[if clobbers_source { 0 } else { first_def }..];
            placements.push(Placement {
                cost: cost(form),
                uses: chosen[..first_def].to_vec(),
                defs: chosen[first_def..first_temp].to_vec(),
                operands: chosen
                    .iter()
                    .fold(0, |set, location| set | location.cells()),
                written: written
                    .iter()
                    .fold(clobbers, |set, location| set | location.cells()),
            });
        }
    });
    placements
}

fn for_each_choice(
    places: &[Vec<Location>],
    chosen: &mut Vec<Location>,
    visit: &mut impl FnMut(&[Location]),
) {
    let Some(place) = places.get(chosen.len()) else {
        return visit(chosen);
    };
    for &location in place {
        chosen.push(location);
        for_each_choice(places, chosen, visit);
        chosen.pop();
    }
}
