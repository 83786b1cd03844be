//! What each other choice for a value would cost: the optimum with that choice forced, less the
//! optimum.

use std::collections::BTreeMap;
use std::sync::Arc;

use cranelift_entity::EntityRef;
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::liveness::{Demand, Liveness};
use oa_checker::replay;
use oa_core::cost::{Cost, Frequency};
use oa_core::instance::Instance;
use oa_core::problem::Kind;
use oa_core::program::{Origin, Value};
use oa_core::status::Status;
use oa_core::target::{Form, Place};
use oa_solution::Solution;
use serde::{Deserialize, Serialize};

use super::Labeller;
use super::variants::{self, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Bank,
    Spill,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Regret {
    pub value: String,
    pub decision: Decision,
    /// A bank's name, `registers` or `spilled`.
    pub choice: String,
    /// Whether the record's solution makes it.
    pub chosen: bool,
    pub status: String,
    /// Set only if it is exact.
    pub regret: Option<f64>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
}

/// What is known of an optimum. Without a lower bound it is infeasible.
#[derive(Clone, Copy)]
struct Bounds {
    lower: Option<Cost>,
    upper: Option<Cost>,
}

impl Regret {
    pub fn is_coherent(&self) -> bool {
        let is_exact = self.at_least.is_some() && self.at_least == self.at_most;
        let exact = if is_exact { self.at_most } else { None };
        self.regret == exact
            && (self.status == Status::Optimal.name()) == is_exact
            && (!self.chosen || self.regret == Some(0.0))
            && self.at_least.is_none_or(|least| least >= 0.0)
            && self
                .at_most
                .is_none_or(|most| self.at_least.is_some_and(|least| least <= most))
    }
}

impl Bounds {
    const INFEASIBLE: Self = Self {
        lower: None,
        upper: None,
    };
    const UNKNOWN: Self = Self {
        lower: Some(Cost::ZERO),
        upper: None,
    };

    /// Of the union of two sets of allocations.
    fn or(self, other: Self) -> Self {
        let least = |a: Option<Cost>, b: Option<Cost>| a.into_iter().chain(b).min();
        Self {
            lower: least(self.lower, other.lower),
            upper: least(self.upper, other.upper),
        }
    }

    fn at_least(self, floor: Cost) -> Self {
        Self {
            lower: self.lower.map(|lower| lower.max(floor)),
            ..self
        }
    }
}

/// A choice's name, whether the solution makes it, and the optimum with it.
type Choice = (String, bool, Bounds);

struct Study<'a> {
    /// Without one, nothing is searched.
    labeller: Option<Labeller<'a>>,
    instance: &'a Instance,
    solution: &'a Solution,
    optimum: Cost,
    task: &'a Task<'a>,
    liveness: Liveness,
}

/// The solution must be optimal. A value that nothing reads has no decisions.
pub fn all(labeller: Labeller, instance: &Instance, solution: &Solution) -> Vec<Regret> {
    rows(Some(labeller), instance, solution)
}

/// Whether they list the instance's choices, and mark those that the solution makes.
pub fn fit(regrets: &[Regret], instance: &Instance, solution: &Solution) -> bool {
    fn choices(regrets: &[Regret]) -> impl Iterator<Item = (&str, bool, &str, bool)> {
        regrets
            .iter()
            .map(|own| {
                (
                    &*own.value,
                    own.decision == Decision::Bank,
                    &*own.choice,
                    own.chosen,
                )
            })
            .sorted()
    }
    let unsearched = rows(None, instance, solution);
    choices(regrets).eq(choices(&unsearched))
}

