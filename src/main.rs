//! The `optimal-alloc` command.

fn main() -> std::process::ExitCode {
    optimal_alloc::run_command().into()
}
