//! A solution of a round's model, whole or not.

use oa_certificate::format::{Cells, Measure, RouteId, Rule, StationId};
use oa_certificate::{Flaw, Sum};
use oa_core::program::Value;

use crate::focus::Focus;
use crate::model::Model;
use crate::network::NodeId;

/// A row is broken if it is over its limit by more.
pub const TOLERANCE: f64 = 1e-4;

pub struct Plan<'a> {
    pub model: &'a Model<'a>,
    /// For each fact. One that the model lacks is 0.
    pub values: Vec<f64>,
    pub is_whole: bool,
}

impl Plan<'_> {
    pub fn value(&self, sum: Result<Sum, Flaw>) -> Result<f64, Flaw> {
        let sum = sum?;
        let term =
            |&(fact, factor): &(usize, i64)| factor as f64 * self.values.get(fact).unwrap_or(&0.0);
        Ok(sum.constant as f64 + sum.terms.iter().map(term).sum::<f64>())
    }

    pub fn breaks(&self, rule: &Rule) -> Result<bool, Flaw> {
        Ok(self.value(self.model.checker.row(rule))? > TOLERANCE)
    }

    pub fn holds(&self, station: StationId, cells: Cells) -> Result<f64, Flaw> {
        self.value(self.model.checker.holds(station, cells))
    }

    pub fn written(&self, route: RouteId, cells: Cells) -> Result<f64, Flaw> {
        self.value(self.model.checker.written(route, cells))
    }

    /// How many copies a node has in each cell.
    pub fn copies(&self, focus: &Focus, value: Value, node: NodeId) -> Result<Vec<f64>, Flaw> {
        let (domain, station) = (focus.domains.of(value), self.model.station(value, node));
        let count = |cell: usize| {
            let cell = Cells::only(cell);
            let measure = match (focus.of(value).is_counted, cell.is_within(domain.numbered)) {
                (false, _) => Measure::First,
                (true, false) => Measure::FirstTwo,
                (true, true) => Measure::All,
            };
            self.value(self.model.checker.copies(station, cell, measure))
        };
        domain.all().iter().map(count).collect()
    }
}
