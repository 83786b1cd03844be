//! The listing for people: annotated assembly, then the verdict and the cost by kind.

use std::collections::HashSet;
use std::iter::successors;

use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::budget::checkpoint;
use oa_core::cost::{Breakdown, Cost, Frequency, MoveKind};
use oa_core::instance::Instance;
use oa_core::problem::{Kind, Problem};
use oa_core::program::{Block, Edge, Inst};
use oa_core::status::{RegisterCount, Status};
use oa_core::target::{Form, Location};

use crate::Solution;

/// Where comments start, unless the code is longer.
const CODE_COLUMNS: usize = 40;

pub fn write(instance: &Instance, solution: &Solution, breakdown: Option<Breakdown>) -> String {
    let mut listing = Listing {
        instance,
        kind: solution.problem.kind,
        moved: HashSet::new(),
        lines: Lines::default(),
    };
    listing
        .lines
        .extend(instance.name.as_ref().map(|name| format!("; {name}")));
    let restrictions = restrictions(instance, &solution.problem).into_iter();
    listing
        .lines
        .extend(restrictions.map(|line| format!("; {line}")));
    if let Some(allocation) = &solution.allocation {
        listing.moved = allocation
            .orders
            .values()
            .flat_map(|own| moved(own))
            .collect();
        for block in instance.program.blocks.keys() {
            listing.block(allocation, block);
        }
        listing.lines.push(String::new());
    }
    listing.lines.push(verdict(solution));
    listing
        .lines
        .extend(solution.certified().map(|own| own.to_string()));
    listing.lines.extend(overhead(instance, solution));
    listing
        .lines
        .extend(breakdown.map(|breakdown| breakdown.to_string()));
    listing.lines.extend(registers(instance, solution));
    listing.lines.extend(what_if(solution));
    listing
        .lines
        .extend(solution.notes.iter().map(|note| format!("note: {note}")));
    listing.lines.0.pop();
    listing.lines.0
}

/// A line for each way in which the problem differs from allocating the instance as it stands.
pub fn restrictions(instance: &Instance, problem: &Problem) -> Vec<String> {
    let mut lines = Vec::new();
    if !problem.reserved.is_empty() {
        let runs = problem.reserved.runs().iter();
        let names = runs.map(|&run| instance.target.range_name(run)).join(", ");
        lines.push(format!("reserved: {names}"));
    }
    let name = |value| &instance.program.values[value].name;
    for pin in &problem.pins {
        lines.push(format!("pinned: {} in {}", name(pin.value), pin.text));
    }
    if !problem.unspilled.is_empty() {
        let names = problem.unspilled.iter().copied().map(name).join(", ");
        lines.push(format!("never spilled: {names}"));
    }
    if problem.kind == Kind::Banks {
        lines.push("bank selection: operands are banks, and nothing is destroyed".into());
    } else if !problem.banks.is_empty() {
        lines.push("banks were fixed first, and the status refers to those".into());
    }
    if problem.reorder {
        lines.push("in any order that keeps the dependences".into());
    }
    lines
}

/// The fewest instructions that have to move: all but a longest rising subsequence.
fn moved(order: &[Inst]) -> impl Iterator<Item = Inst> {
    // For each length, the position at which the lowest such subsequence ends.
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::new());
    for (position, &inst) in order.iter().enumerate() {
        let length = ends.partition_point(|&end| order[end] < inst);
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = position,
            None => ends.push(position),
        }
    }
    let kept: HashSet<_> = successors(ends.last().copied(), |&own| previous[own]).collect();
    (0..order.len())
        .filter(move |own| !kept.contains(own))
        .map(|own| order[own])
}

/// Each ends in a line break.
#[derive(Default)]
struct Lines(String);

impl Lines {
    fn push(&mut self, line: String) {
        checkpoint(line.len());
        // Names are the user's text, and must not steer a terminal.
        self.0.extend(
            line.chars()
                .map(|c| if c.is_control() && c != '\n' { ' ' } else { c }),
        );
        self.0.push('\n');
    }

