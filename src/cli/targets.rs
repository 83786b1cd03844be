//! `optimal-alloc targets`

use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;

use super::{Exit, print};
use crate::{BuiltinTarget, Diagnostic};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print this target as JSON, to read or to start your own from
    #[arg(value_name = "NAME", ignore_case = true, value_parser = builtin_target())]
    target: Option<BuiltinTarget>,
}

fn builtin_target() -> impl TypedValueParser<Value = BuiltinTarget> {
    PossibleValuesParser::new(BuiltinTarget::names())
        .try_map(|name| BuiltinTarget::named(&name).ok_or("no such target"))
}

pub fn run(arguments: &Arguments) -> Result<Exit, Diagnostic> {
    let targets = BuiltinTarget::all();
    let width = targets
        .iter()
        .map(|target| target.name.len())
        .max()
        .unwrap_or(0);
    match arguments.target {
        Some(target) => print(target.json.trim_end())?,
        None => print(
            targets
                .iter()
                .map(|target| format!("{:width$}  {}", target.name, target.summary()))
                .join("\n"),
        )?,
    }
    Ok(Exit::Success)
}
