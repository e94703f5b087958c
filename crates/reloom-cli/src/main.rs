//! The `reloom` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(reloom_cli::run(std::env::args_os()))
}
