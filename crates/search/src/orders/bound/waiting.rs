//! Adds to a target the files in which the operands of loose instructions wait.

use itertools::Itertools;
use oa_core::target::{
    File, FileId, Form, Location, Move, Op, OpId, Operand, Place, RegisterSet, Shape, Target,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A move takes a value from here into the place, and none brings one here.
    Def,
    /// A free move brings a value here from the place, and none takes one further.
    Use,
}

/// The file for one role and one place.
struct Room {
    role: Role,
    place: Place,
    /// As many as any region needs.
    registers: Location,
}

/// An op that has an operand in each of these rooms, and empties those of the other role.
struct Border {
    op: OpId,
    role: Role,
    rooms: Vec<usize>,
}

pub struct Waiting {
    target: Target,
    rooms: Vec<Room>,
    borders: Vec<Border>,
    /// What the move of a def costs. Any price is sound. Were it free, so would a second copy be.
    pub toll: u64,
}

fn form(defs: &[&Place], uses: &[&Place], cost: u64) -> Form {
    let operand = |&place: &&Place| Operand {
        name: "waiting".into(),
        place: place.clone(),
    };
    Form {
        name: None,
        cost,
        operands: defs.iter().chain(uses).map(operand).collect(),
        def_count: defs.len(),
        use_count: uses.len(),
        clobbers: RegisterSet::EMPTY,
        clobbers_source: false,
        relations: Vec::new(),
    }
}

impl Room {
    fn shape(&self) -> Shape {
        Shape::within(
            self.registers.file,
            1,
            1,
            &RegisterSet::from_iter([self.registers]),
        )
    }
}

impl Waiting {
    pub fn new(target: &Target) -> Self {
        let prices = target.moves.values().map(|mv| mv.form.cost);
        Self {
            target: target.clone(),
            rooms: Vec::new(),
            borders: Vec::new(),
            toll: prices.max().unwrap_or(1),
        }
    }

    /// The op that defines, or reads, a waiting value for each of these places.
    pub fn op(&mut self, role: Role, places: Vec<Place>, cost: u64) -> OpId {
        let rooms = places
            .into_iter()
            .map(|place| self.room(role, place))
            .collect_vec();
        for (room, count) in rooms.iter().copied().counts() {
            let width = &mut self.rooms[room].registers.width;
            *width = (count as u32).max(*width);
        }
        let op = self.target.ops.push(Op {
            name: "loose".into(),
            forms: vec![form(&[], &[], cost)],
            pure: false,
            terminator: false,
            effects: None,
            flags: Vec::new(),
            is_derived: true,
        });
        self.borders.push(Border { op, role, rooms });
        op
    }

    fn room(&mut self, role: Role, place: Place) -> usize {
        let is_own = |room: &Room| room.role == role && room.place == place;
        self.rooms.iter().position(is_own).unwrap_or_else(|| {
            let file = FileId::from_u32((self.target.files.len() + self.rooms.len()) as u32);
            self.rooms.push(Room {
                role,
                place,
                registers: Location::register(file, 0),
            });
            self.rooms.len() - 1
        })
    }

    /// Only now are the files' sizes known.
    pub fn finish(self) -> Target {
        let (mut target, shapes) = (
            self.target,
            self.rooms.iter().map(Room::shape).collect_vec(),
        );
        let places = shapes
            .iter()
            .map(|own| Place::from_iter([own.clone()]))
            .collect_vec();
        for ty in target.types.values_mut() {
            ty.place = ty.place.shapes().iter().chain(&shapes).cloned().collect();
        }
        for (room, own) in self.rooms.iter().zip(&places) {
            target.files.push(File {
                name: format!("waiting{}.", target.files.len()),
                count: Some(room.registers.width),
                memory: false,
                bits: None,
                register_names: Vec::new(),
                save_costs: Vec::new(),
                occupancy_costs: Vec::new(),
                slot_align: 1,
                slot_width: 1,
            });
            target.moves.push(Move {
                name: "loose".into(),
                form: match room.role {
                    Role::Def => form(&[&room.place], &[own], self.toll),
                    Role::Use => form(&[own], &[&room.place], 0),
                },
                is_swap: false,
                types: None,
                expansion: Vec::new(),
                slot_runs: Vec::new(),
            });
        }
        for Border { op, role, rooms } in self.borders {
            let operands = rooms.into_iter().map(|room| &places[room]).collect_vec();
            let own = &mut target.ops[op].forms[0];
            *own = match role {
                Role::Def => form(&operands, &[], own.cost),
                Role::Use => form(&[], &operands, own.cost),
            };
            let others = self.rooms.iter().filter(|room| room.role != role);
            own.clobbers = others.map(|room| room.registers).collect();
        }
        target
    }
}
