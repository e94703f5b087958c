//! Holds reloom against an NVIDIA GPU. It needs the driver, nvcc and nvdisasm; `docs/gpu.md` has the details.
//!
//! `cargo run --release -p reloom --example gpu -- kernels [--from ptx|cubin] FOLDER...`
//!
//! `cargo run --release -p reloom --example gpu -- opcodes`

#[path = "../../tests/support/accuracy.rs"]
mod accuracy;
mod cases;
mod device;
mod driver;
mod host;
mod instructions;
mod kernels;
#[path = "../../tests/support/opcodes.rs"]
mod opcodes;
#[cfg(test)]
mod tests;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use cases::From;
use driver::Gpu;

const USAGE: &str = "usage: gpu kernels [--from ptx|cubin] FOLDER...\n       gpu opcodes";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Whether the comparison passed.
fn compare(arguments: &[&str], report: &mut dyn Write) -> Result<bool> {
    let (from, folders) = match arguments {
        ["opcodes"] => return instructions::compare(&Gpu::open()?, opcodes::INSTRUCTIONS, report),
        ["kernels", "--from", "cubin", folders @ ..] => (From::Cubin, folders),
        ["kernels", "--from", "ptx", folders @ ..] | ["kernels", folders @ ..] => (From::Ptx, folders),
        _ => return Err(USAGE.into()),
    };
    if folders.is_empty() || folders.iter().any(|it| it.starts_with('-')) {
        return Err(USAGE.into());
    }
    let cases = cases::find(&folders.iter().map(PathBuf::from).collect::<Vec<_>>())?;
    kernels::compare(&Gpu::open()?, &cases, from, report)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
    match compare(&arguments.iter().map(String::as_str).collect::<Vec<_>>(), &mut stdout()) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("error: {}", error.to_string().trim_start_matches("error: "));
            ExitCode::from(2)
        }
    }
}
