//! `optimal-alloc solve`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::{Exit, answer, banks, positive, read_solution_within};
use crate::{BankEngine, Budget, Diagnostic, Engine, Instance, Options, SatSolver, solve_observed};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// How to search
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    engine: Engine,
    /// The SAT solver of the `sat` and `auto` engines
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    sat_solver: SatSolver,
    /// Take registers away, such as `x9..x17,x24`
    #[arg(long, value_name = "REGISTERS")]
    reserve: Vec<String>,
    /// Keep a value in a place, such as `x=r3`, and show what that costs
    #[arg(long, value_name = "VALUE=PLACE")]
    pin: Vec<String>,
    /// Keep a value out of memory, and show what that costs
    #[arg(long, value_name = "VALUE")]
    no_spill: Vec<String>,
    /// Find the fewest registers of this file that need no spill, then the least cost with those
    #[arg(long, value_name = "REGFILE", alias = "minimize")]
    minimise: Option<String>,
    /// Also choose the order of each block's instructions, within their dependences
    #[arg(long)]
    reorder: bool,
    /// Select banks with this engine first, and keep each operand in those
    #[arg(long, value_name = "ENGINE", value_enum, ignore_case = true)]
    banks_first: Option<BankEngine>,
    /// With `--banks-first greedy`: decide each instruction together with the next N - 1 [default:
    /// 1]
    #[arg(long, value_name = "N", value_parser = positive, requires = "banks_first")]
    window: Option<NonZeroUsize>,
    /// Vary the solvers' choices
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// Use at most so many threads [default: the machine's]
    #[arg(long, value_name = "N", value_parser = positive)]
    threads: Option<NonZeroUsize>,
    /// Begin from this solution's allocation; `-` is standard input
    #[arg(long, value_name = "SOLUTION")]
    start: Option<PathBuf>,
    /// Stop once the cost is proved to be within so many percent of the optimum
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
    gap: f64,
    #[command(flatten)]
    common: answer::Arguments,
    /// Also draw the registers over time, in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text
        .trim()
        .trim_end_matches('%')
        .trim_end()
        .parse::<f64>()
        .ok()
        .filter(|percent| (0.0..=100.0).contains(percent));
    percent
        .map(|percent| percent / 100.0)
        .ok_or("expected a percentage from 0 to 100, such as 2.5")
}

pub fn run(arguments: &Arguments) -> Result<Exit, Diagnostic> {
    let mut options = Options::default();
    options.engine = arguments.engine;
    options.sat_solver = arguments.sat_solver;
    options.banks_first = arguments
        .banks_first
        .map(|engine| banks::options(engine, arguments.window))
        .transpose()?;
    (options.seed, options.threads, options.gap) =
        (arguments.seed, arguments.threads, arguments.gap);
    let start = arguments.start.clone();
    options.reserve = Some(arguments.reserve.join(","));
    (options.pins, options.no_spill) = (arguments.pin.clone(), arguments.no_spill.clone());
    options.minimise = arguments.minimise.clone();
    options.reorder = arguments.reorder;
    options.certify = arguments.common.certificate.is_some();
    answer::run(
        &arguments.common,
        answer::Extras {
            start: arguments.start.as_deref(),
            chart: arguments.svg.as_deref(),
        },
        move |instance: &Instance, budget: &Budget, observer: &mut dyn FnMut(&_)| {
            if let Some(path) = start {
                options.start = Some(read_solution_within(instance, &path, "--start", budget)?);
            }
            solve_observed(instance, &options, budget, observer)
        },
    )
}
