//! Builds generated source into each form of input, in each flavour.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Form {
    /// PTX for sm_80
    Ptx,
    /// A cubin
    #[value(name = "sm_80")]
    Sm80,
    /// A cubin
    #[value(name = "sm_90")]
    Sm90,
    /// A cubin
    #[value(name = "sm_120")]
    Sm120,
    /// The PTX, translated
    Gfx1100,
    /// clang's assembly of the source as HIP, which has one flavour
    Hip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Flavour {
    /// No flag
    Default,
    /// -Xcicc -O0
    CiccO0,
    /// -Xptxas -O0
    PtxasO0,
    /// -G
    Debug,
    /// -rdc=true
    Rdc,
    /// --use_fast_math
    FastMath,
}

fn write_name(value: &impl ValueEnum, f: &mut fmt::Formatter) -> fmt::Result {
    f.pad(value.to_possible_value().ok_or(fmt::Error)?.get_name())
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_name(self, f)
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_name(self, f)
    }
}

impl Form {
    /// Of a file that holds its input.
    pub fn extension(self) -> &'static str {
        match self {
            Form::Ptx | Form::Gfx1100 => "ptx",
            Form::Sm80 | Form::Sm90 | Form::Sm120 => "cubin",
            Form::Hip => "s",
        }
    }
}

impl Flavour {
    fn nvcc_flags(self) -> &'static [&'static str] {
        match self {
            Flavour::Default | Flavour::PtxasO0 => &[],
            Flavour::CiccO0 => &["-Xcicc", "-O0"],
            Flavour::Debug => &["-G"],
            Flavour::Rdc => &["-rdc=true"],
            Flavour::FastMath => &["--use_fast_math"],
        }
    }

    /// What nvcc passes on to ptxas.
    fn ptxas_flags(self) -> &'static [&'static str] {
        match self {
            Flavour::Default | Flavour::CiccO0 | Flavour::FastMath => &[],
            Flavour::PtxasO0 => &["-O0"],
            Flavour::Debug => &["-g", "--dont-merge-basicblocks", "--return-at-end"],
            Flavour::Rdc => &["--compile-only"],
        }
    }
}

/// The builds of one file, which share runs of nvcc's front end.
pub struct Builds {
    source: String,
    flavour: Flavour,
    ptx: HashMap<&'static str, Vec<u8>>,
}

impl Builds {
    pub fn new(source: String, flavour: Flavour) -> Self {
        Self { source, flavour, ptx: HashMap::new() }
    }

    pub fn input(&mut self, form: Form) -> Result<Vec<u8>> {
        // nvcc has one front end up to sm_90, and a newer one from sm_100.
        let ptx = match form {
            Form::Hip => return Ok(reloom::compile(&self.source, reloom::Form::Amdgpu, &Default::default())?.into()),
            Form::Sm120 => self.ptx("sm_120")?,
            _ => self.ptx("sm_80")?,
        };
        match form {
            Form::Ptx | Form::Gfx1100 => Ok(ptx),
            _ => convert(nvidia("ptxas")?.args(self.flavour.ptxas_flags()).arg(format!("-arch={form}")), "ptx", &ptx),
        }
    }

    fn ptx(&mut self, architecture: &'static str) -> Result<Vec<u8>> {
        if !self.ptx.contains_key(architecture) {
            let mut nvcc = nvidia("nvcc")?;
            nvcc.args(["-ptx", "-w"]).args(self.flavour.nvcc_flags()).arg(format!("-arch={architecture}"));
            self.ptx.insert(architecture, convert(&mut nvcc, "cu", self.source.as_bytes())?);
        }
        Ok(self.ptx[architecture].clone())
    }
}

/// One of the programs beside the nvcc that reloom finds.
fn nvidia(name: &str) -> Result<Command> {
    static NVCC: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| reloom::tools().into_iter().find(|tool| tool.name == "nvcc")?.path);
    let nvcc: &Path = NVCC.as_ref().context("nvcc was not found; `source scripts/tools.sh` installs it")?;
    Ok(Command::new(std::path::absolute(nvcc.with_file_name(name))?))
}

fn convert(command: &mut Command, extension: &str, input: &[u8]) -> Result<Vec<u8>> {
    let (folder, name) = (tempfile::tempdir()?, format!("source.{extension}"));
    fs::write(folder.path().join(&name), input)?;
    output(command.current_dir(folder.path()).args([&name, "-o", "result"]))?;
    Ok(fs::read(folder.path().join("result"))?)
}

/// The status with which nvcc ends when one of its stages has one.
const SEGMENTATION_FAULT: i32 = 139;

/// A compiler's own bug, which says nothing of reloom.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` crashed")]
pub struct Crash(String);

/// The standard output of a command that must succeed.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run `{program}`"))?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.code() != Some(SEGMENTATION_FAULT), Crash(program));
    ensure!(output.status.success(), "`{program}` failed ({}):\n{}", output.status, messages.trim_end());
    Ok(output.stdout)
}
