//! Finds and calls the outside tools that reloom can use.

mod confined;
mod cuda_folders;
mod hip;
mod limited;
mod listings;
mod messages;
mod nvidia;
mod objdump;
mod preprocessed;
mod rocm;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

pub use cuda_folders::OWN_WHEEL_FOLDERS;
pub use hip::{Product, compile_hip, hip_command};
pub use listings::{Builder, CUDA_ON_HIP, Settings};
pub use nvidia::{Built, HOST_COMPILER, NVCC, NVDISASM, assemble_ptx, build_cuda, compile_cuda, disassemble};
pub use objdump::{OBJDUMP, disassemble_amd};
pub use rocm::{CLANG, LLD, ROCM};
use tempfile::TempDir;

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

pub const TOOLS: &[Tool] = &[NVDISASM, NVCC, HOST_COMPILER, CLANG, LLD, OBJDUMP, ROCM];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{}` was not found", .0.name)]
    Missing(Tool),
    #[error("cannot run `{0}`: {1}")]
    Io(&'static str, io::Error),
    #[error("`{0}` failed:\n{1}")]
    Failed(&'static str, String),
    /// The machine or the installation is at fault, and not the source.
    #[error("{0}")]
    Machine(String),
    #[error("this system cannot keep a compiler from reading your files, which needs Linux 5.13 with Landlock")]
    Unconfined,
    #[error("`{}` is no architecture like `{}`", .0.escape_debug(), .1)]
    Architecture(String, &'static str),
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

    /// The path is absolute, so that it may run in any folder.
    fn command(self) -> Result<Command, Error> {
        std::path::absolute(self.find().ok_or(Error::Missing(self))?).map(Command::new).map_err(self.failed())
    }

    /// A new folder with its input. No name from outside is ever that of a file.
    fn folder_with(self, name: &'static str, contents: &[u8]) -> Result<TempDir, Error> {
        let folder = tempfile::tempdir().map_err(self.failed())?;
        fs::write(folder.path().join(name), contents).map(|()| folder).map_err(self.failed())
    }

    fn failed(self) -> impl Fn(io::Error) -> Error {
        move |error| Error::Io(self.name, error)
    }

    fn output(self, command: &mut Command) -> Result<String, Error> {
        let output = command.stdin(Stdio::null()).output().map_err(self.failed())?;
        if !output.status.success() {
            let messages = [output.stderr, output.stdout].concat();
            return Err(Error::Failed(self.name, String::from_utf8_lossy(&messages).trim_end().to_owned()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// An architecture may come from an input, and nvcc passes its arguments through a shell.
pub fn check_architecture(name: &str, model: &'static str) -> Result<(), Error> {
    let number = name.strip_prefix(model.trim_end_matches(|it: char| it.is_ascii_digit()));
    match number.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
        true => Ok(()),
        false => Err(Error::Architecture(name.into(), model)),
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
