//! Finds kernels with launches, and does all the work on them that needs no GPU.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ValueEnum;
use reloom::{Input, Launch, Selection};
use reloom_toolchain::{assemble_ptx, compile_cuda};

use super::device::execute;
use crate::cases::{files_in_or_below, read_launch};

/// What is decompiled.
#[derive(Clone, Copy, ValueEnum)]
pub enum Form {
    Ptx,
    Cubin,
}

pub struct Case {
    /// CUDA or PTX.
    pub source: PathBuf,
    launch: PathBuf,
}

pub struct Built {
    pub symbol: String,
    pub launch: Launch,
    pub original: Vec<u8>,
    pub rebuilt: Vec<u8>,
    /// The buffers that the executor leaves, unless the kernel has instructions that stay as inline PTX.
    pub executed: Option<Vec<Vec<u8>>>,
}

/// Each `NAME.json` with a `NAME.cu`, and each `case.json` with an `input.ptx` or a `source.cu`, in the folders or one
/// level below.
pub fn find(folders: &[PathBuf]) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for folder in folders {
        let before = cases.len();
        for launch in files_in_or_below(folder, "json")? {
            let sources = match launch.ends_with("case.json") {
                true => vec![launch.with_file_name("input.ptx"), launch.with_file_name("source.cu")],
                false => vec![launch.with_extension("cu")],
            };
            cases.extend(sources.into_iter().find(|it| it.exists()).map(|source| Case { source, launch }));
        }
        if cases.len() == before {
            bail!("`{}` holds no source with a launch file", folder.display());
        }
    }
    Ok(cases)
}

impl Case {
    pub fn build(&self, generation: u32, from: Form) -> Result<Built> {
        let launch = read_launch(&self.launch)?;
        let mut selection = Selection::default();
        selection.kernel = launch.kernel().map(str::to_owned);
        let read =
            |bytes: &[u8]| -> Result<_> { Ok(Input::read("the original", bytes)?.kernels(&selection)?.remove(0)) };

        let (mut ptx, mut architecture) = (fs::read(&self.source)?, format!("sm_{generation}"));
        if self.source.extension().is_some_and(|it| it == "cu") {
            ptx = compile_cuda(&ptx, &self.source, Some(&architecture))?;
        } else if read(&ptx)?.architecture().is_some_and(|it| it.ends_with('a')) {
            architecture.push('a');
        }
        let original = assemble_ptx(&ptx, &architecture)?;
        let kernel = read(if let Form::Ptx = from { &ptx } else { &original })?;
        let mut decompiled = reloom::decompile(std::slice::from_ref(&kernel), &Default::default())?;
        let report = decompiled.reports.remove(0);
        if let Some(error) = report.error {
            return Err(error.into());
        }
        // A fault on the GPU would spoil the context for every later case, so what can run on the CPU does so first.
        let has_inline_ptx = report.warnings.iter().any(|it| it.message().contains("inline PTX"));
        let executed = if has_inline_ptx { None } else { Some(execute(&kernel, &launch)?) };
        let answer = compile_cuda(decompiled.units[0].source.as_bytes(), Path::new("answer.cu"), Some(&architecture))?;
        let rebuilt = assemble_ptx(&answer, &architecture)?;
        Ok(Built { symbol: kernel.symbol().into(), launch, original, rebuilt, executed })
    }
}
