//! What the comparisons need of a GPU, and how they make code for one.

use anyhow::{Context, Result};
use reloom::Launch;

pub trait Device {
    /// Such as 80, for sm_80.
    fn generation(&self) -> u32;

    /// The contents of each buffer after one launch of a cubin's kernel.
    fn run(&self, cubin: &[u8], symbol: &str, launch: &Launch) -> Result<Vec<Vec<u8>>>;

    /// The seconds that a launch takes with each of two cubins.
    fn time(&self, cubins: [&[u8]; 2], symbol: &str, launch: &Launch) -> Result<[f64; 2]>;
}

pub fn assemble(ptx: &[u8], generation: u32) -> Result<Vec<u8>> {
    Ok(reloom_toolchain::assemble_ptx(ptx, &format!("sm_{generation}"))?)
}

/// The contents of each buffer after the executor has run a kernel.
pub fn execute(kernel: &reloom::Kernel, launch: &Launch) -> Result<Vec<Vec<u8>>> {
    let buffers = reloom::run(kernel, launch, &Default::default())?.buffers;
    buffers
        .iter()
        .map(|it| Ok(it.as_ref().context("a GPU cannot hold an unbounded buffer")?.bytes().to_vec()))
        .collect()
}
