//! The allocated program, as arrays.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::{c_char, CString};

use optimal_alloc::{Location, Step, StepKind};

use crate::border::{c_string, free, guarded, handle, object, OaError};
use crate::solving::OaSolution;

/// A run of registers, or of a stack's slots.
#[repr(C)]
pub struct OaLocation {
    pub file: *const c_char,
    pub start: u32,
    pub width: u32,
}

#[repr(C)]
pub struct OaLocations {
    pub items: *const OaLocation,
    pub count: usize,
}

#[repr(C)]
pub enum OaStepKind {
    Instruction,
    /// A pure instruction that runs again.
    Remat,
    Move,
}

/// One instruction of the allocated program.
#[repr(C)]
pub struct OaStep {
    pub kind: OaStepKind,
    /// Unless it is a move: the positions of the instruction's block, and of its line there.
    pub block: usize,
    pub line: usize,
    /// The position of its form among the op's, or of the move among the target's.
    pub choice: usize,
    /// That of a move, and otherwise NULL.
    pub name: *const c_char,
    /// A swap has its two locations here.
    pub defs: OaLocations,
    pub uses: OaLocations,
    pub temps: OaLocations,
}

/// In the order in which they run.
#[repr(C)]
pub struct OaSteps {
    pub items: *const OaStep,
    pub count: usize,
}

#[repr(C)]
pub struct OaBlock {
    pub steps: OaSteps,
    /// The code on each edge that leaves it.
    pub edges: *const OaSteps,
    pub edge_count: usize,
}

/// An allocated program that has passed the checker. All that it points to lasts until it is freed.
#[repr(C)]
pub struct OaCode {
    pub blocks: *const OaBlock,
    pub block_count: usize,
    pub storage: *mut OaStorage,
}

/// What an `OaCode` points into.
#[derive(Default)]
pub struct OaStorage {
    names: HashMap<String, CString>,
    arrays: Vec<Box<dyn Any>>,
}

impl OaStorage {
    fn name(&mut self, name: &str) -> *const c_char {
        let kept = self.names.entry(name.into());
        kept.or_insert_with(|| c_string(name)).as_ptr()
    }

    /// Moving a vector does not move its items.
    fn keep<T: 'static>(&mut self, items: Vec<T>) -> (*const T, usize) {
        let array = (items.as_ptr(), items.len());
        self.arrays.push(Box::new(items));
        array
    }

    fn locations(&mut self, locations: &[Location]) -> OaLocations {
        let location = |at: &Location| OaLocation {
            file: self.name(&at.file),
            start: at.start,
            width: at.width,
        };
        let all = locations.iter().map(location).collect();
        let (items, count) = self.keep(all);
        OaLocations { items, count }
    }

    fn step(&mut self, step: &Step) -> OaStep {
        let (kind, line, choice, name) = match &step.kind {
            &StepKind::Instruction { line, form } => {
                (OaStepKind::Instruction, Some(line), form, None)
            }
            &StepKind::Remat { line, form } => (OaStepKind::Remat, Some(line), form, None),
            StepKind::Move { index, name } => (OaStepKind::Move, None, *index, Some(name)),
        };
        OaStep {
            kind,
            block: line.map_or(0, |own| own.0 .0),
            line: line.map_or(0, |own| own.1),
            choice,
            name: name.map_or(std::ptr::null(), |own| self.name(own)),
            defs: self.locations(&step.defs),
            uses: self.locations(&step.uses),
            temps: self.locations(&step.temps),
        }
    }

    fn steps(&mut self, steps: &[Step]) -> OaSteps {
        let all = steps.iter().map(|step| self.step(step)).collect();
        let (items, count) = self.keep(all);
        OaSteps { items, count }
    }
}

/// It fails if the solution has no allocation.
#[no_mangle]
pub unsafe extern "C" fn oa_solution_code(
    solution: *const OaSolution,
    error: *mut *mut OaError,
) -> *mut OaCode {
    handle(guarded(error, || {
        let own = object(solution, "solution")?;
        let code = own.solution.code(&own.instance)?;
        let (mut storage, mut blocks) = (OaStorage::default(), Vec::new());
        for block in code.blocks() {
            let edges = code
                .edges(block)
                .map(|edge| storage.steps(code.on_edge(edge)));
            let edges = edges.collect();
            let (edges, edge_count) = storage.keep(edges);
            blocks.push(OaBlock {
                steps: storage.steps(code.steps(block)),
                edges,
                edge_count,
            });
        }
        let (blocks, block_count) = storage.keep(blocks);
        Ok(OaCode {
            blocks,
            block_count,
            storage: handle(Some(storage)),
        })
    }))
}

#[no_mangle]
pub unsafe extern "C" fn oa_code_free(code: *mut OaCode) {
    if let Some(own) = code.as_ref() {
        free(own.storage);
    }
    free(code);
}
