//! Turns AMD's code objects into text with llvm-objdump.

use std::fs;
use std::process::Command;

use crate::rocm::{CLANG, llvm_program};
use crate::{Error, Tool};

pub const OBJDUMP: Tool = Tool {
    name: "llvm-objdump",
    enables: "AMD machine code in code objects, offload bundles and host binaries",
    install: CLANG.install,
    locate: llvm_program,
};

/// A longer list of functions would not fit on a command line.
const MAX_SELECTION_BYTES: usize = 100_000;

/// The listing of the functions with these symbols, and perhaps of others.
///
/// It asks for halves of registers by name, since LLVM 19 otherwise cannot decode what later compilers write.
pub fn disassemble_amd(code_object: &[u8], functions: &[String]) -> Result<String, Error> {
    let objdump = OBJDUMP.find().ok_or(Error::Missing(OBJDUMP))?;
    let failed = |error| Error::Io(OBJDUMP.name, error);
    let folder = tempfile::tempdir().map_err(failed)?;
    fs::write(folder.path().join("module.hsaco"), code_object).map_err(failed)?;
    let selection = Some(functions.join(",")).filter(|it| (1..MAX_SELECTION_BYTES).contains(&it.len()));
    let selection = selection.map_or("--disassemble".into(), |it| format!("--disassemble-symbols={it}"));
    let mut command = Command::new(std::path::absolute(objdump).map_err(failed)?);
    OBJDUMP.output(command.current_dir(folder.path()).args([
        &selection,
        "--disassemble-zeroes",
        "--mattr=+real-true16",
        "module.hsaco",
    ]))
}
