//! What an instance uses, so that each bound, cut and reduction runs only where it is proved.
//!
//! A rule lists the features that its argument covers. A feature that is added later is in no list,
//! and so turns every rule off until its argument has been looked at again.

use oa_analysis::Task;
use oa_core::program::{EdgeData, Program};
use oa_core::target::{File, Form, Move, Op, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Clobbers,
    DestructiveMoves,
    Frames,
    FrozenFiles,
    GroupMoves,
    Occupancy,
    Relations,
    Rematerialisation,
    SaveCosts,
    SaveGroups,
    SplitCosts,
    Swaps,
    Temps,
    Terminators,
    TypedMoves,
    UnlimitedFiles,
}

use Feature::*;

/// All that format 1 offers, but for occupancy and frames, which are split into tiers before any
/// model sees them.
pub const FORMAT_1: &[Feature] = &[
    Clobbers,
    DestructiveMoves,
    FrozenFiles,
    GroupMoves,
    Relations,
    Rematerialisation,
    SaveCosts,
    SaveGroups,
    SplitCosts,
    Swaps,
    Temps,
    Terminators,
    TypedMoves,
    UnlimitedFiles,
];

/// Whether the task uses nothing but these features. A new field of a file, op, move, form or edge
/// does not compile until it is classified here. Any other needs a test of its own.
pub fn allows(task: &Task, proved_for: &[Feature]) -> bool {
    let covered = |uses: &[(bool, Feature)]| {
        uses.iter()
            .all(|(used, feature)| !used || proved_for.contains(feature))
    };
    let form = |form: &Form| {
        let Form {
            name: _,
            cost: _,
            operands: _,
            def_count: _,
            use_count: _,
            clobbers,
            clobbers_source,
            relations,
        } = form;
        covered(&[
            (!clobbers.is_empty(), Clobbers),
            (*clobbers_source, DestructiveMoves),
            (!relations.is_empty(), Relations),
            (!form.temps().is_empty(), Temps),
        ])
    };
    let file = |file: &File| {
        let File {
            name: _,
            count,
            memory: _,
            bits: _,
            register_names: _,
            save_costs,
            occupancy_costs,
            slot_align: _,
            slot_width: _,
        } = file;
        covered(&[
            (count.is_none(), UnlimitedFiles),
            (!save_costs.is_empty(), SaveCosts),
            (!occupancy_costs.is_empty(), Occupancy),
        ])
    };
    let op = |Op {
                  name: _,
                  forms,
                  pure,
                  terminator,
                  effects: _,
                  flags: _,
                  is_derived: _,
              }: &Op| {
        covered(&[(*pure, Rematerialisation), (*terminator, Terminators)]) && forms.iter().all(form)
    };
    let mv = |Move {
                  name: _,
                  form: own,
                  is_swap,
                  types,
                  expansion: _,
                  slot_runs: _,
              }: &Move| {
        let is_group = own.use_count > 1;
        covered(&[
            (*is_swap, Swaps),
            (is_group, GroupMoves),
            (types.is_some(), TypedMoves),
        ]) && form(own)
    };
    let edge = |&EdgeData {
                    from: _,
                    to: _,
                    args: _,
                    freq: _,
                    allows_moves: _,
                    split_cost,
                    frozen: _,
                }: &EdgeData| { covered(&[(split_cost > 0, SplitCosts)]) };
    let target = task.target;
    target.files.values().all(file)
        && target.ops.values().all(op)
        && target.moves.values().all(mv)
        && covered(&[
            (task.program.freezes_anything(), FrozenFiles),
            (!target.saves.is_empty(), SaveGroups),
            (has_frames(target, task.program), Frames),
        ])
        && task.program.edges.values().all(edge)
}

/// Whether the price of the saves depends on more than how many registers are written.
pub fn has_frames(target: &Target, program: &Program) -> bool {
    let is_confined = !program.unframed.is_empty();
    (!program.frames.is_empty() && !is_confined) || target.saves.iter().any(|own| own.has_slots)
}
