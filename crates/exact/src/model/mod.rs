//! The models: their variables, their rows, and the reductions that keep them small.
//!
//! **A mistake in this folder can make a bound false.** Every model is a relaxation: each
//! allocation maps to a solution that weighs no more than the allocation costs.
//!
//! | module | holds |
//! | --- | --- |
//! | `layout` | the program as points, gaps, positions and nodes |
//! | `webs` | what parameters and relations say about each value |
//! | `cells` | how finely a model tells locations apart |
//! | `rows` | the variables, and the families of rows |
//! | `reductions` | what makes a model smaller without making it heavier |
//! | `weight` | the units in which a model counts costs |
//! | `conditions` | the name and the reason of each condition that a rule needs |
//! | `features` | the features of the format that a rule is proved for |
//! | `export` | the complete model as a file for other solvers |

mod cells;
mod conditions;
mod export;
pub mod features;
mod layout;
pub mod reductions;
mod rows;
mod webs;
mod weight;

pub use cells::{
    Cell, CellData, CellIndex, CellRange, Cells, Counting, Domain, FIRST_NAMED_SLOT, Focus, Pool,
    PoolData, Region, Slots, ZoneIndex, is_unnamed,
};
pub use conditions::Condition;
#[cfg(test)]
pub use conditions::waiver;
pub use export::export;
pub use features::Feature;
pub use layout::{Arrival, Gap, GapData, Layout, Node, NodeData, Point, Position, PositionData};
pub use reductions::anchors::Anchors;
pub use reductions::merged_nodes::MergedNodes;
pub use reductions::sparsity::Sparsity;
pub use rows::relations::{Candidate, disjoint, relate};
pub use rows::{
    Choice, Copies, Detail, Frame, Model, Pick, Source, Transfer, destroyed_uses, levels, load_on,
    move_price, price_unit, written_early, written_late,
};
pub use webs::{Group, Web, Webs};
pub use weight::{Price, Weight};
