//! Recovers an allocation of the instance from what one of LLVM's allocators did.
//!
//! Going backwards, each read demands a value of its location, and each move hands the demand on to
//! its source. What is still demanded at the top of a block is its entry state. A step whose result
//! nobody demands is left out, in LLVM's favour.

use std::collections::BTreeMap;

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use oa_analysis::{Task, group};
use oa_checker::suits;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::problem::Kind;
use oa_core::program::{Block, Inst, Origin, Value};
use oa_core::target::{Form, Location, Move};
use oa_solution::Solution;
use smallvec::SmallVec;

use super::Obstacle;
use super::description::Allocated;
use super::document::checked;
use super::events::{self, Event, Spot};
use super::translation::Translation;

type Demands = BTreeMap<Spot, Value>;

struct Recovery<'a> {
    translation: &'a Translation<'a>,
    slots: BTreeMap<Spot, u32>,
}

impl Translation<'_> {
    /// A checked solution.
    pub fn recover(&self, blocks: &[Vec<Allocated>], engine: &str) -> Result<Solution, Obstacle> {
        let mut allocation = recover(self, blocks)?;
        // Its moves of tuples were read lane by lane.
        if self.instance.target.moves.values().any(Move::is_group) {
            let task = Task::new(&self.instance.target, &self.instance.program);
            group(&task, &mut allocation);
        }
        checked(&self.instance, Kind::Allocation, allocation, engine)
    }
}

fn recover(translation: &Translation, blocks: &[Vec<Allocated>]) -> Result<Allocation, Obstacle> {
    let program = &translation.instance.program;
    let events: Vec<_> = program
        .blocks
        .keys()
        .zip(blocks)
        .map(|(block, code)| events::read(translation, block, code))
        .try_collect()?;
    let mut recovery = Recovery {
        translation,
        slots: BTreeMap::new(),
    };
    let (mut allocation, mut entries) =
        (Allocation::default(), SecondaryMap::<Block, Demands>::new());
    let mut is_changed = true;
    while std::mem::take(&mut is_changed) {
        for &block in program.dominance.order.iter().rev() {
            let mut demands = Demands::new();
            for &edge in &program.blocks[block].outgoing {
                for (&spot, &value) in &entries[program.edges[edge].to] {
                    program
                        .before_binding(edge, value)
                        .map_or(Ok(()), |value| demand(&mut demands, spot, value))?;
                }
            }
            let steps = events[block.index()]
                .iter()
                .rev()
                .map(|event| recovery.step_back(event, &mut demands));
            allocation.blocks[block] = steps.flatten_ok().try_collect()?;
            allocation.blocks[block].reverse();
            is_changed |= entries[block] != demands;
            entries[block] = demands;
        }
    }
    for (block, demands) in entries.iter() {
        allocation.entries[block] = demands
            .iter()
            .map(|(&spot, &value)| recovery.location(spot, value).map(|at| (at, value)))
            .try_collect()?;
    }
    Ok(allocation)
}

fn demand(demands: &mut Demands, spot: Spot, value: Value) -> Result<(), Obstacle> {
    let is_shared = *demands.entry(spot).or_insert(value) != value;
    if is_shared {
        Err("one location for two values that LLVM knows to be equal".into())
    } else {
        Ok(())
    }
}

