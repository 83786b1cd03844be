//! One round's integer program. The checker builds its rows, from the rules that the modules here
//! choose.

mod capacity;
mod declarations;
mod instructions;
mod values;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use oa_certificate::format::{Cells, Certificate, Fact, Point, RouteId, Rule, Station, StationId};
use oa_certificate::{Checker, FactData, Flaw, Sum};
use oa_core::program::Value;
use oa_milp::{Formula, Var};
use rustc_hash::FxBuildHasher;

pub use capacity::{HolderLoads, holder_loads, supplies};

use crate::focus::Focus;
use crate::network::{Arc, NodeId};
use crate::subject::index;

/// What the certificate calls the nodes and the pieces of one network.
#[derive(Default)]
struct Names {
    stations: Vec<Option<StationId>>,
    routes: Vec<Option<RouteId>>,
}

struct Row {
    rule: Rule,
    sum: Sum,
    is_lazy: bool,
}

pub struct Model<'a> {
    pub checker: Checker<'a>,
    /// It has no rows yet, and no proof.
    pub declarations: Certificate,
    names: Vec<Names>,
    /// Of each station and each route: what stays the same from round to round.
    station_labels: Vec<u64>,
    route_labels: Vec<u64>,
    rows: Vec<Row>,
}

/// The variables are the facts, in their order.
pub struct Encoded {
    pub formula: Formula,
    pub facts: Vec<FactData>,
    /// For each row of the formula.
    pub rules: Vec<Rule>,
}

fn label(what: impl Hash) -> u64 {
    FxBuildHasher.hash_one(what)
}

impl<'a> Model<'a> {
    pub fn new(focus: &Focus<'a>) -> Result<Self, Flaw> {
        let mut model = Self::declare(focus)?;
        for &at in &focus.subject.instructions {
            model.add_instruction(focus, at)?;
        }
        for value in focus.subject.program.values.keys() {
            model.add_value(focus, value)?;
        }
        model.add_bindings(focus)?;
        model.add_gaps(focus)?;
        if focus.subject.has_registers() {
            model.add_capacity(focus)?;
            model.add_saves(focus)?;
        }
        for cut in &focus.cuts {
            // One that the checker refuses is of no use, and does no harm.
            if let Some(rule) = cut.rule(focus, &model) {
                _ = model.add(rule);
            }
        }
        model.add_claims()?;
        Ok(model)
    }

    /// The heirs that the chains have mentioned share the writes.
    fn add_claims(&mut self) -> Result<(), Flaw> {
        let mut rivals = BTreeMap::<_, Vec<StationId>>::new();
        for data in self.checker.facts() {
            if let Fact::Fresh(route, cells, heir) = data.fact
                && let Station::At(_, point) = self.declarations.stations[heir.0]
            {
                self.add(Rule::Claims(route, cells, vec![heir]))?;
                rivals.entry((route, cells, point)).or_default().push(heir);
            }
        }
        for ((route, cells, _), heirs) in rivals.into_iter().filter(|own| own.1.len() > 1) {
            // It is refused for many heirs in slots.
            _ = self.add(Rule::Claims(route, cells, heirs));
        }
        Ok(())
    }

    pub fn station(&self, value: Value, node: NodeId) -> StationId {
        self.names[index(value)].stations[node].expect("a node that is left is declared")
    }

    pub fn station_at(&self, focus: &Focus, value: Value, point: Point) -> Option<StationId> {
        let &node = focus.of(value).network.stations.get(&point)?;
        Some(self.station(value, node))
    }

    pub fn route(&self, value: Value, arc: &Arc) -> RouteId {
        self.names[index(value)].routes[arc.piece].expect("an arc is declared")
    }

    fn add(&mut self, rule: Rule) -> Result<(), Flaw> {
        self.push(rule, false)
    }

    /// For a row that seldom binds.
    fn add_lazily(&mut self, rule: Rule) -> Result<(), Flaw> {
        self.push(rule, true)
    }

    fn push(&mut self, rule: Rule, is_lazy: bool) -> Result<(), Flaw> {
        let mut sum = self.checker.row(&rule)?;
        sum.terms.sort_unstable();
        sum.terms.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        if sum.constant > 0 || sum.terms.iter().any(|&(_, factor)| factor > 0) {
            self.rows.push(Row { rule, sum, is_lazy });
        }
        Ok(())
    }

    fn fact_label(&self, fact: Fact) -> u64 {
        let (station, route) = (
            |id: StationId| self.station_labels[id.0],
            |id: RouteId| self.route_labels[id.0],
        );
        match fact {
            Fact::Holds(id, Cells(cells)) => label((0, station(id), cells)),
            Fact::Several(id, Cells(cells)) => label((1, station(id), cells)),
            Fact::Extra(id, cell) => label((2, station(id), cell)),
            Fact::Written(id, cell) => label((3, route(id), cell)),
            Fact::Rewritten(id, cell) => label((4, route(id), cell)),
            Fact::Entered(id, source, zone) => label((5, route(id), source, zone)),
            Fact::Fresh(id, cells, heir) => label((6, route(id), cells, station(heir))),
            _ => label(fact),
        }
    }

    pub fn encode(&mut self) -> Encoded {
        let (mut formula, facts) = (Formula::default(), self.checker.facts());
        let mut vars: Vec<(Var, u64)> = Vec::new();
        for data in &facts {
            let own = self.fact_label(data.fact);
            formula.topic(own);
            let var = formula.count(data.most);
            formula.charge(var, data.weight);
            vars.push((var, own));
        }
        let mut rules = Vec::new();
        for Row { rule, sum, is_lazy } in std::mem::take(&mut self.rows) {
            let (mut excess, mut topic) = (oa_milp::Sum::from(sum.constant), sum.constant as u64);
            for &(fact, factor) in &sum.terms {
                excess += oa_milp::Sum::from(vars[fact].0) * factor as i32;
                topic = label((topic, vars[fact].1, factor));
            }
            match rule {
                Rule::Capacity(point, pool, supply, _) => formula.topic((point, pool, supply)),
                _ => formula.topic(topic),
            }
            if is_lazy {
                formula.lazily_at_most(excess, 0);
            } else {
                formula.at_most(excess, 0);
            }
            // A row that cannot fail is left out.
            if formula.row_count() > rules.len() {
                rules.push(rule);
            }
        }
        Encoded {
            formula,
            facts,
            rules,
        }
    }
}
