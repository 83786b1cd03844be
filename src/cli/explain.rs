//! `optimal-alloc explain`

use std::path::PathBuf;

use super::limits::Limits;
use super::{
    Exit, json_text, plain_lines, print, progress, read_instance_within, read_solution_within,
    sound,
};
use crate::{Diagnostic, ExplainOptions, explain};

#[derive(clap::Args)]
pub struct Arguments {
    /// The instance file, or `-` for standard input
    instance: PathBuf,
    /// Take registers away, such as `x9..x17,x24`
    #[arg(long, value_name = "REGISTERS")]
    reserve: Vec<String>,
    /// Keep a value in a place, such as `x=r3`
    #[arg(long, value_name = "VALUE=PLACE")]
    pin: Vec<String>,
    /// Keep a value out of memory
    #[arg(long, value_name = "VALUE")]
    no_spill: Vec<String>,
    /// Also choose the order of instructions, within their dependences
    #[arg(long)]
    reorder: bool,
    /// Say instead where this solution loses to the best, by value and by block
    #[arg(long, value_name = "SOLUTION", conflicts_with_all = ["reserve", "reorder", "pin", "no_spill"])]
    against: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
    /// Print the explanation as JSON, with each conflict as an instance of its own
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit, Diagnostic> {
    let budget = arguments.limits.budget();
    let instance = read_instance_within(&arguments.instance, &budget)?;
    let mut options = ExplainOptions::default();
    options.reserve = Some(arguments.reserve.join(","));
    (options.pins, options.no_spill) = (arguments.pin.clone(), arguments.no_spill.clone());
    options.reorder = arguments.reorder;
    if let Some(path) = &arguments.against {
        options.against = Some(read_solution_within(&instance, path, "--against", &budget)?);
    }
    progress::cancel_on_interruption(budget.clone());
    let bar = progress::bar(None);
    let explanation = explain(instance, &options, &budget)?;
    drop(bar);
    print(if arguments.json {
        json_text(&explanation)
    } else {
        plain_lines(&explanation)
    })?;
    sound(explanation.internal_error.as_deref())?;
    Ok(explanation.status.into())
}
