//! Builds CUDA source into each instruction set's text, within limits, so that the source need not be trusted.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use tempfile::TempDir;

use crate::{CLANG, Error, HOST_COMPILER, NVCC, NVDISASM, Product, Tool, hip_command};

const CUDA_ON_HIP: &str = include_str!("cuda_on_hip.h");
const CUDA_HEADERS: [&str; 6] =
    ["cuda.h", "cuda_bf16.h", "cuda_fp16.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h"];
/// HIP's embedded header has what device code needs of these, and clashes with the host's own.
const C_HEADERS: [&str; 8] = ["assert", "float", "limits", "math", "stdint", "stdio", "stdlib", "string"];

/// One build, in a folder of its own. Messages call the source `kernel.cu`.
pub struct Builder<'a> {
    folder: TempDir,
    architecture: &'a str,
    /// For each tool that is run.
    time_limit: Duration,
}

impl<'a> Builder<'a> {
    pub fn new(architecture: &'a str, time_limit: Duration) -> Result<Self, Error> {
        let folder = tempfile::tempdir().map_err(|error| Error::Io("a compiler", error))?;
        Ok(Self { folder, architecture, time_limit })
    }

    /// nvcc's PTX, which ptxas has accepted.
    pub fn ptx(&self, source: &str) -> Result<String, Error> {
        HOST_COMPILER.find().ok_or(Error::Missing(HOST_COMPILER))?;
        self.write("kernel.cu", source)?;
        let mut command = NVCC.command()?;
        self.run(
            NVCC,
            command.args(["-cubin", "-keep", "-w", "kernel.cu"]).arg(format!("-arch={}", self.architecture)),
        )?;
        self.read("kernel.ptx")
    }

    /// nvdisasm's listing of the code sections.
    pub fn sass(&self, source: &str) -> Result<String, Error> {
        let mut command = NVDISASM.command()?;
        self.ptx(source)?;
        NVDISASM.output(command.arg("-c").arg(self.path("kernel.cubin")))
    }

    /// clang's assembly of the source as HIP.
    pub fn amd(&self, source: &str) -> Result<String, Error> {
        let mut command = hip_command(self.folder.path(), self.architecture, Product::Assembly)?;
        self.write("kernel.cu", source)?;
        self.write("cuda_on_hip.h", CUDA_ON_HIP)?;
        CUDA_HEADERS.iter().try_for_each(|name| self.write(name, ""))?;
        for name in C_HEADERS.iter().flat_map(|stem| [format!("{stem}.h"), format!("c{stem}")]) {
            self.write(&name, &format!("#ifndef __HIPCC_RTC__\n#include_next <{name}>\n#endif\n"))?;
        }
        command.args(["-fno-crash-diagnostics", "-I.", "-include", "cuda_on_hip.h", "kernel.cu", "-o", "kernel.s"]);
        self.run(CLANG, &command)?;
        self.read("kernel.s")
    }

    /// Succeeds if LLVM's assembler accepts the text.
    pub fn assemble_amd(&self, assembly: &str) -> Result<(), Error> {
        self.write("kernel.s", assembly)?;
        let mut command = CLANG.command()?;
        command.args(["-cc1as", "-triple", "amdgcn-amd-amdhsa", "-target-cpu", self.architecture]);
        self.run(CLANG, command.args(["-filetype", "obj", "kernel.s", "-o", "kernel.o"]))
    }

    fn run(&self, tool: Tool, command: &Command) -> Result<(), Error> {
        tool.run_limited(command, self.folder.path(), self.time_limit)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        fs::write(self.path(name), text.trim_start_matches('\u{feff}'))
            .map_err(|error| no_file(&self.path(name), error))
    }

    fn read(&self, name: &str) -> Result<String, Error> {
        let bytes = fs::read(self.path(name)).map_err(|error| no_file(&self.path(name), error))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn no_file(path: &Path, error: io::Error) -> Error {
    Error::Io("a compiler", io::Error::other(format!("`{}`: {error}", path.display())))
}
