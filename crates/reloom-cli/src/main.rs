//! The `reloom` program.

use std::process::ExitCode;

use mimalloc::MiMalloc;
use reloom_memory::Allocator;

/// Recovery makes many small allocations, and this makes them faster than the system does.
#[global_allocator]
static ALLOCATOR: Allocator<MiMalloc> = Allocator(MiMalloc);

fn main() -> ExitCode {
    ExitCode::from(reloom_cli::run(std::env::args_os()))
}
