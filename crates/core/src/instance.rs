//! A target and a program together.

use std::path::PathBuf;
use std::sync::Arc;

use crate::cost::Cost;
use crate::format::{Diagnostic, RegisterNames};
use crate::program::{InstData, Program};
use crate::target::Target;

/// A machine and one function to allocate on it.
#[derive(Clone, Debug)]
pub struct Instance {
    #[doc(hidden)]
    pub name: Option<String>,
    #[doc(hidden)]
    pub project: Option<String>,
    #[doc(hidden)]
    pub target: Target,
    #[doc(hidden)]
    pub program: Program,
    #[doc(hidden)]
    pub register_names: RegisterNames,
    #[doc(hidden)]
    pub warnings: Vec<Diagnostic>,
    /// A hash of the text that was read, to refuse a solution of another instance.
    #[doc(hidden)]
    pub fingerprint: u64,
    /// The memory that it takes, where a [`MeteredAllocator`](crate::budget::MeteredAllocator)
    /// tells.
    #[doc(hidden)]
    pub bytes: usize,
    /// That text, and the target's in full if that is not in it.
    #[doc(hidden)]
    pub texts: Arc<(String, Option<String>)>,
    /// The files that were read for the target.
    #[doc(hidden)]
    pub target_files: Vec<PathBuf>,
}

impl Instance {
    /// The instance's `name`.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What is allowed but looks unintended.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// What every allocation pays: the cheapest form of each instruction that is not pure. The
    /// rest of a cost is its overhead.
    pub fn unavoidable_cost(&self) -> Cost {
        let price = |inst: &InstData| {
            let op = &self.target.ops[inst.op];
            let cheapest = op.forms.iter().map(|form| form.cost).min();
            let cost = if op.pure { 0 } else { cheapest.unwrap_or(0) };
            self.program.blocks[inst.block].freq.times(cost)
        };
        self.program.insts.values().map(price).sum()
    }
}
