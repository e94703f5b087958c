//! What the comparisons need of a GPU, and how they make code for one.

use std::fs;
use std::process::Command;

use reloom::Launch;
use reloom_toolchain::NVCC;

use crate::Result;

pub trait Device {
    /// Such as 80, for sm_80.
    fn generation(&self) -> u32;

    /// The contents of each buffer after one launch of a cubin's kernel.
    fn run(&self, cubin: &[u8], symbol: &str, launch: &Launch) -> Result<Vec<Vec<u8>>>;

    /// The seconds that a launch takes with each of two cubins.
    fn time(&self, cubins: [&[u8]; 2], symbol: &str, launch: &Launch) -> Result<[f64; 2]>;
}

/// Makes a cubin with the ptxas that is beside nvcc.
pub fn assemble(ptx: &[u8], generation: u32) -> Result<Vec<u8>> {
    let nvcc = NVCC.find().ok_or(format!("nvcc was not found; install it with: {}", NVCC.install))?;
    let folder = tempfile::tempdir()?;
    let (input, cubin) = (folder.path().join("kernel.ptx"), folder.path().join("kernel.cubin"));
    fs::write(&input, ptx)?;
    let mut ptxas = Command::new(nvcc.with_file_name("ptxas"));
    let output = ptxas.arg(format!("-arch=sm_{generation}")).arg(input).arg("-o").arg(&cubin).output()?;
    if !output.status.success() {
        return Err(format!("ptxas failed: {}", String::from_utf8_lossy(&output.stderr).trim_end()).into());
    }
    Ok(fs::read(cubin)?)
}

/// The contents of each buffer after the executor has run a kernel.
pub fn execute(kernel: &reloom::Kernel, launch: &Launch) -> Result<Vec<Vec<u8>>> {
    let buffers = reloom::run(kernel, launch, &Default::default())?.buffers;
    buffers.iter().map(|it| Ok(it.as_ref().ok_or("a GPU cannot hold an unbounded buffer")?.bytes().to_vec())).collect()
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}
