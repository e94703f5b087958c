//! The measurements behind the figures in the docs.

mod matmul;
mod mutants;
mod page;
mod proofs;
mod races;
mod rolled;
mod translation;

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
#[command(after_help = "Times count only in a release build: cargo run --release -p xtask -- measure ...")]
pub enum Measurement {
    /// Time a tiled matrix product in the executor against the plain C loop
    Matmul,
    /// Count the one-fault mutants that `check` misses when it has no launch file
    Mutants {
        /// Folders that each hold NAME.json beside NAME.ptx or NAME.cu
        #[arg(required = true, value_name = "FOLDER")]
        folders: Vec<PathBuf>,
    },
    /// Time a page of `reloom view` in headless Chromium
    Page {
        /// The page [default: one of 20,000 instructions, and one of 1,000 kernels]
        #[arg(value_name = "PAGE.html")]
        page: Option<PathBuf>,
    },
    /// Count the answers that are proved, and rank the causes of the rest
    Proofs {
        /// Build each answer with nvcc, and count the proofs of `check`
        #[arg(long)]
        rebuilt: bool,
        /// Files, or folders of PTX and cubins
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<PathBuf>,
    },
    /// Count the races that `run` finds in right kernels and in those that lose a barrier, and time that
    Races {
        /// Folders that each hold NAME.json beside NAME.ptx or NAME.cu
        #[arg(required = true, value_name = "FOLDER")]
        folders: Vec<PathBuf>,
    },
    /// Count the instructions of rolled PTX against those of nvcc's
    Rolled {
        /// PTX that nvcc made
        #[arg(required = true, value_name = "FILE.ptx")]
        files: Vec<PathBuf>,
    },
    /// Compare the code and the time of `translate` with clang's
    Translation {
        /// Translate machine code, not PTX
        #[arg(long)]
        cubin: bool,
        /// Folders with `.cu` files, in them or one level below
        #[arg(required = true, value_name = "FOLDER")]
        folders: Vec<PathBuf>,
    },
}

pub fn run(measurement: &Measurement) -> Result<()> {
    match measurement {
        Measurement::Matmul => matmul::run(),
        Measurement::Mutants { folders } => mutants::run(folders),
        Measurement::Page { page } => page::run(page.as_deref()),
        Measurement::Proofs { rebuilt, inputs } => proofs::run(inputs, *rebuilt),
        Measurement::Races { folders } => races::run(folders),
        Measurement::Rolled { files } => rolled::run(files),
        Measurement::Translation { cubin, folders } => translation::run(folders, *cubin),
    }
}
