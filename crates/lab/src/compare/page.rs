//! The report: one HTML page that needs no other file, and no script.

use std::path::Path;

use itertools::Itertools;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::comparison::{ComparedInstance, Comparison, REFERENCE};
use super::figures::{Excess, percent};
use super::plots::Plot;
use super::tables::{self, Table};
use super::trials::Trials;
use super::{groups, leads};
use crate::contest::benchmark::Benchmark;
use crate::contest::verdict::RunOutcome;

/// How many of each engine's losses are shown in full.
const WORST_CASES: usize = 3;

pub fn write(comparison: &Comparison, plots: &[Plot], trials: &Trials, out: &Path) -> String {
    let rules = trials.rules;
    let plots = plots
        .iter()
        .map(|plot| context! { title => plot.title, svg => markup(plot.svg.clone()) });
    let engines = 0..comparison.engines.len();
    let losers = engines
        .filter(|&engine| engine != REFERENCE)
        .map(|engine| worst_cases(comparison, engine, trials, out));
    let values = context! {
        banks => rules.banks,
        version => env!("CARGO_PKG_VERSION"),
        reference => comparison.engines[REFERENCE].as_str(),
        limit => rules.time_limit.as_secs_f64().to_string(),
        effort => rules.effort.map(|own| own.to_string()).unwrap_or_default(),
        threads => rules.threads.map_or(0, usize::from),
        reorder => rules.reorder,
        reserve => rules.reserve.clone().unwrap_or_default(),
        coverage => comparison.coverage(),
        contradictions => comparison.contradictions(),
        headline => tables::headline(comparison),
        ranking => groups::ranking(comparison),
        by_target => groups::by_target(comparison),
        by_size => groups::by_size(comparison),
        costs => tables::costs(comparison),
        plots => plots.collect_vec(),
        losers => losers.collect_vec(),
        troubles => troubles(comparison),
        instances => instances(comparison),
    };
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // The name's ending turns on HTML escaping.
    environment
        .render_named_str("report.html", include_str!("report.html"), values)
        .expect("the template is valid")
}

/// Whether the text has the frame of a report.
pub fn is_report(text: &str) -> bool {
    text.starts_with("<!doctype html>")
        && text.contains(" against the optimum</title>")
        && text.contains("<table id=\"headline\"")
        && text.trim_end().ends_with("</html>")
}

/// The plotting library has escaped the text in it.
fn markup(svg: String) -> Value {
    Value::from_safe_string(svg)
}

fn worst_cases(comparison: &Comparison, engine: usize, trials: &Trials, out: &Path) -> Value {
    let solved = comparison.excesses(engine);
    // Against the best allocation, not the bound: a weak bound leaves nothing better to show.
    let losses = solved
        .iter()
        .filter_map(|&(case, _)| Some((case, case.over_best(engine)?)));
    let losses = losses
        .filter(|(_, excess)| !excess.is_zero())
        .sorted_by(|a, b| b.1.compare(a.1))
        .collect_vec();
    let shown = losses
        .iter()
        .take(WORST_CASES)
        .map(|&(case, excess)| loss(case, engine, excess, trials));
    let lead = |&(case, excess): &(&ComparedInstance, Excess)| {
        context! {
            name => case.name(),
            excess => shown_excess(excess),
            link => leads::link(&case.path, out).unwrap_or_default(),
            command => leads::reduce_command(&case.path, &trials.contenders[engine], trials.rules).unwrap_or_default(),
        }
    };
    context! {
        leads => losses.iter().map(lead).collect_vec(),
        name => comparison.engines[engine].as_str(),
        solved => solved.len(),
        lost => losses.len(),
        cases => shown.collect_vec(),
    }
}

fn shown_excess(excess: Excess) -> String {
    if excess.bound == 0 {
        "missed 0".into()
    } else {
        percent(excess.ratio())
    }
}

fn loss(case: &ComparedInstance, engine: usize, excess: Excess, trials: &Trials) -> Value {
    let benchmark = Benchmark::read(&case.path, trials.rules).ok();
    let side = |(engine, role): (usize, &str)| {
        let (benchmark, contender) = (benchmark.as_ref()?, &trials.contenders[engine]);
        let solution = trials.solution(benchmark, contender)?;
        let chart = if trials.rules.banks {
            String::new()
        } else {
            solution.chart(&benchmark.instance).ok()?
        };
        Some(context! {
            name => contender.name.as_str(),
            role => role,
            cost => case.runs[engine].cost()?.to_string(),
            chart => markup(chart),
            listing => solution.listing(&benchmark.instance).ok()?,
        })
    };
    let best = case.runs.iter().position(|run| run.cost() == case.best());
    let role = if case.has_known_optimum() {
        "optimal"
    } else {
        "best known, not proved"
    };
    let sides = [(engine, "")]
        .into_iter()
        .chain(best.map(|best| (best, role)));
    context! {
        name => case.name(),
        cost => case.runs[engine].cost().unwrap_or_default().to_string(),
        best => case.best().unwrap_or_default().to_string(),
        bound => case.bound().to_string(),
        proved => case.has_known_optimum(),
        excess => shown_excess(excess),
        sides => sides.filter_map(side).collect_vec(),
    }
}

/// Whatever gave neither an allocation nor a proof that there is none.
fn troubles(comparison: &Comparison) -> Table {
    let mut table = vec![
        ["instance", "engine", "outcome", "detail"]
            .map(String::from)
            .into(),
    ];
    for case in &comparison.instances {
        table.extend(
            case.error
                .clone()
                .map(|error| vec![case.name(), String::new(), "unreadable".into(), error]),
        );
        for run in &case.runs {
            if !matches!(run.outcome, RunOutcome::Solved(_) | RunOutcome::Infeasible) {
                table.push(vec![
                    case.name(),
                    run.engine.clone(),
                    run.outcome.name().into(),
                    run.detail.clone(),
                ]);
            }
        }
    }
    table
}

fn instances(comparison: &Comparison) -> Table {
    let names = comparison.engines.iter().cloned();
    let headings = ["instance", "size", "optimum", "certified"]
        .map(String::from)
        .into_iter()
        .chain(names)
        .collect();
    let rows = comparison.readable().map(|case| {
        let optimum = match case.bound() {
            _ if case.is_infeasible() => "infeasible".into(),
            bound if case.has_known_optimum() => bound.to_string(),
            bound => format!("≥ {bound}"),
        };
        let costs = case.runs.iter().map(|run| {
            run.cost()
                .map_or(run.outcome.name().into(), |cost| cost.to_string())
        });
        let certified = if case.is_certified() { "yes" } else { "no" };
        [
            case.name(),
            case.size.to_string(),
            optimum,
            certified.into(),
        ]
        .into_iter()
        .chain(costs)
        .collect()
    });
    [headings].into_iter().chain(rows).collect()
}
