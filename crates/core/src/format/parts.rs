//! Reads a program's `parts`, and replaces each wide name by them.

use std::iter::repeat_n;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::derived;
use super::diagnostic::{Complaint, Parsed};
use super::json::Fields;
use super::limits;
use super::names::check_name;
use super::target::INSTRUCTION_SYNTAX;
use crate::budget::checkpoint;
use crate::program::source::{Mention, SourceLine, UNDEFINED};
use crate::target::{OpId, Target};

pub struct Parts<'a> {
    of: FxHashMap<&'a str, Vec<&'a str>>,
    /// By op and the counts of its operands' parts. No counts stand for leaving its flags out.
    derived: FxHashMap<(OpId, Vec<usize>), OpId>,
}

impl<'a> Parts<'a> {
    pub fn read(program: &Fields<'a>) -> Parsed<Self> {
        let entries = program.entries("parts")?;
        let mut of = FxHashMap::default();
        for &(name, _) in &entries {
            of.insert(check_name(name, INSTRUCTION_SYNTAX)?, Vec::new());
        }
        for (name, json) in entries {
            let mut parts = Vec::new();
            for part in json.list()? {
                let part = part.text()?;
                if of.contains_key(part.text) {
                    let hint = "list its own parts here; wide names may share parts";
                    return Err(part.complain(format!("the part `{part}` has parts"), hint));
                }
                parts.push(check_name(part, INSTRUCTION_SYNTAX)?);
            }
            let is_named = name.text != UNDEFINED && !parts.contains(&UNDEFINED);
            let is_sized = (2..=limits::WIDTH).contains(&(parts.len() as u64));
            if !is_named || !is_sized || !parts.iter().all_unique() {
                let hint = format!("list 2 to {} different names, but not `_`", limits::WIDTH);
                return Err(json.complain(format!("`{name}` cannot have these parts"), hint));
            }
            of.insert(name.text, parts);
        }
        Ok(Self {
            of,
            derived: FxHashMap::default(),
        })
    }

    pub fn count(&self, name: &Mention) -> usize {
        self.of.get(name.name).map_or(1, Vec::len)
    }

    /// The parts of a wide name, or else the name itself.
    pub fn expand(&self, whole: &Mention<'a>) -> Vec<Mention<'a>> {
        let Some(parts) = self.of.get(whole.name) else {
            return vec![whole.clone()];
        };
        checkpoint(parts.len());
        let part = |&name| Mention {
            name,
            span: whole.span.clone(),
        };
        parts.iter().map(part).collect()
    }

    /// What a name gives to a parameter, or to the new name of a `copy`.
    pub fn supply(&self, source: &Mention<'a>, to: &Mention) -> Parsed<Vec<Mention<'a>>> {
        let (given, wanted) = (self.count(source), self.count(to));
        if source.name == UNDEFINED {
            return Ok(vec![source.clone(); wanted]);
        }
        if given != wanted {
            let [from, to] = [source.name, to.name];
            return Err(Complaint::new(
                source.span.clone(),
                format!(
                    "`{from}` and `{to}` differ in their number of parts: {given} and {wanted}"
                ),
                "list as many for both in `parts`",
            ));
        }
        Ok(self.expand(source))
    }

    /// Gives the line an operand for each part, and an op that takes them.
    pub fn apply(&mut self, line: &mut SourceLine<'a>, target: &mut Target) -> Parsed<()> {
        self.drop_flags(line, target);
        let names = line.defs.iter().map(|(def, _)| def).chain(&line.uses);
        if self.of.is_empty() || names.clone().all(|name| self.count(name) == 1) {
            return Ok(());
        }
        if let Some(op) = line.op {
            line.op = Some(self.op_in_parts(op, &names.collect_vec(), target)?);
            line.uses = line.uses.iter().flat_map(|own| self.expand(own)).collect();
        } else {
            line.uses = self.supply(&line.uses[0], &line.defs[0].0)?;
        }
        let typed = |(def, ty): &(Mention<'a>, _)| {
            let parts = self.expand(def).into_iter();
            parts.zip(repeat_n(*ty, self.count(def)))
        };
        line.defs = line.defs.iter().flat_map(typed).collect();
        Ok(())
    }

    /// An instruction whose flags are all `_` is pure.
    fn drop_flags(&mut self, line: &mut SourceLine<'a>, target: &mut Target) {
        let Some(op) = line.op else { return };
        let flags = target.ops[op].flags.clone();
        if flags.is_empty() || flags.iter().any(|&def| line.defs[def].0.name != UNDEFINED) {
            return;
        }
        for def in flags.into_iter().rev() {
            line.defs.remove(def);
        }
        let derive = || target.ops.push(derived::without_flags(&target.ops[op]));
        line.op = Some(*self.derived.entry((op, Vec::new())).or_insert_with(derive));
    }

    fn op_in_parts(&mut self, op: OpId, names: &[&Mention], target: &mut Target) -> Parsed<OpId> {
        let counts = names.iter().map(|name| self.count(name)).collect_vec();
        if let Some(&known) = self.derived.get(&(op, counts.clone())) {
            return Ok(known);
        }
        if counts.iter().sum::<usize>() > limits::OPERANDS {
            return Err(Complaint::new(
                names[0].span.clone(),
                "the instruction has too many parts",
                format!("the limit is {}", limits::OPERANDS),
            ));
        }
        let data = &target.ops[op];
        let split = derived::in_parts(target, data, &counts).map_err(|operand| {
            let (name, count) = (names[operand].name, counts[operand]);
            Complaint::new(
                names[operand].span.clone(),
                format!("`{}` cannot take the {count} parts of `{name}`", data.name),
                "the operand needs runs of a finite file, of one width that the parts share \
                 equally; or name a single part",
            )
        })?;
        let id = target.ops.push(split);
        self.derived.insert((op, counts), id);
        Ok(id)
    }
}
