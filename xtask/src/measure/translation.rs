//! Measures `translate` against clang: the code that it makes, and its time. It needs nvcc, clang, llvm-mc and ROCm.
//!
//! A case is a `.cu` file in a folder or one level below it. Times are CPU times, with those of child processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use reloom::{DecompileOptions, Language};
use reloom_toolchain::{CLANG, Product, compile_cuda, compile_hip, hip_command};

use crate::cases::{files_in_or_below, read_kernels};
use crate::statistics::percentile;

const GPU: &str = "gfx1100";

/// What a port by hand would supply. The collectives get HIP's cheapest forms, which ignore the mask.
const PORT: &str = "#include <hip/hip_runtime.h>
    typedef unsigned char uint8_t; typedef signed char int8_t; typedef unsigned short uint16_t; typedef short int16_t;
    #define FLT_MAX __FLT_MAX__
    #define __shfl_sync(mask, ...) __shfl(__VA_ARGS__)
    #define __shfl_up_sync(mask, ...) __shfl_up(__VA_ARGS__)
    #define __shfl_down_sync(mask, ...) __shfl_down(__VA_ARGS__)
    #define __shfl_xor_sync(mask, ...) __shfl_xor(__VA_ARGS__)
    #define __ballot_sync(mask, condition) (unsigned)__ballot(condition)
    #define __any_sync(mask, condition) __any(condition)
    #define __all_sync(mask, condition) __all(condition)
    #define __syncwarp(...) __builtin_amdgcn_wave_barrier()
    #define __dp4a(a, b, c) __builtin_amdgcn_sudot4(true, a, true, b, c, false)\n";

struct Row {
    instructions: usize,
    /// Those of clang's build of the source, if there is one.
    original: Option<usize>,
    adds_scratch: bool,
    /// Of `translate`, and of clang alone on the same HIP.
    seconds: [f64; 2],
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let now = || -> Result<i64> {
        let usages = [getrusage(UsageWho::RUSAGE_SELF)?, getrusage(UsageWho::RUSAGE_CHILDREN)?];
        Ok(usages.iter().map(|it| (it.user_time() + it.system_time()).num_microseconds()).sum())
    };
    let (start, result) = (now()?, work()?);
    Ok((result, (now()? - start) as f64 / 1e6))
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    if output.status.success() { Ok(()) } else { bail!("{}", String::from_utf8_lossy(&output.stderr)) }
}

fn instructions(assembly: &str) -> usize {
    assembly.lines().filter_map(|line| line.strip_prefix('\t')).filter(|it| it.starts_with(char::is_lowercase)).count()
}

fn uses_scratch(assembly: &str) -> bool {
    let settings = assembly.lines().filter_map(|line| line.trim().split_once(' '));
    settings.into_iter().any(|(key, value)| {
        matches!(key, ".amdhsa_private_segment_fixed_size" | ".amdhsa_uses_dynamic_stack") && value != "0"
    })
}

fn measure(path: &Path, from_cubin: bool) -> Result<Row> {
    let (source, folder) = (fs::read_to_string(path)?, tempfile::tempdir()?);
    let file = |name: &str| folder.path().join(name);
    let mut input = compile_cuda(source.as_bytes(), path, Some("sm_80"))?;
    if from_cubin {
        input = reloom_toolchain::assemble_ptx(&input, "sm_80")?;
    }
    let ((kernels, mut translated), own_time) = timed(|| {
        let kernels = read_kernels("the input", &input)?;
        Ok((kernels.clone(), reloom::translate(&kernels, &Default::default())?))
    })?;
    if let Some(error) = translated.reports.iter().find_map(|report| report.error.clone()) {
        return Err(error.into());
    }
    let assembly = String::from_utf8(translated.units.remove(0).bytes)?;

    let mut options = DecompileOptions::default();
    options.language = Language::Hip;
    fs::write(file("kernel.hip"), &reloom::decompile(&kernels, &options)?.units[0].source)?;
    let mut clang = hip_command(folder.path(), GPU, Product::Assembly)?;
    let ((), clang_time) = timed(|| succeed(clang.args(["kernel.hip", "-o", "alone.s"])))?;

    fs::write(file("kernel.s"), &assembly)?;
    let mut assembler = Command::new(CLANG.find().context("no clang")?.canonicalize()?.with_file_name("llvm-mc"));
    assembler.args([
        "-triple=amdgcn-amd-amdhsa",
        &format!("-mcpu={GPU}"),
        "-filetype=obj",
        "kernel.s",
        "-o",
        "kernel.o",
    ]);
    succeed(assembler.current_dir(&folder))?;

    let ported: String = source.split_inclusive('\n').filter(|line| !line.starts_with("#include")).collect();
    let original = compile_hip(format!("{PORT}{ported}").as_bytes(), GPU, Product::Assembly).ok();
    let original = original.as_deref().map(String::from_utf8_lossy);
    Ok(Row {
        instructions: instructions(&assembly),
        original: original.as_deref().map(instructions),
        adds_scratch: uses_scratch(&assembly) && original.is_some_and(|it| !uses_scratch(&it)),
        seconds: [own_time, clang_time],
    })
}

fn spread(values: impl Iterator<Item = f64>) -> String {
    let values: Vec<f64> = values.collect();
    let [median, high, most] = [50, 90, 100].map(|it| percentile(&values, it));
    format!("median {median:.2}, 90th percentile {high:.2}, most {most:.2}, of {}", values.len())
}

pub fn run(folders: &[PathBuf], from_cubin: bool) -> Result<()> {
    let mut cases = Vec::new();
    for folder in folders {
        cases.extend(files_in_or_below(folder, "cu")?);
    }
    if cases.is_empty() {
        bail!("give folders that hold `.cu` files");
    }
    let mut rows = Vec::new();
    for path in &cases {
        match measure(path, from_cubin) {
            Ok(row @ Row { instructions: own, original, seconds: [all, clang], .. }) => {
                let original = original.map_or("no build of the source".into(), |it| it.to_string());
                let scratch = if row.adds_scratch { ", adds scratch" } else { "" };
                println!(
                    "{}: {own} instructions against {original}, {all:.2} s against {clang:.2} s{scratch}",
                    path.display()
                );
                rows.push(row);
            }
            Err(error) => println!("{}: {error}", path.display()),
        }
    }
    let [all, clang] = [0, 1].map(|side| rows.iter().map(|row| row.seconds[side]).sum::<f64>());
    println!("translated and assembled by llvm-mc: {} of {}", rows.len(), cases.len());
    println!(
        "instructions: {}",
        spread(rows.iter().filter_map(|it| Some(it.instructions as f64 / it.original? as f64)))
    );
    println!("scratch where the source needs none: {}", rows.iter().filter(|row| row.adds_scratch).count());
    println!("time: {}", spread(rows.iter().map(|row| row.seconds[0] / row.seconds[1])));
    println!("time in all: {all:.1} s against {clang:.1} s, {:.2}", all / clang);
    Ok(())
}
