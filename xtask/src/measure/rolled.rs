//! Counts the instructions of rolled PTX against those of nvcc's, and has ptxas assemble each. It needs nvcc.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use reloom::{DecompileOptions, Language};
use reloom_toolchain::NVCC;

use crate::cases::read_kernels;

/// Both nvcc and reloom start an instruction on an indented line of its own, with a guard or an opcode.
fn instructions(ptx: &str) -> usize {
    let is_instruction = |line: &str| {
        let word = line.split([' ', '\t', ';']).next().unwrap_or_default();
        word.starts_with('@') || word.starts_with(char::is_lowercase) && (word.contains('.') || line.ends_with(';'))
    };
    ptx.lines().filter(|line| line.starts_with(['\t', ' ']) && is_instruction(line.trim())).count()
}

pub fn run(files: &[PathBuf]) -> Result<()> {
    let ptxas = NVCC.find().context("nvcc was not found")?.with_file_name("ptxas");
    let (scratch, mut options) = (tempfile::tempdir()?, DecompileOptions::default());
    options.language = Language::Ptx;
    let (mut ratios, mut totals) = (Vec::new(), [0; 4]);
    for file in files {
        let (path, original) = (file.to_string_lossy(), fs::read_to_string(file)?);
        let kernels = read_kernels(&path, original.as_bytes())?;
        let decompiled = reloom::decompile(&kernels, &options)?;
        if let Some(error) = decompiled.reports.into_iter().find_map(|report| report.error) {
            return Err(error.into());
        }
        let rolled = &decompiled.units[0].source;
        fs::write(scratch.path().join("rolled.ptx"), rolled)?;
        let arguments = ["-arch", kernels[0].architecture().unwrap_or("sm_80"), "rolled.ptx"];
        if !Command::new(&ptxas).args(arguments).current_dir(&scratch).status()?.success() {
            bail!("ptxas refused the rolled PTX of {path}");
        }
        let counts = [instructions(rolled), instructions(&original), rolled.len(), original.len()];
        ratios.push(counts[0] as f64 / counts[1] as f64);
        totals = std::array::from_fn(|at| totals[at] + counts[at]);
    }
    ratios.sort_by(f64::total_cmp);
    let (median, worst) = ratios.get(ratios.len() / 2).zip(ratios.last()).context("name some files of PTX")?;
    println!("ptxas accepts all {} files", ratios.len());
    for (name, [rolled, original]) in [("instructions", [totals[0], totals[1]]), ("bytes", [totals[2], totals[3]])] {
        println!("{name}: {rolled} of {original}, {:.3}", rolled as f64 / original as f64);
    }
    println!("instructions of a file: median {median:.2}, worst {worst:.2}");
    Ok(())
}
