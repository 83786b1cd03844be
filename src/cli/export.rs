//! `optimal-alloc export`

use std::path::PathBuf;

use super::output::{check_writable, store};
use super::{Exit, Refusal, is_standard_stream, print, read_instance};
use crate::{Budget, ExportOptions, ModelFormat, export};

#[derive(clap::Args)]
pub struct Arguments {
    /// The instance file, or `-` for standard input
    instance: PathBuf,
    /// The file format
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: ModelFormat,
    /// Take registers away, such as `x9..x17,x24`
    #[arg(long, value_name = "REGISTERS")]
    reserve: Option<String>,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<Exit, Refusal> {
    let instance = read_instance(&arguments.instance)?;
    let file = arguments.output.as_ref().filter(|path| !is_standard_stream(path));
    file.into_iter().try_for_each(|path| check_writable(path, &arguments.instance))?;
    let mut options = ExportOptions::default();
    options.format = arguments.format;
    options.reserve.clone_from(&arguments.reserve);
    let model = export(&instance, &options, &Budget::default())?;
    file.map_or_else(|| print(&model), |path| store(path, &model))?;
    Ok(Exit::Success)
}
