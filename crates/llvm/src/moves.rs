//! The moves of a function's target: within each bank, to its stack and back, to a refuge, and of
//! whole tuples.

use itertools::Itertools;
use oa_core::target::Location;

use super::architecture::Architecture;
use super::description::{ClassId, Function, Phase};
use super::forms::Context;
use super::geometry::{Bank, Geometry, bank};
use super::gpu;
use super::refuge::Refuge;

/// Before ARMv6, Thumb keeps the flags only by pushing and popping.
const THUMB_DETOUR_FACTOR: u64 = 2;

pub enum End {
    Registers(Bank),
    Stack(Bank),
    /// Runs of so many of a bank's registers.
    Runs(Vec<Location>),
    Slots(Bank),
}

pub struct MoveData {
    pub name: String,
    pub from: End,
    pub to: End,
    pub lanes: usize,
    pub cost: u64,
    pub clobbers_flags: bool,
    /// Whether it carries only the values that have a refuge.
    pub is_typed: bool,
}

/// Whether a copy's price depends on the flags.
pub fn copies_set_flags(function: &Function) -> bool {
    function.architecture() == Architecture::Thumb1 && !function.has_feature("v6")
}

pub fn label(geometry: &Geometry, bank: Bank) -> String {
    format!("{}{}", geometry.files[bank.0].name, geometry.bits(bank))
}

fn plain(name: String, from: End, to: End, cost: u64) -> MoveData {
    MoveData {
        name,
        from,
        to,
        lanes: 1,
        cost,
        clobbers_flags: false,
        is_typed: false,
    }
}

pub fn all(context: &Context) -> Vec<MoveData> {
    let (geometry, costs) = (context.geometry, context.costs);
    let mut moves = Vec::new();
    for own in geometry.banks().into_keys() {
        let (label, [spill, reload]) = (label(geometry, own), stack_costs(context, own));
        let copy = |name, cost| plain(name, End::Registers(own), End::Registers(own), cost);
        moves.push(MoveData {
            clobbers_flags: copies_set_flags(context.function),
            ..copy(format!("copy.{label}"), costs.copy)
        });
        if copies_set_flags(context.function) {
            moves.push(copy(format!("detour.{label}"), THUMB_DETOUR_FACTOR * spill));
        }
        moves.extend([
            plain(
                format!("spill.{label}"),
                End::Registers(own),
                End::Stack(own),
                spill,
            ),
            plain(
                format!("reload.{label}"),
                End::Stack(own),
                End::Registers(own),
                reload,
            ),
        ]);
    }
    if let Some(Refuge { home, banks }) = context.refuge {
        for other in banks {
            for (verb, from, to) in [("park", *home, *other), ("fetch", *other, *home)] {
                let name = format!("{verb}.{}", label(geometry, *other));
                moves.push(MoveData {
                    is_typed: true,
                    ..plain(name, End::Registers(from), End::Registers(to), costs.copy)
                });
            }
        }
    }
    for &class in &context.function.groups {
        moves.extend(of_group(context, class));
    }
    moves
}

/// Of a spill, and of a reload.
fn stack_costs(context: &Context, own: Bank) -> [u64; 2] {
    let Context {
        function,
        geometry,
        costs,
        ..
    } = *context;
    let factor = if costs.weighted && gpu::is_vector_file(function, geometry, own.0) {
        gpu::VECTOR_SLOT_FACTOR
    } else if context.architecture == Architecture::Avr {
        // A byte at a time.
        u64::from(geometry.bits(own) / 8)
    } else {
        1
    };
    // The address of a scalable vector's slot has to be computed first.
    let address = if function.phase == Phase::Vectors {
        2 * costs.constant
    } else {
        0
    };
    [costs.spill, costs.reload].map(|cost| factor * cost + address)
}

fn of_group(context: &Context, class: ClassId) -> Vec<MoveData> {
    let (geometry, data) = (context.geometry, &context.function.classes[&class]);
    let members = data
        .members
        .iter()
        .filter_map(|&own| geometry.lanes(class, own))
        .collect_vec();
    let Some(first) = members.first().filter(|lanes| lanes.len() > 1) else {
        return Vec::new();
    };
    let (own, lanes) = (bank(first[0]), first.len());
    let run = |lanes: &Vec<Location>| Location {
        width: own.1 * lanes.len() as u32,
        ..lanes[0]
    };
    let runs = || End::Runs(members.iter().map(run).sorted().collect());
    let mut ways = vec![("copy", runs(), runs(), context.costs.copy)];
    if context.function.phase == Phase::Vectors {
        let [spill, reload] = stack_costs(context, own);
        ways.push(("spill", runs(), End::Slots(own), spill));
        ways.push(("reload", End::Slots(own), runs(), reload));
    }
    let group = |(verb, from, to, cost)| MoveData {
        lanes,
        ..plain(
            format!("{verb}.{}x{lanes}", label(geometry, own)),
            from,
            to,
            cost,
        )
    };
    ways.into_iter().map(group).collect()
}
