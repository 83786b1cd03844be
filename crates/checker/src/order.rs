//! Whether a block's instructions keep their dependences in another order.

use std::collections::HashMap;

use itertools::Itertools;
use oa_core::budget::checkpoint;
use oa_core::program::{Block, Inst, Origin, Program};
use oa_core::target::Target;

use crate::{Fault, FaultKind};

/// Returns each instruction's position in `order`.
pub fn check(
    target: &Target,
    program: &Program,
    block: Block,
    order: &[Inst],
) -> Result<HashMap<Inst, usize>, Fault> {
    let (given, stated) = (&program.blocks[block].insts, &program.stated_orders[block]);
    if !order.iter().sorted().eq(given) {
        let message = "it must have each of the block's instructions once";
        return Err(Fault::new(FaultKind::Order, message));
    }
    let ranks: HashMap<Inst, usize> = order.iter().copied().zip(0..).collect();
    // The first is a position, or `None` if there is nothing to follow.
    let follows = |earlier: Option<usize>, later: Inst, reason: &str| {
        let Some(earlier) = earlier.filter(|&own| own > ranks[&later]) else {
            return Ok(());
        };
        let [earlier, later] = [order[earlier], later].map(|inst| {
            let data = &program.insts[inst];
            format!("instruction {} `{}`", data.line, data.text)
        });
        let message = format!("{later} must stay after {earlier}, since {reason}");
        Err(Fault::new(FaultKind::Order, message))
    };

    // Of the instructions that the given order has passed, the last positions in the new one.
    let (mut last, mut last_barrier) = (None, None);
    let (mut last_write, mut last_access) = (HashMap::new(), HashMap::new());
    for &inst in given {
        let (data, rank) = (&program.insts[inst], ranks[&inst]);
        let op = &target.ops[data.op];
        for value in data.used_values() {
            if let Origin::Def(def) = program.values[value].origin {
                follows(ranks.get(&def).copied(), inst, "it uses its value")?;
            }
        }
        follows(last_barrier, inst, "that is a barrier")?;
        match &op.effects {
            Some(effects) if !op.terminator && !stated.borders.contains(&data.line) => {
                checkpoint(effects.reads.len() + effects.writes.len());
                for name in &effects.reads {
                    follows(
                        last_write.get(name).copied(),
                        inst,
                        "it reads what that writes",
                    )?;
                }
                for name in &effects.writes {
                    follows(
                        last_access.get(name).copied(),
                        inst,
                        "it writes what that reads or writes",
                    )?;
                    last_write.insert(name, rank);
                }
                for name in effects.reads.iter().chain(&effects.writes) {
                    let latest = last_access.entry(name).or_insert(rank);
                    *latest = rank.max(*latest);
                }
            }
            _ => {
                follows(last, inst, "it is a barrier")?;
                last_barrier = Some(rank);
            }
        }
        last = last.max(Some(rank));
    }
    let on_line: HashMap<usize, Inst> = given
        .iter()
        .map(|&inst| (program.insts[inst].line, inst))
        .collect();
    for [earlier, later] in &stated.dependences {
        checkpoint(1);
        follows(
            Some(ranks[&on_line[earlier]]),
            on_line[later],
            "the block states so",
        )?;
    }
    Ok(ranks)
}
