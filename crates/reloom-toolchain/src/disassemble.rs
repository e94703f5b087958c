//! Turns cubins into text with nvdisasm.

use std::fs;
use std::process::Command;

use crate::{Error, Tool};

pub const NVDISASM: Tool = Tool {
    name: "nvdisasm",
    enables: "machine code in cubins, fatbins and host binaries",
    install: "python3 -m venv ~/.local/share/reloom && ~/.local/share/reloom/bin/pip install nvidia-cuda-nvdisasm",
    locate: crate::cuda_program,
};

/// With more functions than this, their list would not fit on a command line.
const MAX_SELECTED: usize = 4096;

/// The listing of the cubin's data and of the functions with these symbol indices.
///
/// It has the encodings too, since the text of an instruction does not say which NaN an operand is.
pub fn disassemble(cubin: &[u8], functions: &[usize]) -> Result<String, Error> {
    let nvdisasm = NVDISASM.find().ok_or(Error::Missing(NVDISASM))?;
    let failed = |error| Error::Io(NVDISASM.name, error);
    let folder = tempfile::tempdir().map_err(failed)?;
    let copy = folder.path().join("module.cubin");
    fs::write(&copy, cubin).map_err(failed)?;
    let mut command = Command::new(nvdisasm);
    if (1..=MAX_SELECTED).contains(&functions.len()) {
        command.arg("-fun").arg(functions.iter().map(usize::to_string).collect::<Vec<_>>().join(","));
    }
    NVDISASM.output(command.arg("-hex").arg(copy))
}
