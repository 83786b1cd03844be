//! Machine functions of LLVM as instances, and allocations as machine functions. `docs/llvm.md`
//! explains the model. `import` and `cc` run clang; the other modules translate.

mod architecture;
mod avr;
mod banks;
mod cc;
mod clang;
mod constants;
mod costs;
mod description;
mod document;
mod edits;
mod encodings;
mod events;
mod forms;
mod frames;
mod geometry;
mod gpu;
mod import;
mod liveness;
mod lowering;
mod machine;
mod moves;
mod names;
mod operation;
mod ordering;
mod recolouring;
mod reduce;
mod refuge;
mod rival;
mod shortage;
mod slot_order;
mod slots;
mod translation;
mod variables;

pub use cc::{CompileOptions, compile};
pub use clang::{CALLBACK, Driver, callback};
use costs::Costs;
use description::Function;
pub use import::{
    FailedFile, Import, ImportOptions, ImportedFunction, LlvmSolution, import, import_observed,
};
pub use reduce::{INTERESTINGNESS_TEST, IrReduceOptions, is_interesting, is_source, reduce_ir};

/// What keeps a function, or an allocation of it, from being expressed.
type Obstacle = String;
