//! `optimal-alloc banks`

use std::num::NonZeroUsize;

use optimal_alloc::{BankEngine, BankOptions, select_banks_observed};

use super::{Exit, Refusal, answer};

#[derive(clap::Args)]
pub struct Arguments {
    /// How to select
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    engine: BankEngine,
    /// With `--engine greedy`: decide each instruction together with the next N - 1 [default: 1]
    #[arg(long, value_name = "N")]
    window: Option<NonZeroUsize>,
    #[command(flatten)]
    common: answer::Arguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit, Refusal> {
    if arguments.window.is_some() && arguments.engine != BankEngine::Greedy {
        return Err(Refusal::new(
            "only the `greedy` engine has a window",
            "add `--engine greedy`, or leave `--window` out",
        ));
    }
    let mut options = BankOptions::default();
    options.engine = arguments.engine;
    options.window = arguments.window.unwrap_or(options.window);
    answer::run(&arguments.common, None, move |instance: &_, budget: &_, observer: &mut dyn FnMut(&_)| {
        select_banks_observed(instance, &options, budget, observer)
    })
}
