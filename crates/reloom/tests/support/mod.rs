//! From CUDA source to kernels.

mod input;
mod nvcc;

use std::fs;
use std::path::Path;

pub use input::read;
pub use nvcc::ptx_file;
use reloom::Kernel;

/// The kernels of `source`, which may include the headers beside `path`.
pub fn build(path: &Path, source: &str, architecture: &str) -> Vec<Kernel> {
    let ptx = ptx_file(path, source, architecture);
    read(&ptx.to_string_lossy(), &fs::read(&ptx).unwrap())
}
