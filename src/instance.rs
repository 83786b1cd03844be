//! A target and a program together.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::format::{Diagnostic, RegisterNames};
use crate::program::Program;
use crate::solution::Problem;
use crate::target::Target;

/// A machine and one function to allocate on it.
#[derive(Clone, Debug)]
pub struct Instance {
    pub(crate) name: Option<String>,
    pub(crate) project: Option<String>,
    pub(crate) target: Target,
    pub(crate) program: Program,
    pub(crate) register_names: RegisterNames,
    pub(crate) warnings: Vec<Diagnostic>,
    /// A hash of the text that was read, to refuse a solution of another instance.
    pub(crate) fingerprint: u64,
    /// That text, and the target's if it stood elsewhere.
    pub(crate) texts: Arc<(String, Option<String>)>,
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

    /// The target and the program under a problem's restrictions. Instructions and forms keep their numbers.
    pub(crate) fn under(&self, problem: &Problem) -> (Cow<'_, Target>, Cow<'_, Program>) {
        let (mut target, mut program) = (Cow::Borrowed(&self.target), Cow::Borrowed(&self.program));
        let mut narrowed_ops = BTreeMap::new();
        for (&inst, banks) in &problem.banks {
            let op = self.program.insts[inst].op;
            program.to_mut().insts[inst].op = *narrowed_ops.entry((op, banks)).or_insert_with(|| {
                let mut narrowed = self.target.ops[op].clone();
                for (operand, banks) in narrowed.forms.iter_mut().flat_map(|form| form.operands.iter_mut().zip(banks)) {
                    operand.place = operand.place.within_banks(banks);
                }
                target.to_mut().ops.push(narrowed)
            });
        }
        if !problem.reserved.is_empty() {
            target.to_mut().reserve(&problem.reserved);
        }
        (target, program)
    }
}
