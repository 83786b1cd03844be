//! The extension module under the Python package, which gives it its types. Only text crosses the
//! border.

mod arguments;
mod calling;
mod dask;
mod datasets;
mod questions;
mod solving;
mod tools;

use std::ffi::OsString;

use arguments::OwnCommand;
use calling::{InputError, InternalError};
use optimal_alloc::MeteredAllocator;
use optimal_alloc::cli::{self, Host};
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: MeteredAllocator = MeteredAllocator(std::alloc::System);

#[pyfunction]
fn run_command(py: Python, words: Vec<OsString>, command: OwnCommand) -> u8 {
    let host = Host {
        arguments: command.arguments(),
        program: command.python,
        code: command.code,
        connect: Some(dask::connect),
    };
    py.detach(|| cli::run(words, &host))
}

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::datasets::{label_files, label_one, lines, shards};
    #[pymodule_export]
    use super::questions::{capacity_count, capacity_table, explain, export, resolve, sweep};
    #[pymodule_export]
    use super::solving::{banks, check, solve};
    #[pymodule_export]
    use super::tools::{Batch, compare, import_functions, reduce};
    #[pymodule_export]
    use super::{InputError, InternalError, run_command};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        let error = module.py().get_type::<InternalError>();
        error.setattr("solution", module.py().None())?;
        error.setattr("result", module.py().None())
    }
}
