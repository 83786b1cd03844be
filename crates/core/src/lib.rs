//! What an instance and an allocation are, how they are read, and what a search may spend.
//!
//! This is a part of `optimal-alloc`, whose interface is the stable one.

pub mod allocation;
pub mod atomic;
pub mod budget;
pub mod build;
pub mod cost;
pub mod format;
pub mod identity;
pub mod instance;
pub mod internal;
pub mod problem;
pub mod program;
pub mod stats;
pub mod status;
pub mod target;