    fn extend(&mut self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.push(line);
        }
    }
}

pub fn verdict(solution: &Solution) -> String {
    let [cost, bound] = [solution.cost, solution.lower_bound].map(Option::unwrap_or_default);
    match solution.status {
        Status::Optimal => format!("optimal: cost {cost}"),
        Status::Feasible if solution.internal_error.is_some() => {
            format!("feasible: cost {cost}; nothing is proved, after an internal error")
        }
        Status::Unknown if solution.internal_error.is_some() => {
            "unknown: no allocation was found, and nothing is proved, after an internal error"
                .into()
        }
        Status::Feasible => {
            format!(
                "feasible: cost {cost}, lower bound {bound}, gap {:.2}%",
                100.0 * solution.gap().unwrap_or(1.0)
            )
        }
        Status::Infeasible => "infeasible: it is proved that there is no allocation".into(),
        Status::Unknown if let Some(feature) = &solution.unsupported => {
            format!("unknown: this engine cannot express {feature}")
        }
        Status::Unknown => {
            format!("unknown: no allocation was found, and none was ruled out; lower bound {bound}")
        }
    }
}

/// Most of a cost is often the same in every allocation, which makes its gap look small.
fn overhead(instance: &Instance, solution: &Solution) -> Option<String> {
    if solution.status != Status::Feasible {
        return None;
    }
    let (overhead, gap) = (
        solution.overhead(instance)?,
        solution.overhead_gap(instance)?,
    );
    Some(format!("overhead: {overhead}, gap {:.2}%", 100.0 * gap))
}

fn registers(instance: &Instance, solution: &Solution) -> Option<String> {
    let minimised = solution.problem.minimised?;
    let (file, exempt) = (
        &instance.target.files[minimised].name,
        instance.values_of(minimised).1,
    );
    let RegisterCount { count, lower_bound } = solution.registers.unwrap_or_default();
    let line = match count {
        None => format!("registers: the values of {file} were not allowed to spill"),
        Some(count) if count == lower_bound => {
            format!("registers: {count} of {file}, the fewest without a spill")
        }
        Some(count) => format!(
            "registers: {count} of {file} without a spill; at least {lower_bound} are needed"
        ),
    };
    let names = exempt
        .iter()
        .map(|&value| &instance.program.values[value].name)
        .join(", ");
    let exception = "an instruction needs each in memory, or a value that parameters join it to";
    Some(if exempt.is_empty() {
        line
    } else {
        format!("{line}\nfree to spill, since {exception}: {names}")
    })
}

fn what_if(solution: &Solution) -> Option<String> {
    let baseline = solution.baseline?;
    let cost = baseline
        .cost
        .map(|cost| format!(", cost {cost}"))
        .unwrap_or_default();
    let is_exact = [baseline.status, solution.status] == [Status::Optimal; 2];
    let proof = if is_exact { "" } else { ", not proved" };
    let change = solution
        .cost_change()
        .map(|change| format!("; change in cost {change:+}{proof}"));
    Some(format!(
        "without these restrictions: {}{cost}{}",
        baseline.status,
        change.unwrap_or_default()
    ))
}

struct Listing<'a> {
    instance: &'a Instance,
    kind: Kind,
    moved: HashSet<Inst>,
    lines: Lines,
}

