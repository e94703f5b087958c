//! The `reloom` program.

use std::process::ExitCode;

/// Recovery makes many small allocations, and this makes them faster than the system does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    ExitCode::from(reloom_cli::run(std::env::args_os()))
}
