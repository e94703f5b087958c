//! Whether a GPU gives the executor's results for the machine code of each opcode test, and the same results again for
//! that code once it is decompiled with `--exact` and rebuilt.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use reloom::{DecompileOptions, Kernel};
use reloom_toolchain::compile_cuda;

use super::device::{Device, assemble, execute};
use super::{accuracy, opcodes};
use crate::cases::read_kernels;

pub fn compare(device: &dyn Device, list: &str, report: &mut dyn Write) -> Result<bool> {
    let generation = device.generation();
    let (bodies, edges) = (opcodes::bodies(list, generation), opcodes::edges());
    let cubin = assemble(opcodes::module(&bodies, generation).as_bytes(), generation)?;
    let (kernels, launch) = (read_kernels("opcodes", &cubin)?, opcodes::launch(&edges));
    let rebuilt = rebuild(&kernels, generation)?;
    let mut agreed = [0, 0];
    for (index, body) in bodies.iter().enumerate() {
        let symbol = format!("k{index}");
        let kernel = kernels.iter().find(|it| it.symbol() == symbol).context("the cubin lacks a kernel")?;
        let on_gpu = device.run(&cubin, &symbol, &launch)?;
        let others = [("executed", execute(kernel, &launch)), ("rebuilt", device.run(&rebuilt, &symbol, &launch))];
        for ((how, other), agreed) in others.into_iter().zip(&mut agreed) {
            let difference = other.map(|it| accuracy::first_difference(body, &edges, [&it[1], &on_gpu[1]], false));
            match difference {
                Ok(None) => *agreed += 1,
                Ok(Some(difference)) => writeln!(report, "{body}\n    {how}: on the GPU {difference}")?,
                Err(error) => writeln!(report, "{body}\n    {how}: {error}")?,
            }
        }
    }
    let ([executed, rebuilt], all) = (agreed, bodies.len());
    writeln!(report, "{executed} of {all} opcode tests agree when executed, and {rebuilt} when rebuilt")?;
    Ok(agreed == [all; 2])
}

fn rebuild(kernels: &[Kernel], generation: u32) -> Result<Vec<u8>> {
    let mut options = DecompileOptions::default();
    options.exact = true;
    let source = reloom::decompile(kernels, &options)?.units.remove(0).source;
    assemble(&compile_cuda(source.as_bytes(), Path::new("answer.cu"), Some(&format!("sm_{generation}")))?, generation)
}
