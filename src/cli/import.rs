//! `optimal-alloc import`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::progress::Monitor;
use super::{Exit, Host, plain, print};
use crate::{Budget, Diagnostic, ImportOptions, ImportedFunction, import_observed};

#[derive(clap::Args)]
pub struct Arguments {
    /// A C or OpenCL file, or LLVM IR in a `.ll` or `.bc` file
    file: PathBuf,
    /// Compile for this machine, such as `aarch64-linux-gnu` [default: clang's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Write the instances, and LLVM's allocations of them, to this folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write instances of bank selection, from GlobalISel on AArch64
    #[arg(long)]
    banks: bool,
    /// Also write LLVM's dependences, for `solve --reorder`
    #[arg(long, conflicts_with = "banks")]
    reorder: bool,
    /// What to minimise: `speed`, `size`, or the costs in a JSON file
    #[arg(long, value_name = "COSTS", default_value = "speed")]
    cost: PathBuf,
    /// The project that the instances say they come from
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// More arguments for clang, which starts with `-O2`
    #[arg(last = true, value_name = "CLANG ARGUMENTS")]
    clang: Vec<OsString>,
}

pub fn run(arguments: &Arguments, host: &Host) -> Result<Exit, Diagnostic> {
    let mut options = ImportOptions::default();
    options.target = arguments.target.clone();
    options.banks = arguments.banks;
    options.reorder = arguments.reorder;
    options.cost = arguments.cost.clone();
    options.project = arguments.project.clone();
    options.clang_arguments = arguments.clang.clone();
    options.executable = Some(host.executable());

    let Arguments { file, out, .. } = arguments;
    let observer = Monitor::default().into_observer();
    let functions = import_observed(file, out, &options, &Budget::default(), observer)?.functions;
    print(summary(&functions, out))?;
    Ok(
        if functions.iter().any(|own| own.internal_error.is_some()) {
            Exit::InternalError
        } else {
            Exit::Success
        },
    )
}

fn summary(functions: &[ImportedFunction], out: &Path) -> String {
    let written = functions
        .iter()
        .filter(|own| own.instance.is_some())
        .count();
    let (all, out) = (functions.len(), out.display());
    let mut lines = vec![format!("wrote {written} of {all} functions to {out}")];
    let solutions = || functions.iter().flat_map(|function| &function.solutions);
    for engine in solutions().map(|solution| &solution.engine).unique() {
        let own = solutions().filter(|solution| solution.engine == *engine);
        let obstacles = own
            .filter_map(|solution| solution.obstacle.as_ref())
            .counts();
        let checked = written - obstacles.values().sum::<usize>();
        lines.push(format!("{engine}: {checked} checked solutions"));
        for (obstacle, count) in obstacles.into_iter().sorted() {
            lines.push(plain(&format!("  {count} left out, because of {obstacle}")));
        }
    }
    lines.join("\n")
}
