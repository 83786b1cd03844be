//! The first round of the complete model, with names for people.

use std::fmt::Write;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use oa_analysis::Task;
use oa_core::allocation::Action;
use oa_core::budget::{Budget, Stopped};
use oa_core::program::Value;
use oa_milp::{Document, Formula, ModelFormat, Sum, Var};
use rustc_hash::FxHashSet;

use super::weight::PARTS;
use super::{
    Arrival, Cells, Detail, Frame, Layout, MergedNodes, Model, Node, Region, Slots, Source,
    Sparsity, Webs, ZoneIndex,
};

/// Of a user's name, so much is kept. Three of them stay within the 100 characters that CBC allows
/// a name.
const LONGEST_PART: usize = 24;

const MEANING: &str = "\
This is the per-register model of optimal-alloc. Its optimum is a lower bound: no allocation costs less, and
if it has no solution there is no allocation. The best allocation can cost more, because the moves of one gap
are not put in order here (a cycle of copies, a move's temps and its clobbers are free), and the slots of an
unlimited file are not told apart. Saves are charged as for the rarest `frame`, and those with slots not at all.

at.VALUE.LOCATION.pN      the location holds the value at point N
in.VALUE.LOCATION.pN      it, or one that no move tells from it, does
write.VALUE.LOCATION.pN   the gap before the point writes the value there
enter.VALUE.TO.FROM.pN    the first such write comes from that kind of location, or from `remat`
form.F.pN                 the instruction before the point takes its form F
pick.F.K.LOCATION.pN      and has its operand K there
saved.REGISTER            the register's save cost is paid

";

pub fn export(task: &Task, format: ModelFormat, budget: &Budget) -> Result<String, Stopped> {
    let layout = Layout::new(task, &Sparsity::default(), budget)?;
    let webs = Webs::new(task);
    let slots = Slots {
        named: SecondaryMap::new(),
        plenty: 1,
    };
    let frame = Frame {
        task,
        layout: &layout,
        webs: &webs,
        cells: &Cells::complete(task, &webs, &slots),
        merged: &MergedNodes::none(&layout),
    };
    let mut model = Model::new(frame, &Detail::default(), budget)?;
    // A file's weights are halves.
    model.formula.divide_weights((PARTS / 2).into());
    let mut namer = Namer {
        frame,
        names: SecondaryMap::new(),
    };
    namer.name_choices(&model);
    namer.name_saves(&model);
    for node in layout.nodes.keys() {
        namer.name_copies(&model, node);
    }
    let document = Document {
        formula: &model.formula,
        names: namer.into_unique_names(&model.formula),
        header: MEANING,
        legend: legend(task, &layout),
    };
    document.write(format, budget)
}

/// Nothing that a solver's reader could take for syntax.
fn plain(name: &str) -> String {
    name.chars()
        .take(LONGEST_PART)
        .map(|letter| {
            if letter.is_ascii_alphanumeric() {
                letter
            } else {
                '_'
            }
        })
        .collect()
}

fn legend(task: &Task, layout: &Layout) -> String {
    let program = task.program;
    let label = |block| plain(&program.blocks[block].label);
    let mut legend = String::new();
    for (point, data) in &layout.points {
        let place = match data.arrival {
            Arrival::Entry(block) => format!("entry of block {}", label(block)),
            Arrival::Position(position) => {
                let inst = &program.insts[layout.positions[position].inst];
                format!(
                    "  after instruction {}, {}",
                    inst.line,
                    plain(&task.target.ops[inst.op].name)
                )
            }
            Arrival::Gap(gap) => match layout.gaps[gap].edge {
                Some(edge) => format!(
                    "  after the edge to block {}",
                    label(program.edges[edge].to)
                ),
                None => "  after a gap".into(),
            },
        };
        writeln!(legend, "p{:<8} {place}", point.index()).expect("a string takes any text");
    }
    legend
}

struct Namer<'a> {
    frame: Frame<'a>,
    names: SecondaryMap<Var, String>,
}

impl Namer<'_> {
    /// A variable keeps its first name.
    fn name(&mut self, sum: &Sum, parts: &[&str]) {
        if let Some(var) = sum.as_var()
            && self.names[var].is_empty()
        {
            self.names[var] = parts.join(".");
        }
    }

    fn into_unique_names(self, formula: &Formula) -> SecondaryMap<Var, String> {
        let (mut names, mut taken) = (self.names, FxHashSet::default());
        for var in formula.variables().keys() {
            if names[var].is_empty() {
                names[var] = format!("helper._{}", var.index());
            } else if !taken.insert(names[var].clone()) {
                names[var] = format!("{}._{}", names[var], var.index());
            }
        }
        names
    }

    fn place(&self, value: Option<Value>, region: Region) -> String {
        let Frame { task, cells, .. } = self.frame;
        let cell = cells.get(value, cells.domain(value).cells_of(region).first());
        if cell.is_unlimited {
            plain(&task.target.files[cell.sample().file].name)
        } else {
            plain(&task.target.location_name(cell.sample()))
        }
    }

    fn name_choices(&mut self, model: &Model) {
        let Frame { task, layout, .. } = self.frame;
        for (position, choices) in model.choices.iter() {
            let point = format!("p{}", layout.positions[position].after.index());
            for choice in choices {
                let Action::Run { form, .. } = choice.action else {
                    continue;
                };
                let form = form.to_string();
                self.name(&choice.chosen, &["form", &form, &point]);
                for (operand, picks) in choice.operands.iter().enumerate() {
                    let value = task.operand_value(choice.action, operand);
                    let operand = operand.to_string();
                    for pick in picks {
                        let place = self.place(value, pick.region);
                        self.name(&pick.picked, &["pick", &form, &operand, &place, &point]);
                    }
                }
            }
        }
    }

    fn name_saves(&mut self, model: &Model) {
        let Frame { task, cells, .. } = self.frame;
        for (pool, data) in cells.priced_pools() {
            let register = plain(&task.target.location_name(data.first_register()));
            self.name(&model.saved[pool].into(), &["saved", &register]);
        }
    }

    fn name_copies(&mut self, model: &Model, node: Node) {
        let Frame { task, layout, .. } = self.frame;
        let (data, domain) = (&layout.nodes[node], self.frame.domain(node));
        let value = plain(&task.program.values[data.value].name);
        let point = format!("p{}", data.point.index());
        let zones: PrimaryMap<ZoneIndex, String> = domain
            .zones()
            .map(|zone| self.place(Some(data.value), zone.into()))
            .collect();
        let (copies, transfer) = (model.copies(node), model.transfers.get(&node));
        if let Some(transfer) = transfer {
            for entrance in &transfer.entrances {
                let from = match entrance.source {
                    Source::Zone(zone) => &zones[zone],
                    Source::Remat { .. } => "remat",
                };
                self.name(
                    &entrance.taken.into(),
                    &["enter", &value, &zones[entrance.zone], from, &point],
                );
            }
        }
        for cell in domain.cells() {
            let place = self.place(Some(data.value), domain.region_of(cell));
            self.name(&copies.in_cell(cell), &["at", &value, &place, &point]);
            if let Some(transfer) = transfer {
                self.name(&transfer.writes(cell), &["write", &value, &place, &point]);
            }
        }
        for (zone, place) in &zones {
            self.name(&copies.in_zone(zone), &["in", &value, place, &point]);
        }
    }
}
