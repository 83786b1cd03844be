//! `optimal-alloc sweep`

use std::path::PathBuf;
use std::time::Instant;

use oa_host::output::{FileGuard, is_standard_stream, store};

use super::limits::Limits;
use super::progress::Monitor;
use super::{Exit, json_text, plain_lines, print, read_instance_within, refusal, sound};
use crate::{Budget, Diagnostic, Status, SweepOptions, plot_curve, sweep_observed};

#[derive(clap::Args)]
#[command(mut_arg("time_limit", |limit| {
    limit.default_value("10").help("The limit for each number of registers")
}))]
pub struct Arguments {
    /// The instance file, or `-` for standard input
    instance: PathBuf,
    /// The register file to shrink, from its last register down
    #[arg(long, value_name = "REGFILE")]
    file: String,
    /// The fewest registers to try
    #[arg(long, value_name = "N", default_value_t)]
    from: u32,
    /// The most registers to try [default: all]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
    /// Take registers away, such as `x9..x17,x24`
    #[arg(long, value_name = "REGISTERS")]
    reserve: Vec<String>,
    /// Also choose the order of instructions, within their dependences
    #[arg(long)]
    reorder: bool,
    #[command(flatten)]
    limits: Limits,
    /// Print the curve as JSON
    #[arg(long)]
    json: bool,
    /// Also draw the curve in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<Exit, Diagnostic> {
    let start = Instant::now();
    let instance = read_instance_within(&arguments.instance, &arguments.limits.budget())?;
    if let Some(path) = &arguments.svg {
        if is_standard_stream(path) {
            let hint = "name one, such as `curve.svg`";
            return Err(refusal("`--svg` needs a file of its own", hint));
        }
        FileGuard::reading(&arguments.instance, &instance).claim(path)?;
    }
    let mut options = SweepOptions::default();
    options.from = arguments.from;
    options.to = arguments.to;
    options.reserve = Some(arguments.reserve.join(","));
    options.reorder = arguments.reorder;
    options.limit = arguments.limits.limit();
    options.memory_limit = arguments.limits.memory_limit;
    options.time_spent = start.elapsed();

    let stop = Budget::default();
    let observer = Monitor::cancelling(&stop).into_observer();
    let curve = sweep_observed(instance, &arguments.file, &options, &stop, observer)?;
    let drawn = arguments
        .svg
        .as_ref()
        .map(|path| store(path, &plot_curve(&curve)));
    print(if arguments.json {
        json_text(&curve)
    } else {
        plain_lines(&curve)
    })?;
    sound(curve.internal_error.as_deref())?;
    drawn.transpose()?;
    let widest = curve.stretches.last();
    Ok(widest
        .map_or(Status::Unknown, |widest| widest.status)
        .into())
}
