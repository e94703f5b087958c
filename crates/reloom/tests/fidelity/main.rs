//! An answer, built again, has what a host, a linker and other threads can see of its input.

mod accesses;
mod cub;
mod integers;
mod interfaces;
mod loops;
#[path = "../support/one_liners.rs"]
mod one_liners;
mod spellings;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;

use reloom::{DecompileOptions, Decompiled, Kernel, Language};

fn decompile(kernels: &[Kernel], language: Language) -> Decompiled {
    let mut options = DecompileOptions::default();
    options.language = language;
    let decompiled = reloom::decompile(kernels, &options).unwrap();
    let errors: Vec<String> = decompiled.reports.iter().filter_map(|it| Some(it.error.as_ref()?.to_string())).collect();
    assert!(errors.is_empty(), "{}", errors.join("\n"));
    decompiled
}

fn ptx_of(source: &str, architecture: &str) -> String {
    std::fs::read_to_string(support::ptx_file(Path::new("source.cu"), source, architecture)).unwrap()
}

/// The rolled PTX, and nvcc's PTX for the CUDA.
fn rebuilt(ptx: &str, architecture: &str) -> [String; 2] {
    let kernels = support::read("input.ptx", ptx.as_bytes());
    let [rolled, cuda] = [Language::Ptx, Language::Cuda].map(|it| decompile(&kernels, it).units.remove(0).source);
    let rebuilt = [rolled, ptx_of(&cuda, architecture)];
    for ptx in &rebuilt {
        reloom_toolchain::assemble_ptx(ptx.as_bytes(), architecture).unwrap_or_else(|error| panic!("{error}\n{ptx}"));
    }
    rebuilt
}
