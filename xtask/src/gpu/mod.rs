//! Holds reloom against an NVIDIA GPU. It needs the driver, nvcc and nvdisasm; `docs/gpu.md` has the details.

#[path = "../../../crates/reloom/tests/support/accuracy.rs"]
mod accuracy;
mod build;
mod device;
mod driver;
mod host;
mod instructions;
mod kernels;
#[path = "../../../crates/reloom/tests/support/opcodes.rs"]
mod opcodes;
#[cfg(test)]
mod tests;

use std::io::stdout;
use std::path::PathBuf;

use anyhow::Result;
use build::Form;
use clap::Subcommand;
use driver::Gpu;

#[derive(Subcommand)]
pub enum Comparison {
    /// Compare the results and the times of rebuilt kernels with those of their originals
    Kernels {
        /// What is decompiled
        #[arg(long, default_value = "ptx")]
        from: Form,
        /// Folders with sources and launch files, in them or one level below
        #[arg(required = true, value_name = "FOLDER")]
        folders: Vec<PathBuf>,
    },
    /// Compare the executor with the GPU on each opcode test
    Opcodes,
}

/// Whether the comparison passed.
pub fn run(comparison: &Comparison) -> Result<bool> {
    match comparison {
        Comparison::Kernels { from, folders } => {
            let cases = build::find(folders)?;
            kernels::compare(&Gpu::open()?, &cases, *from, &mut stdout())
        }
        Comparison::Opcodes => instructions::compare(&Gpu::open()?, opcodes::INSTRUCTIONS, &mut stdout()),
    }
}