fn rows(labeller: Option<Labeller>, instance: &Instance, solution: &Solution) -> Vec<Regret> {
    let (program, optimum) = (&instance.program, solution.cost.unwrap_or_default());
    let task = &Task::new(&instance.target, program);
    let study = Study {
        labeller,
        instance,
        solution,
        optimum,
        task,
        liveness: Liveness::new(task, Demand::Possible),
    };
    let webs = program.parameter_webs().into_labeling();
    let members = program
        .values
        .keys()
        .into_group_map_by(|value| webs[value.index()]);
    let mut by_web = BTreeMap::new();
    let mut regrets = Vec::new();
    for value in program
        .values
        .keys()
        .filter(|&value| study.liveness.is_ever_live(value))
    {
        regrets.extend(
            study
                .banks(value)
                .into_iter()
                .map(|choice| study.row(value, Decision::Bank, choice)),
        );
        if solution.problem.kind == Kind::Allocation {
            let web = webs[value.index()];
            let choices = by_web
                .entry(web)
                .or_insert_with(|| study.spills(&members[&web]));
            regrets.extend(
                choices
                    .clone()
                    .map(|choice| study.row(value, Decision::Spill, choice)),
            );
        }
    }
    regrets
}

impl Study<'_> {
    fn row(&self, value: Value, decision: Decision, (choice, chosen, bounds): Choice) -> Regret {
        let Bounds { lower, upper } = bounds.at_least(self.optimum);
        let status = match (lower, upper) {
            (None, _) => Status::Infeasible,
            (_, None) => Status::Unknown,
            _ if lower == upper => Status::Optimal,
            _ => Status::Feasible,
        };
        // A negative number would show a false optimum, and `check` refuses it.
        let extra =
            |cost: Cost| (cost.thousandths() as f64 - self.optimum.thousandths() as f64) / 1000.0;
        Regret {
            value: self.instance.program.values[value].name.clone(),
            decision,
            choice,
            chosen,
            status: status.name().into(),
            regret: if status == Status::Optimal {
                upper.map(extra)
            } else {
                None
            },
            at_least: lower.map(extra),
            at_most: upper.map(extra),
        }
    }

    fn solve(&self, variant: &Instance) -> Bounds {
        let found = self
            .labeller
            .filter(|own| !own.stop.is_spent())
            .and_then(|own| own.optimum(&Arc::new(variant.clone()), None).ok());
        found.map_or(Bounds::UNKNOWN, |found| Bounds {
            lower: found.lower_bound,
            upper: found.cost,
        })
    }

    fn no_extra_cost(&self) -> Bounds {
        Bounds {
            lower: Some(self.optimum),
            upper: Some(self.optimum),
        }
    }

    fn choice(&self, name: String, variant: &Instance) -> Choice {
        let (kind, allocation) = (
            self.solution.problem.kind,
            self.solution.allocation.as_deref(),
        );
        let is_chosen = allocation
            .is_some_and(|own| replay(kind, &variant.target, &variant.program, own).is_ok());
        (
            name,
            is_chosen,
            if is_chosen {
                self.no_extra_cost()
            } else {
                self.solve(variant)
            },
        )
    }

    fn banks(&self, value: Value) -> Vec<Choice> {
        let Instance {
            target, program, ..
        } = self.instance;
        let Origin::Def(inst) = program.values[value].origin else {
            return Vec::new();
        };
        let def = program.def_position(value);
        let places = target.ops[program.insts[inst].op]
            .forms
            .iter()
            .map(|form| form.place(def));
        let allows = |bank: &_| {
            self.task
                .ty(value)
                .is_none_or(|ty| target.types[ty].place.touches(*bank))
        };
        let banks = places.flat_map(Place::banks).unique().filter(allows);
        banks
            .map(|bank| {
                self.choice(
                    target.bank_name(bank),
                    &variants::defined_in(self.instance, inst, def, bank),
                )
            })
            .collect()
    }

    fn spills(&self, web: &[Value]) -> [Choice; 2] {
        let kept = self.choice(
            "registers".into(),
            &variants::in_registers(self.instance, web),
        );
        let spilled = (
            "spilled".into(),
            !kept.1,
            if kept.1 {
                self.cheapest_spill(web)
            } else {
                self.no_extra_cost()
            },
        );
        [kept, spilled]
    }

    /// The least optimum with a copy in memory at one of the sites. Whatever has one has written it
    /// at some site, and so costs at least that write and the optimum with free writes. That
    /// rules out all but the coldest.
    fn cheapest_spill(&self, web: &[Value]) -> Bounds {
        if self.labeller.is_none() {
            return Bounds::UNKNOWN;
        }
        let Some(price) = self.spill_price(web) else {
            return Bounds::INFEASIBLE;
        };
        let free = (price > 0).then(|| self.solve(&variants::with_free_spills(self.instance, web)));
        let base = free.and_then(|free| free.lower).unwrap_or_default();
        let mut best = Bounds::INFEASIBLE;
        for (freq, value, site) in self
            .sites(web)
            .into_iter()
            .sorted_by_key(|&(freq, ..)| freq)
        {
            let floor = self.optimum.max(base + freq.times(price));
            if best.upper.is_some_and(|upper| upper <= floor) {
                break;
            }
            best = best.or(self.solve(&variants::in_memory_at(self.instance, value, site)));
        }
        best
    }

    /// What a copy into memory costs at least. It is 0 if the values can get there in some other
    /// way too.
    fn spill_price(&self, web: &[Value]) -> Option<u64> {
        let Instance {
            target, program, ..
        } = self.instance;
        let has_memory = |place: &Place| !target.part(place, true).is_empty();
        let starts_there = |&value: &Value| match program.values[value].origin {
            Origin::Def(inst) => self
                .task
                .forms(inst)
                .any(|(_, form)| has_memory(form.place(program.def_position(value)))),
            Origin::Param(block, position) => program.blocks[block]
                .incoming
                .iter()
                .any(|&edge| program.edges[edge].args[position].is_none()),
        };
        let spills = target.moves.values().filter(|mv| {
            mv.lanes().any(|lane| has_memory(mv.form.place(lane.to)))
                && web.iter().any(|&value| mv.carries(self.task.ty(value)))
        });
        spills
            .map(|mv| if mv.is_copy() { mv.form.cost } else { 0 })
            .chain(web.iter().any(starts_there).then_some(0))
            .min()
    }

    /// Where each value is live. If its slot can be one that nothing else touches, a block's last
    /// site will do.
    fn sites(&self, web: &[Value]) -> Vec<(Frequency, Value, Site)> {
        let (task, program) = (self.task, &self.instance.program);
        let keeps_slot = matches!(web, &[value] if self.has_private_slots(value));
        let mut sites = Vec::new();
        for (edge, data) in program.edges.iter().filter(|(_, data)| data.allows_moves) {
            let live = self.liveness.on_edge(task, edge);
            sites.extend(
                web.iter()
                    .filter(|value| live.contains(value))
                    .map(|&value| (data.freq, value, Site::Edge(edge))),
            );
        }
        for (block, data) in &program.blocks {
            let (mut live, first) = (self.liveness.live_out(task, block), sites.len());
            for position in (0..=data.insts.len()).rev() {
                let previous = position.checked_sub(1).map(|previous| data.insts[previous]);
                if !previous.is_some_and(|inst| task.is_terminator(inst))
                    && (!keeps_slot || sites.len() == first)
                {
                    let members = web.iter().filter(|value| live.contains(value));
                    sites.extend(
                        members.map(|&value| (data.freq, value, Site::Block(block, position))),
                    );
                }
                if let Some(inst) = previous {
                    self.liveness.step_back(task, &mut live, inst);
                }
            }
        }
        sites
    }

    /// Whether only plain moves put the value in memory, which is unlimited, and no step ties it to
    /// another there.
    fn has_private_slots(&self, value: Value) -> bool {
        let Instance {
            target, program, ..
        } = self.instance;
        let has_memory = |form: &Form| {
            form.operands
                .iter()
                .any(|own| !target.part(&own.place, true).is_empty())
        };
        matches!(program.values[value].origin, Origin::Def(_))
            && target
                .files
                .values()
                .all(|file| !file.memory || file.count.is_none())
            && !self.task.used_forms().any(|form| has_memory(form))
            && self
                .task
                .moves
                .values()
                .all(|mv| mv.is_plain() || !has_memory(mv))
    }
}
