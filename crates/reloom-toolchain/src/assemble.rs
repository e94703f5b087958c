//! Turns PTX into cubins with ptxas.

use std::fs;
use std::process::Command;

use crate::{Error, NVCC, Tool};

const PTXAS: Tool = Tool { name: "ptxas", ..NVCC };

/// `architecture` is such as `sm_80`.
pub fn assemble_ptx(ptx: &[u8], architecture: &str) -> Result<Vec<u8>, Error> {
    let ptxas = PTXAS.find().ok_or(Error::Missing(PTXAS))?;
    let failed = |error| Error::Io(PTXAS.name, error);
    let folder = tempfile::tempdir().map_err(failed)?;
    let (copy, cubin) = (folder.path().join("module.ptx"), folder.path().join("module.cubin"));
    fs::write(&copy, ptx).map_err(failed)?;
    PTXAS.output(Command::new(ptxas).arg(format!("-arch={architecture}")).arg(copy).arg("-o").arg(&cubin))?;
    fs::read(cubin).map_err(failed)
}
