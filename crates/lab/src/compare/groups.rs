//! The figures on parts of the instances, on which engines compare more fairly.

use itertools::Itertools;

use super::figures::{EngineScore, percent};
use super::tables::{self, Table};
use super::{ComparedInstance, Comparison};

/// In lines of code. Each class reaches up to the next.
const SIZE_CLASSES: [usize; 5] = [0, 20, 50, 200, 1000];

impl Comparison {
    fn of<'a>(&self, instances: impl IntoIterator<Item = &'a ComparedInstance>) -> Self {
        Self {
            engines: self.engines.clone(),
            instances: instances.into_iter().cloned().collect(),
            stopped: self.stopped,
        }
    }

    /// The scores on the instances that every engine solved, the least total excess first. An engine
    /// that solved nothing is left out, since it would leave no instance.
    pub fn ranking(&self) -> Vec<EngineScore> {
        let has_solved = |&engine: &usize| self.runs(engine).any(|run| run.cost().is_some());
        let engines = (0..self.engines.len()).filter(has_solved).collect_vec();
        let is_common =
            |case: &&ComparedInstance| engines.iter().all(|&own| case.runs[own].cost().is_some());
        let common = self.of(self.readable().filter(is_common));
        if common.instances.is_empty() {
            return Vec::new();
        }
        let total = |&engine: &usize| -> u128 {
            common.excesses(engine).iter().map(|own| own.1.cost).sum()
        };
        let ranked = engines.iter().copied().sorted_by_cached_key(total);
        ranked
            .map(|engine| EngineScore::new(&common, engine))
            .collect()
    }
}

pub fn ranking(comparison: &Comparison) -> Table {
    let headings = [
        "engine",
        "instances",
        "optimal",
        "total excess",
        "median",
        "over best",
    ];
    let mut table = vec![headings.map(String::from).to_vec()];
    for score in comparison.ranking() {
        let shares = [
            score.optimal,
            score.total_excess,
            score.median_excess,
            score.over_best,
        ];
        let shares = shares.map(|own| own.map_or("-".into(), percent));
        table.push(
            [score.engine, score.solved.to_string()]
                .into_iter()
                .chain(shares)
                .collect(),
        );
    }
    table
}

pub fn by_target(comparison: &Comparison) -> Table {
    split(comparison, "target", |case| (0, case.target.clone()))
}

pub fn by_size(comparison: &Comparison) -> Table {
    split(comparison, "lines", |case| {
        let next = SIZE_CLASSES.partition_point(|&least| least <= case.size);
        let least = SIZE_CLASSES[next - 1];
        match SIZE_CLASSES.get(next) {
            Some(end) => (least, format!("{least} to {}", end - 1)),
            None => (least, format!("{least} or more")),
        }
    })
}

/// The headline's rows for each group, which has a rank and a name.
fn split(
    comparison: &Comparison,
    heading: &str,
    group: impl Fn(&ComparedInstance) -> (usize, String),
) -> Table {
    let headings = tables::headline(comparison).swap_remove(0);
    let mut table = vec![[vec![heading.into(), "instances".into()], headings].concat()];
    let groups = comparison.readable().into_group_map_by(|case| group(case));
    for ((_, name), cases) in groups.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
        let first = vec![name, cases.len().to_string()];
        let rows = tables::headline(&comparison.of(cases)).into_iter().skip(1);
        table.extend(rows.map(|row| [first.clone(), row].concat()));
    }
    table
}
