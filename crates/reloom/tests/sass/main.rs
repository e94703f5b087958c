//! SASS from ptxas behaves as the PTX that it was made from, in every form that it is stored in.

mod atomics;
mod calls;
mod containers;
mod cooperative;
mod divisions;
mod inline;
mod instructions;
mod kernels;
mod libraries;
mod listings;
#[path = "../support/opcodes.rs"]
mod opcodes;
mod races;
mod reading;
mod rolled;
mod round_trip;
mod source_map;
mod spills;
mod texts;

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use reloom::{Input, Kernel};
use reloom_toolchain::NVCC;

static KERNELS_PTX: LazyLock<String> = LazyLock::new(|| {
    let ptx = reloom_toolchain::compile_cuda(include_bytes!("kernels.cu"), Path::new("kernels.cu"), Some("sm_75"));
    String::from_utf8(ptx.unwrap_or_else(|error| panic!("{error}"))).unwrap()
});

/// Runs a program of the toolkit's, or else of the system's, among these files. Gives the file `out`, or what it prints.
fn run(command: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let toolkit = NVCC.find().expect("the tests need nvcc, which `scripts/test` installs").with_file_name("");
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let (program, arguments) = command.split_once(' ').unwrap();
    let program = Some(toolkit.join(program)).filter(|it| it.exists()).unwrap_or(program.into());
    let mut process = Command::new(program);
    let output =
        process.args(arguments.split(' ')).current_dir(&folder).env("NVDISASM_PATH", toolkit).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    fs::read(folder.path().join("out")).unwrap_or(output.stdout)
}

fn assemble(ptx: &str, generation: u32) -> Vec<u8> {
    reloom_toolchain::assemble_ptx(ptx.as_bytes(), &format!("sm_{generation}"))
        .unwrap_or_else(|error| panic!("{error}"))
}

/// `kernels.cu`, for one architecture.
fn cubin(generation: u32) -> Vec<u8> {
    static BUILT: LazyLock<Mutex<HashMap<u32, Vec<u8>>>> = LazyLock::new(Mutex::default);
    BUILT.lock().unwrap().entry(generation).or_insert_with(|| assemble(&KERNELS_PTX, generation)).clone()
}

fn read(bytes: &[u8]) -> Vec<Kernel> {
    let kernels = Input::read("input", bytes).and_then(|input| input.kernels(&Default::default()));
    kernels.unwrap_or_else(|error| panic!("{error}"))
}

fn named<'a>(kernels: &'a [Kernel], name: &str) -> &'a Kernel {
    kernels.iter().find(|kernel| kernel.name() == name).unwrap()
}

struct Answer {
    source: String,
    /// Every error and warning.
    messages: String,
}

fn decompile(kernel: &Kernel) -> Answer {
    let decompiled = reloom::decompile(std::slice::from_ref(kernel), &Default::default()).unwrap();
    let messages = decompiled
        .reports
        .iter()
        .flat_map(|report| report.error.iter().chain(&report.warnings))
        .map(ToString::to_string)
        .collect();
    Answer { source: decompiled.units.into_iter().map(|unit| unit.source).collect(), messages }
}
