//! What the forms of an instruction allow their operands.

use std::collections::HashMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_core::program::{InstData, Value};
use oa_core::target::{Comparison, Form, Location, Op, RegisterSet, Rule, Side};

use crate::declarations::Checker;
use crate::flaw::{Result, get};
use crate::format::{Cells, DomainId, Instruction};
use crate::locations::Locations;

/// For each instruction, form and operand, the cells that it can be in. A form that cannot be taken
/// has `None`.
pub(crate) type Operands = HashMap<Instruction, Rc<[Option<Vec<Cells>>]>>;

impl Locations<'_> {
    /// An operand's place, less what its relations with constants rule out.
    pub fn allowed(&self, form: &Form, operand: usize) -> Result<Rc<FixedBitSet>> {
        let mut allowed = self.of_place(form.place(operand))?;
        self.meter.spend(form.relations.len())?;
        for relation in &form.relations {
            let Rule::Compare(left, comparison, right) = relation.rule else {
                continue;
            };
            if !self.has_registers || relation.rule.operands().iter().any(|&own| own != operand) {
                continue;
            }
            self.meter.spend(self.all.len())?;
            for (index, &at) in self.all.iter().enumerate() {
                if self.is_numbered(at.file) && !compare(left, at, comparison, right, at) {
                    Rc::make_mut(&mut allowed).remove(index);
                }
            }
        }
        Ok(allowed)
    }
}

/// Whether a form may have two different operands in these locations. Two slots at 0 are one.
pub fn suit(form: &Form, [a, b]: [usize; 2], at: [Location; 2]) -> bool {
    let of = |operand: usize| at[usize::from(operand == b)];
    let is_pair = |x: usize, y: usize| [x, y] == [a, b] || [x, y] == [b, a];
    let holds = |rule: &Rule| match *rule {
        Rule::Compare(left, comparison, right) => match (left.operand, right.operand) {
            (Some(x), Some(y)) if is_pair(x, y) => compare(left, of(x), comparison, right, of(y)),
            _ => true,
        },
        Rule::Consecutive(ref run) => run.iter().tuple_windows().all(|(&x, &y)| {
            !is_pair(x, y) || (of(x).file == of(y).file && of(x).end() == of(y).start)
        }),
        Rule::Disjoint(_) | Rule::AtMost(_) => true,
    };
    !(at[0].overlaps(at[1]) && are_apart(form, a, b))
        && form.relations.iter().all(|relation| holds(&relation.rule))
}

fn compare(left: Side, a: Location, comparison: Comparison, right: Side, b: Location) -> bool {
    let number = |side: Side, at: Location| {
        let sum = side.operand.map_or(0, |_| i64::from(at.start)) + side.offset;
        side.modulus.map_or(sum, |modulus| sum.rem_euclid(modulus))
    };
    let (left, right) = (number(left, a), number(right, b));
    match comparison {
        Comparison::Equal => a.file == b.file && left == right,
        Comparison::NotEqual => a.file != b.file || left != right,
        Comparison::Less => a.file == b.file && left < right,
    }
}

/// How many registers after `a` the form makes `b` start, in the same file.
pub fn offset(form: &Form, a: usize, b: usize) -> Option<i64> {
    let from_first = |x: usize, y: usize, distance: i64| match [x, y] {
        pair if pair == [a, b] => Some(distance),
        pair if pair == [b, a] => Some(-distance),
        _ => None,
    };
    form.relations.iter().find_map(|relation| match &relation.rule {
        Rule::Compare(left, Comparison::Equal, right)
            if left.modulus.is_none() && right.modulus.is_none() =>
        {
            from_first(left.operand?, right.operand?, left.offset - right.offset)
        }
        Rule::Consecutive(run) => run.iter().tuple_windows().find_map(|(&x, &y)| {
            let sign = from_first(x, y, 1)?;
            Some(sign * i64::from(form.place(x).width()?))
        }),
        _ => None,
    })
}

/// Whether the form says that two different operands never overlap.
fn are_apart(form: &Form, a: usize, b: usize) -> bool {
    let width = |operand: usize| form.place(operand).width().map(i64::from);
    let keeps_apart = |rule: &Rule| match rule {
        Rule::Disjoint(all) => all.contains(&a) && all.contains(&b),
        Rule::Compare(left, Comparison::NotEqual, right) => {
            [[Some(a), Some(b)], [Some(b), Some(a)]].contains(&[left.operand, right.operand])
                && left.is_plain_operand()
                && right.is_plain_operand()
                && (width(a), width(b)) == (Some(1), Some(1))
        }
        _ => false,
    };
    let clears = |lower: usize, upper: usize| {
        let both = offset(form, lower, upper).zip(width(lower));
        both.is_some_and(|(offset, width)| offset >= width)
    };
    (form.defs().contains(&a) && form.defs().contains(&b))
        || form.temps().contains(&a.max(b))
        || form.relations.iter().any(|relation| keeps_apart(&relation.rule))
        || clears(a, b)
        || clears(b, a)
}

