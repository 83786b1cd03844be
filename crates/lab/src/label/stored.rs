//! Other allocators' solutions in a record, such as those that `import` leaves of LLVM's.

use std::collections::BTreeSet;
use std::path::Path;

use oa_core::cost::Breakdown;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_host::stored::solution_beside;
use oa_solution::{Document, Solution, check};
use serde_json::value::to_raw_value;

use super::record::number;
use super::{Record, Settings};

/// The checker's price. A solution in the given order counts for any order too.
fn price(
    instance: &Instance,
    solution: &Solution,
    settings: &Settings,
) -> Result<Breakdown, String> {
    let problem = Problem {
        kind: settings.kind(),
        reorder: settings.reorder && solution.problem.reorder,
        ..Problem::default()
    };
    if solution.problem != problem {
        return Err("it answers another problem".into());
    }
    check(instance, solution).map_err(|fault| fault.to_string())
}

impl Record {
    /// Adds the checked solutions that lie beside the instance's file, and tells of those that fail.
    pub fn add_stored(
        &mut self,
        (path, instance): (&Path, &Instance),
        engines: &BTreeSet<String>,
        settings: &Settings,
        warn: &dyn Fn(String),
    ) -> Result<(), Diagnostic> {
        for engine in engines {
            let path = solution_beside(path, engine, settings.kind());
            if !path.is_file() {
                continue;
            }
            let priced = match Solution::read(instance, &path) {
                _ if self.heuristics.contains_key(engine) => Err("one of ours has its name".into()),
                Ok(own) if own.allocation.is_none() => {
                    self.heuristics.insert(engine.clone(), None);
                    continue;
                }
                Ok(own) => price(instance, &own, settings).map(|price| (own, price)),
                Err(error) => Err(error.summary()),
            };
            let (solution, breakdown) = match priced {
                Ok(priced) => priced,
                Err(fault) => {
                    warn(format!("{} was left out: {fault}", path.display()));
                    continue;
                }
            };
            let cost = number(breakdown.total());
            if self.status == Status::Infeasible.name() || Some(cost) < self.lower_bound {
                let error =
                    format!("the allocation of `{engine}`, of cost {cost}, refutes our proof");
                return Err(Diagnostic::internal(error));
            }
            let document = Document {
                instance,
                solution: &solution,
                breakdown: Some(breakdown),
            };
            let text = to_raw_value(&document).expect("a document has only string keys");
            self.heuristics.insert(engine.clone(), Some(cost));
            self.stored
                .get_or_insert_default()
                .insert(engine.clone(), text);
        }
        Ok(())
    }

    /// The best of the stored allocations, if the label is worse.
    pub fn better_stored(&self, instance: &Instance) -> Option<Solution> {
        let stored = self.stored.iter().flatten();
        let priced = stored.filter_map(|(engine, text)| Some((self.heuristics[engine]?, text)));
        let (cost, text) = priced.min_by(|a, b| a.0.total_cmp(&b.0))?;
        if self.cost.is_some_and(|own| own <= cost) {
            return None;
        }
        Solution::from_json(instance, text.get()).ok()
    }

    pub(super) fn verify_stored(
        &self,
        instance: &Instance,
        settings: &Settings,
    ) -> Result<(), String> {
        for (engine, text) in self.stored.iter().flatten() {
            let solution = Solution::from_json(instance, text.get()).map_err(|own| own.summary());
            let priced = solution.and_then(|own| price(instance, &own, settings));
            let priced = priced.map_err(|fault| format!("the solution of `{engine}`: {fault}"))?;
            let cost = number(priced.total());
            if self.heuristics.get(engine) != Some(&Some(cost)) {
                return Err(format!("the cost of `{engine}` is not its solution's"));
            }
        }
        Ok(())
    }
}
