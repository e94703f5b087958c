//! `reloom._native`. It passes plain values, and the Python sources give them their shape.
//!
//! Every call that does real work releases the GIL.

mod dataset;
mod errors;
mod kernels;

use std::alloc::System;
use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use reloom_memory::Allocator;

/// For the command. It leaves a Python program that only calls the library as it is.
#[global_allocator]
static ALLOCATOR: Allocator<System> = Allocator(System);

/// Runs the `reloom` command and gives its exit status.
#[pyfunction]
fn command(py: Python, words: Vec<OsString>) -> u8 {
    py.detach(|| reloom_cli::run(words))
}

#[pyfunction]
fn set_tool_folders(folders: Vec<PathBuf>) {
    reloom::set_tool_folders(folders);
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::dataset::{Scorer, infer_schema, predict_row};
    #[pymodule_export]
    use super::kernels::{Input, Kernel, check, compile, decompile, diff, run, translate};
    #[pymodule_export]
    use super::{command, set_tool_folders};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