impl Recovery<'_> {
    fn step_back(
        &mut self,
        event: &Event,
        demands: &mut Demands,
    ) -> Result<Option<Step>, Obstacle> {
        let (target, program) = (
            &self.translation.instance.target,
            &self.translation.instance.program,
        );
        let is_pure = |inst: Inst| target.ops[program.insts[inst].op].pure;
        match *event {
            Event::Move { to, from } => {
                let Some(value) = demands.remove(&to) else {
                    return Ok(None);
                };
                demand(demands, from, value)?;
                let operands = [to, from]
                    .into_iter()
                    .map(|spot| self.location(spot, value));
                let operands: SmallVec<_> = operands.try_collect()?;
                let moves = target.moves.iter().filter(|(_, mv)| {
                    mv.is_copy()
                        && mv.carries(program.values[value].ty)
                        && self.allows(&mv.form, &operands, demands)
                });
                let cheapest = moves.min_by_key(|(_, mv)| mv.form.cost);
                let (id, _) = cheapest.ok_or("a move that the instance lacks")?;
                let value = Some(value);
                Ok(Some(Step {
                    action: Action::Move { id, value },
                    operands,
                }))
            }
            Event::Run { inst, ref operands }
                if !is_pure(inst)
                    || demands.get(&operands[0]) == Some(&program.insts[inst].defs[0]) =>
            {
                let data = &program.insts[inst];
                let (defs, uses) = operands.split_at(data.defs.len());
                for (spot, def) in defs.iter().zip(&data.defs) {
                    if demands
                        .remove(spot)
                        .is_some_and(|demanded| demanded != *def)
                    {
                        return Err(
                            "one location for two values that LLVM knows to be equal".into()
                        );
                    }
                }
                uses.iter().zip(&data.uses).try_for_each(|(&spot, used)| {
                    used.map_or(Ok(()), |used| demand(demands, spot, used))
                })?;
                self.cheapest(inst, operands, demands, |form| Action::Run { inst, form })
                    .map(Some)
            }
            Event::Run { ref operands, .. } => {
                self.step_back(&Event::Remat { to: operands[0] }, demands)
            }
            Event::Remat { to } => match demands
                .remove(&to)
                .map(|value| program.values[value].origin)
            {
                None => Ok(None),
                Some(Origin::Def(inst)) if is_pure(inst) => self
                    .cheapest(inst, &[to], demands, |form| Action::Remat { inst, form })
                    .map(Some),
                Some(_) => Err("the rematerialisation of a value that is no constant".into()),
            },
        }
    }

    fn cheapest(
        &mut self,
        inst: Inst,
        spots: &[Spot],
        demands: &Demands,
        action: impl Fn(usize) -> Action,
    ) -> Result<Step, Obstacle> {
        let (target, data) = (
            &self.translation.instance.target,
            &self.translation.instance.program.insts[inst],
        );
        let location = |(operand, &spot): (usize, &Spot)| match (spot, data.operand_value(operand))
        {
            (Spot::Register(location), _) => Ok(self.translation.in_instance(location)),
            (_, Some(value)) => self.location(spot, value),
            (_, None) => Err("an undefined operand in memory".into()),
        };
        let operands: SmallVec<_> = spots.iter().enumerate().map(location).try_collect()?;
        let forms = target.ops[data.op]
            .forms
            .iter()
            .enumerate()
            .filter(|(_, form)| self.allows(form, &operands, demands));
        let (form, _) = forms.min_by_key(|(_, form)| form.cost).ok_or_else(|| {
            let opcode = target.ops[data.op]
                .name
                .split('/')
                .next()
                .unwrap_or_default();
            format!("a form of {opcode} that the instance lacks")
        })?;
        Ok(Step {
            action: action(form),
            operands,
        })
    }

    /// Whether the form takes the operands, and spares the flags if they are live.
    fn allows(&self, form: &Form, operands: &[Location], demands: &Demands) -> bool {
        let flags = self.translation.geometry.flags;
        let live = flags.filter(|&own| demands.contains_key(&Spot::Register(own)));
        let is_lost = |own| form.clobbers.overlaps(self.translation.in_instance(own));
        suits(&self.translation.instance.target, form, operands) && !live.is_some_and(is_lost)
    }

    fn location(&mut self, spot: Spot, value: Value) -> Result<Location, Obstacle> {
        if let Spot::Register(location) = spot {
            return Ok(self.translation.in_instance(location));
        }
        let next = self.slots.len() as u32;
        let name = self.translation.geometry.memory_name(
            self.translation.name(value).bank,
            matches!(spot, Spot::Constant(_)),
        );
        let file = self
            .translation
            .file(&name)
            .ok_or("a folded load that the instance lacks")?;
        Ok(Location::register(
            file,
            *self.slots.entry(spot).or_insert(next),
        ))
    }
}
