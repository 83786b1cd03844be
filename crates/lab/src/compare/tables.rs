//! The tables: figures for each engine, and a row for each run.

use itertools::Itertools;
use oa_core::cost::{Breakdown, Cost};

use super::figures::{EngineScore, Excess, percent};
use super::{ComparedInstance, Comparison};
use crate::contest::EngineRun;

/// The first row holds the headings.
pub type Table = Vec<Vec<String>>;

fn kinds() -> [&'static str; 9] {
    Breakdown::default().parts().map(|(key, _)| key)
}

fn per_engine(
    comparison: &Comparison,
    cells: impl Fn(usize) -> Vec<(String, Option<String>)>,
) -> Table {
    let headings = ["engine".into()]
        .into_iter()
        .chain(cells(0).into_iter().map(|(heading, _)| heading));
    let rows = comparison.engines.iter().enumerate().map(|(engine, name)| {
        let cells = cells(engine)
            .into_iter()
            .map(|(_, cell)| cell.unwrap_or_else(|| "-".into()));
        [name.clone()].into_iter().chain(cells).collect()
    });
    [headings.collect()].into_iter().chain(rows).collect()
}

pub fn headline(comparison: &Comparison) -> Table {
    per_engine(comparison, |engine| {
        let score = EngineScore::new(comparison, engine);
        let count = |count: usize| Some(count.to_string());
        let cells = [
            ("solved", count(score.solved)),
            ("unsupported", count(score.unsupported)),
            ("invalid", count(score.invalid)),
            ("failed", count(score.failed)),
            ("optimal", score.optimal.map(percent)),
            ("total excess", score.total_excess.map(percent)),
            ("median", score.median_excess.map(percent)),
            ("worst", score.worst_excess.map(percent)),
            ("missed 0", count(score.missed_zero)),
            ("over best", score.over_best.map(percent)),
            ("overhead gap", score.overhead_gap.map(percent)),
            ("median s", score.median_seconds.map(|s| format!("{s:.3}"))),
            ("total s", score.total_seconds.map(|s| format!("{s:.2}"))),
        ];
        cells.map(|(heading, cell)| (heading.into(), cell)).into()
    })
}

pub fn costs(comparison: &Comparison) -> Table {
    per_engine(comparison, |engine| {
        let solved = comparison
            .runs(engine)
            .filter_map(EngineRun::breakdown)
            .collect_vec();
        let sum = |part: &dyn Fn(Breakdown) -> Cost| {
            (!solved.is_empty()).then(|| solved.iter().copied().map(part).sum::<Cost>().to_string())
        };
        let label = |key: &str| key.replace("cross_", "cross-").replace('_', " ");
        let kinds = kinds()
            .into_iter()
            .enumerate()
            .map(|(kind, key)| (label(key), sum(&|cost| cost.parts()[kind].1)));
        let first = [
            ("solved".into(), Some(solved.len().to_string())),
            ("total".into(), sum(&|cost| cost.total())),
        ];
        first.into_iter().chain(kinds).collect()
    })
}

/// Names to the left and figures to the right, with at least two spaces between columns.
pub fn aligned(table: &Table) -> String {
    let width = |column: usize| {
        table
            .iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let cell = |(column, text): (usize, &String)| match width(column) {
        width if column == 0 => format!("{text:<width$}"),
        width => format!("{text:>width$}"),
    };
    table
        .iter()
        .map(|row| row.iter().enumerate().map(cell).join("  "))
        .join("\n")
}

fn csv_headings() -> Vec<&'static str> {
    let first = [
        "instance",
        "size",
        "engine",
        "outcome",
        "proved",
        "cost",
        "bound",
        "optimum_known",
        "excess",
    ];
    [
        &first[..],
        &["excess_ratio"],
        &kinds(),
        &[
            "seconds",
            "peak_mib",
            "contradiction",
            "detail",
            "certified",
        ],
    ]
    .concat()
}

/// Whether the text has the columns of [`csv`], and no others, in every row.
pub fn is_csv(text: &str) -> bool {
    let (headings, first) = (csv_headings().join(","), text.split('\n').next());
    // A table that an earlier release wrote lacks the last column.
    (first == Some(&headings) || first == headings.strip_suffix(",certified"))
        && csv::Reader::from_reader(text.as_bytes())
            .records()
            .all(|record| record.is_ok())
}

pub fn csv(comparison: &Comparison) -> String {
    let headings = csv_headings();
    let mut records = vec![headings.iter().map(|&heading| heading.into()).collect_vec()];
    for case in &comparison.instances {
        if let Some(error) = &case.error {
            let mut record = vec![
                as_text(&case.name()),
                String::new(),
                String::new(),
                "unreadable".into(),
            ];
            record.resize(headings.len() - 2, String::new());
            record.extend([as_text(error), String::new()]);
            records.push(record);
        }
        records.extend((0..case.runs.len()).map(|engine| record(case, engine)));
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    records
        .iter()
        .try_for_each(|record| writer.write_record(record))
        .expect("the records are equally long");
    String::from_utf8(writer.into_inner().expect("memory can be written"))
        .expect("the fields are text")
}

fn record(case: &ComparedInstance, engine: usize) -> Vec<String> {
    let run = &case.runs[engine];
    let number = |cost: Option<Cost>| cost.map(|cost| cost.to_string()).unwrap_or_default();
    let yes = |is_so: bool| if is_so { "yes" } else { "no" }.to_owned();
    let bound = (!case.is_infeasible()).then(|| case.bound());
    let difference = run.cost().zip(bound).map(|(cost, bound)| {
        let distance = Cost::from_thousandths(cost.thousandths().abs_diff(bound.thousandths()));
        format!("{}{distance}", if cost < bound { "-" } else { "" })
    });
    let ratio = case
        .excess(engine)
        .map(Excess::ratio)
        .filter(|ratio| ratio.is_finite());
    let mut record = vec![
        as_text(&case.name()),
        case.size.to_string(),
        as_text(&run.engine),
        run.outcome.name().into(),
        yes(run.is_proved),
        number(run.cost()),
        number(bound),
        yes(case.has_known_optimum()),
        difference.unwrap_or_default(),
        ratio.map(|ratio| format!("{ratio:.6}")).unwrap_or_default(),
    ];
    record.extend(
        (0..kinds().len()).map(|kind| number(run.breakdown().map(|cost| cost.parts()[kind].1))),
    );
    record.extend([
        format!("{:.4}", run.seconds),
        run.peak_kib
            .map(|kib| format!("{:.1}", kib as f64 / 1024.0))
            .unwrap_or_default(),
        yes(case.contradiction(engine).is_some()),
        as_text(&run.detail),
        yes(case.is_certified()),
    ]);
    record
}

/// An apostrophe stops a spreadsheet from taking the text for a formula, a number or a date.
fn as_text(text: &str) -> String {
    let bare = text.trim();
    let is_number = bare.parse::<f64>().is_ok()
        || (bare.contains(|c: char| c.is_ascii_digit())
            && bare.chars().all(|c| "0123456789 .,:/-%$".contains(c)));
    let is_misread = is_number || bare.starts_with(['=', '+', '-', '@', '\'']);
    format!("{}{text}", if is_misread { "'" } else { "" })
}
