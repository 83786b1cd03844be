//! Experiments on many instances or many engines: comparisons, reductions and data sets.

pub mod batch;
pub mod compare;
pub mod contest;
pub mod curve;
pub mod dataset;
mod inputs;
pub mod label;
pub mod reduce;
pub mod resolved;
