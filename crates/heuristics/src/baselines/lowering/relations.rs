//! Turns a form's relations into ties, early defs, and runs: operands at fixed distances.

use itertools::Itertools;
use oa_analysis::recipe::{Pair, Test};
use oa_analysis::{Recipe, Task};
use oa_core::budget::checkpoint;
use oa_core::target::Comparison;

use super::{CROSSING, Lane, Operand, OperandRole};
use crate::baselines::Failure::{self, Unsupported};
use crate::baselines::registers::{Register, RegisterMask, located};
use crate::baselines::{COMPETING_OPERANDS, Reach};

const UNCLASSICAL: Failure = Unsupported("a relation other than a tie or an early clobber");
const UNMET: Failure = Unsupported("relations that no fixed distances meet");
/// How far apart two operands are tried, for a relation that leaves the distance open.
const FARTHEST: isize = 64;

/// Each operand's lane. One that is in no run leads its own.
#[derive(Clone)]
struct Runs(Vec<Lane>);

pub fn relate(
    task: &Task,
    recipe: &Recipe,
    operands: &mut [Operand],
    reach: Reach,
) -> Result<(), Failure> {
    if recipe.pairs.is_empty() {
        return Ok(());
    }
    let lanes = (0..operands.len()).map(|leader| Lane { leader, offset: 0 });
    let (mut runs, mut open) = (Runs(lanes.collect()), Vec::new());
    for pair in &recipe.pairs {
        let (a, b) = (operands[pair.a].bank, operands[pair.b].bank);
        let offset = match pair.test {
            Test::Follows => Some(a.width.into()),
            _ => pair.usual_offset(task.target.files[a.file].count),
        };
        match offset {
            _ if keeps_apart(pair) => {}
            _ if a.file != b.file && !pair.test.holds(a, b) => return Err(CROSSING),
            _ if a.file != b.file => {}
            Some(offset) => runs.join(pair, offset as isize),
            None => open.push(pair),
        }
    }
    if reach == Reach::Classical && !open.is_empty() {
        return Err(UNCLASSICAL);
    }
    for pair in open {
        if runs.leader(pair.a) != runs.leader(pair.b) {
            runs = runs.with_some_distance(recipe, operands, pair)?;
        }
    }
    for pair in recipe.pairs.iter().filter(|pair| keeps_apart(pair)) {
        if runs.leader(pair.a) != runs.leader(pair.b) {
            separate(recipe, operands, pair)?;
        }
    }
    for members in runs.members() {
        settle(recipe, operands, &runs, &members)?;
    }
    if reach == Reach::Classical && operands.iter().any(|own| own.run.is_some()) {
        return Err(UNCLASSICAL);
    }
    Ok(())
}

fn keeps_apart(pair: &Pair) -> bool {
    checkpoint(1);
    match pair.test {
        Test::Compare(left, Comparison::NotEqual, right) => {
            left.is_plain_operand() && right.is_plain_operand()
        }
        test => test == Test::Disjoint,
    }
}

/// Two values never share a register at one time, so it is enough that a def is written early.
fn separate(recipe: &Recipe, operands: &mut [Operand], pair: &Pair) -> Result<(), Failure> {
    let (first, second) = (pair.a.min(pair.b), pair.a.max(pair.b));
    if operands[first].value.is_some() && operands[first].value == operands[second].value {
        return Err(Unsupported(
            "a value that one instruction needs in two registers",
        ));
    }
    if recipe.defs().contains(&first) && recipe.uses().contains(&second) {
        operands[first].role = OperandRole::EarlyDef;
    }
    Ok(())
}

