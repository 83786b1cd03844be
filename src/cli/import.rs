//! `optimal-alloc import`

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::progress::Monitor;
use super::{Exit, Host, counted, plain, positive, print};
use crate::{Budget, Diagnostic, Import, ImportOptions, import_observed};

#[derive(clap::Args)]
pub struct Arguments {
    /// A C, C++ or OpenCL file, LLVM IR in a `.ll` or `.bc` file, or a `compile_commands.json`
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
    /// The project that the instances say they come from [default: for a compilation database, its
    /// sources' folder]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Files of a compilation database to compile at once [default: the cores]
    #[arg(long, value_name = "N", value_parser = positive)]
    jobs: Option<NonZeroUsize>,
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
    options.jobs = arguments.jobs;
    options.clang_arguments = arguments.clang.clone();
    options.executable = Some(host.executable());

    let Arguments { file, out, .. } = arguments;
    let observer = Monitor::default().into_observer();
    let import = import_observed(file, out, &options, &Budget::default(), observer)?;
    print(summary(&import, out))?;
    Ok(
        if import
            .functions
            .iter()
            .any(|own| own.internal_error.is_some())
        {
            Exit::InternalError
        } else {
            Exit::Success
        },
    )
}

fn summary(import: &Import, out: &Path) -> String {
    let functions = &import.functions;
    let written = functions
        .iter()
        .filter(|own| own.instance.is_some())
        .count();
    let (all, out) = (functions.len(), out.display());
    let mut lines = vec![format!("wrote {written} of {all} functions to {out}")];
    lines.extend(
        import
            .project
            .iter()
            .map(|own| plain(&format!("project: {own}"))),
    );
    if !import.failed_files.is_empty() {
        let files = counted(import.failed_files.len() as u64, "file");
        lines.push(format!("{files} left out"));
    }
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
