//! Tasks for reloom's developers: `cargo xtask --help`.

mod campaign;

use std::process::ExitCode;

use clap::Parser;

/// Tasks for reloom's developers.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compare random kernels, read and decompiled from each form of input, with their source's CPU build
    Campaign(campaign::Options),
}

fn main() -> ExitCode {
    let Task::Campaign(options) = Task::parse();
    match campaign::run(&options) {
        Ok(summary) => {
            print!("{summary}");
            ExitCode::from(u8::from(summary.total().wrong() > 0))
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
