//! `optimal-alloc banks`

use std::num::NonZeroUsize;

use oa_search::watch::selecting_banks;

use super::{Exit, answer, positive, refusal};
use crate::{BankEngine, BankOptions, Diagnostic};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// How to select
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    engine: BankEngine,
    /// With `--engine greedy`: decide each instruction together with the next N - 1 [default: 1]
    #[arg(long, value_name = "N", value_parser = positive)]
    window: Option<NonZeroUsize>,
    #[command(flatten)]
    common: answer::Arguments,
}

pub fn options(
    engine: BankEngine,
    window: Option<NonZeroUsize>,
) -> Result<BankOptions, Diagnostic> {
    if window.is_some() && engine != BankEngine::Greedy {
        return Err(refusal(
            "only the `greedy` engine has a window",
            "choose `greedy`, or leave `--window` out",
        ));
    }
    let mut options = BankOptions::default();
    options.engine = engine;
    options.window = window.unwrap_or(options.window);
    Ok(options)
}

pub fn run(arguments: &Arguments) -> Result<Exit, Diagnostic> {
    let mut options = options(arguments.engine, arguments.window)?;
    options.certify = arguments.common.certificate.is_some();
    answer::run(
        &arguments.common,
        answer::Extras::default(),
        selecting_banks(options),
    )
}