/// Ties a run's defs to the uses in their lanes, and narrows what each member allows.
fn settle(
    recipe: &Recipe,
    operands: &mut [Operand],
    runs: &Runs,
    members: &[usize],
) -> Result<(), Failure> {
    let bases = runs.bases(recipe, operands, members);
    if bases.is_empty() {
        return Err(COMPETING_OPERANDS);
    }
    let lane = |own: &usize| (runs.0[*own].offset, operands[*own].bank.width);
    let by_lane = members.iter().copied().sorted_by_key(lane).collect_vec();
    let ties = by_lane
        .iter()
        .copied()
        .tuple_windows()
        .filter(|(def, used)| {
            lane(def) == lane(used) && recipe.defs().contains(def) && recipe.uses().contains(used)
        });
    for (def, used) in ties.collect_vec() {
        (operands[def].tie, operands[used].tie) = (Some(used), Some(def));
    }
    let is_tied_use = |own: &usize| operands[*own].tie.is_some_and(|other| other < *own);
    let placed = by_lane.into_iter().filter(|own| !is_tied_use(own));
    let placed = placed.collect_vec();
    // A tied def is a copy of its use, and so is there when the uses are read.
    let is_there_early = |own: &Operand| own.role != OperandRole::Def || own.tie.is_some();
    let is_there_late = |own: &Operand| own.role != OperandRole::Use;
    for is_there in [is_there_early, is_there_late] {
        let present = placed.iter().filter(|&&own| is_there(&operands[own]));
        let mut neighbours = present
            .map(|&own| (runs.0[own].offset, &operands[own]))
            .tuple_windows();
        if neighbours.any(|((start, a), (next, _))| start + a.bank.width as isize > next) {
            return Err(UNMET);
        }
    }
    for &member in members {
        operands[member].allowed = bases.shifted(runs.0[member].offset);
    }
    if placed.len() > 1 && bases.single().is_none() {
        for member in placed {
            operands[member].run = Some(runs.0[member]);
        }
    }
    Ok(())
}

impl Runs {
    fn leader(&self, operand: usize) -> usize {
        self.0[operand].leader
    }

    /// Puts `b` so far after `a`, unless they are in one run already.
    fn join(&mut self, pair: &Pair, offset: isize) {
        let (a, b) = (self.0[pair.a], self.0[pair.b]);
        if a.leader == b.leader {
            return;
        }
        checkpoint(self.0.len());
        for lane in self.0.iter_mut().filter(|own| own.leader == b.leader) {
            lane.leader = a.leader;
            lane.offset += a.offset + offset - b.offset;
        }
    }

    /// Meets a relation such as `a < b` by the least distance at which the two do not overlap.
    fn with_some_distance(
        &self,
        recipe: &Recipe,
        operands: &[Operand],
        pair: &Pair,
    ) -> Result<Self, Failure> {
        let [a, b] = [pair.a, pair.b].map(|own| operands[own].bank.width as isize);
        for offset in (0..FARTHEST).flat_map(|gap| [a + gap, -b - gap]) {
            let mut runs = self.clone();
            runs.join(pair, offset);
            let is_member = |&own: &usize| runs.leader(own) == runs.leader(pair.a);
            let members = (0..operands.len()).filter(is_member).collect_vec();
            if settle(recipe, &mut operands.to_vec(), &runs, &members).is_ok() {
                return Ok(runs);
            }
        }
        Err(UNMET)
    }

    /// Of each run of several.
    fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.0.len()];
        for (operand, lane) in self.0.iter().enumerate() {
            members[lane.leader].push(operand);
        }
        members.retain(|own| own.len() > 1);
        members
    }

    /// Where the leader can be, so that each member is allowed and each relation among them holds.
    fn bases(&self, recipe: &Recipe, operands: &[Operand], members: &[usize]) -> RegisterMask {
        let leader = self.leader(members[0]);
        let mut bases = operands[leader].allowed.clone();
        for &member in members {
            bases = bases & &operands[member].allowed.shifted(-self.0[member].offset);
        }
        for pair in members.iter().flat_map(|&own| recipe.pairs_of(own)) {
            if self.leader(pair.a) != self.leader(pair.b) {
                continue;
            }
            let holds = |&base: &Register| {
                checkpoint(1);
                let [a, b] = [pair.a, pair.b].map(|own| {
                    located(
                        operands[own].bank,
                        base.strict_add_signed(self.0[own].offset),
                    )
                });
                pair.test.holds(a, b)
            };
            let has_modulus = matches!(pair.test,
                Test::Compare(left, _, right) if left.modulus.or(right.modulus).is_some());
            if has_modulus {
                bases = bases.iter().filter(holds).collect();
            } else if !bases.iter().take(1).all(|base| holds(&base)) {
                return RegisterMask::default();
            }
        }
        bases
    }
}
