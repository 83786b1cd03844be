//! Machine functions of LLVM as instances, and allocations as machine functions. `docs/llvm.md` explains the model.

mod costs;
mod description;
mod edits;
mod events;
mod forms;
mod geometry;
mod liveness;
mod lowering;
mod machine;
mod names;
mod operation;
mod rival;
mod toolchain;
mod translation;

pub use costs::{Costs, Pricing};
pub use description::{Allocated, Function};
pub use toolchain::{Toolchain, cache_folder};
pub use translation::{Origin, Translation};

/// What keeps a function, or an allocation of it, from being expressed.
pub type Obstacle = String;
