//! An instance, read from JSON into the shape that the search wants.

pub mod flow;
pub mod liveness;
pub mod machine;
pub mod program;
pub mod relation;
pub mod source;
pub mod ssa;
pub mod target;

use liveness::Liveness;
use program::{Program, Value};
use target::Target;

use super::json::Json;

/// Slots of the unlimited file beyond one for each value worth holding, for second copies and
/// scratch. This is measured, not proved: one more changes the optimum of no generated instance
/// that was tried.
const SPARE_SLOTS: usize = 2;

pub struct Instance {
    pub target: Target,
    pub program: Program,
    pub liveness: Liveness,
    /// Values, and the only locations that they may be in.
    pub confined: Vec<(program::ValueSet, Vec<machine::Location>)>,
}

impl Instance {
    pub fn read(json: &Json) -> Self {
        let program = ssa::build(&source::read(json));
        let liveness = Liveness::new(&program);
        let code = program.blocks.iter().flat_map(|block| &block.code);
        let parts = code
            .flat_map(|own| own.parts.iter().copied())
            .chain([1])
            .collect();
        let target = Target::read(
            &json["target"],
            liveness.most_useful() + SPARE_SLOTS,
            &parts,
        );
        Self {
            target,
            program,
            liveness,
            confined: Vec::new(),
        }
    }

    pub fn type_allows(&self, value: Value, location: machine::Location) -> bool {
        let type_name = self.program.types[value].as_ref();
        type_name.is_none_or(|name| self.target.types[name].contains(&location))
            && self.confined.iter().all(|(values, place)| {
                !program::contains(*values, value) || place.contains(&location)
            })
    }
}
