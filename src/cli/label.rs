//! `optimal-alloc label`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use oa_lab::dataset::{MANIFEST, Scheduler};

use super::progress::Monitor;
use super::{Exit, Host, bytes, complain, counted, internal, positive, print, refusal, seconds};
use crate::{
    Budget, Diagnostic, LabelOptions, Labelling, Limit, Part, ShardFormat, label_observed,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Instance files, and folders to search for `.json` files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Write the data set to this folder, and resume from what it holds
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Label bank selection, not register allocation
    #[arg(long)]
    banks: bool,
    /// Add the exact extra cost of each other choice of bank, and of spilling or not
    #[arg(long)]
    regret: bool,
    /// Also choose the order of instructions, within their dependences
    #[arg(long, conflicts_with_all = ["banks", "regret"])]
    reorder: bool,
    /// Store a certificate of each bound, for `check` to confirm
    #[arg(long)]
    certify: bool,
    /// How to store the records
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// The work allowed for each search; a rerun gives the same records
    #[arg(long, value_name = "N", default_value = "100000")]
    effort: u64,
    /// Limit each search by time, not work; reruns may then differ
    #[arg(long, value_name = "SECONDS", conflicts_with = "effort")]
    #[arg(value_parser = seconds, allow_negative_numbers = true)]
    time_limit: Option<Duration>,
    /// The memory allowed for each search
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = bytes)]
    memory_limit: usize,
    /// Vary the solvers' choices
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// The source project of the instances that name none; all of a project goes to one split
    #[arg(long, value_name = "NAME", value_parser = project)]
    project: Option<String>,
    /// How many instances are labelled at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = positive)]
    jobs: Option<NonZeroUsize>,
    /// Label only part I of N, counted from 0 or from 1; the parts may share one `--out`
    #[arg(long, value_name = "I/N", value_parser = part, default_value = "0/1")]
    shard: Part,
    /// Label on the Dask cluster with this scheduler; only in the Python package's command
    #[arg(long, value_name = "ADDRESS")]
    scheduler: Option<String>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// One JSON object on each line
    #[default]
    Jsonl,
    /// The same columns, with the nested ones as JSON text
    Parquet,
    /// JSON Lines, and beside each shard its arrays for graph networks
    Npz,
}

fn part(text: &str) -> Result<Part, &'static str> {
    let numbers = text.split_once('/').and_then(|(number, count)| {
        number
            .trim()
            .parse::<u32>()
            .ok()
            .zip(count.trim().parse().ok())
    });
    let valid = numbers.filter(|&(number, count)| count > 0 && number <= count);
    valid
        .map(|(number, count)| Part { number, count })
        .ok_or("expected a part and the number of parts, such as 2/8")
}

fn project(name: &str) -> Result<String, &'static str> {
    Some(name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .ok_or("expected a name")
}

fn options(arguments: &Arguments, host: &Host) -> Result<LabelOptions, Diagnostic> {
    let mut options = LabelOptions::default();
    options.banks = arguments.banks;
    options.regret = arguments.regret;
    options.reorder = arguments.reorder;
    options.certify = arguments.certify;
    options.format = match arguments.format {
        Format::Jsonl => ShardFormat::Jsonl,
        Format::Parquet => ShardFormat::Parquet,
        Format::Npz => ShardFormat::Npz,
    };
    options.limit = arguments
        .time_limit
        .map_or(Limit::Effort(arguments.effort), Limit::Time);
    options.memory_limit = arguments.memory_limit;
    options.seed = arguments.seed;
    options.project = arguments.project.clone();
    options.jobs = arguments.jobs;
    options.part = arguments.shard;
    if let Some(address) = arguments.scheduler.clone() {
        let Some(connect) = host.connect else {
            let hint = "install the Python package with its `dask` extra, \
                        and use the command that comes with it";
            return Err(refusal("this executable cannot reach a Dask cluster", hint));
        };
        options.scheduler = Some(Scheduler { address, connect });
    }
    Ok(options)
}

pub fn run(arguments: &Arguments, host: &Host) -> Result<Exit, Diagnostic> {
    let (options, stop) = (options(arguments, host)?, Budget::default());
    let observer = Monitor::cancelling(&stop).into_observer();
    let labelling = label_observed(&arguments.paths, &arguments.out, &options, &stop, observer)?;
    if labelling.stopped {
        complain("stopped; the finished records are kept, and the same command resumes");
    } else {
        print(summary(&labelling, &arguments.out))?;
    }

    let reasons = labelling.left_out.iter().map(|file| &file.reason);
    let internal_errors = reasons.filter(|reason| reason.is_internal()).count();
    if internal_errors > 0 {
        let files = counted(internal_errors as u64, "file");
        return Err(internal(format!(
            "{files} got no record for that reason; see `left_out` in `{MANIFEST}`"
        )));
    }
    Ok(if labelling.stopped {
        Exit::Unknown
    } else if labelling.left_out.len() == labelling.files {
        Exit::BadInput
    } else {
        Exit::Success
    })
}

fn summary(labelling: &Labelling, out: &Path) -> String {
    let fates = [
        (labelling.labelled, "labelled"),
        (labelling.earlier, "labelled earlier"),
        (labelling.duplicates, "dropped as duplicates"),
        (labelling.of_other_parts, "for other shards"),
        (labelling.left_out.len(), "left out"),
    ];
    let fates = fates
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, fate)| format!("{count} {fate}"))
        .join(", ");
    let statuses = labelling
        .statuses
        .iter()
        .map(|(status, count)| format!(", {count} {status}"))
        .join("");
    let files = counted(labelling.files as u64, "file");
    let records = counted(labelling.records, "record");
    let others = if labelling.complete {
        ""
    } else {
        "; other parts are unfinished"
    };
    let certified = labelling
        .certified
        .map(|count| format!("; {count} certified"))
        .unwrap_or_default();
    format!(
        "{files}: {fates}\n{}: {records}{statuses}{certified}{others}",
        out.display()
    )
}