/// Whether a def or a temp overlaps no use that has a value.
pub fn is_early(form: &Form, data: &InstData, operand: usize) -> bool {
    let mut uses = form.uses().filter(|&own| data.operand_value(own).is_some());
    !form.uses().contains(&operand) && uses.all(|own| are_apart(form, operand, own))
}

/// The registers in which nothing survives: the clobbers, and the defs and temps that have no choice.
pub fn destroyed(form: &Form) -> RegisterSet {
    let places = form.defs().chain(form.temps()).map(|own| form.place(own));
    let fixed = places.filter(|own| own.len() == 1).flat_map(|own| own.shapes()[0].locations());
    fixed.chain(form.clobbers.runs().iter().copied()).collect()
}

/// What it takes to look at each place and each relation of a form.
pub(crate) fn size(form: &Form) -> usize {
    let shapes = form.operands.iter().flat_map(|own| own.place.shapes());
    let ranges: usize = shapes.map(|shape| shape.starts().len()).sum();
    let texts: usize = form.relations.iter().map(|relation| relation.text.len() / 2).sum();
    8 + form.operands.len() + form.clobbers.runs().len() + ranges + texts
}

impl<'a> Checker<'a> {
    pub(crate) fn inst(&self, Instruction(block, position): Instruction) -> Result<&'a InstData> {
        Ok(&self.program.insts[*get(&self.block(block)?.insts, position)?])
    }

    pub(crate) fn op(&self, instruction: Instruction) -> Result<&'a Op> {
        let op = &self.target.ops[self.inst(instruction)?.op];
        self.spend(op.forms.len())?;
        Ok(op)
    }

    pub(crate) fn form(&self, instruction: Instruction, form: usize) -> Result<&'a Form> {
        let form = get(&self.target.ops[self.inst(instruction)?.op].forms, form)?;
        self.spend(size(form))?;
        Ok(form)
    }

    /// Which def of the instruction the value is.
    pub(crate) fn def_of(&self, value: Value, instruction: Instruction) -> Result<Option<usize>> {
        let defs = &self.inst(instruction)?.defs;
        self.spend(defs.len())?;
        Ok(defs.iter().position(|&def| def == value))
    }

    pub(crate) fn operand_domain(
        &self,
        instruction: Instruction,
        operand: usize,
    ) -> Result<DomainId> {
        Ok(self.domain_id(self.inst(instruction)?.operand_value(operand)))
    }

    pub(crate) fn forms(&self, instruction: Instruction) -> Result<Rc<[Option<Vec<Cells>>]>> {
        if let Some(known) = self.operands.borrow().get(&instruction) {
            return Ok(Rc::clone(known));
        }
        let (data, mut forms) = (self.inst(instruction)?, Vec::new());
        for form in &self.op(instruction)?.forms {
            // Bank selection has no temps.
            let has_temps = self.locations.has_registers;
            let mut operands = Vec::new();
            for operand in 0..if has_temps { form.operands.len() } else { form.uses().end } {
                let value = data.operand_value(operand);
                let allowed = self.locations.allowed(form, operand)?;
                let cells = self.domain(value)?.meeting(self.locations, &allowed)?;
                operands.push(cells & self.admitted(value)?);
            }
            forms.push((!operands.contains(&Cells::NONE)).then_some(operands));
        }
        let forms: Rc<[_]> = forms.into();
        self.operands.borrow_mut().insert(instruction, Rc::clone(&forms));
        Ok(forms)
    }

    /// The cells that an operand can be in. There are none if the form cannot be taken, or lacks it.
    pub fn cells(&self, instruction: Instruction, form: usize, operand: usize) -> Result<Cells> {
        let forms = self.forms(instruction)?;
        let operands = get(&forms, form)?.as_deref().unwrap_or_default();
        Ok(operands.get(operand).copied().unwrap_or_default())
    }

    /// The cells in which nothing survives the instruction, whatever form it takes.
    pub(crate) fn surely_clobbered(
        &self,
        instruction: Instruction,
        domain: DomainId,
    ) -> Result<Cells> {
        let op = self.op(instruction)?;
        // A pure instruction may be left out.
        let mut cells = if op.pure { Cells::NONE } else { !Cells::NONE };
        for form in &op.forms {
            self.spend(size(form))?;
            cells = cells & self.hit(domain, &destroyed(form))?;
        }
        Ok(cells)
    }
}
