//! The C interface. The comments of its public items go into the header.

// The header's own comment has the one contract that all functions share.
#![allow(clippy::missing_safety_doc)]

mod border;
mod code;
mod solving;

use optimal_alloc::MeteredAllocator;

#[global_allocator]
static ALLOCATOR: MeteredAllocator = MeteredAllocator(std::alloc::System);
