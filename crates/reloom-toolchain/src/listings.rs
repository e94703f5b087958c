//! Builds source into each instruction set's text, within limits, so that the source need not be trusted.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use tempfile::TempDir;

use crate::limited::Setback;
use crate::{CLANG, Error, HOST_COMPILER, NVCC, NVDISASM, Product, Tool, hip_command, messages, preprocessed};

/// HIP source for the names that CUDA's device code has and HIP's lacks.
pub const CUDA_ON_HIP: &str = include_str!("cuda_on_hip.h");
const HIP_PRELUDE: &str = include_str!("hip_prelude.h");
/// HIP's embedded header defines these otherwise than the standard headers do. The prelude gives the names back.
const CLASHING: [&str; 3] = ["-Dstd=__hip_std", "-Dint64_t=__hip_long", "-Duint64_t=__hip_unsigned_long"];
/// What these declare for device code is in [`CUDA_ON_HIP`], or in HIP's own headers.
const CUDA_HEADERS: &str = "cooperative_groups.h cooperative_groups/reduce.h cuda.h cuda_bf16.h cuda_fp16.h \
    cuda_runtime.h cuda_runtime_api.h device_atomic_functions.h device_functions.h device_launch_parameters.h \
    math_constants.h vector_functions.h vector_types.h";
const HIP_HEADERS: &str = "hip_cooperative_groups.h hip_runtime_api.h hip_vector_types.h math_functions.h";

/// How often a tool is run before it is taken that it will always end so.
const ATTEMPTS: usize = 3;

/// How to build.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub architecture: &'a str,
    /// For each tool that is run.
    pub time_limit: Duration,
    pub optimisation: Option<u8>,
    pub flags: &'a [String],
    /// The tools read no file but their own.
    pub is_confined: bool,
}

/// One build, in a folder of its own. Messages call the source `kernel.cu`.
pub struct Builder<'a> {
    folder: TempDir,
    settings: Settings<'a>,
}

impl<'a> Builder<'a> {
    pub fn new(settings: Settings<'a>) -> Result<Self, Error> {
        let folder = tempfile::tempdir().map_err(|error| Error::Io("a compiler", error))?;
        Ok(Self { folder, settings })
    }

    /// nvcc's PTX. If it `assembles`, ptxas has accepted that.
    pub fn ptx(&self, source: &str, assembles: bool) -> Result<String, Error> {
        HOST_COMPILER.find().ok_or(Error::Missing(HOST_COMPILER))?;
        let mut command = NVCC.command()?;
        command.args([if assembles { "-cubin" } else { "-ptx" }, "-keep", "-w", "kernel.cu"]);
        command.arg(format!("-arch={}", self.settings.architecture));
        if let Some(level) = self.settings.optimisation {
            command.args(["cicc", "ptxas"].map(|step| format!("-X{step}=-O{level}")));
        }
        self.run(NVCC, command.args(self.settings.flags), "kernel.cu", source)?;
        self.text("kernel.ptx")
    }

    /// After [`Self::ptx`]: the source with its macros expanded, and without its headers.
    pub fn expanded(&self) -> Result<String, Error> {
        self.text("kernel.cpp1.ii").map(|it| preprocessed::own_lines(&it, "kernel.cu"))
    }

    /// After [`Self::ptx`] has assembled.
    pub fn cubin(&self) -> Result<Vec<u8>, Error> {
        self.read("kernel.cubin")
    }

    /// nvdisasm's listing of the code sections.
    pub fn sass(&self, source: &str) -> Result<String, Error> {
        let mut command = NVDISASM.command()?;
        self.ptx(source, true)?;
        let listing = NVDISASM.output(command.arg("-c").arg(self.path("kernel.cubin")));
        listing.map_err(|error| Error::Machine(format!("{error}\nIts input was nvcc's own cubin")))
    }

    /// clang's assembly of HIP source, or of CUDA source as HIP.
    pub fn amd(&self, source: &str, is_cuda: bool) -> Result<String, Error> {
        let mut command = hip_command(self.folder.path(), self.settings.architecture, Product::Assembly)?;
        if self.path("hiprtc_runtime.h").exists() {
            command.args(CLASHING);
            HIP_HEADERS.split_whitespace().try_for_each(|name| self.write(&format!("hip/{name}"), ""))?;
        }
        self.write("hip_prelude.h", HIP_PRELUDE)?;
        command.args(["-fno-crash-diagnostics", "-I.", "-include", "hip_prelude.h"]);
        if is_cuda {
            self.write("cuda_on_hip.h", CUDA_ON_HIP)?;
            CUDA_HEADERS.split_whitespace().try_for_each(|name| self.write(name, ""))?;
            command.args(["-include", "cuda_on_hip.h"]);
        }
        command.args(self.settings.optimisation.map(|level| format!("-O{level}"))).args(self.settings.flags);
        self.run(CLANG, command.args(["kernel.cu", "-o", "kernel.s"]), "kernel.cu", source)?;
        self.text("kernel.s")
    }

    /// Succeeds if LLVM's assembler accepts the text.
    pub fn assemble_amd(&self, assembly: &str) -> Result<(), Error> {
        let mut command = CLANG.for_gpu(self.settings.architecture).command()?;
        command.args(["-cc1as", "-triple", "amdgcn-amd-amdhsa", "-target-cpu", self.settings.architecture]);
        self.run(CLANG, command.args(["-filetype", "obj", "kernel.s", "-o", "kernel.o"]), "kernel.s", assembly)
    }

    /// The error is [`Error::Failed`] only if `source`, which the command reads as `name`, is at fault.
    fn run(&self, tool: Tool, command: &Command, name: &str, source: &str) -> Result<(), Error> {
        let Settings { time_limit, is_confined, .. } = self.settings;
        let attempt = |text: &str| {
            self.write(name, text)?;
            tool.run_limited(command, self.folder.path(), time_limit, is_confined)
        };
        let mut setback = attempt(source)?;
        for _ in 1..ATTEMPTS {
            if let Some(Setback::Killed(_) | Setback::Unclear(_)) = setback {
                setback = attempt(source)?;
            }
        }
        let text = match setback {
            None => return Ok(()),
            Some(Setback::TimeLimit) => {
                let seconds = time_limit.as_secs_f64();
                return Err(Error::Failed(tool.name, format!("it passed the time limit of {seconds} s")));
            }
            Some(Setback::Killed(why)) => {
                return Err(Error::Machine(format!("`{}` was ended {ATTEMPTS} times in a row: {why}", tool.name)));
            }
            Some(Setback::Rejected(text)) => text,
            // Only a tool that works without this source can have been brought down by it.
            Some(Setback::Unclear(text)) => match attempt("")? {
                None | Some(Setback::TimeLimit) => text,
                Some(Setback::Rejected(why) | Setback::Unclear(why) | Setback::Killed(why)) => {
                    return Err(Error::Machine(format!("an empty kernel does not build: {why}")));
                }
            },
        };
        Err(Error::Failed(tool.name, if is_confined { messages::without_other_files(&text) } else { text }))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let path = self.path(name);
        let folder = fs::create_dir_all(path.parent().unwrap_or(&path));
        folder.and_then(|()| fs::write(&path, text.trim_start_matches('\u{feff}'))).map_err(|it| no_file(&path, it))
    }

    fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        fs::read(self.path(name)).map_err(|error| no_file(&self.path(name), error))
    }

    fn text(&self, name: &str) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.read(name)?).into_owned())
    }
}

fn no_file(path: &Path, error: io::Error) -> Error {
    Error::Io("a compiler", io::Error::other(format!("`{}`: {error}", path.display())))
}
