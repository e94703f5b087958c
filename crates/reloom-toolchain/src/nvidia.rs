//! Calls nvcc, ptxas and nvdisasm.

use std::fs;
use std::path::Path;

use crate::cuda_folders::cuda_program;
use crate::{Error, Tool, check_architecture};

pub const NVCC: Tool = Tool {
    name: "nvcc",
    enables: "`dataset`, and CUDA source as an input of `check`, `diff` and `run`",
    install: "python3 -m venv ~/.local/share/reloom && ~/.local/share/reloom/bin/pip install nvidia-cuda-nvcc nvidia-cuda-cccl",
    locate: cuda_program,
};

pub const HOST_COMPILER: Tool = Tool {
    name: "g++",
    enables: "nvcc, which preprocesses with it",
    install: "sudo apt-get install g++",
    locate: cuda_program,
};

const PTXAS: Tool = Tool { name: "ptxas", ..NVCC };

pub const NVDISASM: Tool = Tool {
    name: "nvdisasm",
    enables: "machine code in cubins, fatbins and host binaries",
    install: "python3 -m venv ~/.local/share/reloom && ~/.local/share/reloom/bin/pip install nvidia-cuda-nvdisasm",
    locate: cuda_program,
};

/// With more functions than this, their list would not fit on a command line.
const MAX_SELECTED: usize = 4096;

/// The listing of the cubin's data and of the functions with these symbol indices.
///
/// It has the encodings too, since the text of an instruction does not say which NaN an operand is.
pub fn disassemble(cubin: &[u8], functions: &[usize]) -> Result<String, Error> {
    let (mut command, folder) = (NVDISASM.command()?, NVDISASM.folder_with("module.cubin", cubin)?);
    if (1..=MAX_SELECTED).contains(&functions.len()) {
        command.arg("-fun").arg(functions.iter().map(usize::to_string).collect::<Vec<_>>().join(","));
    }
    NVDISASM.output(command.current_dir(folder.path()).args(["-hex", "--print-line-info", "module.cubin"]))
}

/// What nvcc made of a source.
pub struct Built {
    pub ptx: Vec<u8>,
    /// The source with its includes and macros expanded.
    pub preprocessed: Vec<u8>,
}

/// The PTX of [`build_cuda`].
pub fn compile_cuda(source: &[u8], path: &Path, architecture: Option<&str>) -> Result<Vec<u8>, Error> {
    build_cuda(source, path, architecture).map(|it| it.ptx)
}

/// Messages call the source `path`, and its includes are looked for beside that.
pub fn build_cuda(source: &[u8], path: &Path, architecture: Option<&str>) -> Result<Built, Error> {
    architecture.iter().try_for_each(|name| check_architecture(name, "sm_80"))?;
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    let name = path.to_string_lossy().replace(|it: char| it.is_control() || it == '\\' || it == '"', "/");
    let text = [format!("#line 1 \"{name}\"\n").as_bytes(), source].concat();
    let (mut command, folder) = (NVCC.command()?, NVCC.folder_with("kernel.cu", &text)?);
    let (copy, result) = (folder.path().join("kernel.cu"), folder.path().join("kernel.ptx"));
    // nvcc passes its arguments through a shell, so the source's folder goes in as the working directory.
    command.current_dir(path.parent().filter(|it| it.is_dir()).unwrap_or(Path::new(".")));
    command.args(["-ptx", "-w", "-I."]).args(architecture.map(|it| format!("-arch={it}")));
    NVCC.output(command.args(["--keep", "--keep-dir"]).arg(folder.path()).arg("-o").arg(&result).arg(copy))?;
    let [ptx, preprocessed] =
        [result, folder.path().join("kernel.cpp1.ii")].map(|it| fs::read(it).map_err(NVCC.failed()));
    Ok(Built { ptx: ptx?, preprocessed: preprocessed? })
}

/// `architecture` is such as `sm_80`.
pub fn assemble_ptx(ptx: &[u8], architecture: &str) -> Result<Vec<u8>, Error> {
    let (mut command, folder) = (PTXAS.command()?, PTXAS.folder_with("module.ptx", ptx)?);
    command.current_dir(folder.path()).arg(format!("-arch={architecture}"));
    PTXAS.output(command.args(["module.ptx", "-o", "module.cubin"]))?;
    fs::read(folder.path().join("module.cubin")).map_err(PTXAS.failed())
}