impl Listing<'_> {
    fn block(&mut self, allocation: &Allocation, block: Block) {
        let Instance {
            target, program, ..
        } = self.instance;
        let data = &program.blocks[block];
        let held = allocation.entries[block].iter().sorted();
        let held = held.map(|&(at, value)| {
            format!(
                "; {} in {}",
                program.values[value].name,
                self.kind.location_name(target, at)
            )
        });
        self.line(
            format!("{}:", data.label),
            format!("freq {}{}", data.freq, held.format("")),
        );
        for step in &allocation.blocks[block] {
            self.step(step, data.freq, "");
        }
        for &edge in &data.outgoing {
            self.edge(allocation, edge);
        }
    }

    fn edge(&mut self, allocation: &Allocation, edge: Edge) {
        let program = &self.instance.program;
        let data = &program.edges[edge];
        self.line(
            format!("    -> {}", program.blocks[data.to].label),
            format!("freq {}", data.freq),
        );
        for step in &allocation.edges[edge] {
            self.step(step, data.freq, "    ");
        }
    }

    fn step(&mut self, step: &Step, freq: Frequency, indent: &str) {
        let Instance {
            target, program, ..
        } = self.instance;
        let form = step.action.form(target, program);
        let (mark, mnemonic, mut remarks) = match step.action {
            Action::Run { inst, .. } | Action::Remat { inst, .. } => {
                let data = &program.insts[inst];
                let (mark, prefix) = match step.action {
                    Action::Run { .. } if self.moved.contains(&inst) => ('~', "moved: "),
                    Action::Run { .. } => (' ', ""),
                    _ => ('+', "remat "),
                };
                let name = target.ops[data.op].name.as_str();
                let mnemonic = [name]
                    .into_iter()
                    .chain(form.name.as_deref())
                    .dedup()
                    .join(".");
                (mark, mnemonic, vec![format!("{prefix}{}", data.text)])
            }
            Action::Swap { id, arriving } => {
                let values = arriving
                    .iter()
                    .flatten()
                    .map(|&value| &program.values[value].name)
                    .join(" and ");
                (
                    '+',
                    target.moves[id].name.clone(),
                    vec![format!("swap of {values}")],
                )
            }
            Action::Move { id, value } => {
                let mv = &target.moves[id];
                let kind = match target.move_kind(step.operands[mv.source_of(0)], step.operands[0])
                {
                    _ if mv.is_swap => "swap",
                    MoveKind::Copy => "copy",
                    MoveKind::CrossBank => "cross-bank move",
                    MoveKind::Spill => "spill",
                    MoveKind::Reload => "reload",
                };
                let mut of = value.map(|value| format!(" of {}", program.values[value].name));
                if mv.is_group() {
                    of = Some(format!(" of {} lanes", form.def_count));
                }
                (
                    '+',
                    target.moves[id].name.clone(),
                    vec![format!("{kind}{}", of.unwrap_or_default())],
                )
            }
        };
        let defs = self.names(&step.operands[form.defs()]);
        let mut uses = self.names(&step.operands[form.uses()]);
        if let Action::Run { inst, .. } | Action::Remat { inst, .. } = step.action {
            for immediate in program.insts[inst].immediates() {
                uses.extend([if uses.is_empty() { "" } else { ", " }, immediate]);
            }
        }
        if step.operands.len() > form.temps().start {
            remarks.push(format!(
                "temps {}",
                self.names(&step.operands[form.temps()])
            ));
        }
        remarks.extend(
            Some(freq.times(form.cost))
                .filter(|&cost| cost > Cost::ZERO)
                .map(|cost| format!("cost {cost}")),
        );
        let equals = if defs.is_empty() { "" } else { " = " };
        self.line(
            format!("{indent}  {mark} {defs}{equals}{mnemonic} {uses}"),
            remarks.join("; "),
        );

        if let (Kind::Allocation, Action::Move { id, .. }) = (self.kind, step.action) {
            for line in &target.moves[id].expansion {
                self.lines.push(format!(
                    "{indent}  +     {}",
                    self.expand(line, form, &step.operands)
                ));
            }
        }
    }

    fn expand(&self, line: &str, form: &Form, at: &[Location]) -> String {
        form.operands
            .iter()
            .zip(at)
            .fold(line.into(), |line, (operand, &location)| {
                line.replace(
                    &format!("{{{}}}", operand.name),
                    &self.instance.target.location_name(location),
                )
            })
    }

    fn names(&self, locations: &[Location]) -> String {
        locations
            .iter()
            .map(|&location| self.kind.location_name(&self.instance.target, location))
            .join(", ")
    }

    fn line(&mut self, code: String, comment: String) {
        self.lines
            .push(format!("{:CODE_COLUMNS$} ; {comment}", code.trim_end()));
    }
}
