//! `optimal-alloc solve`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use optimal_alloc::{BankEngine, Engine, Options, SatSolver, solve_observed};

use super::{Exit, Refusal, answer, banks, positive};

#[derive(clap::Args)]
pub struct Arguments {
    /// How to search
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    engine: Engine,
    /// The SAT solver of the `sat` and `auto` engines
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    sat_solver: SatSolver,
    /// Take registers away, such as `x9..x17,x24`
    #[arg(long, value_name = "REGISTERS")]
    reserve: Option<String>,
    /// Select banks with this engine first, and keep each operand in those
    #[arg(long, value_name = "ENGINE", value_enum, ignore_case = true)]
    banks_first: Option<BankEngine>,
    /// With `--banks-first greedy`: decide each instruction together with the next N - 1 [default: 1]
    #[arg(long, value_name = "N", value_parser = positive, requires = "banks_first")]
    window: Option<NonZeroUsize>,
    /// Vary the solvers' choices
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    #[command(flatten)]
    common: answer::Arguments,
    /// Also draw the registers over time, in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<Exit, Refusal> {
    let mut options = Options::default();
    options.engine = arguments.engine;
    options.sat_solver = arguments.sat_solver;
    options.banks_first = arguments.banks_first.map(|engine| banks::options(engine, arguments.window)).transpose()?;
    options.seed = arguments.seed;
    options.reserve.clone_from(&arguments.reserve);
    answer::run(
        &arguments.common,
        arguments.svg.as_ref(),
        move |instance: &_, budget: &_, observer: &mut dyn FnMut(&_)| {
            solve_observed(instance, &options, budget, observer)
        },
    )
}
