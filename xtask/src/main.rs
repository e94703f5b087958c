//! Tasks for reloom's developers: `cargo xtask --help`.

mod campaign;
mod cases;
mod catalogue;
mod gpu;
mod measure;
mod statistics;

use std::process::ExitCode;

use clap::Parser;

/// Tasks for reloom's developers.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compare random kernels, read and decompiled from each form of input, with their source's CPU build
    Campaign(campaign::Options),
    /// Add the digests of a CUDA toolkit's maths functions to the catalogue
    Catalogue(catalogue::Options),
    /// Hold reloom against an NVIDIA GPU
    #[command(subcommand)]
    Gpu(gpu::Comparison),
    /// Take one of the measurements that the docs give
    #[command(subcommand)]
    Measure(measure::Measurement),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Campaign(options) => campaign::run(&options).map(|summary| {
            print!("{summary}");
            ExitCode::from(u8::from(summary.total().wrong() > 0))
        }),
        Task::Catalogue(options) => catalogue::run(&options).map(|()| ExitCode::SUCCESS),
        Task::Gpu(comparison) => gpu::run(&comparison).map(|passed| ExitCode::from(u8::from(!passed))),
        Task::Measure(measurement) => measure::run(&measurement).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        // A diagnostic brings its own prefix.
        eprintln!("error: {}", format!("{error:#}").trim_start_matches("error: "));
        ExitCode::from(2)
    })
}
