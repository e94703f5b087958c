//! Finds and calls the outside tools that reloom can use.

mod assemble;
mod disassemble;
mod hip;
mod limited;
mod listings;
mod objdump;
mod rocm;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs, io};

pub use assemble::assemble_ptx;
pub use disassemble::{NVDISASM, disassemble};
pub use hip::{Product, compile_hip, hip_command};
pub use listings::Builder;
pub use objdump::{OBJDUMP, disassemble_amd};
pub use rocm::{CLANG, LLD, ROCM};

/// A program that reloom does not ship.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub name: &'static str,
    /// What does not work without it.
    pub enables: &'static str,
    /// A command that installs it where it will be found.
    pub install: &'static str,
    /// Finds it, given its name.
    locate: fn(&str) -> Option<PathBuf>,
}

pub const NVCC: Tool = Tool {
    name: "nvcc",
    enables: "CUDA source as an input of `check` and `run`",
    install: "python3 -m venv ~/.local/share/reloom && ~/.local/share/reloom/bin/pip install nvidia-cuda-nvcc nvidia-cuda-cccl",
    locate: cuda_program,
};

pub const HOST_COMPILER: Tool = Tool {
    name: "g++",
    enables: "nvcc, which preprocesses with it",
    install: "sudo apt-get install g++",
    locate: cuda_program,
};

pub const TOOLS: &[Tool] = &[NVDISASM, NVCC, HOST_COMPILER, CLANG, LLD, OBJDUMP, ROCM];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{}` was not found", .0.name)]
    Missing(Tool),
    #[error("cannot run `{0}`: {1}")]
    Io(&'static str, io::Error),
    #[error("`{0}` failed:\n{1}")]
    Failed(&'static str, String),
}

impl Tool {
    pub fn find(self) -> Option<PathBuf> {
        (self.locate)(self.name)
    }

    /// The line in which the tool at `path` gives its version.
    pub fn version(self, path: &Path) -> Option<String> {
        if path.is_dir() {
            return Some(rocm::version(path));
        }
        let text = self.output(Command::new(path).arg("--version")).ok()?;
        text.lines().find(|line| line.contains("release")).or(text.lines().next()).map(str::to_owned)
    }

    fn output(self, command: &mut Command) -> Result<String, Error> {
        let output = command.stdin(Stdio::null()).output().map_err(|error| Error::Io(self.name, error))?;
        if !output.status.success() {
            let messages = [output.stderr, output.stdout].concat();
            return Err(Error::Failed(self.name, String::from_utf8_lossy(&messages).trim_end().to_owned()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// The `bin` folders of NVIDIA's wheels in the Python that has loaded this library, which nothing else points to.
pub static OWN_WHEEL_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Looks in `CUDA_HOME`, `PATH`, NVIDIA's Python wheels and the toolkit's usual folder, in that order.
fn cuda_program(name: &str) -> Option<PathBuf> {
    let within = |folder: PathBuf| which::which(folder.join(name)).ok();
    let home = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable).find_map(|root| within(root.join("bin")));
    home.or_else(|| which::which(name).ok())
        .or_else(|| OWN_WHEEL_FOLDERS.get()?.iter().cloned().find_map(within))
        .or_else(|| wheel_folders().find_map(within))
        .or_else(|| within("/usr/local/cuda/bin".into()))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The `bin` folders of NVIDIA's wheels, in each Python installation that the environment points to.
fn wheel_folders() -> impl Iterator<Item = PathBuf> {
    let programs = [env::current_exe().ok(), which::which("python3").ok()];
    let beside_programs = programs.into_iter().filter_map(|program| Some(program?.parent()?.parent()?.to_owned()));
    let in_home = env::home_dir().into_iter().flat_map(|home| [home.join(".local/share/reloom"), home.join(".local")]);
    let prefixes =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).chain(beside_programs).chain(in_home);
    prefixes.chain(["/usr/local".into()]).flat_map(|prefix| {
        let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
        glob::glob(&format!("{prefix}/lib/python3*/*-packages/nvidia/*/bin")).into_iter().flatten().flatten()
    })
}

/// Builds CUDA source to PTX. Messages call it `path`, and its includes are looked for beside that.
pub fn compile_cuda(source: &[u8], path: &Path, architecture: Option<&str>) -> Result<Vec<u8>, Error> {
    let nvcc = NVCC.find().ok_or(Error::Missing(NVCC))?;
    let failed = |error| Error::Io(NVCC.name, error);
    let folder = tempfile::tempdir().map_err(failed)?;
    let (copy, result) = (folder.path().join("kernel.cu"), folder.path().join("kernel.ptx"));
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    let origin = format!("#line 1 \"{}\"\n", path.to_string_lossy().replace(['\\', '"', '\n'], "/"));
    fs::write(&copy, [origin.as_bytes(), source].concat()).map_err(failed)?;
    // nvcc passes its arguments through a shell, so the source's folder goes in as the working directory.
    let mut command = Command::new(std::path::absolute(nvcc).map_err(failed)?);
    command.current_dir(path.parent().filter(|it| it.is_dir()).unwrap_or(Path::new(".")));
    command.args(["-ptx", "-w", "-I."]).args(architecture.map(|it| format!("-arch={it}")));
    NVCC.output(command.arg("-o").arg(&result).arg(&copy))?;
    fs::read(result).map_err(failed)
}
