//! `optimal-alloc resolve`

use std::path::PathBuf;

use super::{Exit, print, read_instance};
use crate::{Budget, Diagnostic, ResolveOptions, resolve};

#[derive(clap::Args)]
pub struct Arguments {
    /// The instance file, or `-` for standard input
    instance: PathBuf,
    /// Take registers away, such as `x9..x17,x24`
    #[arg(long, value_name = "REGISTERS")]
    reserve: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<Exit, Diagnostic> {
    let instance = read_instance(&arguments.instance)?;
    let mut options = ResolveOptions::default();
    options.reserve = Some(arguments.reserve.join(","));
    print(resolve(&instance, &options, &Budget::default())?)?;
    Ok(Exit::Success)
}
